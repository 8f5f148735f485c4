"""Measures the server's CPU for each unit of work at one size and at ten times that. Fails if it more than doubles."""

import argparse
import contextlib
import ctypes
import selectors
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.load import create_all, deployment, fetch
from tests.e2e.scenario import is_true, pod_template
from tests.support.clusters import kubette_up, wait_until
from tests.support.custom import definition
from tests.support.rest import Rest

MOST_GROWTH, PATIENCE = 2, 900
PODS, MAPS = "/api/v1/namespaces/default/pods", "/api/v1/namespaces/default/configmaps"
NAMESPACES, DEFINITIONS = "/api/v1/namespaces", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SERVICES = "/api/v1/namespaces/default/services"


class Server(Rest):
    def __init__(self, process):
        super().__init__(process.kubeconfig)
        self._clock = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(self._clock)) == 0
        self.wait(lambda: self.get("serviceaccounts", "default"))

    def wait(self, condition):
        wait_until(condition, seconds=PATIENCE)

    def cpu_when_quiet(self):
        """All the CPU seconds that it has used, once it has nothing more to do."""
        while True:
            before = time.clock_gettime(self._clock.value)
            time.sleep(0.2)
            if (after := time.clock_gettime(self._clock.value)) - before < 0.01:
                return after

    def holds_at_most(self, path, count):
        return len(self.call("GET", path, limit=count + 1)["items"]) <= count

    def delete_each(self, path, names):
        with contextlib.closing(self.connect()) as connection:
            for name in names:
                fetch(connection, self, "DELETE", f"{path}/{name}")


@contextlib.contextmanager
def server(directory, nodes):
    with kubette_up(Path(directory), "--runtime=simulated", f"--nodes={nodes}") as process:
        yield Server(process)


def _workload(api, kind, size, **spec):
    obj = deployment("many", size) | {"kind": kind}
    obj["spec"] |= spec
    api.create(obj)
    api.wait(lambda: api.get(f"{kind.lower()}s", "many")["status"].get("readyReplicas") == size)


def _remove(api, resource):
    api.delete(resource, "many", propagationPolicy="Background")
    api.wait(lambda: api.holds_at_most(PODS, 0))


def _service(name, selector):
    return {"metadata": {"name": name}, "spec": {"selector": {"app": selector}, "ports": [{"port": 8080}]}}


# Each path leaves the cluster as it found it, and yields the name of each step when that is done.
def replica_set(api, size):
    _workload(api, "ReplicaSet", size)
    yield "create a pod"
    _remove(api, "replicasets")
    yield "delete a pod"


def stateful_set(api, size):
    _workload(api, "StatefulSet", size, serviceName="many")
    yield "create a pod, in order"
    api.patch("statefulsets", "many", {"spec": {"replicas": 0}})
    api.wait(lambda: api.holds_at_most(PODS, 0))
    api.delete("statefulsets", "many")
    yield "delete a pod, in order"


def job(api, size):
    template = pod_template({"app": "many"}, exit_code=0, after=0, restartPolicy="Never")
    spec = {"completions": size, "parallelism": 10, "completionMode": "Indexed", "template": template}
    api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "many"}, "spec": spec})
    api.wait(lambda: is_true(api.get("jobs", "many"), "Complete"))
    yield "run a pod, ten at a time"
    _remove(api, "jobs")
    yield "delete a pod"


def endpoints(api, size):
    api.call("POST", SERVICES, _service("many", "many"))
    _workload(api, "ReplicaSet", size)
    api.wait(lambda: sum(len(each["endpoints"] or ()) for each in api.list("endpointslices")) > size)
    yield "create a pod of a Service"
    _remove(api, "replicasets")
    api.delete("services", "many")
    yield "delete a pod of a Service"


def namespaces(api, size):
    names = [f"space-{number}" for number in range(size)]
    create_all(api, NAMESPACES, [{"metadata": {"name": name}} for name in names])
    api.wait(lambda: not api.holds_at_most("/api/v1/configmaps", size))
    yield "create"
    api.delete_each(NAMESPACES, names)
    api.wait(lambda: api.holds_at_most(NAMESPACES, 4))
    yield "delete"


