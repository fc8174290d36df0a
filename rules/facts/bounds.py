"""The numbers that decide how easily a test's checks pass: tolerances, margins and floors."""

import ast
from collections.abc import Iterator

from msgspec import Struct

from rules.core.marks import Gap, gaps_in
from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.comparisons import difference_in, verb
from rules.facts.workings import Working
from rules.model.python.closeness import closeness_of, tolerances_of
from rules.model.python.objects import is_skip
from rules.model.python.operations import Form, Operation, maker_of
from rules.model.python.values import Either, Unknown, Val, all_leaves

_TOLERANCE = regex(
    r"(?i)^(?!.*(fault|solver|converg|time_?out))(.*_)?[ar]?tol(erance)?s?\d?(_|$)|(?-i:.*[a-z]Tol(erance)?$)"
)
DIGITS = ("places", "decimal", "significant")
_UPPER = {"lt": 1, "le": 1, "gt": -1, "ge": -1}
_ASSERTS = {"assertLess": 1, "assertLessEqual": 1, "assertGreater": -1, "assertGreaterEqual": -1}
"""Of a `TestCase` that is not modelled."""
_KEEP_TRUTH = ("all", "any", "item", "cpu", "numpy", "tolist")
_MAX_DEPTH = 6
_ABSOLUTE = ("atol", "abs", "abs_tol", "delta")
_FILLED = {"tensor": 0, "array": 0, "asarray": 0, "full": 1, "full_like": 1}
"""Which argument gives the value, in torch and NumPy alike."""


class Bound(Struct, frozen=True, eq=False):
    check: Operation
    name: str
    """The parameter that takes it. Empty in a comparison."""
    sign: int
    """1 where a larger number passes more results, -1 where a smaller one does."""
    number: float
    origins: tuple[Place, ...]
    measure: ast.expr | None = None
    """What a comparison holds against it."""
    unit: str = ""
    """For a factor: what is known of the value that it multiplies."""
    is_default: bool = False
    gaps: tuple[Gap, ...] = ()


def is_tolerance_name(name: str) -> bool:
    """For a parameter or setting of code that cannot be followed."""
    return bool(_TOLERANCE.match(name))


def bounds_of(working: Working) -> list[Bound]:
    """Where a helper's verdict cannot be traced to a number that it takes as a tolerance, its word stands for it."""
    traced = list(_at_checks(working))
    seen = {(bound.number, origin) for bound in traced for origin in bound.origins}
    for bound in (bound for one in working.operations if one.form is Form.ENTRY for bound in _passed(one)):
        if bound.origins and not bound.unit and (bound.number, bound.origins[0]) not in seen:
            traced.append(bound)
    return traced


def expected_size(bound: Bound) -> float | None:
    """The size of the value that an absolute tolerance lies around, where the test writes that out."""
    check = bound.check
    if bound.name not in ("", *_ABSOLUTE) or bound.sign < 0 or bound.unit:
        return None
    if bound.name:
        count = closeness.operands if (closeness := closeness_of(check)) else 0
        named = (value for name, value in check.arguments.named.items() if name in ("expected", "desired"))
        sides = [*check.operands[:count], *named]
    else:
        sides = [side for one in check.operands if (made := difference_in(one.data)) for side in made.operands]
    return next((abs(number) for number in map(_filling_of, sides) if number), None)


def _filling_of(value: Val) -> float | None:
    """A number, or the one that an array is filled with."""
    if (made := maker_of(value)) and made.form is Form.CALL and (at := _FILLED.get(verb(made))) is not None:
        value = next(iter(made.operands[at:]), value)
    return value.data if _is_number(value) else None


def _at_checks(working: Working) -> Iterator[Bound]:
    wanted = _wanted_outcomes(working)
    for operation in working.operations:
        if operation.form is Form.OPERATOR and operation.name in _UPPER and operation in wanted:
            yield from _compared(operation, _UPPER[operation.name] * (1 if wanted[operation] else -1))
        elif operation.form is Form.METHOD and operation.name in _ASSERTS:
            yield from _compared(operation, _ASSERTS[operation.name])
        elif operation.form in (Form.CALL, Form.METHOD) and wanted.get(operation, True):
            yield from _passed(operation)


