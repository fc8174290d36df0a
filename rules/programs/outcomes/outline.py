"""A program cut down to what it prints and how it ends. Each language's reader produces this form."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from rules.finding import Place
from rules.programs.outcomes.notices import Notice


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple["Expression", ...] = ()


@dataclass(frozen=True)
class Operation:
    operator: str
    """`!`, `&&`, `||`, `?:`, a comparison, or empty for one whose result is unknown."""
    operands: tuple["Expression", ...] = ()


Expression = int | Name | Call | Operation
UNKNOWN = Operation("")


@dataclass(frozen=True)
class Say:
    notice: Notice
    values: tuple[Expression, ...] = ()
    """What is printed with it."""


@dataclass(frozen=True)
class Assign:
    name: str | None
    """None where the value is dropped."""
    value: Expression


@dataclass(frozen=True)
class If:
    test: Expression
    then: "Block"
    otherwise: "Block" = ()


@dataclass(frozen=True)
class Loop:
    body: "Block"


@dataclass(frozen=True)
class Label:
    name: str


class Way(Enum):
    RETURN = auto()
    EXIT = auto()
    GOTO = auto()
    NEXT_ROUND = auto()
    """`break` or `continue`."""


@dataclass(frozen=True)
class Leave:
    way: Way
    value: Expression = UNKNOWN
    place: Place | None = None


Statement = Say | Assign | If | Loop | Label | Leave
Block = tuple[Statement, ...]
FAIL = Leave(Way.EXIT, 1)


def assertion(test: Expression) -> If:
    return If(Operation("", (test,)), (FAIL,))


@dataclass(frozen=True)
class Function:
    parameters: tuple[str, ...]
    body: Block


class Outline(Protocol):
    @property
    def entry(self) -> Block:
        """What runs first. To reach its end is to exit 0."""

    def function(self, name: str) -> Function | None: ...

    def constant(self, name: str) -> int | None: ...
