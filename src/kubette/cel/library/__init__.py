"""Every function and operator that expressions can call."""

import functools
from collections.abc import Mapping

from kubette.cel import types
from kubette.cel.library import (
    authorizer,
    conversions,
    formats,
    formatting,
    lists,
    network,
    operators,
    optionals,
    quantities,
    regex,
    semver,
    strings,
    time,
    urls,
)
from kubette.cel.overloads import Overload
from kubette.cel.values import QUANTITY

#: The types that an expression can name, as in `type(x) == string`.
TYPES: Mapping[str, types.Type] = {
    named.name: named
    for named in (
        *(types.BOOL, types.BYTES, types.DOUBLE, types.INT, types.NULL, types.STRING, types.UINT),
        *(types.DURATION, types.TIMESTAMP, types.Type("type"), types.optional_of(types.DYN)),
        *(types.list_of(types.DYN), types.map_of(types.DYN, types.DYN)),
        *(network.IP, network.CIDR, QUANTITY, semver.SEMVER),
    )
}


@functools.cache
def functions() -> Mapping[str, list[Overload]]:
    standard = (operators, conversions, time, strings, formatting, lists, optionals, regex)
    kubernetes = (authorizer, formats, network, quantities, semver, urls)
    by_name: dict[str, list[Overload]] = {}
    for library in (*standard, *kubernetes):
        for overload in library.overloads():
            by_name.setdefault(overload.name, []).append(overload)
    return by_name
