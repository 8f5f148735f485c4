import pytest
import yaml

from kubette.api.conditions import condition_of
from kubette.api.ids import EVENTS, NODES, PODS
from kubette.api.objects import Key
from kubette.rules.pods import node_name_of

HEAD = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


class Scene:
    """The scheduler, and nodes without agents: a pod that is deleted stays until it is removed."""

    def __init__(self, cluster):
        self.cluster, self.client = cluster, cluster.client

    async def node(self, name, labels=None, images=(), **capacity):
        meta = {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}}
        status = {"capacity": {"cpu": "4", "memory": "4Gi", "pods": "110", **capacity}, "images": list(images)}
        await self.client.create(NODES, {"metadata": meta, "status": status})
        await self.client.patch(NODES, Key("", name), {"spec": {"taints": None}})
        await self.cluster.settle()

    async def pod(self, name, labels=None, requests=None, image="app", **spec):
        """Returns its node, or ""."""
        containers = [{"name": "main", "image": image, "resources": {"requests": requests}}]
        meta = {"name": name, "namespace": "default", "labels": labels}
        await self.client.create(PODS, {"metadata": meta, "spec": {"containers": containers, **spec}})
        return await self.node_of(name)

    async def get(self, name):
        await self.cluster.settle()
        return await self.client.get(PODS, Key("default", name))

    async def node_of(self, name):
        return node_name_of(await self.get(name))

    async def complaint(self, name):
        return condition_of(await self.get(name), "PodScheduled")["message"]

    async def failures(self, name):
        await self.cluster.settle()
        events = await self.client.list(EVENTS, fields=f"involvedObject.name={name},reason=FailedScheduling")
        return sum(event["count"] for event in events)

    async def remove(self, name):
        await self.client.delete(PODS, Key("default", name), grace=0)
        await self.cluster.settle()

    async def favourites(self, **pod):
        """Where the same pod goes in eight tries. A tie is broken by chance."""
        found = set()
        for _ in range(8):
            found.add(await self.pod("probe", **pod))
            await self.remove("probe")
        return found


@pytest.fixture
def configuration_file(tmp_path):
    def write(**content):
        (path := tmp_path / "scheduler.yaml").write_text(yaml.safe_dump(HEAD | content))
        return path

    return write


@pytest.fixture
def start_scene(start_cluster, configuration_file):
    async def start(*profiles, controllers=()):
        path = configuration_file(profiles=list(profiles))
        return Scene(await start_cluster(nodes=0, controllers=("serviceaccount", *controllers), scheduler_config=path))

    return start


@pytest.fixture
async def scene(start_scene):
    return await start_scene()
