"""Runs one container on a throw-away node, which shows what no reading can: modules, security policies, versions."""

import asyncio
import hashlib
import io
import json
import tarfile
import tempfile
from pathlib import Path

from kubette.base.clock import RealClock
from kubette.base.deputy import remove_tree
from kubette.base.errors import UserError
from kubette.cluster.real_nodes import RealNode, real_nodes
from kubette.node.images import ImageStore
from kubette.node.oci.checks import Finding, nearest_existing
from kubette.node.oci.container import message_of
from kubette.node.runtime import ContainerConfig, LogOptions, Mount, RuntimeFailure, SandboxConfig, Security

_IMAGE = "kubette.invalid/empty:1"
_PODS = "10.244.0.0/24"
_PROGRAMS = ("/bin", "/lib", "/lib64", "/usr", "/nix")
_PATIENCE_SECONDS = 60
_RULES = b"""table ip trial {
    chain services { type nat hook prerouting priority -100; dnat to numgen random mod 1 map { 0 : 10.244.0.2 }; }
    chain replies { type nat hook postrouting priority 100; ct status dnat masquerade; }
}"""
_REMEDIES = {
    "starting a node": "check that the kernel has veth, and that no security policy or container forbids namespaces",
    "programming nftables": "load the modules nf_tables, nft_chain_nat, nft_nat, nft_masq, nft_ct and nft_numgen",
    "running a container": "check that the kernel has overlayfs, and upgrade crun and conmon",
}


async def try_a_container(data_dir: Path) -> Finding:
    """On the file system of `data_dir`, which it leaves as it was."""
    directory = Path(tempfile.mkdtemp(prefix=".kubette-trial-", dir=nearest_existing(data_dir)))
    images, step = ImageStore(directory / "images"), "starting a node"
    try:
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            real_nodes(directory / "nodes", ["trial"], images, RealClock(), [_PODS]) as (node,),
        ):
            step = "programming nftables"
            await node.namespace.run(["nft", "-f", "-"], _RULES)
            step = "running a container"
            await images.load_archive(_empty_image(directory, (await node.runtime.machine()).architecture))
            await _run(node)
            return Finding(
                "trial", "ok", f"a container ran, under version {await node.runtime.version()} of the runtime"
            )
    except (OSError, UserError, RuntimeFailure) as error:
        return Finding("trial", "failed", f"{step} failed: {message_of(error) or 'it took too long'}", _REMEDIES[step])
    finally:
        remove_tree(directory, ignore_errors=True)


async def _run(node: RealNode) -> None:
    """The machine's own shell, as a user who is not root."""
    runtime = node.runtime
    await runtime.set_pod_cidrs([_PODS])
    sandbox = await runtime.run_sandbox(SandboxConfig("trial", "default", "trial"))
    mounts = [Mount(path, path, read_only=True) for path in _PROGRAMS if Path(path).exists()]
    config = ContainerConfig(
        "trial", _IMAGE, command=["/bin/sh", "-c", "echo well"], mounts=mounts, security=Security(user=1)
    )
    await runtime.start_container(container := await runtime.create_container(sandbox.id, config))
    said = b"".join([chunk async for chunk in runtime.read_logs(container, LogOptions(follow=True))])
    if said != b"well\n":
        raise RuntimeFailure(f"its shell printed {said.decode(errors='replace')!r}")


def _empty_image(directory: Path, architecture: str) -> Path:
    layer = bytes(2 * tarfile.BLOCKSIZE)
    root = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    files = {
        "layer.tar": layer,
        "config.json": json.dumps({"os": "linux", "architecture": architecture, "rootfs": root}).encode(),
        "manifest.json": json.dumps(
            [{"Config": "config.json", "RepoTags": [_IMAGE], "Layers": ["layer.tar"]}]
        ).encode(),
    }
    with tarfile.open(path := directory / "image.tar", "w") as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path
