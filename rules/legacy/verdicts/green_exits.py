"""A harness that ends the run with status 0 where something has gone wrong."""

import ast
import re
from collections.abc import Iterator

from rules.core.finding import Defect, Edit
from rules.core.prose import code
from rules.core.regex import regex
from rules.legacy.python.module import Module, argument, last_name, load
from rules.legacy.python.rewrite import replace
from rules.repo.project import Project

_MENTION = regex(r"pytest\.exit\(|exit\(0?\)|exitstatus *= *(0|\w*\.?ExitCode\.OK)")
_TROUBLE = regex(r"\bhang|\bhung|timed? ?out|fail|error|crash|deadlock|abort", re.I)
_FAILURES = regex(r"Timeout|AssertionError|CalledProcessError|ProcessRaisedException|ProcessExitedException")
_LAST_HOOKS = ("pytest_sessionfinish", "pytest_unconfigure")


def green_exits(project: Project, path: str) -> Iterator[Defect]:
    module = load(project, path) if _MENTION.search(project.text(path, needed=False) or "") else None
    if module is None:
        return
    source = module.source
    for call in module.calls("pytest.exit", "sys.exit", "os._exit", "exit"):
        is_pytest = module.qualified(call) == "pytest.exit"
        status = argument(call, 1, "returncode") if is_pytest else argument(call, 0)
        if (_is_zero(status) or (not is_pytest and not call.args)) and (when := _trouble(module, call, is_pytest)):
            is_plain = status is not None and not when.startswith("whatever")
            yield _defect(module, call, when, (replace(source, status, "1"),) if status and is_plain else ())
    for statement in source.nodes(ast.Assign):
        is_reset = last_name(statement.targets[0]) == "exitstatus" and _is_zero(statement.value)
        if is_reset and _overrides_failures(module, statement):
            yield _defect(module, statement, "even when tests have failed", ())


def _is_zero(node: ast.expr | None) -> bool:
    return node is not None and ((isinstance(node, ast.Constant) and node.value == 0) or last_name(node) == "OK")


def _trouble(module: Module, call: ast.Call, is_pytest: bool) -> str | None:
    source = module.source
    handler = source.enclosing(call, ast.ExceptHandler)
    if handler and handler.type and (caught := _FAILURES.search(source.segment(handler.type))):
        is_decided = any(source.contains(handler, test) for test, _ in module.scopes.guards(call))
        attempt = source.parent(handler)
        is_expected = isinstance(attempt, ast.Try) and re.search(r"exit\(1\)|expect", source.segment(attempt), re.I)
        return None if is_decided or is_expected else f"after {code(source.segment(handler.type) or caught[0])}"
    reason = argument(call, 0, "reason") or argument(call, None, "msg")
    if is_pytest and reason and _TROUBLE.search(source.segment(reason)):
        return f"after reporting {code(source.segment(reason))}"
    return "whatever the tests did" if not is_pytest and _overrides_failures(module, call) else None


def _overrides_failures(module: Module, node: ast.AST) -> bool:
    """It stands in one of pytest's last hooks, and nothing confines it to runs without a failure."""
    function = module.source.function_of(node)
    if function is None or function.name not in _LAST_HOOKS:
        return False
    tests = [branch.test for branch in module.source.within(function, ast.If)]
    return all(
        re.search(r"(exitstatus|testsfailed) *(== *1\b|!= *0)|TESTS_FAILED", module.source.segment(test))
        for test in tests
    )


def _defect(module: Module, node: ast.expr | ast.stmt, when: str, fix: tuple[Edit, ...]) -> Defect:
    return Defect(
        place=module.source.place(node),
        symbol=module.source.symbol(node),
        subject="exits-zero",
        message=f"This ends the run with status 0 {when}, so the job passes. Exit with a non-zero status there.",
        gist="the harness exits 0 after a failure",
        fix=fix,
    )
