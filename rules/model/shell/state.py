"""The shell's state on one path through a script, and how two paths meet."""

from collections.abc import Iterable

from msgspec import Struct, field

from rules.core.marks import NO_MARKS, Marks
from rules.model.shell.streams import either_stream
from rules.model.shell.variables import Variable, decided_by, either_variable
from rules.model.world.texts import NEVER, PASSED, UNKNOWN, Lines, Status
from rules.model.world.tree import Node
from rules.syntax.shell import tree as sh

FILE = "file:"
"""Files that the script writes are kept among its variables, under this prefix."""
_FROM_OUTSIDE = Variable({"0": UNKNOWN})


class State(Struct):
    sink: tuple[Node, ...]
    """The group that new commands are added to, after the groups that hold it."""
    variables: dict[str, Variable] = field(default_factory=dict)
    """Those that are missing may be set by whoever starts the script."""
    options: frozenset[str] = frozenset()
    cwd: str | None = ""
    status: Status = PASSED
    control: Marks = NO_MARKS
    """What the conditions that lead to this path depend on."""
    stdin: Lines | None = None
    stdout: Lines | None = None
    """None while nothing captures it."""
    alive: bool = True
    struck: bool = False
    """The play's fault has happened on this path."""
    silence: Marks = NO_MARKS
    """Why `stdin` holds no more than it does."""
    ragged: bool = False
    """No line end follows the last line of `stdin`."""

    def copy(self) -> "State":
        return State(
            self.sink,
            dict(self.variables),
            self.options,
            self.cwd,
            self.status,
            self.control,
            self.stdin,
            self.stdout,
            self.alive,
            self.struck,
            self.silence,
            self.ragged,
        )


class Process(Struct):
    """One shell or subshell."""

    exits: list[State] = field(default_factory=list)
    stopped: Status = NEVER
    """The failures at which `set -e` ends it."""
    discarded: list[State] | None = None
    """The paths on which an expansion has failed. A script drops the rest of that line, while a subshell ends."""
    traps: dict[str, sh.Statement] = field(default_factory=dict)


class Frame(Struct):
    """A call of a function, or a sourced file."""

    returns: list[State] = field(default_factory=list)
    shadowed: dict[str, Variable | None] = field(default_factory=dict)


class Jumps(Struct):
    fuel: int
    """What was left when the loop began."""
    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)


def meet(states: Iterable[State], marks: Marks = NO_MARKS) -> State:
    """The state where these paths join. `marks` is what decided between them.

    A play asks what follows if its fault happens, so the paths on which it has happened outrank the others.
    """
    every = list(states)
    alive = [state for state in every if state.alive]
    result, *others = [state for state in alive if state.struck] or alive or every[:1]
    for other in others:
        result = _meet(result, other, marks | (result.control ^ other.control))
    return result


def _meet(first: State, second: State, marks: Marks) -> State:
    variables = dict(first.variables)
    differing = [name for name, theirs in second.variables.items() if variables.get(name) is not theirs]
    for name in (*differing, *sorted(variables.keys() - second.variables.keys())):
        ours, theirs = variables.get(name, _FROM_OUTSIDE), second.variables.get(name, _FROM_OUTSIDE)
        variables[name] = either_variable(ours, theirs, marks)
    stdout = first.stdout
    if stdout is not None and second.stdout is not None and stdout is not second.stdout:
        stdout = tuple(decided_by(line, marks) for line in either_stream(stdout, second.stdout))
    return State(
        sink=common_groups(first.sink, second.sink),
        variables=variables,
        options=first.options | second.options,  # the stricter reading never claims that a failure is lost
        cwd=first.cwd if first.cwd == second.cwd else None,
        status=first.status.or_else(second.status),
        control=first.control & second.control,
        stdin=first.stdin if first.stdin == second.stdin else None,
        stdout=stdout,
        struck=first.struck,
        silence=first.silence | second.silence,
        ragged=first.ragged,
    )


def common_groups(first: tuple[Node, ...], second: tuple[Node, ...]) -> tuple[Node, ...]:
    return tuple(ours for ours, theirs in zip(first, second, strict=False) if ours is theirs)
