"""Connections, transactions and schema upgrades, alike on SQLite and PostgreSQL."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.dialects import postgresql, sqlite

from bot.logs import masked
from bot.settings import Settings
from rules.api import InputError

T = TypeVar("T")
Args = TypeVarTuple("Args")

PATIENCE_SECONDS = 6
"""GitHub waits 10 s for an answer, and should get a 503 rather than none."""
_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x736B69706A61636B
_THREADS = 4
# Without these, a server that vanishes from the network holds a thread for a quarter of an hour.
POSTGRES_TIMEOUTS = {"connect_timeout": 3, "keepalives_idle": 10, "keepalives_interval": 3, "tcp_user_timeout": 20_000}


class DatabaseDownError(Exception):
    """The database did not answer. The transaction may or may not have been committed."""


class Database:
    """Runs functions of a connection, each in one transaction, off the event loop."""

    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # DBOS replaces the loop's default threads, so these are our own.
        self._readers = ThreadPoolExecutor(_THREADS, "database-read")
        # SQLite's writers sleep and poll for its one lock. Standing in line is much faster.
        self._writers = ThreadPoolExecutor(1 if self.is_sqlite else _THREADS, "database-write")
        self.engine = sa.create_engine(
            self.url,
            connect_args={"timeout": PATIENCE_SECONDS - 1} if self.is_sqlite else POSTGRES_TIMEOUTS,
            pool_size=2 * _THREADS,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", _prepare_sqlite if self.is_sqlite else _prepare_postgres)

    def __str__(self) -> str:
        url = self.url
        return sa.URL.create(
            url.get_backend_name(), host=url.host, port=url.port, database=url.database
        ).render_as_string()

    async def read(self, query: Callable[[sa.Connection, *Args], T], *args: *Args) -> T:
        return await _in_thread(self._readers, partial(self._transact, "BEGIN", query, *args), PATIENCE_SECONDS)

    async def write(self, change: Callable[[sa.Connection, *Args], T], *args: *Args) -> T:
        work = partial(self._transact, "BEGIN IMMEDIATE", change, *args)
        return await _in_thread(self._writers, work, PATIENCE_SECONDS)

    async def upgrade(self) -> None:
        """Brings the schema up to date. Replicas that start together take turns."""
        await _in_thread(self._writers, partial(self._transact, "BEGIN IMMEDIATE", _upgrade), None)

    def _transact(self, sqlite_begin: str, work: Callable[[sa.Connection, *Args], T], *args: *Args) -> T:
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql(sqlite_begin)
            return work(connection, *args)

    def close(self) -> None:
        for threads in (self._readers, self._writers):
            threads.shutdown(wait=False, cancel_futures=True)
        self.engine.dispose()


async def _in_thread(threads: ThreadPoolExecutor, work: Callable[[], T], patience: float | None) -> T:
    try:
        return await asyncio.wait_for(asyncio.get_running_loop().run_in_executor(threads, work), patience)
    except TimeoutError:
        raise DatabaseDownError(f"no answer in {patience} s") from None
    except (sa.exc.IntegrityError, sa.exc.DataError):
        raise
    except sa.exc.DBAPIError as error:
        raise DatabaseDownError(masked(str(error.orig).strip().partition("\n")[0])) from None


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir / "skipjack.sqlite"))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in (url.host or ""):
        raise InputError("SKIPJACK_DATABASE_URL cannot be parsed; percent-encode any @, : or / in its password")
    return url


def _prepare_sqlite(connection: sqlite3.Connection, record: object) -> None:
    connection.isolation_level = None  # the driver would leave reads and DDL outside the transaction
    connection.execute("PRAGMA journal_mode=WAL")


def _prepare_postgres(connection: sa.engine.interfaces.DBAPIConnection, record: object) -> None:
    # A replica that freezes inside a transaction must not keep the others from its rows.
    connection.cursor().execute("SET idle_in_transaction_session_timeout = '15s'")
    connection.commit()


def schema_versions(connection: sa.Connection) -> tuple[str | None, str | None]:
    """The database's version and this release's. Raises `InputError` where the database's is a later one."""
    scripts = ScriptDirectory(_MIGRATIONS)
    current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in {script.revision for script in scripts.walk_revisions()}:
        raise InputError(f"the database has schema {current}, which a later release wrote; upgrade Skipjack")
    return current, scripts.get_current_head()


def _upgrade(connection: sa.Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    current, wanted = schema_versions(connection)
    if current != wanted:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")


def now(connection: sa.Connection) -> float:
    """The database's clock, on which replicas agree even where their own clocks do not."""
    on_sqlite = connection.dialect.name == "sqlite"
    clock = "(julianday('now') - 2440587.5) * 86400" if on_sqlite else "extract(epoch from clock_timestamp())"
    return float(connection.exec_driver_sql(f"SELECT {clock}").scalar_one())


def insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that knows `ON CONFLICT`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def upsert(connection: sa.Connection, table: sa.Table, /, **values: object) -> None:
    statement = insert(connection, table).values(values)
    connection.execute(statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=values))
