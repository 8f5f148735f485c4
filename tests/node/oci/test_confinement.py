"""What no pod can ask for yet, and what must hold under both OCI runtimes."""

import os

import pytest

from kubette.node.runtime import Device, Mount, Resources, RuntimeFailure
from tests.support.containers import cgroups_of, nodes
from tests.support.programs import require

MIB = 2**20
LIMITS = "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes cpu.max cpu/cpu.cfs_quota_us 2>/dev/null"
CPUS = "grep Cpus_allowed_list /proc/1/status | cut -f2"


async def test_resources_change_while_a_container_runs(node):
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    small = Resources(100, 500, 32 * MIB, cpuset_cpus=str(first), cpuset_mems="0")
    large = Resources(100, 800, 64 * MIB, cpuset_cpus=str(last))
    pod = await node.pod(qos_class="Burstable", resources=Resources(*small[:3]))
    container = await node.start("exec sleep 600", pod, resources=small)
    assert await node.shell(container, CPUS) == f"{first}\n"
    await node.runtime.update_sandbox_resources(pod.id, Resources(*large[:3]))
    await node.runtime.update_container_resources(container, large)
    assert (await node.shell(container, LIMITS)).split()[:2] == [str(64 * MIB), "80000"]
    assert await node.shell(container, CPUS) == f"{last}\n"
    await node.runtime.update_container_resources(container, small)
    assert (await node.shell(container, LIMITS)).split()[:2] == [str(32 * MIB), "50000"]
    with pytest.raises(RuntimeFailure, match=r"cannot set cpuset\.cpus to 4095"):
        await node.runtime.update_container_resources(container, small._replace(cpuset_cpus="4095"))


async def test_a_device_is_there_with_the_permissions_given(node):
    script = "test -c /dev/given && (: < /dev/given) && echo read; (: > /dev/given) 2>/dev/null || echo no write"
    assert await node.output(script, devices=[Device("/dev/fuse", "/dev/given", "r")]) == "read\nno write\n"
    with pytest.raises(RuntimeFailure, match="/etc/passwd is not a device"):
        await node.start("true", devices=[Device("/etc/passwd", "/dev/x")])


async def test_a_container_joins_the_processes_of_another(node):
    pod = await node.pod()
    target = await node.start(None, pod, command=["sleep", "600"])
    assert await node.output("cat /proc/1/comm", pod, pid_target=target) == "sleep\n"
    assert (await node.runtime.container_status(target)).state == "running"


@pytest.mark.parametrize("handler", ["crun", "runc"])
@pytest.mark.parametrize("host_users", [True, False])
async def test_a_pod_with_namespaces_of_its_own_leaves_nothing(tmp_path, store, handler, host_users):
    require(handler)
    (volume := tmp_path / "volume").mkdir()
    async with nodes(tmp_path / "nodes", store) as (node,):
        if not (host_users or (await node.runtime.machine()).handlers[handler]["userNamespaces"]):
            pytest.skip("this kernel cannot shift the owners of files")
        sysctls = {"net.ipv4.tcp_fin_timeout": "31", "kernel.shm_rmid_forced": "1"}
        pod = await node.pod(
            runtime_handler=handler, host_users=host_users, share_process_namespace=True, sysctls=sysctls
        )
        server = await node.start("touch /v/file /new; echo up; exec sleep 600", pod, mounts=[Mount(str(volume), "/v")])
        await node.printed(server, "up")
        assert (volume / "file").stat().st_uid == 0
        assert await node.shell(server, "stat -c %u /bin/sh /new /etc/hosts; hostname") == "0\n0\n0\npod\n"
        assert ((await node.shell(server, "cat /proc/self/uid_map")).split()[1] == "0") == host_users
        # An orphan that has ended stays in /proc unless the first process reaps it.
        script = "orphan=$(sleep 0.05 >&- & echo $!); while [ -e /proc/$orphan ]; do sleep 0.02; done; sleep 700 &"
        assert (await node.ended(await node.start(script, pod))).exit_code == 0
        assert await node.shell(server, "ps -o args | grep ^sleep") == "sleep infinity\nsleep 600\n"
        await node.runtime.remove_sandbox(pod.id)
        assert not [path for root in cgroups_of(tmp_path / "nodes/node-0") for path in root.rglob("pod*")]
        mounts = (await node.namespace.run(["cat", "/proc/self/mountinfo"], b"")).decode()
        assert pod.id not in mounts
        assert server not in mounts
