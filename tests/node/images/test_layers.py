import gzip
import os
import stat
import struct
import subprocess
import tarfile
import threading
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kubette.node.images import ImageError
from kubette.node.images.layers import unpack_layer
from tests.node.images.building import directory, file, hardlink, symlink, tar, zstd_compress
from tests.support.programs import require

pytestmark = pytest.mark.usefixtures("as_root")


def unpack(place, *layers, compress=bytes):
    directories = []
    for number, entries in enumerate(layers):
        (blob := place / f"{number}.tar").write_bytes(compress(tar(*entries)))
        unpack_layer(blob, place / str(number), directories, threading.Event())
        directories.append(place / str(number))
    return directories


def merged(place, *layers):
    """What the kernel's overlayfs shows: the size of each file, "/" for a directory, and the target of a symlink."""
    lowers = ":".join(layer.name for layer in reversed(unpack(place, *layers)))
    script = (
        f"mkdir m e && mount -t overlay -o lowerdir={lowers}:e none m && find m -mindepth 1 -printf '%P %y %s %l\n'"
    )
    listing = subprocess.check_output([require("unshare"), "--mount", "sh", "-c", script], cwd=place, text=True)
    rows = (line.split(" ") for line in listing.splitlines())
    return {path: {"f": int(size), "d": "/", "l": target}[kind] for path, kind, size, target in rows}


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd_compress])
def test_owners_modes_times_and_xattrs(tmp_path, compress):
    capability = struct.pack("<5I", 0x02000001, 0x80 | 1 << 13, 0, 0, 0)
    xattrs = {"security.capability": capability, "user.note": b"hi", "com.apple.provenance": b"x"}
    marks = {"trusted.overlay.opaque": b"y", "trusted.overlay.redirect": b"/x", "user.overlay.opaque": b"y"}

    def pax(values):
        return {f"SCHILY.xattr.{name}": value.decode("utf-8", "surrogateescape") for name, value in values.items()}

    entries = [
        directory("./", 0o751),
        directory("d", 0o1777, uid=5, mtime=1000, pax_headers=pax(marks)),
        file("d/ping", b"elf", mode=0o4755, uid=7, gid=8, mtime=2000, pax_headers=pax(xattrs)),
        symlink("link", "d/ping", uid=9),
        file("fifo", type=tarfile.FIFOTYPE),
    ]
    lower, upper = unpack(tmp_path, entries, [file("d/new")], compress=compress)
    ping = (lower / "d/ping").stat()
    assert (stat.S_IMODE(ping.st_mode), ping.st_uid, ping.st_gid, ping.st_mtime) == (0o4755, 7, 8, 2000)
    assert os.getxattr(lower / "d/ping", "security.capability") == capability
    assert os.getxattr(lower / "d/ping", "user.note") == b"hi"
    assert not marks.keys() & os.listxattr(lower / "d")
    assert (lower / "link").lstat().st_uid == 9
    assert (lower / "fifo").is_fifo()
    for layer in (lower, upper):  # The upper layer only implies these directories.
        status = (layer / "d").stat()
        assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_mtime) == (0o1777, 5, 1000)
        assert stat.S_IMODE(layer.stat().st_mode) == 0o751


def test_paths_lead_through_the_symlinks_of_lower_layers(tmp_path):
    lower = [file("usr/bin/old"), symlink("bin", "usr/bin"), symlink("usr/run", "/run"), symlink("usr/up", "../../..")]
    upper = [file("bin/new", b"1"), file("bin/.wh.old"), file("usr/run/pid", b"22"), file("usr/up/top")]
    assert merged(tmp_path, lower, upper) == {
        "bin": "usr/bin",
        "usr/run": "/run",
        "usr/up": "../../..",
        "usr": "/",
        "usr/bin": "/",
        "run": "/",
        "usr/bin/new": 1,
        "run/pid": 2,
        "top": 0,
    }


def test_hard_links_reach_lower_layers_and_leave_them_unchanged(tmp_path):
    lower = [file("usr/bin/a", b"old", mode=0o700), symlink("bin", "usr/bin")]
    upper = [hardlink("b", "/bin/a", mode=0o4777), hardlink("c", "b"), hardlink("c", "c"), file("b", b"newer")]
    view = merged(tmp_path, lower, upper)
    assert (view["usr/bin/a"], view["b"], view["c"]) == (3, 5, 3)
    assert stat.S_IMODE((tmp_path / "0/usr/bin/a").stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([file(".wh.a"), hardlink("b", "a")], "not a file of the image"),
        ([hardlink("b", "/")], "not a file of the image"),
        ([symlink("l", "l"), file("l/x")], "too many levels"),
        ([file(".wh...")], "names no file"),
        ([file("d/" * 300 + "f")], "nest more than 256"),
        ([file("f", uid=2**40)], "impossible"),
    ],
)
def test_impossible_entries_are_explained(tmp_path, entries, cause):
    with pytest.raises(ImageError, match=cause):
        unpack(tmp_path, [file("a")], entries)


