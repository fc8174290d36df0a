"""Values as text: `str`, `repr`, format specifications, `%` and `str.format`."""

import re
import string
from collections.abc import Sequence
from typing import Any

from rules.core.values import HOLE
from rules.model.python.containers import Items, Table
from rules.model.python.objects import Arguments, Instance, unwrapped
from rules.model.python.plain import NotKnownError, bounded, plain, refuse_large, rethrow, too_large
from rules.model.python.values import SCALARS, Either, Unknown, Val, derived, is_partial, resolved, unknown_from
from rules.model.python.walker import MAX_TEXT, Walker

_WIDE = re.compile(r"\d{5}|\*")
_PERCENT_FIELD = re.compile(r"%(?:\(([^()]*)\))?([-+ #0-9.*]*[a-zA-Z%])")
_FIELD_PART = re.compile(r"\.([^.\[]+)|\[([^\]]*)\]")
_MAX_WAYS = 2


def as_str(it: Walker, value: Val) -> Val:
    data = value.data
    if type(data) is str:
        return value
    if type(data) is Either:
        return it.split(value, lambda leaf: as_str(it, leaf))
    if type(data) is Unknown:
        return value if data.kind is str else unknown_from(value, kind=str)
    if type(data) is Instance:
        if method := data.cls.member("__str__"):
            return it.call(method, value).marked(value.marks)
        if data.cls.derives_from(BaseException):
            return _message(it, value)
        if data.payload and type(data.payload.data) in SCALARS:
            return as_str(it, unwrapped(value))
    return as_repr(it, value) if type(data) not in SCALARS else _real_text(it, str, value)


def _message(it: Walker, error: Val) -> Val:
    given = it.attribute(error, "args").data
    if type(given) is not tuple or len(given) > 1 or error.data.cls.derives_from(KeyError):
        return it.unknown("the error's message is not modelled", error, kind=str)
    return as_str(it, given[0]).marked(error.marks) if given else error.reading("")


def as_repr(it: Walker, value: Val) -> Val:
    if type(value.data) is Instance and (method := value.data.cls.member("__repr__")):
        return it.call(method, value)
    if is_partial(value.data):
        return value.reading(f"'{HOLE}'")
    return _real_text(it, repr, value)


def _real_text(it: Walker, function: Any, value: Val) -> Val:
    parts: list[Val] = []
    try:
        real = plain(it, value, parts)
        refuse_large(parts)
        if any(_prints_otherwise(part.data) for part in (value, *parts)):
            raise NotKnownError
        return bounded(it, derived(function(real), parts))
    except (NotKnownError, ValueError):
        return it.unknown("how this value prints is not modelled", value, *parts[-1:], kind=str)


def _prints_otherwise(data: Any) -> bool:
    """A set has no fixed order, and a class may have its own form."""
    if type(data) in (tuple, Items):
        return any(type(item.data) is Instance for item in (data if type(data) is tuple else data.content))
    return type(data) is Instance or (type(data) is Table and data.kind is not dict)


def piece(value: Val) -> str:
    """What is known of a text."""
    data = unwrapped(resolved(value)).data
    return data if type(data) is str else HOLE


def concatenated(it: Walker, parts: Sequence[Val], ways: int = _MAX_WAYS) -> Val:
    """Of parts that are one of two, the first few are followed both ways."""
    it.spend(len(parts) >> 2)
    parts = [resolved(part) for part in parts]
    index = next((index for index, part in enumerate(parts) if type(part.data) is Either), None)
    if index is not None and ways and parts[index].data.size <= 4:
        before, after = parts[:index], parts[index + 1 :]
        return it.split(parts[index], lambda leaf: concatenated(it, [*before, leaf, *after], ways - 1))
    pieces = [piece(part) for part in parts]
    if sum(map(len, pieces)) > MAX_TEXT:
        return too_large(it, *parts)
    return text_value(it, "".join(pieces), parts)


