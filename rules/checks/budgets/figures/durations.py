"""Durations and sums, in comments, docstrings and messages, that the code beside them contradicts."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rules.core.finding import Defect, Edit, Severity, Undecided
from rules.core.prose import code, duration, figure, listed
from rules.core.regex import regex
from rules.facts.claims import (
    DURATION,
    Claim,
    Sum,
    agrees,
    claims_in,
    present_durations,
    seconds_of,
    sums_in,
)
from rules.facts.inventory import Time
from rules.facts.remarks import Remark
from rules.facts.sheets import Sheet
from rules.facts.timed_lines import TimedLine

_WHICH = "Which of the two is meant?"
_ANY_UNIT = (1.0, 60.0, 0.001, 3600.0)
_NO_SECONDS = 1e8
"""Three years. A figure so large is in a unit that its name does not tell, such as Docker's nanoseconds."""
_COUNTS_WORK = regex(r"\d [a-z]{3,}")
_PROMISES_TIMEOUT = regex(r"default (time-?out|time limit)s? (of|is|are)|time-?out defaults to", re.IGNORECASE)


def stale_durations(sheet: Sheet, lines: list[TimedLine]) -> Iterator[Defect | Undecided]:
    for line in lines:
        time = line.time
        if time.amount is None:
            yield Undecided(path=sheet.path, symbol=time.symbol, subject=time.name, reason="its value is unknown")
        elif time.amount.data > 0 and (defect := _contradiction(sheet, time, line.remarks)):
            yield defect
    for passage in sheet.passages if sheet.path.endswith(".py") else ():
        yield from _broken_promise(sheet, passage)


def _contradiction(sheet: Sheet, timed: Time, remarks: Sequence[Remark]) -> Defect | None:
    assert timed.amount
    if timed.amount.data >= _NO_SECONDS:
        return None
    tolerance = sheet.tolerance
    readings = [timed.amount.data * unit for unit in ((timed.unit,) if timed.unit else _ANY_UNIT)]
    sums = [found for remark in remarks for found in sums_in(remark)]
    for found in sums:
        if not found.adds_up(tolerance):
            return _wrong_sum(timed, found)
    said = [seconds_of(match) for remark in remarks for match, _ in present_durations(remark.text)]
    totals = [found.total * unit for found in sums for unit in ((1.0,) if found.has_unit else (1.0, timed.unit or 1.0))]
    if any(agrees(stated, actual, tolerance) for stated in (totals or said) for actual in readings):
        return None
    if sums:
        return _sum_against_value(timed, remarks, sums[-1], readings, said, tolerance)
    for claim in (claim for remark in reversed(_sentence_starts(remarks)) for claim in claims_in(remark, timed.name)):
        is_share = claim.per_item and any(actual >= 2 * claim.seconds for actual in readings[:1])
        if claim.seconds and not is_share and not (claim.lower_bound and readings[0] > claim.seconds):
            return wrong_claim(sheet, timed, claim, is_only=len(said) == 1)
    return None


def _sentence_starts(remarks: Sequence[Remark]) -> list[Remark]:
    """A line that goes on from the line above cannot be read alone."""
    return [
        remark
        for above, remark in zip((None, *remarks), remarks, strict=False)
        if above is None
        or remark.trailing
        or re.search(r"(^|[.:;!?)=-])\s*$", above.text)
        or remark.text.strip()[:1].isupper()
    ]


def _defect(timed: Time, remark: Remark, message: str, fix: tuple[Edit, ...] = ()) -> Defect:
    origins = timed.amount.origins if timed.amount else ()
    sources = [place for place in origins if not place.overlaps(timed.place)]
    return Defect(
        place=remark.place,
        symbol=timed.symbol,
        subject=timed.name,
        severity=Severity.LOW,
        message=message,
        gist=f"the figure stated for {code(timed.name)} is not the code's",
        related=(timed.place.noted("the time in force"), *(place.noted("feeds it") for place in sources[:3])),
        blame=(timed.place, *sources),
        fix=fix,
    )


def _in_force(timed: Time, stated: float) -> float:
    """Where the unit is unknown: seconds, unless the figure is so far off that only another unit can be meant."""
    assert timed.amount
    unit = timed.unit or next((u for u in _ANY_UNIT if stated / 20 <= timed.amount.data * u <= stated * 20), 1.0)
    return timed.amount.data * unit


