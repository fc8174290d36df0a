"""What counts as a comparison, and what as a check that can fail."""

import ast
import re
from collections.abc import Iterator

from rules.core import roles
from rules.core.regex import regex
from rules.core.values import Value
from rules.legacy.libraries import Trait
from rules.legacy.python.data import Opaque
from rules.legacy.python.flow import ingredients, operands, traits
from rules.legacy.python.module import Definition, Module, last_name, passed
from rules.legacy.python.scopes import parameters
from rules.legacy.python.values import Frame, condition, evaluate
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function

_MAX_DEPTH = 3
_GIVEN = Opaque("an argument")
LIBRARIES = frozenset({"torch", "pytest", "numpy", "jax", "cupy", "triton", "re", "os", "math", "subprocess"})
CHECK_NAME = regex(r"assert|^fail|check(?!point)|verif|validat|compar|expect|^raises|^_?exit$|all_?close", re.I)
HELPER_NAME = regex(r"check|verif|validat|compar|close|equal|match|same|diff|cmp|assert|correct|agree|within", re.I)
REFERENCE = regex(r"(^|_)(ref|golden|expected)(_|$)")
_OUTPUT = regex(r"p?print\w*|\w*_print|log(_dist|_rank)?|debug|info|warn(ing)?|error|exception|critical|write")
_FINITENESS = frozenset({"isnan", "isinf", "isfinite"})
_METADATA = frozenset({"shape", "dtype", "device", "ndim", "dim", "size", "numel", "len", "isinstance", "type"})


def holds_tests(module: Module) -> bool:
    """A benchmark may print how far off its results are and go on; a test may not."""
    is_named_as_test = module.path.rpartition("/")[2].startswith("test_")
    if roles.is_benchmark(module.path):
        return is_named_as_test and "argparse" not in module.source.text
    return is_named_as_test or not roles.is_ci(module.path)


def is_test(module: Module, function: ast.AST | None) -> bool:
    if not isinstance(function, FUNCTIONS) or not function.name.startswith("test"):
        return False
    return module.source.function_of(function) is None and not module.fixture_decorator(function)


def is_output(node: ast.AST) -> bool:
    """A call that prints or logs."""
    if not isinstance(node, ast.Call) or not _OUTPUT.fullmatch(last_name(node)):
        return False
    return last_name(node) != "log" or isinstance(node.func, ast.Name)


def is_distance(node: ast.AST) -> bool:
    """`abs(a - b)`, `(a - b).norm()` and the like."""
    if not isinstance(node, ast.Call) or last_name(node) not in ("abs", "absolute", "fabs", "norm"):
        return False
    inner = node.args[0] if node.args else node.func.value if isinstance(node.func, ast.Attribute) else None
    return isinstance(inner, ast.BinOp) and isinstance(inner.op, ast.Sub)


def is_comparison(module: Module, node: ast.AST) -> bool:
    """A library's call that compares two values and returns the verdict."""
    if not isinstance(node, ast.Call) or not traits(module, node) & Trait.COMPARES:
        return False
    return bool(module.qualified(node)) or (len(operands(module, node)) == 2 and len(node.args) == 1)


def is_verdict(module: Module, node: ast.expr) -> bool:
    match node:
        case ast.Compare():
            return True
        case ast.UnaryOp(ast.Not(), inner) | ast.Tuple([inner, ast.Constant(str()) | ast.JoinedStr()]):
            return is_verdict(module, inner)
        case ast.Call(ast.Name("bool"), [inner]) | ast.IfExp(inner, ast.Constant(True), ast.Constant(False)):
            return is_verdict(module, inner)
        case ast.BoolOp(ast.And(), parts):
            return all(is_verdict(module, part) for part in parts)
        case ast.Call(ast.Attribute(inner, "all" | "item"), []) | ast.Call(_, [inner]) if last_name(node) in (
            "all",
            "item",
        ):
            return is_verdict(module, inner.elt if isinstance(inner, ast.GeneratorExp) else inner)
    return is_comparison(module, node)


def is_elementwise(module: Module, node: ast.expr) -> bool:
    return last_name(node) in ("isclose", "eq") and module.qualified(node) != "math.isclose"


def expects_an_error(module: Module, node: ast.AST) -> bool:
    """Within `pytest.raises` and its kin, a statement is there to raise."""
    return any(
        re.search("raises|warns|expect", last_name(item.context_expr), re.I)
        for outer in module.source.ancestors(node)
        if isinstance(outer, ast.With)
        for item in outer.items
    )


def checks_in(module: Module, scope: ast.AST, frame: Frame | None = None, depth: int = 0) -> Iterator[ast.AST]:
    """The assertions, `raise` statements and calls in a function that may fail on a wrong value."""
    nodes: list[ast.Assert | ast.Raise | ast.Call] = module.source.within(scope, ast.Assert, ast.Raise, ast.Call)
    for node in nodes:
        if not _may_fail(module, node, depth):
            continue
        guards = list(module.scopes.guards(node))
        if frame and any(condition(module, test, frame) is (not outcome) for test, outcome in guards):
            continue
        tests = [node.test] if isinstance(node, ast.Assert) else [test for test, _ in guards[:1]]
        if isinstance(node, ast.Call) or not tests or not all(map(is_about_metadata, tests)):
            yield node


