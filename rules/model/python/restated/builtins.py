from collections.abc import Iterator
from typing import Any

from rules.model.python.restated.natives import (
    _bind,
    _has_variable,
    _lines,
    _names,
    _not_implemented,
    _read,
    _unknown,
    _variable,
    _write,
)

NotImplemented = _not_implemented()
Ellipsis = ...


def enumerate(iterable: Any, start: int = 0) -> Iterator[Any]:
    for item in iterable:
        yield start, item
        start += 1


def map(function: Any, *iterables: Any) -> Iterator[Any]:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return (function(*row) for row in zip(*iterables, strict=False))


def filter(function: Any, iterable: Any) -> Iterator[Any]:
    return (item for item in iterable if (item if function is None else function(item)))


def exit(code: Any = None) -> None:
    raise SystemExit(code)


quit = exit


class _File:
    _never_swallows_ = True

    def __init__(self, name: Any, is_binary: bool = False) -> None:
        self.name = name
        self._is_binary = is_binary
        self._left: Any = None

    def __enter__(self) -> "_File":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def _content(self) -> Any:
        return _read(self.name)

    def __iter__(self) -> Any:
        if self._left is None:
            lines = _lines(self._content())
            self._left = iter([line.encode() for line in lines] if self._is_binary else lines)
        return self._left

    def __next__(self) -> Any:
        return next(self.__iter__())

    def read(self) -> Any:
        if self._left is not None:
            return (b"" if self._is_binary else "").join(self._left)
        self._left = iter(())
        return self._content().encode() if self._is_binary else self._content()

    def readline(self) -> Any:
        return next(self.__iter__(), b"" if self._is_binary else "")

    def readlines(self) -> list[Any]:
        return list(self.__iter__())

    def write(self, text: Any) -> None:
        _write(self.name, text.decode() if self._is_binary else text, True)

    def writelines(self, lines: Any) -> None:
        for line in lines:
            self.write(line)

    def seek(self, position: int) -> None:
        self._left = None if position == 0 else iter(_unknown("the position in the file is not modelled"))

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def reconfigure(self, **options: Any) -> None:
        pass


def open(file: Any, mode: str = "r", *rest: Any, **options: Any) -> _File:
    if "w" in mode or "x" in mode:
        _write(file, "", False)
    return _File(file, "b" in mode)


class _Variables:
    """What `vars` and `__dict__` give."""

    def __init__(self, holder: Any) -> None:
        self._holder = holder

    def __getitem__(self, name: str) -> Any:
        return _variable(self._holder, name)

    def __setitem__(self, name: str, value: Any) -> None:
        _bind(self._holder, name, value)

    def __contains__(self, name: str) -> Any:
        return _has_variable(self._holder, name)

    def __iter__(self) -> Any:
        return _names(self._holder)

    def keys(self) -> Any:
        return _names(self._holder)

    def values(self) -> list[Any]:
        return [self[name] for name in self]

    def items(self) -> list[Any]:
        return [(name, self[name]) for name in self]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default

    def copy(self) -> dict[str, Any]:
        return dict(self.items())

    def update(self, *mappings: Any, **named: Any) -> None:
        for name, value in dict(*mappings, **named).items():
            self[name] = value


def dir(thing: Any) -> list[str]:
    owners = thing.__mro__ if isinstance(thing, type) else [thing, *getattr(type(thing), "__mro__", ())]
    return sorted({name for owner in owners for name in _names(owner)})
