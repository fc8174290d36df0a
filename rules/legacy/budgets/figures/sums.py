"""Sums of times that stand anywhere in a file's prose, and not on the line of a limit."""

import re
from collections import Counter
from collections.abc import Iterator

from rules.core.finding import Defect, Severity
from rules.core.place import Place
from rules.core.prose import code, figure
from rules.core.regex import regex
from rules.legacy.budgets.figures.claims import DURATION, ELSEWHERE, Remark, Sum, agrees, seconds_of, sums_in
from rules.legacy.budgets.figures.remarks import timed_passages
from rules.legacy.launch.survey import survey
from rules.model.shell.files import is_shell_script
from rules.model.shell.record import Loop
from rules.model.world.tree import Limit
from rules.repo.project import Project

_PRODUCT = regex(r"(?<![\w.])(?<![x×*] )(\d{1,4})(?: [a-z]{3,20})? ?[x×*] ?(?=\d)")
_OF_A_BUDGET = regex(r"worst|total|budget|timeout|limit|\bcaps?\b", re.IGNORECASE)


def stale_sums(project: Project, path: str) -> Iterator[Defect]:
    tolerance = project.options.thresholds.duration_tolerance
    for passage in timed_passages(project, path):
        is_budget = any(_OF_A_BUDGET.search(remark.text) for remark in passage)
        sums = [found for remark in passage for found in sums_in(remark) if found.has_unit]
        if wrong := next((found for found in sums if is_budget and not found.adds_up(tolerance)), None):
            yield _defect(wrong, f"{code(wrong.text)} makes {wrong.shown}, not {wrong.stated}. Which is meant?")
        elif sums and is_shell_script(project, path) and (facts := survey(project, path)):
            loops = {loop.place: loop for loop in facts.loops if _caps(loop)}
            below = [loop for place, loop in loops.items() if 0 < place.line - passage[-1].place.line <= 2]
            for loop in below or (list(loops.values()) if is_budget and len(loops) == 1 else ()):
                yield from _against_loop(passage, sums[0], loop, tolerance)


def _caps(loop: Loop) -> list[Limit]:
    return [node.limit for node in loop.nodes if node.limit and not node.limit.per_test]


def _products(remark: Remark) -> Iterator[tuple[int, float]]:
    for match in _PRODUCT.finditer(remark.text[:200]) if not ELSEWHERE.search(remark.text) else ():
        if each := DURATION.match(remark.text[match.end() :]):
            yield int(match[1]), seconds_of(each)


def _against_loop(passage: list[Remark], found: Sum, loop: Loop, tolerance: float) -> Iterator[Defect]:
    """One factor that is right shows that the product is about this loop."""
    caps = Counter(limit.seconds.data if limit.seconds else None for limit in _caps(loop))
    (cap, runs), products = caps.most_common(1)[0], [each for remark in passage for each in _products(remark)]
    if len(caps) > 1 or cap is None or loop.items is None or len(products) != 1:
        return
    count, seconds = products[0]
    if (count in (runs, len(loop.items))) != agrees(seconds, cap, tolerance):
        message = (
            f"The comment counts on {count} × {figure(seconds)} s, but the loop at {code(loop.place)} runs "
            f"{runs} × {figure(cap)} s = {figure(runs * cap)} s. Does the budget still hold?"
        )
        origins = (place for limit in _caps(loop)[:1] if limit.seconds for place in limit.seconds.origins)
        items = (place for item in loop.items for place in item.origins[:1])
        yield _defect(found, message, (*origins, *items, loop.place))


def _defect(found: Sum, message: str, blame: tuple[Place, ...] = ()) -> Defect:
    return Defect(
        place=found.remark.place,
        symbol="",
        subject="sum",
        severity=Severity.LOW,
        message=message,
        gist="the sum in a comment does not hold",
        blame=blame,
    )
