"""What needs Windows, but no containers."""

import ctypes
import os
import time

import pytest

from kubette.base.errors import UserError
from kubette.base.win32 import call, open_sharing, opened, registry_value
from kubette.cluster.data_dir import DataDir
from kubette.node.references import ConfigError
from kubette.node.volumes.sources import File, Files, HostPath, Scratch
from kubette.node.windows import checks
from kubette.node.windows.disk import WindowsDisk
from kubette.node.windows.machine import machine, machine_stats
from tests.windows.harness import kubette, wait_until
from tests.windows.jobs import AFFINITY, GROUP_INFORMATION_EX, affinity_of


def test_the_machine_is_measured(tmp_path):
    found, before = machine(tmp_path), machine_stats(tmp_path, time.time())
    assert found.cpus == len({cpu.id for cpu in found.topology.cpus}) == os.cpu_count()
    assert found.kernel_version.startswith("10.0.")
    assert 0 < before.used.memory_working_set_bytes < found.memory_bytes
    assert 0 < before.disk.available_bytes < before.disk.capacity_bytes == found.storage_bytes
    assert before.started_at < time.time() and before.used.processes > 0
    wait_until(
        lambda: machine_stats(tmp_path, 0).used.cpu_nanoseconds > before.used.cpu_nanoseconds, "CPU time to pass"
    )


def test_a_data_directory_has_one_user(tmp_path):
    with (data := DataDir(tmp_path / "data")).claimed():
        assert data.claimant() == os.getpid()
        with pytest.raises(UserError, match="another kubette"), data.claimed():
            pass
    assert data.claimant() is None


def test_a_log_can_be_renamed_while_it_is_read(tmp_path):
    (log := tmp_path / "0.log").write_bytes(b"line\r\n\x1a")
    with open(log, "rb", opener=open_sharing) as file:
        log.rename(tmp_path / "0.log.1")
        assert file.read() == b"line\r\n\x1a"
    with pytest.raises(FileNotFoundError):
        open_sharing(log, os.O_RDONLY)


def test_volumes(tmp_path):
    disk, pod = (
        WindowsDisk(tmp_path),
        {"metadata": {"uid": "u"}, "spec": {"volumes": [{"name": "work", "emptyDir": {}}]}},
    )

    def volumes(**files):
        pipe = HostPath("//./pipe/some-service")
        return {"files": Files({n: File(c, 0o644) for n, c in files.items()}), "work": Scratch(False), "pipe": pipe}

    def mount(name, inside):
        use = {"name": name, "mountPath": "/x", "subPath": inside}
        return disk.mounts("u", {"name": "main", "volumeMounts": [use]}, 0, volumes(), {})[0].host_path

    places = disk.set_up("u", volumes(**{"a": b"1", "deep/b": b"2"}), 1000, first=True)
    assert mount("pipe", "") == r"\\.\pipe\some-service"
    with (places["files"] / "a").open("rb"):
        disk.set_up("u", volumes(a=b"3", deep=b"4"), None, first=False)
    assert {path.name: path.read_bytes() for path in places["files"].iterdir()} == {"a": b"3", "deep": b"4"}
    assert mount("files", "a") == str(places["files"] / "a")
    for name, inside in (("files", r"..\work"), ("files", "absent"), ("work", "a")):
        with pytest.raises(ConfigError):
            mount(name, inside)
    with pytest.raises(ConfigError, match="no file system in memory"):
        disk.set_up("u", {"memory": Scratch(True)}, None, first=True)
    (places["work"] / "file").write_bytes(bytes(5000))
    assert disk.scratch_bytes(pod) == {"work": 5000}
    disk.tear_down("u")
    assert disk.pods() == set()


def test_the_doctor_names_each_remedy(stand_in):
    found = {each.subject: each for each in checks.examine(stand_in[0])}
    assert [found[subject].verdict for subject in ("Windows", "privileges", "containerd")] == ["ok"] * 3
    if registry_value(r"SYSTEM\CurrentControlSet\Services\vmcompute", "Start") is None:
        assert "Install-WindowsFeature" in found["Containers"].remedy
    done = kubette("doctor", f"--cri-endpoint={stand_in[0]}-absent")
    assert done.returncode == 1 and "Start-Service containerd" in done.stdout, done.stdout + done.stderr


def test_the_affinity_of_a_job_is_read():
    name = f"kubette-test-{os.getpid()}"
    with pytest.raises(FileNotFoundError):
        affinity_of(rf"\BaseNamedObjects\{name}")
    with opened("kernel32", "CreateJobObjectW", None, rf"Global\{name}") as job:
        if hasattr(ctypes.WinDLL("ntdll"), "wine_get_version"):
            pytest.skip("Wine keeps no affinity for a job")
        call("kernel32", "SetInformationJobObject", job, GROUP_INFORMATION_EX, AFFINITY.pack(0b10, 0), AFFINITY.size)
        assert affinity_of(rf"\BaseNamedObjects\{name}") == [(0b10, 0)]
