"""Finds a resource by any of the names that kubectl takes for it."""

import difflib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kubette.api.ids import ResourceId
from kubette.api.objects import Key, Object
from kubette.api.versions import version_rank


class Served(NamedTuple):
    id: ResourceId
    kind: str
    namespaced: bool
    aliases: Sequence[str]

    def key(self, namespace: str, name: str) -> Key:
        return Key(namespace if self.namespaced else "", name)

    def describe(self, name: str) -> str:
        return f"{self.kind.lower()}/{name}"


def find_resource(served: Iterable[Served], text: str) -> Served:
    """By its kind, plural or short name, with `.group` or `.version.group` where that is needed."""
    served = list(served)
    word, _, where = text.lower().partition(".")
    found = [
        each
        for each in served
        if word in (each.id.plural, each.kind.lower(), *each.aliases)
        and where in ("", each.id.group, f"{each.id.version}.{each.id.group}".rstrip("."))
    ]
    if not found:
        close = difflib.get_close_matches(word, {each.id.plural for each in served}, 1)
        raise LookupError(f"the cluster serves no resource {text!r}" + "".join(f". Is it {one!r}?" for one in close))
    return min(found, key=lambda each: (each.id.group != found[0].id.group, version_rank(each.id.version)))


def resource_of(served: Iterable[Served], obj: Object) -> Served:
    api_version, kind, served = obj["apiVersion"], obj["kind"], list(served)
    for each in served:
        if (each.id.api_version, each.kind) == (api_version, kind):
            return each
    close = difflib.get_close_matches(kind, {each.kind for each in served}, 1, 0.85)
    meant = next((f"Is it {each.kind} in {each.id.api_version}? " for each in served if each.kind in close), "")
    raise LookupError(
        f"the cluster serves no kind {kind} in {api_version}. {meant}A custom one needs its definition first"
    )
