"""Egress through slirp4netns, which turns the packets that leave the fabric into ordinary sockets of the host."""

import asyncio
import fcntl
import logging
import os
import socket
import struct
import subprocess
from contextlib import ExitStack
from ipaddress import IPv6Address, ip_address, ip_network

from kubette.api.ips import Address
from kubette.network import netlink
from kubette.network.fabric import EVERYWHERE, Fabric
from kubette.network.interception import replace_table
from kubette.network.settings import EGRESS_RANGE, HOST_ADDRESSES

log = logging.getLogger(__name__)

PROGRAM = "slirp4netns"
_LINK = "egress"
_OWN_ADDRESSES: dict[int, Address] = {4: EGRESS_RANGE[100], 6: IPv6Address("fd00::100")}
_GET_OWNER, _GET_LINK_NUMBER = 0xB701, 0x8933
_LINK_QUERY = struct.Struct("16si20x")
_ATTEMPTS = 5
_PAUSE_SECONDS = 0.1
_CHAINS = f"""
    chain disguise {{ type nat hook postrouting priority 100; oifname "{_LINK}" masquerade; }}
    chain guard {{ type filter hook forward priority 0; oifname "{_LINK}" ct state invalid drop; }}
"""


async def provide_egress(fabric: Fabric, program: str | None) -> None:
    """Runs until cancelled, and starts the program again if it ends. Nothing waits for it."""
    if not program:
        log.warning("pods reach nothing outside the cluster: install %s for that", PROGRAM)
        return
    failures = 0
    while failures < _ATTEMPTS:
        try:
            await _run(fabric, program)
            failures = 0
        except OSError as error:  # The program of a run that crashed may still hold the link.
            failures, reason = failures + 1, error
        await asyncio.sleep(_PAUSE_SECONDS)
    log.warning("pods reach nothing outside the cluster: %s", reason)


async def _run(fabric: Fabric, program: str) -> None:
    await replace_table(fabric.namespace, "egress", _CHAINS)
    with ExitStack() as stack:
        namespaces = {"netns": await fabric.namespace.open()}
        stack.callback(os.close, namespaces["netns"])
        if os.geteuid():
            namespaces["userns"] = fcntl.ioctl(namespaces["netns"], _GET_OWNER)
            stack.callback(os.close, namespaces["userns"])
        paths = {kind: f"/proc/self/fd/{descriptor}" for kind, descriptor in namespaces.items()}
        # It ends when its input does, and so never outlives this process.
        options = ["--netns-type=path", f"--cidr={EGRESS_RANGE}", "--exit-fd=0", "--ready-fd=1", "--enable-seccomp"]
        options += [f"--userns-path={paths['userns']}"] if "userns" in paths else []
        options += ["--enable-ipv6"] if 6 in fabric.versions else []
        process = await asyncio.create_subprocess_exec(
            *[program, *options, paths["netns"], _LINK],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=list(namespaces.values()),
            start_new_session=True,
        )
    assert process.stdin
    assert process.stdout
    assert process.stderr
    try:
        if not await process.stdout.read(1):
            raise OSError(f"{PROGRAM} failed: {' '.join((await process.stderr.read()).decode().split())}")
        await _route(fabric)
        while complaint := await process.stderr.readline():
            log.debug("%s: %s", PROGRAM, complaint.decode(errors="replace").strip())
    finally:
        process.stdin.close()
        await process.wait()


async def _route(fabric: Fabric) -> None:
    with await fabric.namespace.new_socket(socket.AF_INET, socket.SOCK_DGRAM) as asking:
        _, number = _LINK_QUERY.unpack(fcntl.ioctl(asking, _GET_LINK_NUMBER, _LINK_QUERY.pack(_LINK.encode(), 0)))
    requests = [netlink.set_up(number)]
    for version in fabric.versions:
        gateway = ip_address(HOST_ADDRESSES[version])
        requests.append(netlink.set_address(number, _OWN_ADDRESSES[version]))
        requests.append(netlink.set_route(ip_network(gateway), number))
        requests.append(netlink.set_route(EVERYWHERE[version], number, gateway))
    await netlink.apply(fabric.namespace, *requests)
