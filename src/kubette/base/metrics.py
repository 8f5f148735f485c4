"""A cluster's metrics. They are plain numbers until somebody asks for them."""

import itertools
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from prometheus_client import Metric

Labels: TypeAlias = tuple[str, ...]

_BUCKETS = (0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0, 60.0)


class Durations:
    def __init__(self) -> None:
        self.counts: dict[Labels, list[int]] = {}
        self.sums: dict[Labels, float] = {}

    def observe(self, labels: Labels, seconds: float) -> None:
        if labels not in self.counts:
            self.counts[labels], self.sums[labels] = [0] * (len(_BUCKETS) + 1), 0.0
        self.counts[labels][bisect_left(_BUCKETS, seconds)] += 1
        self.sums[labels] += seconds


class Metrics:
    def __init__(self) -> None:
        self._counters: dict[str, tuple[str, Labels, Counter[Labels]]] = {}
        self._durations: dict[str, tuple[str, Labels, Durations]] = {}
        self._gauges: dict[str, tuple[str, Labels, Callable[[], Mapping[Labels, float]]]] = {}

    def counter(self, name: str, meaning: str, *labels: str) -> Counter[Labels]:
        """Counts by the values of the labels: `counter["get", "pods"] += 1`."""
        return self._counters.setdefault(name, (meaning, labels, Counter()))[2]

    def durations(self, name: str, meaning: str, *labels: str) -> Durations:
        return self._durations.setdefault(name, (meaning, labels, Durations()))[2]

    def gauge(self, name: str, meaning: str, read: Callable[[], Mapping[Labels, float]], *labels: str) -> None:
        self._gauges[name] = (meaning, labels, read)

    def copy(self) -> "Metrics":
        """The numbers of this moment, which another thread may then collect."""
        copy = Metrics()
        for name, (meaning, labels, counts) in self._counters.items():
            copy.counter(name, meaning, *labels).update(counts)
        for name, (meaning, labels, read) in self._gauges.items():
            copy.gauge(name, meaning, dict(read()).copy, *labels)
        for name, (meaning, labels, durations) in self._durations.items():
            copied = copy.durations(name, meaning, *labels)
            copied.counts = {values: in_bucket.copy() for values, in_bucket in durations.counts.items()}
            copied.sums = durations.sums.copy()
        return copy

    def collect(self) -> Iterator["Metric"]:
        """For prometheus_client, which is slow to import."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        simple: list[tuple[CounterMetricFamily | GaugeMetricFamily, Mapping[Labels, float]]] = []
        for name, (meaning, labels, counts) in self._counters.items():
            simple.append((CounterMetricFamily(name, meaning, labels=labels), counts))
        for name, (meaning, labels, read) in self._gauges.items():
            simple.append((GaugeMetricFamily(name, meaning, labels=labels), read()))
        for family, numbers in simple:
            for values, number in numbers.items():
                family.add_metric(values, number)
            yield family
        for name, (meaning, labels, durations) in self._durations.items():
            histogram = HistogramMetricFamily(name, meaning, labels=labels)
            for values, in_bucket in durations.counts.items():
                buckets = zip([*map(str, _BUCKETS), "+Inf"], itertools.accumulate(in_bucket), strict=True)
                histogram.add_metric(values, list(buckets), durations.sums[values])
            yield histogram
