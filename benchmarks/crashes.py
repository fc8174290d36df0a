"""Kills the server, a replica and the database: `python -m benchmarks.crashes`.

It passes if no review is lost and no comment is doubled. Each trial returns what it found wrong.
"""

import argparse
import itertools
import random
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

from tests.fake_github import FakeGitHub
from tests.postgres import DATABASES, Postgres, database_url
from tests.server import RunningServer
from tests.workload import START, faults_in_all, flawed_test

QUICK = {"takeover_seconds": 3, "catch_up_seconds": 2}
MOMENTS = ("during a read", "during a write", "during a write", "after a random time", "while starting")
_REQUESTS_IN_A_JOB = 15


class Traffic:
    """Opens pull requests and pushes to them, each time with one more flaw."""

    def __init__(self, hub, chance):
        self._repos = [hub.create_repo(f"team-{number}/gpu", START) for number in range(2)]
        self._chance = chance
        self._numbers = itertools.count()
        self._pulls = []

    def push(self, times):
        for number in itertools.islice(self._numbers, times):
            if not self._pulls or self._chance.random() < 0.4:
                self._pulls.append(self._chance.choice(self._repos).open_pull(flawed_test(number)))
            else:
                self._chance.choice(self._pulls[-3:]).push(flawed_test(number))


def kill_at_request(server, skip, writes_only):
    """GitHub still carries out that request. Returns an event that is set once the server is dead."""
    dead, seen = threading.Event(), itertools.count()

    def on_request(method, path):
        if (not writes_only or (method != "GET" and path.startswith("/repos/"))) and next(seen) == skip:
            server.kill()
            dead.set()

    server.hub.before_request = on_request
    return dead


def finish(server):
    """Gives the server time to catch up on missed deliveries and to reach every last head, then looks for faults."""
    hub = server.hub
    hub.before_request = None
    pulls = [pull for repo in hub.repos.values() for pull in repo.pulls.values()]
    with suppress(TimeoutError):  # a review that never comes is one of the faults
        server.wait_for(lambda: all(pull.check_run for pull in pulls), 200)
    server.settle(600)
    return faults_in_all(hub)


def repeated_kills(url, moments, seed):
    chance = random.Random(seed)
    with FakeGitHub() as hub, RunningServer(hub, database_url=url, **QUICK) as server:
        traffic = Traffic(hub, chance)
        for moment in moments:
            if moment == "while starting":
                traffic.push(1)
                time.sleep(chance.uniform(0, 3))
                server.kill()
            elif moment == "after a random time":
                server.wait_until_ready()
                traffic.push(2)
                time.sleep(chance.uniform(0, 2))
                server.kill()
            else:
                server.wait_until_ready()
                writes_only = moment == "during a write"
                dead = kill_at_request(server, chance.randrange(2 if writes_only else _REQUESTS_IN_A_JOB), writes_only)
                traffic.push(2)
                assert dead.wait(120), f"no job got that far:\n{server.stderr[-3000:]}"
            hub.before_request = None
            server.start()
        server.wait_until_ready()
        return finish(server)


def replica_never_returns(url, pushes, seed):
    with FakeGitHub() as hub, RunningServer(hub, database_url=url, **QUICK) as doomed:
        dead = kill_at_request(doomed, 0, writes_only=True)
        Traffic(hub, random.Random(seed)).push(pushes)
        assert dead.wait(120), f"no job got that far:\n{doomed.stderr[-3000:]}"
        with RunningServer(hub, database_url=url, **QUICK) as survivor:  # it has a data folder of its own
            return finish(survivor) + ([] if survivor.metric("skipjack_takeovers_total") else ["no job was taken over"])


def database_outage(postgres, pushes, seed):
    with FakeGitHub() as hub, RunningServer(hub, database_url=postgres.new_database(), **QUICK) as server:
        traffic = Traffic(hub, random.Random(seed))
        traffic.push(pushes)
        hub.wait_for(lambda: hub.writes, 120)
        hub.flush()
        postgres.crash()  # in the middle of jobs
        try:
            before = len(hub.deliveries)
            traffic.push(pushes)
            hub.flush()
            answers = {one.status_code for one in hub.deliveries[before:] if one.event == "pull_request"}
            seen = (answers, server.status_of("/readyz"), server.status_of("/healthz"))
        finally:
            postgres.start()
        wrong_answers = [] if seen == ({503}, 503, 200) else [f"webhook, readiness and liveness answered {seen}"]
        return wrong_answers + finish(server)


def _report(title, faults):
    print(f"{title}: {len(faults)} faults", *faults, sep="\n  ", flush=True)
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=DATABASES, help="default: both")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    seed, kinds, faults = arguments.seed, [arguments.database] if arguments.database else DATABASES, []
    moments = random.Random(seed).choices(MOMENTS, k=arguments.kills)
    print(", ".join(f"{count} kills {moment}" for moment, count in Counter(moments).items()))
    for kind in kinds:
        with database_url(kind) as url:
            faults += _report(f"{kind}, {len(moments)} times kill -9", repeated_kills(url, moments, seed))
    if "postgresql" in kinds:
        with Postgres() as postgres:
            faults += _report("a replica that never returns", replica_never_returns(postgres.new_database(), 12, seed))
            faults += _report("the database down", database_outage(postgres, 6, seed))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
