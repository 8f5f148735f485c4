"""What CRI's own comments demand, or leave open, and containerd does not show."""

from types import SimpleNamespace

import pytest

from kubette.api.streams import Stdio
from kubette.node.cri import messages
from kubette.node.cri.inventory import Container, Sandbox
from kubette.node.cri.link import About
from kubette.node.cri.runtime import CriNode, CriRuntime
from kubette.node.runtime import ContainerStatus, RuntimeFailure, SandboxConfig, SandboxStatus


def with_one_container(directory, listed=(), tty=None):
    """Its runtime answers the lists, and fails every other call without a code."""
    requests = {}

    async def call(name, request):
        requests[name] = request
        if not name.startswith("List"):
            raise RuntimeFailure("it went wrong")
        return {"containers": [{"id": each} for each in listed], "items": []}

    about, node = About("other", "1", {}, False, {}), CriNode(directory, "me", [])
    runtime = CriRuntime(SimpleNamespace(call=call), about, None, node, SimpleNamespace(now=lambda: 1.0))
    pod = SandboxStatus("s", SandboxConfig(name="a", uid="u", namespace="x"), ready=True, created_at=0)
    status = ContainerStatus("c", "s", "main", 0, "image", "id", "running", 0)
    runtime._inventory.containers["c"] = container = Container(Sandbox(directory, pod), status, tty)
    return runtime, container, requests


async def test_a_container_is_lost_if_it_is_not_listed_whatever_the_code_of_the_error(tmp_path):
    runtime, container, _ = with_one_container(tmp_path, listed=["c"])
    with pytest.raises(RuntimeFailure, match="it went wrong"):
        await runtime._inventory.refresh(container)
    assert container.status.state == "running"
    runtime, container, _ = with_one_container(tmp_path)
    await runtime._inventory.refresh(container)
    assert (container.status.state, container.status.reason) == ("exited", "ContainerStatusUnknown")


@pytest.mark.parametrize(
    ("label", "asked", "sent"), [("True", False, True), ("False", True, False), (None, True, True)]
)
async def test_an_attach_names_the_containers_terminal_and_not_the_callers(tmp_path, label, asked, sent):
    tty = messages.has_terminal({"labels": {messages.TTY_LABEL: label} if label else {}})
    runtime, _, requests = with_one_container(tmp_path, tty=tty)
    with pytest.raises(RuntimeFailure):
        await runtime.attach("c", SimpleNamespace(stdio=Stdio(False, True, not asked, asked)))
    assert (requests["Attach"]["tty"], requests["Attach"]["stderr"]) == (sent, False)
