"""The numbers of a file, named so that each can be found again in another version of it."""

import ast
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.legacy.libraries import DEFAULT_TOLERANCES
from rules.legacy.python.data import UnknownError
from rules.legacy.python.flow import run_by, sources, spelling
from rules.legacy.python.module import Module, dotted, last_name
from rules.legacy.python.scopes import How, parameters
from rules.legacy.python.values import Frame, number
from rules.legacy.verdicts.tolerances.slack import is_tolerance_name, parameter_name
from rules.syntax.python.source import Function

_MAX_DEPTH = 12
_MAX_VALUE = 1e30
_WRAPPERS = ("dict", "max", "min", "float", "get", "getenv")


class Figure(Struct, frozen=True, eq=False):
    symbol: str
    conditions: tuple[str, ...]
    """The branches that it is in."""
    slot: tuple[str, ...]
    """What it is given to: a variable, a parameter, a column."""
    context: str
    """What else tells it from its like: the operands of its check, the rest of its row."""
    text: str
    node: ast.expr
    place: Place
    default: float | None = None
    """For a tolerance that a call leaves out, the value that it then has. `node` is the call."""


def value_of(module: Module, figure: Figure) -> float | None:
    return known_number(module, figure.node) if figure.default is None else figure.default


def alternatives(module: Module, node: ast.expr, depth: int = 0) -> Iterator[tuple[float, str]]:
    """The known values that an expression takes on different paths, each with the condition that leads to it."""
    if (known := known_number(module, node)) is not None:
        yield known, next(iter(_conditions(module, node)), "")
        return
    if isinstance(node, ast.IfExp):
        given = [node.body, node.orelse]
    elif isinstance(node, ast.Call) and (helper := module.resolve(node)) and helper.function:
        module = helper.module
        given = [done.value for done in run_by(module.source, helper.node, ast.Return) if done.value]
    elif isinstance(node, ast.Name) and all(each.how is How.ASSIGNED for each in module.scopes.reaching(node)):
        given = sources(module, node)
    else:
        return
    for value in given[:6] if depth < 3 else ():
        yield from alternatives(module, value, depth + 1)


def _conditions(module: Module, node: ast.AST) -> tuple[str, ...]:
    guards = module.scopes.guards(node)
    return tuple(("" if met else "not ") + " ".join(module.source.segment(test).split()) for test, met in guards)


def figures_in(module: Module, statement: ast.stmt) -> Iterator[Figure]:
    """Those of a simple statement, or of the header of a compound one."""
    source = module.source
    headers = [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr | ast.arguments)]
    for header in headers:
        nodes: list[ast.expr] = source.within(header, ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.BinOp)
        for node in nodes:
            if _may_be_a_figure(module, node):
                slot, context = _whereabouts(module, node)
                yield _figure(module, node, slot, context)
        for call in source.within(header, ast.Call):
            if is_tolerance_name(last_name(call)):
                yield _figure(module, call, *_whereabouts(module, call))
            for name, default in _omitted_tolerances(module, call).items():
                yield _figure(module, call, (name,), _operands_of(module, call), default)


def _figure(
    module: Module, node: ast.expr, slot: tuple[str, ...], context: str, default: float | None = None
) -> Figure:
    source = module.source
    text = "default" if default is not None else spelling(source, node)
    return Figure(
        source.symbol(node), _conditions(module, node), slot, context, text, node, source.place(node), default
    )


def _is_literal(module: Module, node: ast.expr) -> bool:
    return not module.source.within(node, ast.Name)


def known_number(module: Module, node: ast.expr | None) -> float | None:
    known = number(module, node, Frame(env={}, assume=_stay_in_the_tests))
    return known.data if known and abs(known.data) < _MAX_VALUE else None


def _stay_in_the_tests(module: Module, node: ast.expr) -> None:
    """What the code under test computes is no tolerance, and costs much to evaluate."""
    if isinstance(node, ast.Call) and last_name(node) not in _WRAPPERS and not is_tolerance_name(last_name(node)):
        raise UnknownError


def _may_be_a_figure(module: Module, node: ast.expr) -> bool:
    """A whole constant expression: `2 * 1e-3` is one figure. Of `1 + 0.05`, the margin is."""
    if _is_margin(node):
        return False
    if isinstance(node, ast.Constant) and type(node.value) not in (int, float):
        return False
    parent = module.source.parent(node)
    if isinstance(parent, ast.Attribute | ast.Subscript | ast.FormattedValue) or getattr(parent, "func", None) is node:
        return False
    if isinstance(node, ast.BinOp) and isinstance(parent, ast.BinOp) and not _is_literal(module, node):
        return False
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return False
    return not (isinstance(parent, ast.BinOp) and not _is_margin(parent) and _is_literal(module, parent))


