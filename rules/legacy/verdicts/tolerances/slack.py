"""Whether a larger number makes a check easier to pass, harder, or neither."""

import ast
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from rules.core.regex import regex
from rules.legacy.libraries import TOLERANCE_POSITIONS
from rules.legacy.python.flow import calls_by_name, ingredients, modules_with, operands, reads
from rules.legacy.python.module import Module, last_name, passed
from rules.legacy.verdicts.vacuity.checks import CHECK_NAME, is_distance
from rules.syntax.python.source import FUNCTIONS, Function

_MAX_STEPS = 300
_MAX_DEPTH = 50
_TOLERANCE = regex(r"(^|_)([ar]?tol(erance)?s?\d?)(_|$)|[a-z]Tol(erance)?$", re.I)
_NOT_NUMERIC = regex(r"fault|solver|converg|time_?out", re.I)
_MEASURE = regex(
    r"(^|_)(err(or)?s?|diffs?|delta|loss(es)?|acc(uracy)?|cos(ine)?|sim(ilarity)?|ratio|mse|rmse|mae|snr|psnr|sqnr|"
    r"recall|score|f1|ppl|perplexity|speedup|latency|elapsed|seconds|duration|time|throughput|t?flops|bandwidth|"
    r"(bus|alg)?bw|[gt]bps|"
    r"mismatch(es|ed)?|match(es)?|rate|pct|percent(age)?|margin|thresh(old)?|slowdown|overhead|baseline|regression|[mu]s)(_|$)",
    re.I,
)
_PASSES_ON = frozenset({"max", "min", "float", "abs", "int", "tensor", "get", "getenv", "param", "dict"})
_ORDERINGS = {"assertLess": 1, "assertLessEqual": 1, "assertGreater": -1, "assertGreaterEqual": -1}
_DIGITS = ("places", "decimal", "significant")


class Slack(Struct, frozen=True):
    sign: int
    """1 where a larger number passes more results, -1 where a smaller one does."""
    name: str
    """What the check calls it, or the measure that it bounds."""

    def times(self, sign: int) -> "Slack":
        return Slack(self.sign * sign, self.name)

    @property
    def counts_digits(self) -> bool:
        return self.name in _DIGITS

    @property
    def is_relative(self) -> bool:
        return any(word in self.name.lower() for word in ("rtol", "rel"))


def is_tolerance_name(name: str) -> bool:
    return bool(_TOLERANCE.search(name)) and not _NOT_NUMERIC.search(name)


def parameter_name(module: Module, call: ast.Call, node: ast.AST) -> str:
    """What the callee calls this argument; empty where that is unknown."""
    if isinstance(node, ast.keyword):
        return node.arg or ""
    if (callee := module.resolve(call)) and callee.function:
        return next((name for name, given in passed(call, callee.function).items() if given is node), "")
    names = (
        ("", "rel", "abs") if last_name(call) == "approx" else ("", "", *TOLERANCE_POSITIONS.get(last_name(call), ()))
    )
    return next((name for name, given in zip(names, operands(module, call), strict=False) if given is node), "")


def slack_of(module: Module, node: ast.AST) -> Slack | None:
    return _Tracer().of(module, node, ())


def _agreed(found: Iterable[Slack | None]) -> Slack | None:
    known = [slack for slack in found if slack]
    return known[0] if known and all(slack.sign == known[0].sign for slack in known) else None


