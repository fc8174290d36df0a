"""`diff > tol` as the test for a mismatch: it is false for NaN."""

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rules.core import prose
from rules.core.finding import Defect, Edit, Severity
from rules.core.regex import regex
from rules.legacy.python import rewrite
from rules.legacy.python.flow import ingredients, operands, sole_value, sources
from rules.legacy.python.module import Module, last_name
from rules.legacy.verdicts.vacuity.checks import checks_of, is_distance

if TYPE_CHECKING:
    import libcst as cst

_MINDS_NAN = regex(r"nan\b|nan_|finite|allclose|assert_close|isclose|\bequal\b", re.I)
_KEEPS_ZERO = frozenset(
    [
        "sum",
        "any",
        "mean",
        "item",
        "float",
        "int",
        "bool",
        "long",
        "len",
        "numel",
        "nonzero",
        "count_nonzero",
        "argwhere",
        "cpu",
        "to",
        "tolist",
        "max",
    ]
)
_KEEPS_NAN = frozenset(
    ["max", "amax", "mean", "sum", "item", "float", "cpu", "detach", "numpy", "sqrt", "flatten", "double"]
)
_MAKES_ARRAYS = regex(r"\b(torch|np|numpy|jnp|cp|item|max|amax|mean|sum|any|all|norm|cpu|loss\w*|\w+_loss)\b")
_INTEGERS = regex(r"\b(u?int\d+|long|time|len)\b|\.int\(")
_MAX_DEPTH = 16


def _is_error(module: Module, node: ast.expr, depth: int = 0) -> bool:
    """Whether the value is a distance between two results, and so NaN if one of them is."""
    if depth > _MAX_DEPTH or is_distance(node):
        return depth <= _MAX_DEPTH
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.Mult):
        return _is_error(module, node.left, depth + 1)
    if isinstance(node, ast.Call) and last_name(node) in (*_KEEPS_NAN, "abs"):
        given = operands(module, node)
        if last_name(node) == "abs" and given and isinstance(value := sole_value(module, given[0]), ast.BinOp):
            return isinstance(value.op, ast.Sub)
        return len(given) == 1 and _is_error(module, given[0], depth + 1)
    value = sole_value(module, node)
    return value is not None and _is_error(module, value, depth + 1)


def _when_false(module: Module, node: ast.expr, mask: ast.Compare, depth: int = 0) -> float | None:
    """The expression's value if the mask is false throughout. None where that does not decide it."""
    if node is mask or depth > _MAX_DEPTH:
        return 0 if node is mask else None

    def value(part: ast.expr) -> float | None:
        return _when_false(module, part, mask, depth + 1)

    match node:
        case ast.Name() if assigned := sole_value(module, node):
            return value(assigned)
        case ast.Call() if last_name(node) in _KEEPS_ZERO and (given := operands(module, node)):
            return value(given[0])
        case ast.UnaryOp(ast.Not(), inner):
            return None if (known := value(inner)) is None else float(not known)
        case ast.BinOp(left, ast.Div() | ast.Mult(), _) if value(left) == 0:
            return 0
        case ast.BinOp(left, ast.BitAnd(), right) if 0 in (value(left), value(right)) and not _marks_a_region(mask):
            return 0
        case ast.BoolOp(operator, parts):
            deciding = float(isinstance(operator, ast.Or))
            return deciding if deciding in map(value, parts[:4]) else None
        case ast.Compare(left, [operator], [limit]) if value(left) == 0:
            return _zero_against(operator, limit)
    return None


def _marks_a_region(mask: ast.Compare) -> bool:
    """Joined with other masks, a distance from a fixed number chooses the points to look at."""
    differences = (node for node in ast.walk(mask) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub))
    return any(isinstance(side, ast.Constant) for node in differences for side in (node.left, node.right))


def _zero_against(operator: ast.cmpop, limit: ast.expr) -> float | None:
    """A limit on the number or share of mismatches is not negative."""
    is_zero = isinstance(limit, ast.Constant) and limit.value == 0
    if isinstance(operator, ast.Eq | ast.NotEq):
        return float(isinstance(operator, ast.Eq)) if is_zero else None
    if isinstance(operator, ast.Gt | ast.GtE):
        return float(is_zero and isinstance(operator, ast.GtE))
    return 1 if isinstance(operator, ast.Lt | ast.LtE) else None


