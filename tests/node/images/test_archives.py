import bz2
import gzip
import lzma

import pytest

from kubette.base.errors import UserError
from tests.node.images.building import (
    ELSEWHERE,
    HERE,
    Layout,
    config,
    digest,
    encode,
    file,
    leftovers,
    named,
    symlink,
    tar,
    zstd_compress,
)
from tests.support.images import busybox_archive

LAYER = tar(file("a", b"first"))
OTHER = tar(file("b", b"second"))
REF_NAME = "org.opencontainers.image.ref.name"


async def test_what_docker_saves_today(store, tmp_path):
    names = ["docker.io/library/busybox:1", "example.com/box:2"]
    assert await store.load_archive(busybox_archive(tmp_path / "a.tar", *names, command="sleep 9")) == names
    (image,) = store.list()
    assert image.names == tuple(names)
    assert image.config["Cmd"] == ["sleep", "9"]
    assert image.size > 100_000
    assert store.find("busybox:1") == store.find(image.id) == store.find(image.repo_digests[1]) == image
    assert store.find("busybox") is None


def old_docker_archive(layers, described):
    name = digest(described).removeprefix("sha256:") + ".json"
    return tar(
        file("1/layer.tar", layers[0]),
        symlink("2/layer.tar", "../1/layer.tar"),
        file(name, described),
        file(
            "manifest.json", encode([{"Config": name, "RepoTags": ["app:1"], "Layers": ["1/layer.tar", "2/layer.tar"]}])
        ),
    )


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd_compress])
async def test_what_docker_saved_before(store, tmp_path, compress):
    settings = {"Entrypoint": ["e"], "Env": ["A=1"], "User": "7", "WorkingDir": "/w", "StopSignal": "SIGINT"}
    described = config([LAYER, LAYER], {**settings, "Cmd": None, "Hostname": ""})
    (tmp_path / "a").write_bytes(compress(old_docker_archive([LAYER], described)))
    assert await store.load_archive(tmp_path / "a") == ["docker.io/library/app:1"]
    image = store.find("app:1")
    assert (image.id, image.config, len(set(image.layer_dirs))) == (digest(described), settings, 2)


async def test_the_platform_is_chosen_among_attestations_and_absent_ones(store, layout, tmp_path):
    absent = Layout().image(OTHER)
    index = layout.index(
        {**layout.image(b"{}"), "platform": {"os": "unknown", "architecture": "unknown"}},
        {**absent, "platform": HERE},
        {**layout.image(OTHER, settings={"User": "foreign"}), "platform": ELSEWHERE},
        layout.image(OTHER, settings={"User": "unstated"}),
        {**layout.image(LAYER, settings={"User": "native"}, compress=zstd_compress), "platform": HERE},
    )
    attestation = named(layout.image(b"[]"), index["digest"], "io.containerd.manifest.subject")
    await store.load_archive(layout.archive(tmp_path / "a", named(index, "localhost/app:1", REF_NAME), attestation))
    (image,) = store.list()
    assert (image.config, image.repo_digests) == ({"User": "native"}, (f"localhost/app@{index['digest']}",))


async def test_the_top_index_may_list_the_platforms_itself(store, layout, tmp_path):
    entries = [{**layout.image(OTHER), "platform": ELSEWHERE}, {**layout.image(LAYER), "platform": HERE}]
    assert await store.load_archive(layout.archive(tmp_path / "a", *entries)) == [digest(config([LAYER]))]


async def test_an_image_with_a_mere_tag_is_known_by_its_id(store, layout, tmp_path):
    (loaded,) = await store.load_archive(layout.archive(tmp_path / "a", named(layout.image(LAYER), "latest", REF_NAME)))
    assert (store.find(loaded).id, store.find(loaded).names) == (loaded, ())


def swapped(layout, victim):
    image = layout.image(LAYER)
    key = {"manifest": image["digest"], "config": digest(config([LAYER])), "layer": digest(LAYER)}[victim]
    layout.blobs[key] = layout.blobs[key].replace(b"a", b"b", 1)
    return image


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda layout: swapped(layout, "manifest"), "digest mismatch"),
        (lambda layout: swapped(layout, "config"), "digest mismatch"),
        (lambda layout: swapped(layout, "layer"), "digest mismatch"),
        (lambda layout: layout.image(LAYER, compress=lambda _: OTHER), "diff_id mismatch"),
        (lambda layout: layout.image(LAYER, compress=lambda layer: gzip.compress(layer)[:-9]), "damaged"),
        (lambda layout: layout.image(LAYER, compress=lambda layer: zstd_compress(layer)[:-9]), "damaged"),
        (lambda layout: layout.image(LAYER, edit=lambda m: m["layers"][0].update(size=1)), "size mismatch"),
        (lambda layout: layout.image(LAYER, edit=lambda m: m["layers"][0].update(digest="../x")), "not a digest"),
        (lambda layout: layout.image(LAYER, edit=lambda m: m["layers"].clear()), "0 layers and the config 1"),
        (lambda layout: layout.image(edit=lambda m: m["config"].update(mediaType="chart")), "not a container image"),
        (lambda layout: layout.image(LAYER, rootfs={"diff_ids": ["../x"]}), "malformed diff_id"),
        (lambda layout: layout.image(LAYER, settings={"Cmd": 1}), "config is malformed"),
        (lambda layout: layout.image(LAYER, os="windows"), "for windows"),
        (lambda layout: layout.image(*[b""] * 501), "more than 500 layers"),
        (lambda layout: layout.index({**layout.image(LAYER), "platform": ELSEWHERE}), "it has: linux/mips64le"),
        (lambda layout: Layout().image(LAYER), "missing from the archive"),
    ],
)
async def test_one_bad_image_refuses_the_whole_archive(store, root, layout, tmp_path, make, cause):
    path = layout.archive(tmp_path / "bad.tar", named(layout.image(OTHER), "good:1"), named(make(layout), "bad:1"))
    with pytest.raises(UserError, match=rf"cannot load .*bad\.tar: .*{cause}"):
        await store.load_archive(path)
    assert store.list() == leftovers(root) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "not a tar file"),
        (b"hello\n" * 200, "not a tar file"),
        (tar(file("big", b"x" * 5000))[:2000], "damaged"),
        (b"BZh91AY&SY" + b"x" * 99, "Invalid data"),
        (LAYER, "neither index.json nor manifest.json"),
        (tar(file("index.json", b"{")), "index.json is malformed"),
        (tar(file("index.json", b" " * (4 * 2**20 + 1))), "larger than"),
        (tar(file("manifest.json", b"[]")), "holds no image"),
        (tar(symlink("manifest.json", "manifest.json")), "missing"),
        (old_docker_archive([OTHER], config([LAYER, LAYER])), "diff_id mismatch"),
        (old_docker_archive([LAYER], config([LAYER, LAYER])).replace(b"linux", b"Linux"), "digest mismatch"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_file_is_named_with_the_cause(store, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.tar").write_bytes(content)
    with pytest.raises(UserError, match=rf"cannot load .*bad\.tar: .*{cause}"):
        await store.load_archive(tmp_path / "bad.tar")
