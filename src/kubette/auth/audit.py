"""Writes one audit event for each request, as upstream's log backend does."""

import json
import logging
import os
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlencode

import msgspec

from kubette.api.objects import Object, dig, put
from kubette.api.replies import Handler, Reply, Single
from kubette.api.request import Request, User
from kubette.api.status import ApiError
from kubette.api.timestamps import format_micro_time
from kubette.auth.authorization import Authorizer
from kubette.base.clock import Clock
from kubette.base.errors import UserError
from kubette.rules.access import Access
from kubette.rules.identities import user_info

log = logging.getLogger(__name__)

_SECRET_RESOURCES = ("secrets", "tokenreviews")
_SECRET_KINDS = ("Secret", "TokenReview", "TokenRequest")
# The other failures may quote the body.
_DISCREET_CODES = (401, 404)


@dataclass(slots=True)
class Entry:
    """What is known of one request so far."""

    uri: str
    verb: str
    agent: str
    received: str
    source: str = ""
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    caller: User | None = None
    acting_as: User | None = None
    request: Request | None = None
    annotations: dict[str, str] = field(default_factory=dict)


class AuditLog:
    """Writes are logged with their bodies, unless those hold secrets. All else is logged at the level Metadata."""

    def __init__(self, path: Path, clock: Clock) -> None:
        self._path, self._clock, self._failing = path, clock, False
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab", buffering=0)
        except OSError as error:
            raise UserError(f"cannot open the audit log {path}: {error.strerror}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def begin(self, uri: str, verb: str, agent: str, source: str = "") -> Entry:
        return Entry(uri, verb, agent, format_micro_time(self._clock.now()), source)

    async def note_decision(self, entry: Entry, authorizer: Authorizer, access: Access) -> None:
        allowed, reason = await authorizer.decide(access)
        entry.annotations["authorization.k8s.io/decision"] = "allow" if allowed else "forbid"
        entry.annotations["authorization.k8s.io/reason"] = reason

    async def in_process(self, request: Request, pipeline: Handler, authorizer: Authorizer) -> Reply:
        """Run and log a component's request, which passes no listener."""
        query = urlencode(request.options.pairs())
        entry = self.begin(request.path + f"?{query}" * bool(query), request.verb, request.agent)
        entry.caller, entry.request = request.user, request
        await self.note_decision(entry, authorizer, Access.of(request))
        try:
            reply = await pipeline(request)
        except ApiError as error:
            self.write(entry, error.code, error)
            raise
        self.write(entry, reply.code if isinstance(reply, Single) else 200, started=request.verb == "watch")
        return reply

    def write(self, entry: Entry, code: int, error: ApiError | None = None, *, started: bool = False) -> None:
        """A long request is written twice: when its response has `started`, and when that ends."""
        stage = "ResponseStarted" if started else "ResponseComplete"
        event = _event(entry, stage, code, error) | {"stageTimestamp": format_micro_time(self._clock.now())}
        try:
            if not self._file.closed:
                self._file.write(_encode(event) + b"\n")
            self._failing = False
        except OSError as failure:
            if not self._failing:
                log.error("cannot write to the audit log %s: %s", self._path, failure.strerror)
            self._failing = True


def _encode(event: Object) -> bytes:
    try:
        return msgspec.json.encode(event)
    except UnicodeEncodeError:
        # Headers that are not UTF-8 arrive as lone surrogates, which only this encoder escapes.
        return json.dumps(event).encode()


def _event(entry: Entry, stage: str, code: int, error: ApiError | None) -> Object:
    request = entry.request
    body = request.body if request else None
    secret = request is not None and (
        request.resource.plural in _SECRET_RESOURCES
        or request.subresource == "token"
        or dig(body, "kind") in _SECRET_KINDS
    )
    event: Object = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "Metadata" if secret or body is None else "Request",
        "auditID": entry.id,
        "stage": stage,
        "requestURI": entry.uri,
        "verb": request.verb if request else entry.verb,
        "user": user_info(entry.caller) if entry.caller else {},
    }
    if entry.acting_as and entry.acting_as is not entry.caller:
        event["impersonatedUser"] = user_info(entry.acting_as)
    put(event, "sourceIPs", entry.source and [entry.source])
    put(event, "userAgent", entry.agent)
    put(event, "objectRef", request and _reference(request))
    status = event["responseStatus"] = {"metadata": {}, "code": code}
    if error:
        discreet = not secret or body is None or code in _DISCREET_CODES
        shown = ("status", "reason", "message", "details") if discreet else ("status", "reason")
        status |= {name: value for name, value in error.status().items() if name in shown}
    if event["level"] == "Request":
        event["requestObject"] = body
    event["requestReceivedTimestamp"] = entry.received
    put(event, "annotations", entry.annotations | (request.audit_annotations if request else {}))
    return event


def _reference(request: Request) -> Object:
    group, version, plural = request.resource
    sent_name = dig(request.body, "metadata", "name")
    parts = {
        "resource": plural,
        "namespace": request.namespace,
        "name": request.name or (sent_name if isinstance(sent_name, str) else ""),
        "apiGroup": group,
        "apiVersion": version,
        "subresource": request.subresource.partition("/")[0],
    }
    return {name: value for name, value in parts.items() if value}
