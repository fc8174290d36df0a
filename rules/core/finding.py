"""What rules report, and what the engine makes of it."""

import hashlib
from enum import Enum, StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import Gap
from rules.core.place import Place

HABIT = 3


class Severity(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"
    NIT = "nit"

    @property
    def rank(self) -> int:
        """0 for the worst."""
        return list(Severity).index(self)

    def reaches(self, threshold: "Severity") -> bool:
        return self.rank <= threshold.rank


class Decision(Enum):
    """Why a defect may be no slip. The engine's policy has the last word."""

    WEAKENS = auto()
    """Its lines spell out that a check gets weaker, or that a test stops running."""
    LEAVES_OUT = auto()
    """Its lines spell out that something new is not for CI, such as a test that is run by hand."""
    CUSTOM = auto()
    """The project does the same elsewhere."""
    PRECAUTION = auto()
    """Nothing that the repository shows is harmed by it today."""


class Edit(Struct, frozen=True):
    """Whole lines to replace. Each line of `text` ends with a line end; empty text deletes them."""

    path: str
    line: int
    end_line: int
    text: str


class Identity(Struct, frozen=True, order=True):
    """Names a finding's cause without line numbers. `path` is the file's name at the merge base, if it had one."""

    rule: str
    path: str
    symbol: str
    subject: str

    @property
    def fingerprint(self) -> str:
        parts = "\0".join((self.rule, self.path, self.symbol, self.subject))
        return hashlib.sha256(parts.encode(errors="backslashreplace")).hexdigest()[:12]


class Defect(Struct, frozen=True, kw_only=True):
    """What a rule sees in one tree. Texts are Markdown in which reviewed code appears only through `prose.code`."""

    place: Place
    """The cause: the lines to mend."""
    symbol: str
    """The enclosing function, class or job; empty at the top of a file."""
    subject: str
    """Tells this defect from others in the same symbol. It holds no line number and no figure that may change."""
    message: str
    gist: str
    """A clause for the bottom line, such as "the GPU probe falls back to 0 and the suite skips green"."""
    evidence: str | None = None
    """Plain text, shown in a fixed-width block."""
    severity: Severity | None = None
    """Where it differs from the rule's."""
    related: tuple[Place, ...] = ()
    blame: tuple[Place, ...] = ()
    """Other lines whose change can bring the defect in, likeliest first. Used when `place` did not change."""
    harmed: Place | None = None
    """Where it takes effect, if that is far from the cause. While these lines stay, a rewritten cause is no news."""
    kind: str = ""
    """Three or more new defects of one kind in one file are a habit, and are reported as one."""
    habit_at: int = HABIT
    """Fewer, where two are hardly ever separate decisions."""
    convention: str = ""
    """For a skip: a text by which others like it are found. Where three older files have one, it is a note."""
    decision: Decision | None = None
    is_against_base: bool = False
    """It was found by comparing the file with the base's file of the same name."""
    magnitude: float = 0
    """A defect that the base has too is reported when this, or its severity, has grown."""
    fix: tuple[Edit, ...] = ()
    """The one right fix. The engine tries it in memory before offering it."""
    chart: str | None = None
    """Mermaid source."""
    links: tuple[tuple[str, str], ...] = ()
    """Titles and addresses of the CI jobs that are the evidence."""
    anchor: str = ""
    """The file that its fingerprint is made with, where one stays put while the lines to mend move: what fails."""
    rests_on: tuple[Gap, ...] = ()
    """The gaps that the verdict depends on. With any, it is no finding: the engine takes it as unknown."""


class Undecided(Struct, frozen=True, kw_only=True):
    """A rule cannot tell whether there is a defect here. A part left as None stands for any."""

    path: str | None = None
    symbol: str | None = None
    subject: str | None = None
    reason: str
    gaps: tuple[Gap, ...] = ()
    """What would have to be known. Yield it beside a finding too, so that the finding's fix is not held up by it."""
    places: tuple[Place, ...] = ()
    """The lines that it is about. A review names its gaps only if the change touches one of these, or the gap."""
    is_remote: bool = False
    """Its gaps hardly ever hide a defect. They are named only where an earlier finding vanishes behind them."""
    rule: str = ""
    """Filled in by the engine."""

    def covers(self, identity: Identity) -> bool:
        return (
            self.rule == identity.rule
            and self.path in (None, identity.path)
            and self.symbol in (None, identity.symbol)
            and self.subject in (None, identity.subject)
        )


class Finding(Struct, frozen=True, kw_only=True):
    """A defect as it is reported: placed on the line to comment on."""

    identity: Identity
    severity: Severity
    place: Place
    inline: bool
    message: str
    gist: str
    evidence: str | None = None
    related: tuple[Place, ...] = ()
    suggestion: Edit | None = None
    """The fix, where it covers exactly `place`."""
    fix: tuple[Edit, ...] = ()
    excerpt: tuple[str, ...] = ()
    """The first lines of `place`."""
    suggested_diff: tuple[str, ...] = ()
    """The rows of a diff that shows the suggestion."""
    chart: str | None = None
    links: tuple[tuple[str, str], ...] = ()
    kind: str = ""
    habit_at: int = HABIT
    anchor: str = ""
    weakens: bool = False
    """It says that a check gets weaker, or that a test stops running."""
    cause_path: str = ""
    """The file by which options for some paths apply to it."""
    ignore_comment: tuple[Place, str] | None = None
    """A line, and the comment that would silence it from above that line."""
    parts: tuple["Finding", ...] = ()
    """For a habit: each of its places as a finding of its own."""

    @property
    def rule(self) -> str:
        return self.identity.rule

    @property
    def singles(self) -> tuple["Finding", ...]:
        """One for each place: a habit's parts, or else itself."""
        return self.parts or (self,)

    @property
    def fingerprint(self) -> str:
        return replace(self.identity, path=self.anchor or self.identity.path).fingerprint
