"""What a node says of itself, whom it admits, and what it does when memory runs short."""

import os
import re

import pytest

from kubette.api.quantity import parse_quantity
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import IMAGE, condition, is_true, pod

NODE, MI = "node-0", 2**20
FOR_PODS = 300 * MI
RESERVED = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") - FOR_PODS


@pytest.fixture(scope="module")
def wishes():
    return Wishes(
        kubelet={
            "maxPods": 20,
            "kubeReserved": {"cpu": "100m", "memory": "1Mi", "ephemeral-storage": "1Gi"},
            "systemReserved": {"cpu": "150m", "memory": str(RESERVED - MI)},
            "evictionHard": {"memory.available": "150Mi", "nodefs.available": "10Mi"},
        }
    )


def page(k8s, path):
    return k8s.call("GET", f"/api/v1/nodes/{NODE}/proxy/{path}")


def asking(name, requests, **spec):
    return pod(name, nodeName=NODE, container={"resources": {"requests": requests}}, **spec)


def failed(k8s, name):
    return k8s.wait("pods", name, lambda found: found["status"]["phase"] == "Failed", 90)["status"]


@pytest.mark.conformance("sig-node", "Reservations and eviction thresholds are not allocatable")
def test_what_is_reserved_or_below_a_threshold_is_not_allocatable(k8s):
    status = k8s.get("nodes", NODE)["status"]
    kept = {
        name: parse_quantity(status["capacity"][name]) - parse_quantity(status["allocatable"][name])
        for name in ("cpu", "memory", "ephemeral-storage")
    }
    assert status["capacity"]["pods"] == status["allocatable"]["pods"] == "20"
    assert (kept["cpu"].millis, kept["memory"].units) == (250, RESERVED + 150 * MI)
    assert kept["ephemeral-storage"].units == 1034 * MI


@pytest.mark.conformance("sig-node", "A node reports its addresses, images and conditions")
def test_a_node_tells_its_addresses_images_and_conditions(k8s):
    node = k8s.wait("nodes", NODE, lambda found: any(IMAGE in each["names"] for each in found["status"]["images"]))
    addresses = {each["type"]: each["address"] for each in node["status"]["addresses"]}
    assert addresses["Hostname"] == NODE
    assert re.fullmatch(r"[0-9.]+", addresses["InternalIP"])
    assert "Port" in node["status"]["daemonEndpoints"]["kubeletEndpoint"]
    assert all(each["sizeBytes"] > 100_000 for each in node["status"]["images"])
    reasons = [condition(node, kind)["reason"] for kind in ("MemoryPressure", "DiskPressure", "PIDPressure")]
    assert reasons == ["KubeletHasSufficientMemory", "KubeletHasNoDiskPressure", "KubeletHasSufficientPID"]


@pytest.mark.conformance("sig-node", "A node serves its health and its configuration")
def test_its_health_and_configuration_can_be_read(k8s):
    assert page(k8s, "healthz") == b"ok"
    config = page(k8s, "configz")["kubeletconfig"]
    assert (config["maxPods"], config["evictionHard"]["memory.available"]) == (20, "150Mi")
    assert config["evictionPressureTransitionPeriod"] == "5m0s"
    assert k8s.send("GET", f"/api/v1/nodes/{NODE}/proxy/nothing").code == 404


