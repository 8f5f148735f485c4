"""Hands out the numbers from which nodes on different machines derive their addresses."""

from collections.abc import Sequence
from contextlib import suppress

from kubette.api.ids import CONFIG_MAPS, NODES
from kubette.api.objects import Key, name_of
from kubette.api.status import AlreadyExists, Conflict, Forbidden
from kubette.client.client import Client

REGISTER = Key("kube-system", "kubette-node-numbers")
# The lower ones are for the nodes of a server that has its store to itself.
NUMBERS = range(32768, 32768 + 16000)


async def reserve_numbers(client: Client, names: Sequence[str]) -> list[int]:
    """A name keeps its number when its Node is deleted, since its machine may still run, until numbers run out."""
    while True:
        stored = await client.find(CONFIG_MAPS, REGISTER)
        register = stored or {"metadata": REGISTER._asdict()}
        held: dict[str, str] = register.get("data") or {}
        if missing := [name for name in names if name not in held]:
            if len(held) + len(missing) > len(NUMBERS):
                alive = {*names, *map(name_of, await client.list(NODES))}
                held = {name: number for name, number in held.items() if name in alive}
            taken = set(held.values())
            free = [number for number in map(str, NUMBERS) if number not in taken]
            if len(free) < len(missing):
                raise Forbidden(f"a cluster of several machines has room for {len(NUMBERS)} nodes")
            register["data"] = held | dict(zip(missing, free, strict=False))
            with suppress(AlreadyExists, Conflict):
                await (client.update if stored else client.create)(CONFIG_MAPS, register)
        else:
            return [int(held[name]) for name in names]
