"""The managers in a cluster, as a user sees them."""

import json
import subprocess
import sys

import pytest

from kubette.node.runtime import RuntimeFailure
from kubette.node.simulated.runtime import SimulatedRuntime
from kubette.testing import Cluster, Node
from tests.e2e.scenario import condition
from tests.support.clusters import kubette_up
from tests.support.cpus import allowed_list, listed

MACHINE = "sockets=2,cores=8,threads=2,memory=16Gi,hugepages-1Gi=4Gi"
FIRST, SECOND = {0, 1, 2, 3, 8, 9, 10, 11}, {4, 5, 6, 7, 12, 13, 14, 15}
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0,8"}
MEMORY = {
    "memoryManagerPolicy": "Static",
    "systemReserved": {"memory": "1Gi"},
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
}


def cluster_with(machine=MACHINE, **fields):
    return Cluster(nodes=[Node(machine=machine)], clock="virtual", kubelet_config=fields)


def container(name, cpu, memory="64Mi", pages=0, **more):
    limits = {"cpu": str(cpu), "memory": memory, "hugepages-1Gi": f"{pages}Gi"} if cpu else {}
    return {"name": name, "image": "app", "resources": {"limits": limits}, **more}


def run(cluster, name, *containers, **spec):
    """Returns the reason, or else the phase."""
    cluster.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": containers, **spec}}
    )
    cluster.advance(3)
    status = cluster.get(f"pod/{name}")["status"]
    return status.get("reason", status["phase"])


def allowed(cluster, name, kind):
    return listed(cluster.kubectl("exec", name, "--", *allowed_list(kind).split()))


def test_the_shared_pool_shrinks_and_grows_and_a_snapshot_keeps_the_assignments():
    with cluster_with(**STATIC) as cluster:
        assert cluster.get("node/node-0")["status"]["allocatable"]["cpu"] == "14"
        run(cluster, "shared", container("main", 0))
        run(cluster, "early", container("main", 2))
        before = [container("setup", 4), container("proxy", 2, restartPolicy="Always")]
        run(cluster, "own", container("main", 2), container("half", "500m"), initContainers=before)
        cluster.delete("pod/early")
        own, proxy = cluster.cpus("pod/own"), cluster.cpus("pod/own", container="proxy")
        assert (own, proxy) == ({3, 11}, {2, 10}) and allowed(cluster, "own", "Cpus") == own
        pool = (FIRST | SECOND) - own - proxy
        assert cluster.cpus("pod/shared") == cluster.cpus("pod/own", container="half") == pool

        cluster.restore(cluster.snapshot())
        assert (cluster.cpus("pod/own"), cluster.cpus("pod/shared")) == (own, pool)
        cluster.finish("pod/own", exit_code=1)
        assert cluster.cpus("pod/own") == own
        cluster.delete("pod/own")
        assert cluster.cpus("pod/shared") == FIRST | SECOND


def test_strict_reservation_and_whole_cores():
    options = {"strict-cpu-reservation": "true", "full-pcpus-only": "true"}
    with cluster_with(
        cpuManagerPolicy="static", kubeReserved={"cpu": "500m"}, cpuManagerPolicyOptions=options
    ) as cluster:
        run(cluster, "shared", container("main", 0))
        assert cluster.cpus("pod/shared") == set(range(1, 16))
        assert run(cluster, "odd", container("main", 3)) == "SMTAlignmentError"
        assert run(cluster, "job", container("main", 14), restartPolicy="Never") == "Running"
        assert cluster.cpus("pod/shared") == {8}
        cluster.finish("pod/job")
        assert cluster.cpus("pod/shared") == set(range(1, 16))


@pytest.mark.parametrize(
    ("policy", "scope", "outcomes"),
    [
        ("none", "container", "RRR"),
        ("best-effort", "container", "RRR"),
        ("restricted", "container", "RRT"),
        ("single-numa-node", "container", "TRT"),
        ("single-numa-node", "pod", "TTT"),
    ],
)
def test_each_topology_policy_admits_what_it_should(policy, scope, outcomes):
    with cluster_with(**STATIC, topologyManagerPolicy=policy, topologyManagerScope=scope) as cluster:
        seen = [run(cluster, "wide", container("main", 10))]
        cluster.delete("pod/wide")
        seen.append(run(cluster, "pair", container("one", 5), container("two", 5)))
        cluster.delete("pod/pair")
        assert [run(cluster, name, container("main", 5)) for name in ("left", "right")] == ["Running"] * 2
        seen.append(run(cluster, "rest", container("main", 4)))
        assert seen == [{"R": "Running", "T": "TopologyAffinityError"}[each] for each in outcomes]


