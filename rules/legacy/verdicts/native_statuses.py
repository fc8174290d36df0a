"""A GoogleTest `main` that drops the result of its tests."""

import re
from collections.abc import Iterator

from rules.core.finding import Defect
from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.view import View
from rules.syntax.c_tokens import SOURCE_SUFFIXES

_RUNS = regex(r"^[ \t]*(?:\(void\) *|(?:(?:const )?(?:int|auto) +)?(\w+) *= *)?RUN_ALL_TESTS\(\);", re.MULTILINE)


def native_statuses(view: View) -> Iterator[Defect]:
    for path in view.harness_files(*SOURCE_SUFFIXES):
        text = view.project.text(path, needed=False) or ""
        for run in _RUNS.finditer(text) if "RUN_ALL_TESTS" in text else ():
            is_result = text[: run.start()].rstrip().endswith(("=", "return", "(", "?", ":"))
            rest = text[run.end() :].partition("\n}")[0]
            asks_again = re.search(r"Failed\(|Passed\(|failed_test", rest)
            if not (is_result or asks_again or (run[1] and re.search(rf"(?<!\(void\))\b{run[1]}\b", rest))):
                yield Defect(
                    place=Place.at(path, text.count("\n", 0, run.start()) + 1),
                    symbol="main",
                    subject="RUN_ALL_TESTS",
                    message="The result of `RUN_ALL_TESTS()` never reaches the exit status, so the program exits 0 "
                    "when tests fail. Return it from `main`.",
                    gist="failed tests do not change the exit status",
                    blame=(Place(path, (line := text.count("\n", 0, run.end()) + 1), line + rest.count("\n")),),
                )
