"""A timeout that cannot fire because the one over it comes first, or whose unit is mistaken."""

from collections import Counter
from collections.abc import Hashable, Iterator

from rules.checks.budgets.causes import one_for_each_cause
from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, duration, figure
from rules.facts.limits import holder, identity_of, label, line_at, lines_of, written_at
from rules.facts.view import Change, View
from rules.legacy.budgets.forest import forest_of, unread_doubts
from rules.legacy.budgets.inversions import Nesting, nestings_in
from rules.legacy.budgets.units import has_known_unit, timedelta_mistakes, unit_mistake
from rules.model.world.tree import Kind, Limit
from rules.repo.diff import Diff
from rules.repo.project import Project


def check(view: View) -> Iterator[Defect | Undecided]:
    forest, change = forest_of(view), view.change
    mistakes = _mistakes(view)
    known = set(_mistakes(View(change.base, view.focus), change.diff)) if change and mistakes else set()
    yield from (defect for key, defect in mistakes.items() if key not in known and _is_touched(defect, change))

    nestings = nestings_in(forest)
    yield from (_undecided(nesting) for nesting in nestings if nesting.ratio is None)
    yield from unread_doubts(view)
    mistaken = {defect.place for defect in mistakes.values()}
    inverted = [
        nesting
        for nesting in nestings
        if nesting.is_inverted and mistaken.isdisjoint((*lines_of(nesting.inner), *lines_of(nesting.outer)))
    ]
    if change and inverted:
        inverted = _new_or_worse(inverted, change)
    defects = [defect for nesting in inverted if _is_touched(defect := _defect(view.project, nesting), change)]
    causes = Counter(_cause(defect, change) for defect in defects)

    def shared(defect: Defect) -> Hashable:
        """One line that inverts several pairs, or else one outer limit that is too short for several."""
        return cause if causes[cause := _cause(defect, change)] > 1 else (defect.related[0], "outer")

    yield from one_for_each_cause(defects, shared, lambda other: (other.place, *other.related[:1]))


def _is_touched(defect: Defect, change: Change | None) -> bool:
    return change is None or change.diff.first_changed((defect.place, *defect.blame)) is not None


def _cause(defect: Defect, change: Change | None) -> Hashable:
    return (change and change.diff.first_changed((defect.place, *defect.blame))) or defect.place


def _undecided(nesting: Nesting) -> Undecided:
    path = written_at(nesting.inner).path if nesting.inner.seconds else None
    return Undecided(
        path=path, symbol=nesting.names[0], subject=nesting.names[1], reason="a limit cannot be worked out"
    )


def _mistakes(view: View, diff: Diff | None = None) -> dict[tuple[str, str], Defect]:
    project, found = view.project, {}
    limits = {spot.node.limit: spot.node for spot in forest_of(view).spots}
    mistakes = [
        (mistake, identity_of(node, limit)[0], lines_of(limit))
        for limit, node in limits.items()
        if limit and has_known_unit(node, limit) and (mistake := unit_mistake(project, limit))
    ]
    mistakes += [
        (each, "", (each.place,)) for path in view.harness_files(".py") for each in timedelta_mistakes(project, path)
    ]
    for mistake, symbol, lines in mistakes:
        found[diff.head_path(mistake.place.path) if diff else mistake.place.path, mistake.name + symbol] = Defect(
            place=mistake.place,
            symbol=symbol,
            subject=f"unit of {mistake.name}",
            message=f"{mistake.why} Convert it?",
            gist=f"{code(mistake.name)} is read in the wrong unit",
            related=(lines[-1].noted("where it is applied"),),
            blame=lines,
        )
    return found


def _new_or_worse(inverted: list[Nesting], change: Change) -> list[Nesting]:
    diff = change.diff
    files = {diff.base_path(limit.place.path) for nesting in inverted for limit in (nesting.inner, nesting.outer)}
    before: dict[Hashable, float] = {}
    for old in nestings_in(forest_of(View(change.base, diff.touched | files))):
        inner, outer = diff.moved(written_at(old.inner)), diff.moved(written_at(old.outer))
        for key in ((inner[0], outer[0], old.names), (inner, outer), _by_name(old)) if old.is_inverted else ():
            before[key] = max(before.get(key, 0), old.ratio or 0)

    def is_worse(nesting: Nesting) -> bool:
        inner, outer = written_at(nesting.inner), written_at(nesting.outer)
        keys = (inner.path, outer.path, nesting.names), ((inner.path, inner.line), (outer.path, outer.line))
        return (nesting.ratio or 0) > max(before.get(key, 0) for key in (*keys, _by_name(nesting)))

    return list(filter(is_worse, inverted))


def _by_name(nesting: Nesting) -> Hashable:
    """The inner limit, which stays the same when the job or step around it is moved or renamed."""
    return nesting.spot.node.name, nesting.spot.node.symbol, nesting.inner.name, label(nesting.spot.node)


