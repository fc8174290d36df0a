"""Assertions that are caught, or commented out."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile

from rules.core import prose
from rules.core.announcements import Step
from rules.core.finding import Defect, Severity
from rules.core.place import Place
from rules.core.regex import regex
from rules.legacy.libraries import Trait
from rules.legacy.python.flow import calls_with, end_of, frame_of, reads, start_of, traits
from rules.legacy.python.module import Module, last_name
from rules.legacy.python.scopes import How
from rules.legacy.verdicts.vacuity.checks import (
    REFERENCE,
    checked_names,
    checks_of,
    depended_on,
    holds_tests,
    is_about_metadata,
    is_output,
    is_test,
)
from rules.legacy.verdicts.vacuity.fates import is_local_to, returns_a_value, tallies
from rules.syntax.python.source import Function

_CATCHES = ("AssertionError", "Exception", "BaseException")
_COMMENTED = regex(r"^[ \t]*#+ *(assert[ (]|[\w.]*(assert_|assert[A-Z])\w*\()", re.MULTILINE)
_LIVE = regex(r"assert[ (]|[\w.]*(assert_|assert[A-Z])\w*\(")
_CODE = regex(r"^#+ *(assert\b|[\w.]+(\(| = ))")
_TURNS_OFF = regex(
    r"\b(skip|disabl|comment(ed|ing)? out|turn(ed)? off|fails|failing|flak|broken"
    r"|(not|n't|cannot) (be )?(check|compar|assert|match|hold)|no longer|once|until)",
    re.I,
)
_REASON_WORDS = 8
_MAX_LINES = 12
_MAX_COMMENTS = 200
_CHECKERS = ("test", "check", "assert", "verify", "compare")


def _assertions(module: Module, block: list[ast.stmt]) -> list[ast.AST]:
    source = module.source
    found: list[ast.AST] = []
    for statement in block:
        nodes: list[ast.Assert | ast.Call] = source.within(statement, ast.Assert, ast.Call)
        found += [
            node
            for node in nodes
            if isinstance(node, ast.Assert)
            or last_name(node).startswith(("assert", "AssertionError"))
            or traits(module, node) & Trait.RAISES
            if frame_of(source, node) is frame_of(source, statement) and last_name(node) != "assertLogs"
        ]
    return found


def _catches_assertions(kind: ast.expr | None) -> bool:
    return kind is None or any(last_name(each) in _CATCHES for each in getattr(kind, "elts", [kind]))


def _goes_on(module: Module, handler: ast.ExceptHandler) -> bool:
    """Whether the handler leaves no trace of the failure but output."""
    function = module.source.function_of(handler)
    unread = function and is_test(module, function) and module.source.text.count(function.name) == 1
    return all(
        isinstance(statement, ast.Pass | ast.Continue | ast.Import)
        or (
            isinstance(statement, ast.Expr)
            and (is_output(statement.value) or isinstance(statement.value, ast.Constant))
        )
        or (is_local_to(module, handler, statement) and statement is not handler.body[-1])
        or (
            last_name(getattr(statement, "value", handler)) == "xfail"
            and last_name(handler.type or handler) == "AssertionError"
        )
        or (isinstance(statement, ast.Return) and (unread or (statement.value is None and is_test(module, function))))
        for statement in handler.body
    )


def _has_a_second_chance(module: Module, attempt: ast.Try | ast.With) -> bool:
    """A retry, a fallback, an expected failure, or a success that is recorded and judged later."""
    source = module.source
    passed = [*attempt.body, *getattr(attempt, "orelse", [])]
    exits: list[ast.stmt] = [
        node for each in passed for node in source.within(each, ast.Return, ast.Break, ast.Continue)
    ]
    if exits or any(checks_of(module, statement) for statement in getattr(attempt, "orelse", [])):
        return True
    last = _assertions(module, attempt.body)[-1]
    function = source.function_of(attempt)
    later = [check for check in checks_of(module, function or source.tree) if start_of(check) > end_of(attempt)]
    settings = {name for keyword in source.within(last, ast.keyword) for name in source.within(keyword, ast.Name)}
    operands = {name.id for name in source.within(last, ast.Name) if name not in settings}
    compared = operands & module.scopes.bindings(function or source.tree).keys()
    if later and (not is_test(module, function) or (compared and compared <= depended_on(module, later))):
        return True
    records = [
        each
        for each in passed
        if end_of(each) > end_of(last) and isinstance(each, ast.Assign | ast.AugAssign | ast.Expr)
    ]
    if any(not (isinstance(each, ast.Expr) and is_output(each.value)) for each in records):
        return bool(later) or not is_test(module, function)
    return False


def _is_a_side_note(module: Module, guarded: ast.stmt, lost: list[ast.AST]) -> bool:
    """Only shapes and types are at stake, in a test whose other checks stand."""
    if not all(isinstance(each, ast.Assert) and is_about_metadata(each.test) for each in lost):
        return False
    checks = checks_of(module, module.source.function_of(guarded) or module.source.tree)
    return any(not module.source.contains(guarded, check) for check in checks)


def swallowed(module: Module) -> Iterator[Defect]:
    source = module.source
    catchers: list[tuple[ast.Try | ast.With, ast.AST]] = []
    for attempt in source.nodes(ast.Try):
        handler = next((each for each in attempt.handlers if _catches_assertions(each.type)), None)
        if handler and _goes_on(module, handler):
            catchers.append((attempt, handler))
    for call in calls_with(module, ["suppress"]):
        if (block := source.enclosing(call, ast.With)) and any(map(_catches_assertions, call.args)):
            catchers.append((block, block))
    for guarded, catcher in catchers if holds_tests(module) else ():
        lost = _assertions(module, guarded.body)
        if not lost or _has_a_second_chance(module, guarded) or _is_a_side_note(module, guarded, lost):
            continue
        first = source.place(lost[0], "cannot fail the test")
        yield Defect(
            place=source.place(catcher),
            symbol=source.symbol(catcher),
            subject="swallowed assertion",
            kind="swallowed assertion",
            message=f"This catches the `AssertionError` from {prose.code(first)} and goes on, so a failed check "
            "passes. Re-raise it, or move the check out of this block?",
            gist="a failed assertion is caught and the test passes",
            related=(first,),
            blame=(source.extent(catcher), *(source.place(each) for each in lost)),
        )


def _commented_statement(module: Module, line: int) -> tuple[ast.stmt, int] | None:
    """The assertion that the comments from this line on hold, and its last line."""
    text = ""
    for last in range(line, line + _MAX_LINES):
        if (comment := module.source.comments.get(last)) is None:
            return None
        text += f"{comment.text.lstrip('# ')[:300]}\n"
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(text).body[0], last
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return None


def _results_in(module: Module, statement: ast.stmt, function: Function, line: int) -> list[str]:
    """The function's own results that the commented assertion was about."""
    test = statement.test if isinstance(statement, ast.Assert) else statement
    if isinstance(test, ast.Constant):
        test = _condition_around(module, function, line) or test
    elif isinstance(test, ast.Name) or (isinstance(test, ast.expr) and is_about_metadata(test)):
        return []
    bindings = module.scopes.bindings(function)
    skipped = {
        node.value for node in ast.walk(test) if isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype")
    }
    skipped |= {node.value for node in ast.walk(test) if isinstance(node, ast.keyword)}
    names = dict.fromkeys(node.id for node in ast.walk(test) if isinstance(node, ast.Name) and node not in skipped)
    return [
        name
        for name in names
        if any(binding.how is How.ASSIGNED and _is_computed(binding.value, line) for binding in bindings.get(name, ()))
    ]


