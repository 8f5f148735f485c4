"""Mounts that this process sees in a node's directories. A CRI node has them, as it has no namespace of its own."""

import os
import re
import sys
from pathlib import Path


def unmount_below(directory: Path, sparing: str = "") -> None:
    """Before a directory is deleted, which would otherwise take the files of whatever is mounted in it.

    `sparing` is a relative path, below which mounts stay.
    """
    if sys.platform != "linux":
        return
    start = os.fsencode(directory.resolve()) + b"/"
    written = (line.split(b" ", 5)[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    points = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point) for point in written)
    spared = (start + os.fsencode(sparing) + b"/",) if sparing else ()
    if below := sorted(os.fsdecode(each) for each in points if each.startswith(start) and not each.startswith(spared)):
        from kubette.node.oci.helper.mounts import unmount

        unmount(below)
