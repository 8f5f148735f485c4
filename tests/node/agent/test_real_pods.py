"""The agent above real containers."""

import asyncio
import base64
from contextlib import closing

import pytest

from kubette.api.ids import CONFIG_MAPS, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, SECRETS
from kubette.api.objects import dig, key_of, reference_to
from kubette.api.request import Options, Request
from kubette.base.clock import RealClock
from tests.support.containers import BUSYBOX, require_real_containers
from tests.support.images import busybox_archive
from tests.support.pods import PodView, container, pod


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    require_real_containers(directory := tmp_path_factory.mktemp("image"))
    return busybox_archive(directory / "busybox.tar", BUSYBOX)


@pytest.fixture
async def cluster(isolated, archive, start_cluster, tmp_path):
    return await start_cluster(clock=RealClock(), runtime="oci", data_dir=tmp_path / "data", image_archives=(archive,))


def shell(script, name="main", **fields):
    command = ["sh", "-c", f"trap exit TERM; {script}".replace("$", "$$")]
    return container(name, image=BUSYBOX, imagePullPolicy="Never", command=command, **fields)


def mounts(*names, **fields):
    return [{"name": name, "mountPath": f"/{name}", **fields} for name in names]


async def create(cluster, *containers, name="pod", **spec):
    await cluster.client.create(PODS, pod(*containers, name=name, **{"restartPolicy": "Never", **spec}))
    return PodView(cluster, name)


async def until(cluster, view, condition):
    with closing(await cluster.client.watch(PODS, "default", fields=f"metadata.name={view.key.name}")) as watch:
        try:
            async with asyncio.timeout(60):
                while True:
                    for event in await watch.next():
                        view.obj = None if event.type == "DELETED" else event.document.decode()
                        if (view.obj is None or dig(view.obj, "status", "containerStatuses")) and condition(view):
                            return view
        except TimeoutError:
            pytest.fail(f"gave up on {view.obj['status']}")


def has_ended(view):
    return view.phase in ("Succeeded", "Failed")


async def output(cluster, view):
    await until(cluster, view, has_ended)
    reply = await cluster.client.send(Request("get", PODS, *view.key, "log", Options.of(container="main")))
    return b"".join([chunk async for chunk in reply.chunks]).decode().splitlines()


async def test_volumes(cluster, tmp_path):
    meta = {"metadata": {"name": "files", "namespace": "default"}}
    await cluster.client.create(CONFIG_MAPS, meta | {"data": {"mode": "old"}})
    await cluster.client.create(SECRETS, meta | {"data": {"key": base64.b64encode(b"hush\n").decode()}})
    secret = {"secretName": "files", "items": [{"key": "key", "path": "tls/key", "mode": 0o400}]}
    volumes = [
        {"name": "config", "configMap": {"name": "files"}},
        {"name": "secret", "secret": secret},
        {"name": "self", "downwardAPI": {"items": [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]}},
        {"name": "scratch", "emptyDir": {}},
        {"name": "host", "hostPath": {"path": str(tmp_path / "host"), "type": "DirectoryOrCreate"}},
    ]
    script = """
        cat /secret/tls/key /scratch/note; stat -Lc '%a %g' /secret/tls/key; cat /self/name; echo
        touch /config/x 2>/dev/null || echo read-only
        cut -c1-2 /var/run/secrets/kubernetes.io/serviceaccount/token
        until [ "$(cat /config/mode)" = new ]; do sleep 0.05; done
        echo goodbye > /dev/termination-log; exit 3
    """
    inside = [{"name": "scratch", "mountPath": "/scratch", "subPathExpr": "$(PART)/b"}]
    main = shell(script, volumeMounts=mounts("config", "secret", "self") + inside, env=[{"name": "PART", "value": "a"}])
    init = "mkdir -p /scratch/a/b; echo noted | tee /host/note > /scratch/a/b/note"
    view = await create(
        cluster,
        main | {"securityContext": {"runAsUser": 7}},
        initContainers=[shell(init, "init", volumeMounts=mounts("scratch", "host"))],
        volumes=volumes,
        securityContext={"fsGroup": 9},
    )
    await until(cluster, view, lambda view: view.phase != "Pending")
    await cluster.client.update(CONFIG_MAPS, meta | {"data": {"mode": "new"}})
    assert await output(cluster, view) == ["hush", "noted", "440 9", "pod", "read-only", "ey"]
    assert view["main"]["state"]["terminated"]["message"] == "goodbye\n"
    assert (tmp_path / "host" / "note").read_text() == "noted\n"
    assert not cluster.running.nodes.agent("node-0").host.disk.pods()


