"""A small device plugin, which runs in a test's own loop or as a program in a pod.

python -m tests.support.device_plugin serve RESOURCE [CDI_KIND]   # a file /control/ID makes that device unhealthy
python -m tests.support.device_plugin ask METHOD REQUEST          # calls the pod resources API
"""

import asyncio
import contextlib
import json
import signal
import sys
from pathlib import Path

from kubette.rpc.channel import Channel, unix
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import api
from tests.support.rpc import serving_unix

KUBELET = Path("/var/lib/kubelet")


class DevicePlugin:
    """Its devices are /dev/zero under other names, and it prefers the last ones."""

    def __init__(self, resource, numa_nodes, cdi_kind="", note=lambda method, ids: None):
        """`numa_nodes` has that of each device by its id, or None."""
        self.resource, self.numa_nodes, self.cdi_kind, self.note = resource, numa_nodes, cdi_kind, note
        self.unhealthy, self.failing, self._changed = set(), set(), asyncio.Event()

    def set_unhealthy(self, ids):
        if ids != self.unhealthy:
            self.unhealthy = ids
            self._changed.set()

    def serving(self, socket):
        handlers = {
            "GetDevicePluginOptions": self._options,
            "ListAndWatch": self._watch,
            "GetPreferredAllocation": self._prefer,
            "Allocate": self._allocate,
            "PreStartContainer": self._prepare,
        }
        return serving_unix(api("device_plugin"), handlers, socket)

    async def register(self, socket, **changes):
        request = {"version": "v1beta1", "endpoint": socket.name, "resource_name": self.resource, **changes}
        with Channel(api("device_plugin"), unix(socket.with_name("kubelet.sock"))) as kubelet:
            await kubelet.call("Register", request, 60)

    def _called(self, method, ids):
        self.note(method, sorted(ids))
        if method in self.failing:
            raise RpcError("INTERNAL", "the device is on fire")

    async def _options(self, _):
        return {"pre_start_required": True, "get_preferred_allocation_available": True}

    async def _watch(self, _):
        while True:
            self._changed.clear()
            devices = [
                {
                    "ID": name,
                    "health": "Unhealthy" if name in self.unhealthy else "Healthy",
                    "topology": None if node is None else {"nodes": [{"ID": node}]},
                }
                for name, node in self.numa_nodes.items()
            ]
            yield {"devices": devices}
            await self._changed.wait()

    async def _prefer(self, request):
        (asked,) = request["container_requests"]
        ids = dict.fromkeys([*asked["must_include_deviceIDs"], *sorted(asked["available_deviceIDs"], reverse=True)])
        return {"container_responses": [{"deviceIDs": list(ids)[: asked["allocation_size"]]}]}

    async def _allocate(self, request):
        (asked,) = request["container_requests"]
        self._called("Allocate", ids := sorted(asked["devices_ids"]))
        answer = {
            "envs": {"WIDGETS": ",".join(ids)},
            "devices": [{"host_path": "/dev/zero", "container_path": f"/dev/{id}", "permissions": "rw"} for id in ids],
            "mounts": [
                {"host_path": str(KUBELET / "device-plugins/driver"), "container_path": "/driver", "read_only": True}
            ],
        }
        if self.cdi_kind:
            answer["cdi_devices"] = [{"name": f"{self.cdi_kind}={id}"} for id in ids]
            answer["annotations"] = {"cdi.k8s.io/widgets": f"{self.cdi_kind}=control"}
        return {"container_responses": [answer]}

    async def _prepare(self, request):
        self._called("PreStartContainer", request["devices_ids"])
        return {}


async def _serve(resource, cdi_kind=""):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    devices = dict.fromkeys(["w0", "w1", "w2", "w3"], 0)
    plugin = DevicePlugin(resource, devices, cdi_kind, lambda method, ids: print(method, *ids, flush=True))
    socket = KUBELET / "device-plugins/widgets.sock"
    socket.with_name("driver").write_text("driver 1.0\n")
    while True:
        async with plugin.serving(socket):
            with contextlib.suppress(RpcError):
                await plugin.register(socket)
                while socket.exists():  # A kubelet that starts removes it.
                    plugin.set_unhealthy({path.name for path in Path("/control").iterdir()})
                    await asyncio.sleep(0.1)
        await asyncio.sleep(0.1)


async def _ask(method, request):
    with Channel(api("pod_resources"), unix(KUBELET / "pod-resources/kubelet.sock")) as kubelet:
        try:
            print(json.dumps(await kubelet.call(method, json.loads(request), 60)))
        except RpcError as error:
            print(json.dumps({"error": error.message}))


def command(*words):
    return [sys.executable, "-m", "tests.support.device_plugin", *words]


def plugin_pod(image, resource, cdi_kind=""):
    """It borrows this machine's Python, and finds the node's directories where real plugins do."""
    root = str(Path(__file__).parents[2])
    python = {"/usr", "/lib", "/lib64", sys.prefix, sys.base_prefix, root}
    paths = dict.fromkeys(sorted(path for path in python if Path(path).exists()), True)
    paths |= {str(KUBELET / name): False for name in ("device-plugins", "pod-resources")}
    container = {
        "name": "plugin",
        "image": image,
        "command": command("serve", resource, cdi_kind),
        "workingDir": root,
        "volumeMounts": [
            {"name": "control", "mountPath": "/control"},
            *({"name": f"v{n}", "mountPath": path, "readOnly": paths[path]} for n, path in enumerate(paths)),
        ],
    }
    volumes = [{"name": f"v{n}", "hostPath": {"path": path, "type": "Directory"}} for n, path in enumerate(paths)]
    spec = {"containers": [container], "volumes": [{"name": "control", "emptyDir": {}}, *volumes]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plugin"}, "spec": spec}


if __name__ == "__main__":
    asyncio.run({"serve": _serve, "ask": _ask}[sys.argv[1]](*sys.argv[2:]))
