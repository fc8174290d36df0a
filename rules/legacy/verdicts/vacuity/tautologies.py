"""Assertions that hold whatever the code under test does."""

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rules.core import prose
from rules.core.finding import Defect, Edit
from rules.core.regex import regex
from rules.legacy.libraries import TORCH_FACTORIES, Trait, method_traits
from rules.legacy.python import rewrite
from rules.legacy.python.flow import calls_by_name, operands, sole_value, spelling, traits
from rules.legacy.python.module import Module, argument, dotted, last_name, passed
from rules.legacy.verdicts.vacuity.checks import CHECK_NAME, expects_an_error, is_comparison, is_distance

if TYPE_CHECKING:
    import libcst as cst

_COMPARES_TWO = regex(r"(assert|check|verify).*(close|equal|same|match)|all_?close|array_equal|^equal$", re.I)
_READS_TWICE = regex(r"cach|memoi|determinis|stable|idempot|once|twice|repeat|lazy|lazily|calls|call_count", re.I)
"""Two reads of a property, to show that it is kept or comes out the same."""
_NEVER_NAN = regex(r"(^|_)(dtype|shape|device|size|stride|order|layout|rank|count|name|rows|cols|len|ndim)s?$")
_SAME_MEMORY = Trait.ALIASES | Trait.IN_PLACE
_MAX_HOPS = 8


def _why_always_true(test: ast.expr) -> str | None:
    match test:
        case ast.Tuple([_, *_] as items) | ast.List([_, *_] as items) if not isinstance(items[0], ast.Starred):
            return f"a {type(test).__name__.lower()}, which is true whatever it holds"
        case ast.GeneratorExp():
            return "a generator, which is true whatever it would yield"
        case ast.ListComp(ast.Compare(), generators) if not any(generator.ifs for generator in generators):
            return "a list, which is true whatever its items are"
        case ast.Constant(str(text)) if text:
            return "a string, which is always true"
        case ast.JoinedStr(parts) if any(isinstance(part, ast.Constant) for part in parts):
            return "a string, which is always true"
        case ast.Attribute(ast.Compare() | ast.Call(), "all" | "any"):
            return "a method that is never called, which is always true"
        case ast.Attribute(_, "is_contiguous" | "is_floating_point" | "is_pinned" | "is_file" | "is_dir"):
            return "a method that is never called, which is always true"
        case ast.BoolOp(ast.Or(), parts) if any(isinstance(part, ast.Constant) and part.value for part in parts):
            return "an `or` with a constant, which is always true"
    return None


def always_true(module: Module) -> Iterator[Defect]:
    source = module.source
    tests: list[tuple[ast.AST, ast.expr]] = [(statement, statement.test) for statement in source.nodes(ast.Assert)]
    tests += [(call, call.args[0]) for call in calls_by_name(module).get("assertTrue", ()) if call.args]
    for check, test in tests:
        if why := _why_always_true(test):
            fix = _untupled(module, check) if isinstance(check, ast.Assert) else ()
            remedy = "Move the message out of the parentheses." if fix else "What was it meant to check?"
            yield Defect(
                place=source.place(check),
                symbol=source.symbol(check),
                subject=f"always true: {type(test).__name__}",
                kind="always true",
                message=f"This asserts {why}, so it cannot fail. {remedy}",
                gist="an assertion is always true",
                fix=fix,
            )


def meant_as_equality(module: Module) -> Iterator[Defect]:
    """`assertTrue(a, 4)`, whose second argument is only the message."""
    source = module.source
    for call in calls_by_name(module).get("assertTrue", ()):
        match call:
            case ast.Call(ast.Attribute() as method, [ast.Attribute() | ast.Subscript() | ast.Call() as value, other]):
                literals = getattr(other, "elts", [other])
                if is_comparison(module, value) or not all(
                    type(getattr(e, "value", "")) in (int, float) for e in literals
                ):
                    continue
                edit = rewrite.replace(source, method, f"{source.segment(method.value)}.assertEqual")
                yield Defect(
                    place=source.place(call),
                    symbol=source.symbol(call),
                    subject="expected value as message",
                    kind="expected value as message",
                    message=f"`assertTrue` takes {prose.code(source.segment(other))} as its message and compares "
                    "nothing with it, so any value but zero or an empty one passes. Use `assertEqual`.",
                    gist="`assertTrue` is given an expected value, and ignores it",
                    fix=(edit,) if edit else (),
                )


def comma_for_equals(module: Module) -> Iterator[Defect]:
    """`assert out.shape, (2, 3)`, whose second part is only the message."""
    source = module.source
    for statement in source.nodes(ast.Assert):
        value, other = statement.test, statement.msg
        if other is None or not isinstance(value, ast.Attribute | ast.Subscript | ast.Name | ast.Call):
            continue
        literals = getattr(other, "elts", [other])
        is_figure = bool(literals) and all(type(getattr(each, "value", "")) in (int, float) for each in literals)
        is_twin = isinstance(other, ast.Attribute) and other.attr == getattr(value, "attr", "") in ("shape", "dtype")
        if (is_figure or is_twin) and not is_comparison(module, value) and last_name(value) not in ("all", "any"):
            yield Defect(
                place=source.place(statement),
                symbol=source.symbol(statement),
                subject="expected value as message",
                kind="expected value as message",
                message=f"{prose.code(source.segment(other))} is only the message of this assertion, and nothing is "
                "compared with it. Was `==` meant in place of the comma?",
                gist="an assertion is given an expected value, and ignores it",
            )


