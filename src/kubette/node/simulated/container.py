"""One simulated container."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from fnmatch import fnmatchcase

from kubette.api.dialer import LogOptions
from kubette.api.objects import Object
from kubette.api.timestamps import format_micro_time
from kubette.base.clock import Clock, Instant, Timer
from kubette.node.runtime import ContainerConfig, ContainerStats, ContainerStatus, ExecResult
from kubette.node.simulated.scripts import Behaviour

TERMINATED, KILLED = 143, 137


class SimulatedContainer:
    def __init__(
        self,
        clock: Clock,
        config: ContainerConfig,
        status: ContainerStatus,
        attempt: int,
        behaviour: Behaviour,
        script: Callable[["SimulatedContainer"], Behaviour],
        exited: Callable[[ContainerStatus], None],
    ) -> None:
        self._clock, self._script, self._exited = clock, script, exited
        self.config, self.status, self.attempt = config, status, attempt
        self._behaviour = self.at_start = behaviour
        self._timer: Timer | None = None
        self._ended: asyncio.Event | None = None
        self._stats: ContainerStats | None = None

    @property
    def behaviour(self) -> Behaviour:
        # An annotation that was spoilt after the start changes nothing.
        with suppress(ValueError):
            self._behaviour = self._script(self)
        return self._behaviour

    @property
    def warm_at(self) -> Instant:
        return (self.status.started_at or 0) + self.behaviour.ready_after

    async def start(self) -> None:
        behaviour = self.at_start
        if behaviour.start_after:
            await self._clock.sleep(behaviour.start_after)
        self.status = self.status._replace(state="running", started_at=self._clock.now())
        self.go_on(behaviour)

    def go_on(self, behaviour: Behaviour) -> None:
        """Log and end as the script said when it started."""
        self.at_start = behaviour
        if self.status.state == "running" and behaviour.after is not None and behaviour.after < math.inf:
            code, reason = (KILLED, "OOMKilled") if behaviour.oom else (behaviour.exit_code or 0, "")
            end = (self.status.started_at or 0) + behaviour.after
            self._timer = self._clock.call_at(end, lambda: self.exit(code, reason, behaviour.message))

    async def stop(self, grace: float) -> None:
        if self.status.state == "running" and (needed := self.behaviour.stop_after):
            await self._clock.sleep(min(needed, grace))
            self.exit(TERMINATED if needed <= grace else KILLED)
        self.exit(TERMINATED)

    def exit(self, code: int, reason: str = "", message: str = "") -> None:
        if self.status.state == "exited":
            return
        self.halt()
        self.status = self.status._replace(
            state="exited",
            finished_at=self._clock.now(),
            exit_code=code,
            reason=reason or ("Error" if code else "Completed"),
            message=message,
        )
        if self._ended:
            self._ended.set()
        self._exited(self.status)

    def halt(self) -> None:
        """Leave no timer behind."""
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def reply(self, command: list[str]) -> ExecResult | None:
        line = " ".join(command)
        replies = self.behaviour.exec.items()
        return next((reply for pattern, reply in replies if pattern == line or fnmatchcase(line, pattern)), None)

    def problem(self, purpose: str, handler: Object) -> str | None:
        """The outcome of a probe or hook."""
        if "exec" in handler and (reply := self.reply(handler["exec"].get("command") or [])):
            return (reply.stdout + reply.stderr).decode() if reply.exit_code else None
        behaviour, warm = self.behaviour, self._clock.now() >= self.warm_at
        passes = {
            "readiness": behaviour.ready and warm,
            "startup": behaviour.healthy and warm,
            "liveness": behaviour.healthy,
        }
        if passes.get(purpose, True):
            return None
        return "HTTP probe failed with statuscode: 503" if "httpGet" in handler else "as its script says"

    def stats(self) -> ContainerStats:
        now, behaviour = self._clock.now(), self.behaviour
        last = self._stats or ContainerStats(self.status.created_at, 0, 0)
        used = last.cpu_nanoseconds + int((now - last.at) * behaviour.cpu)
        self._stats = ContainerStats(now, used, behaviour.memory, behaviour.cpu, processes=1)
        return self._stats

    async def logs(self, options: LogOptions) -> AsyncGenerator[bytes, None]:
        """All that it prints, it prints as it starts."""
        at, logs = self.status.started_at or 0, "" if self.status.started_at is None else self.at_start.logs
        is_wanted = logs and (options.since is None or options.since <= at)
        lines = [f"{line}\n" for line in logs.removesuffix("\n").split("\n")] if is_wanted else []
        if options.tail_lines is not None:
            lines = lines[max(0, len(lines) - options.tail_lines) :]
        stamp = f"{format_micro_time(at)[:-1]}000Z " if options.timestamps else ""
        if text := "".join(stamp + line for line in lines).encode()[: options.limit_bytes]:
            yield text
        if options.follow and self.status.state != "exited" and len(text) != options.limit_bytes:
            self._ended = self._ended or asyncio.Event()
            await self._ended.wait()
