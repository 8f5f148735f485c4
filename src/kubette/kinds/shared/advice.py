"""Warnings that pods share with other kinds."""

from collections.abc import Iterator

from kubette.api.fields import Field, quote
from kubette.api.quantity import parse_quantity
from kubette.kinds.shared.node_labels import DEPRECATED_NODE_LABELS

OLD_VOLUMES = {
    "photonPersistentDisk": "deprecated in v1.11, non-functional in v1.16+",
    "gitRepo": "deprecated in v1.11, and disabled by default in v1.33+",
    "scaleIO": "deprecated in v1.16, non-functional in v1.22+",
    "flocker": "deprecated in v1.22, non-functional in v1.25+",
    "storageos": "deprecated in v1.22, non-functional in v1.25+",
    "quobyte": "deprecated in v1.22, non-functional in v1.25+",
    "glusterfs": "deprecated in v1.25, non-functional in v1.26+",
    "cephfs": "deprecated in v1.28, non-functional in v1.31+",
    "rbd": "deprecated in v1.28, non-functional in v1.31+",
}


def old_node_label(key: Field) -> Iterator[str]:
    if key.value in DEPRECATED_NODE_LABELS:
        yield f"{key.path}: {key.value} is {DEPRECATED_NODE_LABELS[key.value]}"


def fractional_bytes(resources: Field, *names: str) -> Iterator[str]:
    for side in ("limits", "requests"):
        for name, amount in resources[side].entries():
            if name in names and parse_quantity(amount.value).millis % 1000:
                yield f"{amount.path}: fractional byte value {quote(amount.value)} is invalid, must be an integer"
