"""What a scheduler plugin is."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from kubette.api.checks import Rule, fields
from kubette.api.ids import ResourceId
from kubette.api.objects import Key, Object
from kubette.control.reconciler import Context
from kubette.scheduler.nodes import Aspect, NodeInfo, itself
from kubette.scheduler.pods import PodInfo
from kubette.scheduler.state import ClusterState
from kubette.scheduler.topology import Census

MAX_SCORE = 100

POD_PLACED, POD_LEFT = "a pod was placed", "a pod left"
Happening: TypeAlias = ResourceId | tuple[ResourceId, Key] | str
"""One of the two above, one that a plugin announces, or a change to any object of a resource, or to one of them."""


class Candidate:
    """The pod that is being scheduled."""

    __slots__ = ("has_claims", "info", "needs", "notes", "obj", "spec")

    def __init__(self, key: Key, obj: Object) -> None:
        self.obj, self.info = obj, PodInfo(key, obj)
        self.spec: Object = obj["spec"]
        self.needs = self.info.needs
        self.has_claims = bool(self.info.claims or self.info.disks or "resourceClaims" in self.spec)
        self.notes: dict[str, Any] = {}
        """By plugin, what it has worked out about the pod. It is cleared whenever the scheduler has waited."""


class Rejection(NamedTuple):
    reasons: tuple[str, ...]
    final: bool = False
    """Whether taking other pods off the node cannot help."""


def rejection(reason: str, *, final: bool = False) -> Rejection:
    return Rejection((reason,), final)


class Unschedulable(Exception):
    """Raised by `filter` when no node can do, with the reason."""


class SchedulingError(Exception):
    """Raised by `filter`, or by its test, when the pod asks for something that cannot be evaluated."""


NodeFilter: TypeAlias = Callable[[NodeInfo], Rejection | None]
Rating: TypeAlias = Callable[[NodeInfo], int]
Sample: TypeAlias = Mapping[NodeInfo, int]
"""Nodes that would do, each with how many it stands for, itself included."""


class Plugin:
    """Overrides the steps that it takes part in."""

    name: ClassVar[str]
    weight: ClassVar[int] = 1
    retry_on: ClassVar[tuple[ResourceId | str, ...]] = ()
    """What may let a pod through that it rejected, besides a change to that pod or to a node."""
    arguments: ClassVar[Object] = {}
    """What a profile's pluginConfig may give, as a literal for `kubette.schema.shapes`."""
    valid_arguments: ClassVar[Rule] = fields()

    def __init__(self, context: Context, cluster: ClusterState, args: Object) -> None:
        self.client, self.informers, self.cluster, self.args = context.client, context.informers, cluster, args

    def awaits(self, pod: Candidate) -> Iterable[Happening]:
        """The part of `retry_on` that matters to this pod now. It may name single objects of those resources."""
        return self.retry_on

    def aspects(self, pod: Candidate) -> Iterable[Aspect | Census]:
        """Of the nodes that are alike in these, `filter` and `score` are asked about one only."""
        return (itself,)

    def filter(self, pod: Candidate) -> NodeFilter | None:
        """A test of nodes for this pod, good until the cluster's state changes. None if any node will do."""
        return None

    def score(self, pod: Candidate, nodes: Sample) -> Sequence[int] | None:
        """From 0 to MAX_SCORE for each node. None if it has no preference."""
        return None


class LocalPlugin(Plugin):
    """Its filter and its rating read only the node, the pods on it and the signature, so their answers are kept.

    They are asked about every node: only `score` needs aspects.
    """

    def aspects(self, pod: Candidate) -> Iterable[Aspect | Census]:
        return ()

    def signature(self, pod: Candidate) -> object:
        """All that they read of the pod, as JSON data."""
        return None

    def only_nodes(self, pod: Candidate) -> set[str] | None:
        """The names of the only nodes worth trying, if the pod narrows them down."""
        return None

    def rating(self, pod: Candidate) -> Rating | None:
        """In place of `score`, where a node's score does not depend on the other nodes."""
        return None


class ClaimPlugin(Plugin):
    """Takes part only for pods with volumes or devices to claim, and is asked about every node each time."""

    def holds_back(self, pod: Candidate) -> bool:
        """Whether the pod is not worth a try, or a complaint, before what it `awaits`."""
        return False

    async def give_way(self, pod: Candidate, rejections: Collection[Rejection]) -> None:
        """No node will do, and this plugin turned some down: undo what it can of the cause."""

    def reserve(self, pod: Candidate, node: NodeInfo) -> None:
        """Set aside what the pod needs there, before the next pod is looked at."""

    async def prepare_binding(self, pod: Candidate, node_name: str) -> bool:
        """False keeps the pod waiting, until this is called again after what it `awaits`. May raise Unschedulable."""
        return True

    def release(self, pod: PodInfo) -> None:
        """The pod is bound, or will not be: forget what was reserved."""


def scaled(scores: Sequence[int], *, reverse: bool = False) -> list[int]:
    """Scores stretched so that the highest is MAX_SCORE, or with `reverse` 0."""
    highest = max(scores) or 1
    stretched = (MAX_SCORE * score // highest for score in scores)
    return [MAX_SCORE - score if reverse else score for score in stretched]
