"""Encodes objects and lists as a request asked to see them: whole, as a Table, or as metadata only."""

import asyncio
from collections.abc import Sequence

import msgspec

from kubette.api.objects import Object
from kubette.api.replies import Document, Event, Listing
from kubette.api.request import Request
from kubette.api.status import BadRequest
from kubette.apiserver import web
from kubette.apiserver.negotiation import Format
from kubette.base.clock import Clock
from kubette.registry.columns import Column
from kubette.registry.resource import Resource
from kubette.registry.scale import SCALE, SCALE_COLUMNS
from kubette.schema.bodies import dump_yaml


class _Head(msgspec.Struct):
    kind: str
    metadata: msgspec.Raw = msgspec.Raw(b"{}")


class View:
    def __init__(self, wanted: Format, request: Request, resource: Resource, clock: Clock) -> None:
        self._wanted, self._resource, self._clock = wanted, resource, clock
        self.is_yaml, self.is_whole, self._is_table = wanted.yaml, not wanted.view, wanted.view == "Table"
        self.content_type = "application/yaml" if wanted.yaml else "application/json"
        self._described_columns = False
        self._include = (self._is_table and request.options.text("includeObject")) or "Metadata"
        if self._include not in ("None", "Metadata", "Object"):
            raise BadRequest(f'unrecognized includeObject value: "{self._include}"')

    async def response(self, json: bytes, code: int = 200) -> web.Response:
        body = await asyncio.to_thread(dump_yaml, msgspec.json.decode(json)) if self.is_yaml else json
        return web.Response(body=body, status=code, content_type=self.content_type)

    def single(self, document: Document) -> bytes:
        if self.is_whole:
            return document.data
        if not self._is_table:
            head = msgspec.json.decode(document.data, type=_Head)
            return document.data if head.kind == "Status" else msgspec.json.encode(self._partial(head.metadata))
        obj = document.decode()
        if obj["kind"] not in (self._resource.kind, SCALE.kind):
            return document.data
        columns = self._resource.columns if obj["kind"] == self._resource.kind else SCALE_COLUMNS
        table = self._empty_table({"resourceVersion": obj["metadata"].get("resourceVersion", "")}, columns)
        # A watch describes the columns only once.
        self._described_columns = True
        return msgspec.json.encode(table | {"rows": [self._row(obj, columns)]})

    def event(self, event: Event) -> bytes:
        """The object in it."""
        if self.is_whole or event.type == "ERROR":
            return event.document.data
        if self._is_table and event.type == "BOOKMARK":
            return msgspec.json.encode(self._empty_table(event.document.decode()["metadata"], self._resource.columns))
        return self.single(event.document)

    def empty_list(self, listing: Listing) -> Object:
        """Its last member is the one for the items."""
        metadata = listing.metadata
        if self._is_table:
            return self._empty_table(metadata, self._resource.columns)
        if self.is_whole:
            kind, version = self._resource.list_kind or f"{listing.item_kind}List", listing.api_version
            metadata = {"continue": "", **metadata} if self._resource.custom_schema else metadata
        else:
            kind, version = "PartialObjectMetadataList", self._wanted.view_version
        return {"kind": kind, "apiVersion": version, "metadata": metadata, "items": []}

    def items(self, documents: Sequence[Document]) -> bytes:
        """For a list, each with a comma in front."""
        if self.is_whole:
            skip = self._skipped_bytes()
            return b",{".join([b"", *[document.data[skip:] for document in documents]])
        if self._is_table:
            rows = [self._row(document.decode(), self._resource.columns) for document in documents]
            return b",".join([b"", *map(msgspec.json.encode, rows)])
        return b",".join([b"", *map(self.single, documents)])

    def length_of_whole(self, listing: Listing, stored_bytes: int) -> int:
        """Of a list in JSON that has items."""
        items = stored_bytes + len(listing.documents) * (len(b",{") - self._skipped_bytes()) - len(b",")
        return len(msgspec.json.encode(self.empty_list(listing))) + items

    def _skipped_bytes(self) -> int:
        """The items of a built-in kind leave out their type, which each stored object has in front."""
        if self._resource.custom_schema:
            return len(b"{")
        return len(msgspec.json.encode({"kind": self._resource.kind, "apiVersion": self._resource.id.api_version}))

    def _partial(self, metadata: object) -> Object:
        return {"kind": "PartialObjectMetadata", "apiVersion": self._wanted.view_version, "metadata": metadata}

    def _empty_table(self, metadata: Object, columns: Sequence[Column]) -> Object:
        definitions = [
            {name: getattr(column, name) for name in ("name", "type", "format", "description", "priority")}
            for column in columns
            if column.name and not self._described_columns
        ]
        head = {"kind": "Table", "apiVersion": self._wanted.view_version, "metadata": metadata}
        return head | {"columnDefinitions": None if self._described_columns else definitions, "rows": []}

    def _row(self, obj: Object, columns: Sequence[Column]) -> Object:
        now, included = self._clock.now(), {"None": None, "Object": obj, "Metadata": self._partial(obj["metadata"])}
        return {"cells": [column.cell(obj, now) for column in columns], "object": included[self._include]}
