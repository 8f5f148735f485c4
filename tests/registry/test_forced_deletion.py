import pytest

from kubette.api.ids import PODS, SERVICE_ACCOUNTS
from kubette.api.objects import Key

POD = {"metadata": {"name": "web", "namespace": "default"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
WEB = Key("default", "web")


@pytest.mark.parametrize("replaced", [False, True])
async def test_a_deletion_succeeds_when_another_finishes_it_first(api, monkeypatch, replaced):
    await api.client.create(SERVICE_ACCOUNTS, {"metadata": {"name": "default", "namespace": "default"}})
    await api.client.create(PODS, POD)
    store = api.running.plane.storage.store

    async def overtaken_swap(*arguments):
        monkeypatch.undo()
        marked = await store.swap(*arguments)
        await api.client.delete(PODS, WEB, grace=0)
        if replaced:
            await api.client.create(PODS, POD)
        return marked

    monkeypatch.setattr(store, "swap", overtaken_swap)
    assert await api.client.delete(PODS, WEB, grace=0)
    assert bool(await api.client.find(PODS, WEB)) == replaced
