"""Figures in prose that the code bore out before the change, and that the change left behind.

One tree seldom shows what a figure in a sentence stands for. That it was right until now does.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, listed
from rules.core.regex import regex
from rules.legacy.budgets.figures.claims import (
    LIMIT_WORDS,
    Claim,
    Remark,
    agrees,
    present_durations,
    seconds_of,
    sums_in,
    words_of,
)
from rules.legacy.budgets.figures.durations import wrong_claim
from rules.legacy.budgets.figures.listed_cases import LEFT_OUT
from rules.legacy.budgets.figures.remarks import timed_passages
from rules.legacy.budgets.figures.sizes import Size, sizes_in
from rules.legacy.budgets.figures.tallies import (
    CASE_NOUNS,
    Count,
    Tally,
    counts_in_prose,
    is_collection_of,
    judge,
    singular,
)
from rules.legacy.budgets.figures.timed_lines import TimedLine, settings_in
from rules.legacy.budgets.figures.waits import worst_case_of
from rules.repo.project import Project

_BESIDE = 4
_NEAR = 15
_EXACT = 0.01
_SPEAKS_OF_TOTAL = regex(r"\b(total|worst|overall|altogether|in all|sum|adds? up)\b|=", re.IGNORECASE)
_REPORTS_EXPIRY = regex(r"\b(timed out|within|hung|hangs?|stuck|killed|exceed\w*|longer than|gave up)\b", re.I)
Revision = tuple[TimedLine, float | None]
"""A time that a file sets, with the seconds that it had before."""


class Revised(Struct, frozen=True, dict=True):
    """One file, before and after."""

    base: Project
    base_path: str
    head: Project
    path: str

    @cached_property
    def times(self) -> list[Revision]:
        return _paired(settings_in(self.head, self.path), settings_in(self.base, self.base_path))

    @cached_property
    def totals(self) -> list[Revision]:
        return _paired(worst_case_of(self.head, self.path), worst_case_of(self.base, self.base_path))

    @cached_property
    def sizes(self) -> list[tuple[Size, Size]]:
        former = defaultdict(list)
        for old in sizes_in(self.base, self.base_path):
            former[old.key].append(old)
        return [
            (size, former[size.key].pop(0) if former[size.key] else size) for size in sizes_in(self.head, self.path)
        ]


def _paired(now: list[TimedLine], before: list[TimedLine]) -> list[Revision]:
    """Among namesakes, those that kept their value are paired first."""
    former = defaultdict(list)
    for old in before:
        former[old.section, old.name].append(old.seconds)
    pairs, changed = [], []
    for timed in now:
        if timed.seconds in (olds := former[timed.section, timed.name]):
            olds.remove(timed.seconds)
            pairs.append((timed, timed.seconds))
        else:
            changed.append(timed)
    return pairs + [(each, (former[each.section, each.name] or [each.seconds]).pop(0)) for each in changed]


def left_behind(file: Revised, others: Sequence[Revised]) -> Iterator[Defect | Undecided]:
    """`others` are the changed files that this one names."""
    if not others and file.head.text(file.path) == file.base.text(file.base_path, needed=False):
        return
    passages = timed_passages(file.head, file.path)
    old = {each.text for passage in timed_passages(file.base, file.base_path) for each in passage} if passages else ()
    for passage in passages:
        kept = [remark for remark in passage if remark.text in old]
        for find in (_counts, _durations, _cases):
            if found := next(find(file, others, kept, passage), None):
                yield found
                break


def outgrown(files: Sequence[Revised], count: Count) -> list[Tally]:
    """What had the count's size before the change, where nothing has it now."""
    pairs = [(size.tally, old.tally) for file in files for size, old in file.sizes]
    if any(now.number == count.number for now, _ in pairs):
        return []
    return [now for now, old in pairs if old.number == count.number]


def _distance(remarks: Sequence[Remark], place: Place) -> float:
    if remarks[0].place.path != place.path:
        return float("inf")
    return max(place.line - remarks[-1].place.line, remarks[0].place.line - place.end_line, 0)


