"""Comparisons whose verdict nobody acts on."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rules import prose
from rules.finding import Defect, Edit, Severity
from rules.project import Project
from rules.python import rewrite
from rules.python.flow import (
    callers,
    calls_by_name,
    calls_with,
    end_of,
    frame_of,
    ingredients,
    reads,
    run_by,
    sole_value,
    spelling,
)
from rules.python.module import Definition, Module, last_name
from rules.python.scopes import How
from rules.python.source import Function
from rules.regex import regex
from rules.verdicts.vacuity.checks import (
    CHECK_NAME,
    LIBRARIES,
    REFERENCE,
    can_fail,
    checked_names,
    checks_in,
    checks_of,
    compares_its_arguments,
    expects_an_error,
    holds_tests,
    is_comparison,
    is_distance,
    is_output,
    is_test,
    only_rules_out_nan,
)

if TYPE_CHECKING:
    import libcst as cst

_COMPARISONS = ("allclose", "equal", "isclose", "array_equal", "array_equiv", "cmp")
_HELPER_NAME = regex(r"check|verif|validat|compar|close|equal|match|same|diff|cmp|assert|correct|agree|within", re.I)
_MAX_USES = 30
_MAX_CALLERS = 8
_ALWAYS_DROPPED = 10_000
"""The magnitude in a file that never uses the result. One more call there follows its custom, and is no news."""


def _is_verdict(module: Module, node: ast.expr) -> bool:
    match node:
        case ast.Compare():
            return True
        case ast.UnaryOp(ast.Not(), inner) | ast.Tuple([inner, ast.Constant(str()) | ast.JoinedStr()]):
            return _is_verdict(module, inner)
        case ast.Call(ast.Name("bool"), [inner]):
            return _is_verdict(module, inner)
        case ast.Call(ast.Attribute(inner, "all" | "item"), []) | ast.Call(_, [inner]) if last_name(node) in (
            "all",
            "item",
        ):
            return _is_verdict(module, inner.elt if isinstance(inner, ast.GeneratorExp) else inner)
    return is_comparison(module, node)


def _is_elementwise(module: Module, node: ast.expr) -> bool:
    return last_name(node) in ("isclose", "eq") and module.qualified(node) != "math.isclose"


def statements(module: Module) -> Iterator[Defect]:
    """A comparison that stands alone as a statement."""
    source = module.source
    for statement in source.nodes(ast.Expr):
        value = statement.value
        if isinstance(value, ast.Call) and last_name(value) not in (*_COMPARISONS, "all", "item", "AssertionError"):
            continue
        forgot_raise = last_name(value) == "AssertionError"
        if not (forgot_raise or _is_verdict(module, value)) or expects_an_error(module, statement):
            continue
        guard = source.parent(statement)
        if isinstance(guard, ast.Try) and guard.handlers and len(guard.body) == 1:
            continue  # a probe of whether the operation works
        if not holds_tests(module) and (isinstance(value, ast.Compare) or source.enclosing(value, ast.For, ast.While)):
            continue  # it may be the operation that is timed
        keyword = "raise" if forgot_raise else "assert"
        yield Defect(
            place=source.place(statement),
            symbol=source.symbol(statement),
            subject="dropped comparison",
            kind="dropped comparison",
            message=f"{prose.code(source.segment(value))} is worked out and thrown away, so a mismatch passes. "
            f"Put `{keyword}` before it.",
            gist="a comparison's result is thrown away",
            fix=_asserted(module, statement, keyword),
        )


def _asserted(module: Module, statement: ast.Expr | ast.Return, keyword: str = "assert") -> tuple[Edit, ...]:
    def with_keyword(old: "cst.CSTNode") -> "cst.CSTNode":
        import libcst as cst

        value = old.value if isinstance(old, cst.Return) and old.value else cst.ensure_type(old, cst.Expr).value
        if keyword == "raise":
            return cst.Raise(value)
        if isinstance(value, cst.Tuple):
            return cst.Assert(value.elements[0].value, msg=value.elements[1].value)
        if statement.value and _is_elementwise(module, statement.value):
            value = cst.Call(cst.Attribute(value, cst.Name("all")))
        return cst.Assert(value)

    edit = rewrite.transform(module.source, statement, with_keyword)
    return (edit,) if edit else ()


def _only_shown(module: Module, node: ast.expr) -> bool:
    """Whether the value is dropped, or ends up in a print or a log and nowhere else."""
    source = module.source
    uses: list[ast.expr] = [node]
    for count, use in enumerate(uses):
        statement = source.statement_of(use)
        if isinstance(statement, ast.Assign) and count < _MAX_USES:
            for target in (part for whole in statement.targets for part in getattr(whole, "elts", [whole])):
                if not isinstance(target, ast.Name):
                    return False
                uses += [read for read in reads(module, target.id, statement)[:_MAX_USES] if read not in uses]
        elif isinstance(statement, ast.If):
            if (tallies := _tallies(module, statement)) is None:
                return False
            uses += [read for read in tallies[:_MAX_USES] if read not in uses and count < _MAX_USES]
        elif not isinstance(statement, ast.Expr) or not (statement.value is use or is_output(statement.value)):
            return False
    return len(uses) <= _MAX_USES


def _tallies(module: Module, branch: ast.If) -> list[ast.Name] | None:
    """Where the flags, counts and lists that a branch keeps are read. None if it does more than that and print."""
    source, function = module.source, module.source.function_of(branch)
    found: list[ast.Name] = []
    for statement in (*branch.body, *branch.orelse):
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant()) | ast.AugAssign(ast.Name(name), _, ast.Constant()):
                pass
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"))):
                pass
            case ast.Pass():
                continue
            case ast.Expr(value) if is_output(value):
                continue
            case _:
                return None
        made = module.scopes.bindings(function).get(name) if function else None
        if not function or not made or not isinstance(made[0].value, ast.Constant | ast.List):
            return None
        if made[0].how is not How.ASSIGNED or any(source.within(function, kind) for kind in (ast.Global, ast.Nonlocal)):
            return None
        mentions = (each for each in source.within(function, ast.Name) if each.id == name)
        found += [each for each in mentions if isinstance(each.ctx, ast.Load) and not source.contains(branch, each)]
    return found


def _leads_to_a_check(module: Module, node: ast.AST, depth: int = 0) -> bool:
    """Whether something else judges the result: later in the function, or anywhere in those that call it."""
    source = module.source
    function = source.function_of(node)
    if function is None:
        return bool(checks_of(module, source.tree))
    if any(
        depth or end_of(check) > end_of(node) or _shares_operands(module, check, node)
        for check in checks_of(module, function)
        if not only_rules_out_nan(check)
    ):
        return True
    if is_test(module, function):
        return False
    calls = callers(module, function)
    if not calls or len(calls) > _MAX_CALLERS or depth > 2:
        return True
    return any(_leads_to_a_check(module, call, depth + 1) for call in calls)


def _shares_operands(module: Module, check: ast.AST, node: ast.AST) -> bool:
    given = {spelling(module.source, each) for each in node.args[:2]} if isinstance(node, ast.Call) else set()
    return bool(given & {name.id for name in module.source.within(check, ast.Name)})


def unused_verdicts(module: Module) -> Iterator[Defect]:
    """A library's verdict that is only printed, or that a test returns to pytest."""
    source = module.source
    for call in calls_with(module, _COMPARISONS) if holds_tests(module) else ():
        statement, function = source.statement_of(call), source.function_of(call)
        if not is_comparison(module, call) or isinstance(frame_of(source, call), ast.Lambda):
            continue
        if isinstance(statement, ast.Return) and function and _is_for_pytest_alone(module, function):
            outcome = "returned, and pytest does not fail a test for what it returns"
        elif (
            (isinstance(statement, ast.Expr) and not is_output(statement.value))
            or not _only_shown(module, call)
            or _leads_to_a_check(module, call)
            or (function and source.within(function, ast.Return))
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
            fix=_asserted(module, statement)
            if isinstance(statement, ast.Return) and _ends_with(function, call)
            else (),
        )


