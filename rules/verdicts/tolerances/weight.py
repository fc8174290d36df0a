"""How much a widening lets through, and whether a reviewer needs to be told of it."""

import re
from math import inf

from rules.finding import Place
from rules.regex import regex
from rules.rule import Change
from rules.verdicts.tolerances.widenings import Widening

_NUDGE = 1.1
_ROUNDING = 1.999
"""Another order of summation alone can come near to doubling a rounding error."""
_STRICT = 1e-5
"""The relative tolerance that `allclose` has by default."""
_VAST = 100
_COMMENT_REACH = 8
_REASON_WORDS = 6
_PERFORMANCE = regex(
    r"time|second|elapsed|duration|latency|[_\W][mu]s\b|speed|slow|throughput|flops|bandwidth|bw\b|bps|overhead|regress"
    r"|margin|baseline|memory|accura|score|recall|reward|perplex",
    re.I,
)
_NUMERICAL = regex(r"tol|err|diff|delta|eps|ratio|\brel|abs|norm|mse|loss|cos|sim|corr|mismatch|near|thresh", re.I)
_COMMENT = regex(r"(?:^|\s)(?:#|//) (.*)")
_PUTS_OFF = regex(r"todo|fixme|temporar|for now|flak", re.I)
_LOOSER = r"(relax|loos|widen|wider|increas|bump|rais|larger|higher|adjust|updat)\w*"
_BOUND = r"\w*(tolerance|[ar]tol\b|\btols?\b|threshold)"
_ANNOUNCES = regex(rf"\b{_LOOSER}[^.\n]{{0,40}}?{_BOUND}|{_BOUND}[^.\n]{{0,30}}?\b{_LOOSER}", re.I)
_MAX_DESCRIPTION = 10_000


def factor(widening: Widening) -> float:
    """How many times as much error it lets through."""
    old, new = abs(widening.old), abs(widening.new)
    if widening.slack.counts_digits:
        return float(10 ** min(widening.old - widening.new, 30))
    if widening.slack.sign < 0:
        old, new = (1 - old, 1 - new) if 0.5 <= widening.old <= 1 and widening.new >= 0 else sorted((new, old))
    return new / old if old else inf


def can_hardly_fail(widening: Widening) -> bool:
    if widening.unit:
        return False
    if widening.slack.sign < 0:
        return widening.new <= 0 < widening.old or (widening.old > 0.9 and widening.new < widening.old / 2)
    is_whole_value = widening.slack.is_relative and widening.new >= 1 > widening.old
    return is_whole_value or (widening.new >= 0.5 and factor(widening) >= _VAST)


def is_worth_asking(change: Change, widening: Widening) -> bool:
    if can_hardly_fail(widening):
        return True
    if widening.is_traded or _is_slight(widening) or _ANNOUNCES.search(change.description[:_MAX_DESCRIPTION]):
        return False
    return not _has_its_reason(change, widening)


def _is_slight(widening: Widening) -> bool:
    step, slack = factor(widening), widening.slack
    names = f"{widening.label} {slack.name}"
    if _PERFORMANCE.search(names) or not _NUMERICAL.search(names):
        is_multiplier = slack.sign > 0 and 1 < widening.old < 1.5  # of a baseline, so that the rest is the margin
        return ((widening.new - 1) / (widening.old - 1) if is_multiplier else step) < _NUDGE
    stays_strict = slack.sign > 0 and not widening.unit and widening.new <= _STRICT
    return step < _ROUNDING or (stays_strict and step < _VAST)


def _has_its_reason(change: Change, widening: Widening) -> bool:
    """A new comment beside it says why. One that puts the matter off must say more."""
    path, line = widening.place.path, widening.place.line
    lines = change.head.lines(path)
    near = [n for n in range(max(line - _COMMENT_REACH, 1), line + 1) if change.diff.touches(Place.at(path, n))]
    comments = (match[1] for n in near if (match := _COMMENT.search(lines[n - 1])))
    said = " ".join(comment for comment in comments if " " in comment.strip())  # single words label a row's cells
    if re.search("observe|measured", said, re.I) and re.search(r"\b\d", said):
        return True
    needed = _REASON_WORDS * (1 + bool(_PUTS_OFF.search(said)) + (factor(widening) >= _VAST))
    return len(said.split()) >= needed
