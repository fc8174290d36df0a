"""The times that a file sets, each with the words that belong to it."""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.claims import DURATION
from rules.facts.inventory import WAIT_LOOP, Time, limits_applied, places_of_times
from rules.facts.remarks import Remark
from rules.facts.sheets import Sheet

_FIGURE_IN_COMMENT = regex(r"(#|//).{0,200}(\d ?[x×*+] ?\d|\d [a-z -]{3,20}s\b)")
_MAY_SET_TIME = regex(r"(?i)time|deadline|sec|minute|hour|sleep|budget|alarm|watchdog|cap|wait|limit|_m?s\b")
_SAYS_WAIT = regex(r"\b(wait|up to|at most|give|timeout|time out|poll|retry|max)", re.IGNORECASE)
_REPORTS_LIMIT = regex(
    rf"\b(?:timed? ?out after|(?:hung|stuck) (?:for|after)|killed after|within"
    rf"|exceeded(?: its| the)?|gave up after|(?:ready|up|finish\w*) after) ({DURATION.pattern})",
    re.I,
)
_ANNOUNCES_LIMIT = regex(rf"\bwith an? ({DURATION.pattern}) (?:limit|timeout|cap)\b", re.IGNORECASE)
_RESET = regex(r"\s*(local )?\w+ ?= ?(0|[Ff]alse|None|\"\")\s*")
_MAX_SPAN = 4
_LINES_OF_REPORT = 6


class TimedLine(Struct, frozen=True):
    time: Time
    remarks: tuple[Remark, ...]


def times_in(sheet: Sheet) -> list[Time]:
    """What the file by itself does not show, such as an argument's value, its runs may."""
    own = sheet.inventory.times
    is_open = any(time.amount is None for time in own) or not sheet.path.endswith(".py")
    applied = limits_applied(sheet.runs, sheet.path) if is_open and "timeout" in sheet.text else []
    filled = [next((_filled(time, limit) for limit in applied if _is_use_of(time, limit)), time) for time in own]
    return [*filled, *(limit for limit in applied if not any(time.place.overlaps(limit.place) for time in own))]


def _is_use_of(time: Time, limit: Time) -> bool:
    return time.amount is None and not time.choices and time.name == "timeout" and time.place.overlaps(limit.place)


def _filled(time: Time, limit: Time) -> Time:
    return replace(time, amount=limit.amount, unit=1.0, gaps=() if limit.amount else time.gaps)


def timed_lines(sheet: Sheet) -> Iterator[TimedLine]:
    """Only those with words that hold a figure."""
    if not (sheet.passages or _FIGURE_IN_COMMENT.search(sheet.text)) or not _MAY_SET_TIME.search(sheet.text):
        return
    if not any(map(_holds_figure, _remarks_near_times(sheet))):
        return
    times = times_in(sheet)
    for time in times:
        if remarks := tuple(filter(_holds_figure, _remarks_of(sheet, time))):
            yield TimedLine(time, tuple(_remarks_of(sheet, time)) if sheet.path.endswith(".py") else remarks)
    yield from _reported(sheet, times)


def _holds_figure(remark: Remark) -> bool:
    return bool(DURATION.search(remark.text) or _FIGURE_IN_COMMENT.search(f"#{remark.text}"))


def _remarks_near_times(sheet: Sheet) -> Iterator[Remark]:
    """Spares the model a file whose figures stand nowhere near a time."""
    for place in places_of_times(sheet.view.project, sheet.path):
        yield from sheet.comments_at(_start_of_loop(sheet, place.line), min(place.end_line, place.line + _MAX_SPAN))
    yield from _limit_remarks([remark for passage in sheet.passages for remark in passage])


def _remarks_of(sheet: Sheet, time: Time) -> list[Remark]:
    place = time.place
    if time.name == WAIT_LOOP:
        remarks = sheet.comments_at(_start_of_loop(sheet, place.line), place.line)
        return [r for r in remarks if _SAYS_WAIT.search(r.text) and not re.search(r"between|each|per\b", r.text)]
    first = time.start or place.line
    return sheet.comments_at(first, place.end_line) if place.end_line - first < _MAX_SPAN else []


def _start_of_loop(sheet: Sheet, line: int) -> int:
    """Counting the lines above it that reset its counters and flags."""
    while line > 1 and _RESET.fullmatch(sheet.line(line - 1)[:200]):
        line -= 1
    return line


def _limit_remarks(remarks: list[Remark]) -> list[Remark]:
    messages = (remark for remark in remarks if not remark.is_comment)
    found = (
        (r, match) for r in messages for how in (_REPORTS_LIMIT, _ANNOUNCES_LIMIT) for match in how.finditer(r.text)
    )
    return [Remark(remark.place, f"timeout {match[1]}", trailing=True) for remark, match in found]


def _reported(sheet: Sheet, times: list[Time]) -> Iterator[TimedLine]:
    """Limits whose expiry is reported with a figure that was typed in."""
    messages = _limit_remarks([remark for passage in sheet.passages for remark in passage])
    commands = sorted(
        (time for time in times if re.search(r"^[^#\"']*\btimeout [-\d\"$]", sheet.line(time.place.line))),
        key=lambda time: time.place,
    )
    for number, time in enumerate(times if sheet.path.endswith(".py") else commands) if messages else ():
        lines, symbol = time.reported_at, time.symbol
        if not sheet.path.endswith(".py"):
            start = time.place.line - bool(_ANNOUNCES_LIMIT.search(sheet.line(time.place.line - 1)))
            stop = min([time.place.line + _LINES_OF_REPORT, *(each.place.line for each in commands[number + 1 :][:1])])
            lines, symbol = (Place(sheet.path, start, stop - 1),), f"#{number}" if number else ""
        if remarks := tuple(remark for remark in messages if any(map(remark.place.overlaps, lines))):
            yield TimedLine(replace(time, name="timeout message", symbol=symbol, what="the timeout is"), remarks)
