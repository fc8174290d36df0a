"""Revisions of a repository in, a report out."""

from collections.abc import Sequence

from msgspec.structs import replace

from rules.checks.rule import Rule
from rules.core.options import Options
from rules.engine import reviewing as engine
from rules.engine.catalog import FAMILIES
from rules.engine.config import mistakes_added
from rules.engine.effect import effect_of
from rules.engine.gaps import distinct
from rules.engine.memo import Memo, remember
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


def open_tree(repo: Repository, tree: str, options: Options) -> Project:
    return Project(Snapshot(repo, tree), options)


def review_change(
    change: Change, rules: Sequence[Rule] | None = None, earlier: Sequence[Memo] | Report | None = None
) -> Report:
    """The rules' findings, what the CI runs did with the touched tests, and what became of earlier findings."""
    if change.runs and any(rule.id in FAMILIES["runs"] for rule in engine.chosen(change.head, rules)):
        from rules.facts.unheard import with_unread_output

        change = replace(change, runs=with_unread_output(change, change.runs), effect=lambda each: effect_of(each)[0])
    report = engine.check(change, rules)
    report.added_config_problems = mistakes_added(change.diff, change.base.snapshot, change.head.snapshot)
    if change.runs:
        report.unread += [Unread(*item) for item in change.runs.unread]
        report.runs_pending = change.runs.pending
        worked = set(report.rules) - {crash.rule for crash in report.errors}
        if worked.intersection(FAMILIES["runs"]):  # so the rows exist, and asking for them cannot crash
            from rules.facts.appearances import touched_rows

            report.touched_tests = list(touched_rows(change).values())
    if isinstance(earlier, Report):
        said = (*earlier.findings, *earlier.notes)
        follow([remember(finding, earlier) for finding in said], change, report, rules)
        report.earlier = [(finding, report.tracked.fates[finding.fingerprint]) for finding in said]
    elif earlier is not None:
        follow(earlier, change, report, rules)
    report.effect, gaps = effect_of(change)  # last, so that what only it reads has no part in a verdict
    report.gaps = distinct([*report.gaps, *gaps])
    return report


def follow(memos: Sequence[Memo], change: Change, report: Report, rules: Sequence[Rule] | None = None) -> None:
    from rules.engine.fates import track

    report.tracked = track(memos, change, report, engine.chosen(change.head, rules))
    report.gaps = distinct([*report.tracked.gaps, *report.gaps])
