"""Errors and delays that a test puts in the way of requests."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from kubette.api.request import Request
from kubette.api.status import ApiError, Conflict
from kubette.registry.resource import ALL_VERBS

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    410: "Expired",
    413: "RequestEntityTooLarge",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}
_MODIFIED = "the object has been modified; please apply your changes to the latest version and try again"


@dataclass(frozen=True)
class Match:
    """What is empty matches all."""

    verbs: Collection[str] = ()
    resource: str = ""
    """As in `deployments.apps` or `pods/status`."""
    namespace: str = ""
    name: str = ""
    user: str = ""
    components: bool = False

    def __post_init__(self) -> None:
        if unknown := set(self.verbs) - set(ALL_VERBS):
            raise ValueError(f"{min(unknown)!r} is not a verb. These are: {', '.join(ALL_VERBS)}")

    def covers(self, request: Request) -> bool:
        meta = request.body.get("metadata") if isinstance(request.body, dict) else None
        name = request.name or (str(meta.get("name", "")) if isinstance(meta, dict) else "")
        pairs = ((self.namespace, request.namespace), (self.name, name), (self.user, request.user.name))
        return (
            (self.components or not request.in_process)
            and (not self.verbs or request.verb in self.verbs)
            and self.resource in ("", f"{request.resource}/{request.subresource}".rstrip("/"))
            and all(fnmatchcase(text, pattern) for pattern, text in pairs if pattern)
        )


class Fault:
    """It ends when it has hit its number of times, when it is cancelled, or with its `with` block."""

    def __init__(self, match: Match, times: int | None, *, status: int = 0, message: str = "", delay: float = 0):
        if times is not None and (not isinstance(times, int) or times < 1):
            raise ValueError(f"times must be 1 or more, or None for no limit, not {times!r}")
        self.hits = 0
        self._match, self._times, self._status, self._message, self._delay = match, times, status, message, delay

    def cancel(self) -> None:
        self._times = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


def strike(faults: list[Fault], request: Request) -> tuple[float, ApiError | None]:
    """The delay and the error that a request meets. Delays add up, and the earliest error wins."""
    delay = 0.0
    error = None
    for fault in faults:
        live = fault._times is None or fault.hits < fault._times
        if live and not (error and fault._status) and fault._match.covers(request):
            fault.hits += 1
            delay += fault._delay
            error = _error(fault._status, fault._message, request) if fault._status else error
    return delay, error


def _error(status: int, message: str, request: Request) -> ApiError:
    if status == 409:
        return Conflict.of(request.resource, request.name, message or _MODIFIED)
    details = {"details": {"retryAfterSeconds": 1}} if status == 429 else {}
    message = message or "the test made this request fail"
    return ApiError.from_status({"code": status, "reason": _REASONS.get(status, ""), "message": message, **details})
