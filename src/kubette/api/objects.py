"""Objects are plain dicts in their wire shape. These helpers read them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

import msgspec

Object: TypeAlias = dict[str, Any]

_T = TypeVar("_T")


class Key(NamedTuple):
    """Names one object of a resource. The namespace is empty for a cluster-scoped one."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def dig(value: Any, *path: str, default: Any = None) -> Any:
    """The value at a path of fields, or `default` where the path ends early."""
    for name in path:
        if not isinstance(value, dict):
            return default
        value = value.get(name)
    return default if value is None else value


def put(obj: Object, name: str, value: Any) -> None:
    """Set a field that the wire format leaves out while it is empty or zero."""
    if value:
        obj[name] = value
    else:
        obj.pop(name, None)


def carry_over(obj: Object, old: Mapping[str, Any], *names: str) -> None:
    """Give these fields the values that they have in `old`, absent ones included."""
    for name in names:
        if name in old:
            obj[name] = old[name]
        else:
            obj.pop(name, None)


def clone(value: _T) -> _T:
    """A deep copy of JSON data, many times faster than `copy.deepcopy`."""
    copy: _T = msgspec.json.decode(msgspec.json.encode(value))
    return copy


def identical(first: object, second: object) -> bool:
    """Equality of JSON data, to which `true` is not `1`."""
    encode = msgspec.json.encode
    if first != second:
        return False
    return encode(first) == encode(second) or encode(first, order="sorted") == encode(second, order="sorted")


def name_of(obj: Object) -> str:
    name: str = obj["metadata"].get("name", "")
    return name


def namespace_of(obj: Object) -> str:
    namespace: str = obj["metadata"].get("namespace", "")
    return namespace


def key_of(obj: Object) -> Key:
    meta = obj["metadata"]
    return Key(meta.get("namespace", ""), meta.get("name", ""))


def uid_of(obj: Object) -> str:
    uid: str = obj["metadata"].get("uid", "")
    return uid


def labels_of(obj: Object) -> Mapping[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Object) -> Mapping[str, str]:
    return obj["metadata"].get("annotations") or {}


def finalizers_of(obj: Object) -> list[str]:
    return obj["metadata"].get("finalizers") or []


def is_terminating(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def owners_of(obj: Object) -> list[Object]:
    return obj["metadata"].get("ownerReferences") or []


def controller_of(obj: Object) -> Object | None:
    """The owner reference that is marked as the controller."""
    for owner in owners_of(obj):
        if owner.get("controller"):
            return owner
    return None


def controller_reference(owner: Object) -> Object:
    """What a controller puts in the ownerReferences of the objects that it makes for `owner`."""
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name_of(owner),
        "uid": uid_of(owner),
        "controller": True,
        "blockOwnerDeletion": True,
    }


def reference_to(obj: Object) -> Object:
    """An ObjectReference, as Events, endpoints and claims hold."""
    reference = {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
    for name in ("namespace", "name", "uid", "resourceVersion"):
        put(reference, name, obj["metadata"].get(name))
    return reference
