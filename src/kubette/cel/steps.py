"""What a compiled expression is made of."""

from collections.abc import Callable
from typing import Any, TypeAlias

from kubette.cel.budget import Meter


class Run(Meter):
    """All the state of one evaluation."""

    __slots__ = ("variables",)

    def __init__(self, left: float, variables: dict[str, Any]) -> None:
        self.left = left
        self.variables = variables


Step: TypeAlias = Callable[[Run], Any]

# Upstream's prices for making a list and a map.
LIST_COST, MAP_COST = 10, 30
# Raising and catching an error takes as long as several ordinary steps.
ABSORBED_ERROR_COST = 3
