"""Checks that the healthy play alone shows to be idle: a verdict is dropped, or what is asserted is always true."""

import ast
from collections.abc import Iterator
from typing import Any

from rules.core.finding import Edit
from rules.core.regex import regex
from rules.facts import comparisons
from rules.facts.comparisons import cores, is_comparison, made_by, verb
from rules.facts.mismatches import Run
from rules.facts.vacuities import (
    Flaw,
    Vacuity,
    asserted,
    expects_an_error,
    is_named,
    is_test,
    must_judge,
    on_its_own,
    vacuity,
)
from rules.model.python import effects
from rules.model.python.containers import Items
from rules.model.python.objects import Bound, Instance, Stream
from rules.model.python.operations import Operation
from rules.model.python.values import Either, Unknown
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import last_name, replaced

# From the reference of `unittest.mock`.
_MOCK_ASSERTION = regex(r"assert_(not_)?(called|awaited)\w*")
NOT_OF_MOCK = ("called_once", "called_with", "called_once_with", "not_called", "has_calls")
_QUESTIONS = ("all", "any", "is_contiguous", "is_floating_point", "is_pinned", "is_file", "is_dir")
"""Methods of tensors and paths that read like attributes."""
_LITERALS: dict[type, str] = {ast.Tuple: "tuple", ast.List: "list", ast.Constant: "string", ast.JoinedStr: "string"}


def idle_checks(run: Run, path: str) -> Iterator[Vacuity]:
    """Those that stand in this file."""
    source = run.project.parsed(path, Source, needed=False)
    assert source
    for use in run.working.uses:
        node, data = use.node, use.value.data
        if use.path != path or isinstance(node, ast.Name):
            continue
        if isinstance(node, ast.Assert) or last_name(node) == "assertTrue":
            yield from _of_assertion(source, node, data)
        elif isinstance(node, ast.Expr) and (found := _dropped(source, node, data)):
            yield from () if expects_an_error([(source, node)]) else [found]
        elif isinstance(node, ast.Return) and getattr(node.value, "value", None) is False:
            yield from [vacuity(Flaw.RETURNED_FALSE, source, node)] if _is_for_pytest_alone(source, node) else ()
    for operation in run.working.operations:
        if operation.place.path == path and source.parent(operation.node):
            yield from _of_call(source, operation)


def _is_for_pytest_alone(source: Source, node: ast.AST) -> bool:
    function = source.function_of(node)
    return function is not None and is_test(source, function) and must_judge(source) and not is_named(source, function)


def _dropped(source: Source, statement: ast.Expr, data: Any) -> Vacuity | None:
    node = statement.value
    in_test, made = is_test(source, source.function_of(statement)), made_by(data)
    if isinstance(node, ast.Tuple) and len(node.elts) == 2 and type(data[-1].data) is str:  # with its message
        node, data = node.elts[0], data[0].data
    if (
        type(data) is Instance
        and isinstance(node, ast.Call)
        and data.cls.derives_from(Exception)
        and not comparisons.ends_green(data)
    ):
        is_made_here = last_name(node) == data.cls.name and (in_test or data.cls.derives_from(AssertionError))
        fix: tuple[Edit, ...] = (replaced(source, statement, f"raise {source.segment(node)}"),)
        return vacuity(Flaw.NEVER_RAISED, source, statement, node, fix=fix) if is_made_here else None
    verdicts = [core.made for core in cores(data)]
    is_own_verdict = all(one and is_comparison(one) and source.contains(statement, one.node) for one in verdicts)
    is_question = isinstance(node, ast.Compare) or (
        type(data) in (bool, Either) and last_name(node) in ("all", "isinstance", "issubclass") and in_test
    )
    if ((verdicts and is_own_verdict and not _calls_for_effect(node)) or is_question) and not _is_there_to_run(
        source, statement, node
    ):
        is_elementwise = (
            verb(made) in ("isclose", "eq") and isinstance(node, ast.Call) and made and made.name != "math.isclose"
        )
        fix = asserted(source, statement, ".all()" if is_elementwise else "")
        return vacuity(Flaw.DROPPED, source, statement, statement.value, fix=fix)
    return _idle_tool(source, statement, data) if must_judge(source) else None


