"""Where Python tests skip, and which names decide it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from rules.finding import Place
from rules.project import Project
from rules.python.imports import find_module
from rules.python.module import Definition, Module, argument, last_name, load
from rules.python.scopes import How
from rules.regex import regex

_SKIPS = frozenset(
    {"pytest.skip", "pytest.xfail", "pytest.skip.Exception", "unittest.SkipTest", "unittest.case.SkipTest"}
)
_CONDITIONAL_MARKS = frozenset({"skipif", "skipIf", "skipUnless"})
_NOTICES = frozenset({"print", "warn", "warning", "info", "debug", "log"})
_MAY_REQUIRE = regex(r"^_*(skip|require|need|ensure)(?!s_grad)")
_MAX_HOPS = 3
_MAX_USERS = 12


def in_library(module: Module, node: ast.AST) -> bool:
    """Whether a name is imported from the code under test. Unlike resolving it, this parses none of that code."""
    name = module.qualified(node)
    while name.strip("."):
        if path := find_module(module.project, name, module.path):
            return not module.project.is_harness(path)
        name = name.rpartition(".")[0]
    return False


def in_harness(module: Module, node: ast.AST) -> Definition | None:
    """What a name refers to, unless it is imported from the code under test."""
    return None if in_library(module, node) else module.resolve(node)


def is_skip(module: Module, statement: ast.AST, hops: int = 0) -> bool:
    """Whether the statement always skips the test, by itself or through a helper."""
    made = statement.exc if isinstance(statement, ast.Raise) else getattr(statement, "value", None)
    if not isinstance(statement, ast.Expr | ast.Raise | ast.Return) or made is None:
        return False
    if last_name(made) == "skipTest" or module.qualified(made) in _SKIPS:
        return True
    if hops < _MAX_HOPS and "skip" in last_name(made).lower() and (helper := module.resolve(made)) and helper.function:
        body = helper.function.body
        plain = all(isinstance(each, ast.Expr | ast.Assign | ast.Raise) for each in body)
        return plain and any(is_skip(helper.module, each, hops + 1) for each in body)
    return False


def skips_in(module: Module) -> list[ast.stmt]:
    """The statements that skip."""
    source = module.source
    named = (call for call in source.nodes(ast.Call) if "skip" in last_name(call).lower())
    statements = dict.fromkeys(map(source.statement_of, named)) if "skip" in source.text.lower() else {}
    return [statement for statement in statements if is_skip(module, statement)]


def is_notice(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and last_name(statement.value) in _NOTICES


def fails(module: Module, node: ast.AST) -> bool:
    """Whether some path through the node raises, fails the test or exits with an error."""
    source = module.source
    if source.within(node, ast.Assert) or any(not is_skip(module, each) for each in source.within(node, ast.Raise)):
        return True
    return any(
        last_name(call) == "fail" or (last_name(call) in ("exit", "_exit") and not exits_green(module, call))
        for call in source.within(node, ast.Call)
    )


def exits_green(module: Module, call: ast.Call) -> bool:
    if module.qualified(call) not in ("sys.exit", "exit", "os._exit", "SystemExit"):
        return False
    return not call.args or (isinstance(call.args[0], ast.Constant) and not call.args[0].value)


@dataclass(frozen=True)
class Gate:
    """An expression that decides whether tests run."""

    module: Module
    node: ast.expr
    selects_cases: bool = False
    """It gives a test its parameters, and does not skip it."""

    @property
    def place(self) -> Place:
        return self.module.source.place(self.node)


def gates_in(project: Project, path: str) -> list[Gate]:
    module = load(project, path)
    return list(_gates(module)) if module else []


def _gates(module: Module) -> Iterator[Gate]:
    source = module.source
    for call in source.nodes(ast.Call):
        name = last_name(call)
        if name in _CONDITIONAL_MARKS and (test := argument(call, 0, "condition")):
            yield Gate(module, test)
        elif name in ("parametrize", "fixture") and (
            cases := argument(call, 1, "params" if name == "fixture" else "argvalues")
        ):
            yield Gate(module, cases, selects_cases=True)
        elif _leaves_out(module, call, name):
            yield from (Gate(module, test) for test, _ in module.scopes.guards(call))
        elif _MAY_REQUIRE.search(name) and call.args and _may_skip(in_harness(module, call)):
            yield from (Gate(module, given) for given in call.args)


def _leaves_out(module: Module, call: ast.Call, name: str) -> bool:
    """Whether the call skips, or ends a script green with word of a skip."""
    if name == "exit" and exits_green(module, call):
        branch = module.source.enclosing(call, ast.If)
        return branch is not None and "skip" in module.source.segment(branch).lower()
    return "skip" in name.lower() and (name == "skip" or is_skip(module, module.source.statement_of(call)))


def _may_skip(helper: Definition | None) -> bool:
    if helper is None or helper.function is None:
        return False
    return any(helper.module.source.contains(helper.node, skip) for skip in skips_in(helper.module))


def gate_fed_by(module: Module, name: str, origin: ast.AST) -> Gate | None:
    """A skip condition, in any test file, that depends on the variable or function that `origin` defines."""
    project = module.project
    shared = module.source.function_of(origin) is None
    paths = [module.path]
    for path in paths:
        for gate in project.derived(gates_in, path):
            if _depends(gate.module, gate.node, origin, 0):
                return gate
        if shared and path == module.path and not path.rpartition("/")[2].startswith("test_"):
            users = [each for each in project.search([name], "*.py") if each != path and project.is_harness(each)]
            paths += users[:_MAX_USERS]
    return None


def _depends(module: Module, node: ast.AST, origin: ast.AST, hops: int) -> bool:
    for use in module.source.within(node, ast.Name, ast.Attribute):
        for found in _definitions(module, use):
            if found.node is origin or any(binding.node is origin for binding in found.bindings):
                return True
            values = [binding.value for binding in found.bindings if binding.value and binding.how is How.ASSIGNED]
            if found.function and found.module.project.is_harness(found.module.path):
                values += filter(None, (each.value for each in found.module.source.within(found.node, ast.Return)))
            if hops < _MAX_HOPS and any(_depends(found.module, value, origin, hops + 1) for value in values):
                return True
    return False


def _definitions(module: Module, use: ast.expr) -> Iterator[Definition]:
    if isinstance(use, ast.Name):
        bindings = module.scopes.reaching(use)
        if bindings and bindings[0].how is How.PARAMETER and (user := module.source.function_of(use)):
            yield from filter(None, [module.fixture(use.id, user)])
        if len(bindings) > 1:
            yield Definition(module, bindings[0].node, tuple(bindings))
    if (found := in_harness(module, use)) and not isinstance(found.node, ast.Module):
        yield found
