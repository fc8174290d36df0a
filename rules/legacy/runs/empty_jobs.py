"""The half of `skipped-in-ci` that is about a green job which ran no test at all."""

from collections.abc import Iterator, Sequence

from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.prose import code, counted
from rules.facts.lanes import ci_lanes
from rules.facts.view import Change
from rules.legacy.launch.trees import root_of
from rules.legacy.runs.jobs import is_edited, lane_of, selections
from rules.legacy.runs.touched import first_harness_change
from rules.syntax.runs.evidence import JobRun, Key, RunEvidence, Session

_SUBJECT = "no test"


def empty_jobs(change: Change, evidence: RunEvidence, explained: set[str]) -> Iterator[Defect | Undecided]:
    """`explained` holds the titles of jobs whose skips are already reported."""
    if not evidence.is_final:
        yield Undecided(subject=_SUBJECT, reason="not every run has been read")
        return
    for job in evidence.jobs:
        if job.title not in explained and _is_news(job, evidence) and (defect := _defect(change, job)):
            yield defect
    proven = {(lane.path, lane.job) for job in evidence.jobs if _ran_tests(job) and (lane := lane_of(change.head, job))}
    for path, name in {(lane.path, lane.job) for lane in ci_lanes(change.head)} - proven:
        yield Undecided(symbol=f"{path}: {name}", subject=_SUBJECT, reason="no run shows that this job ran a test")


def _sessions(job: JobRun) -> list[Session]:
    return [session for source in job.sources for session in source.sessions]


def _executed(job: JobRun) -> set[Key]:
    return {key for source in job.sources for key, tally in source.tests.items() if tally.executed > tally.hollow}


def _ran_tests(job: JobRun) -> bool:
    return any(session.executed for session in _sessions(job)) or bool(_executed(job))


def _is_empty(job: JobRun) -> bool:
    return job.green and bool(_sessions(job)) and not _ran_tests(job)


def _is_news(job: JobRun, evidence: RunEvidence) -> bool:
    return (
        _is_empty(job)
        and not any(_ran_tests(other) for other in evidence.jobs if other.title == job.title)
        and not any(_is_empty(before) for before in evidence.earlier if before.title == job.title)
        and not _others_cover(job, evidence.jobs)
    )


def _others_cover(job: JobRun, jobs: Sequence[JobRun]) -> bool:
    """A CPU job may skip what a GPU job runs."""
    if not any(session.skipped for session in _sessions(job)):
        return False
    skipped = {key.name for source in job.sources for key in source.tests}
    return any(
        not skipped
        or "" in skipped
        or any(session.unnamed for session in _sessions(other))
        or any(key.name in skipped for key in _executed(other))
        for other in jobs
        if _ran_tests(other)
    )


def _defect(change: Change, job: JobRun) -> Defect | None:
    place: Place | None
    if lane := lane_of(change.head, job):
        if not is_edited(lane, change):
            return None
        place, symbol = lane.place, f"{lane.path}: {lane.job}"
        blame = (*(node.place for node, _ in selections(lane)), *(node.place for node, _ in root_of(lane).walk()))
    else:  # a job that was named on the command line is taken to be about this change
        place, symbol, blame = None if job.workflow else first_harness_change(change), job.name, ()
    if place is None:
        return None
    session = max(_sessions(job), key=lambda each: each.skipped)
    reason = next((tally.reason for source in job.sources for tally in source.tests.values() if tally.reason), "")
    if session.skipped:
        what = f"shows {counted(session.skipped, 'skip')} and nothing else" + (f" ({code(reason)})" if reason else "")
        question = "Can it run where the tests have what they need, and fail otherwise?"
    else:
        what, question = "found none to run", "Is its path or filter right, and can an empty run fail it?"
    return Defect(
        place=place,
        symbol=symbol,
        subject=_SUBJECT,
        message=f"{code(job.title)} is green but ran no test: {session.runner} {what}. {question}",
        gist=f"{code(job.title)} is green but ran no test",
        blame=tuple(dict.fromkeys(blame)),
        links=((job.title, job.url),) if job.url else (),
    )
