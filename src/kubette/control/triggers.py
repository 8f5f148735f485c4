"""What makes a reconciler look at a key."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from kubette.api.ids import ResourceId
from kubette.api.objects import Key, Object, controller_of, key_of, namespace_of

Changed: TypeAlias = Callable[[Object, Object], bool]
"""Says whether an update from the first object to the second matters."""


class Trigger(NamedTuple):
    resource: ResourceId
    keys: Callable[[Object], Iterable[Key]]
    """Is asked about both the old and the new state of an object."""
    when: Changed | None = None
    """Filters updates. An object that comes or goes always triggers."""
    fields: str = ""
    """A field selector that narrows the watch."""


def own(resource: ResourceId, when: Changed | None = None, fields: str = "") -> Trigger:
    """An object's own key."""
    return Trigger(resource, lambda obj: (key_of(obj),), when, fields)


def owned(resource: ResourceId, by: str, when: Changed | None = None) -> Trigger:
    """The key of an object's controller, if that is of the kind `by`."""

    def keys(obj: Object) -> Iterable[Key]:
        owner = controller_of(obj)
        return (Key(namespace_of(obj), owner["name"]),) if owner and owner["kind"] == by else ()

    return Trigger(resource, keys, when)


def by_controller(obj: Object) -> tuple[str, ...]:
    """For `Cache.index`: finds objects by the UID of their controller."""
    owner = controller_of(obj)
    return (owner["uid"],) if owner else ()
