"""Hand-kept counts in shell that a timeout is worked out from."""

import re
from collections.abc import Iterator, Sequence

from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.prose import code, counted
from rules.core.regex import regex
from rules.core.values import HOLE, Value, merged
from rules.legacy.budgets.figures.claims import is_time_name
from rules.legacy.budgets.figures.python_counts import files_named_in
from rules.legacy.budgets.figures.remarks import text_remarks
from rules.legacy.budgets.figures.sizes import COUNTABLE, sizes_in, surveys_of
from rules.legacy.budgets.figures.tallies import (
    CASE_NOUNS,
    Count,
    Fallback,
    Tally,
    case_tallies,
    counted_nouns,
    is_collection_of,
    judge,
    listed_tally,
    singular,
    stated_counts,
)
from rules.legacy.launch.survey import Survey
from rules.legacy.suites.runners import selection_of
from rules.model.shell.files import is_shell_script
from rules.model.world.tree import Node, Order
from rules.repo.project import Project

_ARITHMETIC = regex(r"(?:\(\(|\b(?:expr|let)\b)[^\n]{0,200}")
_SETS_TIME = regex(r"(?i)timeout|deadline|--time|(_s|secs?|seconds|minutes|cap|budget)=")
_FACTOR = regex(r"(\w+)(?=[-+ \d:?)}]{0,20}[*/])|[*/][ (${]{0,6}(\w+)")
_DEFAULTED = regex(r"[*/(] *\$\{(\w+):-(\d{1,6})\}")
_ANYTHING = regex("")


def stale_shell_counts(project: Project, path: str, fallback: Fallback) -> Iterator[Defect | Undecided]:
    """In a script, or in the steps of a CI file."""
    stated = list(stated_counts(project, path)) if is_shell_script(project, path) else []
    if not stated and not _computes_with_count(project.text(path) or ""):
        return
    for facts in surveys_of(project, path, _ANYTHING if stated else _ARITHMETIC):
        for said in stated:
            nouns = [singular(said.name.lower())]
            yield from judge(project, said, _collections(facts, nouns) or _cases(project, facts, said, nouns))
        yield from _in_arithmetic(project, facts, path, fallback)


def _computes_with_count(text: str) -> bool:
    """Spares following a script that sets no time, or in which no count is a factor."""
    lines = _ARITHMETIC.findall(re.sub(r"(?m)^ *(echo|printf|#).*", "", text)) if _SETS_TIME.search(text) else []
    factors = (before or after for line in lines for before, after in _FACTOR.findall(line))
    return any(map(counted_nouns, factors))


def _in_arithmetic(project: Project, facts: Survey, path: str, fallback: Fallback) -> Iterator[Defect | Undecided]:
    times = {each.place.line for each in facts.assignments if each.exported and is_time_name(each.name)}
    for calculation in (each for each in facts.calculations if each.feeds_timeout or each.place.line in times):
        line = " ".join(project.lines(calculation.place.path)[calculation.place.line - 1 : calculation.place.end_line])
        defaults = {name: Value(number, (calculation.place,)) for name, number in _DEFAULTED.findall(line)}
        unset = {
            name: value for name, value in defaults.items() if all(each.name != name for each in facts.assignments)
        }
        for name, value in {**unset, **calculation.operands}.items():
            nouns = counted_nouns(name)
            if nouns and HOLE in value.data:
                yield Undecided(reason=f"the value of {name} is unknown", path=path, subject=name)
            elif nouns and (count := _kept_by_hand(project, facts, name, value, calculation.place)):
                tallies = _collections(facts, nouns) or _cases(project, facts, count, nouns)
                tallies = tallies or _shares(facts, count, calculation.expression)
                yield from judge(project, count, tallies or _in_launched(project, facts, count) or fallback(count))