def _untupled(module: Module, statement: ast.Assert) -> tuple[Edit, ...]:
    match statement:
        case ast.Assert(ast.Tuple([_, ast.Constant(str()) | ast.JoinedStr()]), None) | ast.Assert(ast.Tuple([_])):
            edit = rewrite.transform(module.source, statement, _split_tuple)
            return (edit,) if edit else ()
    return ()


def _split_tuple(old: "cst.CSTNode") -> "cst.CSTNode":
    import libcst as cst

    def on_its_own(value: cst.BaseExpression) -> cst.BaseExpression:
        if value.lpar or "\n" not in cst.Module([]).code_for_node(value):
            return value
        return value.with_changes(lpar=both.lpar, rpar=both.rpar)

    both = cst.ensure_type(cst.ensure_type(old, cst.Assert).test, cst.Tuple)
    test, *message = (on_its_own(element.value) for element in both.elements)
    return old.with_changes(test=test, msg=message[0]) if message else old.with_changes(test=test)


def _pairs(module: Module) -> Iterator[tuple[ast.expr, ast.expr, ast.expr]]:
    """Each comparison that is a check, with its two sides."""
    source = module.source
    for statement in source.nodes(ast.Assert):
        parts: list[ast.Compare | ast.Call] = source.within(statement.test, ast.Compare, ast.Call)
        for part in parts:
            if isinstance(part, ast.Compare) and len(part.ops) == 1 and isinstance(part.ops[0], ast.Eq):
                yield part, part.left, part.comparators[0]
    for name, calls in calls_by_name(module).items():
        if name in ("abs", "norm"):
            inner = (source.within(call, ast.BinOp)[0] for call in calls if is_distance(call))
            yield from ((each, each.left, each.right) for each in inner if isinstance(each.op, ast.Sub))
        for call in calls if _COMPARES_TWO.search(name) and "not" not in name.lower() else ():
            given = operands(module, call) if is_comparison(module, call) else call.args
            given = [each for each in given if not isinstance(each, ast.Constant | ast.JoinedStr)][:2]
            given = given or [side for key in ("actual", "expected") if (side := argument(call, None, key))]
            if len(given) == 2:
                yield call, given[0], given[1]
        for call in calls if CHECK_NAME.search(name) and not _COMPARES_TWO.search(name) else ():
            if (
                len(call.args) > 1
                and dotted(call.args[0]) == dotted(call.args[1]) != ""
                and _wraps_a_comparison(module, call)
            ):
                yield call, call.args[0], call.args[1]


def _wraps_a_comparison(module: Module, call: ast.Call) -> bool:
    """Whether the helper hands its first two arguments to a library's comparison."""
    helper = module.resolve(call)
    if not helper or not helper.function:
        return False
    names = {name for name, given in passed(call, helper.function).items() if given in call.args[:2]}
    return any(
        traits(helper.module, inner) & (Trait.RAISES | Trait.COMPARES)
        and names == {dotted(_unconverted(helper.module, side)) for side in inner.args[:2]}
        for inner in helper.module.source.within(helper.function, ast.Call)
    )


