"""The data of Python values, and the operations on it that are safe to carry out on hostile input."""

import ast
import itertools
import math
import operator
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from rules.core.place import Place
from rules.core.values import HOLE, Value, merged

MAX_ITEMS = 20_000
_MAX_BITS = 256


class UnknownError(Exception):
    """The value cannot be known. It never leaves the evaluator."""


class Opaque(Struct, frozen=True):
    """An item of a container whose value is unknown, such as `torch.float16` in a list of parameters."""

    text: str
    """Its qualified name if it has one, or else its source."""


class Gap(Struct, frozen=True):
    """Stands in a list for any number of unknown items, and as a dictionary's key for any number of unknown keys."""


class _List(list[Any]):
    origins: list[tuple[Place, ...]]


class _Tuple(tuple[Any, ...]):
    origins: list[tuple[Place, ...]]


def sequence(items: Iterable[Value[Any]], *, as_tuple: bool = False) -> list[Any] | tuple[Any, ...]:
    """A list or tuple that remembers the lines of each item."""
    values = list(itertools.islice(items, MAX_ITEMS + 1))
    if len(values) > MAX_ITEMS:
        raise UnknownError
    made = _Tuple(value.data for value in values) if as_tuple else _List(value.data for value in values)
    made.origins = [value.origins for value in values]
    return made


def items_of(value: Value[Any] | None) -> list[Value[Any]] | None:
    """What a loop over the value would see, each item with its own lines. It may hold `Opaque` and `Gap`."""
    if value is None or not isinstance(value.data, list | tuple | range | dict):
        return None
    if isinstance(value.data, range) and value.data[MAX_ITEMS:]:
        return None
    origins = getattr(value.data, "origins", itertools.repeat(value.origins))
    return [Value(item, places) for item, places in zip(value.data, origins, strict=False)]


def is_known(data: object) -> bool:
    """Whether no part of the data is unknown."""
    pending, seen = [data], 0
    while pending:
        part = pending.pop()
        seen += 1
        if isinstance(part, Opaque | Gap) or (isinstance(part, str) and HOLE in part) or seen > MAX_ITEMS:
            return False
        if isinstance(part, list | tuple | dict):
            pending += [*part, *part.values()] if isinstance(part, dict) else part
    return True


def is_whole(data: object) -> bool:
    """Whether a container's length is known."""
    return not isinstance(data, list | tuple | dict) or not any(isinstance(item, Gap) for item in data)


def known(data: Any) -> Any:
    if not is_known(data):
        raise UnknownError
    return data


def whole_items(value: Value[Any]) -> list[Value[Any]]:
    items = items_of(value)
    if items is None or not is_whole(value.data):
        raise UnknownError
    return items


def truth(data: object) -> bool:
    if isinstance(data, Opaque) or not is_whole(data) or (isinstance(data, str) and set(data) == {HOLE}):
        raise UnknownError
    return bool(data)


def as_text(data: object) -> str:
    return data if isinstance(data, str) else str(data) if is_known(data) else HOLE


_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: lambda left, right: type(left) is type(right) and left == right,
    ast.IsNot: lambda left, right: type(left) is not type(right) or left != right,
    ast.In: lambda left, right: not (isinstance(right, range) and type(left) is not int) and left in right,
    ast.NotIn: lambda left, right: (isinstance(right, range) and type(left) is not int) or left not in right,
}


def combine(op: ast.operator, left: Value[Any], right: Value[Any]) -> Value[Any]:
    return Value(_combined(op, left, right), merged(left.origins, right.origins))


def _combined(op: ast.operator, left: Value[Any], right: Value[Any]) -> Any:
    a, b = left.data, right.data
    if isinstance(a, int | float) and isinstance(b, int | float) and type(op) in _ARITHMETIC:
        if isinstance(op, ast.Pow | ast.LShift) and abs(b) > _MAX_BITS:
            raise UnknownError
        result = _ARITHMETIC[type(op)](a, b)
        if isinstance(result, complex) or (isinstance(result, int) and result.bit_length() > _MAX_BITS):
            raise UnknownError
        return result
    if isinstance(op, ast.Add) and (isinstance(a, list | tuple) or isinstance(b, list | tuple)):
        return sequence([*spread(left), *spread(right)], as_tuple=isinstance(a, tuple))
    if isinstance(op, ast.Mult) and isinstance(a, list | tuple) and isinstance(b, int) and len(a) * b <= MAX_ITEMS:
        return sequence(whole_items(left) * b, as_tuple=isinstance(a, tuple))
    if isinstance(op, ast.BitOr) and isinstance(a, dict) and isinstance(b, dict):
        return a | b
    return _combined_text(op, a, b)


def _combined_text(op: ast.operator, a: object, b: object) -> str:
    if not isinstance(a, str) and not isinstance(b, str):
        raise UnknownError
    if isinstance(op, ast.Add):
        return bounded(as_text(a) + as_text(b))
    if isinstance(op, ast.Div):  # paths are kept as text
        return bounded(posixpath.join(as_text(a), as_text(b)))
    if isinstance(op, ast.Mod) and isinstance(a, str):
        return filled(a, r"%[-0-9.]*[sdif]", list(b) if isinstance(b, tuple) else [b])
    raise UnknownError


