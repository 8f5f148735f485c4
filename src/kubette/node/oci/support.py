"""Whether this machine can run real containers. It is asked on every start, so it starts no process."""

import os
import shutil
import sys
from pathlib import Path

from kubette.base.errors import UserError


class Unavailable(UserError):
    """This machine cannot run real containers."""


def search_path() -> str:
    """nft lives in sbin, which not every PATH has."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def find_program(*names: str) -> str | None:
    """The first of these that is installed."""
    found = (shutil.which(name, path=search_path()) for name in names)
    return next((str(Path(path).absolute()) for path in found if path), None)


def own_capabilities(which: str) -> int:
    """A mask from /proc/self/status, such as CapBnd."""
    return int(Path("/proc/self/status").read_text().partition(f"\n{which}:")[2].split()[0], 16)


def why_unavailable(data_dir: Path | None = None) -> str | None:
    """None if real containers can run here. Otherwise one line that says why not, and what to do."""
    from kubette.node.oci.checks import examine

    return "; ".join(str(finding) for finding in examine(data_dir) if finding.verdict == "failed") or None


def limitations() -> list[str]:
    """What real containers must do without here, a line for each, to be said as a node starts."""
    if sys.platform != "linux":
        return []
    from kubette.node.oci.checks import rootless_limitations

    return [str(finding) for finding in rootless_limitations()]
