"""Spreads pods over the domains of a topology."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from kubette.api.checks import at_least, each, fields, one_of, required
from kubette.api.fields import Field
from kubette.api.ids import REPLICA_SETS, REPLICATION_CONTROLLERS, SERVICES, STATEFUL_SETS
from kubette.api.objects import Key, Object, controller_of, dig, namespace_of
from kubette.api.selectors import Requirement, Selector
from kubette.control.reconciler import Context
from kubette.rules.affinity import REQUIRED, node_test
from kubette.rules.taints import untolerated
from kubette.scheduler.framework import (
    MAX_SCORE,
    POD_LEFT,
    POD_PLACED,
    Candidate,
    NodeFilter,
    Plugin,
    Rejection,
    Sample,
    rejection,
)
from kubette.scheduler.nodes import NodeInfo
from kubette.scheduler.pods import PodSet
from kubette.scheduler.state import ZONE, ClusterState
from kubette.scheduler.topology import Census, Topology

_SKEWED = rejection("node(s) didn't match pod topology spread constraints")
_UNLABELLED = rejection(f"{_SKEWED.reasons[0]} (missing required label)", final=True)
_SYSTEM_DEFAULTS: list[Object] = [
    {"topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway", "maxSkew": 3},
    {"topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway", "maxSkew": 5},
]
_OWNERS = {"ReplicaSet": REPLICA_SETS, "StatefulSet": STATEFUL_SETS, "ReplicationController": REPLICATION_CONTROLLERS}


class _Constraint(NamedTuple):
    spec: Object
    selector: Selector
    census: Census
    is_hard: bool


def _by_first_label(service: Object) -> Iterator[tuple[str, str, str]]:
    """A Service can select only pods that have its first label."""
    if selector := dig(service, "spec", "selector"):
        key, value = min(selector.items())
        yield namespace_of(service), key, value


def _requirements(obj: Object) -> tuple[Requirement, ...]:
    """Of the selector of a Service or of a controller."""
    read = Selector.of_labels if obj["kind"] in ("Service", "ReplicationController") else Selector.of
    return read(dig(obj, "spec", "selector") or {}).requirements


def _listed_only_if_asked(args: Field) -> None:
    if args["defaultConstraints"] and args["defaultingType"].value != "List":
        args["defaultingType"].invalid('must be "List" when defaultConstraints are given')


class PodTopologySpread(Plugin):
    name = "PodTopologySpread"
    weight = 2
    retry_on = (POD_PLACED, POD_LEFT)
    arguments = {
        "defaultingType": str,
        "defaultConstraints": [{"maxSkew": int, "topologyKey": str, "whenUnsatisfiable": str}],
    }
    valid_arguments = fields(
        _listed_only_if_asked,
        defaultingType=one_of("System", "List"),
        defaultConstraints=each(
            fields(
                maxSkew=required(at_least(1)),
                topologyKey=required(),
                whenUnsatisfiable=required(one_of("DoNotSchedule", "ScheduleAnyway")),
            )
        ),
    )

    def __init__(self, context: Context, cluster: ClusterState, args: Object) -> None:
        super().__init__(context, cluster, args)
        self._services = self.informers[SERVICES].index(_by_first_label)
        self._service_selectors = self.informers[SERVICES].view(_requirements)
        self._owner_selectors = {
            kind: self.informers[resource].view(_requirements) for kind, resource in _OWNERS.items()
        }
        listed = args.get("defaultingType") == "List"
        self._defaults: list[Object] = args.get("defaultConstraints", []) if listed else _SYSTEM_DEFAULTS

    def aspects(self, pod: Candidate) -> Iterable[Census]:
        return [constraint.census for constraint in self._constraints(pod)]

    def filter(self, pod: Candidate) -> NodeFilter | None:
        limits = []
        for spec, selector, census, is_hard in self._constraints(pod):
            if is_hard:
                all_in_use = len(census.counts) == census.topology.size >= spec.get("minDomains", 1)
                emptiest = min(census.counts.values()) if all_in_use else 0
                limits.append((census, emptiest + spec["maxSkew"] - selector.matches(pod.info.labels)))

        def test(node: NodeInfo) -> Rejection | None:
            for census, most in limits:
                if (there := census.at(node)) is None:
                    return _UNLABELLED
                if there > most:
                    return _SKEWED
            return None

        return test if limits else None

    def score(self, pod: Candidate, nodes: Sample) -> Sequence[int] | None:
        if not (constraints := [each for each in self._constraints(pod) if not each.is_hard]):
            return None
        crowding = dict.fromkeys(nodes, 0.0)
        for key in () if self._is_lenient(pod) else [constraint.census.key for constraint in constraints]:
            crowding = {node: 0.0 for node in crowding if key in node.labels}
        for spec, _, census, _ in constraints:
            key, counts, slack = census.key, census.counts, spec["maxSkew"] - 1
            domains = {node: node.labels[key] for node in crowding if key in node.labels}
            choices = sum(map(nodes.__getitem__, domains)) if census.topology.is_per_node else len({*domains.values()})
            # A pod weighs more where there are more domains to choose from. Having none counts as one.
            weight = math.log(choices + (len(domains) < len(crowding)) + 2)
            for node, domain in domains.items():
                crowding[node] += counts.get(domain, 0) * weight + slack
        lowest, highest = round(min(crowding.values(), default=0)), round(max(crowding.values(), default=0))
        top = highest + lowest if highest else 1
        return [
            MAX_SCORE * (top - round(crowding[node])) // (highest or 1) if node in crowding else 0 for node in nodes
        ]

    def _is_lenient(self, pod: Candidate) -> bool:
        """The system's defaults also spread over nodes that have no zone."""
        return self._defaults is _SYSTEM_DEFAULTS and not pod.spec.get("topologySpreadConstraints")

    def _constraints(self, pod: Candidate) -> list[_Constraint]:
        found: list[_Constraint] | None = pod.notes.get(self.name)
        if found is None:
            found = pod.notes[self.name] = list(self._read_constraints(pod))
        return found

    def _read_constraints(self, pod: Candidate) -> Iterator[_Constraint]:
        own = pod.spec.get("topologySpreadConstraints")
        siblings = None if own else self._siblings(pod)
        if siblings and not siblings.requirements:
            return
        specs, namespaces = own or self._defaults, frozenset([pod.info.namespace])
        for spec in specs:
            selector, policy = siblings or Selector.of(spec.get("labelSelector")), spec["whenUnsatisfiable"]
            # An empty selector counts no pods.
            counted = selector if selector.requirements else Selector.of(None)
            tally = self.cluster.tallies.of(PodSet(counted, namespaces, with_terminating=False))
            others = () if self._is_lenient(pod) else [each for each in specs if each is not spec]
            needed = tuple([each["topologyKey"] for each in others if each["whenUnsatisfiable"] == policy])
            yield _Constraint(spec, selector, tally.over(self._topology(pod, spec, needed)), policy == "DoNotSchedule")

    def _topology(self, pod: Candidate, constraint: Object, needed: tuple[str, ...]) -> Topology:
        """Only the nodes count that have the labels of its other constraints, and that its policies let in."""
        spec, key = pod.spec, constraint["topologyKey"]
        wants = node_test(spec) if constraint.get("nodeAffinityPolicy", "Honor") == "Honor" else None
        tolerations = spec.get("tolerations", ()) if constraint.get("nodeTaintsPolicy") == "Honor" else None
        if not needed and not wants and tolerations is None:
            return self.cluster.topology(key)

        def admits(node: NodeInfo) -> bool:
            if tolerations is not None and untolerated(node.barring_taints, tolerations):
                return False
            return all(each in node.labels for each in needed) and (not wants or wants(node.name, node.labels))

        wanted = wants and (spec.get("nodeSelector"), dig(spec, "affinity", "nodeAffinity", REQUIRED))
        return self.cluster.topology(key, msgspec.json.encode([needed, wanted, tolerations]), admits)

    def _siblings(self, pod: Candidate) -> Selector:
        """Selects the pods that share this one's Services and controller."""
        namespace, labels = pod.info.namespace, pod.info.labels
        requirements: set[Requirement] = set()
        for label in labels.items():
            for service in self._services.keys((namespace, *label)):
                if Selector(theirs := self._service_selectors[service]).matches(labels):
                    requirements.update(theirs)
        if (owner := controller_of(pod.obj)) and owner["kind"] in _OWNERS:
            requirements.update(self._owner_selectors[owner["kind"]].get(Key(namespace, owner["name"]), ()))
        return Selector(tuple(sorted(requirements)))
