"""The repository's own comparison helpers that do not raise, and the calls that drop their results."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from rules.core import prose
from rules.core.finding import Defect, Severity
from rules.legacy.python.flow import calls_by_name, frame_of, ingredients, run_by, sole_value
from rules.legacy.python.module import Definition, Module, last_name
from rules.legacy.verdicts.vacuity.checks import (
    CHECK_NAME,
    HELPER_NAME,
    LIBRARIES,
    REFERENCE,
    can_fail,
    checked_beside,
    checks_in,
    checks_of,
    compares_its_arguments,
    expects_an_error,
    holds_tests,
    is_comparison,
    is_distance,
    is_elementwise,
    is_output,
    is_verdict,
)
from rules.legacy.verdicts.vacuity.dropped import asserted
from rules.legacy.verdicts.vacuity.fates import leads_to_a_check, only_shown
from rules.repo.project import Project
from rules.syntax.python.source import Function

_ALWAYS_DROPPED = 10_000
"""The magnitude in a file that never uses the result. One more call there follows its custom, and is no news."""
_CUSTOM = 5
"""With as many files that drop its result, a helper is the project's way of logging a comparison."""
_MAX_USERS = 30


def _returned(helper: Definition) -> list[ast.expr]:
    return [done.value for done in run_by(helper.module.source, helper.node, ast.Return) if done.value]


def _gives_a_result(helper: Definition) -> bool:
    return isinstance(helper.node, ast.ClassDef) or bool(_returned(helper))


def _returns_a_verdict(helper: Definition, hops: int = 0) -> bool:
    """Whether what it returns is a comparison of values, or is decided by one."""
    module, returned = helper.module, _returned(helper)
    if isinstance(helper.node, ast.ClassDef):
        return _is_verdict_class(helper)
    if returned and all(is_verdict(module, value) for value in returned):
        return True
    match returned:
        case [ast.Call() as call] if not hops and HELPER_NAME.search(last_name(call)):
            if (inner := module.resolve(call)) and _returns_a_verdict(inner, hops + 1):
                return True
    deciding = [
        test for value in returned if isinstance(value, ast.Constant) for test, _ in module.scopes.guards(value)
    ]
    parts = ingredients(module, *returned, *deciding)
    return any(is_distance(part) or is_comparison(module, part) for part in parts)


def _is_verdict_class(helper: Definition) -> bool:
    """Its objects are true on a match, and making one checks nothing."""
    methods = {each.name: each for each in getattr(helper.node, "body", ()) if isinstance(each, ast.FunctionDef)}
    return "__bool__" in methods and "__init__" in methods and not checks_of(helper.module, methods["__init__"])


def _silent_helper(module: Module, call: ast.Call) -> Definition | None:
    """The repository's helper that this calls, if it compares values and does not raise on a mismatch."""
    helper = module.resolve(call)
    if helper and isinstance(helper.node, ast.ClassDef):
        return helper if _is_verdict_class(helper) else None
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
        if isinstance(function, ast.FunctionDef) and HELPER_NAME.search(function.name):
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
    only_measures = not HELPER_NAME.search(last_name(call).replace("diff", ""))
    if only_measures or not _gives_a_result(helper):
        return only_shown(module, call) and not leads_to_a_check(module, call, depth=1)
    sides = [_subject_of(side) for side in call.args if not isinstance(side, ast.Constant | ast.JoinedStr)][:2]
    if sides and all(REFERENCE.search(side) for side in sides):
        return False  # how far two references are apart is for information
    results = {side for side in sides if not REFERENCE.search(side)}
    return len(sides) < 2 or not results <= checked_beside(module, source.function_of(call) or source.tree, call)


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
    if re.match("assert[A-Z]", last_name(call)) or module.qualified(call).partition(".")[0] in LIBRARIES:
        return False
    return only_shown(module, call) or module.project.derived(_cannot_fail, module)


