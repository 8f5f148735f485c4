"""A simulated cluster on Windows, as far as Wine can show it."""

import os
import subprocess

from tests.support.programs import ROOT, require, unavailable

PYTHON = ROOT / ".tools/windows-python/python.exe"
ROLLOUT = """
import sys
from kubette.cli import main
from kubette.testing import Cluster
from tests.support.manifests import deployment, pod_spec

with Cluster(nodes=2, clock="virtual") as cluster:
    cluster.script(image="web*", ready_after=10)
    cluster.apply(deployment())
    cluster.wait("deployment/web", condition="Available")
    cluster.patch("deployment/web", {"spec": {"template": {"spec": pod_spec("web:2")}}})
    cluster.wait("pods", jsonpath=".spec.containers[0].image", value="web:2", condition="Ready")
    print(sys.platform)
    sys.exit(main(["get", "deployments", "--output=wide", f"--kubeconfig={cluster.kubeconfig}"]))
"""


def test_a_rollout_under_windows_python(tmp_path):
    if not PYTHON.exists():
        unavailable("a Python for Windows is not installed: run `make tools`")
    (tmp_path / "rollout.py").write_text(ROLLOUT)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "WINEPREFIX": str(PYTHON.parent.resolve() / "wine"),
        "WINEDEBUG": "-all",
        # Or Wine would offer to download these.
        "WINEDLLOVERRIDES": "mscoree,mshtml=",
        "PYTHONPATH": f"Z:{ROOT / 'src'};Z:{ROOT}",
    }
    command = [require("wine"), PYTHON, "rollout.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, input="", capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stderr
    assert {"win32", "3/3", "web:2"} <= set(done.stdout.split()), done.stdout
