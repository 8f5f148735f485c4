"""Who owns whom, among all objects of the cluster."""

from typing import NamedTuple

from kubette.api.objects import Key, Object, finalizers_of, is_terminating, key_of, owners_of, uid_of
from kubette.control.discovery import Kind

ORPHAN, FOREGROUND = "orphan", "foregroundDeletion"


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
    def __init__(self) -> None:
        self.vertices: dict[str, Vertex] = {}
        self._dependents: dict[str, dict[str, Vertex]] = {}

    def dependents(self, uid: str) -> list[Vertex]:
        return list(self._dependents.get(uid, {}).values())

    def is_blocked(self, uid: str) -> bool:
        return any(dependent.blocks(uid) for dependent in self._dependents.get(uid, {}).values())

    def add(self, vertex: Vertex) -> None:
        self.vertices[vertex.uid] = vertex
        for owner in vertex.owners:
            self._dependents.setdefault(owner["uid"], {})[vertex.uid] = vertex

    def remove(self, uid: str) -> None:
        if vertex := self.vertices.pop(uid, None):
            for owner_uid in {owner["uid"] for owner in vertex.owners}:
                del self._dependents[owner_uid][uid]
                if not self._dependents[owner_uid]:
                    del self._dependents[owner_uid]
