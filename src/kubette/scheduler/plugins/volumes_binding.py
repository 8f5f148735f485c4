"""Places a pod where its volumes are, and finds or orders volumes for the claims that waited for it."""

from collections.abc import Iterator
from typing import NamedTuple

from kubette.api.ids import (
    CSI_DRIVERS,
    CSI_STORAGE_CAPACITIES,
    NODES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    STORAGE_CLASSES,
)
from kubette.api.objects import Key, Object, annotations_of, dig, is_terminating, key_of, name_of
from kubette.api.quantity import parse_quantity
from kubette.api.selectors import Selector
from kubette.control.reconciler import Context
from kubette.rules.storage import (
    SELECTED_NODE,
    claim_for,
    class_of,
    is_bound,
    phase_of,
    requested_size,
    volume_name,
    volume_size,
    waits_for_consumer,
    why_not_owned,
    with_annotations,
)
from kubette.rules.volume_matching import (
    bound_to,
    by_claimant,
    free_by_class,
    is_kept_for,
    is_reachable,
    kept_volume,
    suitable_volumes,
)
from kubette.scheduler.framework import POD_LEFT, Candidate, Happening, NodeFilter, Rejection, Unschedulable
from kubette.scheduler.nodes import NodeInfo
from kubette.scheduler.plugins.volumes import VolumePlugin
from kubette.scheduler.pods import PodInfo
from kubette.scheduler.state import ClusterState

_ELSEWHERE = "node(s) didn't match PersistentVolume's node affinity"
_NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
_NO_ROOM = "node(s) did not have enough free storage"
_LOST = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"


class _Need(NamedTuple):
    """A claim that waited for its first pod."""

    claim: Object
    volumes: list[Object]
    """Those that would do, the best first."""
    node_name: str
    """The node that its volume is being provisioned for already, if any."""


class _Hold(NamedTuple):
    """What has been set aside for a claim, until the API shows it."""

    node_name: str
    volume: str
    """Empty if one is to be provisioned."""
    ordered: dict[Key, bool]
    """The pods that wait for it, each with whether it has seen the claim marked for the node."""


def _by_class(capacity: Object) -> tuple[str]:
    return (capacity["storageClassName"],)


def _allows(storage_class: Object, node: NodeInfo) -> bool:
    terms = [term.get("matchLabelExpressions") for term in storage_class.get("allowedTopologies", ())]
    return not terms or any(
        term and all(node.labels.get(each["key"]) in each["values"] for each in term) for term in terms
    )


