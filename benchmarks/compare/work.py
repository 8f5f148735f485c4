"""The work. Each function starts one side, and yields its samples by the keys of the table's rows."""

import contextlib
import json
import re
import selectors
import statistics
import time
from functools import partial

from benchmarks.compare.sides import running
from benchmarks.load import account_token, changes, create_all, deployment, fetch, pod_spec, requests_a_second
from benchmarks.processes import cpu_seconds, descendants
from tests.e2e.scenario import is_true, name_of

PODS, MAPS = "/api/v1/namespaces/default/pods", "/api/v1/namespaces/default/configmaps"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
TURNS, SECONDS, LISTED_PODS, WATCHERS = 5, 2, 5000, 500


def timed(job, *words):
    started = time.perf_counter()
    job(*words)
    return time.perf_counter() - started


def _unscheduled(name):
    """No scheduler answers to this name, so that only the API is measured. No two have the same spec."""
    spec = pod_spec(schedulerName="none")
    spec["containers"][0]["env"].append({"name": "NAME", "value": name})
    return {"metadata": {"name": name, "labels": {"app": "bench"}}, "spec": spec}


def launch(side):
    for number in range(5):
        with running(side) as api:
            yield "launch", api.usable_after
            if number == 0:
                time.sleep(10)
                yield "idle", api.megabytes()


def requests(side):
    with running(side) as api:
        rate = partial(requests_a_second, api, account_token(api), SECONDS)
        api.call("POST", PODS, _unscheduled("one"))
        create_all(api, PODS, [_unscheduled(f"pod-{number}") for number in range(LISTED_PODS - 1)])
        for _ in _turns():
            yield "get", rate("GET", f"{PODS}/one")
        with contextlib.closing(api.connect()) as connection:
            for _ in _turns():
                yield "page", 1000 * timed(_list_in_pages, connection, api) * 500 / LISTED_PODS
            for _ in _turns():
                yield "list", 1000 * timed(fetch, connection, api, "GET", f"{PODS}?resourceVersion=0")
        applied = deployment("app-SLOT", 0)
        path = f"{DEPLOYMENTS}/app-SLOT?fieldManager=bench"
        for turn in _turns():
            applied["metadata"]["labels"] = {"serial": f"{turn}-SERIAL"}
            yield "apply", rate("PATCH", path, applied, "application/apply-patch+yaml")
        for _ in _turns():
            yield "watchers", _write_to_watchers(api)
        for turn in _turns():
            yield "create", rate("POST", PODS, _unscheduled(f"new-{turn}-SERIAL"))


def _turns():
    """Each begins once both sides have come to rest, so that neither pays for what the other's controllers still do."""
    pids = descendants()
    for turn in range(TURNS):
        used = -1
        while cpu_seconds(pids) - used > 0.05:
            used = cpu_seconds(pids)
            time.sleep(0.25)
        yield turn


def _list_in_pages(connection, api):
    after = ""
    for _ in range(LISTED_PODS // 500):
        token = re.search(rb'"continue":"([^"]+)"', fetch(connection, api, "GET", f"{PODS}?limit=500{after}")[:2000])
        after = token and f"&continue={token[1].decode()}"
    assert after is None


def _write_to_watchers(api):
    def write():
        mark = f"mark-{time.perf_counter_ns()}"
        writer.request("POST", MAPS, json.dumps({"metadata": {"name": mark}}), api.headers)
        waiting = dict.fromkeys((key.fileobj for key in ready.get_map().values()), b"")
        while waiting:
            for key, _ in ready.select():
                seen = waiting.pop(key.fileobj, mark.encode()) + key.fileobj.recv(65536)
                if mark.encode() not in seen:
                    waiting[key.fileobj] = seen
        writer.getresponse().read()

    since = api.call("GET", MAPS)["metadata"]["resourceVersion"]
    with contextlib.ExitStack() as stack:
        ready, writer = (
            stack.enter_context(selectors.DefaultSelector()),
            stack.enter_context(contextlib.closing(api.connect())),
        )
        for _ in range(WATCHERS):
            connection = stack.enter_context(contextlib.closing(api.connect()))
            connection.request("GET", f"{MAPS}?watch=1&resourceVersion={since}", headers=api.headers)
            assert stack.enter_context(connection.getresponse()).status == 200
            ready.register(connection.sock, selectors.EVENT_READ)
        return 1000 * statistics.median(timed(write) for _ in range(40))


def binding(side):
    """The nodes are objects with no agent behind them, on both sides."""
    room = {"cpu": "8", "memory": "32Gi", "pods": "110"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    with running(side) as api:
        create_all(api, "/api/v1/nodes", [{"metadata": {"name": f"node-{n}"}, "status": status} for n in range(200)])
        while any(node["spec"].get("taints") for node in api.list("nodes")):
            time.sleep(0.5)
        with changes(api, PODS, fieldSelector="spec.nodeName!%3D") as events:
            started, bound = time.perf_counter(), 0
            api.call("POST", DEPLOYMENTS, deployment("many", 2000))
            while bound < 2000:
                bound += next(events)["type"] == "ADDED"
            yield "bound", time.perf_counter() - started
        yield "bound memory", api.megabytes()


def real_pods(side):
    def until_ready(obj, count):
        with changes(api, PODS) as events:
            api.call("POST", PODS if obj["kind"] == "Pod" else DEPLOYMENTS, obj)
            ready = set()
            while len(ready) < count:
                if is_true(pod := next(events)["object"], "Ready"):
                    ready.add(name_of(pod))

    def pod(name):
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec()}

    with running(side, real_node=True) as api:
        until_ready(pod("first"), 1)
        yield "first pod", time.perf_counter() - api.launched
        for number in range(5):
            time.sleep(0.7)
            yield "next pod", timed(until_ready, pod(f"more-{number}"), 1)
        api.call("DELETE", PODS)
        time.sleep(5)
        yield "thirty", timed(until_ready, deployment("thirty", 30), 30)
        yield "thirty memory", api.megabytes()


WORK = (launch, requests, binding, real_pods)
# A machine's speed drifts, so these run on both sides at once, which take turns. The others weigh one side's memory.
IN_TURNS = (requests,)