def filled(template: str, slot: str, arguments: list[Any]) -> str:
    """A format string with its slots filled in order. Widths are ignored, since a huge one would be costly."""
    given = iter(arguments)
    return bounded(re.sub(slot, lambda _: as_text(next(given, HOLE)), template))


def bounded(text: str) -> str:
    if len(text) > MAX_ITEMS:
        raise UnknownError
    return text


def spread(value: Value[Any]) -> list[Value[Any]]:
    """The items that `*value` adds to a list."""
    items = items_of(value)
    return [Value(Gap(), value.origins)] if items is None else items


def _chained(values: Iterable[Value[Any]]) -> Iterable[Value[Any]]:
    return (item for value in values for item in spread(value))


def _product(*axes: Value[Any]) -> Any:
    lists = [whole_items(axis) for axis in axes]
    if math.prod(map(len, lists)) > MAX_ITEMS:
        raise UnknownError
    return sequence(_row(row) for row in itertools.product(*lists))


def _row(items: Iterable[Value[Any]]) -> Value[Any]:
    cells = list(items)
    return Value(sequence(cells, as_tuple=True), merged(*(cell.origins for cell in cells)))


def _length(value: Value[Any]) -> int:
    if not is_whole(value.data) or (isinstance(value.data, str) and HOLE in value.data):
        raise UnknownError
    return len(value.data)


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(known(value.data) for value in values))


def _reducing(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(*values: Value[Any]) -> Any:
        items = [known(item.data) for item in (whole_items(values[0]) if len(values) == 1 else values)]
        return function(items)

    return reduce


def _textual(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(as_text(value.data) for value in values))


def _path(*parts: str) -> str:
    return bounded(posixpath.join(*parts))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: _plain(function) for function in (int, float, abs, range)},
    **{function.__name__: _reducing(function) for function in (min, max, sum, any, all, sorted)},
    **{f"math.{function.__name__}": _plain(function) for function in (math.ceil, math.floor, math.sqrt, math.log2)},
    **dict.fromkeys(("str", "os.fspath", "shlex.quote", "os.path.expanduser"), _textual(str)),
    **dict.fromkeys(("os.path.abspath", "os.path.realpath", "os.path.normpath"), _textual(posixpath.normpath)),
    **dict.fromkeys(("os.path.join", "pathlib.Path", "pathlib.PurePath"), _textual(_path)),
    "os.path.dirname": _textual(posixpath.dirname),
    "os.path.basename": _textual(posixpath.basename),
    "shlex.split": _textual(shlex.split),
    "shlex.join": lambda words: " ".join(as_text(word.data) for word in spread(words)),
    "math.prod": _reducing(lambda items: math.prod(map(float, items))),
    "round": lambda number: round(known(number.data)),
    "bool": lambda value: truth(value.data),
    "len": _length,
    "list": lambda *given: sequence(_chained(given)),
    "tuple": lambda *given: sequence(_chained(given), as_tuple=True),
    "set": lambda *given: sequence({known(item.data): item for item in _chained(given)}.values()),
    "reversed": lambda value: sequence(reversed(whole_items(value))),
    "enumerate": lambda value: sequence(_row((Value(n), item)) for n, item in enumerate(whole_items(value))),
    "zip": lambda *values: sequence(map(_row, zip(*map(whole_items, values), strict=False))),
    "itertools.chain": lambda *values: sequence(_chained(values)),
    "itertools.product": _product,
}
"""Library functions by qualified name, each taking `Value`s and giving data."""


def call_method(target: Value[Any], name: str, arguments: list[Value[Any]]) -> Any:
    data, given = target.data, [value.data for value in arguments]
    if isinstance(data, str):
        return _text_method(data, name, given)
    if name == "copy" and isinstance(data, list | dict):
        return data
    if not isinstance(data, dict) or not is_whole(data):
        raise UnknownError
    if name == "get":
        return data.get(known(given[0]), *given[1:])
    if name in ("keys", "values", "items"):
        return list(getattr(data, name)())
    raise UnknownError


def _text_method(text: str, name: str, given: list[Any]) -> Any:
    if name in ("resolve", "absolute", "expanduser", "as_posix"):
        return posixpath.normpath(text)
    if name in ("with_name", "joinpath"):
        return _path(posixpath.dirname(text) if name == "with_name" else text, *map(as_text, given))
    if name == "with_suffix":
        return posixpath.splitext(text)[0] + as_text(given[0])
    if name == "join" and len(text) < 100:
        return bounded(text.join(as_text(item.data) for item in spread(Value(given[0]))))
    if name == "format":
        return filled(text, r"\{[^{}]*\}", given if re.search(r"\{[:}]", text) else [])
    if name in ("split", "strip", "lstrip", "rstrip", "lower", "upper", "splitlines", "removeprefix", "removesuffix"):
        return getattr(text, name)(*known(given))
    if name in ("startswith", "endswith", "isdigit"):
        return getattr(known(text), name)(*known(given))
    if name == "replace" and len(known(given)[1]) < 100:
        return bounded(text.replace(*given))
    raise UnknownError


def path_attribute(text: str, name: str) -> Any:
    folder, base = posixpath.split(text.rstrip("/"))
    if name == "parents":
        parts = folder.split("/")
        return ["/".join(parts[:length]) for length in range(len(parts), 1, -1)]
    stem, suffix = posixpath.splitext(base)
    return {"parent": folder or (HOLE if HOLE in text else "."), "name": base, "stem": stem, "suffix": suffix}[name]
