import asyncio
import json
import os
import sys

import pytest

from kubette.node.images import ImageError, ImageStore
from tests.node.images.building import Layout, digest, file, named, tar

BASE = tar(file("base"))
LOAD = """
import asyncio, pathlib, sys
from kubette.node.images import ImageStore
for path in sys.argv[2:]:
    asyncio.run(ImageStore(pathlib.Path(sys.argv[1])).load_archive(path))
"""


@pytest.fixture
def archive(tmp_path):
    def make(name, content=""):
        layout = Layout()
        image = layout.image(BASE, tar(file("own", (content or name).encode())))
        return layout.archive(tmp_path / f"{name}{content}.tar", named(image, name))

    return make


def loader(root, *paths):
    return asyncio.create_subprocess_exec(sys.executable, "-c", LOAD, root, *paths)


async def test_processes_load_side_by_side_and_a_running_store_sees_it(store, root, archive):
    await store.load_archive(archive("first"))
    assert store.find("p0") is None
    processes = [await loader(root, *(archive(f"{who}{number}") for number in range(8))) for who in "pq"]
    await asyncio.gather(*(store.load_archive(archive(f"r{number}")) for number in range(8)))
    assert [await process.wait() for process in processes] == [0, 0]
    assert all(store.find(f"{who}{number}") for who in "pqr" for number in range(8))


async def test_a_killed_load_is_swept_up_and_a_living_one_is_not(store, root, archive, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    process = await loader(root, pipe)
    with await asyncio.to_thread(pipe.open, "wb"):
        await store.load_archive(archive("one"))
        assert len(list((root / "staging").iterdir())) == 1
        process.kill()
        await process.wait()
    await store.load_archive(archive("two"))
    assert list((root / "staging").iterdir()) == []
    assert len(store.list()) == 2


async def test_a_name_moves_to_the_newest_image(store, archive):
    await store.load_archive(archive("app", "old"))
    old = store.find("app")
    await store.load_archive(archive("app", "new"))
    assert store.find("app").id != old.id
    assert store.find(old.id).names == ()


async def test_the_store_is_private_even_if_its_directory_was_there(store, root, archive):
    root.mkdir(0o755)
    await store.load_archive(archive("app"))
    assert root.stat().st_mode & 0o777 == 0o700


async def test_format_1_opens_and_a_newer_one_is_refused(store, root, archive):
    root.mkdir()
    record = {"diff_ids": [digest(BASE)], "size": 7, "config": {"User": "1"}}
    catalog = {"version": 1, "images": {digest(b""): record}, "references": {"example.com/app:1": digest(b"")}}
    (root / "catalog.json").write_text(json.dumps(catalog))
    assert store.find("example.com/app:1").config == {"User": "1"}
    (root / "catalog.json").write_text('{"version": 2, "images": []}')
    with pytest.raises(ImageError, match=r"format 2.*upgrade kubette"):
        await store.load_archive(archive("app"))
    assert list(root.iterdir()) == [root / "catalog.json"]


async def test_layers_are_unpacked_once_shared_and_kept_while_used(as_root, store, root, archive):
    for name in "ab":
        await store.load_archive(archive(name))
    a, b = store.find("a"), store.find("b")
    await asyncio.gather(store.unpack(a), store.unpack(b), ImageStore(root).unpack(a))
    assert len(list((root / "layers").iterdir())) == 3
    await store.remove(a)
    assert store.list() == [b]
    assert set((root / "layers").iterdir()) == set(b.layer_dirs)
    assert (b.layer_dirs[1] / "own").read_text() == "b"
    assert len(list((root / "blobs").iterdir())) == 2


async def test_an_image_without_layers_can_be_mounted(as_root, store, layout, tmp_path):
    await store.load_archive(layout.archive(tmp_path / "a", named(layout.image(), "none")))
    await store.unpack(image := store.find("none"))
    assert [list(directory.iterdir()) for directory in image.layer_dirs] == [[]]


async def test_a_layer_that_fails_to_unpack_leaves_nothing(as_root, store, root, layout, tmp_path):
    await store.load_archive(layout.archive(tmp_path / "a", named(layout.image(tar(file("f"), file("f/g"))), "app")))
    with pytest.raises(ImageError, match=r"cannot unpack image .*app:latest: 'f/g': f is not a directory"):
        await store.unpack(store.find("app"))
    assert [*(root / "layers").iterdir(), *(root / "staging").iterdir()] == []