def _defect(project: Project, nesting: Nesting) -> Defect:
    inner, outer, node = nesting.inner, nesting.outer, nesting.spot.node
    assert inner.seconds
    assert outer.seconds
    long, short, over = duration(inner.seconds.data), duration(outer.seconds.data), holder(nesting.holder)
    subject = f"each test of {holder(node)}" if inner.per_test and node.kind is not Kind.TEST else holder(node)
    stops = f"{'the same ' if nesting.ratio == 1 else ''}{short}"
    source = "by default" if outer.platform_default else f"({code(written_at(outer))})"
    harm = "a hang ends as a kill from outside that does not say what hung"
    if nesting.holder.kind is Kind.TEST:
        harm = "the test is cut short before what handles it can run"
    return Defect(
        place=written_at(inner).noted("the inner limit"),
        symbol=nesting.names[0],
        subject=nesting.names[1],
        message=f"{code(written_at(inner))} allows {subject} {long}, but {over} around it is stopped after {stops} "
        f"{source}. So the inner {code(inner.name)} cannot fire there, and {harm}. {_question(project, nesting)}",
        gist=f"a {long} timeout cannot fire inside a limit of {short}",
        evidence=f"inner: {_in_both_units(inner.seconds.data)}\nouter: {_in_both_units(outer.seconds.data)}",
        severity=Severity.LOW if nesting.ratio == 1 and node.kind is Kind.STEP else None,
        related=(written_at(outer).noted("the outer limit"), *_applied(inner, "inner"), *_applied(outer, "outer")),
        blame=(*lines_of(inner), *lines_of(outer), *_way(nesting)),
        magnitude=nesting.ratio or 0,
    )


def _in_both_units(seconds: float) -> str:
    return f"{figure(seconds)} s" + (f" = {figure(seconds / 60)} min" if seconds % 60 == 0 else "")


def _applied(limit: Limit, which: str) -> list[Place]:
    return [] if limit.place.overlaps(written_at(limit)) else [limit.place.noted(f"where the {which} limit is applied")]


def _way(nesting: Nesting) -> list[Place]:
    """The lines that put the one limit under the other, innermost first."""
    above = nesting.spot.above
    between = (*above[above.index(nesting.holder) :], nesting.spot.node)
    starts = (node for node in reversed(between) if node.kind is not Kind.SCRIPT)
    return [place for node in starts for place in (*node.reasons, node.place)]


def _question(project: Project, nesting: Nesting) -> str:
    outer = nesting.outer
    if outer.name == "--time" and line_at(project, written_at(outer)).partition(" #")[0].count(":") == 1:
        return "SLURM reads two fields as minutes and seconds: were hours meant?"
    return f"Lower it, or {'set' if outer.platform_default else 'raise'} the outer {code(outer.name)}?"


_WORKFLOW = """
    on: pull_request
    jobs:
      collectives:
        runs-on: [self-hosted, gpu]
        timeout-minutes: 30
        steps:
          - run: timeout {} mpirun -np 8 build/reduce_test
    """
_PATH = ".github/workflows/gpu.yml"

RULE = Rule(
    id="timeout-inversion",
    severity=Severity.MEDIUM,
    summary="A timeout is at least as long as the one over it, or its unit is mistaken.",
    explanation="""\
An inner timeout exists to say what hung, collect its logs and let the rest run. If it is at least as long as a limit
over it, the outer one always comes first, and all that is left is a cancelled job.

The rule compares each limit with the tightest one over it, across files: CI jobs and steps, SLURM allocations,
`timeout`, `mpirun --timeout`, pytest's and CTest's limits, subprocess timeouts, a function that `modal run` starts, and
the `timeout` that a launched script gives its process group. It also reports a figure whose name states one unit while
it is read in another, such as `timeout "$LIMIT_MINUTES"`, a `timeout-minutes` that is plainly seconds, and
`timedelta(300)`, which is days.

Leave the outer limit room for set-up and for the inner one to fire. A step whose limit equals its job's is low.""",
    stays_quiet="""\
A library's default that nobody set. A test's own timeout that overrides the runner's blanket one. Work that the outer
job does not wait for, such as `sbatch` without `--wait`. A limit that cannot be worked out. A step that only
downloads, and has the same limit as its job. A timeout inside a test that equals the runner's blanket one.""",
    flagged=Example(base={_PATH: _WORKFLOW.format("20m")}, files={_PATH: _WORKFLOW.format("45m")}, at=f"{_PATH}:7"),
    quiet=Example(base={_PATH: _WORKFLOW.format("20m")}, files={_PATH: _WORKFLOW.format("25m")}),
    check=check,
    compares=True,
    yields_to=("wall-clock-overrun", "stale-timeout-math"),
)
