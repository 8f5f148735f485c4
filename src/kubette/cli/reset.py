"""`kubette reset`. A data directory may be one that holds other files too, so it removes only what it knows."""

import argparse
import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kubette.base.deputy import remove_tree
from kubette.base.errors import UserError
from kubette.cluster.data_dir import DataDir
from kubette.cluster.runtimes import drop_volumes
from kubette.node.oci.helper import LOCK
from kubette.node.volumes.mounted import unmount_below

_DATA = ("kubeconfig", "node.json", "kubette.log")
_MARKS = ("pid.lock", "lock", "format")


def reset(options: argparse.Namespace) -> None:
    data_dir = DataDir(root := options.data_dir)
    if not root.exists():
        print(f"There is nothing to reset: {root} does not exist")
        return
    if not _is_kubettes(data_dir):
        raise UserError(f"{root} is not a data directory of kubette's, so nothing was removed")
    with data_dir.claimed(findable=False):
        nodes = _remove_cri_node(data_dir) + _remove_oci_nodes(data_dir)
        drop_volumes(data_dir, keep=())
        for path in _remade_on_demand(data_dir):
            _remove(path)
        for path in _data(data_dir) if options.delete_data else ():
            _remove(path)
    removed = f"Removed {len(nodes)} real node{'s' * (len(nodes) > 1)}, with all containers, logs and pod volumes."
    print(removed if nodes else "There was no real node to remove.")
    if not options.delete_data:
        print(f"The objects, keys, images and claims are kept in {root}. --delete-data removes those too.")
        return
    for name in _MARKS:
        (root / name).unlink(missing_ok=True)
    for directory in (data_dir.real_nodes, data_dir.volumes, data_dir.images, data_dir.claims, root):
        with suppress(OSError):
            directory.rmdir()
    others = sorted(path.name for path in root.glob("*"))
    print("Removed the objects, keys, images and claims." + (f" Left in {root}: {', '.join(others)}" if others else ""))


def _is_kubettes(data_dir: DataDir) -> bool:
    marker = data_dir.path / "format"
    in_use = (data_dir.path / "pid.lock").exists() or (data_dir.images / "catalog.json").exists()
    return in_use and marker.is_file() and marker.read_bytes().strip().isdigit()


def _remove_cri_node(data_dir: DataDir) -> list[Path]:
    if not data_dir.cri.exists():
        return []
    from kubette.cluster.cri_node import endpoint_in_use, stop_abandoned

    asyncio.run(stop_abandoned(data_dir))
    if endpoint := endpoint_in_use(data_dir):
        raise UserError(f"the runtime at {endpoint} has not ended all containers. See to it, and run this again")
    nodes = list(data_dir.cri.glob("pods"))
    for node in nodes:
        _remove(node)
    with suppress(OSError):
        data_dir.cri.rmdir()
    return nodes


def _remove_oci_nodes(data_dir: DataDir) -> list[Path]:
    nodes = [lock.parent for lock in data_dir.real_nodes.glob(f"*/{LOCK}")]
    for node in nodes:
        from kubette.node.oci.remains import end_node

        end_node(node)
    for node in nodes:
        _remove(node)
    return nodes


def _remade_on_demand(data_dir: DataDir) -> Iterator[Path]:
    if (data_dir.images / "catalog.json").exists():
        yield from data_dir.images.glob("layers/*")
        yield data_dir.images / "holders"  # Of containers that are now gone.
    yield from data_dir.images.glob("staging/tmp*")


def _data(data_dir: DataDir) -> Iterator[Path]:
    yield from data_dir.claims.glob("pvc-*")
    if (data_dir.images / "catalog.json").exists():
        yield from (data_dir.images / name for name in ("blobs", "layers", "staging", "catalog.json"))
    yield from data_dir.database_files()
    yield from (data_dir.path / name for name in (*_DATA, "pki"))


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        unmount_below(path)
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)
