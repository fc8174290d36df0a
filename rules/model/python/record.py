"""What the interpreter leaves in `Play.seen`, and the marks that say how a fault travelled."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from rules.core.marks import NO_MARKS, Gap, Happening, Mark, Marks
from rules.core.place import Place
from rules.core.values import Value
from rules.model.native.outcomes.notices import Notice
from rules.model.world.texts import Lines
from rules.model.world.tree import Node


class Guard(Struct, frozen=True):
    place: Place
    expects: str = ""
    """The errors that its handlers name."""


class GuardedCall(Struct, frozen=True):
    """A call of a library, or of the project's code from its harness, whose error something might catch."""

    place: Place
    symbol: str
    name: str
    """Dotted. Empty where the callee is unknown."""
    own: bool
    guards: tuple[Guard, ...]
    gap: Gap | None = None
    """Why the callee is unknown."""


class Import(Struct, frozen=True):
    place: Place
    symbol: str
    module: str
    """Absolute and dotted."""
    names: tuple[str, ...]
    """What is taken from it."""
    own: bool
    path: str | None
    """None for a library or a compiled extension."""
    guarded: bool


class Launch(Struct, eq=False):
    """A subprocess that Python code starts."""

    node: Node
    calls: tuple[tuple[Place, str], ...]
    """The calls that lead to it, each with the function that holds it, outermost first."""
    is_waited_for: bool = False
    """A server is not: it is left running, and stopped in the end."""
    is_polled: bool = False
    """A loop of unknown length asks whether it has ended."""
    is_stopped: bool = False
    """Some path may kill it before any waits for it."""


class Caught(Happening, eq=False):
    """A handler takes the fault's error."""

    symbol: str
    kind: str
    """As written, such as `Exception`."""


class Decided(Happening, eq=False):
    """A condition that the fault settles."""

    symbol: str


class Unset(Mark, eq=True):
    """It holds as long as nobody sets this environment variable."""

    name: str

    def __hash__(self) -> int:
        return hash(self.name)


TrialKind = Literal["test", "file", "script", "helper"]


class Result(Enum):
    PASSED = auto()
    SKIPPED = auto()
    FAILED = auto()
    UNKNOWN = auto()


class Ending(Struct, frozen=True):
    """One way in which a script or a test may end."""

    result: Result
    place: Place | None = None
    """Where it is left early."""
    symbol: str = ""
    marks: Marks = NO_MARKS
    """What leads to it."""
    reason: str = ""
    """A skip's own words."""
    code: int | None = None
    printed: Lines = ()
    """For a script: what it has printed by then."""
    notices: tuple[Notice, ...] = ()
    """For a script: its words of a skip or a wrong result that may stand at this end."""


class Trial(Struct, kw_only=True, eq=False):
    """A test, a script or a helper that was run, and how it may end."""

    name: str
    """A test's id without its parameters, or a file's path."""
    place: Place
    endings: tuple[Ending, ...]
    kind: TrialKind = "test"
    """A file stands for its tests, where they are never collected."""
    case: str = ""
    cases: Value[int] | None = Value(1)
    """How many it stands for. None where that is unknown."""
    node: Node | None = None
    work: tuple[object, ...] = ()
    """The checks, by their places, and the launches that it reaches."""
    escapes: tuple[Marks, ...] = ()
    """The consequences of the fault that it hands to code which is unknown."""
    seen: tuple[object, ...] = ()
    """Its part of `Play.seen`."""

    def may(self, result: Result) -> bool:
        return any(ending.result is result for ending in self.endings)


class Exhausted(Struct, frozen=True):
    """A script or a test has used up its steps."""

    gap: Gap


class Opened(Struct, frozen=True):
    """A file is read whose name is not known."""

    gap: Gap


class Gate(Struct, frozen=True):
    """A `skipif` or the like, as it was made."""

    place: Place
    symbol: str
    holds: bool | None
    marks: Marks
    reason: str


class Offer(Struct, frozen=True, eq=False):
    """What a test runner selects, whether or not it is entered."""

    node: Node
    files: Callable[[frozenset[str] | None], list[str]]
    """Gives those among the given ones, or all."""


class Entrusted(Struct, frozen=True):
    """Unknown code is handed a figure and a command, and so may launch the one under the other."""

    gap: Gap


class MayEndHangs(Struct, frozen=True):
    """Unknown code is told of a timeout or handed a process, or a launcher is patched."""

    gap: Gap


class Sought(Struct, frozen=True):
    """A text that is looked for in one that is unknown, such as a program's output."""

    text: str
    place: Place
    symbol: str


class Kept(Struct, frozen=True):
    """Consequences of the fault that outlive the tests, in a module or a class. Code that was not run may read them."""

    marks: Marks


class Weighed(Struct, frozen=True):
    """A comparison of something that comes of the fault."""

    place: Place
