"""Lets a supervisor outside the engine learn which file killed an analysis, and run it again without that file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rules.core.errors import UnreadableError

_watchers: list[tuple[Callable[[str], None], Mapping[str, str]]] = []


@contextmanager
def watching(on_read: Callable[[str], None], refused: Mapping[str, str]) -> Iterator[None]:
    """`on_read` hears of each file before it is read. Those in `refused` are unreadable, for the reason given."""
    _watchers.append((on_read, refused))
    try:
        yield
    finally:
        _watchers.pop()


def before_reading(path: str) -> None:
    for on_read, refused in _watchers:
        if path in refused:
            raise UnreadableError(refused[path])
        on_read(path)


def before_playing() -> None:
    """A play is bounded by its steps, so its time is not held against the file that was read last."""
    for on_read, _ in _watchers:
        on_read("")
