import pytest

from tests.e2e.jobs import INDEX, ended, job
from tests.e2e.scenario import condition, name_of


def running(k8s, count):
    k8s.wait("jobs", "work", lambda found: found["status"].get("active", 0) == found["status"]["ready"] == count)
    return k8s.eventually(lambda: k8s.list("pods"), lambda pods: len(pods) == count)


def has_events(k8s, name, *reasons):
    k8s.eventually(lambda: {event["reason"] for event in k8s.events(name)}, set(reasons).issubset)


@pytest.mark.conformance("sig-apps", "A Job runs pods until it has its completions")
def test_runs_to_completion(k8s):
    k8s.create(job(completions=3, parallelism=2))
    status = ended(k8s, "Complete", "CompletionsReached")
    assert status.keys() == {
        "conditions",
        "startTime",
        "completionTime",
        "succeeded",
        "ready",
        "terminating",
        "uncountedTerminatedPods",
    }
    assert status["succeeded"] == len(k8s.list("pods", "batch.kubernetes.io/job-name=work")) == 3
    has_events(k8s, "work", "SuccessfulCreate", "Completed")


@pytest.mark.conformance("sig-apps", "A Job without completions ends when its first pods succeed")
def test_a_work_queue_ends_with_its_first_pods(k8s):
    k8s.create(job(parallelism=2))
    assert ended(k8s, "Complete", "CompletionsReached")["succeeded"] == 2


@pytest.mark.conformance("sig-apps", "An indexed Job tells each pod its index")
def test_indexed_pods_know_their_index(k8s):
    k8s.create(job(completions=3, parallelism=3, completionMode="Indexed"))
    assert ended(k8s, "Complete", "CompletionsReached")["completedIndexes"] == "0-2"
    (pod,) = k8s.list("pods", f"{INDEX}=1")
    assert (pod["metadata"]["generateName"], pod["spec"]["hostname"]) == ("work-1-", "work-1")
    assert pod["metadata"]["annotations"][INDEX] == "1"
    source = {"fieldRef": {"apiVersion": "v1", "fieldPath": f"metadata.labels['{INDEX}']"}}
    assert pod["spec"]["containers"][0]["env"] == [{"name": "JOB_COMPLETION_INDEX", "valueFrom": source}]


@pytest.mark.conformance("sig-apps", "A Job fails past its back-off limit, under either restart policy")
@pytest.mark.parametrize("restart", ["Never", "OnFailure"])
def test_back_off_limit(k8s, restart):
    k8s.create(job(1, restart, backoffLimit=0))
    assert ended(k8s, "Failed", "BackoffLimitExceeded")["failed"] == 1
    has_events(k8s, "work", "BackoffLimitExceeded")


@pytest.mark.conformance("sig-apps", "A Job lists its failed indexes, and its reason says if they were too many")
@pytest.mark.parametrize(
    ("more", "reason"), [({}, "FailedIndexes"), ({"maxFailedIndexes": 1}, "MaxFailedIndexesExceeded")]
)
def test_back_off_limit_per_index(k8s, more, reason):
    k8s.create(job(1, completions=2, parallelism=2, completionMode="Indexed", backoffLimitPerIndex=0, **more))
    status = ended(k8s, "Failed", reason)
    assert (status["failedIndexes"], status["failed"]) == ("0,1", 2)


@pytest.mark.conformance("sig-apps", "A Job that a failure policy ends names the pod, the exit code and the rule")
def test_failure_policy(k8s):
    rules = [
        {"action": action, "onExitCodes": {"operator": "In", "values": [code]}}
        for action, code in (("Ignore", 1), ("FailJob", 42))
    ]
    k8s.create(job(42, podFailurePolicy={"rules": rules}))
    status, (pod,) = ended(k8s, "Failed", "PodFailurePolicy"), k8s.list("pods")
    assert status["conditions"][-1]["message"] == (
        f"Container main for pod {k8s.namespace}/{name_of(pod)} failed with exit code 42 "
        "matching FailJob rule at index 1"
    )


