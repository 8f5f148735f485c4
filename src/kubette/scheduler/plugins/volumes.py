"""Plugins that keep a pod off the nodes that cannot give it its volumes."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kubette.api.ids import CSI_NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES, VOLUME_ATTACHMENTS
from kubette.api.objects import Key, Object, dig, labels_of
from kubette.control.reconciler import Context
from kubette.rules.storage import class_of, volume_name
from kubette.scheduler.framework import POD_LEFT, Candidate, ClaimPlugin, NodeFilter, Rejection, rejection
from kubette.scheduler.nodes import NodeInfo
from kubette.scheduler.state import ClusterState

_ONE_POD_ONLY = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)
# Each with the label that a node may have in its place.
_ZONE_LABELS = {
    f"{prefix}.kubernetes.io/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("failure-domain.beta", "topology")
    for level in ("zone", "region")
}


class VolumePlugin(ClaimPlugin):
    def __init__(self, context: Context, cluster: ClusterState, args: Object) -> None:
        super().__init__(context, cluster, args)
        self.claims, self.volumes = self.informers[PERSISTENT_VOLUME_CLAIMS], self.informers[PERSISTENT_VOLUMES]
        self.classes = self.informers[STORAGE_CLASSES]

    def volume_of(self, claim: Object) -> Object | None:
        return self.volumes.get(Key("", volume_name(claim)))

    def class_of(self, claim: Object) -> Object | None:
        return self.classes.get(Key("", class_of(claim)))


class VolumeRestrictions(VolumePlugin):
    name = "VolumeRestrictions"
    retry_on = (POD_LEFT, PERSISTENT_VOLUME_CLAIMS)

    def filter(self, pod: Candidate) -> NodeFilter | None:
        disks = pod.info.disks
        taken = any(
            "ReadWriteOncePod" in dig(self.claims.get(key), "spec", "accessModes", default=())
            for key in pod.info.claims
            if key in self.cluster.claim_users
        )

        def test(node: NodeInfo) -> Rejection | None:
            for disk, shareable in disks:
                theirs = (shares for other in node.pods.values() for used, shares in other.disks if used == disk)
                if any(not (shareable and shares) for shares in theirs):
                    return rejection("node(s) had no available disk")
            return rejection(_ONE_POD_ONLY) if taken else None

        return test if taken or disks else None


def _limits(csi_node: Object) -> dict[str, int]:
    drivers = csi_node["spec"].get("drivers") or ()
    return {each["name"]: count for each in drivers if (count := dig(each, "allocatable", "count")) is not None}


def _volume_by_node(attachment: Object) -> tuple[str, ...]:
    return (attachment["spec"]["nodeName"],) if "persistentVolumeName" in attachment["spec"]["source"] else ()


def _identity(volume: Object | None) -> Iterator[tuple[str, str]]:
    if csi := dig(volume, "spec", "csi"):
        yield csi["driver"], csi["volumeHandle"]


class NodeVolumeLimits(VolumePlugin):
    name = "NodeVolumeLimits"
    retry_on = (POD_LEFT, CSI_NODES, PERSISTENT_VOLUME_CLAIMS, VOLUME_ATTACHMENTS)

    def _csi_volumes(self, claims: Iterable[Key]) -> Iterator[tuple[str, str]]:
        """Each as its driver and handle. One that is yet to be provisioned goes by its claim."""
        for key in claims:
            if claim := self.claims.get(key):
                if volume := self.volume_of(claim):
                    yield from _identity(volume)
                elif storage_class := self.class_of(claim):
                    yield storage_class["provisioner"], f"claim {key}"

    def filter(self, pod: Candidate) -> NodeFilter | None:
        if not pod.info.claims or not (wanted := set(self._csi_volumes(pod.info.claims))):
            return None
        limits_of = self.informers[CSI_NODES].view(_limits)
        attachments = self.informers[VOLUME_ATTACHMENTS].index(_volume_by_node)

        def test(node: NodeInfo) -> Rejection | None:
            if not (limits := limits_of.get(Key("", node.name))):
                return None
            there = set(self._csi_volumes(key for other in node.pods.values() for key in other.claims))
            new = wanted - there
            for attachment in attachments.objects(node.name):
                there.update(_identity(self.volumes.get(Key("", attachment["spec"]["source"]["persistentVolumeName"]))))
            counts = Counter(driver for driver, _ in there | new)
            if any(driver in limits and counts[driver] > limits[driver] for driver, _ in new):
                return rejection("node(s) exceed max volume count")
            return None

        return test


class VolumeZone(VolumePlugin):
    name = "VolumeZone"
    retry_on = (PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES)

    def filter(self, pod: Candidate) -> NodeFilter | None:
        volumes = filter(None, map(self.volume_of, filter(None, map(self.claims.get, pod.info.claims))))
        zones = [
            (label, value.split("__"))
            for volume in volumes
            for label, value in labels_of(volume).items()
            if label in _ZONE_LABELS
        ]

        def test(node: NodeInfo) -> Rejection | None:
            labels = node.labels
            # A node that says nothing of zones is taken to be in a cluster that has only one.
            if labels.keys().isdisjoint(_ZONE_LABELS):
                return None
            if all(labels.get(label, labels.get(_ZONE_LABELS[label])) in allowed for label, allowed in zones):
                return None
            return rejection("node(s) had no available volume zone", final=True)

        return test if zones else None
