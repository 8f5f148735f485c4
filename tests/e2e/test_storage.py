"""Each scenario names its class, driver and volumes after its namespace, and plays any external driver itself."""

import pytest

from tests.e2e.scenario import condition, name_of, pod
from tests.support.rest import MERGE, Refused
from tests.support.storage import claim, mounting, only_on, storage_object, volume

CLAIMS, VOLUMES = "persistentvolumeclaims", "persistentvolumes"
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
SELECTED_NODE, PROVISIONER = "volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner"
IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
MANAGED = "volumes.kubernetes.io/controller-managed-attach-detach"
LATE = {"volumeBindingMode": "WaitForFirstConsumer"}


def driver(k8s):
    return f"{k8s.namespace}.example.test"


def add_class(k8s, **fields):
    return k8s.create(storage_object("StorageClass", k8s.namespace, **{"provisioner": driver(k8s), **fields}))


def add_volume(k8s, name, **options):
    return name_of(k8s.create(volume(f"{k8s.namespace}-{name}", **{"storage_class": k8s.namespace, **options})))


def offer(k8s, name, **options):
    return name_of(in_phase(k8s, VOLUMES, add_volume(k8s, name, **options), "Available"))


def ask(k8s, name, **options):
    return k8s.create(claim(name, **{"storage_class": k8s.namespace, **options}))


def in_phase(k8s, resource, name, phase):
    return k8s.wait(resource, name, lambda found: found["status"]["phase"] == phase)


def volume_of(k8s, name):
    return in_phase(k8s, CLAIMS, name, "Bound")["spec"]["volumeName"]


def bound_pair(k8s, name, modes=("ReadWriteOnce",), **options):
    offer(k8s, name, modes=modes, **options)
    ask(k8s, name, modes=modes)
    return volume_of(k8s, name)


def event(k8s, name, reason):
    return k8s.eventually(lambda: [each for each in k8s.events(name) if each["reason"] == reason])[0]["message"]


def node_of(k8s, name):
    return k8s.wait("pods", name, lambda found: found["spec"]["nodeName"])["spec"]["nodeName"]


def place(k8s, name, *claims, **options):
    k8s.create(pod(name, **mounting(*claims), **options))
    return node_of(k8s, name)


def expect_pending(k8s, name, reason):
    k8s.wait("pods", name, lambda found: reason in condition(found, "PodScheduled")["message"])


def remove_pod(k8s, name):
    k8s.delete("pods", name, gracePeriodSeconds=0)


