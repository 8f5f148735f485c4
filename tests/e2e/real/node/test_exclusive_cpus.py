import os

import pytest

from tests.e2e.real.node.pods import pod_of, sh, shell
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import condition
from tests.support.cpus import allowed_list, listed

RESERVED = {min(os.sched_getaffinity(0))}
QUOTA = "cd /sys/fs/cgroup; cat cpu.max 2>/dev/null || cat cpu*/cpu.cfs_quota_us"
SMALL = {"requests": {"memory": "8Mi"}}

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one CPU is reserved, and one is given out")


@pytest.fixture(scope="module", params=["shared", "strict"])
def wishes(request):
    return Wishes(
        kubelet={
            "cpuManagerPolicy": "static",
            "cpuManagerPolicyOptions": {"strict-cpu-reservation": str(request.param == "strict").lower()},
            "cpuManagerReconcilePeriod": "1s",
            "reservedSystemCPUs": str(*RESERVED),
            "memoryManagerPolicy": "Static",
            "evictionHard": {"memory.available": "50Mi"},
            "reservedMemory": [{"numaNode": 0, "limits": {"memory": "50Mi"}}],
            "topologyManagerPolicy": "single-numa-node",
        }
    )


def whole(cpus):
    return {"limits": {"cpu": str(cpus), "memory": "32Mi"}}


def allowed(k8s, pod, kind="Cpus"):
    return listed(sh(k8s, pod, allowed_list(kind)))


def test_the_shared_cpus_follow_the_reservation_and_the_guaranteed_pods(k8s, wishes):
    status = k8s.get("nodes", k8s.nodes()[0])["status"]
    count = int(status["capacity"]["cpu"])
    assert int(status["allocatable"]["cpu"]) == count - 1
    k8s.create(pod_of("burstable", shell("main", resources=SMALL)))
    k8s.wait_ready("burstable")
    pool = allowed(k8s, "burstable")
    if wishes.kubelet["cpuManagerPolicyOptions"]["strict-cpu-reservation"] == "true":
        assert len(pool) == count - 1 and not pool & RESERVED
        return
    assert len(pool) == count and pool > RESERVED

    setup = shell("setup", allowed_list(), resources=whole(1))
    k8s.create(pod_of("guaranteed", shell("main", resources=whole(1)), initContainers=[setup]))
    k8s.wait_ready("guaranteed")
    own = allowed(k8s, "guaranteed")
    assert len(own) == 1 and own != RESERVED
    assert listed(k8s.kubectl("logs", "guaranteed", "--container=setup")) == own
    assert len(allowed(k8s, "guaranteed", "Mems")) == 1
    assert sh(k8s, "guaranteed", QUOTA).split()[0] in ("max", "-1")
    k8s.eventually(lambda: allowed(k8s, "burstable"), lambda cpus: cpus == pool - own)

    smaller = {"limits": {"cpu": "500m"}, "requests": {"cpu": "500m"}}
    patch = {"spec": {"containers": [{"name": "main", "resources": smaller}]}}
    k8s.patch("pods", "guaranteed", patch, "resize", "application/strategic-merge-patch+json")
    pending = k8s.eventually(lambda: condition(k8s.get("pods", "guaranteed"), "PodResizePending"))
    assert pending["reason"] == "Infeasible"
    assert pending["message"] == 'Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static"'

    k8s.kubectl("delete", "pod/guaranteed")
    k8s.eventually(lambda: allowed(k8s, "burstable"), lambda cpus: cpus == pool)
    assert k8s.get("pods", "burstable")["status"]["containerStatuses"][0]["restartCount"] == 0
