import asyncio
import contextlib
import ipaddress
import random

import pytest

from kubette.api.ids import ENDPOINT_SLICES, ENDPOINTS, IP_ADDRESSES, SERVICE_CIDRS, SERVICES
from kubette.api.objects import Key
from kubette.api.request import Options, Request
from kubette.api.status import ApiError, InternalError, Invalid
from kubette.kinds.service.pools import IP_RECORDS, PORT_RECORDS, claims_of
from tests.support.clusters import local_cluster

WEB, KUBERNETES = Key("default", "web"), Key("default", "kubernetes")
SPECS = (
    {"type": "ClusterIP"},
    {"type": "NodePort"},
    {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30001}]},
    {"type": "NodePort", "clusterIP": "10.96.0.9"},
    {"type": "NodePort", "sessionAffinity": "not one"},
    {"type": "LoadBalancer", "externalTrafficPolicy": "Local"},
    {"type": "LoadBalancer", "ipFamilyPolicy": "RequireDualStack"},
    {"type": "ClusterIP", "ipFamilyPolicy": "SingleStack"},
    {"type": "ExternalName", "externalName": "example.com"},
)


def cidrs(*texts):
    return tuple(map(ipaddress.ip_network, texts))


def service(name="web", finalizers=None, **spec):
    metadata = {"name": name, "namespace": "default", "finalizers": finalizers}
    return {"metadata": metadata, "spec": {"ports": [{"port": 80}], **spec}}


def store_of(cluster):
    return cluster.running.plane.storage.store


async def recorded(cluster):
    records = [
        record for table in (IP_RECORDS, PORT_RECORDS) for record in (await store_of(cluster).scan(table)).records
    ]
    return sorted((record.key.name, record.decode()["spec"]["parentRef"]["name"]) for record in records)


async def used(cluster):
    services = await cluster.client.list(SERVICES)
    return sorted((str(claim), each["metadata"]["name"]) for each in services for claim in claims_of(each))


async def lose(cluster, key):
    """Leaves what a server leaves when it dies between allocating and writing."""
    store = store_of(cluster)
    await store.swap("services", key, (await store.get("services", key)).revision, None)


@pytest.mark.parametrize("seed", range(3))
async def test_racing_and_failing_writes_leak_nothing_and_double_nothing(start_cluster, monkeypatch, seed):
    cluster = await start_cluster(api_only=True, service_cidrs=cidrs("10.96.0.0/28", "fd00::/124"))
    chance, swap, succeeded = random.Random(seed), store_of(cluster).swap, []

    async def slow_swap(*arguments):
        for _ in range(chance.randrange(3)):
            await asyncio.sleep(0)
        return await swap(*arguments)

    async def writer():
        for _ in range(40):
            wanted = service(f"s{chance.randrange(5)}", chance.choice([None, ["a.b/c"]]), **chance.choice(SPECS))
            verb, name = chance.choice(["create", "update", "update", "delete"]), wanted["metadata"]["name"]
            options = Options.of(dryRun="All") if chance.random() < 0.15 else Options.of()
            body = None if verb == "delete" else wanted
            with contextlib.suppress(ApiError):
                await cluster.client.send(
                    Request(verb, SERVICES, "default", name * (verb != "create"), "", options, body)
                )
                succeeded.append(verb)

    monkeypatch.setattr(store_of(cluster), "swap", slow_swap)
    await asyncio.gather(*(writer() for _ in range(6)))
    assert set(succeeded) == {"create", "update", "delete"}
    assert await recorded(cluster) == await used(cluster)


async def test_a_full_range_refuses_until_a_service_goes_or_a_range_is_added(start_cluster):
    cluster = await start_cluster(api_only=True, service_cidrs=cidrs("10.96.0.0/29"))
    made = [await cluster.client.create(SERVICES, service(f"s{number}")) for number in range(5)]
    assert sorted(each["spec"]["clusterIP"] for each in made) == [f"10.96.0.{host}" for host in range(2, 7)]
    with pytest.raises(InternalError, match="range is full"):
        await cluster.client.create(SERVICES, service())
    await cluster.client.delete(SERVICES, Key("default", "s0"))
    assert (await cluster.client.create(SERVICES, service()))["spec"]["clusterIP"] == made[0]["spec"]["clusterIP"]
    await cluster.client.create(SERVICE_CIDRS, {"metadata": {"name": "more"}, "spec": {"cidrs": ["10.97.0.0/24"]}})
    assert (await cluster.client.create(SERVICES, service("more")))["spec"]["clusterIP"].startswith("10.97.0.")


async def test_what_is_taken_is_refused_with_its_field(api):
    await api.client.create(SERVICES, service(**SPECS[2], clusterIP="10.96.0.9"))
    for spec, field in ((SPECS[2], r"spec.ports\[0\].nodePort"), (SPECS[3], "spec.clusterIPs")):
        with pytest.raises(Invalid, match=f"{field}.*already allocated"):
            await api.client.create(SERVICES, service("other", **spec))