def _counts(
    file: Revised, others: Sequence[Revised], kept: list[Remark], passage: list[Remark]
) -> Iterator[Defect | Undecided]:
    for remark, number, noun in ((each, *found) for each in kept for found in counts_in_prose(each.text)):
        fitting = [
            (rank, _distance(passage, size.place), size)
            for revised in (file, *others)
            for size, old in revised.sizes
            if number in (size.tally.number, old.tally.number) and (rank := _fit(size, noun, passage))
        ]
        if fitting and (size := min(fitting, key=lambda each: each[:2])[2]).tally.number != number:
            count = Count(noun or "runs", number, remark.place, in_comment=True)
            yield from judge(file.head, count, [size.tally])


def _fit(size: Size, noun: str, passage: list[Remark]) -> int | None:
    """How surely a count of this noun means that size, from 1 down."""
    if noun and any(is_collection_of(name, [singular(noun)]) for name in size.names):
        return 1
    is_near = _distance(passage, size.place) <= _NEAR and not size.is_whole_file
    if size.tally.is_cases:
        return 2 if (not noun or singular(noun) in CASE_NOUNS) and (is_near or size.is_whole_file) else None
    return 3 if is_near or (not noun and not size.place.path.endswith(".py")) else None


def _durations(file: Revised, others: Sequence[Revised], kept: list[Remark], passage: list[Remark]) -> Iterator[Defect]:
    tolerance = file.head.options.thresholds.duration_tolerance
    said = [seconds_of(match) for remark in passage for match, _ in present_durations(remark.text, loosely=True)]
    for remark in kept:
        for match, _ in present_durations(remark.text, loosely=True):
            stated = seconds_of(match)
            totals = file.totals if _SPEAKS_OF_TOTAL.search(remark.text) else []
            fitting = [
                timed
                for timed, former in (*(pair for revised in (file, *others) for pair in revised.times), *totals)
                if any(agrees(stated, seconds, _EXACT) for seconds in (timed.seconds, former) if seconds)
                and (timed.what or _may_describe(remark, passage, timed))
            ]
            timed = min(fitting, key=lambda each: _distance(passage, each.place), default=None)
            if timed and timed.seconds and not any(agrees(each, timed.seconds, tolerance) for each in said):
                timed = timed if timed.place.path == file.path else replace(timed, symbol="")
                yield wrong_claim(file.head, timed, Claim(remark, match[0], stated), is_only=len(said) == 1)


def _may_describe(remark: Remark, passage: list[Remark], timed: TimedLine) -> bool:
    is_named = timed.name.isupper() and timed.name in re.findall(r"\w+", remark.text)
    if is_named or any(sums_in(remark)):
        return True
    distance = _distance(passage, timed.place)
    speaks_of_limit = _REPORTS_EXPIRY.search(remark.text) or not LIMIT_WORDS.isdisjoint(words_of(remark.text))
    is_shared = timed.name.isupper() and not timed.section and distance < float("inf")
    if speaks_of_limit and "sleep" not in timed.name.lower():
        return distance <= _NEAR or is_shared
    return distance == 0 if remark.trailing else distance <= _BESIDE and remark.place.line < timed.place.line + 3


def _cases(file: Revised, others: Sequence[Revised], kept: list[Remark], passage: list[Remark]) -> Iterator[Defect]:
    def naming(item: str, remarks: list[Remark]) -> Remark | None:
        word = re.compile(rf"(?<![\w.]){re.escape(item)}(?![\w-]|\.\d| ?(s|sec\w*|min\w*|[x×*])\b)")
        return next((each for each in remarks if item and word.search(each.text)), None)

    if not kept or len(passage) > _NEAR * 2 or any(LEFT_OUT.search(each.text) for each in passage):
        return
    for size, old in file.sizes:
        if _distance(passage, size.place) > _BESIDE or size.tally.number != len(size.items):
            continue
        gone = {item: remark for item in old.items if item not in size.items and (remark := naming(item, kept))}
        if gone and all(naming(item, passage) for item in old.items) and len(gone) < len(old.items):
            yield Defect(
                place=next(iter(gone.values())).place,
                symbol=size.key[0],
                subject=f"listed {next(iter(size.names), 'cases')}",
                severity=Severity.LOW,
                message=f"The comment still lists {listed([code(item) for item in gone])}, which {code(size.place)} no "
                "longer holds, so that case never runs. Put it back, or drop it from the comment?",
                gist="the comment lists a case that is gone",
                related=(size.place.noted("the cases"),),
                blame=(size.place,),
            )
