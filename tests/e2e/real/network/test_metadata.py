"""Metadata concealment, against a mock on a documentation address in the test's own network."""

import contextlib
import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.e2e.real.network.parts import answers, expect, shell, start, url
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import pod
from tests.support.programs import require

MOCK, NEIGHBOUR = "192.0.2.54", "192.0.2.55"
INSTANCE = "/computeMetadata/v1/instance"


@pytest.fixture(scope="module")
def wishes():
    return Wishes(flags=(f"--conceal-metadata={MOCK}",))


@pytest.fixture
def asked(target):
    """What reached the mock, which would tell anybody anything."""
    requests = []

    class Mock(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.connection.getsockname()[0] == MOCK:
                requests.append((self.path, self.headers["Metadata-Flavor"], self.headers["X-Original-Url"]))
            self.wfile.write(f"HTTP/1.0 200 OK\r\nMetadata-Flavor: Google\r\n\r\nvalue of {self.path}\n".encode())

    with contextlib.ExitStack() as stack:
        for address in (MOCK, NEIGHBOUR):
            subprocess.run([require("ip"), "address", "replace", address, "dev", "lo"], check=True)
        for place in ((MOCK, 80), (MOCK, 8080), (NEIGHBOUR, 8080)):
            server = stack.enter_context(ThreadingHTTPServer(place, Mock))
            threading.Thread(target=server.serve_forever, args=(0.05,)).start()
            stack.callback(server.shutdown)
        yield requests


def test_pods_get_harmless_paths_only(k8s, asked):
    start(k8s, pod("plain"), pod("host", hostNetwork=True))
    refused = [
        f"{INSTANCE}/service-accounts/default/token",
        f"{INSTANCE}/service-accounts/default/identity?audience=a",
        f"{INSTANCE}/attributes/kube-env",
        f"{INSTANCE}/zone/../attributes/kube%2Denv",
        f"{INSTANCE}/?recursive=true",
        "/latest/meta-data/iam/security-credentials/role",
        "/metadata/identity/oauth2/token?api-version=2018-02-01",
    ]
    for client in ("plain", "host"):
        # So the way out works, and what is refused below is refused by the concealment.
        expect(k8s, client, {url(NEIGHBOUR, 8080, "/"): {"value of /"}})
        assert answers(k8s, client, url(MOCK, 8080, refused[0])) == [{"refused"}]
        got = answers(k8s, client, *(url(MOCK, 80, path) for path in refused))
        assert got == [{"wget: server returned error: HTTP/1.1 403 Forbidden"}] * len(refused)
        headers = f"--header 'Metadata-Flavor: Google' --header 'X-Original-Url: {refused[0]}'"
        harmless = shlex.quote(url(MOCK, 80, f"{INSTANCE}//attributes/../%7Aone?alt=text"))
        output = shell(k8s, client, f"wget -SqO- {headers} {harmless} 2>&1")
        assert "Metadata-Flavor: Google" in output
        assert output.endswith(f"value of {INSTANCE}/zone?alt=text\n")
    assert asked == [(f"{INSTANCE}/zone?alt=text", "Google", None)] * 2

    nowhere = {
        "podSelector": {},
        "policyTypes": ["Egress"],
        "egress": [{"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": [f"{MOCK}/32"]}}]}],
    }
    k8s.create(
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": {"name": "not-there"},
            "spec": nowhere,
        }
    )
    expect(k8s, "plain", {url(MOCK, 80, "/"): {"silence"}, url(NEIGHBOUR, 8080, "/"): {"value of /"}}, patience=1)
