"""What a target is."""

import contextlib
import importlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

_HOMES = {
    "texts": "labels fields quantity times cron jsonpath cel yaml json",
    "wire": "protobuf grpc spdy",
    "objects": "json_patch merge_patch strategic_patch apply snapshot",
    "server": "writes",
    "images": "layers layer_bytes archive",
}
NAMES = {name: home for home, names in _HOMES.items() for name in names.split()}


class Target(NamedTuple):
    check: Callable[..., bool]
    """Takes the input, and tells whether the parser accepted it. Whatever it raises is a finding."""
    seeds: Callable[[], Iterable[bytes]]
    """Inputs that are accepted, nearly all."""
    is_json: bool
    setting: Callable[[], contextlib.AbstractContextManager]
    """Gives the check's further arguments."""


def target(*seeds, is_json=False, setting=lambda: contextlib.nullcontext(())):
    """A seed is text, bytes, or a function that makes several."""

    def all_seeds():
        for seed in seeds:
            yield from seed() if callable(seed) else [seed.encode() if isinstance(seed, str) else seed]

    return lambda check: Target(check, all_seeds, is_json, setting)


def load(name):
    return getattr(importlib.import_module(f"tests.fuzz.{NAMES[name]}"), name)


def text_of(data):
    return data.decode(errors="replace")
