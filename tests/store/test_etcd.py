"""What the store on etcd does when etcd, or the way to it, fails."""

import asyncio
import base64
import contextlib
import json
import ssl

import pytest

from kubette.api.objects import Key
from kubette.base.errors import UserError
from kubette.base.pki import Authority, present
from kubette.cluster.settings import Settings
from kubette.cluster.stores import etcd_site
from kubette.rpc.errors import RpcError
from kubette.store.contract import Compacted, Stale, TooLarge, Unavailable, Uncertain
from kubette.store.etcd import site
from kubette.store.etcd import store as etcd_module
from kubette.store.etcd.layout import below
from kubette.store.guards import Guard, guarded
from tests.support.etcd import Relay, etcd_cluster, etcd_store, eventually

KEY = Key("default", "a")


def thing(value=0):
    return {"metadata": {}, "value": value}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def listen(store):
    heard = []
    store.subscribe("things", heard.append)
    return heard


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(etcd_module, "_CHECK_SECONDS", 0.05)
    for module in (etcd_module, site):
        monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.5)


def lose_next_answer(store, *, delivered, then=lambda: None):
    """The next transaction fails as a broken connection does. Returns a list that will hold it."""
    members, lost = store._members, []
    call = members.call

    async def losing(name, request, *seconds):
        if name != "Txn" or lost:
            return await call(name, request, *seconds)
        lost.append(request)
        if delivered:
            await call(name, request, 30)
        then()
        raise RpcError("UNAVAILABLE", "connection lost")

    members.call = losing
    return lost


@pytest.mark.parametrize("delivered", [True, False])
async def test_a_write_whose_answer_is_lost_happens_once(etcd, prefix, delivered):
    async with etcd_store(etcd, prefix) as store:
        heard, revision, sent = listen(store), 0, []
        for obj in (thing(1), thing(2), None):
            lost = lose_next_answer(store, delivered=delivered)
            revision = (await store.swap("things", KEY, revision, obj)).revision
            assert heard[-1].record.revision == revision
            sent += lost
        # The key is absent again, as the first one expects. It must fail all the same if it turns up now.
        assert [(await store._members.call("Txn", late, 30))["succeeded"] for late in sent] == [False] * 3
        assert [(each.record.decode()["value"], each.deleted) for each in heard] == [(1, False), (2, False), (2, True)]


async def test_an_outage_leaves_a_write_in_doubt_fails_others_at_once_and_ends_by_itself(etcd, prefix, impatient):
    async with Relay(etcd.members[0]) as relay, etcd_store(etcd, prefix, etcd=(relay.address,)) as store:
        interruptions = []
        store.on_interruption(interruptions.append)
        lose_next_answer(store, delivered=True, then=relay.cut)
        with pytest.raises(Uncertain, match="may or may not have happened"):
            await store.swap("things", KEY, 0, thing())
        for attempt in (store.swap("things", Key("", "b"), 0, thing()), store.catch_up()):
            with pytest.raises(Unavailable, match=f"^cannot reach etcd at {relay.address}") as raised:
                await attempt
            assert not isinstance(raised.value, Uncertain)
        assert interruptions == [False]
        relay.heal()
        await eventually(lambda: not store.failure)
        assert [record.key for record in (await store.scan("things")).records] == [KEY]


