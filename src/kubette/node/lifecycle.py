"""What a pod needs next, decided from its spec and what its containers have done. Nothing here has effects."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from kubette.api.objects import Object, dig
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.node.runtime import ContainerStatus
from kubette.rules.containers import is_sidecar

Role: TypeAlias = Literal["init", "sidecar", "main", "ephemeral"]

SPEC_FIELDS: dict[Role, str] = {
    "init": "initContainers",
    "sidecar": "initContainers",
    "main": "containers",
    "ephemeral": "ephemeralContainers",
}
NEVER = math.inf
# Kept on each container, so that they outlive the agent.
STREAK_ANNOTATION = "kubette.dev/restart-streak"
IMAGE_ANNOTATION = "kubette.dev/image-in-spec"
RESOURCES_ANNOTATION = "kubette.dev/resources"

_FIRST_BACK_OFF, _LONGEST_BACK_OFF, _FORGIVEN_AFTER = 10, 300, 600


class Waiting(NamedTuple):
    reason: str
    message: str = ""


class Slot(NamedTuple):
    """One container of a pod's spec, with what is known of its runs."""

    spec: Object
    role: Role
    current: ContainerStatus | None = None
    previous: ContainerStatus | None = None
    here: bool = False
    """Whether `current` belongs to the pod's present sandbox."""
    started: bool = False
    ready: bool = False
    replaced: bool = False
    """Whether the agent stopped `current` in order to start another."""
    waiting: Waiting | None = None
    """Why the last attempt to start it failed."""
    in_force: Object | None = None
    """The resources that it has while it runs."""

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def resources(self) -> Object:
        """Those that it has been granted."""
        return dict(self.spec.get("resources") or {})

    @property
    def running(self) -> bool:
        return self.current is not None and self.current.state == "running"

    @property
    def serves(self) -> bool:
        """Whether it has a say in the pod's readiness."""
        return self.role in ("main", "sidecar")

    @property
    def exit_code(self) -> int | None:
        return self.current.exit_code if self.current and self.current.state == "exited" else None

    @property
    def field_path(self) -> str:
        return f"spec.{SPEC_FIELDS[self.role]}{{{self.name}}}"


def containers_of(pod: Object) -> Iterator[tuple[Object, Role]]:
    """In the order that they start in."""
    spec = pod["spec"]
    for container in spec.get("initContainers") or ():
        yield container, "sidecar" if is_sidecar(container) else "init"
    for container in spec["containers"]:
        yield container, "main"
    for container in spec.get("ephemeralContainers") or ():
        yield container, "ephemeral"


def container_statuses(status: Object) -> list[Object]:
    fields = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
    return [entry for field in fields for entry in status.get(field) or ()]


def will_restart(pod: Object, slot: Slot) -> bool:
    policy = pod["spec"].get("restartPolicy", "Always")
    if slot.exit_code is None or slot.role == "ephemeral":
        return False
    if slot.replaced or slot.role == "sidecar" or (slot.role == "main" and policy == "Always"):
        return True
    return slot.exit_code != 0 and policy != "Never"


def is_outdated(slot: Slot) -> bool:
    """Whether the image in the spec has changed under a running container."""
    return bool(slot.current and slot.running and slot.current.annotations.get(IMAGE_ANNOTATION) != slot.spec["image"])


def restarts_to_resize(slot: Slot) -> bool:
    """Whether a resource has changed that the running container cannot follow, by its own account."""
    return slot.in_force is not None and any(
        dig(slot.in_force, kind, policy["resourceName"]) != dig(slot.resources, kind, policy["resourceName"])
        for policy in slot.spec.get("resizePolicy") or ()
        if policy.get("restartPolicy") == "RestartContainer"
        for kind in ("requests", "limits")
    )


def uninitialized(slots: Sequence[Slot]) -> list[Slot]:
    """The init containers and sidecars that the main containers still wait for. The first has its turn."""
    reached = max((index for index, slot in enumerate(slots) if slot.here and slot.role != "ephemeral"), default=0)
    return [
        slot
        for slot in slots[reached:]
        if (slot.role == "init" and not (slot.here and slot.exit_code == 0))
        or (slot.role == "sidecar" and not slot.started)
    ]


