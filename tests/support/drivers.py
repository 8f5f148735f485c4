"""A CSI driver and a DRA driver, small and real: a node finds them by their sockets and calls them over gRPC."""

import asyncio
import contextlib
import json
import threading
from copy import copy

from kubette.rpc.errors import RpcError
from kubette.rpc.messages import api
from tests.support.rpc import serving_unix


class Driver:
    """It serves from a thread, and so outlives a kubette that is killed. A method's name is that of its call."""

    def __init__(self, name, kubelet_dir):
        self.name, self.directory = name, kubelet_dir
        self.calls, self.statuses, self.failing = [], [], set()

    def requests(self, method):
        """Those that succeeded."""
        return [request for name, request in list(self.calls) if name == method]

    def table(self):
        return api(self.TABLE)

    def _handler(self, method):
        async def handle(request):
            if method in self.failing:
                raise RpcError("INTERNAL", "out of order")
            reply = await asyncio.to_thread(getattr(self, method), request)
            self.calls.append((method, request))
            return reply or {}

        return handle

    async def _info(self, _):
        endpoint = f"/var/lib/kubelet/plugins/{self.name}.sock"
        return {"type": self.TYPE, "name": self.name, "endpoint": endpoint, "supported_versions": self.versions}

    async def _notify(self, status):
        self.statuses.append(status)
        return {}

    @contextlib.contextmanager
    def serving(self):
        stopping = threading.Event()

        async def serve():
            handlers = {method: self._handler(method) for method in self.table().methods if hasattr(self, method)}
            registration = {"GetInfo": self._info, "NotifyRegistrationStatus": self._notify}
            announced = self.directory / f"plugins_registry/{self.name}-reg.sock"
            async with (
                serving_unix(self.table(), handlers, self.directory / f"plugins/{self.name}.sock"),
                serving_unix(api("plugin_registration"), registration, announced),
            ):
                await asyncio.to_thread(stopping.wait)

        (thread := threading.Thread(target=asyncio.run, args=(serve(),))).start()
        try:
            yield self
        finally:
            stopping.set()
            thread.join()


class DirectoryDriver(Driver):
    """Each volume is a directory in /store. `run` runs a script in a privileged pod, which makes the mounts."""

    TABLE, TYPE, versions = "csi", "CSIPlugin", ("1.0.0",)

    def __init__(self, name, kubelet_dir, run):
        super().__init__(name, kubelet_dir)
        self._run = run

    def _shell(self, script, *arguments):
        if (done := self._run("sh", "-ec", script, "sh", *arguments)).returncode:
            raise RpcError("INTERNAL", done.stderr)

    def _mount(self, source, target, mode="rw"):
        script = 'grep -q " $2 " /proc/mounts || { mkdir -p $1 $2; mount --bind $1 $2; mount -o remount,bind,$3 $2; }'
        self._shell(script, source, target, mode)

    def _unmount(self, target):
        self._shell('! grep -q " $1 " /proc/mounts || umount $1', target)

    def NodeGetInfo(self, _):
        return {
            "node_id": "rack-7",
            "max_volumes_per_node": 5,
            "accessible_topology": {"segments": {f"{self.name}/rack": "7"}},
        }

    def NodeGetCapabilities(self, _):
        return {"capabilities": [{"rpc": {"type": "STAGE_UNSTAGE_VOLUME"}}]}

    def NodeStageVolume(self, request):
        self._mount(f"/store/{request['volume_id']}", request["staging_target_path"])

    def NodePublishVolume(self, request):
        source = request["staging_target_path"] or f"/store/{request['volume_id']}"
        self._mount(source, request["target_path"], "ro" if request["readonly"] else "rw")

    def NodeUnpublishVolume(self, request):
        self._unmount(request["target_path"])

    def NodeUnstageVolume(self, request):
        self._unmount(request["staging_target_path"])


class VariableDriver(Driver):
    """Gives a container the variable GPU_<device> for each device, by a CDI spec that it writes for the claim."""

    TABLE, TYPE = "dra", "DRAPlugin"

    def __init__(self, name, kubelet_dir, cdi_dir, read_claim, version="v1"):
        super().__init__(name, kubelet_dir)
        self._cdi_dir, self._read_claim, self._version = cdi_dir, read_claim, version
        self.versions = [f"{version}.DRAPlugin"]

    def table(self):
        table, service = copy(super().table()), f"k8s.io.kubelet.pkg.apis.dra.{self._version}.DRAPlugin"
        table.methods = {name: method._replace(service=service) for name, method in table.methods.items()}
        return table

    def NodePrepareResources(self, request):
        return {"claims": {claim["uid"]: self._prepare(claim) for claim in request["claims"]}}

    def _prepare(self, claim):
        results = self._read_claim(claim["name"])["status"]["allocation"]["devices"]["results"]
        edits = [{"name": each["device"], "containerEdits": {"env": [f"GPU_{each['device']}=1"]}} for each in results]
        spec = {"cdiVersion": "0.6.0", "kind": f"{self.name}/gpu", "devices": edits}
        (self._cdi_dir / f"{claim['uid']}.json").write_text(json.dumps(spec))
        devices = [
            {
                "request_names": [each["request"]],
                "pool_name": each["pool"],
                "device_name": each["device"],
                "cdi_device_ids": [f"{self.name}/gpu={each['device']}"],
            }
            for each in results
        ]
        return {"devices": devices}

    def NodeUnprepareResources(self, request):
        for claim in request["claims"]:
            (self._cdi_dir / f"{claim['uid']}.json").unlink(missing_ok=True)
        return {"claims": {claim["uid"]: {} for claim in request["claims"]}}
