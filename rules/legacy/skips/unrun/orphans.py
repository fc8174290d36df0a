"""The tests that no lane selects, and of which the author would want to hear."""

import ast
import posixpath
import re
from collections.abc import Hashable, Iterable, Iterator

from msgspec import Struct

from rules.core import roles
from rules.core.finding import Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.roles import is_run_by_hand, is_test_module
from rules.facts.view import Change, View
from rules.legacy.python.flow import calls_by_name
from rules.legacy.skips.novelty import files_with_tests, touched_tests
from rules.legacy.skips.unrun.steering import steered_files
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.coverage import Run, all_test_files, coverage_of
from rules.legacy.suites.gates import gates_of
from rules.legacy.suites.guards import guards_of
from rules.legacy.suites.model import Test
from rules.legacy.suites.reach import NO_CI, UNNAMED, Reach, mentions_of, reach_of
from rules.legacy.suites.script_selection import script_of
from rules.legacy.suites.selection import Obstacle
from rules.model.runners.pytest.configuration import folders_above
from rules.repo.project import Project

NEIGHBOURS_RUN = 2 / 3
"""Where fewer of the tests around a new one are run, leaving tests out of CI is the project's habit."""

_SAMPLE = 6
_MANY_FILES = 4
_PRIVATE_PATH = regex(
    r"""["']/(home|Users|lustre|mnt|scratch|nfs|gpfs)/(?!user|runner|test|fake|data/)[\w.-]+/[\w.-]+/"""
)
_MEASURES = regex(r"(^test_|_)(perf(ormance)?|bench(mark)?)$")
_OUTSIDE = regex(
    r"(?<![a-z])(profil\w*|benchmarks?|live|online|internet|network access|external|credentials?"
    r"|api[ _]?keys?|download\w*|real[ _](\w+[ _])?(backend|server|service|api|cluster|account|endpoint))(?![a-z])",
    re.I,
)


class Orphan(Struct, frozen=True):
    test: Test
    reach: Reach
    former: Run | None = None
    """The command that ran it at the base."""


def orphans_in(view: View) -> Iterator[Orphan | Undecided]:
    change = view.change
    steered = steered_files(change) if change else []
    for path in dict.fromkeys((*files_with_tests(view), *steered)):
        if not view.project.options.covers(path):
            continue
        tests = tests_in(view.project, path) if is_meant_as_tests(view.project, path) else []
        candidates = touched_tests(view, path) if tests and path not in steered else tests
        old = _at_base(change, path) if change and candidates else {}
        for test in candidates:
            before = old.get(test.symbol)
            if before and path not in steered and _signature(before) == _signature(test):
                continue
            reach = reach_of(test, past_doubt=change is not None)
            if reach is NO_CI and before and change and _is_switched_off(reach_of(before).run, change):
                reach = UNNAMED
            if reach.answer.selected is None:
                yield Undecided(symbol="", reason=reach.answer.reason)
                yield from [_said(reach.gap, test, change)] if reach.gap and change else ()
            elif not reach.answer.selected and (before or len(tests) > len(old) or _was_all_run(old)):
                yield from _judged(test, reach, before, change)


def _said(gap: Gap, test: Test, change: Change | None) -> Undecided:
    """The test is asked about because of the change, be that in its own file or in what selects it."""
    edited = test.path if not change or test.path in change.diff.touched else min(change.diff.touched)
    return Undecided(path=edited, symbol="", reason=gap.reason, gaps=(gap,))


def _is_switched_off(former: Run | None, change: Change) -> bool:
    """The command is still written there, as a comment or behind `if: false`. So CI has not just moved elsewhere."""
    if former is None:
        return False
    place = former.node.place
    written = change.base.lines(place.path, needed=False)[place.line - 1].strip(" -\t")
    return written in (change.head.text(change.diff.head_path(place.path), needed=False) or "")


def is_meant_as_tests(project: Project, path: str) -> bool:
    """A helper or a benchmark may have functions named `test_…` too."""
    if is_test_module(path):
        return True
    text = project.text(path) or ""
    is_support = re.search(r"conftest|__init__|util|helper|common|base|bench|mixin|template", posixpath.basename(path))
    return not is_support and "__main__" not in text and bool(re.search(r"^(def test_|class Test)", text, re.MULTILINE))


def _at_base(change: Change, path: str) -> dict[str, Test]:
    return {test.symbol: test for test in tests_in(change.base, change.diff.base_path(path))}


def _was_all_run(old: dict[str, Test]) -> bool:
    """Otherwise a new name in a file that did not grow is an unrun test that was renamed."""
    return all(reach_of(test).answer.selected for test in old.values())


def _signature(test: Test) -> Hashable:
    """What a selection can depend on."""
    project = test.module.project
    script = project.derived(script_of, test.path)
    called = script and (test.name in script.reached, script.runners, script.reflects)
    switches = frozenset(gate.switch for gate in gates_of(test))
    per_case = tuple(axis.possible_marks for axis in test.axes) if "marks" in test.module.source.text else ()
    return test.path, frozenset(mark.name for mark in test.marks), per_case, switches, called


