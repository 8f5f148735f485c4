"""The subresources pods/exec, pods/attach and pods/portforward."""

from kubette.api.dialer import Dialer
from kubette.api.objects import Object, name_of
from kubette.api.status import BadRequest
from kubette.api.streams import Run, Session, Stdio, Tunnel
from kubette.kinds.pod.log import chosen_container
from kubette.registry.form import Form
from kubette.registry.resource import Action, Write
from kubette.registry.storage import Storage
from kubette.rules.pods import node_name_of


def stream_actions(storage: Storage, dialer: Dialer) -> list[Action]:
    async def pod_of(write: Write) -> Object:
        return (await storage.get(write.resource, write.request.key)).decode()

    async def session(write: Write) -> Session:
        options, key, pod = write.obj, write.request.key, await pod_of(write)
        container, node = chosen_container(pod, options.get("container", "")), _host(pod)
        stdin, stdout, stderr, tty = (bool(options.get(name)) for name in Stdio._fields)
        stdio = Stdio(stdin, stdout, stderr and not tty, tty)

        async def ask_node() -> Run:
            if not (stdio.stdin or stdio.stdout or stdio.stderr):
                raise BadRequest("you must specify at least 1 of stdin, stdout, stderr")
            if write.request.subresource == "attach":
                return await dialer.node(node).attach(key, container)
            if not options.get("command"):
                raise BadRequest("you must specify at least one command for the container")
            return await dialer.node(node).exec(key, container, options["command"])

        return Session(stdio, ask_node)

    async def tunnel(write: Write) -> Tunnel:
        node = _host(await pod_of(write))
        return Tunnel(write.obj.get("ports", ()), lambda: dialer.node(node).port_forward(write.request.key))

    verbs = ("create", "get")
    return [
        Action("attach", Form("v1", "PodAttachOptions"), session, verbs, connects=True),
        Action("exec", Form("v1", "PodExecOptions"), session, verbs, connects=True),
        Action("portforward", Form("v1", "PodPortForwardOptions"), tunnel, verbs, connects=True),
    ]


def _host(pod: Object) -> str:
    if not (node := node_name_of(pod)):
        raise BadRequest(f"pod {name_of(pod)} does not have a host assigned")
    return node
