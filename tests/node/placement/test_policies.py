"""The managers alone, on large machines."""

import asyncio
import json
from collections import Counter
from itertools import combinations

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kubette.base.errors import UserError
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.placement.contract import Hint
from kubette.node.placement.cpus import CpuManager, CpuOptions
from kubette.node.placement.hints import best_hint
from kubette.node.placement.memory import MemoryManager
from kubette.node.placement.packing import Layout
from kubette.node.placement.placer import Placer
from kubette.node.placement.sysfs import read_topology
from kubette.node.placement.topology import Cpu, Topology, format_cpu_list, parse_cpu_list
from kubette.node.simulated.machine import parse_machine

GI = 2**30
POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
MACHINES = (
    "sockets=2,cores=64,threads=2",
    "sockets=2,numa-nodes=8,cores=128,threads=2",
    "sockets=4,numa-nodes=2,cores=96",
    "sockets=4,cores=48,threads=4,os=windows",
)


def pod_of(uid, members):
    """Each member is a role, CPUs, and the Gi of memory and of huge pages."""
    spec = {"initContainers": [], "containers": []}
    for number, (role, cpus, memory, pages) in enumerate(members):
        amounts = {"cpu": str(cpus), "memory": f"{memory}Gi", "hugepages-1Gi": f"{pages}Gi"}
        container = {"name": f"c{number}", "resources": {"requests": amounts, "limits": amounts}}
        container |= {"restartPolicy": "Always"} if role == "sidecar" else {}
        spec["containers" if role == "app" else "initContainers"].append(container)
    return {"metadata": {"uid": uid}, "spec": spec}


def moments(members):
    """The sets of containers that run at one time."""
    lasting = []
    for number, member in enumerate(members):
        yield (together := [*lasting, f"c{number}"])
        lasting = lasting if member[0] == "init" else together


def member(*roles):
    cpus = st.one_of(st.integers(1, 12).map(lambda n: 4 * n), st.integers(1, 9), st.just("1500m"))
    return st.tuples(st.sampled_from(roles), cpus, st.integers(1, 50), st.sampled_from([0, 0, 1, 5]))


PODS = st.builds(
    list.__add__, st.lists(member("init", "sidecar"), max_size=2), st.lists(member("app"), min_size=1, max_size=2)
)
STEPS = st.lists(st.one_of(PODS, PODS.map(list), st.integers(0, 9), st.just("restart")), min_size=10, max_size=20)


class Node:
    def __init__(self, machine, options, policy, scope, with_memory):
        self.topology = parse_machine(f"{machine},memory=256Gi,hugepages-1Gi=32Gi").topology()
        self.options, self.policy, self.scope, self.with_memory = options, policy, scope, with_memory
        self.checkpoints, self.pods = (Checkpoint(None), Checkpoint(None)), {}
        self.start()

    def start(self):
        cpus = CpuManager(Layout(self.topology), self.options, self.checkpoints[0], lambda: None)
        memory = MemoryManager(self.topology, {0: GI}, self.checkpoints[1]) if self.with_memory else None
        self.placer = Placer(self.topology.numa_nodes, self.policy, self.scope, cpus, memory)

    def check_cpus(self):
        everything, reserved, given = {cpu.id for cpu in self.topology.cpus}, self.options.reserved, Counter()
        for uid, members in self.pods.items():
            own = {
                f"c{number}": self.placer.cpus.cpus_of(uid, f"c{number}") if each[1] != "1500m" else frozenset()
                for number, each in enumerate(members)
            }
            assert [len(cpus) or "1500m" for cpus in own.values()] == [each[1] for each in members]
            for together in moments(members):
                assert not any(own[one] & own[other] for one, other in combinations(together, 2))
            given.update(held := set().union(*own.values()))
            assert len(held) == max(sum(len(own[name]) for name in together) for together in moments(members))
            for cpus in own.values() if self.options.whole_cores else ():
                cores = {cpu.core for cpu in self.topology.cpus if cpu.id in cpus}
                assert cpus == {cpu.id for cpu in self.topology.cpus if cpu.core in cores}
        assert set(given.values()) <= {1} and given.keys() <= everything - reserved
        shared = everything - given.keys() - (reserved if self.options.strict else set())
        assert self.placer.cpus.cpus_of("another", "c") == (shared or reserved)

    def check_memory(self):
        held, used = self.placer.held(), Counter()
        for uid, members in self.pods.items():
            most = Counter()
            for together in moments(members):
                now = Counter()
                for name in together:
                    sizes = {each.resource: each for each in held[uid][name] if each.size}
                    assert sizes["memory"].size == members[int(name[1:])][2] * GI
                    now.update({(each.nodes, each.resource): each.size for each in sizes.values()})
                most |= now
            used += most
        assert not any(one & other for one, other in combinations({nodes for nodes, _ in used}, 2))
        count = len(self.topology.memory)
        for (nodes, resource), size in used.items():
            room = (
                len(nodes) * 224 * GI // count - GI * (0 in nodes)
                if resource == "memory"
                else len(nodes) * 32 * GI // count
            )
            assert size <= room

    def check_alignment(self):
        for containers in self.placer.held().values() if self.policy == "single-numa-node" else ():
            places = [set().union(*(each.nodes for each in holdings)) for holdings in containers.values()]
            assert all(len(nodes) == 1 for nodes in places)
            assert self.scope == "container" or len(set().union(*places)) == 1


