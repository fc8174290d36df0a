"""Decides which waiting subjects get a job next.

Only as many jobs are opened as the replicas can run. The backlog thus stays in the inbox, where a burst on one pull
request becomes one job and installations can take turns.
"""

import math
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from bot.store import replicas
from bot.store.database import insert, now
from bot.store.tables import JobStatus, Progress, inbox, installations, jobs

LARGEST_SHARE = 0.75
"""Of all slots, for one installation: however slow its jobs are, another's can start at once."""


@dataclass(frozen=True)
class Candidate:
    subject: str
    installation_id: int
    repository: str
    number: int | None
    served_at: float
    """When its installation last got a job."""


def next_in_line(connection: sa.Connection) -> list[Candidate]:
    if not (waiting := _waiting(connection)):
        return []
    busy = Counter(connection.scalars(sa.select(jobs.c.installation_id).where(jobs.c.busy_with.is_not(None))))
    return take_turns(waiting, busy, sum(replicas.alive(connection).values()))


def _waiting(connection: sa.Connection) -> list[Candidate]:
    moment = now(connection)
    names = (inbox.c.subject, inbox.c.installation_id, inbox.c.repository, inbox.c.number)
    query = (
        sa.select(*names, sa.func.coalesce(sa.func.max(installations.c.served_at), 0))
        .outerjoin(installations, installations.c.id == inbox.c.installation_id)
        .where(inbox.c.progress == Progress.WAITING, inbox.c.due_at <= moment)
        .where(sa.func.coalesce(installations.c.held_until, 0) <= moment)
        .where(~sa.exists().where(jobs.c.busy_with == inbox.c.subject))
        .group_by(*names)
        .order_by(sa.func.min(inbox.c.id))
    )
    return [Candidate(*row) for row in connection.execute(query)]


def take_turns(waiting: Sequence[Candidate], busy: Mapping[int, int], slots: int) -> list[Candidate]:
    """Each free slot goes to the installation with the fewest jobs, and among those to the one served longest ago."""
    lines: dict[int, deque[Candidate]] = defaultdict(deque)
    for candidate in waiting:
        lines[candidate.installation_id].append(candidate)
    share, running, chosen = max(1, math.floor(slots * LARGEST_SHARE)), Counter(busy), []
    for _ in range(slots - running.total()):
        eligible = [line for installation, line in lines.items() if line and running[installation] < share]
        if not eligible:
            break
        chosen.append(min(eligible, key=lambda line: (running[line[0].installation_id], line[0].served_at)).popleft())
        running[chosen[-1].installation_id] += 1
    return chosen


def open_jobs(connection: sa.Connection, chosen: Sequence[Candidate]) -> dict[str, str]:
    """The subject of each new job, by its id. Where another replica was quicker, there is none."""
    moment, opened = now(connection), {}
    for candidate in sorted(chosen, key=lambda one: (one.installation_id, one.subject)):  # one order: no deadlock
        turn = insert(connection, installations).values(id=candidate.installation_id, served_at=moment, held_until=0)
        connection.execute(turn.on_conflict_do_update(index_elements=["id"], set_={"served_at": moment}))
        job = insert(connection, jobs).values(
            id=str(uuid.uuid4()),
            subject=candidate.subject,
            busy_with=candidate.subject,
            installation_id=candidate.installation_id,
            repository=candidate.repository,
            number=candidate.number,
            status=JobStatus.QUEUED,
            attempt=1,
            created_at=moment,
        )
        if job_id := connection.scalar(job.on_conflict_do_nothing().returning(jobs.c.id)):
            opened[job_id] = candidate.subject
    return opened


def hold(connection: sa.Connection, installation_id: int, seconds: float) -> None:
    """No replica starts a job of this installation's until GitHub's rate limit is over."""
    until = now(connection) + seconds
    shorter = sa.and_(installations.c.id == installation_id, installations.c.held_until < until)
    connection.execute(sa.update(installations).where(shorter).values(held_until=until))
