import asyncio
import errno
import hashlib
import io
import json
import tarfile
from pathlib import Path
from unittest.mock import Mock

import pytest

from kubette.node.images import ImageStore
from kubette.node.oci import records
from kubette.node.oci.support import find_program
from kubette.node.runtime import (
    ContainerConfig,
    DnsConfig,
    ExecTimeout,
    HostAlias,
    InvalidImageName,
    LogOptions,
    Mount,
    NotFound,
    Resources,
    RuntimeFailure,
    Security,
)
from tests.support.containers import BUSYBOX, cgroups_of, nodes
from tests.support.images import busybox_archive
from tests.support.programs import unavailable

MIB = 1 << 20


@pytest.fixture(params=["crun", "runc"])
async def each_node(request, tmp_path, store):
    if not find_program(request.param):
        unavailable(f"{request.param} is not installed")
    async with nodes(tmp_path / "nodes", store, program=request.param) as (node,):
        yield node


def require_controllers(tmp_path):
    controllers = cgroups_of(tmp_path / "nodes/node-0")[0] / "cgroup.controllers"
    if controllers.exists() and not {"cpu", "memory"} <= set(controllers.read_text().split()):
        unavailable("limits on cgroup v2 need a cgroup of the tests' own: use systemd-run --scope -p Delegate=yes")


async def test_a_container_runs_to_its_end(each_node):
    node = each_node
    pod = await node.pod()
    container = await node.start("echo $$ $GREETING $PWD; exit 3", pod, env={"GREETING": "a b"}, working_dir="/new/dir")
    status = await node.ended(container)
    assert (status.state, status.exit_code, status.reason) == ("exited", 3, "Error")
    assert status.created_at <= status.started_at <= status.finished_at
    assert await node.log(container) == "1 a b /new/dir\n"
    assert (await node.ended(await node.start("true", pod))).reason == "Completed"
    assert (await node.runtime.version())[0].isdigit()

    await node.runtime.remove_sandbox(pod.id)
    assert await node.runtime.list_containers() == await node.runtime.list_sandboxes() == []
    with pytest.raises(NotFound):
        await node.runtime.container_status(container)


async def test_a_failed_start_gives_the_runtimes_message(each_node):
    with pytest.raises(RuntimeFailure, match="no-such-program"):
        await each_node.start("", command=["no-such-program"])
    (status,) = await each_node.runtime.list_containers()
    assert (status.state, status.exit_code, status.reason) == ("exited", 128, "StartError")
    assert "no-such-program" in status.message
    assert await each_node.log(status.id, follow=True) == ""


async def test_stopping_is_graceful_and_then_not(each_node):
    node = each_node
    polite = await node.start("trap 'echo bye; exit 0' TERM; echo up; sleep 600 & wait")
    deaf = await node.start("echo up; exec sleep 600")
    await node.printed(polite, "up")
    await node.runtime.stop_container(polite, 60)
    await node.runtime.stop_container(deaf, 0.05)
    assert await node.log(polite) == "up\nbye\n"
    assert [(await node.runtime.container_status(each)).exit_code for each in (polite, deaf)] == [0, 137]


async def test_exec(each_node):
    node = each_node
    container = await node.start("exec sleep 600", env={"A": "b"}, security=Security(user=7, group=8))
    result = await node.runtime.exec_sync(container, ["sh", "-c", "echo $A $(id -u):$(id -g); echo no >&2; exit 5"])
    assert result == (5, b"b 7:8\n", b"no\n")
    assert len((await node.runtime.exec_sync(container, ["head", "-c", "3000000", "/dev/zero"])).stdout) == MIB
    with pytest.raises(RuntimeFailure, match="no-such-program"):
        await node.runtime.exec_sync(container, ["no-such-program"])
    with pytest.raises(ExecTimeout):
        await node.runtime.exec_sync(container, ["sleep", "601"], 0.1)
    assert "sleep 601" not in await node.shell(container, "ps")
    await node.runtime.stop_container(container, 0)
    with pytest.raises(RuntimeFailure, match="not running"):
        await node.runtime.exec_sync(container, ["true"])


