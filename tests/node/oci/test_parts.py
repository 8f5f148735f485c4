"""The parts of the oci runtime that need no container."""

import io
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.node import logs
from kubette.node.oci import checks, support
from kubette.node.oci.cgroups import NodeCgroups
from kubette.node.oci.privileges import capabilities
from kubette.node.oci.spec import command_line
from kubette.node.oci.users import read_in_root, resolve_user
from kubette.node.runtime import ContainerConfig, LogOptions, Resources, RuntimeFailure, Security

PASSWD = b"root:x:0:0::/root:/bin/sh\nbroken\napp:x:10:20::/home/app:/bin/sh\r\n"
GROUP = b"root:x:0:\nstaff:x:50:other,app\nweb:x:60:\n"


@pytest.mark.parametrize(
    ("image", "security", "expected"),
    [
        ("", Security(), (0, 0, [0], "/root")),
        ("app", Security(), (10, 20, [20, 50], "/home/app")),
        ("10:web", Security(), (10, 60, [50, 60], "/home/app")),
        ("99", Security(), (99, 0, [0], "/")),
        ("app:web", Security(user=0), (0, 0, [0], "/root")),
        ("app:web", Security(group=0, supplemental_groups=[3]), (10, 0, [0, 3, 50], "/home/app")),
    ],
)
def test_users(image, security, expected):
    assert resolve_user(image, security, PASSWD, GROUP) == expected


@pytest.mark.parametrize("image", ["ghost", "app:ghost", "4294967296", "-1"])
def test_an_unknown_user_never_becomes_root(image):
    with pytest.raises(RuntimeFailure, match="is not in the image's"):
        resolve_user(image, Security(), PASSWD, GROUP)


def test_account_files_are_read_inside_the_root(tmp_path):
    root = tmp_path / "root"
    (root / "etc").mkdir(parents=True)
    (root / "file").write_text("inside")
    (tmp_path / "file").write_text("outside")
    links = {"absolute": "/file", "up": "../../file", "host": tmp_path / "file", "loop": "loop", "dir": "../../.."}
    for name, target in links.items():
        (root / "etc" / name).symlink_to(target)
    os.mkfifo(root / "etc/pipe")
    descriptor = os.open(root, os.O_RDONLY)
    for name in ("absolute", "up", "dir/file"):
        assert read_in_root(descriptor, f"/etc/{name}") == b"inside"
    for name in ("host", "loop", "pipe", "dir", "absent", "up/below"):
        assert read_in_root(descriptor, f"/etc/{name}") == b""
    os.close(descriptor)


def test_the_command_line():
    image = {"Entrypoint": ["e"], "Cmd": ["d"]}
    for command, args, expected in [("", "", "ed"), ("c", "", "c"), ("", "a", "ea"), ("c", "a", "ca")]:
        assert command_line(ContainerConfig("c", "i", command=list(command), args=list(args)), image) == list(expected)
    with pytest.raises(RuntimeFailure, match="no command"):
        command_line(ContainerConfig("c", "i"), {})


def test_capabilities_stay_within_kubettes_own():
    chown_and_kill = 0b100001
    assert capabilities(Security(privileged=True), chown_and_kill) == ["CHOWN", "KILL"]
    assert capabilities(Security(add_capabilities=["ALL"], drop_capabilities=["cap_kill"]), chown_and_kill) == ["CHOWN"]
    with pytest.raises(RuntimeFailure, match="SYS_TIME: kubette itself does not hold it"):
        capabilities(Security(add_capabilities=["SYS_TIME"]), chown_and_kill)


def test_the_files_of_cgroup_v2(tmp_path):
    (tmp_path / "c").mkdir(parents=True)
    for name, content in {
        "cgroup.controllers": "cpu memory pids\n",
        "cpu.max": "max 100000\n",
        "memory.max": "max\n",
        "c/cpu.stat": "usage_usec 12\nuser_usec 3\n",
        "c/memory.current": "900\n",
        "c/memory.stat": "anon 1\ninactive_file 200\n",
        "c/memory.events": "oom 1\noom_kill 1\n",
    }.items():
        (tmp_path / name).write_text(content)
    cgroups = NodeCgroups({"": tmp_path})
    cgroups.limit("c", Resources(250, 1, 4096))
    assert [(tmp_path / "c" / name).read_text() for name in ("cpu.max", "memory.max")] == ["1000 100000", "4096"]
    with pytest.raises(RuntimeFailure, match=r"cannot enforce the hugepages limit: .* no hugetlb\.2MB\.max"):
        cgroups.require(Resources(hugepage_limits={2 << 20: 4 << 20}))
    assert (cgroups.cpu_nanoseconds("c"), cgroups.working_set_bytes("c")) == (12000, 700)
    assert cgroups.ran_out_of_memory("c")
    assert not cgroups.ran_out_of_memory("gone")


@given(
    lines=st.lists(st.lists(st.text("a F\r", max_size=30), min_size=1, max_size=3), max_size=8),
    tail=st.integers(0, 10),
    block=st.integers(1, 200),
    torn=st.sampled_from([b"", b"2026-01-01T00:00:00.1+00:00 stdout F half"]),
)
def test_a_tail_is_the_last_lines_however_the_file_is_cut(lines, tail, block, torn):
    entries = [
        f"2026-01-01T00:00:00.1+00:00 stdout {'F' if number == len(pieces) else 'P'} {piece}\n"
        for pieces in lines
        for number, piece in enumerate(pieces, 1)
    ]
    content = "".join(entries).encode() + torn
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "_BLOCK", block)
        start = logs.start_of_tail(io.BytesIO(content), tail)
    renderer = logs.Renderer(LogOptions())
    output = b"".join(renderer.render(content[at : at + block]) for at in range(start, len(content), block))
    assert output.decode() == "".join("".join(pieces) + "\n" for pieces in lines[max(0, len(lines) - tail) :])


def test_since_and_timestamps():
    content = b"""1970-01-01T02:00:09.000000000+02:00 stdout F early
1970-01-01T00:00:10.000000001+00:00 stdout P a
1970-01-01T00:00:11.000000000+00:00 stdout F b
"""
    rendered = logs.Renderer(LogOptions(since=10, timestamps=True)).render(content)
    assert rendered == b"1970-01-01T00:00:10.000000001Z ab\n"


def test_a_machine_that_cannot_run_containers_is_told_why(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "need Linux" in support.why_unavailable()
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(support, "search_path", lambda: str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    (tmp_path / "runc").touch(0o755)
    assert "apt install conmon)" in support.why_unavailable()
    for program in ("conmon", "nft"):
        (tmp_path / program).touch(0o755)
    monkeypatch.setattr(checks, "own_capabilities", lambda _: 1 << 12)
    assert "without CAP_SYS_ADMIN" in support.why_unavailable()
