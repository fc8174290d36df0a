"""The engine's only door: five questions, what is needed to put them, and the types of their answers.

Every answer is plain data that can be pickled. The rules and the model are imported by the call that needs them, so
that importing this module stays cheap.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from rules.checks.rule import Example, Rule
from rules.core.clock import within
from rules.core.effect import Effect, LaneEffect, LaneRuns, Ran, Standing, TestEffect
from rules.core.errors import InputError, UnreadableError
from rules.core.finding import Finding, Severity
from rules.core.lane_map import LaneMap, MappedLane, MappedTest, OnLane, Reason
from rules.core.marks import Gap
from rules.core.options import CONFIG_PATH, Options
from rules.core.place import DESCRIPTION_PATH, Place
from rules.core.prose import CODE_SPAN, code, counted, duration, fence_for, listed, printable, rough_duration
from rules.core.stack import with_room
from rules.core.timelines import Budgets, Cap, LaneBudget, Timeline
from rules.core.watch import watching
from rules.engine.catalog import FAMILIES, all_rules, family_of, known_rule, naming_of, rule_named
from rules.engine.config import MAX_CONFIG_EDITS, Configuration, configuration_at, load_options, options_in
from rules.engine.fixing import apply_fixes
from rules.engine.memo import Memo, digest_of, remember
from rules.engine.outline import Outline, merged_changes_at
from rules.engine.report import ConfigProblem, Fate, Hindsight, Report, Unread
from rules.engine.run_history import IdleTest, PastRun, history_of
from rules.engine.survey import Survey
from rules.repo.git import Repository
from rules.repo.history import MergedChange
from rules.repo.revisions import tree_of
from rules.syntax.runs.evidence import (
    CUT_SHORT,
    TOUCHED_TESTS,
    Appearance,
    JobRun,
    Results,
    RunEvidence,
    Status,
    TouchedRow,
)
from rules.syntax.runs.files import MAX_ARTIFACT_BYTES, Output, OutputKind
from rules.syntax.runs.lines import MAX_LOG_BYTES, over

__all__ = [  # noqa: RUF022 - grouped by purpose
    # The questions, and what they are put about
    "review",
    "load_engine",
    "scan",
    "shares_of_scan",
    "survey",
    "Survey",
    "why",
    "budget",
    "lane_map",
    "Repository",
    "tree_of",
    "Outline",
    "merged_changes_at",
    "MergedChange",
    # Options and rules
    "Options",
    "CONFIG_PATH",
    "ConfigProblem",
    "load_options",
    "MAX_CONFIG_EDITS",
    "Configuration",
    "configuration_at",
    "options_in",
    "Rule",
    "Example",
    "FAMILIES",
    "all_rules",
    "family_of",
    "known_rule",
    "rule_named",
    # Answers
    "Report",
    "Finding",
    "Severity",
    "Place",
    "DESCRIPTION_PATH",
    "Gap",
    "Unread",
    "Effect",
    "TestEffect",
    "Standing",
    "LaneEffect",
    "LaneRuns",
    "Ran",
    "LaneMap",
    "MappedLane",
    "MappedTest",
    "OnLane",
    "Reason",
    "Budgets",
    "LaneBudget",
    "Timeline",
    "Cap",
    "apply_fixes",
    "InputError",
    "UnreadableError",
    "watching",
    "within",
    # Earlier findings
    "Memo",
    "Fate",
    "hindsight",
    "Hindsight",
    "remember",
    "naming_of",
    "digest_of",
    # Finished CI runs
    "Output",
    "OutputKind",
    "MAX_LOG_BYTES",
    "MAX_ARTIFACT_BYTES",
    "CUT_SHORT",
    "over",
    "Results",
    "JobRun",
    "RunEvidence",
    "history_of",
    "PastRun",
    "IdleTest",
    "TouchedRow",
    "Appearance",
    "Status",
    "TOUCHED_TESTS",
    # The words that findings are made of
    "code",
    "CODE_SPAN",
    "counted",
    "duration",
    "rough_duration",
    "fence_for",
    "listed",
    "printable",
]


def review(
    repo: Repository,
    merge_base: str,
    head: str,
    options: Options,
    *,
    description: str = "",
    runs: RunEvidence | None = None,
    rules: Sequence[Rule] | None = None,
    earlier: Sequence[Memo] | Report | None = None,
) -> Report:
    """What a change brings in or makes worse. It needs no history between the two commits or trees.

    With `earlier`, the memos or the report of an earlier head, it also says what has become of those findings.
    """
    from rules.engine.analysis import open_change, review_change

    return review_change(open_change(repo, merge_base, head, options, description, runs), rules, earlier)


def hindsight(
    repo: Repository, change: MergedChange, memo: Memo, later: Sequence[MergedChange], options: Options
) -> Hindsight:
    """What became of a merged change's finding in the changes that followed it, oldest first."""
    from rules.engine.hindsight import look_back

    return look_back(repo, change, memo, later, options)


