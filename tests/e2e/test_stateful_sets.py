from itertools import pairwise

import pytest

from tests.e2e.scenario import name_of
from tests.e2e.workloads import (
    PodHistory,
    change_template,
    is_serving,
    messages,
    owner_of,
    roll_out,
    uids,
    version,
    versions,
    wait_status,
    workload,
)

SETS = "statefulsets"
# No volume ever comes for these claims, so their pods stay pending whatever storage the cluster has.
UNBOUND = {
    "podManagementPolicy": "Parallel",
    "volumeClaimTemplates": [
        {
            "metadata": {"name": "data", "labels": {"disk": "fast"}},
            "spec": {
                "storageClassName": "",
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "1Mi"}},
            },
        }
    ],
}


def create(k8s, **spec):
    k8s.create(workload("StatefulSet", serviceName="peers", **spec))


def wait_versions(k8s, *numbers, start=0):
    wanted = {f"web-{ordinal}": number for ordinal, number in enumerate(numbers, start)}
    k8s.eventually(lambda: versions(k8s), lambda found: found == wanted)
    return wait_status(k8s, SETS, replicas=len(numbers), readyReplicas=len(numbers))


def claim_owners(k8s):
    return {name_of(claim): owner_of(claim) for claim in k8s.list("persistentvolumeclaims")}


@pytest.mark.conformance("sig-apps", "A StatefulSet starts its pods in order, and ends them in reverse")
def test_pods_come_in_order_and_go_in_reverse(k8s):
    history = PodHistory(k8s)
    create(k8s, replicas=3)
    wait_versions(k8s, 1, 1, 1)
    k8s.kubectl("scale", "statefulset/web", "--replicas=0")
    wait_versions(k8s)
    states = history.states()
    for state in states:
        assert sorted(state) == [f"web-{ordinal}" for ordinal in range(len(state))]
        assert all(is_serving(state[name]) for name in sorted(state)[:-1])
    assert max(map(len, states)) == 3
    k8s.eventually(lambda: "create Pod web-0 in StatefulSet web successful" in messages(k8s, "SuccessfulCreate"))
    k8s.eventually(lambda: "delete Pod web-0 in StatefulSet web successful" in messages(k8s, "SuccessfulDelete"))


@pytest.mark.conformance("sig-apps", "The pods of a Parallel StatefulSet do not wait for each other")
def test_parallel_pods_do_not_wait_for_each_other(k8s):
    create(k8s, replicas=3, podManagementPolicy="Parallel", template=version(1, ready=False))
    wait_status(k8s, SETS, replicas=3, readyReplicas=0)


@pytest.mark.conformance("sig-apps", "A StatefulSet's replaced pod keeps its name, host name and ordinal")
def test_a_pod_keeps_its_identity(k8s):
    create(k8s, ordinals={"start": 5})
    status, before = wait_versions(k8s, 1, start=5)["status"], uids(k8s)
    k8s.delete("pods", "web-5")
    pod = k8s.wait("pods", "web-5", lambda found: found["metadata"]["uid"] not in before)
    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == ("web-5", "peers")
    assert pod["metadata"]["labels"] == {
        "app": "web",
        "version": "1",
        "apps.kubernetes.io/pod-index": "5",
        "statefulset.kubernetes.io/pod-name": "web-5",
        "controller-revision-hash": status["updateRevision"],
    }
    k8s.patch(SETS, "web", {"spec": {"ordinals": {"start": 6}}})
    wait_versions(k8s, 1, start=6)


@pytest.mark.conformance("sig-apps", "A StatefulSet updates from the top, one pod at a time, and can be rolled back")
def test_an_update_goes_downwards_one_pod_at_a_time_and_can_be_undone(k8s):
    create(k8s, replicas=3)
    first = wait_versions(k8s, 1, 1, 1)["status"]["updateRevision"]
    history = PodHistory(k8s)
    change_template(k8s, SETS, version(2))
    wait_versions(k8s, 2, 2, 2)
    states = history.states()
    assert min(sum(map(is_serving, state.values())) for state in states) == 2
    assert [name for a, b in pairwise(states) for name in b.keys() - a.keys()] == ["web-2", "web-1", "web-0"]
    k8s.wait(SETS, "web", lambda found: found["status"]["currentRevision"] != first)
    k8s.kubectl("rollout", "undo", "statefulset/web")
    roll_out(k8s, SETS)
    assert wait_versions(k8s, 1, 1, 1)["status"]["updateRevision"] == first
    assert k8s.get("controllerrevisions", first)["revision"] == 3


