"""Converts custom resources between versions through their definition's webhook."""

import uuid
from typing import Any

from kubette.api.checks import annotation_set, label_set
from kubette.api.fields import Field, quote
from kubette.api.objects import Object, dig, put
from kubette.api.status import ApiError
from kubette.client.webhooks import MOST_ANSWER_BYTES, WebhookError, Webhooks
from kubette.kinds.shared.webhook_client import REVIEW_VERSIONS

_SECONDS = 30
# An object may be as large as a request, and a list is converted in one call.
_ANSWER_BYTES_PER_OBJECT = 3 * 2**20


async def convert(webhooks: Webhooks, webhook: Object, objects: list[Object], api_version: str) -> list[Object]:
    """Of the metadata, a webhook can change only labels and annotations."""
    version = next(each for each in webhook["conversionReviewVersions"] if each in REVIEW_VERSIONS)
    request = {"uid": str(uuid.uuid4()), "desiredAPIVersion": api_version, "objects": objects}
    review = {"kind": "ConversionReview", "apiVersion": f"apiextensions.k8s.io/{version}", "request": request}
    most_bytes = max(MOST_ANSWER_BYTES, _ANSWER_BYTES_PER_OBJECT * len(objects))
    try:
        answer = await webhooks.call(webhook["clientConfig"], review, _SECONDS, most_bytes)
        converted = _converted_objects(review, answer, strict=version == "v1")
        return [_checked(new, old, api_version) for new, old in zip(converted, objects, strict=True)]
    except WebhookError as error:
        subject = f"{objects[0]['apiVersion']}, Kind={objects[0]['kind']}"
        raise ApiError(f"conversion webhook for {subject} failed: {error}") from None


def _converted_objects(review: Object, answer: Object, *, strict: bool) -> list[Any]:
    request, response = review["request"], answer.get("response")
    if not isinstance(response, dict):
        raise WebhookError("no response provided")
    if strict:
        for name in ("apiVersion", "kind"):
            _expect(name, answer.get(name), review[name])
        _expect("response.uid", response.get("uid"), request["uid"])
    if (status := dig(response, "result", "status")) != "Success":
        raise WebhookError(dig(response, "result", "message") or f"response.result.status was {quote(status)}")
    converted = response.get("convertedObjects")
    count = len(converted) if isinstance(converted, list) else 0
    if count != len(request["objects"]):
        raise WebhookError(f"returned {count} objects, expected {len(request['objects'])}")
    return list(converted or ())


def _checked(new: Any, old: Object, api_version: str) -> Object:
    _expect("the converted object's apiVersion", dig(new, "apiVersion"), api_version)
    _expect("the converted object's kind", new.get("kind"), old["kind"])
    meta = dict(old["metadata"])
    for name in ("name", "namespace", "uid"):
        _expect(f"the converted object's metadata.{name}", dig(new, "metadata", name) or None, meta.get(name))
    for name, rule in (("labels", label_set), ("annotations", annotation_set)):
        entries = dig(new, "metadata", name, default={})
        if not isinstance(entries, dict) or not all(isinstance(value, str) for value in entries.values()):
            raise WebhookError(f"the converted object's metadata.{name} must be a map of strings")
        rule(field := Field.root(new)["metadata"][name])
        if field.findings.errors:
            raise WebhookError(f"the converted object has invalid {field.findings.errors[0]}")
        put(meta, name, entries)
    return {**new, "metadata": meta}


def _expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise WebhookError(f"expected {what} to be {quote(expected)}, got {quote(found)[:100]}")
