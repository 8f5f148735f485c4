"""How a kind is declared: one `Resource`, with a `Strategy` of mostly pure functions."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Protocol, TypeAlias

from kubette.api.checks import Rule
from kubette.api.fields import Field
from kubette.api.ids import ResourceId
from kubette.api.names import NameFormat, dns_subdomain
from kubette.api.objects import Object, dig
from kubette.api.replies import Document, Reply
from kubette.api.request import Request
from kubette.base.clock import Instant
from kubette.registry.columns import CREATED_AT, NAME, Column
from kubette.registry.form import Form
from kubette.registry.shaping import Shaped
from kubette.schema.model import Schema
from kubette.store.guards import Guard

FieldPath: TypeAlias = tuple[str, ...]

USER_METADATA = tuple(("metadata", name) for name in ("labels", "annotations", "finalizers", "ownerReferences"))
"""For the `resets` of a subresource that changes no metadata."""
ALL_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")


@dataclass(slots=True)
class Write:
    """A write on its way to the store, as admission plugins and strategies see it."""

    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    request: Request
    resource: "Resource"
    form: Form
    """The kind of `obj`. That of a subresource, such as Scale, may differ from the resource's."""
    obj: Object
    """The new object, which may be changed in place. For a deletion it is `old`."""
    old: Object | None
    now: Instant
    gates: frozenset[str]
    """The feature gates that are on."""
    guards: tuple[Guard, ...] = ()
    """What must still hold as a create or update is stored. One that raises Overtaken makes it start again."""
    shaped: Shaped = frozenset()
    """The parts of `old`, and of `obj` as mutating admission left it."""


def _nothing(*_: object) -> None:
    pass


def _no_warnings(_: Write) -> Iterable[str]:
    return ()


def spec_of(obj: Object) -> object:
    return obj.get("spec")


class Strategy(NamedTuple):
    """What is particular to a kind. A write meets these functions in the order given here."""

    default: Callable[[Object], None] = _nothing
    """Fills in a decoded object. It runs again after `prepare`, so a second run must change nothing."""
    around: Callable[[Write], AbstractAsyncContextManager[object]] = lambda _: nullcontext()
    """Encloses the rest of a create, update or removal, to take what the object needs and give back what it frees."""
    prepare: Callable[[Write], None] = _nothing
    """Sets what the server decides, on create and update."""
    generation: Callable[[Object], object] | None = None
    """The part whose changes raise `metadata.generation`, if the kind has one. Most use `spec_of`."""
    validate: Rule = _nothing
    """Checks all but the metadata, on create and update."""
    examine: Callable[[Write, Field], Awaitable[None]] | None = None
    """Validation that may take long, and so has to let other requests go on."""
    warn: Callable[[Write], Iterable[str]] = _no_warnings

    name_format: NameFormat = dns_subdomain
    any_finalizer: bool = False
    """Whether a finalizer's name may lack a domain."""
    status_on_create: bool = False
    """Whether a create may set the status, although the kind has a status subresource."""
    guards_status: bool = True
    """Whether a status subresource keeps updates of the resource itself from changing the status."""
    unowned: tuple[FieldPath, ...] = ()
    """Fields that a write may set, but that no field manager comes to own."""
    create_on_update: bool = False
    unconditional_update: bool = True
    """Whether an update may leave out the resourceVersion."""

    grace_period: Callable[[Object, int | None], int] | None = None
    """How long the object gets to end, given what the caller asked for."""
    begin_deletion: Callable[[Object, Instant], None] = _nothing
    """Marks an object that has just got its deletionTimestamp."""
    held: Callable[[Object], bool] = lambda _: False
    """Whether something besides `metadata.finalizers` keeps the object from going."""
    orphans_by_default: bool = False
    has_dependents: bool = True
    """If not, a deletion's propagation policy is ignored."""
    orphaning_warning: str = ""
    """For a deletion that does not say what becomes of dependents."""
    returns_deleted: bool = False
    """Whether a deletion is answered with the object, and not with a Status."""