def _condition_around(module: Module, function: Function, line: int) -> ast.expr | None:
    """The test of a branch that does nothing but print, now that its `assert False` is a comment."""
    branches = module.source.within(function, ast.If)
    around = [branch for branch in branches if branch.lineno < line <= (branch.end_lineno or 0)]
    return around[-1].test if around and tallies(module, around[-1]) == [] else None


def _has_its_reason(module: Module, line: int) -> bool:
    """The comments above it say that the check is off, and why."""
    above = takewhile(bool, (module.source.lines[n].strip() for n in range(line - 2, max(line - _MAX_LINES, 0), -1)))
    comments = (re.sub(r"\b[A-Z]{4,5}\(\S*\)", "", text) for text in takewhile(lambda text: text[0] == "#", above))
    said = " ".join(text for text in comments if not _CODE.search(text))
    return bool(_TURNS_OFF.search(said)) and len(said.replace("#", "").split()) >= _REASON_WORDS


def _is_computed(value: ast.expr | None, before: int) -> bool:
    if isinstance(value, ast.Tuple):
        return all(_is_computed(part, before) for part in value.elts)
    if isinstance(value, ast.Compare):
        return _is_computed(value.left, before)
    is_result = isinstance(value, ast.Call) or (isinstance(value, ast.Attribute) and value.attr == "grad")
    return value is not None and is_result and value.lineno < before


