"""A joined node, from start to stop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from kubette.api.ids import NODES
from kubette.api.objects import Key, annotations_of
from kubette.api.status import ApiError
from kubette.base.clock import Clock, system_time
from kubette.base.errors import UserError
from kubette.base.tasks import Tasks
from kubette.cluster.data_dir import DataDir
from kubette.cluster.joining.certificates import obtain, rotate
from kubette.cluster.joining.checks import check_node, check_system
from kubette.cluster.joining.enrollment import enroll, has_joined
from kubette.cluster.joining.identity import Identity, Purpose
from kubette.cluster.joining.membership import Membership
from kubette.cluster.joining.shared_settings import with_shared
from kubette.cluster.joining.token import Token
from kubette.cluster.nodes import Nodes, started_nodes
from kubette.cluster.presence import Presence, bind_node_port
from kubette.cluster.settings import Settings
from kubette.node.node_status import NodeSpec
from kubette.rules import machines


class Joining(NamedTuple):
    """What is left empty comes from the data directory, or from the machine."""

    data_dir: DataDir
    server: str = ""
    token: Token | None = None
    name: str = ""
    labels: Mapping[str, str] = {}
    address: str = ""


class JoinedNode(NamedTuple):
    name: str
    server: str
    nodes: Nodes


@asynccontextmanager
async def joined_node(
    settings: Settings, joining: Joining, clock: Clock, waiting: Callable[[str], None]
) -> AsyncIterator[JoinedNode]:
    """`waiting` is told why, if a node that has joined before must wait for a server."""
    data_dir, path = joining.data_dir, joining.data_dir.identity
    async with AsyncExitStack() as stack:
        stack.enter_context(data_dir.claimed())
        identity = Identity.load(path)
        if not identity and (data_dir.database.exists() or data_dir.kubeconfig.exists()):
            raise UserError(f"{data_dir.path} belongs to a server. Choose another --data-dir")
        is_known = has_joined(identity, path, joining.name, joining.token)
        name = joining.name or (identity.name if identity and identity.credentials else socket.gethostname().lower())
        servers = list(dict.fromkeys(filter(None, [joining.server, *(identity.servers if identity else ())])))
        if not (servers and (is_known or joining.token)):
            raise UserError("to join for the first time, give --server, and --token, --token-file or $KUBETTE_TOKEN")
        check_node(name, joining.labels)
        await check_system(settings, data_dir)
        settings = replace(settings, bind=joining.address or await _address_towards(servers))
        bound = stack.enter_context(bind_node_port(settings))
        if not (identity and is_known):
            assert joining.token
            identity = await enroll(identity, path, servers[0], name, joining.token)
        identity.servers = servers

        tasks = Tasks()
        member = Membership(settings, clock, identity, path, tasks)
        stack.push_async_callback(member.close)
        await stack.enter_async_context(tasks)
        try:
            await _connect(member, identity, data_dir, waiting)
        except ApiError as error:
            raise UserError(f"{name} may not join: {error}") from None
        presence = Presence(member.settings, identity.authority.encode(), partial(identity.credential, "serving"))
        presence.numbers = {name: identity.number}
        await stack.enter_async_context(presence)
        await presence.open_to_machines(settings.bind, bound)

        async def renewed(purpose: Purpose) -> None:
            if purpose == "serving":
                presence.renew()
            else:
                await member.renewed(purpose)

        for purpose in identity.credentials:
            tasks.keep(partial(rotate, member.client, identity, path, purpose, partial(renewed, purpose)), "rotation")
        spec = NodeSpec(name, joining.labels, annotations={machines.JOINED: "true"})
        nodes = await stack.enter_async_context(started_nodes(member, member.client, presence, [spec]))
        member.starting, member.reconnected = False, nodes.agent(name).resume
        yield JoinedNode(name, member.links["client"].current, nodes)


async def _connect(member: Membership, identity: Identity, data_dir: DataDir, waiting: Callable[[str], None]) -> None:
    link = await member.connect("client")
    if link.lost.is_set():
        waiting(link.why_lost)
    node = await member.client.find(NODES, Key("", identity.name))
    member.settings = with_shared(member.settings, await member.patiently(partial(link.page, machines.SETTINGS_PATH)))
    if not identity.number:
        if not (node and (number := annotations_of(node).get(machines.NUMBER, "")).isdecimal()):
            raise UserError(f"the Node {identity.name} was deleted. Remove {data_dir.identity}, and join again")
        identity.number = int(number)
    purposes: tuple[Purpose, ...] = ("network", "serving")
    for purpose in purposes:
        if identity.validity(purpose)[1] < system_time():
            await obtain(member.client, identity, data_dir.identity, purpose)
    identity.save(data_dir.identity)
    await member.connect("network")
    await member.ask_whether_entrance()
    member.follow_servers()


async def _address_towards(servers: list[str]) -> str:
    """The one that this machine sends from. Nothing is sent to find out."""
    failure = OSError("it has no address")
    for server in map(urlsplit, servers):
        try:
            places = await asyncio.get_running_loop().getaddrinfo(server.hostname, 443, type=socket.SOCK_DGRAM)
            with socket.socket(*places[0][:3]) as asking:
                asking.connect(places[0][4])
                return str(asking.getsockname()[0])
        except OSError as error:
            failure = error
    raise UserError(f"there is no way to {servers[0]}: {failure.strerror or failure}")