async def test_two_stores_hear_one_history_while_members_are_killed_and_paused(etcd, prefix):
    acknowledged, stopping = [], asyncio.Event()

    async def count(store, key):
        while not stopping.is_set():
            with contextlib.suppress(Stale, Unavailable):
                old = await store.get("things", key)
                value = old.decode()["value"] + 1 if old else 0
                acknowledged.append(await store.swap("things", key, old.revision if old else 0, thing(value)))
            await asyncio.sleep(0.01)

    async def both_write():
        for store in stores:

            async def writes(store=store):
                with contextlib.suppress(Unavailable):
                    return await store.swap("marks", Key("", str(next(marks))), 0, thing())

            await eventually(writes)
        before = len(acknowledged)
        await eventually(lambda: len(acknowledged) > before + 10)

    marks = iter(range(10**6))
    leader = etcd.leader()
    leader_first = tuple(sorted(etcd.addresses, key=lambda address: address != leader.address))
    async with (
        etcd_store(etcd, prefix, etcd=leader_first) as one,
        etcd_store(etcd, prefix, etcd=leader_first[::-1]) as two,
    ):
        stores, keys = (one, two), [Key("", name) for name in "ab"]
        histories = [listen(store) for store in stores]
        writers = asyncio.gather(*(count(store, key) for store in stores for key in keys))
        await both_write()
        leader.kill()
        try:
            await both_write()
        finally:
            leader.start()
            await asyncio.to_thread(leader.wait_until_serving)
        (in_use := next(each for each in etcd.members if each.address == one._members.current)).pause()
        try:
            await both_write()
        finally:
            in_use.resume()
        stopping.set()
        await writers
        await eventually(lambda: not (one.failure or two.failure))
        await asyncio.gather(one.catch_up(), two.catch_up())
    first, second = ([change.record.data for change in history] for history in histories)
    assert first == second
    assert {record.data for record in acknowledged} <= set(first)
    for key in keys:
        values = [change.record.decode()["value"] for change in histories[0] if change.record.key == key]
        assert values == list(range(len(values)))


async def test_a_broken_watch_resumes_and_after_a_compaction_listeners_are_brought_up_to_date(etcd, prefix):
    async with (
        Relay(etcd.members[0]) as relay,
        etcd_store(etcd, prefix) as writer,
        etcd_store(etcd, prefix, etcd=(relay.address,)) as store,
    ):
        heard, losses = listen(store), []
        store.on_interruption(lambda lost: lost and losses.append(len(heard)))
        relay.cut()
        made = {
            name: await writer.swap("things", Key("", name), 0, thing()) for name in ("same", "new", "gone", "twin")
        }
        relay.heal()
        await eventually(lambda: len(heard) == 4)
        assert ([change.record.data for change in heard], losses) == ([each.data for each in made.values()], [])

        relay.cut()
        await writer.swap("things", Key("", "new"), made["new"].revision, thing(1))
        for name in ("gone", "twin"):
            await writer.swap("things", Key("", name), made[name].revision, None)
        await writer.swap("things", Key("", "twin"), 0, thing(2))
        etcd.compact()
        relay.heal()
        await eventually(lambda: store.revision == writer.revision)
        assert losses == [4]
        assert [(change.record.key.name, bool(change.previous), change.deleted) for change in heard[4:]] == [
            ("gone", True, True),
            ("twin", True, True),
            ("new", True, False),
            ("twin", False, False),
        ]
        ours, theirs = [[record.data for record in (await each.scan("things")).records] for each in (store, writer)]
        assert ours == theirs
        with pytest.raises(Compacted):
            store.changes("things", made["twin"].revision)


async def test_a_guard_holds_even_if_the_store_has_not_heard_of_the_change(etcd, prefix):
    def is_first(record):
        if record.decode()["value"] != 1:
            raise Unavailable("deposed")

    async with (
        Relay(etcd.members[0]) as relay,
        etcd_store(etcd, prefix) as other,
        etcd_store(etcd, prefix, etcd=(relay.address,)) as store,
    ):
        lease, guard = await store.swap("leases", KEY, 0, thing(1)), Guard("leases", KEY, is_first)
        relay.delay = 0.1
        lease = await other.swap("leases", KEY, lease.revision, thing(1))
        with guarded(guard):
            await store.swap("things", KEY, 0, thing())
        await other.swap("leases", KEY, lease.revision, thing(2))
        with guarded(guard), pytest.raises(Unavailable, match="deposed"):
            await store.swap("things", Key("", "late"), 0, thing())
        await other.catch_up()
        assert [record.key for record in (await other.scan("things")).records] == [KEY]


