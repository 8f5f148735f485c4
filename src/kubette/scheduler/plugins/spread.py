"""Spreads pods over the domains of a topology."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubette.api.checks import at_least, each, fields, one_of, required
from kubette.api.fields import Field
from kubette.api.ids import REPLICA_SETS, REPLICATION_CONTROLLERS, SERVICES, STATEFUL_SETS
from kubette.api.objects import Key, Object, controller_of, dig, namespace_of
from kubette.api.selectors import Requirement, Selector
from kubette.control.reconciler import Context
from kubette.rules.affinity import node_test
from kubette.rules.taints import untolerated
from kubette.scheduler.framework import (
    MAX_SCORE,
    POD_LEFT,
    POD_PLACED,
    Candidate,
    NodeFilter,
    Plugin,
    Rejection,
    rejection,
)
from kubette.scheduler.pods import PodSet
from kubette.scheduler.state import ClusterState, NodeInfo

_UNSATISFIED = "node(s) didn't match pod topology spread constraints"
_SYSTEM_DEFAULTS: list[Object] = [
    {"topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway", "maxSkew": 3},
    {"topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "ScheduleAnyway", "maxSkew": 5},
]
_OWNERS = {"ReplicaSet": REPLICA_SETS, "StatefulSet": STATEFUL_SETS, "ReplicationController": REPLICATION_CONTROLLERS}


class _Constraint(NamedTuple):
    spec: Object
    key: str
    pods: PodSet


def _by_first_label(service: Object) -> Iterator[tuple[str, str, str]]:
    """A Service can select only pods that have its first label."""
    if selector := dig(service, "spec", "selector"):
        key, value = min(selector.items())
        yield namespace_of(service), key, value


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
        self._owners = {kind: self.informers[resource] for kind, resource in _OWNERS.items()}
        listed = args.get("defaultingType") == "List"
        self._defaults: list[Object] = args.get("defaultConstraints", []) if listed else _SYSTEM_DEFAULTS

    def filter(self, pod: Candidate) -> NodeFilter | None:
        constraints = self._constraints(pod, "DoNotSchedule")
        limits = []
        for constraint in constraints:
            counts, domains = self._counts(pod, constraint, [each.key for each in constraints])
            emptiest = min(counts.values()) if len(counts) == domains >= constraint.spec.get("minDomains", 1) else 0
            most = emptiest + constraint.spec["maxSkew"] - constraint.pods.selector.matches(pod.info.labels)
            limits.append((constraint.key, counts, most))

        def test(node: NodeInfo) -> Rejection | None:
            for key, counts, most in limits:
                if key not in node.labels:
                    return rejection(f"{_UNSATISFIED} (missing required label)", final=True)
                if counts[node.labels[key]] > most:
                    return rejection(_UNSATISFIED)
            return None

        return test if limits else None

    def score(self, pod: Candidate, nodes: Sequence[NodeInfo]) -> Sequence[int] | None:
        if not (constraints := self._constraints(pod, "ScheduleAnyway")):
            return None
        # The system's defaults also spread over nodes that have no zone.
        lenient = self._defaults is _SYSTEM_DEFAULTS and "topologySpreadConstraints" not in pod.spec
        needed = [] if lenient else [each.key for each in constraints]
        crowding = {node: 0.0 for node in nodes if all(key in node.labels for key in needed)}
        for constraint in constraints:
            counts, key, slack = (
                self._counts(pod, constraint, needed)[0],
                constraint.key,
                constraint.spec["maxSkew"] - 1,
            )
            # A pod weighs more where there are more domains to choose from.
            weight = math.log(len({node.labels.get(key) for node in crowding}) + 2)
            for node in crowding:
                if key in node.labels:
                    crowding[node] += counts[node.labels[key]] * weight + slack
        lowest, highest = (round(pick(crowding.values(), default=0)) for pick in (min, max))
        top = highest + lowest if highest else 1
        return [
            MAX_SCORE * (top - round(crowding[node])) // (highest or 1) if node in crowding else 0 for node in nodes
        ]

    def _constraints(self, pod: Candidate, policy: str) -> list[_Constraint]:
        own = pod.spec.get("topologySpreadConstraints")
        found = []
        for spec in own or self._defaults:
            if spec["whenUnsatisfiable"] == policy:
                selector = Selector.of(spec.get("labelSelector")) if own else self._siblings(pod)
                if own or selector.requirements:
                    # An empty selector counts no pods.
                    counted = selector if selector.requirements else Selector.of(None)
                    pods = PodSet(counted, frozenset([pod.info.key.namespace]), with_terminating=False)
                    found.append(_Constraint(spec, spec["topologyKey"], pods))
        return found

    def _siblings(self, pod: Candidate) -> Selector:
        """Selects the pods that share this one's Services and controller."""
        namespace, labels = pod.info.key.namespace, pod.info.labels
        requirements: set[Requirement] = set()
        for service in (found for label in labels.items() for found in self._services.objects((namespace, *label))):
            if (selector := Selector.of_labels(service["spec"]["selector"])).matches(labels):
                requirements.update(selector.requirements)
        reference = controller_of(pod.obj)
        owners = self._owners.get(reference["kind"]) if reference else None
        if reference and owners and (owner := owners.get(Key(namespace, reference["name"]))):
            read = Selector.of_labels if owner["kind"] == "ReplicationController" else Selector.of
            requirements.update(read(owner["spec"]["selector"]).requirements)
        return Selector(tuple(sorted(requirements)))

    def _counts(self, pod: Candidate, constraint: _Constraint, needed: list[str]) -> tuple[Counter[str], int]:
        """The pods in each domain that has any, and how many domains there are, over the nodes that count."""
        tally, key, spec = self.cluster.tally(constraint.pods), constraint.key, constraint.spec
        wants = node_test(pod.spec) if spec.get("nodeAffinityPolicy", "Honor") == "Honor" else None
        heeds_taints = spec.get("nodeTaintsPolicy") == "Honor"
        if not wants and not heeds_taints and set(needed) <= {key}:
            return tally.by_domain(key), len(self.cluster.domains(key))
        counts: Counter[str] = Counter()
        for node in self.cluster.nodes.values():
            barred = heeds_taints and untolerated(node.barring_taints, pod.spec.get("tolerations", ()))
            labelled = all(each in node.labels for each in (key, *needed))
            if labelled and not barred and (not wants or wants(node.name, node.labels)):
                counts[node.labels[key]] += tally.by_node[node.name]
        return +counts, len(counts)
