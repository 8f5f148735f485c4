"""What the Job kind and its controllers agree on."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from kubette.api.conditions import condition_of, is_true
from kubette.api.objects import Object

PREFIX = "batch.kubernetes.io/"


def is_indexed(job: Object) -> bool:
    return bool(job["spec"].get("completionMode") == "Indexed")


def final_condition(job: Object) -> Object | None:
    """Complete or Failed, once the Job has finished."""
    return next((condition_of(job, kind) for kind in ("Complete", "Failed") if is_true(job, kind)), None)


class Indexes:
    """A set of completion indexes, written as in `1,3-5`. It holds runs, so a Job may have billions."""

    def __init__(self, runs: Iterable[range] = ()) -> None:
        self._runs: list[range] = []
        for run in sorted(filter(None, runs), key=lambda run: run.start):
            if self._runs and run.start <= self._runs[-1].stop:
                self._runs[-1] = range(self._runs[-1].start, max(self._runs[-1].stop, run.stop))
            else:
                self._runs.append(run)

    @classmethod
    def of(cls, indexes: Iterable[int]) -> "Indexes":
        return cls(range(index, index + 1) for index in indexes)

    @classmethod
    def read(cls, text: str | None, limit: int) -> "Indexes":
        """Leaves out what is malformed, or not below `limit`."""
        runs = filter(None, map(_run, (text or "").split(",")))
        return cls(range(run.start, min(run.stop, limit)) for run in runs)

    @classmethod
    def parse(cls, text: str, limit: int) -> "Indexes":
        """Raises ValueError unless the indexes rise, and stay below `limit`."""
        runs = []
        for part in text.split(",") if text else ():
            if (run := _run(part)) is None:
                raise ValueError(f'"{part}" is neither an index nor a range of indexes')
            if run.stop > limit:
                raise ValueError(f'too large index: "{part}"')
            if "-" in part and len(run) < 2:
                raise ValueError(f'non-increasing order in "{part}"')
            runs.append(run)
        for earlier, later in pairwise(runs):
            if later.start < earlier.stop:
                raise ValueError(f"non-increasing order, previous: {earlier[-1]}, current: {later.start}")
        return cls(runs)

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def __contains__(self, index: int) -> bool:
        after = bisect_right(self._runs, index, key=lambda run: run.start)
        return after > 0 and index in self._runs[after - 1]

    def __or__(self, other: "Indexes") -> "Indexes":
        return Indexes((*self._runs, *other._runs))

    def shared_with(self, other: "Indexes") -> int:
        return len(self) + len(other) - len(self | other)

    def missing(self, limit: int) -> Iterator[int]:
        """The indexes below `limit` that are not in the set."""
        start = 0
        for run in self._runs:
            yield from range(start, min(run.start, limit))
            start = run.stop
        yield from range(start, limit)

    def __str__(self) -> str:
        return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in self._runs)


def _run(text: str) -> range | None:
    found = re.fullmatch(r"(\+?[0-9]{1,18})(?:-(\+?[0-9]{1,18}))?", text)
    return range(int(found[1]), int(found[2] or found[1]) + 1) if found else None