def _passed(call: Operation) -> Iterator[Bound]:
    closeness = closeness_of(call)
    named = call.arguments.named.items()
    # A bare `tol` is mostly a solver's.
    given = {name: value for name, value in named if is_tolerance_name(name) and name != "tol"}
    for name, value in (tolerances_of(call, closeness) if closeness else given).items():
        sign = -1 if name in DIGITS else 1
        if value is not None and value.data is not None:
            yield from _terms(call, name, sign, value, None)
        elif closeness and (default := closeness.defaults[name]) is not None:
            yield Bound(call, name, sign, default, (), is_default=True)


def _compared(comparison: Operation, sign: int) -> Iterator[Bound]:
    sides, node = comparison.arguments.positional[:2], comparison.node
    written = [node.left, *node.comparators] if isinstance(node, ast.Compare) else getattr(node, "args", [])[:2]
    for index, (limit, measured) in enumerate(zip(sides, sides[::-1], strict=True) if len(sides) == 2 else ()):
        if type(measured.data) is Unknown and measured.data.kind is not int:  # a count is no matter of precision
            measure = written[1 - index] if len(written) == 2 else written[1] if len(written) == 3 else None
            yield from _terms(comparison, "", sign if index else -sign, limit, measure)


def _terms(check: Operation, name: str, sign: int, value: Val, measure: ast.expr | None) -> Iterator[Bound]:
    """The value where it is known. Otherwise what is added to the unknown part, and what that is multiplied by."""
    for leaf in all_leaves(value):
        factor, origins = 1.0, leaf.origins
        for _ in range(_MAX_DEPTH):
            made = maker_of(leaf)
            if made is None or made.form is not Form.OPERATOR or made.name not in ("add", "mul"):
                break
            known, other = sorted(made.operands, key=lambda operand: not _is_number(operand))
            if not _is_number(known):
                break
            if made.name == "add":
                yield Bound(check, name, sign, known.data * factor, known.origins, measure)
            else:
                factor, origins = factor * known.data, (*origins, *known.origins)
            leaf = other
        if _is_number(leaf):
            yield Bound(check, name, sign, leaf.data, leaf.origins, measure)
        elif type(data := leaf.data) is Unknown:
            unit = f"{data.name} {data.attribute} {data.made.name if data.made else ''}"
            yield Bound(check, name, sign, factor, origins, measure, unit, gaps=gaps_in(leaf.marks))


def _is_number(value: Val) -> bool:
    return type(value.data) in (int, float) and abs(value.data) < 1e30


def _wanted_outcomes(working: Working) -> dict[Operation, bool]:
    """The comparisons that a check rests on, each with the outcome that lets it pass."""
    pending: list[tuple[Unknown | None, bool]] = []
    for operation in working.operations:
        if operation.form is Form.CHECK:
            pending += _demands(operation.operands[0], True)
        elif operation.form is Form.RAISE and operation.branches and not is_skip(operation.operands[0].data):
            choice, holds = operation.branches[-1]
            pending += _demands(choice.formula, not holds) if choice.formula else [(choice.about, not holds)]
        elif operation.form is Form.METHOD and operation.name in ("assertTrue", "assertFalse"):
            pending += (
                pair for given in operation.operands[1:2] for pair in _demands(given, operation.name == "assertTrue")
            )
    wanted: dict[Operation, bool] = {}
    for asked, outcome in pending:
        if asked and (made := asked.made) and made not in wanted:
            wanted[made] = outcome
            if made.name.rpartition(".")[2] in (*_KEEP_TRUTH, "and", "or", "invert"):
                inner = outcome != (made.name == "invert")
                pending += ((given.data, inner) for given in made.operands if type(given.data) is Unknown)
    return wanted


def _demands(truth: Val, wanted: bool) -> Iterator[tuple[Unknown | None, bool]]:
    """The questions in a tree of truths, each with the answer that leads to the wanted one."""
    if type(tree := truth.data) is Unknown:
        yield tree, wanted
    elif type(tree) is Either:
        yes, no = ({leaf.data == wanted for leaf in all_leaves(side)} for side in (tree.yes, tree.no))
        if yes != no:
            holds = yes == {True} or no == {False}
            yield from _demands(tree.choice.formula, holds) if tree.choice.formula else [(tree.choice.about, holds)]
        yield from (pair for side in (tree.yes, tree.no) for pair in _demands(side, wanted))
