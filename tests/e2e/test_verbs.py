"""Every verb, and the status subresource, on kinds that no other scenario takes through all of them."""

from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.e2e.scenario import condition, manifest, name_of

VERBS = {"create", "get", "list", "watch", "update", "patch", "delete", "deletecollection"}
SIZE = {"storage": "1Gi"}


class Kind(NamedTuple):
    api_version: str
    kind: str
    plural: str
    fields: Callable
    """Of the object with a number."""
    change: dict
    """A merge patch that the kind allows."""
    name: str = "{namespace}-{number}"

    def create(self, k8s, number, batch="ours"):
        name = self.name.format(namespace=k8s.namespace, number=number)
        labels = {k8s.namespace: batch}
        return k8s.create(manifest(self.api_version, self.kind, name, labels, **self.fields(number)))


def spec(**fields):
    return lambda _: {"spec": fields}


FLOW_SCHEMA = Kind(
    "flowcontrol.apiserver.k8s.io/v1",
    "FlowSchema",
    "flowschemas",
    spec(priorityLevelConfiguration={"name": "global-default"}, matchingPrecedence=9000),
    {"spec": {"matchingPrecedence": 9001}},
)
PRIORITY_LEVEL = Kind(
    "flowcontrol.apiserver.k8s.io/v1",
    "PriorityLevelConfiguration",
    "prioritylevelconfigurations",
    spec(type="Limited", limited={"nominalConcurrencyShares": 1, "limitResponse": {"type": "Reject"}}),
    {"spec": {"limited": {"nominalConcurrencyShares": 2}}},
)
RULE = {"apiGroups": ["example.test"], "apiVersions": ["v1"], "resources": ["nothings"], "operations": ["CREATE"]}
POLICY = Kind(
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
    spec(matchConstraints={"resourceRules": [RULE]}, validations=[{"expression": "true"}]),
    {"spec": {"failurePolicy": "Ignore"}},
)
BINDING = Kind(
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    spec(policyName="absent", validationActions=["Deny"]),
    {"spec": {"validationActions": ["Warn"]}},
)
ADDRESS = Kind(
    "networking.k8s.io/v1",
    "IPAddress",
    "ipaddresses",
    spec(parentRef={"group": "example.test", "resource": "gateways", "name": "door"}),
    {},
    "203.0.113.{number}",
)
RANGE = Kind(
    "networking.k8s.io/v1",
    "ServiceCIDR",
    "servicecidrs",
    lambda number: {"spec": {"cidrs": [f"10.96.0.{16 * number}/28"]}},  # Inside the usual range, so it adds nothing.
    {},
)
NODE = Kind("v1", "Node", "nodes", spec(unschedulable=True), {"spec": {"providerID": "example://machine"}})
CSI_NODE = Kind(
    "storage.k8s.io/v1",
    "CSINode",
    "csinodes",
    spec(drivers=[]),
    {"spec": {"drivers": [{"name": "disks.example.test", "nodeID": "machine", "topologyKeys": ["rack"]}]}},
)
VOLUME = Kind(
    "v1",
    "PersistentVolume",
    "persistentvolumes",
    lambda number: {
        "spec": {
            "capacity": SIZE,
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "unclaimed",
            "csi": {"driver": "disks.example.test", "volumeHandle": f"disk-{number}"},
        }
    },
    {"spec": {"mountOptions": ["noatime"]}},
)
CLAIM = Kind(
    "v1",
    "PersistentVolumeClaim",
    "persistentvolumeclaims",
    spec(accessModes=["ReadWriteOnce"], storageClassName="unserved", resources={"requests": SIZE}),
    {},
)
CLASS = Kind(
    "storage.k8s.io/v1",
    "StorageClass",
    "storageclasses",
    lambda _: {"provisioner": "disks.example.test"},
    {"allowVolumeExpansion": True},
)
ATTACHMENT = Kind(
    "storage.k8s.io/v1",
    "VolumeAttachment",
    "volumeattachments",
    spec(attacher="disks.example.test", nodeName="node-0", source={"persistentVolumeName": "absent"}),
    {},
)


def case(kind, sig, description, *values):
    return pytest.param(kind, *values, id=kind.plural, marks=pytest.mark.conformance(sig, description))


def contains(whole, part):
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], value) for key, value in part.items())
    return whole == part


def verbs_of(k8s, kind, subresource=""):
    group = kind.api_version.rpartition("/")[0]
    if group:
        (listed,) = (each for each in k8s.call("GET", "/apis")["groups"] if each["name"] == group)
        for document in (listed, k8s.call("GET", f"/apis/{group}")):
            assert kind.api_version in [each["groupVersion"] for each in document["versions"]]
    resources = k8s.call("GET", f"/{'apis' if group else 'api'}/{kind.api_version}")["resources"]
    return {each["name"]: set(each["verbs"]) for each in resources}[f"{kind.plural}/{subresource}".rstrip("/")]


