"""`kubette down`."""

import argparse
import time

from kubette.base.errors import UserError
from kubette.cli.stopping import request_stop
from kubette.cluster.data_dir import DataDir

_PATIENCE_SECONDS = 120


def _stop_after_crash(data_dir: DataDir) -> bool:
    import asyncio

    from kubette.cluster.runtimes import stop_abandoned_nodes

    with data_dir.claimed(findable=False):
        return asyncio.run(stop_abandoned_nodes(data_dir))


def down(options: argparse.Namespace) -> None:
    data_dir = DataDir(options.data_dir)
    if (pid := data_dir.claimant()) is None:
        crashed = (data_dir.real_nodes.exists() or data_dir.cri.exists()) and _stop_after_crash(data_dir)
        print(f"{'Stopped the nodes that a crash left' if crashed else 'No cluster is running'} in {data_dir.path}")
        return
    request_stop(pid)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while data_dir.claimant() == pid:
        if time.monotonic() > deadline:
            raise UserError(f"process {pid} has not stopped after {_PATIENCE_SECONDS} s: see {data_dir.log}")
        time.sleep(0.01)
    print(f"Stopped. The cluster's state is kept in {data_dir.path}")
