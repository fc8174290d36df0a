"""The checks of one file before and after a change, paired case by case."""

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property

from msgspec import Struct

from rules.core.marks import gaps_in
from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.bounds import Bound, bounds_of
from rules.facts.named_bounds import NUMBER
from rules.facts.parts import affected_names, names_using
from rules.facts.view import Change
from rules.facts.workings import Working, workings_of
from rules.model.python.dtypes import BYTES, dtype_of
from rules.model.python.finder import LIBRARIES
from rules.model.python.operations import Form, Operation
from rules.repo.project import Project
from rules.syntax.python.source import Source

FIGURES = regex(rf"{NUMBER}|\s|,(?=\s*[])])")


class Surroundings(Struct, frozen=True, eq=False, dict=True):
    """What all the checks of one test have in common. A test may have thousands."""

    project: Project
    working: Working
    bounds: list[Bound]

    @cached_property
    def narrow_types(self) -> set[str]:
        calls = (one for one in self.working.operations if one.callee)
        types = (dtype_of(given.data) for one in calls for given in one.arguments.values)
        return {dtype[1] for dtype in types if dtype and "float" in dtype[1] and BYTES[dtype[1]] < BYTES["float32"]}

    @cached_property
    def steps(self) -> set[str]:
        """The test's own statements that compute, with no figures."""
        checks = {bound.check for bound in self.bounds}
        steps = (one for one in self.working.operations if one.callee and len(one.calls) == 1 and one not in checks)
        sources = ((self.project.parsed(one.place.path, Source, needed=False), one.node) for one in steps)
        statements = {source.statement_of(node) for source, node in sources if source}
        return {FIGURES.sub("", ast.unparse(statement)) for statement in statements}

    @cached_property
    def bare_bounds(self) -> set[tuple[int, float, tuple[Place, ...]]]:
        """The sign, number and origins of each bound that no parameter names."""
        return {(one.sign, one.number, one.origins) for one in self.bounds if not one.name}

    def bounds_against(self, bound: Bound) -> list[float]:
        """Those that hold the same measure from the other side."""
        return self._by_measure.get((-bound.sign, _measure(bound)), [])

    @cached_property
    def _by_measure(self) -> dict[tuple[int, str], list[float]]:
        found = defaultdict(list)
        for one in (one for one in self.bounds if not one.name):
            found[one.sign, _measure(one)].append(one.number)
        return found


def _measure(bound: Bound) -> str:
    return ast.unparse(bound.measure) if bound.measure else ""


class Check(Struct, eq=False):
    around: Surroundings
    operation: Operation
    text: tuple[str, ...]
    """Of the calls that lead to it, with no figures."""
    bounds: list[Bound]


class SideBySide:
    def __init__(self, change: Change, path: str, old_lines: tuple[Place, ...], new_lines: tuple[Place, ...]) -> None:
        """The lines are those that may move a bound, here or in a helper."""
        base, head, diff, old_path = change.base, change.head, change.diff, change.diff.base_path(path)
        if any(place.path in (path, old_path) for place in (*old_lines, *new_lines)):
            only = names_using(base, old_path, old_lines) | names_using(head, path, new_lines)
        else:
            only = affected_names(head, base, path) or frozenset()
        then = workings_of(base, old_path, only, old_lines)
        old = _checks(base, then)
        now = workings_of(head, path, only, new_lines) if old else []
        self.steps = sum(stage.healthy.steps for stage in {working.stage for working in (*then, *now)})
        self.checks = _checks(head, now)
        new, line_of = list(self.checks), {check: diff.moved(check.operation.place) for check in old}
        self.pairs = _matched(old, new, lambda c: (_case_of(c), c.text, _numbers(c)), in_full=False)
        self.pairs += _matched(old, new, lambda c: (_case_of(c), c.text))
        self.pairs += _matched(old, new, lambda c: (_case_of(c)[1], c.text))  # in a test that is renamed
        self.pairs += _matched(old, new, lambda c: (_case_of(c), line_of.get(c) or _start_of(c.operation.place)))
        lost = {_case_of(check)[0] for check in old}
        bereft = (one for one in now if one.trial and one.trial.name.partition("::")[2] in lost)
        calls = (call for one in bereft for call in one.operations if _is_foreign(call))
        calls = (call for call in calls if any(map(call.place.overlaps, new_lines)))
        self.gaps = tuple(gap for call in calls for gap in gaps_in(call.result.marks) if gap.place == call.place)
        """The new calls of code from outside that a check may have moved into."""


def _is_foreign(call: Operation) -> bool:
    is_named = call.form is Form.CALL and bool(call.name) and len(call.operands) > 1
    return is_named and call.name.partition(".")[0] not in LIBRARIES and not (call.callee and call.callee.own)


def _checks(project: Project, workings: list[Working]) -> list[Check]:
    """A check that is met again, as in a loop, has the bounds of all its rounds."""
    found: dict[Hashable, Check] = {}
    for working in workings:
        around = Surroundings(project, working, list(bounds_of(working)))
        for bound in around.bounds:
            operation = bound.check
            key = working.trial and (working.trial.name, working.trial.case), operation.calls, operation.node
            if key not in found:
                text = tuple(_bare(project, place) for place, _ in operation.calls)
                found[key] = Check(around, operation, text, [])
            found[key].bounds.append(bound)
    return list(found.values())


def _bare(project: Project, place: Place) -> str:
    lines = project.lines(place.path, needed=False)[place.line - 1 : place.end_line]
    return FIGURES.sub("", "".join(lines).replace("'", '"'))


def _case_of(check: Check) -> tuple[str, str]:
    trial = check.around.working.trial
    return (trial.name.partition("::")[2], trial.case) if trial else ("", "")


def _numbers(check: Check) -> Hashable:
    return frozenset((bound.name, bound.sign, bound.number) for bound in check.bounds)


def _start_of(place: Place) -> tuple[str, int]:
    return place.path, place.line


def _matched(
    old: list[Check], new: list[Check], key: Callable[[Check], Hashable], *, in_full: bool = True
) -> list[tuple[Check, Check]]:
    """Takes the pairs out of both lists. `in_full`: only where both sides have as many of a kind."""
    groups: dict[Hashable, tuple[list[Check], list[Check]]] = defaultdict(lambda: ([], []))
    for side, checks in enumerate((old, new)):
        for check in checks:
            groups[key(check)][side].append(check)
    pairs = [pair for a, b in groups.values() if len(a) == len(b) or not in_full for pair in zip(a, b, strict=False)]
    taken = {check for pair in pairs for check in pair}
    old[:], new[:] = ([check for check in side if check not in taken] for side in (old, new))
    return pairs
