"""Upstream's API server, run for as long as it is needed."""

import base64
import http.client
import json
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Reference:
    def __init__(self, kubeconfig: dict[str, Any]) -> None:
        cluster = kubeconfig["clusters"][0]["cluster"]
        tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        self.connection = http.client.HTTPSConnection(cluster["server"].removeprefix("https://"), context=tls)
        self._authorization = f"Bearer {kubeconfig['users'][0]['user']['token']}"

    def request(self, path: str, body: Any = None, accept: str = "application/json") -> bytes:
        """The reply to a GET, or to a POST of `body`."""
        headers = {"Authorization": self._authorization, "Accept": accept, "Content-Type": "application/json"}
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        self.connection.request(method, path, content, headers)
        return self.connection.getresponse().read()

    def json(self, path: str, body: Any = None) -> Any:
        return json.loads(self.request(path, body))


@contextmanager
def reference_api() -> Iterator[Reference]:
    with tempfile.TemporaryDirectory() as directory:
        kubeconfig = Path(directory, "kubeconfig")
        tool = Path(__file__).parents[1] / "reference-cluster"
        command = [sys.executable, tool, "--api-only", "--data-dir", directory, "--kubeconfig", kubeconfig]
        with subprocess.Popen(command) as cluster:
            try:
                while not kubeconfig.exists():
                    if cluster.poll() is not None:
                        raise RuntimeError("the reference cluster did not start")
                    time.sleep(0.05)
                reference = Reference(json.loads(kubeconfig.read_text()))
                yield reference
                reference.connection.close()
            finally:
                cluster.terminate()
