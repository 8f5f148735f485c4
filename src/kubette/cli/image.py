"""`kubette image`."""

import argparse
import asyncio
import re
import signal
import sys

from kubette.base.clock import RealClock
from kubette.base.errors import UserError
from kubette.cli.output import in_units, print_aligned
from kubette.cli.progress import Bars
from kubette.cluster.data_dir import DataDir
from kubette.node.images import Image, ImageStore, parse_reference
from kubette.node.images.access import Access, RegistryOptions


def _store(options: argparse.Namespace, access: Access | None = None, *, create: bool = False) -> ImageStore:
    data_dir = DataDir(options.data_dir)
    if create or data_dir.path.exists():
        data_dir.prepare()
    return ImageStore(data_dir.images, access)


def _short_id(image: Image) -> str:
    return image.id.partition(":")[2][:12]


def load(options: argparse.Namespace) -> None:
    for name in asyncio.run(_store(options, create=True).load_archive(options.file)):
        print(f"Loaded {name}")


def show(options: argparse.Namespace) -> None:
    store = _store(options)
    in_use = store.in_use()
    rows = sorted(
        (name, _short_id(i), in_units(i.size), "pulled" if i.pulled else "loaded", "yes" if i.id in in_use else "no")
        for i in store.list()
        for name in i.names or i.repo_digests or ["<none>"]
    )
    print_aligned([("NAME", "ID", "SIZE", "ORIGIN", "IN USE"), *rows])


def pull(options: argparse.Namespace) -> None:
    names = [str(parse_reference(name)) for name in options.images]
    store = _store(
        options, RegistryOptions.of(options).access(DataDir(options.data_dir).hosts, RealClock()), create=True
    )

    async def pull_all() -> None:
        for name in names:
            image = await store.pull(name, progress=Bars(sys.stderr).show)
            print(f"Pulled {name} ({_short_id(image)}, {in_units(image.size)})", flush=True)

    # To be ended is to be interrupted, which cleans up. A shell starts background jobs with interrupts ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    asyncio.run(pull_all())


def remove(options: argparse.Namespace) -> None:
    """An image that has other tags only loses the one that is named."""
    store = _store(options)
    for name, image in [_named(store, text) for text in options.images]:
        if name in (names := (store.find(image.id) or image).names) and len(names) > 1:
            asyncio.run(store.untag(name))
            print(f"Untagged {name}")
        else:
            asyncio.run(store.remove(image))
            print(f"Removed {name}")


def _named(store: ImageStore, text: str) -> tuple[str, Image]:
    """By a name, or else by the start of an ID."""
    start = re.fullmatch("(?:sha256:)?([0-9a-f]{4,64})", text)
    if not (start and len(start[1]) == 64) and (image := store.find(text)):
        return str(parse_reference(text)), image
    matches = [image for image in store.list() if start and image.id.startswith(f"sha256:{start[1]}")]
    if len(matches) > 1:
        raise UserError(f'the IDs of {len(matches)} images begin with "{text}": give more of it')
    if not matches:
        raise UserError(f'there is no image "{text}"')
    return matches[0].id, matches[0]
