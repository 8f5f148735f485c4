"""The CPU manager's static policy: whole CPUs for Guaranteed containers, and a shared pool for all others."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from kubette.api.objects import Object, uid_of
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.placement.contract import Held, Hint, Hints, Holding, Refused
from kubette.node.placement.hints import hints_where
from kubette.node.placement.needs import cpus_needed, passing_containers
from kubette.node.placement.packing import Layout
from kubette.node.placement.topology import format_cpu_list, parse_cpu_list
from kubette.node.runtime import ContainerConfig, Resources

_POLICY = "static"
_NONE = frozenset[int]()


class CpuOptions(NamedTuple):
    reserved: frozenset[int]
    """Never given to one container."""
    strict: bool = False
    """Nor are they shared."""
    whole_cores: bool = False
    lifts_quota: bool = True
    """A container cannot use more than its own CPUs, so a quota could only stall it."""


class CpuManager:
    def __init__(
        self, layout: Layout, options: CpuOptions, checkpoint: Checkpoint, changed: Callable[[], None]
    ) -> None:
        """`changed` is called when the shared pool has. Raises UserError."""
        self._layout, self._options, self._checkpoint, self._changed = layout, options, checkpoint, changed
        self._given: dict[str, dict[str, frozenset[int]]] = {}
        self._free = layout.cpus - options.reserved
        if state := checkpoint.resume(_POLICY):
            self._restore(state)
        checkpoint.try_write(self._state())

    def _restore(self, state: Object) -> None:
        refuse, options = self._checkpoint.refuse, self._options
        if state["strictReservation"] != options.strict:
            was, now = ("off", "on") if options.strict else ("on", "off")
            raise refuse(f"it was written with strict-cpu-reservation {was}, which is now {now}")
        for uid, containers in state["entries"].items():
            self._given[uid] = {name: parse_cpu_list(cpus) for name, cpus in containers.items()}
        given = _NONE.union(*map(self._of_pod, self._given))
        if lost := given - self._free:
            raise refuse(f"it gives out the CPUs {format_cpu_list(lost)}, which are now reserved or gone")
        self._free -= given
        if (pool := format_cpu_list(self._pool)) != state["defaultCpuSet"]:
            raise refuse(f'its shared CPUs are "{state["defaultCpuSet"]}", and would now be "{pool}"')

    def _state(self) -> Object:
        return {
            "policyName": _POLICY,
            "strictReservation": self._options.strict,
            "defaultCpuSet": format_cpu_list(self._pool),
            "entries": {
                uid: {name: format_cpu_list(cpus) for name, cpus in containers.items()}
                for uid, containers in self._given.items()
            },
        }

    @property
    def _pool(self) -> frozenset[int]:
        return self._free if self._options.strict else self._free | self._options.reserved

    def _of_pod(self, uid: str, container: str | None = None) -> frozenset[int]:
        containers = self._given.get(uid, {})
        return containers.get(container, _NONE) if container else _NONE.union(*containers.values())

    def cpus_of(self, uid: str, container: str) -> frozenset[int]:
        """Where it may run. With no shared CPU left, the reserved ones are the lesser evil."""
        return self._of_pod(uid, container) or self._pool or self._options.reserved

    def _reusable(self, pod: Object) -> frozenset[int]:
        passing, uid = passing_containers(pod), uid_of(pod)
        kept = (cpus for name, cpus in self._given.get(uid, {}).items() if name not in passing)
        return self._of_pod(uid).difference(*kept)

    def _on_offer(self) -> frozenset[int]:
        return self._layout.whole_cores(self._free) if self._options.whole_cores else self._free

    def _nodes_of(self, cpus: Collection[int]) -> frozenset[int]:
        return frozenset(self._layout.numa_of[cpu] for cpu in cpus)

    def hints(self, pod: Object, container: Object | None) -> Hints:
        if not (count := cpus_needed(pod, container)):
            return {}
        if had := self._of_pod(uid_of(pod), container["name"] if container else None):
            return {"cpu": [Hint(self._nodes_of(had), True)]}
        numa_of, reusable = self._layout.numa_of, self._reusable(pod)
        ever, now = Counter(numa_of.values()), Counter(numa_of[cpu] for cpu in self._on_offer() | reusable)
        # Or the pod would hold more CPUs than the scheduler counts.
        begun = self._nodes_of(reusable)

        def fits_now(nodes: frozenset[int]) -> bool:
            return begun <= nodes and sum(now[node] for node in nodes) >= count

        return {"cpu": hints_where(ever, fits_now, lambda nodes: sum(ever[node] for node in nodes) >= count)}

    async def allocate(self, pod: Object, container: Object, hint: Hint | None) -> None:
        uid, count = uid_of(pod), cpus_needed(pod, container)
        had = self._of_pod(uid, container["name"])
        if had and len(had) != count:
            raise Refused(f"the container has {len(had)} CPUs of its own, and now requests {count}")
        if had or not count:
            return
        reusable, free, chosen = self._reusable(pod), self._on_offer(), _NONE
        self._require(count, len(reusable) + len(free))
        for source in (reusable, free):
            chosen = self._layout.fill(chosen, self._layout.on_nodes(source, hint.nodes if hint else ()), count)
            chosen = self._layout.fill(chosen, source, count)
        self._given.setdefault(uid, {})[container["name"]] = chosen
        self._free -= chosen
        try:
            self._checkpoint.write(self._state())
        except OSError as error:
            raise Refused(str(error)) from None
        self._changed()

    def _require(self, count: int, available: int) -> None:
        threads = self._layout.threads_per_core
        if self._options.whole_cores and (count % threads or count > available):
            figures = f"available physical CPUs = {available}, requested CPUs = {count}, CPUs per core = {threads}"
            why = f"not enough free physical CPUs: {figures}"
            if count % threads:
                why = f"requested {count} cpus not multiple cpus per core = {threads}"
            raise Refused(f"SMT Alignment Error: {why}", "SMTAlignmentError")
        if count > available:
            raise Refused(f"not enough cpus available to satisfy request: requested={count}, available={available}")

    def unthrottled(self, uid: str, container: str | None, resources: Resources) -> Resources:
        lifted = self._options.lifts_quota and self._of_pod(uid, container)
        return resources._replace(cpu_limit_millis=0) if lifted else resources

    def pinned(self, uid: str, container: str, resources: Resources) -> Resources:
        cpus = format_cpu_list(self.cpus_of(uid, container))
        return self.unthrottled(uid, container, resources)._replace(cpuset_cpus=cpus)

    async def configure(self, pod: Object, container: Object, config: ContainerConfig) -> ContainerConfig:
        return config._replace(resources=self.pinned(uid_of(pod), container["name"], config.resources))

    def release(self, uid: str) -> None:
        if uid in self._given:
            self._free |= self._of_pod(uid)
            del self._given[uid]
            self._checkpoint.try_write(self._state())
            self._changed()

    def _holding(self, cpus: frozenset[int]) -> Holding:
        return Holding("cpu", self._nodes_of(cpus), [str(cpu) for cpu in sorted(cpus)])

    def held(self) -> Held:
        return {uid: {name: [self._holding(cpus)] for name, cpus in each.items()} for uid, each in self._given.items()}

    def allocatable(self) -> Sequence[Holding]:
        return [self._holding(self._layout.cpus - self._options.reserved)]
