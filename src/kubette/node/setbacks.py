"""What has kept a pod's containers from starting, and when to try again."""

from typing import NamedTuple

from kubette.base.clock import Instant
from kubette.node.lifecycle import NEVER, Slot, Waiting, back_off

_PULL_ERROR_SHOWN = 1
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 122


def retry_delay(failures: int) -> float:
    return float(min(_FIRST_RETRY * 2 ** min(failures - 1, 10), _LONGEST_RETRY))


class Setback(NamedTuple):
    waiting: Waiting
    at: Instant
    failures: int
    retry_at: Instant
    image: str = ""

    @classmethod
    def after(cls, earlier: "Setback | None", waiting: Waiting, now: Instant, image: str = "") -> "Setback":
        failures = earlier.failures + 1 if earlier else 1
        # What a pod as a whole waits for, such as a claim, mostly comes soon.
        delay = back_off(failures) if image else retry_delay(failures)
        return cls(waiting, now, failures, now + delay, image)

    @property
    def backs_off_at(self) -> Instant:
        """When ErrImagePull turns into ImagePullBackOff."""
        return self.at + _PULL_ERROR_SHOWN if self.waiting.reason == "ErrImagePull" else NEVER

    def backing_off(self) -> "Setback":
        message = f'Back-off pulling image "{self.image}": ErrImagePull: {self.waiting.message}'
        return self._replace(waiting=Waiting("ImagePullBackOff", message))

    def hastened(self) -> "Setback":
        """For when something that the pod needs has changed. Pulls keep their pace."""
        return self if "Image" in self.waiting.reason else self._replace(retry_at=0)

    def holds_for(self, slot: Slot) -> bool:
        return bool(self.image == slot.spec["image"])
