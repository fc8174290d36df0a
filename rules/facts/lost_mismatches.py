"""The mismatches that fail nothing: where each is lost, and whether something else would catch the wrong value."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from rules.core.regex import regex
from rules.facts import comparisons
from rules.facts.comparisons import is_about_values, is_check, is_closeness, is_judged, sides_of, verb
from rules.facts.mismatches import MAX_SUSPECTS, Mismatches, Outcome, Suspect, play_open
from rules.facts.vacuities import (
    Doubt,
    Flaw,
    Vacuity,
    asserted,
    frames_of,
    is_named,
    is_test,
    must_judge,
    unless_unknown,
    vacuity,
)
from rules.model.python import effects
from rules.model.python.operations import Form, Operation
from rules.repo.project import Project
from rules.syntax.python.source import Function, Source
from rules.syntax.python.spelling import last_name

_REFERENCE = regex(r"(?<![a-z])(ref|golden|expected)(?![a-z])")
_SETTING = regex(r"(?i)rank|verbos|debug|environ|getenv|world_size|device_count|returncode|exitcode|%")
_VERDICT_WORD = regex(r"\b(PASS|FAIL)(?:ED)?\b")


def lost_mismatches(played: Mismatches) -> Iterator[Vacuity | Doubt]:
    """A line is cleared if its outcome counts on any way that leads to it."""
    plain = (one for run in played.runs for one in run.working.operations if id(one.result.data) in run.deciding)
    cleared = {node for one in plain if is_closeness(one) for node in one.nodes}
    found: dict[ast.AST, list[tuple[Vacuity, Outcome]]] = defaultdict(list)
    for outcome in played.outcomes:
        if is_check(outcome.operation) or not must_judge(outcome.frames[0][0]):
            continue
        if not outcome.is_lost or outcome.after.skips(outcome.row):
            cleared.update(outcome.operation.nodes)
        elif lost := _unjudged(outcome, depth := _depth_of_loss(outcome)):
            found[outcome.operation.nodes[depth]].append((lost, outcome))
    for node, losses in found.items():
        losses.sort(key=lambda pair: (pair[0].flaw.value, not pair[0].fix, not is_closeness(pair[1].operation)))
        first, telling = losses[0]
        alike = (outcome for _, outcome in losses if outcome.operation.node is telling.operation.node)
        if node not in cleared and not any(_is_made_up_for(played, one, node, first.flaw) for one in alike):
            has_others = any(map(is_about_values, played.standing(telling.run)))
            gap = next(filter(None, (outcome.gap for _, outcome in losses)), None)
            yield unless_unknown(replace(first, has_other_checks=has_others), gap)
    yield from _overwritten(played)


def _depth_of_loss(outcome: Outcome) -> int:
    """The frame to blame: the first on the way out that neither hands the outcome on nor is there only to compare."""
    for depth in range(len(outcome.frames) - 1, 0, -1):
        source, node = outcome.frames[depth]
        function = source.function_of(node)
        if is_test(source, function):
            return depth
        only_compares = function is not None and effects.may_compare(function.name) and len(function.args.args) > 1
        is_comprehension = source.contains(outcome.frames[depth - 1][1], node)
        if not (only_compares or is_comprehension or outcome.is_returned_at(depth)):
            return depth
    return 0


def _unjudged(outcome: Outcome, depth: int) -> Vacuity | None:
    operation, (source, node) = outcome.operation, outcome.frames[depth]
    function = source.function_of(node)
    is_called_too = function is not None and is_named(source, function)  # a test that a script's own runner calls
    is_handed_on = (outcome.has_no_caller or is_called_too) and depth == 0 and outcome.is_returned_at(0)
    if is_handed_on or outcome.run.project.derived(_is_read_by_a_launcher, source):
        return None
    home, within = outcome.frames[min(depth + 1, len(outcome.frames) - 1)]
    if (helper := home.function_of(within)) and helper is not function and isinstance(node, ast.Call):
        if outcome.is_returned_at(depth + 1):
            return _helpers_loss(Flaw.HELPER_RETURNS, outcome, depth, node, helper)
        is_telling = outcome.branch or is_closeness(operation) or operation.form is not Form.OPERATOR
        is_lost = is_telling and not outcome.has_no_caller
        return _helpers_loss(Flaw.HELPER_PRINTS, outcome, depth, node, helper) if is_lost else None
    caller, call = outcome.frames[depth - 1]
    is_gathered = depth > 0 and outcome.is_returned_at(depth) and not isinstance(caller.parent(call), ast.Expr)
    if outcome.has_no_caller or is_gathered:  # a runner that gathers its tests' answers is there to judge them
        return None
    return _unasserted(outcome) if is_closeness(operation) else _printed(outcome)


def _unasserted(outcome: Outcome) -> Vacuity | None:
    source, node = outcome.frames[-1]
    statement, function = source.statement_of(node), source.function_of(node)
    if not isinstance(node, ast.expr):
        return None
    if isinstance(statement, ast.Return) and function and is_test(source, function):
        fix = asserted(source, statement) if statement is function.body[-1] and statement.value is node else ()
        return vacuity(Flaw.RETURNED, source, statement, node, fix=fix)
    return vacuity(Flaw.UNASSERTED, source, statement, node)


def _printed(outcome: Outcome) -> Vacuity | None:
    (source, node), branch = outcome.frames[-1], outcome.branch
    if branch is None or not source.parent(branch) or ("/examples/" in f"/{source.path}" and "__main__" in source.text):
        return None
    around = (core.made for choice, _ in outcome.operation.branches for core in comparisons.cores(choice))
    if any(made and is_closeness(made) for made in around):
        return None  # it only chooses how a mismatch is shown
    is_advice = "warn" in source.segment(branch).lower() or _SETTING.search(source.segment(branch.test))
    is_of_error = any(comparisons.difference_in(side.data) for side in outcome.operation.operands)
    if is_of_error or (is_test(source, source.function_of(node)) and not is_advice):
        return vacuity(Flaw.PRINTED, source, branch, branch.test, blame=(source.extent(branch),))
    return None


def _helpers_loss(flaw: Flaw, outcome: Outcome, depth: int, call: ast.Call, helper: Function) -> Vacuity | None:
    (source, _), (home, _) = outcome.frames[depth : depth + 2]
    sides = [side for side in call.args if not isinstance(side, ast.Constant | ast.JoinedStr)][:2]
    if sides and all(_REFERENCE.search(source.segment(side).partition("(")[0]) for side in sides):
        return None  # how far two references are apart is for information
    statement, name = source.parent(call), last_name(call) or helper.name
    is_true_on_a_match = _is_true_on_a_match(outcome, home, helper)
    fix = asserted(source, statement) if isinstance(statement, ast.Expr) and is_true_on_a_match else ()
    return vacuity(flaw, source, call, name, other=home.place(helper), blame=(home.extent(helper),), fix=fix)


def _is_true_on_a_match(outcome: Outcome, home: Source, helper: Function) -> bool:
    operation, ends = outcome.operation, home.within(helper, ast.Return)
    if len(ends) == 1:
        says_equal = verb(operation) in ("lt", "le", "equal", "allclose", "array_equal")
        values = (use.value.data for use in outcome.run.working.uses if use.node is ends[0])
        return says_equal and any(value is operation.result.data for value in values)
    constants = [getattr(end.value, "value", None) for end in ends]
    return constants == [*[False] * (len(ends) - 1), True] and not re.search("mismatch|diff|not_", helper.name)


def _is_made_up_for(played: Mismatches, outcome: Outcome, node: ast.AST, flaw: Flaw) -> bool:
    """Another check sees the same result. What is merely shown is a diagnostic beside any check that follows."""
    run, operation = outcome.run, outcome.operation
    if is_judged(sides_of(operation), played.judged(run, operation)):
        return True
    checks = list(filter(is_about_values, played.standing(run, operation)))
    if flaw in (Flaw.HELPER_RETURNS, Flaw.HELPER_PRINTS):
        name = last_name(node)
        only_measures = not is_closeness(operation) and not effects.may_compare(name.replace("diff", ""))
        is_shown = only_measures or (flaw is Flaw.HELPER_PRINTS and not outcome.branch)
        return any(is_shown or node in check.nodes for check in checks)
    later = run.working.operations[run.working.operations.index(operation) :]
    return not (outcome.branch or _is_replaced(outcome)) and not set(later).isdisjoint(checks)


def _is_replaced(outcome: Outcome) -> bool:
    """Another verdict, which does count, takes its place in a variable."""
    run = outcome.run
    flag = run.flags.get(id(outcome.operation.result.data))
    others = (use for use in run.working.uses if flag and getattr(use.node, "id", "") == flag.id)
    return any(id(use.value.data) in run.deciding for use in others)


def _overwritten(played: Mismatches) -> Iterator[Vacuity]:
    """A verdict that counts, but only in a loop's last round."""
    flags: dict[Operation, tuple[Source, ast.Name, ast.For]] = {}
    suspects = []
    for run in played.runs:
        firsts = {one.nodes: one for one in reversed(run.working.operations) if run.may_pass and is_closeness(one)}
        for operation in islice(firsts.values(), MAX_SUSPECTS):
            flag, frames = run.flags.get(id(operation.result.data)), frames_of(run.project, operation)
            source = next((source for source, _ in frames if flag and source.parent(flag)), None)
            if source and flag and (loop := source.enclosing(flag, ast.For)) and must_judge(source):
                is_checked_inside = any(source.contains(loop, node) for check in run.checks for node in check.nodes)
                if not is_checked_inside and not played.is_lost(operation):
                    flags[operation] = source, flag, loop
                    suspects.append(Suspect(run, operation, frames, None))
    for outcome in play_open(suspects, loops=[loop for *_, loop in flags.values()]):
        (source, flag, _), run = flags[outcome.operation], outcome.run
        rounds = {id(one.result.data) for one in run.working.operations if one.node is outcome.operation.node}
        is_made_up_for = is_judged(sides_of(outcome.operation), comparisons.judged_by(played.standing(run), rounds))
        if outcome.is_lost and not outcome.gap and not is_made_up_for:
            yield vacuity(Flaw.OVERWRITTEN, source, source.statement_of(flag), flag.id)


def _is_read_by_a_launcher(project: Project, source: Source) -> bool:
    """Whether the file prints a verdict, and a file that names it looks for the same word."""
    if not (words := set(_VERDICT_WORD.findall(source.text))):
        return False
    sought = re.compile(rf"(grep|assert|\bif\b|search|findall|count).*({'|'.join(words)})")
    named = project.search([source.path.rpartition("/")[2]], "*.py", "*.sh", "*.yml", "*.yaml")
    lines = (line for path in named if path != source.path for line in project.lines(path, needed=False))
    return any(sought.search(line) for line in lines if not re.search(r"print\(|echo ", line.partition("grep")[0]))
