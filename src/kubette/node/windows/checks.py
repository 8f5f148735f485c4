"""What a Windows node needs of its machine."""

import asyncio
from collections.abc import Iterator

from kubette.base.win32 import call, registry_value
from kubette.node.oci.checks import Finding
from kubette.node.windows.machine import Version, version
from kubette.rpc.errors import RpcError
from kubette.rpc.pipes import named_pipe, pipe_path

_SERVER_2019 = 17763
_SERVICES = {"vmcompute": "Host Compute Service", "hns": "Host Network Service"}
_DISABLED = 4
_PATIENCE_SECONDS = 10


def examine(endpoint: str) -> list[Finding]:
    return [judge_version(version()), _privileges(), _containers_feature(), *asyncio.run(_runtime(endpoint))]


def judge_version(found: Version) -> Finding:
    seen = f"{found.product}, {found}"
    if found.build < _SERVER_2019:
        remedy = f"use Windows Server 2019 (build {_SERVER_2019}) or later"
        return Finding("Windows", "failed", f"{seen} is too old for containerd", remedy)
    return Finding("Windows", "ok", seen)


def _privileges() -> Finding:
    if call("shell32", "IsUserAnAdmin", checked=False):
        return Finding("privileges", "ok", "an elevated Administrator")
    remedy = "start the terminal with `Run as administrator`"
    return Finding("privileges", "failed", "only an elevated Administrator may open containerd's pipe", remedy)


def _containers_feature() -> Finding:
    """The feature installs these services. They start on demand, so they need not be running."""
    for name, title in _SERVICES.items():
        start = registry_value(rf"SYSTEM\CurrentControlSet\Services\{name}", "Start")
        if start is None:
            remedy = "run `Install-WindowsFeature Containers` in PowerShell, and restart the machine"
            return Finding("Containers", "failed", f"the {title} is not installed", remedy)
        if start == _DISABLED:
            remedy = f"run `Set-Service {name} -StartupType Manual` in PowerShell"
            return Finding("Containers", "failed", f"the {title} is disabled", remedy)
    return Finding("Containers", "ok", f"the {' and the '.join(_SERVICES.values())} are installed")


async def _runtime(endpoint: str) -> list[Finding]:
    from kubette.rpc.channel import Channel
    from kubette.rpc.messages import api

    try:
        with Channel(api("cri"), named_pipe(pipe_path(endpoint))) as channel:
            # The call's own time-out does not cover the wait for a busy pipe.
            async with asyncio.timeout(_PATIENCE_SECONDS):
                said, status = await channel.call("Version", {}), await channel.call("Status", {})
    except ValueError as error:
        return [Finding("containerd", "failed", str(error), "choose another --cri-endpoint")]
    except (RpcError, TimeoutError) as error:
        remedy = "install containerd, run `containerd --register-service`, then `Start-Service containerd`"
        if isinstance(error, RpcError) and error.code == "UNIMPLEMENTED":
            remedy = "take `cri` out of disabled_plugins in containerd's config.toml, and restart it"
        return [Finding("containerd", "failed", f"{endpoint} does not answer: {str(error) or 'timed out'}", remedy)]
    name = f"{said['runtime_name']} {said['runtime_version']}"
    conditions = status["status"]["conditions"] if status["status"] else []
    return [Finding("containerd", "ok", f"{name} at {endpoint}"), *_network(conditions)]


def _network(conditions: list[dict[str, object]]) -> Iterator[Finding]:
    for condition in conditions:
        if condition.get("type") == "NetworkReady" and not condition.get("status"):
            remedy = "put a CNI plugin and its configuration, such as `nat`, where containerd's config.toml says"
            yield Finding("network", "limited", f"only HostProcess pods run: {condition.get('message', '')}", remedy)
