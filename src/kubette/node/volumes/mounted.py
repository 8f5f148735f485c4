"""Mounts that this process sees in a node's directories. A CRI node has them, as it has no namespace of its own."""

import os
import re
import sys
from pathlib import Path


def unmount_below(directory: Path) -> None:
    """Before a directory is deleted, which would otherwise take the files of whatever is mounted in it."""
    if sys.platform != "linux":
        return
    start = os.fsencode(directory.resolve()) + b"/"
    written = (line.split(b" ", 5)[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    points = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point) for point in written)
    if below := sorted(os.fsdecode(point) for point in points if point.startswith(start)):
        from kubette.node.oci.helper.mounts import unmount

        unmount(below)
