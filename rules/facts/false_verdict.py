"""A launch that is judged by its exit status, although its program can exit 0 without having passed."""

from enum import Enum, auto

from msgspec import Struct

from rules.core.finding import Edit
from rules.core.marks import Gap
from rules.core.place import Place
from rules.model.native.outcomes.notices import FalsePass, Topic
from rules.model.native.programs import Program

__all__ = ["Judge", "Topic", "Verdict"]


class Judge(Enum):
    TEST = auto()
    CTEST = auto()
    RUNNER = auto()
    """A script or a CI step."""
    SKIP_CODE = auto()
    """Any runner that knows the project's skip code, which the program fails to return."""


class Verdict(Struct, frozen=True, kw_only=True):
    judge: Judge
    program: Program
    false_pass: FalsePass
    place: Place
    """Where the status is judged."""
    route: tuple[Place, ...] = ()
    """The other lines that lead to the launch."""
    advice: str = ""
    """A sentence that points to the repository's own way of checking."""
    example: Place | None = None
    fix: tuple[Edit, ...] = ()
    trace: tuple[tuple[str, Place], ...] = ()
    rests_on: tuple[Gap, ...] = ()
