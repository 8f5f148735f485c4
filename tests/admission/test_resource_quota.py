import asyncio

import pytest

from kubette.api.ids import CONFIG_MAPS, PODS, RESOURCE_QUOTAS, SECRETS
from kubette.api.objects import Key
from kubette.api.status import AlreadyExists, Forbidden

QUOTA = Key("default", "limit")


def named(name, **fields):
    return {"metadata": {"name": name, "namespace": "default"}, **fields}


async def limit(cluster, hard):
    await cluster.client.create(RESOURCE_QUOTAS, named(QUOTA.name, spec={"hard": hard}))
    await cluster.settle()


async def used(cluster):
    return (await cluster.client.get(RESOURCE_QUOTAS, QUOTA))["status"]["used"]


async def test_concurrent_creates_never_overshoot_while_the_controller_recounts(start_cluster, tmp_path):
    cluster = await start_cluster(nodes=0, data_dir=tmp_path)
    await limit(cluster, {"secrets": "5", "configmaps": "1000"})
    store, most = cluster.running.plane.storage.store, []
    present = set()

    def count(change):
        (present.discard if change.deleted else present.add)(change.record.key)
        most.append(len(present))

    async def churn(writer):
        for number in range(15):
            name = f"s-{writer}-{number}"
            await cluster.client.create(CONFIG_MAPS, named(name))
            try:
                await cluster.client.create(SECRETS, named(name))
            except Forbidden:
                continue
            if number < 14:
                await cluster.client.delete(SECRETS, Key("default", name))

    store.subscribe("secrets", count)
    await asyncio.gather(*map(churn, range(12)))
    await cluster.advance(2)
    assert max(most) <= 5 < len(most)
    assert (await used(cluster))["secrets"] == str(len(present))


async def test_exactly_the_limit_gets_in(start_cluster, tmp_path):
    cluster = await start_cluster(nodes=0, data_dir=tmp_path)
    await limit(cluster, {"count/secrets": "5"})
    creates = [cluster.client.create(SECRETS, named(f"s-{number}")) for number in range(20)]
    outcomes = await asyncio.gather(*creates, return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["Forbidden"] * 15 + ["dict"] * 5


async def test_the_charge_of_a_failed_write_is_given_back(cluster):
    await limit(cluster, {"secrets": "5"})
    await cluster.client.create(SECRETS, named("once"))
    with pytest.raises(AlreadyExists):
        await cluster.client.create(SECRETS, named("once"))
    await cluster.advance(2)
    assert await used(cluster) == {"secrets": "1"}


async def test_a_resize_is_charged(cluster):
    def spec(cpu):
        return {"containers": [{"name": "c", "image": "i", "resources": {"requests": {"cpu": cpu}}}]}

    await limit(cluster, {"cpu": "1"})
    await cluster.client.create(PODS, named("web", spec=spec("500m")))
    await cluster.settle()
    patch = [{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "2"}]
    with pytest.raises(Forbidden, match="requested: cpu=1500m, used: cpu=500m, limited: cpu=1"):
        await cluster.client.patch(
            PODS, Key("default", "web"), patch, "resize", patch_type="application/json-patch+json"
        )
