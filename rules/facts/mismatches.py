"""What becomes of a mismatch: compared values differ, or one is NaN, and the test is played to its end.

The healthy play shows which comparisons plainly decide a check. All the others of a file share one more play.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.marks import Gap, Happening, Mark, Marks
from rules.core.place import Place
from rules.core.regex import regex
from rules.facts import comparisons
from rules.facts.comparisons import cores, difference_in, is_check, is_closeness, is_comparison, sides_of, verb
from rules.facts.plays import Played
from rules.facts.vacuities import expects_an_error, frames_of, is_test
from rules.facts.workings import Working
from rules.model.python import effects
from rules.model.python.mismatches import Mismatch, Site, raises_on_mismatch, site_of
from rules.model.python.objects import Instance
from rules.model.python.operations import Form, Operation, Use
from rules.model.python.record import Kept, Result, Trial
from rules.model.python.values import Unknown, Val, is_saturated
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import last_name

_ADMITS_FAILURE = regex(r"(?i)fail|mismatch|incorrect|wrong|not (match|close|equal)|differ|❌")
MAX_SUSPECTS = 200
_ENDINGS = ("fail", "skip", "xfail", "skipTest")
CATCHES_CHECKS = regex(r"\b(AssertionError|(Base)?Exception)\b")
_OUTPUT = regex(r"p?print\w*|\w*_print|log(_dist|_rank)?|debug|info|warn(ing)?|error|exception|critical|write")


class Suspect(Struct, frozen=True, eq=False):
    run: "Run"
    operation: Operation
    frames: list[tuple[Source, ast.AST]]
    branch: ast.If | ast.IfExp | None
    """Where its verdict decides whether a failure is reported in words."""


class Run(Struct, frozen=True, eq=False, dict=True):
    """One test, script or helper, as the healthy play has it."""

    project: Project
    working: Working

    @cached_property
    def checks(self) -> list[Operation]:
        return [one for one in self.working.operations if is_check(one) and self._is_ours(one)]

    @cached_property
    def deciding(self) -> set[int]:
        return comparisons.judged_by(self.checks)

    @cached_property
    def complaints(self) -> dict[int, ast.If | ast.IfExp]:
        """By the verdict that decides: the branches that speak of a failure."""
        found: dict[int, ast.If | ast.IfExp] = {}
        for use in self.working.uses:
            if isinstance(use.node, ast.If | ast.IfExp) and (verdicts := cores(use.value.data)):
                source = self.project.parsed(use.path, Source, needed=False)
                if source and complains(source, use.node):
                    found |= {id(verdict): use.node for verdict in verdicts}
        return found

    @cached_property
    def flags(self) -> dict[int, ast.Name]:
        """By the verdict: the first variable that it is put in."""
        bound = ((use.node, use.value.data) for use in reversed(self.working.uses) if isinstance(use.node, ast.Name))
        return {id(verdict): name for name, data in bound for verdict in cores(data)}

    @property
    def may_pass(self) -> bool:
        return self.working.trial is None or self.working.trial.may(Result.PASSED)

    def suspects(self) -> Iterator[Suspect]:
        """The checks whose failure something might catch, and the comparisons that decide no check outright."""
        guarded = {check for check in self.checks if _may_be_caught(check)}
        firsts: dict[Site, Operation] = {}
        for operation in self.working.operations:
            verdict = id(operation.result.data)
            is_loose = verdict not in self.deciding and _may_be_a_verdict(operation, self.complaints.get(verdict))
            if operation in guarded or is_loose or error_in(operation):
                firsts.setdefault(site_of(operation), operation)
        for operation in filter(self._is_ours, firsts.values()):
            if (frames := frames_of(self.project, operation)) and not expects_an_error(frames):
                yield Suspect(self, operation, frames, self.complaints.get(id(operation.result.data)))

    def _is_ours(self, operation: Operation) -> bool:
        """The code under test judges its own inputs, unless it is a helper that compares."""
        return self.project.is_harness(operation.place.path) or _is_in_helper(operation)


def complains(source: Source, branch: ast.If | ast.IfExp) -> bool:
    """Whether one of its ways speaks of a failure, and none ends the test."""
    ways = [branch.body, branch.orelse] if isinstance(branch, ast.IfExp) else [*branch.body, *branch.orelse]
    if any(isinstance(way, ast.Raise) or last_name(getattr(way, "value", None)) in _ENDINGS for way in ways):
        return False
    simple = (way for way in ways if isinstance(way, ast.expr | ast.Expr | ast.Assign | ast.AugAssign))
    return any(_ADMITS_FAILURE.search(source.segment(way)) for way in simple)


def _is_in_helper(operation: Operation) -> bool:
    return any(effects.may_compare(symbol) for _, symbol in operation.calls[1:][-2:])


def _may_be_caught(check: Operation) -> bool:
    guards = (guard.expects for guard in check.guards if guard.place.path)
    is_guarded = any(not names or CATCHES_CHECKS.search(names) for names in guards)
    if not is_guarded or check.form is not Form.RAISE:
        return is_guarded and (check.form is Form.CHECK or raises_on_mismatch(check)) and verb(check) != "assertLogs"
    error = check.operands[0].data
    verdicts = (core.made for choice, _ in check.branches[-1:] for core in cores(choice) if core.made)
    is_assertion = type(error) is Instance and (
        error.cls.derives_from(AssertionError) or error.cls.is_named("pytest.Failed")
    )
    return is_assertion or any(is_closeness(one) or _bounds_an_error(one) for one in verdicts)


def _bounds_an_error(operation: Operation) -> bool:
    return verb(operation) in comparisons.ORDERS and any(difference_in(side.data) for side in operation.operands)


def _may_be_a_verdict(operation: Operation, branch: ast.AST | None) -> bool:
    if is_closeness(operation):
        return operation.name != "torch.eq"
    if not is_comparison(operation):
        return (
            verb(operation) in ("abs", "norm")
            and _is_in_helper(operation)
            and bool(difference_in(operation.result.data))
        )
    if any(comparisons.is_metadata(side.data) for side in operation.operands):
        return False
    has_two_sides = all(type(side) is Unknown for side in sides_of(operation))
    return branch is not None or (has_two_sides and _is_in_helper(operation))


def error_in(operation: Operation) -> Operation | None:
    """The subtraction, if this asks whether an error is above its tolerance. That is false for NaN."""
    if operation.form is not Form.OPERATOR or verb(operation) not in comparisons.ORDERS:
        return None
    error, limit = operation.operands[:: 1 if verb(operation) in ("gt", "ge") else -1]
    return difference_in(error.data) if type(limit.data) is not int else None


class Aftermath(Struct, frozen=True, dict=True):
    """Where the outcomes of the suspects go, in the play that leaves them open."""

    played: Played
    rows: dict[Site, Happening]

    @cached_property
    def operations(self) -> list[Operation]:
        return self.played.all_seen(Operation)

    @cached_property
    def failing(self) -> set[Mark]:
        """What bears on a failure, or on a check that can fail."""
        endings = [ending for trial in self.played.all_seen(Trial) for ending in trial.endings]
        found = self._all([ending.marks for ending in endings if ending.result is Result.FAILED])
        checks = (one for one in self.operations if is_check(one) and one.form is not Form.RAISE)
        standing = [one for one in checks if site_of(one) not in self.rows or self.rows[site_of(one)] in found]
        is_nan = getattr(self.played.play.fault, "is_nan", False)
        return found | self._all([_marks_at(one) for one in standing if not (is_nan and one.form is Form.CHECK)])

    @cached_property
    def unfinished(self) -> set[Site]:
        trials = (trial for trial in self.played.all_seen(Trial) if trial.may(Result.UNKNOWN))
        lost = self.rows.keys() - set(map(site_of, self.operations))
        return lost | {site_of(one) for trial in trials for one in trial.seen if type(one) is Operation}

    @cached_property
    def escapes(self) -> dict[Mark, Gap]:
        """What reaches code that is unknown, which might fail on it."""
        dropped = {id(use.value.data) for use in self.played.all_seen(Use) if isinstance(use.node, ast.Expr)}
        judged = comparisons.judged_by(list(filter(is_check, self.operations)))
        found: dict[Mark, Gap] = {}
        for one in self.operations:
            acts = one.form is Form.CALL and effects.may_act(one.name) and not is_closeness(one)
            if one.name in ("setitem", "setattr") or (
                one.form is Form.METHOD and (not one.name or id(one.result.data) in dropped)
            ):
                holder = one.operands[0].data if one.name else None
                acts = not _is_own_store(holder) or id(holder) in judged
            if acts and not _OUTPUT.fullmatch(verb(one)) and site_of(one) not in self.rows:
                gap = Gap(one.place, "a comparison's outcome goes to code that is not known")
                found = dict.fromkeys(self._all([_marks_at(one)]), gap) | found
        return found

    @cached_property
    def kept(self) -> set[Mark]:
        written = [line.marks for lines in self.played.written.values() for line in lines]
        return self._all([*written, *(kept.marks for kept in self.played.all_seen(Kept))])

    @cached_property
    def returned(self) -> dict[ast.AST, set[Mark]]:
        """By statement."""
        found: dict[ast.AST, set[Mark]] = defaultdict(set)
        for use in self.played.all_seen(Use):
            if isinstance(use.node, ast.Return) and use.value.data is not None:
                found[use.node] |= _marks_in(use.value)
        return found

    def skips(self, row: Happening) -> list[Place | None]:
        endings = (ending for trial in self.played.all_seen(Trial) for ending in trial.endings)
        return [ending.place for ending in endings if ending.result is Result.SKIPPED and row in ending.marks]

    def _all(self, groups: Sequence[Marks]) -> set[Mark]:
        """A value that has as many marks as it can hold may have lost any."""
        full = any(is_saturated(marks) and self.played.play.fault in marks for marks in groups)
        return set(self.rows.values()) if full else set().union(*groups)


class Outcome(Suspect, frozen=True, eq=False):
    after: Aftermath

    @property
    def row(self) -> Happening:
        return self.after.rows[site_of(self.operation)]

    @property
    def is_lost(self) -> bool:
        return self.row not in self.after.failing

    @property
    def has_no_caller(self) -> bool:
        """It is in a function that was only tried out, so nothing is known of what becomes of its result."""
        trial, (source, node) = self.run.working.trial, self.frames[0]
        return trial is not None and trial.kind == "helper" and not is_test(source, source.function_of(node))

    def is_returned_at(self, depth: int) -> bool:
        source, node = self.frames[depth]
        scope = source.enclosing(node, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
        ends = source.within(scope, ast.Return) if scope else ()
        return isinstance(scope, ast.Lambda) or any(self.row in self.after.returned.get(end, ()) for end in ends)

    @property
    def gap(self) -> Gap | None:
        """Why it may count all the same."""
        after, operation = self.after, self.operation
        if site_of(operation) in after.unfinished:
            return Gap(operation.place, "what follows a mismatch here is too long to follow")
        if self.row in after.kept and (self.run.working.trial or is_check(operation)):
            return Gap(operation.place, "a comparison's outcome is kept for code that may read it later")
        return after.escapes.get(self.row)


def _is_own_store(holder: object) -> bool:
    """An object that the test has had a library make, such as a table of results. It only holds what it is given."""
    is_made = type(holder) is Unknown and bool(holder.made or holder.among or holder.sources)
    return is_made and not comparisons.may_be_a_result(holder)


def _marks_at(operation: Operation) -> Marks:
    return operation.control.union(*map(_marks_in, operation.arguments.values))


def _marks_in(value: Val, depth: int = 2) -> Marks:
    inside = comparisons.values_in(value.data) if depth else ()
    return value.marks.union(*(_marks_in(one, depth - 1) for one in inside))


def play_open(suspects: Sequence[Suspect], *, is_nan: bool = False, loops: Sequence[ast.AST] = ()) -> list[Outcome]:
    """With `loops`, a suspect is open only in their first round."""
    by_stage = defaultdict(list)
    for suspect in suspects:
        by_stage[suspect.run.working.stage].append(suspect)
    outcomes = []
    for stage, group in by_stage.items():
        rows = {site_of(one.operation): Happening(0, "", one.operation.place) for one in group}
        trials = [trial for one in group if (trial := one.run.working.trial)]
        if all(trial.kind == "test" for trial in trials):  # else the others must run, or what they enter is tried out
            stage = replace(stage, only=frozenset(trial.name.partition("::")[2] for trial in trials))
        spent = set[Site]() if loops else None
        fault = Mismatch(what="the values differ", rows=rows, is_nan=is_nan, spent=spent, loops=frozenset(loops))
        after = Aftermath(stage.play(fault), rows)
        outcomes += [Outcome(one.run, one.operation, one.frames, one.branch, after) for one in group]
    return outcomes


class Mismatches(Struct, frozen=True, dict=True):
    """Of the runs of one file."""

    runs: list[Run]
    _judged: dict[tuple[Operation, ...], set[int]] = field(default_factory=dict)

    @cached_property
    def suspects(self) -> list[Suspect]:
        return [suspect for run in self.runs if run.may_pass for suspect in run.suspects()]

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return play_open(self.suspects[:MAX_SUSPECTS])

    @cached_property
    def _lost(self) -> set[object]:
        return {(one.operation.nodes, one.operation.form) for one in self.outcomes if one.is_lost}

    def covers(self, symbol: str) -> bool:
        """Whether the play was meant to run this function."""
        only, names = self.runs[-1].working.stage.only, symbol.split(".")
        return only is None or not only.isdisjoint([names[0], "::".join(names[:2])])

    def is_lost(self, operation: Operation) -> bool:
        return (operation.nodes, operation.form) in self._lost

    def standing(self, run: Run, beside: Operation | None = None) -> list[Operation]:
        """Its checks that can fail it; or those of them that may be on one path with an operation."""
        ruled_out = {(choice, not holds) for choice, holds in beside.branches} if beside else set()
        return [check for check in run.checks if not self.is_lost(check) and ruled_out.isdisjoint(check.branches)]

    def judged(self, run: Run, beside: Operation | None = None) -> set[int]:
        """The identities of the values that those depend on."""
        if (standing := self.standing(run, beside)) == run.checks:
            return run.deciding
        if (key := tuple(standing)) not in self._judged:
            self._judged[key] = comparisons.judged_by(standing)
        return self._judged[key]
