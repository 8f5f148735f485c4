import pytest

from tests.e2e.scenario import condition, name_of, pod
from tests.e2e.workloads import WEB, messages, owner_of, version, wait_status, workload

both_kinds = pytest.mark.parametrize(
    ("resource", "kind"), [("replicasets", "ReplicaSet"), ("replicationcontrollers", "ReplicationController")]
)


@pytest.mark.conformance("sig-apps", "ReplicaSets and ReplicationControllers make, replace and scale their pods")
@both_kinds
def test_pods_are_made_replaced_and_scaled(k8s, resource, kind):
    k8s.create(workload(kind, replicas=3))
    wait_status(k8s, resource, replicas=3, fullyLabeledReplicas=3, readyReplicas=3, availableReplicas=3)
    first = name_of(k8s.list("pods")[0])
    k8s.eventually(lambda: f"Created pod: {first}" in messages(k8s, "SuccessfulCreate"))
    k8s.delete("pods", first)
    k8s.eventually(lambda: list(map(name_of, k8s.list("pods"))), lambda names: len(names) == 3 and first not in names)
    k8s.kubectl("scale", f"{resource}/web", "--replicas=1")
    wait_status(k8s, resource, replicas=1, readyReplicas=1)
    k8s.eventually(lambda: len(messages(k8s, "SuccessfulDelete")) == 2)


@pytest.mark.conformance("sig-apps", "A matching orphan is adopted, and a pod that stops matching is released")
@both_kinds
def test_an_orphan_is_adopted_and_a_stray_released(k8s, resource, kind):
    k8s.create(pod("early", WEB))
    k8s.create(workload(kind))
    k8s.wait("pods", "early", lambda found: owner_of(found) == "web")
    wait_status(k8s, resource, replicas=1, fullyLabeledReplicas=0)
    k8s.kubectl("label", "pod/early", "app=debug", "--overwrite")
    k8s.wait("pods", "early", lambda found: owner_of(found) is None)
    wait_status(k8s, resource, replicas=1, fullyLabeledReplicas=1)
    assert len(k8s.list("pods")) == 2


@pytest.mark.conformance("sig-apps", "Pods that cannot be created show as a ReplicaFailure until they can")
@both_kinds
def test_pods_that_are_refused_show_as_a_replica_failure(k8s, resource, kind):
    k8s.create(workload(kind, template=version(1, serviceAccountName="late"), replicas=3))
    failing = k8s.wait(resource, "web", lambda found: condition(found, "ReplicaFailure"))
    assert condition(failing, "ReplicaFailure")["reason"] == "FailedCreate"
    assert k8s.eventually(lambda: messages(k8s, "FailedCreate")).pop().startswith("Error creating: ")
    k8s.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "late"}})
    assert not condition(wait_status(k8s, resource, readyReplicas=3), "ReplicaFailure")


@pytest.mark.conformance("sig-apps", "Scaling down takes unscheduled, then unready, then cheap pods first")
def test_the_least_useful_pods_are_deleted_first(k8s):
    k8s.create(pod("unscheduled", WEB, nodeSelector={"disk": "none"}))
    for name, options in {"unready": {"ready": False}, "cheap": {}, "plain": {}}.items():
        k8s.create(pod(name, WEB, **options))
        k8s.wait("pods", name, lambda found: found["status"]["phase"] == "Running")
    k8s.kubectl("annotate", "pod/cheap", "controller.kubernetes.io/pod-deletion-cost=-5")
    k8s.create(workload("ReplicaSet", replicas=4))
    wait_status(k8s, "replicasets", replicas=4, readyReplicas=2)
    for replicas, name in ((3, "unscheduled"), (2, "unready"), (1, "cheap")):
        k8s.patch("replicasets", "web", {"spec": {"replicas": replicas}})
        k8s.wait_gone("pods", name)
    assert list(map(name_of, k8s.list("pods"))) == ["plain"]


@pytest.mark.conformance("sig-apps", "A ReplicaSet deleted with Orphan leaves its pods without an owner")
def test_a_set_that_is_deleted_with_orphaning_does_not_take_its_pods_back(k8s):
    k8s.create(workload("ReplicaSet", replicas=2))
    wait_status(k8s, "replicasets", readyReplicas=2)
    k8s.kubectl("delete", "replicaset/web", "--cascade=orphan")
    assert [owner_of(each) for each in k8s.list("pods")] == [None, None]
