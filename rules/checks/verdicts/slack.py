"""How much a widening lets through, and whether a reviewer needs to be told of it."""

import re
from math import inf

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.bounds import DIGITS, is_tolerance_name
from rules.facts.remarks import remarks_in
from rules.facts.view import Change
from rules.facts.widenings import Widening

_NUDGE = 1.1
_ROUNDING = 1.999
"""Another order of summation alone can come near to doubling a rounding error."""
_STRICT = 1e-5
"""The relative tolerance that `allclose` has by default."""
_MODEST = 9.99
_VAST = 100
_COMMENT_REACH = 8
_REASON_WORDS = 6
_PERFORMANCE = regex(
    r"time|second|elapsed|duration|latency|[_\W][mu]s\b|speed|slow|throughput|flops|bandwidth|bw\b|bps|overhead|regress"
    r"|margin|baseline|memory|accura|score|recall|reward|perplex",
    re.I,
)
_NUMERICAL = regex(r"tol|err|diff|delta|eps|ratio|\brel|abs|norm|mse|loss|cos|sim|corr|mismatch|near|thresh", re.I)
_DECIBELS = regex(r"s[q]?nr|(?<![a-z])db(?![a-z])", re.I)
_PUTS_OFF = regex(r"todo|fixme|temporar|for now|flak", re.I)


def factor(widening: Widening) -> float:
    """How many times as much error it lets through."""
    old, new = abs(widening.old), abs(widening.new)
    if widening.measure in DIGITS:
        return float(10 ** min(widening.old - widening.new, 30))
    if is_in_decibels(widening):
        return float(10 ** min((widening.old - widening.new) / 10, 30))
    if widening.sign < 0:
        old, new = (1 - old, 1 - new) if 0.5 <= widening.old <= 1 and widening.new >= 0 else sorted((new, old))
    elif is_margin(widening):
        old, new = old - 1, new - 1
    return new / old if old else inf


def is_margin(widening: Widening) -> bool:
    """A baseline is multiplied by it, so that only what exceeds 1 is slack."""
    return widening.sign > 0 and 1 < widening.old < 1.5 and not is_tolerance_name(widening.measure)


def is_in_decibels(widening: Widening) -> bool:
    return widening.sign < 0 and widening.old > 1 and bool(_DECIBELS.search(_names(widening)))


def _names(widening: Widening) -> str:
    return f"{widening.label} {widening.measure}"


def _is_relative(name: str) -> bool:
    return "rtol" in name.lower() or "rel" in name.lower()


def can_hardly_fail(widening: Widening) -> bool:
    if widening.is_multiple:
        return False
    if widening.sign < 0:
        return widening.new <= 0 < widening.old or (widening.old > 0.9 and widening.new < widening.old / 2)
    is_whole_value = _is_relative(widening.measure) and widening.new >= 1 > widening.old
    # Values that were compared exactly are mostly whole numbers, of a range that we do not know.
    return is_whole_value or (widening.new >= 0.5 and _VAST <= factor(widening) < inf)


def is_worth_asking(change: Change, widening: Widening) -> bool:
    if change.came_from_removed_file(widening.place) or _is_a_count(widening) or _is_dwarfed(widening):
        return False
    if can_hardly_fail(widening):
        return True
    is_traded = any(new < old for _, old, new in widening.others)
    if is_traded or widening.has_new_subject or _is_slight(widening):
        return False
    return not _has_its_reason(change, widening) and not _joins_its_neighbours(change, widening)


def _is_a_count(widening: Widening) -> bool:
    """Nothing but its name tells a whole number of seconds or decibels from a size that the code dictates."""
    is_whole = not (widening.old % 1 or widening.new % 1) and widening.measure not in DIGITS
    return is_whole and not any(words.search(_names(widening)) for words in (_PERFORMANCE, _NUMERICAL, _DECIBELS))


def _is_dwarfed(widening: Widening) -> bool:
    """An `rtol` that joins an `atol` at least as large, or stands beside a far larger one: its factor says little."""
    least = widening.new * (1 if widening.was_default else _VAST)
    return widening.measure == "rtol" and any(name == "atol" and least <= new for name, _, new in widening.others)


def _joins_its_neighbours(change: Change, widening: Widening) -> bool:
    """A modest step to the very line that two other checks of its test have already."""
    path = widening.place.path
    line = change.head.lines(path)[widening.place.line - 1].strip()
    older = change.base.lines(change.diff.base_path(path))[: widening.test.end_line] if widening.test else []
    alike = [text for text in older[widening.test.line - 1 if widening.test else 0 :] if text.strip() == line]
    return factor(widening) <= _MODEST and len(alike) > 1


def _is_slight(widening: Widening) -> bool:
    step, names = factor(widening), _names(widening)
    if _PERFORMANCE.search(names) or not _NUMERICAL.search(names):
        return step < _NUDGE
    stays_strict = (widening.new <= _STRICT and step < _VAST) or (widening.new < 10 * _STRICT and step < _MODEST)
    return step < _ROUNDING or (widening.sign > 0 and not widening.is_multiple and stays_strict)


def _has_its_reason(change: Change, widening: Widening) -> bool:
    """A new comment beside it, or beside its check, says why. One that puts the matter off must say more."""
    spots = {widening.place, widening.check or widening.place}
    near = {Place(spot.path, spot.line - _COMMENT_REACH, spot.end_line) for spot in spots}
    remarks = {
        remark for place in near for remark in remarks_in(change.head, place.path) if place.overlaps(remark.place)
    }
    comments = (remark.text for remark in remarks if remark.is_comment and change.diff.touches(remark.place))
    said = " ".join(comment for comment in comments if " " in comment.strip())  # single words label a row's cells
    if re.search("observe|measured", said, re.I) and re.search(r"\b\d", said):
        return True
    return len(said.split()) >= _REASON_WORDS * (1 + bool(_PUTS_OFF.search(said)) + (factor(widening) >= _VAST))
