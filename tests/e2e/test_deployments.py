import pytest

from tests.e2e.scenario import condition, name_of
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

REVISION = "deployment.kubernetes.io/revision"


def deploy(k8s, **spec):
    k8s.create(workload("Deployment", **spec))
    roll_out(k8s, "deployments")


def sets(k8s):
    """By version."""
    return {int(each["metadata"]["labels"]["version"]): each for each in k8s.list("replicasets")}


def wait_sizes(k8s, wanted):
    k8s.eventually(
        lambda: {number: each["spec"]["replicas"] for number, each in sets(k8s).items()}, lambda found: found == wanted
    )


def wait_progress(k8s, reason):
    return k8s.wait("deployments", "web", lambda found: condition(found, "Progressing")["reason"] == reason)


@pytest.mark.conformance("sig-apps", "A Deployment labels and annotates its ReplicaSet")
def test_a_deployment_labels_and_annotates_its_replica_set(k8s):
    deploy(k8s, replicas=2)
    k8s.kubectl("annotate", "deployment/web", "note=copied")
    replica_set = k8s.eventually(lambda: sets(k8s)[1], lambda found: found["metadata"]["annotations"]["note"])
    digest = replica_set["metadata"]["labels"]["pod-template-hash"]
    assert name_of(replica_set) == f"web-{digest}"
    assert replica_set["spec"]["selector"]["matchLabels"] == {"app": "web", "pod-template-hash": digest}
    assert replica_set["metadata"]["annotations"] == {
        REVISION: "1",
        "deployment.kubernetes.io/desired-replicas": "2",
        "deployment.kubernetes.io/max-replicas": "3",
        "note": "copied",
    }
    deployment = wait_status(k8s, "deployments", replicas=2, updatedReplicas=2, availableReplicas=2)
    assert deployment["metadata"]["annotations"][REVISION] == "1"
    assert {each["reason"]: each["message"] for each in deployment["status"]["conditions"]} == {
        "MinimumReplicasAvailable": "Deployment has minimum availability.",
        "NewReplicaSetAvailable": f'ReplicaSet "web-{digest}" has successfully progressed.',
    }
    k8s.eventually(lambda: f"Scaled up replica set web-{digest} from 0 to 2" in messages(k8s, "ScalingReplicaSet"))


@pytest.mark.conformance("sig-apps", "A rolling update keeps within its surge, and stays available")
def test_a_rolling_update_keeps_within_its_surge_and_stays_available(k8s):
    deploy(k8s, replicas=4, strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})
    history = PodHistory(k8s)
    roll_out(k8s, "deployments", version(2))
    states = [state.values() for state in history.states()]
    assert min(sum(map(is_serving, pods)) for pods in states) == 4
    assert max(sum("deletionTimestamp" not in pod["metadata"] for pod in pods) for pods in states) == 5
    wait_sizes(k8s, {1: 0, 2: 4})


@pytest.mark.conformance("sig-apps", "A Deployment with Recreate never runs two versions at once")
def test_recreate_never_runs_two_versions(k8s):
    deploy(k8s, replicas=3, strategy={"type": "Recreate"})
    history = PodHistory(k8s)
    roll_out(k8s, "deployments", version(2))
    for state in history.states():
        running = [pod for pod in state.values() if pod["status"]["phase"] not in ("Succeeded", "Failed")]
        assert len({pod["metadata"]["labels"]["version"] for pod in running}) <= 1
    wait_sizes(k8s, {1: 0, 2: 3})


