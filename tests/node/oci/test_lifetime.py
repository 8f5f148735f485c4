"""Starting, stopping and crashing a real node."""

import asyncio
import json
import os
import select
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from kubette.base.errors import UserError
from kubette.cluster.real_nodes import stop_other_nodes
from kubette.node.oci.helper import cgroups as helper_cgroups
from kubette.node.oci.sandbox import erase_sandbox
from kubette.node.runtime import DnsConfig, RuntimeFailure
from tests.support.clusters import wait_until
from tests.support.containers import cgroups_of, nodes, processes_in, processes_under
from tests.support.programs import ROOT, require

CRASH = """
import asyncio, json, os, signal, sys
from kubette.node.runtime import DnsConfig
from tests.support.containers import nodes

async def main():
    async with nodes(sys.argv[1], sys.argv[2], 2) as (node, other):
        pod = await node.pod("web", dns=DnsConfig(["10.96.0.10"]), labels={"app": "web"})
        server = await node.start("echo page > /tmp/index.html; httpd -h /tmp; echo up; exec sleep 600", pod)
        job = await node.start("mkfifo /tmp/go; echo up; cat /tmp/go; exit 7", pod, annotations={"hash": "1"})
        client = await other.start("exec sleep 600")
        await node.printed(server, "up")
        await node.printed(job, "up")
        print(json.dumps([server, job, client]), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)

asyncio.run(main())
"""


def host_state():
    links = [line.split(":")[0] for line in Path("/proc/net/dev").read_text().splitlines()]
    return links, Path("/proc/net/route").read_text(), Path("/proc/self/mountinfo").read_text()


def wait_for_exit(pid):
    try:
        descriptor = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    assert select.select([descriptor], [], [], 30)[0]
    os.close(descriptor)


def keeper_of(directory):
    (keeper,) = processes_under(directory) - processes_in(cgroups_of(directory))
    return keeper


@pytest.fixture
async def crashed(tmp_path, store):
    """Two nodes whose kubette was killed, in a directory that a socket's path and mount options could not hold."""
    directory = tmp_path / ("long, and: odd " * 9)
    run = subprocess.run([sys.executable, "-c", CRASH, directory, store], cwd=ROOT, capture_output=True, text=True)
    try:
        assert run.returncode == -signal.SIGKILL, run.stderr
        cgroups = cgroups_of(directory / "node-0") + cgroups_of(directory / "node-1")
        yield directory, *json.loads(run.stdout)
    finally:
        await stop_other_nodes(directory)
    wait_until(lambda: not processes_under(directory), "the keepers to end")
    assert not any(cgroup.exists() for cgroup in cgroups)


async def test_a_clean_stop_leaves_nothing_and_the_host_is_never_touched(tmp_path, store):
    before = host_state()
    async with nodes(tmp_path, store) as (node,):
        polite = await node.start("trap 'echo saved; exit 0' TERM; echo up; sleep 600 & wait")
        deaf = await node.start("exec sleep 600")
        await node.printed(polite, "up")
        cgroups = cgroups_of(tmp_path / "node-0")
        processes = processes_in(cgroups) | processes_under(tmp_path)
        assert len(processes) >= 7
        assert host_state() == before
        assert {cgroup.parent for cgroup in cgroups} == set(helper_cgroups.parents().values())
        assert stat.S_IMODE((tmp_path / "node-0").stat().st_mode) == 0o700
        assert stat.S_IMODE((tmp_path / "node-0/helper.sock").stat().st_mode) == 0o600
    assert not any(path.exists() for path in [*cgroups, *(Path(f"/proc/{pid}") for pid in processes)])
    assert host_state() == before

    async with nodes(tmp_path, store) as (node,):
        assert [(pod.ready, pod.ips) for pod in await node.runtime.list_sandboxes()] == [(False, [])] * 2
        endings = [(each.id, each.state, each.exit_code) for each in await node.runtime.list_containers()]
        assert endings == [(polite, "exited", 0), (deaf, "exited", 137)]
        assert await node.log(polite) == "up\nsaved\n"


