import pytest

from kubette.api.ids import EVENTS
from kubette.api.objects import Key
from kubette.api.status import Invalid
from kubette.base.clock import VirtualClock
from tests.support.clusters import local_cluster

GROUP_EVENTS = EVENTS._replace(group="events.k8s.io")


def event(name):
    subject = {"kind": "Pod", "namespace": "default", "name": "web"}
    return {"metadata": {"name": name, "namespace": "default"}, "involvedObject": subject, "message": "hi", "count": 1}


async def names(cluster):
    return [each["metadata"]["name"] for each in await cluster.client.list(EVENTS)]


async def test_both_apis_show_one_object(api):
    await api.client.create(EVENTS, event("a"))
    (view,) = await api.client.list(GROUP_EVENTS, fields="regarding.name=web")
    assert (view["note"], view["deprecatedCount"], view["regarding"]["kind"]) == ("hi", 1, "Pod")
    with pytest.raises(Invalid, match=r"message: .*immutable"):
        await api.client.update(GROUP_EVENTS, view | {"note": "bye"})
    series = {"count": 2, "lastObservedTime": "2025-01-02T03:04:05.000006Z"}
    await api.client.update(GROUP_EVENTS, view | {"series": series})
    assert (await api.client.get(EVENTS, Key("default", "a")))["series"] == series


async def test_an_event_goes_an_hour_after_its_last_write(api):
    for name in ("again", "once"):
        await api.client.create(EVENTS, event(name))
    await api.advance(600)
    await api.client.patch(EVENTS, Key("default", "again"), {"count": 2})
    for seconds, left in ((2999, ["again", "once"]), (1, ["again"]), (599, ["again"]), (1, [])):
        await api.advance(seconds)
        assert await names(api) == left
    for number in range(450):
        await api.client.create(EVENTS, event(f"later-{number}"))
    await api.advance(3600)
    assert await names(api) == []


async def test_a_restart_does_not_prolong_an_event(tmp_path):
    settings = {"api_only": True, "data_dir": tmp_path / "data"}
    async with local_cluster(tmp_path, **settings) as cluster:
        await cluster.client.create(EVENTS, event("old"))
        await cluster.advance(1800)
        await cluster.client.create(EVENTS, event("new"))
    async with local_cluster(tmp_path, VirtualClock(cluster.clock.now() + 1800), **settings) as cluster:
        assert await names(cluster) == ["new"]
        await cluster.advance(1800)
        assert await names(cluster) == []
