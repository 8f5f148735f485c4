import asyncio
import json
from dataclasses import dataclass
from importlib.resources import files

from hypothesis import given
from hypothesis import strategies as st

from kubette.api.ids import CONFIG_MAPS
from kubette.api.objects import Key, key_of
from kubette.api.replies import Document
from kubette.base.tasks import Tasks
from kubette.cluster.running import ADMIN
from kubette.control import decoding
from kubette.control.cache import Cache
from kubette.control.informers import OBJECTS_PER_TURN
from kubette.control.on_demand import Some, when_needed


def document(name, colour):
    return Document.of({"metadata": {"name": name}, "colour": colour})


def colours(obj):
    return [obj["colour"]]


def unless_grey(_, obj):
    return None if obj["colour"] == "grey" else obj["colour"]


@dataclass
class Follower:
    """Checks that each change follows on from what it was last told."""

    cache: Cache

    def __post_init__(self):
        self.seen, self.index, self.selection = {}, self.cache.index(colours), self.cache.select(unless_grey)
        self.cache.observe(self.observe)

    def observe(self, old, new):
        key = key_of(old or new)
        assert self.seen.pop(key, None) == old
        if new:
            self.seen[key] = new
            assert self.index.has(new["colour"], key)


NAMES, COLOURS = st.sampled_from("abcde"), ["red", "green", "grey"]
STEPS = st.tuples(NAMES, st.sampled_from([*COLOURS, None])) | st.sampled_from(["join", "show", "read"])


@given(st.lists(STEPS, max_size=40))
def test_latecomers_see_one_true_history_however_changes_overtake_them(steps):
    cache, followers = Cache(), []
    for step in ["a", "b", "c", "join", *steps]:
        match step:
            case "join":
                with cache.admitting_late():
                    followers.append(Follower(cache))
            case "show":
                if cache.has_latecomers:
                    cache.show_latecomers()
            case "read":
                assert sum(map(cache.index(colours).count, COLOURS)) == len(cache)
            case (name, colour):
                cache.store(Key("", name), colour and document(name, colour))
            case name:
                cache.store(Key("", name), document(name, "red"))
    while cache.has_latecomers:
        cache.show_latecomers()
    for follower in followers:
        assert follower.seen == {key: cache[key] for key in cache}
        assert follower.selection == {key: cache[key]["colour"] for key in cache if cache[key]["colour"] != "grey"}
        for colour in COLOURS:
            assert set(follower.index.keys(colour)) == {key for key in cache if cache[key]["colour"] == colour}


async def test_a_component_starts_with_the_first_object_for_it_and_sees_a_large_cache_in_turns(api):
    count, seen, at_each_turn = 2 * OBJECTS_PER_TURN, [], set()

    async def watch_the_loop():
        while True:
            at_each_turn.add(len(seen))
            await asyncio.sleep(0)

    async with Tasks() as tasks:
        context = api.running.plane.context(ADMIN, "example", tasks)
        cache = context.informers[CONFIG_MAPS]
        when_needed(context, [Some(CONFIG_MAPS, lambda obj: "immutable" in obj)], lambda: cache.observe(note))

        def note(_, new):
            seen.append(new)

        for number in range(count):
            await api.client.create(CONFIG_MAPS, {"metadata": {"namespace": "default", "name": f"n{number}"}})
        await api.settle()
        assert seen == []
        tasks.spawn(watch_the_loop(), "watching")
        await api.client.create(CONFIG_MAPS, {"metadata": {"namespace": "default", "name": "x"}, "immutable": True})
        await api.settle()
        assert len(seen) == len(cache)
        assert {OBJECTS_PER_TURN, count} <= at_each_turn


def test_caches_share_a_decoded_object_until_others_push_it_out(monkeypatch):
    monkeypatch.setattr(decoding, "MOST_BYTES", 1000)
    decoded, used, unused = decoding.Decoded(), document("used", "red"), document("unused", "red")
    one, two = Cache(decoded), Cache(decoded)
    for cache in (one, two):
        cache.store(used.key, used)
    kept, dropped = one[used.key], decoded.of(unused)
    for number in range(50):
        assert decoded.of(document("other", number))["colour"] == number
        assert two[used.key] is kept
    assert decoded.of(unused) is not dropped


def test_a_cached_object_has_all_metadata_but_managed_fields():
    types = json.loads(files("kubette.schema").joinpath("builtin.json").read_bytes())["types"]
    metadata = dict.fromkeys(types["apimachinery.pkg.apis.meta.v1.ObjectMeta"]["fields"], "x") | {
        "resourceVersion": "1"
    }
    kept = decoding.Decoded().of(Document.of({"metadata": metadata}))["metadata"]
    assert metadata.keys() - kept.keys() == {"managedFields"}
