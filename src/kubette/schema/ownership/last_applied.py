"""Moving between kubectl's client-side apply, which keeps its configuration in an annotation, and server-side apply."""

import msgspec

from kubette.api.objects import Object, dig
from kubette.schema.model import Schema
from kubette.schema.ownership.compare import compare
from kubette.schema.ownership.fieldset import FieldSet, canonical_json, difference, union
from kubette.schema.ownership.shapes import applied_fields
from kubette.schema.ownership.typecheck import type_errors

KUBECTL = "kubectl"
_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"
_MOST_ANNOTATION_BYTES = 256 * 1024


def applied_by_client(live: Object, schema: Schema, api_version: str) -> FieldSet:
    """The fields that still hold what client-side apply gave them. kubectl may take these without a conflict."""
    try:
        config = msgspec.json.decode(dig(live, "metadata", "annotations", _ANNOTATION, default=""), type=dict)
        if config.get("apiVersion") != api_version or any(type_errors(config, schema)):
            return {}
        return difference(applied_fields(config, schema), union(*compare(config, live, schema)))
    except (msgspec.DecodeError, RecursionError):
        return {}


def with_last_applied(obj: Object, config: Object) -> Object:
    """Keep the annotation current where there is one, so that going back to client-side apply works."""
    if not dig(obj, "metadata", "annotations", _ANNOTATION):
        return obj
    if (own := dig(config, "metadata", "annotations")) is not None:
        config = _with_annotations(config, _without_annotation(own))
    annotations = obj["metadata"]["annotations"] | {_ANNOTATION: canonical_json(config) + "\n"}
    if sum(len(f"{name}{value or ''}".encode()) for name, value in annotations.items()) > _MOST_ANNOTATION_BYTES:
        annotations = _without_annotation(annotations)
    return _with_annotations(obj, annotations)


def _without_annotation(annotations: Object) -> Object:
    return {name: value for name, value in annotations.items() if name != _ANNOTATION}


def _with_annotations(obj: Object, annotations: Object) -> Object:
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}
