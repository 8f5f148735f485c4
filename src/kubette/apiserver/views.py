"""Encodes objects and lists as a request asked to see them: whole, as a Table, or as metadata only."""

from collections.abc import Sequence

import msgspec

from kubette.api.objects import Object
from kubette.api.replies import Document, Listing
from kubette.api.request import Request
from kubette.api.status import BadRequest
from kubette.apiserver.negotiation import Format
from kubette.base.clock import Clock
from kubette.registry.columns import Column
from kubette.registry.resource import Resource
from kubette.registry.scale import SCALE, SCALE_COLUMNS


class View:
    def __init__(self, wanted: Format, request: Request, resource: Resource, clock: Clock) -> None:
        self._wanted, self._resource, self._clock = wanted, resource, clock
        self._include = request.options.text("includeObject") or "Metadata"
        self._described_columns = False
        if wanted.view == "Table" and self._include not in ("None", "Metadata", "Object"):
            raise BadRequest(f'unrecognized includeObject value: "{self._include}"')

    def single(self, document: Document) -> bytes:
        if not self._wanted.view:
            return document.data
        obj = document.decode()
        if self._wanted.view != "Table":
            return document.data if obj["kind"] == "Status" else msgspec.json.encode(self._metadata_only(obj))
        if obj["kind"] not in (self._resource.kind, SCALE.kind):
            return document.data
        columns = None if obj["kind"] == self._resource.kind else SCALE_COLUMNS
        return self._table([obj], {"resourceVersion": obj["metadata"].get("resourceVersion", "")}, columns)

    def bookmark(self, document: Document) -> bytes:
        return self._table([], document.decode()["metadata"]) if self._wanted.view == "Table" else self.single(document)

    def listing(self, listing: Listing) -> bytes:
        if not self._wanted.view:
            return self._whole_list(listing)
        objects = [document.decode() for document in listing.documents]
        if self._wanted.view == "Table":
            return self._table(objects, listing.metadata)
        head = {"kind": "PartialObjectMetadataList", "apiVersion": self._wanted.view_version}
        items = [self._metadata_only(obj) for obj in objects]
        return msgspec.json.encode(head | {"metadata": listing.metadata, "items": items})

    def _whole_list(self, listing: Listing) -> bytes:
        """Joins stored bytes. The items of a built-in kind leave out their type, which each has in front."""
        kind = self._resource.list_kind or f"{listing.item_kind}List"
        head = {"kind": kind, "apiVersion": listing.api_version, "metadata": listing.metadata}
        if self._resource.custom_schema:
            head["metadata"] = {"continue": "", **listing.metadata}
        item_type = msgspec.json.encode({"kind": listing.item_kind, "apiVersion": listing.api_version})
        skip = 1 if self._resource.custom_schema else len(item_type)
        items = b",{".join([memoryview(document.data)[skip:] for document in listing.documents])
        return b"".join((msgspec.json.encode(head)[:-1], b',"items":[', b"{" if items else b"", items, b"]}"))

    def _metadata_only(self, obj: Object) -> Object:
        return {"kind": "PartialObjectMetadata", "apiVersion": self._wanted.view_version, "metadata": obj["metadata"]}

    def _table(self, objects: Sequence[Object], metadata: Object, columns: Sequence[Column] | None = None) -> bytes:
        columns, now = columns or self._resource.columns, self._clock.now()
        definitions = [
            {name: getattr(column, name) for name in ("name", "type", "format", "description", "priority")}
            for column in columns
            if column.name
        ]
        rows = [{"cells": [column.cell(obj, now) for column in columns], "object": self._row(obj)} for obj in objects]
        # A watch describes the columns only once.
        described, self._described_columns = self._described_columns, self._described_columns or bool(objects)
        head = {"kind": "Table", "apiVersion": self._wanted.view_version, "metadata": metadata}
        return msgspec.json.encode(head | {"columnDefinitions": None if described else definitions, "rows": rows})

    def _row(self, obj: Object) -> Object | None:
        return {"None": None, "Object": obj}.get(self._include, self._metadata_only(obj))
