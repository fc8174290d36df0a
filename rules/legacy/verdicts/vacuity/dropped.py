"""A library's comparison whose verdict nobody acts on."""

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rules.core import prose
from rules.core.finding import Defect, Edit, Severity
from rules.legacy.python import rewrite
from rules.legacy.python.flow import calls_with, frame_of
from rules.legacy.python.module import Module, last_name
from rules.legacy.verdicts.vacuity.checks import (
    checks_of,
    expects_an_error,
    holds_tests,
    is_comparison,
    is_elementwise,
    is_output,
    is_test,
    is_verdict,
)
from rules.legacy.verdicts.vacuity.fates import leads_to_a_check, only_shown, returns_a_value
from rules.syntax.python.source import Function

if TYPE_CHECKING:
    import libcst as cst

_COMPARISONS = ("allclose", "equal", "isclose", "array_equal", "array_equiv", "cmp")
_QUESTIONS = ("isinstance", "issubclass", "equals")
_ERRORS = ("AssertionError", "RuntimeError", "ValueError", "Exception")


def _is_on_a_failing_path(module: Module, statement: ast.stmt) -> bool:
    """A branch around it goes on to raise, or to return a status, whatever the comparison says."""
    branches = (module.source.parent(test) for test, outcome in module.scopes.guards(statement) if outcome)
    ends = (branch.body[-1] for branch in branches if isinstance(branch, ast.If))
    return any(isinstance(end, ast.Raise) or module.source.segment(end) == "return 1" for end in ends)


def statements(module: Module) -> Iterator[Defect]:
    """A comparison that stands alone as a statement."""
    source = module.source
    for statement in source.nodes(ast.Expr):
        value = statement.value
        if isinstance(value, ast.Call) and last_name(value) not in (
            *_COMPARISONS,
            *_QUESTIONS,
            *_ERRORS,
            "all",
            "item",
        ):
            continue
        forgot_raise = isinstance(value, ast.Call) and last_name(value) in _ERRORS
        is_question = isinstance(value, ast.Call) and last_name(value) in _QUESTIONS
        if is_question and not is_test(module, source.function_of(statement)):
            continue
        if last_name(value) in _ERRORS[1:] and not is_test(module, source.function_of(statement)):
            continue
        if not (forgot_raise or is_question or is_verdict(module, value)) or expects_an_error(module, statement):
            continue
        if not forgot_raise and _is_on_a_failing_path(module, statement):
            continue
        guard = source.parent(statement)
        if isinstance(guard, ast.Try) and guard.handlers and len(guard.body) == 1:
            continue  # a probe of whether the operation works
        if not holds_tests(module) and (isinstance(value, ast.Compare) or source.enclosing(value, ast.For, ast.While)):
            continue  # it may be the operation that is timed
        keyword, how = ("raise", "made") if forgot_raise else ("assert", "worked out")
        yield Defect(
            place=source.place(statement),
            symbol=source.symbol(statement),
            subject="dropped comparison",
            kind="dropped comparison",
            message=f"{prose.code(source.segment(value))} is {how} and thrown away, so a mismatch passes. "
            f"Put `{keyword}` before it.",
            gist="a comparison's result is thrown away",
            fix=asserted(module, statement, keyword),
        )


def asserted(module: Module, statement: ast.Expr | ast.Return, keyword: str = "assert") -> tuple[Edit, ...]:
    def with_keyword(old: "cst.CSTNode") -> "cst.CSTNode":
        import libcst as cst

        value = old.value if isinstance(old, cst.Return) and old.value else cst.ensure_type(old, cst.Expr).value
        if keyword == "raise":
            return cst.Raise(value)
        if isinstance(value, cst.Tuple):
            return cst.Assert(value.elements[0].value, msg=value.elements[1].value)
        if statement.value and is_elementwise(module, statement.value):
            value = cst.Call(cst.Attribute(value, cst.Name("all")))
        return cst.Assert(value)

    edit = rewrite.transform(module.source, statement, with_keyword)
    return (edit,) if edit else ()


def unused_verdicts(module: Module) -> Iterator[Defect]:
    """A library's verdict that is only printed, or that a test returns to pytest."""
    source = module.source
    for call in calls_with(module, _COMPARISONS) if holds_tests(module) else ():
        statement, function = source.statement_of(call), source.function_of(call)
        if not is_comparison(module, call) or isinstance(frame_of(source, call), ast.Lambda):
            continue
        if isinstance(statement, ast.Return) and function and is_for_pytest_alone(module, function):
            outcome = "returned, and pytest does not fail a test for what it returns"
        elif (
            (isinstance(statement, ast.Expr) and not is_output(statement.value))
            or not only_shown(module, call)
            or leads_to_a_check(module, call)
            or returns_a_value(module, function)
        ):
            continue
        else:
            outcome = "never asserted"
        yield Defect(
            place=source.place(statement),
            symbol=source.symbol(call),
            subject="unasserted verdict",
            kind="unasserted verdict",
            severity=Severity.MEDIUM if len(checks_of(module, function or source.tree)) else None,
            message=f"The result of {prose.code(source.segment(call))} is {outcome}, so a mismatch passes. Assert it?",
            gist="a mismatch does not fail the test",
            fix=asserted(module, statement) if isinstance(statement, ast.Return) and _ends_with(function, call) else (),
        )


def _ends_with(function: Function | None, verdict: ast.Call) -> bool:
    return function is not None and getattr(function.body[-1], "value", None) is verdict


def is_for_pytest_alone(module: Module, function: Function) -> bool:
    return is_test(module, function) and len(re.findall(rf"\b{re.escape(function.name)}\b", module.source.text)) == 1
