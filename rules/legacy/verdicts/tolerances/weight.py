"""How much a widening lets through, and whether a reviewer needs to be told of it."""

import ast
import re
from math import inf

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.view import Change
from rules.legacy.python.module import load
from rules.legacy.verdicts.tolerances.widenings import Widening
from rules.repo.project import Project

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
_REWRITTEN = 4
_FIGURE = regex(r"\b\d[\d.]*(e[-+]?\d+)?|,(?=[])])")
_IS_CHECK = regex(r"^[\w.]*(assert|print|check)|^['\"]")
_COMMENT = regex(r"(?:^|\s)(?:#|//) (.*)")
_PUTS_OFF = regex(r"todo|fixme|temporar|for now|flak", re.I)
_NARROW_TYPE = regex(r"\b(bfloat16|bf16|float16|fp16|half|float8\w*|fp8|fp4)\b", re.I)


def factor(widening: Widening) -> float:
    """How many times as much error it lets through."""
    old, new = abs(widening.old), abs(widening.new)
    if widening.slack.counts_digits:
        return float(10 ** min(widening.old - widening.new, 30))
    if is_in_decibels(widening):
        return float(10 ** min((widening.old - widening.new) / 10, 30))
    if widening.slack.sign < 0:
        old, new = (1 - old, 1 - new) if 0.5 <= widening.old <= 1 and widening.new >= 0 else sorted((new, old))
    return new / old if old else inf


def is_in_decibels(widening: Widening) -> bool:
    is_floor = widening.slack.sign < 0 and widening.old > 1
    return is_floor and bool(_DECIBELS.search(f"{widening.label} {widening.slack.name}"))


def can_hardly_fail(widening: Widening) -> bool:
    if widening.unit:
        return False
    if widening.slack.sign < 0:
        return widening.new <= 0 < widening.old or (widening.old > 0.9 and widening.new < widening.old / 2)
    is_whole_value = widening.slack.is_relative and widening.new >= 1 > widening.old
    # Values that were compared exactly are mostly whole numbers, of a range that we do not know.
    return is_whole_value or (widening.new >= 0.5 and _VAST <= factor(widening) < inf)


def is_worth_asking(change: Change, widening: Widening) -> bool:
    if change.came_from_removed_file(widening.place):
        return False
    if can_hardly_fail(widening):
        return True
    if widening.is_traded or _is_slight(widening) or _has_new_subject(change, widening):
        return False
    return not _has_its_reason(change, widening) and not _joins_its_neighbours(change, widening)


def _joins_its_neighbours(change: Change, widening: Widening) -> bool:
    """A modest step to the very line that two other checks of its function have already."""
    path, line = widening.place.path, widening.place.line
    base = load(change.base, change.diff.base_path(path)) if path.endswith(".py") else None
    if base is None or factor(widening) > _MODEST:
        return False
    own = (base.source.extent(each) for each in base.source.functions if base.source.symbol(each) == widening.symbol)
    older = [text.strip() for extent in own for text in base.source.lines[extent.line - 1 : extent.end_line]]
    return older.count(change.head.lines(path)[line - 1].strip()) > 1


def _is_slight(widening: Widening) -> bool:
    step, slack = factor(widening), widening.slack
    names = f"{widening.label} {slack.name}"
    if _PERFORMANCE.search(names) or not _NUMERICAL.search(names):
        is_multiplier = slack.sign > 0 and 1 < widening.old < 1.5  # of a baseline, so that the rest is the margin
        return ((widening.new - 1) / (widening.old - 1) if is_multiplier else step) < _NUDGE
    if step < _ROUNDING:
        return True
    stays_strict = (widening.new <= _STRICT and step < _VAST) or (widening.new < 10 * _STRICT and step < _MODEST)
    return slack.sign > 0 and not widening.unit and stays_strict


def _has_new_subject(change: Change, widening: Widening) -> bool:
    """The test now runs in a narrower type than any that it had, or several of its other statements are replaced."""
    path, symbol = widening.place.path, widening.symbol
    old, new = _statements(change.base, change.diff.base_path(path), symbol), _statements(change.head, path, symbol)
    old_types, new_types = (set(_NARROW_TYPE.findall(" ".join(texts))) for texts in (old, new))
    return bool(new_types - old_types) or len(old - new) >= _REWRITTEN


def _statements(project: Project, path: str, symbol: str) -> set[str]:
    """A function's decorators and simple statements other than checks, each spelled in one way and with no figures."""
    module = load(project, path) if path.endswith(".py") else None
    if module is None:
        return set()
    own = [function for function in module.source.functions if module.source.symbol(function) == symbol]
    parts: list[ast.stmt | ast.expr] = [
        part for each in own for part in module.source.within(each, ast.Assign, ast.Expr)
    ]
    parts += [mark for each in own for mark in each.decorator_list]
    texts = ("".join(module.source.segment(part).replace("'", '"').split()) for part in parts)
    return {_FIGURE.sub("", text) for text in texts if not _IS_CHECK.search(text)}


def _has_its_reason(change: Change, widening: Widening) -> bool:
    """A new comment beside it, or beside its constant, says why. One that puts the matter off must say more."""
    path, line = widening.place.path, widening.place.line
    lines = change.head.lines(path)
    constants = tuple(f"{name} =" for name in re.findall(r"\b[A-Z_][A-Z\d_]{3,}\b", lines[line - 1]))
    spots = [line, *(number for number, text in enumerate(lines, start=1) if text.startswith(constants))]
    above = sorted({n for spot in spots for n in range(max(spot - _COMMENT_REACH, 1), spot + 1)})
    near = [n for n in above if change.diff.touches(Place.at(path, n))]
    comments = (match[1] for n in near if (match := _COMMENT.search(lines[n - 1])))
    said = " ".join(comment for comment in comments if " " in comment.strip())  # single words label a row's cells
    if re.search("observe|measured", said, re.I) and re.search(r"\b\d", said):
        return True
    needed = _REASON_WORDS * (1 + bool(_PUTS_OFF.search(said)) + (factor(widening) >= _VAST))
    return len(said.split()) >= needed
