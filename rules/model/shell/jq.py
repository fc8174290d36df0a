"""The part of jq's language, which yq shares, that scripts use to list a data file's records."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from rules.core.regex import regex
from rules.core.values import HOLE, Value, merged
from rules.model.shell import records
from rules.model.shell.patterns import MAX_MATCHES, TooHardError
from rules.model.shell.records import Datum, as_json, bare
from rules.model.world.texts import MAX_TEXT, Lines, Text
from rules.syntax.shell.lexer import unescaped

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

Filter = Callable[[Datum], list[Datum]]
_TOKEN = regex(r'"(?:[^"\\]|\\\([^()]*\)|\\[^(])*"|\.?[$@]?[A-Za-z_]\w*|\d{1,9}|[=!<>]=|//|\S')
_INTERPOLATION = regex(r"\\\(([^()]*)\)")
_LEVELS = (("|",), (",",), ("//",), ("or",), ("and",), ("==", "!=", "<", "<=", ">", ">="), ("+", "-"), ("*",))
_COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt}
_MAX_TOKENS = 150
_MAX_STEPS = 50_000


def query(shell: "Shell", name: str, args: list[Text]) -> Lines:
    variables: dict[str, Datum] = {}
    operands: list[str] = []
    flags, words = "", iter(args)
    for word in words:
        if word.data == "--arg":
            key, value = next(words, Text(HOLE)), next(words, Text(HOLE))
            variables[f"${key.data}"] = value.word
        elif word.data in ("--raw-output", "--compact-output") or re.fullmatch(r"-[rceM]+", word.data):
            flags += word.data[2] if word.data[1] == "-" else word.data
        elif name == "jq" or operands or word.data not in ("e", "eval"):
            operands.append(word.data)
    if not 0 < len(operands) < 3 or operands[0].startswith("-") or HOLE in operands[0]:
        raise TooHardError
    if not operands[1:] and shell.state.stdin == () and name == "jq":
        return ()
    data = records.read_file(shell, operands[1]) if operands[1:] else records.read_lines(shell.state.stdin)
    try:
        results = _Program(variables).compile(operands[0])(data)
    except (TypeError, ValueError, AttributeError, IndexError):
        raise TooHardError from None
    if any(isinstance(result.data, list | dict) for result in results) and ("c" not in flags or name == "yq"):
        raise TooHardError  # printed over several lines
    shown = _text if "r" in flags or name == "yq" else as_json
    return tuple(line for result in results for line in Text(shown(result), result.origins).lines)


def _text(datum: Datum) -> str:
    return datum.data if isinstance(datum.data, str) else as_json(datum)


def _holds(datum: Datum) -> bool:
    return datum.data is not None and datum.data is not False


def _made(data: Any, sources: Iterable[Datum]) -> Datum:
    if isinstance(data, str | list) and len(data) > MAX_TEXT:
        raise TooHardError
    return Value(data, merged(*(source.origins for source in sources)))


def _items(datum: Datum) -> list[Datum]:
    return list(datum.data.values() if isinstance(datum.data, dict) else datum.data or ())


def _index(datum: Datum, key: Any) -> Datum:
    if datum.data is None:
        return datum
    found: Datum | None = datum.data.get(key) if isinstance(key, str) else (datum.data[key:] or [None])[0]
    return found if isinstance(found, Value) else Value(None, datum.origins)


def _joined(datum: Datum, separator: str) -> Datum:
    items = _items(datum)
    if len(separator) > 20 or sum(len(_text(item)) for item in items) > MAX_TEXT:
        raise TooHardError
    return _made(separator.join("" if item.data is None else _text(item) for item in items), items)


def _operate(name: str, left: Datum, right: Datum) -> Datum:
    if name in ("and", "or"):
        return Value(_holds(left) and _holds(right) if name == "and" else _holds(left) or _holds(right))
    if name == "+":
        return _made(left.data + right.data, (left, right))
    if name in ("-", "*"):
        first, second = float(left.data), float(right.data)
        number = first - second if name == "-" else first * second
        return _made(int(number) if number.is_integer() else number, (left, right))
    return Value(_COMPARISONS.get(name, operator.ge)(bare(left), bare(right)))


_PLAIN: dict[str, Filter] = {
    ".": lambda datum: [datum],
    "empty": lambda datum: [],
    "null": lambda datum: [Value(None)],
    "true": lambda datum: [Value(True)],
    "false": lambda datum: [Value(False)],
    "not": lambda datum: [Value(not _holds(datum))],
    "length": lambda datum: [_made(len(datum.data or ()), [datum])],
    "tostring": lambda datum: [_made(_text(datum), [datum])],
    "@tsv": lambda datum: [_joined(datum, "\t")],
    "@json": lambda datum: [_made(as_json(datum), [datum])],
    "keys": lambda datum: [_made([_made(key, [datum.data[key]]) for key in sorted(datum.data)], [datum])],
    "to_entries": lambda datum: [
        _made([_made({"key": _made(key, [item]), "value": item}, [item]) for key, item in datum.data.items()], [datum])
    ],
}
_WITH_ARGUMENT: dict[str, Callable[[Datum, Filter], list[Datum]]] = {
    "select": lambda datum, test: [datum for result in test(datum) if _holds(result)],
    "map": lambda datum, each: [_made([result for item in _items(datum) for result in each(item)], [datum])],
    "join": lambda datum, separator: [_joined(datum, separator(datum)[0].data)],
    "has": lambda datum, key: [Value(key(datum)[0].data in datum.data)],
}


class _Program:
    def __init__(self, variables: dict[str, Datum]) -> None:
        self._variables = variables
        self._tokens: list[str] = []
        self._steps = 0

    def compile(self, source: str) -> Filter:
        outer, self._tokens = self._tokens, ["", *reversed(_TOKEN.findall(source))]
        if len(self._tokens) > _MAX_TOKENS:
            raise TooHardError
        whole = self._closed_by("")
        self._tokens = outer
        return whole

    def _closed_by(self, bracket: str) -> Filter:
        inner = self._binary(0)
        if self._tokens.pop() != bracket:
            raise TooHardError
        return inner

    def _binary(self, level: int) -> Filter:
        if level == len(_LEVELS):
            return self._path()
        left = self._binary(level + 1)
        while self._tokens[-1] in _LEVELS[level]:
            left = self._combined(self._tokens.pop(), left, self._binary(level + 1))
        return left

    def _combined(self, name: str, left: Filter, right: Filter) -> Filter:
        def apply(datum: Datum) -> list[Datum]:
            first = left(datum)
            if name == "|":
                return self._counted(result for item in first for result in right(item))
            if name == ",":
                return self._counted(first + right(datum))
            if name == "//":
                return [item for item in first if _holds(item)] or right(datum)
            return self._counted(_operate(name, a, b) for b in right(datum) for a in first)

        return apply

    def _counted(self, results: Iterable[Datum]) -> list[Datum]:
        kept = []
        for result in results:
            kept.append(result)
            self._steps += 1 + (len(result.data) // 8 if isinstance(result.data, list) else 0)
            if self._steps > _MAX_STEPS or len(kept) > MAX_MATCHES:
                raise TooHardError
        return kept

    def _path(self) -> Filter:
        whole = self._term()
        while self._tokens[-1] in ("[", "?") or self._tokens[-1].startswith("."):
            if self._tokens[-1] == "[":
                self._tokens.pop()
                whole = self._subscript(whole)
            elif self._tokens[-1] == "?":
                self._tokens.pop()
            else:
                whole = self._combined("|", whole, self._term())
        return whole

    def _subscript(self, whole: Filter) -> Filter:
        if self._tokens[-1] == "]":
            self._tokens.pop()
            return self._combined("|", whole, _items)
        key = self._closed_by("]")
        return lambda datum: [_index(item, key(datum)[0].data) for item in whole(datum)]

    def _term(self) -> Filter:
        token = self._tokens.pop()
        if token in _PLAIN:
            return _PLAIN[token]
        if token.startswith("."):
            return lambda datum: [_index(datum, token[1:])]
        if token == "(":
            return self._closed_by(")")
        if token == "[":
            inner = self._closed_by("]")
            return lambda datum: [_made(inner(datum), [datum])]
        if token.startswith('"'):
            return self._string(token[1:-1])
        if token in _WITH_ARGUMENT and self._tokens.pop() == "(":
            argument = self._closed_by(")")
            return lambda datum: _WITH_ARGUMENT[token](datum, argument)
        constant = Value(int(token)) if token.isdecimal() else self._variables.get(token)
        if constant is None or HOLE in str(constant.data):
            raise TooHardError
        return lambda datum: [constant]

    def _string(self, body: str) -> Filter:
        pieces = _INTERPOLATION.split(body)
        filters = [self.compile(source) for source in pieces[1::2]]

        def apply(datum: Datum) -> list[Datum]:
            values = [only for (only,) in (each(datum) for each in filters)]
            texts = [*map(_text, values), ""]
            return [_made("".join(unescaped(a) + b for a, b in zip(pieces[::2], texts, strict=True)), values)]

        return apply