def is_about_metadata(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return all(map(is_about_metadata, test.values))
    if isinstance(test, ast.UnaryOp):
        return is_about_metadata(test.operand)
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Is | ast.IsNot):
        return isinstance(right := test.comparators[0], ast.Constant) and right.value is None
    sides = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
    named = [side for side in sides if not isinstance(side, ast.Tuple | ast.List)]
    return bool(named) and all(last_name(side) in _METADATA - {"len"} for side in named)


def only_rules_out_nan(check: ast.AST) -> bool:
    test = check.test if isinstance(check, ast.Assert) else None
    names = {last_name(call) for call in ast.walk(test) if isinstance(call, ast.Call)} if test else set()
    return bool(names & _FINITENESS) and names <= {*_FINITENESS, "all", "any", "item"}


def _may_fail(module: Module, node: ast.AST, depth: int) -> bool:
    if not isinstance(node, ast.Call):
        return True
    if known := traits(module, node):
        return bool(known & Trait.RAISES)
    named = bool(CHECK_NAME.search(last_name(node)))
    if not named and module.qualified(node).partition(".")[0] in LIBRARIES:
        return False
    helper = module.resolve(node) if named or _may_be_a_helper(module, node) else None
    if not helper or not helper.function:
        return named
    if depth >= _MAX_DEPTH:
        return True
    return can_fail(module, node, helper, depth + 1)


def _may_be_a_helper(module: Module, call: ast.Call) -> bool:
    """Spares reading the code under test, which is no check."""
    name = module.qualified(call)
    return not name or bool(re.search(r"^\.|test|util|common|helper|harness", name.rpartition(".")[0] or name))


def can_fail(module: Module, call: ast.Call, helper: Definition, depth: int = 0) -> bool:
    """Whether a helper, called like this, may raise on a wrong value."""
    checks = module.project.derived(_checks_of, helper.module, helper.node, depth)
    if not checks or not helper.function or not all(any(helper.module.scopes.guards(check)) for check in checks):
        return bool(checks)
    if any(isinstance(each, ast.Starred) for each in call.args) or not all(each.arg for each in call.keywords):
        return True
    switches = tuple(
        (name, given.value if isinstance(given, ast.Constant) and isinstance(given.value, bool | None) else _GIVEN)
        for name, given in sorted(passed(call, helper.function).items())
    )
    return module.project.derived(_fails_with, helper, switches, depth)


def _fails_with(project: Project, helper: Definition, switches: tuple[tuple[str, object], ...], depth: int) -> bool:
    """Checks may be behind an option, such as `strict=False`."""
    defaults = parameters(helper.function.args) if helper.function else ()
    names = {parameter.arg: evaluate(helper.module, default) for parameter, default in defaults if default}
    names |= {name: Value(value) for name, value in switches}
    return any(checks_in(helper.module, helper.node, Frame(names), depth))


def _checks_of(project: Project, module: Module, function: ast.AST, depth: int) -> list[ast.AST]:
    return list(checks_in(module, function, depth=depth))


def checks_of(module: Module, scope: ast.AST) -> list[ast.AST]:
    return module.project.derived(_checks_of, module, scope, 0)


def checked_names(module: Module, scope: ast.AST) -> set[str]:
    """The variables that some check of the function depends on."""
    return module.project.derived(_checked_names, module, scope)


def checked_beside(module: Module, scope: ast.AST, node: ast.AST) -> set[str]:
    """As `checked_names`, without the checks in branches that exclude the node's."""
    ruled_out = {(test, not outcome) for test, outcome in module.scopes.guards(node)}
    if not ruled_out:
        return checked_names(module, scope)
    checks = (check for check in checks_of(module, scope) if not only_rules_out_nan(check))
    return depended_on(module, [check for check in checks if ruled_out.isdisjoint(module.scopes.guards(check))])


def _checked_names(project: Project, module: Module, scope: ast.AST) -> set[str]:
    return depended_on(module, [check for check in checks_of(module, scope) if not only_rules_out_nan(check)])


def depended_on(module: Module, checks: list[ast.AST]) -> set[str]:
    roots: list[ast.expr] = []
    for check in checks:
        roots += [test for test, _ in module.scopes.guards(check)]
        roots += [check.test] if isinstance(check, ast.Assert) else [check] if isinstance(check, ast.Call) else []
    return {part.id for part in ingredients(module, *dict.fromkeys(roots)) if isinstance(part, ast.Name)}


def compares_its_arguments(module: Module, function: Function) -> bool:
    """Whether the function measures how far one of its parameters is from another."""
    own = {parameter.arg for parameter in function.args.args}
    for call in module.source.within(function, ast.Call):
        if is_distance(call) or is_comparison(module, call):
            given = {name.id for name in module.source.within(call, ast.Name)}
            if len(given & own - {"atol", "rtol"}) >= 2:
                return True
    return False
