"""Limits on the work of evaluation, in upstream's cost units."""

from kubette.cel.errors import CostExceeded

EXPRESSION_COST_LIMIT = 1_000_000
SHARED_COST_LIMIT = 10_000_000


class Budget:
    """What several evaluations, one after another, may spend together."""

    __slots__ = ("per_expression", "remaining")

    def __init__(self, total: int = SHARED_COST_LIMIT, per_expression: int = EXPRESSION_COST_LIMIT) -> None:
        self.remaining = total
        self.per_expression = per_expression


class Meter:
    """What one evaluation has left. Small fixed costs come straight off `left`; the next `charge` notices."""

    __slots__ = ("left",)

    def __init__(self, left: float) -> None:
        self.left = left

    def charge(self, cost: float) -> None:
        self.left -= cost
        if self.left < 0:
            raise CostExceeded
