"""Keeps what a node writes to its own Node and the pods that are bound to it."""

from collections.abc import AsyncIterator, Iterator

from kubette.admission.plugin import Plugin
from kubette.api import ids
from kubette.api.objects import Key, Object, annotations_of, dig, labels_of, name_of, namespace_of, owners_of, uid_of
from kubette.api.status import Denied, Forbidden
from kubette.control.permissions import is_allowed
from kubette.registry.resource import Write
from kubette.rules.access import Access
from kubette.rules.certificates import KUBELET_CLIENT, KUBELET_SERVING, common_name, read_request
from kubette.rules.identities import node_of
from kubette.rules.machines import JOINING_KEY
from kubette.rules.node_labels import is_reserved
from kubette.rules.pod_references import MIRROR_ANNOTATION, pod_references

_RESIZE_FIELDS = dict.fromkeys(("capacity", "conditions", "allocatedResources", "allocatedResourceStatuses"))


class NodeRestriction(Plugin):
    name = "NodeRestriction"
    resources = (
        *(ids.PODS, ids.NODES, ids.LEASES, ids.CSI_NODES, ids.SERVICE_ACCOUNTS, ids.PERSISTENT_VOLUME_CLAIMS),
        *(ids.RESOURCE_SLICES, ids.CERTIFICATE_SIGNING_REQUESTS),
    )

    async def mutate(self, write: Write) -> None:
        """Changes nothing, but must see what the node sent and not what later plugins make of it."""
        if (node := node_of(write.request.user)) is None:
            return
        why = (
            await self._objection(node, write)
            if node
            else f'could not determine node from user "{write.request.user.name}"'
        )
        if why:
            # A token may be for a pod that has just been replaced.
            kind = Forbidden if write.request.subresource == "token" else Denied
            raise kind.of(write.resource.id, write.request.name or name_of(write.obj), why)

    async def _objection(self, node: str, write: Write) -> str | None:
        request, who = write.request, f'node "{node}"'
        is_own = (request.name or name_of(write.obj)) == node
        match request.resource, request.subresource:
            case ids.PODS, "" if write.operation == "CREATE":
                return next(_mirror_pod(node, write.obj), None) or await self._owner_mismatch(node, write.obj)
            case ids.PODS, "" if write.operation == "DELETE":
                return _unless_on(node, write.obj, "delete pods")
            case ids.PODS, "":
                return f'unexpected operation "{write.operation}", {who} can only create and delete mirror pods'
            case ids.PODS, "status" if write.old:
                return _pod_status(node, write.obj, write.old)
            case ids.PODS, "eviction":
                if dig(await self.client.get(ids.PODS, request.key), "spec", "nodeName") != node:
                    return f"node {node} can only evict pods with spec.nodeName set to itself"
            case ids.PODS, other:
                return f"unexpected pod subresource \"{other}\", only 'status' and 'eviction' are allowed"
            case ids.NODES, _ if not is_own:
                return f'{who} is not allowed to modify node "{request.name or name_of(write.obj)}"'
            case ids.NODES, _:
                return next(_node_changes(who, write), None)
            case ids.LEASES, _ if request.namespace != "kube-node-lease":
                return 'can only access leases in the "kube-node-lease" system namespace'
            case ids.LEASES | ids.CSI_NODES, _ if not is_own:
                what = "node lease" if request.resource == ids.LEASES else "CSINode"
                return f"can only access {what} with the same name as the requesting node"
            case ids.SERVICE_ACCOUNTS, "token":
                return await self._token(node, write)
            case ids.PERSISTENT_VOLUME_CLAIMS, "status" if write.old:
                if _beyond_resizing(write.obj) != _beyond_resizing(write.old):
                    return f"{who} is not allowed to update fields other than status.capacity and status.conditions"
            case ids.PERSISTENT_VOLUME_CLAIMS, _:
                return "may only update PVC status"
            case ids.RESOURCE_SLICES, _ if write.operation != "UPDATE" and dig(write.obj, "spec", "nodeName") != node:
                return f"can only {write.operation.lower()} ResourceSlice with the same NodeName as the requesting node"
            case ids.CERTIFICATE_SIGNING_REQUESTS, _ if write.operation == "CREATE":
                return _signing_request(request.user.name, write.obj)
        return None

    async def _owner_mismatch(self, node: str, pod: Object) -> str | None:
        expected, given = uid_of(await self.client.get(ids.NODES, Key("", node))), owners_of(pod)[0]["uid"]
        return None if given == expected else f"node {node} UID mismatch: expected {expected} got {given}"

    async def _token(self, node: str, write: Write) -> str | None:
        spec, account = write.obj["spec"], write.request.key
        bound = spec.get("boundObjectRef") or {}
        if (bound.get("apiVersion"), bound.get("kind")) != ("v1", "Pod") or not bound.get("name"):
            return "node requested token not bound to a pod"
        if not bound.get("uid"):
            return "node requested token with a pod binding without a uid"
        pod = await self.client.get(ids.PODS, Key(account.namespace, bound["name"]))
        if uid_of(pod) != bound["uid"]:
            return f"the UID in the bound object reference ({bound['uid']}) does not match the UID in record"
        if dig(pod, "spec", "nodeName") != node:
            return "node requested token bound to a pod scheduled on a different node"
        audience, *more = spec.get("audiences") or [""]
        if more:
            return "node may only request 0 or 1 audiences"
        user = write.request.user
        access = Access(user, "request-serviceaccounts-token-audience", "", audience, "", *account)
        if audience in [each async for each in self._audiences(pod)] or await is_allowed(self.client, access):
            return None
        return (
            f'audience "{audience}" not found in pod spec volume, '
            f"{user.name} is not authorized to request tokens for this audience"
        )

    async def _audiences(self, pod: Object) -> AsyncIterator[str]:
        """Those that the pod's volumes, and the CSI drivers behind them, have a use for."""
        drivers = {dig(volume, "csi", "driver") for volume in pod["spec"].get("volumes", ())}
        for source in _projections(pod):
            if "serviceAccountToken" in source:
                yield source["serviceAccountToken"].get("audience", "")
        for resource, name in pod_references(pod):
            if resource == ids.PERSISTENT_VOLUME_CLAIMS:
                claim = await self.client.find(resource, Key(namespace_of(pod), name))
                if volume := dig(claim, "spec", "volumeName"):
                    found = await self.client.find(ids.PERSISTENT_VOLUMES, Key("", volume))
                    drivers.add(dig(found, "spec", "csi", "driver"))
        for name in filter(None, drivers):
            for wanted in dig(await self.client.find(ids.CSI_DRIVERS, Key("", name)), "spec", "tokenRequests") or ():
                yield wanted["audience"]


