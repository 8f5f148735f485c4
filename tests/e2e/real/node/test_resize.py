import pytest

from tests.e2e.real.node.pods import event, pod_of, sh, shell, statuses
from tests.e2e.scenario import condition

LIMIT = "cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes"
MI = 2**20


def size(memory, cpu="10m"):
    return {"requests": {"cpu": cpu, "memory": "16Mi"}, "limits": {"memory": memory}}


def resize(k8s, name, **sizes):
    """Returns the pod once its node has seen the change."""
    patch = {"spec": {"containers": [{"name": each, "resources": resources} for each, resources in sizes.items()]}}
    changed = k8s.patch("pods", name, patch, "resize", "application/strategic-merge-patch+json")
    return k8s.wait("pods", name, lambda pod: pod["status"]["observedGeneration"] == changed["metadata"]["generation"])


def sized(k8s, name, **sizes):
    def done(pod):
        busy = condition(pod, "PodResizePending") or condition(pod, "PodResizeInProgress")
        return not busy and all(statuses(pod)[each]["resources"] == wanted for each, wanted in sizes.items())

    return statuses(k8s.wait("pods", name, done))


@pytest.mark.conformance("sig-node", "A container is resized in place or by a restart, as its policy says")
def test_a_container_is_resized_in_place_or_by_a_restart_as_its_policy_says(k8s):
    restarts = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    live, rigid = shell("live", resources=size("64Mi")), shell("rigid", resources=size("64Mi"), resizePolicy=restarts)
    k8s.create(pod_of("app", live, rigid))
    k8s.wait_ready("app")
    sizes = {"live": size("256Mi", "20m"), "rigid": size("96Mi")}
    resize(k8s, "app", **sizes)
    k8s.wait("pods", "app", lambda pod: statuses(pod)["rigid"]["restartCount"] and statuses(pod)["rigid"]["ready"])
    found = sized(k8s, "app", **sizes)
    assert (found["live"]["restartCount"], found["rigid"]["restartCount"]) == (0, 1)
    assert found["live"]["allocatedResources"] == {"cpu": "20m", "memory": "16Mi"}
    assert [int(sh(k8s, "app", LIMIT, name)) for name in sizes] == [256 * MI, 96 * MI]
    # More than the pod as a whole had before.
    sh(k8s, "app", "dd if=/dev/zero of=/dev/null bs=180M count=1", "live")
    event(k8s, "app", "ResizeCompleted")

    sh(k8s, "app", "dd if=/dev/zero of=/dev/shm/held bs=1M count=40", "live")
    resize(k8s, "app", live=size("24Mi", "20m"))
    stuck = k8s.wait("pods", "app", lambda pod: condition(pod, "PodResizeInProgress")["reason"] == "Error")
    assert "below current usage" in condition(stuck, "PodResizeInProgress")["message"]
    resize(k8s, "app", live=size("128Mi", "20m"))
    assert sized(k8s, "app", live=size("128Mi", "20m"))["live"]["restartCount"] == 0
    assert int(sh(k8s, "app", LIMIT, "live")) == 128 * MI


@pytest.mark.conformance("sig-node", "A resize waits for room, and one beyond the node is refused")
def test_a_resize_waits_for_room_and_one_beyond_the_node_is_refused(k8s):
    node = k8s.nodes()[0]
    cpus = k8s.get("nodes", node)["status"]["allocatable"]["cpu"]
    most = f"{(int(cpus[:-1]) if cpus.endswith('m') else int(cpus) * 1000) * 6 // 10 + 1}m"
    for name, cpu in (("other", most), ("app", "10m")):
        k8s.create(pod_of(name, shell("main", resources=size("64Mi", cpu)), nodeName=node))
    for name in ("other", "app"):
        k8s.wait_ready(name)
    for cpu, reason, words in (
        ("999", "Infeasible", "enough capacity: cpu"),
        (most, "Deferred", "enough resource: cpu"),
    ):
        resize(k8s, "app", main=size("64Mi", cpu))
        pod = k8s.wait("pods", "app", lambda pod, why=reason: condition(pod, "PodResizePending")["reason"] == why)
        assert words in condition(pod, "PodResizePending")["message"]
        assert statuses(pod)["main"]["allocatedResources"]["cpu"] == "10m"
    k8s.delete("pods", "other")
    assert sized(k8s, "app", main=size("64Mi", most))["main"]["restartCount"] == 0
