"""A leader is stopped in the middle of a write, loses its Lease, and wakes up."""

import base64
import contextlib
import json
import queue
import signal
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kubette.base.pki import Authority, present
from tests.e2e.scenario import pod_template
from tests.faults.planted import flawed
from tests.support.admission import rule
from tests.support.clusters import kubette_up, wait_until
from tests.support.etcd import etcd_cluster
from tests.support.joining import KUBETTE
from tests.support.rest import Rest

LEASE = "kube-controller-manager"


class Turnstile(BaseHTTPRequestHandler):
    """An admission webhook that allows each request once the test sets the Event that it finds in `arrivals`."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.arrivals.put(passage := threading.Event())
        passage.wait(60)
        body = json.dumps(review | {"response": {"uid": review.pop("request")["uid"], "allowed": True}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def turnstile_for_pods(api):
    authority, tls = Authority.create("webhook"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    present(tls, authority.issue_server("webhook", ["127.0.0.1"]))
    with ThreadingHTTPServer(("127.0.0.1", 0), Turnstile) as server:
        server.socket, server.arrivals = tls.wrap_socket(server.socket, server_side=True), queue.Queue()
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            bundle = base64.b64encode(authority.certificate).decode()
            hook = {
                "name": "turnstile.example.com",
                "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle},
                "rules": [rule("pods", operations=["CREATE"])],
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
                "timeoutSeconds": 30,
            }
            kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
            api.create(kind | {"metadata": {"name": "turnstile"}, "webhooks": [hook]})
            yield server.arrivals
        finally:
            server.shutdown()


@pytest.mark.parametrize(("program", "made"), [(KUBETTE, 1), (flawed("no_fence"), 2)], ids=["fenced", "planted"])
def test_its_write_is_refused(isolated, tmp_path, program, made):
    with (
        etcd_cluster(tmp_path, size=1) as etcd,
        kubette_up(tmp_path / "one", *etcd.flags(), "--nodes=0", program=program) as former,
        kubette_up(tmp_path / "two", *etcd.flags(), "--nodes=0") as present_one,
        turnstile_for_pods(api := Rest(present_one.kubeconfig)) as arrivals,
    ):
        since = api.call("GET", api.path("pods"))["metadata"]["resourceVersion"]
        spec = {"replicas": 1, "selector": {"matchLabels": {"a": "b"}}, "template": pod_template({"a": "b"})}
        api.create({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "only"}, "spec": spec})
        held = arrivals.get(timeout=60)
        former.send_signal(signal.SIGSTOP)
        try:
            held.set()
            # Only to spare the test 15 s.
            Rest(api.kubeconfig, "kube-system").patch("leases", LEASE, {"spec": {"leaseDurationSeconds": 1}})
            arrivals.get(timeout=60).set()
            wait_until(lambda: api.list("pods"), "the new leader's pod")
        finally:
            former.send_signal(signal.SIGCONT)
        wait_until(lambda: f"stops its {LEASE}" in former.log.read_text(), "the former leader to notice")
        events = Rest(former.kubeconfig).call("GET", api.path("pods"), watch=1, resourceVersion=since, timeoutSeconds=1)
        assert [event["type"] for event in events].count("ADDED") == made
