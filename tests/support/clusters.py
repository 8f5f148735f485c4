"""Clusters for tests: on the test's own loop, or as the real command."""

import asyncio
import contextlib
import json
import signal
import subprocess
import sys
import time

from kubette.base.clock import VirtualClock
from kubette.cluster.running import running_cluster
from kubette.cluster.settings import Settings
from tests.support.programs import TOOLS, require


def pause_before_asking_again(deadline, seconds):
    """A long wait asks less often, or the asking would take the CPU from what it waits for."""
    waited = time.monotonic() - (deadline - seconds)
    time.sleep(min(0.02 + waited / 10, 0.5))


def wait_until(condition, what="the condition", seconds=60):
    """Poll something outside this process, and return its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        pause_before_asking_again(deadline, seconds)
    return value


class Kubectl:
    """The real kubectl, which sees only the given kubeconfig."""

    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig

    def run(self, *words, stdin=None):
        cache = self.kubeconfig.parent / "kubectl-cache"
        command = [require("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={cache}", *map(str, words)]
        text = stdin if isinstance(stdin, str | None) else json.dumps(stdin)
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)

    def __call__(self, *words, stdin=None):
        """Its output. It must succeed."""
        done = self.run(*words, stdin=stdin)
        assert done.returncode == 0, f"kubectl {words}: {done.stderr}"
        return done.stdout

    def json(self, *words):
        return json.loads(self(*words, "--output=json"))


class LocalCluster:
    """In memory and on a virtual clock. Blocking clients must run in a thread, as `kubectl` here does."""

    def __init__(self, running, clock, kubeconfig):
        self.running, self.client, self.url = running, running.client, running.url
        self.clock, self.kubeconfig = clock, kubeconfig
        self.settle = clock.settle

    async def advance(self, seconds):
        await self.clock.advance(seconds)

    async def kubectl(self, *words, stdin=None):
        return await asyncio.to_thread(Kubectl(self.kubeconfig), *words, stdin=stdin)


@contextlib.asynccontextmanager
async def local_cluster(directory, clock=None, **settings):
    clock, kubeconfig = clock or VirtualClock(), directory / "kubeconfig"
    async with running_cluster(Settings(**{"seed": 0, "kubeconfig": kubeconfig, **settings}), clock) as running:
        await clock.settle()
        yield LocalCluster(running, clock, kubeconfig)


@contextlib.contextmanager
def _server(command, directory, patience=120, **popen):
    """Runs a program that writes a kubeconfig once it is ready."""
    directory.mkdir(parents=True, exist_ok=True)
    kubeconfig, log = directory / "kubeconfig", directory / "output.log"
    kubeconfig.unlink(missing_ok=True)
    command = [*map(str, command), f"--data-dir={directory / 'data'}", f"--kubeconfig={kubeconfig}"]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, **popen) as process:
        try:
            wait_until(lambda: kubeconfig.exists() or process.poll() is not None, "the kubeconfig", patience)
            assert process.poll() is None, log.read_text()
            process.kubeconfig, process.kubectl, process.log = kubeconfig, Kubectl(kubeconfig), log
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(60)
            finally:
                process.kill()
    assert "Traceback" not in log.read_text(), log.read_text()


def kubette_up(directory, *flags, program=(sys.executable, "-m", "kubette"), **popen):
    """`kubette up` as a process, which gains the attributes kubeconfig, kubectl and log."""
    return _server([*program, "up", "--port=0", *flags], directory, **popen)


def reference_cluster(directory, *flags):
    """Upstream's control plane, in the same way."""
    for program in ("etcd", "openssl", "kube-apiserver"):
        require(program)
    return _server([sys.executable, TOOLS / "reference-cluster", *flags], directory)
