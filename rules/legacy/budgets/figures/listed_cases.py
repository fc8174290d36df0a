"""Comments that list a case which the parameters do not hold."""

import ast
import re
from collections.abc import Iterator

from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, figure, listed
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.legacy.budgets.figures.claims import DURATION, Remark
from rules.legacy.budgets.figures.remarks import may_state_time, python_remarks, timed_passages
from rules.legacy.launch.survey import survey
from rules.legacy.python.data import Opaque
from rules.legacy.python.module import load
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Axis, Test
from rules.repo.project import Project

_AMOUNT = r"\d{1,12}(?: ?[KMG](?:i?B)?\b)?"
_ROW = regex(rf"\s*(?:[-*] +)?(?:\w+ ?= ?)?({_AMOUNT}|[A-Za-z][\w.]*)(?: \w+)?\s*(?:->|→|=>|:|- |–|—|\(| {{2}})")
_ENTRY = rf"(?:[a-z]{{1,7}}\d{{1,3}}\b|{_AMOUNT})"
_RUN = regex(rf"(?<![\w.(\[=-])(?<!, )({_ENTRY}(?:(?:, ?| ?/ ?|,? and ){_ENTRY}){{2,}})(?![\w.]\w|[)\]])")
LEFT_OUT = regex(
    r"\b(not|no|never|skip\w*|too|omit\w*|todo|later|drop\w*|exclud\w*|remov\w*|without|was|were|would|e\.g|unsupported|only|disabled)\b|n't",
    re.IGNORECASE,
)
_LOOKS_LISTED = regex(r"#.*(\d|->|→)")
_WORD_RUN = regex(r"(?:\bfor|\bof|:) ((?:\w+, ){1,12}\w+,? and \w+|(?:\w+, ){2,12}\w+)(?:[.;]? *$|[.;] )")
_ANY_MORE = ("others", "more", "etc", "rest", "both", "all", "friends", "on")
Entry = tuple[Remark, str]
Column = tuple[tuple[Place, ...], str, list[str]]
"""The lines that hold some values, their name, and the values."""


def stale_listings(project: Project, path: str) -> Iterator[Defect | Undecided]:
    text = project.text(path) or ""
    may_list = "param" in text and (_LOOKS_LISTED.search(text) or may_state_time(project, path))
    if not may_list or not (module := load(project, path)):
        return
    remarks = [Remark(Place.at(path, each.line), each.text) for each in module.source.comments.values()]
    if not any(_listings(remarks)) and not timed_passages(project, path):
        return
    for test in tests_in(project, path):
        if test.module is module:
            for entries in _listings(_remarks_of(test)):
                yield from _compare(test, entries)


def stale_array_listings(project: Project, path: str) -> Iterator[Defect]:
    """The same for the comment above a shell array."""
    passages = {passage[-1].place.line + 1: passage for passage in timed_passages(project, path)}
    facts = survey(project, path) if any(any(_listings(each)) for each in passages.values()) else None
    for array in facts.assignments if facts else ():
        values = [item.data.lower() for item in array.items or ()]
        for entries in _listings(passages.get(array.place.line, [])) if HOLE not in "".join(values) else ():
            yield from _absent(entries, [((array.place,), array.name, values)] if values else [], array.symbol)


def _remarks_of(test: Test) -> list[Remark]:
    """The comments above and among its decorators, its docstring, and those above the lists that they name."""
    module, function = test.module, test.function
    found = list(python_remarks(module, module.source.extent(function).line, function.lineno))
    for name in (name for mark in function.decorator_list for name in module.source.within(mark, ast.Name)):
        for binding in module.scopes.reaching(name):
            if isinstance(binding.node, ast.Assign) and isinstance(binding.value, ast.List | ast.Tuple):
                found += python_remarks(module, binding.node.lineno, binding.node.lineno)
    if ast.get_docstring(function) and function.decorator_list:
        place = module.source.place(function.body[0])
        found += [
            Remark(Place.at(module.path, n), module.source.lines[n - 1]) for n in range(place.line, place.end_line + 1)
        ]
    return [each for each in found if not each.trailing]


