"""A CRI server on a named pipe that runs nothing, for machines without containerd.

    python -m tests.windows.stand_in PIPE JOURNAL

It appends to the journal, as lines of JSON, what it is asked to make or change.
"""

import asyncio
import json
import secrets
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from kubette.node.images import parse_reference
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import api
from kubette.rpc.pipes import pipe_path
from kubette.rpc.server import Server

NANOCORES, WORKING_SET = 250_000_000, 20 << 20
_RECORDED = ("RunPodSandbox", "CreateContainer", "UpdateContainerResources", "StopPodSandbox")
_SHARED = ("id", "metadata", "state", "created_at", "labels", "annotations")


def read_journal(path, call):
    """The requests of one kind, each joined with its reply."""
    entries = map(json.loads, path.read_text().split("\n")[:-1])
    return [entry for entry in entries if entry["call"] == call]


def affinity_asked(path, container_id):
    """The last that was asked for, as pairs of mask and group."""
    made = [each["config"] for each in read_journal(path, "CreateContainer") if each["container_id"] == container_id]
    changed = [each for each in read_journal(path, "UpdateContainerResources") if each["container_id"] == container_id]
    resources = changed[-1]["windows"] if changed else made[0]["windows"]["resources"]
    return [(each["cpu_mask"], each["cpu_group"]) for each in resources["affinity_cpus"]]


def _made(config, state):
    named = {field: config[field] for field in ("metadata", "labels", "annotations")}
    return {**named, "id": secrets.token_hex(32), "state": state, "created_at": time.time_ns()}


def _listed(things, request, *more):
    wanted = (request["filter"] or {}).get("label_selector", {}).items()
    chosen = (each for each in things.values() if wanted <= each["labels"].items())
    return [{field: each[field] for field in (*_SHARED, *more)} for each in chosen]


def _find(things, key):
    if key not in things:
        raise RpcError("NOT_FOUND", f"there is no {key}")
    return things[key]


class StandIn:
    """Each method with a capital is a call of CRI."""

    def __init__(self):
        self.sandboxes, self.containers, self.images = {}, {}, {}

    def Version(self, _):
        return {"runtime_name": "stand-in", "runtime_version": "1.0"}

    def Status(self, _):
        return {"status": {"conditions": [{"type": kind, "status": True} for kind in ("RuntimeReady", "NetworkReady")]}}

    def UpdateRuntimeConfig(self, _):
        pass

    def PullImage(self, request):
        image = {"id": f"sha256:{secrets.token_hex(32)}", "repo_tags": [name := request["image"]["image"]]}
        return {"image_ref": self.images.setdefault(name, image | {"username": "ContainerUser"})["id"]}

    def ImageStatus(self, request):
        name = request["image"]["image"]
        name = name if name.startswith("sha256:") else str(parse_reference(name))
        return {
            "image": next((each for each in self.images.values() if name in (each["id"], *each["repo_tags"])), None)
        }

    def ListImages(self, _):
        return {"images": list(self.images.values())}

    def RunPodSandbox(self, request):
        sandbox = _made(request["config"], "SANDBOX_READY") | {"network": {"ip": f"192.0.2.{len(self.sandboxes) + 2}"}}
        self.sandboxes[sandbox["id"]] = sandbox
        return {"pod_sandbox_id": sandbox["id"]}

    def PodSandboxStatus(self, request):
        return {"status": _find(self.sandboxes, request["pod_sandbox_id"])}

    def ListPodSandbox(self, request):
        return {"items": _listed(self.sandboxes, request)}

    def _members(self, request):
        members = (key for key, each in self.containers.items() if each["pod_sandbox_id"] == request["pod_sandbox_id"])
        return [{"container_id": key} for key in members]

    def StopPodSandbox(self, request):
        _find(self.sandboxes, request["pod_sandbox_id"])["state"] = "SANDBOX_NOTREADY"
        for member in self._members(request):
            self.StopContainer(member)

    def RemovePodSandbox(self, request):
        self.sandboxes.pop(request["pod_sandbox_id"], None)
        for member in self._members(request):
            self.RemoveContainer(member)

    def CreateContainer(self, request):
        config = request["config"]
        if config["linux"] or not config["windows"]:
            raise RpcError("INVALID_ARGUMENT", "this is not a container for Windows")
        if missing := [each["host_path"] for each in config["mounts"] if not Path(each["host_path"]).exists()]:
            raise RpcError("INVALID_ARGUMENT", f"there is nothing to mount at {missing}")
        container = _made(config, "CONTAINER_CREATED") | {
            "pod_sandbox_id": request["pod_sandbox_id"],
            "image_ref": config["image"]["image"],
            "log_path": str(Path(request["sandbox_config"]["log_directory"], config["log_path"])),
        }
        self.containers[container["id"]] = container
        return {"container_id": container["id"]}

    def StartContainer(self, request):
        container = _find(self.containers, request["container_id"])
        container |= {"state": "CONTAINER_RUNNING", "started_at": time.time_ns()}
        Path(container["log_path"]).write_bytes(f"{datetime.now(UTC).isoformat()} stdout F started\n".encode())

    def UpdateContainerResources(self, request):
        _find(self.containers, request["container_id"])

    def StopContainer(self, request):
        container = _find(self.containers, request["container_id"])
        container |= {"state": "CONTAINER_EXITED", "finished_at": time.time_ns(), "reason": "Completed"}

    def RemoveContainer(self, request):
        self.containers.pop(request["container_id"], None)

    def ContainerStatus(self, request):
        container = _find(self.containers, request["container_id"])
        return {"status": {field: value for field, value in container.items() if field != "pod_sandbox_id"}}

    def ListContainers(self, request):
        return {"containers": _listed(self.containers, request, "pod_sandbox_id", "image_ref")}

    def ContainerStats(self, request):
        """It gives no rate, so the node must work that out."""
        now = time.time_ns()
        used = (now - _find(self.containers, request["container_id"]).get("started_at", now)) * NANOCORES // 10**9
        cpu = {"timestamp": now, "usage_core_nano_seconds": {"value": used}}
        return {"stats": {"cpu": cpu, "memory": {"timestamp": now, "working_set_bytes": {"value": WORKING_SET}}}}


async def serve(endpoint, journal):
    runtime = StandIn()

    def handler(call):
        async def answer(request):
            reply = getattr(runtime, call)(request) or {}
            if call in _RECORDED:
                with journal.open("a") as file:
                    file.write(json.dumps({"call": call, **request, **reply}) + "\n")
            return reply

        return answer

    handlers = {call: handler(call) for call in vars(StandIn) if call[0].isupper()}
    server = Server(api("cri"), handlers)
    (listener,) = await asyncio.get_running_loop().start_serving_pipe(server, pipe_path(endpoint))
    with closing(listener):
        journal.touch()
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], Path(sys.argv[2])))
