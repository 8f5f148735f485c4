"""A restore gives objects new revisions: in another order than they had and, on etcd, one for many."""

import pytest

from kubette.api.ids import NAMESPACES, PODS, SERVICES
from kubette.api.objects import Key
from kubette.cluster.backups import restore_cluster, save_cluster
from kubette.cluster.settings import Settings
from tests.support.clusters import local_cluster
from tests.support.custom import THINGS, definition, install, thing, version
from tests.support.etcd import etcd_cluster, eventually
from tests.support.pods import pod

SIMULATED = {"runtime": "simulated", "port": 0}


@pytest.fixture(params=["sqlite", "etcd"])
def target(request, tmp_path):
    if request.param == "sqlite":
        yield {"data_dir": tmp_path / "new"}
    else:
        with etcd_cluster(tmp_path / "etcd", size=1) as etcd:
            yield etcd.settings()


async def move(directory, target):
    await save_cluster(Settings(data_dir=directory / "old"), directory / "snapshot")
    await restore_cluster(Settings(**target), directory / "snapshot")


async def test_custom_objects_still_get_the_defaults_that_came_after_them(tmp_path, target):
    async with local_cluster(tmp_path, data_dir=tmp_path / "old", **SIMULATED) as old:
        await install(old, definition(version(properties={"size": {"type": "integer"}})))
        await old.client.create(THINGS, thing("set", size=1))
        await old.client.create(THINGS, thing("unset"))
        await install(old, definition(version(properties={"size": {"type": "integer", "default": 7}})))
    await move(tmp_path, target)
    async with local_cluster(tmp_path, **target, **SIMULATED) as new:
        sizes = [(await new.client.get(THINGS, Key("default", name))).get("size") for name in ("set", "unset")]
    assert sizes == [1, 7]


async def test_pods_get_the_variables_of_their_own_namespace(tmp_path, target):
    async with local_cluster(tmp_path, data_dir=tmp_path / "old", **SIMULATED) as old:
        addresses = {}
        for namespace in ("one", "two"):
            await old.client.create(NAMESPACES, {"metadata": {"name": namespace}})
            service = {"metadata": {"name": "db", "namespace": namespace}, "spec": {"ports": [{"port": 5432}]}}
            addresses[namespace] = (await old.client.create(SERVICES, service))["spec"]["clusterIP"]
    await move(tmp_path, target)
    async with local_cluster(tmp_path, **target, **SIMULATED) as new:
        [node] = new.running.nodes.names
        runtime = new.running.nodes.agent(node).host.runtime
        for namespace in addresses:
            await new.client.create(PODS, pod(nodeName=node) | {"metadata": {"name": "pod", "namespace": namespace}})

        async def both_made():
            return runs if len(runs := await runtime.list_containers()) == 2 else None

        seen = [runtime.container(run.id).config.env["DB_SERVICE_HOST"] for run in await eventually(both_made)]
    assert sorted(seen) == sorted(addresses.values())
