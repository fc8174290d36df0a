import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bot.jobs.causes import STORED_CAUSE, FindPulls, Forget, Review
from tests.server import RunningServer
from tests.workload import START, faults_in, flawed_test


@pytest.mark.parametrize("dump", sorted(Path(__file__).parent.glob("release-*.sql")), ids=lambda dump: dump.stem)
def test_a_released_database_opens_and_its_jobs_run(hub, tmp_path, dump):
    hub.installations["acme"].id = 1000
    repo = hub.create_repo("acme/gpu", START)
    repo.id = 2000
    reviewed, *unfinished = (repo.open_pull(flawed_test(number)) for number in (1, 2, 3, 4))
    hub.deliveries.clear()  # so that only the database knows of them
    with closing(sqlite3.connect(tmp_path / "skipjack.sqlite")) as database:
        database.executescript(dump.read_text())
        database.execute("UPDATE replicas SET alive_until = 0")  # whatever this machine's clock says
        database.execute("UPDATE inbox SET due_at = 0")
        database.commit()
        with RunningServer(hub, data_dir=tmp_path) as server:
            server.settle()
            assert server.logged("job failed") == []
        assert database.execute("SELECT count(*) FROM findings").fetchone() == (4,)
    assert ([faults_in(pull) for pull in unfinished], reviewed.check_run) == ([[], [], []], None)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ({"kind": "review", "rerun": True}, Review(rerun=True)),
        ({"kind": "find_pulls", "head_sha": "a", "head": "o:b", "rerun": False}, FindPulls(head_sha="a", head="o:b")),
        ({"kind": "forget", "repository_id": 7}, Forget(repository_id=7)),
    ],
)
def test_causes_as_first_stored_are_still_read(stored, cause):
    assert STORED_CAUSE.validate_python(stored) == cause
