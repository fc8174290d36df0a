"""The caps that run one after another add up to more than the limit over them."""

import posixpath
import re
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.options import Thresholds
from rules.core.place import Place
from rules.core.prose import code, counted, duration, figure, listed
from rules.core.values import merged
from rules.facts.view import Change, View
from rules.legacy.budgets.causes import one_for_each_cause
from rules.legacy.budgets.forest import forest_of, unread_doubts
from rules.legacy.budgets.limits import first_changed, holder, lines_of, variable_at, written_at
from rules.legacy.budgets.losses import written_last
from rules.legacy.budgets.overruns import Earlier, Scope, scopes_in
from rules.legacy.budgets.sums import arithmetic, runs_by_cap, timeline
from rules.model.world.budget import Term
from rules.repo.diff import Diff
from rules.repo.project import Project

_MAX_PLACES = 12
_LOOP_HEAD = 8
_NOTICEABLE = 0.02
"""An overrun that the base has too must grow by this share of the limit: one more short pause is no news."""


def check(view: View) -> Iterator[Defect | Undecided]:
    project, thresholds = view.project, view.project.options.thresholds
    scopes = scopes_in(forest_of(view))
    tight = [scope for scope in scopes if scope.is_tight(thresholds)]
    yield from (_undecided(scope, None) for scope in scopes if scope.limit.seconds is None)
    yield from unread_doubts(view)
    if view.change is None:
        yield from (_undecided(scope) for scope in scopes if scope.budget.unknown and scope not in tight)
        budgets = (scope for scope in tight if scope.share <= thresholds.hang_guard_factor)
        yield from _one_for_each_cause([_defect(project, scope, None, None) for scope in budgets], None)
        return
    diff = view.change.diff
    doubtful = [scope for scope in scopes if scope.doubts and scope not in tight and _is_newly_doubtful(scope, diff)]
    yield from map(_undecided, doubtful)
    earlier, defects = _earlier(view.change, tight), []
    for scope in tight:
        before = earlier.form_of(scope)
        if before and len(before.budget.unknown) > len(scope.budget.unknown):
            yield _undecided(scope)  # the sum may have grown only because more of it can be read
        elif _is_worse(scope, before, thresholds, diff):
            defects.append(_defect(project, scope, before, diff))
        elif before and scope.doubts > before.doubts:
            yield _undecided(scope)
    yield from _one_for_each_cause(defects, diff)


def _undecided(scope: Scope, path: str | None = "") -> Undecided:
    symbol, subject = scope.names
    path = written_at(scope.limit).path if path == "" else path
    return Undecided(path=path, symbol=symbol, subject=subject, reason="a cap or the limit cannot be worked out")


def _is_newly_doubtful(scope: Scope, diff: Diff) -> bool:
    opaque = (node.place for node in scope.budget.uncapped if node.opaque)
    return bool(scope.budget.unknown) or any(map(diff.touches, opaque))


def _earlier(change: Change, tight: list[Scope]) -> Earlier:
    if not tight:
        return Earlier([], change.diff)
    limits = {change.diff.base_path(scope.limit.place.path) for scope in tight}
    return Earlier(scopes_in(forest_of(View(change.base, change.diff.touched | limits))), change.diff)


def _is_worse(scope: Scope, before: Scope | None, thresholds: Thresholds, diff: Diff) -> bool:
    if before is None or before.limit.seconds is None:
        caps = [place for term in scope.budget.terms for place in _lines_behind(term)]
        # Old hang guards stay hang guards in a new job.
        is_budget = scope.share <= thresholds.hang_guard_factor
        return first_changed(diff, [*caps, *lines_of(scope.limit)] if is_budget else caps) is not None
    if before.share > thresholds.hang_guard_factor or (before.share > 1 and scope.limit.platform_default):
        return False
    if not before.budget.terms and scope.share > 2 * thresholds.hang_guard_factor:
        return False  # hang guards for commands that had none
    if not before.is_tight(thresholds):
        return scope.share > before.share or (scope.build is not None and before.build is None and scope.share <= 1)
    grown = (scope.budget.seconds - scope.allowed) - (before.budget.seconds - before.allowed)
    return before.share <= 1 < scope.share or (scope.share > before.share and grown >= _NOTICEABLE * scope.allowed)


def _one_for_each_cause(defects: list[Defect], diff: Diff | None) -> Iterator[Defect | Undecided]:
    """One list that overruns several jobs is one finding, which names the other limits."""

    def cause(defect: Defect) -> Place:
        return (diff and first_changed(diff, (defect.place, *defect.blame))) or defect.blame[0]

    return one_for_each_cause(defects, cause, lambda other: [other.place])


