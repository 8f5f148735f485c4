"""The work. Each function starts one side, and yields its figures by the keys of the table's rows."""

import contextlib
import json
import re
import selectors
import statistics
import time

from benchmarks.compare.sides import running
from benchmarks.load import account_token, changes, create_all, deployment, fetch, pod_spec, requests_a_second
from tests.e2e.scenario import is_true, name_of

PODS, MAPS = "/api/v1/namespaces/default/pods", "/api/v1/namespaces/default/configmaps"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
SECONDS, LISTED_PODS, WATCHERS = 5, 5000, 500


def timed(job, *words):
    started = time.perf_counter()
    job(*words)
    return time.perf_counter() - started


def median_ms(times, job, *words):
    return 1000 * statistics.median(timed(job, *words) for _ in range(times))


def _unscheduled(name):
    """No scheduler answers to this name, so that only the API is measured. No two have the same spec."""
    spec = pod_spec(schedulerName="none")
    spec["containers"][0]["env"].append({"name": "NAME", "value": name})
    return {"metadata": {"name": name, "labels": {"app": "bench"}}, "spec": spec}


def launch(side):
    times = []
    for number in range(5):
        with running(side) as api:
            times.append(api.usable_after)
            if number == 0:
                time.sleep(10)
                yield "idle", api.megabytes()
    yield "launch", statistics.median(times)


def requests(side):
    with running(side) as api:
        token = account_token(api)
        api.call("POST", PODS, _unscheduled("one"))
        create_all(api, PODS, [_unscheduled(f"pod-{number}") for number in range(LISTED_PODS - 1)])
        yield "get", requests_a_second(api, token, SECONDS, "GET", f"{PODS}/one")
        with contextlib.closing(api.connect()) as connection:
            yield "page", median_ms(5, _list_in_pages, connection, api) * 500 / LISTED_PODS
            yield "list", median_ms(5, fetch, connection, api, "GET", f"{PODS}?resourceVersion=0")
        applied = deployment("app-SLOT", 0)
        applied["metadata"]["labels"] = {"serial": "SERIAL"}
        path = f"{DEPLOYMENTS}/app-SLOT?fieldManager=bench"
        yield "apply", requests_a_second(api, token, SECONDS, "PATCH", path, applied, "application/apply-patch+yaml")
        yield "watchers", _write_to_watchers(api)
        yield "create", requests_a_second(api, token, SECONDS, "POST", PODS, _unscheduled("new-SERIAL"))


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
        return median_ms(40, write)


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
        times = []
        for number in range(5):
            time.sleep(0.7)
            times.append(timed(until_ready, pod(f"more-{number}"), 1))
        yield "next pod", statistics.median(times)
        api.call("DELETE", PODS)
        time.sleep(5)
        yield "thirty", timed(until_ready, deployment("thirty", 30), 30)
        yield "thirty memory", api.megabytes()


WORK = (launch, requests, binding, real_pods)