def has_run_its_course(pod: Object, slots: Sequence[Slot]) -> bool:
    """Whether no main container runs, and none ever will again."""
    if any(slot.role == "init" and slot.exit_code and not will_restart(pod, slot) for slot in slots):
        return True
    return all(slot.exit_code is not None and not will_restart(pod, slot) for slot in slots if slot.role == "main")


def final_phase(slots: Sequence[Slot]) -> str:
    return "Succeeded" if all(slot.exit_code == 0 for slot in slots if slot.role == "main") else "Failed"


def back_off(failures: int) -> int:
    """The seconds to wait after this many failures in a row."""
    return min(_FIRST_BACK_OFF << min(failures - 1, 10), _LONGEST_BACK_OFF) if failures else 0


def streak(slot: Slot) -> int:
    """How many restarts in a row led to the slot's last run. A long run wipes the slate."""
    run = slot.current
    if not (run and slot.here) or (run.finished_at or 0) - (run.started_at or run.created_at) > _FORGIVEN_AFTER:
        return 0
    return int(run.annotations.get(STREAK_ANNOTATION, 0))


def restart_at(slot: Slot) -> Instant:
    """The end of the crash loop's back-off. A first restart, and one with another image or size, do not wait."""
    run, delay = slot.current, back_off(streak(slot))
    if run and delay and run.annotations.get(IMAGE_ANNOTATION) == slot.spec["image"]:
        size = run.annotations.get(RESOURCES_ANNOTATION)
        return 0 if size and json.loads(size) != slot.resources else (run.finished_at or 0) + delay
    return 0


def to_start(pod: Object, slots: Sequence[Slot]) -> list[Slot]:
    """The containers that should run and do not, back-off aside."""
    pending = uninitialized(slots)
    turn = slots.index(pending[0]) if pending else len(slots)

    def is_due(index: int, slot: Slot) -> bool:
        if slot.role == "ephemeral":
            return slot.current is None
        if slot.role == "init":
            return index == turn and (not slot.here or will_restart(pod, slot))
        return index <= turn and (slot.current is None or will_restart(pod, slot))

    return [slot for index, slot in enumerate(slots) if not slot.running and is_due(index, slot)]


def to_stop(slots: Sequence[Slot], *, overdue: bool) -> list[Slot]:
    """Whose turn it is in a pod that is ending: sidecars go last, in reverse, unless time is up."""
    running = [slot for slot in slots if slot.running]
    return running if overdue else [slot for slot in running if slot.role != "sidecar"] or running[-1:]


def active_deadline(pod: Object, started: Instant) -> Instant:
    return started + float(pod["spec"].get("activeDeadlineSeconds", NEVER))


def grace_period(pod: Object) -> int:
    own = pod["spec"].get("terminationGracePeriodSeconds", 30)
    return int(pod["metadata"].get("deletionGracePeriodSeconds", own))


def reported_runs(pod: Object, now: Instant) -> Iterator[ContainerStatus]:
    """Each container's last run as the pod's status tells it, for when the runtime has forgotten it."""
    for entry in container_statuses(pod.get("status") or {}):
        if running := dig(entry, "state", "running"):
            lost = "The container was gone when its node started again"
            ended = {**running, "exitCode": 137, "reason": "ContainerStatusUnknown", "message": lost}
        elif not (ended := dig(entry, "state", "terminated") or dig(entry, "lastState", "terminated")):
            continue
        started, finished = (parse_time(at) if (at := ended.get(k)) else now for k in ("startedAt", "finishedAt"))
        yield ContainerStatus(
            id=entry.get("containerID", "").rpartition("/")[2],
            sandbox_id="",
            name=entry["name"],
            attempt=entry.get("restartCount", 0),
            image=entry.get("image", ""),
            image_id=entry.get("imageID", ""),
            state="exited",
            created_at=started,
            started_at=started,
            finished_at=finished,
            exit_code=ended.get("exitCode", 0),
            reason=ended.get("reason", ""),
            message=ended.get("message", ""),
        )
