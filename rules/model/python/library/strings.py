"""The methods of `str`, `bytes` and numbers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.python import texts
from rules.model.python.objects import Arguments, Native, unwrapped
from rules.model.python.paths import maybe
from rules.model.python.plain import NotKnownError, call_pure, known_text
from rules.model.python.values import Many, Val, is_counted, is_partial, marks_of, unknown_from
from rules.model.python.walker import MAX_TEXT, Walker

WHOLE_FILE = "file"
"""The note of a text's origin where the text is all of that file."""

_SHARED = """
    capitalize count endswith find index isalnum isalpha isascii isdigit islower isspace istitle isupper lower lstrip
    partition removeprefix removesuffix rfind rindex rpartition rsplit rstrip split splitlines startswith strip
    swapcase title upper center ljust rjust zfill replace
"""
_OF_STR = "casefold isdecimal isidentifier isnumeric isprintable"
_KEEP_HOLES = ("lower", "upper", "casefold", "strip", "lstrip", "rstrip", "replace", "removeprefix", "removesuffix")
_ENCODINGS = ("utf-8", "utf8", "ascii", "latin-1", "latin1", "utf-8-sig")
_MAX_SEARCH = 50_000_000


def _checked(real: type, name: str) -> Callable[..., Any]:
    """The real method, refusing what would take too much room or time."""
    function = getattr(real, name)

    def run(text: Any, *given: Any, **named: Any) -> Any:
        first = given[0] if given else None
        if name in ("center", "ljust", "rjust", "zfill") and isinstance(first, int) and first > MAX_TEXT:
            raise NotKnownError
        if isinstance(first, str | bytes | tuple) and len(first) * len(text) > _MAX_SEARCH:
            raise NotKnownError
        if name == "replace" and len(given) > 1 and (text.count(first) * len(given[1])) > MAX_TEXT:
            raise NotKnownError
        return function(text, *given, **named)

    return run


def _method(real: type, name: str) -> Native:
    function = _checked(real, name)

    def run(it: Walker, arguments: Arguments) -> Val:
        text = unwrapped(arguments.get(0))
        it.spend(len(text.data) >> 6 if isinstance(text.data, str | bytes) else 0)
        if is_partial(text.data):
            return _on_partial(it, name, text, arguments)
        result = call_pure(it, function, arguments, str if name in _KEEP_HOLES and real is str else None, name)
        if name == "splitlines" or (name == "split" and arguments.get(1).data == "\n"):
            place_lines(text, result)
        return result

    return Native(run, name)


def place_lines(text: Val, lines: Val) -> None:
    """Gives each line of a file its own place."""
    if len(text.origins) == 1 and text.origins[0].note == WHOLE_FILE and hasattr(lines.data, "items"):
        path, rows = text.origins[0].path, lines.data.content
        rows[:] = [Val(row.data, (Place.at(path, number),), row.marks) for number, row in enumerate(rows, start=1)]


def _on_partial(it: Walker, name: str, text: Val, arguments: Arguments) -> Val:
    given = [known_text(value) for value in arguments.positional[1:]]
    if None not in given and not arguments.named:
        with suppress(NotKnownError, TypeError):
            if name in _KEEP_HOLES and all(given[:1]):
                return texts.text_value(it, _checked(str, name)(text.data, *given), [text])
            if name in ("split", "splitlines"):
                return split_partial(it, text, _checked(str, name)(text.data, *given) if all(given) else [HOLE])
        if name in ("startswith", "endswith") and given:
            return _has_end(text, str(given[0]), at_start=name == "startswith")
    return unknown_from(*arguments.values, kind=int if name == "count" else None)


def split_partial(it: Walker, text: Val, parts: list[str]) -> Val:
    """A part that is nothing but a hole may be any number of them."""
    it.spend(len(parts))
    items = [Val(Many(), (), text.marks) if part == HOLE else text.reading(part) for part in parts]
    return it.new_list(items, text)


def _has_end(text: Val, wanted: str, *, at_start: bool) -> Val:
    known = text.data.partition(HOLE)[0] if at_start else text.data.rpartition(HOLE)[2]
    has = str.startswith if at_start else str.endswith
    if has(known, wanted):
        return text.reading(True)
    return maybe(text.marks) if has(wanted, known) else text.reading(False)


def _join(it: Walker, arguments: Arguments) -> Val:
    separator, source = unwrapped(arguments.get(0)), arguments.get(1)
    items = it.items(source)
    if type(separator.data) is bytes:
        small = len(separator.data) * len(items) <= MAX_TEXT
        return call_pure(it, bytes.join, Arguments([separator, Val(tuple(items))])) if small else unknown_from(source)
    parts: list[Val] = []
    has_begun = False
    for item in items:
        if not is_counted([item]):  # its separator may be missing with it
            parts.append(unknown_from(item))
        else:
            parts += [separator, unwrapped(item)] if has_begun else [unwrapped(item)]
            has_begun = True
    it.spend(len(parts))
    return texts.concatenated(it, parts or [Val("")]).marked(source.marks).marked(marks_of(items))


def _recoded(real: type, name: str) -> Native:
    def run(it: Walker, arguments: Arguments) -> Val:
        encoding = known_text(arguments.get(1, "encoding", Val("utf-8"))) or ""
        if encoding.lower() not in _ENCODINGS:  # a codec is looked up by importing it
            return unknown_from(*arguments.values)
        return call_pure(it, getattr(real, name), arguments, name=name)

    return Native(run, name)


def _simple(real: type, names: str) -> dict[str, Native]:
    def method(name: str) -> Native:
        return Native(lambda it, arguments: call_pure(it, getattr(real, name), arguments, name=name), name)

    return {name: method(name) for name in names.split()}


METHODS: dict[type, dict[str, Native]] = {
    str: {name: _method(str, name) for name in f"{_SHARED} {_OF_STR}".split()}
    | {"join": Native(_join), "format": Native(texts.format_method, splits=False), "encode": _recoded(str, "encode")},
    bytes: {name: _method(bytes, name) for name in _SHARED.split()}
    | {"join": Native(_join), "decode": _recoded(bytes, "decode")},
    int: _simple(int, "bit_length bit_count"),
    float: _simple(float, "is_integer"),
}
