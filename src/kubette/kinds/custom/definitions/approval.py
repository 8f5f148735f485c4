"""The annotation that a definition in one of Kubernetes' own groups must have."""

import re
from typing import NamedTuple

from kubette.api.fields import Field, quote
from kubette.api.objects import Object, annotations_of

_ANNOTATION = "api-approved.kubernetes.io"


class Approval(NamedTuple):
    reason: str
    message: str


def approval_of(definition: Object) -> Approval | None:
    """None in a group that needs none."""
    if not f".{definition['spec']['group']}".endswith((".k8s.io", ".kubernetes.io")):
        return None
    text, demand = annotations_of(definition).get(_ANNOTATION, ""), f'must have approval annotation "{_ANNOTATION}"'
    if not text:
        return Approval("MissingAnnotation", f"protected groups {demand}")
    if text.startswith("unapproved"):
        return Approval("UnapprovedAnnotation", f"not approved: {quote(text)}")
    if re.fullmatch(r"[A-Za-z][-+.A-Za-z0-9]*://[^\s/?#]+([/?][^\x00-\x1f]*)?", text):
        return Approval("ApprovedAnnotation", f"approved in {text}")
    choices = 'with either a URL or a reason starting with "unapproved"'
    return Approval("InvalidAnnotation", f"protected groups {demand} {choices}")


def check_approval(definition: Field) -> None:
    approval, before = approval_of(definition.value), definition.old and approval_of(definition.old)
    if not approval or (before and before.reason == approval.reason):
        return
    annotation = definition["metadata"]["annotations"].entry(_ANNOTATION)
    if approval.reason == "MissingAnnotation":
        annotation.missing(approval.message)
    elif approval.reason == "InvalidAnnotation":
        annotation.invalid(approval.message)
