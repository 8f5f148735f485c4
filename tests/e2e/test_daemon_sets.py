import itertools
from collections import Counter

import pytest

from tests.e2e.workloads import (
    PodHistory,
    change_template,
    is_serving,
    roll_out,
    uids,
    version,
    versions,
    wait_status,
    workload,
)

SETS = "daemonsets"


def create(k8s, **spec):
    k8s.create(workload("DaemonSet", **spec))
    return wait_status(k8s, SETS, numberAvailable=len(k8s.nodes()))


def wait_nodes(k8s, nodes):
    k8s.eventually(
        lambda: sorted(pod["spec"].get("nodeName", "") for pod in k8s.list("pods")), lambda found: found == nodes
    )


def wait_versions(k8s, counts):
    k8s.eventually(lambda: Counter(versions(k8s).values()), lambda found: found == counts)


@pytest.mark.conformance("sig-apps", "A DaemonSet runs one pod on each node, cordoned or not")
def test_each_node_gets_a_pod_even_a_cordoned_one(k8s):
    nodes = k8s.nodes()
    k8s.change_node(nodes[0], {"spec": {"unschedulable": True}}, {"spec": {"unschedulable": None}})
    status = create(k8s)["status"]
    wait_nodes(k8s, nodes)
    counts = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberReady")
    assert {status[name] for name in counts} == {len(nodes)}
    (revision,), pod = k8s.list("controllerrevisions"), k8s.list("pods")[0]
    assert pod["metadata"]["labels"] == revision["metadata"]["labels"] | {"pod-template-generation": "1"}
    required = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    pin = {"key": "metadata.name", "operator": "In", "values": [pod["spec"]["nodeName"]]}
    assert required == {"nodeSelectorTerms": [{"matchFields": [pin]}]}
    forever = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    assert forever in pod["spec"]["tolerations"]


@pytest.mark.conformance("sig-apps", "A DaemonSet's pods come and go with the labels of nodes")
def test_pods_follow_the_labels_of_nodes(k8s):
    label, node = "example.test/daemon", k8s.nodes()[1]
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": label, "operator": "Exists"}]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    k8s.create(workload("DaemonSet", template=version(1, affinity=affinity)))
    wait_status(k8s, SETS, desiredNumberScheduled=0)
    unlabel = {"metadata": {"labels": {label: None}}}
    k8s.change_node(node, {"metadata": {"labels": {label: "yes"}}}, unlabel)
    wait_nodes(k8s, [node])
    k8s.patch("nodes", node, unlabel)
    wait_nodes(k8s, [])


@pytest.mark.conformance("sig-apps", "A DaemonSet puts no new pod on a tainted node until it tolerates the taint")
def test_a_taint_keeps_new_pods_off_until_it_is_tolerated(k8s):
    create(k8s)
    tainted, *others = nodes = k8s.nodes()
    taint = {"key": "example.test/dedicated", "effect": "NoSchedule"}
    k8s.change_node(tainted, {"spec": {"taints": [taint]}}, {"spec": {"taints": None}})
    # Upstream counts again only when something else wakes the DaemonSet.
    pokes = ({"metadata": {"annotations": {"poke": str(number)}}} for number in itertools.count())
    k8s.eventually(lambda: k8s.patch(SETS, "web", next(pokes)), lambda found: found["status"]["numberMisscheduled"])
    wait_status(k8s, SETS, desiredNumberScheduled=len(others), numberMisscheduled=1)
    k8s.kubectl("delete", "pods", f"--field-selector=spec.nodeName={tainted}")
    wait_status(k8s, SETS, numberMisscheduled=0)
    wait_nodes(k8s, others)
    roll_out(k8s, SETS, version(1, tolerations=[taint | {"operator": "Exists"}]))
    wait_nodes(k8s, nodes)


@pytest.mark.conformance("sig-apps", "A DaemonSet updates one node at a time, and can be rolled back")
def test_an_update_takes_one_node_at_a_time_and_can_be_undone(k8s):
    create(k8s)
    count, history = len(k8s.nodes()), PodHistory(k8s)
    roll_out(k8s, SETS, version(2))
    assert min(sum(map(is_serving, state.values())) for state in history.states()) == count - 1
    k8s.kubectl("rollout", "undo", "daemonset/web")
    wait_versions(k8s, {1: count})
    assert k8s.kubectl("rollout", "history", "daemonset/web").split()[3::2] == ["2", "3"]


@pytest.mark.conformance("sig-apps", "A DaemonSet's broken update stops at maxUnavailable, and the next mends it")
def test_a_broken_update_stops_at_max_unavailable_and_is_mended_by_the_next(k8s):
    create(k8s, updateStrategy={"rollingUpdate": {"maxUnavailable": 2}}, revisionHistoryLimit=0)
    count = len(k8s.nodes())
    change_template(k8s, SETS, version(2, ready=False))
    wait_status(k8s, SETS, updatedNumberScheduled=2, numberUnavailable=2)
    wait_versions(k8s, {1: count - 2, 2: 2})
    roll_out(k8s, SETS, version(3))
    wait_versions(k8s, {3: count})
    k8s.eventually(lambda: [each["revision"] for each in k8s.list("controllerrevisions")] == [3])


@pytest.mark.conformance("sig-apps", "A DaemonSet that surges leaves no node without a ready pod")
def test_a_surge_leaves_no_node_unserved(k8s):
    create(k8s, updateStrategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})
    count, history = len(k8s.nodes()), PodHistory(k8s)
    change_template(k8s, SETS, version(2))
    wait_versions(k8s, {2: count})
    states = [state.values() for state in history.states()]
    assert {len({pod["spec"]["nodeName"] for pod in pods if is_serving(pod)}) for pods in states} == {count}
    assert max(sum("deletionTimestamp" not in pod["metadata"] for pod in pods) for pods in states) == count + 1


@pytest.mark.conformance("sig-apps", "A DaemonSet with OnDelete updates only the pods that are deleted")
def test_on_delete_updates_only_what_is_deleted(k8s):
    create(k8s, updateStrategy={"type": "OnDelete"})
    before = uids(k8s)
    change_template(k8s, SETS, version(2))
    wait_status(k8s, SETS, updatedNumberScheduled=0)
    assert uids(k8s) == before
    k8s.delete("pods", min(versions(k8s)))
    wait_versions(k8s, {1: len(before) - 1, 2: 1})
