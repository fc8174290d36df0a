"""Where Python tests skip."""

import ast

from rules.legacy.python.module import Definition, Module, last_name
from rules.model.python.finder import find_module

_SKIPS = frozenset(
    {"pytest.skip", "pytest.xfail", "pytest.skip.Exception", "unittest.SkipTest", "unittest.case.SkipTest"}
)
_NOTICES = frozenset({"print", "warn", "warning", "info", "debug", "log"})
_MAX_HOPS = 3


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