def _lines_behind(term: Term) -> tuple[Place, ...]:
    return (*term.cap.origins[:1], *term.reasons, *term.cap.origins[1:], term.node.place)


def _mentioned(project: Project, places: list[Place], diff: Diff) -> Iterator[Place]:
    """What these lines name, then the lines above them: a bound or a list can steer a loop and leave no value."""
    if first_changed(diff, places):
        return
    for place in places[:_MAX_PLACES]:
        lines = project.lines(place.path, needed=False)
        words = set(re.findall(r"[\w.-]+", " ".join(lines[place.line - 1 : place.end_line])))
        settings = (Place.at(place.path, line) for line in range(1, len(lines) + 1) if place.path in diff.touched)
        yield from (each for each in settings if diff.touches(each) and variable_at(project, each) in words)
        lists = (path for path in sorted(diff.touched) if posixpath.basename(path) in words and path in project)
        yield from (Place(path, 1, len(project.lines(path, needed=False))) for path in lists)
    yield from (Place(place.path, max(1, place.line - _LOOP_HEAD), place.line) for place in places[:_MAX_PLACES])


def _by_growth(scope: Scope, before: Scope | None) -> list[Term]:
    """The terms, first those whose cap accounts for most of what the change added."""
    now, then = runs_by_cap(scope.budget), runs_by_cap(before.budget) if before else {}
    growth = {cap: cap * (count - then.get(cap, 0)) for cap, count in now.items()}
    return sorted(scope.budget.terms, key=lambda term: (-growth[term.cap.data], -term.seconds))


def _defect(project: Project, scope: Scope, before: Scope | None, diff: Diff | None) -> Defect:
    terms, limit = _by_growth(scope, before), scope.limit
    symbol, subject = (before or scope).names  # a later push may rename the job, the step or the test
    build = scope.build if scope.share <= 1 else None
    lost = written_last(project, scope.spot, scope.budget)
    caps = dict.fromkeys(term.cap.origins[0].noted(f"a cap of {duration(term.cap.data)}") for term in terms)
    related = [
        *list(caps)[:3],
        *([] if limit.place.overlaps(written_at(limit)) else [limit.place.noted("where the limit is applied")]),
        *([build.place.noted("the build, which has no cap")] if build else []),
        *(place.noted("makes it run") for term in terms[:1] for place in term.reasons[:2]),
        *([lost[1].noted("runs only at the end")] if lost else []),
        *list(caps)[3:],
    ]
    # A stale count that the caps are derived from lies among these, and then owns the finding.
    blame = dict.fromkeys((*(place for term in terms for place in _lines_behind(term)), *lines_of(limit)))
    rows = {"before": before.budget, "after": scope.budget} if before else {"worst case": scope.budget}
    evidence = arithmetic(rows)
    if before and before.allowed != scope.allowed:
        was = f"{figure(before.allowed)} s" if before.limit.seconds else "not known"
        evidence += f"\nlimit:  {figure(scope.allowed)} s, was {was}"
    return Defect(
        place=written_at(limit).noted("the limit"),
        symbol=symbol,
        subject=subject,
        message=" ".join((_opening(project, scope, before, diff), _consequence(scope, lost), _question(scope))),
        gist=f"caps of {duration(scope.budget.seconds)} "
        + (
            f"leave the build little of the {duration(scope.allowed)} limit"
            if build
            else f"overrun the {duration(scope.allowed)} limit"
        ),
        evidence=evidence,
        related=merged(related),
        blame=(*blame, *([build.place] if build else []), *(_mentioned(project, list(blame), diff) if diff else ())),
        magnitude=scope.share,
        chart=timeline(scope.budget, scope.allowed),
    )


def _opening(project: Project, scope: Scope, before: Scope | None, diff: Diff | None) -> str:
    total, limit = duration(scope.budget.seconds), scope.limit
    total = f"{figure(scope.budget.seconds)} s" if total == duration(scope.allowed) else total
    source = code(written_at(limit))
    allows = f"that {source} gets by default" if limit.platform_default else f"that {source} allows"
    extent = "past" if scope.share > 1 else f"{int(scope.share * 100)}% of"
    ending = f"{'at least ' if scope.budget.unknown else ''}{total}, {extent} the {duration(scope.allowed)} {allows}."
    causes = _causes(project, scope, before, diff) if before and diff else []
    if not causes:
        return f"The caps that {holder(scope.spot.node)} runs one after another add up to {ending}"
    already = " It was past it before, by less." if before and before.share > 1 else ""
    return f"With {listed(causes, most=2)}, the worst case of {holder(scope.spot.node)} is {ending}{already}"


