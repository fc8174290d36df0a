"""A throwaway PostgreSQL on loopback, from the installed binaries."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.server import free_port

DATABASES = ("sqlite", "postgresql")
PASSWORD = "not-for-the-log"


def find_binaries():
    """The folder that holds `initdb`, or None. Debian keeps it off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (debian and debian[-1])
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self):
        self._binaries = find_binaries()
        if self._binaries is None:
            raise FileNotFoundError("PostgreSQL's initdb is not installed")
        self._folder = Path(tempfile.mkdtemp(prefix="skipjack-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._names = (f"test_{number}" for number in itertools.count())
        self.port = free_port()

    def __enter__(self):
        password_file = self._folder / "password"
        password_file.write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "skipjack", "-A", "scram-sha-256", f"--pwfile={password_file}", "-E", "UTF8", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--timeout=120", "--log=log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        """Its URL."""
        name, server = next(self._names), f"postgresql://skipjack:{PASSWORD}@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        environment = {"PATH": os.environ["PATH"], "PGDATA": str(self._folder / "data"), "LC_ALL": "C"}
        command = [self._binaries / program, *arguments]
        done = subprocess.run(command, env=environment, cwd=self._folder, user=self._user, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()


@contextmanager
def database_url(kind):
    """The setting for a new database of this kind. SQLite needs none."""
    if kind == "sqlite":
        yield None
    else:
        with Postgres() as postgres:
            yield postgres.new_database()
