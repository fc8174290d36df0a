"""Rows for tests of the store and the dashboard."""

import uuid
from datetime import UTC, datetime, timedelta

from bot.jobs.causes import Review, pull_subject
from bot.review.outcome import FindingStatus, Outcome, State, Status
from bot.store import admission, jobs, replicas
from bot.store.inbox import Work
from rules.core.finding import Severity


def work(number=1, installation_id=1, repository="acme/gpu", repository_id=None):
    repository_id = repository_id or installation_id
    return Work(
        delivery=str(uuid.uuid4()),
        subject=pull_subject(repository_id, number),
        installation_id=installation_id,
        repository_id=repository_id,
        repository=repository,
        number=number,
        cause=Review().model_dump(),
    )


def start_jobs(connection, slots=8):
    """Claims all that may start."""
    replicas.beat(connection, "test", slots, 600)
    return [jobs.claim(connection, job) for job in admission.open_jobs(connection, admission.next_in_line(connection))]


def finding(state=State.OPEN, minutes_open=30, **fields):
    closed_at = datetime.now(UTC)
    defaults = {
        "key": str(uuid.uuid4()),
        "rule": "silent-skip",
        "severity": Severity.MEDIUM,
        "path": "tests/test_a.py",
        "line": 3,
        "gist": "the probe falls back to 0",
        "url": "http://127.0.0.1/acme/gpu/pull/1#discussion_r1",
        "opened_at": closed_at - timedelta(minutes=minutes_open),
        "closed_at": None if state is State.OPEN else closed_at,
    }
    return FindingStatus(state=state, **defaults | fields)


def outcome(*findings, **fields):
    defaults = {"status": Status.REVIEWED, "head": "a" * 40, "title": "Change", "url": "http://127.0.0.1/pull/1"}
    return Outcome(findings=findings, **defaults | fields)
