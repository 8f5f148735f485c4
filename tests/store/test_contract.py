"""One contract, run on every store."""

import asyncio
import contextlib
import itertools
import random
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubette.api.objects import Key
from kubette.store import batches, table
from kubette.store.contract import Compacted, Record, Stale, Where
from kubette.store.memory import MemoryStore
from kubette.store.sqlite import SqliteStore
from tests.support.etcd import etcd_store

KEY = Key("default", "a")


def thing(value=0):
    return {"metadata": {"labels": {"value": str(value)}}, "value": value}


@pytest.fixture(params=["memory", "sqlite", "etcd"])
def open_store(request, tmp_path):
    """Each call gives an empty one."""
    if request.param == "etcd":
        etcd = request.getfixturevalue("etcd")
        return lambda: etcd_store(etcd, f"/{uuid.uuid4()}")

    @contextlib.asynccontextmanager
    async def opened():
        store = MemoryStore() if request.param == "memory" else SqliteStore(tmp_path / f"{uuid.uuid4()}.db")
        yield store
        await store.close()

    return opened


@pytest.fixture
async def store(open_store):
    async with open_store() as opened:
        yield opened


@pytest.mark.parametrize("key", [KEY, Key("", "system:a")])
async def test_a_resource_may_have_a_slash_in_it_as_custom_ones_do(store, key):
    record = await store.swap("custom/things.example.com", key, 0, thing())
    assert (await store.get("custom/things.example.com", key)).revision == record.revision
    assert [each.key for each in (await store.scan("custom/things.example.com")).records] == [key]
    assert not (await store.scan("custom")).records


async def test_a_swap_stamps_the_object_and_needs_the_current_revision(store):
    first = await store.swap("things", KEY, 0, thing(1))
    assert first.decode()["metadata"]["resourceVersion"] == str(first.revision)
    assert first.labels == {"value": "1"}
    for expected in (0, first.revision + 1):
        with pytest.raises(Stale):
            await store.swap("things", KEY, expected, thing(2))
    last = await store.swap("things", KEY, first.revision, None)
    assert (last.decode()["value"], last.revision) == (1, store.revision)
    assert await store.get("things", KEY) is None
    with pytest.raises(Stale):
        await store.swap("things", KEY, 0, None)


async def test_of_concurrent_swaps_exactly_one_wins(store):
    swaps = [store.swap("things", KEY, 0, thing(number)) for number in range(10)]
    winners = [each for each in await asyncio.gather(*swaps, return_exceptions=True) if not isinstance(each, Stale)]
    assert winners == [await store.get("things", KEY)]


async def test_listeners_hear_each_change_in_order_before_the_swap_returns(store):
    heard = []
    store.subscribe("things", lambda change: heard.append(change.record.revision))
    records = await asyncio.gather(*(store.swap("things", Key("", str(n)), 0, thing()) for n in range(20)))
    await store.swap("others", KEY, 0, thing())
    assert heard == sorted(record.revision for record in records)


async def test_compaction_forgets_history_and_keeps_objects(store):
    start = store.revision
    first = await store.swap("things", KEY, 0, thing(1))
    second = await store.swap("things", KEY, first.revision, thing(2))
    store.compact(first.revision)
    with pytest.raises(Compacted):
        store.changes("things", start)
    with pytest.raises(Compacted):
        await store.scan("things", at=start)
    assert [change.record for change in store.changes("things", first.revision)] == [second]
    assert (await store.scan("things", at=first.revision)).records == [first]


async def test_history_is_bounded(store, monkeypatch):
    monkeypatch.setattr(table, "MOST_HISTORY_BYTES", 1000)
    start, revision = store.revision, 0
    for number in range(50):
        revision = (await store.swap("things", KEY, revision, thing(number))).revision
    with pytest.raises(Compacted):
        store.changes("things", start)


async def test_creates_cost_the_history_no_bytes_and_a_page_ends_with_it(store, monkeypatch):
    monkeypatch.setattr(table, "MOST_HISTORY_BYTES", 0)
    start = store.revision
    first, *_, last = [await store.swap("things", Key("", str(number)), 0, thing()) for number in range(6)]
    assert (await store.scan("things", at=first.revision)).records == [first]
    assert len(store.changes("things", start)) == 6
    await store.swap("things", last.key, last.revision, None)
    with pytest.raises(Compacted):
        await store.scan("things", at=first.revision)


