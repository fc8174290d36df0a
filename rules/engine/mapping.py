"""Every Python test against every lane."""

from collections.abc import Callable, Iterator, Sequence

from rules.checks.skips.unrun.unseen import uncollected_defect
from rules.core.lane_map import LaneMap, MappedLane, MappedTest, OnLane, Reason
from rules.core.place import Place
from rules.core.prose import printable
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.engine.gaps import distinct, keyed
from rules.engine.standing import Placed, placed
from rules.facts.commands import lanes_for, work_of
from rules.facts.courses import files_in
from rules.facts.dead_tests import dead_tests
from rules.facts.lane_hosts import host_of
from rules.facts.lanes import Lane
from rules.facts.selection import Choice, Obstacle, tests_in
from rules.facts.uncollected import Why, is_meant_as_tests, uncollected
from rules.facts.view import View
from rules.repo.project import Project
from rules.repo.revisions import files_under

_ASKS_FOR_PACKAGE = regex(r"importorskip|find_spec|ImportError|ModuleNotFoundError")


def map_of(
    project: Project, names: Sequence[str], part: tuple[int, int], progress: Callable[[int, int], None]
) -> LaneMap:
    wanted = {path for name in names for path in files_under(project.snapshot, name)}
    written = sorted({*project.search(["test", "Test"], "*.py"), *filter(is_test_module, project.paths)})
    paths = [path for path in written if project.is_harness(path) and (not names or path in wanted)]
    paths = [path for path in paths if project.options.covers(path) and _has_tests(project, path)]
    own = paths[part[0] :: part[1]]
    progress(0, len(paths))
    if own:
        project.derived(_lanes_with_work, "")  # in one order, whichever part this is
    tests: list[MappedTest] = []
    lanes: dict[str, Lane] = {}
    for done, path in enumerate(own, 1):
        tests += _tests_of(project, path)
        lanes |= {lane.name: lane for lane in project.derived(_lanes_with_work, path)}
        progress(done, len(paths))
    named = {each.lane for test in tests for each in test.lanes}
    return LaneMap.of([LaneMap(tests, [_lane(lanes[name]) for name in named], project.unread)])


def _has_tests(project: Project, path: str) -> bool:
    """A file that is named as a test and cannot be read makes the map incomplete."""
    return bool(project.text(path, needed=is_test_module(path))) and is_meant_as_tests(project, path)


def _lanes_with_work(project: Project, path: str) -> list[Lane]:
    return [lane for lane in lanes_for(project, path) if work_of(lane).commands or work_of(lane).unread]


def _lane(lane: Lane) -> MappedLane:
    return MappedLane(lane.name, lane.place.path, lane.place.line, tuple(lane.triggers), lane.system == "script")


def _tests_of(project: Project, path: str) -> Iterator[MappedTest]:
    for each in uncollected(project, path, None):
        if each.why is not Why.FILE:
            name, reason = (
                f"{path}::{each.symbol.replace('.', '::')}",
                _reason(uncollected_defect(each).gist, each.place),
            )
            yield MappedTest(printable(name), path, each.place.line, 0, False, reason, [])
    for test in tests_in(project, path, None):
        found = placed(test, lanes := project.derived(_lanes_with_work, path))
        if _may_lack_something(found) and (dead := dead_tests(project, path, None).causes.get("::".join(test.names))):
            found = placed(test, lanes, dead)
        yield _test(found)


def _may_lack_something(found: Placed) -> bool:
    """Playing a test's guards costs more than all the rest, and proves a skip only if every lane's machine is known."""
    project, path, standing = found.test.project, found.test.path, found.standing
    if not standing.lanes or standing.maybe:
        return False
    is_known = all(each.command and host_of(each.command).known for each in found.choices.values() if each.selected)
    is_asked = is_known or _ASKS_FOR_PACKAGE.search(project.text(path) or "")
    return bool(is_asked) and project.derived(_has_guards, path)


def _has_guards(project: Project, path: str) -> bool:
    return any(files_in(View(project, frozenset([path]))))


def _test(found: Placed) -> MappedTest:
    test, standing = found.test, found.standing
    near = {
        name: each for name, each in sorted(found.choices.items()) if each.verdict.obstacle is not Obstacle.NOT_NAMED
    }
    lanes = [OnLane(name, each.selected, each.verdict.cases, _why_not(each)) for name, each in near.items()]
    refusals = [each for each in near.values() if each.selected is False]
    # A filter tells nothing where the command may be for other files altogether.
    sure = [each for each in refusals if each.command and each.command.of_file(test.path).selected is not None]
    misses = sure if standing.maybe else refusals
    runs = True if standing.lanes else None if standing.maybe or found.mention or not found.choices else False
    if runs:
        reason = None
    elif found.mention:
        reason = _reason("its file is named where no lane is seen to run it", found.mention)
    elif misses:
        reason = _why_not(max(misses, key=lambda each: each.verdict.nearness))
    elif found.choices:
        reason = Reason("no lane is seen to name its file" if near else "no lane names its file")
    else:
        reason = Reason("no lane of this repository runs Python tests")
    line = test.place.line if test.place.path == test.path else test.headings[0].line
    return MappedTest(printable(test.id), test.path, line, test.cases, runs, reason, lanes)


def _why_not(choice: Choice) -> Reason | None:
    if choice.selected is None:
        [gap] = distinct([keyed(choice.gap_for(choice.verdict.reason), choice.lane.project)])
        return _reason(gap.reason, gap.place)
    return None if choice.selected else _reason(choice.verdict.reason, choice.place)


def _reason(text: str, place: Place) -> Reason:
    return Reason(printable(text), place.path, place.line)
