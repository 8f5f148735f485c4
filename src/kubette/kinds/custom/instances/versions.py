"""The versions of one custom kind, and the way of its objects into and out of the store."""

from collections.abc import Callable

import msgspec

from kubette.api.objects import Key, Object, dig, key_of, name_of
from kubette.api.replies import Document
from kubette.api.status import ApiError
from kubette.client.webhooks import Webhooks
from kubette.kinds.custom.instances.conversion import convert
from kubette.kinds.custom.instances.shape import defaulter_of, shape_of
from kubette.registry.form import Form
from kubette.schema.decode import DecodeError, decode


def stored_as(definition_name: str) -> str:
    """Apart from the built-in resources, one of which a definition may be named after."""
    return f"custom/{definition_name}"


class Versions:
    """`since` is the revision after which objects were stored under this very definition."""

    def __init__(self, definition: Object, since: int, webhooks: Webhooks) -> None:
        spec, kind = definition["spec"], definition["status"]["acceptedNames"]["kind"]
        self.stored_as, self._since = stored_as(name_of(definition)), since
        self._unaffected: set[tuple[Key, int]] = set()
        """The states of earlier objects that turned out to need no pruning or defaulting."""
        self.successor: Versions | None = None
        self.forms: dict[str, Form] = {}
        for version in spec["versions"]:
            schema, api_version = version["schema"]["openAPIV3Schema"], f"{spec['group']}/{version['name']}"
            default = defaulter_of(schema) or (lambda _: None)
            self.forms[api_version] = Form(api_version, kind, default, shape_of(schema))
            if version["storage"]:
                self.storage = self.forms[api_version]
        self.webhook, self._webhooks = dig(spec, "conversion", "webhook"), webhooks

    def is_fresh(self, key: Key, revision: int) -> bool:
        return revision > self._since or (key, revision) in self._unaffected

    def refreshed(self, obj: Object) -> Object:
        """A stored object, pruned and defaulted as its own version's schema now has it."""
        if obj["apiVersion"] not in self.forms:
            raise ApiError(f"request to convert CR from an invalid group/version: {obj['apiVersion']}")
        fresh = self.normalized(obj)
        state = key_of(obj), int(obj["metadata"]["resourceVersion"])
        if not self.is_fresh(*state) and fresh == obj:
            self._unaffected.add(state)
        return fresh

    def normalized(self, obj: Object) -> Object:
        """Pruned and defaulted by the newest definition, if that knows the object's version."""
        if self.successor:
            return self.successor.normalized(obj)
        try:
            return form.normalize(obj) if (form := self.forms.get(obj["apiVersion"])) else obj
        except DecodeError:
            # Metadata that was stored before the schema called it embedded may be anything.
            return obj

    async def converted(self, objects: list[Object], form: Form) -> list[Object]:
        others = [obj for obj in objects if obj["apiVersion"] != form.api_version]
        if self.webhook and others:
            others = await convert(self._webhooks, self.webhook, others, form.api_version)
        try:
            pruned = iter([decode(form.schema, obj | {"apiVersion": form.api_version}) for obj in others])
        except DecodeError as error:
            raise ApiError(f"cannot convert to {form.api_version}: {error}") from None
        return [obj if obj["apiVersion"] == form.api_version else next(pruned) for obj in objects]


def _head(form: Form) -> bytes:
    """How an encoded object of this form begins."""
    return msgspec.json.encode({"kind": form.kind, "apiVersion": form.api_version})[:-1]


class VersionView:
    """The `Conversion` of one version. `admit` sees each object just before it is stored, and may refuse it."""

    def __init__(self, versions: Versions, form: Form, admit: Callable[[Object], None]) -> None:
        self._versions, self._form, self._admit = versions, form, admit
        self._own_head, self._storage_head = _head(form), _head(versions.storage)
        self.stored_as = versions.stored_as

    async def to_stored(self, obj: Object) -> Object:
        storage = self._versions.storage
        if self._form is not storage:
            (obj,) = await self._versions.converted([obj], storage)
            storage.default(obj)
        self._admit(obj)
        # The definition may have changed while this write was on its way.
        return self._versions.normalized(obj) if self._versions.successor else obj

    async def from_stored(self, objects: list[Object]) -> list[Object]:
        return await self._versions.converted([self._versions.refreshed(obj) for obj in objects], self._form)

    def needs_no_conversion(self, record: Document) -> bool:
        return self._versions.is_fresh(record.key, record.revision) and record.data.startswith(self._own_head)

    def is_outdated(self, record: Document) -> bool:
        return not record.data.startswith(self._storage_head)


class OwnVersionView:
    """The `Conversion` that leaves each object in the version that it is stored in, and so needs no webhook."""

    def __init__(self, versions: Versions) -> None:
        self._versions, self.stored_as = versions, versions.stored_as

    async def to_stored(self, obj: Object) -> Object:
        return self._versions.normalized(obj)

    async def from_stored(self, objects: list[Object]) -> list[Object]:
        return objects
