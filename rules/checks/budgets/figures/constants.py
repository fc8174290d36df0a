"""Hand-kept numbers that flow into a timeout as a factor."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from rules.checks.budgets.figures.counts import (
    CASE_NOUNS,
    Count,
    Readings,
    contradiction,
    counted_nouns,
    far_away,
    in_order_for,
    may_count_work,
    named_after,
)
from rules.checks.budgets.figures.products import SETS_TIME, script_may_compute_time
from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.regex import Sign
from rules.facts.coverage import Factor, Work, fed_by
from rules.facts.inventory import cases_in, python_times_seem_worked_out, symbol_at
from rules.facts.leanings import tests_leaning_on
from rules.facts.sheets import Sheet
from rules.facts.tallies import Of, Tally
from rules.facts.timed_runs import TimedRun, timed_runs
from rules.facts.view import View

_PYTHON_PRODUCT = Sign(r"[*/] *(\w+\.)?[A-Z_]{3,}\b|\b[A-Z_]{3,} *[*/]|(?i:timeout|seconds|deadline|budget).{0,80}[*/]")
_SMALLEST_UNNAMED = 3
"""A 2 is as likely a margin as a count."""


class Kept(Struct):
    """A constant, and all that its timeouts cover."""

    count: Count
    divides: bool
    works: list[Work] = field(default_factory=list)


def stale_constants(view: View, sheets: Sequence[Sheet]) -> Iterator[Defect | Undecided]:
    for kept in _kept_in(view, sheets).values():
        count, readings = kept.count, _readings(view, kept)
        if (right := readings.equal_to(count.number)) is None:
            if not _drives_the_work(view, count):
                meant = _meant_before(view, count, readings)
                yield from contradiction(Sheet(view, count.place.path), count, readings, meant)
        elif right in readings.firm and count.number > 1 and _is_far_from(count, right, readings):
            yield far_away(count, right)


def _is_far_from(count: Count, tally: Tally, readings: Readings) -> bool:
    """Launches are where their test cases are, if they have any."""
    homes = [each for each in readings.firm if each.of is Of.CASES and each.number] or [tally]
    return tally.of is not Of.ENTRIES and all(place.path != count.place.path for each in homes for place in each.places)


def _kept_in(view: View, sheets: Sequence[Sheet]) -> dict[Place, Kept]:
    """First as the lanes run it. A file by itself adds those that no lane reaches, or that set no known limit."""
    found = _fed_in(view, timed_runs(view).runs)
    for sheet in filter(_may_keep_count, sheets):
        found = _fed_in(view, filter(None, [sheet.inventory.run])) | found
        amounts = [time.amount for time in sheet.inventory.times if time.amount]
        for factor in sheet.inventory.factors:
            feeds = any(factor.place.overlaps(place) for amount in amounts for place in amount.origins)
            if feeds and (count := _kept_by_hand(view, factor)):
                found.setdefault(count.place, Kept(count, factor.divides))
    return found


def _may_keep_count(sheet: Sheet) -> bool:
    if not sheet.path.endswith(".py"):
        return script_may_compute_time(sheet.text)
    is_likely = SETS_TIME.is_in(sheet.text) and _PYTHON_PRODUCT.is_in(sheet.text)
    return is_likely and python_times_seem_worked_out(sheet.view.project, sheet.path)


def _fed_in(view: View, runs: Iterable[TimedRun]) -> dict[Place, Kept]:
    found: dict[Place, Kept] = {}
    for run in runs:
        for factor in dict.fromkeys(run.played.all_seen(Factor)):
            if (count := _kept_by_hand(view, factor)) and (works := fed_by(view.project, run, factor, count.place)):
                count = replace(count, symbol=count.symbol or run.symbol_at(count.place))
                found.setdefault(count.place, Kept(count, factor.divides)).works += works
    return found


def _kept_by_hand(view: View, factor: Factor) -> Count | None:
    """The line that spells out the number, which may be in a file that it is read from."""
    number = rf"[\"']?{factor.number}(?![\w.]| *[-+*/])"
    assigned = re.compile(
        rf"(\w+)[\"']? *(?::[ \w]*)?[=:] *(?:[\"']?\$\{{\w+:?[-=]|[\w.(]+\([\"']\w+[\"'], *)?{number}"
    )
    defaulted = re.compile(rf"\{{(\w+):?[-=]{number}")
    for place in factor.origins:
        line = Sheet(view, place.path).line(place.line)[:400]
        if match := assigned.search(line) or defaulted.search(line):
            at = Place.at(place.path, place.line)
            is_count = may_count_work(match[1])
            return Count(match[1], factor.number, at, symbol_at(view.project, at), factor.place) if is_count else None
    return None


def _readings(view: View, kept: Kept) -> Readings:
    count, works = kept.count, kept.works
    nouns = counted_nouns(count.name)
    noun = nouns[-1] if nouns else ""
    shared = [work for work in works if work.shares]
    covered = [tally for work in works for tally in (*work.launches, *work.cases)]
    files = [] if works else [Sheet(view, path) for path in dict.fromkeys((count.place.path, *_use_of(count)))]
    covered += [tally for sheet in files for tally in _cases_near(sheet, count)]
    lists = [
        *covered,
        *(t for work in works for t in work.lists),
        *(t for sheet in files for t in sheet.inventory.lists),
    ]
    named, direct = named_after(nouns, lists), in_order_for(noun, covered, count.number)
    if any(_is_for_each_launch(work, count.number) for work in works) and (nouns or count.number >= _SMALLEST_UNNAMED):
        return Readings(direct)
    if not nouns and count.number < _SMALLEST_UNNAMED:
        return Readings()
    loose = [*direct, *(tally for work in works for tally in work.own_lists)]
    if noun in CASE_NOUNS:
        return Readings([*direct, *named] if works else [*named, *direct], loose if noun != "launch" else ())
    sharers = [tally for work in shared for tally in work.launches] if nouns and kept.divides else []
    return Readings(named or sharers, loose if works else lists)


def _use_of(count: Count) -> list[str]:
    return [count.use.path] if count.use else []


def _is_for_each_launch(work: Work, number: int) -> bool:
    """The limit is this many times a little more than the one cap below it, so the number can only count launches."""
    limit = None if work.shares else work.node.limit
    if limit is None or limit.seconds is None or len(work.caps) != 1:
        return False
    each, cap = limit.seconds.data / number, min(work.caps)
    return number < each and cap <= each < 2 * cap


def _cases_near(sheet: Sheet, count: Count) -> list[Tally]:
    """Where the model knows of no limit that the count sets: the file's own tests, those that it names or serves."""
    project = sheet.view.project
    if sheet.inventory.tests:
        return cases_in(project, sheet.path, count.use)
    words = re.findall(r"[\w./-]*test[\w./-]*\.py\b", sheet.text)
    named = list(dict.fromkeys(filter(None, (project.locate(word, None) for word in words))))
    paths = named or (tests_leaning_on(project, [sheet.path]) if sheet.path.endswith(".py") else [])
    return cases_in(project, paths[0], None) if len(paths) == 1 else []


def _drives_the_work(view: View, count: Count) -> bool:
    """A number that makes the cases, or that is checked against them, cannot disagree with them."""
    name = rf"[\"${{]*{count.name}\b"
    use = re.compile(
        rf"(\[\w*: *|\brange\((\d+, *)?|\bseq (\d+ )?|([<>=!]=|<|-eq|-ne) *){name}|{name}[}}\"]* *(==|!=|-eq|-ne)"
    )
    return any(use.search(Sheet(view, path).text) for path in {count.place.path, *_use_of(count)})


def _meant_before(view: View, count: Count, readings: Readings) -> Tally | None:
    old = Sheet(view, count.place.path).before
    if old is None or not (readings.loose or readings.firm) or count.name not in old.text:
        return None
    view = View(old.view.project, (old.view.focus or frozenset()) | {old.path})
    sheets = [Sheet(view, path) for path in dict.fromkeys((old.path, *_use_of(count))) if path in view.project]
    same = (each for each in _kept_in(view, sheets).values() if each.count.name == count.name)
    return next(
        (_readings(view, each).equal_to(count.number) for each in same if each.count.place.path == old.path), None
    )