async def test_what_is_stored_is_sealed_and_what_cannot_be_read_is_refused(etcd, prefix, tmp_path, impatient):
    async def refusal(**settings):
        with pytest.raises(UserError) as raised:
            async with etcd_store(etcd, prefix, **settings):
                pass
        return str(raised.value)

    def put(key, value):
        assert etcd.members[0].ask("kv/put", {"key": encoded(key), "value": encoded(value)})

    async with etcd_store(etcd, prefix) as store:
        await store.swap("secrets", KEY, 0, thing("hunter2"))
        await store.swap("things", KEY, 0, thing("in the open"))
        with pytest.raises(TooLarge):
            await store.swap("things", Key("", "big"), 0, thing("x" * 1_600_000))
        assert not store.failure
    found = etcd.members[0].ask("kv/range", {"key": encoded(f"{prefix}/"), "range_end": encoded(f"{prefix}0")})
    stored = {base64.b64decode(each["key"]).decode(): base64.b64decode(each.get("value", "")) for each in found["kvs"]}
    everything = b"".join(stored.values())
    assert [word in everything for word in (b"in the open", b"hunter2", b"PRIVATE KEY")] == [True, False, False]

    (wrong := tmp_path / "wrong").write_text("x" * 20)
    assert "holds the wrong secret" in await refusal(secret_file=wrong)
    assert "needs --secret-file" in await refusal(secret_file=None)
    async with Relay(etcd.members[0]) as relay:
        relay.cut()
        assert f"cannot use etcd at {relay.address}" in await refusal(etcd=(relay.address,))
    put(next(key for key in stored if "/things/" in key), "rubbish")
    assert "is damaged: things/default/a is not JSON. It was left as it is" in await refusal()
    put(f"{prefix}/format", json.dumps({"version": 2}))
    assert "has format 2, which needs a newer kubette" in await refusal()


async def test_a_full_etcd_over_tls_refuses_writes_and_is_given_room_again(tmp_path, monkeypatch):
    monkeypatch.setattr(etcd_module, "_CHECK_SECONDS", 0.3)
    authority, tls = Authority.create("etcd"), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server, client = authority.issue_server("etcd", ["127.0.0.1"]), authority.issue_client("kubette")
    files = {"ca": authority.certificate, "server": b"".join(server), "cert": client.certificate, "key": client.key}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    tls.load_verify_locations(tmp_path / "ca")
    present(tls, client)
    flags = [f"--{side}-file={tmp_path / 'server'}" for side in ("cert", "key")]
    flags += [f"--trusted-ca-file={tmp_path / 'ca'}", "--client-cert-auth", "--quota-backend-bytes=2000000"]
    settings = {f"etcd_{name}": tmp_path / name for name in ("ca", "cert", "key")}
    with etcd_cluster(tmp_path / "etcd", *flags, size=1, tls=tls) as etcd:
        async with etcd_store(etcd, "/kubette", **settings) as store:
            record = await store.swap("things", KEY, 0, thing())

            async def fill():
                nonlocal record
                for _ in range(2000):
                    record = await store.swap("things", KEY, record.revision, thing("x" * 50_000))

            with pytest.raises(Unavailable, match="which is full") as raised:
                await fill()
            assert store.failure
            assert not isinstance(raised.value, Uncertain)
            await eventually(lambda: not store.failure)
            await store.swap("things", KEY, record.revision, thing())


async def restore(etcd, prefix, *names):
    async with etcd_site(Settings(**etcd.settings(prefix))) as found:
        await found.holds_cluster()
        await found.restore([("things", Key("default", name), thing()) for name in names], {}, 0)


async def keys_below(etcd, prefix):
    async with etcd_site(Settings(**etcd.settings(prefix))) as found:
        return {each["key"].decode() for each in (await found._call("Range", below(f"{prefix}/".encode())))["kvs"]}


@pytest.mark.parametrize("inner", ["/data", "/data/team", "/data/0123456789ab/objects/things"])
async def test_a_restore_refuses_to_delete_a_cluster_below_it(etcd, prefix, inner):
    await restore(etcd, prefix, "outer")
    await restore(etcd, prefix + inner, "inner")
    before = await keys_below(etcd, prefix)
    with pytest.raises(UserError, match="another cluster's"):
        await restore(etcd, prefix, "new")
    assert await keys_below(etcd, prefix) == before


async def test_a_restore_minds_neither_neighbours_nor_an_object_called_format(etcd, prefix, monkeypatch):
    monkeypatch.setattr(site, "_PAGE_KEYS", 2)
    for neighbour in ("/database", "/team/data"):
        await restore(etcd, prefix + neighbour, "neighbour")
    await restore(etcd, prefix, "format", "old")
    await restore(etcd, prefix, "new")
    names = [key.rpartition("/")[2] for key in await keys_below(etcd, prefix) if "/objects/" in key]
    assert sorted(names) == ["neighbour", "neighbour", "new"]
