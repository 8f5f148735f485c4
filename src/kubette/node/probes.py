"""Startup, liveness and readiness probes of one running container."""

import asyncio
from collections.abc import Callable
from functools import partial

from kubette.api.objects import Object, reference_to
from kubette.base.clock import Instant, Renewal
from kubette.node.downward import Placement
from kubette.node.environment import expand
from kubette.node.host import Errored, Purpose
from kubette.node.lifecycle import Slot, container_statuses
from kubette.node.parts import Parts

# A server rarely listens in the instant that it starts, and should not lose a whole period for that.
_SECOND_LOOK = 1


def aimed(handler: Object, container: Object, address: str) -> Object:
    """The probe or hook with its host filled in, and its port as a number where the container has that name."""
    ports = {port.get("name"): port["containerPort"] for port in container.get("ports") or ()}
    for kind in ("httpGet", "tcpSocket", "grpc"):
        if target := handler.get(kind):
            port = ports.get(target["port"], target["port"])
            return {kind: target | {"host": target.get("host") or address, "port": port}}
    return handler


def _expanded(probe: Object, container: Object) -> Object:
    """A probe's command knows only the variables whose values stand in the spec."""
    if "exec" not in probe:
        return probe
    variables = {variable["name"]: variable.get("value", "") for variable in container.get("env") or ()}
    return {"exec": {"command": [expand(word, variables) for word in probe["exec"].get("command") or ()]}}


class Probes:
    def __init__(self, parts: Parts, placement: Placement, slot: Slot, changed: Callable[[], None]) -> None:
        assert slot.current is not None
        self._parts, self._slot, self._changed = parts, slot, changed
        # Events need no more of the pod than this.
        self._pod = (reference := reference_to(placement.pod)) | {"metadata": reference}
        self._address = placement.address
        self._id, self._since = slot.current.id, slot.current.started_at or 0
        # What was reported of this very run before the agent restarted holds until a probe says otherwise.
        reported = container_statuses(placement.pod.get("status") or {})
        known = next((entry for entry in reported if entry.get("containerID", "").endswith(self._id)), {})
        self._tasks: dict[Purpose, asyncio.Task[None]] = {}
        self._paused: dict[Purpose, Instant] = {}
        """Those that could only pass again, with the time at which each last ran."""
        self._passing = bool(known.get("ready"))
        self.started = "startupProbe" not in slot.spec or bool(known.get("started"))
        self.failed: Purpose | None = None
        """The probe that has condemned the container."""
        self._begin(*(("liveness", "readiness") if self.started else ("startup",)))

    @property
    def has_probes(self) -> bool:
        return bool(self._tasks or self._paused)

    def ready_from(self) -> Instant | None:
        if not self.started:
            return None
        if "readinessProbe" in self._slot.spec:
            return 0 if self._passing else None
        return self._parts.host.ready_from(self._id)

    def stop(self, *purposes: Purpose) -> None:
        """All of them, if none is named."""
        for purpose in purposes or (*self._tasks, *self._paused):
            self._paused.pop(purpose, None)
            if task := self._tasks.get(purpose):
                task.cancel()

    def resume(self) -> None:
        """Paused ones go on at the time at which they would have been due."""
        paused, self._paused, now = self._paused, {}, self._parts.clock.now()
        for purpose, ran_at in paused.items():
            period = self._slot.spec[f"{purpose}Probe"].get("periodSeconds", 10)
            self._keep(purpose, now + period - (now - ran_at) % period, True)

    def _begin(self, *purposes: Purpose) -> None:
        for purpose in purposes:
            if probe := self._slot.spec.get(f"{purpose}Probe"):
                self._keep(purpose, self._since + probe.get("initialDelaySeconds", 0), None)

    def _keep(self, purpose: Purpose, due: Instant, last: bool | None) -> None:
        self._tasks[purpose] = self._parts.keep(partial(self._repeat, purpose, due, last), f"{purpose} probes")

    async def _repeat(self, purpose: Purpose, due: Instant, last: bool | None) -> None:
        clock, probe = self._parts.clock, self._slot.spec[f"{purpose}Probe"]
        handler = aimed(_expanded(probe, self._slot.spec), self._slot.spec, self._address)
        due, run, period = max(clock.now(), due), 0, probe.get("periodSeconds", 10)
        while True:
            if due > clock.now():
                await clock.sleep_until(due)
            problem = await self._parts.host.perform(self._id, purpose, handler, probe.get("timeoutSeconds", 1))
            if isinstance(problem, Errored):
                message = f"{purpose.title()} probe errored and resulted in unknown state: {problem}"
                self._parts.events.warning(self._pod, "Unhealthy", message, self._slot.field_path)
                due = max(due + period, clock.now())
                continue
            if not (passed := problem is None):
                message = f"{purpose.title()} probe failed: {problem}"
                self._parts.events.warning(self._pod, "Unhealthy", message, self._slot.field_path)
            hasty = purpose == "readiness" and last is None and not passed
            last, run = passed, run + 1 if passed == last else 1
            threshold = probe.get("successThreshold", 1) if passed else probe.get("failureThreshold", 3)
            if run >= threshold and self._conclude(purpose, passed):
                return
            if passed and run >= threshold and self._parts.host.is_scripted:
                del self._tasks[purpose]
                self._paused[purpose] = due
                return
            due = max(due + (_SECOND_LOOK if hasty else period), clock.now())
            if passed and run >= threshold:
                # After skipped turns, the next is a whole period away.
                due = Renewal.at(due if due > clock.now() else due + period, period)

    def _conclude(self, purpose: Purpose, passed: bool) -> bool:
        """Returns whether the probe has done its job."""
        if purpose == "readiness":
            if self._passing != passed:
                self._passing = passed
                self._changed()
            return False
        if not passed:
            self.failed = purpose
        elif purpose == "startup":
            self.started = True
            self._begin("liveness", "readiness")
        else:
            return False
        self._changed()
        return True
