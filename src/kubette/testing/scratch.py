"""The data directory of a test's real nodes."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubette.base.deputy import remove_tree
from kubette.cluster.data_dir import DataDir
from kubette.node.oci.support import why_unavailable


@contextmanager
def scratch_data_dir() -> Iterator[Path]:
    """Real nodes outlive a crash, and nobody would come back for these. So a shell waits to reset them."""
    path = Path(tempfile.mkdtemp(prefix="kubette-"))
    try:
        if reason := why_unavailable(path):
            raise RuntimeError(f"real containers cannot run here: {reason.replace('--data-dir', 'TMPDIR')}")
        reset = [sys.executable, "-P", "-m", "kubette", "reset", "--delete-data", f"--data-dir={path}"]
        with (
            DataDir(path).claimed(),
            subprocess.Popen(
                ["/bin/sh", "-c", 'read -r _; exec "$@"', "sh", *reset],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            ) as undertaker,
        ):
            try:
                yield path
            finally:
                undertaker.kill()
    finally:
        remove_tree(path, ignore_errors=True)
