"""The columns of `kubectl get pods`."""

from typing import NamedTuple

from kubette.api.conditions import condition_of, is_true
from kubette.api.objects import Object, dig, is_terminating
from kubette.base.clock import Instant
from kubette.registry.columns import AGE, NAME, Column, age, column, field_column
from kubette.rules.containers import is_sidecar
from kubette.rules.pods import is_finished


class _Summary(NamedTuple):
    ready: int
    state: str
    counted: list[Object]
    """The statuses of the containers whose restarts are shown."""


def _summary(pod: Object) -> _Summary:
    status, ready, held_up = pod["status"], 0, ""
    sidecars = _sidecar_names(pod)
    state = status.get("reason") or status.get("phase", "")
    if dig(condition_of(pod, "PodScheduled"), "reason") == "SchedulingGated":
        state = "SchedulingGated"
    reached = []
    for index, init in enumerate(status.get("initContainerStatuses", ())):
        reached.append(init)
        if dig(init, "state", "terminated", "exitCode") == 0:
            continue
        if init["name"] in sidecars and init.get("started"):
            ready += init["ready"]
            continue
        why = _why_not_running(init)
        held_up = why if why not in ("", "PodInitializing") else f"{index}/{len(pod['spec'].get('initContainers', ()))}"
        state = f"Init:{held_up}"
        break
    if held_up and not is_true(pod, "Initialized"):
        return _Summary(ready, state, reached)
    main = status.get("containerStatuses", [])
    running = sum(each["ready"] and "running" in each["state"] and not _why_not_running(each) for each in main)
    state = next(filter(None, map(_why_not_running, main)), state)
    if state == "Completed" and running:
        state = "Running" if is_true(pod, "Ready") else "NotReady"
    return _Summary(ready + running, state, [each for each in reached if each["name"] in sidecars] + main)


def _sidecar_names(pod: Object) -> list[str]:
    return [container["name"] for container in pod["spec"].get("initContainers", ()) if is_sidecar(container)]


def _why_not_running(container_status: Object) -> str:
    why: str = dig(container_status, "state", "waiting", "reason", default="")
    if why or (end := dig(container_status, "state", "terminated")) is None:
        return why
    return end.get("reason") or (f"Signal:{end['signal']}" if "signal" in end else f"ExitCode:{end['exitCode']}")


def _ready(pod: Object) -> str:
    return f"{_summary(pod).ready}/{len(pod['spec']['containers']) + len(_sidecar_names(pod))}"


def _status(pod: Object) -> str:
    if is_terminating(pod) and pod["status"].get("reason") == "NodeLost":
        return "Unknown"
    if is_terminating(pod) and not is_finished(pod):
        return "Terminating"
    return _summary(pod).state


def _restarts(pod: Object, now: Instant) -> str:
    counted = _summary(pod).counted
    count = sum(each["restartCount"] for each in counted)
    last = max((dig(each, "lastState", "terminated", "finishedAt", default="") for each in counted), default="")
    return f"{count} ({age(last, now)} ago)" if count and last else str(count)


def _readiness_gates(pod: Object) -> str:
    gates = pod["spec"].get("readinessGates")
    return f"{sum(is_true(pod, gate['conditionType']) for gate in gates)}/{len(gates)}" if gates else "<none>"


COLUMNS = (
    NAME,
    column("Ready", _ready),
    column("Status", _status),
    Column("Restarts", _restarts),
    AGE,
    field_column("IP", "status.podIP", "<none>", wide=True),
    field_column("Node", "spec.nodeName", "<none>", wide=True),
    field_column("Nominated Node", "status.nominatedNodeName", "<none>", wide=True),
    column("Readiness Gates", _readiness_gates, wide=True),
)
