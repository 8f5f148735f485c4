from tests.e2e.scenario import condition, name_of, pod

HOLD = "example.test/hold"


def config_map(k8s, name, *owners, **metadata):
    metadata |= {"name": name, "ownerReferences": [reference(owner) for owner in owners]}
    return k8s.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})


def reference(owner):
    uid = owner["metadata"]["uid"]
    return {"apiVersion": "v1", "kind": owner["kind"], "name": name_of(owner), "uid": uid, "blockOwnerDeletion": True}


def test_dependents_go_after_their_owner(k8s):
    config_map(k8s, "grandchild", config_map(k8s, "child", config_map(k8s, "owner")))
    k8s.delete("configmaps", "owner")
    k8s.wait_gone("configmaps", "grandchild")
    assert k8s.get("configmaps", "child") is None


def test_a_dependent_stays_while_one_owner_does(k8s):
    first, second = config_map(k8s, "first"), config_map(k8s, "second")
    config_map(k8s, "shared", first, second)
    k8s.delete("configmaps", "first")
    k8s.wait("configmaps", "shared", lambda shared: shared["metadata"]["ownerReferences"] == [reference(second)])


def test_an_owner_of_the_same_name_but_another_uid_does_not_count(k8s):
    owner = config_map(k8s, "owner")
    owner["metadata"]["uid"] = "00000000-0000-4000-8000-000000000000"
    config_map(k8s, "child", owner)
    k8s.wait_gone("configmaps", "child")
    assert k8s.get("configmaps", "owner")


def test_orphaning_keeps_dependents(k8s):
    config_map(k8s, "child", config_map(k8s, "owner"))
    k8s.patch("configmaps", "owner", {"data": {"seen": "by the collector"}})
    k8s.delete("configmaps", "owner", propagationPolicy="Orphan")
    k8s.wait_gone("configmaps", "owner")
    assert "ownerReferences" not in k8s.get("configmaps", "child")["metadata"]


def test_foreground_deletion_waits_for_all_descendants(k8s):
    config_map(k8s, "grandchild", config_map(k8s, "child", config_map(k8s, "owner")), finalizers=[HOLD])
    k8s.delete("configmaps", "owner", propagationPolicy="Foreground")
    k8s.wait("configmaps", "grandchild", lambda grandchild: grandchild["metadata"]["deletionTimestamp"])
    assert k8s.get("configmaps", "owner")["metadata"]["finalizers"] == ["foregroundDeletion"]
    k8s.patch("configmaps", "grandchild", {"metadata": {"finalizers": None}})
    k8s.wait_gone("configmaps", "owner")


def test_a_cycle_of_owners_does_not_block_foreground_deletion(k8s):
    third = config_map(k8s, "third", config_map(k8s, "second", config_map(k8s, "first")))
    k8s.patch("configmaps", "first", {"metadata": {"ownerReferences": [reference(third)]}})
    k8s.delete("configmaps", "first", propagationPolicy="Foreground")
    for name in ("first", "second", "third"):
        k8s.wait_gone("configmaps", name)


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


def test_a_namespace_keeps_its_account_and_the_root_certificate(k8s):
    account = k8s.get("serviceaccounts", "default")
    k8s.delete("serviceaccounts", "default")
    k8s.wait("serviceaccounts", "default", lambda found: found["metadata"]["uid"] != account["metadata"]["uid"])
    k8s.wait("configmaps", "kube-root-ca.crt")
    k8s.patch("configmaps", "kube-root-ca.crt", {"data": {"ca.crt": "spoilt"}})
    k8s.wait("configmaps", "kube-root-ca.crt", lambda found: found["data"] == {"ca.crt": k8s.authority})