OPTIONS = st.builds(CpuOptions, st.frozensets(st.integers(0, 95), min_size=1, max_size=4), st.booleans(), st.booleans())


@settings(max_examples=80)
@given(
    st.sampled_from(MACHINES),
    OPTIONS,
    st.sampled_from(POLICIES),
    st.sampled_from(["container", "pod"]),
    st.booleans(),
    STEPS,
)
def test_no_cpu_and_no_memory_is_given_twice_or_lost(machine, options, policy, scope, with_memory, steps):
    async def run():
        node = Node(machine, options, policy, scope, with_memory)
        empty = [each.content for each in node.checkpoints]
        for number, step in enumerate(steps):
            before = node.placer.held()
            if step == "restart":
                node.start()
                for uid, members in node.pods.items():
                    assert await node.placer.admit(pod_of(uid, members)) is None
                assert node.placer.held() == before
            elif isinstance(step, int):
                for uid in list(node.pods)[step : step + 1]:
                    node.placer.release(uid)
                    del node.pods[uid]
            elif await node.placer.admit(pod_of(str(number), step)):
                assert node.placer.held() == before
            else:
                node.pods[str(number)] = step
            node.check_cpus()
            node.check_alignment()
            if with_memory:
                node.check_memory()
        for uid in node.pods:
            node.placer.release(uid)
        assert [each.content for each in node.checkpoints] == empty

    asyncio.run(run())


@settings(max_examples=30)
@given(st.sampled_from(MACHINES), st.lists(st.integers(1, 40), min_size=8, max_size=20))
def test_without_a_topology_policy_every_free_cpu_can_be_had(machine, counts):
    async def run():
        node = Node(machine, CpuOptions(frozenset([0])), "none", "container", False)
        free = len(node.topology.cpus) - 1
        for number, count in enumerate(counts):
            refused = await node.placer.admit(pod_of(str(number), [("app", count, 1, 0)]))
            assert bool(refused) == (count > free)
            free -= 0 if refused else count

    asyncio.run(run())


@pytest.mark.parametrize(
    ("free", "count", "expected"),
    [
        ("0-15", 1, "0"),
        ("0-15", 2, "0,8"),
        ("1-15", 1, "8"),
        ("1-15", 2, "1,9"),
        ("1-15", 3, "1,8-9"),
        ("1-15", 8, "4-7,12-15"),
        ("1-15", 10, "1,4-7,9,12-15"),
        ("0-4,8-12", 2, "4,12"),
        ("0-3", 3, "0-2"),
    ],
)
def test_cpus_are_packed_by_socket_and_core(free, count, expected):
    layout = Layout(parse_machine("sockets=2,cores=8,threads=2").topology())
    assert format_cpu_list(layout.fill(frozenset(), parse_cpu_list(free), count)) == expected


def hints(text):
    return [Hint(frozenset(map(int, word.rstrip("*"))), word.endswith("*")) for word in text.split()]


@pytest.mark.parametrize(
    ("offers", "single", "expected"),
    [
        ([], False, "012*"),
        (["0* 1* 01", "1* 01"], False, "1*"),
        (["0* 01", "1* 01"], False, "0"),
        (["01*", "0* 1* 01"], False, "01"),
        (["01* 02*", "02* 12*"], False, "02*"),
        (["01*"], True, "012"),
        (["0*", ""], False, "0"),
        (["0*", "1*"], False, "012"),
    ],
)
def test_hints_are_preferred_only_where_all_resources_agree(offers, single, expected):
    offered = {str(number): hints(text) for number, text in enumerate(offers)}
    assert [best_hint(offered, range(3), single=single)] == hints(expected)


@given(st.frozensets(st.integers(0, 200)))
def test_a_cpu_list_reads_as_it_was_written(cpus):
    assert parse_cpu_list(format_cpu_list(cpus)) == cpus


@pytest.mark.parametrize("text", ["a", "1-", "-1", "3-1", "1,,2", "0-99999999999", "²"])
def test_a_bad_cpu_list_is_refused(text):
    with pytest.raises(ValueError, match="neither a number"):
        parse_cpu_list(text)


