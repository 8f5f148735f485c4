"""The smallest scripts that bring the kernel's copy of a node's table up to date."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from kubette.network import table
from kubette.network.frontends import Backend, Frontend, Protocol, Route, Routes
from kubette.network.netlink import Network
from kubette.network.table import TABLE, Chooser, Element


class Changes(NamedTuple):
    scripts: list[str]
    """Each is one transaction for `nft -f`."""
    udp: dict[Frontend, set[Backend]]
    """The frontends that may have stale flows, and where their flows may still lead."""


def _backends(route: Route | None) -> set[Backend]:
    return {*route.backends, *(route.outside or ())} if route else set()


class Ruleset:
    """The wanted routes, and what the kernel was last told. It does no I/O.

    A transaction ends after the frontend that takes it past `most_elements`.
    """

    def __init__(
        self, service_cidrs: Sequence[Network], pod_cidrs: Sequence[Network], most_elements: int | None = None
    ) -> None:
        self._cidrs, self._most_elements = (service_cidrs, pod_cidrs), most_elements
        self._versions = {4, *(cidr.version for cidr in (*service_cidrs, *pod_cidrs))}
        self._owned: dict[Hashable, Routes] = {}
        # An address can pass from a deleted Service to a new one, and the two changes can be seen in either order.
        self._claims: dict[Frontend, dict[Hashable, Route]] = {}
        self._told: dict[Frontend, tuple[Route, list[Element], int]] = {}
        self._guards = itertools.count(1)
        self._changed: dict[Frontend, None] = {}
        self.start_over(keep_affinity=True)

    def start_over(self, *, keep_affinity: bool = False) -> None:
        """Make the next script replace the whole table, whose state is unknown."""
        self._opening = table.empty_table(*self._cidrs, keep_affinity=keep_affinity)
        self._choosers: dict[Chooser, int] = {}
        self._changed = dict.fromkeys(self._claims)
        self._told = {}
        self._uses: Counter[Element] = Counter()

    def set_routes(self, owner: Hashable, routes: Routes) -> None:
        routes = {frontend: route for frontend, route in routes.items() if frontend.address.version in self._versions}
        before = self._owned.pop(owner, {})
        for frontend in before.keys() - routes.keys():
            del self._claims[frontend][owner]
            if not self._claims[frontend]:
                del self._claims[frontend]
        for frontend, route in routes.items():
            self._claims.setdefault(frontend, {})[owner] = route
        if routes:
            self._owned[owner] = routes
        self._changed.update(dict.fromkeys([*before, *routes]))

    def _wanted(self, frontend: Frontend) -> Route | None:
        """The newest claim holds, but an externalIP never takes a cluster IP's traffic."""
        return max(reversed(self._claims.get(frontend, {}).values()), key=lambda route: route.cluster_ip, default=None)

    def next_changes(self) -> Changes:
        """If a script fails, call `start_over`."""
        changes, script, difference = Changes([], {}), self._opening, Counter[Element]()
        for frontend in self._changed:
            (before, told, guard), route = self._told.get(frontend, (None, [], 0)), self._wanted(frontend)
            if route == before:
                continue
            if self._most_elements and len(difference) >= self._most_elements:
                changes.scripts.append(script + self._statements(difference))
                script, difference = "", Counter()
            difference.subtract(told)
            if route:
                script += self._add_choosers(chooser for _, chooser, _ in table.choices(frontend, route))
                guard = guard if before and before.sources == route.sources else next(self._guards)
                self._told[frontend] = route, list(table.elements(frontend, route, self._choosers, guard)), guard
                difference.update(self._told[frontend][1])
            else:
                del self._told[frontend]
            if frontend.protocol is Protocol.UDP and (not _backends(before) or _backends(before) - _backends(route)):
                changes.udp[frontend] = _backends(route)
        if script := script + self._statements(difference) + (table.refusing() if self._opening else ""):
            changes.scripts.append(script)
        self._changed, self._opening = {}, ""
        return changes

    def _add_choosers(self, choosers: Iterable[Chooser]) -> str:
        script = ""
        for chooser in choosers:
            if chooser not in self._choosers:
                self._choosers[chooser] = len(self._choosers) + 1
                script += table.chooser_chain(chooser, self._choosers[chooser])
        return script

    def _statements(self, difference: Counter[Element]) -> str:
        entries: dict[str, dict[str, list[str]]] = {"delete": {}, "add": {}}
        for element, change in difference.items():
            before = self._uses.pop(element, 0)
            if before + change:
                self._uses[element] = before + change
            if change and not before:
                text = f"{element.key} : {element.value}" if element.value else element.key
                entries["add"].setdefault(element.set, []).append(text)
            elif before and not before + change:
                entries["delete"].setdefault(element.set, []).append(element.key)
        return "".join(
            f"{verb} element {TABLE} {name} {{ {', '.join(texts)} }}\n"
            for verb, sets in entries.items()
            for name, texts in sets.items()
        )