def wrong_claim(sheet: Sheet, timed: Time, claim: Claim, *, is_only: bool) -> Defect:
    actual = _in_force(timed, claim.seconds)
    line = sheet.line(claim.remark.place.line)
    before, found, after = line.rpartition(claim.text)
    corrected = Edit(
        claim.remark.place.path,
        claim.remark.place.line,
        claim.remark.place.line,
        f"{before}{_like(claim.text, actual)}{after}\n",
    )
    assert timed.amount
    amount = (
        f"{figure(actual)} s ({duration(actual)})" if actual >= 60 and timed.unit in (None, 1.0) else duration(actual)
    )
    if timed.unit not in (None, 1.0) and figure(timed.amount.data) not in amount:
        amount = f"{figure(timed.amount.data)} ({amount})"
    is_spelled_here = all(place.overlaps(timed.place) for place in timed.amount.origins)
    subject = "This" if is_spelled_here and timed.place.path == sheet.path else code(claim.remark.place)
    message = f"{subject} says {code(claim.text)}, but {timed.what or f'{code(timed.name)} is'} {amount}. {_WHICH}"
    defect = _defect(timed, claim.remark, message, (corrected,) if found and is_only else ())
    return replace(defect, magnitude=abs(actual - claim.seconds) / max(actual, claim.seconds))


def _like(written: str, seconds: float) -> str:
    """The duration in the unit that the author used, where that comes out even."""
    match = DURATION.fullmatch(written)
    if match and not match[3]:
        amount = seconds / (seconds_of(match) / float(match[1].replace(",", "")))
        unit = written.removeprefix(match[1])
        if amount == round(amount, 1):
            if len(match[2]) > 3 and "-" not in unit and "1" in (match[1], figure(amount)):
                unit = unit.removesuffix("s") + ("" if amount == 1 else "s")
            return f"{figure(amount)}{unit}"
    return duration(seconds)


def _wrong_sum(timed: Time, found: Sum) -> Defect:
    message = (
        f"{code(found.text)} makes {found.shown}, not {found.stated}. Is {code(timed.name)} still what it should be?"
    )
    return _defect(timed, found.remark, message)


def _sum_against_value(
    timed: Time, remarks: Sequence[Remark], found: Sum, readings: list[float], said: list[float], tolerance: float
) -> Defect | None:
    assert timed.amount
    elsewhere = [seconds for seconds in said if seconds > found.total or not found.has_unit]
    if not found.has_unit and not found.remark.trailing:
        return None
    if any(agrees(stated, actual, tolerance) for stated in elsewhere for actual in readings):
        return None
    factors = [seconds_of(match) for match in DURATION.finditer(found.text)]
    if any(actual in factors for actual in readings) or figure(timed.amount.data) in re.findall(r"[\d.]+", found.text):
        return None  # the value is one term of the sum
    actual = _in_force(timed, found.total) if found.has_unit else timed.amount.data
    text = " ".join(remark.text for remark in remarks).replace(found.text, "")
    only_the_sum = len(re.findall(r"[a-z]{2,}", text, re.IGNORECASE)) <= 3 and not re.search(
        "plus|margin|slack|room|doubl|twice|round|\\+", text
    )
    if actual > found.total and (not only_the_sum or _COUNTS_WORK.search(DURATION.sub("", found.text))):
        return None  # a limit above its stated need has a margin
    shown = f"{figure(actual)} s" if found.has_unit else figure(actual)
    message = f"The comment's {code(found.text)} makes {found.shown}, but {code(timed.name)} is {shown}. {_WHICH}"
    return _defect(timed, found.remark, message)


def _broken_promise(sheet: Sheet, passage: Sequence[Remark]) -> Iterator[Defect]:
    """A docstring that promises default timeouts, none of which the function holds."""
    text = " ".join(remark.text for remark in passage if not (remark.is_comment or remark.trailing))
    promise = _PROMISES_TIMEOUT.search(text)
    stated = list(DURATION.finditer(re.split(r"\.\s", text[promise.start() :])[0])) if promise else []
    holders = [each for each in sheet.inventory.extents.values() if each.overlaps(passage[0].place)] if stated else []
    inside = (time for time in sheet.inventory.times if time.place.overlaps(holders[-1])) if holders else ()
    times = [time for time in inside if "timeout" in time.name.lower() and any(time.choices)]
    actual = sorted({seconds for time in times for seconds in time.choices if seconds > 0})
    tolerance = sheet.tolerance
    if actual and not any(agrees(seconds_of(match), seconds, tolerance) for match in stated for seconds in actual):
        remark = next((each for each in passage if stated[0][1] in each.text), passage[0])
        promised, used = listed([match[0] for match in stated]), listed(list(map(duration, actual)))
        message = f"The docstring promises {promised}, but the code uses {used}. {_WHICH}"
        yield replace(_defect(times[0], remark, message), subject="docstring")
