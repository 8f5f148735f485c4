"""A pod's status as a kubelet words it."""

from collections.abc import Sequence
from typing import NamedTuple

from kubette.api.conditions import find_condition, remove_condition, set_condition
from kubette.api.objects import Object, dig, name_of, namespace_of, put, uid_of
from kubette.api.timestamps import format_time
from kubette.base.clock import Instant
from kubette.node.lifecycle import (
    Slot,
    Waiting,
    back_off,
    final_phase,
    restart_at,
    streak,
    uninitialized,
    will_restart,
)
from kubette.node.runtime import ContainerStatus

RECURSIVE_ANNOTATION = "kubette.dev/recursive-read-only"
_OWN_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
_NEVER_RAN = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
    "startedAt": None,
    "finishedAt": None,
}


class Facts(NamedTuple):
    """What the node knows of a pod."""

    slots: Sequence[Slot]
    runtime: str
    host_ip: str
    started: Instant
    has_sandbox: bool = False
    ips: Sequence[str] = ()
    ending: bool = False
    """No container will start any more."""
    ended: bool = False
    failure: Waiting | None = None
    """Why the node ended the pod."""
    disrupted: bool = False
    """Whether that was no fault of the pod's."""
    other_host_ips: Sequence[str] = ()
    resize_pending: Waiting | None = None
    resize_in_progress: Waiting | None = None


def described(pod: Object) -> str:
    return f"{name_of(pod)}_{namespace_of(pod)}({uid_of(pod)})"


def rejected_status(pod: Object, refusal: Waiting, now: Instant) -> Object:
    status = {"phase": "Failed", "reason": refusal.reason, "message": f"Pod was rejected: {refusal.message}"}
    put(status, "qosClass", dig(pod, "status", "qosClass"))
    put(status, "observedGeneration", pod["metadata"].get("generation"))
    return status | {"startTime": format_time(now)}


def pod_status(pod: Object, facts: Facts, now: Instant) -> Object:
    """What others have put in the status stays."""
    status = dict(pod.get("status") or {})
    status.pop("nominatedNodeName", None)
    status["phase"] = _phase(status.get("phase", ""), facts)
    if facts.ended and facts.failure:
        status["reason"], status["message"] = facts.failure
    elif not facts.ended:
        # Such as the NodeLost that a partition leaves.
        status.pop("reason", None)
        status.pop("message", None)
    put(status, "observedGeneration", pod["metadata"].get("generation"))
    host_ips = [{"ip": ip} for ip in (facts.host_ip, *facts.other_host_ips)]
    status |= {"hostIP": facts.host_ip, "hostIPs": host_ips, "startTime": format_time(facts.started)}
    if facts.ips:
        status |= {"podIP": facts.ips[0], "podIPs": [{"ip": ip} for ip in facts.ips]}

    def entries(*roles: str) -> list[Object]:
        return [_container_status(pod, slot, facts, now) for slot in facts.slots if slot.role in roles]

    put(status, "initContainerStatuses", entries("init", "sidecar"))
    put(status, "containerStatuses", sorted(entries("main"), key=lambda entry: entry["name"]))
    put(status, "ephemeralContainerStatuses", entries("ephemeral"))
    _set_conditions(status, pod, facts, now)
    return status


def _phase(reported: str, facts: Facts) -> str:
    if reported in ("Succeeded", "Failed"):
        return reported
    if facts.ended:
        return "Failed" if facts.failure else final_phase(facts.slots)
    return "Running" if all(slot.current for slot in facts.slots if slot.role == "main") else "Pending"


def _awaited(facts: Facts) -> list[Slot]:
    """A pod that has once been initialized stays so."""
    return [] if any(slot.current for slot in facts.slots if slot.role == "main") else uninitialized(facts.slots)


