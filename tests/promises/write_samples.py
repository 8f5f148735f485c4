"""Writes this release's stored samples: `python -m tests.promises.write_samples`, as root, after `make tools`."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

import kubette
from kubette.testing import Cluster
from tests.e2e.scenario import IMAGE, Scenario, is_true, pod
from tests.node.images import building
from tests.support import device_claims as dra
from tests.support.clusters import kubette_up, wait_until
from tests.support.containerd import containerd
from tests.support.device_plugin import DevicePlugin
from tests.support.drivers import DirectoryDriver, VariableDriver
from tests.support.etcd import etcd_cluster
from tests.support.hosts import lan
from tests.support.images import busybox_archive
from tests.support.isolation import private_network
from tests.support.joining import KUBETTE, joining, server_on, token_command, url_of
from tests.support.programs import ROOT
from tests.support.rest import Rest
from tests.support.storage import claim, mounting, storage_object, volume

SAMPLES = Path(__file__).with_name("samples")
CSI, WIDGET = "dirs.example.test", "example.test/widget"
_OBJECTS = Path(__file__).with_name("objects.yaml")
# A server lets these lapse, or makes them anew.
_PASSING = ("events", "leases", "componentstatuses")


def _run(*words):
    return subprocess.run([*KUBETTE, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout


def _scenario(server, namespace="default"):
    return Scenario(Rest(server.kubeconfig), namespace, contextlib.ExitStack())


def _keep(source, target, *patterns):
    for pattern in patterns:
        found = list(source.glob(pattern))
        assert found, f"{source} has no {pattern}"
        for path in found:
            (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


def _fill(k8s):
    documents = list(yaml.safe_load_all(_OBJECTS.read_bytes()))
    for some in (documents[:2], documents[2:]):
        k8s.kubectl("apply", "--server-side", "--field-manager=shopkeeper", "-f-", stdin=yaml.safe_dump_all(some))
        k8s.wait("customresourcedefinitions", "ovens.example.com", lambda found: is_true(found, "Established"))
    k8s.kubectl("label", "deployment/web", "tier=front")
    k8s.kubectl("delete", "oven/stone", "--wait=false")
    for workload in ("deployment/web", "statefulset/db", "daemonset/agent"):
        k8s.kubectl("rollout", "status", workload)
    k8s.wait("jobs", "once", lambda found: is_true(found, "Complete"))


def _listing(k8s):
    """By collection and name: the shop's objects whole, and of the others the UID."""
    k8s.path("pods")
    listing = {}
    for prefix, resource in k8s.resources:
        if "watch" in resource["verbs"] and resource["name"] not in _PASSING:
            for obj in k8s.call("GET", collection := f"{prefix}/{resource['name']}")["items"]:
                meta = obj["metadata"]
                del meta["resourceVersion"]
                name = f"{meta.get('namespace', '')}/{meta['name']}"
                is_ours = "shop" in name or "ovens" in name
                listing.setdefault(collection, {})[name] = obj if is_ours else {"metadata": {"uid": meta["uid"]}}
    return listing


def write_stores(work, out):
    data, secret = work / "data", out / "secret"
    secret.write_text("throwaway: it protects nothing\n")
    with kubette_up(work, "--runtime=simulated") as server:
        _fill(_scenario(server, "shop"))
    with kubette_up(work, "--api-only") as server:
        objects = _listing(k8s := _scenario(server, "shop"))
        token = base64.b64decode(k8s.get("secrets", "reader")["data"]["token"]).decode()
        revision = int(k8s.call("GET", "/api/v1/namespaces")["metadata"]["resourceVersion"])
    for name, flags in (("plain", []), ("sealed", [f"--secret-file={secret}"])):
        with kubette_up(work, "--api-only", *flags):
            _run("snapshot", "save", out / f"{name}.snapshot", f"--data-dir={data}", *flags)
        _keep(data, out / name, "format", "state.db", "pki/*", "*lock")
    with etcd_cluster(work / "etcd", size=1) as etcd:
        etcd.secret_file = secret
        _run("snapshot", "restore", out / "plain.snapshot", f"--data-dir={data}", *etcd.flags())
        with kubette_up(work / "on-etcd", "--api-only", *etcd.flags()):
            pass
        found = etcd.leader().ask("kv/range", {"key": "AA==", "range_end": "AA=="})["kvs"]
    (out / "etcd.json").write_text(json.dumps({each["key"]: each.get("value", "") for each in found}, indent=0))
    return {"objects": objects, "token": token, "authority": k8s.authority, "revision": revision}


