"""The ranges of pod addresses that nodes get."""

from ipaddress import ip_network

from hypothesis import given
from hypothesis import strategies as st

from kubette.api.ids import EVENTS, NODES
from kubette.api.objects import Key
from kubette.controllers.cluster.node_ipam import Blocks


class Scene:
    @classmethod
    async def start(cls, start_cluster, *cidrs):
        scene = cls()
        scene.cluster = await start_cluster(nodes=0, controllers=("nodeipam",), pod_cidrs=tuple(map(ip_network, cidrs)))
        return scene

    async def add(self, name, *own):
        await self.cluster.client.create(NODES, {"metadata": {"name": name}, "spec": {"podCIDRs": list(own)}})
        return await self.ranges(name)

    async def remove(self, name):
        await self.cluster.client.delete(NODES, Key("", name))

    async def ranges(self, name):
        await self.cluster.settle()
        return (await self.cluster.client.get(NODES, Key("", name)))["spec"].get("podCIDRs")


async def test_a_node_that_is_left_out_says_so_and_gets_the_next_range_that_is_freed(start_cluster):
    scene = await Scene.start(start_cluster, "10.1.0.0/23")
    assert [await scene.add(name) for name in "abc"] == [["10.1.0.0/24"], ["10.1.1.0/24"], None]
    [event] = await scene.cluster.client.list(EVENTS)
    assert (event["involvedObject"]["name"], event["reason"]) == ("c", "CIDRNotAvailable")
    await scene.remove("b")
    assert await scene.ranges("c") == ["10.1.1.0/24"]


async def test_a_freed_range_rests_until_the_others_are_used(start_cluster):
    scene = await Scene.start(start_cluster, "10.1.0.0/23")
    await scene.add("a")
    await scene.remove("a")
    assert [await scene.add(name) for name in "bc"] == [["10.1.1.0/24"], ["10.1.0.0/24"]]


async def test_a_node_gets_both_families_or_neither(start_cluster):
    scene = await Scene.start(start_cluster, "fd00::/48", "10.1.0.0/24")
    assert [await scene.add(name) for name in "ab"] == [["fd00::/64", "10.1.0.0/24"], None]
    await scene.remove("a")
    assert await scene.ranges("b") == ["fd00:0:0:1::/64", "10.1.0.0/24"]


async def test_a_range_that_a_node_brings_is_not_overlapped(start_cluster):
    scene = await Scene.start(start_cluster, "10.1.0.0/16")
    for name, own in (("wide", "10.1.0.0/22"), ("narrow", "10.1.4.64/26"), ("sloppy", "10.1.005.1/24")):
        await scene.add(name, own)
    await scene.add("elsewhere", "fd00::/64")
    assert await scene.add("a") == ["10.1.6.0/24"]


def test_billions_of_held_blocks_are_not_looked_at_one_by_one():
    blocks = Blocks(ip_network("fd00::/16"))
    blocks.hold(ip_network("fd00::/17"))
    assert blocks.first_free() == ip_network("fd00:8000::/64")
    blocks.hold(ip_network("fc00::/7"))
    assert blocks.first_free() is None


NETWORKS = st.builds(
    lambda offset, prefix: ip_network((10 * 2**24 + offset * 64, prefix), strict=False),
    st.integers(0, 40),
    st.integers(20, 26),
)


@given(st.lists(st.one_of(NETWORKS, st.integers(0, 9), st.none()), max_size=40))
def test_a_block_is_offered_if_and_only_if_one_is_free(steps):
    """A step holds a network, releases the one at a position, or takes what is offered."""
    whole, held = ip_network("10.0.0.0/21"), []
    blocks = Blocks(whole)
    for step in steps:
        if isinstance(step, int):
            if held:
                blocks.release(held.pop(step % len(held)))
        elif network := step or blocks.first_free():
            held.append(network)
            blocks.hold(network)
        free = [block for block in whole.subnets(new_prefix=24) if not any(map(block.overlaps, held))]
        assert blocks.first_free() in (free or [None])
