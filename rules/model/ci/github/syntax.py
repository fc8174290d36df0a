"""Parses the language inside `${{ }}`."""

import re
from functools import lru_cache

from msgspec import Struct

from rules.core.regex import regex

_TOKEN = regex(r"\s*('(?:[^']|'')*'|-?\d[\w.]*|[A-Za-z_][\w-]*|&&|\|\||[=!<>]=|\S)")
_LEVELS = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="))
_CONSTANTS = {"true": True, "false": False, "null": None}
_MAX_TOKENS = 600
_MAX_DEPTH = 25


class Expression(Struct, frozen=True):
    operator: str
    """An operator, or "literal", "name", "index", "call" or "unreadable"."""
    operands: tuple["Expression", ...] = ()
    value: str | float | bool | None = None
    """A literal's value; the name of a context or function, in lower case."""


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    tokens = _TOKEN.findall(text.strip())
    parser = _Parser(tokens)
    try:
        if len(tokens) <= _MAX_TOKENS:
            expression = parser.binary(0, 0)
            parser.expect("")
            return expression
    except ValueError:
        pass
    return Expression("unreadable", value=text)


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens[::-1]

    def _next(self) -> str:
        return self._tokens.pop() if self._tokens else ""

    def _take(self, *wanted: str) -> str | None:
        return self._next() if self._tokens and self._tokens[-1] in wanted else None

    def expect(self, wanted: str) -> None:
        if self._next() != wanted:
            raise ValueError(wanted)

    def binary(self, level: int, depth: int) -> Expression:
        if level == len(_LEVELS):
            return self._unary(depth)
        left = self.binary(level + 1, depth)
        while operator := self._take(*_LEVELS[level]):
            left = Expression(operator, (left, self.binary(level + 1, depth)))
        return left

    def _unary(self, depth: int) -> Expression:
        if depth > _MAX_DEPTH:
            raise ValueError("too deep")
        if self._take("!"):
            return Expression("!", (self._unary(depth + 1),))
        found = self._atom(depth)
        while opening := self._take(".", "["):
            if opening == ".":
                key = Expression("literal", value=self._next().lower())
            else:
                key = self.binary(0, depth + 1)
                self.expect("]")
            found = Expression("index", (found, key))
        return found

    def _atom(self, depth: int) -> Expression:
        token = self._next()
        if token == "(":
            inner = self.binary(0, depth + 1)
            self.expect(")")
            return inner
        if token.startswith("'"):
            return Expression("literal", value=token[1:-1].replace("''", "'"))
        if not re.match("[A-Za-z_]", token):
            return Expression("literal", value=float(token))
        name = token.lower()
        if name in _CONSTANTS:
            return Expression("literal", value=_CONSTANTS[name])
        if not self._take("("):
            return Expression("name", value=name)
        arguments = []
        while not self._take(")"):
            arguments.append(self.binary(0, depth + 1))
            self._take(",")
        return Expression("call", tuple(arguments), name)
