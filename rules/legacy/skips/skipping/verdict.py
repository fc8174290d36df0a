"""Why a test is skipped, before tests with one cause are gathered into a defect."""

from msgspec import Struct

from rules.core.finding import Edit, Severity
from rules.core.place import Place


class Verdict(Struct, frozen=True, kw_only=True):
    subject: str
    place: Place
    cause: str
    """A Markdown clause."""
    advice: str
    outcome: str = "always skipped"
    related: tuple[Place, ...] = ()
    """These lines can bring the defect in too."""
    fix: tuple[Edit, ...] = ()
    severity: Severity = Severity.MEDIUM
    convention: str = ""
    is_file_wide: bool = False
    """All of a file's tests with this subject make one finding, wherever their guards stand."""