@pytest.mark.conformance("sig-storage", "A claim binds the smallest volume that suits it")
def test_a_claim_takes_the_smallest_volume_that_suits_it(k8s):
    fast = {"speed": "fast"}
    offer(k8s, "small", size="1Gi", labels=fast)
    offer(k8s, "slow", size="2Gi")
    offer(k8s, "read-only", size="2Gi", labels=fast, modes=["ReadOnlyMany"])
    offer(k8s, "block", size="2Gi", labels=fast, volumeMode="Block")
    offer(k8s, "other-class", size="2Gi", labels=fast, storage_class=f"{k8s.namespace}-other")
    offer(k8s, "large", size="9Gi", labels=fast)
    best = offer(k8s, "best", size="3Gi", labels=fast)
    made = ask(k8s, "data", size="2Gi", selector={"matchLabels": fast})
    bound = in_phase(k8s, CLAIMS, "data", "Bound")
    assert bound["spec"]["volumeName"] == best
    assert bound["status"] == {"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "3Gi"}}
    marks = ("pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller")
    assert bound["metadata"]["annotations"] == dict.fromkeys(marks, "yes")
    taken = in_phase(k8s, VOLUMES, best, "Bound")
    assert taken["spec"]["claimRef"]["uid"] == made["metadata"]["uid"]
    assert taken["metadata"]["annotations"] == {marks[1]: "yes"}


@pytest.mark.conformance("sig-storage", "A pending claim binds a volume that appears later")
def test_a_claim_waits_for_a_volume_to_appear(k8s):
    wanted = {"for": k8s.namespace}
    ask(k8s, "data", storage_class="", selector={"matchLabels": wanted})
    ask(k8s, "classy")
    assert event(k8s, "data", "FailedBinding").startswith("no persistent volumes available for this claim")
    assert event(k8s, "classy", "ProvisioningFailed") == f'storageclass.storage.k8s.io "{k8s.namespace}" not found'
    assert add_volume(k8s, "late", storage_class="", labels=wanted) == volume_of(k8s, "data")


@pytest.mark.conformance("sig-storage", "A claim may name its volume, and a volume may be kept for a claim")
def test_either_side_may_name_the_other(k8s):
    kept = offer(k8s, "kept", size="5Gi", claimRef={"namespace": k8s.namespace, "name": "expected"})
    named, small = offer(k8s, "named", size="5Gi"), offer(k8s, "small")
    ask(k8s, "greedy", size="2Gi", volumeName=small)
    assert event(k8s, "greedy", "VolumeMismatch").endswith("requested PV is too small")
    ask(k8s, "intruder", volumeName=kept)
    assert "already bound to a different claim" in event(k8s, "intruder", "FailedBinding")
    ask(k8s, "picky", volumeName=named)
    ask(k8s, "expected")
    assert (volume_of(k8s, "picky"), volume_of(k8s, "expected")) == (named, kept)
    assert "annotations" not in k8s.get(VOLUMES, kept)["metadata"]


@pytest.mark.conformance("sig-storage", "A new default class is given to earlier claims that name none")
def test_a_default_class_reaches_earlier_claims_too(k8s):
    for each in k8s.list("storageclasses"):
        if each["metadata"].get("annotations", {}).get(IS_DEFAULT) == "true":
            undo = {"metadata": {"annotations": {IS_DEFAULT: "true"}}}
            path = k8s.path("storageclasses", name_of(each))
            k8s.clean_up.callback(k8s.send, "PATCH", path, undo, {"Content-Type": MERGE})
            k8s.patch("storageclasses", name_of(each), {"metadata": {"annotations": {IS_DEFAULT: "false"}}})
    assert "storageClassName" not in ask(k8s, "early", storage_class=None)["spec"]
    add_class(k8s, metadata={"name": k8s.namespace, "annotations": {IS_DEFAULT: "true"}})
    k8s.wait(CLAIMS, "early", lambda found: found["spec"]["storageClassName"] == k8s.namespace)
    assert ask(k8s, "late", storage_class=None)["spec"]["storageClassName"] == k8s.namespace
    assert ask(k8s, "classless", storage_class="")["spec"]["storageClassName"] == ""


def provision(k8s, name, **options):
    asked = k8s.wait(CLAIMS, name, lambda found: found["metadata"]["annotations"][PROVISIONER] == driver(k8s))
    reference = {"namespace": k8s.namespace, "name": name, "uid": asked["metadata"]["uid"]}
    return add_volume(k8s, name, driver=driver(k8s), claimRef=reference, **options)


@pytest.mark.conformance("sig-storage", "Provisioning and expansion are left to the class's external driver")
def test_an_external_provisioner_is_asked_and_expands(k8s):
    add_class(k8s)
    ask(k8s, "data")
    assert driver(k8s) in event(k8s, "data", "ExternalProvisioning")
    assert provision(k8s, "data") == volume_of(k8s, "data")
    grow = {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}
    with pytest.raises(Refused, match="must support resize"):
        k8s.patch(CLAIMS, "data", grow)
    k8s.patch("storageclasses", k8s.namespace, {"allowVolumeExpansion": True})
    k8s.eventually(lambda: k8s.send("PATCH", k8s.path(CLAIMS, "data"), grow, {"Content-Type": MERGE}).code == 200)
    assert event(k8s, "data", "ExternalExpanding") == "waiting for an external controller to expand this PVC"
    assert k8s.get(CLAIMS, "data")["status"]["capacity"] == {"storage": "1Gi"}


@pytest.mark.conformance("sig-storage", "A released volume is kept or deleted as its reclaim policy says")
def test_reclaim_policies(k8s):
    nfs = {"hostPath": None, "nfs": {"server": "nfs.example.test", "path": "/"}}
    retained = bound_pair(k8s, "retained")
    deleted = bound_pair(k8s, "deleted", persistentVolumeReclaimPolicy="Delete")
    undeletable = bound_pair(k8s, "undeletable", persistentVolumeReclaimPolicy="Delete", **nfs)
    external = bound_pair(k8s, "external", persistentVolumeReclaimPolicy="Delete", driver=driver(k8s))
    k8s.call("DELETE", k8s.path(CLAIMS))
    k8s.wait_gone(VOLUMES, deleted)
    assert "no deletable volume plugin matched" in in_phase(k8s, VOLUMES, undeletable, "Failed")["status"]["message"]
    in_phase(k8s, VOLUMES, external, "Released")
    in_phase(k8s, VOLUMES, retained, "Released")
    k8s.patch(VOLUMES, retained, {"spec": {"claimRef": None}})
    in_phase(k8s, VOLUMES, retained, "Available")


@pytest.mark.conformance("sig-storage", "A volume with the Recycle policy becomes available again")
@pytest.mark.not_on_reference("its nodes would never finish the recycler's pod")
def test_a_recycled_volume_is_available_again(k8s):
    recycled = bound_pair(k8s, "data", persistentVolumeReclaimPolicy="Recycle")
    k8s.delete(CLAIMS, "data")
    assert "claimRef" not in in_phase(k8s, VOLUMES, recycled, "Available")["spec"]


@pytest.mark.conformance("sig-storage", "A claim whose volume is gone becomes Lost")
def test_a_claim_is_lost_with_its_volume(k8s):
    name = bound_pair(k8s, "data")
    k8s.delete(VOLUMES, name)
    k8s.patch(VOLUMES, name, {"metadata": {"finalizers": None}})
    assert in_phase(k8s, CLAIMS, "data", "Lost")["status"] == {"phase": "Lost"}
    k8s.create(pod("user", **mounting("data")))
    expect_pending(k8s, "user", f'bound to non-existent persistentvolume "{name}"')


@pytest.mark.conformance("sig-storage", "Deleted claims and volumes stay while they are in use")
def test_what_is_in_use_outlasts_its_deletion(k8s):
    k8s.create(storage_object("VolumeAttributesClass", k8s.namespace, driverName=driver(k8s), parameters={"a": "b"}))
    name = offer(k8s, "data", driver=driver(k8s), volumeAttributesClassName=k8s.namespace)
    ask(k8s, "data", volumeAttributesClassName=k8s.namespace)
    assert in_phase(k8s, CLAIMS, "data", "Bound")["status"]["currentVolumeAttributesClassName"] == k8s.namespace
    place(k8s, "user", "data")
    chain = [("volumeattributesclasses", k8s.namespace), (VOLUMES, name), (CLAIMS, "data")]
    for link in chain:
        k8s.delete(*link)
    k8s.create(pod("latecomer", **mounting("data")))
    expect_pending(k8s, "latecomer", 'persistentvolumeclaim "data" is being deleted')
    assert all(k8s.get(*link) for link in chain)
    remove_pod(k8s, "user")
    for link in chain:
        k8s.wait_gone(*link)


@pytest.mark.conformance("sig-storage", "The claim of an ephemeral volume comes and goes with its pod")
def test_an_ephemeral_volume_lives_as_long_as_its_pod(k8s):
    template = {"metadata": {"labels": {"use": "scratch"}}, "spec": claim("", k8s.namespace)["spec"]}
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": template}}]
    offer(k8s, "scratch")
    k8s.create(pod("user", volumes=volumes))
    k8s.wait_ready("user")
    made = k8s.get(CLAIMS, "user-tmp")["metadata"]
    assert (made["labels"], made["ownerReferences"][0]["name"]) == ({"use": "scratch"}, "user")
    remove_pod(k8s, "user")
    k8s.wait_gone(CLAIMS, "user-tmp")

    ask(k8s, "thief-tmp")
    k8s.create(pod("thief", volumes=volumes))
    expect_pending(k8s, "thief", "(pod is not owner)")
    assert event(k8s, "thief", "FailedBinding").startswith("ephemeral volume tmp: ")


@pytest.mark.conformance("sig-storage", "A pod waits for its claim, and goes where its volume is")
def test_a_pod_waits_for_its_claim_and_follows_its_volume(k8s):
    first, *_, last = k8s.nodes()
    k8s.create(pod("user", **mounting("data")))
    expect_pending(k8s, "user", 'persistentvolumeclaim "data" not found')
    ask(k8s, "data")
    expect_pending(k8s, "user", "pod has unbound immediate PersistentVolumeClaims")
    add_volume(k8s, "data", nodeAffinity=only_on(last))
    assert node_of(k8s, "user") == last
    k8s.create(pod("torn", **mounting("data"), nodeSelector={HOSTNAME: first}))
    expect_pending(k8s, "torn", "1 node(s) didn't match PersistentVolume's node affinity")


@pytest.mark.conformance("sig-storage", "With late binding, each pod gets a volume on its own node")
def test_late_binding_gives_each_pod_a_volume_on_its_node(k8s):
    add_class(k8s, provisioner="kubernetes.io/no-provisioner", **LATE)
    volumes = {node: offer(k8s, node, nodeAffinity=only_on(node)) for node in k8s.nodes()[:2]}
    for name in "abc":
        ask(k8s, name)
    assert event(k8s, "a", "WaitForFirstConsumer") == "waiting for first consumer to be created before binding"
    for name in "ab":
        k8s.create(pod(f"user-{name}", **mounting(name)))
    assert {node_of(k8s, f"user-{name}"): volume_of(k8s, name) for name in "ab"} == volumes
    k8s.create(pod("user-c", **mounting("c")))
    expect_pending(k8s, "user-c", "node(s) didn't find available persistent volumes to bind")


def selected_node(k8s, name):
    marked = k8s.wait(CLAIMS, name, lambda found: found["metadata"]["annotations"][SELECTED_NODE])
    return marked["metadata"]["annotations"][SELECTED_NODE]


@pytest.mark.conformance("sig-storage", "Late provisioning keeps to the allowed topology, and can be refused")
def test_late_provisioning_heeds_topology_and_can_be_refused(k8s):
    node = k8s.nodes()[1]
    add_class(k8s, allowedTopologies=[{"matchLabelExpressions": [{"key": HOSTNAME, "values": [node]}]}], **LATE)
    ask(k8s, "data")
    k8s.create(pod("user", **mounting("data")))
    assert selected_node(k8s, "data") == node
    event(k8s, "data", "ExternalProvisioning")
    k8s.patch(CLAIMS, "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert 'binding volumes: provisioning failed for PVC "data"' in event(k8s, "user", "FailedScheduling")
    assert selected_node(k8s, "data") == node
    assert "nodeName" not in k8s.get("pods", "user")["spec"]
    provision(k8s, "data", nodeAffinity=only_on(node))
    assert node_of(k8s, "user") == node


@pytest.mark.conformance("sig-storage", "Late provisioning chooses a node with enough storage capacity")
def test_late_provisioning_heeds_capacity(k8s):
    def publish(node, size):
        fields = {"storageClassName": k8s.namespace, "nodeTopology": {"matchLabels": {HOSTNAME: node}}}
        k8s.create(storage_object("CSIStorageCapacity", node, capacity=size, **fields))

    first, second, *_ = k8s.nodes()
    k8s.create(storage_object("CSIDriver", driver(k8s), spec={"storageCapacity": True}))
    add_class(k8s, **LATE)
    publish(first, "1Gi")
    ask(k8s, "data", size="2Gi")
    k8s.create(pod("user", **mounting("data")))
    expect_pending(k8s, "user", "node(s) did not have enough free storage")
    publish(second, "2Gi")
    assert selected_node(k8s, "data") == second


@pytest.mark.conformance("sig-storage", "A volume's zone confines its pod")
def test_a_volume_keeps_its_pod_in_its_zone(k8s):
    for number, node in enumerate(k8s.nodes()):
        k8s.change_node(node, {"metadata": {"labels": {ZONE: f"z{number}"}}}, {"metadata": {"labels": {ZONE: None}}})
    bound_pair(k8s, "near", labels={ZONE: "far__z1"})
    bound_pair(k8s, "far", labels={ZONE: "far"})
    assert place(k8s, "near", "near") == k8s.nodes()[1]
    k8s.create(pod("far", **mounting("far")))
    expect_pending(k8s, "far", "node(s) had no available volume zone")


@pytest.mark.conformance("sig-storage", "A ReadWriteOncePod claim keeps a second pod waiting")
def test_a_claim_for_one_pod_makes_the_second_wait(k8s):
    bound_pair(k8s, "data", modes=["ReadWriteOncePod"], driver=driver(k8s))
    place(k8s, "first", "data")
    k8s.create(pod("second", **mounting("data")))
    expect_pending(
        k8s, "second", "PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
    )
    remove_pod(k8s, "first")
    node_of(k8s, "second")


@pytest.mark.conformance("sig-storage", "Pods share a disk on one node only if all of them just read it")
def test_only_readers_share_a_disk_on_a_node(k8s):
    def user(name, read_only):
        disk = {"targetPortal": "192.0.2.9", "iqn": "iqn.2001-04.test.example:disk", "lun": 0, "readOnly": read_only}
        k8s.create(pod(name, volumes=[{"name": "disk", "iscsi": disk}], nodeSelector={HOSTNAME: k8s.nodes()[0]}))

    for name in ("reader", "another"):
        user(name, True)
        node_of(k8s, name)
    user("writer", False)
    expect_pending(k8s, "writer", "1 node(s) had no available disk")


@pytest.mark.conformance("sig-storage", "A node gets no more volumes than its driver allows")
def test_a_node_takes_only_so_many_volumes_of_a_driver(k8s):
    node = k8s.nodes()[0]
    there = {"nodeSelector": {HOSTNAME: node}}
    drivers = [{"name": driver(k8s), "nodeID": node, "allocatable": {"count": 1}}]
    k8s.create(storage_object("CSIDriver", driver(k8s), spec={"attachRequired": False}))
    k8s.create(storage_object("CSINode", node, spec={"drivers": drivers}))
    for name in "ab":
        bound_pair(k8s, name, driver=driver(k8s))
    place(k8s, "first", "a", **there)
    place(k8s, "sharing", "a", **there)
    k8s.create(pod("second", **mounting("b"), **there))
    expect_pending(k8s, "second", "1 node(s) exceed max volume count")
    remove_pod(k8s, "first")
    remove_pod(k8s, "sharing")
    assert node_of(k8s, "second") == node


@pytest.mark.conformance("sig-storage", "A volume is attached to one node, and follows its pod to the next")
def test_a_volume_is_attached_to_one_node_and_moves_when_its_pod_is_evicted(k8s):
    def attachment_on(node):
        def ours():
            return [each for each in k8s.list("volumeattachments") if each["spec"]["attacher"] == driver(k8s)]

        return k8s.eventually(ours, lambda found: [each["spec"]["nodeName"] for each in found] == [node])[0]

    first, second, *_ = k8s.nodes()
    for node in (first, second):
        before = k8s.get("nodes", node)["metadata"].get("annotations", {}).get(MANAGED)
        k8s.change_node(node, *({"metadata": {"annotations": {MANAGED: value}}} for value in ("true", before)))
    name = bound_pair(k8s, "data", driver=driver(k8s))
    place(k8s, "old", "data", nodeName=first)
    attachment = attachment_on(first)
    assert attachment["spec"]["source"] == {"persistentVolumeName": name}
    k8s.patch("volumeattachments", name_of(attachment), {"status": {"attached": True}}, "status")
    reported = [{"name": f"kubernetes.io/csi/{driver(k8s)}^{name}", "devicePath": ""}]
    k8s.wait("nodes", first, lambda found: found["status"]["volumesAttached"] == reported)
    assert name in event(k8s, "old", "SuccessfulAttachVolume")

    place(k8s, "new", "data", nodeName=second)
    assert event(k8s, "new", "FailedAttachVolume").endswith("Volume is already used by pod(s) old")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "old"}}
    k8s.call("POST", k8s.path("pods", "old", "eviction"), eviction)
    attachment = attachment_on(second)
    k8s.wait("nodes", first, lambda found: "volumesAttached" not in found["status"])
    k8s.clean_up.callback(k8s.send, "DELETE", k8s.path("volumeattachments", name_of(attachment)))


@pytest.mark.not_on_reference("it has no provisioner")
def test_the_default_class_provisions_expands_and_deletes(k8s):
    ask(k8s, "data", storage_class=None)
    node = place(k8s, "user", "data")
    k8s.wait_ready("user")
    name = volume_of(k8s, "data")
    assert k8s.get(VOLUMES, name)["spec"]["nodeAffinity"] == only_on(node)
    k8s.patch(CLAIMS, "data", {"spec": {"resources": {"requests": {"storage": "2Gi"}}}})
    k8s.wait(CLAIMS, "data", lambda found: found["status"]["capacity"] == {"storage": "2Gi"})
    assert k8s.get(VOLUMES, name)["spec"]["capacity"] == {"storage": "2Gi"}
    remove_pod(k8s, "user")
    k8s.delete(CLAIMS, "data")
    k8s.wait_gone(VOLUMES, name)
