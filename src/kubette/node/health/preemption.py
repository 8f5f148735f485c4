"""Makes room for a critical pod that a node would otherwise refuse."""

from collections.abc import Mapping, Sequence

from kubette.api.objects import Object
from kubette.node.admission import Claim, claim_of, is_critical, priority_of, refusal, shortfall
from kubette.node.lifecycle import Waiting, grace_period
from kubette.node.worker import PodWorker
from kubette.rules.qos import qos_class

_PREEMPTED = Waiting("Preempting", "Preempted in order to admit critical pod")


def make_room(pod: Object, node: Object, claims: Mapping[PodWorker, Claim], sysctls: Sequence[str]) -> bool:
    """Returns whether the pod will fit once those that are now ending have ended."""
    staying = {worker: claim for worker, claim in claims.items() if not (worker.facts.ending or worker.facts.failure)}
    needed = claim_of(pod)
    weaker = [w for w in staying if not is_critical(w.pod) or priority_of(w.pod) < priority_of(pod)]

    def fits_without(victims: list[PodWorker]) -> bool:
        return not shortfall(needed, node, [claim for worker, claim in staying.items() if worker not in victims])

    def worth(worker: PodWorker) -> tuple[int, int, int]:
        quality, holds = ("BestEffort", "Burstable", "Guaranteed").index(qos_class(worker.pod)), staying[worker].amounts
        return quality, holds.get("memory", 0), holds.get("cpu", 0)

    # Pods of a better QoS class, and then the larger ones, are the first to be spared.
    victims = sorted(weaker, key=worth, reverse=True)
    for worker in list(victims):
        if fits_without(rest := [other for other in victims if other is not worker]):
            victims = rest
    if refusal(pod, needed, node, [claim for worker, claim in staying.items() if worker not in victims], sysctls):
        return False
    for worker in victims:
        worker.evict(_PREEMPTED, grace_period(worker.pod))
    return True
