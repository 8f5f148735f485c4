"""The Node authorizer: a node may read what its own pods need, and little else.

What a node may write depends on the body, which the NodeRestriction admission plugin checks.
"""

from functools import cached_property

import msgspec

from kubette.api import ids
from kubette.api.ids import ResourceId
from kubette.api.objects import Key, Object, annotations_of, dig
from kubette.auth.defaults import default_rules
from kubette.control.informers import Informers
from kubette.rules.access import Access, Decision, pinned
from kubette.rules.pod_references import MIRROR_ANNOTATION, pod_references, volume_secrets
from kubette.rules.pods import node_name_of
from kubette.rules.rbac import allows
from kubette.store.contract import Store, Where

UNRELATED = "no relationship found"
_ALLOWED = Decision(True)
_READS = ("get", "list", "watch")
_CHANGES = ("update", "patch")
_SINGLE_VERBS = ("get", "create", "update", "patch", "delete")
_LEASE_NAMESPACE = "kube-node-lease"
_ASSIGNED_TO_NODES = (ids.PODS, ids.VOLUME_ATTACHMENTS, ids.RESOURCE_SLICES)


def _refuse(why: str) -> Decision:
    return Decision(False, why)


class NodeAuthorizer:
    def __init__(self, informers: Informers, store: Store) -> None:
        self._informers, self._store = informers, store

    async def decide(self, node: str, access: Access) -> Decision:
        if not node:
            return _refuse(f'unknown node for user "{access.user.name}"')
        resource = ResourceId(access.group, "v1", access.resource)
        match resource:
            case ids.PODS:
                return await self._pod(node, access)
            case ids.NODES:
                return _node(node, access)
            case ids.LEASES:
                return _lease(node, access)
            case ids.CSI_NODES:
                return _csi_node(node, access)
            case ids.SECRETS | ids.CONFIG_MAPS:
                return await self._read(node, resource, access)
            case ids.SERVICE_ACCOUNTS if access.verb != "get" or access.subresource:
                return await self._token(node, access)
            case ids.PERSISTENT_VOLUME_CLAIMS if access.subresource == "status":
                if access.verb not in _CHANGES:
                    return _refuse("can only get/update/patch this type")
                return await self._related(node, resource, access)
            case (
                ids.SERVICE_ACCOUNTS
                | ids.PERSISTENT_VOLUME_CLAIMS
                | ids.PERSISTENT_VOLUMES
                | ids.RESOURCE_CLAIMS
                | ids.VOLUME_ATTACHMENTS
            ):
                return await self._get(node, resource, access)
            case ids.RESOURCE_SLICES:
                return await self._slice(node, access)
        return Decision(any(allows(rule, access) for rule in self._common_rules))

    @cached_property
    def _common_rules(self) -> list[Object]:
        return default_rules("system:node")

    async def _pod(self, node: str, access: Access) -> Decision:
        match access.subresource, access.verb:
            case ("", "create" | "delete") | ("status", "update" | "patch") | ("eviction", "create"):
                return _ALLOWED
            case "", "list" | "watch" if _selects(node, access):
                return _ALLOWED
            case "", "list" | "watch" if not access.name:
                return _refuse("can only list/watch pods with spec.nodeName field selector")
            case "", "get" | "list" | "watch":
                return await self._related(node, ids.PODS, access)
        return Decision(False)

    async def _read(self, node: str, resource: ResourceId, access: Access) -> Decision:
        if access.verb not in _READS:
            return _refuse("can only read resources of this type")
        if access.subresource:
            return _refuse("cannot read subresource")
        if not access.namespace:
            return _refuse("can only read namespaced object of this type")
        return await self._related(node, resource, access)

    async def _get(self, node: str, resource: ResourceId, access: Access) -> Decision:
        if access.verb != "get":
            return _refuse("can only get individual resources of this type")
        if access.subresource:
            return _refuse("cannot get subresource")
        return await self._related(node, resource, access)

    async def _token(self, node: str, access: Access) -> Decision:
        if access.verb != "create" or not access.name:
            return _refuse("can only create tokens for individual service accounts")
        if access.subresource != "token":
            return _refuse("can only create token subresource of serviceaccount")
        return await self._related(node, ids.SERVICE_ACCOUNTS, access)

    async def _slice(self, node: str, access: Access) -> Decision:
        if access.subresource:
            return _refuse("cannot authorize ResourceSlice subresources")
        if access.verb in _SINGLE_VERBS:
            return _ALLOWED if access.verb == "create" else await self._related(node, ids.RESOURCE_SLICES, access)
        if access.verb in ("list", "watch", "deletecollection") and _selects(node, access):
            return _ALLOWED
        return _refuse("can only list/watch/deletecollection resourceslices with nodeName field selector")

    async def _related(self, node: str, resource: ResourceId, access: Access) -> Decision:
        if not access.name:
            return _refuse("No Object name found")
        if await self._needs(node, resource, Key(access.namespace, access.name)):
            return _ALLOWED
        return _refuse(f"{UNRELATED} between node '{node}' and this object")

    async def _needs(self, node: str, resource: ResourceId, key: Key) -> bool:
        if resource in _ASSIGNED_TO_NODES:
            record = await self._store.get(str(resource), key)
            return record is not None and record.field(node_name_of) == node
        if resource == ids.PERSISTENT_VOLUMES:
            record = await self._store.get(str(resource), key)
            claim = dig(record and record.decode(), "spec", "claimRef", default={})
            claimed_by = Key(claim.get("namespace", ""), claim.get("name", ""))
            return await self._needs(node, ids.PERSISTENT_VOLUME_CLAIMS, claimed_by)
        if await self._has_pod_that_uses(node, resource, key):
            return True
        if resource == ids.SECRETS:
            # Started on first use, so that a cluster whose nodes never ask does not pay for it.
            volumes = self._informers.informer(ids.PERSISTENT_VOLUMES)
            await volumes.started()
            for volume in volumes.cache.index(volume_secrets).keys(key):
                if await self._needs(node, ids.PERSISTENT_VOLUMES, volume):
                    return True
        return False

    async def _has_pod_that_uses(self, node: str, resource: ResourceId, key: Key) -> bool:
        if not key.namespace:
            return False
        pods = (await self._store.scan(str(ids.PODS), key.namespace, where=Where(node_name_of, node))).records
        # Only the claim of an ephemeral volume has a name that its pod does not spell out.
        name = msgspec.json.encode(key.name)
        mention = b'"ephemeral"' if resource == ids.PERSISTENT_VOLUME_CLAIMS else name
        for record in pods:
            if name in record.data or mention in record.data:
                # A node writes its own mirror pods, so what they name earns it nothing.
                pod = record.decode()
                if MIRROR_ANNOTATION not in annotations_of(pod) and (resource, key.name) in pod_references(pod):
                    return True
        return False


