"""Tokens, certificates and restarts of `kubette join`, with simulated nodes on hosts of their own."""

import base64
import json
import socket
import ssl
import stat
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from kubette.base.pki import Authority, decode_key, present
from tests.e2e.scenario import is_true
from tests.support.clusters import wait_until
from tests.support.hosts import lan
from tests.support.joining import KUBETTE, joining, server_on, token_command, try_to_join, url_of
from tests.support.rest import Rest


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    with lan() as network:
        home, host = network.host("server"), network.host("node")
        with server_on(home, directory, "--nodes=1", "--runtime=simulated") as server:
            flags = [f"--server={url_of(home)}", "--runtime=simulated"]
            token, api = token_command(server, "create"), Rest(server.kubeconfig)
            data = directory / "data"
            yield SimpleNamespace(
                network=network, host=host, server=server, api=api, flags=flags, token=token, data=data
            )


def test_tokens_are_listed_expire_and_are_deleted(cluster, tmp_path):
    def refusal(token):
        return try_to_join(cluster.host, tmp_path, *cluster.flags, "--name=refused", f"--token={token}")

    brief = token_command(cluster.server, "create", "--ttl=1ms", "--description=für Tests")
    command = token_command(cluster.server, "create", "--ttl=0", "--print-join-command").split()
    assert command[:-1] == ["kubette", "join", *cluster.flags[0].split("="), "--token"]
    lasting = command[-1]

    def listed():
        return {line[:6]: line.split()[1:] for line in token_command(cluster.server, "list").splitlines()[1:]}

    wait_until(lambda: listed()[brief[:6]] == ["expired", "für", "Tests"], "the token to expire")
    assert listed()[lasting[:6]] == ["never"]
    token_command(cluster.server, "delete", lasting)
    for token in (brief, lasting, cluster.token[:7] + "0" * 16 + cluster.token[23:]):
        assert "the token is wrong, has expired or was deleted" in refusal(token)
    assert "is not of the form" in refusal(cluster.token[:23])
    assert cluster.api.get("nodes", "refused") is None


@pytest.mark.parametrize("offers_the_true_authority", [False, True])
def test_a_server_without_the_pinned_key_hears_no_secret(cluster, tmp_path, offers_the_true_authority):
    other, tls, heard = Authority.create("other"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    present(tls, other.issue_server("other", [cluster.network.address]))
    offered = other.certificate + cluster.api.authority.encode() * offers_the_true_authority
    config = {"clusters": [{"cluster": {"certificate-authority-data": base64.b64encode(offered).decode()}}]}
    page = json.dumps({"data": {"kubeconfig": json.dumps(config)}}).encode()

    def answer():
        for _ in range(1 + offers_the_true_authority):
            try:
                with tls.wrap_socket(listener.accept()[0], server_side=True) as connection:
                    heard.append(connection.recv(65536))
                    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(page), page))
            except OSError:
                pass

    with socket.create_server((cluster.network.address, 0)) as listener:
        listener.settimeout(60)
        (mock := threading.Thread(target=answer)).start()
        server = f"--server=https://{cluster.network.address}:{listener.getsockname()[1]}"
        said = try_to_join(cluster.host, tmp_path, server, f"--token={cluster.token}", "--name=misled")
        mock.join()
    assert ("certificate verify failed" if offers_the_true_authority else "does not match the pin") in said
    (request,) = heard
    assert b"cluster-info" in request and cluster.token[7:23].encode() not in request


def test_a_node_is_checked_before_it_joins_and_cannot_take_a_name(cluster, tmp_path):
    flags = [*cluster.flags, f"--token={cluster.token}"]
    before = cluster.api.get("nodes", "node-0")["metadata"]
    assert 'there is a node "node-0" already' in try_to_join(cluster.host, tmp_path, *flags, "--name=node-0")
    assert cluster.api.get("nodes", "node-0")["metadata"]["annotations"] == before["annotations"]
    flags.append("--name=unfit")
    role = "--labels=node-role.kubernetes.io/control-plane="
    assert "may not give itself the label" in try_to_join(cluster.host, tmp_path, *flags, role)
    assert "an address of this machine" in try_to_join(cluster.host, tmp_path, *flags, "--address=192.168.77.99")
    command = [*KUBETTE, "join", f"--data-dir={tmp_path}", *flags, "--runtime=oci"]
    assert "cannot run a real node" in cluster.host.run(command, env={"PATH": str(tmp_path)}).stderr
    assert cluster.api.get("nodes", "unfit") is None


