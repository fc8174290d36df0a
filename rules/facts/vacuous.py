"""Every Python check in view that cannot fail, and those of which that cannot be told."""

import ast
import re
from collections.abc import Iterable, Iterator

from rules.core import roles
from rules.core.marks import Gap
from rules.core.place import Place
from rules.facts import comparisons
from rules.facts.affected import users_of
from rules.facts.idle_checks import checks_out_of_reach, idle_checks
from rules.facts.lost_checks import lost_checks
from rules.facts.lost_mismatches import lost_mismatches
from rules.facts.mismatches import MAX_SUSPECTS, Mismatches, Run
from rules.facts.muted_checks import commented_out, switched_off
from rules.facts.nan_blindness import blind_to_nan
from rules.facts.parts import Names, affected_names
from rules.facts.self_comparisons import self_comparisons
from rules.facts.suspicions import bearing_on_callers, catches_checks, suspicious_names
from rules.facts.vacuities import OF_HELPERS, Doubt, Flaw, Vacuity, must_judge
from rules.facts.view import View
from rules.facts.workings import Working, workings_of
from rules.model.python import effects
from rules.model.python.operations import Form
from rules.model.python.record import Exhausted, Unset
from rules.model.python.values import Unknown
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import last_name

_STEPS_OF_REVIEW = 30_000
_SKIPS = ("skip", "skipTest")
_SWITCHES_OF_A_CHECK = 2
_CUSTOM = 5
_MAX_USERS = 30


def vacuous_checks(view: View) -> Iterator[Vacuity | Doubt]:
    project, in_view = view.project, list(view.harness_files(".py"))
    found: dict[Vacuity | Doubt, None] = {}
    for path, workings in _played(view, in_view):
        verdicts = _verdicts(project, workings, in_view)
        found |= dict.fromkeys(one for one in verdicts if one.place.path in in_view and _is_affected(view, one))
        found |= dict.fromkeys(_newly_disarmed(view, path, verdicts, found) if path not in in_view else ())
    for path in in_view:
        before = view.base and view.base.text(path, needed=False)
        if before and (source := project.parsed(path, Source)) and must_judge(source):
            found |= dict.fromkeys(switched_off(project, source, before))
    yield from (one for one in found if not _is_skipped(project, one))


def _affected(view: View, path: str) -> Names:
    """Both trees choose alike, so that what one leaves out does not seem to come or go."""
    other = view.base or view.head
    return affected_names(view.project, other, path) if other and path in other else None


def _is_affected(view: View, verdict: Vacuity | Doubt) -> bool:
    names = _affected(view, verdict.place.path)
    return names is None or not verdict.symbol or verdict.symbol.partition(".")[0] in names


def _chosen(view: View, in_view: list[str]) -> dict[str, frozenset[str]]:
    """The suspicious tests that the change affects, and a few that use a suspicious helper which it edits."""
    project, chosen = view.project, dict[str, frozenset[str]]()
    for path in in_view:
        if (affected := _affected(view, path)) != frozenset() and project.parsed(path, Source) is not None:
            trees = (tree for tree in (project, view.head) if tree and path in tree)  # as much at the base as after
            if found := [
                only for tree in trees if (only := tree.derived(suspicious_names, path, affected)) is not None
            ]:
                chosen[path] = frozenset().union(*found)
    for helper in [path for path in chosen if view.focus is not None and not roles.is_test_module(path)]:
        names = bearing_on_callers(project, helper, chosen[helper])
        for user in project.derived(users_of, helper) if names else ():
            if user not in in_view and (only := suspicious_names(project, user, _affected(view, user), names)):
                chosen[user] = chosen.get(user, frozenset()) | only
    return chosen


def _played(view: View, in_view: list[str]) -> Iterator[tuple[str, list[Working]]]:
    project, steps = view.project, 0
    for path, only in _chosen(view, in_view).items():
        if view.base and steps > _STEPS_OF_REVIEW:
            if path in in_view:
                project.give_up_on(path, "the change has more tests than one review can follow")
            continue
        workings = workings_of(project, path, only)
        if switches := frozenset(_switches_before_checks(path, workings)):
            workings = workings_of(project, path, only, switches=switches)
        for played in (stage.healthy for stage in dict.fromkeys(working.stage for working in workings)):
            steps += played.steps * (2 if switches else 1)
            for gap in (one.gap for one in played.all_seen(Exhausted) if path in in_view):
                if view.concerns([gap.place.path]):
                    project.give_up_on(gap.place.path, gap.reason.replace("`", ""))
        yield path, workings


