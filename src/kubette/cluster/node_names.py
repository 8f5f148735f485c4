"""Which Nodes are this server's own, beside those of other servers and those that have joined."""

import itertools
import logging
from collections.abc import Collection
from contextlib import suppress

from kubette.api.ids import NODES
from kubette.api.objects import Object, annotations_of, key_of, name_of
from kubette.api.status import AlreadyExists, ApiError, Conflict
from kubette.base.errors import UserError
from kubette.client.client import Client
from kubette.node.node_status import RUNTIME_ANNOTATION
from kubette.rules.machines import JOINED, SERVER

log = logging.getLogger(__name__)


def _is_ours(node: Object, server: str) -> bool:
    """One that names no server is from a store that had only one."""
    annotations = annotations_of(node)
    if JOINED in annotations or not annotations.keys() & {RUNTIME_ANNOTATION, SERVER}:
        return False
    return not server or annotations.get(SERVER, server) == server


async def claim_names(admin: Client, server: str, count: int) -> list[str]:
    """On a shared store: the names that this server had, and then the first free ones of node-0, node-1 and so on."""
    while True:
        nodes = {name_of(node): node for node in await admin.list(NODES)}
        ours = sorted((name for name in nodes if _is_ours(nodes[name], server)), key=lambda name: (len(name), name))
        free = (name for number in itertools.count() if (name := f"node-{number}") not in nodes)
        names, mark = list(itertools.islice(itertools.chain(ours, free), count)), {"annotations": {SERVER: server}}
        with suppress(AlreadyExists, Conflict):
            for name in names:
                if name not in nodes:
                    await admin.create(NODES, {"metadata": {"name": name, **mark}})
                elif SERVER not in annotations_of(node := nodes[name]):
                    unchanged = {"resourceVersion": node["metadata"]["resourceVersion"]}
                    await admin.patch(NODES, key_of(node), {"metadata": mark | unchanged})
            return names


async def retire_others(admin: Client, names: Collection[str], server: str = "") -> None:
    """Delete the Nodes of an earlier run that this one does not have, so that their pods are replaced at once."""
    for node in await admin.list(NODES):
        if (name := name_of(node)) in names:
            if JOINED in annotations_of(node):
                raise UserError(f"the name {name} belongs to a node that has joined. Run fewer --nodes")
        elif _is_ours(node, server):
            try:
                await admin.delete(NODES, key_of(node))
            except ApiError as error:
                log.warning("%s no longer runs, but its Node stays: %s", name, error)
