"""Binds claims to volumes, and asks for a volume where none suits."""

from collections.abc import Iterable

from kubette.api.ids import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, STORAGE_CLASSES
from kubette.api.objects import Key, Object, annotations_of, key_of, name_of, put, uid_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.storage.volume_phases import VolumePhases, recycled_by
from kubette.rules.pods import is_finished, node_name_of
from kubette.rules.storage import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    PROVISIONER,
    SELECTED_NODE,
    claims_of,
    class_of,
    default_class,
    phase_of,
    states_class,
    volume_name,
    waits_for_consumer,
    with_annotations,
)
from kubette.rules.volume_matching import (
    bound_to,
    by_claimant,
    free_by_class,
    is_kept_for,
    kept_volume,
    mismatch,
    suitable_volumes,
)

_OLD_PROVISIONER = "volume.beta.kubernetes.io/storage-provisioner"
_GRANTS = ("accessModes", "capacity", "currentVolumeAttributesClassName")


def _seeking_by_class(claim: Object) -> tuple[str, ...]:
    return () if volume_name(claim) else (class_of(claim),)


def _by_volume(claim: Object) -> tuple[str]:
    return (volume_name(claim),)


class VolumeBinder(Reconciler):
    """A key with a namespace is a claim's, and one without is a volume's."""

    name = "persistentvolume-binder-controller"
    source = "persistentvolume-controller"
    # One at a time, so that two claims never go for the same volume.
    width = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._claims, self._volumes = self.informers[PERSISTENT_VOLUME_CLAIMS], self.informers[PERSISTENT_VOLUMES]
        self._classes, self._users = self.informers[STORAGE_CLASSES], self.informers[PODS].index(claims_of)
        self._free, self._kept = self._volumes.index(free_by_class), self._volumes.index(by_claimant)
        self._phases = VolumePhases(self.client, self.informers, self.events)

    def triggers(self) -> Iterable[Trigger]:
        seeking, naming = self._claims.index(_seeking_by_class), self._claims.index(_by_volume)

        def claims_for(volume: Object) -> Iterable[Key]:
            yield from (*naming.keys(name_of(volume)), *by_claimant(volume))
            # Only as it is now: a volume that was just taken is no news to those who seek one.
            for class_name in free_by_class(now) if (now := self._volumes.get(key_of(volume))) else ():
                yield from seeking.keys(class_name)

        return (
            own(PERSISTENT_VOLUME_CLAIMS),
            own(PERSISTENT_VOLUMES),
            Trigger(PERSISTENT_VOLUMES, claims_for),
            Trigger(PERSISTENT_VOLUME_CLAIMS, lambda claim: self._kept.keys(key_of(claim))),
            Trigger(STORAGE_CLASSES, lambda each: (*seeking.keys(name_of(each)), *seeking.keys(""))),
            Trigger(PODS, claims_of, lambda _old, _new: False),
            Trigger(PODS, recycled_by),
        )

    async def reconcile(self, key: Key) -> None:
        if not key.namespace:
            if volume := self._volumes.get(key):
                await self._phases.follow_claim(volume)
        elif claim := self._claims.get(key):
            if BIND_COMPLETED in annotations_of(claim):
                await self._keep_bound(claim)
            elif volume_name(claim):
                await self._take_named(claim)
            else:
                await self._seek(claim)

    async def _keep_bound(self, claim: Object) -> None:
        if (volume := self._volumes.get(Key("", volume_name(claim)))) is None:
            lost = "its" if volume_name(claim) else "reference to"
            message = f"Bound claim has lost {lost} PersistentVolume. Data on the volume is lost!"
            await self._lose(claim, "ClaimLost", message)
        elif "claimRef" not in volume["spec"] or volume["spec"]["claimRef"].get("uid") == uid_of(claim):
            await self._bind(claim, volume)
        else:
            message = "Two claims are bound to the same volume, this one is bound incorrectly"
            await self._lose(claim, "ClaimMisbound", message)

    async def _lose(self, claim: Object, reason: str, message: str) -> None:
        if phase_of(claim) != "Lost":
            status = {name: value for name, value in claim["status"].items() if name not in _GRANTS}
            await self.client.update_status(PERSISTENT_VOLUME_CLAIMS, claim, status | {"phase": "Lost"})
            self.events.warning(claim, reason, message)

    async def _take_named(self, claim: Object) -> None:
        name = volume_name(claim)
        if (volume := self._volumes.get(Key("", name))) is None:
            return
        if is_kept_for(volume, claim):
            await self._bind(claim, volume)
        elif "claimRef" in volume["spec"]:
            self.events.warning(claim, "FailedBinding", f'volume "{name}" already bound to a different claim.')
        elif why := mismatch(volume, claim):
            self.events.warning(claim, "VolumeMismatch", f'Cannot bind to requested volume "{name}": {why}')
        else:
            await self._bind(claim, volume)

    async def _seek(self, claim: Object) -> None:
        class_name = class_of(claim)
        storage_class = self._classes.get(Key("", class_name))
        delayed = waits_for_consumer(storage_class)
        volume = kept_volume(claim, self._kept.objects(key_of(claim)))
        if volume is None and not delayed:
            volume = next(iter(suitable_volumes(claim, self._free.objects(class_name))), None)
        if volume:
            await self._bind(claim, volume)
        elif not states_class(claim) and (default := default_class(self._classes.all())):
            spec = claim["spec"] | {"storageClassName": name_of(default)}
            await self.client.update(PERSISTENT_VOLUME_CLAIMS, claim | {"spec": spec})
        elif delayed and SELECTED_NODE not in annotations_of(claim):
            self._report_waiting(claim)
        elif storage_class:
            await self._hand_over(claim, storage_class["provisioner"])
        elif class_name:
            self.events.warning(claim, "ProvisioningFailed", f'storageclass.storage.k8s.io "{class_name}" not found')
        else:
            message = "no persistent volumes available for this claim and no storage class is set"
            self.events.normal(claim, "FailedBinding", message)

    def _report_waiting(self, claim: Object) -> None:
        users = self._users.objects(key_of(claim))
        if names := [name_of(pod) for pod in users if not node_name_of(pod) and not is_finished(pod)]:
            message = f"waiting for pod{'s' * (len(names) > 1)} {','.join(names)} to be scheduled"
            self.events.normal(claim, "WaitForPodScheduled", message)
        else:
            self.events.normal(claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding")

    async def _hand_over(self, claim: Object, provisioner: str) -> None:
        if provisioner.startswith("kubernetes.io/"):
            self.events.warning(claim, "ProvisioningFailed", f"no volume plugin matched name: {provisioner}")
        elif annotations_of(claim).get(PROVISIONER) != provisioner:
            marks = dict.fromkeys((PROVISIONER, _OLD_PROVISIONER), provisioner)
            await self.client.update(PERSISTENT_VOLUME_CLAIMS, with_annotations(claim, marks))
            message = (
                f"Waiting for a volume to be created either by the external provisioner '{provisioner}' "
                "or manually by the system administrator."
            )
            self.events.normal(claim, "ExternalProvisioning", message)

    async def _bind(self, claim: Object, volume: Object) -> None:
        """The volume comes first: should the rest fail, the next attempt finds it kept for this claim."""
        if (taken := bound_to(volume, claim)) is not volume:
            volume = await self.client.update(PERSISTENT_VOLUMES, taken)
        await self._phases.enter(volume, "Bound")
        if BIND_COMPLETED not in annotations_of(claim):
            marks = (BIND_COMPLETED,) if volume_name(claim) else (BIND_COMPLETED, BOUND_BY_CONTROLLER)
            claim = with_annotations(claim, dict.fromkeys(marks, "yes"))
            spec = claim["spec"] | {"volumeName": name_of(volume)}
            claim = await self.client.update(PERSISTENT_VOLUME_CLAIMS, claim | {"spec": spec})
        status = claim["status"] | {"phase": "Bound", "accessModes": volume["spec"]["accessModes"]}
        # Later on these are for whoever resizes or modifies the volume to report.
        if phase_of(claim) != "Bound":
            status["capacity"] = volume["spec"]["capacity"]
            put(status, "currentVolumeAttributesClassName", volume["spec"].get("volumeAttributesClassName"))
        await self.client.update_status(PERSISTENT_VOLUME_CLAIMS, claim, status)
