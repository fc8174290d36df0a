"""A CMake file as commands, with the blocks that they open.

The language is a list of calls, and is scanned here: its tree-sitter grammar needs a C compiler to install.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.core.regex import regex

_BLOCKS = ("if", "foreach", "while", "function", "macro", "block")
_BRACKET = regex(r"\[=*\[")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = regex(
    rf"\s+|#?\[(=*)\[.*?(?:\]\1\]|\Z)|#[^\n]*|[()]|{_QUOTED}|(?:\$\(\w+\)|[^\s()#\"\\]|\\.|{_QUOTED})++|(?P<stray>.)",
    re.DOTALL,
)


class Argument(Struct, frozen=True):
    text: str
    quoted: bool = False
    literal: bool = False
    """Written in brackets, so that nothing in it is expanded."""


class Command(Struct, frozen=True, dict=True):
    name: str
    arguments: tuple[Argument, ...]
    place: Place
    body: tuple["Command", ...] = ()
    others: tuple["Command", ...] = ()
    """The `elseif` and `else` of an `if`."""

    @cached_property
    def inner_names(self) -> frozenset[str]:
        """The commands that it holds, at any depth."""
        return frozenset(name for inner in (*self.body, *self.others) for name in (inner.name, *inner.inner_names))

    @cached_property
    def sets_outside(self) -> bool:
        is_setter = any(argument.text in ("PARENT_SCOPE", "CACHE") for argument in self.arguments)
        return is_setter or any(inner.sets_outside for inner in (*self.body, *self.others))


def parse_cmake(path: str, text: str) -> tuple[Command, ...]:
    return _body(_calls(path, text), ())[0]


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match["stray"]:
            raise UnreadableError(f"not valid CMake at line {line}")
        if not match[0].isspace() and not match[0].startswith("#"):
            yield match[0], line
        line += match[0].count("\n")


def _calls(path: str, text: str) -> Iterator[Command]:
    name, first, depth = "", 1, 0
    words: list[str] = []
    for token, line in _tokens(text):
        depth += (token == "(") - (token == ")")
        if depth < 0:
            break
        if depth == 0 and token == ")":
            yield Command(name, tuple(map(_argument, words[1:])), Place(path, first, line))
        elif depth == 0:
            name, first, words = token.lower(), line, []
        else:
            words.append(token)
    if depth:
        raise UnreadableError(f"not valid CMake at line {first}: its parentheses do not match")


def _body(calls: Iterator[Command], enders: tuple[str, ...]) -> tuple[tuple[Command, ...], Command | None]:
    """The commands up to one of these, and that one."""
    commands: list[Command] = []
    for call in calls:
        if call.name in enders:
            return tuple(commands), call
        commands.append(_block(call, calls) if call.name in _BLOCKS else call)
    return tuple(commands), None


def _block(opener: Command, calls: Iterator[Command]) -> Command:
    end, clauses = f"end{opener.name}", []
    clause: Command | None = opener
    while clause and clause.name != end:
        body, following = _body(calls, (end, "elseif", "else") if opener.name == "if" else (end,))
        clauses.append(replace(clause, body=body))
        clause = following
    if clause is None:
        raise UnreadableError(f"not valid CMake: the {opener.name} at line {opener.place.line} has no {end}")
    return replace(clauses[0], others=tuple(clauses[1:]))


def _argument(word: str) -> Argument:
    if word.startswith('"'):
        return Argument(word[1:-1].replace("\\\n", ""), quoted=True)
    if opening := _BRACKET.match(word):
        return Argument(word[opening.end() : -opening.end()], quoted=True, literal=True)
    return Argument(word)
