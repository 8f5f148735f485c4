"""Runs the same work on upstream and on kubette, in a private network. Needs root. Fails if a target is missed."""

import argparse
import sys
from pathlib import Path

from benchmarks.compare.report import chart, missed, table
from benchmarks.compare.sides import SIDES
from benchmarks.compare.work import WORK
from benchmarks.processes import adopt_orphans
from tests.support.isolation import private_network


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
                upstream, kubette = (dict(work(side)) for side in SIDES)
            for key in upstream:
                figures.setdefault(key, []).append((upstream[key], kubette[key]))
                print(f"{key}: upstream {upstream[key]:.4g}, kubette {kubette[key]:.4g}", file=sys.stderr)
    print(table(figures))
    if options.chart:
        options.chart.write_text(chart(figures))
    if short := missed(figures):
        sys.exit(f"short of the target: {'; '.join(short)}")


if __name__ == "__main__":
    main()
