"""The connection to the runtime."""

import json
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from kubette.base.errors import UserError
from kubette.node.cri import USUAL_ENDPOINT
from kubette.node.runtime import NotFound, RuntimeFailure
from kubette.rpc.channel import Channel, Dial, unix
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Message, api
from kubette.rpc.pipes import named_pipe, pipe_path

_CONDITIONS = {"RuntimeReady": "container runtime not ready", "NetworkReady": "container runtime network not ready"}


class Unanswered(RuntimeFailure):
    """The call may have taken effect, or may yet."""


class TimedOut(Unanswered):
    pass


def dial_of(endpoint: str) -> Dial:
    if endpoint.startswith("npipe:"):
        try:
            return named_pipe(pipe_path(endpoint))
        except ValueError as error:
            raise UserError(f"--cri-endpoint {error}") from None
    scheme, _, path = endpoint.rpartition("://")
    if scheme in ("", "unix") and path.startswith("/") and sys.platform != "win32":
        return unix(path)
    raise UserError(f"--cri-endpoint {endpoint} is not a socket such as {USUAL_ENDPOINT}")


class Link:
    def __init__(self, dial: Dial, timeout: float) -> None:
        self._channel, self.timeout = Channel(api("cri"), dial), timeout

    async def call(self, name: str, request: Message, longer: float | None = 0) -> Message:
        """`longer` is added to the time-out. With None there is none."""
        try:
            return await self._channel.call(name, request, None if longer is None else self.timeout + longer)
        except RpcError as error:
            if error.code == "NOT_FOUND":
                raise NotFound(error.message) from None
            if error.code == "DEADLINE_EXCEEDED":
                raise TimedOut(str(error)) from None
            if error.code in ("UNAVAILABLE", "CANCELLED"):
                raise Unanswered(str(error)) from None
            raise RuntimeFailure(error.message if error.code == "UNKNOWN" else str(error)) from None

    async def end(self, name: str, request: Message, longer: float = 0) -> None:
        """A call that stops or removes something, which may be gone already."""
        with suppress(NotFound):
            await self.call(name, request, longer)

    async def trouble(self) -> str:
        """Why the runtime, by its own account, cannot run pods."""
        conditions = ((await self.call("Status", {}))["status"] or {}).get("conditions", ())
        return ", ".join(
            f"{_CONDITIONS[each['type']]}: {each['type']}=false reason:{each['reason']} message:{each['message']}"
            for each in conditions
            if each["type"] in _CONDITIONS and not each["status"]
        )

    def close(self) -> None:
        self._channel.close()


class About(NamedTuple):
    """What a runtime says of itself."""

    name: str
    version: str
    handlers: dict[str, dict[str, bool]]
    strict_groups: bool
    config: dict[str, Any]
    """containerd's own. It is no part of CRI, and so may be empty."""

    @classmethod
    async def of(cls, link: Link) -> "About":
        version, status = await link.call("Version", {}), await link.call("Status", {"verbose": True})
        handlers = {
            each["name"]: {
                "recursiveReadOnlyMounts": (each["features"] or {}).get("recursive_read_only_mounts", False),
                "userNamespaces": False,
            }
            for each in status["runtime_handlers"]
        }
        strict = (status["features"] or {}).get("supplemental_groups_policy", False)
        config = json.loads(status["info"].get("config", "{}"))
        return cls(version["runtime_name"], version["runtime_version"], handlers, strict, config)

    @property
    def has_cdi(self) -> bool:
        """CRI does not tell. containerd 1.6 has no such setting, and 1.7 has it off by default."""
        return bool(self.config.get("enableCDI", not self.version.removeprefix("v").startswith("1.6.")))

    @property
    def uses_systemd(self) -> bool:
        """Whether systemd makes its cgroups."""
        section = self.config.get("containerd") or {}
        default = (section.get("runtimes") or {}).get(section.get("defaultRuntimeName")) or {}
        return bool((default.get("options") or {}).get("SystemdCgroup"))
