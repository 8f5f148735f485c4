"""The keys by which an agent works on pods. They hold the uid, as one may still be ending when its namesake comes."""

from kubette.api.objects import Key, Object, name_of, namespace_of, uid_of
from kubette.node.static_pods import mirrored_uid


def work_key(namespace: str, name: str, uid: str) -> Key:
    return Key(namespace, f"{name}_{uid}")


def work_key_of(pod: Object) -> Key:
    """A mirror pod has that of its static pod."""
    return work_key(namespace_of(pod), name_of(pod), mirrored_uid(pod) or uid_of(pod))


def name_and_uid(key: Key) -> tuple[Key, str]:
    name, _, uid = key.name.rpartition("_")
    return Key(key.namespace, name), uid
