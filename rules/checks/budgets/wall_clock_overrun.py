"""The caps that run one after another add up to more than the limit over them."""

from collections import Counter
from collections.abc import Iterator

from rules.checks.budgets.causes import one_for_each_cause
from rules.checks.budgets.overruns import Earlier, is_tight
from rules.checks.budgets.sums import arithmetic, runs_by_cap, timeline
from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.marks import Gap
from rules.core.options import Thresholds
from rules.core.place import Place
from rules.core.prose import code, counted, duration, figure, listed
from rules.core.values import HOLE, merged
from rules.facts.allowances import Allowance, Term, allowances_in, doubts_of_model
from rules.facts.limits import holder, lines_of, variable_at, written_at
from rules.facts.losses import written_last
from rules.facts.timed_runs import timed_runs, unplayed_in
from rules.facts.view import Change, View

_MAX_PLACES = 12
_LOOP_HEAD = 8
_NOTICEABLE = 0.02
"""An overrun that the base has too must grow by this share of the limit: one more short pause is no news."""


def check(view: View) -> Iterator[Defect | Undecided]:
    """It compares with the base itself, since a finding shows both sums, and a hang guard is known by the old one."""
    change, allowances = view.change, allowances_in(view)
    thresholds = {each: view.project.options.at(each.limit.place.path).thresholds for each in allowances}
    yield from _doubts(view, allowances)
    tight = [each for each in allowances if is_tight(each, thresholds[each]) and not _is_meant_to_time_out(each)]
    if change is None:
        defects = [_defect(view, each, None) for each in tight if each.share <= thresholds[each].hang_guard_factor]
        yield from one_for_each_cause(defects, lambda defect: defect.blame[0], lambda other: [other.place])
        return
    earlier, defects = Earlier(change, tight), []
    for now in tight:
        before = earlier.form_of(now)
        if before and len(before.budget.unknown) > len(now.budget.unknown):
            yield _undecided(now, "the sum may have grown only because more of it can be read")
        elif _is_worse(now, before, thresholds[now], change):
            defects.append(_defect(view, now, before))
        elif before and now.share > before.share:
            yield _undecided(now, "the sum is still past the limit")

    def cause(defect: Defect) -> Place:
        return change.diff.first_changed((defect.place, *defect.blame)) or defect.blame[0]

    yield from one_for_each_cause(defects, cause, lambda other: [other.place])


def _is_meant_to_time_out(allowance: Allowance) -> bool:
    """One sleep, with no work beside it, is how a step gets itself cancelled."""
    terms = allowance.budget.terms
    return len(terms) == 1 and bool(terms[0].node.pause) and terms[0].count == 1 and not allowance.budget.uncapped


def _doubts(view: View, allowances: list[Allowance]) -> Iterator[Undecided]:
    yield from unplayed_in(view, timed_runs(view))
    for each in allowances:
        # Under a limit that nobody chose, a part that cannot be read is worth naming only beside known caps.
        if each.gaps and (each.budget.terms or each.budget.unknown or _is_chosen(each)):
            yield _undecided(each, each.gaps[0].reason, each.gaps)


def _is_chosen(allowance: Allowance) -> bool:
    """A cap on one unknown program is not taken for a limit over other caps."""
    limit, inner = allowance.limit, allowance.node.children
    is_plain_cap = len(inner) == 1 and HOLE in inner[0].name
    return not limit.platform_default and (not limit.seconds or (bool(inner) and not is_plain_cap))


def _undecided(allowance: Allowance, reason: str, gaps: tuple[Gap, ...] = ()) -> Undecided:
    (symbol, subject), limit = allowance.names, allowance.limit
    path = written_at(limit).path if limit.seconds else None
    return Undecided(path=path, symbol=symbol, subject=subject, reason=reason, gaps=gaps, places=lines_of(limit))