def _node(node: str, access: Access) -> Decision:
    match access.subresource, access.verb:
        case ("", "create") | ("" | "status", "update" | "patch"):
            return _ALLOWED
        case "", "get" | "list" | "watch":
            what = f"'{access.name}'" if access.name else "all nodes"
            refusal = f"node '{node}' cannot read {what}, only its own Node object"
            return _ALLOWED if access.name == node else _refuse(refusal)
    return Decision(False)


def _lease(node: str, access: Access) -> Decision:
    if access.verb not in _SINGLE_VERBS:
        return _refuse("can only get, create, update, patch, or delete a node lease")
    if access.namespace != _LEASE_NAMESPACE:
        return _refuse(f'can only access leases in the "{_LEASE_NAMESPACE}" system namespace')
    return _own(node, access, "node lease")


def _csi_node(node: str, access: Access) -> Decision:
    if access.verb not in _SINGLE_VERBS:
        return _refuse("can only get, create, update, patch, or delete a CSINode")
    if access.subresource:
        return _refuse("cannot authorize CSINode subresources")
    return _own(node, access, "CSINode")


def _own(node: str, access: Access, what: str) -> Decision:
    if access.verb == "create" or access.name == node:
        return _ALLOWED
    return _refuse(f"can only access {what} with the same name as the requesting node")


def _selects(node: str, access: Access) -> bool:
    return pinned(access.field_selector, "spec.nodeName") == node
