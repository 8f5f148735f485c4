"""The ways in which an expression fails."""

# A longer line is shown without the excerpt, which would drown the message.
_LONGEST_EXCERPT = 2000


class CelError(Exception):
    """Any failure of an expression."""


class CompileError(CelError):
    """The source is not a well-formed, well-typed expression."""

    @classmethod
    def at(cls, source: str, offset: int, message: str) -> "CompileError":
        start = source.rfind("\n", 0, offset) + 1
        row, column = source.count("\n", 0, start) + 1, offset - start
        line = source[start:].partition("\n")[0].replace("\t", " ")
        excerpt = f"\n | {line}\n | {'.' * column}^" if 0 < len(line) <= _LONGEST_EXCERPT else ""
        return cls(f"ERROR: <input>:{row}:{column + 1}: {message}{excerpt}")


class EvaluationError(CelError):
    """The expression has no value for these bindings."""


class CostExceeded(CelError):
    """Evaluation was stopped: `shared` tells a spent Budget from the limit on one expression."""

    def __init__(self, *, shared: bool = False) -> None:
        super().__init__(
            "validation failed due to running out of cost budget, no further validation rules will be run"
            if shared
            else "operation cancelled: actual cost limit exceeded"
        )
        self.shared = shared


def no_overload() -> EvaluationError:
    return EvaluationError("no such overload")
