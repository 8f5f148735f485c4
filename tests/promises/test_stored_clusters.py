"""The clusters, snapshots and images that each release stored open whole."""

import asyncio
import ssl

import pytest

from kubette.api.ids import ResourceId
from kubette.api.objects import name_of, namespace_of, uid_of
from kubette.base.clock import RealClock
from kubette.cli import main
from kubette.node.images import ImageStore
from kubette.testing import Cluster, Snapshot
from tests.promises.stored import cut_to
from tests.support.clusters import kubette_up, local_cluster
from tests.support.rest import Rest

_X509_V_FLAG_NO_CHECK_TIME = 0x200000


def assert_serves(server, stores):
    """To a client that has the authority and the token of that time. Returns the revision."""
    client = Rest(server.kubeconfig)
    client.headers = {"Authorization": f"Bearer {stores['token']}"}
    client.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.tls.load_verify_locations(cadata=stores["authority"])
    client.tls.verify_flags |= _X509_V_FLAG_NO_CHECK_TIME
    for collection, recorded in stores["objects"].items():
        page = client.call("GET", collection)
        found = {f"{namespace_of(each)}/{name_of(each)}": each for each in page["items"]}
        assert cut_to(recorded, found) == recorded, collection
    return int(page["metadata"]["resourceVersion"])


def test_a_data_directory(sample, listing, tmp_path):
    (sample / "plain").rename(tmp_path / "data")
    with kubette_up(tmp_path, "--api-only") as server:
        assert assert_serves(server, listing["stores"]) >= listing["stores"]["revision"]


async def test_a_data_directory_with_a_secret(sample, listing, start_cluster):
    server = await start_cluster(api_only=True, data_dir=sample / "sealed", secret_file=sample / "secret")
    assert await asyncio.to_thread(assert_serves, server, listing["stores"]) >= listing["stores"]["revision"]


@pytest.mark.parametrize("name", ["plain", "sealed"])
async def test_a_snapshot(sample, listing, start_cluster, tmp_path, name):
    data, secret = tmp_path / "data", sample / "secret" if name == "sealed" else None
    flags = [f"--data-dir={data}", *([f"--secret-file={secret}"] if secret else [])]
    assert await asyncio.to_thread(main, ["snapshot", "restore", f"{sample / name}.snapshot", *flags]) == 0
    server = await start_cluster(api_only=True, data_dir=data, secret_file=secret)
    assert await asyncio.to_thread(assert_serves, server, listing["stores"]) > listing["stores"]["revision"]


async def test_the_keys_of_an_etcd(etcd, listing, tmp_path):
    async with local_cluster(tmp_path, RealClock(), api_only=True, **etcd.settings()) as server:
        await asyncio.to_thread(assert_serves, server, listing["stores"])


async def test_controllers_find_nothing_to_replace_or_repeat(sample, listing, start_cluster):
    """As they would if the hash of a template had changed."""
    cluster = await start_cluster(data_dir=sample / "plain", runtime="simulated")
    await cluster.advance(30)
    made = [("apps", "replicasets"), ("apps", "controllerrevisions"), ("batch", "jobs"), ("", "pods")]
    for group, name in made:
        recorded = listing["stores"]["objects"][f"/apis/{group}/v1/{name}" if group else f"/api/v1/{name}"]
        found = await cluster.client.list(ResourceId(group, "v1", name))
        assert set(map(uid_of, found)) == set(map(uid_of, recorded.values())), name


def test_the_snapshot_of_a_test(sample, listing):
    with Cluster(clock="virtual") as cluster:
        cluster.restore(Snapshot.load(sample / "testing.snapshot"))
        for resource, recorded in listing["testing"].items():
            for each in recorded:
                del each["metadata"]["resourceVersion"]
                if name_of(each) != "kube-root-ca.crt":  # A test's cluster keeps its own authority.
                    assert cut_to(each, cluster.get(f"{resource}/{name_of(each)}", namespace="shop")) == each


async def test_an_image_store(sample, listing, capsys):
    recorded, store = listing["images"], ImageStore(sample / "plain/images")
    assert main(["image", "list", f"--data-dir={sample / 'plain'}"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[:2] == [recorded["name"], recorded["id"][7:19]]
    await store.unpack(image := store.find(recorded["name"]))
    assert image.config == recorded["config"]
    assert {path.name: path.read_text() for layer in image.layer_dirs for path in layer.iterdir()} == recorded["files"]


def test_a_lost_or_changed_field_is_seen_and_an_added_one_is_not():
    recorded = {"a": [{"b": 1}], "c": 2}
    assert cut_to(recorded, {"a": [{"b": 1, "new": 0}], "c": 2, "new": 0}) == recorded
    for found in ({"a": [{"b": 1}]}, {"a": [{"b": 2}], "c": 2}, {"a": [], "c": 2}, {"a": [{"b": 1}] * 2, "c": 2}):
        assert cut_to(recorded, found) != recorded
