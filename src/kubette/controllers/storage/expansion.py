"""Says of a claim that has grown that its volume's driver is to expand it."""

from collections.abc import Iterable

from kubette.api.ids import PERSISTENT_VOLUME_CLAIMS
from kubette.api.objects import Key, Object
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger, own
from kubette.rules.storage import granted_size, phase_of, requested_size


def wants_more(claim: Object) -> bool:
    return phase_of(claim) == "Bound" and requested_size(claim) > granted_size(claim)


class VolumeExpander(Reconciler):
    name = "persistentvolume-expander-controller"
    source = "volume_expand"

    def triggers(self) -> Iterable[Trigger]:
        return (own(PERSISTENT_VOLUME_CLAIMS, lambda old, new: requested_size(new) > requested_size(old)),)

    async def reconcile(self, key: Key) -> None:
        if (claim := self.informers[PERSISTENT_VOLUME_CLAIMS].get(key)) and wants_more(claim):
            self.events.normal(claim, "ExternalExpanding", "waiting for an external controller to expand this PVC")
