"""Picks the form of an answer from the Accept header."""

import functools
import re
from typing import NamedTuple

from kubette.api.status import NotAcceptable

_VIEWS = ("Table", "PartialObjectMetadata", "PartialObjectMetadataList")
_JSON = ("application/json", "application/*", "*/*")


class Format(NamedTuple):
    yaml: bool = False
    view: str = ""
    """Table, PartialObjectMetadata or PartialObjectMetadataList, in place of the object."""
    view_version: str = ""


def _quality(clause: str) -> float:
    return float(found[1]) if (found := re.search(r";\s*q=([01](\.[0-9]+)?)", clause)) else 1


@functools.lru_cache(maxsize=64)
def negotiate(accept: str, verb: str, tables: bool = True) -> Format:
    """Protobuf is never sent: clients that ask only for it go by the Content-Type, and read JSON as well."""
    wants_protobuf = False
    for clause in sorted((accept or "*/*").split(","), key=_quality, reverse=True):
        media_type, *rest = (part.strip() for part in clause.split(";"))
        parameters = dict(part.partition("=")[::2] for part in rest)
        view, version = parameters.get("as", ""), parameters.get("v", "")
        if view == "Table" and not tables:
            continue
        if view and not (view in _VIEWS and parameters.get("g") == "meta.k8s.io" and version in ("v1", "v1beta1")):
            continue
        if media_type in _JSON or (media_type == "application/yaml" and verb != "watch"):
            if (verb, view) in (("list", "PartialObjectMetadata"), ("get", "PartialObjectMetadataList")):
                raise NotAcceptable(
                    f"you requested {view}, but the requested object is {'not ' * (verb == 'get')}a list"
                )
            return Format(media_type == "application/yaml", view, f"meta.k8s.io/{version}" if view else "")
        wants_protobuf |= media_type == "application/vnd.kubernetes.protobuf" and not view
    if wants_protobuf:
        return Format()
    raise NotAcceptable(
        f"only the following media types are accepted: application/json{', application/yaml' * (verb != 'watch')}"
    )
