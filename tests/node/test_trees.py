"""A recursive removal never takes the files of what is mounted in the tree."""

import os
import re
import subprocess
import sys

import pytest

from kubette.base.trees import remove_sparing_mounts
from tests.support.programs import ROOT, require

REMOVE = """
import errno, sys
from pathlib import Path
from kubette.base.trees import remove_sparing_mounts
for name in sys.argv[1:]:
    try:
        remove_sparing_mounts(Path(name))
    except OSError as error:
        print(errno.errorcode[error.errno], error.filename)
"""


def test_a_bind_mount_of_the_same_file_system_is_not_entered(tmp_path):
    for name in ("volume/sub/precious", "tree/a/junk", "tree/z/junk", "tree/m/junk"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("kept")
    (tmp_path / "tree/m/pin").mkdir()
    (tmp_path / "tree/link").symlink_to(tmp_path / "volume")
    steps = f'{require("mount")} --bind volume tree/m/pin; exec "$@" tree tree/m/pin'
    command = [require("unshare"), "--user", "--map-root-user", "--mount", "sh", "-ec", steps, "sh"]
    done = subprocess.run([*command, sys.executable, "-c", REMOVE], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "EBUSY tree/m/pin\n" * 2, done.stderr
    assert (tmp_path / "volume/sub/precious").read_text() == "kept"
    assert sorted(each.name for each in (tmp_path / "tree").rglob("*")) == ["m", "pin"]


def test_any_depth_goes_and_a_link_to_a_tree_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(1100):
        os.mkdir("deep")  # noqa: PTH102
        os.chdir("deep")
    os.chdir(tmp_path)
    (tmp_path / "link").symlink_to("deep")
    with pytest.raises(OSError, match="it is a link"):
        remove_sparing_mounts(tmp_path / "link")
    remove_sparing_mounts(tmp_path / "deep")
    assert [each.name for each in tmp_path.iterdir()] == ["link"]


def test_the_product_has_no_other_recursive_removal():
    pattern = re.compile(r'rmtree|TemporaryDirectory|"rm", "-|\brm -\w*r')
    found = {path.name for path in (ROOT / "src").rglob("*.py") if pattern.search(path.read_text())}
    # That of pki.py holds two files for a moment, and no one else learns its name.
    assert found == {"trees.py", "pki.py"}
