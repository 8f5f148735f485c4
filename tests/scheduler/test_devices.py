"""Dynamic resource allocation. tests/e2e/test_device_claims.py has what is compared with upstream."""

import asyncio
import random
from collections import Counter
from itertools import combinations, product

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from kubette.api.ids import DEVICE_CLASSES, PODS, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS, RESOURCE_SLICES
from kubette.api.objects import Key, dig, name_of
from kubette.scheduler.devices.inventory import Device, Pool
from kubette.scheduler.devices.search import Search, requests_of
from tests.support.device_claims import (
    DRIVER,
    claim,
    device,
    device_class,
    given,
    resource_slice,
    template,
    using,
    wish,
)

NUMA = f"{DRIVER}/numa"


def on_numa(*numbers):
    return f"device.attributes['{DRIVER}'].numa in {list(numbers)}"


async def create(scene, resource, obj):
    namespace = {"namespace": "default"} if resource in (RESOURCE_CLAIMS, RESOURCE_CLAIM_TEMPLATES) else {}
    await scene.client.create(resource, obj | {"metadata": obj["metadata"] | namespace})


async def ask(scene, name, requests, **more):
    await create(scene, RESOURCE_CLAIMS, claim(name, requests, **more))
    return await scene.pod(name, **using(name))


@pytest.fixture
async def scene(start_scene):
    profiles = {"schedulerName": "default-scheduler"}, {"schedulerName": "second"}
    scene = await start_scene(*profiles, controllers=("resourceclaim", "garbage-collector"))
    await create(scene, DEVICE_CLASSES, device_class("gpu"))
    for name in "ab":
        await scene.node(name)
    return scene


@pytest.mark.parametrize("seed", range(3))
async def test_no_device_is_ever_given_twice_or_lost(scene, seed):
    chance, client, holders, doubled = random.Random(seed), scene.client, {}, []
    for name, place in (("a", {"nodeName": "a"}), ("b", {"nodeName": "b"}), ("net", {"allNodes": True})):
        devices = [device(f"{name}{number}", numa=number % 2) for number in range(4)]
        await create(scene, RESOURCE_SLICES, resource_slice(name, devices, **place))
    wishes = {
        "one": {"x": wish("gpu")},
        "two": {"x": wish("gpu", on_numa(0)), "y": wish("gpu")},
        "either": {"x": {"many": wish("gpu", count=3), "few": wish("gpu", on_numa(1))}},
        "all": {"x": wish("gpu", on_numa(1), allocationMode="All")},
    }
    for name, requests in wishes.items():
        await create(scene, RESOURCE_CLAIM_TEMPLATES, template(name, requests))
        await create(scene, RESOURCE_CLAIMS, claim(name, requests))
    watch = await client.watch(RESOURCE_CLAIMS)

    async def check_every_revision():
        while events := await watch.next():
            for kind, document in events:
                found = document.decode()
                holders[document.key] = given(found) if kind != "DELETED" and dig(found, "status", "allocation") else []
                counts = Counter(name for results in holders.values() for _, name in results)
                doubled.extend(name for name, count in counts.items() if count > 1)

    checking, alive = asyncio.create_task(check_every_revision()), []
    for number in range(60):
        field = chance.choice(["resourceClaimName", "resourceClaimTemplateName"])
        spec = using(*chance.sample(sorted(wishes), chance.choice([1, 1, 2])), field=field)
        spec |= {"containers": [{"name": "c", "image": "app"}], "schedulerName": chance.choice(["second", None])}
        alive.append(f"p{number}")
        await client.create(PODS, {"metadata": {"name": alive[-1], "namespace": "default"}, "spec": spec})
        for _ in range(chance.choice([0, 0, 3, 30])):
            await asyncio.sleep(0)
        if chance.random() < 0.7:
            await client.delete(PODS, Key("default", alive.pop(chance.randrange(len(alive)))), grace=0)
    await scene.cluster.advance(1)
    claims = await client.list(RESOURCE_CLAIMS)
    bound = {name_of(pod) for pod in await client.list(PODS) if "nodeName" in pod["spec"]}
    assert bound and bound <= {user["name"] for each in claims for user in each["status"].get("reservedFor", ())}
    for name in alive:
        await client.delete(PODS, Key("default", name), grace=0)
    await scene.cluster.advance(1)
    assert await ask(scene, "last", {"x": wish("gpu", count=8)})
    checking.cancel()
    watch.close()
    assert len(holders) > 20 and not doubled


