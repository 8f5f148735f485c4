"""Simulated Windows nodes."""

import pytest

from kubette.testing import Cluster, Node
from tests.support.manifests import pod


def on(node, name, labels=None, **spec):
    made = pod(name)
    made["metadata"]["labels"] = labels or {}
    made["spec"] |= {"nodeName": node, **spec}
    return made


def test_every_node_holds_a_pod_to_its_own_system():
    with Cluster(nodes=[Node("win", os="windows"), Node("lin")], clock="virtual") as cluster:
        assert cluster.get("node/win")["metadata"]["labels"]["node.kubernetes.io/windows-build"] == "10.0.20348"
        cluster.patch("node/lin", {"metadata": {"labels": {"kubernetes.io/os": "windows"}}})
        cluster.apply(on("win", "linux", os={"name": "linux"}))
        cluster.apply(on("lin", "windows", os={"name": "windows"}))
        cluster.apply(on("win", "labelled", {"kubernetes.io/os": "linux"}))
        cluster.apply(on("win", "unstated", securityContext={"runAsUser": 1000}))
        cluster.settle()
        found = {each["metadata"]["name"]: each["status"] for each in cluster.list("pods")}
        assert {name: status.get("reason", status["phase"]) for name, status in found.items()} == {
            "linux": "PodOSNotSupported",
            "windows": "PodOSNotSupported",
            "labelled": "PodOSSelectorNodeLabelDoesNotMatch",
            "unstated": "Running",
        }
        (warning,) = (each for each in cluster.list("events") if each["reason"] == "LinuxSettingsIgnored")
        assert warning["message"].endswith("no effect: runAsUser")


def test_exclusive_cpus_are_behind_the_gate():
    options = {
        "nodes": [Node(machine="os=windows,sockets=2,cores=64,threads=2")],
        "kubelet_config": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"},
    }
    with pytest.raises(ValueError, match="WindowsCPUAndMemoryAffinity"), Cluster(**options):
        pass
    with Cluster(**options, feature_gates={"WindowsCPUAndMemoryAffinity": True}) as cluster:
        cluster.apply(pod("big", resources={"limits": {"cpu": "64", "memory": "1Gi"}}))
        cluster.wait("pod/big", condition="Ready")
        assert cluster.cpus("pod/big") == set(range(64, 128))
