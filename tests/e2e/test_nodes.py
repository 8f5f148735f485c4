"""These scenarios play the agent of one more node themselves."""

import ipaddress
from datetime import UTC, datetime
from functools import partial

import pytest

from tests.e2e.scenario import condition, is_true, pod
from tests.e2e.workloads import version, workload

UNREACHABLE = "node.kubernetes.io/unreachable"


def report(k8s, ready, **conditions):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    states = {"Ready": ready, **conditions}
    reported = [{"type": kind, "status": str(state), "lastHeartbeatTime": now} for kind, state in states.items()]
    k8s.patch("nodes", k8s.namespace, {"status": {"conditions": reported}}, "status")


def add_node(k8s):
    k8s.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": k8s.namespace}})
    report(k8s, True)
    wait_for_taints(k8s, set())
    return k8s.namespace


def wait_for_taints(k8s, expected, seconds=60):
    def taints(node):
        return {(taint["key"], taint["effect"]) for taint in node["spec"].get("taints", ())}

    return k8s.wait("nodes", k8s.namespace, lambda node: taints(node) == expected, seconds)


def run_there(k8s, name, **spec):
    k8s.create(pod(name, nodeName=k8s.namespace, **spec))
    report_running(k8s, name)


def report_running(k8s, name):
    status = {"phase": "Running", "podIP": "10.244.250.9", "conditions": [{"type": "Ready", "status": "True"}]}
    return k8s.patch("pods", name, {"status": status}, "status")


def wait_for_endpoint(k8s, ready):
    slices = partial(k8s.list, "endpointslices", "kubernetes.io/service-name=patient")
    k8s.eventually(slices, lambda found: found[0]["endpoints"][0]["conditions"]["ready"] == ready)


@pytest.mark.conformance("sig-network", "Each node is given a pod range of its own")
def test_each_node_gets_its_own_pod_range(k8s):
    k8s.wait("nodes", add_node(k8s), lambda node: node["spec"]["podCIDR"])
    ranges = [ipaddress.ip_network(node["spec"]["podCIDR"]) for node in k8s.list("nodes")]
    assert len(set(ranges)) == len(ranges)
    assert {each.prefixlen for each in ranges} == {24}


@pytest.mark.conformance("sig-node", "Pressure and cordons become taints, which go with their cause")
def test_conditions_and_cordons_become_taints(k8s):
    k8s.kubectl("cordon", add_node(k8s))
    report(k8s, True, MemoryPressure=True)
    wait_for_taints(
        k8s, {(f"node.kubernetes.io/{name}", "NoSchedule") for name in ("unschedulable", "memory-pressure")}
    )
    k8s.kubectl("uncordon", k8s.namespace)
    report(k8s, True, MemoryPressure=False)
    wait_for_taints(k8s, set())


@pytest.mark.conformance("sig-node", "A silent node is tainted, and its pods leave as their tolerations end")
def test_a_silent_node_is_tainted_and_its_pods_are_evicted_after_their_tolerations(k8s):
    orphanage = f"{k8s.namespace}-absent"
    add_node(k8s)
    briefly = [{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}]
    k8s.create(workload("StatefulSet", template=version(1, nodeName=k8s.namespace, tolerations=briefly)))
    k8s.wait("pods", "web-0")
    member = report_running(k8s, "web-0")["metadata"]["uid"]
    run_there(k8s, "patient", labels={"app": "patient"})
    service = {"selector": {"app": "patient"}, "ports": [{"port": 80}]}
    k8s.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "patient"}, "spec": service})
    wait_for_endpoint(k8s, ready=True)
    k8s.create(pod("homeless", nodeName=orphanage))
    node = wait_for_taints(k8s, {(UNREACHABLE, "NoSchedule"), (UNREACHABLE, "NoExecute")}, 90)
    assert condition(node, "Ready")["reason"] == "NodeStatusUnknown"
    evicted = k8s.wait("pods", "web-0", lambda found: found["metadata"]["deletionTimestamp"])
    assert condition(evicted, "DisruptionTarget")["reason"] == "DeletionByTaintManager"
    patient = k8s.wait("pods", "patient", lambda found: not is_true(found, "Ready"))
    assert "deletionTimestamp" not in patient["metadata"]
    wait_for_endpoint(k8s, ready=False)
    # Only its node can tell that the pod has stopped, so until then the StatefulSet makes no other.
    assert [each["metadata"]["uid"] for each in k8s.list("pods", "app=web")] == [member]
    report(k8s, True)
    wait_for_taints(k8s, set())
    report_running(k8s, "patient")
    wait_for_endpoint(k8s, ready=True)
    # The wait for silence has also covered the quarantine of a pod whose node does not exist.
    k8s.wait_gone("pods", "homeless")
