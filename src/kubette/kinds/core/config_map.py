"""ConfigMap, and the rules that Secret shares with it."""

import base64

from kubette.api.checks import Rule, fields
from kubette.api.fields import Field
from kubette.api.ids import CONFIG_MAPS
from kubette.api.names import config_key
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import Resource, Strategy

MOST_DATA_BYTES = 2**20


def file_keys(data: Field) -> None:
    for key, entry in data.entries():
        for problem in config_key(key):
            entry.holding(key).invalid(problem)


def frozen_when_immutable(*names: str) -> Rule:
    def check(obj: Field) -> None:
        if obj["immutable"].old:
            for name in ("immutable", *names):
                if obj[name].changed:
                    obj[name].forbidden("field is immutable when `immutable` is set")

    return check


def _data_fits(config_map: Field) -> None:
    text, binary = config_map["data"].value or {}, config_map["binaryData"].value or {}
    for key, entry in config_map["data"].entries():
        if key in binary:
            entry.holding(key).invalid("duplicate of key present in binaryData")
    size = sum(len(value.encode()) for value in text.values())
    if size + sum(len(base64.b64decode(value or "")) for value in binary.values()) > MOST_DATA_BYTES:
        # The limit is on the whole object, whose path upstream spells like this.
        config_map["[]"].too_long(MOST_DATA_BYTES)


_VALID = fields(_data_fits, frozen_when_immutable("data", "binaryData"), data=file_keys, binaryData=file_keys)

RESOURCE = Resource(
    CONFIG_MAPS,
    "ConfigMap",
    Strategy(validate=_VALID),
    short_names=("cm",),
    columns=(NAME, column("Data", lambda obj: len(obj.get("data", ())) + len(obj.get("binaryData", ()))), AGE),
)