def _is_worse(now: Allowance, before: Allowance | None, thresholds: Thresholds, change: Change) -> bool:
    if before is None or before.limit.seconds is None:
        caps = [place for term in now.budget.terms for place in _lines_behind(term)]
        # Old hang guards stay hang guards in a new job.
        is_budget = now.share <= thresholds.hang_guard_factor
        return change.diff.first_changed([*caps, *lines_of(now.limit)] if is_budget else caps) is not None
    if before.share > thresholds.hang_guard_factor or (before.share > 1 and now.limit.platform_default):
        return False
    if not before.budget.terms and now.share > 2 * thresholds.hang_guard_factor:
        return False  # hang guards for commands that had none
    if not is_tight(before, thresholds):
        return now.share > before.share or (now.build is not None and before.build is None and now.share <= 1)
    grown = (now.budget.seconds - now.allowed) - (before.budget.seconds - before.allowed)
    return before.share <= 1 < now.share or (now.share > before.share and grown >= _NOTICEABLE * now.allowed)


def _lines_behind(term: Term) -> tuple[Place, ...]:
    return (*term.cap.origins[:1], *term.reasons, *term.cap.origins[1:], term.node.place)


def _likeliest_first(terms: list[Term], before: Allowance | None) -> Iterator[Place]:
    """Cap by cap: its figure if that is new, then what few runs share, such as a list's entry, then what all pass."""
    old = runs_by_cap(before.budget) if before else {}
    sharers = Counter(place for term in terms for place in set(_lines_behind(term)))
    alike: dict[float, list[Term]] = {}
    for term in terms:
        alike.setdefault(term.cap.data, []).append(term)
    for cap, group in alike.items():
        yield from (term.cap.origins[0] for term in group if cap not in old)
        yield from sorted((place for term in group for place in _lines_behind(term)), key=sharers.__getitem__)


def _last_resort(view: View, now: Allowance, places: list[Place]) -> list[Place]:
    diff = view.change.diff if view.change else None
    found = diff and not diff.first_changed(places) and diff.first_changed(_files_behind(view, now, places))
    return [found] if found else []


def _files_behind(view: View, now: Allowance, places: list[Place]) -> Iterator[Place]:
    """The lines above these, then all that the run read: a bound or a filter can steer a loop and leave no value."""
    yield from (Place(place.path, max(1, place.line - _LOOP_HEAD), place.line) for place in places[:_MAX_PLACES])
    for path in dict.fromkeys((*(place.path for place in places), *sorted(now.run.played.files))):
        if view.concerns([path]) and (lines := view.project.lines(path, needed=False)):
            yield Place(path, 1, len(lines))


def _by_growth(now: Allowance, before: Allowance | None) -> list[Term]:
    """The terms whose cap is spent more often than before, or else all. First those that add the most."""
    runs, then = runs_by_cap(now.budget), runs_by_cap(before.budget) if before else {}
    growth = {cap: cap * (count - then.get(cap, 0)) for cap, count in runs.items()}
    grown = [term for term in now.budget.terms if growth[term.cap.data] > 0]
    return sorted(grown or now.budget.terms, key=lambda term: (-growth[term.cap.data], -term.seconds))


def _defect(view: View, now: Allowance, before: Allowance | None) -> Defect:
    terms, limit = _by_growth(now, before), now.limit
    symbol, subject = (before or now).names  # a later push may rename the job, the step or the test
    build = now.build if now.share <= 1 else None
    lost = written_last(now)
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
    blame = dict.fromkeys((*_likeliest_first(terms, before), *lines_of(limit)))
    rows = {"before": before.budget, "after": now.budget} if before else {"worst case": now.budget}
    evidence = arithmetic(rows)
    if before and before.allowed != now.allowed:
        was = f"{figure(before.allowed)} s" if before.limit.seconds else "not known"
        evidence += f"\nlimit:  {figure(now.allowed)} s, was {was}"
    return Defect(
        place=written_at(limit).noted("the limit"),
        symbol=symbol,
        subject=subject,
        message=" ".join((_opening(view, now, before), _consequence(now, lost), _question(now))),
        gist=f"caps of {duration(now.budget.seconds)} "
        + (
            f"leave the build little of the {duration(now.allowed)} limit"
            if build
            else f"overrun the {duration(now.allowed)} limit"
        ),
        evidence=evidence,
        related=merged(related),
        blame=(*blame, *([build.place] if build else []), *_last_resort(view, now, list(blame))),
        magnitude=now.share,
        chart=timeline(now.budget, now.allowed),
        rests_on=doubts_of_model(now, terms),
    )


