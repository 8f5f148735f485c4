"""What clients saw of a few objects, and the check that one store with one order of writes explains all of it.

Every write carries a token of its own, and every answer names a revision. So the answers together give the order of the
writes, and no search is needed. A write with an unknown outcome may be in that order once, at any later time, or never.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

DONE, REFUSED, UNKNOWN = "done", "refused", "unknown"


class Version(NamedTuple):
    revision: int
    key: str
    token: str | None
    """None for a deletion."""


class Write(NamedTuple):
    key: str
    token: str | None
    expected: int | None
    """The revision that the object must be at: 0 for an absent one, None for any."""
    outcome: str
    revision: int = 0
    """The answer to a deletion has none."""
    start: float = 0
    end: float = 0


class Read(NamedTuple):
    """A get, or without a key a list."""

    key: str | None
    found: tuple[Version, ...]
    revision: int = 0
    """Of a list."""
    start: float = 0
    end: float = 0


class Watch(NamedTuple):
    """One stream, or several that each went on where the last had stopped."""

    since: int
    events: list[Version]
    reached: int = 0
    """By a bookmark."""


class Anomaly(NamedTuple):
    kind: str
    evidence: tuple


class _Order:
    """Every version that anybody saw."""

    def __init__(self, writes, reads, watches):
        seen = {Version(each.revision, each.key, each.token) for each in writes if each.revision}
        seen.update(*(read.found for read in reads), *(watch.events for watch in watches))
        self.versions = sorted(seen, key=lambda each: each.revision)
        self.revisions = [each.revision for each in self.versions]
        self.of = defaultdict(list)
        for version in self.versions:
            self.of[version.key].append(version)

    def between(self, after, until):
        return self.versions[bisect_right(self.revisions, after) : bisect_right(self.revisions, until)]

    def count(self, key, revision):
        """How many versions the key had by then."""
        return bisect_right(self.of[key], revision, key=lambda each: each.revision)

    def at(self, key, revision):
        """None if it was absent."""
        count = self.count(key, revision)
        return self.of[key][count - 1] if count and self.of[key][count - 1].token else None

    def replaced_by(self, version):
        """The revision that its key was at before, or 0."""
        before = self.at(version.key, version.revision - 1)
        return before.revision if before else 0


class _Floor:
    """The newest revision that any answer had shown before a moment."""

    def __init__(self, answers):
        answers = sorted(answers)
        self._times = [time for time, _ in answers]
        self._highest = list(accumulate((revision for _, revision in answers), max, initial=0))

    def __call__(self, moment):
        return self._highest[bisect_left(self._times, moment)]


def anomalies(writes, reads, watches):
    """To show lost writes, the history must end with a read of everything, which some watch has caught up with."""
    order = _Order(writes, reads, watches)
    deletions = {(each.key, order.replaced_by(each)): each.revision for each in order.versions if not each.token}
    done = [each for each in writes if each.outcome == DONE]
    done = [each._replace(revision=each.revision or deletions.get((each.key, each.expected), 0)) for each in done]
    answers = [(each.end, each.revision) for each in done]
    answers += [(each.end, max([each.revision, *(found.revision for found in each.found)])) for each in reads]
    floor = _Floor(answers)
    return [
        *_of_versions(order, writes),
        *_of_acknowledgements(order, done, floor, max(reads, key=lambda read: read.start)),
        *(found for read in reads for found in _of_read(order, read, floor(read.start))),
        *(found for watch in watches for found in _of_watch(order, watch)),
    ]


def _of_versions(order, writes):
    """Each comes from one write, whose condition held."""
    by_token = {each.token: each for each in writes}
    deletions = {(each.key, each.expected) for each in writes if not each.token and each.outcome != REFUSED}
    for one, other in pairwise(order.versions):
        if one.revision == other.revision:
            yield Anomaly("revision used twice", (one, other))
    for token, count in Counter(each.token for each in order.versions).items():
        if token and count > 1:
            yield Anomaly("write applied twice", (token,))
    for version in order.versions:
        replaced, write = order.replaced_by(version), by_token.get(version.token)
        if not version.token:
            if (version.key, replaced) not in deletions:
                yield Anomaly("stale compare-and-set won", (version, replaced))
        elif not write or write.key != version.key:
            yield Anomaly("version that nobody wrote", (version,))
        elif write.outcome == REFUSED:
            yield Anomaly("refused write applied", (version, write))
        elif write.expected not in (None, replaced):
            yield Anomaly("stale compare-and-set won", (version, write, replaced))


def _of_acknowledgements(order, done, floor, last_read):
    final = {each.key: each.revision for each in last_read.found}
    # A condition that held shows what the store had then, which may be older than what it had acknowledged.
    passed_over = {
        version.revision
        for write in done
        if write.expected and write.revision
        for version in order.of[write.key][
            order.count(write.key, write.expected) : order.count(write.key, write.revision - 1)
        ]
    }
    for write in done:
        # Only a later write, or the end of the object, may take its place.
        is_gone = write.key not in final and order.at(write.key, math.inf) is None
        is_kept = is_gone or final.get(write.key, 0) >= write.revision
        if not (write.revision and is_kept) or write.revision in passed_over:
            yield Anomaly("lost write", (write,))
        elif write.revision <= floor(write.start):
            yield Anomaly("write out of order", (write, floor(write.start)))
    for deletion, count in Counter((each.key, each.expected) for each in done if not each.token).items():
        if count > 1:
            yield Anomaly("stale compare-and-set won", deletion)


def _of_read(order, read, floor):
    if read.key is None:
        is_stale = read.revision < floor
        if set(read.found) != {order.at(key, read.revision) for key in order.of} - {None}:
            yield Anomaly("list of no one moment", (read,))
    else:
        possible = [order.at(read.key, floor), *order.of[read.key][order.count(read.key, floor) :]]
        is_stale = read.found not in (((each,) if each and each.token else ()) for each in possible)
    if is_stale:
        yield Anomaly("stale read", (read, floor))


def _of_watch(order, watch):
    seen, newest = set(), watch.since
    for event in watch.events:
        if event in seen or event.revision <= watch.since:
            yield Anomaly("watch repeat", (watch.since, event))
        elif event.revision < newest:
            yield Anomaly("watch reordering", (watch.since, event))
        seen.add(event)
        newest = max(newest, event.revision)
    for version in order.between(watch.since, max(newest, watch.reached)):
        if version not in seen:
            yield Anomaly("watch gap", (watch.since, version))