@pytest.mark.conformance("sig-node", "A node serves its pods and their use of resources")
def test_pods_and_their_use_are_served_as_metrics_server_needs_them(k8s):
    busy = ["sh", "-c", "trap exit TERM; while true; do sleep 0.05; done"]
    uid = k8s.create(pod("busy", container={"command": busy}))["metadata"]["uid"]
    k8s.wait_ready("busy")
    assert uid in [each["metadata"]["uid"] for each in page(k8s, "pods")["items"]]

    def has_figures(summary):
        ours = {each["podRef"]["uid"]: each for each in summary["pods"]}[uid]
        return all(
            each["startTime"]
            and each["cpu"]["time"]
            and min(each["cpu"]["usageNanoCores"], each["cpu"]["usageCoreNanoSeconds"]) > 0
            and each["memory"]["workingSetBytes"] > 0
            for each in (summary["node"], ours, ours["containers"][0])
        )

    k8s.eventually(lambda: page(k8s, "stats/summary?only_cpu_and_memory=true"), has_figures)
    node = page(k8s, "stats/summary")["node"]
    assert 0 < node["fs"]["availableBytes"] < node["fs"]["capacityBytes"]
    assert 0 < node["rlimit"]["curproc"] < node["rlimit"]["maxpid"]

    text, labels = page(k8s, "metrics/resource").decode(), f'namespace="{k8s.namespace}",pod="busy"'
    for level, subject in (("node", ""), ("pod", f"{{{labels}}}"), ("container", f'{{container="main",{labels}}}')):
        for name in ("cpu_usage_seconds_total", "memory_working_set_bytes"):
            value = re.search(rf"^{level}_{name}{re.escape(subject)} (\S+) \d{{13}}$", text, re.MULTILINE)
            assert float(value[1]) > 0
    assert f'container_start_time_seconds{{container="main",{labels}}} 1' in text


@pytest.mark.conformance("sig-node", "A node refuses a pod that does not fit, unless it is critical")
def test_a_pod_that_does_not_fit_is_refused_unless_it_is_critical(k8s):
    k8s.create(asking("first", {"memory": "100Mi"}))
    k8s.create(asking("small", {"memory": "10Mi"}))
    k8s.wait_ready("first"), k8s.wait_ready("small")
    k8s.create(asking("second", {"memory": "100Mi"}))
    status = failed(k8s, "second")
    assert status["reason"] == "OutOfmemory"
    assert status["message"] == (
        "Pod was rejected: Node didn't have enough resource: memory, "
        f"requested: {100 * MI}, used: {110 * MI}, capacity: {150 * MI}"
    )
    k8s.create(asking("critical", {"memory": "100Mi"}, priorityClassName="system-node-critical"))
    k8s.wait_ready("critical")
    assert failed(k8s, "first")["reason"] == "Preempting"
    assert is_true(k8s.get("pods", "small"), "Ready")
    for name in ("critical", "small"):
        k8s.delete("pods", name)
        k8s.wait_gone("pods", name)


@pytest.mark.conformance("sig-node", "Under memory pressure, the pod that takes too much is evicted")
def test_the_pod_that_takes_too_much_memory_is_evicted(k8s):
    """It comes last, as the condition outlasts it."""
    k8s.create(asking("modest", {"memory": "20Mi"}))
    k8s.wait_ready("modest")
    hold = ["sh", "-c", "dd if=/dev/zero bs=190M count=1 | sleep 100000"]
    k8s.create(pod("greedy", container={"command": hold, "resources": {"requests": {"memory": "10Mi"}}}))
    status = failed(k8s, "greedy")
    assert status["reason"] == "Evicted"
    assert re.fullmatch(
        r"The node was low on resource: memory\. Threshold quantity: 150Mi, available: \d+\w*\. "
        r"Container main was using \d+\w*, request is 10Mi, has larger consumption of memory\. ",
        status["message"],
    )
    assert condition({"status": status}, "DisruptionTarget")["reason"] == "TerminationByKubelet"
    node = k8s.wait("nodes", NODE, lambda found: found["spec"]["taints"])
    assert condition(node, "MemoryPressure")["reason"] == "KubeletHasInsufficientMemory"
    assert [taint["key"] for taint in node["spec"]["taints"]] == ["node.kubernetes.io/memory-pressure"]

    k8s.create(asking("best-effort", {}))
    k8s.create(asking("burstable", {"memory": "10Mi"}))
    assert failed(k8s, "best-effort")["message"] == "Pod was rejected: The node had condition: [MemoryPressure]. "
    k8s.wait_ready("burstable")
    assert is_true(k8s.get("pods", "modest"), "Ready")