def _calls_for_effect(node: ast.expr) -> bool:
    return isinstance(node, ast.IfExp) or (isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or))


def _is_there_to_run(source: Source, statement: ast.Expr, node: ast.expr) -> bool:
    """It is timed, or tried to see whether it works, or stands on a way that fails in any case."""
    block: Any = source.parent(statement)
    handlers = block.handlers if isinstance(block, ast.Try) and len(block.body) == 1 else ()
    if any(last_name(one.type) != "AssertionError" and not isinstance(one.body[-1], ast.Raise) for one in handlers):
        return True
    if not must_judge(source) and (
        isinstance(node, ast.Compare) or source.enclosing(node, ast.For, ast.While, ast.Lambda)
    ):
        return True
    ends = (
        outer.body[-1]
        for outer in source.ancestors(statement)
        if isinstance(outer, ast.If) and statement.lineno <= outer.body[-1].lineno
    )
    return any(isinstance(end, ast.Raise) or source.segment(end) == "return 1" for end in ends)


def _idle_tool(source: Source, statement: ast.Expr, data: Any) -> Vacuity | None:
    node, made = statement.value, made_by(data)
    name = last_name(node)
    if type(data) is Unknown and isinstance(node, ast.Attribute) and _MOCK_ASSERTION.fullmatch(name):
        return vacuity(Flaw.UNCALLED_METHOD, source, statement, name)
    if not isinstance(node, ast.Call):
        return None
    is_context = (type(data) is Instance and data.cls.is_named("pytest.raises")) or (
        made and made.name in ("pytest.warns", "assertRaises", "assertWarns")
    )
    if (
        is_context
        and len(node.args) == (2 if name.endswith("Regex") else 1)
        and "raises" in name.lower().replace("warns", "raises")
    ):
        return vacuity(Flaw.IDLE_CONTEXT, source, statement, name)
    if made and made.name == "pytest.approx":
        return vacuity(Flaw.IDLE_APPROX, source, statement, "approx")
    if made and verb(made) == "spawn" and made.arguments.get(None, "join").data is False:
        return vacuity(Flaw.NOT_JOINED, source, statement, "spawn")
    if type(data) is Instance and data.cls.place and data.cls.member("__bool__") and effects.may_compare(data.cls.name):
        home = data.cls.place
        return vacuity(Flaw.HELPER_RETURNS, source, node, name, other=home, blame=(home,))
    return None


def _of_call(source: Source, operation: Operation) -> Iterator[Vacuity]:
    if verb(operation) == "assertTrue" and operation.arguments.positional:
        yield from _of_assertion(source, operation.node, operation.arguments.positional[0].data)
    elif verb(operation) in NOT_OF_MOCK and "mock" in source.text.lower() and must_judge(source):
        yield vacuity(Flaw.MADE_UP_METHOD, source, operation.node, verb(operation), f"assert_{verb(operation)}")


def _of_assertion(source: Source, check: ast.AST, data: Any) -> Iterator[Vacuity]:
    test, message, *_ = (
        [check.test, check.msg] if isinstance(check, ast.Assert) else [*getattr(check, "args", ()), None, None]
    )
    if test is None:
        return
    if what := _always_true(test, data):
        fix = _untupled(source, check) if isinstance(check, ast.Assert) else ()
        yield vacuity(Flaw.ALWAYS_TRUE, source, check, what, kind=type(test).__name__, fix=fix)
    elif (
        message
        and is_expected_value(test, message)
        and not any(is_comparison(core.made) for core in cores(data) if core.made)
    ):
        if isinstance(check, ast.Call) and isinstance(check.func, ast.Attribute):
            fix = (replaced(source, check.func, f"{source.segment(check.func.value)}.assertEqual"),)
            yield vacuity(Flaw.TRUE_FOR_EQUAL, source, check, message, fix=fix)
        else:
            yield vacuity(Flaw.COMMA_FOR_EQUALS, source, check, message)