@for_all(
    st.lists(st.integers(0, 2), max_size=6),
    st.lists(
        st.tuples(st.sets(st.integers(0, 2), min_size=1), st.integers(1, 3), st.booleans()), min_size=1, max_size=3
    ),
)
def test_the_search_finds_a_solution_exactly_where_trying_everything_does(numas, wanted):
    spec = resource_slice("pool", [device(f"d{index}", numa=numa) for index, numa in enumerate(numas)])["spec"]
    pool = Pool("pool", [Device(spec, entry) for entry in spec["devices"]], True, "")
    requests = {
        f"r{index}": wish("gpu", on_numa(*allowed), count=count, allocationMode="ExactCount")
        for index, (allowed, count, _) in enumerate(wanted)
    }
    together = [name for name, (*_, matched) in zip(requests, wanted, strict=True) if matched]
    asked = claim("c", requests, constraints=[{"requests": together, "matchAttribute": NUMA}] if together else [])

    def is_valid(choice):
        used = [index for indexes in choice for index in indexes]
        matched = {numas[index] for indexes, each in zip(choice, wanted, strict=True) for index in indexes if each[2]}
        return len(set(used)) == len(used) and len(matched) <= 1

    options = [combinations([i for i, numa in enumerate(numas) if numa in allowed], n) for allowed, n, _ in wanted]
    first = next(filter(is_valid, product(*options)), None)
    search = Search([pool], lambda _: False, 10_000)
    assert search.solve(requests_of(asked, {Key("", "gpu"): device_class("gpu")})) == (first is not None)
    chosen = [each.id[2] for _, each in search.chosen.get(Key("", "c"), ())]
    assert chosen == [f"d{index}" for indexes in first or () for index in indexes]


async def test_a_search_without_end_is_cut_short_and_others_go_on(scene):
    devices = [device(f"d{number}", numa=int(number >= 27)) for number in range(60)]
    await create(scene, RESOURCE_SLICES, resource_slice("a", devices, nodeName="a"))
    half = wish("gpu", on_numa(0), count=14)
    assert not await ask(scene, "hard", {"x": half, "y": half, "z": wish("gpu")})
    assert "1 timed out trying to allocate devices" in await scene.complaint("hard")
    assert await ask(scene, "easy", {"x": half}) == "a"


async def test_a_pool_that_lists_a_device_twice_is_not_used(scene):
    for name in ("one", "two"):
        await create(scene, RESOURCE_SLICES, resource_slice(name, [device("d")], pool="p", slices=2, nodeName="a"))
    assert not await ask(scene, "pod", {"x": wish("gpu")})
    assert f"pool {DRIVER}/p is invalid: duplicate device name d" in await scene.complaint("pod")


async def test_an_unused_allocation_on_the_wrong_node_is_given_back(scene):
    for name in "ab":
        await create(scene, RESOURCE_SLICES, resource_slice(name, [device(name)], nodeName=name))
    await create(scene, RESOURCE_CLAIMS, claim("old", {"x": wish("gpu")}))
    allocation = {
        "devices": {"results": [{"request": "x", "driver": DRIVER, "pool": "a", "device": "a"}]},
        "nodeSelector": {
            "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]
        },
    }
    await scene.client.patch(
        RESOURCE_CLAIMS, key := Key("default", "old"), {"status": {"allocation": allocation}}, "status"
    )
    await scene.cluster.settle()
    assert await scene.pod("pod", nodeSelector={"kubernetes.io/hostname": "b"}, **using("old")) == "b"
    assert given(await scene.client.get(RESOURCE_CLAIMS, key)) == [("x", "b")]
    await scene.pod("direct", nodeName="b", **using("old"))
    await scene.client.delete(RESOURCE_CLAIMS, key)
    await scene.remove("pod")
    assert [each["name"] for each in (await scene.client.get(RESOURCE_CLAIMS, key))["status"]["reservedFor"]] == [
        "direct"
    ]
    await scene.remove("direct")
    assert await scene.client.find(RESOURCE_CLAIMS, key) is None


async def test_alpha_fields_on_simulated_nodes(start_cluster):
    gates = dict.fromkeys(("DRADeviceTaints", "DRAPartitionableDevices", "DRAConsumableCapacity"), True)
    cluster = await start_cluster(feature_gates=gates)
    devices = [
        device("elsewhere", numa=3) | {"nodeName": "other"},
        device("tainted", numa=2) | {"allNodes": True, "taints": [{"key": "broken", "effect": "NoSchedule"}]},
        *(device(name, numa=numa) | {"allNodes": True} for name, numa in (("a", 0), ("b", 0), ("c", 1))),
    ]
    await create(cluster, DEVICE_CLASSES, device_class("gpu"))
    await create(cluster, RESOURCE_SLICES, resource_slice("s", devices, perDeviceNodeSelection=True))
    requests = {"apart": wish("gpu", count=2), "brave": wish("gpu", tolerations=[{"operator": "Exists"}])}
    apart = [{"requests": ["apart"], "distinctAttribute": NUMA}]
    await create(cluster, RESOURCE_CLAIMS, claim("job", requests, constraints=apart))
    spec = {"containers": [{"name": "c", "image": "app"}], **using("job")}
    await cluster.client.create(PODS, {"metadata": {"name": "job", "namespace": "default"}, "spec": spec})
    await cluster.advance(5)
    found, pod = [await cluster.client.get(each, Key("default", "job")) for each in (RESOURCE_CLAIMS, PODS)]
    assert given(found) == [("apart", "a"), ("apart", "c"), ("brave", "tainted")]
    assert pod["status"]["phase"] == "Running"
