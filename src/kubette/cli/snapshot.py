"""`kubette snapshot`."""

import argparse
import asyncio

from kubette.cli.settings import store_settings
from kubette.cluster.backups import restore_cluster, save_cluster
from kubette.cluster.settings import Settings


def _settings(options: argparse.Namespace) -> Settings:
    return Settings(data_dir=options.data_dir, **store_settings(options))


def save(options: argparse.Namespace) -> None:
    print(f"Saved the objects of {asyncio.run(save_cluster(_settings(options), options.file))} to {options.file}")


def restore(options: argparse.Namespace) -> None:
    print(f"Restored {options.file} to {asyncio.run(restore_cluster(_settings(options), options.file))}")
