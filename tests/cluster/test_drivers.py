"""CSI and DRA drivers beside real containers, through a crash of kubette."""

import asyncio
import contextlib
import json
import subprocess
import sys

import pytest

from kubette.api.ids import RESOURCE_SLICES
from kubette.api.objects import name_of
from kubette.node.plugins import channel_to
from kubette.node.volumes.disk import CSI_VOLUMES, Disk
from tests.e2e.scenario import Scenario
from tests.support import device_claims as dra
from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import BUSYBOX, require_real_containers
from tests.support.drivers import DirectoryDriver, VariableDriver
from tests.support.images import busybox_archive
from tests.support.rest import Rest
from tests.support.storage import claim, storage_object, volume

CSI, NODE = "dirs.example.test", "node-0"


class Bench:
    """One node, which can be killed and started again."""

    def __init__(self, directory, stack):
        self.directory, self._stack = directory, stack
        self.kubelet_dir, self.cdi_dir = directory / "data/volumes" / NODE, directory / "cdi"
        self.cdi_dir.mkdir()
        self._archive = busybox_archive(directory / "busybox.tar")
        self.start()

    def start(self):
        flags = ["--runtime=oci", f"--image-archive={self._archive}", f"--cdi-spec-dir={self.cdi_dir}"]
        self.process = self._stack.enter_context(kubette_up(self.directory, *flags))
        self.k8s = Scenario(Rest(self.process.kubeconfig), "default", contextlib.ExitStack())
        self.k8s.wait("serviceaccounts", "default")

    def crash_and_start(self):
        self.process.kill()
        self.process.wait()
        self.start()

    def pod(self, name, *containers, **spec):
        spec = {"containers": containers, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1, **spec}
        return self.k8s.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})

    def log(self, name, container="main"):
        return wait_until(lambda: self.process.kubectl.run("logs", name, "-c", container).stdout, f"{name}'s log")

    def warned(self, name, reason, words):
        def messages():
            return [each["message"] for each in self.k8s.events(name) if each["reason"] == reason]

        self.k8s.eventually(messages, lambda found: any(words in each for each in found))


@pytest.fixture
def bench(isolated, tmp_path):
    require_real_containers(tmp_path)
    try:
        with contextlib.ExitStack() as stack:
            yield Bench(tmp_path, stack)
    finally:
        subprocess.run(
            [sys.executable, "-m", "kubette", "down", f"--data-dir={tmp_path / 'data'}"], capture_output=True
        )


def shell(script, name="main", **fields):
    command = ["sh", "-c", f"trap exit TERM; {script}; sleep 600 & wait"]
    return {"name": name, "image": BUSYBOX, "imagePullPolicy": "Never", "command": command, **fields}


def at(name, **more):
    return {"name": name, "mountPath": f"/{name}", **more}


def start_mounter(bench, store):
    """The privileged half of the driver, with the mounts that real ones have."""
    places = {"pods": "/var/lib/kubelet/pods", "plugins": "/var/lib/kubelet/plugins"}
    shared = [at(name, mountPath=path, mountPropagation="Bidirectional") for name, path in places.items()]
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in (places | {"store": str(store)}).items()]
    mounter = shell("true", securityContext={"privileged": True}, volumeMounts=[*shared, at("store")])
    bench.pod("mounter", mounter, volumes=volumes)
    return lambda *command: bench.process.kubectl.run("exec", "mounter", "--", *command)


