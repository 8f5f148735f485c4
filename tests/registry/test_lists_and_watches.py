import pytest

from kubette.api.ids import CONFIG_MAPS, NODES, PODS, SERVICE_ACCOUNTS
from kubette.api.objects import Key
from kubette.api.request import Options, Request
from kubette.api.status import BadRequest, Expired, Invalid, Timeout
from kubette.registry import watcher
from kubette.registry.compaction import COMPACTION_SECONDS
from kubette.registry.query import Query


async def make(api, *names):
    return [await api.client.create(CONFIG_MAPS, {"metadata": {"name": n, "namespace": "default"}}) for n in names]


def ask(api, verb, resource=CONFIG_MAPS, namespace="default", **options):
    return api.client.send(Request(verb, resource, namespace, options=Options.of(**options)))


def names(listing):
    return [document.key.name for document in listing.documents]


async def read(watch, count):
    events = []
    while len(events) < count:
        events += await watch.next()
    watch.close()
    return [(kind, document.key.name) for kind, document in events], events[-1].document.decode()


async def test_a_list_can_be_asked_for_an_exact_version(api):
    first, _ = await make(api, "a", "b")
    version = first["metadata"]["resourceVersion"]
    assert names(await ask(api, "list", resourceVersion=version, resourceVersionMatch="Exact")) == ["a"]
    assert names(await ask(api, "list", resourceVersion=version, resourceVersionMatch="NotOlderThan")) == ["a", "b"]
    with pytest.raises(Timeout) as refusal:
        await ask(api, "list", resourceVersion=10**9)
    assert refusal.value.has_cause("ResourceVersionTooLarge")


@pytest.mark.parametrize(
    ("verb", "options", "error"),
    [
        ("list", {"resourceVersionMatch": "Exact"}, Invalid),
        ("list", {"sendInitialEvents": True}, Invalid),
        ("watch", {"sendInitialEvents": True}, Invalid),
        ("list", {"continue": "nonsense"}, BadRequest),
        ("list", {"limit": "many"}, BadRequest),
        ("list", {"resourceVersion": "-1"}, BadRequest),
        ("list", {"labelSelector": "a in"}, BadRequest),
        ("watch", {"fieldSelector": "spec.colour=red"}, BadRequest),
    ],
)
async def test_bad_options_are_refused(api, verb, options, error):
    with pytest.raises(error):
        await ask(api, verb, **options)


async def test_compaction_expires_pages_and_watches_but_a_list_can_go_on(api):
    await make(api, "a", "b")
    page = await ask(api, "list", limit=1)
    await make(api, "c")
    await api.advance(2 * COMPACTION_SECONDS)
    with pytest.raises(Expired) as refusal:
        await ask(api, "list", **{"continue": page.metadata["continue"]})
    assert names(await ask(api, "list", **{"continue": refusal.value.status()["metadata"]["continue"]})) == ["b", "c"]
    events, status = await read(await ask(api, "watch", resourceVersion=page.metadata["resourceVersion"]), 1)
    assert (events, status["code"], status["reason"]) == ([("ERROR", "")], 410, "Expired")


async def test_initial_events_end_with_a_bookmark(api):
    await make(api, "a")
    options = {"sendInitialEvents": True, "resourceVersionMatch": "NotOlderThan", "allowWatchBookmarks": True}
    events, bookmark = await read(await ask(api, "watch", **options), 2)
    assert events == [("ADDED", "a"), ("BOOKMARK", "")]
    assert bookmark["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}


async def test_a_pod_leaves_the_watch_of_unbound_pods_when_it_is_bound(api):
    await api.client.create(SERVICE_ACCOUNTS, {"metadata": {"name": "default", "namespace": "default"}})
    unbound, bound = [await ask(api, "watch", PODS, "", fieldSelector=f"spec.nodeName={node}") for node in ("", "n")]
    spec = {"containers": [{"name": "c", "image": "i"}]}
    await api.client.create(PODS, {"metadata": {"name": "p", "namespace": "default"}, "spec": spec})
    await api.client.act(PODS, Key("default", "p"), "binding", {"metadata": {"name": "p"}, "target": {"name": "n"}})
    assert (await read(unbound, 2))[0] == [("ADDED", "p"), ("DELETED", "p")]
    assert (await read(bound, 1))[0] == [("ADDED", "p")]


async def test_a_write_and_a_list_meet_only_the_watchers_and_pods_that_they_concern(api, monkeypatch):
    await api.client.create(SERVICE_ACCOUNTS, {"metadata": {"name": "default", "namespace": "default"}})
    await api.settle()
    pins = (("fieldSelector", "spec.nodeName"), ("fieldSelector", "metadata.name"), ("labelSelector", "app"))
    watches = {
        (namespace, name, path): await ask(api, "watch", PODS, namespace, **{option: f"{path}={name}"})
        for namespace in ("", "default", "other")
        for name in "abc"
        for option, path in pins
    }
    asked, real = [], Query.matches
    monkeypatch.setattr(Query, "matches", lambda query, record: asked.append((query, record)) or real(query, record))
    for name in "ab":
        spec = {"nodeName": name, "containers": [{"name": "c", "image": "i"}]}
        metadata = {"name": name, "namespace": "default", "labels": {"app": name}}
        await api.client.create(PODS, {"metadata": metadata, "spec": spec})
    await api.client.patch(PODS, Key("default", "a"), {"metadata": {"labels": {"app": "b"}}})
    met = {place for place, watch in watches.items() if any(query is watch.query for query, _ in asked)}
    assert met == {place for place in watches if place[0] != "other" and place[1] != "c"}
    assert (await read(watches["", "a", "app"], 2))[0] == [("ADDED", "a"), ("DELETED", "a")]
    assert (await read(watches["default", "b", "app"], 2))[0] == [("ADDED", "b"), ("ADDED", "a")]
    for watch in watches.values():
        watch.close()
    asked.clear()
    assert names(await ask(api, "list", PODS, "", fieldSelector="spec.nodeName=b")) == ["b"]
    assert [record.key.name for _, record in asked] == ["b"]


async def test_a_name_selector_reads_one_key(api, monkeypatch):
    await api.client.create(NODES, {"metadata": {"name": "n"}})
    with monkeypatch.context() as patch:
        patch.setattr(api.running.plane.storage.store, "scan", None)
        assert names(await ask(api, "list", NODES, "", fieldSelector="metadata.name=n")) == ["n"]


async def test_a_watcher_that_does_not_read_is_dropped(api, monkeypatch):
    monkeypatch.setattr(watcher, "MOST_UNREAD_EVENTS", 3)
    watch = await ask(api, "watch")
    await make(api, *"abcd")
    assert await watch.next() == ()