def _switches_before_checks(path: str, workings: list[Working]) -> Iterator[str]:
    """The options and variables, such as `--check`, whose defaults keep a check from running. CI may set them."""
    uses = [use for working in workings for use in working.uses if use.path == path]
    branches = {use.node: use.value.marks for use in uses if isinstance(use.node, ast.If) and use.value.marks}
    reached = _reached(workings) if branches else set()
    for branch, marks in branches.items():
        names = [mark.name for mark in marks if isinstance(mark, Unset)]
        left = (node for node in ast.walk(branch) if isinstance(node, ast.stmt) and node not in reached)
        if 0 < len(names) <= _SWITCHES_OF_A_CHECK and any(map(_may_check, left)):
            yield from names


def _may_check(statement: ast.stmt) -> bool:
    value = getattr(statement, "test", None) or getattr(statement, "value", None)
    names = [last_name(node) for node in ast.walk(value) if isinstance(node, ast.Call)] if value else []
    return isinstance(statement, ast.Assert | ast.Raise) or "exit" in names or any(map(effects.may_compare, names))


def _reached(workings: list[Working]) -> set[ast.AST]:
    nodes = {use.node for working in workings for use in working.uses}
    nodes |= {node for working in workings for operation in working.operations for node in operation.nodes}
    source = workings[0].stage.project.parsed(workings[0].stage.path, Source, needed=False)
    return {source.statement_of(node) for node in nodes if source.parent(node)} if source else set()


def _newly_disarmed(view: View, user: str, verdicts: list[Vacuity | Doubt], told: Iterable[object]) -> list[Vacuity]:
    """A helper that stops raising disarms tests that the change does not touch. The first stands for them all."""
    helpers = {one.other for one in told if isinstance(one, Vacuity) and not view.concerns([one.place.path])}
    drops = [one for one in verdicts if isinstance(one, Vacuity) and one.flaw in OF_HELPERS and one.place.path == user]
    drops = [one for one in drops if one.other and one.other not in helpers and view.concerns([one.other.path])]
    if not drops or view.base is None:
        return []
    only = frozenset(one.symbol.partition(".")[0] for one in drops) | (_affected(view, user) or frozenset())
    before = {one.place for one in _verdicts(view.base, workings_of(view.base, user, only), [user])}
    return [one for one in drops if one.place not in before]


def _verdicts(project: Project, workings: list[Working], in_view: list[str]) -> list[Vacuity | Doubt]:
    played = Mismatches([Run(project, working) for working in workings])
    found: list[Vacuity | Doubt] = []
    for run in played.runs:
        for path in {use.path for use in run.working.uses}.intersection(in_view):
            found += [*idle_checks(run, path), *self_comparisons(run, path)]
    told = {(one.place.path, one.place.line) for one in found}
    for left in played.suspects[MAX_SUSPECTS:][:1]:
        project.give_up_on(left.run.working.stage.path, "it has more comparisons than one review can follow")
    for one in (*lost_mismatches(played), *lost_checks(played), *blind_to_nan(played)):
        lines = one.blame[0] if isinstance(one, Vacuity) and one.flaw is Flaw.PRINTED else one.place
        found += [] if any((lines.path, line) in told for line in range(lines.line, lines.end_line + 1)) else [one]
    found += (doubt for run in played.runs for doubt in _entrusted(played, run))
    for path in {working.stage.path for working in workings}.intersection(in_view):
        if source := project.parsed(path, Source, needed=False):
            found += checks_out_of_reach(source, played.runs)
            found += commented_out(project, source, played) if must_judge(source) else ()
            found += _unreached(source, played)
    return sorted(dict.fromkeys(found), key=lambda one: one.place)


