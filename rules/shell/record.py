"""What the interpreter saw on its way through a script. Rules ask their questions of this."""

from dataclasses import dataclass, field

from rules.finding import Place
from rules.launch.tree import Loss, Node
from rules.regex import regex
from rules.shell.syntax import Statement
from rules.shell.values import NO_MARKS, Mark, Marks, Status, Text
from rules.values import Value

_ONLOOKERS = regex(r"(sleep|pgrep|nvidia-smi|rocm-smi|amd-smi|dmesg|docker (logs|rm|stop|kill|ps)|ray stop|scancel)\b")


@dataclass(eq=False)
class Run(Mark):
    """One execution of a program. As a mark, its failure."""

    name: str
    argv: tuple[Text, ...]
    place: Place
    symbol: str
    stdin: str = ""
    after: Marks = NO_MARKS
    """The failures that lead to it."""
    node: Node | None = None
    """None for `echo`, `grep` and other commands that launch nothing."""
    dropped: Loss | None = None
    """The last thing that stood between its failure and the script's exit status."""
    output: "Output" = field(init=False)

    def __post_init__(self) -> None:
        self.output = Output(self)

    @property
    def line(self) -> str:
        return " ".join(word.data for word in self.argv)

    @property
    def only_looks_on(self) -> bool:
        """It watches or tidies up. When it runs after a failure, it is not what reports that failure."""
        return bool(_ONLOOKERS.match(self.line))


@dataclass(eq=False)
class Output(Mark):
    """What a program printed."""

    run: Run = field(repr=False)


@dataclass(eq=False)
class Assignment:
    name: str
    place: Place
    symbol: str
    value: Value[str]
    items: tuple[Value[str], ...] | None
    """For an array whose length is known."""
    exported: bool
    literal: bool
    """The value is written out here, perhaps as a default."""
    marks: Marks = NO_MARKS


@dataclass(eq=False)
class Calculation(Mark):
    place: Place
    symbol: str
    expression: str
    operands: dict[str, Value[str]]
    result: Value[int] | None
    marks: Marks = NO_MARKS
    is_error: bool = False
    """The shell refuses it, as with a division by zero."""
    feeds_timeout: bool = False


@dataclass(eq=False)
class Loop:
    place: Place
    symbol: str
    items: tuple[Value[str], ...] | None
    """None where they are unknown."""
    sources: tuple[str, ...]
    """The variables that its list is made from."""
    nodes: tuple[Node, ...]
    """The commands of all its rounds."""


@dataclass(frozen=True)
class Arm:
    runs: tuple[Run, ...]
    leaves: str | None
    """How every path leaves it early: "exit", "return", "continue" or "break"."""
    left_at: Place | None
    status: Status


@dataclass(eq=False)
class Branch:
    """An `if`, an `&&` or `||`, or an arm of a `case`."""

    syntax: object
    condition: Place
    symbol: str
    status: Status
    arms: tuple[Arm | None, Arm | None]
    """For a condition that holds, and for one that does not. None where that cannot be."""
    runs_before: int
    """How many runs the record held when the arms began."""


@dataclass
class Record:
    runs: list[Run] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)
    calculations: list[Calculation] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    functions: dict[str, Statement] = field(default_factory=dict)
    """The bodies of those that are defined, here or in sourced files."""
    called: set[str] = field(default_factory=set)
