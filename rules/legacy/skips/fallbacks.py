"""What a name comes out as after a swallowed failure, and the skip that this decides."""

import ast
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import Value
from rules.legacy.python.module import Definition, Module, argument, last_name, load
from rules.legacy.python.scopes import How
from rules.legacy.python.skipping import exits_green, in_harness, is_skip, skips_in
from rules.legacy.python.values import Frame, Known, condition, evaluate
from rules.repo.project import Project

_CONDITIONAL_MARKS = frozenset({"skipif", "skipIf", "skipUnless"})
_MAY_REQUIRE = regex(r"^_*(skip|require|need|ensure)(?!s_grad)")
_STRICT_SWITCH = regex(r"""["']([A-Z_]*(?:FAIL|REQUIRE|STRICT)[A-Z_\d]*)["']""")
_MAX_HOPS = 3
_MAX_USERS = 12


class Fallback(Struct, frozen=True):
    name: str
    origin: ast.AST
    """The statement or function that defines it."""
    value: Known | None = None
    is_answer: bool = False
    """Without the failure it is what the code answers to a question, not the mere fact that the code ran."""


def is_nothing(node: ast.expr | None) -> bool:
    if isinstance(node, ast.Tuple) and node.elts:  # a result, and why there is none
        node = node.elts[0]
    empty = node is not None and ast.unparse(node) in ("[]", "()", "{}", "set()", "-1")
    return node is None or empty or (isinstance(node, ast.Constant) and node.value in (0, None, "", "unknown"))


def fallbacks_of(module: Module, block: ast.Try | ast.With, handling: list[ast.stmt]) -> Iterator[Fallback]:
    """The variables and the function that come out empty after a failure."""
    source = module.source
    assignments = [each for each in handling if isinstance(each, ast.Assign) and _first_target(each)]
    for statement in sorted(assignments, key=lambda each: ast.unparse(each.value) == "None"):  # flags say more
        name = _first_target(statement)
        keeps_the_error = "err" in name.lower() and not isinstance(statement.value, ast.Constant)
        if is_nothing(statement.value) or keeps_the_error:
            made = (each for part in block.body for each in source.within(part, ast.Assign))
            usual = [each.value for each in made if _first_target(each) == name]
            yield _fallback(module, name, statement, statement.value, usual)
    function = source.function_of(block)
    if function and not function.name.startswith("test"):
        last = next((each for each in (*handling, function.body[-1]) if isinstance(each, ast.Return)), None)
        if last and is_nothing(last.value):
            usual = [each.value for part in block.body for each in source.within(part, ast.Return) if each.value]
            yield _fallback(module, function.name, function, last.value, usual)
    if not any(isinstance(statement, ast.Return) for statement in handling):
        yield from _left_at_default(module, block)


def _fallback(module: Module, name: str, origin: ast.AST, given: ast.expr | None, usual: list[ast.expr]) -> Fallback:
    value = None if isinstance(given, ast.Tuple) else evaluate(module, given) if given else Value(None)
    is_computed = any(not isinstance(each, ast.Constant) for each in usual)
    return Fallback(name, origin, value, is_answer=is_computed and value is not None and value.data is False)


def _first_target(statement: ast.Assign) -> str:
    target = statement.targets[0]
    return last_name(target.elts[0] if isinstance(target, ast.Tuple) and target.elts else target)


def _left_at_default(module: Module, block: ast.Try | ast.With) -> Iterator[Fallback]:
    for name, (start, *later) in module.scopes.bindings(module.scopes.scope_of(block)).items():
        tried = [each for each in later if any(module.source.contains(part, each.node) for part in block.body)]
        if not tried or start.how is not How.ASSIGNED or getattr(start.node, "lineno", 0) >= block.lineno:
            continue
        if tried[0].how is How.MUTATED:
            yield Fallback(name, tried[0].node)
        elif is_nothing(start.value):
            yield _fallback(module, name, tried[0].node, start.value, [each.value for each in tried if each.value])


class Gate(Struct, frozen=True):
    """An expression that decides whether tests run."""

    module: Module
    node: ast.expr
    skips_when: bool | None = None
    """The truth at which it skips; None where it is no plain condition."""
    selects_cases: bool = False
    """It gives a test its parameters, and does not skip it."""

    @property
    def place(self) -> Place:
        return self.module.source.place(self.node)


def _gates_in(project: Project, path: str) -> list[Gate]:
    module = load(project, path)
    return list(_gates(module)) if module else []


def _gates(module: Module) -> Iterator[Gate]:
    source = module.source
    for call in source.nodes(ast.Call):
        name = last_name(call)
        if name in _CONDITIONAL_MARKS and (test := argument(call, 0, "condition")):
            yield Gate(module, test, name != "skipUnless")
        elif name in ("parametrize", "fixture") and (
            cases := argument(call, 1, "params" if name == "fixture" else "argvalues")
        ):
            yield Gate(module, cases, selects_cases=True)
        elif _leaves_out(module, call, name) and not _can_fail_instead(module, call):
            yield from (Gate(module, test, outcome) for test, outcome in module.scopes.guards(call))
        elif _MAY_REQUIRE.search(name) and call.args and _may_skip(in_harness(module, call)):
            yield from (Gate(module, given) for given in call.args)


def _leaves_out(module: Module, call: ast.Call, name: str) -> bool:
    """Whether the call skips, or ends a script green with word of a skip."""
    if name == "exit" and exits_green(module, call):
        branch = module.source.enclosing(call, ast.If)
        return branch is not None and "skip" in module.source.segment(branch).lower()
    return "skip" in name.lower() and (name == "skip" or is_skip(module, module.source.statement_of(call)))


def _can_fail_instead(module: Module, skip: ast.Call) -> bool:
    """It is the lenient arm of a test that sorts errors, or CI sets a variable that turns it off."""
    branch = module.source.enclosing(skip, ast.If)
    if branch is None:
        return False
    if branch.orelse and (
        isinstance(last := branch.orelse[-1], ast.Raise) or last_name(getattr(last, "value", last)) == "fail"
    ):
        return True
    switches = _STRICT_SWITCH.findall(module.source.segment(branch.test))
    return bool(switches and module.project.search(switches, "*.yml", "*.yaml", "*.sh"))


def _may_skip(helper: Definition | None) -> bool:
    if helper is None or helper.function is None:
        return False
    return any(helper.module.source.contains(helper.node, skip) for skip in skips_in(helper.module))


def gate_fed_by(module: Module, fallback: Fallback) -> Gate | None:
    """A skip condition, in any test file, that the fallback may bring about."""
    project, name, origin = module.project, fallback.name, fallback.origin
    shared = module.source.function_of(origin) is None
    paths = [module.path]
    for path in paths:
        for gate in project.derived(_gates_in, path):
            if _depends(gate.module, gate.node, origin, 0) and not _stays_open(gate, fallback):
                return gate
        if shared and path == module.path and not path.rpartition("/")[2].startswith("test_"):
            users = [each for each in project.search([name], "*.py") if each != path and project.is_harness(each)]
            paths += users[:_MAX_USERS]
    return None


def _stays_open(gate: Gate, fallback: Fallback) -> bool:
    """Whether the tests run when the name has fallen back."""

    def assume(module: Module, node: ast.expr) -> Known | None:
        return fallback.value if last_name(node) == fallback.name else None

    if gate.skips_when is None or fallback.value is None:
        return False
    return condition(gate.module, gate.node, Frame(assume=assume)) == (not gate.skips_when)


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
