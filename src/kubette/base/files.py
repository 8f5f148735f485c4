"""Files that are never seen half written."""

import os
import tempfile
from pathlib import Path


def write_atomically(path: Path, content: bytes, *, mode: int = 0o600, durable: bool = True) -> None:
    """Replace `path` in one step. With `durable`, a power cut also leaves the old or the new content."""
    try:
        _replace(path, content, mode, durable)
    except OSError as error:
        # It names the temporary file or, on a full disk, none.
        error.filename = str(path)
        raise


def _replace(path: Path, content: bytes, mode: int, durable: bool) -> None:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    partial = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(descriptor)
        partial.chmod(mode)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
