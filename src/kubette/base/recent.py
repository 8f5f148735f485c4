"""A bounded table."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import TypeVar

_K = TypeVar("_K", bound=Hashable)
_V = TypeVar("_V")


class Recent(OrderedDict[_K, _V]):
    """Holds the entries that were last used."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most

    def use(self, key: _K) -> _V | None:
        if (value := self.get(key)) is not None:
            self.move_to_end(key)
        return value

    def keep(self, key: _K, value: _V) -> tuple[_K, _V] | None:
        """Returns the entry that had to go for it."""
        self[key] = value
        return self.popitem(last=False) if len(self) > self._most else None
