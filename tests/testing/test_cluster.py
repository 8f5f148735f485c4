import asyncio
import gc
import os
import threading
import weakref
from datetime import timedelta
from pathlib import Path

import pytest

from kubette.testing import ApiError, Cluster, Node, Snapshot
from tests.support.manifests import WIDGETS, config_map, deployment, job, pod
from tests.support.programs import require


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


def test_a_deployment_from_apply_to_delete(kit):
    kit.apply(deployment())
    assert kit.get("deploy/web")["status"]["availableReplicas"] == 3
    assert kit.patch("Deployment/web", {"spec": {"replicas": 2}})["metadata"]["generation"] == 2
    assert len(kit.list("pods", labels="app=web")) == 2
    kit.delete("deployments.apps/web")
    assert kit.list("po", namespace=None) == []
    with pytest.raises(ApiError, match='"web" not found') as failure:
        kit.delete("deployment/web")
    assert (failure.value.code, failure.value.reason) == (404, "NotFound")


def test_definitions_and_namespaces_go_first_and_files_read_as_people_save_them(kit, tmp_path):
    (tmp_path / "all.yaml").write_bytes(b"\xef\xbb\xbf---\r\n" + WIDGETS.replace("\n", "\r\n").encode())
    assert names(kit.apply(tmp_path)) == ["one", "shop", "widgets.example.com"]
    assert names(kit.list("wg", namespace="shop")) == ["one"]


def test_mistakes_are_named(kit):
    for call, error, text in (
        (lambda: kit.list("deploymnts"), LookupError, "Is it 'deployments'"),
        (lambda: kit.get("pods"), ValueError, "write pod/NAME"),
        (lambda: kit.apply("web.yaml"), ValueError, "pass Path"),
        (lambda: kit.apply("a: b"), ValueError, "needs an apiVersion"),
        (lambda: kit.apply(config_map("a") | {"dta": {}}), ApiError, "dta"),
        (lambda: kit.script(image="a", exitcode=1), TypeError, "has no exitcode"),
        (lambda: kit.advance(-1), ValueError, "from 0"),
        (lambda: kit.partition("node-9"), LookupError, "no node 'node-9'"),
        (lambda: kit.fail_requests(verb="post"), ValueError, "not a verb"),
        (lambda: kit.fail_requests(resource="pods/web"), LookupError, "use name="),
        (lambda: Cluster().settle(), RuntimeError, "not running"),
        (lambda: Cluster(controllers=["-nope"]).__enter__(), ValueError, "'nope' is not a controller"),
    ):
        with pytest.raises(error, match=text):
            call()


def test_nodes_and_controllers_can_be_chosen():
    gpu = Node("gpu", cpu=2, gpus=1, taints=["gpu=yes:NoSchedule"], labels={"node-role.kubernetes.io/gpu": ""})
    with Cluster(nodes=[Node(os="windows"), gpu], controllers=["-deployment"]) as cluster:
        wanting = pod("train", resources={"limits": {"nvidia.com/gpu": 1}})
        wanting["spec"]["tolerations"] = [{"key": "gpu", "operator": "Exists"}]
        cluster.apply([wanting, deployment()])
        assert [each["spec"]["nodeName"] for each in cluster.list("pods")] == ["gpu"]
        assert cluster.get("node/node-0")["status"]["nodeInfo"]["operatingSystem"] == "windows"
        cluster.wait(f"node/{cluster.add_node()}", condition="Ready")
        with pytest.raises(RuntimeError, match='clock="virtual"'):
            cluster.advance(1)


def test_a_seed_repeats_names_uids_and_placement():
    def run(seed):
        with Cluster(nodes=3, clock="virtual", seed=seed) as cluster:
            cluster.apply(deployment(replicas=5))
            return [(p["metadata"]["name"], p["metadata"]["uid"], p["spec"]["nodeName"]) for p in cluster.list("pods")]

    assert run(1) == run(1) != run(2)


