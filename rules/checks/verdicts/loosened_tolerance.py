"""The change widens a tolerance or a margin, or lowers a floor."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import inf

from rules.checks.rule import Example, Rule
from rules.checks.verdicts.slack import (
    can_hardly_fail,
    factor,
    is_in_decibels,
    is_margin,
    is_modest,
    is_wider,
    lets_zero_pass,
)
from rules.core import prose
from rules.core.finding import Decision, Defect, Severity, Undecided
from rules.facts.view import View
from rules.facts.widenings import Widening, widenings_in

_OTHER_SUFFIXES = (".yml", ".yaml", ".json", ".toml", ".ini", ".cfg", ".sh")
_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".hip", ".h", ".hpp", ".cuh")
_MAX_ROWS = 12
_SWEEP = 3
_MILLION = 1e6

_Key = tuple[str, str, str]
"""A file, a function in it, and outside functions a bound's name."""


def check(view: View) -> Iterator[Defect | Undecided]:
    if (change := view.change) is None:
        return
    # The checks of one function are one decision; each constant at the top of a file is its own.
    groups = defaultdict(list)
    files = view.harness_files(".py", *_OTHER_SUFFIXES, *_NATIVE_SUFFIXES)
    edited = (path for path in files if path not in change.diff.added)
    for found in dict.fromkeys(widenings_in(change, edited)):
        if isinstance(found, Undecided):
            yield found
        elif is_wider(change, found):
            groups[found.place.path, found.symbol, "" if found.symbol else found.label].append(found)
    for cause in _causes(groups):
        home = next((key for key in cause if any(map(can_hardly_fail, groups[key]))), cause[0])
        widenings = [widening for key in cause for widening in groups[key]]
        yield _defect(home, widenings, is_meant=all(is_modest(change, each) for each in widenings))


def _causes(groups: dict[_Key, list[Widening]]) -> list[list[_Key]]:
    """Joins groups that take the same step, and those of a sweep through one file or over one kind of bound."""
    in_file = Counter(path for path, _, _ in groups)
    with_label = Counter(label for group in groups.values() for label in {each.label for each in group})
    causes: list[tuple[set[object], list[_Key]]] = []
    for key, group in groups.items():
        path = key[0]
        ties: set[object] = {(each.label, each.old, each.new) for each in group}
        ties |= {(each.label,) for each in group if each.label and with_label[each.label] >= _SWEEP}
        ties |= {(path, each.label) for each in group if each.label}
        ties |= {path} if in_file[path] > _SWEEP else set()
        joined = [cause for cause in causes if cause[0] & ties]
        causes = [cause for cause in causes if not cause[0] & ties]
        keys = [other for _, others in joined for other in others]
        causes.append((ties.union(*(theirs for theirs, _ in joined)), [*keys, key]))
    return [keys for _, keys in causes]


def _name(widening: Widening) -> str:
    return widening.label or f"bound on {' '.join(widening.measure.split())[:60]}"


def _change(widening: Widening) -> str:
    step = factor(widening)
    figures = f"from {prose.figure(widening.old)} to {prose.figure(widening.new)}"
    if widening.is_multiple:
        return f"to {prose.figure(widening.new)} times what it was"
    if step == inf:
        return figures
    if is_in_decibels(widening):
        return f"{figures} dB, which allows {_rounded(step)} times the noise"
    if is_margin(widening):
        return f"{figures}, {_rounded(step)} times the margin"
    what = "as far from perfect" if widening.sign < 0 and 0.5 <= widening.old <= 1 else "as loose"
    return f"{figures}, {_rounded(step)} times {what}"


def _rounded(step: float) -> str:
    return prose.figure(float(f"{step:.3g}")) if step < _MILLION else f"{step:.0e}"


def _whereabouts(widening: Widening, home: str) -> str:
    return f"line {widening.place.line}" if widening.place.path == home else str(widening.place)


def _gravity(widening: Widening) -> tuple[bool, bool, float]:
    """A step up from 0 has no factor, and tells less than one that has."""
    return can_hardly_fail(widening), factor(widening) < inf, factor(widening)


