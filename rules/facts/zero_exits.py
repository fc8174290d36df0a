"""Harnesses that end a whole run with status 0 by their own hand, so that no process of a play fails."""

import ast
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.finding import Edit
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.view import View
from rules.syntax.c_tokens import SOURCE_SUFFIXES
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import argument, dotted, last_name, replaced

_MENTION = regex(r"pytest\.exit\(|exit\(0?\)|exitstatus *= *(0|\w*\.?ExitCode\.OK)")
_EXITS = ("pytest.exit", "sys.exit", "os._exit", "exit")
_TROUBLE = regex(r"\bhang|\bhung|timed? ?out|fail|error|crash|deadlock|abort", re.I)
_FAILURES = regex(r"Timeout|AssertionError|CalledProcessError|ProcessRaisedException|ProcessExitedException")
_LAST_HOOKS = ("pytest_sessionfinish", "pytest_unconfigure")
_UNUSED = r"^[ \t]*(?:\(void\) *|(?:(?:const )?(?:int|auto) +)?(\w+) *= *)?"
_SESSION = regex(r"\b(Catch::Session|doctest::Context)\b(?: +(\w+))?")


class ZeroExit(Struct, frozen=True):
    place: Place
    symbol: str
    when: str
    """Markdown, such as "after `TimeoutError`"."""
    fix: tuple[Edit, ...] = ()


def zero_exits(view: View) -> Iterator[ZeroExit]:
    project = view.project
    for path in view.harness_files(".py"):
        if _MENTION.search(project.text(path, needed=False) or "") and (source := project.parsed(path, Source)):
            yield from _zero_exits(source)


def _zero_exits(source: Source) -> Iterator[ZeroExit]:
    for call in source.nodes(ast.Call):
        if last_name(call).endswith("exit") and (name := dotted(source, call)) in _EXITS:
            is_pytest = name == "pytest.exit"
            status = argument(call, 1, "returncode") if is_pytest else argument(call, 0)
            if (_is_zero(status) or not (is_pytest or call.args)) and (when := _trouble(source, call, is_pytest)):
                fix = (replaced(source, status, "1"),) if status and not when.startswith("whatever") else ()
                yield ZeroExit(source.place(call), source.symbol(call), when, fix)
    for statement in source.nodes(ast.Assign):
        is_reset = last_name(statement.targets[0]) == "exitstatus" and _is_zero(statement.value)
        if is_reset and _overrides_failures(source, statement):
            yield ZeroExit(source.place(statement), source.symbol(statement), "even when tests have failed")


def _is_zero(node: ast.expr | None) -> bool:
    return (isinstance(node, ast.Constant) and node.value == 0) or last_name(node) == "OK"


def _trouble(source: Source, call: ast.Call, is_pytest: bool) -> str | None:
    handler = source.enclosing(call, ast.ExceptHandler)
    if handler and handler.type and _FAILURES.search(source.segment(handler.type)):
        is_decided = any(branch.lineno < call.lineno for branch in source.within(handler, ast.If))
        attempt = source.parent(handler)
        is_expected = isinstance(attempt, ast.Try) and re.search(r"exit\(1\)|expect", source.segment(attempt), re.I)
        return None if is_decided or is_expected else f"after {code(source.segment(handler.type))}"
    reason = argument(call, 0, "reason") or argument(call, None, "msg")
    if is_pytest and reason and _TROUBLE.search(source.segment(reason)):
        return f"after reporting {code(source.segment(reason))}"
    return "whatever the tests did" if not is_pytest and _overrides_failures(source, call) else None


def _overrides_failures(source: Source, node: ast.AST) -> bool:
    """It stands in one of pytest's last hooks, and nothing confines it to runs without a failure."""
    function = source.function_of(node)
    if function is None or function.name not in _LAST_HOOKS:
        return False
    tests = (source.segment(branch.test) for branch in source.within(function, ast.If))
    return all(re.search(r"(exitstatus|testsfailed) *(== *1\b|!= *0)|TESTS_FAILED", test) for test in tests)


def dropped_suite_results(view: View) -> Iterator[tuple[str, Place, Place]]:
    """Each call that runs a C++ framework's tests and whose result nothing uses, with the rest of its function."""
    for path in view.harness_files(*SOURCE_SUFFIXES):
        text = view.project.text(path, needed=False) or ""
        session = _SESSION.search(text) if "Catch::" in text or "doctest::" in text else None
        name = f"{session[2] or f'{session[1]}()'}.run" if session else "RUN_ALL_TESTS"
        for run in re.finditer(rf"{_UNUSED}{re.escape(name)}\([^;\n]*\);", text, re.M) if name in text else ():
            is_result = text[: run.start()].rstrip().endswith(("=", "return", "(", "?", ":"))
            rest = text[run.end() :].partition("\n}")[0]
            asks_again = re.search(r"Failed\(|Passed\(|failed_test", rest)
            if not (is_result or asks_again or (run[1] and re.search(rf"(?<!\(void\))\b{run[1]}\b", rest))):
                line = text.count("\n", 0, run.end()) + 1
                yield name, Place.at(path, line), Place(path, line, line + rest.count("\n"))