async def test_a_claim_is_mounted_once_it_is_bound(cluster, tmp_path):
    (disk := tmp_path / "disk").mkdir(mode=0o700)
    terms = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    wanted = terms | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": "disk"}
    metadata = {"name": "data", "namespace": "default"}
    claim = await cluster.client.create(PERSISTENT_VOLUME_CLAIMS, {"metadata": metadata, "spec": wanted})
    writer = shell("echo kept > /data/note; cat /data/note", volumeMounts=mounts("data"))
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    view = await create(cluster, writer, volumes=volumes, securityContext={"runAsUser": 7, "fsGroup": 9})
    await cluster.settle()
    assert (await view.events("FailedMount"))[0].endswith("PVC default/data is not bound")

    anywhere = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]}
    local = {"local": {"path": str(disk)}, "nodeAffinity": {"required": anywhere}}
    offered = terms | local | {"capacity": {"storage": "1Gi"}, "claimRef": reference_to(claim)}
    await cluster.client.create(PERSISTENT_VOLUMES, {"metadata": {"name": "disk"}, "spec": offered})
    await cluster.client.patch(PERSISTENT_VOLUME_CLAIMS, key_of(claim), {"status": {"phase": "Bound"}}, "status")
    assert await output(cluster, view) == ["kept"]
    assert (disk / "note").stat().st_gid == 9


async def test_probes_hooks_and_graceful_deletion(cluster, tmp_path):
    server = shell(
        "httpd -p 8080 -h /host; echo $? > /host/index.html; sleep 600 & wait",
        ports=[{"name": "web", "containerPort": 8080}],
        volumeMounts=mounts("host"),
        startupProbe={"tcpSocket": {"port": "web"}, "periodSeconds": 1, "failureThreshold": 60},
        readinessProbe={"httpGet": {"port": "web", "path": "/ready"}, "periodSeconds": 1},
        livenessProbe={"exec": {"command": ["sh", "-c", "! rm /host/sick"]}, "periodSeconds": 1, "timeoutSeconds": 30},
        lifecycle={"preStop": {"exec": {"command": ["sh", "-c", "echo stop >> /host/stops"]}}},
    )
    server["livenessProbe"]["failureThreshold"] = 1
    (host := tmp_path / "host").mkdir()
    volumes = [{"name": "host", "hostPath": {"path": str(host)}}]
    view = await create(cluster, server, volumes=volumes, restartPolicy="Always")
    await until(cluster, view, lambda view: view["main"]["started"])
    assert not view.ready
    (host / "ready").touch()
    await until(cluster, view, lambda view: view.ready)
    usage = await cluster.running.plane.dialer.node("node-0").usage()
    assert usage.pods[view.key]["main"].memory_bytes > 0
    (host / "sick").touch()
    await until(cluster, view, lambda view: view["main"]["restartCount"] == 1 and view.ready)
    await cluster.client.delete(PODS, view.key)
    await cluster.settle()
    if await cluster.client.find(PODS, view.key):
        await until(cluster, view, lambda view: view.obj is None)
    assert (host / "stops").read_text() == "stop\nstop\n"
    assert await cluster.running.nodes.agent("node-0").host.runtime.list_sandboxes() == []


async def test_what_cannot_be_given_is_refused_with_the_reason(cluster):
    linking = shell("ln -s /etc /scratch/out", "init", volumeMounts=mounts("scratch"))
    refused = {
        "escape": shell("true", "escape", volumeMounts=mounts("scratch", subPath="out")),
        "root": shell("true", "root", securityContext={"runAsNonRoot": True}),
    }
    view = await create(cluster, *refused.values(), initContainers=[linking], volumes=[{"name": "scratch"}])
    remote = [{"name": "share", "nfs": {"server": "192.0.2.1", "path": "/"}}]
    unmounted = await create(cluster, shell("true", volumeMounts=mounts("share")), name="nfs", volumes=remote)
    await until(cluster, view, lambda view: all(view.state(name) == "CreateContainerConfigError" for name in refused))
    messages = {name: view[name]["state"]["waiting"]["message"] for name in refused}
    assert messages["escape"] == "subPath 'out' leads out of its volume"
    assert messages["root"].startswith("container has runAsNonRoot and image will run as root")
    await cluster.settle()
    assert (await unmounted.events("FailedMount"))[0].endswith("does not support volumes of the kind nfs")


async def test_a_pod_that_outgrows_its_storage_limit_is_evicted(cluster, monkeypatch):
    monkeypatch.setattr("kubette.node.worker._MEASURE_SECONDS", 0.1)
    fill = "head -c 200000 /dev/zero > {}; sleep 600 & wait"
    volumes = [{"name": "scratch", "emptyDir": {"sizeLimit": "100Ki"}}]
    in_volume = await create(cluster, shell(fill.format("/scratch/x"), volumeMounts=mounts("scratch")), volumes=volumes)
    limits = {"limits": {"ephemeral-storage": "100Ki"}}
    in_root = await create(cluster, shell(fill.format("/x"), resources=limits), name="other")
    for view, complaint in ((in_volume, 'EmptyDir volume "scratch"'), (in_root, "ephemeral local storage")):
        await until(cluster, view, has_ended)
        assert (view.phase, view.status["reason"]) == ("Failed", "Evicted")
        assert complaint in view.status["message"]
