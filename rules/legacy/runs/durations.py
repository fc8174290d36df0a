"""Compares what jobs and tests took with their limits, for `near-timeout`."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.prose import code, duration
from rules.core.values import Value
from rules.facts.lanes import Lane, ci_lanes
from rules.facts.view import Change
from rules.legacy.launch.trees import root_of
from rules.legacy.runs.jobs import is_edited, lane_of, selections
from rules.legacy.runs.matching import appearances, touched_rows
from rules.legacy.runs.touched import Touched, ctest_limit
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.runners import selection_for
from rules.model.native.cmake.reader import build_around
from rules.model.world.tree import Limit
from rules.repo.project import Project
from rules.syntax.runs.evidence import CTEST_SCOPE, Appearance, JobRun, RunEvidence, Status


class _Use(Struct, frozen=True):
    seconds: float
    allowed: float
    limit: Limit
    job: str
    url: str

    @property
    def share(self) -> float:
        return self.seconds / self.allowed


def _use(seconds: float | None, limit: Limit | None, job: str, url: str) -> _Use | None:
    if seconds is None or limit is None or limit.seconds is None or limit.seconds.data <= 0:
        return None
    return _Use(seconds, limit.seconds.data, limit, job, url)


def _worst(uses: Sequence[_Use | None]) -> _Use | None:
    return max((use for use in uses if use), key=lambda use: use.share, default=None)


def slow_tests(change: Change, evidence: RunEvidence) -> Iterator[Defect | Undecided]:
    threshold = change.head.options.thresholds.near_timeout
    for test, row in touched_rows(change).items():
        use = _test_use(change.head, test, row.appearances, evidence.jobs)
        if use and use.share > threshold:
            before = _test_use_before(change, test, evidence.earlier)
            if not (before and before.share > threshold):
                name = code(test.name)
                yield _defect(name, f"{name} in {code(use.job)}", use, before, test.place, test.name, (test.extent,))
        elif not evidence.is_final or all(each.seconds is None for each in row.appearances):
            yield Undecided(path=test.place.path, symbol=test.name, reason="no run shows how long it took")


def _test_use(project: Project, test: Touched, seen: Sequence[Appearance], jobs: Sequence[JobRun]) -> _Use | None:
    by_title = {job.title: job for job in jobs}
    timed = [each for each in seen if each.green and each.seconds]
    return _worst([_use(a.seconds, _limit_in(project, test, by_title[a.job]), a.job, a.url) for a in timed])


def _limit_in(project: Project, test: Touched, job: JobRun) -> Limit | None:
    if test.python is None or any(mark.name == "timeout" for mark in test.python.marks):
        return test.limit
    if lane := lane_of(project, job):
        limits = [each.timeout for _, each in selections(lane) if each.of_test(test.python).selected is not False]
        seconds = {limit.seconds.data if limit and limit.seconds else None for limit in limits}
        return limits[0] if len(seconds) == 1 else None
    # The job's own command line is unknown, so the configuration file's limit is all there is.
    selection = selection_for(project, [Value("pytest"), Value(test.place.path)], {}, "", test.place)
    return selection.timeout if selection and not job.workflow else None


def _test_use_before(change: Change, test: Touched, earlier: Sequence[JobRun]) -> _Use | None:
    if not earlier:
        return None
    base, path = change.base, change.diff.base_path(test.place.path)
    if test.python:
        olds = [
            Touched(old.symbol, old.place, old.place, python=old, limit=old.timeout)
            for old in tests_in(base, path)
            if old.symbol == test.name
        ]
    else:
        build = build_around(base, path) if test.key and test.key.scope == CTEST_SCOPE else None
        olds = [
            Touched(old.name, old.place, old.place, test.key, limit=ctest_limit(old))
            for old in (build.tests if build else ())
            if old.name == test.name
        ]
    return _worst([_test_use(base, old, seen, earlier) for old, seen in appearances(base, olds, earlier).items()])


def slow_jobs(change: Change, evidence: RunEvidence) -> Iterator[Defect | Undecided]:
    threshold = change.head.options.thresholds.near_timeout
    measured: set[str] = set()
    failed: set[str] = set()
    for job in {job.title: job for job in evidence.jobs if job.seconds is not None}.values():  # the latest attempts
        if not (lane := lane_of(change.head, job)):
            continue
        (measured if job.green else failed).add(_symbol(lane))
        use = _job_use(change.head, job)
        if not use or use.share <= threshold:
            continue
        ran = [
            test.extent
            for test, row in touched_rows(change).items()
            if any(
                each.job == job.title and (each.status is Status.RAN or each.may_have_run) for each in row.appearances
            )
        ]
        before = _worst([_job_use(change.base, old) for old in evidence.earlier if old.title == job.title])
        if (ran or is_edited(lane, change)) and not (before and before.share > threshold):
            steps = (node.place for node, _ in root_of(lane).walk())
            blame = tuple(dict.fromkeys((use.limit.place, *ran, *steps)))
            yield _defect(code(job.title), code(job.title), use, before, lane.place, _symbol(lane), blame)
    for symbol in {_symbol(lane) for lane in ci_lanes(change.head)} - (measured - failed):
        yield Undecided(symbol=symbol, reason="no green run shows how long it took")


def _symbol(lane: Lane) -> str:
    return f"{lane.path}: {lane.job}"


def _job_use(project: Project, job: JobRun) -> _Use | None:
    lane = lane_of(project, job) if job.green else None
    return _use(job.seconds, root_of(lane).limit, job.title, job.url) if lane else None


def _defect(
    name: str, subject: str, use: _Use, before: _Use | None, place: Place, symbol: str, blame: tuple[Place, ...]
) -> Defect:
    limit = use.limit
    source = "the platform" if limit.platform_default else f"{code(limit.name)} at {code(limit.place)}"
    earlier = f" Without this change it took {_time(before.seconds)} of {_time(before.allowed)}." if before else ""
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
        links=((use.job, use.url),) if use.url else (),
    )


def _time(seconds: float) -> str:
    return duration(round(seconds, 1))
