"""What the topology manager asks of each manager beneath it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from kubette.api.objects import Object
from kubette.node.runtime import ContainerConfig


class Refused(Exception):
    """The pod fails, with this reason and message."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message if reason else f"Allocate failed due to {message}, which is unexpected")
        self.reason = reason or "UnexpectedAdmissionError"


class Hint(NamedTuple):
    """NUMA nodes that could together meet a request."""

    nodes: frozenset[int]
    preferred: bool
    """No fewer nodes could meet it, even on an empty machine."""


Hints: TypeAlias = Mapping[str, Sequence[Hint]]
"""By resource. One that may be anywhere is left out, and one that fits nowhere has an empty list."""


class Holding(NamedTuple):
    """What one container has of one resource."""

    resource: str
    """`cpu`, `memory`, `hugepages-2Mi` or a device's, such as `example.com/gpu`."""
    nodes: frozenset[int] = frozenset()
    ids: Sequence[str] = ()
    """Of CPUs and devices."""
    size: int = 0
    """Of memory and huge pages, in bytes."""


Held: TypeAlias = Mapping[str, Mapping[str, Sequence[Holding]]]
"""By the uid of a pod, then by the name of a container."""


class Manager(Protocol):
    """One pod is admitted at a time, its containers in the order in which they start.

    After a restart the pods that ran are admitted again: a container that holds something keeps it, and its hints
    name the nodes where that is.
    """

    def hints(self, pod: Object, container: Object | None) -> Hints:
        """Without a container, for the pod as a whole. Only asked under a topology policy."""

    async def allocate(self, pod: Object, container: Object, hint: Hint | None) -> None:
        """Raises Refused, upon which the pod is released. Without a hint, any NUMA node will do."""

    async def configure(self, pod: Object, container: Object, config: ContainerConfig) -> ContainerConfig:
        """Add what the container holds, before each of its runs. Raises RuntimeFailure."""

    def release(self, uid: str) -> None:
        """Take back all that a pod holds, if it holds anything."""

    def held(self) -> Held: ...

    def allocatable(self) -> Sequence[Holding]:
        """All that could be given on an empty node."""
