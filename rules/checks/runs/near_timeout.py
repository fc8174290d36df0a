"""A touched job or test that used most of its time limit, or a job that the base's runs say will."""

from collections.abc import Iterator
from itertools import chain

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.options import CONFIG_PATH
from rules.core.place import Place
from rules.core.prose import code, counted, duration, rough_duration
from rules.facts.appearances import JobRun, RunEvidence, Status, touched_rows
from rules.facts.forecasts import Forecast, forecasts, lines_of_cases
from rules.facts.jobs import is_edited, lane_of, lines_run_by, seconds_of, symbol_of
from rules.facts.lanes import ci_lanes
from rules.facts.time_used import Use, fullest, use_by_job, use_by_test, use_of
from rules.facts.touched_tests import in_base
from rules.facts.view import Change, View

_MAX_SPREAD = 0.2
"""To either side, as a share of the expected time."""
_MAX_ROWS = 5


def check(view: View) -> Iterator[Defect | Undecided]:
    change = view.change
    if change and change.runs and change.runs.earlier:
        yield from filter(None, (_foreseen(change, each) for each in forecasts(change, change.effect(change).tests)))
    if change is None or change.runs is None or not change.runs.jobs:
        yield Undecided(reason="no finished CI run was seen")
        return
    yield from _slow_tests(change, change.runs)
    yield from _slow_jobs(change, change.runs)


def _threshold(change: Change, place: Place) -> float:
    return change.head.options.at(place.path).thresholds.near_timeout


def _slow_tests(change: Change, evidence: RunEvidence) -> Iterator[Defect | Undecided]:
    for test, row in touched_rows(change).items():
        use, threshold = use_by_test(change.head, test, evidence.jobs, row.appearances), _threshold(change, test.place)
        if use and use.share > threshold:
            old = in_base(test, change) if evidence.without_change else None
            before = use_by_test(change.base, old, evidence.without_change) if old else None
            if not (before and before.share > threshold):
                name = code(test.name)
                yield _defect(
                    name, f"{name} in {code(use.job.title)}", use, before, test.place, test.name, (test.extent,)
                )
        elif use and use.gap:
            yield Undecided(path=test.place.path, symbol=test.name, reason=use.gap.reason)
        elif not evidence.is_final or all(each.seconds is None for each in row.appearances):
            yield Undecided(path=test.place.path, symbol=test.name, reason="no run shows how long it took")


def _slow_jobs(change: Change, evidence: RunEvidence) -> Iterator[Defect | Undecided]:
    measured, unmeasured = set[str](), set[str]()
    for job in {job.title: job for job in evidence.jobs if seconds_of(job) is not None}.values():  # latest attempts
        if not (lane := lane_of(change.head, job)):
            continue
        use, threshold = use_by_job(change.head, job), _threshold(change, lane.place)
        (measured if job.green and not (use and use.gap) else unmeasured).add(symbol_of(lane))
        if not use or use.share <= threshold:
            continue
        ran = _touched_in(job, change)
        olds = chain(evidence.without_change, *evidence.others)
        before = fullest(use_by_job(change.base, old) for old in olds if old.title == job.title)
        if (ran or is_edited(lane, change)) and not (before and before.share > threshold):
            blame = (use.limit.place, *ran, *lines_run_by(lane))
            yield _defect(code(job.title), code(job.title), use, before, lane.place, symbol_of(lane), blame)
    for symbol in set(map(symbol_of, ci_lanes(change.head))) - (measured - unmeasured):
        yield Undecided(symbol=symbol, reason="no green run shows how much of its limit it took")


