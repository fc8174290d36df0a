"""Which servers are alive. DBOS notices no deaths by itself."""

import sqlalchemy as sa

from bot.store.database import now, upsert
from bot.store.tables import replicas


def beat(connection: sa.Connection, replica: str, slots: int, lease_seconds: float) -> None:
    upsert(connection, replicas, id=replica, slots=slots, alive_until=now(connection) + lease_seconds)


def leave(connection: sa.Connection, replica: str) -> None:
    connection.execute(sa.delete(replicas).where(replicas.c.id == replica))


def alive(connection: sa.Connection) -> dict[str, int]:
    """How many jobs each living replica can run at once."""
    rows = connection.execute(sa.select(replicas).where(replicas.c.alive_until > now(connection)))
    return {row.id: row.slots for row in rows}
