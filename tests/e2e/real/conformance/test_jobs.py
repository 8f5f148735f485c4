"""Jobs whose pods end in different ways, which takes a real shell."""

import pytest

from tests.e2e.jobs import INDEX, ended, job
from tests.e2e.real.node.pods import STAY, config_map
from tests.e2e.scenario import condition, is_true, manifest, name_of


def indexed(script, completions, container=None, **spec):
    """The script finds its index in `$I`."""
    obj = job(**{"completionMode": "Indexed", "completions": completions, "parallelism": completions, **spec})
    command = ["sh", "-c", f"I=$JOB_COMPLETION_INDEX; {script}"]
    obj["spec"]["template"]["spec"]["containers"][0].update(container or {}, command=command)
    obj["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    return obj


def on_exit(action, code):
    return {"rules": [{"action": action, "onExitCodes": {"operator": "In", "values": [code]}}]}


def attempts(k8s):
    return sorted(int(pod["metadata"]["labels"][INDEX]) for pod in k8s.list("pods"))


@pytest.mark.conformance("sig-apps", "A failure policy can forgive an eviction that would otherwise fail the Job")
def test_an_eviction_is_ignored(k8s):
    k8s.create(config_map("orders", FINISH="no"))
    policy = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    script = "[ $FINISH = yes ] && exit; trap 'exit 1' TERM; sleep 100000 & wait"
    orders = {"envFrom": [{"configMapRef": {"name": "orders"}}]}
    k8s.create(indexed(script, 1, orders, backoffLimit=0, podFailurePolicy=policy))
    name = name_of(k8s.eventually(lambda: k8s.list("pods"), lambda pods: is_true(pods[0], "Ready"))[0])
    events = k8s.watch(k8s.path("pods"), fieldSelector=f"metadata.name={name}")
    k8s.patch("configmaps", "orders", {"data": {"FINISH": "yes"}})
    k8s.call("POST", k8s.path("pods", name, "eviction"), manifest("policy/v1", "Eviction", name))
    evicted = next(pod for kind, pod in events if kind == "DELETED")
    assert evicted["status"]["phase"] == "Failed"
    assert condition(evicted, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"
    status = ended(k8s, "Complete", "CompletionsReached")
    assert (status["succeeded"], status.get("failed")) == (1, None)


@pytest.mark.conformance("sig-apps", "One exit code that matches a FailJob rule ends the Job and its other pods")
def test_one_exit_code_fails_the_job(k8s):
    k8s.create(indexed(f"[ $I = 1 ] && exit 42; {STAY}", 3, backoffLimit=100, podFailurePolicy=on_exit("FailJob", 42)))
    status = ended(k8s, "Failed", "PodFailurePolicy")
    assert "exit code 42" in status["conditions"][-1]["message"]
    k8s.eventually(lambda: attempts(k8s), [1].__eq__)


@pytest.mark.conformance("sig-apps", "With a back-off limit per index, each index has its own retries and outcome")
def test_each_index_is_retried_by_itself(k8s):
    k8s.create(indexed("exit $((I % 2))", 4, backoffLimitPerIndex=1))
    status = ended(k8s, "Failed", "FailedIndexes")
    assert (status["completedIndexes"], status["failedIndexes"]) == ("0,2", "1,3")
    assert (status["succeeded"], status["failed"], attempts(k8s)) == (2, 4, [0, 1, 1, 2, 3, 3])


@pytest.mark.conformance("sig-apps", "A FailIndex rule gives up an index at once, though it has retries left")
def test_a_rule_fails_an_index_without_a_retry(k8s):
    k8s.create(indexed("exit $((I * 7))", 2, backoffLimitPerIndex=3, podFailurePolicy=on_exit("FailIndex", 7)))
    status = ended(k8s, "Failed", "FailedIndexes")
    assert (status["completedIndexes"], status["failedIndexes"], status["failed"]) == ("0", "1", 1)
    assert attempts(k8s) == [0, 1]


@pytest.mark.conformance("sig-apps", "A Job starts no further index once more have failed than maxFailedIndexes")
def test_too_many_failed_indexes_end_the_job(k8s):
    k8s.create(indexed("exit 1", 5, parallelism=1, backoffLimitPerIndex=0, maxFailedIndexes=1))
    status = ended(k8s, "Failed", "MaxFailedIndexesExceeded")
    assert (status["failedIndexes"], status["failed"], attempts(k8s)) == ("0,1", 2, [0, 1])


@pytest.mark.parametrize(
    ("rule", "finishing", "completed"),
    [
        pytest.param(
            {"succeededCount": 3},
            "0|1|2",
            "0-2",
            id="all",
            marks=pytest.mark.conformance("sig-apps", "A success policy that needs every index is the Job's reason"),
        ),
        pytest.param(
            {"succeededCount": 2},
            "0|2",
            "0,2",
            id="count",
            marks=pytest.mark.conformance("sig-apps", "Enough successes complete a Job and end its other pods"),
        ),
        pytest.param(
            {"succeededIndexes": "1"},
            "1",
            "1",
            id="indexes",
            marks=pytest.mark.conformance("sig-apps", "The named indexes complete a Job and end its other pods"),
        ),
    ],
)
def test_a_success_policy(k8s, rule, finishing, completed):
    script = f"case $I in {finishing}) exit;; esac; trap 'exit 1' TERM; sleep 100000 & wait"
    k8s.create(indexed(script, 3, successPolicy={"rules": [rule]}))
    status = ended(k8s, "Complete", "SuccessPolicy")
    assert (status["completedIndexes"], status.get("active"), status["ready"], status["terminating"]) == (
        completed,
        None,
        0,
        0,
    )
    k8s.eventually(lambda: attempts(k8s), [*map(int, finishing.split("|"))].__eq__)