def test_scripts_and_finish(kit):
    kit.script(image="etl", after=30, exit_code=[1, 0], logs="boom")
    start = kit.now
    kit.apply([job(), pod("once", restart="Never")])
    assert kit.wait("job/etl", condition="Complete")["status"]["failed"] == 1
    assert kit.now - start == timedelta(seconds=70)
    assert kit.logs(kit.list("pods", labels="job-name=etl")[0]) == "boom\n"
    kit.finish("once", exit_code=3)
    assert kit.get("pod/once")["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3


def test_wait_takes_each_kind_of_goal(kit):
    kit.script(image="web", ready_after=20)
    kit.apply(deployment())
    kit.wait("deployment/web", condition="available=false")
    assert len(kit.wait("pods", labels="app=web", condition="Ready")) == 3
    kit.wait("deployment/web", jsonpath="{.status.readyReplicas}", value=3)
    kit.wait("deployment/web", until=lambda web: web["status"]["replicas"] == len(kit.list("pods")))
    kit.script(image="web", stop_after=10)
    kit.delete("deployment/web", propagation="Foreground")
    assert kit.list("pods")
    assert kit.wait("deployment/web", deleted=True) is None
    assert kit.list("pods") == []


def test_a_wait_that_fails_says_why(kit):
    kit.script(image="web", pull_error="no such image")
    kit.apply(deployment(replicas=1))
    start = kit.now
    with pytest.raises(TimeoutError) as failure:
        kit.wait("deployment/web", condition="Available", timeout=0, within=60)
    for part in ("has Available=False", "pod/web-", "no such image", "at most within=60", "No outside client"):
        assert part in str(failure.value)
    assert timedelta(0) < kit.now - start <= timedelta(seconds=60)


async def test_twins_leave_the_callers_loop_free():
    async with Cluster() as cluster:
        waiting = asyncio.create_task(cluster.aio.wait("configmap/late"))
        await cluster.aio.apply(config_map("late", a="b"))
        assert (await waiting)["data"] == {"a": "b"}
        methods = {name for name, member in vars(Cluster).items() if callable(member) and name[0] != "_"}
        assert methods - set(vars(cluster.aio)) == {"in_cluster"}


def test_kubectl(kit):
    require("kubectl")
    kit.kubectl("create", "deployment", "web", "--image=web")
    assert len(kit.list("pods")) == 1
    with pytest.raises(RuntimeError, match="NotFound"):
        kit.kubectl("get", "pod", "none")


def test_a_restore_brings_back_objects_containers_and_time(kit):
    kit.script(image="etl", after=100)
    kit.apply([deployment(), job()])
    kit.advance(40)
    saved, then, pods = kit.snapshot(), kit.now, kit.list("pods")
    kit.delete("deployment/web")
    kit.advance(3600)
    last = int(kit.apply(config_map("later"))[0]["metadata"]["resourceVersion"])
    kit.restore(saved)
    assert kit.now == then
    assert [each["status"] for each in kit.list("pods")] == [each["status"] for each in pods]
    assert int(kit.get("job/etl")["metadata"]["resourceVersion"]) > last
    assert "later" not in names(kit.list("configmaps"))
    kit.apply(deployment("more"))
    assert len({each["metadata"]["uid"] for each in kit.list("pods")}) == 7
    kit.wait("job/etl", condition="Complete")
    assert kit.now - then == timedelta(seconds=60)


def test_a_snapshot_in_a_file(kit, tmp_path):
    kit.apply(WIDGETS)
    kit.snapshot().save(path := tmp_path / "saved.json")
    with Cluster() as other:
        other.restore(Snapshot.load(path))
        assert other.get("widget/one", namespace="shop")
        assert names(other.list("nodes")) == ["node-0"]
    text = path.read_text()
    for spoilt, complaint in ((text.replace('"version":1', '"version":9', 1), "newer kubette"), (text[:99], "damaged")):
        path.write_text(spoilt)
        with pytest.raises(ValueError, match=complaint):
            Snapshot.load(path)


def test_clusters_leave_nothing_behind():
    import kubernetes

    def run():
        with Cluster(nodes=3) as cluster:
            cluster.apply(deployment())
            cluster.wait("pods", until=bool)
            with kubernetes.config.new_client_from_config(str(cluster.kubeconfig)) as client:
                watch = kubernetes.client.CoreV1Api(client).list_node(watch=True, _preload_content=False)
            parts = cluster.kubeconfig.parent, weakref.ref(cluster._engine.store), watch
        watch.close()
        return parts[:2]

    def held():
        gc.collect()
        return threading.active_count(), len(os.listdir("/proc/self/fd"))  # noqa: PTH208

    run()
    before, runs = held(), [run() for _ in range(3)]
    assert all(now <= earlier for now, earlier in zip(held(), before, strict=True))
    assert not [directory for directory, store in runs if Path.exists(directory) or store()]
