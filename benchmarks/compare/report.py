"""The table, and its chart."""

import math
import statistics
from typing import NamedTuple
from xml.sax.saxutils import escape


class Row(NamedTuple):
    title: str
    unit: str
    at_least: float | None
    aim: float | None = None

    def times_better(self, upstream, kubette):
        return kubette / upstream if self.unit == "/s" else upstream / kubette


ROWS = {
    "launch": Row("Launch to usable", "s", 5, 15),
    "idle": Row("Idle memory", "MB", 5, 8),
    "get": Row("GET of a pod", "/s", 2, 5),
    "create": Row("Pod creates", "/s", 1.5, 4),
    "page": Row("LIST, a page of 500 pods", "ms", 5, 20),
    "list": Row("LIST of 5,000 pods, resourceVersion=0", "ms", None),
    "apply": Row("Server-side apply", "/s", 1, 3),
    "watchers": Row("One write seen by 500 watchers", "ms", 1, 3),
    "bound": Row("2,000 pods bound to 200 nodes", "s", 2, 5),
    "bound memory": Row("Memory with those 2,000", "MB", 2.5, 6),
    "first pod": Row("Launch to a first real pod Ready", "s", 4, 10),
    "next pod": Row("One more real pod", "s", 4, 10),
    "thirty": Row("30 real pods Ready", "s", 3, 6),
    "thirty memory": Row("Memory with those 30", "MB", 2.5, 6),
}


def _ratios(figures):
    """`figures` holds, by row, a pair of upstream's and kubette's for each run."""
    return {key: [row.times_better(*pair) for pair in figures[key]] for key, row in ROWS.items() if key in figures}


def missed(figures):
    return [ROWS[key].title for key, ratios in _ratios(figures).items() if min(ratios) < (ROWS[key].at_least or 0)]


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def table(figures):
    lines = ["| Work | Upstream | kubette | Times better, in each run | At least | Aim |", "|---|---|---|---|---|---|"]
    for key, ratios in _ratios(figures).items():
        row = ROWS[key]
        medians = (f"{_number(statistics.median(side))} {row.unit}" for side in zip(*figures[key], strict=True))
        targets = (f"{each:g}" if each else "" for each in (row.at_least, row.aim))
        lines.append(f"| {' | '.join((row.title, *medians, ', '.join(map(_number, ratios)), *targets))} |")
    return "\n".join(lines)


def chart(figures):
    """An SVG with a bar from 1 to each row's median, on a logarithmic scale."""
    ratios, step = _ratios(figures), 24
    bottom = 30 + step * len(ratios)

    def x(ratio):
        return round(350 + 75 * math.log2(min(max(ratio, 0.5), 40)))

    def text(left, top, words, anchor):
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [text(x(4), 18, "Times better than upstream. A black mark is the target.", "middle")]
    for ratio in (0.5, 1, 2, 4, 8, 16, 32):
        parts.append(f'<path d="M{x(ratio)} 28V{bottom}" stroke="{"#444" if ratio == 1 else "#ddd"}"/>')
        parts.append(text(x(ratio), bottom + 16, f"{ratio:g}", "middle"))
    for place, (key, runs) in enumerate(ratios.items()):
        row, median, top = ROWS[key], statistics.median(runs), 30 + step * place
        colour = "#c8553d" if row.title in missed(figures) else "#326ce5"
        parts.append(f'<path d="M{x(1)} {top + 11}H{x(median)}" stroke="{colour}" stroke-width="14"/>')
        if row.at_least:
            parts.append(f'<path d="M{x(row.at_least)} {top + 1}v20" stroke="#000" stroke-width="2"/>')
        parts.append(text(265, top + 15, row.title, "end"))
        parts.append(text(x(max(median, row.at_least or 1)) + 6, top + 15, f"{median:.1f}", "start"))
    frame = (
        f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {bottom + 26}" font-family="sans-serif" font-size="12"'
    )
    return "\n".join([f"<svg {frame}>", '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
