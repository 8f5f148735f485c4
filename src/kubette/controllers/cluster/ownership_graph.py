"""Who owns whom, among all objects of the cluster."""

from typing import NamedTuple, TypeAlias

from kubette.api.objects import Key, Object, finalizers_of, is_terminating, key_of, owners_of, uid_of
from kubette.control.discovery import Kind

ORPHAN, FOREGROUND = "orphan", "foregroundDeletion"

Place: TypeAlias = tuple[str, Key]
"""The name of an object's kind, and its key."""


def ownership_of(obj: Object) -> object:
    """Differs between two states of an object whenever their vertices do."""
    meta = obj["metadata"]
    return meta["uid"], meta.get("ownerReferences"), meta.get("finalizers"), "deletionTimestamp" in meta


class Vertex(NamedTuple):
    kind: Kind
    key: Key
    uid: str
    owners: list[Object]
    terminating: bool
    policy: str
    """The finalizer that says what becomes of its dependents, if it has one."""

    @classmethod
    def of(cls, kind: Kind, obj: Object) -> "Vertex":
        policy = next((name for name in finalizers_of(obj) if name in (ORPHAN, FOREGROUND)), "")
        return cls(kind, key_of(obj), uid_of(obj), owners_of(obj), is_terminating(obj), policy)

    @property
    def awaits_dependents(self) -> bool:
        return self.terminating and self.policy == FOREGROUND

    def blocks(self, owner_uid: str) -> bool:
        return any(owner["uid"] == owner_uid and owner.get("blockOwnerDeletion") for owner in self.owners)


class Graph:
    """It holds only the edges, and nothing for an object without owners. The caches have the rest."""

    def __init__(self) -> None:
        self.waiting: dict[str, Place] = {}
        """The objects that await their dependents, by UID."""
        # By the owner's UID, then by kind and by whether they block the owner's deletion.
        self._dependents: dict[str, dict[tuple[str, bool], dict[Key, None]]] = {}

    def dependents(self, uid: str) -> list[Place]:
        return [(kind, key) for (kind, _), keys in self._dependents.get(uid, {}).items() for key in keys]

    def is_blocked(self, uid: str) -> bool:
        return any(blocks for _, blocks in self._dependents.get(uid, ()))

    def add(self, place: Place, vertex: Vertex) -> None:
        if vertex.awaits_dependents:
            self.waiting[vertex.uid] = place
        for owner in vertex.owners:
            groups = self._dependents.setdefault(owner["uid"], {})
            groups.setdefault((place[0], vertex.blocks(owner["uid"])), {})[place[1]] = None

    def remove(self, place: Place, vertex: Vertex) -> None:
        self.waiting.pop(vertex.uid, None)
        for uid in {owner["uid"] for owner in vertex.owners}:
            groups, group = self._dependents[uid], (place[0], vertex.blocks(uid))
            del groups[group][place[1]]
            if not groups[group]:
                del groups[group]
            if not groups:
                del self._dependents[uid]