def test_csi_volumes_from_registration_to_a_crash(bench):
    k8s, store = bench.k8s, bench.directory / "store"
    run = start_mounter(bench, store)
    driver = DirectoryDriver(CSI, bench.kubelet_dir, run)
    traits = {"podInfoOnMount": True, "volumeLifecycleModes": ["Persistent", "Ephemeral"]}
    k8s.create(storage_object("CSIDriver", CSI, spec=traits | {"tokenRequests": [{"audience": "vault"}]}))
    k8s.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"word": "open"}})
    disk = volume("disk", driver=CSI, mountOptions=["noatime"])
    disk["spec"]["csi"] |= {"fsType": "ext4", "nodeStageSecretRef": {"namespace": "default", "name": "key"}}
    k8s.create(disk)
    data = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim("", volumeName="disk")["spec"]}}}
    inline = {"driver": CSI, "volumeAttributes": {"size": "1"}, "nodePublishSecretRef": {"name": "key"}}
    script = "echo kept > /data/file && echo deep > /part/file && stat -c %g /data /inline | xargs"
    bench.pod(
        "writer",
        shell(script, volumeMounts=[at("data"), at("data", mountPath="/part", subPath="part"), at("inline")]),
        volumes=[{"name": "inline", "csi": inline}, data],
        securityContext={"runAsUser": 999, "fsGroup": 2000},
    )
    bench.warned("writer", "FailedMount", f"driver name {CSI} not found in the list of registered CSI drivers")
    k8s.wait_ready("mounter")

    with driver.serving():
        listed = k8s.wait("csinodes", NODE, lambda found: found["spec"]["drivers"])["spec"]["drivers"]
        assert listed == [
            {"name": CSI, "nodeID": "rack-7", "topologyKeys": [f"{CSI}/rack"], "allocatable": {"count": 5}}
        ]
        node = k8s.wait("nodes", NODE, lambda found: found["status"]["volumesInUse"])
        assert node["status"]["volumesInUse"] == [f"kubernetes.io/csi/{CSI}^disk"]
        assert node["metadata"]["labels"][f"{CSI}/rack"] == "7"
        assert node["metadata"]["annotations"]["csi.volume.kubernetes.io/nodeid"] == f'{{"{CSI}":"rack-7"}}'

        # Nothing is staged before the attacher has done its part.
        (attachment,) = k8s.eventually(lambda: k8s.list("volumeattachments"))
        assert not driver.requests("NodeStageVolume")
        driver.failing = {"NodeStageVolume"}
        attached = {"status": {"attached": True, "attachmentMetadata": {"lun": "3"}}}
        k8s.patch("volumeattachments", attachment["metadata"]["name"], attached, "status")
        failure = 'MountVolume.MountDevice failed for volume "disk" : rpc error: code = Internal desc = out of order'
        bench.warned("writer", "FailedMount", failure)
        driver.failing = set()
        assert bench.log("writer") == "2000 0\n"
        read_only = {"name": "data", "persistentVolumeClaim": {"claimName": "writer-data", "readOnly": True}}
        reading = shell("echo $(cat /data/part/file; touch /data/new 2>&1)", volumeMounts=[at("data")])
        bench.pod("reader", reading, volumes=[read_only])
        assert bench.log("reader") == "deep touch: /data/new: Read-only file system\n"

        (staged,), (own, written, read) = driver.requests("NodeStageVolume"), driver.requests("NodePublishVolume")
        assert (staged["publish_context"], staged["secrets"]) == ({"lun": "3"}, {"word": "open"})
        assert staged["volume_capability"]["access_mode"] == {"mode": "SINGLE_NODE_WRITER"}
        assert staged["volume_capability"]["mount"]["mount_flags"] == ["noatime"]
        uid = k8s.get("pods", "writer")["metadata"]["uid"]
        assert written["target_path"] == f"/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~csi/disk/mount"
        assert (written["readonly"], read["readonly"], written["secrets"]) == (False, True, {})
        assert (own["secrets"], own["staging_target_path"]) == ({"word": "open"}, "")
        context = {key.removeprefix("csi.storage.k8s.io/"): value for key, value in own["volume_context"].items()}
        assert json.loads(context.pop("serviceAccount.tokens"))["vault"]["token"].count(".") == 2
        pod_facts = {"pod.name": "writer", "pod.namespace": "default", "pod.uid": uid, "serviceAccount.name": "default"}
        assert context == {"size": "1", "ephemeral": "true", **pod_facts}

        # The writer is gone from the API, with its volumes still mounted.
        driver.failing = {"NodeUnpublishVolume"}
        k8s.delete("pods", "writer", gracePeriodSeconds=0)
        bench.warned("writer", "FailedUnmount", "out of order")
        bench.crash_and_start()
        k8s = bench.k8s
        k8s.wait("nodes", NODE, lambda _: len(driver.statuses) > 1)
        assert run("cat", f"{written['target_path']}/file").stdout == "kept\n"
        driver.failing = set()
        wait_until(lambda: not (bench.kubelet_dir / "pods" / uid).exists(), "the writer's directory to go")
        assert not driver.requests("NodeUnstageVolume") and k8s.list("volumeattachments")
        assert k8s.kubectl("exec", "reader", "--", "cat", "/data/file") == "kept\n"
        k8s.delete("pods", "reader")
        k8s.wait_gone("pods", "reader")
        assert [each["volume_id"] for each in driver.requests("NodeUnstageVolume")] == ["disk"]
        assert "volumesInUse" not in k8s.get("nodes", NODE)["status"]
        k8s.eventually(lambda: not k8s.list("volumeattachments"))
        assert "kubernetes.io" not in run("cat", "/proc/mounts").stdout.replace("kubernetes.io/serviceaccount", "")
    k8s.wait("csinodes", NODE, lambda found: not found["spec"]["drivers"])
    assert [(store / "disk" / name).read_text() for name in ("file", "part/file")] == ["kept\n", "deep\n"]