def load_engine() -> None:
    """For a process that is about to fork many reviews, each of which would otherwise import it all."""
    import_module("rules.engine.analysis")
    all_rules()


def scan(
    repo: Repository,
    tree: str,
    options: Options,
    *,
    paths: Sequence[str] = (),
    rules: Sequence[Rule] | None = None,
    surveys: Sequence[Survey] | None = None,
) -> Report:
    """Everything in one tree, or in these of its files and folders.

    With `surveys`, one for each of `shares_of_scan`, the rules have done their looking already.
    """
    from rules.engine.scanning import scan_tree, view_of

    return scan_tree(view_of(repo, tree, options, paths), rules, surveys)


def shares_of_scan(
    repo: Repository, tree: str, options: Options, paths: Sequence[str], rules: Sequence[Rule] | None
) -> list[list[Rule]]:
    """The rules, in groups that are worth a process each."""
    from rules.engine.scanning import shares_of, view_of

    return shares_of(view_of(repo, tree, options, paths), rules)


def survey(
    repo: Repository,
    tree: str,
    options: Options,
    paths: Sequence[str],
    rules: Sequence[Rule],
    progress: Callable[[int], None],
) -> Survey:
    """What one share sees. `progress` hears how many of its rules are done."""
    from rules.engine.scanning import survey_of, view_of

    return survey_of(view_of(repo, tree, options, paths), rules, progress)


def why(repo: Repository, tree: str, options: Options, test: str) -> dict[str, Any]:
    """Which lanes run a test, or what keeps it from running, in the JSON form of `skipjack why`."""
    from rules.engine.analysis import open_tree
    from rules.engine.inquiry import account_of

    return with_room(lambda: account_of(open_tree(repo, tree, options), test))


def budget(
    repo: Repository, tree: str, options: Options, lanes: Sequence[str] = (), jobs: Sequence[JobRun] = ()
) -> Budgets:
    """The caps and limits of every lane, or of those whose name or file holds one of these texts."""
    from rules.engine.analysis import open_tree
    from rules.engine.overview import overview

    project = open_tree(repo, tree, options)
    return Budgets(with_room(lambda: overview(project, lanes, jobs)), dict(sorted(project.unread.items())))


def lane_map(
    repo: Repository,
    tree: str,
    options: Options,
    paths: Sequence[str] = (),
    *,
    jobs: Sequence[JobRun] = (),
    part: tuple[int, int] = (0, 1),
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> LaneMap:
    """Every Python test, or those in these files and folders, against every lane.

    `part` is which share of how many to work out; `LaneMap.of` joins them. `progress` hears how many files of the share
    are done, and how many all shares have.
    """
    from rules.engine.analysis import open_tree
    from rules.engine.mapping import map_of
    from rules.engine.run_marks import with_runs

    project = open_tree(repo, tree, options)
    return with_room(lambda: with_runs(map_of(project, paths, part, progress), project, jobs))
