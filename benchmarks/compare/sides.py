"""The two clusters. Each is started on empty data, and timed from its launch."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.processes import descendants, megabytes
from tests.e2e.scenario import IMAGE
from tests.support.images import busybox_archive
from tests.support.programs import TOOLS
from tests.support.rest import Rest

SIDES = ("upstream", "kubette")


class Cluster(Rest):
    """A client of a cluster that is usable: a controller has made the service account that every pod needs."""

    def __init__(self, kubeconfig, launched):
        super().__init__(kubeconfig)
        self.launched = launched
        while self.send("GET", "/api/v1/namespaces/default/serviceaccounts/default").code != 200:
            time.sleep(0.01)
        self.usable_after = time.perf_counter() - launched

    def megabytes(self):
        """Of all its processes, containers included. The scripts that launch upstream's programs do not count."""
        return megabytes(pid for pid in descendants() if str(TOOLS).encode() not in _command_line(pid))


def _command_line(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


@contextlib.contextmanager
def _process(*command):
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def running(side, *, real_node=False, flags=()):
    """`flags` go last, and so override the others."""
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kubeconfig = directory / "kubeconfig"
        images = [f"--image-archive={busybox_archive(directory / 'busybox.tar', IMAGE)}"] if real_node else []
        command = {
            "upstream": [TOOLS / "reference-cluster"],
            "kubette": ["-m", "kubette", "up", "--port=0", "--runtime=oci" if real_node else "--nodes=0", *images],
        }[side]
        launched, config = time.perf_counter(), f"--kubeconfig={kubeconfig}"
        process = stack.enter_context(_process(*command, f"--data-dir={directory / 'data'}", config, *flags))
        while not kubeconfig.exists():
            assert process.poll() is None, f"{side} did not start"
            time.sleep(0.002)
        if real_node and side == "upstream":
            stack.enter_context(_process(TOOLS / "reference-node", f"--data-dir={directory / 'node'}", config, *images))
        yield Cluster(kubeconfig, launched)
