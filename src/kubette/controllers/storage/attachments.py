"""Asks CSI drivers, through VolumeAttachments, to attach volumes to the nodes whose pods use them, and to detach."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kubette.api.conditions import is_true
from kubette.api.ids import CSI_DRIVERS, NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, VOLUME_ATTACHMENTS
from kubette.api.objects import Key, Object, annotations_of, dig, is_terminating, key_of, name_of, uid_of
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.rules.pods import is_finished, node_name_of
from kubette.rules.storage import attachment_name, claimant, claims_of, name_on_node, phase_of, volume_name
from kubette.rules.taints import taints_of

_MANAGED = "volumes.kubernetes.io/controller-managed-attach-detach"
_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_UNMOUNT_SECONDS = 360
_NODE = "node"


def _by_volume(attachment: Object) -> tuple[Key, ...]:
    name = attachment["spec"]["source"].get("persistentVolumeName")
    return (Key("", name),) if name else ()


def _by_node(attachment: Object) -> tuple[str]:
    return (attachment["spec"]["nodeName"],)


def _by_node_if_mounting(pod: Object) -> tuple[str, ...]:
    return (node_name_of(pod),) if claims_of(pod) else ()


def _by_driver(volume: Object) -> tuple[str, ...]:
    return (volume["spec"]["csi"]["driver"],) if "csi" in volume["spec"] else ()


def _is_out_of_service(node: Object) -> bool:
    return any(taint["key"] == _OUT_OF_SERVICE for taint in taints_of(node, "NoExecute", "NoSchedule"))


def _node_traits(node: Object) -> object:
    volumes = (dig(node, "status", name) for name in ("volumesInUse", "volumesAttached"))
    return (_MANAGED in annotations_of(node), is_true(node, "Ready"), _is_out_of_service(node), *volumes)


def _needs_volumes(pod: Object) -> bool:
    return bool(node_name_of(pod)) and not is_finished(pod)


class AttachDetach(Reconciler):
    """A key is a volume's, or a node's name in the namespace `node`."""

    name = "persistentvolume-attach-detach-controller"
    source = "attachdetach-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._claims, self._volumes = self.informers[PERSISTENT_VOLUME_CLAIMS], self.informers[PERSISTENT_VOLUMES]
        self._nodes, self._users = self.informers[NODES], self.informers[PODS].index(claims_of)
        attachments = self.informers[VOLUME_ATTACHMENTS]
        self._of_volume, self._on_node = attachments.index(_by_volume), attachments.index(_by_node)
        self._unwanted_since: dict[Key, dict[str, Instant]] = {}
        self._operations = self.metrics.durations(
            "storage_operation_duration_seconds", "How long storage operations took.", "operation_name", "status"
        )
        self._forced: Counter[tuple[str, ...]] = Counter()
        # As a gauge, since a counter's name would end in _total, which upstream's does not.
        self.metrics.gauge(
            "attach_detach_controller_attachdetach_controller_forced_detaches",
            "How many volumes were detached without waiting for their node.",
            lambda: self._forced,
            "reason",
        )

    def triggers(self) -> Iterable[Trigger]:
        pods_on, of_driver = self.informers[PODS].index(_by_node_if_mounting), self._volumes.index(_by_driver)

        def volumes_of(pod: Object) -> Iterator[Key]:
            claims = filter(None, map(self._claims.get, claims_of(pod)))
            return (Key("", volume_name(claim)) for claim in claims)

        def around_node(node: Object) -> Iterator[Key]:
            yield Key(_NODE, name_of(node))
            yield from (key for each in self._on_node.objects(name_of(node)) for key in _by_volume(each))
            yield from (key for pod in pods_on.objects(name_of(node)) for key in volumes_of(pod))

        return (
            Trigger(
                PODS, volumes_of, lambda old, new: bool(claims_of(new)) and _needs_volumes(old) != _needs_volumes(new)
            ),
            Trigger(PERSISTENT_VOLUME_CLAIMS, lambda claim: (Key("", volume_name(claim)),)),
            Trigger(PERSISTENT_VOLUMES, lambda volume: [key_of(volume)] if _by_driver(volume) else []),
            Trigger(VOLUME_ATTACHMENTS, lambda each: (*_by_volume(each), Key(_NODE, *_by_node(each)))),
            Trigger(CSI_DRIVERS, lambda driver: of_driver.keys(name_of(driver))),
            Trigger(NODES, around_node, lambda old, new: _node_traits(old) != _node_traits(new)),
        )

    async def reconcile(self, key: Key) -> Instant | None:
        if key.namespace == _NODE:
            await self._report_on_node(key.name)
            return None
        volume, earlier = self._volumes.get(key), self._unwanted_since.pop(key, {})
        csi, wanted = dig(volume, "spec", "csi"), self._users_by_node(volume) if volume else {}
        attachments = {
            each["spec"]["nodeName"]: each
            for each in self._of_volume.objects(key)
            # Those of other names are not this controller's. Without the volume, the prefix is all there is to go by.
            if name_of(each).startswith(attachment_name(csi, *_by_node(each)) if csi else "csi-")
        }
        now = self.clock.now()
        unwanted = {name: earlier.get(name, now) for name in attachments if name not in wanted}
        if unwanted:
            self._unwanted_since[key] = unwanted
        for node_name, since in unwanted.items():
            await self._detach(attachments[node_name], csi, since)
        for node_name, pods in wanted.items():
            assert volume
            if node_name in attachments:
                if error := dig(attachments[node_name], "status", "attachError", "message"):
                    self._warn(pods, f'AttachVolume.Attach failed for volume "{key.name}" : {error}')
            elif attachments and not {"ReadWriteMany", "ReadOnlyMany"}.intersection(volume["spec"]["accessModes"]):
                holders = ", ".join(name_of(pod) for other in attachments for pod in wanted.get(other, ()))
                why = f"used by pod(s) {holders}" if holders else "exclusively attached to one node"
                self._warn(pods, f'Multi-Attach error for volume "{key.name}" Volume is already {why}')
            else:
                attachments[node_name] = await self._attach(key.name, csi, node_name)
        return min((due for since in unwanted.values() if (due := since + _UNMOUNT_SECONDS) > now), default=None)

    def _users_by_node(self, volume: Object) -> dict[str, list[Object]]:
        """The pods for which the volume has to be attached."""
        driver, key = dig(volume, "spec", "csi", "driver"), claimant(volume)
        claim = self._claims.get(key) if key and driver else None
        if claim is None or phase_of(claim) != "Bound" or volume_name(claim) != name_of(volume):
            return {}
        if not dig(self.informers[CSI_DRIVERS].get(Key("", driver)), "spec", "attachRequired", default=True):
            return {}
        users: dict[str, list[Object]] = {}
        for pod in filter(_needs_volumes, self._users.objects(key_of(claim))):
            if (node := self._nodes.get(Key("", node_name_of(pod)))) and _MANAGED in annotations_of(node):
                users.setdefault(name_of(node), []).append(pod)
        return users

    def _warn(self, pods: Iterable[Object], message: str) -> None:
        for pod in pods:
            self.events.warning(pod, "FailedAttachVolume", message)

    async def _attach(self, name: str, csi: Object, node_name: str) -> Object:
        spec = {"attacher": csi["driver"], "nodeName": node_name, "source": {"persistentVolumeName": name}}
        attachment = {"metadata": {"name": attachment_name(csi, node_name)}, "spec": spec}
        return await self.client.create(VOLUME_ATTACHMENTS, attachment)

    async def _detach(self, attachment: Object, csi: Object | None, since: Instant) -> None:
        """A volume that is still mounted stays, unless its node is out of service or has been down for long."""
        if is_terminating(attachment):
            return
        node, waited, forced = self._nodes.get(Key("", *_by_node(attachment))), self.clock.now() - since, ""
        if node and not is_true(node, "Ready") and self.clock.now() >= since + _UNMOUNT_SECONDS:
            forced = "timeout"
        elif node and _is_out_of_service(node):
            forced = "out-of-service"
        elif csi and name_on_node(csi) in dig(node, "status", "volumesInUse", default=()):
            return
        await self.client.delete(VOLUME_ATTACHMENTS, key_of(attachment), uid=uid_of(attachment))
        self._operations.observe(("volume_detach", "success"), waited)
        if forced:
            self._forced[forced,] += 1

    async def _report_on_node(self, node_name: str) -> None:
        if (node := self._nodes.get(Key("", node_name))) is None or _MANAGED not in annotations_of(node):
            return
        attached = {
            name_on_node(volume["spec"]["csi"]): volume
            for each in self._on_node.objects(node_name)
            if each["status"]["attached"] and not is_terminating(each)
            for volume in map(self._volumes.get, _by_volume(each))
            if volume and "csi" in volume["spec"]
        }
        reported = {entry["name"] for entry in dig(node, "status", "volumesAttached", default=())}
        if attached.keys() == reported:
            return
        entries = [{"name": name, "devicePath": ""} for name in sorted(attached)]
        await self.client.patch(NODES, key_of(node), {"status": {"volumesAttached": entries or None}}, "status")
        for name in sorted(attached.keys() - reported):
            message = f'AttachVolume.Attach succeeded for volume "{name_of(attached[name])}" '
            for pod in self._users_by_node(attached[name]).get(node_name, ()):
                self.events.normal(pod, "SuccessfulAttachVolume", message)
