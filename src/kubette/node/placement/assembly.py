"""From a node's configuration to its managers. A configuration that its machine cannot meet is a UserError."""

from collections.abc import Callable, Collection

from kubette.api.quantity import Quantity, parse_quantity
from kubette.base.errors import UserError
from kubette.node.health.thresholds import MEMORY, level
from kubette.node.host import Host
from kubette.node.node_status import NodeSpec, capacity_of, reserved_by
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.placement.hints import MOST_NUMA_NODES
from kubette.node.placement.placer import Placer
from kubette.node.placement.topology import Topology, format_cpu_list, parse_cpu_list
from kubette.node.runtime import Machine


def placer_for(
    spec: NodeSpec, host: Host, machine: Machine, gates: Collection[str], pool_changed: Callable[[], None]
) -> Placer:
    config, cpus, memory = spec.config, None, None
    of_cpus, of_memory = host.checkpoint("cpu_manager_state"), host.checkpoint("memory_manager_state")
    aligns = config.topology_manager_policy != "none" or config.pins_memory
    if (config.pins_cpus or config.pins_memory) and not machine.enforces_limits:
        raise UserError(f"a static policy needs cgroups, which {spec.name} lacks: see `kubette doctor`")
    if config.pins_cpus and machine.operating_system == "windows" and "WindowsCPUAndMemoryAffinity" not in gates:
        remedy = "start the servers with --feature-gates WindowsCPUAndMemoryAffinity=true"
        raise UserError(f"{spec.name} runs Windows, where cpuManagerPolicy static is behind a gate: {remedy}")
    topology = Topology((), {0: machine.memory_bytes})
    if aligns or config.pins_cpus or config.reserved_system_cpus:
        topology = machine.topology or _this_machine(machine)
    if aligns and (count := len(topology.numa_nodes)) > MOST_NUMA_NODES:
        what = "The topology manager and the memory manager work with"
        raise UserError(f"{spec.name} has {count} NUMA nodes. {what} at most {MOST_NUMA_NODES}")
    reserved, present = parse_cpu_list(config.reserved_system_cpus), {cpu.id for cpu in topology.cpus}
    if absent := reserved - present:
        has = f"{spec.name} has the CPUs {format_cpu_list(present)}"
        raise UserError(f"reservedSystemCPUs names {format_cpu_list(absent)}, and {has}")
    # All is checked before a checkpoint is written, or to mend a mistake could mean to remove one.
    kept = _reserved_memory(spec, machine, topology) if config.pins_memory else {}
    of_cpus.resume(config.cpu_manager_policy)
    of_memory.resume(config.memory_manager_policy)
    if config.pins_cpus:
        from kubette.node.placement.cpus import CpuManager, CpuOptions
        from kubette.node.placement.packing import Layout

        layout = Layout(topology)
        options = CpuOptions(
            reserved or layout.fill(frozenset(), layout.cpus, reserved_by(config)["cpu"].units),
            config.has_cpu_option("strict-cpu-reservation"),
            config.has_cpu_option("full-pcpus-only"),
            "DisableCPUQuotaWithExclusiveCPUs" in gates and machine.operating_system != "windows",
        )
        cpus = CpuManager(layout, options, of_cpus, pool_changed)
    else:
        _note_policy(of_cpus, config.cpu_manager_policy)
    if config.pins_memory:
        from kubette.node.placement.memory import MemoryManager

        memory = MemoryManager(topology, kept, of_memory)
    else:
        _note_policy(of_memory, config.memory_manager_policy)
    return Placer(topology.numa_nodes, config.topology_manager_policy, config.topology_manager_scope, cpus, memory)


def _note_policy(checkpoint: Checkpoint, policy: str) -> None:
    """Containers that run unpinned would go on using what a later policy gives out."""
    checkpoint.try_write({"policyName": policy})


def _this_machine(machine: Machine) -> Topology:
    from kubette.node.placement.sysfs import allowed, read_topology

    try:
        return read_topology(allowed("Cpus"), allowed("Mems"), machine.memory_bytes)
    except OSError as error:
        raise UserError(f"cannot read this machine's topology: {error}") from None


def _reserved_memory(spec: NodeSpec, machine: Machine, topology: Topology) -> dict[int, int]:
    config = spec.config
    if machine.operating_system == "windows":
        raise UserError(f"{spec.name} runs Windows, which cannot bind memory: memoryManagerPolicy cannot be Static")
    kept = {each.numa_node: parse_quantity(each.limits["memory"]).units for each in config.reserved_memory}
    for node, size in kept.items():
        if node not in topology.memory:
            has = f"{spec.name} has the NUMA nodes {format_cpu_list(topology.memory)}"
            raise UserError(f"reservedMemory names the NUMA node {node}, and {has}")
        if size > topology.memory[node] - sum(topology.huge_pages.get(node, {}).values()):
            raise UserError(f"reservedMemory takes more than the NUMA node {node} of {spec.name} has")
    capacity = parse_quantity(capacity_of(spec, machine)["memory"]).units
    needed = reserved_by(config)["memory"].units + level((config.eviction_hard or {}).get(MEMORY, "0"), capacity)
    if (total := sum(kept.values())) != needed:
        raise UserError(
            f"reservedMemory adds up to {Quantity.of(total, 'binary')}. On {spec.name} it must equal "
            f"{Quantity.of(needed, 'binary')}: kubeReserved, systemReserved and evictionHard's {MEMORY} together"
        )
    return kept
