"""Gets etcd out of its NOSPACE alarm, by the steps of its maintenance guide: compact, defragment, disarm."""

import asyncio
import logging
from contextlib import suppress

from kubette.rpc.errors import RpcError
from kubette.store.etcd.members import SILENCE_SECONDS, Members

log = logging.getLogger(__name__)

_SLOW_SECONDS = 60
# A member serves nobody while it defragments, so that has to be worth it.
_WORTH_FREEING = 0.1


async def make_room(members: Members) -> None:
    """If the objects alone fill the quota, the next write raises the alarm again. Raises RpcError."""
    alarms = [each for each in (await members.call("Alarm", {"action": "GET"}))["alarms"] if each["alarm"] == "NOSPACE"]
    if not alarms:
        return
    revision = (await members.call("Status", {}))["header"]["revision"]
    with suppress(RpcError):  # Another server may have been quicker.
        await members.call("Compact", {"revision": revision, "physical": True}, _SLOW_SECONDS)
    for address in members.addresses:
        with suppress(RpcError):
            await asyncio.create_task(_defragment(members, address))
    for alarm in alarms:
        await members.call("Alarm", {"action": "DEACTIVATE", **alarm})


async def _defragment(members: Members, address: str) -> None:
    with members.connect(address) as channel:
        status = await channel.call("Status", {}, SILENCE_SECONDS)
        if status["dbSizeInUse"] < status["dbSize"] * (1 - _WORTH_FREEING):
            log.warning("defragmenting etcd's member %s, which is full", address)
            await channel.call("Defragment", {}, _SLOW_SECONDS)