def _ends_with(function: Function | None, verdict: ast.Call) -> bool:
    return function is not None and getattr(function.body[-1], "value", None) is verdict


def _is_for_pytest_alone(module: Module, function: Function) -> bool:
    mentions = len(re.findall(rf"\b{re.escape(function.name)}\b", module.source.text))
    return is_test(module, function) and mentions == 1


def _returned(helper: Definition) -> list[ast.expr]:
    return [done.value for done in run_by(helper.module.source, helper.node, ast.Return) if done.value]


def _returns_a_verdict(helper: Definition) -> bool:
    """Whether what it returns is a comparison of values, or is decided by one."""
    module, returned = helper.module, _returned(helper)
    if returned and all(_is_verdict(module, value) for value in returned):
        return True
    deciding = [
        test for value in returned if isinstance(value, ast.Constant) for test, _ in module.scopes.guards(value)
    ]
    parts = ingredients(module, *returned, *deciding)
    return any(is_distance(part) or is_comparison(module, part) for part in parts)


def _silent_helper(module: Module, call: ast.Call) -> Definition | None:
    """The repository's helper that this calls, if it compares values and does not raise on a mismatch."""
    helper = module.resolve(call)
    if not helper or not helper.function or not module.project.derived(_compares_quietly, helper):
        return None
    return None if can_fail(module, call, helper) else helper


