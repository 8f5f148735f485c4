"""Nodes for the reference cluster. They run nothing: they report pods as the annotations of `pod_template` say."""

import contextlib
import itertools
import threading
import time
from datetime import UTC, datetime

from tests.e2e.scenario import is_true, name_of
from tests.support.clusters import wait_until
from tests.support.rest import Rest

_STRATEGIC = {"Content-Type": "application/strategic-merge-patch+json"}
_CAPACITY = {"cpu": "8", "memory": "32Gi", "pods": "110"}


def _now(precision="seconds"):
    return datetime.now(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


class _StandIn:
    def __init__(self, rest, count):
        self.rest, self.names = rest, [f"node-{number}" for number in range(count)]
        self.started, self.addresses = {}, itertools.count(2)
        for number, name in enumerate(self.names):
            labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
            status = {
                "capacity": _CAPACITY,
                "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": _now()}],
                "addresses": [{"type": "InternalIP", "address": f"192.0.2.{number + 1}"}],
            }
            rest.create(
                {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}
            )

    def run(self, stopping):
        renewed = 0
        while not stopping.wait(0.1):
            if time.monotonic() > renewed + 5:
                renewed = time.monotonic()
                self.renew_leases()
            for pod in self.rest.call("GET", "/api/v1/pods", fieldSelector="spec.nodeName!=")["items"]:
                if pod["spec"]["nodeName"] in self.names:
                    self.report(pod)

    def renew_leases(self):
        for name in self.names:
            lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}
            path = f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}"
            lease["spec"] = {"holderIdentity": name, "renewTime": _now("microseconds")}
            self.rest.send(
                "PATCH", path, lease, {"Content-Type": "application/apply-patch+yaml"}, fieldManager="stand-in"
            )

    def report(self, pod):
        meta, spec, status = pod["metadata"], pod["spec"], pod["status"]
        path = f"/api/v1/namespaces/{meta['namespace']}/pods/{name_of(pod)}"
        if status["phase"] in ("Succeeded", "Failed"):
            if meta.get("deletionGracePeriodSeconds"):
                self.rest.send("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}})
            return
        script = {key.removeprefix("kubette.dev/"): value for key, value in meta.get("annotations", {}).items()}
        age = time.monotonic() - self.started.setdefault(meta["uid"], time.monotonic())
        exit_code = int(script["exit-code"]) if "exit-code" in script and age >= float(script["after"]) else None
        restarts = spec["restartPolicy"] == "Always" or (exit_code and spec["restartPolicy"] == "OnFailure")
        if "deletionTimestamp" in meta:
            exit_code, restarts = 143, False
        ready = exit_code is None and script.get("ready") != "false"
        phase = "Running" if exit_code is None or restarts else "Failed" if exit_code else "Succeeded"
        crashing = exit_code is not None and restarts
        if (phase, ready) == (status["phase"], is_true(pod, "Ready")) and not crashing:
            return
        state = {"running": {"startedAt": _now()}}
        if phase != "Running":
            state = {"terminated": {"exitCode": exit_code, "finishedAt": _now()}}
        count = max((each["restartCount"] for each in status.get("containerStatuses", ())), default=0) + bool(crashing)
        number = next(self.addresses)
        address = status.get("podIP") or f"10.244.{number // 250 % 250}.{number % 250 + 2}"
        reported = {
            "phase": phase,
            "startTime": status.get("startTime") or _now(),
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [
                {"type": kind, "status": str(ready), "lastTransitionTime": _now()}
                for kind in ("Ready", "ContainersReady")
            ],
            "containerStatuses": [
                {"name": each["name"], "image": each["image"], "ready": ready, "restartCount": count, "state": state}
                for each in spec["containers"]
            ],
        }
        if crashing:
            self.started[meta["uid"]] = time.monotonic() + 1
        self.rest.send("PATCH", f"{path}/status", {"metadata": {"uid": meta["uid"]}, "status": reported}, _STRATEGIC)


@contextlib.contextmanager
def stand_in_nodes(kubeconfig, count):
    rest, stopping = Rest(kubeconfig), threading.Event()
    thread = threading.Thread(target=_StandIn(rest, count).run, args=(stopping,))
    thread.start()
    try:
        wait_until(lambda: not any(node["spec"].get("taints") for node in rest.list("nodes")), "untainted nodes")
        yield
    finally:
        stopping.set()
        thread.join()