def write_testing(work, out):
    with Cluster() as cluster:
        _fill(k8s := _scenario(cluster, "shop"))
        cluster.settle()
        cluster.snapshot().save(out / "testing.snapshot")
        return {name: k8s.list(name) for name in ("ovens", "configmaps", "deployments", "services")}


def write_images(work, out):
    files, layout = {"greeting": "hello\n", "farewell": "bye\n"}, building.Layout()
    layers = [building.tar(building.file(name, text.encode())) for name, text in files.items()]
    settings = {"Cmd": ["/greeting"], "Env": ["COLOUR=green"], "User": "7"}
    image = building.named(layout.image(*layers, settings=settings), name := "example.test/words:1")
    _run("image", "load", layout.archive(work / "image.tar", image), f"--data-dir={work / 'data'}")
    _keep(work / "data", out / "plain", "images/catalog.json", "images/blobs/*")
    return {"name": name, "id": building.digest(building.config(layers, settings)), "config": settings, "files": files}


class EmptyVolumes(DirectoryDriver):
    """Its volumes are plain directories, so it needs no pod to mount them."""

    def __init__(self, kubelet_dir):
        super().__init__(CSI, kubelet_dir, lambda *_: subprocess.CompletedProcess((), 0))

    def NodePublishVolume(self, request):
        (self.directory / request["target_path"].removeprefix("/var/lib/kubelet/")).mkdir(parents=True, exist_ok=True)


def _kubelet_config(work, **fields):
    head = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "resolvConf": ""}
    (path := work / "kubelet.json").write_text(json.dumps(head | fields))
    return f"--kubelet-config={path}"


def _run_pod(k8s, container=None, **spec):
    """Returns its UID, once its init container has ended and the other runs."""
    first = {"name": "first", "image": IMAGE, "command": ["echo", "first words"]}
    first["resources"] = {"limits": {"cpu": "100m", "memory": "32Mi"}}
    aliases = [{"ip": "192.0.2.1", "hostnames": ["far"]}]
    k8s.wait("serviceaccounts", "default")
    k8s.create(
        pod("kept", {"app": "kept"}, container=container or {}, initContainers=[first], hostAliases=aliases, **spec)
    )
    return k8s.wait_ready("kept")["metadata"]["uid"]


async def _with_devices(k8s, kubelet_dir):
    plugin, socket = DevicePlugin(WIDGET, {"w0": 0, "w1": 0}), kubelet_dir / "device-plugins/widgets.sock"
    async with plugin.serving(socket):
        socket.with_name("driver").touch()
        await plugin.register(socket)
        storage = mounting("data")
        resources = {"limits": {"cpu": "1", "memory": "32Mi", WIDGET: "1"}, "claims": [{"name": "gpu"}]}
        container = storage["container"] | {"resources": resources}
        return await asyncio.to_thread(_run_pod, k8s, container, volumes=storage["volumes"], **dra.using("gpu"))