async def pod_resources(bench, name):
    with channel_to("pod_resources", bench.kubelet_dir / "pod-resources/kubelet.sock") as channel:
        return (await channel.call("Get", {"pod_name": name, "pod_namespace": "default"}, 30))["pod_resources"]


def test_claimed_devices_from_preparation_to_a_crash(bench):
    k8s, where = bench.k8s, (bench.kubelet_dir, bench.cdi_dir, lambda name: bench.k8s.get("resourceclaims", name))
    driver = VariableDriver(dra.DRIVER, *where)
    k8s.create(dra.device_class("gpu"))
    k8s.create(dra.resource_slice("local", list(map(dra.device, "abc")), nodeName=NODE))
    k8s.create(dra.claim("shared", {"left": dra.wish("gpu"), "right": {"any": dra.wish("gpu")}}))

    def showing(name, *uses):
        return shell("echo has $(env | grep ^GPU_ | sort)", name, resources={"claims": uses})

    whole, right = showing("main", {"name": "shared"}), showing("part", {"name": "shared", "request": "right"})
    bench.pod("first", whole, right, showing("none"), **dra.using("shared"))
    bench.warned("first", "FailedPrepareDynamicResources", f"DRA driver {dra.DRIVER} is not registered")
    with driver.serving():
        logs = [bench.log("first", name) for name in ("main", "part", "none")]
        assert logs == ["has GPU_a=1 GPU_b=1\n", "has GPU_b=1\n", "has\n"]
        (listed,) = asyncio.run(pod_resources(bench, "first"))["containers"][1]["dynamic_resources"]
        assert [each["device_name"] for each in listed["claim_resources"]] == ["b"]
        bench.pod("second", whole, **dra.using("shared"))
        assert bench.log("second") == logs[0]
        k8s.delete("pods", "first")
        k8s.wait_gone("pods", "first")
        assert [method for method, _ in driver.calls] == ["NodePrepareResources"]

        # The device stays the pod's for as long as the driver has not let go of it.
        driver.failing = {"NodeUnprepareResources"}
        k8s.delete("pods", "second")
        bench.warned("second", "FailedUnprepareDynamicResources", "out of order")
        assert k8s.get("pods", "second")["status"]["phase"] == "Running"
        assert k8s.get("resourceclaims", "shared")["status"]["reservedFor"][0]["name"] == "second"
    bench.crash_and_start()
    with VariableDriver(dra.DRIVER, *where, version="v1beta1").serving() as older:
        bench.k8s.wait_gone("pods", "second")
        assert [each["claims"][0]["name"] for each in older.requests("NodeUnprepareResources")] == ["shared"]
    assert not list(bench.cdi_dir.iterdir())
    bench.k8s.wait("resourceclaims", "shared", lambda found: found["status"] == {})


async def test_the_slices_of_a_driver_that_stays_away_are_deleted(isolated, start_cluster, tmp_path):
    require_real_containers(tmp_path)
    cluster = await start_cluster(runtime="oci", data_dir=tmp_path / "data")
    for name, driver, node in (("own", dra.DRIVER, NODE), ("far", dra.DRIVER, "other"), ("foreign", "b.test", NODE)):
        await cluster.client.create(RESOURCE_SLICES, dra.resource_slice(name, [], driver, nodeName=node))
    with VariableDriver(dra.DRIVER, tmp_path / "data/volumes" / NODE, tmp_path, None).serving() as driver:
        await asyncio.to_thread(wait_until, lambda: driver.statuses)
        await cluster.advance(31)
        assert len(await cluster.client.list(RESOURCE_SLICES)) == 3
    async with asyncio.timeout(60):
        while len(left := await cluster.client.list(RESOURCE_SLICES)) == 3:
            await cluster.advance(10)
    assert list(map(name_of, left)) == ["far", "foreign"]


def test_a_pods_directory_is_not_deleted_through_a_csi_volume(tmp_path):
    """On a CRI node, kubette itself sees what drivers mount."""
    with contextlib.closing(Disk(tmp_path)) as disk:
        own = disk.kubelet_dir.pods / "uid"
        kept = own / CSI_VOLUMES / "disk/mount/file"
        for file in (kept, own / "volumes/scratch/file", own / "messages/main.0"):
            file.parent.mkdir(parents=True)
            file.touch()
        disk.tear_down("uid")
        assert [path for path in own.rglob("*") if path.is_file()] == [kept]
