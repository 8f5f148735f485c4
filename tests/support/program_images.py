"""Images made of this machine's own programs, with the libraries that they load."""

import io
import re
import subprocess
import tarfile
from pathlib import Path

from tests.node.images.building import config, directory, encode, file, hardlink, tar
from tests.support.programs import require


def _libraries(program):
    return re.findall(
        r"(?:^\s*|=> )(/\S+) \(0x", subprocess.run(["ldd", program], capture_output=True, text=True).stdout, re.M
    )


def _base_layer(programs, accounts):
    contents = {f"bin/{name}": require(source) for name, source in {"busybox": "busybox", **programs}.items()}
    contents |= {library[1:]: library for program in contents.values() for library in _libraries(program)}
    folders = sorted({str(folder) for name in [*contents, "etc/passwd"] for folder in Path(name).parents[:-1]})
    applets = subprocess.check_output([require("busybox"), "--list"], text=True).split()
    accounts = {"root": 0, **accounts}.items()
    return tar(
        *map(directory, folders),
        directory("tmp", 0o1777),
        file("etc/passwd", "".join(f"{name}:x:{number}:{number}::/:/bin/sh\n" for name, number in accounts).encode()),
        file("etc/group", "".join(f"{name}:x:{number}:\n" for name, number in accounts).encode()),
        *(file(name, Path(source).read_bytes(), mode=0o755) for name, source in contents.items()),
        *(
            hardlink(f"bin/{applet}", "bin/busybox", mode=0o755)
            for applet in applets
            if f"bin/{applet}" not in contents
        ),
    )


def program_archive(path, name, programs=None, *, accounts=None, layers=(), **settings):
    """Write an archive of one image, which has busybox too.

    `programs` gives the installed program for each name in /bin, and `accounts` the id of each user and group.
    `layers` go on top, as `building.tar` makes them. `settings` are those of an image, such as User and Cmd.
    """
    layers = [_base_layer(programs or {}, accounts or {}), *layers]
    files = {f"{number}.tar": layer for number, layer in enumerate(layers)}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": list(files)}]
    files |= {"config.json": config(layers, {"Env": ["PATH=/bin"], **settings}), "manifest.json": encode(manifest)}
    with tarfile.open(path, "w") as archive:
        for member, content in files.items():
            archive.addfile(file(member, content)[0], io.BytesIO(content))
    return path