@pytest.mark.parametrize(
    "kind",
    [
        case(FLOW_SCHEMA, "sig-api-machinery", "FlowSchemas are in discovery and take every verb"),
        case(PRIORITY_LEVEL, "sig-api-machinery", "PriorityLevelConfigurations are in discovery and take every verb"),
        case(POLICY, "sig-api-machinery", "ValidatingAdmissionPolicies are in discovery and take every verb"),
        case(BINDING, "sig-api-machinery", "Bindings of admission policies are in discovery and take every verb"),
        case(ADDRESS, "sig-network", "IPAddresses are in discovery and take every verb"),
        case(RANGE, "sig-network", "ServiceCIDRs are in discovery and take every verb"),
        case(NODE, "sig-node", "Nodes are in discovery and take every verb"),
        case(CSI_NODE, "sig-storage", "CSINodes are in discovery and take every verb"),
        case(VOLUME, "sig-storage", "PersistentVolumes are in discovery and take every verb"),
        case(CLAIM, "sig-storage", "PersistentVolumeClaims are in discovery and take every verb"),
        case(CLASS, "sig-storage", "StorageClasses are in discovery and take every verb"),
        case(ATTACHMENT, "sig-storage", "VolumeAttachments are in discovery and take every verb"),
    ],
)
def test_every_verb(k8s, kind):
    assert verbs_of(k8s, kind) == VERBS
    path, ours = k8s.path(kind.plural), f"{k8s.namespace}=ours"
    events = k8s.watch(path, labelSelector=ours, resourceVersion=k8s.call("GET", path)["metadata"]["resourceVersion"])
    bystander = name_of(kind.create(k8s, 4, "theirs"))
    created = [kind.create(k8s, number) for number in (1, 2, 3)]
    first, *others = names = [*map(name_of, created)]
    assert k8s.get(kind.plural, first)["metadata"]["uid"] == created[0]["metadata"]["uid"]
    assert [*map(name_of, k8s.list(kind.plural, ours))] == names

    patch = {"metadata": {"annotations": {"step": "patched"}}, **kind.change}
    assert contains(k8s.patch(kind.plural, first, patch), patch)
    k8s.update(kind.plural, first, lambda obj: obj["metadata"]["annotations"].update(step="updated"))
    assert contains(k8s.get(kind.plural, first), patch | {"metadata": {"annotations": {"step": "updated"}}})
    assert k8s.send("PUT", f"{path}/{first}", created[0]).code == 409

    k8s.delete(kind.plural, first)
    assert [name_of(obj) for obj in k8s.list(kind.plural, ours) if "deletionTimestamp" not in obj["metadata"]] == others
    k8s.call("DELETE", path, labelSelector=ours)
    k8s.eventually(lambda: not k8s.list(kind.plural, ours))
    assert "deletionTimestamp" not in k8s.get(kind.plural, bystander)["metadata"]

    seen = []
    while sum(happened == "DELETED" for happened, _, _ in seen) < 3:
        happened, obj = next(events)
        seen.append((happened, name_of(obj), obj["metadata"].get("annotations", {}).get("step")))
    assert [name for happened, name, _ in seen if happened == "ADDED"] == names
    assert sorted(name for happened, name, _ in seen if happened == "DELETED") == names
    assert seen.index(("MODIFIED", first, "patched")) < seen.index(("MODIFIED", first, "updated"))


def with_condition(reason):
    fields = {"status": "True", "reason": reason, "message": "by hand", "lastTransitionTime": "2025-01-01T00:00:00Z"}
    return {"conditions": [{"type": "Inspected", **fields}]}


CONDITIONS = with_condition("Patched"), with_condition("Updated")


@pytest.mark.parametrize(
    ("kind", "patched", "updated"),
    [
        case(FLOW_SCHEMA, "sig-api-machinery", "A FlowSchema's status is written apart from the rest", *CONDITIONS),
        case(PRIORITY_LEVEL, "sig-api-machinery", "A priority level's status is written apart", *CONDITIONS),
        case(POLICY, "sig-api-machinery", "An admission policy's status is written apart from the rest", *CONDITIONS),
        case(RANGE, "sig-network", "A ServiceCIDR's status can be patched and updated", *CONDITIONS),
        case(CLAIM, "sig-storage", "A claim's status is written apart from the rest", *CONDITIONS),
        case(
            VOLUME,
            "sig-storage",
            "A PersistentVolume's status is written apart from the rest",
            {"reason": "Patched", "message": "once"},
            {"reason": "Updated", "message": "twice"},
        ),
        case(
            ATTACHMENT,
            "sig-storage",
            "A VolumeAttachment's status is written apart from the rest",
            {"attached": True},
            {"attached": False},
        ),
    ],
)
def test_status(k8s, kind, patched, updated):
    assert verbs_of(k8s, kind, "status") == {"get", "patch", "update"}
    created = kind.create(k8s, 1)
    name = name_of(created)
    if phase := {"PersistentVolume": "Available", "PersistentVolumeClaim": "Pending"}.get(kind.kind):
        k8s.eventually(lambda: k8s.get(kind.plural, name, "status")["status"]["phase"] == phase)

    def shows(obj, status):
        if "conditions" in status:  # Controllers add their own.
            return contains(condition(obj, "Inspected"), status["conditions"][0])
        return contains(obj.get("status", {}), status)

    assert not shows(k8s.get(kind.plural, name, "status"), patched)
    if kind is not RANGE:  # Upstream lets its status be written through the object too.
        assert not shows(k8s.patch(kind.plural, name, {"status": patched}), patched)
    answer = k8s.patch(kind.plural, name, {"status": patched, **kind.change}, "status")
    assert shows(answer, patched)
    assert answer["spec"] == created["spec"]
    assert shows(k8s.update(kind.plural, name, lambda obj: obj["status"].update(updated), "status"), updated)
    assert shows(k8s.get(kind.plural, name), updated)
