"""What comes of starting a program."""

from collections.abc import Mapping

from msgspec import Struct, field

from rules.core.marks import NO_MARKS, Marks
from rules.core.place import Place
from rules.model.world.texts import Lines, Status
from rules.model.world.tree import Node


class Outcome(Struct, frozen=True, kw_only=True):
    node: Node
    """Its time limit and its children."""
    status: Status
    stdout: Lines = ()
    stderr: Lines = ()
    silence: Marks = NO_MARKS
    """What it depends on that `stdout` has no more lines than these. An empty output has no other place for marks."""
    written: Mapping[str, Lines] = field(default_factory=dict)
    """The files that it leaves changed, by their absolute or rooted path, each with all of its content."""
    missing: bool = False
    """The program that was named is not installed."""


class Wrote(Struct, frozen=True):
    """For `Play.seen`: a file is written."""

    key: str
    place: Place
    script: str
    """The innermost one that is running. Empty in a step of a CI job."""
