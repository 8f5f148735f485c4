"""Scripts: data that says how simulated containers behave.

Unscripted, a container runs until it is stopped. Only init containers and the main containers of a Job's pods
succeed, `Scripts.short_time` seconds after they start.

A script sets any of the fields of `Behaviour`. A list gives one value for each attempt, and its last value holds from
then on. Attempts are a container's restarts, and are counted across pods for those of one Job (or one index of it).

Each field is also a pod annotation, with dashes: `kubette.dev/exit-code: "1,1,0"`. It is meant for the main
containers; `kubette.dev/exit-code.NAME` is for the container of that name. Annotations override scripts, and later
scripts override earlier ones, field by field. Readiness, health, exec replies and usage follow changes at once. How a
run ends and what it logs are fixed when it starts.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec

from kubette.api.objects import Object, annotations_of, controller_of, labels_of, name_of, namespace_of
from kubette.api.quantity import parse_quantity
from kubette.api.selectors import Selector, parse_label_selector
from kubette.node.lifecycle import Role
from kubette.node.runtime import ExecResult

PREFIX = "kubette.dev/"


class Behaviour(NamedTuple):
    pull_error: str = ""
    """The message with which pulling the image fails. True gives a usual one. Here an attempt is a pull."""
    start_after: float = 0
    """Seconds in ContainerCreating."""
    ready: bool = True
    """With or without a readiness probe."""
    ready_after: float = 0
    """Seconds from its start until it is ready, and until a startup probe passes."""
    healthy: bool = True
    """Whether liveness and startup probes pass."""
    after: float | None = None
    """Seconds until it exits. `math.inf`, or "never", keeps even a Job's pod running."""
    exit_code: int | None = None
    """Without `after`, it exits after the short time."""
    oom: bool = False
    """It is killed for lack of memory."""
    message: str = ""
    """Its termination message."""
    stop_after: float = 0
    """Seconds from the stop signal until it exits with 143. Past the grace period it is killed, with 137."""
    logs: str = ""
    exec: Mapping[str, ExecResult] = {}
    """By a glob over the command line: its output, its exit code, or a dict of stdout, stderr and exit_code."""
    port: int = 0
    """A port on this machine's loopback that stands in for every port of the pod."""
    cpu: int = 0
    """Given as a quantity such as "250m", and held in nanocores."""
    memory: int = 0
    """Given as a quantity such as "64Mi", and held in bytes."""


_UNSCRIPTED = Behaviour()


def _seconds(value: Any) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else math.inf if value == "never" else float(value)
    if not seconds >= 0:
        raise ValueError("it must be 0 or more seconds")
    return seconds


def _flag(value: Any) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise ValueError("it must be true or false")
    return str(value).lower() == "true"


def _pull_error(value: Any) -> str:
    return {"true": "not found", "false": "", "none": ""}.get(str(value).lower(), str(value))


def _replies(value: Any) -> dict[str, ExecResult]:
    def reply(given: Any) -> ExecResult:
        parts = given if isinstance(given, dict) else {"exit_code" if isinstance(given, int) else "stdout": given}
        if unknown := parts.keys() - set(ExecResult._fields):
            raise ValueError(f"a reply has no {', '.join(sorted(unknown))}")
        streams = (str(parts.get(name, "")).encode() for name in ("stdout", "stderr"))
        return ExecResult(int(parts.get("exit_code", 0)), *streams)

    replies = msgspec.json.decode(value) if isinstance(value, str) else value
    return {str(pattern): reply(given) for pattern, given in dict(replies).items()}


def _within(number: int, most: int) -> int:
    if not 0 <= number <= most:
        raise ValueError("it is out of range")
    return number


_READERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("start_after", "ready_after", "after", "stop_after"), _seconds),
    **dict.fromkeys(("ready", "healthy", "oom"), _flag),
    **dict.fromkeys(("message", "logs"), str),
    "pull_error": _pull_error,
    "exit_code": lambda value: _within(int(value), 255),
    "exec": _replies,
    "port": lambda value: _within(int(value), 65535),
    "cpu": lambda value: _within(parse_quantity(value).nanos, 2**63),
    "memory": lambda value: _within(parse_quantity(value).units, 2**63),
}
_FREE_TEXT = ("message", "logs", "pull_error", "exec")


