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
_FAR_LARGER = 100
_VAST = 1000
_COARSE = 1e-3
"""Below this a tolerance is still strict for the number formats of a GPU."""
_COMMENT_REACH = 3
_PERFORMANCE = regex(
    r"time|second|elapsed|duration|latency|[_\W][mu]s\b|speed|slow|throughput|flops|bandwidth|bw\b|bps|overhead|regress"
    r"|margin|baseline|memory|accura|score|recall|reward|perplex",
    re.I,
)
_NUMERICAL = regex(r"tol|err|diff|delta|eps|ratio|\brel|abs|norm|mse|loss|cos|sim|corr|mismatch|near|thresh", re.I)
_DECIBELS = regex(r"s[q]?nr|(?<![a-z])db(?![a-z])", re.I)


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


def lets_zero_pass(widening: Widening) -> bool:
    return widening.expected is not None and widening.old < widening.expected <= widening.new


def can_hardly_fail(widening: Widening) -> bool:
    if widening.is_multiple:
        return False
    if widening.sign < 0:
        # Half of a perfect score is a poor result. A rate has no such scale, and falls when its workload grows.
        is_score = 0.9 < widening.old <= 1 or 90 < widening.old <= 100
        return widening.new <= 0 < widening.old or (is_score and widening.new < widening.old / 2)
    is_whole_value = _is_relative(widening.measure) and widening.new >= 1 > widening.old
    # Values that were compared exactly are mostly whole numbers, of a range that we do not know.
    return is_whole_value or lets_zero_pass(widening) or (widening.new >= 0.5 and _VAST <= factor(widening) < inf)


def is_wider(change: Change, widening: Widening) -> bool:
    if change.came_from_removed_file(widening.place) or _is_a_count(widening) or _is_dwarfed(widening):
        return False
    if can_hardly_fail(widening):
        return True
    is_traded = any(new < old for _, old, new in widening.others)
    return not (is_traded or widening.has_new_subject or factor(widening) < _NUDGE)


def is_modest(change: Change, widening: Widening) -> bool:
    """Whether the step is one that people take on purpose. A new comment beside a vast one shows that it was."""
    is_vast = _VAST <= factor(widening) < inf and abs(widening.new) >= _COARSE
    return not can_hardly_fail(widening) and (not is_vast or _has_new_comment(change, widening))


def _is_a_count(widening: Widening) -> bool:
    """Nothing but its name tells a whole number of seconds or decibels from a size that the code dictates."""
    is_whole = not (widening.old % 1 or widening.new % 1) and widening.measure not in DIGITS
    return is_whole and not any(words.search(_names(widening)) for words in (_PERFORMANCE, _NUMERICAL, _DECIBELS))


def _is_dwarfed(widening: Widening) -> bool:
    """An `rtol` that joins an `atol` at least as large, or stands beside a far larger one: its factor says little."""
    least = widening.new * (1 if widening.was_default else _FAR_LARGER)
    return widening.measure == "rtol" and any(name == "atol" and least <= new for name, _, new in widening.others)


def _has_new_comment(change: Change, widening: Widening) -> bool:
    spots = {widening.place, widening.check or widening.place}
    near = (Place(spot.path, spot.line - _COMMENT_REACH, spot.end_line) for spot in spots)
    remarks = (one for place in near for one in remarks_in(change.head, place.path) if place.overlaps(one.place))
    old = change.base.text(change.diff.base_path(widening.place.path), needed=False) or ""
    return any(remark.is_comment and remark.text.strip() not in old for remark in remarks)
