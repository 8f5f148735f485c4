"""Real nodes for tests. Their namespaces have no route out."""

import asyncio
import json
import os
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from kubette.base.clock import RealClock
from kubette.node.images import ImageStore
from kubette.node.oci.support import why_unavailable
from kubette.node.runtime import ContainerConfig, LogOptions, SandboxConfig
from tests.support.images import busybox_archive
from tests.support.programs import unavailable

BUSYBOX = "docker.io/library/busybox:latest"
SERVICE_CIDR = "10.96.0.0/16"


def require_real_containers(directory=None):
    if reason := why_unavailable(directory):
        unavailable(reason)


def busybox_store(tmp_path_factory):
    """The directory of an image store that the whole test run shares."""
    root = tmp_path_factory.getbasetemp() / "busybox-store"
    require_real_containers(root)
    if not root.exists():
        asyncio.run(ImageStore(root).load_archive(busybox_archive(root.with_suffix(".tar"), BUSYBOX)))
    return root


@asynccontextmanager
async def nodes(directory, store, count=1, **options):
    from kubette.cluster.real_nodes import real_nodes

    names = [f"node-{number}" for number in range(count)]
    cidrs = ["10.244.0.0/16", SERVICE_CIDR]
    async with real_nodes(Path(directory), names, ImageStore(Path(store)), RealClock(), cidrs, **options) as real:
        for number, node in enumerate(real):
            await node.runtime.set_pod_cidrs([f"10.244.{number}.0/24"])
        yield [Driver(node) for node in real]


class Driver:
    """Plays the node agent."""

    def __init__(self, node):
        self.name, self.runtime, self.namespace = node.name, node.runtime, node.namespace
        self._exits = {}
        self.runtime.on_exit(lambda status: self._exit(status.id).set_result(status))

    def _exit(self, container):
        return self._exits.setdefault(container, asyncio.get_running_loop().create_future())

    async def pod(self, name="pod", **settings):
        return await self.runtime.run_sandbox(SandboxConfig(name, "default", f"uid-{name}", **settings))

    async def start(self, script, pod=None, **settings):
        settings = {"image": BUSYBOX, "command": ["sh", "-c", script] if script else [], **settings}
        container = await self.runtime.create_container((pod or await self.pod()).id, ContainerConfig("c", **settings))
        await self.runtime.start_container(container)
        return container

    async def ended(self, container):
        return await asyncio.wait_for(self._exit(container), 60)

    async def log(self, container, **options):
        return b"".join([chunk async for chunk in self.runtime.read_logs(container, LogOptions(**options))]).decode()

    async def printed(self, container, text):
        """Wait until the container has printed `text`."""
        seen = b""
        async for chunk in self.runtime.read_logs(container, LogOptions(follow=True)):
            if text.encode() in (seen := seen + chunk):
                return
        raise AssertionError(f"the container ended without printing {text!r}: {seen!r}")

    async def output(self, script, pod=None, **settings):
        return await self.log(await self.start(script, pod, **settings), follow=True)

    async def shell(self, container, script):
        result = await self.runtime.exec_sync(container, ["sh", "-c", script], 30)
        return (result.stdout + result.stderr).decode()


def cgroups_of(node_directory):
    """The cgroups of a node that is running."""
    return [Path(path) for path in json.loads((node_directory / "cgroups").read_text())]


def processes_in(cgroups):
    return {int(pid) for root in cgroups for file in root.rglob("cgroup.procs") for pid in file.read_text().split()}


def processes_under(directory):
    """Those that work in a directory, as helpers and conmon do."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(directory) and int(process.name) != os.getpid():
                found.add(int(process.name))
    return found