async def test_after_a_crash_what_runs_is_adopted(crashed, store):
    directory, server, job, client = crashed
    (conmon,) = processes_under(directory / "node-0/containers" / job)
    inside = min(processes_in([path for root in cgroups_of(directory / "node-0") for path in root.rglob(job)]))
    Path(f"/proc/{inside}/root/tmp/go").write_text("")
    wait_for_exit(conmon)

    async with nodes(directory, store, 2) as (node, other):
        (pod,) = await node.runtime.list_sandboxes()
        assert (pod.ready, pod.ips, pod.config.labels) == (True, ["10.244.0.2"], {"app": "web"})
        assert pod.config.dns == DnsConfig(["10.96.0.10"], [], [])
        ended = await node.runtime.container_status(job)
        assert (ended.state, ended.exit_code, ended.annotations) == ("exited", 7, {"hash": "1"})
        assert (await node.runtime.container_status(server)).state == "running"
        assert await other.shell(client, "wget -qO- 10.244.0.2") == "page\n"
        assert (await node.pod()).ips == ["10.244.0.3"]
        assert await node.output("wget -qO- 127.0.0.1", pod) == "page\n"
        await node.runtime.stop_container(server, 0)
        assert (await node.ended(server)).exit_code == 137


async def test_a_killed_keeper_takes_its_containers_along_and_the_next_start_clears_up(crashed, store):
    directory, server, _, client = crashed
    processes = processes_in(cgroups_of(directory / "node-0"))
    os.kill(keeper_of(directory / "node-0"), signal.SIGKILL)
    for pid in processes:
        wait_for_exit(pid)

    async with nodes(directory, store, 2) as (node, other):
        assert (await node.runtime.container_status(server)).state == "exited"
        pod = await node.pod()
        await node.printed(await node.start("httpd; echo up; exec sleep 600", pod), "up")
        assert "404" in await other.shell(client, f"wget -qO- {pod.ips[0]}")


async def test_a_node_that_loses_its_helper_says_so(tmp_path, store):
    async with nodes(tmp_path, store) as (node,):
        container = await node.start("exec sleep 600")
        os.kill(keeper_of(tmp_path / "node-0"), signal.SIGTERM)
        assert (await node.ended(container)).exit_code == 137
        with pytest.raises(RuntimeFailure, match="helper process has ended"):
            await node.pod()


async def test_records_of_a_newer_release_are_refused_and_torn_ones_dropped(tmp_path, store):
    async with nodes(tmp_path, store) as (node,):
        record = tmp_path / "node-0/sandboxes" / (await node.pod()).id / "record.json"
    record.write_text('{"version": 999}')
    with pytest.raises(UserError, match="upgrade kubette"):
        async with nodes(tmp_path, store):
            pass
    record.write_text("")
    async with nodes(tmp_path, store) as (node,):
        assert await node.runtime.list_sandboxes() == []
    assert not record.parent.exists()


ON_V2 = """
import asyncio, sys
from kubette.node.runtime import Resources, RuntimeFailure
from tests.support.containers import nodes

async def main():
    async with nodes(sys.argv[1], sys.argv[2], program="runc") as (node,):
        container = await node.start("exec sleep 600")
        print(await node.shell(container, "grep -c cgroup2 /proc/mounts"), end="")
        print((await node.runtime.container_stats(container)).cpu_nanoseconds > 0)
        try:
            await node.start("true", resources=Resources(memory_limit_bytes=1 << 30))
        except RuntimeFailure as error:
            print(error)

asyncio.run(main())
"""


def test_on_cgroup_v2_without_controllers_containers_run_and_limits_are_refused(tmp_path, store):
    if helper_cgroups.UNIFIED in helper_cgroups.parents():
        pytest.skip("only a machine whose controllers are in v1 can show v2 without them")
    require("runc")  # On v2, older crun needs CAP_SYS_RESOURCE, which some test machines withhold.
    script = 'umount -l /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup && exec "$@"'
    command = [require("unshare"), "--mount", "--cgroup", "sh", "-c", script, "sh", sys.executable, "-c", ON_V2]
    run = subprocess.run([*command, tmp_path, store], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.startswith("1\nTrue\ncannot enforce the memory limit"), run.stdout + run.stderr


async def test_a_mount_that_was_not_taken_down_keeps_its_files(tmp_path, node):
    (volume := tmp_path / "volume").mkdir()
    (volume / "precious").write_text("kept")
    container = await node.start("true")
    helper = node.runtime._helper
    bundle = helper.directory / "containers" / container
    await helper.call("bind", source=volume, target=bundle / "forgotten")
    await node.runtime.remove_container(container)
    assert not bundle.exists()
    assert (volume / "precious").read_text() == "kept"


async def test_a_pause_process_without_a_record_ends_whichever_program_made_it(node):
    require("crun")
    require("runc")
    await node.pod("shared", share_process_namespace=True, runtime_handler="runc")
    (directory,) = node.runtime._helper.directory.glob("sandboxes/*")
    # As the take-over does, which knows no handler if the crash came before the record.
    await asyncio.wait_for(erase_sandbox(node.runtime._node, directory), 20)
    node.runtime._sandboxes.clear()
    assert not directory.exists()
    assert not processes_under(directory)