def _is_margin(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(ast.Constant(1), ast.Add() | ast.Sub()):
            return True
    return False


def _operands_of(module: Module, call: ast.Call) -> str:
    given = [each for each in call.args if not _is_literal_number(each)][:2]
    return ",".join(spelling(module.source, each) for each in given) or last_name(call)


def _is_literal_number(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def _whereabouts(module: Module, node: ast.expr) -> tuple[tuple[str, ...], str]:
    source = module.source
    slot: list[str] = []
    context: list[str] = []
    inner: ast.AST = node
    for _, outer in zip(range(_MAX_DEPTH), source.ancestors(node), strict=False):
        match outer:
            case ast.BinOp():
                slot.append(type(outer.op).__name__)
            case ast.Dict(keys, values) if inner in values:
                key = next(key for key, value in zip(keys, values, strict=True) if value is inner)
                slot.append(spelling(source, key) if key else "")
                context += [_rest_of_row(module, values, inner)] if _is_row(module, outer) else []
            case ast.Tuple(items) | ast.List(items) | ast.Call(_, items) if _is_positional(module, outer, inner):
                slot.append(_column(module, outer, items, inner))
                context.append(_rest_of_row(module, items, inner))
            case ast.Call():
                slot.append(parameter_name(module, outer, inner) or last_name(outer))
                context.append("" if last_name(outer) == "parametrize" else _operands_of(module, outer))
                if last_name(outer) == "parametrize" and outer.args:
                    slot.append(spelling(source, outer.args[0]))
                elif last_name(outer) not in _WRAPPERS:
                    break
            case ast.Compare(left, operators, others):
                sides = [left, *others]
                slot.append(f"{type(operators[0]).__name__}{sides.index(inner)}")  # type: ignore[arg-type]
                context += [
                    spelling(source, side) for side in sides if side is not inner and not _is_literal_number(side)
                ]
            case ast.Assign([target, *_]) | ast.AnnAssign(target) | ast.AugAssign(target) | ast.For(target):
                slot.append("" if isinstance(target, ast.Tuple) and len(slot) else spelling(source, target))
            case ast.arguments():
                slot += [parameter.arg for parameter, default in parameters(outer) if default is inner]
        if isinstance(outer, ast.stmt):
            break
        inner = outer
    return tuple(filter(None, slot)), ";".join(context)


def _is_row(module: Module, table: ast.expr) -> bool:
    return isinstance(module.source.parent(table), ast.List | ast.Tuple)


def _is_positional(module: Module, outer: ast.AST, inner: ast.AST) -> bool:
    return not isinstance(outer, ast.Call) or (last_name(outer) == "param" and inner in outer.args)


def _column(module: Module, outer: ast.AST, items: list[ast.expr], inner: ast.AST) -> str:
    """The cells of a row are known by position, and the rows of a table by content."""
    if isinstance(inner, ast.Tuple | ast.List | ast.Dict | ast.Call):
        return ""
    position = next(index for index, item in enumerate(items) if item is inner)
    match module.source.parent(outer):
        case ast.Assign([ast.Tuple(targets)]) if len(targets) == len(items):
            return dotted(targets[position])
    return str(position)


def _rest_of_row(module: Module, items: list[ast.expr], inner: ast.AST) -> str:
    """Fractions are left out, as several tolerances of a row often change together."""
    if isinstance(inner, ast.Tuple | ast.List | ast.Dict | ast.Call):
        return ""
    others = [item for item in items[:24] if item is not inner]
    return ",".join(
        spelling(module.source, item) for item in others if not isinstance(getattr(item, "value", None), float)
    )


def _omitted_tolerances(module: Module, call: ast.Call) -> dict[str, float]:
    if not re.search("close|equal|approx|assert|check|compar|verif", last_name(call), re.I):
        return {}
    if any(keyword.arg is None for keyword in call.keywords):
        return {}
    defaults = DEFAULT_TOLERANCES.get(module.qualified(call))
    if defaults is None and (helper := module.resolve(call)) and helper.function:
        defaults = _own_defaults(helper.module, helper.function)
    given = {parameter_name(module, call, each) for each in (*call.args, *call.keywords)}
    return {name: value for name, value in (defaults or {}).items() if name not in given}


def _own_defaults(module: Module, function: Function) -> dict[str, float]:
    return {
        parameter.arg: known.data
        for parameter, default in parameters(function.args)
        if is_tolerance_name(parameter.arg) and (known := number(module, default))
    }