def _foreseen(change: Change, forecast: Forecast) -> Defect | None:
    """It has the identity of the measured finding, so that the run carries on its thread or resolves it."""
    job, lane, before, after = forecast.job, forecast.lane, forecast.before, forecast.after
    if not (forecast.shifts or change.diff.touched & (lane.declared_in | {lane.path, CONFIG_PATH})):
        return None
    old, new = use_of(change.base, job, before.usual), use_of(change.head, job, after.usual)
    if not (old and new and old.share and new.share) or after.high - after.low > 2 * _MAX_SPREAD * after.usual:
        return None
    noise, threshold = (before.high - before.low) / old.allowed / 2, _threshold(change, lane.place)
    crosses = any(old.share <= line < new.share for line in (threshold, 1))
    if not crosses or after.low <= threshold * new.allowed or new.share - old.share <= noise:
        return None
    name, limit, cases = code(job.title), new.limit, sum(shift.cases for shift in forecast.shifts)
    steps = [
        f"{name} takes {before} of its {rough_duration(old.allowed)} in {counted(forecast.runs, 'run')} of the base."
    ]
    if forecast.shifts:
        each = f" of about {rough_duration(forecast.added.usual / cases)}" if cases * forecast.added.usual > 0 else ""
        moved = counted(cases, "more case") if cases > 0 else counted(-cases, "case fewer", "cases fewer")
        steps.append(f"With {moved + each if each else 'the tests of this change'}, that makes {after}.")
    source = "the platform" if limit.platform_default else f"{code(limit.name)} at {code(limit.place)}"
    outcome = "it will likely time out" if new.share > 1 else "a slower runner will time out"
    steps.append(f"That is {new.share:.0%} of the {rough_duration(new.allowed)} that {source} allows, so {outcome}.")
    rows = [
        f"{s.test.id}: {s.cases:+} × {rough_duration(s.seconds.usual / s.cases)}" for s in forecast.shifts if s.cases
    ]
    causes = (place for shift in forecast.shifts[:_MAX_ROWS] for place in lines_of_cases(change.head, shift.test))
    return Defect(
        place=lane.place,
        symbol=symbol_of(lane),
        subject="duration",
        message=f"{' '.join(steps)} Raise the limit, or trim the work?",
        gist=f"{name} is expected to use {new.share:.0%} of its time limit",
        evidence="\n".join(rows[:_MAX_ROWS]) if len(rows) > 1 else None,
        related=() if limit.platform_default else (limit.place.noted("the limit"),),
        blame=(limit.place, *causes, *lines_run_by(lane)),
        magnitude=new.share,
        links=((f"{job.title} on the base", job.url),) if job.url else (),
    )


def _touched_in(job: JobRun, change: Change) -> list[Place]:
    """The lines of the touched tests that may have run in it."""
    seen = ((test, each) for test, row in touched_rows(change).items() for each in row.appearances)
    return [
        test.extent for test, each in seen if each.job == job.title and (each.status is Status.RAN or each.may_have_run)
    ]


def _defect(
    name: str, subject: str, use: Use, before: Use | None, place: Place, symbol: str, blame: tuple[Place, ...]
) -> Defect:
    limit = use.limit
    source = "the platform" if limit.platform_default else f"{code(limit.name)} at {code(limit.place)}"
    earlier = (
        f" Without this change it took {_time(before.seconds)} of {_time(before.allowed)}."
        if before and before.share
        else ""
    )
    return Defect(
        place=place,
        symbol=symbol,
        subject="duration",
        message=f"{subject} took {_time(use.seconds)}, {use.share:.0%} of the {_time(use.allowed)} that {source} "
        f"allows, so a slower runner will time out.{earlier} Raise the limit, or trim the work?",
        gist=f"{name} uses {use.share:.0%} of its time limit",
        related=() if limit.platform_default else (limit.place.noted("the limit"),),
        blame=blame,
        kind="" if name == subject else "slow test",
        magnitude=use.share,
        links=((use.job.title, use.job.url),) if use.job.url else (),
    )


def _time(seconds: float) -> str:
    return duration(round(seconds, 1))


_TEST = """
import pytest


@pytest.mark.timeout(600)
def test_all_sizes():
    assert sweep(max_bytes=2**33).wrong == 0
"""
_LOG = """
tests/test_sweep.py::test_all_sizes PASSED
==== slowest durations ====
{0}s call     tests/test_sweep.py::test_all_sizes
==== 1 passed in {0}s ====
"""

RULE = Rule(
    id="near-timeout",
    severity=Severity.MEDIUM,
    summary="A job or test that the change touches used over 80% of its time limit in CI, or is about to.",
    explanation=(
        "Compares what the finished CI runs took with a job's `timeout-minutes`, pytest-timeout's limit, or CTest's "
        "`TIMEOUT`. A job is touched if the change edits it, a script that it runs, or a test that ran in it. With so "
        "little room, a slower runner or a cold cache fails somebody else's pull request.\n\n"
        "Until a job has run, its time is [foreseen](../ci-runs.md#real-durations) from the base's runs and the cases "
        "that the change adds or takes away. It is reported if that takes it past 80% of its limit, or past the limit."
        "\n\n"
        "Raise the limit, or trim or split the work. `thresholds.near_timeout` sets the share."
    ),
    stays_quiet=(
        "It was as near to its limit without the change: in the base's runs, or else in the workflow's "
        "latest green run on another branch. The limit or the duration is unknown; pytest shows durations only in "
        "JUnit reports and with `--durations`. The job failed. A foreseen time is uncertain by over 20%, its lower "
        "end is under the threshold, or the change adds less than the base's runs vary by."
    ),
    flagged=Example(
        files={"tests/test_sweep.py": _TEST}, logs={"gpu": _LOG.format(571.25)}, at="tests/test_sweep.py:5"
    ),
    quiet=Example(files={"tests/test_sweep.py": _TEST}, logs={"gpu": _LOG.format(212.25)}),
    hidden=Example(files={}, logs={"gpu": "tests/test_sweep.py::test_all_sizes PASSED\n==== 1 passed in 571s ====\n"}),
    check=check,
    compares=True,
)
