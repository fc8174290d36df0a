"""Tests, their marks and their cases."""

import ast
import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property

from msgspec import Struct, field

from rules.core.place import Place
from rules.core.values import Value, merged
from rules.legacy.python.module import Definition, Module, argument
from rules.legacy.python.values import Frame, Known, number
from rules.model.world.tree import Limit
from rules.syntax.python.source import Function


class Mark(Struct, frozen=True, eq=False):
    name: str
    """As after `pytest.mark.`; unittest's decorators are "skip", "skipif" and "skipunless"."""
    place: Place
    """Where it is applied."""
    call: ast.Call | None
    """Its arguments, which for an alias are written elsewhere."""
    module: Module
    """The file that holds `call`."""
    frame: Frame = field(default_factory=Frame)
    """The arguments of the helper that made it."""


class Row(Struct, frozen=True):
    values: tuple[Known | None, ...]
    """One for each name of the axis."""
    place: Place
    id: str | None = None
    marks: tuple[Mark, ...] = ()


class Axis(Struct, frozen=True):
    """One `parametrize` mark, or one fixture with `params`."""

    names: tuple[str, ...]
    place: Place
    rows: tuple[Row, ...] | None = None
    origins: tuple[Place, ...] = ()
    """The lines that the rows came from."""
    possible_marks: frozenset[str] | None = None
    """The marks that some row has; None where they are unknown."""
    indirect: bool = False
    """The values go to fixtures, so the test's own arguments may differ from them."""


class Case(Struct, frozen=True):
    id: str | None
    """What stands between the brackets of its node id; None where that is unknown."""
    values: dict[str, Known | None]
    marks: tuple[Mark, ...]


class Test(Struct, frozen=True, eq=False, kw_only=True, dict=True):
    __test__ = False  # for pytest, when Skipjack's own tests import this name

    path: str
    """The file that it is collected from."""
    name: str
    place: Place
    """Its `def` line; that of its class where the `def` is in another file."""
    function: Function
    module: Module
    """The file that holds `function`."""
    classes: tuple[str, ...]
    scopes: tuple[Definition, ...]
    """Its classes and their bases, nearest first, and then its file."""
    is_unittest: bool
    flagged: frozenset[str] = frozenset()
    """Those of its names that `__test__` vouches for."""
    marks: tuple[Mark, ...]
    """Nearest first."""
    unknown_decorators: tuple[Place, ...]
    """Decorators and base classes that may give it more marks, each noted with its name."""
    find_fixtures: Callable[["Test"], dict[str, Definition]]
    find_axes: Callable[["Test"], tuple[Axis, ...]]

    @property
    def symbol(self) -> str:
        return ".".join((*self.classes, self.name))

    @property
    def node_id(self) -> str:
        """From the repository's root."""
        return "::".join((self.path, *self.classes, self.name))

    @property
    def marks_known(self) -> bool:
        return not self.unknown_decorators

    @cached_property
    def fixtures(self) -> dict[str, Definition]:
        """The repository's fixtures that it uses: directly, through others, or by `autouse`."""
        return self.find_fixtures(self)

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return self.find_axes(self)

    @cached_property
    def case_count(self) -> Value[int] | None:
        if any(axis.rows is None for axis in self.axes):
            return None
        origins = merged(*((*axis.origins, axis.place) for axis in self.axes), (self.place,))
        return Value(math.prod(len(axis.rows or ()) for axis in self.axes), origins)

    def cases(self) -> Iterator[Case]:
        """Lazily, since there may be billions. An axis whose rows are unknown counts as one row of unknown values."""
        choices = [axis.rows or (Row((None,) * len(axis.names), axis.place),) for axis in self.axes]
        for rows in itertools.product(*choices):
            values = {
                name: None if axis.indirect else value
                for axis, row in zip(self.axes, rows, strict=True)
                for name, value in zip(axis.names, row.values, strict=True)
            }
            ids = [row.id for row in rows if row.id is not None]
            marks = (*self.marks, *(mark for row in rows for mark in row.marks))
            yield Case("-".join(ids) if len(ids) == len(rows) else None, values, marks)

    @cached_property
    def timeout(self) -> Limit | None:
        """pytest-timeout's cap on each of its cases, where a mark sets one."""
        mark = next((mark for mark in self.marks if mark.name == "timeout"), None)
        if mark is None or mark.call is None or (given := argument(mark.call, 0, "timeout")) is None:
            return None
        seconds = number(mark.module, given, mark.frame)
        return None if seconds and seconds.data <= 0 else Limit(seconds, mark.place, "pytest.mark.timeout")
