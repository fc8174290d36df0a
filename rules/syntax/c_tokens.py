"""One C-family file as tokens, with its includes, macros, constants and functions.

A grammar would need the preprocessor's output, which needs the toolchain's headers. Brackets and semicolons are
enough to follow messages and exits.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from rules.core.errors import UnreadableError
from rules.core.regex import regex

_MAX_NESTING = 64
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")
_TOKEN = regex(
    r"""(?P<skip>//.*|/\*[\s\S]*?(?:\*/|\Z)|\\\n)
      | (?P<directive>^[ \t]*\#(?:\\\n|/\*[\s\S]*?(?:\*/|\Z)|"[^"\n]*"|.)*)
      | R"\([\s\S]*?(?:\)"|\Z) | "(?:\\[\s\S]|[^"\\\n])*"? | '(?:\\.|[^'\\\n]){1,4}'
      | \.?\d(?:[eE][-+]|[\w'.])* | \w+
      | <<< | >>> | << | >> | -> | :: | && | \|\| | \+\+ | -- | [-+*/|&^=!<>]= | \S""",
    re.X | re.M,
)
_DIRECTIVE = regex(r"\s*#\s*(\w*)(.*)", re.S)
_DEFINE = regex(r"\s*(\w+)(\([^)]*\))?(.*)", re.S)
OPENERS = {"(", "[", "{"}
CLOSERS = {")", "]", "}"}


class Token(NamedTuple):
    text: str
    path: str
    line: int


Tokens = Sequence[Token]


class Macro(Struct, frozen=True):
    parameters: tuple[str, ...] | None
    body: Tokens


class Definition(Struct, frozen=True):
    name: Token
    parameters: list[Tokens]
    body: Tokens
    result: str = ""
    """The last word of its type."""


class Unit(Struct):
    includes: list[str] = field(default_factory=list)
    macros: dict[str, Macro] = field(default_factory=dict)
    constants: dict[str, Tokens] = field(default_factory=dict)
    functions: list[Definition] = field(default_factory=list)


def closing(tokens: Tokens, start: int) -> int:
    """The position of the bracket that closes the one at `start`."""
    depth = 0
    for position in range(start, len(tokens)):
        text = tokens[position].text
        depth += (text in OPENERS) - (text in CLOSERS)
        if depth <= 0:
            return position
    return len(tokens)


def outermost(tokens: Tokens, start: int = 0) -> Iterator[int]:
    """The positions that lie inside no bracket; those of opening brackets are among them."""
    while start < len(tokens):
        yield start
        start = (closing(tokens, start) if tokens[start].text in OPENERS else start) + 1


def split(tokens: Tokens, separator: str = ",") -> list[Tokens]:
    cuts = [position for position in outermost(tokens) if tokens[position].text == separator]
    return [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True) if tokens]


def parse_unit(path: str, text: str) -> Unit:
    unit = Unit()
    tokens = _settled(list(_tokens(path, text, 1, unit)))
    depths = itertools.accumulate((token.text in OPENERS) - (token.text in CLOSERS) for token in tokens)
    if max(depths, default=0) > _MAX_NESTING:
        raise UnreadableError("nested too deeply")
    _declarations(tokens, unit)
    return unit


def _tokens(path: str, text: str, line: int, unit: Unit | None) -> Iterator[Token]:
    position = 0
    for match in _TOKEN.finditer(text):
        line += text.count("\n", position, match.start())
        position = match.start()
        if match.lastgroup is None:
            yield Token(match[0], path, line)
        elif match.lastgroup == "directive" and unit is not None:
            yield from _directive(Token(match[0], path, line), unit)


def _directive(token: Token, unit: Unit) -> Iterator[Token]:
    match = _DIRECTIVE.match(token.text)
    word, rest = match.groups() if match else ("", "")
    if word == "include":
        unit.includes += re.findall(r"""^\s*["<]([^">]+)""", rest)
    elif word == "define" and (macro := _DEFINE.match(rest)):
        parameters = tuple(re.findall(r"\w+|\.\.\.", macro[2])) if macro[2] else None
        unit.macros.setdefault(macro[1], Macro(parameters, list(_tokens(token.path, macro[3], token.line, None))))
    elif word.startswith("if"):
        yield token._replace(text="#never" if rest.split()[:1] == ["0"] else "#if")
    elif word in ("else", "elif", "endif"):
        yield token._replace(text="#endif" if word == "endif" else "#else")


def _settled(tokens: list[Token]) -> list[Token]:
    """Keeps `#if`, `#else` and `#endif` around whole statements; of other conditionals, keeps the first branch."""
    stack: list[tuple[Token, list[list[Token]]]] = [(Token("", "", 0), [[]])]
    for token in tokens:
        if token.text in ("#if", "#never") and len(stack) < 50:
            stack.append((token, [[]]))
        elif token.text == "#else" and len(stack) > 1:
            stack[-1][1].append([])
        elif token.text == "#endif" and len(stack) > 1:
            opener, branches = stack.pop()
            stack[-1][1][-1] += _conditional(opener, branches[opener.text == "#never" :])
        elif not token.text.startswith("#"):
            stack[-1][1][-1].append(token)
    return [token for _, branches in stack for token in branches[0]]


def _conditional(opener: Token, branches: list[list[Token]]) -> list[Token]:
    def is_whole(branch: list[Token]) -> bool:
        balance = sum((token.text in OPENERS) - (token.text in CLOSERS) for token in branch)
        return not branch or (balance == 0 and branch[-1].text in (";", "}", "#endif") and branch[0].text != "else")

    if opener.text == "#never" or not all(map(is_whole, branches)):
        return branches[0] if branches else []
    body = [token for branch in branches for token in (opener._replace(text="#else"), *branch)]
    return [opener, *body[1:], opener._replace(text="#endif")]


def _declarations(tokens: Tokens, unit: Unit) -> None:
    start = 0
    for position in outermost(tokens):
        text = tokens[position].text
        if text not in (";", "{") and not text.startswith("#"):
            continue
        head = tokens[start:position]
        words = [token.text for token in head]
        end = closing(tokens, position) if text == "{" else position
        if "=" in words and not {"const", "constexpr"}.isdisjoint(words) and text == ";":
            note_constant(head, unit.constants)
        elif text == "{":
            _braced(head, tokens[position + 1 : end], unit)
        start = end + 1


def _braced(head: Tokens, body: Tokens, unit: Unit) -> None:
    words = [token.text for token in head]
    lists = [at for at in outermost(head) if words[at] == "(" and at and not words[at - 1].startswith("__")]
    if "enum" in words and not lists:
        _enumerators(body, unit.constants)
    elif lists:
        at = lists[0]
        parameters = split(head[at + 1 : closing(head, at)])
        unit.functions.append(Definition(head[at - 1], parameters, body, words[at - 2] if at > 1 else ""))
    elif "=" not in words or "template" in words:
        _declarations(body, unit)


def _enumerators(body: Tokens, constants: dict[str, Tokens]) -> None:
    number: int | None = 0
    for entry in filter(None, split(body)):
        if len(entry) > 2:
            constants[entry[0].text] = entry[2:]
            number = int(entry[2].text) if len(entry) == 3 and re.fullmatch(r"\d{1,9}", entry[2].text) else None
        elif number is not None:
            constants[entry[0].text] = [entry[0]._replace(text=str(number))]
        number = None if number is None else number + 1


def note_constant(declaration: Tokens, constants: dict[str, Tokens]) -> None:
    cut = [token.text for token in declaration].index("=")
    names = [token.text for token in declaration[:cut] if token.text.isidentifier()]
    if names:
        constants.setdefault(names[-1], declaration[cut + 1 :])
