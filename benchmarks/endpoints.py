"""Times a ready endpoint to the first answered connection, alone and among many Services: `make endpoints`.

The clock starts before the HTTPS request that marks an endpoint ready in its EndpointSlice. It stops when a web server
in a pod has answered through the cluster IP, which a client in the node's namespace tries every millisecond.
It needs root, and runs in a network namespace of its own.
"""

import argparse
import contextlib
import ctypes
import json
import math
import socket
import tempfile
import time
from pathlib import Path

from tests.e2e.real.network.parts import endpoint_slice, service, start, web
from tests.e2e.scenario import IMAGE, Scenario
from tests.support.clusters import kubette_up
from tests.support.containers import processes_under
from tests.support.images import busybox_archive
from tests.support.isolation import private_network
from tests.support.rest import MERGE, Rest


@contextlib.contextmanager
def on_the_node(directory):
    """Moves this thread into the node's network. Sockets that are open stay where they were made."""
    namespaces = (Path(f"/proc/{process}/ns/net") for process in processes_under(directory))
    node = next(each for each in namespaces if each.readlink() != Path("/proc/thread-self/ns/net").readlink())
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open("rb") as home, node.open("rb") as away:
        assert libc.setns(away.fileno(), 0) == 0
        try:
            yield
        finally:
            assert libc.setns(home.fileno(), 0) == 0


def is_answered(address):
    with contextlib.suppress(OSError), socket.create_connection((address, 80), timeout=0.02) as connection:
        connection.settimeout(10)
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return b"200" in connection.recv(100)
    return False


def write(connection, method, path, body, content_type="application/json"):
    connection.request(method, path, json.dumps(body), {"Content-Type": content_type})
    answer = connection.getresponse()
    said = answer.read()
    assert answer.status < 300, said


def add_services(k8s, names, backend):
    with contextlib.closing(k8s.connect()) as connection:
        for name in names:
            for obj in (service(name, ports=[{"port": 80}]), endpoint_slice(name, 8080, {"addresses": [backend]})):
                write(connection, "POST", k8s.path(obj), obj)


def sample(k8s, node, address, backend, count):
    path, connection, times = k8s.path("endpointslices", "timed"), k8s.connect(), []
    connection.connect()

    def switch(ready):
        body = {"endpoints": [{"addresses": [backend], "conditions": {"ready": ready}}]}
        started = time.perf_counter()
        write(connection, "PATCH", path, body, MERGE)
        while is_answered(address) != ready:
            assert time.perf_counter() < started + 60
            time.sleep(0.001)
        return time.perf_counter() - started

    with contextlib.closing(connection), on_the_node(node):
        for _ in range(count):
            switch(False)
            times.append(switch(True) * 1000)
    return sorted(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--services", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, private_network():
        directory = Path(name)
        archive = busybox_archive(directory / "busybox.tar", IMAGE)
        with kubette_up(directory, "--runtime=oci", f"--image-archive={archive}") as cluster:
            k8s = Scenario(Rest(cluster.kubeconfig), "default", contextlib.ExitStack())
            k8s.wait("serviceaccounts", "default")
            backend = start(k8s, web("server"))["server"]
            add_services(k8s, ["timed"], backend)
            address = k8s.get("services", "timed")["spec"]["clusterIP"]
            print("| Other Services | p50 (ms) | p99 (ms) |\n|---|---|---|")
            for others in (0, options.services):
                add_services(k8s, [f"other-{number}" for number in range(others)], backend)
                times = sample(k8s, directory / "data/oci/node-0", address, backend, options.samples)
                p50, p99 = (times[math.ceil(share * len(times)) - 1] for share in (0.5, 0.99))
                print(f"| {others:,} | {p50:.1f} | {p99:.1f} |", flush=True)


if __name__ == "__main__":
    main()
