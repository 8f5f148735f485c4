"""`kubette logs`, which also says why there is no log."""

import argparse
import sys
from contextlib import suppress

from kubette.api.conditions import find_condition
from kubette.api.ids import NODES, PODS
from kubette.api.objects import Object, annotations_of, dig
from kubette.api.request import Options, Request
from kubette.api.status import ApiError, BadRequest
from kubette.base.errors import UserError
from kubette.cli.connection import Connection, command
from kubette.cli.output import printable
from kubette.node.node_status import RUNTIME_ANNOTATION
from kubette.testing.names import find_resource


@command
def logs(server: Connection, options: argparse.Namespace) -> None:
    kind, _, name = options.pod.rpartition("/")
    if kind and find_resource(server.served, kind).id != PODS:
        raise UserError("logs takes the name of a pod: `kubette get pods` lists them")
    asked = Options.of(container=options.container, follow=options.follow, previous=options.previous)
    is_empty = True
    try:
        with server.open(Request("get", PODS, options.namespace, name, "log", asked), "*/*") as response:
            while chunk := response.read1():
                is_empty = False
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
    except BadRequest as error:
        raise UserError("\n".join([error.message, *_hindrances(server, options.namespace, name)])) from None
    if is_empty and (reasons := _hindrances(server, options.namespace, name)):
        print("The log is empty.", *reasons, sep="\n", file=sys.stderr)


def _hindrances(server: Connection, namespace: str, name: str) -> list[str]:
    found: list[str] = []
    with suppress(ApiError):  # The pod may have gone, and not every user may read nodes.
        pod = server.send(Request("get", PODS, namespace, name))
        if not (node := pod["spec"].get("nodeName")):
            why = dig(find_condition(pod["status"], "PodScheduled"), "message", default="no scheduler has seen it")
            return [printable(f"The pod is on no node: {why}")]
        for status in (*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())):
            found += _complaints(status)
        if annotations_of(server.send(Request("get", NODES, "", node))).get(RUNTIME_ANNOTATION) == "simulated":
            found.append("The pod is simulated, so no process runs. `kubette doctor` says what real containers need.")
    return [printable(line) for line in found]


def _complaints(status: Object) -> list[str]:
    states = [state for when in ("lastState", "state") for state in status.get(when, {}).values()]
    return [
        f"{status['name']}: {each.get('reason', 'ended')}: {each['message']}" for each in states if "message" in each
    ]