def definitions(api, size):
    made = [definition(plural=f"things{n}", kind=f"Thing{n}", group=f"group{n % 10}.example.com") for n in range(size)]
    create_all(api, DEFINITIONS, made)
    for each in made[-16:]:
        api.wait(lambda each=each: is_true(api.call("GET", f"{DEFINITIONS}/{each['metadata']['name']}"), "Established"))
    yield "create"
    api.delete_each(DEFINITIONS, [each["metadata"]["name"] for each in made])
    api.wait(lambda: api.holds_at_most(DEFINITIONS, 0))
    yield "delete"


def services(api, size):
    names = [f"service-{number}" for number in range(size)]
    create_all(api, SERVICES, [_service(name, name) for name in names])
    yield "create"
    api.delete_each(SERVICES, names)
    api.wait(lambda: api.holds_at_most(api.path("endpointslices"), 1))
    yield "delete"


def watchers(api, size):
    def open_watch(query):
        connection = stack.enter_context(contextlib.closing(api.connect()))
        connection.request("GET", f"{MAPS}?watch=1&resourceVersion={since}&{query}", headers=api.headers)
        assert stack.enter_context(connection.getresponse()).status == 200
        return connection.sock

    def drain():
        while ready := waiting.select(0.2):
            for key, _ in ready:
                key.fileobj.recv(65536)

    since, names = api.call("GET", MAPS)["metadata"]["resourceVersion"], [f"map-{number}" for number in range(size)]
    with contextlib.ExitStack() as stack:
        waiting = stack.enter_context(selectors.DefaultSelector())
        for name in names:
            for query in ("labelSelector=shared", f"fieldSelector=metadata.name%3D{name}"):
                waiting.register(open_watch(query), selectors.EVENT_READ)
        yield "open two"
        create_all(api, MAPS, [{"metadata": {"name": name}} for name in names])
        drain()
        yield "a write for each one"
        for number in range(20):
            api.patch("configmaps", names[0], {"metadata": {"labels": {"shared": str(number)}}})
        drain()
        yield "twenty writes for all"
    api.delete_each(MAPS, names)


def costs(path, size, nodes):
    """The CPU seconds of each step. A small run goes first, so that imports do not count."""
    with tempfile.TemporaryDirectory() as directory, server(directory, nodes) as api:
        list(path(api, 10))
        spent, before = {}, api.cpu_when_quiet()
        for step in path(api, size):
            after = api.cpu_when_quiet()
            spent[step], before = after - before, after
        return spent


def restart(_, size, nodes):
    """What a start costs beyond that of a cluster with ten pods."""

    def start_with(pods):
        with tempfile.TemporaryDirectory() as directory:
            with server(directory, nodes) as api:
                _workload(api, "ReplicaSet", pods)
                api.cpu_when_quiet()
            with server(directory, nodes) as api:
                return api.cpu_when_quiet()

    return {"a stored pod": start_with(size + 10) - start_with(10)}


# By name: how it is measured, the path, the smaller size, and the number of nodes.
PATHS = {
    "replicaset": (costs, replica_set, 200, 20),
    "statefulset": (costs, stateful_set, 100, 10),
    "job": (costs, job, 100, 1),
    "endpoints": (costs, endpoints, 200, 20),
    "namespaces": (costs, namespaces, 100, 0),
    "crds": (costs, definitions, 50, 0),
    "services": (costs, services, 200, 0),
    "watchers": (costs, watchers, 40, 0),
    "restart": (restart, None, 200, 20),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PATHS, nargs="+", default=list(PATHS))
    too_steep = []
    print("| Path | Unit | Size | CPU ms a unit | At ten times the size | Ratio |\n|---|---|---|---|---|---|")
    for name in parser.parse_args().only:
        measure, path, size, nodes = PATHS[name]
        small, large = measure(path, size, nodes), measure(path, 10 * size, nodes)
        for step in small:
            few, many = 1000 * small[step] / size, 100 * large[step] / size
            print(f"| {name} | {step} | {size} | {few:.2f} | {many:.2f} | {many / few:.2f} |", flush=True)
            if many > MOST_GROWTH * few:
                too_steep.append(f"{name} ({step})")
    if too_steep:
        sys.exit(f"these grow faster than the work: {', '.join(too_steep)}")


if __name__ == "__main__":
    main()
