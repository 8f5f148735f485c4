"""The records and checkpoints that each release's nodes stored open whole."""

import asyncio
import json

from kubette.base.clock import RealClock, VirtualClock
from kubette.base.tasks import Tasks
from kubette.cluster.cri_node import endpoint_in_use
from kubette.cluster.data_dir import DataDir
from kubette.cluster.joining.identity import Identity
from kubette.node.cri.inventory import Inventory
from kubette.node.devices.manager import DeviceManager
from kubette.node.kubelet_dir import KubeletDir
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.placement.contract import Holding
from kubette.node.placement.cpus import CpuManager, CpuOptions
from kubette.node.placement.memory import MemoryManager
from kubette.node.placement.packing import Layout
from kubette.node.placement.topology import Cpu, Topology
from tests.promises.stored import cut_to
from tests.promises.write_samples import WIDGET, EmptyVolumes
from tests.support.clusters import wait_until
from tests.support.containers import nodes, require_real_containers
from tests.support.device_claims import DRIVER
from tests.support.drivers import VariableDriver

MI, NUMA_0 = 2**20, frozenset([0])


def as_json(value):
    if hasattr(value, "_asdict"):
        return {name: as_json(field) for name, field in value._asdict().items()}
    return list(map(as_json, value)) if isinstance(value, list | tuple) else value


def statuses(directory, pattern):
    return [json.loads(path.read_bytes())["status"] for path in directory.glob(f"{pattern}/record.json")]


def assert_is_the_stopped(sandbox, recorded):
    assert cut_to(recorded, as_json(sandbox)) == recorded | {"ready": False, "ips": []}


async def test_the_records_of_a_real_node(isolated, sample, listing, tmp_path):
    """As after a reboot: what had ended is as it was, and what ran has ended."""
    require_real_containers(tmp_path)
    directory = sample / "real/oci"
    (of_sandbox,) = statuses(directory, "*/sandboxes/*")
    recorded = {each["name"]: each for each in statuses(directory, "*/containers/*")}
    async with nodes(directory, tmp_path / "images") as (node,):
        (sandbox,) = await node.runtime.list_sandboxes()
        found = {each.name: as_json(each) for each in await node.runtime.list_containers()}
        assert await node.log(found["first"]["id"]) == "first words\n"
    assert sandbox.config.uid == listing["real_node"]["uid"]
    assert_is_the_stopped(sandbox, of_sandbox)
    ending = {name: found["main"][name] for name in ("finished_at", "reason", "message")}
    recorded["main"] |= {"state": "exited", "exit_code": 137, **ending}
    assert cut_to(recorded, found) == recorded


async def test_the_checkpoints_of_cpus_memory_and_devices(sample, listing):
    node, directory = listing["real_node"], sample / "real/volumes/node-0"
    uid, topology = node["uid"], Topology([Cpu(each, each) for each in node["cpus"]], {0: 1024 * MI})
    options = CpuOptions(frozenset(node["cpus"][:1]), False, False, False)
    cpus = CpuManager(Layout(topology), options, Checkpoint(directory / "cpu_manager_state"), lambda: None)
    assert cpus.cpus_of(uid, "main") == {node["own_cpu"]}
    memory = MemoryManager(topology, {0: 100 * MI}, Checkpoint(directory / "memory_manager_state"))
    assert memory.held() == {uid: {name: [Holding("memory", NUMA_0, size=32 * MI)] for name in ("first", "main")}}
    async with Tasks() as tasks:
        devices = DeviceManager(KubeletDir(directory), [0], VirtualClock(), tasks, lambda: None)
        assert devices.held() == {uid: {"main": [Holding(WIDGET, NUMA_0, ["w1"])]}}
        assert devices.counts() == {WIDGET: (0, 0)}


async def test_drivers_are_asked_to_undo_what_their_checkpoints_hold(isolated, sample, listing, start_cluster):
    require_real_containers(sample)
    node, directory = listing["real_node"], sample / "real/volumes/node-0"
    for name in ("cpu_manager_state", "memory_manager_state"):  # They fit only the machine that wrote them.
        (directory / name).unlink()
    await start_cluster(runtime="oci", data_dir=sample / "real")
    with EmptyVolumes(directory).serving() as disks, VariableDriver(DRIVER, directory, sample, None).serving() as gpus:
        (unprepared,) = await asyncio.to_thread(wait_until, lambda: gpus.requests("NodeUnprepareResources"))
        (unstaged,) = await asyncio.to_thread(wait_until, lambda: disks.requests("NodeUnstageVolume"))
    assert unprepared["claims"] == [{"namespace": "default", "name": "gpu", "uid": node["claim"]}]
    (unpublished,) = disks.requests("NodeUnpublishVolume")
    assert unpublished | unstaged == node["volume"]


class EmptyRuntime:
    async def call(self, method, request):
        return {"containers": [], "items": []}


async def test_the_records_of_a_cri_node(sample, listing):
    data_dir = DataDir(sample / "cri")
    assert endpoint_in_use(data_dir) == listing["cri_node"]["endpoint"]
    inventory = Inventory(EmptyRuntime(), data_dir.cri / "pods", "owner", RealClock())
    assert await inventory.take_over() == []
    (sandbox,) = inventory.sandboxes.values()
    assert sandbox.config.uid == listing["cri_node"]["uid"] and sandbox.directory.is_dir()
    assert_is_the_stopped(sandbox.status, *statuses(data_dir.cri, "pods/*"))


def test_the_identity_of_a_joined_node(sample, listing):
    recorded = json.loads((path := DataDir(sample / "joined").identity).read_bytes())
    identity = Identity.load(path)
    assert {name: getattr(identity, name) for name in listing["joined_node"]} == listing["joined_node"]
    assert identity.number == recorded["number"] > 0
    for purpose in ("client", "network", "serving"):
        assert b"".join(identity.credential(purpose)).decode() == recorded["credentials"][purpose]
