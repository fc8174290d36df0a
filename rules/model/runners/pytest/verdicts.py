"""Whether a command takes a file or a test, and if not, what stands in the way."""

from collections.abc import Iterable
from enum import Enum, auto

from msgspec import Struct

from rules.core.place import Place


class Obstacle(Enum):
    """From the farthest miss to the nearest."""

    NOT_NAMED = auto()
    TESTPATHS = auto()
    FILE_NAME = auto()
    IGNORED = auto()
    SCRIPT = auto()
    TEST_NAME = auto()
    NODE_ID = auto()
    DESELECTED = auto()
    KEYWORD = auto()
    MARKER = auto()
    GATE = auto()
    """It is selected, and skips for want of a variable or an option."""


class Verdict(Struct, frozen=True):
    selected: bool | None
    """None where it cannot be known."""
    reason: str = ""
    """A Markdown clause, where the answer is not yes."""
    place: Place | None = None
    """The setting or argument that decides."""
    obstacle: Obstacle | None = None
    marks: tuple[Place, ...] = ()
    """The test's own marks or gates that play a part, each with its name as the note."""
    cases: int | None = None
    """How many of a selected test's, where that is known."""
    is_likely: bool = False
    """Nothing known is in the way: the command is one shard of several, or may be given more options."""
    is_remote: bool = False
    """Unknown only because some unknown word might name the file."""

    @property
    def nearness(self) -> int:
        """A yes is nearer than an unknown answer, and that is nearer than any no."""
        return self.obstacle.value if self.obstacle else len(Obstacle) + 1 + self.is_likely + 2 * bool(self.selected)


YES = Verdict(True)
ELSEWHERE = Verdict(False, "its arguments name other paths", obstacle=Obstacle.NOT_NAMED)


def kept_by(subject: str, is_kept: bool | None, place: Place | None, obstacle: Obstacle) -> Verdict:
    if is_kept is None:
        return Verdict(None, f"{subject} may leave it out", place)
    return YES if is_kept else Verdict(False, f"{subject} leaves it out", place, obstacle)


def best(verdicts: Iterable[Verdict], otherwise: Verdict = ELSEWHERE) -> Verdict:
    """Of several chances."""
    return max(verdicts, key=lambda verdict: verdict.nearness, default=otherwise)


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    """Of several filters in a row: the first no, else the first unknown, else the last yes."""
    chosen = YES
    for verdict in verdicts:
        if verdict.selected is False:
            return verdict
        if chosen.selected:
            chosen = verdict
    return chosen
