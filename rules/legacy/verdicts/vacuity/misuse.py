"""Test tools that are used in such a way that they check nothing."""

import ast
import re
from collections.abc import Iterator

from rules.core.finding import Defect, Severity
from rules.core.prose import code
from rules.core.regex import regex
from rules.legacy.python.flow import calls_by_name, run_by
from rules.legacy.python.module import Module, last_name
from rules.legacy.verdicts.vacuity.checks import checks_of, expects_an_error, holds_tests, is_test
from rules.legacy.verdicts.vacuity.dropped import is_for_pytest_alone
from rules.syntax.python.source import FUNCTIONS

_NOT_OF_MOCK = regex(r"(called_once|called_with|called_once_with|not_called|has_calls)")
_MOCK_ASSERTION = regex(r"assert_(not_)?(called|awaited)\w*")
_MAKE_CONTEXTS = ("raises", "warns", "assertRaises", "assertWarns")


def slips(module: Module) -> Iterator[Defect]:
    finders = (_idle_statements, _made_up_methods, _after_the_error, _returned_failures, _uncalled_bodies)
    for finder in finders if holds_tests(module) else ():
        for node, subject, message in finder(module):
            yield Defect(
                place=module.source.place(node),
                symbol=module.source.symbol(node),
                subject=subject,
                kind=subject,
                severity=Severity.MEDIUM,
                message=message,
                gist="a check has no effect",
            )


Slip = tuple[ast.stmt | ast.expr, str, str]
"""Where it is, its kind, and what to say."""


def _idle_statements(module: Module) -> Iterator[Slip]:
    for statement in module.source.nodes(ast.Expr):
        match statement.value:
            case ast.Attribute(_, name) if _MOCK_ASSERTION.fullmatch(name):
                what = "is never called, so it checks nothing. Add the parentheses."
            case ast.Call(ast.Attribute(_, name), [_]) as call if name in _MAKE_CONTEXTS and _is_a_runners(
                module, call
            ):
                what = "only makes a context manager here, so no error is expected of anything. Put it in a `with`."
            case ast.Call() as call if last_name(call) == "approx" and module.qualified(call) == "pytest.approx":
                name, what = "approx", "compares nothing by itself. Assert that the result equals it."
            case ast.Call(ast.Attribute(_, "spawn" as name)) as call if _is_not_joined(call):
                what = "with `join=False` returns at once, and nothing joins it, so a failing rank goes unnoticed."
            case _:
                continue
        if not expects_an_error(module, statement):
            yield statement, f"idle {name}", f"{code(name)} {what}"


def _is_a_runners(module: Module, call: ast.Call) -> bool:
    return module.qualified(call).startswith("pytest.") or last_name(call).startswith("assert")


def _is_not_joined(call: ast.Call) -> bool:
    return any(each.arg == "join" and getattr(each.value, "value", None) is False for each in call.keywords)


def _made_up_methods(module: Module) -> Iterator[Slip]:
    for name, calls in calls_by_name(module).items() if "mock" in module.source.text.lower() else ():
        for call in calls if _NOT_OF_MOCK.fullmatch(name) and f"def {name}" not in module.source.text else ():
            message = (
                f"A mock has no {code(name)}: it makes one up, which checks nothing. Use {code(f'assert_{name}')}."
            )
            yield call, "made-up method of a mock", message


def _after_the_error(module: Module) -> Iterator[Slip]:
    """An assertion about an exception, inside the block that the exception leaves."""
    source = module.source
    for block in source.nodes(ast.With):
        item = block.items[0]
        if last_name(item.context_expr) in ("raises", "assertRaises") and isinstance(item.optional_vars, ast.Name):
            for statement in block.body[1:]:
                reads_it = any(name.id == item.optional_vars.id for name in source.within(statement, ast.Name))
                if reads_it and checks_of(module, statement):
                    message = "The expected error leaves the block before this line, so it never runs. Dedent it."
                    yield statement, "check after the error", message
                    break


def _returned_failures(module: Module) -> Iterator[Slip]:
    for function in module.source.functions if "return False" in module.source.text else ():
        ends = run_by(module.source, function, ast.Return) if is_test(module, function) else ()
        failure = next((each for each in ends if getattr(each.value, "value", None) is False), None)
        if failure and is_for_pytest_alone(module, function):
            message = "pytest does not fail a test for what it returns, so this path passes. Fail it, or skip it?"
            yield failure, "returned failure", message


def _uncalled_bodies(module: Module) -> Iterator[Slip]:
    """A test that ends with the definition of the function that holds its checks."""
    source = module.source
    for function in source.functions:
        inner = function.body[-1]
        if not isinstance(inner, FUNCTIONS) or inner.decorator_list or inner.name.startswith("test"):
            continue
        is_unused = len(re.findall(rf"\b{inner.name}\b", source.segment(function))) == 1
        if is_test(module, function) and is_unused and checks_of(module, inner):
            yield inner, "uncalled body", f"{code(inner.name)} is never called, so its checks do not run. Call it?"
