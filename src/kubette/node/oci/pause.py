"""The first process of a pod whose containers share a process namespace. It only keeps that alive and reaps orphans.

It is the machine's own `sleep`, in a container that sees nothing but the machine's programs, read-only. A container
that may trace it therefore gains nothing.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kubette.node.oci.spec import ContainerStdio, placement

if TYPE_CHECKING:
    from kubette.node.oci.sandbox import Sandbox

# The kernel itself reaps the children of a process that ignores their signal.
_COMMAND = ("env", "--ignore-signal=CHLD", "sleep", "infinity")
_PROGRAMS = ("/usr", "/bin", "/lib", "/lib64")
_USER, _OOM_SCORE_ADJ = 65_535, -998


def pause_bundle(sandbox_directory: Path) -> Path:
    return sandbox_directory / f"pause-{sandbox_directory.name}"


def _spec(sandbox: "Sandbox", root: Path, programs: list[str]) -> dict[str, Any]:
    abilities = sandbox.node.abilities
    user = 0 if abilities.rootless else _USER
    binds = [{"destination": path, "type": "bind", "source": path, "options": ["rbind", "ro"]} for path in programs]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(root), "readonly": True},
        "process": {
            "args": _COMMAND,
            "env": ["PATH=/usr/bin:/bin"],
            "cwd": "/",
            "user": {"uid": user, "gid": user},
            "capabilities": {"bounding": []},
            "noNewPrivileges": True,
            "oomScoreAdj": max(_OOM_SCORE_ADJ, abilities.lowest_oom_score_adj),
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc", "options": ["ro"]},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755", "size=64k"]},
            *binds,
        ],
        "linux": placement(sandbox, f"{sandbox.cgroup}/pause", "", [{"allow": False, "access": "rwm"}]),
    }


async def start_pause(sandbox: "Sandbox") -> str:
    """Return the file of its process namespace."""
    bundle, engine = pause_bundle(sandbox.directory), sandbox.node.engine
    programs = [path for path in _PROGRAMS if Path(path).exists()]
    for path in ("/", "/proc", "/dev", *programs):
        (place := bundle / f"rootfs{path}").mkdir(parents=True)
        place.chmod(0o755)
    mounts = sandbox.mounts_in(bundle)
    await mounts.publish()
    (bundle / "config.json").write_text(json.dumps(_spec(sandbox, mounts.reachable / "rootfs", programs)))
    await engine.create(bundle, ContainerStdio(tty=False, stdin=False, closes_stdin=False))
    await engine.start(bundle)
    return f"/proc/{int((bundle / 'pid').read_text())}/ns/pid"
