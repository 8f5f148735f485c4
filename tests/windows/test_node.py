"""A node on containerd, or on its stand-in."""

from tests.windows.harness import wait_until

# On a machine of two CPUs, a request for some would leave no whole one.
BURSTABLE = {"requests": {"memory": "32Mi"}}


def test_the_affinity_of_a_shared_container_shrinks_and_grows(node):
    node.create("shared", BURSTABLE)
    whole = node.cpus("shared")
    assert len(whole) == int(node.ask("/api/v1/nodes/node-0")["status"]["capacity"]["cpu"])
    node.create("exclusive", {"limits": {"cpu": "1", "memory": "256Mi"}})
    own = node.cpus("exclusive")
    assert len(own) == 1 and own <= whole - {0}
    wait_until(lambda: node.cpus("shared") == whole - own, "the affinity to shrink")
    node.delete("exclusive")
    wait_until(lambda: node.cpus("shared") == whole, "the affinity to grow")


def test_the_stats_carry_rates(node):
    node.create("measured")
    node.container_id("measured")
    summary = node.ask("/api/v1/nodes/node-0/proxy/stats/summary")
    (container,) = next(pod for pod in summary["pods"] if pod["podRef"]["name"] == "measured")["containers"]
    for figures in (summary["node"], container):
        assert figures["cpu"]["usageNanoCores"] >= 0
        assert figures["cpu"]["usageCoreNanoSeconds"] > 0 < figures["memory"]["workingSetBytes"]


def test_a_linux_pod_is_refused(node):
    node.create("linux", os={"name": "linux"})
    assert wait_until(lambda: node.status("linux").get("reason"), "the refusal") == "PodOSNotSupported"


def test_strict_reservation_takes_the_reserved_cpu_out_of_the_pool(node):
    node.create("lenient", BURSTABLE)
    whole = node.cpus("lenient")
    assert 0 in whole
    node.stop()
    assert not node.start(strict_cpu_reservation=True)
    assert "cpu_manager_state" in node.log.read_text()
    node.clear_checkpoints()
    assert node.start(strict_cpu_reservation=True), node.log.read_text()
    node.create("strict", BURSTABLE)
    assert node.cpus("strict") == whole - {0}
