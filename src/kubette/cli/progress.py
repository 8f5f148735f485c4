"""Progress bars, for a terminal."""

import shutil
import time
from typing import TextIO

from kubette.cli.output import in_units

_WIDTH, _FRAME_SECONDS = 30, 0.1


class Bars:
    """One for each layer. They draw nothing unless `output` is a terminal."""

    def __init__(self, output: TextIO) -> None:
        self._output = output
        self._lines: dict[str, str] = {}
        self._drawn, self._drawn_at = 0, 0.0

    def show(self, digest: str, done: int, size: int) -> None:
        if not self._output.isatty():
            return
        filled = _WIDTH * done // size if size > 0 else _WIDTH
        name = digest.partition(":")[2][:12]
        self._lines[digest] = f"{name} [{'=' * filled:{_WIDTH}}] {in_units(done)} / {in_units(size)}"
        if done == size or time.monotonic() >= self._drawn_at + _FRAME_SECONDS:
            self._draw()

    def _draw(self) -> None:
        # The cursor cannot go back over lines that wrapped or scrolled away.
        columns, rows = shutil.get_terminal_size()
        lines = list(self._lines.values())[-max(1, rows - 1) :]
        back = f"\x1b[{self._drawn}A" if self._drawn else ""
        self._output.write(back + "".join(f"\r{line[: columns - 1]}\x1b[K\n" for line in lines))
        self._output.flush()
        self._drawn, self._drawn_at = len(lines), time.monotonic()
