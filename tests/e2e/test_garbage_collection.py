import pytest

from tests.e2e.scenario import condition, name_of, pod

HOLD = "example.test/hold"


def config_map(k8s, name, *owners, **metadata):
    metadata |= {"name": name, "ownerReferences": [reference(owner) for owner in owners]}
    return k8s.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})


def reference(owner):
    uid = owner["metadata"]["uid"]
    return {"apiVersion": "v1", "kind": owner["kind"], "name": name_of(owner), "uid": uid, "blockOwnerDeletion": True}


@pytest.mark.conformance("sig-api-machinery", "Deleting an owner deletes its dependents, and theirs")
def test_dependents_go_after_their_owner(k8s):
    config_map(k8s, "grandchild", config_map(k8s, "child", config_map(k8s, "owner")))
    k8s.delete("configmaps", "owner")
    k8s.wait_gone("configmaps", "grandchild")
    assert k8s.get("configmaps", "child") is None


@pytest.mark.conformance("sig-api-machinery", "A dependent outlives one of its two owners, and forgets it")
def test_a_dependent_stays_while_one_owner_does(k8s):
    first, second = config_map(k8s, "first"), config_map(k8s, "second")
    config_map(k8s, "shared", first, second)
    k8s.delete("configmaps", "first")
    k8s.wait("configmaps", "shared", lambda shared: shared["metadata"]["ownerReferences"] == [reference(second)])


@pytest.mark.conformance("sig-api-machinery", "An owner reference counts only if its UID matches")
def test_an_owner_of_the_same_name_but_another_uid_does_not_count(k8s):
    owner = config_map(k8s, "owner")
    owner["metadata"]["uid"] = "00000000-0000-4000-8000-000000000000"
    config_map(k8s, "child", owner)
    k8s.wait_gone("configmaps", "child")
    assert k8s.get("configmaps", "owner")


@pytest.mark.conformance("sig-api-machinery", "Deleting with Orphan leaves dependents without their owner reference")
def test_orphaning_keeps_dependents(k8s):
    config_map(k8s, "child", config_map(k8s, "owner"))
    k8s.patch("configmaps", "owner", {"data": {"seen": "by the collector"}})
    k8s.delete("configmaps", "owner", propagationPolicy="Orphan")
    k8s.wait_gone("configmaps", "owner")
    assert "ownerReferences" not in k8s.get("configmaps", "child")["metadata"]


@pytest.mark.conformance("sig-api-machinery", "An owner deleted in the foreground stays until its descendants are gone")
def test_foreground_deletion_waits_for_all_descendants(k8s):
    config_map(k8s, "grandchild", config_map(k8s, "child", config_map(k8s, "owner")), finalizers=[HOLD])
    k8s.delete("configmaps", "owner", propagationPolicy="Foreground")
    k8s.wait("configmaps", "grandchild", lambda grandchild: grandchild["metadata"]["deletionTimestamp"])
    assert k8s.get("configmaps", "owner")["metadata"]["finalizers"] == ["foregroundDeletion"]
    k8s.patch("configmaps", "grandchild", {"metadata": {"finalizers": None}})
    k8s.wait_gone("configmaps", "owner")


@pytest.mark.conformance("sig-api-machinery", "Foreground deletion gets through a cycle of owners")
def test_a_cycle_of_owners_does_not_block_foreground_deletion(k8s):
    third = config_map(k8s, "third", config_map(k8s, "second", config_map(k8s, "first")))
    k8s.patch("configmaps", "first", {"metadata": {"ownerReferences": [reference(third)]}})
    k8s.delete("configmaps", "first", propagationPolicy="Foreground")
    for name in ("first", "second", "third"):
        k8s.wait_gone("configmaps", name)


@pytest.mark.conformance("sig-api-machinery", "A deleted namespace refuses new objects, and goes once it is empty")
def test_a_namespace_says_what_holds_it_and_goes_once_empty(k8s):
    config_map(k8s, "held", finalizers=[HOLD])
    k8s.create(pod("web"))
    k8s.wait_ready("web")
    k8s.delete("namespaces", k8s.namespace)
    namespace = k8s.wait(
        "namespaces", k8s.namespace, lambda found: HOLD in condition(found, "NamespaceFinalizersRemaining")["message"]
    )
    assert namespace["status"]["phase"] == "Terminating"
    assert k8s.get("pods", "web") is None
    refused = k8s.send("POST", k8s.path("configmaps"), {"metadata": {"name": "late"}})
    assert (refused.code, refused.body["details"]["causes"][0]["reason"]) == (403, "NamespaceTerminating")
    k8s.patch("configmaps", "held", {"metadata": {"finalizers": None}})
    k8s.wait_gone("namespaces", k8s.namespace)


@pytest.mark.conformance("sig-api-machinery", "Nothing else in a deleted namespace is touched until its pods are gone")
def test_a_namespace_loses_its_pods_first(k8s):
    config_map(k8s, "settings")
    k8s.create(pod("web"))
    k8s.wait_ready("web")
    release = k8s.hold("pods", "web")
    k8s.delete("namespaces", k8s.namespace)
    k8s.wait("pods", "web", lambda found: found["metadata"]["deletionTimestamp"])
    # The conditions show that the controller has made a whole pass.
    k8s.wait("namespaces", k8s.namespace, lambda found: condition(found, "NamespaceDeletionContentFailure"))
    assert "deletionTimestamp" not in k8s.get("configmaps", "settings")["metadata"]
    release()
    k8s.wait_gone("namespaces", k8s.namespace)
    assert k8s.get("configmaps", "settings") is None


@pytest.mark.conformance("sig-auth", "A namespace gets back its default account and the root certificate")
def test_a_namespace_keeps_its_account_and_the_root_certificate(k8s):
    account = k8s.get("serviceaccounts", "default")
    k8s.delete("serviceaccounts", "default")
    k8s.wait("serviceaccounts", "default", lambda found: found["metadata"]["uid"] != account["metadata"]["uid"])
    k8s.wait("configmaps", "kube-root-ca.crt")
    k8s.patch("configmaps", "kube-root-ca.crt", {"data": {"ca.crt": "spoilt"}})
    k8s.wait("configmaps", "kube-root-ca.crt", lambda found: found["data"] == {"ca.crt": k8s.authority})
