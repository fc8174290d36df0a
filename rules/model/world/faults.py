"""The one thing that goes wrong in a play. As a mark, a fault says that a value is its consequence."""

from collections.abc import Callable

from rules.core.marks import Mark
from rules.core.place import Place
from rules.model.world.tree import Node


class Fault(Mark, eq=False, kw_only=True):
    what: str
    """The first row of the trace, such as "rocminfo exits 1"."""
    loops: frozenset[object] = frozenset()
    """Python loops of unknown length that run exactly twice, to show what a later round does to an earlier one's."""


class ProgramFault(Fault, eq=False, kw_only=True):
    """A different answer from `spawn`. The program is not entered."""

    hits: Callable[[Node], bool]
    """Asked of each command, with its name, place and arguments, before it starts."""
    code: int = 1
    prints: tuple[str, ...] = ()
    """All of its standard output."""
    complains: tuple[str, ...] = ()
    """All of its standard error."""
    serves: bool = False
    """It is a server, so connections are refused from then on."""
    missing: bool = False
    """It is not installed: a shell gives 127, and Python raises `FileNotFoundError`."""


class CallFault(Fault, eq=False, kw_only=True):
    """The Python library call that is written here raises."""

    place: Place
    name: str
    error: str = "RuntimeError"


class ImportFault(Fault, eq=False, kw_only=True):
    """Importing this Python module raises `ImportError`."""

    module: str


class FileFault(Fault, eq=False, kw_only=True):
    """Python code that asks finds no file of these names, since what should have written them has crashed."""

    names: tuple[str, ...]