def _kept_by_hand(project: Project, facts: Survey, name: str, value: Value[str], use: Place) -> Count | None:
    """The line that spells out the number, which may be in a file that the script reads it from."""
    if not value.data.isdecimal():
        return None
    spelled = re.compile(rf"(\w+)[\"']? *(?::[ \w]*)?[=:] *[\"']?(?:\$\{{\w+:?[-=])?{value.data}(?![\w.]| *[-+*/])")
    for place in value.origins:
        lines = project.lines(place.path)
        text = "".join(lines[place.line - 1 : place.line])
        match = spelled.search(text) or re.search(rf"\{{({name}):-{value.data}\}}", text)
        if match and counted_nouns(match[1]):
            symbol = next((each.symbol for each in facts.assignments if each.place.overlaps(place)), "")
            return Count(match[1], int(value.data), Place.at(place.path, place.line), symbol, use)
    return None


def _collections(facts: Survey, nouns: Sequence[str]) -> list[Tally]:
    """The arrays and loops that are named after what is counted."""
    arrays = {
        each.name: each for each in facts.assignments if each.items is not None and is_collection_of(each.name, nouns)
    }
    tallies = [listed_tally(code(name), array.items or (), array.place) for name, array in arrays.items()]
    for loop in facts.loops if not tallies else ():
        if any(is_collection_of(name, nouns) for name in loop.sources):
            tallies.append(listed_tally(f"the list that {code(loop.place)} loops over", loop.items, loop.place))
    return tallies


def _capped_by(facts: Survey, count: Count) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """The commands whose limit, or whose setting of one, was worked out from the count."""
    for node, above in facts.node.walk():
        values = (*node.argv, *node.env.values(), *([node.limit.seconds] if node.limit and node.limit.seconds else ()))
        if any(count.use and count.use.overlaps(place) for value in values for place in value.origins):
            yield node, above


def _cases(project: Project, facts: Survey, count: Count, nouns: Sequence[str]) -> list[Tally]:
    if nouns[-1] not in CASE_NOUNS:
        return []
    remarks = text_remarks(project.lines(count.place.path), count.place.path, count.place.line)
    files = (
        [count.place.path]
        if count.place.path.endswith(".py")
        else files_named_in(project, " ".join(r.text for r in remarks))
    )
    if len(files) == 1:
        return case_tallies(project, files[0], nouns)
    runs = {
        inner: None for node, _ in _capped_by(facts, count) for inner, _ in node.walk() if selection_of(project, inner)
    }
    selection = selection_of(project, next(iter(runs))) if len(runs) == 1 else None
    files = (selection and selection.files()) or []
    if selection is None or not files:
        return []
    cases = selection.case_count()
    whole = case_tallies(project, files[0], nouns) if len(files) == 1 else []
    if cases is None or any(tally.number == cases.data for tally in whole):
        return whole if cases else [Tally(None, "", ())]
    statement = f"the run at {code(next(iter(runs)).place)} selects {counted(cases.data, 'case')}"
    return [Tally(cases.data, statement, cases.origins or (count.place,), is_cases=True)]


def _in_launched(project: Project, facts: Survey, count: Count) -> list[Tally]:
    """The lists that are named after what is counted, in the files that run under the limit."""
    words = (word.data for node, _ in _capped_by(facts, count) for word in node.argv)
    paths = dict.fromkeys(project.locate(word) for word in words if word.endswith(COUNTABLE))
    sizes = (size for path in paths if path for size in sizes_in(project, path))
    return [size.tally for size in sizes if any(is_collection_of(n, counted_nouns(count.name)) for n in size.names)]


def _shares(facts: Survey, count: Count, expression: str) -> list[Tally]:
    """Where a budget is divided by the count: how many commands get a share."""
    capped = [(node, above) for node, above in _capped_by(facts, count) if node.limit and not node.limit.per_test]
    if len(capped) < 2 or not re.search(rf"/ *\(? *\$?\{{?{re.escape(count.name)}\b", expression):
        return []
    if any(each.times != Value(1) or each.order is not Order.SEQUENCE for _, above in capped for each in above):
        return [Tally(None, "", ())]
    places = merged(*(node.reasons[:1] or (node.place,) for node, _ in capped))
    return [Tally(len(capped), f"{len(capped)} commands each get that share of the time", places)]