@pytest.mark.conformance("sig-apps", "Pods below a StatefulSet's partition keep their version, even if replaced")
def test_pods_below_the_partition_stay_as_they_were_even_when_replaced(k8s):
    create(k8s, replicas=3, updateStrategy={"rollingUpdate": {"partition": 2}})
    wait_versions(k8s, 1, 1, 1)
    change_template(k8s, SETS, version(2))
    wait_versions(k8s, 1, 1, 2)
    before = uids(k8s)
    k8s.delete("pods", "web-0")
    k8s.eventually(lambda: uids(k8s) - before)
    wait_versions(k8s, 1, 1, 2)
    wait_status(k8s, SETS, currentReplicas=2, updatedReplicas=1)
    k8s.patch(SETS, "web", {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}})
    wait_versions(k8s, 2, 2, 2)


@pytest.mark.conformance("sig-apps", "A StatefulSet with OnDelete updates only the pods that are deleted")
def test_on_delete_updates_only_what_is_deleted(k8s):
    create(k8s, replicas=2, updateStrategy={"type": "OnDelete"})
    wait_versions(k8s, 1, 1)
    change_template(k8s, SETS, version(2))
    wait_status(k8s, SETS, updatedReplicas=0)
    k8s.delete("pods", "web-0")
    wait_versions(k8s, 2, 1)


@pytest.mark.conformance("sig-apps", "A StatefulSet deletes revisions beyond its limit")
def test_revisions_beyond_the_limit_are_deleted(k8s):
    create(k8s, revisionHistoryLimit=1)
    wait_versions(k8s, 1)
    for number in (2, 3):
        change_template(k8s, SETS, version(number))
        wait_versions(k8s, number)
    k8s.eventually(lambda: sorted(each["revision"] for each in k8s.list("controllerrevisions")) == [2, 3])


@pytest.mark.conformance("sig-apps", "A new StatefulSet adopts the pods and revisions of an earlier one")
def test_a_new_set_adopts_the_pods_and_revisions_of_an_earlier_one(k8s):
    create(k8s, replicas=2)
    wait_versions(k8s, 1, 1)
    before = uids(k8s)
    k8s.kubectl("delete", "statefulset/web", "--cascade=orphan")
    create(k8s, replicas=2)
    wait_status(k8s, SETS, readyReplicas=2, updatedReplicas=2)
    assert (uids(k8s), list(map(owner_of, k8s.list("controllerrevisions")))) == (before, ["web"])


@pytest.mark.conformance("sig-apps", "Each pod of a StatefulSet gets claims of its own")
def test_each_pod_gets_its_claims(k8s):
    create(k8s, **UNBOUND)
    volumes = k8s.wait("pods", "web-0")["spec"]["volumes"]
    assert {"name": "data", "persistentVolumeClaim": {"claimName": "data-web-0"}} in volumes
    assert k8s.get("persistentvolumeclaims", "data-web-0")["metadata"]["labels"] == {"app": "web", "disk": "fast"}
    message = "create Claim data-web-0 Pod web-0 in StatefulSet web success"
    k8s.eventually(lambda: message in messages(k8s, "SuccessfulCreate"))


@pytest.mark.conformance("sig-apps", "A StatefulSet keeps or deletes claims as its retention policy says")
@pytest.mark.parametrize("deleted", ["Retain", "Delete"])
@pytest.mark.parametrize("scaled", ["Retain", "Delete"])
def test_claims_are_retained_or_deleted(k8s, deleted, scaled):
    create(k8s, replicas=2, **UNBOUND)
    wait_status(k8s, SETS, replicas=2)
    policy = {"whenDeleted": deleted, "whenScaled": scaled}
    k8s.patch(SETS, "web", {"spec": {"persistentVolumeClaimRetentionPolicy": policy}})
    wait_status(k8s, SETS)
    expected = dict.fromkeys(("data-web-0", "data-web-1"), "web" if deleted == "Delete" else None)
    k8s.eventually(lambda: claim_owners(k8s), lambda found: found == expected)
    k8s.patch(SETS, "web", {"spec": {"replicas": 1}})
    k8s.wait_gone("pods", "web-1")
    if scaled == "Delete":
        del expected["data-web-1"]
    k8s.eventually(lambda: claim_owners(k8s), lambda found: found == expected)
    k8s.delete(SETS, "web")
    k8s.wait_gone("pods", "web-0")
    k8s.eventually(lambda: claim_owners(k8s), lambda found: found == ({} if deleted == "Delete" else expected))
