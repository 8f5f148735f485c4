"""How long one request can hold up all others: `python -m benchmarks.holds`. It fails if any does for over 100 ms.

It starts `kubette up --api-only` on a store with many copies of a Running pod, and sends one costly request at a time.
Meanwhile a second client asks for /livez without a pause. A hold is the longest that it waits for an answer.
"""

import argparse
import asyncio
import contextlib
import json
import re
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.load import deployment, fetch
from benchmarks.processes import cpu_seconds, memory_of
from kubette.api.objects import key_of
from kubette.api.request import APPLY_PATCH
from kubette.cluster.data_dir import DataDir
from kubette.store.sqlite import SqliteStore
from tests.e2e.scenario import is_true
from tests.support.clusters import kubette_up, wait_until
from tests.support.rest import MERGE, Rest

MOST_HOLD_SECONDS = 0.1
PODS_A_NODE, PODS_A_NAMESPACE = 30, 3000
PODS, MAPS = "/api/v1/pods", "/api/v1/namespaces/default/configmaps"
ONE_NAMESPACE = "/api/v1/namespaces/space-0/pods"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def running_pod(directory):
    with kubette_up(directory, "--runtime=simulated") as process:
        api = Rest(process.kubeconfig)
        api.create(deployment("model", 1))
        wait_until(lambda: any(is_true(pod, "Ready") for pod in api.list("pods")), "a pod")
        return {"kind": "Pod", "apiVersion": "v1", **api.list("pods")[0]}


async def store_copies(database, pod, count):
    def copy(number):
        place = {"name": f"pod-{number}", "namespace": f"space-{number // PODS_A_NAMESPACE}", "uid": str(uuid.uuid4())}
        node = {"nodeName": f"node-{number % max(1, count // PODS_A_NODE)}"}
        return pod | {"metadata": pod["metadata"] | place, "spec": pod["spec"] | node}

    store = SqliteStore(database)
    for start in range(0, count, 1000):
        copies = map(copy, range(start, min(count, start + 1000)))
        await asyncio.gather(*(store.swap("pods", key_of(each), 0, each) for each in copies))
    await store.close()


def definition(number):
    fields = {f"field{n}": {"type": "string", "description": "Says something. " * 10} for n in range(200)}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    group, names = f"group{number}.example.com", {"plural": "things", "kind": "Thing"}
    spec = {"group": group, "names": names, "scope": "Namespaced", "versions": [version]}
    return {"metadata": {"name": f"things.{group}"}, "spec": spec}


