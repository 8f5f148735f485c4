"""Layers, images and archives made to order."""

import hashlib
import io
import json
import platform
import sys
import tarfile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

OCI = "application/vnd.oci.image"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
HERE = {"os": "linux", "architecture": ARCHITECTURE}
ELSEWHERE = {"os": "linux", "architecture": "mips64le"}
zstd_compress = zstd.compress


def file(name, content=b"", **attributes):
    entry = tarfile.TarInfo(name)
    for attribute, value in {"size": len(content), **attributes}.items():
        setattr(entry, attribute, value)
    return entry, content


def directory(name, mode=0o755, **attributes):
    return file(name, type=tarfile.DIRTYPE, mode=mode, **attributes)


def symlink(name, target, **attributes):
    return file(name, type=tarfile.SYMTYPE, linkname=target, **attributes)


def hardlink(name, target, **attributes):
    return file(name, type=tarfile.LNKTYPE, linkname=target, **attributes)


def tar(*entries):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for entry, data in entries:
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def encode(document):
    return json.dumps(document).encode()


def config(layers, settings=None, **fields):
    root = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    return encode({**HERE, "config": settings, "rootfs": root, **fields})


def named(descriptor, name, key="io.containerd.image.name"):
    return {**descriptor, "annotations": {key: name}}


class Layout:
    """Blobs by digest. Each method adds some, and returns the descriptor of the topmost."""

    def __init__(self):
        self.blobs = {}

    def blob(self, media_type, content):
        self.blobs[digest(content)] = content
        return {"mediaType": media_type, "digest": digest(content), "size": len(content)}

    def image(self, *layers, settings=None, compress=bytes, edit=None, **fields):
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": self.blob(f"{OCI}.config.v1+json", config(layers, settings, **fields)),
            "layers": [self.blob(f"{OCI}.layer.v1.tar", compress(layer)) for layer in layers],
        }
        if edit:
            edit(manifest)
        return self.blob(manifest["mediaType"], encode(manifest))

    def index(self, *entries, media_type=f"{OCI}.index.v1+json"):
        return self.blob(media_type, encode({"schemaVersion": 2, "mediaType": media_type, "manifests": entries}))

    def archive(self, path, *entries):
        blobs = [file("./blobs/" + name.replace(":", "/"), content) for name, content in self.blobs.items()]
        path.write_bytes(tar(*blobs, file("./index.json", encode({"schemaVersion": 2, "manifests": entries}))))
        return path


def leftovers(root):
    return list(root.glob("*/*"))