def write_real_node(work, out):
    data, cpus = work / "data", sorted(os.sched_getaffinity(0))
    kubelet_dir = data / "volumes/node-0"
    (cdi := work / "cdi").mkdir()
    config = _kubelet_config(
        work,
        cpuManagerPolicy="static",
        reservedSystemCPUs=str(cpus[0]),
        memoryManagerPolicy="Static",
        reservedMemory=[{"numaNode": 0, "limits": {"memory": "100Mi"}}],
    )
    archive = busybox_archive(work / "busybox.tar", IMAGE)
    try:
        with kubette_up(work, "--runtime=oci", f"--image-archive={archive}", f"--cdi-spec-dir={cdi}", config) as server:
            k8s = _scenario(server)
            k8s.create(storage_object("CSIDriver", CSI, spec={"attachRequired": False}))
            for obj in (volume("disk", driver=CSI), claim("data", volumeName="disk"), dra.device_class("gpu")):
                k8s.create(obj)
            k8s.create(dra.resource_slice("local", [dra.device("a")], nodeName="node-0"))
            gpu = k8s.create(dra.claim("gpu", {"one": dra.wish("gpu")}))["metadata"]["uid"]
            gpus = VariableDriver(dra.DRIVER, kubelet_dir, cdi, lambda name: k8s.get("resourceclaims", name))
            with EmptyVolumes(kubelet_dir).serving() as disks, gpus.serving():
                uid = asyncio.run(_with_devices(k8s, kubelet_dir))
                own = k8s.kubectl("exec", "kept", "--", "grep", "Cpus_allowed_list", "/proc/1/status").split()[-1]
                server.kill()
                server.wait()
        _keep(data, out / "real", "format", "oci/*/*/*/record.json", "oci/*/containers/*/log", "volumes/*/*_state")
    finally:
        _run("down", f"--data-dir={data}")
    (published,) = disks.requests("NodePublishVolume")
    volumes = {name: published[name] for name in ("volume_id", "target_path", "staging_target_path")}
    return {"uid": uid, "cpus": cpus, "own_cpu": int(own), "claim": gpu, "volume": volumes}


def write_cri_node(work, out):
    with containerd(work / "c", [busybox_archive(work / "busybox.tar", IMAGE)]) as machine:
        machine.run("ln", "-s", machine.socket, socket := "/run/sample.sock")  # The machine has a /run of its own.
        with machine.kubette_up(work, _kubelet_config(work), socket=socket) as server:
            uid = _run_pod(_scenario(server))
            _keep(work / "data", out / "cri", "format", "cri/runtime.json", "cri/pods/*/record.json")
    return {"uid": uid, "endpoint": f"unix://{socket}"}


def write_joined_node(work, out):
    with lan() as network, server_on(home := network.host("home"), work / "home") as server:
        flags = ["--name=far", f"--server={url_of(home)}", "--runtime=simulated"]
        with joining(network.host("far"), work / "far", *flags, token=token_command(server, "create")) as node:
            wait_until(node.joined)
        _keep(node.data, out / "joined", "format", "node.json")
        return {"name": "far", "servers": [url_of(home)], "authority": Rest(server.kubeconfig).authority}


def _anonymous(entry):
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry


def main():
    if (archive := SAMPLES / f"{kubette.__version__}.tar.xz").exists():
        sys.exit(f"{archive} exists, and samples are never rewritten. Raise kubette.__version__ first")
    with tempfile.TemporaryDirectory() as scratch:
        (out := Path(scratch, "out")).mkdir()
        listing = {}
        for write in (write_stores, write_testing, write_images, write_real_node, write_cri_node, write_joined_node):
            (work := Path(scratch, name := write.__name__.removeprefix("write_"))).mkdir()
            with private_network():
                listing[name] = write(work, out)
        (out / "listing.json").write_text(json.dumps(listing, indent=1))
        for path in filter(Path.is_file, out.rglob("*")):
            for place in (scratch, ROOT, sys.prefix):
                assert os.fsencode(place) not in path.read_bytes(), f"{path} names {place}"
        with tarfile.open(archive, "x:xz") as tar:
            tar.add(out, ".", filter=_anonymous)
    print(f"Wrote {archive}. Add it to the README beside it")


if __name__ == "__main__":
    main()