def _judged(test: Test, reach: Reach, before: Test | None, change: Change | None) -> Iterator[Orphan | Undecided]:
    if any(guard.is_plain for form in (test, before) if form for guard in guards_of(form)):
        return
    if any(is_run_by_hand(name) for name in (test.path, *(mark.note for mark in reach.answer.marks))):
        return
    if _serves_another_test(test) or (not before and _PRIVATE_PATH.search(test.module.source.text)):
        return
    if reach.answer.obstacle is Obstacle.GATE and _is_rightly_opt_in(test):
        return
    former = None
    if before:
        was = reach_of(before)
        former = was.run if was.answer.selected else None
        if former is None or (former.lane.system == "script" and not _survives(former.lane.path, change)):
            return
    elif not _stands_out(test, reach, change):
        return
    obstacle = reach.answer.obstacle
    understood = {node.place.path for run in (former, reach.run) if run for node in (*run.above, run.node)}
    understood |= {place.path for place in (reach.answer.place, *(former.node.reasons if former else ())) if place}
    mentions = mentions_of(test.module.project, test.path) if obstacle is not Obstacle.GATE else []
    read = {
        node.place.path
        for run, _ in coverage_of(test.module.project).reaching(test.path)
        for node in (run.node, *run.above)
    }
    unexplained = [place for place in mentions if place.path not in understood | read]
    if place := next((place for place in unexplained if not _imports_something_else(place, test)), None):
        gap = Gap(place, f"this names {code(test.path)}, and may be how tests are run that no lane is seen to select")
        yield Undecided(symbol="", reason=gap.reason)
        yield _said(gap, test, change)
    else:
        yield Orphan(test, reach, former)


def _imports_something_else(place: Place, test: Test) -> bool:
    """`from test_ring import make_ring` runs no test of that file."""
    project, stem = test.module.project, posixpath.basename(test.path).removesuffix(".py")
    line, own = project.lines(place.path, needed=False)[place.line - 1], (*test.classes, test.name)[0]
    if not re.match(rf"\s*from +[\w.]*\b{re.escape(stem)} +import +[^*]", line):
        return False
    others = (test.module.source.text.replace(f" {own}", "", 1), project.text(place.path, needed=False) or "")
    return not any(re.search(rf"\b{re.escape(own)}\b|__main__|globals\(", text) for text in others)


def _serves_another_test(test: Test) -> bool:
    """A helper that happens to be named like a test: another calls it, or hands it to `spawn`."""
    source = test.module.source
    handed_on = [name for name in source.nodes(ast.Name) if name.id == test.name and not test.classes]
    callers = map(source.function_of, (*calls_by_name(test.module).get(test.name, ()), *handed_on))
    return any(caller and caller is not test.function and caller.name.startswith("test") for caller in callers)


def _is_rightly_opt_in(test: Test) -> bool:
    """It is opt-in because it only measures, or talks to something that CI should not depend on."""
    gates = gates_of(test)
    words = (test.symbol, *(gate.switch for gate in gates), *(gate.guard.reason for gate in gates if gate.guard))
    return bool(_OUTSIDE.search(" ".join(words)))


def _survives(path: str, change: Change | None) -> bool:
    return change is not None and change.diff.head_path(path) in change.head


def _stands_out(test: Test, reach: Reach, change: Change | None) -> bool:
    """Whether a test that never ran is left out by oversight, as far as its surroundings tell."""
    answer, project = reach.answer, test.module.project
    if roles.is_benchmark(test.path) or re.search(r"[/_](perf|benchmarks?)[_.]", test.path):
        return False
    if _MEASURES.search(test.name):
        return False
    if answer.obstacle is Obstacle.MARKER and change and _is_known_to_stay_out(change.base, answer.marks):
        return False
    if answer.marks or answer.obstacle is Obstacle.SCRIPT:
        return True
    if answer.obstacle in (Obstacle.IGNORED, Obstacle.DESELECTED):
        is_surprise = (
            change and test.path in change.diff.added and not (answer.place and change.diff.touches(answer.place))
        )
        if not is_surprise:
            return False
    neighbours = project.derived(neighbours_of, test.path, frozenset(change.diff.added if change else ()))
    if answer.obstacle in (Obstacle.NODE_ID, Obstacle.KEYWORD, Obstacle.MARKER, Obstacle.TEST_NAME):
        return project.derived(_most_tests_run, test.path, tuple(neighbours[:_SAMPLE]))
    return project.derived(_most_files_run, tuple(neighbours))


def _is_known_to_stay_out(base: Project, marks: Iterable[Place]) -> bool:
    """Many older files carry the mark, or its registration says that CI leaves it out."""
    for name in {mark.note for mark in marks}:
        says_so = re.compile(rf"(?im)^\W*{re.escape(name)}:.*\b(not|never|excluded|skipped)\b.{{0,30}}\bCI\b")
        settings = base.search([f"{name}:"], "*pyproject.toml", "*pytest.ini", "*setup.cfg", "*tox.ini")
        if any(says_so.search(base.text(path, needed=False) or "") for path in settings):
            return True
        if len(base.search([f"mark.{name}"], "*test*.py")) > _MANY_FILES:
            return True
    return False


def neighbours_of(project: Project, path: str, added: frozenset[str]) -> list[str]:
    """The older test files of its folder, or else of the nearest folder above that has any."""
    others = [other for other in project.derived(all_test_files) if other != path and other not in added]
    for folder in folders_above(path):
        beside = [other for other in others if posixpath.dirname(other) == folder == posixpath.dirname(path)]
        below = [other for other in others if other.startswith(f"{folder}/")]
        if beside or below:
            return beside or below
    return []


def _is_most(verdicts: list[bool]) -> bool:
    return bool(verdicts) and sum(verdicts) >= NEIGHBOURS_RUN * len(verdicts)


def _most_files_run(project: Project, paths: tuple[str, ...]) -> bool:
    return _is_most([coverage_of(project).collects(path) for path in paths])


def _most_tests_run(project: Project, path: str, neighbours: tuple[str, ...]) -> bool:
    own = [bool(reach_of(test).answer.selected) for test in tests_in(project, path)]
    if any(own):
        return 2 * sum(own) >= len(own)
    return _is_most([any(reach_of(test).answer.selected for test in tests_in(project, other)) for other in neighbours])
