"""What was acknowledged survives `kill -9`."""

import http.client
import itertools
import json
import random
from concurrent.futures import ThreadPoolExecutor

from tests.support.clusters import kubette_up, wait_until
from tests.support.rest import Rest

PATH = "/api/v1/namespaces/default/configmaps"
ROUNDS, WRITERS = 5, 8


def write_until_cut_off(client, prefix, acknowledged, revisions):
    """Creates, updates and deletes. `acknowledged` maps each name to the states that it may now be in."""
    connection = client.connect()

    def send(method, name, value):
        acknowledged[name] = {*acknowledged.get(name, [None]), value}
        body = json.dumps({"metadata": {"name": name}, "data": {"value": value}}) if value else None
        connection.request(method, PATH if method == "POST" else f"{PATH}/{name}", body)
        reply = connection.getresponse()
        answer = json.loads(reply.read())
        assert reply.status < 300, answer
        acknowledged[name] = {value}
        if value:
            revisions.append(int(answer["metadata"]["resourceVersion"]))

    try:
        for number in itertools.count():
            send("POST", name := f"{prefix}-{number}", "created")
            send("PUT", name, "updated")
            if number % 3 == 0:
                send("DELETE", name, None)
    except (OSError, http.client.HTTPException):
        connection.close()


def test_no_acknowledged_write_is_lost_and_no_revision_is_used_again(tmp_path):
    acknowledged, revisions, chance = {}, [], random.Random(0)
    for round_number in range(ROUNDS + 1):
        with kubette_up(tmp_path, "--api-only") as process, ThreadPoolExecutor(WRITERS) as pool:
            client = Rest(process.kubeconfig)
            stored = {each["metadata"]["name"]: each["data"]["value"] for each in client.list("configmaps")}
            assert {name: states for name, states in acknowledged.items() if stored.get(name) not in states} == {}
            if round_number == ROUNDS:
                break
            fresh, enough = [], chance.randrange(200, 500)
            writers = [
                pool.submit(write_until_cut_off, client, f"w{round_number}-{number}", acknowledged, fresh)
                for number in range(WRITERS)
            ]
            try:
                wait_until(lambda fresh=fresh, enough=enough: len(fresh) >= enough, "the writers")
            finally:
                process.kill()
            for writer in writers:
                writer.result()
            assert min(fresh) > max(revisions, default=0)
            revisions += fresh
    assert len(set(revisions)) == len(revisions)
    print(f"{len(revisions)} acknowledged creates and updates")
