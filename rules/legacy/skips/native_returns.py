"""The C++ half of `skip-as-pass`: a GoogleTest case that returns where it should call `GTEST_SKIP`."""

import re
from collections.abc import Iterator

from rules.core.finding import Defect
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.view import View
from rules.syntax.c_tokens import SOURCE_SUFFIXES

_CASE = regex(r"^[ \t]*(?:TYPED_)?TEST(?:_[FP])?\(\s*(\w+)\s*,\s*(\w+)\s*\)\s*\{", re.MULTILINE)
_COMMENT = regex(r"//.*")
_CHECK = regex(r"\b(EXPECT|ASSERT)_|(SKIP|[Ss]kip)\w*\s*[(;]|\bFAIL\(|ADD_FAILURE|\]\s*\(|\b(for|while)\s*\(")
_EXIT = regex(r"\bif\s*\(([^;{}]{1,200})\)\s*(?:\{([^{}]{0,400}?))?\breturn\s*;")
_LACKS = regex(r"(num|count|n)\w*(gpu|device)|(gpu|device)\w*count|support|capab|availab|peer|p2p|arch", re.I)
_SAYS_SKIP = regex(r'"[^"\n]*\bskip', re.I)
_REACH = 1200


def native_returns(view: View) -> Iterator[Defect]:
    for path in view.harness_files(*SOURCE_SUFFIXES):
        text = view.project.text(path, needed=False) or ""
        for case in _CASE.finditer(text) if "return;" in text else ():
            start = _CASE.split(_COMMENT.sub("", text[case.end() : case.end() + _REACH]))[0].partition("\n}")[0]
            found = _EXIT.search(start)
            if found is None or _CHECK.search(start[: found.end()]) or "rank" in found[1].lower():
                continue
            is_a_skip = _LACKS.search(found[1]) or _SAYS_SKIP.search(found[2] or "")
            if is_a_skip and ("gtest" in text or view.project.search(["gtest/gtest.h"])):
                line, name = text.count("\n", 0, case.end()) + 1, f"{case[1]}.{case[2]}"
                first, last = (line + start.count("\n", 0, at) for at in found.span())
                yield Defect(
                    place=Place(path, first, last),
                    symbol=name,
                    subject="return",
                    kind="return",
                    message=f"When {code(found[1].strip())}, {code(name)} returns before any check and is counted as "
                    "passed. Use `GTEST_SKIP()`, so that the report shows what did not run.",
                    gist=f"{code(name)} passes without running",
                )
