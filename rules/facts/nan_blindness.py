"""Tests for a mismatch that ask whether an error is too large. That is false for NaN, which then passes."""

import ast
from collections.abc import Iterator

from rules.core.finding import Edit
from rules.core.regex import regex
from rules.facts.comparisons import FINITENESS, is_judged, judged_by, made_by, sides_of, verb
from rules.facts.mismatches import Mismatches, Outcome, error_in, play_open
from rules.facts.vacuities import Flaw, Vacuity, vacuity
from rules.model.python.operations import Form, ancestry
from rules.model.python.values import SCALARS
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import replaced

_WHOLE_NUMBERS = regex(r"\b(u?int\d*|long|time|len)\b")
_OF_ARRAYS = regex(r"^(torch|numpy|jax|cupy)\.|^(item|a?max|mean|sum|any|all|norm|cpu)$")
_FLIPPED: dict[type, str] = {ast.Gt: "<=", ast.GtE: "<", ast.Lt: ">=", ast.LtE: ">"}


def blind_to_nan(played: Mismatches) -> Iterator[Vacuity]:
    """Those that can fail on a mismatch are played again, with a NaN."""
    bounds = [one for one in played.outcomes if error_in(one.operation) and not one.is_lost]
    suspects = [one for one in bounds if _may_be_nan(one) and not _is_minded(played, one)]
    for outcome in play_open(suspects, is_nan=True):
        (source, mask), verdict = outcome.frames[-1], id(outcome.operation.result.data)
        if outcome.is_lost and not outcome.gap and isinstance(mask, ast.Compare):
            checks = (
                one.place.noted("does not fail on NaN") for one in outcome.run.checks if verdict in judged_by([one])
            )
            blame, fix = (source.extent(source.function_of(mask) or mask),), _negated(outcome, source, mask)
            yield vacuity(Flaw.BLIND_TO_NAN, source, mask, mask, other=next(checks, None), blame=blame, fix=fix)


def _may_be_nan(outcome: Outcome) -> bool:
    """It is the error of arrays of fractions: no reading against its setting, nor a region around a fixed point."""
    operation, difference = outcome.operation, error_in(outcome.operation)
    assert difference
    makers = list(filter(None, (made_by(side.data) for side in difference.operands)))
    settings = [getattr(one.data, "name", "") for made in makers for one in made.arguments.values]
    own = [one for one in outcome.run.working.operations if one.symbol == operation.symbol]
    is_joined = any(side.data is operation.result.data for one in own if verb(one) == "and" for side in one.operands)
    is_region = is_joined and any(type(side.data) in SCALARS for side in difference.operands)
    if is_region or _WHOLE_NUMBERS.search(" ".join([*(made.name for made in makers), *settings])):
        return False
    near = (*ancestry(operation.operands, 24), *own)
    return any(_OF_ARRAYS.search(one.name) or (one.name == "abs" and one.form is Form.METHOD) for one in near)


def _is_minded(played: Mismatches, outcome: Outcome) -> bool:
    """The code on the way here asks for NaN, or another kind of check sees the same result."""
    operations, symbols = outcome.run.working.operations, {symbol for _, symbol in outcome.operation.calls}
    if any(verb(one) in FINITENESS and one.symbol in symbols for one in operations):
        return True
    blind = {id(one.result.data) for one in operations if error_in(one)}
    return is_judged(sides_of(outcome.operation), judged_by(played.standing(outcome.run), blind))


def _negated(outcome: Outcome, source: Source, mask: ast.Compare) -> tuple[Edit, ...]:
    """`not` suits a truth value and `~` an array; where it is unclear which this is, there is no fix."""
    parent, sides = source.parent(mask), (mask.left, *mask.comparators)
    is_truth = isinstance(parent, ast.If | ast.BoolOp) or isinstance(getattr(parent, "op", None), ast.Not)
    makers = ancestry(outcome.operation.operands, 8)
    is_number = any(
        one.name == "item" or (one.name in ("abs", "float") and one.form is Form.OPERATOR) for one in makers
    )
    is_plain = len(sides) == 2 and not any(isinstance(side, ast.IfExp | ast.NamedExpr | ast.BoolOp) for side in sides)
    if not is_plain or (is_number and not is_truth and not isinstance(parent, ast.Attribute)):
        return ()
    flipped = f" {_FLIPPED[type(mask.ops[0])]} ".join(map(source.segment, sides))
    return (replaced(source, mask, f"not ({flipped})" if is_truth else f"~({flipped})"),)
