import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kubette.base.pki import Authority
from tests.support.clusters import wait_until
from tests.support.rest import Refused, Rest

OPERATOR = Path(__file__).with_name("operator")


@pytest.fixture
def operator(server, environment, tmp_path):
    """Runs as its own service account. Gives a way to wait for what it does."""
    server.kubectl("apply", "--filename", OPERATOR / "install.yaml")
    config = yaml.safe_load(server.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": server.kubectl("create", "token", "operator").strip()}
    authority = Authority.create("operator")
    for name, content in {
        "KUBECONFIG": yaml.safe_dump(config).encode(),
        "CA_PEM": authority.certificate,
        "SERVER_PEM": b"".join(authority.issue_server("operator", ["127.0.0.1"])),
    }.items():
        (tmp_path / name).write_bytes(content)
        environment[name] = str(tmp_path / name)
    command, log = [sys.executable, "-m", "kopf", "run", "--all-namespaces", OPERATOR / "orders.py"], tmp_path / "log"
    with log.open("wb") as output, subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process:

        def eventually(condition):
            wait_until(lambda: process.poll() is not None or condition(), "the operator")
            assert process.poll() is None
            return condition()

        try:
            yield eventually
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()
            print(log.read_text())
    assert "Traceback" not in log.read_text()


def order(count):
    return {"apiVersion": "example.com/v1", "kind": "Order", "metadata": {"name": "tea"}, "spec": {"count": count}}


def test_an_operator_admits_handles_and_finalizes_its_objects(server, operator):
    rest = Rest(server.kubeconfig)
    for kind in ("mutatingwebhookconfigurations", "validatingwebhookconfigurations"):
        operator(lambda kind=kind: any(each.get("webhooks") for each in rest.list(kind)))

    with pytest.raises(Refused, match="denied the request: at most 10 at a time"):
        rest.create(order(11))
    assert "Warning: that is a lot" in server.kubectl.run("create", "--filename=-", stdin=order(6)).stderr
    assert operator(lambda: rest.get("orders", "tea").get("status", {}).get("accept")) == {"count": 6}
    assert rest.get("configmaps", "tea")["data"] == {"size": "medium"}
    assert rest.patch("orders", "tea", {"spec": {"count": 8}})["metadata"]["finalizers"]
    assert operator(lambda: rest.get("orders", "tea")["status"].get("amend/spec.count")) == {"more": 2}
    operator(lambda: rest.list("events", fields="involvedObject.kind=Order"))

    assert "deletionTimestamp" in rest.delete("orders", "tea")["metadata"]
    operator(lambda: not rest.get("orders", "tea") and not rest.get("configmaps", "tea"))
    assert rest.get("configmaps", "tea-archived")