class _Tracer:
    """Follows a number to the checks that use it. `keys` are its place in the tables around it, outermost first."""

    def __init__(self) -> None:
        self._steps = _MAX_STEPS
        self._trail: list[ast.AST] = []

    def of(self, module: Module, node: ast.AST, keys: tuple[object, ...]) -> Slack | None:
        self._steps -= 1
        parent = module.source.parent(node)
        if self._steps < 0 or parent is None or node in self._trail or len(self._trail) > _MAX_DEPTH:
            return None
        self._trail.append(node)
        try:
            return self._through(module, node, parent, keys)
        finally:
            self._trail.pop()

    def _through(self, module: Module, node: ast.AST, parent: ast.AST, keys: tuple[object, ...]) -> Slack | None:
        match parent:
            case ast.BinOp(_, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right) if not keys:
                slack = self.of(module, parent, keys)
                return slack and slack.times(-1 if node is right and isinstance(operator, ast.Sub | ast.Div) else 1)
            case ast.UnaryOp(ast.USub()):
                return (slack := self.of(module, parent, keys)) and slack.times(-1)
            case ast.IfExp(test) if node is not test:
                return self.of(module, parent, keys)
            case ast.Compare() if not keys:
                return _bound(module, parent, node)
            case ast.Call() | ast.keyword():
                return self._argument(module, node, parent, keys)
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.For() | ast.Return() | ast.arguments():
                return self._stored(module, node, parent, keys)
        return self._in_table(module, node, parent, keys)

    def _in_table(self, module: Module, node: ast.AST, parent: ast.AST, keys: tuple[object, ...]) -> Slack | None:
        match parent:
            case ast.Tuple(items) | ast.List(items):
                return self.of(module, parent, (items.index(node), *keys)) if isinstance(node, ast.expr) else None
            case ast.Dict(names, values) if isinstance(node, ast.expr) and node in values:
                key = names[values.index(node)]
                name = key.value if isinstance(key, ast.Constant) else None
                if isinstance(name, str) and is_tolerance_name(name):
                    return Slack(1, name)
                return self.of(module, parent, (name, *keys))
            case ast.Subscript(holder, index) if node is holder and keys:
                other = isinstance(index, ast.Constant) and keys[0] is not None and index.value != keys[0]
                return None if other else self.of(module, parent, keys[1:])
            case ast.Attribute(_, "get") if keys and (call := module.source.parent(parent)):
                return self.of(module, call, keys[1:])
        return None

    def _argument(self, module: Module, node: ast.AST, parent: ast.AST, keys: tuple[object, ...]) -> Slack | None:
        call = module.source.parent(parent) if isinstance(parent, ast.keyword) else parent
        if not isinstance(call, ast.Call) or node is call.func:
            return None
        callee, given = last_name(call), parent if isinstance(parent, ast.keyword) else node
        if callee == "parametrize":
            return self._parametrized(module, call, keys[1:])
        if callee in _ORDERINGS and node in call.args[:2] and len(call.args) > 1:
            measure = call.args[node is call.args[0]]
            sign = _ORDERINGS[callee] * (1 if node is call.args[1] else -1)
            return Slack(sign, module.source.segment(measure)) if _is_measure(module, measure, node) else None
        name = parameter_name(module, call, given)
        helper = module.resolve(call)
        if (
            name
            and helper
            and helper.function
            and (slack := self._parameter(helper.module, helper.function, name, keys))
        ):
            return slack
        judges = bool(CHECK_NAME.search(callee)) or callee in ("approx", "isclose")
        if is_tolerance_name(name) and (judges or name != "tol"):  # a solver's `tol` is no check's
            return Slack(1, name)
        if judges and name in ("delta", "rel", "abs", *_DIGITS):
            return Slack(-1 if name in _DIGITS else 1, name)
        if callee not in _PASSES_ON:
            return None
        if callee in ("param", "dict"):
            keys = (
                name or (call.args.index(node) if isinstance(node, ast.expr) and node in call.args else None),
                *keys,
            )
        return self.of(module, call, keys)

    def _parametrized(self, module: Module, mark: ast.Call, keys: tuple[object, ...]) -> Slack | None:
        function = module.source.parent(mark)
        if not mark.args or not isinstance(function, (*FUNCTIONS, ast.ClassDef)):
            return None
        texts = [str(each.value) for each in module.source.within(mark.args[0], ast.Constant)]
        names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
        column, keys = (0, keys) if len(names) == 1 else (keys[0] if keys else None, keys[1:])
        if not isinstance(column, int) or column >= len(names):
            return None
        tests: list[Function] = module.source.within(function, *FUNCTIONS)
        slack = _agreed(self._parameter(module, test, names[column], keys) for test in tests)
        return slack and (slack if slack.counts_digits else Slack(slack.sign, names[column]))

    def _parameter(self, module: Module, function: Function, name: str, keys: tuple[object, ...]) -> Slack | None:
        bindings = module.scopes.bindings(function).get(name)
        return self._variable(module, name, bindings[0].node, keys) if bindings else None

    def _variable(self, module: Module, name: str, made_by: ast.AST, keys: tuple[object, ...]) -> Slack | None:
        uses = reads(module, name, made_by)
        if slack := _agreed(self.of(module, use, keys) for use in uses[:20]):
            return slack
        is_shared = module.source.function_of(made_by) is None
        if is_shared and (slack := _agreed(self._used_elsewhere(module, name, made_by, keys))):
            return slack
        # A name says less than a use, and a variable that nothing reads loosens nothing.
        plain = is_tolerance_name(name) and (is_shared or (uses and name != "tol"))
        return Slack(1, name) if plain and not any(isinstance(key, str) for key in keys[-1:] if len(keys) > 1) else None

    def _used_elsewhere(
        self, module: Module, name: str, made_by: ast.AST, keys: tuple[object, ...]
    ) -> Iterator[Slack | None]:
        project = module.project
        if not (_MEASURE.search(name) or re.search("min|max|floor|limit", name, re.I)):
            return
        paths = [path for path in project.search([name], "*.py") if project.is_harness(path)]
        for other in modules_with(project, paths[:8], name):
            mentions: list[ast.Name | ast.Attribute] = other.source.nodes(ast.Name, ast.Attribute)
            for use in mentions:
                if last_name(use) == name and (found := other.resolve(use)) and found.node is made_by:
                    yield self.of(other, use, keys)

    def _stored(self, module: Module, node: ast.AST, parent: ast.AST, keys: tuple[object, ...]) -> Slack | None:
        function = module.source.function_of(parent)
        match parent:
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, value) if node is value:
                return self._target(module, target, parent, keys)
            case ast.AugAssign(target, ast.Add() | ast.Mult(), value) if node is value:
                return self._target(module, target, parent, keys)
            case ast.For(target, iterable) if node is iterable and keys:
                return self._target(module, target, parent, keys[1:])
            case ast.Return() if function:
                calls = calls_by_name(module).get(function.name, [])[:20]
                named = Slack(1, function.name) if is_tolerance_name(function.name) else None
                return _agreed(self.of(module, call, keys) for call in calls) or named
            case ast.arguments() if function:
                bindings = module.scopes.bindings(function).items()
                name = next((name for name, (first, *_) in bindings if first.value is node), "")
                return self._parameter(module, function, name, keys)
        return None

    def _target(self, module: Module, target: ast.expr, statement: ast.AST, keys: tuple[object, ...]) -> Slack | None:
        match target:
            case ast.Name(name):
                return self._variable(module, name, statement, keys)
            case ast.Tuple(items) if keys and isinstance(keys[0], int) and keys[0] < len(items):
                return self._target(module, items[keys[0]], statement, keys[1:])
            case ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))) if is_tolerance_name(name):
                return Slack(1, name)
            case ast.Attribute(ast.Name("self"), name):
                uses = [use for use in module.source.nodes(ast.Attribute) if use.attr == name and use is not target]
                return _agreed(self.of(module, use, keys) for use in uses[:20])
        return None


