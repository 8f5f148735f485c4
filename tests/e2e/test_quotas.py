import pytest

from tests.e2e.scenario import pod


def limit(k8s, hard, name="limit", **spec):
    k8s.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": {"hard": hard, **spec}}
    )
    k8s.wait("resourcequotas", name, lambda quota: quota["status"]["used"].keys() == hard.keys())


def expect_used(k8s, used, name="limit"):
    k8s.wait("resourcequotas", name, lambda quota: quota["status"]["used"] == used)


def refusal(k8s, obj):
    # A dry run, since the server may take a moment to learn of a quota.
    answer = k8s.eventually(lambda: k8s.send("POST", k8s.path(obj), obj, dryRun="All"), lambda got: got.code == 403)
    return answer.body["message"]


def sized(name, cpu, **options):
    return pod(name, container={"resources": {"requests": {"cpu": cpu}, "limits": {"memory": "64Mi"}}}, **options)


@pytest.mark.conformance("sig-api-machinery", "A quota charges running pods, refuses the excess, and gives back")
def test_compute_is_charged_and_given_back(k8s):
    limit(k8s, {"pods": "5", "requests.cpu": "1", "limits.memory": "1Gi"})
    assert "must specify limits.memory for: main; requests.cpu for: main" in refusal(k8s, pod("silent"))
    k8s.create(sized("first", "600m"))
    k8s.create(sized("finished", "100m", exit_code=0, restartPolicy="Never"))
    expect_used(k8s, {"pods": "1", "requests.cpu": "600m", "limits.memory": "64Mi"})
    expected = "exceeded quota: limit, requested: requests.cpu=600m, used: requests.cpu=600m, limited: requests.cpu=1"
    k8s.eventually(lambda: refusal(k8s, sized("second", "600m")), lambda message: message.endswith(expected))
    k8s.delete("pods", "first")
    expect_used(k8s, {"pods": "0", "requests.cpu": "0", "limits.memory": "0"})


@pytest.mark.conformance("sig-api-machinery", "A quota with scopes counts only the pods in them")
def test_scopes_choose_their_pods(k8s):
    limit(k8s, {"pods": "1"}, "best-effort", scopes=["BestEffort"])
    expression = {"scopeName": "Terminating", "operator": "Exists"}
    limit(k8s, {"pods": "5"}, "terminating", scopeSelector={"matchExpressions": [expression]})
    k8s.create(pod("plain"))
    k8s.create(sized("sized", "10m", activeDeadlineSeconds=600))
    for name in ("best-effort", "terminating"):
        expect_used(k8s, {"pods": "1"}, name)
    assert "exceeded quota: best-effort" in refusal(k8s, pod("another"))


@pytest.mark.conformance("sig-api-machinery", "A quota counts storage by class, Services and node ports")
def test_storage_and_services_are_counted(k8s):
    by_class = "slow.storageclass.storage.k8s.io/requests.storage"
    limit(k8s, {"requests.storage": "10Gi", by_class: "3Gi", "services": "2", "services.nodeports": "1"})
    spec = {"storageClassName": "slow", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"generateName": "c-"}, "spec": spec}
    exposed = {"type": "NodePort", "ports": [{"port": 80}]}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"generateName": "s-"}, "spec": exposed}
    k8s.create(claim)
    k8s.create(service)
    expect_used(k8s, {"requests.storage": "2Gi", by_class: "2Gi", "services": "1", "services.nodeports": "1"})
    assert by_class in refusal(k8s, claim)
    assert "services.nodeports=1" in refusal(k8s, service)


@pytest.mark.conformance("sig-api-machinery", "Quota, garbage collection and namespace deletion cover a new kind")
def test_quota_collection_and_namespace_deletion_follow_a_new_kind(k8s):
    group = f"{k8s.namespace}.example.test"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [version],
    }
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    k8s.create({**kind, "metadata": {"name": f"widgets.{group}"}, "spec": spec})
    k8s.eventually(lambda: k8s.send("GET", f"/apis/{group}/v1/widgets").code == 200)
    widgets = [{"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": name}} for name in "abc"]
    owner = k8s.create(widgets[0])["metadata"]
    widgets[1]["metadata"]["ownerReferences"] = [
        {"apiVersion": f"{group}/v1", "kind": "Widget", "name": "a", "uid": owner["uid"]}
    ]
    k8s.create(widgets[1])
    limit(k8s, {f"count/widgets.{group}": "2"})
    assert "exceeded quota" in refusal(k8s, widgets[2])
    k8s.delete(f"widgets.{group}", "a")
    k8s.wait_gone(f"widgets.{group}", "b")
    expect_used(k8s, {f"count/widgets.{group}": "0"})
    k8s.eventually(lambda: k8s.send("POST", k8s.path(widgets[2]), widgets[2]).code == 201)
    k8s.delete("namespaces", k8s.namespace)
    k8s.wait_gone("namespaces", k8s.namespace)
    assert k8s.call("GET", f"/apis/{group}/v1/widgets")["items"] == []