def _set_conditions(status: Object, pod: Object, facts: Facts, now: Instant) -> None:
    common: Object = {"lastProbeTime": None}
    put(common, "observedGeneration", pod["metadata"].get("generation"))

    def report(kind: str, problem: Waiting | None, reason: str = "") -> None:
        set_condition(status, kind, problem is None, now, *(problem or (reason, "")), **common)

    def naming(reason: str, state: str, slots: Sequence[Slot]) -> Waiting | None:
        names = " ".join(slot.name for slot in slots)
        return Waiting(reason, f"containers with {state} status: [{names}]") if slots else None

    unready = [slot for slot in facts.slots if slot.serves and not slot.ready]
    over = {"Succeeded": Waiting("PodCompleted"), "Failed": Waiting("PodFailed")}.get(status["phase"])
    not_ready = over or naming("ContainersNotReady", "unready", unready)
    report("PodReadyToStartContainers", None if facts.has_sandbox else Waiting(""))
    completed = "PodCompleted" if status["phase"] == "Succeeded" else ""
    report("Initialized", naming("ContainersNotInitialized", "incomplete", _awaited(facts)), completed)
    report("Ready", not_ready or _closed_gates(pod, status))
    report("ContainersReady", not_ready)
    report("PodScheduled", None)
    if facts.disrupted and facts.failure:
        set_condition(status, "DisruptionTarget", True, now, "TerminationByKubelet", facts.failure.message, **common)
    for kind, why in (("PodResizePending", facts.resize_pending), ("PodResizeInProgress", facts.resize_in_progress)):
        if why and not facts.ending:
            set_condition(status, kind, True, now, *why, **common)
        else:
            remove_condition(status, kind)
    order = {kind: place for place, kind in enumerate(_OWN_CONDITIONS)}
    status["conditions"] = sorted(status["conditions"], key=lambda condition: order.get(condition["type"], -1))


def _closed_gates(pod: Object, status: Object) -> Waiting | None:
    complaints = []
    for kind in (gate["conditionType"] for gate in pod["spec"].get("readinessGates") or ()):
        if (condition := find_condition(status, kind)) is None:
            complaints.append(f'corresponding condition of pod readiness gate "{kind}" does not exist.')
        elif (state := condition.get("status")) != "True":
            complaints.append(f'the status of pod readiness gate "{kind}" is not "True", but {state}')
    return Waiting("ReadinessGatesNotReady", ", ".join(complaints)) if complaints else None


def _container_status(pod: Object, slot: Slot, facts: Facts, now: Instant) -> Object:
    run, last = slot.current, slot.previous
    state: Object
    if run is None and facts.ended and (slot.role != "main" or not _awaited(facts)):
        state = {"terminated": _NEVER_RAN}
    elif waiting := _waiting(pod, slot, facts, now):
        state, last = {"waiting": {field: text for field, text in waiting._asdict().items() if text}}, run
    else:
        assert run is not None
        state = _state(run, facts.runtime)
    entry = {
        "name": slot.name,
        "state": state,
        "lastState": _state(last, facts.runtime) if last else {},
        "ready": slot.exit_code == 0 if slot.role == "init" else slot.ready,
        "restartCount": run.attempt if run else 0,
        "image": run.image if run else slot.spec["image"],
        "imageID": run.image_id if run else "",
    }
    if run:
        entry["containerID"] = f"{facts.runtime}://{run.id}"
    if slot.role != "ephemeral":
        entry["started"] = slot.started
        if run:
            entry["resources"] = slot.resources if slot.in_force is None else slot.in_force
            put(entry, "allocatedResources", slot.resources.get("requests"))
    if run and run.user:
        entry["user"] = {"linux": {"uid": run.user.uid, "gid": run.user.gid, "supplementalGroups": [*run.user.groups]}}
    put(entry, "volumeMounts", [_mount_status(mount, run) for mount in slot.spec.get("volumeMounts") or ()])
    return entry


def _waiting(pod: Object, slot: Slot, facts: Facts, now: Instant) -> Waiting | None:
    if slot.current is None:
        return slot.waiting or Waiting("PodInitializing" if pod["spec"].get("initContainers") else "ContainerCreating")
    if facts.ending or not will_restart(pod, slot):
        return None
    if now < restart_at(slot):
        minutes, seconds = divmod(back_off(streak(slot)), 60)
        delay = f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
        message = f"back-off {delay} restarting failed container={slot.name} pod={described(pod)}"
        return Waiting("CrashLoopBackOff", message)
    # The API would hold a container to an end that its restart policy makes final.
    return slot.waiting or (Waiting("ContainerCreating") if slot.replaced else None)


def _state(run: ContainerStatus, runtime: str) -> Object:
    started = format_time(run.started_at or 0)
    if run.state == "running":
        return {"running": {"startedAt": started}}
    ended = {"exitCode": run.exit_code, "startedAt": started, "finishedAt": format_time(run.finished_at or 0)}
    put(ended, "reason", run.reason)
    put(ended, "message", run.message)
    return {"terminated": ended | {"containerID": f"{runtime}://{run.id}"}}


def _mount_status(mount: Object, run: ContainerStatus | None) -> Object:
    mode = mount.get("recursiveReadOnly")
    recursive = mode == "Enabled" or (mode == "IfPossible" and run and RECURSIVE_ANNOTATION in run.annotations)
    read_only = (
        {"readOnly": True, "recursiveReadOnly": "Enabled" if recursive else "Disabled"} if mount.get("readOnly") else {}
    )
    return {"name": mount["name"], "mountPath": mount["mountPath"], **read_only}
