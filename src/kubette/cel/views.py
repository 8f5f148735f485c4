"""JSON seen through a type. Parts are converted as they are read, and nothing is copied."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from kubette.cel import times
from kubette.cel.errors import EvaluationError
from kubette.cel.types import BYTES, DOUBLE, DURATION, INT, OPTIONAL, TIMESTAMP, Type
from kubette.cel.values import NOTHING, Maybe, kind_of


class _View:
    __slots__ = ("_parsed", "raw", "type")

    def __init__(self, seen_as: Type, raw: Any) -> None:
        self.type = seen_as
        self.raw = raw
        self._parsed: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.raw)

    def _part(self, key: Any, seen_as: Type) -> Any:
        # A read costs one unit, so a loop must not decode the same long string again and again.
        if key not in self._parsed:
            self._parsed[key] = view(seen_as, self.raw[key])
        return self._parsed[key]


class ListView(_View, Sequence[Any]):
    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        return self._part(index, self.type.item)

    def __iter__(self) -> Iterator[Any]:
        item = self.type.item
        return (self._part(index, item) for index in range(len(self.raw)))


class MapView(_View, Mapping[Any, Any]):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return self._part(key, self.type.item)

    def __iter__(self) -> Iterator[Any]:
        yield from self.raw


class ObjectView(_View, Mapping[str, Any]):
    """Has only the declared fields, and takes a null one for absent."""

    __slots__ = ()

    def __getitem__(self, name: str) -> Any:
        key = self.type.json_keys.get(name, name)
        if not self.type.fields or self.raw.get(key) is None:
            raise KeyError(name)
        return self._part(key, self.type.fields[name])

    def __iter__(self) -> Iterator[str]:
        yield from self.raw

    def by_json_key(self) -> dict[str, Any]:
        """Every property, with those that expressions cannot name left as they are."""
        names = {key: name for name, key in self.type.json_keys.items()}
        fields = self.type.fields or {}
        return {
            key: self._part(key, fields[name]) if (name := names.get(key, key)) in fields else value
            for key, value in self.raw.items()
        }


def _parse_date_or_time(text: str) -> Any:
    if len(text) == len("2006-01-02"):
        text += "T00:00:00"
    return times.parse_timestamp(text.upper() if text[-1:] in "Zz" or text[-6:-5] in "+-" else text.upper() + "Z")


_PARSERS: Mapping[str, tuple[str, Callable[[str], Any]]] = {
    BYTES.name: ("byte", lambda text: base64.b64decode(text, "-_", validate=True)),
    DURATION.name: ("duration", times.parse_schema_duration),
    TIMESTAMP.name: ("date-time", _parse_date_or_time),
}
_UNCHANGED = frozenset({"string", "bool", "dyn"})


def view(seen_as: Type, value: Any) -> Any:
    """The value that expressions see. One that does not fit its type stays as it is, and fails where it is used."""
    name, cls = seen_as.name, type(value)
    if name in _UNCHANGED:
        return value
    if name == OPTIONAL and cls is not Maybe:
        return NOTHING if value is None else Maybe(view(seen_as.item, value))
    if cls is dict and seen_as.fields is not None:
        return ObjectView(seen_as, value)
    if cls is dict and name == "map":
        return value if seen_as.item.name in _UNCHANGED else MapView(seen_as, value)
    if cls is list and name == "list":
        return value if seen_as.item.name in _UNCHANGED and seen_as.list_keys is None else ListView(seen_as, value)
    if cls is int and name == DOUBLE.name and value.bit_length() < 1024:
        return float(value)
    if cls is float and name == INT.name and value.is_integer():
        return int(value)
    if cls is str and name in _PARSERS:
        written_as, parse = _PARSERS[name]
        try:
            return parse(value)
        except ValueError as error:
            raise EvaluationError(f"Invalid {written_as} formatted string {value[:100]}: {error}") from None
    return value


def type_name(value: Any) -> str:
    return value.type.name if type(value) is ObjectView else kind_of(value)