def _projections(pod: Object) -> list[Object]:
    return [each for volume in pod["spec"].get("volumes", ()) for each in dig(volume, "projected", "sources") or ()]


def _unless_on(node: str, pod: Object, deed: str) -> str | None:
    is_here = dig(pod, "spec", "nodeName") == node
    return None if is_here else f'node "{node}" can only {deed} with spec.nodeName set to itself'


def _mirror_pod(node: str, pod: Object) -> Iterator[str]:
    who, owners = f'node "{node}"', owners_of(pod)
    if MIRROR_ANNOTATION not in annotations_of(pod):
        yield f'pod does not have "{MIRROR_ANNOTATION}" annotation, {who} can only create mirror pods'
    if elsewhere := _unless_on(node, pod, "create pods"):
        yield elsewhere
    if [(each["apiVersion"], each["kind"], each["name"]) for each in owners] != [("v1", "Node", node)]:
        yield f"{who} can only create pods with {'a single' if len(owners) > 1 else 'an'} owner reference set to itself"
    if not all(each.get("controller") for each in owners):
        yield f"{who} can only create pods with a controller owner reference set to itself"
    if any(each.get("blockOwnerDeletion") for each in owners):
        yield f"{who} must not set blockOwnerDeletion on an owner reference"
    mentioned = [resource.plural for resource, _ in pod_references(pod)]
    mentioned += ["resourceclaims" for _ in pod["spec"].get("resourceClaims", ())]
    mentioned += [
        f"{kind} volumes" for kind in ("csi", "glusterfs") for each in pod["spec"].get("volumes", ()) if kind in each
    ]
    mentioned += [f"{kind} projections" for source in _projections(pod) for kind in source if kind != "downwardAPI"]
    for what in mentioned:
        yield f"{who} can not create pods that reference {what}"


def _pod_status(node: str, pod: Object, old: Object) -> str | None:
    if elsewhere := _unless_on(node, old, "update pod status for pods"):
        return elsewhere
    if labels_of(pod) != labels_of(old):
        return f'node "{node}" cannot update labels through pod status'
    for name in ("resourceClaimStatuses", "extendedResourceClaimStatus"):
        if dig(pod, "status", name) != dig(old, "status", name):
            return f'node "{node}" cannot update resource claim statuses'
    return None


def _node_changes(who: str, write: Write) -> Iterator[str]:
    """What a node must not do to its own Node, since it could draw others' pods or credentials to itself."""
    new, old = write.obj, write.old
    if dig(new, "spec", "configSource") not in (None, dig(old, "spec", "configSource")):
        yield f"{who} is not allowed to set configSource"
    if old and dig(new, "spec", "taints") != dig(old, "spec", "taints"):
        yield f"{who} is not allowed to modify taints"
    if old and owners_of(new) != owners_of(old):
        yield f"{who} is not allowed to modify ownerReferences"
    if annotations_of(new).get(JOINING_KEY) != (annotations_of(old).get(JOINING_KEY) if old else None):
        yield f"{who} is not allowed to modify the annotation {JOINING_KEY}"
    changed = {key for key, _ in labels_of(new).items() ^ (labels_of(old) if old else {}).items()}
    if labels := ", ".join(sorted(filter(is_reserved, changed))):
        what = "is not allowed to modify labels" if old else f"{who} is not allowed to set the following labels"
        yield f"{what}: {labels}"


def _beyond_resizing(claim: Object) -> Object:
    meta = claim["metadata"] | {"resourceVersion": None, "managedFields": None}
    return claim | {"metadata": meta, "status": claim["status"] | _RESIZE_FIELDS}


def _signing_request(user: str, csr: Object) -> str | None:
    if csr["spec"].get("signerName") not in (KUBELET_CLIENT, KUBELET_SERVING):
        return None
    try:
        return None if common_name(read_request(csr)) == user else f"can only create a node CSR with CN={user}"
    except ValueError as error:
        return f"unable to parse csr: {error}"
