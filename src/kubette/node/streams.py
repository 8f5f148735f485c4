"""Finds the container or sandbox that an exec, attach or port-forward means."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kubette.api.objects import name_of, uid_of
from kubette.api.status import InternalError, NotFound
from kubette.api.streams import Connect, Console, Run
from kubette.node.runtime import Runtime, RuntimeFailure
from kubette.node.worker import PodWorker


def executor(runtime: Runtime, worker: PodWorker | None, container: str, command: Sequence[str]) -> Run:
    container_id = _running(worker, container)

    async def run(console: Console) -> int:
        with _reported("error executing command in container"):
            return await runtime.exec(container_id, command, console)

    return run


def attacher(runtime: Runtime, worker: PodWorker | None, container: str) -> Run:
    container_id = _running(worker, container)

    async def run(console: Console) -> int:
        with _reported("error attaching to container"):
            await runtime.attach(container_id, console)
        return 0

    return run


def forwarder(runtime: Runtime, worker: PodWorker | None) -> Connect:
    pod, runs = _present(worker).pod, _present(worker).runs

    async def connect(port: int) -> socket.socket:
        try:
            if not runs.sandbox:
                raise RuntimeFailure("its sandbox is not running")
            return await runtime.port_forward(runs.sandbox.id, port)
        except RuntimeFailure as error:
            message = f"error forwarding port {port} to pod {name_of(pod)}, uid {uid_of(pod)}: {error}"
            raise InternalError(message) from None

    return connect


def _present(worker: PodWorker | None) -> PodWorker:
    if worker is None:
        raise NotFound("unable to upgrade connection: pod does not exist")
    return worker


def _running(worker: PodWorker | None, container: str) -> str:
    for run in _present(worker).running:
        if run.name == container:
            return run.id
    raise InternalError.of(f'unable to upgrade connection: container not found ("{container}")')


@contextmanager
def _reported(what: str) -> Iterator[None]:
    try:
        yield
    except RuntimeFailure as error:
        raise InternalError.of(f"{what}: {error}") from None
