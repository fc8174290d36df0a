"""A cache that is bounded by the size of what it holds."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class SizedCache(Generic[T]):
    """Drops the least recently used entries first."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def __getitem__(self, key: Hashable) -> T:
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def add(self, key: Hashable, value: T, size: int) -> T:
        self._entries[key] = (value, size)
        self._room -= size
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][1]
        return value