@pytest.mark.conformance("sig-apps", "Scaling a Deployment in mid-rollout is shared in proportion")
def test_a_stuck_rollout_scales_in_proportion(k8s):
    deploy(k8s, replicas=10, strategy={"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}})
    change_template(k8s, "deployments", version(2, ready=False))
    wait_sizes(k8s, {1: 8, 2: 5})
    k8s.kubectl("scale", "deployment/web", "--replicas=20")
    wait_sizes(k8s, {1: 14, 2: 9})


@pytest.mark.conformance("sig-apps", "A stuck rollout exceeds its deadline, and a newer one takes over")
def test_a_stuck_rollout_exceeds_its_deadline_and_can_be_rolled_over(k8s):
    deploy(k8s, progressDeadlineSeconds=600)
    change_template(k8s, "deployments", version(2, ready=False))
    # An edit that comes before the controller has reported the new rollout makes it lose track of that rollout.
    wait_progress(k8s, "ReplicaSetUpdated")
    k8s.patch("deployments", "web", {"spec": {"progressDeadlineSeconds": 1}})
    stuck = wait_progress(k8s, "ProgressDeadlineExceeded")
    assert (condition(stuck, "Progressing")["status"], condition(stuck, "Available")["status"]) == ("False", "True")
    k8s.patch("deployments", "web", {"spec": {"progressDeadlineSeconds": 600}})
    change_template(k8s, "deployments", version(3))
    wait_progress(k8s, "NewReplicaSetAvailable")
    wait_sizes(k8s, {1: 0, 2: 0, 3: 1})


@pytest.mark.conformance("sig-apps", "A paused Deployment scales, but does not roll out")
def test_a_paused_deployment_scales_but_does_not_roll(k8s):
    deploy(k8s)
    k8s.kubectl("rollout", "pause", "deployment/web")
    wait_progress(k8s, "DeploymentPaused")
    change_template(k8s, "deployments", version(2))
    k8s.kubectl("scale", "deployment/web", "--replicas=2")
    wait_status(k8s, "deployments", availableReplicas=2, updatedReplicas=0)
    assert set(sets(k8s)) == {1}
    k8s.kubectl("rollout", "resume", "deployment/web")
    roll_out(k8s, "deployments")
    wait_sizes(k8s, {1: 0, 2: 2})


@pytest.mark.conformance("sig-apps", "A Deployment limits its history, and an undo reuses the old ReplicaSet")
def test_history_is_limited_and_undo_reuses_a_replica_set(k8s):
    deploy(k8s, revisionHistoryLimit=1)
    for number in (2, 3):
        roll_out(k8s, "deployments", version(number))
        k8s.kubectl("annotate", "deployment/web", f"kubernetes.io/change-cause=v{number}", "--overwrite")
        wait_status(k8s, "deployments")
    wait_sizes(k8s, {2: 0, 3: 1})
    k8s.kubectl("rollout", "undo", "deployment/web")
    roll_out(k8s, "deployments")
    k8s.eventually(lambda: list(versions(k8s).values()) == [2])
    assert k8s.kubectl("rollout", "history", "deployment/web").split()[3:] == ["3", "v3", "4", "v2"]
    assert sets(k8s)[2]["metadata"]["annotations"][f"{REVISION}-history"] == "2"


@pytest.mark.conformance("sig-apps", "A change of minReadySeconds reaches the ReplicaSet without a rollout")
def test_min_ready_seconds_reaches_the_replica_set_without_a_rollout(k8s):
    deploy(k8s)
    k8s.patch("deployments", "web", {"spec": {"minReadySeconds": 500}})
    unavailable = wait_status(k8s, "deployments", readyReplicas=1, availableReplicas=0, unavailableReplicas=1)
    assert condition(unavailable, "Available")["reason"] == "MinimumReplicasUnavailable"
    assert [each["spec"]["minReadySeconds"] for each in k8s.list("replicasets")] == [500]


@pytest.mark.conformance("sig-apps", "A ReplicaSet's failure to create pods shows on its Deployment")
def test_a_replica_failure_shows_on_the_deployment(k8s):
    k8s.create(workload("Deployment", template=version(1, serviceAccountName="missing")))
    k8s.wait("deployments", "web", lambda found: condition(found, "ReplicaFailure")["reason"] == "FailedCreate")


@pytest.mark.conformance("sig-apps", "A taken ReplicaSet name counts as a collision of the Deployment")
def test_a_released_replica_set_keeps_its_name_and_counts_as_a_collision(k8s):
    deploy(k8s)
    taken = name_of(sets(k8s)[1])
    k8s.kubectl("label", f"replicaset/{taken}", "app=other", "--overwrite")
    wait_status(k8s, "deployments", collisionCount=1, availableReplicas=1)
    owners = {name_of(each): owner_of(each) for each in k8s.list("replicasets")}
    assert owners.pop(taken) is None
    assert list(owners.values()) == ["web"]


@pytest.mark.conformance("sig-apps", "A new Deployment adopts what an earlier one left")
def test_a_new_deployment_adopts_what_an_earlier_one_left(k8s):
    deploy(k8s, replicas=2)
    before = uids(k8s)
    k8s.kubectl("delete", "deployment/web", "--cascade=orphan")
    deploy(k8s, replicas=2)
    assert (uids(k8s), list(map(owner_of, k8s.list("replicasets")))) == (before, ["web"])


@pytest.mark.conformance("sig-apps", "Deployments whose selectors overlap leave each other's pods alone")
def test_deployments_whose_selectors_overlap_do_not_fight(k8s):
    deploy(k8s, replicas=2)
    before = uids(k8s)
    k8s.create(workload("Deployment", "rival", version(2), replicas=1))
    wait_status(k8s, "deployments", "rival", replicas=1, availableReplicas=1)
    wait_status(k8s, "deployments", replicas=2, availableReplicas=2)
    assert {number: owner_of(each) for number, each in sets(k8s).items()} == {1: "web", 2: "rival"}
    assert before < uids(k8s)
