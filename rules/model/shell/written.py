"""The names of the files that a shell has written on any path, kept so that a long script costs no more for each."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from rules.core.values import HOLE
from rules.model.shell import streams
from rules.model.shell.state import FILE
from rules.model.shell.variables import Variable
from rules.model.world.texts import Lines


class WrittenFiles:
    """Each name is a key of the shell's variables."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, None] = {}
        self._partly_known: set[str] = set()
        self._folders: set[str] = set()
        self._last: tuple[list[Variable | None], dict[str, Lines]] = [], {}
        for name in names:
            self.add(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def add(self, name: str) -> None:
        self._names[name] = None
        self._partly_known.update([name] * (HOLE in name))
        self._folders.update(name[:at] for at, letter in enumerate(name) if letter == "/")

    def like(self, name: str) -> list[str]:
        """As `logs/rank_$i.log` may be `logs/rank_0.log`, one of `logs/*.log`, or a part of `logs`."""
        is_one = not (HOLE in name or "*" in name or name.rstrip("/") in self._folders)
        return sorted(other for other in (self._partly_known if is_one else self) if _may_be_same_file(other, name))

    def contents(self, variables: Mapping[str, Variable]) -> dict[str, Lines]:
        """Mostly they are what they were at the last launch, and one more."""
        names, (before, known) = list(self._names), self._last
        now = list(map(variables.get, names))
        start, found = (len(before), dict(known)) if now[: len(before)] == before else (0, {})
        for name, file in zip(names[start:], now[start:], strict=True):
            if file is not None:
                found[name.removeprefix(FILE)] = streams.said(tuple(file.items.values()))
        self._last = now, found
        return found


@lru_cache(maxsize=4096)
def _may_be_same_file(first: str, second: str) -> bool:
    if first.startswith(f"{second.rstrip('/')}/"):
        return True
    (start, end), (other_start, other_end) = _known_ends(first), _known_ends(second)
    return (
        (HOLE in first + second or "*" in second)
        and bool(end and other_end)
        and (start.startswith(other_start) or other_start.startswith(start))
        and (end.endswith(other_end) or other_end.endswith(end))
    )


@lru_cache(maxsize=4096)
def _known_ends(name: str) -> tuple[str, str]:
    pieces = re.split(f"[{HOLE}*]", name)
    return pieces[0], pieces[-1]
