"""Bounds the work of validating one object, whatever its schema asks for."""

# A step is about what it takes to check one value. The largest body holds fewer values than the limit.
MOST_STEPS = 2_000_000
BRIEF_STEPS = 5_000


class TooCostly(Exception):
    pass


class Effort:
    """A brief effort is one that the event loop can afford. When it runs out, the work starts again in a thread."""

    __slots__ = ("brief", "left")

    def __init__(self, *, brief: bool = False) -> None:
        self.brief = brief
        self.left: float = BRIEF_STEPS if brief else MOST_STEPS

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self.left < 0:
            raise TooCostly(
                f"validation stopped: the schema's checks would take more than {MOST_STEPS} steps "
                "(try simpler patterns, fewer alternatives, or smaller values)"
            )
