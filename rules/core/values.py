"""Abstract values: known ones remember the lines that they came from, and an unknown one is None."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Generic, TypeVar

from msgspec import Struct

from rules.core.place import Place

T_co = TypeVar("T_co", covariant=True)

HOLE = "\ue000"
"""Stands for an unknown stretch in a string that is known in part, such as `$BUILD/bin/reduce`."""

ROOT = "/\ue001"
"""The absolute path of the repository's root, which `__file__`, `$0` and `$GITHUB_WORKSPACE` start with."""

_MAX_ORIGINS = 64
_LINES = attrgetter("path", "line", "end_line")
"""What makes places equal, at a fraction of the cost of hashing them."""


class Value(Struct, Generic[T_co], frozen=True):
    data: T_co
    origins: tuple[Place, ...] = ()
    """The literal's own line first, then the lines that it passed through."""


def merged(*groups: Iterable[Place]) -> tuple[Place, ...]:
    """The origins of a value that was computed from others."""
    given = [group for group in groups if group]
    if not given:
        return ()
    if isinstance(first := given[0], tuple) and (len(first) == _MAX_ORIGINS or len(first) == len(given) == 1):
        return first
    places: dict[object, Place] = {}
    last = None
    for group in given:
        for place in () if group is last else group:  # the items of one list mostly share theirs
            places.setdefault(_LINES(place), place)
        if len(places) >= _MAX_ORIGINS:
            break
        last = group
    return tuple(places.values())[:_MAX_ORIGINS]
