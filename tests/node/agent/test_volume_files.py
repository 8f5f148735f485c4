import stat

import pytest

from kubette.node.references import ConfigError
from kubette.node.volumes.files import check_host_path, replace_files, sub_path
from kubette.node.volumes.sources import File


def test_files_are_replaced_as_a_whole_and_only_when_they_differ(tmp_path):
    replace_files(tmp_path, {"a": File(b"1", 0o644), "gone": File(b"", 0o644)}, None)
    files = {"a": File(b"2", 0o600), "deep/b": File(b"3", 0o644)}
    replace_files(tmp_path, files, None)
    version = (tmp_path / "..data").readlink().name
    replace_files(tmp_path, files, None)
    assert {path.name for path in tmp_path.iterdir()} == {"..data", version, "a", "deep"}
    assert [(tmp_path / name).read_bytes() for name in files] == [b"2", b"3"]
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["../out", "a/../../out", "..data", "."])
def test_a_file_stays_in_its_volume(tmp_path, name):
    (volume := tmp_path / "volume").mkdir()
    with pytest.raises(ConfigError):
        replace_files(volume, {name: File(b"", 0o644)}, None)
    assert list(tmp_path.rglob("*")) == [volume]


def test_a_sub_path_is_made_and_may_follow_links_inside_its_volume(tmp_path):
    tmp_path.chmod(0o777)
    (tmp_path / "link").symlink_to("real")
    assert sub_path(tmp_path, "link/new") == tmp_path / "real" / "new"
    assert stat.S_IMODE((tmp_path / "real" / "new").stat().st_mode) == 0o777


@pytest.mark.parametrize("text", ["..", "a/../..", "up", "up/new", "absolute/new"])
def test_a_sub_path_cannot_leave_its_volume(tmp_path, text):
    (volume := tmp_path / "volume").mkdir()
    (volume / "up").symlink_to("..")
    (volume / "absolute").symlink_to(tmp_path)
    with pytest.raises(ConfigError):
        sub_path(volume, text)
    assert list(tmp_path.iterdir()) == [volume]


def test_host_path_types(tmp_path):
    check_host_path(tmp_path / "file", "FileOrCreate")
    check_host_path(tmp_path / "file", "File")
    for name, kind in (("file", "DirectoryOrCreate"), ("file", "Socket"), ("absent", "Directory")):
        with pytest.raises(ConfigError, match="type check failed"):
            check_host_path(tmp_path / name, kind)
