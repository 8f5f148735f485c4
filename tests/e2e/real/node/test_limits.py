"""Requests and limits, as the kernel has them. These hold on cgroup v1 and v2."""

import pytest

from tests.e2e.real.node.scripts import complaint, container, node_of, output, start, status
from tests.e2e.real.targets import Wishes

MIB = 2**20
# In a cgroup's directory on v2, or given the same path in each hierarchy of v1: memory, CPU quota, CPU weight.
LIMITS = """limits() {
    if [ -e $1/cgroup.controllers ]
    then cat $1/$2/memory.max; cut -d' ' -f1 $1/$2/cpu.max; echo w$(cat $1/$2/cpu.weight)
    else cat $1/memory/$2/memory.limit_in_bytes $1/cpu/$2/cpu.cfs_quota_us; echo s$(cat $1/cpu/$2/cpu.shares); fi
}
"""
CGROUPS = {"name": "cgroups", "hostPath": {"path": "/sys/fs/cgroup"}}


@pytest.fixture(scope="module")
def wishes():
    return Wishes(kubelet={"podPidsLimit": 40})


def resources(requests=None, **limits):
    return {"requests": requests or limits, "limits": limits}


def weight(millis):
    shares = max(millis * 1024 // 1000, 2)
    return f"s{shares}", f"w{1 + (shares - 2) * 9999 // 262142}"


def inspect(k8s, *pods):
    """For each running pod: the cgroups above its container, and the limits of the container, pod and class."""
    script = LIMITS + "cd /host; [ -e cgroup.controllers ] || cd memory\n"
    for name in pods:
        identity = status(k8s, name, state="running")["containerID"].partition("://")[2]
        script += (
            f"own=$(find kubepods -name {identity}); echo $own; for up in . .. ../..; do limits /host $own/$up; done\n"
        )
    mounts = [{"name": "cgroups", "mountPath": "/host"}]
    start(k8s, "inspector", container("main", script, volumeMounts=mounts), volumes=[CGROUPS])
    words = output(k8s, "inspector")
    assert len(words) == 10 * len(pods), words
    rows = (words[first : first + 10] for first in range(0, len(words), 10))
    return [(row[0].split("/")[:-2], row[1:4], row[4:7], row[7:]) for row in rows]


def is_unlimited(limits):
    return limits[:2] == ["max", "max"] or (int(limits[0]) > 2**62 and limits[1] == "-1")


@pytest.mark.conformance("sig-node", "Pods have cgroups by their quality of service, with their limits")
def test_pods_have_cgroups_by_their_class(k8s):
    idle = "exec sleep 600"
    start(k8s, "guaranteed", container("main", idle, resources=resources(cpu="300m", memory="64Mi")))
    modest = resources({"cpu": "100m", "memory": "32Mi"}, cpu="500m", memory="48Mi")
    start(k8s, "burstable", container("main", idle, resources=modest), container("other", idle, resources=modest))
    start(k8s, "best-effort", container("main", idle))
    start(k8s, "as-a-whole", container("main", idle), resources=resources(cpu="400m", memory="80Mi"))
    guaranteed, burstable, best_effort, whole = inspect(k8s, "guaranteed", "burstable", "best-effort", "as-a-whole")

    place, own, pod, _ = guaranteed
    assert place == ["kubepods"]
    assert own[:2] == pod[:2] == [str(64 * MIB), "30000"]
    assert pod[2] in weight(300)

    place, own, pod, group = burstable
    assert place == ["kubepods", "burstable"]
    assert (own[:2], pod[:2]) == ([str(48 * MIB), "50000"], [str(96 * MIB), "100000"])
    assert own[2] in weight(100)
    assert pod[2] in weight(200)
    assert group[2] in weight(200)

    place, own, pod, group = best_effort
    assert place == ["kubepods", "besteffort"]
    assert is_unlimited(own)
    assert is_unlimited(pod)
    assert group[2] in weight(0)

    place, own, pod, _ = whole
    assert place == ["kubepods"]
    assert own[:2] == pod[:2] == [str(80 * MIB), "40000"]


@pytest.mark.conformance("sig-node", "A resize reaches the cgroups of the container and the pod")
def test_a_resize_reaches_the_cgroups_of_container_and_pod(k8s):
    start(k8s, "growing", container("main", "exec sleep 600", resources=resources(cpu="200m", memory="32Mi")))
    status(k8s, "growing", state="running")
    larger = resources(cpu="400m", memory="64Mi")
    patch = {"spec": {"containers": [{"name": "main", "resources": larger}]}}
    k8s.patch("pods", "growing", patch, "resize", "application/strategic-merge-patch+json")
    k8s.eventually(lambda: status(k8s, "growing", state="running"), lambda found: found["resources"] == larger)
    [(_, own, pod, _)] = inspect(k8s, "growing")
    assert own[:2] == pod[:2] == [str(64 * MIB), "40000"]


@pytest.mark.conformance("sig-node", "Limits on memory and processes are enforced")
def test_the_kernel_enforces_limits(k8s):
    hog = "exec tail /dev/zero"
    start(k8s, "hog", container("main", hog, resources=resources(memory="32Mi")))
    start(k8s, "pod-hog", container("main", hog), resources=resources(memory="32Mi"))
    start(k8s, "forker", container("main", "for n in $(seq 60); do sleep 600 & echo $n; done 2>/dev/null"))
    score = "cat /proc/self/oom_score_adj"
    start(k8s, "careless", container("main", score))
    start(k8s, "careful", container("main", score, resources={"requests": {"memory": "512Mi"}}))
    for name in ("hog", "pod-hog"):
        ended = status(k8s, name)["state"]["terminated"]
        assert (ended["exitCode"], ended["reason"]) == (137, "OOMKilled")
    assert 30 < len(output(k8s, "forker")) < 40
    assert output(k8s, "careless") == ["1000"]
    assert 3 <= int(output(k8s, "careful")[0]) < 1000


@pytest.mark.conformance("sig-node", "A RuntimeClass chooses the runtime, and adds its overhead")
def test_a_runtime_class_chooses_the_runtime_and_adds_overhead(k8s):
    kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"}
    overhead = {"podFixed": {"cpu": "100m", "memory": "16Mi"}}
    k8s.create(kind | {"metadata": {"name": "heavy"}, "handler": "runc", "overhead": overhead})
    k8s.create(kind | {"metadata": {"name": "unknown"}, "handler": "no-such-handler"})
    limited = container("main", "exec sleep 600", resources=resources(cpu="500m", memory="64Mi"))
    start(k8s, "heavy", limited, runtimeClassName="heavy")
    start(k8s, "unknown", container("main", "true"), runtimeClassName="unknown")
    assert 'no runtime for "no-such-handler" is configured' in complaint(k8s, "unknown", "FailedCreatePodSandBox")
    [(_, own, pod, _)] = inspect(k8s, "heavy")
    assert (own[:2], pod[:2]) == ([str(64 * MIB), "50000"], [str(80 * MIB), "60000"])


@pytest.mark.conformance("sig-node", "Huge pages are limited, and can back a volume")
def test_huge_pages_are_limited_and_make_a_volume(k8s):
    """Where the machine has a pool. On any other, the pod must stay unscheduled."""
    script = """grep ' /huge ' /proc/mounts | cut -d' ' -f3; cd /sys/fs/cgroup
        cat hugetlb.2MB.max hugetlb/hugetlb.2MB.limit_in_bytes 2>/dev/null
        for size in 4 8; do fallocate -l $((size << 20)) /huge/file 2>/dev/null && echo fits || echo refused; done"""
    limits, mounts = {"hugepages-2Mi": "4Mi", "memory": "64Mi"}, [{"name": "huge", "mountPath": "/huge"}]
    main = container("main", script, resources={"limits": limits}, volumeMounts=mounts)
    start(k8s, "huge", main, volumes=[{"name": "huge", "emptyDir": {"medium": "HugePages"}}])
    if all(node["status"]["capacity"].get("hugepages-2Mi", "0") == "0" for node in k8s.list("nodes")):
        assert "Insufficient hugepages-2Mi" in complaint(k8s, "huge", "FailedScheduling")
    else:
        assert output(k8s, "huge") == ["hugetlbfs", str(4 * MIB), "fits", "refused"]
        assert node_of(k8s, "huge")["status"]["allocatable"]["hugepages-2Mi"] != "0"
