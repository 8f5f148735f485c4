"""The parts of a Windows node that run anywhere."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.node.cri.windows import Windows
from kubette.node.placement.topology import Cpu
from kubette.node.references import ConfigError
from kubette.node.runtime import ImageStatus, Resources, WindowsOptions
from kubette.node.volumes.sources import File
from kubette.node.windows.checks import judge_version
from kubette.node.windows.disk import plain_path, replace_files
from kubette.node.windows.machine import Version
from kubette.node.windows.pods import check_container, container_options, linux_settings, sandbox_options, windows_path
from kubette.node.windows.processors import cpu_maximum, cpus_in, group_affinities, topology_of
from kubette.rpc.pipes import pipe_path


def record(relationship, masks, number=0, count=None):
    body = struct.pack("<I18xH", number, len(masks) if count is None else count)
    body += b"".join(struct.pack("<QH6x", mask, group) for mask, group in masks)
    return struct.pack("<II", relationship, 8 + len(body)) + body


def test_a_machine_of_144_cpus_in_three_groups_that_are_not_full():
    full = 2**48 - 1
    cores = [record(0, [(0b11 << bit, group)]) for group in range(3) for bit in range(0, 48, 2)]
    packages = [record(3, [(full, 0), (full, 1)]), record(3, [(full, 2)])]
    numa = [record(1, [(full, 0), (full, 1)]), record(1, [(full, 2)], number=5, count=0)]
    cache = struct.pack("<II", 2, 56) + b"\xff" * 48
    topology = topology_of(b"".join([cache, *packages, *cores, cache, *numa]), 100)
    assert [cpu.id for cpu in topology.cpus] == [*range(48), *range(64, 112), *range(128, 176)]
    assert {Cpu(1, 0, 0, 0), Cpu(65, 64, 0, 0), Cpu(175, 174, 1, 5)} <= set(topology.cpus)
    assert topology.memory == {0: 50, 5: 50}


def test_a_cpu_set_becomes_one_mask_for_each_group():
    resources = Resources(500, 2000, 1 << 30, cpuset_cpus="0-1,63-64,191")
    masks = [(0b11 | 1 << 63, 0), (1, 1), (1 << 63, 2)]
    assert Windows(192).resources_section(resources)["windows"] == {
        "cpu_maximum": 104,
        "memory_limit_in_bytes": 1 << 30,
        "affinity_cpus": [{"cpu_mask": mask, "cpu_group": group} for mask, group in masks],
    }


@given(st.sets(st.integers(0, 2047)))
def test_no_cpu_is_lost_in_the_masks(cpus):
    masks = group_affinities(cpus)
    assert cpus_in(masks) == cpus
    assert all(0 < mask < 2**64 for mask, _ in masks) and len({group for _, group in masks}) == len(masks)


def test_a_cpu_limit_is_a_share_of_the_machine():
    assert [cpu_maximum(millis, 128) for millis in (0, 1, 64_000, 999_000)] == [0, 1, 5000, 10_000]


def test_paths():
    written = ("/data/x", "data", "d:", "D:/a/", r"C:\a", "//./pipe/x", r"\\host\share\a")
    meant = [r"C:\data\x", r"C:\data", "d:\\", r"D:\a", r"C:\a", r"\\.\pipe\x", r"\\host\share\a"]
    assert list(map(windows_path, written)) == meant
    assert pipe_path("npipe://./pipe/a") == pipe_path("npipe:////./pipe/a") == r"\\.\pipe\a"
    for url in ("npipe://elsewhere/pipe/a", "npipe://./pipe/", "npipe://./pipe/../C:/a", "unix:///a"):
        with pytest.raises(ValueError, match="not a named pipe"):
            pipe_path(url)


def test_no_file_leaves_its_volume_or_takes_the_place_of_another(tmp_path):
    for name in (r"..\a", r"a\..\..\b", r"C:\a", "C:a", r"\a", "a:stream", "NUL", "a/com1.txt", "a.", "a ", ""):
        with pytest.raises(ConfigError, match="cannot be the path"):
            plain_path(name)
    with pytest.raises(ConfigError, match="only in case"):
        replace_files(tmp_path, {"a": File(b"", 0), "A": File(b"", 0)})


def pod(shared, own, **spec):
    container = {"name": "main", "securityContext": own}
    meta = {"name": "web", "namespace": "default", "uid": "u"}
    return {"metadata": meta, "spec": {"securityContext": shared, "containers": [container], **spec}}, container


def test_a_containers_options_go_over_the_pods_field_by_field():
    shared = {"windowsOptions": {"runAsUserName": "a", "gmsaCredentialSpec": "{}"}}
    made, container = pod(shared, {"windowsOptions": {"hostProcess": True}})
    assert container_options(made, container) == sandbox_options(made) == WindowsOptions("a", "{}", True)
    with pytest.raises(ConfigError, match="credential spec other was not filled in"):
        check_container(*pod(shared, {"windowsOptions": {"gmsaCredentialSpecName": "other"}}), ImageStatus("i"))


def test_run_as_non_root_bars_the_administrator():
    non_root, administrator = {"runAsNonRoot": True}, ImageStatus("i", user="ContainerAdministrator")
    check_container(*pod(non_root, {"windowsOptions": {"runAsUserName": "ContainerUser"}}), administrator)
    check_container(*pod(non_root, {"runAsNonRoot": False}), administrator)
    named = {"windowsOptions": {"runAsUserName": r"User Manager\containeradministrator"}}
    for own, image in (({}, administrator), (named, ImageStatus("i"))):
        with pytest.raises(ConfigError, match="non-root policy"):
            check_container(*pod(non_root, own), image)


def test_only_linux_settings_that_ask_for_something_are_named():
    assert linux_settings(*pod({"sysctls": []}, {"privileged": False, "allowPrivilegeEscalation": True})) == []
    asking = pod({"runAsUser": 0}, {"allowPrivilegeEscalation": False}, hostPID=True, hostNetwork=True)
    assert linux_settings(*asking) == [
        "hostPID",
        "runAsUser",
        "allowPrivilegeEscalation",
        "hostNetwork without hostProcess",
    ]


def test_the_doctor_wants_server_2019():
    verdicts = [judge_version(Version(10, 0, build, 0, "Windows")).verdict for build in (14393, 17763)]
    assert verdicts == ["failed", "ok"]
