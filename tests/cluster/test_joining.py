"""Tokens, certificates and restarts of `kubette join`, with simulated nodes on hosts of their own."""

import base64
import json
import socket
import ssl
import stat
import subprocess
import threading
from datetime import UTC, datetime, timedelta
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