def _listings(remarks: list[Remark]) -> Iterator[list[Entry]]:
    rows = [
        (each, match[1])
        for each in remarks
        if (match := _ROW.match(each.text[:200])) and not LEFT_OUT.search(each.text)
    ]
    numbers = [row for row in rows if row[1][0].isdigit()]
    is_budget = any(DURATION.search(each.text) for each in remarks)
    bullet = r"->|→|=>|^\s*[-*] |^ {2,4}\w" if is_budget else "->|→|=>"
    words = [row for row in rows if row not in numbers and re.search(bullet, row[0].text)]
    yield from (entries for entries in (numbers, words) if len(entries) > 1)
    if is_budget:
        for remark in remarks:
            if (
                (run := _RUN.search(remark.text[:200]))
                and not LEFT_OUT.search(remark.text)
                and not re.search(r"[\[\]@]", remark.text)
            ):
                yield [(remark, amount) for amount in re.findall(_ENTRY, run[1])]
            elif (run := _WORD_RUN.search(remark.text[:200])) and not LEFT_OUT.search(remark.text):
                yield [(remark, word) for word in re.findall(r"\w+", run[1]) if word not in ("and", *_ANY_MORE)]


def _spellings(entry: str) -> set[str]:
    if not (match := re.fullmatch(r"(\d+) ?([KMG])?\w*", entry)):
        word = entry.lower().rpartition(".")[2]
        return {word, re.sub(r"^(b?)fp?(?=\d)", r"\1float", word), *(["half"] if word == "fp16" else ())}
    powers = range("KMG".index(match[2]) + 2) if match[2] else range(3)
    return {str(int(match[1]) * base**power) for base in (1024, 1000) for power in powers}


def _columns(axis: Axis) -> Iterator[tuple[str, list[str]]]:
    for position, name in enumerate(axis.names):
        cells = [row.values[position] for row in axis.rows or ()]
        known = [cell.data for cell in cells if cell]
        if len(known) == len(cells):
            yield name, list(dict.fromkeys(map(_spelled, known)))


def _spelled(data: object) -> str:
    if isinstance(data, Opaque):
        return data.text.rpartition(".")[2].lower()
    return figure(data) if isinstance(data, int | float) else str(data).lower()


def _compare(test: Test, entries: list[Entry]) -> Iterator[Defect | Undecided]:
    if any(axis.rows is None for axis in test.axes):
        yield Undecided(path=test.path, symbol=test.symbol, reason="its parameters are unknown")
        return
    columns = [((axis.place, *axis.origins), name, values) for axis in test.axes for name, values in _columns(axis)]
    yield from _absent(entries, columns, test.symbol)


def _absent(entries: list[Entry], columns: list[Column], symbol: str) -> Iterator[Defect]:
    held = {value for _, _, values in columns for value in values}
    missing = [(remark, entry) for remark, entry in entries if held.isdisjoint(_spellings(entry))]
    is_numbering = [entry for _, entry in entries] == [str(n) for n in range(1, len(entries) + 1)]
    for places, name, values in columns if missing and not is_numbering else ():
        matched = sum(not _spellings(entry).isdisjoint(values) for _, entry in entries)
        if matched + len(missing) == len(entries) and matched >= max(len(missing), min(2, len(values))):
            absent = listed([code(entry) for _, entry in missing])
            yield Defect(
                place=missing[0][0].place,
                symbol=symbol,
                subject=f"listed {name}",
                severity=Severity.LOW,
                message=f"The comment lists {absent}, but {code(name)} holds only "
                f"{listed([code(each) for each in values], most=6)}, so that case never runs. "
                "Add it, or drop it from the comment?",
                gist=f"the comment lists a case that {code(name)} does not hold",
                related=(places[0].noted("the cases"),),
                blame=(*(remark.place for remark, _ in missing), *places[1:], places[0]),
                magnitude=len(missing),
            )
            return