def _bound(module: Module, comparison: ast.Compare, node: ast.AST) -> Slack | None:
    sides = [comparison.left, *comparison.comparators]
    position = next(index for index, side in enumerate(sides) if side is node)
    if 0 < position < len(sides) - 1:
        return None  # held from both sides, it is an expected value
    operator = comparison.ops[max(position - 1, 0)]
    measure = sides[position - 1 if position else 1]
    if not isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE) or not _is_measure(module, measure, node):
        return None
    is_upper = isinstance(operator, ast.Lt | ast.LtE) == (position > 0)
    wanted = _wanted(module, comparison)
    return Slack(1 if is_upper == wanted else -1, module.source.segment(measure)) if wanted is not None else None


def _is_measure(module: Module, measure: ast.expr, limit: ast.AST) -> bool:
    """An error, a score or a time, and not a count or a size that the code under test dictates."""
    if isinstance(measure, ast.Constant) or last_name(measure) in ("len", "numel", "size"):
        return False
    factors = (limit.left, limit.right) if isinstance(limit, ast.BinOp) and isinstance(limit.op, ast.Mult) else (limit,)
    if any(isinstance(each, ast.Constant) and isinstance(each.value, float) and each.value % 1 for each in factors):
        return True
    parts = [*ast.walk(measure), *ast.walk(limit)]
    names = [part.value if isinstance(part, ast.Constant) else last_name(part) for part in parts]
    named = any(isinstance(name, str) and (_MEASURE.search(name) or is_tolerance_name(name)) for name in names)
    return named or any(map(is_distance, ingredients(module, measure)))


def _wanted(module: Module, node: ast.AST, depth: int = 0) -> bool | None:
    """The outcome of the comparison with which the check passes; None if it is no check."""
    source = module.source
    parent = source.parent(node)
    if depth > 12:
        return None
    match parent:
        case ast.Assert(test):
            return True if node is test else None
        case ast.If(test, body, orelse) if node is test:
            return False if _fails(body) else True if _fails(orelse) else None
        case ast.UnaryOp(ast.Not() | ast.Invert()):
            return None if (outer := _wanted(module, parent, depth + 1)) is None else not outer
        case ast.Call() if last_name(parent) in ("assertTrue", "assertFalse"):
            return last_name(parent) == "assertTrue"
        case ast.Call() | ast.Attribute() if last_name(parent) in ("all", "any", "item", "bool"):
            return _wanted(module, parent, depth + 1)
        case ast.BoolOp() | ast.GeneratorExp():
            return _wanted(module, parent, depth + 1)
        case ast.Assign([ast.Name(name)]):
            outcomes = {_wanted(module, use, depth + 6) for use in reads(module, name, parent)[:5]} - {None}
            return outcomes.pop() if len(outcomes) == 1 else None
    return None


def _fails(block: list[ast.stmt]) -> bool:
    match block:
        case [*_, ast.Raise() | ast.Assert(ast.Constant(False))]:
            return True
        case [*_, ast.Expr(ast.Call() as call)]:
            return last_name(call) in ("fail", "exit")
    return False