def _causes(project: Project, scope: Scope, before: Scope, diff: Diff) -> list[str]:
    now, then = runs_by_cap(scope.budget), runs_by_cap(before.budget)
    causes = {}
    for term in _by_growth(scope, before):
        cap = term.cap.data
        if (added := now[cap] - then[cap]) <= 0 or cap in causes:
            continue
        alike = {variable_at(project, each.cap.origins[0]) for each in scope.budget.terms if each.cap.data == cap}
        variable = alike.pop() if len(alike) == 1 else None
        name = code(variable) if variable and variable.isupper() else f"the {duration(cap)} cap"
        if then[cap]:
            causes[cap] = f"{counted(added, 'more run')} under {name}"
        else:
            causes[cap] = name if added == 1 else f"{added} runs under {name}"
    lowered = ["the lower limit"] if before.limit.seconds and scope.allowed < before.allowed else []
    return [*lowered, *causes.values()]


def _consequence(scope: Scope, lost: tuple[str, Place] | None) -> str:
    loses = f"lose {code(lost[0])}, which {code(lost[1])} writes only at the end" if lost else ""
    if scope.share <= 1 and scope.build:
        left = duration(scope.allowed - scope.budget.seconds)
        leaves = f"That leaves {left} for the build at {code(scope.build.place)}, which has no cap"
        return f"{leaves}; a kill would {loses}." if lost else f"{leaves}."
    killed = "A slow run is killed from outside before its last caps can fire"
    return f"{killed}, and would {loses}." if lost else f"{killed}, and the rest gives no result."


def _question(scope: Scope) -> str:
    return f"{'Set' if scope.limit.platform_default else 'Raise'} {code(scope.limit.name)}, or trim the caps?"


_WORKFLOW = """
    on: pull_request
    jobs:
      collectives:
        runs-on: [self-hosted, gpu]
        timeout-minutes: 30
        steps:
          - run: bash ci/collectives.sh
    """
_SCRIPT = """
    set -e
    OPS=({})
    for op in "${{OPS[@]}}"; do
      timeout 500 mpirun -np 8 "build/${{op}}_perf"
    done
    """
_BASE = {".github/workflows/gpu.yml": _WORKFLOW, "ci/collectives.sh": _SCRIPT.format("reduce gather")}

RULE = Rule(
    id="wall-clock-overrun",
    severity=Severity.MEDIUM,
    summary="Caps that run one after another add up to more than the job's limit.",
    explanation="""\
Each command, step or test has a cap so that a hang costs one result. That holds only while the caps fit under the
limit over them. Past it, a slow run is killed as a whole: no cap names the test that hung, the remaining tests give
no result, and a report that is written at the end is lost.

The rule adds up the caps along the longest path, through loops, list entries, retries and test cases. It reports a
change that takes the sum past the limit or further past it, by raising the sum or by lowering the limit. Where a
compile with no cap shares the limit, it reports from 80% (`compile_share`).

Raise the limit, trim the caps, or split the work over several jobs. `skipjack budget` draws every lane's sum.""",
    stays_quiet="""\
Parallel work and branches that exclude each other count as their longest. A blanket timeout for each test is not
multiplied by the number of tests. Time in SLURM's queue counts against the CI job, not the allocation. A checkout or a
`pip install` is no compile, and a sum of nothing but downloads is not reported.

Caps whose sum was already over twice the limit (`hang_guard_factor`) are hang guards and not a budget; `scan` leaves
those out too. So are twenty equal caps under a platform's default limit, and caps far past the limit on commands that
had none. One cap that is too long by itself is left to `timeout-inversion`, and an overrun that a stale count
causes to `stale-timeout-math`. A cap or a count that cannot be worked out adds nothing to the sum.""",
    flagged=Example(
        base=_BASE,
        files={"ci/collectives.sh": _SCRIPT.format("reduce gather scatter broadcast")},
        at="ci/collectives.sh:2",
    ),
    quiet=Example(base=_BASE, files={"ci/collectives.sh": _SCRIPT.format("reduce gather scatter")}),
    check=check,
    compares=True,
    yields_to=("stale-timeout-math",),
)
