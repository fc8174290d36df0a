"""The engine's front door: revisions of a repository in, a report out."""

from collections.abc import Sequence

from rules.checks.rule import Rule
from rules.core.options import Options
from rules.engine import reviewing as engine
from rules.engine.catalog import FAMILIES
from rules.engine.report import Report, Unread
from rules.facts.view import Change
from rules.repo.diff import Diff
from rules.repo.git import Repository
from rules.repo.project import Project
from rules.repo.snapshot import Snapshot
from rules.syntax.runs.evidence import RunEvidence


def open_change(
    repo: Repository,
    merge_base: str,
    head: str,
    options: Options,
    description: str = "",
    runs: RunEvidence | None = None,
) -> Change:
    before, after = Snapshot(repo, merge_base), Snapshot(repo, head)
    return Change(Project(before, options), Project(after, options), Diff(before, after), description, runs)


def review(
    repo: Repository,
    merge_base: str,
    head: str,
    options: Options,
    description: str = "",
    runs: RunEvidence | None = None,
) -> Report:
    """Reviews two commits or trees. It needs no history between them."""
    return review_change(open_change(repo, merge_base, head, options, description, runs))


def review_change(change: Change, rules: Sequence[Rule] | None = None) -> Report:
    """The rules' findings, and what the CI runs did with the touched tests."""
    report = engine.check(change, rules)
    if change.runs:
        report.unread += [Unread(*item) for item in change.runs.unread]
        report.runs_pending = change.runs.pending
        worked = set(report.rules) - {crash.rule for crash in report.errors}
        if worked.intersection(FAMILIES["runs"]):  # so the rows exist, and asking for them cannot crash
            from rules.legacy.runs.matching import touched_rows

            report.touched_tests = list(touched_rows(change).values())
    return report
