"""Plugins that look at a node's own traits."""

import functools
from collections.abc import Hashable, Iterable, Sequence

import msgspec

from kubette.api.checks import between, each, fields, one_of, required
from kubette.api.objects import dig
from kubette.rules.affinity import PREFERRED, REQUIRED, node_selector_test, node_term_test, node_test
from kubette.rules.ports import clash
from kubette.rules.taints import UNSCHEDULABLE, untolerated
from kubette.scheduler.framework import (
    MAX_SCORE,
    POD_LEFT,
    Candidate,
    LocalPlugin,
    NodeFilter,
    Plugin,
    Rating,
    Rejection,
    Sample,
    rejection,
    scaled,
)
from kubette.scheduler.nodes import Aspect, NodeInfo

_EXPRESSIONS = [{"key": str, "operator": str, "values": [str]}]
_TERM = {"matchExpressions": _EXPRESSIONS, "matchFields": _EXPRESSIONS}
_OPERATOR = one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_VALID_TERM = fields(**dict.fromkeys(_TERM, each(fields(key=required(), operator=required(_OPERATOR)))))


class NodeUnschedulable(LocalPlugin):
    name = "NodeUnschedulable"

    def signature(self, pod: Candidate) -> object:
        return pod.spec.get("tolerations")

    def filter(self, pod: Candidate) -> NodeFilter | None:
        if not untolerated([{"key": UNSCHEDULABLE, "effect": "NoSchedule"}], pod.spec.get("tolerations", ())):
            return None
        cordoned = rejection("node(s) were unschedulable", final=True)
        return lambda node: cordoned if node.unschedulable else None


def _discouragement(node: NodeInfo) -> Hashable:
    return tuple([(taint["key"], taint.get("value")) for taint in node.discouraging_taints])


class TaintToleration(LocalPlugin):
    name = "TaintToleration"
    weight = 3

    def signature(self, pod: Candidate) -> object:
        return pod.spec.get("tolerations")

    def aspects(self, pod: Candidate) -> Iterable[Aspect]:
        return (_discouragement,) if self.cluster.discouraging_nodes else ()

    def filter(self, pod: Candidate) -> NodeFilter:
        tolerations = pod.spec.get("tolerations", ())
        tainted = rejection("node(s) had untolerated taint(s)", final=True)
        return lambda node: tainted if node.barring_taints and untolerated(node.barring_taints, tolerations) else None

    def score(self, pod: Candidate, nodes: Sample) -> Sequence[int] | None:
        if not self.cluster.discouraging_nodes:
            return None
        tolerations = pod.spec.get("tolerations", ())
        return scaled([len(untolerated(node.discouraging_taints, tolerations)) for node in nodes], reverse=True)


@functools.lru_cache(maxsize=256)
def _appeal(wishes: bytes) -> Rating:
    """Equal wishes give the same function, which can so be an aspect."""
    tests = [(node_term_test(wish["preference"]), wish["weight"]) for wish in msgspec.json.decode(wishes)]
    return lambda node: sum(weight for test, weight in tests if test(node.name, node.labels))


class NodeAffinity(LocalPlugin):
    name = "NodeAffinity"
    weight = 2
    arguments = {
        "addedAffinity": {REQUIRED: {"nodeSelectorTerms": [_TERM]}, PREFERRED: [{"weight": int, "preference": _TERM}]}
    }
    valid_arguments = fields(
        addedAffinity=fields(
            **{
                REQUIRED: fields(nodeSelectorTerms=required(each(_VALID_TERM))),
                PREFERRED: each(fields(weight=required(between(1, 100)), preference=required(_VALID_TERM))),
            }
        )
    )

    def signature(self, pod: Candidate) -> object:
        return pod.spec.get("nodeSelector"), dig(pod.spec, "affinity", "nodeAffinity", REQUIRED)

    def only_nodes(self, pod: Candidate) -> set[str] | None:
        names: set[str] = set()
        for term in dig(pod.spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms", default=[{}]):
            named = [set(rule["values"]) for rule in term.get("matchFields", ()) if rule["operator"] == "In"]
            if not named:
                return None
            names |= set.intersection(*named)
        return names

    def filter(self, pod: Candidate) -> NodeFilter | None:
        own, added = node_test(pod.spec), dig(self.args, "addedAffinity", REQUIRED)
        if own is None and added is None:
            return None
        enforced = node_selector_test(added)

        def test(node: NodeInfo) -> Rejection | None:
            if not enforced(node.name, node.labels):
                return rejection("node(s) didn't match scheduler-enforced node affinity", final=True)
            if own and not own(node.name, node.labels):
                return rejection("node(s) didn't match Pod's node affinity/selector", final=True)
            return None

        return test

    def _preference(self, pod: Candidate) -> Rating | None:
        if "affinity" not in pod.spec and not self.args:
            return None
        sources = (dig(pod.spec, "affinity", "nodeAffinity"), self.args.get("addedAffinity"))
        wishes = [wish for source in sources for wish in dig(source, PREFERRED, default=())]
        return _appeal(msgspec.json.encode(wishes)) if wishes else None

    def aspects(self, pod: Candidate) -> Iterable[Aspect]:
        return (appeal,) if (appeal := self._preference(pod)) else ()

    def score(self, pod: Candidate, nodes: Sample) -> Sequence[int] | None:
        return scaled(list(map(appeal, nodes))) if (appeal := self._preference(pod)) else None


class NodePorts(LocalPlugin):
    name = "NodePorts"
    retry_on = (POD_LEFT,)

    def signature(self, pod: Candidate) -> object:
        return pod.needs.ports

    def filter(self, pod: Candidate) -> NodeFilter | None:
        ports = pod.needs.ports

        def test(node: NodeInfo) -> Rejection | None:
            if any(clash(port, taken) for port in ports for taken in node.ports):
                return rejection("node(s) didn't have free ports for the requested pod ports")
            return None

        return test if ports else None


@functools.lru_cache(maxsize=256)
def _size_of(image: str) -> Aspect:
    return lambda node: node.images.get(image, 0)


def _images(pod: Candidate) -> list[str]:
    images = [container["image"] for container in (*pod.spec.get("initContainers", ()), *pod.spec["containers"])]
    return [image if ":" in image.rpartition("/")[2] else f"{image}:latest" for image in images]


class ImageLocality(Plugin):
    """Prefers nodes that have the images, the more so the more nodes have them, so that pods do not pile up."""

    name = "ImageLocality"
    _NEGLIGIBLE, _PLENTY_PER_CONTAINER = 23 * 2**20, 1000 * 2**20

    def aspects(self, pod: Candidate) -> Iterable[Aspect]:
        stocked = self.cluster.nodes_with_image
        return [_size_of(image) for image in _images(pod) if image in stocked] if stocked else ()

    def score(self, pod: Candidate, nodes: Sample) -> Sequence[int] | None:
        stocked = self.cluster.nodes_with_image
        images = _images(pod) if stocked else []
        if not (shares := [(image, stocked[image] / len(self.cluster.nodes)) for image in images if image in stocked]):
            return None
        span = self._PLENTY_PER_CONTAINER * len(images) - self._NEGLIGIBLE
        sizes = (sum(int(node.images.get(image, 0) * share) for image, share in shares) for node in nodes)
        return [MAX_SCORE * min(max(size - self._NEGLIGIBLE, 0), span) // span for size in sizes]
