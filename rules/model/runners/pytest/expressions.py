"""The expressions of pytest's `-m` and `-k`."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from rules.core.logic import all_of, any_of, negated
from rules.core.regex import regex
from rules.core.values import HOLE

_TOKEN = regex(r"""\s*([\w:+\-.\[\]\\/]+|[(),=]|"[^"]*"|'[^']*')""")
_PUNCTUATION = ("(", ")", ",", "=", "and", "or", "not")
_MAX_TOKENS = 4000
_MAX_DEPTH = 40


class Term(Struct, frozen=True):
    name: str
    arguments: tuple[tuple[str, object], ...] = ()
    """As in `-m "gpus(count=2)"`."""


class Expression(Struct, frozen=True):
    operator: str
    operands: tuple["Expression | Term", ...]

    def holds(self, matches: Callable[[Term], bool | None]) -> bool | None:
        truths = (matches(part) if isinstance(part, Term) else part.holds(matches) for part in self.operands)
        if self.operator == "or":
            return any_of(truths)
        return all_of(truths) if self.operator == "and" else negated(next(truths))

    def unwanted(self, is_negated: bool = False) -> Iterator[str]:
        """The names that count against a test."""
        is_negated ^= self.operator == "not"
        for part in self.operands:
            yield from [part.name] * is_negated if isinstance(part, Term) else part.unwanted(is_negated)


def parse_expression(text: str) -> Expression | None:
    """None where the text is known only in part, or pytest would refuse it."""
    if HOLE in text:
        return None
    try:
        return _Parser(_tokens(text.strip())).whole()
    except ValueError:
        return None


def _tokens(text: str) -> list[str]:
    tokens: list[str] = []
    position = 0
    while position < len(text):
        if not (match := _TOKEN.match(text, position)) or len(tokens) > _MAX_TOKENS:
            raise ValueError(text)
        tokens.append(match[1])
        position = match.end()
    return tokens


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._pending = tokens[::-1]

    def whole(self) -> Expression:
        expression = self._joined("or", 0)
        if self._pending:
            raise ValueError(self._pending[-1])
        return expression

    def _accept(self, token: str) -> bool:
        return self._pending[-1:] == [token] and bool(self._pending.pop())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise ValueError(token)

    def _word(self) -> str:
        if not self._pending or self._pending[-1] in _PUNCTUATION:
            raise ValueError("a name is missing")
        return self._pending.pop()

    def _joined(self, operator: str, depth: int) -> Expression:
        operands: list[Expression | Term] = []
        while not operands or self._accept(operator):
            operands.append(self._joined("and", depth) if operator == "or" else self._operand(depth))
        return Expression(operator, tuple(operands))

    def _operand(self, depth: int) -> Expression | Term:
        if depth > _MAX_DEPTH:
            raise ValueError("nested too deeply")
        if self._accept("not"):
            return Expression("not", (self._operand(depth + 1),))
        if self._accept("("):
            inner = self._joined("or", depth + 1)
            self._expect(")")
            return inner
        name = self._word()
        if name[0] in "'\"":
            raise ValueError(name)
        return Term(name, self._arguments() if self._accept("(") else ())

    def _arguments(self) -> tuple[tuple[str, object], ...]:
        arguments: list[tuple[str, object]] = []
        constants = {"True": True, "False": False, "None": None}
        while not arguments or self._accept(","):
            key = self._word()
            self._expect("=")
            text = self._word()
            value = text[1:-1] if text[0] in "'\"" else constants[text] if text in constants else int(text)
            arguments.append((key, value))
        self._expect(")")
        return tuple(arguments)