def _always_true(test: ast.expr, data: Any) -> str:
    """What it is, if that is true whatever the results are."""
    if type(data) is Stream:
        return "generator" if isinstance(test, ast.GeneratorExp | ast.Name) or last_name(test) == "map" else ""
    if isinstance(test, ast.Attribute):
        is_method = type(data) is Bound or (type(data) is Unknown and data.attribute in _QUESTIONS)
        return "method" if is_method and looks_like_a_question(test.attr) else ""
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return "or" if any(isinstance(part, ast.Constant) and part.value for part in test.values) else ""
    if type(data) is str:
        is_written = isinstance(test, ast.Constant) or any(
            isinstance(part, ast.Constant) for part in getattr(test, "values", ())
        )
        return "string" if data and is_written else ""
    items = comparisons.values_in(data) if type(data) in (tuple, Items) else ()
    if isinstance(test, ast.Tuple | ast.List):
        return _LITERALS[type(test)] if items and not isinstance(test.elts[0], ast.Starred) else ""
    if isinstance(test, ast.ListComp):
        is_of_verdicts = isinstance(test.elt, ast.Compare) or effects.may_compare(last_name(test.elt))
        return "list" if is_of_verdicts and not any(clause.ifs for clause in test.generators) else ""
    first = made_by(items[0].data) if items else None
    return ("tuple" if type(data) is tuple else "list") if first and is_comparison(first) else ""


def looks_like_a_question(method: str) -> bool:
    """Of any other, a test may rightly assert that it is there."""
    return method in _QUESTIONS or method.startswith(("is_", "has_"))


def is_expected_value(test: ast.expr, message: ast.expr) -> bool:
    """It stands where the message goes."""
    figures = getattr(message, "elts", [message])
    is_figure = bool(figures) and all(type(getattr(one, "value", "")) in (int, float) for one in figures)
    is_twin = isinstance(message, ast.Attribute) and message.attr == getattr(test, "attr", "") in ("shape", "dtype")
    is_value = isinstance(test, ast.Attribute | ast.Subscript | ast.Name | ast.Call) and last_name(test) not in (
        "all",
        "any",
    )
    return is_value and (is_figure or is_twin)


def _untupled(source: Source, statement: ast.Assert) -> tuple[Edit, ...]:
    match statement:
        case ast.Assert(ast.Tuple([_, ast.Constant(str()) | ast.JoinedStr()] | [_] as parts), None):
            return (replaced(source, statement, f"assert {', '.join(on_its_own(source, part) for part in parts)}"),)
    return ()


def checks_out_of_reach(source: Source, runs: list[Run]) -> Iterator[Vacuity]:
    """Checks that stand where nothing leads: after an expected error, or in a function that a test only defines."""
    checked = {node for run in runs for check in run.checks for node in check.nodes}
    for node in sorted(filter(source.parent, checked), key=source.place) if must_judge(source) else ():
        block, inner = source.parent(statement := source.statement_of(node)), source.function_of(node)
        if isinstance(block, ast.With) and last_name(block.items[0].context_expr) in ("raises", "assertRaises"):
            error = last_name(block.items[0].optional_vars)
            if statement is not block.body[0] and any(name.id == error for name in source.within(statement, ast.Name)):
                yield vacuity(Flaw.AFTER_THE_ERROR, source, statement)
        outer = inner and source.function_of(inner)
        is_left = inner and outer and is_test(source, outer) and outer.body[-1] is inner and not inner.decorator_list
        if inner and is_left and not inner.name.startswith("test") and not is_named(source, inner):
            yield vacuity(Flaw.UNCALLED_BODY, source, inner, inner.name)
