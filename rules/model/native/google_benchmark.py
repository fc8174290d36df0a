"""Google Benchmark exits 0 when its filter matches nothing. Source: `RunSpecifiedBenchmarks` in its `benchmark.cc`."""

import re
from collections.abc import Iterator

from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.model.native.c.program import CProgram
from rules.model.native.outcomes.notices import FalsePass, Notice, Topic
from rules.model.world.patterns import found
from rules.repo.project import Project

NO_MATCH = "Failed to match any benchmarks against regex"
_REGISTRATION = regex(r"^[ \t]*(BENCHMARK\w*)\(([^;{]{0,400}?)\)\s{0,80}(->[^;]{0,4000})?;", re.M)
_HIDDEN = regex(r"RegisterBenchmark|# *define(?:.{0,400}\\\n){0,60}.{0,400}BENCHMARK")
_ARGUMENT = regex(r"->\s*Arg\((\d+)\)")
_NO_PART_OF_NAME = regex(r"->\s*Unit\([\w:]+\)|\s")
_LEADING_NAME = regex(r"\^?[A-Z]\w+(?=/|\$?$|\.\*)")


def empty_filter(project: Project, program: CProgram, pattern: str) -> Iterator[FalsePass]:
    texts = {path: project.text(path, needed=False) or "" for path in program.files}
    entries = [(path, entry) for path, text in texts.items() for entry in _REGISTRATION.finditer(text)]
    entries = [(path, entry) for path, entry in entries if entry[1] != "BENCHMARK_MAIN"]
    is_open = pattern in ("", "all") or pattern.startswith("-") or any(map(_HIDDEN.search, texts.values()))
    if entries and program.whole and not is_open and not any(_may_match(pattern, entry) for _, entry in entries):
        path, first = entries[0]
        place = Place.at(path, texts[path].count("\n", 0, first.start()) + 1)
        clause = f"has no benchmark that matches the filter {code(pattern)}, and then runs none and exits 0"
        yield FalsePass(Notice(Topic.NO_CASE, NO_MATCH, NO_MATCH, place), known_as=clause)


def _may_match(pattern: str, entry: re.Match[str]) -> bool:
    chain = _NO_PART_OF_NAME.sub("", entry[3] or "")
    if entry[1] == "BENCHMARK" and entry[2].isidentifier() and not _ARGUMENT.sub("", chain):
        names = [f"{entry[2]}/{size}" for size in _ARGUMENT.findall(chain)] or [entry[2]]
        return any(found(pattern, name) is not False for name in names)
    # Its names are made of its own words, of figures and of suffixes in lower case, unless a function adds others.
    wanted = [_LEADING_NAME.match(each) for each in pattern.split("|")]
    is_unknown = "(" in pattern or "Apply" in chain or bool(re.search(r'Names?\([^"{]', chain))
    return is_unknown or any(name is None or name[0].removeprefix("^") in entry[0] for name in wanted)