class VolumeBinding(VolumePlugin):
    name = "VolumeBinding"
    retry_on = (
        PERSISTENT_VOLUME_CLAIMS,
        PERSISTENT_VOLUMES,
        STORAGE_CLASSES,
        CSI_DRIVERS,
        CSI_STORAGE_CAPACITIES,
        POD_LEFT,
    )

    def __init__(self, context: Context, cluster: ClusterState, args: Object) -> None:
        super().__init__(context, cluster, args)
        self._free, self._kept = self.volumes.index(free_by_class), self.volumes.index(by_claimant)
        self._holds: dict[Key, _Hold] = {}
        self._held_for: dict[str, Key] = {}

    def awaits(self, pod: Candidate) -> Iterator[Happening]:
        """Mostly its own claims and volumes, so that many pods with a claim each do not all wake one another."""
        for key in pod.info.claims:
            yield PERSISTENT_VOLUME_CLAIMS, key
            if (claim := self.claims.get(key)) is None:
                continue
            hold = self._holds.get(key)
            yield PERSISTENT_VOLUMES, Key("", volume_name(claim) or (hold.volume if hold else ""))
            yield STORAGE_CLASSES, Key("", class_of(claim))
            if hold and pod.info.key in hold.ordered:
                yield NODES
            elif not volume_name(claim) and waits_for_consumer(self.class_of(claim)):
                yield from self.retry_on

    def filter(self, pod: Candidate) -> NodeFilter | None:
        if not pod.info.claims:
            return None
        claims = list(self._usable_claims(pod))
        volumes = [self.volume_of(claim) for claim in claims if is_bound(claim)]
        needs = self._needs(claims)

        def test(node: NodeInfo) -> Rejection | None:
            reasons = [plan] if isinstance(plan := self._plan(needs, node), str) else []
            if None in volumes:
                reasons.append(_LOST)
            elif not all(is_reachable(volume, node.name, node.labels) for volume in filter(None, volumes)):
                reasons.append(_ELSEWHERE)
            return Rejection(tuple(reasons), final=True) if reasons else None

        return test

    def _usable_claims(self, pod: Candidate) -> Iterator[Object]:
        for key, volume in {claim_for(pod.obj, volume): volume for volume in pod.spec["volumes"]}.items():
            if key is None:
                continue
            claim, subject = self.claims.get(key), f'persistentvolumeclaim "{key.name}"'
            if claim is None and "ephemeral" in volume:
                raise Unschedulable(f"waiting for ephemeral volume controller to create the {subject}")
            if claim is None:
                raise Unschedulable(f"{subject} not found")
            if phase_of(claim) == "Lost":
                raise Unschedulable(f'{subject} bound to non-existent persistentvolume "{volume_name(claim)}"')
            if is_terminating(claim):
                raise Unschedulable(f"{subject} is being deleted")
            if "ephemeral" in volume and (why := why_not_owned(claim, pod.obj)):
                raise Unschedulable(why)
            yield claim

    def _needs(self, claims: list[Object]) -> list[_Need]:
        """Small claims choose first."""
        return [self._need(claim) for claim in sorted(claims, key=requested_size) if not is_bound(claim)]

    def _need(self, claim: Object) -> _Need:
        if volume_name(claim) or not waits_for_consumer(self.class_of(claim)):
            raise Unschedulable("pod has unbound immediate PersistentVolumeClaims")
        hold = self._holds.get(key_of(claim))
        if hold and hold.volume:
            return _Need(claim, [held] if (held := self.volumes.get(Key("", hold.volume))) else [], "")
        if node_name := hold.node_name if hold else annotations_of(claim).get(SELECTED_NODE):
            return _Need(claim, [], node_name)
        if kept := kept_volume(claim, self._kept.objects(key_of(claim))):
            return _Need(claim, [kept], "")
        free = (volume for volume in self._free.objects(class_of(claim)) if name_of(volume) not in self._held_for)
        return _Need(claim, sorted(suitable_volumes(claim, free), key=volume_size), "")

    def _plan(self, needs: list[_Need], node: NodeInfo) -> dict[Key, str] | str:
        """The volume for each claim, which is empty if it is to be provisioned. Or why the node will not do."""
        plan: dict[Key, str] = {}
        for claim, volumes, node_name in needs:
            reachable = (name_of(volume) for volume in volumes if is_reachable(volume, node.name, node.labels))
            key, name = key_of(claim), next((name for name in reachable if name not in plan.values()), "")
            if not name:
                spoken_for = bool(volumes) and (key in self._holds or is_kept_for(volumes[0], claim))
                if spoken_for or node_name not in ("", node.name):
                    return _NO_VOLUME
                if why := self._cannot_provision(claim, node):
                    return why
            plan[key] = name
        return plan

    def _cannot_provision(self, claim: Object, node: NodeInfo) -> str:
        storage_class = self.class_of(claim) or {}
        provisioner = storage_class["provisioner"]
        if provisioner == "kubernetes.io/no-provisioner" or not _allows(storage_class, node):
            return _NO_VOLUME
        if not dig(self.informers[CSI_DRIVERS].get(Key("", provisioner)), "spec", "storageCapacity"):
            return ""
        for offer in self.informers[CSI_STORAGE_CAPACITIES].index(_by_class).objects(class_of(claim)):
            room = parse_quantity(offer.get("maximumVolumeSize") or offer.get("capacity", 0))
            if room >= requested_size(claim) and Selector.of(offer.get("nodeTopology")).matches(node.labels):
                return ""
        return _NO_ROOM

    def reserve(self, pod: Candidate, node: NodeInfo) -> None:
        plan = self._plan(self._needs(list(self._usable_claims(pod))), node) if pod.info.claims else {}
        assert not isinstance(plan, str)
        for key, volume in plan.items():
            self._holds.setdefault(key, _Hold(node.name, volume, {})).ordered[pod.info.key] = False
            if volume:
                self._held_for[volume] = key

    def release(self, pod: PodInfo) -> None:
        for key in pod.claims:
            if hold := self._holds.get(key):
                hold.ordered.pop(pod.key, None)
                if not hold.ordered:
                    self._held_for.pop(self._holds.pop(key).volume, None)

    async def prepare_binding(self, pod: Candidate, node_name: str) -> bool:
        holds = {
            key: hold for key in pod.info.claims if (hold := self._holds.get(key)) and pod.info.key in hold.ordered
        }
        try:
            return all([await self._is_ready(pod.info.key, key, hold, node_name) for key, hold in holds.items()])
        except Unschedulable as error:
            raise Unschedulable(f"binding volumes: {error}") from None

    async def _is_ready(self, pod: Key, key: Key, hold: _Hold, node_name: str) -> bool:
        """Takes the claim one step on."""
        claim, node = self.claims.get(key), self.cluster.nodes.get(node_name)
        if claim is None or node is None:
            raise Unschedulable(f'persistentvolumeclaim "{key.name}" or node "{node_name}" is gone')
        if is_bound(claim):
            volume = self.volume_of(claim)
            if volume and not is_reachable(volume, node.name, node.labels):
                raise Unschedulable(f'pv "{name_of(volume)}" node affinity doesn\'t match node "{node_name}"')
            return volume is not None
        if hold.volume:
            volume = self.volumes.get(Key("", hold.volume))
            if (
                not volume
                or is_terminating(volume)
                or ("claimRef" in volume["spec"] and not is_kept_for(volume, claim))
            ):
                raise Unschedulable(f'pv "{hold.volume}" is no longer available')
            if (taken := bound_to(volume, claim)) is not volume:
                await self.client.update(PERSISTENT_VOLUMES, taken)
        elif (selected := annotations_of(claim).get(SELECTED_NODE)) != node_name:
            # A provisioner that cannot serve the node takes the mark off again.
            if selected or hold.ordered.get(pod):
                raise Unschedulable(f'provisioning failed for PVC "{key.name}"')
            await self.client.update(PERSISTENT_VOLUME_CLAIMS, with_annotations(claim, {SELECTED_NODE: node_name}))
        if pod in hold.ordered:
            hold.ordered[pod] = True
        return False