def text_value(it: Walker, text: str, sources: Sequence[Val]) -> Val:
    if HOLE in text and not text.strip(HOLE):
        return unknown_from(*sources, kind=str)
    return bounded(it, derived(text.replace(HOLE * 2, HOLE), sources))


def formatted(it: Walker, value: Val, specification: str, conversion: str | None = None) -> Val:
    if it.onlooker:
        it.onlooker.reads(value)
    if conversion:
        value = as_str(it, value) if conversion == "s" else as_repr(it, value)
    if not specification:
        return as_str(it, value)
    if type(value.data) is Either:
        return it.split(value, lambda leaf: formatted(it, leaf, specification))
    data = unwrapped(value).data
    if type(data) not in SCALARS or is_partial(data) or HOLE in specification or _WIDE.search(specification):
        return it.unknown("the formatted value is not known", value, kind=str)
    try:
        return bounded(it, value.reading(format(data, specification)))
    except (ValueError, TypeError, OverflowError) as error:
        rethrow(it, error, value)


def percent(it: Walker, template: Val, given: Val) -> Val:
    if type(template.data) is not str or (type(given.data) is Unknown and template.data.count("%") > 1):
        return it.unknown("the formatted value is not known", template, given)
    values = list(given.data) if type(given.data) is tuple else [given]
    parts, position = [], 0
    it.spend(len(template.data) >> 6)
    for field in _PERCENT_FIELD.finditer(template.data):
        it.spend()
        parts.append(template.reading(template.data[position : field.start()]))
        position = field.end()
        if field[2] == "%":
            parts.append(Val("%"))
        elif field[1] is not None:
            parts.append(_percent_field(it, field[2], it.method(given, "__getitem__", Val(field[1]))))
        elif values:
            parts.append(_percent_field(it, field[2], values.pop(0)))
        else:
            return it.unknown("the format has too few values", template, given, kind=str)
    return concatenated(it, [*parts, template.reading(template.data[position:])])


def _percent_field(it: Walker, form: str, value: Val) -> Val:
    it.spend()
    if form[-1] in "sr":
        value, form = (as_str if form[-1] == "s" else as_repr)(it, value), f"{form[:-1]}s"
    if form == "s":
        return value
    data = unwrapped(resolved(value)).data
    if type(data) not in SCALARS or is_partial(data) or _WIDE.search(form):
        return unknown_from(value, kind=str)
    try:
        return bounded(it, value.reading(f"%{form}" % (data,)))
    except (ValueError, TypeError, OverflowError) as error:
        rethrow(it, error, value)


def format_method(it: Walker, arguments: Arguments) -> Val:
    """`str.format`. The real one would reach real attributes, as in `{0.__class__}`."""
    template, given = unwrapped(arguments.get(0)), arguments.rest
    if type(template.data) is not str:
        return unknown_from(*arguments.values, kind=str)
    try:
        fields = list(string.Formatter().parse(template.data))
    except ValueError as error:
        rethrow(it, error, template)
    parts, position = [], 0
    for literal, name, specification, conversion in fields:
        it.spend()
        parts.append(template.reading(literal))
        if name is None:
            continue
        if not name or name[0] in ".[":
            name, position = f"{position}{name}", position + 1
        value = _field(it, name, given)
        parts.append(formatted(it, value, HOLE if "{" in (specification or "") else specification or "", conversion))
    return concatenated(it, parts)


def _field(it: Walker, name: str, given: Arguments) -> Val:
    first = re.split(r"[.\[]", name, maxsplit=1)[0]
    index = int(first) if first.isdecimal() and len(first) < 6 else None
    if first not in given.named and (index is None or index >= len(given.positional)):
        if given.others or HOLE in first:
            return unknown_from(*given.values)
        it.throw(KeyError if index is None else IndexError, first)
    value = given.get(index, first)
    for attribute, key in _FIELD_PART.findall(name[len(first) :]):
        item = Val(int(key) if key.isdecimal() and len(key) < 6 else key)
        value = it.attribute(value, attribute) if attribute else it.method(value, "__getitem__", item)
    return value
