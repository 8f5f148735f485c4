"""What one request, or many on one object, can make the server do."""

import asyncio

import pytest

from kubette.api.ids import CONFIG_MAPS, POD_TEMPLATES, RESOURCE_QUOTAS, SECRETS
from kubette.api.objects import Key
from kubette.api.status import MOST_CAUSE_BYTES, Invalid, RequestEntityTooLarge, Timeout
from kubette.registry import pipeline, writes
from kubette.store.contract import Stale

KEY = Key("default", "one")


def named(name=KEY.name, **fields):
    return {"metadata": {"name": name, "namespace": "default"}, **fields}


def count_swaps(cluster, monkeypatch):
    store, swapped = cluster.running.plane.storage.store, []
    swap = store.swap
    monkeypatch.setattr(store, "swap", lambda resource, *rest: swapped.append(resource) or swap(resource, *rest))
    return swapped


async def test_writers_on_one_key_take_turns_and_none_is_lost(start_cluster, tmp_path, monkeypatch):
    api = await start_cluster(api_only=True, data_dir=tmp_path)
    await api.client.create(CONFIG_MAPS, named())
    swapped = count_swaps(api, monkeypatch)
    await asyncio.gather(*(api.client.patch(CONFIG_MAPS, KEY, {"data": {f"k{n}": ""}}) for n in range(50)))
    assert len((await api.client.get(CONFIG_MAPS, KEY))["data"]) == 50
    assert swapped.count("configmaps") <= 2 * 50


async def test_charges_on_one_quota_take_turns(start_cluster, tmp_path, monkeypatch):
    api = await start_cluster(api_only=True, data_dir=tmp_path)
    quota = await api.client.create(RESOURCE_QUOTAS, named(spec={"hard": {"secrets": "99"}}))
    await api.client.update_status(RESOURCE_QUOTAS, quota, {"hard": {"secrets": "99"}, "used": {"secrets": "0"}})
    await api.settle()
    swapped = count_swaps(api, monkeypatch)
    await asyncio.gather(*(api.client.create(SECRETS, named(f"s-{n}")) for n in range(30)))
    assert (await api.client.get(RESOURCE_QUOTAS, KEY))["status"]["used"] == {"secrets": "30"}
    assert swapped.count("resourcequotas") == 30


async def test_a_write_that_always_loses_gives_up(monkeypatch):
    async def attempt():
        raise Stale

    monkeypatch.setattr(pipeline, "RETRY_SECONDS", 0)
    with pytest.raises(Timeout):
        await pipeline.until_fresh(attempt)


async def test_causes_that_each_quote_a_long_list_are_cut_short(api):
    with pytest.raises(Invalid, match=r"and \d+ more\]$") as refusal:
        await api.client.create(RESOURCE_QUOTAS, named(spec={"scopes": [f"s{n}" for n in range(5000)]}))
    assert len(str(refusal.value.status())) < 3 * MOST_CAUSE_BYTES


async def test_patches_cannot_grow_an_object_without_end(api, monkeypatch):
    def annotated(**annotations):
        return {"template": {"metadata": {"annotations": annotations}}}

    spec = {"containers": [{"name": "c", "image": "i", "args": ["x" * 100_000]}]}
    await api.client.create(
        POD_TEMPLATES, named(template={"spec": spec, "metadata": {"annotations": {"a": "x" * 999}}})
    )
    monkeypatch.setattr(writes, "MOST_OBJECT_BYTES", 90_000)
    with pytest.raises(RequestEntityTooLarge):
        await api.client.patch(POD_TEMPLATES, KEY, annotated(b="x"))
    await api.client.patch(POD_TEMPLATES, KEY, annotated(a=None))
