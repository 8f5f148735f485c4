"""A Job named `work`, and how it ends."""

from tests.e2e.scenario import is_true, pod_template

INDEX = "batch.kubernetes.io/job-completion-index"


def job(exit_code=0, restart="Never", **spec):
    template = pod_template({"app": "work"}, exit_code=exit_code, restartPolicy=restart)
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "work"},
        "spec": {"template": template, **spec},
    }


def ended(k8s, kind, reason):
    found = k8s.wait("jobs", "work", lambda found: is_true(found, "Complete") or is_true(found, "Failed"))
    first = "SuccessCriteriaMet" if kind == "Complete" else "FailureTarget"
    assert [(each["type"], each["reason"]) for each in found["status"]["conditions"][-2:]] == [
        (first, reason),
        (kind, reason),
    ]
    assert not any(pod["metadata"].get("finalizers") for pod in k8s.list("pods"))
    return found["status"]
