"""A program cut down to what it prints and how it ends. Each language's reader produces this form."""

from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

from rules.core.place import Place
from rules.model.native.outcomes.notices import Notice


class Name(Struct, frozen=True):
    name: str


class Call(Struct, frozen=True):
    name: str
    arguments: tuple["Expression", ...] = ()


class Operation(Struct, frozen=True):
    operator: str
    """`!`, `&&`, `||`, `?:`, a comparison, or empty for one whose result is unknown."""
    operands: tuple["Expression", ...] = ()


Expression = int | Name | Call | Operation
UNKNOWN = Operation("")


class Say(Struct, frozen=True):
    notice: Notice
    values: tuple[Expression, ...] = ()
    """What is printed with it."""


class Assign(Struct, frozen=True):
    name: str | None
    """None where the value is dropped."""
    value: Expression


class If(Struct, frozen=True):
    test: Expression
    then: "Block"
    otherwise: "Block" = ()


class Loop(Struct, frozen=True):
    body: "Block"


class Label(Struct, frozen=True):
    name: str


class Way(Enum):
    RETURN = auto()
    EXIT = auto()
    GOTO = auto()
    NEXT_ROUND = auto()
    """`break` or `continue`."""


class Leave(Struct, frozen=True):
    way: Way
    value: Expression = UNKNOWN
    place: Place | None = None


Statement = Say | Assign | If | Loop | Label | Leave
Block = tuple[Statement, ...]
FAIL = Leave(Way.EXIT, 1)


def assertion(test: Expression) -> If:
    return If(Operation("", (test,)), (FAIL,))


class Function(Struct, frozen=True):
    parameters: tuple[str, ...]
    body: Block


class Outline(Protocol):
    @property
    def entry(self) -> Block:
        """What runs first. To reach its end is to exit 0."""

    def function(self, name: str) -> Function | None: ...

    def constant(self, name: str) -> int | None: ...