def modelled(layers):
    """The image specification's rules, on a dict from path to (kind, the layer that last touched it)."""
    tree = {}
    for number, changes in enumerate(layers):
        for kind, path in changes:
            inside = [other for other in tree if other[: len(path)] == path]
            if kind in ("whiteout", "opaque"):
                doomed = [other for other in inside if tree[other][1] < number]
                if kind == "opaque":
                    doomed = [other for other in doomed if other != path]
            else:
                doomed = [] if kind == "/" and tree.get(path, "?")[0] == "/" else inside
            parents = [path[:length] for length in range(1, len(path) + (kind == "opaque"))]
            if kind != "whiteout" and any(tree.get(parent, "/")[0] != "/" for parent in parents):
                return None
            for other in doomed:
                del tree[other]
            if kind != "whiteout" or doomed:
                tree.update(dict.fromkeys(parents, ("/", number)))
            if kind in ("/", 0):
                tree[path] = (kind, number)
    return {"/".join(path): kind for path, (kind, _) in tree.items()}


def entry_for(kind, path):
    if kind == "whiteout":
        return file("/".join([*path[:-1], f".wh.{path[-1]}"]))
    if kind == "opaque":
        return file("/".join([*path, ".wh..wh..opq"]))
    return (directory if kind == "/" else file)("/".join(path))


PATHS = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map(tuple)
CHANGES = st.tuples(st.sampled_from(["/", "/", 0, "whiteout", "opaque"]), PATHS) | st.just(("opaque", ()))


@given(st.lists(st.lists(CHANGES, max_size=5), min_size=2, max_size=4))
@example([[(0, ("a", "a"))], [("whiteout", ("a",)), ("/", ("a",))]])
@example([[(0, ("a", "a", "a")), (0, ("a", "b"))], [("whiteout", ("a", "a", "a")), ("opaque", ("a",))]])
@example([[(0, ("a", "a")), (0, ("b",))], [(0, ("a", "b")), ("opaque", ())]])
@example([[(0, ("a", "a"))], [(0, ("a",))], [("/", ("a",))], [("whiteout", ("a", "a"))]])
def test_the_kernel_shows_what_the_specification_says(tmp_path_factory, layers):
    place = tmp_path_factory.mktemp("overlay")
    entries = [[entry_for(*change) for change in changes] for changes in layers]
    if (expected := modelled(layers)) is None:
        with pytest.raises(ImageError, match="not a directory"):
            unpack(place, *entries)
    else:
        assert merged(place, *entries) == expected


def snapshot(path):
    status = path.lstat()
    inside = {child.name: snapshot(child) for child in path.iterdir()} if stat.S_ISDIR(status.st_mode) else None
    return status.st_mode, status.st_uid, status.st_nlink, status.st_size, status.st_mtime, inside


# OUT stands for the absolute path of a directory beside the layers.
NAMES = st.sampled_from(["a", "b", "a/b", "a/secret", "b/secret", "a/new", "a/.wh.secret", "a/.wh..wh..opq", "a/a"])
WAYS_OUT = st.sampled_from(["..", "../out", "../out/secret", "a/../../out/secret", "OUT", "OUT/secret", "../out/new"])
ENTRIES = st.tuples(st.sampled_from("fdssh"), NAMES | WAYS_OUT, NAMES | WAYS_OUT)


@settings(max_examples=250)
@given(st.lists(st.lists(ENTRIES, min_size=1, max_size=4), min_size=1, max_size=2))
@example([[("s", "a", "OUT"), ("f", "a/secret", "")]])
@example([[("s", "a", "../out")], [("f", "a/.wh.secret", ""), ("h", "b", "a/secret")]])
@example([[("s", "a", "OUT/secret"), ("h", "b", "a"), ("f", "b", "")]])
@example([[("d", "a/secret", ""), ("s", "a", "OUT")]])
def test_no_entry_reaches_outside_its_root(tmp_path_factory, layers):
    # Deep enough that even code which followed every ".." would stay in the temporary directory.
    top = tmp_path_factory.mktemp("escape")
    place = top.joinpath(*"x" * 20)
    (outside := place / "out").mkdir(parents=True)
    (outside / "secret").write_text("secret")
    before, place_before = snapshot(outside), place.stat()

    def entry(kind, name, target):
        name, target = (text.replace("OUT", str(outside)) for text in (name, target))
        kinds = {"f": tarfile.REGTYPE, "d": tarfile.DIRTYPE, "s": tarfile.SYMTYPE, "h": tarfile.LNKTYPE}
        return file(name, type=kinds[kind], linkname=target, mode=0o7777, uid=4242, mtime=1)

    with suppress(ImageError):
        unpack(place, *([entry(*each) for each in entries] for entries in layers))
    assert snapshot(outside) == before
    assert (place.stat().st_mode, place.stat().st_uid) == (place_before.st_mode, place_before.st_uid)
    assert {path.name for path in place.iterdir()} <= {"out", "0", "0.tar", "1", "1.tar"}
    assert [path.name for path in place.parent.iterdir()] == ["x"]
