"""From a push's webhook to its posted review, on a warm clone: `python -m benchmarks.latency [--clone DIR]`.

The pause between writes that GitHub asks for is left out. It passes if the median is under 2 s.
"""

import argparse
import statistics
import sys
from pathlib import Path

from tests.fake_github import FakeGitHub
from tests.postgres import DATABASES, database_url
from tests.repos import git
from tests.server import RunningServer
from tests.workload import faults_in_all, flawed_test

PUSHES_PER_PULL = 4


def _repository(hub, clone):
    if clone is None:
        passing = "def test_sum_{0}():\n    assert sum(range({0})) >= 0\n"
        return hub.create_repo("acme/gpu", {f"tests/unit/test_{n}.py": passing.format(n) for n in range(2000)})
    repo = hub.create_repo("acme/gpu", borrow=clone)
    head = git(clone, "rev-parse", "HEAD")
    repo.set_branch("main", repo.store.copy(head, None))
    return repo


def measure(url, pushes, clone):
    """Seconds for the first review, which fetches the repository, and for each later one."""
    with FakeGitHub() as hub, RunningServer(hub, database_url=url) as server:
        repo, seconds = _repository(hub, clone), []
        for number in range(pushes + 1):
            before = len(hub.deliveries)
            if number % PUSHES_PER_PULL == 0:
                pull = repo.open_pull(flawed_test(number))
            else:
                pull.push(flawed_test(number))
            server.settle(600)
            assert pull.reviews[-1].commit_id == pull.head
            seconds.append(pull.reviews[-1].created_at - hub.deliveries[before].created_at)
        return seconds[0], seconds[1:], faults_in_all(hub)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    parser.add_argument("--pushes", type=int, default=20)
    parser.add_argument("--clone", type=Path, help="a repository to use in place of 2,000 generated tests")
    arguments = parser.parse_args()
    with database_url(arguments.database) as url:
        cold, warm, faults = measure(url, arguments.pushes, arguments.clone and arguments.clone.resolve())
    median = statistics.median(warm)
    print(f"{len(warm)} warm reviews: median {median:.2f} s, slowest {max(warm):.2f} s; the cold one {cold:.2f} s")
    print(f"{len(faults)} faults in the reviews", *faults, sep="\n")
    return 0 if median < 2 and not faults else 1


if __name__ == "__main__":
    sys.exit(main())