def dropped_results(module: Module, base: Project | None = None) -> Iterator[Defect]:
    """Calls of a helper that returns or prints a mismatch: one finding for each helper, however many calls."""
    if not holds_tests(module):
        return
    found: dict[Definition, list[ast.Call]] = defaultdict(list)
    for name, calls in calls_by_name(module).items():
        for call in (
            calls if (HELPER_NAME.search(name) or name.startswith("_test")) and not name.startswith("test") else ()
        ):
            if _may_be_dropped(module, call) and (helper := _silent_helper(module, call)):
                found[helper].append(call)
    for helper, calls in found.items():
        if dropped := [call for call in calls if _is_dropped(module, call, helper)]:
            name = last_name(dropped[0])
            is_custom = helper.module is not module and (base or module.project).derived(_is_custom, name)
            if is_custom and base and f"{name}(" not in (base.text(module.path, needed=False) or ""):
                continue
            always = all(call in dropped or only_shown(module, call) for call in calls_by_name(module)[name])
            magnitude = _ALWAYS_DROPPED if always else 1 if is_custom else len(dropped)
            yield _helper_defect(module, helper, dropped, magnitude)


def _is_custom(project: Project, name: str) -> bool:
    """Whether many files call it as a statement."""
    alone = re.compile(rf"^\s*(\w+\.)*{re.escape(name)}\(", re.M)
    users = project.search([f"{name}("], "*.py")[:_MAX_USERS]
    return sum(bool(alone.search(project.text(path, needed=False) or "")) for path in users) >= _CUSTOM


def _says_equal(module: Module, value: ast.expr) -> bool:
    match value:
        case ast.Call(ast.Name("bool"), [inner]):
            return _says_equal(module, inner)
        case ast.Compare(error, [ast.Lt() | ast.LtE()]):
            parts = list(ingredients(module, error))
            return any(map(is_distance, parts)) and any(last_name(part) in ("max", "norm", "mean") for part in parts)
    return is_comparison(module, value) and not is_elementwise(module, value)


def _is_true_on_a_match(helper: Definition) -> bool:
    module = helper.module
    if not helper.function:
        return False
    returned = [sole_value(module, value) or value for value in _returned(helper)]
    if all(_says_equal(module, value) for value in returned):
        return bool(returned)
    match returned:
        case [*early, ast.Constant(True)] if not re.search("mismatch|diff|not_", getattr(helper.node, "name", "")):
            return bool(early) and all(isinstance(value, ast.Constant) and value.value is False for value in early)
    return False


def _helper_defect(module: Module, helper: Definition, calls: list[ast.Call], magnitude: int) -> Defect:
    source, name, returned = module.source, prose.code(last_name(calls[0])), _gives_a_result(helper)
    others = tuple(source.place(call, "likewise") for call in calls[1:])
    where = "this call and others like it" if others else "this call"
    if returned:
        problem = f"only returns what it finds, and nothing acts on the result of {where}"
    else:
        problem = f"only prints the difference, and nothing else judges the values of {where}"
    alone = [statement for call in calls if isinstance(statement := source.parent(call), ast.Expr)]
    fixable = len(alone) == len(calls) and _is_true_on_a_match(helper)
    return Defect(
        place=source.place(calls[0]),
        symbol="",
        subject=f"result of {last_name(calls[0])}",
        kind=f"result of {helper.place.path} {last_name(calls[0])}",
        severity=Severity.MEDIUM,
        message=f"{name} ({prose.code(helper.place)}) {problem}. Wrong values pass. "
        + ("Assert on the result?" if returned else "Assert that they are close?"),
        gist=f"{name} does not raise, and a mismatch passes",
        related=(*others[:4], helper.place.noted("does not raise"), *others[4:]),
        blame=(*others, helper.module.source.extent(helper.node)),
        magnitude=magnitude,
        fix=tuple(edit for statement in alone for edit in asserted(module, statement)) if fixable else (),
    )
