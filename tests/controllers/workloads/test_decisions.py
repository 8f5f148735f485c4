"""The pure decisions of the workload controllers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.objects import Key
from kubette.controllers.workloads.daemon_set import plan as daemon
from kubette.controllers.workloads.daemon_set.placement import NodeFacts, eligible_nodes, tolerations_of
from kubette.controllers.workloads.deployment import history, sizes
from kubette.controllers.workloads.pod_facts import deletion_order
from kubette.controllers.workloads.stateful_set import plan as stateful
from kubette.controllers.workloads.stateful_set.retention import claim_owners
from kubette.controllers.workloads.templates import hashed_name, template_hash
from tests.support.workloads import facts

NOW = 1000.0


def deployment(replicas, surge="25%", unavailable="25%"):
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    return {"metadata": {}, "spec": {"replicas": replicas, "strategy": strategy}, "status": {}}


def replica_set(name, replicas, available=0, sized_for=None):
    annotations = sizes.size_annotations(sized_for) if sized_for else {}
    return {
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"replicas": replicas},
        "status": {"availableReplicas": available},
    }


@pytest.mark.parametrize(
    ("wanted", "new", "old", "step"),
    [
        (deployment(10), (0, 0), [(10, 10)], {"new": 3}),
        (deployment(10), (3, 0), [(10, 10)], {"old0": 8}),
        (deployment(10), (5, 0), [(8, 8)], {}),
        (deployment(10), (5, 2), [(8, 8)], {"old0": 6}),
        (deployment(10), (12, 12), [], {"new": 10}),
        # A broken version in between goes before the one that works.
        (deployment(10), (0, 0), [(8, 8), (5, 0)], {"old1": 0}),
        # Percentages that both round to nothing still let one pod go.
        (deployment(3, 0, "1%"), (0, 0), [(3, 3)], {"old0": 2}),
        (deployment(3, 1, 0), (1, 0), [(3, 3)], {}),
        # The status of a ReplicaSet that has just shrunk is not trusted.
        (deployment(4, 0, 1), (1, 0), [(3, 4)], {}),
    ],
)
def test_a_rolling_step(wanted, new, old, step):
    old_sets = [replica_set(f"old{index}", *counts) for index, counts in enumerate(old)]
    assert sizes.rolling_step(wanted, replica_set("new", *new), old_sets) == step


@given(replicas=st.integers(0, 30), surge=st.integers(0, 5), unavailable=st.integers(0, 5), data=st.data())
def test_a_rollout_ends_and_keeps_within_its_bounds(replicas, surge, unavailable, data):
    wanted = deployment(replicas, surge, unavailable)
    new, old = replica_set("new", 0), replica_set("old", replicas, replicas)
    while sizes.size(old) or new["status"]["availableReplicas"] < replicas:
        step = sizes.rolling_step(wanted, new, [old])
        for each in (new, old):
            each["spec"]["replicas"] = step.get(each["metadata"]["name"], sizes.size(each))
        if not step:
            starting = sizes.size(new) - new["status"]["availableReplicas"]
            assert starting > 0, "the rollout is stuck"
            new["status"]["availableReplicas"] += data.draw(st.integers(1, starting))
        assert sizes.size(new) + sizes.size(old) <= replicas + surge
        assert new["status"]["availableReplicas"] + sizes.size(old) >= replicas - (unavailable or not surge)


@pytest.mark.parametrize(
    ("replicas", "old", "new", "step"),
    [
        (15, 8, 5, {"old": 11, "new": 7}),
        (5, 8, 5, {"old": 5, "new": 3}),
        (0, 8, 5, {"old": 0, "new": 0}),
        (15, 10, 0, {"old": 15}),
        (15, 0, 0, {"new": 15}),
    ],
)
def test_scaling_during_a_rollout_is_proportional(replicas, old, new, step):
    before = deployment(10, 3, 2)
    old_set, new_set = replica_set("old", old, old, before), replica_set("new", new, 0, before)
    assert sizes.rescaled(deployment(replicas, 3, 2), new_set, [old_set]) == step


def test_a_revision_has_64_bits():
    revisions = [
        history.revision_of({"metadata": {"annotations": {history.REVISION: str(n)}}}) for n in (2**63 - 1, 2**63)
    ]
    assert revisions == [2**63 - 1, 0]


def test_the_list_of_earlier_revisions_is_bounded():
    annotations = {}
    for revision in range(1, 2000, 2):
        other = {"metadata": {"annotations": {history.REVISION: str(revision + 1)}}}
        annotations = history.current_annotations(deployment(1), annotations, [other])
    earlier = annotations["deployment.kubernetes.io/revision-history"]
    assert annotations[history.REVISION] == "2001"
    assert 1990 < len(earlier) <= 2000
    assert earlier.split(",") == [str(revision) for revision in range(1201, 2000, 2)]


def test_a_hash_depends_on_content_and_collisions_alone():
    assert (
        template_hash({"a": 1, "b": 2}, 0) == template_hash({"b": 2, "a": 1}, 0) != template_hash({"a": 1, "b": 2}, 1)
    )
    assert hashed_name({"metadata": {"name": "a" * 241 + ".bbbbbbbbbbb"}}, "c" * 10) == "a" * 241 + "-" + "c" * 10


def test_the_order_of_deletion():
    expected = [
        facts("unscheduled", "pending", node=""),
        facts("pending", "pending"),
        facts("unknown", "starting", phase="Unknown"),
        facts("unready", "starting"),
        facts("cheap", deletion_cost=-1),
        facts("crowded", node="full"),
        facts("just-ready", ready_since=NOW - 1),
        facts("restarted", restarts=2),
        facts("young", created=NOW - 100),
        facts("plain"),
        facts("dear", deletion_cost=5, node="full"),
    ]
    assert deletion_order(reversed(expected), {"full": 3}, NOW) == expected


def pods_of(text):
    """From words such as `ready` or `starting/old`. A dash is a pod that is missing."""
    return {index: facts(str(index), *word.split("/")) for index, word in enumerate(text.split()) if word != "-"}


PARALLEL = {"podManagementPolicy": "Parallel"}


def rolling(**options):
    return {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": options}}


@pytest.mark.parametrize(
    ("spec", "pods", "create", "delete"),
    [
        ({}, "", [0], []),
        ({}, "starting", [], []),
        ({}, "ready - ready", [1], []),
        ({}, "ready terminating", [], []),
        ({}, "ready failed ready", [], [1]),
        ({"minReadySeconds": 2000}, "ready", [], []),
        ({"replicas": 1}, "ready ready ready", [], [2]),
        ({"replicas": 1}, "ready ready terminating", [], []),
        ({"replicas": 1}, "starting ready ready", [], []),
        ({"replicas": 1}, "ready ready starting", [], [2]),
        ({"replicas": 1}, "ready starting starting", [], []),
        ({"ordinals": {"start": 1}}, "ready ready ready", [3], []),
        ({"ordinals": {"start": 1}}, "ready ready ready ready", [], [0]),
        (PARALLEL, "- starting", [0, 2], []),
        (PARALLEL | {"replicas": 1}, "failed ready starting", [], [0, 2, 1]),
        ({}, "ready/old ready/old ready/old", [], [2]),
        ({}, "ready/old ready/old ready", [], [1]),
        (PARALLEL, "ready/old ready/old starting", [], []),
        (PARALLEL, "ready/old ready/old terminating/old", [], []),
        (PARALLEL, "starting/old starting/old starting/old", [], [2]),
        (rolling(partition=2), "ready/old ready/old ready", [], []),
        (rolling(partition=9), "ready/old ready/old ready/old", [], []),
        (rolling(maxUnavailable=2), "ready/old ready/old ready/old", [], [2, 1]),
        (PARALLEL | rolling(maxUnavailable="67%"), "ready/old ready/old starting", [], [1]),
        ({"updateStrategy": {"type": "OnDelete"}}, "ready/old ready/old ready/old", [], []),
    ],
)
def test_a_stateful_sets_next_step(spec, pods, create, delete):
    stateful_set = {"spec": {"replicas": 3, "podManagementPolicy": "OrderedReady", **rolling(partition=0), **spec}}
    step = stateful.Plan(stateful_set, pods_of(pods), "new", NOW).next_step()
    assert (list(step.create), list(step.delete)) == (create, delete)


STATES = st.sampled_from(["ready", "starting", "pending", "failed", "terminating"])
PODS = st.builds(facts, st.just("pod"), STATES, st.sampled_from(["old", "new"]))


@given(st.sampled_from([{}, PARALLEL]), st.lists(st.tuples(st.integers(0, 4), st.none() | PODS), max_size=20))
def test_a_plan_that_follows_changes_equals_a_fresh_one(policy, changes):
    spec = {"replicas": 3, "minReadySeconds": 10, "podManagementPolicy": "OrderedReady", **rolling(), **policy}
    stateful_set = {"metadata": {"generation": 1}, "spec": spec, "status": {}}
    pods, plan = {}, stateful.Plan(stateful_set, {}, "new", 0)

    def outcome(plan):
        return plan.next_step(), plan.status("old"), plan.revisions_in_use(), plan.next_available()

    for now, (ordinal, pod) in enumerate(changes):
        pods = {number: each for number, each in (pods | {ordinal: pod}).items() if each}
        plan.update(stateful_set, {ordinal: pod}, now)
        assert outcome(plan) == outcome(stateful.Plan(stateful_set, pods, "new", now))


SET, POD = ("StatefulSet", "db", "set-uid", True), ("Pod", "db-1", "pod-uid", True)
FRIEND, MASTER = ("ConfigMap", "x", "x", False), ("Backup", "x", "x", True)
EARLIER_SET = ("StatefulSet", "db", "gone", True)


@pytest.mark.parametrize(
    ("deleted", "scaled", "replicas", "before", "after"),
    [
        ("Retain", "Retain", 2, [SET, FRIEND], [FRIEND]),
        ("Delete", "Retain", 1, [FRIEND], [FRIEND, SET]),
        ("Retain", "Delete", 2, [POD], []),
        ("Retain", "Delete", 1, [], [POD]),
        ("Delete", "Delete", 1, [SET], [POD]),
        ("Delete", "Delete", 2, [POD], [SET]),
        ("Delete", "Delete", 2, [MASTER], [MASTER]),
        ("Delete", "Delete", 2, [EARLIER_SET], [EARLIER_SET]),
    ],
)
def test_who_owns_a_claim(deleted, scaled, replicas, before, after):
    policy, names = {"whenDeleted": deleted, "whenScaled": scaled}, ("kind", "name", "uid", "controller")
    stateful_set = {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "db", "uid": "set-uid"},
        "spec": {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy},
    }
    owners = claim_owners(stateful_set, 1, "pod-uid", [dict(zip(names, owner, strict=True)) for owner in before])
    assert [tuple(owner[name] for name in names) for owner in owners] == after


@pytest.mark.parametrize(
    ("surge", "unavailable", "nodes", "create", "delete"),
    [
        (0, 1, ["", "ready", "terminating", "failed"], ["0"], []),
        (0, 1, ["ready ready"], [], ["0.1"]),
        (0, 1, ["ready/old", "ready/old"], [], ["0.0"]),
        (0, 1, ["starting", "ready/old"], [], []),
        (0, 1, ["terminating/old", "ready/old"], [], []),
        (0, 1, ["ready/old", "starting/old", "starting/old"], [], ["1.0", "2.0"]),
        (0, "50%", ["ready/old"] * 3, [], ["0.0", "1.0"]),
        (1, 0, ["ready/old", "ready/old"], ["0"], []),
        (1, 0, ["ready/old starting", "ready/old"], [], []),
        (1, 0, ["ready/old failed", "ready/old"], [], []),
        (1, 0, ["ready/old starting", "starting/old"], ["1"], []),
        (1, 0, ["ready/old ready", "ready/old"], [], ["0.0"]),
        (1, 0, ["starting/old starting"], [], ["0.0"]),
        (1, 0, ["terminating"], ["0"], []),
    ],
)
def test_a_daemon_sets_next_step(surge, unavailable, nodes, create, delete):
    pods = {
        str(node): [facts(f"{node}.{index}", *word.split("/")) for index, word in enumerate(words.split())]
        for node, words in enumerate(nodes)
    }
    daemon_set = {"spec": rolling(maxSurge=surge, maxUnavailable=unavailable)}
    step = daemon.Plan(daemon_set, dict.fromkeys(pods, True), pods, "new", NOW).next_step()
    assert (step.create, [pod.key.name for pod in step.delete]) == (create, delete)


@pytest.mark.parametrize(
    ("pod", "taint", "eligible"),
    [
        ({}, ("dedicated", "NoSchedule"), {"a": False}),
        ({}, ("dedicated", "NoExecute"), {}),
        ({"tolerations": [{"operator": "Exists"}]}, ("dedicated", "NoExecute"), {"a": True}),
        ({}, ("node.kubernetes.io/unreachable", "NoExecute"), {"a": True}),
        ({}, ("node.kubernetes.io/network-unavailable", "NoSchedule"), {"a": False}),
        ({"hostNetwork": True}, ("node.kubernetes.io/network-unavailable", "NoSchedule"), {"a": True}),
        ({"nodeSelector": {"disk": "slow"}}, None, {}),
        ({"nodeSelector": {"disk": "fast"}}, None, {"a": True}),
        ({"nodeName": "b"}, None, {}),
    ],
)
def test_where_a_daemon_belongs(pod, taint, eligible):
    node = NodeFacts({"disk": "fast"}, [{"key": taint[0], "effect": taint[1]}] if taint else [])
    assert eligible_nodes(pod, {Key("", "a"): node}) == eligible


def test_a_daemon_tolerates_an_unready_node_for_good():
    forever = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    tolerations = tolerations_of({"tolerations": [forever | {"tolerationSeconds": 5}]})
    assert [each for each in tolerations if each["key"] == forever["key"]] == [forever]