def _passed_check(module: Module, mask: ast.Compare, scope: ast.AST) -> ast.AST | None:
    """A check that passes because the mask is false."""
    for check in checks_of(module, scope):
        if isinstance(check, ast.Assert) and _when_false(module, check.test, mask):
            return check
        denied = check.args[:1] if isinstance(check, ast.Call) and last_name(check) == "assertFalse" else []
        if denied and _when_false(module, denied[0], mask) == 0:
            return check
        fails_outright = isinstance(check, ast.Raise) or last_name(check) == "fail"
        fails_outright |= isinstance(check, ast.Assert) and isinstance(check.test, ast.Constant)
        for test, outcome in module.scopes.guards(check) if fails_outright else ():
            if _when_false(module, test, mask) == float(not outcome):
                return check
    return None


def _other_check_sees_nan(module: Module, scope: ast.AST, passed: ast.AST) -> bool:
    """`assert error < limit` fails on NaN."""
    return any(
        isinstance(part.ops[0], ast.Lt | ast.LtE) and _is_error(module, part.left)
        for check in checks_of(module, scope)
        if isinstance(check, ast.Assert) and check is not passed
        for part in module.source.within(check.test, ast.Compare)
    )


def _code_of(module: Module, scope: ast.AST) -> str:
    """Its names, without what comments and strings say."""
    names: list[ast.expr] = module.source.within(scope, ast.Name, ast.Attribute)
    return " ".join(map(last_name, names))


def blind_comparisons(module: Module) -> Iterator[Defect]:
    source = module.source
    if not any(word in source.text for word in ("torch", "numpy", "jax", "cupy")) or "abs" not in source.text:
        return
    for mask in source.nodes(ast.Compare):
        if len(mask.ops) != 1 or not isinstance(mask.ops[0], ast.Gt | ast.GtE | ast.Lt | ast.LtE):
            continue
        error = mask.left if isinstance(mask.ops[0], ast.Gt | ast.GtE) else mask.comparators[0]
        limit = mask.comparators[0] if error is mask.left else mask.left
        in_whole_steps = isinstance(limit, ast.Constant) and isinstance(limit.value, int)
        if in_whole_steps or not _is_error(module, error):
            continue
        function = source.function_of(mask)
        code = _code_of(module, function or source.tree)
        distance = next(filter(is_distance, ingredients(module, error)), error)
        if _MINDS_NAN.search(code) or (isinstance(distance, ast.expr) and _INTEGERS.search(source.segment(distance))):
            continue
        if not _MAKES_ARRAYS.search(code):
            continue  # plain numbers, such as a setting against its reading
        scope = function or source.tree
        check = _passed_check(module, mask, scope)
        if check is None or _other_check_sees_nan(module, scope, check):
            continue
        yield Defect(
            place=source.place(mask),
            symbol=source.symbol(mask),
            subject="blind to NaN",
            kind="blind to NaN",
            severity=Severity.MEDIUM,
            message=f"{prose.code(source.segment(mask))} is false for NaN, so a result full of NaN counts as a match "
            "and passes. Test that the error is within the tolerance instead.",
            gist="a NaN result passes the comparison",
            related=(source.place(check, "does not fail on NaN"),),
            blame=(source.extent(function),) if function else (),
            fix=_negated(module, mask, error),
        )


def _negated(module: Module, mask: ast.Compare, error: ast.expr) -> tuple[Edit, ...]:
    """`not` suits a truth value and `~` an array; where it is unclear which this is, there is no fix."""
    parent = module.source.parent(mask)
    is_truth = isinstance(parent, ast.If | ast.BoolOp) or (
        isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)
    )
    reduced = any(
        last_name(part) in ("item", "float") or module.qualified(part) == "abs" for part in _spine(module, error)
    )
    if not is_truth and reduced and not isinstance(parent, ast.Attribute):
        return ()

    def negate(old: "cst.CSTNode") -> "cst.CSTNode":
        import libcst as cst

        opposites = {cst.GreaterThan: cst.LessThanEqual, cst.GreaterThanEqual: cst.LessThan}
        target = cst.ensure_type(old, cst.Comparison).comparisons[0]
        operator = {**opposites, **{new: old for old, new in opposites.items()}}[type(target.operator)]
        flipped = old.with_changes(
            comparisons=[target.with_changes(operator=operator())], lpar=[cst.LeftParen()], rpar=[cst.RightParen()]
        )
        return cst.UnaryOperation(cst.Not() if is_truth else cst.BitInvert(), cst.ensure_type(flipped, cst.Comparison))

    edit = rewrite.transform(module.source, mask, negate)
    return (edit,) if edit else ()


def _spine(module: Module, node: ast.expr | None) -> Iterator[ast.expr]:
    """The steps from an error back to its distance."""
    for _ in range(_MAX_DEPTH):
        if node is None:
            return
        yield node
        if is_distance(node):
            return
        inner = operands(module, node)[:1] if isinstance(node, ast.Call) else sources(module, node)
        node = node.left if isinstance(node, ast.BinOp) else next(iter(inner), None)
