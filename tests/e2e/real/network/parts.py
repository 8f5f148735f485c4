"""Servers, clients and Services for scenarios about packets."""

import http.client
import shlex
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.e2e.conftest import TARGET
from tests.e2e.scenario import pod
from tests.support.program_images import program_archive

SOCAT = "example.test/socat:1"
needs_the_host = pytest.mark.skipif(bool(TARGET), reason="the test's own namespace must be the host of kubette's nodes")

# `/` gives the pod's name, and `/cgi-bin/peer` the client's address.
WEB_SERVER = """
mkdir -p /tmp/cgi-bin; echo $NAME > /tmp/index.html
printf '#!/bin/sh\\necho; echo $REMOTE_ADDR' > /tmp/cgi-bin/peer; chmod +x /tmp/cgi-bin/peer
httpd -p $PORT -h /tmp
"""
UNTIL_STOPPED = "trap exit TERM; sleep 100000 & wait"


def web_container(port=8080, then=UNTIL_STOPPED, **fields):
    name = {"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    return {
        "command": ["sh", "-c", WEB_SERVER + then],
        "env": [name, {"name": "PORT", "value": str(port)}],
        "ports": [{"name": "web", "containerPort": port}],
        **fields,
    }


def web(name, labels=None, container=None, **spec):
    return pod(name, labels or {"app": "web", "name": name}, container=container or web_container(), **spec)


def socat_image(tmp_path_factory):
    """busybox has neither UDP nor today's TLS."""
    return program_archive(tmp_path_factory.mktemp("socat") / "socat.tar", SOCAT, {"socat": "socat"})


def with_udp(name, port=None, **spec):
    """A web server that also answers each datagram to port 5000 with its name."""
    server = f"socat UDP4-RECVFROM:5000,fork SYSTEM:'read question; echo $NAME' & {UNTIL_STOPPED}"
    container = web_container(then=server, image=SOCAT)
    container["ports"].append({"containerPort": 5000, "protocol": "UDP", **(port or {})})
    return web(name, container=container, **spec)


def service(name, selector=None, ports=({"port": 80, "targetPort": "web"},), **spec):
    spec = {"ports": list(ports), **({"selector": selector} if selector else {}), **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def endpoint_slice(name, port, *endpoints, protocol="TCP"):
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "ports": [{"name": "", "port": port, "protocol": protocol}],
        "endpoints": list(endpoints),
    }


def start(k8s, *pods):
    """Returns their addresses by name, once all are ready."""
    for each in pods:
        k8s.create(each)
    return {(name := each["metadata"]["name"]): k8s.wait_ready(name)["status"]["podIP"] for each in pods}


def node_addresses(k8s, node):
    return [each["address"] for each in k8s.get("nodes", node)["status"]["addresses"] if each["type"] == "InternalIP"]


def url(address, port=80, path=""):
    return f"http://{f'[{address}]' if ':' in address else address}:{port}{path}"


def shell(k8s, client, script):
    return k8s.kubectl("exec", client, "--", "sh", "-c", script)


def answers(k8s, client, *urls, times=1, patience=10):
    """For each URL, the set of what a pod gets: bodies, `refused` and `silence`."""
    fetch = f'timeout {patience} wget -qO- "$1" 2>&1 | grep . || echo silence'
    script = f"get() {{ {fetch}; }}; "
    script += "; ".join(f"for i in $(seq {times}); do get {shlex.quote(each)}; done; echo =" for each in urls)
    return [
        {"refused" if "refused" in line else line.removeprefix("[::ffff:").strip("[]") for line in part.splitlines()}
        for part in shell(k8s, client, f"exec 2>/dev/null; {script}").split("=\n")[:-1]
    ]


def expect(k8s, client, wanted, **options):
    """Wait until each URL gives exactly its set of answers."""
    k8s.eventually(lambda: dict(zip(wanted, answers(k8s, client, *wanted, **options), strict=True)), wanted.__eq__)


def from_host(address, port, path="/", source=None):
    connection = http.client.HTTPConnection(address, port, timeout=10, source_address=source and (source, 0))
    try:
        connection.request("GET", path)
        return connection.getresponse().read().decode().strip()
    except ConnectionError:
        return "refused"
    finally:
        connection.close()


def ask(client, address, port):
    """The answer to a datagram from a socket of the host, and where it came from."""
    client.settimeout(0.5)
    client.sendto(b"who\n", (address, port))
    try:
        answer, sender = client.recvfrom(100)
    except TimeoutError:
        return None
    assert sender == (address, port)
    return answer.decode().strip()


@contextmanager
def serving(text, address):
    """A web server in the calling thread's namespace. Yields its port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{text} saw {self.client_address[0]}\n".encode())

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

        def server_bind(self):  # The usual one looks up its own name.
            self.socket.bind(self.server_address)

    with Server((address, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.socket.getsockname()[1]
        finally:
            server.shutdown()
