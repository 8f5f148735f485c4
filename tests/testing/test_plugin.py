"""The plugin as users meet it: each test here runs a pytest of its own."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from kubette.base.pki import Authority
from tests.support.programs import ROOT, require, unavailable

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"]
# In a mount namespace of its own, the directory given as $0 stands where a pod has its service account.
IN_POD = """
mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
cp -r "$0" /var/run/secrets/kubernetes.io/serviceaccount && exec "$@"
"""


def run(command, directory, **variables):
    environment = {name: value for name, value in os.environ.items() if name in ("PATH", "TMPDIR")}
    environment |= {"HOME": str(directory), **variables}
    done = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, timeout=170)
    return done.stdout + done.stderr


@pytest.fixture
def decoy():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


def test_a_ci_pods_own_cluster_gets_no_request(tmp_path, decoy):
    unshare = [require("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        unavailable("cannot make a mount namespace")
    shutil.copytree(Path(__file__).with_name("user_project"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "pytest.ini").write_text("[pytest]\nkubette = true\n")
    port = decoy.getsockname()[1]
    url = f"https://127.0.0.1:{port}"
    kubeconfig = {
        "current-context": "real",
        "clusters": [{"name": "real", "cluster": {"server": url}}],
        "users": [{"name": "real", "user": {"token": "decoy"}}],
        "contexts": [{"name": "real", "context": {"cluster": "real", "user": "real"}}],
    }
    files = {
        ".kube/config": json.dumps(kubeconfig),
        "account/token": "decoy",
        "account/namespace": "default",
        "account/ca.crt": Authority.create("decoy").certificate.decode(),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    ambient = {"KUBECONFIG": str(tmp_path / ".kube/config"), "HTTPS_PROXY": f"http://127.0.0.1:{port}"}
    ambient |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(port)}
    in_pod = [*unshare, "sh", "-c", IN_POD, tmp_path / "account"]

    assert run([*in_pod, sys.executable, "clients.py"], tmp_path, **ambient).endswith(f"({{'{url}'}}, True)\n")
    output = run([*in_pod, *PYTEST, "suite.py"], tmp_path, **ambient)

    assert "1 failed, 7 passed" in output, output
    assert re.search(r"(?s)test_that_fails _.*- kubette -.*pod/web: Pending.*no such image.*Last changes", output)
    with pytest.raises(BlockingIOError):
        decoy.accept()


def test_without_the_line_nothing_is_loaded_and_the_fixture_says_what_to_add(tmp_path):
    (tmp_path / "pytest.ini").touch()
    (tmp_path / "test_it.py").write_text("""
import os, sys

def test_costs_nothing():
    loaded = {name for name in sys.modules if name.startswith(("kubette", "aiohttp", "cryptography"))}
    assert loaded == {"kubette", "kubette.testing", "kubette.testing.plugin"}
    assert "KUBECONFIG" not in os.environ

def test_needs_it(kubette_cluster):
    pass
""")
    output = run(PYTEST, tmp_path)
    assert "1 passed, 1 error" in output, output
    assert "    kubette = true" in output


def test_frozen_time_leaves_the_cluster_and_its_certificates_alone(tmp_path):
    program = """
import time, freezegun
began = time.time()
for day in ("2099-01-01", "2001-01-01"):
    with freezegun.freeze_time(day):
        from kubette.cli import main
        from kubette.testing import Cluster
        with Cluster() as cluster:
            main(["get", "nodes", "--output=name", f"--kubeconfig={cluster.kubeconfig}"])
            print(0 <= cluster.now.timestamp() - began < 600)
"""
    assert run([sys.executable, "-c", program], tmp_path) == "node/node-0\nTrue\n" * 2


def test_the_examples(tmp_path):
    require("helm")
    output = run([*PYTEST, ROOT / "examples"], tmp_path)
    assert re.search(r"^8 passed", output, re.MULTILINE), output


def test_the_manual_under_xdist(tmp_path):
    manual = (ROOT / "docs/testing.md").read_text()
    for language, name in (("ini", "pytest.ini"), ("python", "test_manual.py")):
        (tmp_path / name).write_text("\n".join(re.findall(rf"(?s)```{language}\n(.*?)```", manual)))
    output = run([*PYTEST, "--numprocesses=2"], tmp_path)
    count = (tmp_path / "test_manual.py").read_text().count("def test_")
    assert re.search(rf"^{count} passed", output, re.MULTILINE), output