def _opening(view: View, now: Allowance, before: Allowance | None) -> str:
    total, limit = duration(now.budget.seconds), now.limit
    total = f"{figure(now.budget.seconds)} s" if total == duration(now.allowed) else total
    source = code(written_at(limit))
    allows = f"that {source} gets by default" if limit.platform_default else f"that {source} allows"
    extent = "past" if now.share > 1 else f"{int(now.share * 100)}% of"
    ending = f"{'at least ' if now.budget.unknown else ''}{total}, {extent} the {duration(now.allowed)} {allows}."
    causes = _causes(view, now, before) if before else []
    if not causes:
        return f"The caps that {holder(now.node)} runs one after another add up to {ending}"
    already = " It was past it before, by less." if before and before.share > 1 else ""
    return f"With {listed(causes, most=2)}, the worst case of {holder(now.node)} is {ending}{already}"


def _causes(view: View, now: Allowance, before: Allowance) -> list[str]:
    runs, then = runs_by_cap(now.budget), runs_by_cap(before.budget)
    causes = {}
    for term in _by_growth(now, before):
        cap = term.cap.data
        if (added := runs[cap] - then[cap]) <= 0 or cap in causes:
            continue
        alike = {variable_at(view.project, each.cap.origins[0]) for each in now.budget.terms if each.cap.data == cap}
        variable = alike.pop() if len(alike) == 1 else None
        name = code(variable) if variable and variable.isupper() else f"the {duration(cap)} cap"
        if then[cap]:
            causes[cap] = f"{counted(added, 'more run')} under {name}"
        else:
            causes[cap] = name if added == 1 else f"{added} runs under {name}"
    lowered = ["the lower limit"] if before.limit.seconds and now.allowed < before.allowed else []
    return [*lowered, *causes.values()]


def _consequence(now: Allowance, lost: tuple[str, Place] | None) -> str:
    loses = f"lose {code(lost[0])}, which {code(lost[1])} writes only at the end" if lost else ""
    if now.share <= 1 and now.build:
        left = duration(now.allowed - now.budget.seconds)
        leaves = f"That leaves {left} for the build at {code(now.build.place)}, which has no cap"
        return f"{leaves}; a kill would {loses}." if lost else f"{leaves}."
    killed = "A slow run is killed from outside before its last caps can fire"
    return f"{killed}, and would {loses}." if lost else f"{killed}, and the rest gives no result."


def _question(now: Allowance) -> str:
    if now.limit.name == "runs-on":
        return "GitHub's own runners allow no more. Split the job, or trim the caps?"
    return f"{'Set' if now.limit.platform_default else 'Raise'} {code(now.limit.name)}, or trim the caps?"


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
    explanation="""
Each command, step or test has a cap so that a hang costs one result. That holds only while the caps fit under the limit
over them. Past it, a slow run is killed as a whole: no cap names the test that hung, the remaining tests give no
result, and a report that is written at the end is lost.

The rule plays each lane with every launch running to its cap, and
[adds up the time](../ci-systems.md#how-time-adds-up). It reports a change that takes the sum past the limit or further
past it. Where a compile with no cap shares the limit, it reports from 80% (`thresholds.compile_share`).

Raise the limit, trim the caps, or split the work over several jobs. `skipjack budget` draws every lane's sum.
""",
    stays_quiet="""
Where the caps guard against hangs and are no budget: their sum was already over twice the limit
(`thresholds.hang_guard_factor`), or twenty equal ones stand under a platform's default. A cap or a count that cannot be
worked out adds nothing to the sum. One cap that is too long by itself is left to `timeout-inversion`, and an overrun
that a stale count causes to `stale-timeout-math`.
""",
    flagged=Example(
        base=_BASE,
        files={"ci/collectives.sh": _SCRIPT.format("reduce gather scatter broadcast")},
        at="ci/collectives.sh:2",
    ),
    quiet=Example(base=_BASE, files={"ci/collectives.sh": _SCRIPT.format("reduce gather scatter")}),
    hidden=Example(files={"ci/collectives.sh": _SCRIPT.format("$(build/list_ops)")}),
    check=check,
    compares=True,
    yields_to=("stale-timeout-math",),
)