async def test_an_update_that_names_no_address_keeps_them(api):
    made = await api.client.create(SERVICES, service(**SPECS[5]))
    assert (await api.client.update(SERVICES, service(**SPECS[5])))["spec"] == made["spec"]


async def test_a_second_family_comes_and_goes(start_cluster):
    cluster = await start_cluster(api_only=True, service_cidrs=cidrs("fd00::/64", "10.96.0.0/16"))
    single = (await cluster.client.create(SERVICES, service()))["spec"]
    dual = (await cluster.client.patch(SERVICES, WEB, {"spec": {"ipFamilyPolicy": "PreferDualStack"}}))["spec"]
    assert (single["ipFamilies"], dual["ipFamilies"]) == (["IPv6"], ["IPv6", "IPv4"])
    assert await cluster.client.find(IP_ADDRESSES, Key("", dual["clusterIPs"][1]))
    assert (await cluster.client.patch(SERVICES, WEB, {"spec": {"ipFamilyPolicy": "SingleStack"}}))["spec"] == single
    assert not await cluster.client.find(IP_ADDRESSES, Key("", dual["clusterIPs"][1]))


async def test_an_allocation_reads_no_other_service(api, monkeypatch):
    for number in range(100):
        await api.client.create(SERVICES, service(f"s{number}", type="NodePort"))
    await api.settle()
    store, reads = store_of(api), []
    for name in ("get", "scan"):
        read = getattr(store, name)
        monkeypatch.setattr(
            store, name, lambda *given, read=read: reads.append((read.__name__, given[0])) or read(*given)
        )
    await api.client.create(SERVICES, service(type="NodePort"))
    assert len(reads) < 15
    assert [table for how, table in reads if how == "scan"] == [str(SERVICE_CIDRS)]


async def test_a_restart_frees_what_a_crash_left_and_keeps_the_rest(tmp_path):
    async with local_cluster(tmp_path, api_only=True, data_dir=tmp_path / "data") as cluster:
        await cluster.client.create(SERVICES, service("kept", type="NodePort"))
        foreign = {"parentRef": {"resource": "gateways", "name": "edge"}}
        await cluster.client.create(IP_ADDRESSES, {"metadata": {"name": "10.96.0.50"}, "spec": foreign})
        before = await recorded(cluster)
        await cluster.client.create(SERVICES, service(type="NodePort"))
        await lose(cluster, WEB)
        assert len(await recorded(cluster)) == len(before) + 2
    async with local_cluster(tmp_path, api_only=True, data_dir=tmp_path / "data") as cluster:
        assert await recorded(cluster) == before
        (port,) = (await cluster.client.get(SERVICES, KUBERNETES))["spec"]["ports"]
        assert cluster.url.endswith(f":{port['targetPort']}")


async def test_an_abandoned_record_goes_after_a_minute_and_a_deleted_one_comes_back(api):
    before = await recorded(api)
    await api.client.create(SERVICES, service(type="NodePort"))
    await lose(api, WEB)
    await api.client.delete(IP_ADDRESSES, Key("", "10.96.0.1"))
    await api.advance(59)
    assert len(await recorded(api)) == len(before) + 2
    await api.advance(1)
    assert await recorded(api) == before


@pytest.mark.parametrize("resource", [SERVICES, ENDPOINTS, ENDPOINT_SLICES, SERVICE_CIDRS], ids=str)
async def test_what_leads_to_the_api_comes_back(api, resource):
    key = KUBERNETES._replace(namespace="") if resource == SERVICE_CIDRS else KUBERNETES
    before = await api.client.get(resource, key)
    await api.client.delete(resource, key)
    await api.settle()
    after = await api.client.get(resource, key)
    assert after["metadata"]["uid"] != before["metadata"]["uid"]
    assert after | {"metadata": None} == before | {"metadata": None}
    (subset,) = (await api.client.get(ENDPOINTS, KUBERNETES))["subsets"]
    assert api.url == f"https://{subset['addresses'][0]['ip']}:{subset['ports'][0]['port']}"


async def test_a_range_stays_while_a_service_uses_it(start_cluster):
    cluster, more = await start_cluster(nodes=0), Key("", "more")
    await cluster.client.create(SERVICE_CIDRS, {"metadata": {"name": "more"}, "spec": {"cidrs": ["10.97.0.0/24"]}})
    await cluster.client.create(SERVICES, service(clusterIP="10.97.0.5"))
    await cluster.settle()
    await cluster.client.delete(SERVICE_CIDRS, more)
    await cluster.advance(30)
    (ready,) = (await cluster.client.get(SERVICE_CIDRS, more))["status"]["conditions"]
    assert (ready["status"], ready["reason"]) == ("False", "Terminating")
    with pytest.raises(Invalid, match="failed to allocate IP"):
        await cluster.client.create(SERVICES, service("late", clusterIP="10.97.0.6"))
    await cluster.client.delete(SERVICES, WEB)
    await cluster.settle()
    assert await cluster.client.find(SERVICE_CIDRS, more) is None