async def test_limits_are_enforced_and_counted(each_node, tmp_path):
    node = each_node
    require_controllers(tmp_path)
    hungry = await node.start("exec tail /dev/zero", resources=Resources(memory_limit_bytes=24 * MIB))
    status = await node.ended(hungry)
    assert (status.exit_code, status.reason) == (137, "OOMKilled")

    limited = await node.start("exec sleep 600", resources=Resources(cpu_request_millis=500, cpu_limit_millis=750))
    quota = await node.shell(limited, "cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us 2>/dev/null")
    assert quota.split()[0] == "75000"
    await node.shell(limited, "head -c 8000000 /dev/zero > /dev/shm/file")
    stats = await node.runtime.container_stats(limited)
    assert stats.cpu_nanoseconds > 0
    assert 8_000_000 <= stats.memory_working_set_bytes < 64 * MIB


async def test_a_pods_containers_share_names_and_memory_but_not_files(node):
    pod = await node.pod(
        "web",
        domain="sub.default.svc.cluster.local",
        dns=DnsConfig(["10.96.0.10"], ["a.local", "b.local"], ["ndots:5"]),
        host_aliases=[HostAlias("10.1.2.3", ["foo", "bar"])],
        sysctls={"net.ipv4.tcp_keepalive_time": "123", "kernel/shm_rmid_forced": "1"},
    )
    assert await node.output("echo shared > /dev/shm/a; echo mine > /tmp/a; rm /bin/vi", pod) == ""
    script = """hostname; hostname -f; hostname -i; cat /etc/hostname /etc/resolv.conf /dev/shm/a; tail -1 /etc/hosts
        ls /tmp /bin/vi | xargs; sysctl -n net.ipv4.tcp_keepalive_time kernel.shm_rmid_forced"""
    assert (await node.output(script, pod)).splitlines() == [
        *("web", "web.sub.default.svc.cluster.local", pod.ips[0], "web"),
        *("search a.local b.local", "nameserver 10.96.0.10", "options ndots:5", "shared", "10.1.2.3\tfoo\tbar"),
        *("/bin/vi /tmp:", "123", "1"),
    ]


async def test_the_host_of_a_pod_is_its_node(node):
    pod = await node.pod(host_network=True, host_pid=True, host_ipc=True)
    address = (await node.runtime.machine()).address
    output = await node.output("hostname; ip -4 -o address show eth0 | grep -o 'inet [0-9.]*'; pidof conmon", pod)
    assert pod.ips == ()
    assert output.splitlines()[:2] == ["node-0", f"inet {address}"]
    assert output.splitlines()[2].isdigit()


async def test_mounts(node, tmp_path):
    for name in ("out", "in, a:b"):
        (tmp_path / name).mkdir()
    (tmp_path / "in, a:b/file").write_text("given\n")
    mounts = [Mount(str(tmp_path / "in, a:b"), "/data/in", read_only=True), Mount(str(tmp_path / "out"), "/data")]
    script = "cp /data/in/file /data/copy; touch /data/in/new /new"
    output = await node.output(script, mounts=mounts, security=Security(read_only_root=True))
    assert output.count("Read-only file system") == 2
    assert (tmp_path / "out/copy").read_text() == "given\n"