async def test_a_deletion_restamps_only_the_version(store):
    made = await store.swap("things", KEY, 0, thing())
    alike = {"metadata": {"annotations": {"resourceVersion": str(made.revision + 1)}}}
    kept = await store.swap("things", KEY, made.revision, alike)
    gone = await store.swap("things", KEY, kept.revision, None)
    assert gone.decode()["metadata"] == alike["metadata"] | {"resourceVersion": str(gone.revision)}


def value_of(obj):
    return str(obj["value"])


async def test_an_index_is_right_although_writes_go_on_while_it_is_built(monkeypatch):
    monkeypatch.setattr(table, "_INDEXED_AT_ONCE", 3)
    monkeypatch.setattr(batches, "TURN_SECONDS", -1)
    store, chance = MemoryStore(), random.Random(0)

    async def write():
        held = await store.get("things", key := Key("", str(chance.randrange(90))))
        obj = None if held and chance.random() < 0.3 else thing(chance.randrange(3))
        await store.swap("things", key, held.revision if held else 0, obj)

    for _ in range(100):
        await write()
    first, second = (asyncio.create_task(store.scan("things", where=Where(value_of, "0"))) for _ in range(2))
    for turn in range(60):
        await write()
        await asyncio.sleep(0)
        if turn == 5:
            assert first.cancel()
    await second
    for value in "012":
        wanted = [each for each in (await store.scan("things")).records if value_of(each.decode()) == value]
        assert (await store.scan("things", where=Where(value_of, value))).records == wanted
        assert all(each.labels == {"value": value} for each in wanted)


keys = st.builds(Key, st.sampled_from(["a", "a-b", "a0", "b"]), st.sampled_from(["x", "x-1", "y", "é"]))


@settings(max_examples=20)
@given(writes=st.lists(st.tuples(keys, st.booleans()), max_size=25), limit=st.integers(1, 5))
def test_every_past_state_can_be_read_in_pages_and_replayed(open_store, writes, limit):
    async def check(store):
        model, states, values = {}, {store.revision: {}}, {}
        for key, delete in writes:
            expected, delete = model.get(key, 0), delete and key in model
            record = await store.swap("things", key, expected, None if delete else thing(len(states) % 2))
            assert record.revision > max(states)
            values[record.revision] = str(len(states) % 2)
            model = {k: v for k, v in model.items() if k != key} if delete else model | {key: record.revision}
            states[record.revision] = model
        for revision, state in states.items():
            for namespace, where in itertools.product(("", "a"), (None, Where(value_of, "1"))):
                wanted = sorted((str(key), at) for key, at in state.items() if namespace in ("", key.namespace))
                wanted = [(path, at) for path, at in wanted if not where or values[at] == where.value]
                found, after, more = [], None, True
                while more:
                    page = await store.scan("things", namespace, at=revision, after=after, limit=limit, where=where)
                    found += [(str(record.key), record.revision) for record in page.records]
                    assert page.remaining == len(wanted) - len(found)
                    after, more = page.records and page.records[-1].key, page.remaining
                assert found == wanted
            replayed = dict(state)
            for change in store.changes("things", revision):
                replayed[change.record.key] = 0 if change.deleted else change.record.revision
            assert {key: at for key, at in replayed.items() if at} == model

    async def run():
        async with open_store() as store:
            await check(store)

    asyncio.run(run())


async def test_a_listener_that_fails_holds_up_neither_writers_nor_other_listeners(store, caplog):
    heard = []
    store.subscribe("things", lambda _: 1 / 0)
    store.subscribe("things", heard.append)
    first = await store.swap("things", KEY, 0, thing())
    await store.swap("things", KEY, first.revision, None)
    assert len(heard) == caplog.text.count("a listener failed") == 2


def test_records_with_equal_fields_share_their_index_entry():
    def node(obj):
        return obj["node"]

    records = [Record(Key("", name), 1, b'{"node":"%b"}' % name[:1].encode()) for name in ("a1", "a2", "b1")]
    assert [record.field(node) for record in records] == ["a", "a", "b"]
    assert len({id(record._fields) for record in records}) == 2
