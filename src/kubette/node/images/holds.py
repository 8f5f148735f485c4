"""Which images are in use, known to every process that shares the store.

A pod's directory gets an empty file for each of its images, so its hold ends when it is removed, however that comes.
The store keeps only a link to each directory of such directories.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_PREFIX = "image-"


def mark_of(image_id: str, holder: Path) -> Path:
    return holder / (_PREFIX + image_id.replace(":", "-"))


def add_hold(links: Path, image_id: str, holder: Path) -> None:
    # A relative link survives a move of the data directory.
    target = os.path.relpath(holder.parent.resolve(), links.resolve())
    links.mkdir(0o700, exist_ok=True)
    with suppress(FileExistsError):
        (links / hashlib.sha256(os.fsencode(target)).hexdigest()[:32]).symlink_to(target)
    mark_of(image_id, holder).touch()


def held(links: Path) -> set[str]:
    """The IDs of the images."""
    names = (mark.name for link in _entries(links) for holder in _entries(link) for mark in _entries(holder))
    return {name.removeprefix(_PREFIX).replace("-", ":") for name in names if name.startswith(_PREFIX)}


def _entries(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