def _compares_quietly(project: Project, helper: Definition) -> bool:
    if not helper.function or _is_wrapped(helper.function):
        return False
    return _returns_a_verdict(helper) or _only_reports(helper.module, helper.function)


def quiet_helpers(module: Module) -> Iterator[Function]:
    """The file's own comparison helpers that never raise on a mismatch."""
    for function in module.source.tree.body:
        if isinstance(function, ast.FunctionDef) and _HELPER_NAME.search(function.name):
            quiet = module.project.derived(_compares_quietly, Definition(module, function))
            if quiet and not checks_of(module, function):
                yield function


def _is_wrapped(function: Function) -> bool:
    """A decorator may do the raising."""
    return any(last_name(mark) not in ("staticmethod", "classmethod", "no_grad") for mark in function.decorator_list)


def _only_reports(module: Module, function: Function) -> bool:
    source = module.source
    keeps = any(last_name(call) in ("append", "add", "update") for call in source.within(function, ast.Call))
    keeps |= any(isinstance(part.ctx, ast.Store) for part in source.within(function, ast.Attribute))
    keeps |= bool(source.within(function, ast.Global) or source.within(function, ast.Nonlocal))
    return (
        not keeps
        and compares_its_arguments(module, function)
        and any(map(is_output, source.within(function, ast.Call)))
    )


def _is_dropped(module: Module, call: ast.Call, helper: Definition) -> bool:
    source = module.source
    if expects_an_error(module, call) or isinstance(frame_of(source, call), ast.Lambda):
        return False
    only_measures = not _HELPER_NAME.search(last_name(call).replace("diff", ""))
    if only_measures or not _returned(helper):
        return _only_shown(module, call) and not _leads_to_a_check(module, call, depth=1)
    sides = [_subject_of(side) for side in call.args if not isinstance(side, ast.Constant | ast.JoinedStr)][:2]
    if sides and all(REFERENCE.search(side) for side in sides):
        return False  # how far two references are apart is for information
    if not _only_shown(module, call) and not module.project.derived(_cannot_fail, module):
        return False
    results = {side for side in sides if not REFERENCE.search(side)}
    return len(sides) < 2 or not results <= checked_names(module, source.function_of(call) or source.tree)


def _cannot_fail(project: Project, module: Module) -> bool:
    """A test file with no check of its own: wherever it keeps a result, nothing acts on it."""
    checks = checks_in(module, module.source.tree)
    own = (check for check in checks if not isinstance(check, ast.Call) or CHECK_NAME.search(last_name(check)))
    return module.path.rpartition("/")[2].startswith("test_") and not any(own)