def _read(field: str, value: Any, label: str) -> list[object]:
    """One value for each attempt."""
    try:
        if not (values := list(value) if isinstance(value, list | tuple) else [value]):
            raise ValueError("the list is empty")
        return [None if each is None and field in ("after", "exit_code") else _READERS[field](each) for each in values]
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{label} cannot be {str(value)[:100]!r}: {error}") from None


class Script(NamedTuple):
    image: str
    name: str
    namespace: str
    labels: Selector
    container: str
    fields: Mapping[str, list[object]]

    def applies(self, pod: Object, container: Object, role: Role) -> bool:
        pairs = (
            (self.image, container["image"]),
            (self.name, name_of(pod)),
            (self.namespace, namespace_of(pod)),
            (self.container, container["name"]),
        )
        return (
            bool(role == "main" or self.image or self.container)
            and all(fnmatchcase(text, pattern) for pattern, text in pairs if pattern)
            and self.labels.matches(labels_of(pod))
        )


class Scripts:
    """Those of one cluster."""

    def __init__(self, changed: Callable[[], None] = lambda: None) -> None:
        self.short_time = 1.0
        self._changed = changed
        self._scripts: list[Script] = []
        self._attempts: Counter[tuple[str, ...]] = Counter()

    def add(
        self,
        *,
        image: str = "",
        name: str = "",
        namespace: str = "",
        labels: str | Mapping[str, str] = "",
        container: str = "",
        **fields: object,
    ) -> Script:
        """All but `labels` are globs. Without `image` or `container`, only main containers are meant."""
        if unknown := fields.keys() - _READERS.keys():
            raise TypeError(f"a script has no {', '.join(sorted(unknown))}. It has {', '.join(Behaviour._fields)}")
        selector = parse_label_selector(labels) if isinstance(labels, str) else Selector.of_labels(labels)
        values = {field: _read(field, value, field) for field, value in fields.items()}
        self._scripts.append(script := Script(image, name, namespace, selector, container, values))
        self._changed()
        return script

    def copy_from(self, other: "Scripts") -> None:
        self.short_time, self._scripts, self._attempts = other.short_time, other._scripts[:], other._attempts.copy()

    def remove(self, script: Script) -> None:
        self._scripts = [each for each in self._scripts if each is not script]
        self._changed()

    def behaviour(self, pod: Object, container: Object, role: Role, attempt: int) -> Behaviour:
        """Raises ValueError for an annotation that cannot be read."""
        fields = self._fields(pod, container, role)
        chosen: dict[str, Any] = {field: values[min(attempt, len(values) - 1)] for field, values in fields.items()}
        behaviour = Behaviour(**chosen) if chosen else _UNSCRIPTED
        ends = behaviour.oom or behaviour.exit_code is not None or role == "init" or (role == "main" and _job_of(pod))
        return behaviour._replace(after=self.short_time) if ends and behaviour.after is None else behaviour

    def count_attempt(self, pod: Object, container: Object, role: Role, restarts: int) -> int:
        """The number of the attempt that now begins."""
        job = _job_of(pod)
        if not job or all(len(values) == 1 for values in self._fields(pod, container, role).values()):
            return restarts
        series = job, annotations_of(pod).get("batch.kubernetes.io/job-completion-index", ""), container["name"]
        self._attempts[series] += 1
        return self._attempts[series] - 1

    def _fields(self, pod: Object, container: Object, role: Role) -> dict[str, list[object]]:
        fields: dict[str, list[object]] = {}
        for script in self._scripts:
            if script.applies(pod, container, role):
                fields |= script.fields
        # In this order, one that names the container comes after one that does not.
        for key, text in sorted(annotations_of(pod).items()):
            field, _, meant = key.removeprefix(PREFIX).partition(".")
            field, is_meant = field.replace("-", "_"), meant == container["name"] if meant else role == "main"
            if key.startswith(PREFIX) and field in _READERS and is_meant:
                value = text if field in _FREE_TEXT else [part.strip() for part in text.split(",")]
                fields[field] = _read(field, value, f"the annotation {key}")
        return fields


def _job_of(pod: Object) -> str:
    owner = controller_of(pod)
    return owner["uid"] if owner and owner["kind"] == "Job" else ""