class Part(NamedTuple):
    """A subresource through which only part of the object changes, such as `status`."""

    name: str
    resets: tuple[FieldPath, ...] = (("spec",),)
    """The fields that keep their stored values, and that the writer does not come to own."""
    prepare: Callable[[Write], None] = _nothing
    validate: Rule = _nothing
    warn: Callable[[Write], Iterable[str]] = _no_warnings
    verbs: tuple[str, ...] = ("get", "patch", "update")
    unowned: tuple[FieldPath, ...] = ()
    examine: Callable[[Write, Field], Awaitable[None]] | None = None


class Scale(NamedTuple):
    """The `scale` subresource."""

    selector: Callable[[Object], str]
    spec_replicas: FieldPath = ("spec", "replicas")
    status_replicas: FieldPath = ("status", "replicas")
    name: str = "scale"
    verbs: tuple[str, ...] = ("get", "patch", "update")


class Action(NamedTuple):
    """A subresource that does something, such as `eviction`. Without a name it answers for the resource itself."""

    name: str
    form: Form
    run: Callable[[Write], Awaitable[Reply]]
    """A create has been decoded and admitted by now. Other verbs have an empty `obj`."""
    verbs: tuple[str, ...] = ("create",)
    connects: bool = False
    """Whether it takes over the caller's connection. Then `obj` holds the query's options, and the body is unread."""


Subresource: TypeAlias = Part | Scale | Action


def connects(subresource: Subresource | None) -> bool:
    return isinstance(subresource, Action) and subresource.connects


class Conversion(Protocol):
    """For a resource that is a view of objects stored in another form."""

    @property
    def stored_as(self) -> str: ...

    async def to_stored(self, obj: Object) -> Object: ...

    async def from_stored(self, objects: list[Object]) -> list[Object]:
        """May change the objects that it is given."""


def selectable(path: str, absent: str = "") -> Callable[[Object], str]:
    """Reads the field at a dotted path for field selectors, to which an absent field has its zero value."""
    steps = path.split(".")

    def read(obj: Object) -> str:
        value = dig(obj, *steps, default=absent)
        return str(value).lower() if isinstance(value, bool) else str(value)

    return read


@dataclass(frozen=True, eq=False)
class Resource:
    id: ResourceId
    kind: str
    strategy: Strategy = field(default_factory=Strategy)
    namespaced: bool = True
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ALL_VERBS
    subresources: Sequence[Subresource] = ()
    columns: Sequence[Column] = (NAME, CREATED_AT)
    fields: Mapping[str, Callable[[Object], str]] = field(default_factory=dict)
    """What field selectors may name, besides the name and namespace. A built-in kind's read the stored form."""
    conversion: Conversion | None = None
    needs_no_conversion: Callable[[Document], bool] = lambda _: False
    """Whether a stored object can be served as it is, although the resource has a conversion."""
    is_outdated: Callable[[Document], bool] = lambda _: False
    """Whether a stored object is in an earlier form, so that even an update that changes nothing rewrites it."""
    storage_version: str = ""
    """The version that discovery says it is stored in, where that is not its own."""
    list_kind: str = ""
    """Only where it is not the kind followed by `List`."""
    singular: str = ""
    """Only where it is not the kind in lower case."""
    custom_schema: Schema | None = None
    """Only for a custom resource."""
    deprecation: str = ""
    """A warning that every request for it gets."""

    @cached_property
    def form(self) -> Form:
        return Form(self.id.api_version, self.kind, self.strategy.default, self.custom_schema)

    @cached_property
    def stored_as(self) -> str:
        return self.conversion.stored_as if self.conversion else str(self.id)

    @cached_property
    def main_part(self) -> Part:
        """What a write to the resource itself may change."""
        resets = (("status",),) if self.subresource("status") and self.strategy.guards_status else ()
        strategy = self.strategy
        return Part(
            "",
            resets,
            strategy.prepare,
            strategy.validate,
            strategy.warn,
            self.verbs,
            strategy.unowned,
            strategy.examine,
        )

    def subresource(self, name: str) -> Subresource | None:
        return self._subresources.get(name)

    @cached_property
    def _subresources(self) -> Mapping[str, Subresource]:
        return {each.name: each for each in self.subresources}
