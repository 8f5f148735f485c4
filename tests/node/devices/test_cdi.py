"""CDI spec files, and what they do to a real container."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.node.devices.cdi_specs import edits_for
from kubette.node.runtime import RuntimeFailure, Security
from tests.support.containers import busybox_store, nodes

SPEC = """\ufeff---
cdiVersion: 0.7.0
kind: example.com/gpu
containerEdits:
  env: [DRIVER=1.0, MODE=all]
  mounts:
  - {hostPath: HERE/library, containerPath: /opt/gpu/library, options: [ro, nosuid, bind]}
  - {hostPath: tmpfs, containerPath: /opt/gpu, type: tmpfs}
  hooks:
  - {hookName: createContainer, path: /bin/sh, args: [sh, -c, "echo $WORD >> HERE/hooked"], env: [WORD=once]}
devices:
- name: 0
  containerEdits:
    additionalGids: [44, 0]
    deviceNodes: [{path: /dev/gpu0, hostPath: /dev/zero}]
- name: "1"
  containerEdits:
    env: [MODE=one]
    hooks:
    deviceNodes: [{path: /dev/gpu/1, type: c, major: 1, minor: 3, fileMode: 384, gid: 44}]
- name: missing
  containerEdits:
    deviceNodes: [{path: /dev/gpu-that-is-not-there}]
"""


def write(file, *names, edits=None, **changes):
    devices = [{"name": name, "containerEdits": edits or {"env": [f"FROM={file.name}"]}} for name in names]
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"cdiVersion": "0.6.0", "kind": "example.com/gpu", "devices": devices, **changes}))


@pytest.fixture
def store(tmp_path_factory):
    return busybox_store(tmp_path_factory)


async def test_every_kind_of_edit_reaches_the_container(tmp_path, store):
    (tmp_path / "gpu.yaml").write_text(SPEC.replace("HERE", str(tmp_path)), newline="\r\n")
    (tmp_path / "library").write_text("code\n")
    async with nodes(tmp_path / "nodes", store, cdi=[tmp_path]) as (node,):
        script = "echo $DRIVER $MODE; id -G; stat -c '%t:%T %a %u:%g' /dev/gpu0 /dev/gpu/1; cat /opt/gpu/library"
        names = ["example.com/gpu=0", "example.com/gpu=1"]
        seen = await node.output(script, cdi_devices=names, env={"MODE": "own"}, security=Security(user=7, group=8))
        assert seen.splitlines() == ["1.0 one", "8 44", "1:5 666 7:8", "1:3 600 7:44", "code"]
        assert (tmp_path / "hooked").read_text() == "once\n"
        with pytest.raises(RuntimeFailure, match="gpu-that-is-not-there is not a device"):
            await node.start("true", cdi_devices=["example.com/gpu=missing"])


def test_a_later_directory_wins_and_a_broken_file_harms_no_other(tmp_path):
    write(tmp_path / "etc/static.json", "0", "1")
    write(tmp_path / "run/dynamic.json", "1")
    (tmp_path / "run/broken.yaml").write_text("{")
    edits = edits_for(["example.com/gpu=0", "example.com/gpu=1"], [tmp_path / each for each in ("etc", "run", "none")])
    assert [entry for each in edits for entry in each.env] == ["FROM=static.json", "FROM=dynamic.json"]
    write(tmp_path / "run/rival.json", "1")
    with pytest.raises(RuntimeFailure, match=r"defined twice: in .*dynamic.json and in .*rival.json"):
        edits_for(["example.com/gpu=1"], [tmp_path / "run"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"kind": "example.com/other"}, "^unresolvable CDI devices example.com/gpu=0$"),
        ({"cdiVersion": "9.0.0"}, "gpu.json cannot be read: its cdiVersion is '9.0.0'"),
        ({"edits": {"sysctls": []}}, "unknown field `sysctls`"),
        ({"edits": {"env": ["BARE"]}}, r"containerEdits.env\[0\]"),
        ({"edits": {"intelRdt": {"closID": "a"}}}, "needs intelRdt"),
    ],
)
def test_a_device_that_cannot_be_given_says_why(tmp_path, changes, cause):
    write(tmp_path / "gpu.json", "0", **changes)
    with pytest.raises(RuntimeFailure, match=cause):
        edits_for(["example.com/gpu=0"], [tmp_path])


@given(start=st.integers(0, len(SPEC)), length=st.integers(0, 30), filling=st.binary(max_size=4))
def test_a_damaged_file_is_read_or_named(tmp_path_factory, start, length, filling):
    (directory := tmp_path_factory.getbasetemp() / "damaged-cdi").mkdir(exist_ok=True)
    (directory / "gpu.yaml").write_bytes(SPEC[:start].encode() + filling + SPEC[start + length :].encode())
    try:
        assert len(edits_for(["example.com/gpu=1"], [directory])) == 2
    except RuntimeFailure as failure:
        assert "example.com/gpu=1" in str(failure)
