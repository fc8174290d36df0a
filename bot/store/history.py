"""What reviews found. It is a copy for the dashboard: the pull request itself is the record."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from bot.review.outcome import Outcome, State, Status
from bot.store.database import now, upsert
from bot.store.inbox import Work
from bot.store.tables import findings, pull_requests
from rules.api import Severity


def record(connection: sa.Connection, work: Work, outcome: Outcome) -> None:
    upsert(
        connection,
        pull_requests,
        subject=work.subject,
        installation_id=work.installation_id,
        repository_id=work.repository_id,
        repository=work.repository,
        number=work.number,
        title=outcome.title,
        url=outcome.url,
        head=outcome.head,
        is_open=outcome.status is not Status.CLOSED,
        complete=outcome.complete,
        seen_at=now(connection),
    )
    if outcome.status is Status.REVIEWED or outcome.findings:
        connection.execute(sa.delete(findings).where(findings.c.subject == work.subject))
    rows = {
        finding.key: {
            "subject": work.subject,
            "key": finding.key,
            "rule": finding.rule,
            "severity": finding.severity.value,
            "path": finding.path,
            "line": finding.line,
            "gist": finding.gist,
            "url": finding.url,
            "state": finding.state.value,
            "opened_at": finding.opened_at.timestamp(),
            "closed_at": finding.closed_at and finding.closed_at.timestamp(),
        }
        for finding in outcome.findings
    }
    if rows:
        connection.execute(sa.insert(findings), list(rows.values()))


@dataclass(frozen=True)
class OpenPull:
    pull: sa.Row[Any]
    findings: list[sa.Row[Any]]


def needing_attention(connection: sa.Connection, limit: int) -> list[OpenPull]:
    """The open pull requests that have open findings or an incomplete review, last seen first."""
    is_open = findings.c.state == State.OPEN
    has_findings = sa.exists().where(findings.c.subject == pull_requests.c.subject, is_open)
    query = sa.select(pull_requests).where(pull_requests.c.is_open, has_findings | ~pull_requests.c.complete)
    pulls = connection.execute(query.order_by(pull_requests.c.seen_at.desc()).limit(limit))
    listed = {pull.subject: OpenPull(pull, []) for pull in pulls}
    rows = connection.execute(sa.select(findings).where(is_open, findings.c.subject.in_(listed)))
    for finding in sorted(rows, key=lambda row: (Severity(row.severity).rank, row.path, row.line)):
        listed[finding.subject].findings.append(finding)
    return list(listed.values())


def count_open(connection: sa.Connection) -> int:
    query = sa.select(sa.func.count()).join_from(findings, pull_requests, findings.c.subject == pull_requests.c.subject)
    return connection.execute(query.where(findings.c.state == State.OPEN, pull_requests.c.is_open)).scalar_one()


def states_by_rule(connection: sa.Connection) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    query = sa.select(findings.c.rule, findings.c.state, sa.func.count()).group_by(findings.c.rule, findings.c.state)
    for rule, state, count in connection.execute(query):
        counts[rule][state] = count
    return counts


def seconds_to_resolve(connection: sa.Connection) -> list[float]:
    resolved = sa.and_(findings.c.state == State.RESOLVED, findings.c.closed_at.is_not(None))
    return list(connection.scalars(sa.select(findings.c.closed_at - findings.c.opened_at).where(resolved)))
