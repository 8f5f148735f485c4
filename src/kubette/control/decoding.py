"""Decodes each stored object once for all the caches of a cluster."""

from typing import Any, TypedDict

import msgspec

from kubette.api.objects import Object
from kubette.api.replies import Document

MOST_BYTES = 3 * 2**20


class _Metadata(TypedDict, total=False):
    """All of it but `managedFields`, which is half of a pod. An update that leaves them out keeps them."""

    name: Any
    generateName: Any
    namespace: Any
    selfLink: Any
    uid: Any
    resourceVersion: Any
    generation: Any
    creationTimestamp: Any
    deletionTimestamp: Any
    deletionGracePeriodSeconds: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any


_decode = msgspec.json.decode
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_metadata = msgspec.json.Decoder(_Metadata).decode


def metadata_only(document: Document) -> Object:
    return {"metadata": _metadata(_split(document.data)["metadata"])}


class Decoded:
    """The documents that were last asked for, up to about `MOST_BYTES` of JSON. A document never changes."""

    def __init__(self) -> None:
        # By identity. Holding the document keeps that from being used again.
        self._recent: dict[int, tuple[Object, Document]] = {}
        self._earlier: dict[int, tuple[Object, Document]] = {}
        self._bytes = 0

    def of(self, document: Document) -> Object:
        if entry := self._recent.get(id(document)):
            return entry[0]
        if not (entry := self._earlier.pop(id(document), None)):
            parts = _split(document.data).items()
            entry = {name: _metadata(raw) if name == "metadata" else _decode(raw) for name, raw in parts}, document
        if self._bytes > MOST_BYTES // 2:
            self._earlier, self._recent, self._bytes = self._recent, {}, 0
        self._recent[id(document)] = entry
        self._bytes += len(document.data)
        return entry[0]
