"""A cluster of one Windows node, on this machine."""

import base64
import json
import os
import ssl
import subprocess
import sys
import time
import urllib.request

from kubette.node.windows.processors import cpus_in
from tests.windows.jobs import affinity_as_system
from tests.windows.stand_in import affinity_asked

KUBETTE = (sys.executable, "-m", "kubette")
IMAGE = os.environ.get("WINDOWS_IMAGE", "")
CHECKPOINTS = ("cpu_manager_state", "memory_manager_state")
_PODS = "/api/v1/namespaces/default/pods"


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


def kubette(*words):
    return subprocess.run([*KUBETTE, *words], input="", capture_output=True, text=True, timeout=150)


class Node:
    def __init__(self, directory, endpoint, journal):
        """Only the stand-in for containerd has a journal."""
        self.directory, self.data, self.log = directory, directory / "data", directory / "output.log"
        self._endpoint, self._journal, self._process = endpoint, journal, None

    def start(self, **options):
        """With these options of the static CPU policy. Returns whether it came up."""
        config, kubeconfig = self.directory / "kubelet.json", self.directory / "kubeconfig"
        head = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        options = {name.replace("_", "-"): json.dumps(value) for name, value in options.items()}
        policy = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0", "cpuManagerPolicyOptions": options}
        config.write_text(json.dumps(head | policy))
        kubeconfig.unlink(missing_ok=True)
        flags = [f"--data-dir={self.data}", f"--kubeconfig={kubeconfig}", f"--kubelet-config={config}", "--port=0"]
        flags += [
            "--runtime=cri",
            f"--cri-endpoint={self._endpoint}",
            "--feature-gates=WindowsCPUAndMemoryAffinity=true",
        ]
        with self.log.open("wb") as log:
            self._process = subprocess.Popen([*KUBETTE, "up", *flags], stdin=subprocess.PIPE, stdout=log, stderr=log)
        self._process.stdin.close()
        wait_until(lambda: "is ready" in self.log.read_text() or self._process.poll() is not None, "the cluster")
        if self._process.poll() is not None:
            return False
        self._connect(json.loads(kubeconfig.read_text()))
        return True

    def _connect(self, kubeconfig):
        cluster, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
        (identity := self.directory / "identity.pem").write_bytes(b"".join(map(base64.b64decode, user.values())))
        tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        tls.load_cert_chain(identity)
        self._url = cluster["server"]
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )

    def stop(self):
        if self._process and self._process.poll() is None:
            done = kubette("down", f"--data-dir={self.data}")
            assert (done.returncode, self._process.wait(60)) == (0, 0), done.stderr
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def clear_checkpoints(self):
        """Both: a changed option of either manager is refused while its checkpoint is there."""
        for name in CHECKPOINTS:
            (self.data / "volumes" / "node-0" / name).unlink()

    def ask(self, path, body=None, method=None):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self._url + path, body and json.dumps(body).encode(), headers, method=method)
        with self._opener.open(request, timeout=60) as reply:
            return json.load(reply)

    def create(self, name, resources=None, **spec):
        command = ["ping", "-t", "127.0.0.1"]
        container = {"name": "main", "image": IMAGE or "stand-in", "command": command, "resources": resources or {}}
        spec = {"containers": [container], "terminationGracePeriodSeconds": 1, "nodeName": "node-0", **spec}
        self.ask(_PODS, {"metadata": {"name": name}, "spec": spec})

    def status(self, name):
        return self.ask(f"{_PODS}/{name}")["status"]

    def delete(self, name):
        self.ask(f"{_PODS}/{name}", method="DELETE")
        wait_until(lambda: all(pod["metadata"]["name"] != name for pod in self.ask(_PODS)["items"]), f"{name} to go")

    def container_id(self, name):
        """Once it runs."""

        def running():
            statuses = self.status(name).get("containerStatuses", ())
            return next((each["containerID"] for each in statuses if "running" in each["state"]), None)

        return wait_until(running, f"{name} to run").rpartition("/")[2]

    def cpus(self, name):
        """Of a pod of this cluster, and so never of a container that somebody else started."""
        if self._journal:
            return cpus_in(affinity_asked(self._journal, self.container_id(name)))
        return cpus_in(affinity_as_system(self.container_id(name), self.directory, wait_until))
