"""Whether CI runs a test, and if not, what comes nearest."""

import posixpath
import re

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.core.values import Value
from rules.facts.boundaries import dropped_by, scripts_started
from rules.facts.lanes import Lane
from rules.facts.rosters import commented_out as commented_out
from rules.facts.rosters import mentions_of as mentions_of
from rules.legacy.launch.trees import files_of
from rules.legacy.suites.coverage import Run, coverage_of
from rules.legacy.suites.gates import OF_LAUNCHERS, Gate, gates_of
from rules.legacy.suites.model import Test
from rules.legacy.suites.pytest_selection import PytestSelection
from rules.legacy.suites.script_selection import ScriptSelection
from rules.legacy.suites.selection import YES, Answer, Obstacle, strictest
from rules.model.runners.pytest.configuration import CONFIG_NAMES
from rules.model.world.tree import Kind
from rules.repo.project import Project

_STARTS_RANKS = regex(r"subprocess|spawn|__file__|launch|Process|environ\[.{1,12}\] *=[^=]")


class Reach(Struct, frozen=True):
    answer: Answer
    run: Run | None = None
    """The command that the answer is about."""
    gap: Gap | None = None
    """Why the answer is unknown, where every lane was asked."""


UNNAMED = Reach(Answer(False, "no command names it", obstacle=Obstacle.NOT_NAMED))
NO_CI = Reach(Answer(None, "no CI in this repository runs Python tests"))


def answer_of(run: Run, test: Test) -> Answer:
    """Whether the command selects the test and turns on the switches that it needs."""
    if (answer := run.of_file(test.path)).selected is not False:
        answer = run.selection.of_test(test)
    if answer.selected is None and isinstance(run.selection, ScriptSelection):
        answer = _even_if_started(run.lane, run.node.place, test) or answer
    if answer.selected is False:
        return answer
    return strictest([answer, *(_passes(run, gate) for gate in run.lane.project.derived(_gates, test))])


def _even_if_started(lane: Lane, place: Place, test: Test) -> Answer | None:
    """Which files a driver picks may be unknown, and yet beside the point for one that runs nothing as a script."""
    answer = ScriptSelection(lane.project, Value(test.path), "", place).of_test(test)
    started = scripts_started(lane, place) if answer.selected is False and place.path.endswith(".py") else set()
    others = [lane.project.text(path, needed=False) or "" for path in started - {test.path} if is_test_module(path)]
    return answer if test.path in started and 2 * sum("__main__" in text for text in others) > len(others) else None


def _gates(project: Project, test: Test) -> list[Gate]:
    return gates_of(test)


def _passes(run: Run, gate: Gate) -> Answer:
    switch, selection = gate.switch, run.selection
    if gate.guard is None:
        shut: bool | None = isinstance(selection, PytestSelection) and switch not in selection.arguments.options
        is_hidden = isinstance(selection, PytestSelection) and bool(selection.arguments.unknown)
    else:
        shut = gate.shuts_out(run.node.env)
        is_hidden = bool(shut) and switch not in run.node.env and _may_be_set(run, switch)
        is_hidden = is_hidden or (switch in OF_LAUNCHERS and _may_have_ranks(run, gate))
    if shut is False:
        return YES
    if shut is None or is_hidden:
        return Answer(None, f"it is not known whether {code(switch)} is turned on", gate.place)
    marks = (gate.place.noted(switch),)
    if wrapper := dropped_by(switch, (*run.above, run.node)):
        reason = f"it skips without {code(switch)}, which {code(wrapper.name)} is not told to pass on"
        return Answer(False, reason, wrapper.place, Obstacle.GATE, marks)
    return Answer(False, f"it skips without {code(switch)}, which is not turned on", None, Obstacle.GATE, marks)


def _may_have_ranks(run: Run, gate: Gate) -> bool:
    """A launcher sets its variables; and a test may start the file again under one."""
    if any(node.multi_rank or node.ranks or node.kind is Kind.ALLOCATION for node in run.above):
        return True
    project = run.lane.project
    text = project.text(gate.place.path, needed=False) or ""
    is_shared = not is_test_module(gate.place.path)
    is_named_elsewhere = any(place.path not in files_of(run.lane) for place in mentions_of(project, gate.place.path))
    return is_shared or is_named_elsewhere or bool(_STARTS_RANKS.search(text))


def _may_be_set(run: Run, variable: str) -> bool:
    if run.lane.system == "script":
        return True  # by whatever launches the script
    project = run.lane.project
    assignment = re.compile(
        rf"""{re.escape(variable)}(["']\]? *(=[^=]|:)|=)|(setdefault|setenv|putenv)\(.{re.escape(variable)}"""
    )
    chain = (*run.above, run.node)
    images = {node.dockerfile for node in chain}  # their variables are in the environment already
    for path in project.search([variable]):
        name = posixpath.basename(path)
        if name in CONFIG_NAMES or name.endswith(".env") or ("dockerfile" in name.lower() and path not in images):
            return True
        if name in ("conftest.py", "__init__.py") and assignment.search(project.text(path, needed=False) or ""):
            return True
    scripts = (path for path in run.lane.reach - {run.lane.path} - images if not path.endswith(".py"))
    if any(variable in (project.text(path, needed=False) or "") for path in scripts):
        return True
    return _is_exported(run, variable) and not dropped_by(variable, chain)


def _is_exported(run: Run, variable: str) -> bool:
    """Whether the lane's own text names the variable, though the command's environment lacks it."""
    pending = [run.lane.spec]
    while pending:
        node = pending.pop()
        if variable in node.fields or re.search(rf"^[^#\n]*{re.escape(variable)}.*GITHUB_ENV", node.text or "", re.M):
            return True
        pending += (*node.items, *node.fields.values())
    return False


def reach_of(test: Test, *, past_doubt: bool = True) -> Reach:
    """Without `past_doubt`, the first lane that may run the test ends the search."""
    project = test.module.project
    coverage = coverage_of(project)
    if coverage.last_hit and (answer := answer_of(coverage.last_hit, test)).selected:
        return Reach(answer, coverage.last_hit)
    nearest = UNNAMED
    for run, _ in coverage.reaching(test.path):
        answer = answer_of(run, test)
        if answer.selected or (answer.selected is None and (not past_doubt or _doubts_any_test(run, test.path))):
            coverage.last_hit = run if answer.selected else coverage.last_hit
            return Reach(answer, run)
        if answer.nearness > nearest.answer.nearness:
            nearest = Reach(answer, run)
    if nearest.answer.selected is None and nearest.run:
        place = nearest.answer.place or nearest.run.node.place
        return replace(nearest, gap=_gap(place, nearest.run.lane, nearest.answer.reason))
    for lane, node in coverage.blind_spots(test.path):
        if not _even_if_started(lane, node.place, test):
            gap = _gap(node.place, lane, node.opaque or f"{code(node.name)} is not read")
            return Reach(Answer(None, f"a part of {code(lane.title)} cannot be read", node.place), gap=gap)
    if next(coverage.runs(), None) is None:
        return NO_CI
    return nearest


def _gap(place: Place, lane: Lane, reason: str) -> Gap:
    return Gap(place, f"{code(lane.title)} may run tests that no other lane does: {reason}")


def _doubts_any_test(run: Run, path: str) -> bool:
    """Whether no edit of the file could have lifted the doubt, so that there is no earlier finding to resolve."""
    if isinstance(run.selection, PytestSelection) and run.selection.arguments.unknown:
        return True
    is_unfiltered = isinstance(run.selection, ScriptSelection) or run.selection.takes_whole(path)
    return is_unfiltered and run.of_file(path).selected is None
