"""Targets that read image layers and archives. Layers take root."""

import contextlib
import gzip
import hashlib
import os
import shutil
import tarfile
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import msgspec

from kubette.node.images.archive import read_archive
from kubette.node.images.errors import ImageError, explained
from kubette.node.images.layers import unpack_layer
from tests.fuzz.target import target, text_of
from tests.node.images import building
from tests.support.programs import unavailable

_TYPES = {"f": b"0", "h": b"1", "s": b"2", "c": b"3", "d": b"5", "p": b"6"}


@contextlib.contextmanager
def _scratch():
    with tempfile.TemporaryDirectory() as directory:
        yield (Path(directory),)


@contextlib.contextmanager
def _jail():
    if os.geteuid():
        unavailable("unpacking layers takes root")
    # Nothing can be imported from inside.
    import bz2  # noqa: F401
    import lzma  # noqa: F401

    with _scratch() as (root,):
        (root / "out").mkdir()
        (root / "out/file").write_text("kept")
        yield (root,)


@contextlib.contextmanager
def _rooted_at(root):
    """So that a layer that does get out of its directory reaches only the scratch files."""
    outside, here = os.open("/", os.O_RDONLY), Path.cwd()
    os.chroot(root)
    try:
        os.chdir("/")
        yield
    finally:
        os.fchdir(outside)
        os.chroot(".")
        os.chdir(here)
        os.close(outside)


def _all_but(own, root):
    """A change of content, owner, mode or attributes shows here. A layer may link to a lower one's files."""
    state = {"links": (root / "out/file").stat().st_nlink}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if Path(folder, name) != own]
        for path in (Path(folder, name) for name in ("", *folders, *files)):
            status = path.lstat()
            state[path] = status[:2], status[4:7], status.st_mtime_ns, os.listxattr(path, follow_symlinks=False)
    return state


def _unpacks(root, blobs):
    """Each layer on the ones before it. All that lies outside its own directory must stay as it is."""
    (root / "work").mkdir()
    try:
        lowers = []
        for number, blob in enumerate(blobs):
            (root / "work/blob").write_bytes(blob)
            (holder := root / f"work/{number}").mkdir()
            layer, before = Path(f"/work/{number}/layer"), _all_but(holder, root)
            try:
                with _rooted_at(root), explained("the layer"):
                    unpack_layer(Path("/work/blob"), layer, lowers, threading.Event())
            except ImageError:
                return False
            finally:
                assert _all_but(holder, root) == before and [*holder.iterdir()] == [holder / "layer"], (
                    "it wrote outside"
                )
            lowers.append(layer)
        return True
    finally:
        shutil.rmtree(root / "work")


@target(
    "d a\nf a/b\ns l a\nh k a/b\n\nf l/c\nf a/.wh.b\nh m k\n\nf a/.wh..wh..opq\nc k\np l",
    "s l /out\nf l/file\ns u ../../../out\nf u/new\n\nd l\nf ../../../out/file\nh h /out/file\nf .wh..wh..opq",
    "s l /out/file\nh h l\nf l\nd .\n\ns d ..\nd d/d/e\nf .wh.h\nd h",
    setting=_jail,
)
def layers(data, root):
    """A line is an entry's type, name and target, and an empty one starts the next layer."""

    def entry(kind="", name="", link="", *_):
        attributes = {"uid": 7, "mode": 0o751, "mtime": 9, "pax_headers": {"SCHILY.xattr.user.a": "b"}}
        return building.file(name, type=_TYPES.get(kind, b"0"), linkname=link, **attributes)

    texts = text_of(data).split("\n\n")[:4]
    return _unpacks(
        root, [building.tar(*(entry(*line.split(" ")) for line in text.split("\n")[:200])) for text in texts]
    )


def _with_checksums(data):
    """Of what looks like a tar header, or nearly every change would end at that check."""
    blocks = [bytearray(data[start : start + 512]) for start in range(0, len(data), 512)]
    for block in blocks:
        if block[257:262] == b"ustar":
            block[148:156] = b" " * 8
            block[148:156] = b"%06o\0 " % sum(block)
    return b"".join(blocks)


def _tars():
    headers = {"SCHILY.xattr.user.a": "b", "mtime": "1.5", "uid": "3", "size": "1"}
    sparse = {"GNU.sparse.map": "0,1", "GNU.sparse.size": "9"}
    entries = [building.file("a", b"x", pax_headers=each) for each in (headers, sparse)]
    for blob in (*map(building.tar, entries), building.tar(building.symlink("l", "/out"), building.directory("l/d"))):
        yield blob[:2560]
    yield tarfile.TarInfo("n" * 120).tobuf(tarfile.GNU_FORMAT)
    yield from (compress(blob) for compress in (gzip.compress, building.zstd_compress))


@target(_tars, setting=_jail)
def layer_bytes(data, root):
    """The bytes are read as a layer, and as an archive."""
    blob = _with_checksums(data)
    with tempfile.TemporaryDirectory() as directory:
        _reads(Path(directory), blob)
    return _unpacks(root, [blob])


def _reads(directory, content):
    (path := directory / "archive").write_bytes(content)
    try:
        with explained("the archive"):
            arrivals = read_archive(path, SimpleNamespace(directory=directory, abandoned=threading.Event()))
    except ImageError:
        return False
    for arrival in arrivals:
        assert all(layer.parent == directory for layer in arrival.layers.values())
        msgspec.json.encode([arrival.config, arrival.references])
    return True


def _archives():
    def descriptor(name, kind):
        return {"mediaType": f"{building.OCI}.{kind}", "digest": f"sha256:<{name}>", "size": f"<size of {name}>"}

    config = {
        **building.HERE,
        "config": {"Cmd": ["a"], "Volumes": {"/v": {}}},
        "rootfs": {"diff_ids": ["sha256:<layer>"]},
    }
    image = descriptor("image", "manifest.v1+json") | {"platform": building.HERE}
    oci = {
        "image": {"config": descriptor("config", "config.v1+json"), "layers": [descriptor("layer", "layer.v1.tar")]},
        "list": {"manifests": [image]},
        "index.json": {"manifests": [building.named(descriptor("list", "index.v1+json"), "a.test:1/b/c:d"), image]},
    }
    saved = {"manifest.json": [{"Config": "config", "Layers": ["blobs/sha256/<layer>"], "RepoTags": ["a:1"]}]}
    return (msgspec.json.encode({"layer": "", "config": config} | files) for files in (oci, saved, saved | oci))


@target(_archives, is_json=True, setting=_scratch)
def archive(data, directory):
    """The input maps names to documents. `<name>` and `<size of name>` stand for those of an earlier one."""
    try:
        documents = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False
    entries, known = [], {}
    for name, document in list(documents.items())[:8]:
        content = bytes(document)
        for mark, value in known.items():
            content = content.replace(mark.encode(), value.encode())
        digest = hashlib.sha256(content).hexdigest()
        known |= {f"<{name}>": digest, f'"<size of {name}>"': str(len(content))}
        entries += [building.file(name, content), building.symlink(f"blobs/sha256/{digest}", f"../../{name}")]
    return _reads(directory, building.tar(*entries))