def _unconverted(module: Module, node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not module.qualified(node):
        if node.func.attr not in ("detach", "contiguous", "cpu", "float", "numpy", "item", "tolist") or node.args:
            break
        node = node.func.value
    return node


def _storage(module: Module, node: ast.expr, *, same_object: bool = False, hops: int = 0) -> object:
    """Equal for two expressions only if they are the same memory. None where that is unknown."""
    if hops > _MAX_HOPS:
        return None
    if isinstance(node, ast.Attribute) and node.attr == "grad":
        holder = _storage(module, node.value, same_object=True, hops=hops + 1)
        return holder and ("grad", holder)
    if not isinstance(node, ast.Name):
        return None
    match value := sole_value(module, node):
        case ast.expr() if _is_kept_from_a_round(module, value, node):
            return None
        case ast.Name():
            return _storage(module, value, same_object=same_object, hops=hops + 1)
        case ast.Call(ast.Attribute(ast.Name() as library, method), given) if module.qualified(library) and (
            method.endswith("_") and given
        ):
            return _storage(module, given[0], same_object=same_object, hops=hops + 1)  # `torch.sqrt_(x)`
        case ast.Call(ast.Attribute(ast.Name() as library)) if module.qualified(library) and not argument(
            value, None, "out"
        ):
            return value
        case ast.Call(ast.Attribute(ast.Name() as inner, method)) if method_traits(method) & _SAME_MEMORY and (
            method.endswith("_") or not same_object  # a view has a gradient of its own
        ):
            return _storage(module, inner, same_object=same_object, hops=hops + 1)
        case ast.Call(ast.Attribute(ast.Name() as inner, "contiguous" | "flatten"), []) if _is_fresh(module, inner):
            return None if same_object else _storage(module, inner, hops=hops + 1)
        case ast.Attribute(ast.Name() as inner, "data") if not same_object:
            return _storage(module, inner, hops=hops + 1)
        case ast.Attribute(_, "grad") if not _resets_gradients(module, value, node):
            return _storage(module, value, hops=hops + 1)
        case ast.Call() if (out := argument(value, None, "out")) and isinstance(out, ast.Name):
            return ("out", _storage(module, out, hops=hops + 1) or value)
        case ast.Call():
            return value  # `a = b = make()` names one tensor twice
    return (node.id, *module.scopes.reaching(node)) if module.scopes.reaching(node) else None


def _is_kept_from_a_round(module: Module, value: ast.expr, read: ast.Name) -> bool:
    """Assigned in one branch inside a loop and read elsewhere, it may hold what an earlier round made."""
    is_looped = module.source.enclosing(value, ast.For) or module.source.enclosing(value, ast.While)
    return bool(is_looped) and not set(module.scopes.guards(value)) <= set(module.scopes.guards(read))


def _is_fresh(module: Module, name: ast.Name) -> bool:
    """Such a tensor is contiguous, so nothing has to copy it."""
    made = sole_value(module, name)
    return made is not None and module.qualified(made) in TORCH_FACTORIES


def _resets_gradients(module: Module, first: ast.expr, last: ast.expr) -> bool:
    """Otherwise a second backward pass adds into the tensor that was saved."""
    between = "\n".join(module.source.lines[first.lineno : last.lineno])
    calls = set(re.findall(r"(\w+)\(", between))
    helpers = any(function.name in calls for function in module.source.functions)
    return helpers or bool(re.search(r"zero_grad|\.grad\b[^=\n]*= |del |reset|clear", between))


def _sameness(module: Module, check: ast.expr, left: ast.expr, right: ast.expr) -> str | None:
    source = module.source
    by_operator = isinstance(check, ast.Compare) or last_name(check) == "assertEqual"
    if type(left) is type(right) and spelling(source, left) == spelling(source, right):
        plain = _unconverted(module, left)
        match plain:
            case ast.Call(ast.Attribute(holder, "data_ptr" | "numel" | "stride" | "dim"), []):
                plain, by_operator = holder, False
        if source.segment(left).split() != source.segment(right).split() or source.within(plain, ast.Call):
            return None
        if not source.within(plain, ast.Name) or "equal_nan" in source.segment(check):
            return None
        if isinstance(plain, ast.Attribute) and (
            plain.attr in calls_by_name(module) or f"is not {source.segment(plain)}" in _context(module, check)
        ):
            return None  # each access makes a new bound method
        if isinstance(plain, ast.Attribute) and _READS_TWICE.search(_context(module, check, after=1)):
            return None
        # `x == x` is also the way to rule out NaN, and to test `__eq__`.
        may_be_nan = isinstance(plain, ast.Name) and not _NEVER_NAN.search(plain.id)
        if by_operator and (may_be_nan or re.search("nan|eq\\b|__eq", _context(module, check), re.I)):
            return None
        return f"{prose.code(source.segment(left))} is compared with itself"
    by_operator &= _unconverted(module, left) is left
    left, right = _unconverted(module, left), _unconverted(module, right)
    if by_operator or spelling(source, left) == spelling(source, right):
        return None
    if (storage := _storage(module, left)) and storage == _storage(module, right):
        return f"{prose.code(source.segment(left))} and {prose.code(source.segment(right))} are the same tensor"
    return None


def _context(module: Module, node: ast.expr, after: int = 0) -> str:
    source = module.source
    statement = source.statement_of(node)
    lines = source.lines[max(statement.lineno - 2, 0) : (statement.end_lineno or 0) + after]
    return " ".join((source.symbol(node), *lines))


def self_comparisons(module: Module) -> Iterator[Defect]:
    source = module.source
    for check, left, right in _pairs(module):
        if isinstance(right, ast.Constant) or not (how := _sameness(module, check, left, right)):
            continue
        if expects_an_error(module, check) or _tests_the_comparison(module, check):
            continue
        made = [
            value
            for side in (left, right)
            for name in source.within(side, ast.Name)
            if (value := sole_value(module, name))
        ]
        yield Defect(
            place=source.place(check),
            symbol=source.symbol(check),
            subject="compared with itself",
            kind="compared with itself",
            message=f"{how}, so a wrong value cannot fail this check. Should one side be the reference, or a copy "
            "taken before the call?",
            gist="a value is compared with itself",
            blame=tuple(source.place(value) for value in made),
        )


def _tests_the_comparison(module: Module, check: ast.expr) -> bool:
    """A test of a comparison function rightly feeds it equal values."""
    symbol = module.source.symbol(check).lower().replace("_", "")
    name = last_name(check).lower().replace("_", "")
    return bool(name and name in symbol) or bool(re.search("reflexiv|itself|equality", symbol))
