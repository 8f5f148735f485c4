"""Makes the claims of a pod's ephemeral volumes. They belong to the pod, and are collected with it."""

from collections.abc import Iterable

from kubette.api.ids import PERSISTENT_VOLUME_CLAIMS, PODS
from kubette.api.objects import Key, Object, controller_reference, is_terminating, key_of, uid_of
from kubette.api.status import ApiError
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger
from kubette.rules.storage import claim_for, claims_of, why_not_owned


def _ephemeral(pod: Object) -> list[Object]:
    return [volume for volume in pod["spec"].get("volumes", ()) if "ephemeral" in volume]


class EphemeralVolumes(Reconciler):
    name = "ephemeral-volume-controller"
    source = "ephemeral_volume"

    def triggers(self) -> Iterable[Trigger]:
        users = self.informers[PODS].index(claims_of)
        return (
            Trigger(PODS, lambda pod: [key_of(pod)] if _ephemeral(pod) else [], _is_another),
            Trigger(PERSISTENT_VOLUME_CLAIMS, lambda claim: users.keys(key_of(claim)), _is_another),
        )

    async def reconcile(self, key: Key) -> None:
        if (pod := self.informers[PODS].get(key)) is None or is_terminating(pod):
            return
        for volume in _ephemeral(pod):
            try:
                await self._provide(pod, volume)
            except ApiError as error:
                self._complain(pod, volume, error)
                raise

    async def _provide(self, pod: Object, volume: Object) -> None:
        key, template = claim_for(pod, volume), volume["ephemeral"]["volumeClaimTemplate"]
        assert key
        if (claim := self.informers[PERSISTENT_VOLUME_CLAIMS].get(key)) is None:
            metadata = template.get("metadata", {}) | key._asdict() | {"ownerReferences": [controller_reference(pod)]}
            await self.client.create(PERSISTENT_VOLUME_CLAIMS, {"metadata": metadata, "spec": template["spec"]})
        elif why := why_not_owned(claim, pod):
            self._complain(pod, volume, why)

    def _complain(self, pod: Object, volume: Object, why: object) -> None:
        self.events.warning(pod, "FailedBinding", f"ephemeral volume {volume['name']}: {why}")


def _is_another(old: Object, new: Object) -> bool:
    return uid_of(old) != uid_of(new)
