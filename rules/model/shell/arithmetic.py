"""The shell's integer arithmetic. An unknown number is None."""

import operator
import re
from collections.abc import Callable

from rules.core.regex import regex
from rules.core.values import HOLE

_TOKEN = regex(rf"[\w{HOLE}#]+(?:\[[^\]]*\])?|\+\+|--|\*\*|&&|\|\||<<=?|>>=?|[-+*/%&|^<>=!]=?|\S")
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "**")
_PRECEDENCE = {name: level for level, names in enumerate(_LEVELS) for name in names.split()}
_ASSIGNING = ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")
_MAX_TOKENS = 200


class ArithmeticSyntaxError(Exception):
    """The shell would refuse the expression."""


def _divide(left: int, right: int) -> int:
    if right == 0:
        raise ArithmeticSyntaxError
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "<<": lambda left, right: left << (right % 64),
    ">>": lambda left, right: left >> (right % 64),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left - right * _divide(left, right),
    "**": lambda left, right: pow(left, abs(right), 2**64),
}


def _apply(name: str, left: int | None, right: int | None) -> int | None:
    if name in ("&&", "||"):
        deciding = name == "||"
        if any(side is not None and bool(side) == deciding for side in (left, right)):
            return int(deciding)
        return None if left is None or right is None else int(not deciding)
    if name in "/%" and right == 0:
        raise ArithmeticSyntaxError
    if left is None or right is None:
        return None
    return (int(_OPERATIONS[name](left, right)) + 2**63) % 2**64 - 2**63


def literal(text: str) -> int | None:
    base, _, digits = text.rpartition("#")
    try:
        if base:
            return int(digits[:64], int(base))
        return int(digits[:64], 16 if digits.startswith("0x") else 8 if digits.startswith("0") else 10)
    except ValueError:
        return None


def evaluate(text: str, read: Callable[[str], int | None], write: Callable[[str, int | None], None]) -> int | None:
    tokens = _TOKEN.findall(re.sub(r"(?<=[\d)])--(?=\d)", "+", text.replace('"', "")))
    if len(tokens) > _MAX_TOKENS:
        return None
    return _Evaluator(tokens, read, write).whole() if tokens else 0


class _Evaluator:
    def __init__(
        self, tokens: list[str], read: Callable[[str], int | None], write: Callable[[str, int | None], None]
    ) -> None:
        self._tokens = ["", "", *reversed(tokens)]
        self._read, self._write = read, write
        self._reached: bool | None = True
        """Whether the part being read is evaluated at all."""

    def whole(self) -> int | None:
        value = self._sequence()
        if self._tokens[-1]:
            raise ArithmeticSyntaxError
        return value

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens[-1] in wanted else None

    def _sequence(self) -> int | None:
        value = self._assignment()
        while self._take(","):
            value = self._assignment()
        return value

    def _assignment(self) -> int | None:
        if self._tokens[-2] in _ASSIGNING:
            name, how = self._tokens.pop(), self._tokens.pop()
            value = self._assignment()
            return self._store(name, value if how == "=" else self._applied(how[:-1], self._read(name), value))
        condition = self._binary(0)
        if not self._take("?"):
            return condition
        holds = None if condition is None else bool(condition)
        first = self._only_if(holds, self._assignment)
        self._take(":")
        second = self._only_if(None if holds is None else not holds, self._assignment)
        return first if holds or first == second else None if holds is None else second

    def _only_if(self, holds: bool | None, part: Callable[[], int | None]) -> int | None:
        outer = self._reached
        self._reached = False if False in (outer, holds) else outer and holds
        value = part()
        self._reached = outer
        return value

    def _binary(self, lowest: int) -> int | None:
        left = self._unary()
        while (level := _PRECEDENCE.get(self._tokens[-1], -1)) >= lowest:
            left = self._with_right(self._tokens.pop(), left, level)
        return left

    def _with_right(self, name: str, left: int | None, level: int) -> int | None:
        needed = True if name not in ("&&", "||") else None if left is None else bool(left) == (name == "&&")
        return self._applied(name, left, self._only_if(needed, lambda: self._binary(level + (name != "**"))))

    def _applied(self, name: str, left: int | None, right: int | None) -> int | None:
        return None if not self._reached and name in "/%" and right == 0 else _apply(name, left, right)

    def _unary(self) -> int | None:
        if self._tokens[-1] in ("++", "--") and self._tokens[-2][:1].isdigit():
            self._tokens.pop()  # two signs
        if step := self._take("++", "--"):
            name = self._operand()
            return self._store(name, _apply(step[0], self._read(name), 1))
        if sign := self._take("-", "+", "!", "~"):
            value = self._unary()
            return None if value is None else {"-": -value, "+": value, "!": int(not value), "~": ~value}[sign]
        if self._take("("):
            value = self._sequence()
            self._take(")")
            return value
        name = self._operand()
        if HOLE in name or name[0].isdigit():
            return literal(name)
        value = self._read(name)
        if step := self._take("++", "--"):
            self._store(name, _apply(step[0], value, 1))
        return value

    def _operand(self) -> str:
        if not re.match(rf"[\w{HOLE}]", self._tokens[-1]):
            raise ArithmeticSyntaxError
        return self._tokens.pop()

    def _store(self, name: str, value: int | None) -> int | None:
        if self._reached is not False:
            self._write(name, value if self._reached else None)
        return value
