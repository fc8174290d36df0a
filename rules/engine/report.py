"""The result of one analysis."""

from typing import Any

from msgspec import Struct, field

from rules.core.finding import Finding, Identity, Severity, Undecided
from rules.core.place import Place
from rules.syntax.runs.evidence import TouchedRow


class Unread(Struct, frozen=True, order=True):
    path: str
    reason: str


class Crash(Struct, frozen=True):
    rule: str
    path: str | None
    error: str


class Suppression(Struct, frozen=True):
    """A `skipjack: ignore[rule] reason` comment that the change adds."""

    identity: Identity
    place: Place
    reason: str
    inline: bool


class ConfigProblem(Struct, frozen=True):
    path: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}"


class Report(Struct):
    findings: list[Finding] = field(default_factory=list)
    """Worst first."""
    unread: list[Unread] = field(default_factory=list)
    errors: list[Crash] = field(default_factory=list)
    undecided: list[Undecided] = field(default_factory=list)
    """Where a finding is neither present nor proven absent. Paths are those of identities."""
    silenced: list[Identity] = field(default_factory=list)
    """Findings that an ignore comment hides."""
    suppressions: list[Suppression] = field(default_factory=list)
    config_problems: list[ConfigProblem] = field(default_factory=list)
    fail_on: Severity | None = None
    """From the repository's options."""
    rules: list[str] = field(default_factory=list)
    """The rules that ran."""
    renames: dict[str, str] = field(default_factory=dict)
    """The head's name for each file that the change renames, by its name at the merge base."""
    touched_tests: list[TouchedRow] = field(default_factory=list)
    """What the finished CI runs did with each test that the change adds or edits. Empty without such runs."""
    runs_pending: bool = False

    @property
    def complete(self) -> bool:
        return not self.unread and not self.errors

    def to_json(self) -> dict[str, Any]:
        """The public JSON form. Fields may be added, never removed or renamed."""
        return {
            "findings": [_finding_json(finding) for finding in self.findings],
            "unread": [{"path": file.path, "reason": file.reason} for file in self.unread],
            "errors": [{"rule": crash.rule, "path": crash.path, "error": crash.error} for crash in self.errors],
            "suppressions": [
                {
                    "rule": added.identity.rule,
                    "path": added.place.path,
                    "line": added.place.line,
                    "reason": added.reason,
                }
                for added in self.suppressions
            ],
            "config_problems": [
                {"path": problem.path, "line": problem.line, "message": problem.message}
                for problem in self.config_problems
            ],
            "touched_tests": [_touched_json(row) for row in self.touched_tests],
        }


def _place_json(place: Place) -> dict[str, Any]:
    return {"path": place.path, "line": place.line, "end_line": place.end_line}


def _touched_json(row: TouchedRow) -> dict[str, Any]:
    jobs = [{"job": each.job, "status": each.status.value, "reason": each.reason or None} for each in row.appearances]
    return {"name": row.name, "path": row.place.path, "line": row.place.line, "jobs": jobs}


def _finding_json(finding: Finding) -> dict[str, Any]:
    edit = finding.suggestion
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "fingerprint": finding.fingerprint,
        **_place_json(finding.place),
        "inline": finding.inline,
        "message": finding.message,
        "evidence": finding.evidence,
        "related": [_place_json(place) | {"note": place.note} for place in finding.related],
        "suggestion": edit and {"line": edit.line, "end_line": edit.end_line, "text": edit.text},
    }