class Refusing(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = {"uid": review.pop("request")["uid"], "allowed": False, "status": {"message": "said from afar"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": response}).encode())


def test_a_webhook_is_called_on_a_joined_node(cluster, tmp_path):
    """The simulated pod stands for a port on the loopback of its own host, which the server's host does not have."""
    authority, tls, kubectl = Authority.create("hooks"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), cluster.server.kubectl
    present(tls, authority.issue_server("hook", ["hook.default.svc"]))
    with cluster.host.entered():
        hook = HTTPServer(("127.0.0.1", 8443), Refusing)
    hook.socket, hook.timeout = tls.wrap_socket(hook.socket, server_side=True), 60
    with hook, joining(cluster.host, tmp_path, *cluster.flags, "--name=hooked", token=cluster.token) as node:
        node.joined()
        place = ['--overrides={"spec": {"nodeName": "hooked"}}', "--annotations=kubette.dev/port=8443"]
        kubectl("run", "hook", "--image=any", *place)
        kubectl("expose", "pod/hook", "--port=443")
        webhook = {
            "name": "far.example.com",
            "clientConfig": {
                "service": {"namespace": "default", "name": "hook"},
                "caBundle": base64.b64encode(authority.certificate).decode(),
            },
            "rules": [
                {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["resourcequotas"]}
            ],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        cluster.api.create({**kind, "metadata": {"name": "far"}, "webhooks": [webhook]})
        wait_until(lambda: (cluster.api.get("endpoints", "hook") or {}).get("subsets", [{}])[0].get("addresses"))
        (mock := threading.Thread(target=hook.handle_request)).start()
        assert "said from afar" in kubectl.run("create", "quota", "refused").stderr
        mock.join()
    assert "error dialing backend" in kubectl.run("logs", "hook").stderr


def shortened(pem, authority, seconds):
    """The same certificate, which now expires that soon, and is due for renewal a little before."""
    old, now = x509.load_pem_x509_certificate(pem.encode()), datetime.now(UTC)
    ends = now - timedelta(seconds=seconds), now + timedelta(seconds=seconds)
    builder = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 1, *ends, list(old.extensions))
    certificate = builder.sign(decode_key(authority), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return certificate.decode() + pem[pem.index("-----BEGIN PRIVATE") :], ends[1]


def test_a_node_detaches_restarts_without_a_token_and_rotates_its_certificates(cluster, tmp_path):
    api, data, kubectl = cluster.api, tmp_path / "data", cluster.server.kubectl
    (tmp_path / "token").write_text(f"\ufeff{cluster.token}\r\n")
    flags = ["--name=far", "--labels=rack=7", f"--token-file={tmp_path / 'token'}", "--detach"]
    try:
        done = cluster.host.run([*KUBETTE, "join", f"--data-dir={data}", *cluster.flags, *flags])
        assert "far has joined" in done.stdout, done.stderr
        assert b"token" not in Path(f"/proc/{int((data / 'pid').read_text())}/cmdline").read_bytes().split(b"/data")[1]
        node = api.get("nodes", "far")
        assert is_true(node, "Ready") and node["metadata"]["labels"]["rack"] == "7"
        assert node["status"]["addresses"][0]["address"] == cluster.host.address
    finally:
        subprocess.run([*KUBETTE, "down", f"--data-dir={data}"], check=True, capture_output=True)
    file = data / "node.json"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and cluster.token[7:23] not in file.read_text()
    assert "belongs to the node far" in try_to_join(cluster.host, data, "--name=near")
    up = cluster.host.run([*KUBETTE, "up", f"--data-dir={data}", "--port=0"], timeout=60)
    assert "belongs to a joined node" in up.stderr
    kept = json.loads(file.read_text())
    file.write_text(json.dumps(kept | {"format": 2}))
    assert "has format 2" in try_to_join(cluster.host, data)

    authority = (cluster.data / "pki/ca.pem").read_bytes()
    for purpose, pem in kept["credentials"].items():
        kept["credentials"][purpose], expiry = shortened(pem, authority, 10)
    file.write_text(json.dumps(kept))
    with joining(cluster.host, tmp_path, "--runtime=simulated") as node:
        node.joined()
        wait_until(lambda: datetime.now(UTC) > expiry, "the old certificates to expire")
        for purpose, pem in json.loads(file.read_text())["credentials"].items():
            assert pem.partition("PRIVATE")[2] != kept["credentials"][purpose].partition("PRIVATE")[2]
        kubectl("run", "late", "--image=busybox", '--overrides={"spec": {"nodeName": "far"}}')
        wait_until(lambda: is_true(api.get("pods", "late"), "Ready"), "a pod on the node")
        assert kubectl("get", "--raw=/api/v1/nodes/far/proxy/healthz") == "ok"
        assert "far" in kubectl("top", "node", "far")