def _subject_of(node: ast.expr) -> str:
    """`out`, for `out[mask].float()`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return last_name(node)


def _may_be_dropped(module: Module, call: ast.Call) -> bool:
    """Rules out most calls before another file is read."""
    if len(call.args) + len(call.keywords) < 2 or isinstance(module.source.statement_of(call), ast.Assert | ast.Return):
        return False
    return module.qualified(call).partition(".")[0] not in LIBRARIES and not re.match("assert[A-Z]", last_name(call))


def helper_results(module: Module) -> Iterator[Defect]:
    """Calls of a helper that returns or prints a mismatch: one finding for each helper, however many calls."""
    if not holds_tests(module):
        return
    found: dict[Definition, list[ast.Call]] = defaultdict(list)
    for name, calls in calls_by_name(module).items():
        for call in calls if _HELPER_NAME.search(name) and not name.startswith("test") else ():
            if _may_be_dropped(module, call) and (helper := _silent_helper(module, call)):
                found[helper].append(call)
    for helper, calls in found.items():
        if dropped := [call for call in calls if _is_dropped(module, call, helper)]:
            uses = calls_by_name(module)[last_name(dropped[0])]
            always = all(call in dropped or _only_shown(module, call) for call in uses)
            yield _helper_defect(module, helper, dropped, always=always)


def _says_equal(module: Module, value: ast.expr) -> bool:
    match value:
        case ast.Call(ast.Name("bool"), [inner]):
            return _says_equal(module, inner)
        case ast.Compare(error, [ast.Lt() | ast.LtE()]):
            parts = list(ingredients(module, error))
            return any(map(is_distance, parts)) and any(last_name(part) in ("max", "norm", "mean") for part in parts)
    return is_comparison(module, value) and not _is_elementwise(module, value)


def _is_true_on_a_match(helper: Definition) -> bool:
    module = helper.module
    returned = [sole_value(module, value) or value for value in _returned(helper)]
    if all(_says_equal(module, value) for value in returned):
        return bool(returned)
    match returned:
        case [*early, ast.Constant(True)] if not re.search("mismatch|diff|not_", getattr(helper.node, "name", "")):
            return bool(early) and all(isinstance(value, ast.Constant) and value.value is False for value in early)
    return False


def _helper_defect(module: Module, helper: Definition, calls: list[ast.Call], *, always: bool) -> Defect:
    source, name, returned = module.source, prose.code(last_name(calls[0])), _returned(helper)
    others = tuple(source.place(call, "likewise") for call in calls[1:])
    where = f"{len(calls)} calls in this file" if others else "this call"
    if returned:
        problem = f"returns its verdict instead of raising, and nothing acts on the result of {where}"
    else:
        problem = f"only prints the difference, and nothing else judges the values of {where}"
    alone = [statement for call in calls if isinstance(statement := source.parent(call), ast.Expr)]
    fixable = len(alone) == len(calls) and _is_true_on_a_match(helper)
    return Defect(
        place=source.place(calls[0]),
        symbol="",
        subject=f"result of {last_name(calls[0])}",
        severity=Severity.MEDIUM,
        message=f"{name} ({prose.code(helper.place)}) {problem}. Wrong values pass. "
        + ("Assert on the result?" if returned else "Assert that they are close?"),
        gist=f"{name} does not raise, and a mismatch passes",
        related=(*others[:4], helper.place.noted("does not raise"), *others[4:]),
        blame=(*others, helper.module.source.extent(helper.node)),
        magnitude=_ALWAYS_DROPPED if always else len(calls),
        fix=tuple(edit for statement in alone for edit in _asserted(module, statement)) if fixable else (),
    )


_STATUSES = ("returncode", "exitcode", "system", "call", "wait")
_ADMITS_FAILURE = regex(r"fail|mismatch|incorrect|wrong|not (match|close|equal)|differ|❌", re.I)


def printed_failures(module: Module) -> Iterator[Defect]:
    """`if error > limit: print("failed")`, with nothing after it that fails."""
    source = module.source
    for branch in source.nodes(ast.If) if holds_tests(module) else ():
        if _tallies(module, branch) is None:
            continue
        said = " ".join(source.segment(statement) for statement in (*branch.body, *branch.orelse))
        if not _ADMITS_FAILURE.search(said) or not _only_shown(module, branch.test):
            continue
        parts = list(ingredients(module, branch.test))
        if any(
            is_comparison(module, part) or _HELPER_NAME.search(last_name(part))
            for part in parts
            if isinstance(part, ast.Call)
        ):
            continue  # reported with that call
        if any(last_name(part) in _STATUSES for part in parts):
            continue  # a lost exit status
        function = source.function_of(branch)
        is_advice = re.search("warn", said, re.I)
        if not any(map(is_distance, parts)) and (
            is_advice or not is_test(module, function) or not isinstance(branch.test, ast.Compare)
        ):
            continue
        if _leads_to_a_check(module, branch) or (function and source.within(function, ast.Return)):
            continue
        yield Defect(
            place=source.place(branch),
            symbol=source.symbol(branch),
            subject="printed failure",
            kind="printed failure",
            message=f"{prose.code(source.segment(branch.test))} decides only what is printed, so the test passes "
            "while its log reports a failure. Assert it instead?",
            gist="a mismatch is only printed",
            blame=(source.extent(branch),),
        )
