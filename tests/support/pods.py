"""Single pods, and what their nodes report of them."""

from kubette.api.conditions import condition_of
from kubette.api.ids import EVENTS, PODS
from kubette.api.objects import Key


def container(name="main", **fields):
    return {"name": name, "image": f"{name}:1", **fields}


def pod(*containers, name="pod", script=None, **spec):
    """Bound to node-0. `script` becomes its annotations."""
    annotations = {f"kubette.dev/{field}": str(value) for field, value in (script or {}).items()}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations},
        "spec": {"containers": list(containers) or [container()], "nodeName": "node-0", **spec},
    }


class PodView:
    def __init__(self, cluster, name="pod"):
        self._cluster, self.key = cluster, Key("default", name)
        self.obj = None

    async def after(self, seconds=0):
        await self._cluster.advance(seconds)
        self.obj = await self._cluster.client.find(PODS, self.key)
        return self

    async def delete(self, **options):
        await self._cluster.client.delete(PODS, self.key, **options)
        return await self.after()

    @property
    def status(self):
        return self.obj["status"]

    @property
    def phase(self):
        return self.status["phase"]

    @property
    def ready(self):
        return self.condition("Ready")["status"] == "True"

    def condition(self, kind):
        return condition_of(self.obj, kind)

    def __getitem__(self, name):
        fields = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
        return next(entry for field in fields for entry in self.status.get(field, ()) if entry["name"] == name)

    def state(self, name="main"):
        """The reason, or "running"."""
        [(kind, details)] = self[name]["state"].items()
        return details.get("reason", kind)

    async def events(self, reason):
        events = await self._cluster.client.list(EVENTS, "default", fields=f"involvedObject.name={self.key.name}")
        return [event["message"] for event in events if event["reason"] == reason]


async def run_pod(cluster, *containers, name="pod", **settings):
    await cluster.client.create(PODS, pod(*containers, name=name, **settings))
    return await PodView(cluster, name).after()
