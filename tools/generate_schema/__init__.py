"""Makes the table of built-in types from the kube-apiserver on PATH: `python -m tools.generate_schema`."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tools.generate_schema.table import make_table

Fetch = Callable[[str], Any]


@contextmanager
def reference_api() -> Iterator[Fetch]:
    """Run upstream's API server, and give a function that reads the JSON at a path."""
    with tempfile.TemporaryDirectory() as directory:
        kubeconfig = Path(directory, "kubeconfig")
        tool = Path(__file__).parents[1] / "reference-cluster"
        command = [sys.executable, tool, "--api-only", "--data-dir", directory, "--kubeconfig", kubeconfig]
        get = ["kubectl", "--kubeconfig", kubeconfig, "get", "--raw"]
        with subprocess.Popen(command) as cluster:
            try:
                while not kubeconfig.exists():
                    if cluster.poll() is not None:
                        raise RuntimeError("the reference cluster did not start")
                    time.sleep(0.05)
                yield lambda path: json.loads(subprocess.check_output([*get, path]))
            finally:
                cluster.terminate()


def generate(fetch: Fetch) -> str:
    definitions = {}
    for path in fetch("/openapi/v3")["paths"]:
        if re.fullmatch(r"api/v1|apis/.+/.+", path):
            definitions |= fetch(f"/openapi/v3/{path}")["components"]["schemas"]
    return make_table(definitions, Path(shutil.which("kube-apiserver")).read_bytes())