def test_linux_tells_the_topology_of_the_cpus_that_may_be_used(tmp_path):
    files = {"cpu/online": "0-7"}
    for cpu in range(8):
        files[f"cpu/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu % 4},{cpu % 4 + 4}"
        files[f"cpu/cpu{cpu}/topology/physical_package_id"] = cpu % 4 // 2
    for node, cpus in ((0, "0-1,4-5"), (2, "2-3,6-7"), (3, "")):
        files[f"node/node{node}/cpulist"] = cpus
        files[f"node/node{node}/meminfo"] = f"Node {node} MemTotal:  1048576 kB\nNode {node} MemFree:  5 kB"
        files[f"node/node{node}/hugepages/hugepages-2048kB/nr_hugepages"] = node
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert read_topology({1, 5, 6, 9}, {0, 2}, 0, tmp_path) == Topology(
        [Cpu(1, 1, 0, 0), Cpu(5, 1, 0, 0), Cpu(6, 2, 1, 2)], {0: GI, 2: GI}, {0: {2**21: 0}, 2: {2**21: 2**22}}
    )


STORED = {
    "policyName": "static",
    "strictReservation": False,
    "defaultCpuSet": "0,3-7",
    "entries": {"uid": {"main": "1-2"}},
}


def restored(checkpoint, reserved="0", machine="cores=8", **options):
    layout = Layout(parse_machine(machine).topology())
    return CpuManager(layout, CpuOptions(parse_cpu_list(reserved), **options), checkpoint, lambda: None)


def test_checkpoints_of_format_1_are_read(tmp_path):
    (path := tmp_path / "state").write_text(
        json.dumps(
            {
                "version": 1,
                "checksum": "4ff5570d4d976b7cd3604be3f5426c3da651e60119d4fe1c43c5d7274dfd44cb",
                "state": STORED,
            }
        )
    )
    assert restored(Checkpoint(path)).cpus_of("uid", "main") == {1, 2}
    block = {"numaNodes": "1", "sizes": {"memory": 1024}, "init": False}
    state = {"policyName": "Static", "reserved": {"0": 1}, "entries": {"uid": {"main": block}}}
    path.write_text(
        json.dumps(
            {
                "version": 1,
                "checksum": "3a8e057a78534c1d18668d3a906c3cab899c783f25b80e6d701145bed3c3ac10",
                "state": state,
            }
        )
    )
    two, one = (parse_machine(f"sockets={count}").topology() for count in (2, 1))
    assert MemoryManager(two, {0: 1}, Checkpoint(path)).held() == {"uid": {"main": [("memory", {1}, (), 1024)]}}
    with pytest.raises(UserError, match="another reservedMemory"):
        MemoryManager(two, {0: 2}, Checkpoint(path))
    with pytest.raises(UserError, match="more than the NUMA nodes 1 have"):
        MemoryManager(one, {0: 1}, Checkpoint(path))


@pytest.mark.parametrize(
    ("stored", "now", "complaint"),
    [
        ({"policyName": "none"}, {}, 'the policy "none", and "static" is configured'),
        (STORED, {"strict": True}, "strict-cpu-reservation off, which is now on"),
        (STORED, {"reserved": "0-1"}, "the CPUs 1, which are now reserved or gone"),
        (STORED, {"machine": "cores=4"}, 'would now be "0,3"'),
    ],
)
def test_a_checkpoint_that_contradicts_the_node_is_refused_and_left(tmp_path, stored, now, complaint):
    Checkpoint(path := tmp_path / "state").write(stored)
    before = path.read_bytes()
    with pytest.raises(UserError, match=f"{complaint}.*Remove {path}"):
        restored(Checkpoint(path), **now)
    assert path.read_bytes() == before


@given(st.integers(0, 999), st.integers(0, 7))
@example(0, None)
@example(120, None)
def test_a_checkpoint_with_a_wrong_bit_or_cut_short_is_refused(position, bit):
    (checkpoint := Checkpoint(None)).write(STORED)
    content = bytearray(checkpoint.content)
    if bit is None:
        del content[position:]
    else:
        content[position % len(content)] ^= 1 << bit
    with pytest.raises(UserError, match=r"damaged|needs a newer kubette"):
        Checkpoint(None, bytes(content)).read()


async def test_a_pod_whose_cpus_cannot_be_recorded_is_refused(tmp_path):
    placer = Placer(cpus=restored(Checkpoint(tmp_path / "absent/state")))
    assert (await placer.admit(pod_of("uid", [("app", 1, 1, 0)]))).reason == "UnexpectedAdmissionError"
    assert placer.held() == {}
