"""Runs the same work on upstream and on kubette, in a private network. Needs root. Fails if a target is missed."""

import argparse
import statistics
import sys
from pathlib import Path

from benchmarks.compare.report import chart, missed, table
from benchmarks.compare.sides import SIDES
from benchmarks.compare.work import IN_TURNS, WORK
from benchmarks.processes import adopt_orphans
from tests.support.isolation import private_network


def measure(work):
    """By row, the medians of upstream's samples and of kubette's."""
    sides = [work(side) if work in IN_TURNS else list(work(side)) for side in SIDES]
    samples = {}
    for (key, upstream), (_, kubette) in zip(*sides, strict=True):
        samples.setdefault(key, []).append((upstream, kubette))
    return {key: tuple(map(statistics.median, zip(*pairs, strict=True))) for key, pairs in samples.items()}


def main():
    names = [work.__name__ for work in WORK]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=names, nargs="+", default=names)
    parser.add_argument("--chart", type=Path, metavar="FILE", help="where to draw it, as SVG")
    options, figures = parser.parse_args(), {}
    adopt_orphans()
    for _ in range(options.runs):
        for work in (each for each in WORK if each.__name__ in options.only):
            with private_network():
                medians = measure(work)
            for key, (upstream, kubette) in medians.items():
                figures.setdefault(key, []).append((upstream, kubette))
                print(f"{key}: upstream {upstream:.4g}, kubette {kubette:.4g}", file=sys.stderr)
    print(table(figures))
    if options.chart:
        options.chart.write_text(chart(figures))
    if short := missed(figures):
        sys.exit(f"short of the target: {'; '.join(short)}")


if __name__ == "__main__":
    main()
