"""A lasting job of a node that crashes is logged, and runs again."""

import pytest

from kubette.api.ids import PODS
from kubette.base.tasks import BackOff
from kubette.node.simulated.host import SimulatedHost
from kubette.node.static_pods import StaticPods
from tests.support.clusters import local_cluster
from tests.support.etcd import eventually
from tests.support.pods import container, run_pod


@pytest.fixture
def crash_once(monkeypatch, caplog):
    def plant(owner, name):
        real = getattr(owner, name)

        def crash(*_):
            monkeypatch.setattr(owner, name, real)
            raise RuntimeError("planted")

        monkeypatch.setattr(owner, name, crash)

    yield plant
    assert [str(each.exc_info[1]) for each in caplog.get_records("call") if "crashed" in each.message] == ["planted"]


async def test_a_probe(tmp_path, crash_once):
    crash_once(SimulatedHost, "perform")
    async with local_cluster(tmp_path, nodes=1) as cluster:
        web = await run_pod(cluster, container(readinessProbe={"httpGet": {"port": 80}}))
        assert not web.ready
        assert (await web.after(BackOff.FIRST)).ready


async def test_the_reader_of_static_pods(tmp_path, crash_once):
    (manifests := tmp_path / "manifests").mkdir()
    header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
    (config := tmp_path / "kubelet.yaml").write_text(f"{header}staticPodPath: manifests\n")
    async with local_cluster(tmp_path, nodes=1, kubelet_config=config) as cluster:
        crash_once(StaticPods, "scan")
        pod = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: main, image: web}]}}"
        (manifests / "web.yaml").write_text(pod)
        await eventually(lambda: cluster.client.list(PODS))