def _defect(home: _Key, widenings: list[Widening], *, is_meant: bool) -> Defect:
    path, symbol, subject = home
    ranked = sorted(widenings, key=_gravity, reverse=True)
    worst = next(widening for widening in ranked if widening.place.path == path)
    widenings = list(
        {(_whereabouts(each, path), _name(each), _change(each)): each for each in (*ranked, worst)}.values()
    )
    others = [widening for widening in widenings if widening is not worst]
    name = f"The bound on {prose.code(worst.measure)}" if worst.measure else "A bound"
    name = prose.code(worst.label) if worst.label else name
    where = f" where {prose.code(worst.condition)}" if worst.condition else ""
    more = f", and {prose.counted(len(others), 'more bound')} with it" if others else ""
    if factor(worst) < (most := max((step for step in map(factor, widenings) if step < inf), default=0)):
        more += f", by up to {_rounded(most)} times"
    toothless = can_hardly_fail(worst)
    harm = "" if is_meant else " Results that it used to reject now pass."
    if lets_zero_pass(worst):
        harm = f" That reaches the expected {prose.figure(worst.expected or 0)}, so a result of 0 now passes."
    elif toothless:
        harm = " The check can hardly fail any more."
    within = f"In {prose.code(symbol)}, " if symbol and worst.label else ""
    inside = f" in {prose.code(symbol)}" if symbol else ""
    rows = [f"{_whereabouts(each, path)}: {_name(each)} {_change(each)}" for each in widenings[:_MAX_ROWS]]
    return Defect(
        place=worst.place,
        symbol=symbol,
        subject=subject,
        severity=Severity.MEDIUM if toothless else None,
        decision=Decision.WEAKENS if is_meant else None,
        message=f"{within}{name} goes {_change(worst)}{where}{more}.{harm} Is the larger deviation understood?",
        gist=f"{prose.code(worst.label) if worst.label else 'a bound'}{inside} goes {_change(worst)}{more}",
        evidence=prose.printable("\n".join(rows)) if others else None,
        related=tuple(dict.fromkeys(each.place.noted("loosened too") for each in others)),
    )


_TEST = """\
import torch
from kernels import softmax


def test_softmax():
    x = torch.randn(8, 64, device="cuda")
    torch.testing.assert_close(softmax(x), x.softmax(-1), rtol=0, atol={})
"""
_BASE = {"tests/test_softmax.py": _TEST.format("1e-4")}

RULE = Rule(
    id="loosened-tolerance",
    severity=Severity.LOW,
    summary="The change widens a tolerance or a performance margin, or lowers an accuracy floor.",
    explanation="Widening a bound is the quickest way to quiet a test, and it can hide the regression that made the "
    "test fail. The rule plays the affected tests before and after the change, case by case, and compares the "
    "bound that each check is given, however it gets there. In C++, shell and data "
    "files it goes by the name.\n\nA modest step is a note. It is a finding where the bound grows a thousandfold to "
    "1e-3 or more with no new comment beside it, and medium where the check can hardly fail any more."
    "\n\nSay why the deviation grew, or "
    "widen the bound only for the case that needs it.",
    stays_quiet="""
        - Tightening; new tests and new cases; a new dtype's own tolerance, also where a test moves to a narrower type.
        - A bound that moves by under a tenth.
        - `atol` traded for `rtol`, or an `rtol` beside a far larger `atol`; a bound that no check read before.
        - A bound in a test whose subject or inputs the change rewrites too: it then measures something else.
        - Counts, sizes and timeouts; values that are unknown. `scan` sees no change, and so reports nothing.
    """,
    flagged=Example(files={"tests/test_softmax.py": _TEST.format("1e-2")}, base=_BASE, at="tests/test_softmax.py:7"),
    quiet=Example(files={"tests/test_softmax.py": _TEST.format("1e-5")}, base=_BASE),
    hidden=Example(files={"tests/test_softmax.py": "import os\n" + _TEST.format('float(os.environ["ATOL"])')}),
    check=check,
    compares=True,
)
