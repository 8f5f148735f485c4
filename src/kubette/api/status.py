"""Failures of the API, each with the Status that clients match on."""

from collections.abc import Sequence
from typing import ClassVar, Self

from kubette.api.fields import FieldError
from kubette.api.ids import ResourceId
from kubette.api.objects import Object, put

# Each cause may quote a large value, so that all of them would be far more than the request.
MOST_CAUSE_BYTES = 2**20


class ApiError(Exception):
    code = 500
    reason = ""
    _by_reason: ClassVar[dict[str, type["ApiError"]]] = {}

    def __init_subclass__(cls) -> None:
        if not cls.reason:
            cls.reason = cls.__name__
            cls._by_reason[cls.reason] = cls

    def __init__(self, message: str, details: Object | None = None, *, code: int | None = None) -> None:
        super().__init__(message)
        self.message, self.details = message, details
        self.code = code or self.code

    @staticmethod
    def from_status(status: Object) -> "ApiError":
        reason = status.get("reason", "")
        kind = ApiError._by_reason.get(reason, ApiError)
        error = kind(status.get("message", ""), status.get("details"), code=status.get("code"))
        error.reason = reason
        return error

    def status(self) -> Object:
        status: Object = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
        put(status, "message", self.message)
        put(status, "reason", self.reason)
        if self.details is not None:
            status["details"] = self.details
        return status | {"code": self.code}

    def has_cause(self, reason: str) -> bool:
        return any(cause.get("reason") == reason for cause in (self.details or {}).get("causes", ()))


def details_of(group: str, kind: str, name: str) -> Object:
    return {field: value for field, value in (("name", name), ("group", group), ("kind", kind)) if value}


def success(details: Object | None = None, code: int | None = None) -> Object:
    status: Object = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"}
    put(status, "details", details)
    put(status, "code", code)
    return status


class BadRequest(ApiError):
    code = 400


class Unauthorized(ApiError):
    code = 401


class Forbidden(ApiError):
    code = 403

    @classmethod
    def of(cls, resource: ResourceId, name: str, why: str) -> Self:
        subject = f'{resource} "{name}"' if name else str(resource)
        return cls(f"{subject} is forbidden: {why}", details_of(resource.group, resource.plural, name))


class Denied(Forbidden):
    """The caller's identity is at fault, and not the state of the cluster. On the wire it is just Forbidden."""


class NotFound(ApiError):
    code = 404

    @classmethod
    def of(cls, resource: ResourceId, name: str) -> Self:
        return cls(f'{resource} "{name}" not found', details_of(resource.group, resource.plural, name))

    @classmethod
    def route(cls) -> Self:
        return cls("the server could not find the requested resource", {})


class MethodNotAllowed(ApiError):
    code = 405

    @classmethod
    def route(cls) -> Self:
        return cls("the server does not allow this method on the requested resource", {})


class NotAcceptable(ApiError):
    code = 406


class AlreadyExists(ApiError):
    code = 409

    @classmethod
    def of(cls, resource: ResourceId, name: str) -> Self:
        return cls(f'{resource} "{name}" already exists', details_of(resource.group, resource.plural, name))


class Conflict(ApiError):
    code = 409

    @classmethod
    def of(cls, resource: ResourceId, name: str, why: str) -> Self:
        message = f'Operation cannot be fulfilled on {resource} "{name}": {why}'
        return cls(message, details_of(resource.group, resource.plural, name))


class Expired(ApiError):
    code = 410


class RequestEntityTooLarge(ApiError):
    code = 413


class UnsupportedMediaType(ApiError):
    code = 415


class Invalid(ApiError):
    code = 422

    @classmethod
    def of(cls, group: str, kind: str, name: str, errors: Sequence[FieldError]) -> Self:
        causes, room = [], MOST_CAUSE_BYTES
        for error in errors:
            causes.append(cause := error.cause())
            if (room := room - len(cause["message"]) - len(cause["field"])) < 0:
                break
        lines = list(dict.fromkeys(f"{cause['field']}: {cause['message']}" for cause in causes))
        if len(causes) < len(errors):
            lines.append(f"and {len(errors) - len(causes)} more")
        summary = lines[0] if len(lines) == 1 else f"[{', '.join(lines)}]"
        details = details_of(group, kind, name) | {"causes": causes}
        return cls(f'{kind}{"." * bool(group)}{group} "{name}" is invalid: {summary}', details)


class TooManyRequests(ApiError):
    code = 429


class InternalError(ApiError):
    code = 500

    @classmethod
    def of(cls, why: str) -> Self:
        return cls(f"Internal error occurred: {why}", {"causes": [{"message": why}]})


class ServiceUnavailable(ApiError):
    code = 503


class Timeout(ApiError):
    code = 504