async def test_a_pinned_mount_stays_what_it_was_and_survives_its_container(node, tmp_path):
    for name in ("volume", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(f"{name}\n")
    volume, pod = tmp_path.resolve() / "volume", await node.pod()
    mounts = [Mount(str(volume), "/all", pinned=True), Mount(str(volume / "file"), "/one", True, pinned=True)]
    config = ContainerConfig("c", BUSYBOX, command=["cat", "/all/file", "/one"], mounts=mounts)
    started, _ = [await node.runtime.create_container(pod.id, config) for _ in range(2)]
    volume.rename(tmp_path / "moved")
    volume.symlink_to(tmp_path / "other")

    await node.runtime.start_container(started)
    assert await node.log(started, follow=True) == "volume\nvolume\n"
    with pytest.raises(RuntimeFailure, match="volume has become a link"):
        await node.runtime.create_container(pod.id, config)
    await node.runtime.remove_sandbox(pod.id)
    assert (tmp_path / "moved/file").read_text() == "volume\n"


async def test_a_volume_that_was_mounted_over_keeps_its_files(node, tmp_path):
    (volume := tmp_path.resolve() / "volume").mkdir()
    (volume / "file").write_text("precious")
    pod, mount = await node.pod(), Mount(str(volume), "/data", pinned=True, propagation="HostToContainer")
    await node.runtime.create_container(pod.id, ContainerConfig("c", BUSYBOX, mounts=[mount]))
    for _ in range(2):
        await node.namespace.run(["mount", "-t", "tmpfs", "cover", str(volume)], b"")
    await node.runtime.remove_sandbox(pod.id)
    assert (volume / "file").read_text() == "precious"


async def test_a_pod_that_stops_on_a_full_disk_gives_its_address_back(node, monkeypatch):
    await node.runtime.set_pod_cidrs(["10.244.9.0/30"])
    pod = await node.pod()
    with monkeypatch.context() as patch:
        patch.setattr(records, "write_atomically", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
        with pytest.raises(RuntimeFailure, match="No space left"):
            await node.runtime.stop_sandbox(pod.id)
    await node.runtime.stop_sandbox(pod.id)
    assert (await node.pod("next")).ips == pod.ips


async def test_privileges(each_node):
    pod = await each_node.pod()

    async def status(*fields, **security):
        lines = (await each_node.output("cat /proc/self/status", pod, security=Security(**security))).splitlines()
        found = dict(line.split(":", 1) for line in lines)
        return [found[field].strip() for field in fields]

    assert await status("CapEff", "NoNewPrivs") == ["00000000a80425fb", "0"]
    assert await status("CapEff", drop_capabilities=["ALL"], add_capabilities=["NET_ADMIN"]) == ["0000000000001000"]
    restricted = {"user": 65534, "supplemental_groups": [9], "no_new_privileges": True, "seccomp": "RuntimeDefault"}
    fields = ("CapEff", "Groups", "NoNewPrivs", "Seccomp")
    assert await status(*fields, **restricted) == ["0000000000000000", "9 65534", "1", "2"]

    script = "grep -c ' /proc/sys .* ro,' /proc/mounts; grep -c /sys/firmware /proc/mounts; mount -t tmpfs t /tmp 2>&-"
    script += "; echo $?"
    assert (await each_node.output(script, pod)).split() == ["1", "1", "1"]
    assert (await each_node.output(script, pod, security=Security(privileged=True))).split() == ["0", "0", "0"]
    filtered = Security(seccomp="RuntimeDefault")
    assert "not permitted" in await each_node.output("unshare -U true", pod, security=filtered)


def archive_with_settings(directory, settings, extra_files):
    """busybox, under a second layer, with the name `custom`."""
    with tarfile.open(busybox_archive(directory / "base.tar")) as base:
        (manifest,) = json.load(base.extractfile("manifest.json"))
        config = json.load(base.extractfile(manifest["Config"]))
        bottom = base.extractfile(manifest["Layers"][0]).read()

    def pack(files):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        return packed.getvalue()

    top = pack(extra_files)
    config["config"] |= settings
    config["rootfs"]["diff_ids"].append(f"sha256:{hashlib.sha256(top).hexdigest()}")
    manifest = [{"Config": "config.json", "RepoTags": ["custom:latest"], "Layers": ["0.tar", "1.tar"]}]
    documents = {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(config).encode()}
    (directory / "custom.tar").write_bytes(pack({**documents, "0.tar": bottom, "1.tar": top}))
    return directory / "custom.tar"


async def test_the_images_settings_and_layers_apply(node, store, tmp_path):
    settings = {
        "Entrypoint": ["sh", "-c"],
        "Cmd": ["trap 'exit 9' USR1; echo $(id -u) $HOME $PWD $COLOR $(ls /bin/vi 2>&-) up; sleep 600 & wait"],
        "Env": ["COLOR=red"],
        "User": "app",
        "WorkingDir": "/var/www",
        "StopSignal": "SIGUSR1",
    }
    files = {"etc/passwd": b"app:x:1234:1234::/home/app:/bin/sh\n", "bin/.wh.vi": b""}
    await ImageStore(store).load_archive(archive_with_settings(tmp_path, settings, files))
    assert (await node.runtime.image_status("custom")).user == "app"

    container = await node.start("", image="custom")
    await node.printed(container, "up")
    await node.runtime.stop_container(container, 60)
    assert await node.log(container) == "1234 /home/app /var/www red up\n"
    assert (await node.ended(container)).exit_code == 9
    assert await node.output("", image="custom", args=["echo $COLOR > /dev/stdout"], env={"COLOR": "blue"}) == "blue\n"


async def test_what_cannot_be_enforced_is_refused_and_leaves_nothing(node, tmp_path):
    for settings, reason in [
        ({"sysctls": {"vm.swappiness": "1"}}, "not in a namespace of the pod's own"),
        ({"sysctls": {"net.ipv4.no_such_setting": "1"}}, "no_such_setting"),
        ({"runtime_handler": "sh"}, 'no runtime for "sh" is configured'),
        ({"host_aliases": [HostAlias("10.0.0.1", ["a\n10.0.0.2 b"])]}, "white space"),
    ]:
        with pytest.raises(RuntimeFailure, match=reason):
            await node.pod(**settings)
    pod = await node.pod()
    for settings, reason in [
        ({"image": "absent"}, "not on this node"),
        ({"security": Security(add_capabilities=["FLY"])}, "no such capability"),
        ({"security": Security(seccomp="Localhost", seccomp_file="/etc/passwd")}, "cannot load seccomp"),
        ({"mounts": [Mount(str(tmp_path / "absent"), "/a")]}, "does not exist"),
        ({"env": {"A": "b\0c"}}, "NUL"),
    ]:
        with pytest.raises(RuntimeFailure, match=reason):
            await node.start("true", pod, **settings)
    with pytest.raises(InvalidImageName):
        await node.runtime.image_status("Not An Image")

    directory = tmp_path / "nodes/node-0"
    assert [path.name for path in directory.glob("sandboxes/*")] == [pod.id]
    assert not list(directory.glob("containers/*"))
    assert "rootfs" not in (await node.namespace.run(["cat", "/proc/self/mounts"], b"")).decode()
    assert (await node.namespace.run(["cat", "/proc/self/net/dev"], b"")).count(b"pod") == 1


async def test_removal_leaves_nothing_on_a_node_that_goes_on(each_node, tmp_path):
    node, directory = each_node, tmp_path / "nodes/node-0"

    async def holdings():
        mounts, links = [await node.namespace.run(["cat", f"/proc/self/{name}"], b"") for name in ("mounts", "net/dev")]
        files = [path for kind in ("sandboxes", "containers", "state") for path in directory.glob(f"{kind}/*")]
        cgroups = [path for root in cgroups_of(directory) for path in root.glob("kubepods/**/pod*") if path.is_dir()]
        return mounts, links.count(b"\n"), files, cgroups, len(list(Path("/proc/self/fd").iterdir()))

    before = await holdings()
    pods = await asyncio.gather(*(node.pod(f"pod-{number}", host_pid=number == 0) for number in range(3)))
    await asyncio.gather(*(node.start("sleep 600 & exec sleep 600", pod) for pod in pods))
    await node.runtime.create_container(pods[0].id, ContainerConfig("never-started", BUSYBOX))
    abandoned = asyncio.create_task(node.start("exec sleep 600", pods[1]))
    while len(await node.runtime.list_containers(pods[1].id)) < 2:
        await asyncio.sleep(0)
    abandoned.cancel()
    assert await holdings() != before
    await asyncio.gather(*(node.runtime.remove_sandbox(pod.id) for pod in [*pods, *pods]))
    assert await holdings() == before


async def test_logs_follow_a_running_container(node):
    script = "mkfifo /tmp/go; seq 3; head -c 20000 /dev/zero | tr '\\0' x; echo; echo up; cat /tmp/go >&2"
    container = await node.start(script)
    await node.printed(container, "up")
    assert await node.log(container, tail_lines=3) == "3\n" + "x" * 20000 + "\nup\n"
    assert await node.log(container, limit_bytes=3, follow=True) == "1\n2"
    followers = [node.runtime.read_logs(container, LogOptions(follow=True, tail_lines=1)) for _ in range(2)]
    assert [await anext(follower) for follower in followers] == [b"up\n"] * 2

    async def rest(follower):
        return b"".join([chunk async for chunk in follower])

    *rests, _ = await asyncio.gather(*map(rest, followers), node.shell(container, "printf late > /tmp/go"))
    assert rests == [b"late"] * 2