def _entrusted(played: Mismatches, run: Run) -> Iterator[Doubt]:
    """Unknown code is given two results that nothing else judges, and its answer is dropped. It may raise, or not."""
    dropped = {id(use.value.data) for use in run.working.uses if isinstance(use.node, ast.Expr)}
    for one in run.working.operations:
        if (
            one.form is not Form.CALL
            or "(" in one.name
            or id(one.result.data) not in dropped
            or not effects.may_act(one.name)
        ):
            continue
        name, given = comparisons.verb(one), [value.data for value in one.operands if type(value.data) is Unknown]
        is_foreign = not (one.callee and one.callee.own) and not one.name.startswith("torch.")
        may_judge = effects.may_compare(name) or (is_foreign and not run.checks)
        if name and len(given) > 1 and may_judge and "assert" not in name.lower():
            others = [check for check in played.standing(run) if check.name != one.name]
            if not comparisons.is_judged(given, comparisons.judged_by(others)):
                gap = Gap(one.place, f"whether `{name}` raises on a mismatch is not known")
                yield Doubt(one.place, one.symbol, gap)


def _unreached(source: Source, played: Mismatches) -> Iterator[Doubt]:
    """The comparisons of the chosen code that no play has come to, unless they plainly decide an assertion."""
    reached = _reached([run.working for run in played.runs])
    statements: list[ast.stmt] = source.nodes(ast.Expr, ast.Assert, ast.Assign, ast.If, ast.Return)
    for statement in (one for one in statements if one not in reached and played.covers(source.symbol(one))):
        if _is_open_to_doubt(source, statement):
            place = source.place(statement)
            yield Doubt(place, source.symbol(statement), Gap(place, "no run of the model reaches this check"))


def _is_open_to_doubt(source: Source, statement: ast.stmt) -> bool:
    value = getattr(statement, "test", None) or getattr(statement, "value", None)
    if isinstance(statement, ast.Assert) or last_name(value).startswith("assert"):
        attempt = source.enclosing(statement, ast.Try)
        return isinstance(value, ast.Tuple) or bool(
            attempt and catches_checks(attempt) and statement.lineno < attempt.handlers[0].lineno
        )
    if isinstance(statement, ast.Expr) and isinstance(value, ast.Compare):
        return True
    calls = source.within(value, ast.Call) if value else ()
    return any(effects.may_compare(last_name(call)) and len(call.args) > 1 for call in calls)


def _is_skipped(project: Project, verdict: Vacuity | Doubt) -> bool:
    """Nothing passes in a test that is skipped outright, and nothing runs below a `return`."""
    source, line = project.parsed(verdict.place.path, Source, needed=False), verdict.place.line
    for function in source.functions if source else ():
        if function.lineno <= line and source and source.symbol(function) == verdict.symbol:
            above = (one for one in function.body if (one.end_lineno or 0) < line)
            ends = (isinstance(one, ast.Return) or last_name(getattr(one, "value", None)) in _SKIPS for one in above)
            owners = (function, source.enclosing(function, ast.ClassDef) or function)
            return any(ends) or any(last_name(mark) == "skip" for one in owners for mark in one.decorator_list)
    return False


def calls_of(project: Project, path: str, name: str) -> dict[Place, bool]:
    """Where a file calls something of this name, and whether plainly nothing there can act on the result."""
    if (source := project.parsed(path, Source, needed=False) if path in project else None) is None:
        return {}
    calls = (call for call in source.nodes(ast.Call) if last_name(call) == name)
    cannot_fail = not source.nodes(ast.Assert, ast.Raise) and not re.search(r"assert\w*\(|exit\(|fail\(", source.text)
    return {source.place(call): cannot_fail or isinstance(source.parent(call), ast.Expr) for call in calls}


def is_custom_to_drop(project: Project, name: str) -> bool:
    """Whether so many files call it as a statement that it is the project's way of logging a comparison."""
    alone = re.compile(rf"(?m)^\s*(\w+\.)*{re.escape(name)}\(")
    users = project.search([f"{name}("], "*.py")[:_MAX_USERS]
    return sum(bool(alone.search(project.text(path, needed=False) or "")) for path in users) >= _CUSTOM
