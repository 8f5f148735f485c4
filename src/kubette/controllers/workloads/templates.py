"""Names for versions of a pod template, and amounts of pods."""

import zlib

import msgspec

from kubette.api.objects import Object, name_of, uid_of

_DIGITS = str.maketrans("0123456789", "456789bcdf")


def template_hash(template: Object, collisions: int) -> str:
    """It is part of stored names: another function here would not restart pods, but would rename later revisions."""
    return str(zlib.crc32(msgspec.json.encode([template, collisions], order="sorted"))).translate(_DIGITS)


def version_of(workload: Object) -> tuple[str, int]:
    """Changes whenever its spec does."""
    return uid_of(workload), workload["metadata"]["generation"]


def hashed_name(owner: Object, digest: str) -> str:
    return f"{name_of(owner)[: 252 - len(digest)].rstrip('.')}-{digest}"


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """A number of pods that is given as a count or as a percentage of `total`."""
    if isinstance(amount, int):
        return amount
    return (int(amount.removesuffix("%")) * total + 99 * round_up) // 100
