"""Durations and sums, in comments, docstrings and messages, that the code beside them contradicts."""

import ast
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rules.core.finding import Defect, Edit, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, duration, figure, listed
from rules.core.regex import regex
from rules.legacy.budgets.figures.claims import (
    DURATION,
    Claim,
    Remark,
    Sum,
    agrees,
    claims_in,
    present_durations,
    seconds_of,
    sums_in,
)
from rules.legacy.budgets.figures.timed_lines import TimedLine, amount_of, python_times, timed_lines
from rules.legacy.budgets.figures.waits import messages_in, wait_loops
from rules.legacy.python.module import Module, load
from rules.repo.project import Project

_WHICH = "Which of the two is meant?"
_ANY_UNIT = (1.0, 60.0, 0.001, 3600.0)
_PROMISES_TIMEOUT = regex(r"default (time-?out|time limit)s? (of|is|are)|time-?out defaults to", re.IGNORECASE)


def stale_durations(project: Project, path: str) -> Iterator[Defect | Undecided]:
    loops = wait_loops(project, path)
    for timed in (*timed_lines(project, path), *loops, *messages_in(project, path)):
        if timed.amount is None:
            yield Undecided(path=path, symbol=timed.symbol, subject=timed.name, reason="its value is unknown")
        elif timed.amount.data > 0 and (defect := _contradiction(project, timed)):
            yield defect
    if path.endswith(".py") and _PROMISES_TIMEOUT.search(project.text(path) or "") and (module := load(project, path)):
        yield from _docstrings(module)


def _contradiction(project: Project, timed: TimedLine) -> Defect | None:
    assert timed.amount
    tolerance = project.options.thresholds.duration_tolerance
    readings = [timed.amount.data * unit for unit in ((timed.unit,) if timed.unit else _ANY_UNIT)]
    sums = [found for remark in timed.remarks for found in sums_in(remark)]
    for found in sums:
        if not found.adds_up(tolerance):
            return _wrong_sum(timed, found)
    said = [seconds_of(match) for remark in timed.remarks for match, _ in present_durations(remark.text)]
    totals = [found.total * unit for found in sums for unit in ((1.0,) if found.has_unit else (1.0, timed.unit or 1.0))]
    if any(agrees(stated, actual, tolerance) for stated in (totals or said) for actual in readings):
        return None
    if sums:
        return _sum_against_value(timed, sums[-1], readings, said, tolerance)
    for claim in (
        claim for remark in reversed(_sentence_starts(timed.remarks)) for claim in claims_in(remark, timed.name)
    ):
        is_share = claim.per_item and any(actual >= 2 * claim.seconds for actual in readings[:1])
        if claim.seconds and not is_share and not (claim.lower_bound and readings[0] > claim.seconds):
            return wrong_claim(project, timed, claim, is_only=len(said) == 1)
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


def _defect(timed: TimedLine, remark: Remark, message: str, fix: tuple[Edit, ...] = ()) -> Defect:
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


def _in_force(timed: TimedLine, stated: float) -> float:
    """Where the unit is unknown: seconds, unless the figure is so far off that only another unit can be meant."""
    assert timed.amount
    unit = timed.unit or next((u for u in _ANY_UNIT if stated / 20 <= timed.amount.data * u <= stated * 20), 1.0)
    return timed.amount.data * unit


def wrong_claim(project: Project, timed: TimedLine, claim: Claim, *, is_only: bool) -> Defect:
    actual = _in_force(timed, claim.seconds)
    line = project.lines(claim.remark.place.path)[claim.remark.place.line - 1]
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
    message = f"This says {code(claim.text)}, but {timed.what or f'{code(timed.name)} is'} {amount}. {_WHICH}"
    return _defect(timed, claim.remark, message, (corrected,) if found and is_only else ())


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


def _wrong_sum(timed: TimedLine, found: Sum) -> Defect:
    message = (
        f"{code(found.text)} makes {found.shown}, not {found.stated}. Is {code(timed.name)} still what it should be?"
    )
    return _defect(timed, found.remark, message)


def _sum_against_value(
    timed: TimedLine, found: Sum, readings: list[float], said: list[float], tolerance: float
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
    text = " ".join(remark.text for remark in timed.remarks).replace(found.text, "")
    only_the_sum = len(re.findall(r"[a-z]{2,}", text, re.IGNORECASE)) <= 3 and not re.search(
        "plus|margin|slack|room|doubl|twice|round|\\+", text
    )
    if actual > found.total and not only_the_sum:
        return None  # a limit above its stated need has a margin
    shown = f"{figure(actual)} s" if found.has_unit else figure(actual)
    message = f"The comment's {code(found.text)} makes {found.shown}, but {code(timed.name)} is {shown}. {_WHICH}"
    return _defect(timed, found.remark, message)


def _docstrings(module: Module) -> Iterator[Defect]:
    """A docstring that promises default timeouts, none of which the function holds."""
    source, tolerance = module.source, module.project.options.thresholds.duration_tolerance
    for function in source.functions:
        text = " ".join((ast.get_docstring(function) or "").split())
        promise = _PROMISES_TIMEOUT.search(text)
        stated = list(DURATION.finditer(re.split(r"\.\s", text[promise.start() :])[0])) if promise else []
        times = [(name, node, unit) for name, node, unit in python_times(module, function) if "timeout" in name.lower()]
        choices = [
            (name, part, *amount_of(module, part, unit))
            for name, node, unit in times
            for part in ((node.body, node.orelse) if isinstance(node, ast.IfExp) else (node,))
        ]
        known = [
            (name, node, amount.data * (unit or 1))
            for name, node, amount, unit in choices
            if amount and amount.data > 0
        ]
        if not stated or not known or any(agrees(seconds_of(s), each[2], tolerance) for s in stated for each in known):
            continue
        name, node, _ = known[0]
        docstring = source.place(function.body[0])
        line = next(
            (n for n in range(docstring.line, docstring.end_line + 1) if stated[0][1] in source.lines[n - 1]),
            docstring.line,
        )
        actual = listed([duration(seconds) for seconds in sorted({each[2] for each in known})])
        timed = TimedLine(source.place(node), name, source.symbol(function), None, None, ())
        message = f"The docstring promises {listed([each[0] for each in stated])}, but the code uses {actual}. {_WHICH}"
        yield replace(_defect(timed, Remark(Place.at(module.path, line), text), message), subject="docstring")
