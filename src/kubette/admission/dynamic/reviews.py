"""One exchange of AdmissionReviews with a webhook."""

import uuid
from typing import Any

import msgspec

from kubette.admission.dynamic.subject import Subject
from kubette.api.fields import quote
from kubette.api.names import qualified_name
from kubette.api.objects import Object
from kubette.api.status import ApiError
from kubette.client.webhooks import WebhookError, Webhooks
from kubette.schema.builtin import schema_of
from kubette.schema.decode import DecodeError, decode


class _Response(msgspec.Struct, rename="camel"):
    uid: str | None = None
    allowed: bool | None = None
    status: dict[str, Any] | None = None
    patch: bytes | None = None
    patch_type: str | None = None
    audit_annotations: dict[str, str] | None = None
    warnings: list[str] | None = None


async def review(webhooks: Webhooks, hook: Object, subject: Subject, *, mutating: bool) -> list[Any]:
    """The operations of the patch that it answers. Raises ApiError if it denies, and WebhookError if the call fails."""
    version = next(each for each in hook["admissionReviewVersions"] if each in ("v1", "v1beta1"))
    request = {"uid": str(uuid.uuid4()), **subject.request(), "object": subject.obj, "oldObject": subject.old}
    sent = {"kind": "AdmissionReview", "apiVersion": f"admission.k8s.io/{version}", "request": request}
    try:
        answer = await webhooks.call(hook["clientConfig"], sent, hook["timeoutSeconds"])
    except WebhookError as error:
        raise WebhookError(f"failed to call webhook: {error}") from None
    try:
        response = _read(answer)
        if version == "v1":
            _verify(sent, answer, response, mutating=mutating)
    except (WebhookError, msgspec.ValidationError, DecodeError) as error:
        raise WebhookError(f"received invalid webhook response: {error}") from None

    subject.write.request.warnings += filter(None, response.warnings or ())
    for key, value in (response.audit_annotations or {}).items():
        if not qualified_name(name := f"{hook['name']}/{key}"):
            subject.write.request.audit_annotations.setdefault(name, value)
    if not response.allowed:
        raise _denial(hook["name"], response.status or {})
    return _operations(response, typed=version == "v1") if mutating and response.patch else []


def _read(answer: Object) -> _Response:
    if answer.get("response") is None:
        raise WebhookError("webhook response was absent")
    response = msgspec.convert(answer["response"], _Response)
    response.status = decode(schema_of("v1", "Status"), response.status or {})
    return response


def _verify(sent: Object, answer: Object, response: _Response, *, mutating: bool) -> None:
    expected, found = (f"{each.get('apiVersion', '/')}, Kind={each.get('kind', '')}" for each in (sent, answer))
    if found != expected:
        raise WebhookError(f"expected webhook response of {expected}, got {found[:100]}")
    if response.uid != (uid := sent["request"]["uid"]):
        raise WebhookError(f"expected response.uid={quote(uid)}, got {quote((response.uid or '')[:100])}")
    has_patch, has_type = bool(response.patch), response.patch_type is not None
    if not mutating and (has_patch or has_type):
        raise WebhookError(f"validating webhook may not return response.{'patch' if has_patch else 'patchType'}")
    if has_patch != has_type:
        given, absent = ("patch", "patchType") if has_patch else ("patchType", "patch")
        raise WebhookError(f"webhook returned response.{given} but not response.{absent}")


def _operations(response: _Response, *, typed: bool) -> list[Any]:
    try:
        operations = msgspec.json.decode(response.patch or b"", type=list[dict[str, Any]] | None)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise WebhookError(f"received undecodable patch in webhook response: {error}") from None
    if operations and typed and response.patch_type != "JSONPatch":
        raise WebhookError(f"unsupported patch type {quote(response.patch_type)}")
    return list(operations or ())


def _denial(name: str, status: Object) -> ApiError:
    why = status.get("message") or status.get("reason")
    message = f"admission webhook {quote(name)} denied the request" + (f": {why}" if why else " without explanation")
    code = max(status.get("code", 0), 400)
    return ApiError.from_status(status | {"message": message, "code": code if code < 600 else 500})