def send(api, path, method="GET", body=None, until=b"", **headers):
    """Reads the answer, or as far as `until`, and keeps only its beginning."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with contextlib.closing(api.connect()) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json", **api.headers, **headers})
        answer = connection.getresponse()
        seen = beginning = answer.read1(2000)
        assert answer.status < 300, beginning
        while not (until and until in seen) and (more := answer.read1(2**16)):
            seen = seen[-100:] + more if until else b""
        return beginning


def in_pages(api):
    """With a write before each page, so that all but the first come from the past."""
    after = ""
    while token := re.search(rb'"continue":"([^"]+)"', send(api, f"{PODS}?limit=500{after}")):
        api.call(
            "PATCH",
            f"{ONE_NAMESPACE}/pod-0",
            {"metadata": {"labels": {"at": uuid.uuid4().hex}}},
            {"Content-Type": MERGE},
        )
        after = f"&continue={token[1].decode()}"


def requests(api):
    get = partial(send, api)

    def seen_as(kind):
        return partial(get, PODS, Accept=f"application/json;as={kind};v=v1;g=meta.k8s.io")

    def post(name, data, **headers):
        body = json.dumps({"metadata": {"name": name}, "data": data})
        return partial(get, MAPS, "POST", f"---\n{body}" if headers else body, **headers)

    def padded(name, padding):
        return partial(get, MAPS, "POST", json.dumps({"metadata": {"name": name}, "unknown": padding}))

    initial = "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"
    keys = {f"key-{number}": "value" for number in range(30_000)}
    applied = json.dumps(
        {"kind": "ConfigMap", "apiVersion": "v1", "metadata": {"name": "json"}, "data": dict.fromkeys(keys, "other")}
    )
    return {
        "list": partial(get, PODS),
        "list in pages": partial(in_pages, api),
        "list by node, first": partial(get, f"{PODS}?fieldSelector=spec.nodeName%3Dnode-0"),
        "list by node, again": partial(get, f"{PODS}?fieldSelector=spec.nodeName%3Dnode-1"),
        "list by another field": partial(get, f"{PODS}?fieldSelector=status.phase!%3DRunning"),
        "list by label": partial(get, f"{PODS}?labelSelector=app%3Dmodel"),
        "list with gzip": partial(get, PODS, Accept_Encoding="gzip"),
        "list as a Table": seen_as("Table"),
        "list of metadata": seen_as("PartialObjectMetadataList"),
        "list of 1,000 as YAML": partial(get, f"{PODS}?limit=1000", Accept="application/yaml"),
        "initial events": partial(get, f"{PODS}?{initial}", until=b"initial-events-end"),
        "discovery": partial(
            get, "/apis", Accept="application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        ),
        "OpenAPI v3, index": partial(get, "/openapi/v3"),
        "OpenAPI v3, core": partial(get, "/openapi/v3/api/v1"),
        "OpenAPI v2": partial(get, "/openapi/v2"),
        "OpenAPI v2 as protobuf": partial(get, "/openapi/v2", Accept="application/com.github.proto-openapi.spec.v2"),
        "metrics": partial(get, "/metrics"),
        "create with 30,000 keys": post("json", keys),
        "the same in YAML": post("yaml", keys, Content_Type="application/yaml"),
        "apply 30,000 keys": partial(
            get, f"{MAPS}/json?fieldManager=holds&force=true", "PATCH", applied, Content_Type=APPLY_PATCH
        ),
        "create with 3 MB of {}": padded("objects", [{}] * 750_000),
        "create with 3 MB of [[[[]]]]": padded("lists", [[[[[]]]]] * 300_000),
        "get 30,000 keys as YAML": partial(get, f"{MAPS}/json", Accept="application/yaml"),
        "delete a namespace's pods": partial(get, ONE_NAMESPACE, "DELETE"),
    }


def longest_wait(api, pid, request):
    """In seconds, and the CPU seconds that the server used in one wait at most, which a busy machine leaves alone."""
    waited = computed = 0
    with ThreadPoolExecutor(1) as thread, contextlib.closing(api.connect()) as connection:
        fetch(connection, api, "GET", "/livez")
        running = thread.submit(request)
        while not (waited and running.done()):
            started, used = time.perf_counter(), cpu_seconds([pid])
            fetch(connection, api, "GET", "/livez")
            waited, computed = max(waited, time.perf_counter() - started), max(computed, cpu_seconds([pid]) - used)
            time.sleep(0.001)
        running.result()
    return waited, computed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--definitions", type=int, default=100, help="CRDs, for discovery and OpenAPI")
    parser.add_argument("--only", default="", help="a regular expression for the names of the requests to send")
    options, holds = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        pod = running_pod(Path(scratch))
        asyncio.run(store_copies(DataDir(Path(scratch, "data")).database, pod, options.pods))
        with kubette_up(Path(scratch), "--api-only") as process:
            api, pid = Rest(process.kubeconfig), process.pid
            print(f"{options.pods:,} pods: the start took {cpu_seconds([pid]):.1f} CPU s and {memory_of(pid):.0f} MB")
            for number in range(options.definitions):
                api.call("POST", DEFINITIONS, definition(number))
            print(f"{'Request':28}{'Took, s':>9}{'Hold, ms':>10}{'In CPU, ms':>12}{'Peak, MB':>10}")
            for name, request in requests(api).items():
                if re.search(options.only, name):
                    started = time.perf_counter()
                    hold, computed = longest_wait(api, pid, request)
                    took, peak = time.perf_counter() - started, memory_of(pid, "VmHWM")
                    print(f"{name:28}{took:9.2f}{hold * 1000:10.0f}{computed * 1000:12.0f}{peak:10.0f}", flush=True)
                    holds.append(hold)
    return max(holds) > MOST_HOLD_SECONDS


if __name__ == "__main__":
    sys.exit(main())
