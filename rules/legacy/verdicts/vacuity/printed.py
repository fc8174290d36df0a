"""A failure that a test only prints."""

import ast
import re
from collections.abc import Iterator

from rules.core import prose
from rules.core.finding import Defect
from rules.core.regex import regex
from rules.legacy.python.flow import ingredients
from rules.legacy.python.module import Module, last_name
from rules.legacy.verdicts.vacuity.checks import (
    HELPER_NAME,
    holds_tests,
    is_comparison,
    is_distance,
    is_output,
    is_test,
)
from rules.legacy.verdicts.vacuity.fates import leads_to_a_check, only_shown, returns_a_value, tallies

_STATUSES = ("returncode", "exitcode", "system", "call", "wait")
_SETTING = regex(r"rank|verbos|debug|environ|getenv|__name__|world_size|device_count|%", re.I)
_VERDICT_WORD = regex(r"\b(PASS|FAIL)(?:ED)?\b")
_ADMITS_FAILURE = regex(r"fail|mismatch|incorrect|wrong|not (match|close|equal)|differ|❌", re.I)


def _is_about_a_result(module: Module, test: ast.expr) -> bool:
    """As against a test of who prints, or of how much."""
    return isinstance(test, ast.Compare) and not _SETTING.search(module.source.segment(test))


def _is_handed_on(module: Module, branch: ast.If) -> bool:
    """The verdict is a name that a later call is given, which may record it for whoever started the script."""
    flag = branch.test.operand if isinstance(branch.test, ast.UnaryOp) else branch.test
    scope = module.source.function_of(branch) or module.source.tree
    calls = (call for call in module.source.within(scope, ast.Call) if call.lineno > branch.lineno)
    given = (each for call in calls if not is_output(call) for each in call.args)
    return isinstance(flag, ast.Name) and any(getattr(each, "id", None) == flag.id for each in given)


def is_judged_by_a_launcher(module: Module) -> bool:
    """Whether the file prints a verdict, and a file that names it looks for the same word."""
    project, name = module.project, module.path.rpartition("/")[2]
    if not (words := set(_VERDICT_WORD.findall(module.source.text))):
        return False
    sought = re.compile(rf"(grep|assert|\bif\b|search|findall|count).*({'|'.join(words)})")
    launchers = (path for path in project.search([name], "*.py", "*.sh", "*.yml", "*.yaml") if path != module.path)
    lines = (line for path in launchers for line in project.lines(path, needed=False))
    return any(sought.search(line) for line in lines if not re.search(r"print\(|echo ", line.partition("grep")[0]))


def failures(module: Module) -> Iterator[Defect]:
    """`if error > limit: print("failed")`, with nothing after it that fails."""
    source = module.source
    is_shown_to_people = "/examples/" in f"/{module.path}" and "__main__" in source.text
    for branch in source.nodes(ast.If) if holds_tests(module) and not is_shown_to_people else ():
        if tallies(module, branch) is None:
            continue
        said = " ".join(source.segment(statement) for statement in (*branch.body, *branch.orelse))
        if not _ADMITS_FAILURE.search(said) or not only_shown(module, branch.test):
            continue
        parts = list(ingredients(module, branch.test))
        if any(
            is_comparison(module, part) or HELPER_NAME.search(last_name(part))
            for part in parts
            if isinstance(part, ast.Call)
        ):
            continue  # reported with that call
        if any(last_name(part) in _STATUSES for part in parts):
            continue  # a lost exit status
        function = source.function_of(branch)
        is_advice = re.search("warn", said, re.I)
        if not any(map(is_distance, parts)) and (
            is_advice or not is_test(module, function) or not _is_about_a_result(module, branch.test)
        ):
            continue
        if _is_handed_on(module, branch) or leads_to_a_check(module, branch) or returns_a_value(module, function):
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