@pytest.mark.conformance("sig-apps", "A Job that meets its success policy starts no further index")
def test_success_policy(k8s):
    k8s.create(job(completions=5, completionMode="Indexed", successPolicy={"rules": [{"succeededIndexes": "0"}]}))
    assert ended(k8s, "Complete", "SuccessPolicy")["completedIndexes"] == "0"


@pytest.mark.conformance("sig-apps", "A Job past its deadline fails, and its pods are deleted")
def test_deadline(k8s):
    k8s.create(job(None, activeDeadlineSeconds=2))
    assert ended(k8s, "Failed", "DeadlineExceeded")["failed"] == 1
    k8s.eventually(lambda: not k8s.list("pods"))


@pytest.mark.conformance("sig-apps", "Suspending a Job ends its pods without counting them as failed")
def test_suspension_is_no_failure(k8s):
    k8s.create(job(None, parallelism=2, backoffLimit=0))
    running(k8s, 2)
    k8s.patch("jobs", "work", {"spec": {"suspend": True}})
    running(k8s, 0)
    assert condition(k8s.get("jobs", "work"), "Suspended")["reason"] == "JobSuspended"
    k8s.patch("jobs", "work", {"spec": {"suspend": False}})
    running(k8s, 2)
    found = k8s.get("jobs", "work")
    assert (condition(found, "Suspended")["reason"], found["status"].get("failed")) == ("JobResumed", None)
    has_events(k8s, "work", "Suspended", "Resumed")


@pytest.mark.conformance("sig-apps", "An indexed Job that shrinks loses its highest indexes")
def test_an_indexed_job_shrinks_from_its_end(k8s):
    k8s.create(job(None, completions=3, parallelism=3, completionMode="Indexed"))
    running(k8s, 3)
    k8s.patch("jobs", "work", {"spec": {"completions": 2, "parallelism": 2}})
    assert [pod["spec"]["hostname"] for pod in running(k8s, 2)] == ["work-0", "work-1"]


@pytest.mark.conformance("sig-apps", "A Job counts a deleted pod as failed")
def test_a_deleted_pod_counts_as_failed(k8s):
    k8s.create(job(None))
    k8s.delete("pods", name := name_of(running(k8s, 1)[0]))
    k8s.wait_gone("pods", name)
    k8s.wait("jobs", "work", lambda found: found["status"]["failed"] == 1)


@pytest.mark.conformance("sig-apps", "Pods that a Job leaves behind lose its finalizer")
def test_orphaned_pods_lose_their_finalizer(k8s):
    k8s.create(job(None))
    (pod,) = running(k8s, 1)
    assert pod["metadata"]["finalizers"] == ["batch.kubernetes.io/job-tracking"]
    k8s.delete("jobs", "work", propagationPolicy="Orphan")
    k8s.wait("pods", name_of(pod), lambda found: "finalizers" not in found["metadata"])


@pytest.mark.conformance("sig-apps", "A finished Job goes after its TTL, and one with another manager is left alone")
def test_time_to_live_and_other_managers(k8s):
    k8s.create(job(managedBy="example.com/queue") | {"metadata": {"name": "foreign"}})
    k8s.create(job(ttlSecondsAfterFinished=0))
    k8s.wait_gone("jobs", "work")
    assert (k8s.list("pods"), k8s.get("jobs", "foreign")["status"]) == ([], {})


@pytest.mark.conformance("sig-apps", "A CronJob starts a Job on schedule, and records its success")
def test_a_cron_job_starts_a_job_and_sees_it_end(k8s):
    spec = {"schedule": "@every 1s", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job()["spec"]}}
    k8s.create({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "tick"}, "spec": spec})
    k8s.wait("cronjobs", "tick", lambda found: found["status"]["lastSuccessfulTime"])
    meta = k8s.list("jobs")[0]["metadata"]
    assert meta["ownerReferences"][0]["name"] == meta["name"].rpartition("-")[0] == "tick"
    assert "batch.kubernetes.io/cronjob-scheduled-timestamp" in meta["annotations"]
    has_events(k8s, "tick", "SuccessfulCreate", "SawCompletedJob")
