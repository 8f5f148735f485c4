"""The labels with which a namespace chooses its standards."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from kubette.api.fields import FieldError

PREFIX = "pod-security.kubernetes.io/"
LEVELS = ("privileged", "baseline", "restricted")

_LATEST = 10**9


class Standard(NamedTuple):
    level: str = "privileged"
    minor: int = _LATEST
    """The release whose definition of the level counts, as 25 for v1.25."""

    @property
    def strictness(self) -> int:
        return LEVELS.index(self.level)

    def __str__(self) -> str:
        return f"{self.level}:{'latest' if self.minor == _LATEST else f'v1.{self.minor}'}"


class Policy(NamedTuple):
    enforce: Standard
    audit: Standard
    warn: Standard
    errors: list[FieldError]


_UNLABELLED = Policy(Standard(), Standard(), Standard(), [])


def policy_of(labels: Mapping[str, str]) -> Policy:
    if not any(name.startswith(PREFIX) for name in labels):
        return _UNLABELLED
    errors = []

    def fault(name: str, detail: str) -> None:
        errors.append(
            FieldError("FieldValueInvalid", f"metadata.labels[{PREFIX}{name}]", detail, labels[PREFIX + name])
        )

    def standard(mode: str, unset: Standard) -> Standard:
        level, version = labels.get(PREFIX + mode, unset.level), labels.get(f"{PREFIX}{mode}-version")
        if level not in LEVELS:
            fault(mode, f"must be one of {', '.join(LEVELS)}")
            # What cannot be read must not let anything in.
            level = "restricted" if mode == "enforce" else "privileged"
        if version is None:
            return Standard(level, unset.minor)
        if release := re.fullmatch(r"v1\.(0|[1-9][0-9]{0,7})", version):
            return Standard(level, int(release[1]))
        if version != "latest":
            fault(f"{mode}-version", 'must be "latest" or "v1.x"')
        return Standard(level)

    enforce, audit = standard("enforce", Standard()), standard("audit", Standard())
    # Unless it is told otherwise, a namespace warns of the workloads whose pods it will refuse.
    follows = f"{PREFIX}warn" not in labels and labels.get(f"{PREFIX}enforce") in LEVELS[1:]
    return Policy(enforce, audit, standard("warn", enforce if follows else Standard()), errors)
