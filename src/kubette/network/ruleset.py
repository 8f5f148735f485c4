"""The smallest scripts that bring the kernel's copy of a node's table up to date."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from kubette.network import table
from kubette.network.frontends import Backend, Frontend, Protocol, Route, Routes
from kubette.network.netlink import Network
from kubette.network.table import TABLE, Chooser, Element

_LEADING = ("guarded", "slots", "outside", "services")
_ELEMENTS_PER_RULE = 10
"""So many take about the room of one."""
_Step: TypeAlias = dict[str, Element]
"""What happens to one key of a set, by verb. No packet may find it half done."""


class Changes(NamedTuple):
    scripts: list[str]
    """Each is one transaction for `nft -f`."""
    udp: dict[Frontend, set[Backend]]
    """The frontends that may have stale flows, and where their flows may still lead."""


def _backends(route: Route | None) -> set[Backend]:
    return {*route.backends, *(route.outside or ())} if route else set()


class Ruleset:
    """The wanted routes, and what the kernel was last told. It does no I/O.

    A transaction ends after the frontend that takes it past `most_elements`, or within one that goes far past that.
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
        rules = 0
        for frontend in self._changed:
            (before, told, guard), route = self._told.get(frontend, (None, [], 0)), self._wanted(frontend)
            if route == before:
                continue
            if self._most_elements and len(difference) + rules * _ELEMENTS_PER_RULE >= self._most_elements:
                changes.scripts.extend(self._transactions(script, difference))
                script, difference, rules = "", Counter(), 0
            difference.subtract(told)
            if route:
                chains = self._add_choosers(chooser for _, chooser, _ in table.choices(frontend, route))
                script, rules = script + chains, rules + chains.count("\n")
                guard = guard if before and before.sources == route.sources else next(self._guards)
                self._told[frontend] = route, list(table.elements(frontend, route, self._choosers, guard)), guard
                difference.update(self._told[frontend][1])
            else:
                del self._told[frontend]
            if frontend.protocol is Protocol.UDP and (not _backends(before) or _backends(before) - _backends(route)):
                changes.udp[frontend] = _backends(route)
        last = self._transactions(script, difference)
        last[-1] += table.refusing() if self._opening else ""
        changes.scripts.extend(filter(None, last))
        self._changed, self._opening = {}, ""
        return changes

    def _add_choosers(self, choosers: Iterable[Chooser]) -> str:
        script = ""
        for chooser in choosers:
            if chooser not in self._choosers:
                self._choosers[chooser] = len(self._choosers) + 1
                script += table.chooser_chain(chooser, self._choosers[chooser])
        return script

    def _transactions(self, script: str, difference: Counter[Element]) -> list[str]:
        """They start with `script`. There is only one, unless a frontend is too large for that."""
        steps: defaultdict[tuple[str, str], _Step] = defaultdict(dict)
        for element, change in difference.items():
            before = self._uses.pop(element, 0)
            if before + change:
                self._uses[element] = before + change
            if change and not before:
                steps[element.set, element.key]["add"] = element
            elif before and not before + change:
                steps[element.set, element.key]["delete"] = element
        if not (most := self._most_elements) or len(difference) <= 2 * most:
            return [script + _statements(steps.values())]
        ordered = sorted(steps.values(), key=_urgency)
        parts = [_statements(ordered[at : at + most]) for at in range(0, len(ordered), most)] or [""]
        return [script + parts[0], *parts[1:]]


def _urgency(step: _Step) -> int:
    """An element comes after those that it leads to, and goes before them."""
    name = next(iter(step.values())).set[:-1]
    rank = _LEADING.index(name) + 1 if name in _LEADING else 0
    return rank if "add" in step else 2 * len(_LEADING) + 1 - rank


def _statements(steps: Iterable[_Step]) -> str:
    entries: dict[str, dict[str, list[str]]] = {"delete": {}, "add": {}}
    for step in steps:
        for verb, (name, key, value) in step.items():
            entries[verb].setdefault(name, []).append(f"{key} : {value}" if value and verb == "add" else key)
    return "".join(
        f"{verb} element {TABLE} {name} {{ {', '.join(texts)} }}\n"
        for verb, sets in entries.items()
        for name, texts in sets.items()
    )
