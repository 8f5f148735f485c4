"""`kubette image`."""

import argparse
import asyncio

from kubette.cluster.data_dir import DataDir


def load_image(options: argparse.Namespace) -> None:
    from kubette.node.images import ImageStore

    data_dir = DataDir(options.data_dir)
    data_dir.prepare()
    for name in asyncio.run(ImageStore(data_dir.images).load_archive(options.file)):
        print(f"Loaded {name}")
