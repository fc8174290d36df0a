"""Signed deliveries from many clients at once, while reviews run: `python -m benchmarks.deliveries`.

It passes if all are accepted, p99 is under 1 s, and every pull request is reviewed at its last head.
"""

import argparse
import itertools
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.fake_github import FakeGitHub
from tests.postgres import DATABASES, database_url
from tests.server import RunningServer
from tests.workload import START, faults_in_all, flawed_test

INSTALLATIONS = 4
DELIVERIES_PER_PUSH = 7


@dataclass(frozen=True)
class Result:
    statuses: list[int]
    seconds: list[float]
    jobs_during_the_burst: float
    jobs: float
    faults: list[str]


def prepare(hub, deliveries, clients, pulls_per_client):
    """For each client, what it sends: the pull request, its new head if it has one, and the signed request."""
    repos = itertools.cycle([hub.create_repo(f"team-{number}/gpu", START) for number in range(INSTALLATIONS)])
    pulls = [next(repos).open_pull(flawed_test(0)) for _ in range(clients * pulls_per_client)]
    first_heads = [pull.head for pull in pulls]
    scripts = [[] for _ in range(clients)]
    for count in range(deliveries):
        turn, index = divmod(count, len(pulls))
        pull, new_head = pulls[index], None
        if (turn + 1) % DELIVERIES_PER_PUSH == 0 or count >= deliveries - len(pulls):
            new_head = pull.push(flawed_test(turn + 1))
        else:
            pull.announce("synchronize", before=pull.head, after=pull.head)
        scripts[index % clients].append((pull, new_head, *hub.signed(hub.deliveries[-1])))
    for pull, head in zip(pulls, first_heads, strict=True):
        pull.move_head(head)
    hub.deliveries.clear()  # or the server would catch up on them
    return scripts


def measure(url, deliveries=1000, clients=16, pulls_per_client=3):
    with FakeGitHub() as hub:
        scripts = prepare(hub, deliveries, clients, pulls_per_client)
        with RunningServer(hub, database_url=url) as server:
            hub.create_repo("warm/up", START).open_pull(flawed_test(0))
            server.settle()
            hub.webhook_url = None  # only the clients deliver
            jobs_before = server.metric("skipjack_jobs_total")
            with ThreadPoolExecutor(clients) as threads:
                answers = list(itertools.chain(*threads.map(lambda script: send(server, script), scripts)))
            during = server.metric("skipjack_jobs_total") + server.metric("skipjack_jobs_running") - jobs_before
            server.settle(900)
            jobs = server.metric("skipjack_jobs_total") - jobs_before
            return Result(
                [status for status, _ in answers], [took for _, took in answers], during, jobs, faults_in_all(hub)
            )


def send(server, script):
    answers = []
    for pull, new_head, headers, body in script:
        if new_head:
            with server.hub.lock:
                pull.move_head(new_head)
        started = time.perf_counter()
        status, _ = server.request("POST", "/webhook", body, headers)
        answers.append((status, time.perf_counter() - started))
    return answers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=DATABASES, help="default: both")
    parser.add_argument("--deliveries", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=16)
    arguments = parser.parse_args()
    passed = True
    for kind in [arguments.database] if arguments.database else DATABASES:
        with database_url(kind) as url:
            result = measure(url, arguments.deliveries, arguments.clients)
        accepted, percentiles = result.statuses.count(202), statistics.quantiles(result.seconds, n=100)
        print(
            f"{kind}: {accepted} of {len(result.statuses)} accepted; p50 {percentiles[49] * 1000:.0f} ms, "
            f"p99 {percentiles[98] * 1000:.0f} ms, max {max(result.seconds) * 1000:.0f} ms; {result.jobs:.0f} jobs, "
            f"{result.jobs_during_the_burst:.0f} of them during the burst; {len(result.faults)} faults in the reviews",
            *result.faults,
            sep="\n",
        )
        passed &= accepted == arguments.deliveries and percentiles[98] < 1 and not result.faults
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