def _function_at(module: Module, line: int) -> Function | None:
    """Comments after a function's last statement are its own while they are indented."""
    lines = module.source.lines
    indent = len(lines[line - 1]) - len(lines[line - 1].lstrip())
    for function in reversed(module.source.functions):
        if function.lineno < line and function.col_offset < indent:
            between = lines[function.end_lineno : line]
            if all(not text.strip() or (text[0] in " \t" and text.lstrip()[0] == "#") for text in between):
                return function
    return None


def commented_out(module: Module) -> Iterator[Defect]:
    source = module.source
    for match in islice(_COMMENTED.finditer(source.text), _MAX_COMMENTS) if holds_tests(module) else ():
        line = source.text.count("\n", 0, match.start()) + 1
        function = _function_at(module, line)
        if not function or not (parsed := _commented_statement(module, line)) or _has_its_reason(module, line):
            continue
        computes = returns_a_value(module, function) or "/test_" not in f"/{module.path}"
        if computes and not is_test(module, function) and not function.name.lstrip("_").startswith(_CHECKERS):
            continue  # it computes something, and the assertion was a precondition
        results = _results_in(module, parsed[0], function, line)
        checked = checked_names(module, function) - _left_unread(module, function, line)
        unchecked = [name for name in results if name not in checked]
        others = bool(checks_of(module, function))
        if not others and not results and is_test(module, function) and _compares(parsed[0]):
            names = "that result"
        elif all(map(REFERENCE.search, unchecked)) or (
            len(unchecked) < len(results) and not _is_unread(module, function, unchecked, line)
        ):
            continue
        else:
            names = prose.listed([prose.code(name) for name in unchecked], conjunction="or")
        yield Defect(
            place=Place(module.path, line, parsed[1]),
            symbol=source.symbol(function),
            subject="commented-out assertion",
            kind="commented-out assertion",
            severity=Severity.MEDIUM if others else None,
            message=f"This assertion is commented out, and nothing else checks {names}"
            f"{'' if others else ' or any other value here'}, so wrong results pass. Restore it, or mark the test "
            "`xfail` until it holds?",
            gist="an assertion is commented out",
        )


def switched_off(module: Module, before: str) -> Iterator[Defect]:
    """Assertions that were live in the file's earlier text, and that no other has replaced."""
    source = module.source
    live = Counter(filter(_LIVE.match, map(str.strip, before.split("\n"))))
    lost = live - Counter(map(str.strip, source.lines))
    if not holds_tests(module) or live.total() <= sum(bool(_LIVE.match(line.strip())) for line in source.lines):
        return
    for line, text in enumerate(source.lines, start=1):
        if not text.lstrip().startswith("#") or not lost[text.strip().lstrip("# ")] or _has_its_reason(module, line):
            continue
        inside = (each for each in source.functions if each.lineno < line <= (each.end_lineno or 0))
        function = _function_at(module, line) or next(inside, None)
        if function and is_test(module, function):
            yield Defect(
                place=Place.at(module.path, line),
                symbol=source.symbol(function),
                subject="commented-out assertion",
                kind="commented-out assertion",
                severity=Severity.MEDIUM,
                step=Step.RETIRES_CHECK,
                message="This change comments out an assertion, and the test goes on passing without it. Restore it, "
                "or move it to a test that is marked `xfail` until it holds?",
                gist="an assertion is commented out",
            )


def _left_unread(module: Module, function: Function, line: int) -> set[str]:
    """What the line above computes and nothing reads. A check of that name elsewhere is about another value."""
    above = (each for each in module.source.within(function, ast.Assign) if each.end_lineno == line - 1)
    named = ((last_name(each.targets[0]), each) for each in above if isinstance(each.targets[0], ast.Name))
    return {name for name, each in named if not reads(module, name, each)}


def _compares(statement: ast.stmt) -> bool:
    """As against a precondition, such as `assert has_gpu()` or `assert world_size == 2`."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Call) and re.search("close|equal", last_name(node), re.I):
            return True
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq) and last_name(node.left) == "shape":
            return True
    return False


def _is_unread(module: Module, function: Function, names: list[str], line: int) -> bool:
    later = (name for name in module.source.within(function, ast.Name) if name.lineno > line)
    return not any(name.id in names for name in later)
