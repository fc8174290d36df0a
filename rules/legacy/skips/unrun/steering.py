"""The test files that may have lost their lane through a change to CI or to pytest's configuration."""

import posixpath
import re
from collections.abc import Hashable

from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.facts.lanes import Lane, lanes_in
from rules.facts.view import Change, View
from rules.legacy.suites.collect import configuration_for
from rules.legacy.suites.conftest import conftests_of
from rules.legacy.suites.coverage import Run, all_test_files, coverage_of, runs_of, unseen_scripts
from rules.model.ci.mentions import SHELL_SUFFIXES
from rules.model.ci.scripts import script_files
from rules.model.runners.pytest.configuration import CONFIG_NAMES
from rules.repo.project import Project

_MAX_RETIRED_FILES = 60
_RUNS_TESTS = regex(r"""["' ]pytest["' ]|pytest\.main|\bdiscover\b|load(Tests|_tests)|test_[\w*]{0,99}\.py|["']test_""")
_ADDS_A_RUN = regex(r"\s*(#|$)|\s*(- (run: )?)?(\w+=\S+ )*(python3?|pytest) .{0,200}test.{0,500}[^\\]$")


def steered_files(change: Change) -> list[str]:
    steering = frozenset(path for path in change.diff.touched if _may_take_away(change, path))
    is_reconfigured = any(_selects_differently(change, path) for path in change.diff.touched)
    lanes = (
        list(coverage_of(change.base).lanes) if is_reconfigured else _lanes_using(change.base, steering, change.head)
    )
    if not (runs := [run for lane in lanes for run in runs_of(lane).runs]):
        return []
    successors = _lanes_using(change.head, steering, change.base)
    first = [run for lane in successors for run in runs_of(lane).runs]
    paths = [path for path in change.base.derived(all_test_files) if change.diff.head_path(path) in change.head]
    kept = set() if is_reconfigured else set(map(_wording, first))
    altered = {_wording(run): run for run in runs if _wording(run) not in kept}
    lost = {
        change.diff.head_path(path): None
        for run in altered.values()
        for path in paths
        if run.selection.of_file(path).selected and not _is_kept(run, change.diff.head_path(path), path, first)
    }
    unclaimed = [path for path in lost if not _is_taken_whole(change.head, path)]
    return [*unclaimed[:_MAX_RETIRED_FILES], *_gated_files(change, runs, first)]


def _may_take_away(change: Change, path: str) -> bool:
    """Whether what the change does to this file could stop a lane from running a test."""
    if path not in change.base or re.search(r"(^|/)test_[^/]*\.py$", path):
        return False
    if path.endswith(".py"):
        return bool(_RUNS_TESTS.search(change.base.text(path, needed=False) or ""))
    if not path.endswith((*SHELL_SUFFIXES, ".yml", ".yaml")) or not (edits := change.diff.replacements(path)):
        return True
    lines = change.head.lines(path, needed=False)
    added = (line for edit in edits for line in lines[edit.new.start - 1 : edit.new.stop - 1])
    return any(edit.old for edit in edits) or not all(map(_ADDS_A_RUN.match, added))


def _wording(run: Run) -> Hashable:
    """Equal for two commands that select alike under one configuration."""
    options = run.node.env.get("PYTEST_ADDOPTS")
    return tuple(word.data for word in run.node.argv), run.node.cwd, options and options.data


def _lanes_using(project: Project, paths: frozenset[str], other: Project) -> list[Lane]:
    lanes = [lane for lane in lanes_in(View(project, paths, base=other)) if lane.mentions("test")] if paths else []
    scripts = [
        path for path in sorted(paths) if path.endswith(SHELL_SUFFIXES) and path in project.derived(script_files)
    ]
    return [*lanes, *unseen_scripts(project, lanes, scripts)]


def _selects_differently(change: Change, path: str) -> bool:
    name = posixpath.basename(path)
    if name in CONFIG_NAMES:
        old, new = (configuration_for(project, path).settings for project in (change.base, change.head))
        return any(
            key not in old or key not in new or old[key].data != new[key].data for key in {*old, *new} - {"markers"}
        )
    if name == "conftest.py":
        ignores = [
            [each.paths for conftest in conftests_of(project, path) for each in conftest.ignores.values()]
            for project in (change.base, change.head)
        ]
        return ignores[0] != ignores[1]
    return False


def _is_kept(old: Run, path: str, old_path: str, runs: list[Run]) -> bool:
    filters = old.selection.filters_for(old_path)
    return any(run.selection.of_file(path).selected and run.selection.filters_for(path) == filters for run in runs)


def _is_taken_whole(project: Project, path: str) -> bool:
    reaching = coverage_of(project).reaching(path)
    return any(answer.selected is not False and run.selection.takes_whole(path) for run, answer in reaching)


def _gated_files(change: Change, before: list[Run], after: list[Run]) -> list[str]:
    """The test files that name a variable which some lane no longer sets as it did."""
    old, new = ({(name, word.data) for run in runs for name, word in run.node.env.items()} for runs in (before, after))
    names = {name for name, _ in old - new if len(name) > 2}
    found = change.head.search(names, "*.py") if names else []
    return [path for path in found if is_test_module(path) and change.head.is_harness(path)][:_MAX_RETIRED_FILES]
