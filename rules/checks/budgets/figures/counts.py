"""A count that someone keeps by hand, held against the things that it counts."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rules.core.finding import Defect, Edit, Severity, Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code
from rules.facts.sheets import Sheet
from rules.facts.tallies import Of, Tally
from rules.facts.time_names import is_time_name, words_of

CASE_NOUNS = frozenset({"case", "test", "launch", "run", "param", "parametrization", "combo", "combination", "variant"})
NO_WORK = frozenset(
    {"retry", "try", "attempt", "gpu", "rank", "node", "worker", "job", "iter", "iteration", "step", "epoch", "proc"}
    | {"process", "thread", "core", "device", "card", "repeat", "max", "min", "limit", "per"}
    | {"factor", "scale", "multiplier", "slowdown", "margin", "ratio", "percent"}
)
_COUNTING = frozenset({"num", "n", "nb", "count", "cnt", "total", "number", "of", "expected"})
_COLLECTING = frozenset({"all", "list", "name", "to", "run", "table", "array", "set"})


class Count(Struct, frozen=True):
    name: str
    number: int
    place: Place
    """Its literal."""
    symbol: str = ""
    use: Place | None = None
    """The arithmetic that makes a timeout of it."""
    in_comment: bool = False


class Readings(Struct, frozen=True):
    """What a count may stand for, likeliest first."""

    firm: Sequence[Tally] = ()
    """It stands for one of these, unless it equals a loose one."""
    loose: Sequence[Tally] = ()
    """It stands for one of these only if it did so before the change."""

    def equal_to(self, number: int) -> Tally | None:
        return next((tally for tally in (*self.firm, *self.loose) if tally.number == number), None)

    def like(self, old: Tally) -> Tally | None:
        alike = (tally for tally in (*self.firm, *self.loose) if (tally.of, tally.key) == (old.of, old.key))
        return next(alike, None)


def singular(word: str) -> str:
    return re.sub(r"(?<=ch|sh|ss)es$|(?<!s)s$", "", re.sub(r"ies$", "y", word))


def may_count_work(name: str) -> bool:
    return not is_time_name(name) and NO_WORK.isdisjoint(map(singular, words_of(name)))


def counted_nouns(name: str) -> list[str]:
    """What a variable of this name seems to count, such as ["model"] for `NUM_MODELS`."""
    words = words_of(name)
    nouns = [singular(word) for word in words if word not in _COUNTING]
    if words and not nouns:
        return ["share"]  # it names nothing, so only its use can tell
    return nouns if len(nouns) < len(words) or (words and nouns[-1] != words[-1]) else []


def named_after(nouns: Sequence[str], lists: Iterable[Tally]) -> list[Tally]:
    def fits(name: str) -> bool:
        own = [word for word in map(singular, words_of(name)) if word not in _COLLECTING]
        return bool(own) and own[-1] == nouns[-1] and (set(own) <= set(nouns) or set(nouns) <= set(own))

    return [tally for tally in lists if nouns and any(map(fits, tally.names))]


def in_order_for(noun: str, tallies: Iterable[Tally], number: float) -> list[Tally]:
    """Those that so many of a noun such as "cases" may mean."""
    sorts = [Of.LAUNCHES, Of.CASES] if noun in ("launch", "run") else [Of.CASES, Of.LAUNCHES]
    sorts += [Of.TESTS] * (noun == "test")
    found = sorted((tally for tally in tallies if tally.of in sorts), key=lambda tally: sorts.index(tally.of))
    if sorts[0] is Of.LAUNCHES and all(tally.of is Of.CASES for tally in found):
        # A case whose launches are out of sight may make any number of them, so the cases are only a lower bound.
        return [replace(tally, number=None) if (tally.number or 0) < number else tally for tally in found]
    return found


def contradiction(
    sheet: Sheet, count: Count, now: Readings, meant: Tally | None, harm: str = ""
) -> Iterator[Defect | Undecided]:
    """For a count that equals none of its readings. `meant` is the one that it equalled before the change."""
    tally = (meant and now.like(meant)) or next(iter(now.firm), None)
    if tally is None or tally.number is None or (not meant and any(each.number is None for each in now.firm)):
        yield Undecided(
            path=count.place.path, symbol=count.symbol, subject=count.name, reason="what it counts is unknown"
        )
        for place in [each.places[0] for each in now.firm if each.number is None][:1]:
            gap = Gap(place, f"how many there are of what {code(count.name)} counts cannot be worked out")
            yield Undecided(path=count.place.path, reason=gap.reason, gaps=(gap,), places=(count.place,))
    else:
        yield _wrong(sheet, count, tally, harm)


def _related(count: Count, tally: Tally) -> tuple[Place, ...]:
    use = (count.use.noted("the timeout that depends on it"),) if count.use else ()
    return (*(place.noted("what it counts") for place in sorted(tally.places[:3])), *use)


def _wrong(sheet: Sheet, count: Count, tally: Tally, harm: str) -> Defect:
    line = Sheet(sheet.view, count.place.path).line(count.place.line)
    figures = list(re.finditer(rf"(?<![\w.]){count.number}(?![\w.])", line))
    fix: tuple[Edit, ...] = ()
    if not count.in_comment and len(figures) == 1:
        text = f"{line[: figures[0].start()]}{tally.number}{line[figures[0].end() :]}\n"
        fix = (Edit(count.place.path, count.place.line, count.place.line, text),)
    if count.in_comment:
        claim = f"{code(count.place)} budgets for {count.number} {count.name}"
        message = f"{claim}, but {tally.statement}. Is the limit still right?"
    else:
        harm = harm or f"The timeout{f' at {code(count.use)}' if count.use else ''} is worked out from the wrong figure"
        message = (
            f"{code(count.name)} is {count.number}, but {tally.statement}. {harm}. Correct it, or better, derive it?"
        )
    return Defect(
        place=count.place,
        symbol=count.symbol,
        subject=count.name,
        severity=Severity.LOW if count.in_comment else Severity.MEDIUM,
        message=message,
        gist=f"{code(count.name)} is {count.number} where there are {tally.number}",
        evidence=tally.evidence,
        related=_related(count, tally),
        blame=(*tally.places, *_whole_files(sheet, tally)),
        magnitude=abs((tally.number or 0) - count.number),
        fix=fix,
    )


def _whole_files(sheet: Sheet, tally: Tally) -> Iterator[Place]:
    """An entry that is gone has no line among the tally's."""
    for path in dict.fromkeys(place.path for place in tally.places):
        yield Place(path, 1, max(len(sheet.view.project.lines(path, needed=False)), 1))


def far_away(count: Count, tally: Tally) -> Defect:
    return Defect(
        place=count.place,
        symbol=count.symbol,
        subject=count.name,
        severity=Severity.LOW,
        message=f"{code(count.name)} is a hand-kept {count.number}, and {tally.statement} today. "
        "Whoever adds one there will not see this line, and the timeout that it feeds goes stale. "
        "Derive it, or keep it beside the cases?",
        gist=f"{code(count.name)} is kept by hand, away from the cases that it counts",
        evidence=tally.evidence,
        related=_related(count, tally),
    )