def test_memory_and_huge_pages_draw_the_cpus_to_their_numa_node():
    with cluster_with(**STATIC, **MEMORY, topologyManagerPolicy="single-numa-node") as cluster:
        allocatable = cluster.get("node/node-0")["status"]["allocatable"]
        assert (allocatable["memory"], allocatable["hugepages-1Gi"]) == ("11Gi", "4Gi")
        run(cluster, "large", container("main", 2, "5500Mi", pages=1))
        assert allowed(cluster, "large", "Mems") == {1} and cluster.cpus("pod/large") < SECOND
        run(cluster, "paged", container("main", 2, pages=2))
        assert allowed(cluster, "paged", "Mems") == {0} and cluster.cpus("pod/paged") < FIRST
        assert run(cluster, "split", container("main", 1, "1Gi", pages=1)) == "UnexpectedAdmissionError"
        assert run(cluster, "unscheduled", container("main", 1, pages=2)) == "Pending"

        sizes = {"memory": "128Mi"}
        resized = [{"name": "main", "resources": {"limits": sizes, "requests": sizes}}]
        cluster.kubectl(
            "patch", "pod/paged", "--subresource=resize", "-p", json.dumps({"spec": {"containers": resized}})
        )
        cluster.settle()
        pending = condition(cluster.get("pod/paged"), "PodResizePending")
        assert pending["reason"] == "Infeasible" and 'Memory Manager policy "Static"' in pending["message"]


@pytest.mark.parametrize(
    ("machine", "fields", "complaint"),
    [
        (MACHINE, {"cpuManagerPolicy": "Static"}, "cpuManagerPolicy: Unsupported value"),
        (MACHINE, {"cpuManagerPolicy": "static"}, "needs reservedSystemCPUs"),
        (MACHINE, {"reservedSystemCPUs": "0..3"}, "must be a list of CPUs"),
        (MACHINE, {"reservedSystemCPUs": "15-16"}, "names 16, and node-0 has the CPUs 0-15"),
        (MACHINE, STATIC | {"cpuManagerPolicyOptions": {"align-by-socket": "true"}}, 'Unsupported value: "align-by'),
        (MACHINE, STATIC | {"cpuManagerPolicyOptions": {"full-pcpus-only": "yes"}}, 'must be "true" or "false"'),
        (MACHINE, {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}, "needs cpuManagerPolicy: static"),
        (MACHINE, {"memoryManagerPolicy": "Static"}, "needs reservedMemory"),
        (MACHINE, MEMORY | {"kubeReserved": {"memory": "1Gi"}}, "adds up to 1Gi. On node-0 it must equal 2Gi"),
        (MACHINE, MEMORY | {"reservedMemory": [{"numaNode": 2, "limits": {"memory": "1Gi"}}]}, "NUMA nodes 0-1"),
        (MACHINE, MEMORY | {"reservedMemory": MEMORY["reservedMemory"] * 2}, "Duplicate value"),
        (MACHINE, MEMORY | {"reservedMemory": [{"numaNode": 0}]}, "must be above 0"),
        (MACHINE, MEMORY | {"reservedMemory": [{"limits": {"memory": "lots"}}]}, "must be a quantity"),
        ("os=windows", MEMORY, "cannot bind memory"),
        ("numa-nodes=16,cores=16", {"topologyManagerPolicy": "restricted"}, "at most 8"),
        ("cpus=4", {}, "a machine has no 'cpus'"),
        ("sockets=3", {}, "8 cores cannot be spread evenly"),
        ("cores=0", {}, "cores must be a whole number above 0"),
        ("cores=9000", {}, "at most 8192"),
        ("hugepages-2Mi=3Mi", {}, "a whole number of pages"),
        ("hugepages-big=1Gi", {}, "the size in hugepages-big"),
    ],
)
def test_what_cannot_be_met_is_refused_at_the_start(machine, fields, complaint):
    with pytest.raises(ValueError, match=complaint), cluster_with(machine, **fields):
        pass


def test_the_command_describes_all_nodes_or_one(tmp_path):
    flags = [f"--simulated-machine={each}" for each in (MACHINE, "node-1:os=windows,cores=64,threads=2")]
    with kubette_up(tmp_path, "--nodes=2", *flags) as cluster:
        nodes = [node["status"] for node in cluster.kubectl.json("get", "nodes")["items"]]
    seen = [(node["nodeInfo"]["operatingSystem"], node["capacity"]["cpu"]) for node in nodes]
    assert seen == [("linux", "16"), ("windows", "128")]
    command = [sys.executable, "-m", "kubette", "up", "--port=0", f"--data-dir={tmp_path / 'data'}", *flags]
    assert "no node of that name" in subprocess.run(command, capture_output=True, text=True, timeout=60).stderr


def test_a_configuration_file_is_read_anew_for_each_cluster(tmp_path):
    head = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    for fields, cpus in ((STATIC, 2), ({}, 16)):
        (path := tmp_path / "kubelet.json").write_text(json.dumps(head | fields))
        with Cluster(nodes=[Node(cpu=16)], clock="virtual", kubelet_config=path) as cluster:
            run(cluster, "own", container("main", 2))
            assert len(cluster.cpus("pod/own")) == cpus


def test_a_container_that_could_not_be_moved_is_tried_again_after_the_period(monkeypatch):
    async def fail(*_):
        raise RuntimeFailure("busy")

    with cluster_with(**STATIC, cpuManagerReconcilePeriod="30s") as cluster:
        run(cluster, "shared", container("main", 0))
        with monkeypatch.context() as failing:
            failing.setattr(SimulatedRuntime, "update_container_resources", fail)
            run(cluster, "own", container("main", 2))
        cluster.advance(20)
        assert len(cluster.cpus("pod/shared")) == 16
        cluster.advance(10)
        assert len(cluster.cpus("pod/shared")) == 14
