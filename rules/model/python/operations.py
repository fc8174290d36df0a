"""What a program does with values that are unknown, such as tensors: each step, and what each value is made from.

It is recorded in `Play.seen`, in order and on any path, and only where `Play.lists_operations` asks for it.
"""

import ast
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from msgspec import Struct

from rules.core.marks import NO_MARKS, Marks
from rules.core.place import Place
from rules.model.python.containers import Items
from rules.model.python.heap import Choice
from rules.model.python.objects import Arguments
from rules.model.python.record import Guard
from rules.model.python.values import NONE, Either, Unknown, Val, resolved

Branch = tuple[Choice, bool]
"""An unknown condition, and which way a path takes it."""


class Form(Enum):
    CALL = auto()
    """Named as the library has it, such as `torch.cuda.synchronize`."""
    METHOD = auto()
    """Of a value that the program has made or been given. Named by itself, such as `item`, or empty if unknown."""
    OPERATOR = auto()
    """Named as in `operator`: `sub`, `iadd`, `neg`, `lt`, `eq`, `is_`, `contains`, `getitem`, `setitem`."""
    ENTRY = auto()
    """One function of the repository calls another, whose parameters are given by name. Only with `Play.cases_at`."""
    CHECK = auto()
    """An `assert`, whose operand is a truth or a tree of them."""
    RAISE = auto()
    """Its operand is the error. That may be a skip or an exit."""


class Operation(Struct, eq=False):
    form: Form
    name: str
    arguments: Arguments
    """As they were then. A list is given as a tuple."""
    calls: tuple[tuple[Place, str], ...]
    """The lines that lead to it, each with the function that holds it, outermost first. The last is its own."""
    branches: tuple[Branch, ...]
    """The forks that it stands within, outermost first."""
    nodes: tuple[ast.AST, ...]
    """The call, comparison or statement at each of those lines."""
    callee: Unknown | None = None
    result: Val = NONE
    guards: tuple[Guard, ...] = ()
    control: Marks = NO_MARKS
    """What the conditions that lead to it depend on."""

    @property
    def node(self) -> ast.AST:
        return self.nodes[-1]

    @property
    def place(self) -> Place:
        return self.calls[-1][0]

    @property
    def symbol(self) -> str:
        return self.calls[-1][1]

    @property
    def receiver(self) -> Unknown | None:
        return self.callee.of if self.callee and self.form is Form.METHOD else None

    @property
    def operands(self) -> list[Val]:
        """Those given by position, after a method's receiver."""
        return [*([Val(receiver)] if (receiver := self.receiver) else []), *self.arguments.positional]


class Use(Struct, eq=False):
    """A value that is dropped, bound to a name, returned, asserted or branched on."""

    node: ast.AST
    """The statement; the name; or the `if` or the assertion."""
    path: str
    value: Val


def frozen(arguments: Arguments) -> Arguments:
    named = {name: _frozen(value) for name, value in arguments.named.items()}
    return Arguments([_frozen(value) for value in arguments.positional], named, arguments.others)


def _frozen(value: Val) -> Val:
    value = resolved(value)
    return value.reading(tuple(value.data.content)) if type(value.data) is Items else value


def maker_of(value: Val) -> Operation | None:
    made: Operation | None = value.data.made if type(value.data) is Unknown else None
    return made


def ancestry(values: Sequence[Val], most: int = 200) -> Iterator[Operation]:
    """The operations that the values may come from, nearest first."""
    pending, done = [value.data for value in values], set[int]()
    for data in pending:
        if len(done) > most:
            return
        if id(data) not in done:
            done.add(id(data))
            if type(data) is Unknown and data.made:
                yield data.made
                pending += [data.made.callee, *(given.data for given in data.made.arguments.values)]
            elif type(data) is Unknown:
                pending.append(data.of)
            elif type(data) in (Either, tuple):
                pending += (part.data for part in (data if type(data) is tuple else (data.yes, data.no)))
