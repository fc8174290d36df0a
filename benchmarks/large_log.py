"""Measures the memory and time that a 200 MB CI log costs.

    python -m benchmarks.large_log [--megabytes 200]

Each kind of log goes through a whole `skipjack check --log` in a process of its own, whose peak resident memory is
reported. The first also goes the App's way: downloaded from the fake GitHub, then read in a worker.
Exits 1 if any needs 100 MB.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import CHECK, cost_of
from tests.fake_github import FakeGitHub, FakeJob
from tests.repos import commit

LIMIT_MB = 100
STAMP = "2026-01-02T03:04:05.1234567Z "
ENDING = "\ntests/test_a.py::test_a SKIPPED (no GPU)\n== 1 skipped in 1.00s ==\n"
DOWNLOAD = """
import asyncio, json, sys
from bot.github.connection import Host, open_session
from bot.github.repo import RepoClient
from bot.github.runs import RunReader
from bot.workers.pool import WorkerPool

async def main(url, token, head):
    async with open_session() as session:
        client = RepoClient.with_token(Host(session, url), token, "acme/gpu")
        pool = WorkerPool(1, 60, 2000)
        evidence = await RunReader(client, pool.read_output, ()).evidence(await client.workflow_runs(head))
        await pool.close()
    found = [key for key in evidence.jobs[0].log.tests if key.name == "test_a"]
    print(json.dumps({"findings": found, "unread": [{"reason": reason} for _, reason in evidence.unread]}))

asyncio.run(main(*sys.argv[1:]))
"""


def debug_output(n):
    if n % 20:
        return f"node7:4711:4790 [{n % 8}] NCCL INFO Channel {n % 32:02}/0 : 3[3] -> 4[4] via P2P/IPC comm 0x{n:012x}\n"
    return f"PASSED\ntests/test_ring.py::test_size_{n // 20 % 500}[{n}] \n"


KINDS = {
    "pytest -v -s with NCCL_DEBUG output": debug_output,
    "a test case on every line": lambda n: f"tests/test_m{n // 6000}.py::test_{n // 60 % 100}[{n}] PASSED [ 50%]\n",
    "build output": lambda n: f"[{n}/9999999] Building HIP object src/CMakeFiles/ring.dir/kernel_{n}.cpp.o\n",
    "one endless line": lambda n: "x" * 1000,
    "a new test on every line": lambda n: f"tests/test_ring.py::test_{n} PASSED\n",
}


def write_log(path, line_for, size, stamp):
    with path.open("w") as file:
        for number in itertools.count():
            size -= file.write(stamp + line_for(number))
            if size <= 0:
                break
        file.write(ENDING)


def measure(kind, *arguments):
    peak, seconds, report = cost_of(*arguments)
    if not (report["findings"] or report["unread"]):
        sys.exit(f"{kind}: the skip at the end of the log was missed")
    outcome = f"unread: {report['unread'][0]['reason']}" if report["unread"] else "found the skip"
    print(f"{kind:<44}{peak:>7.0f}{seconds:>8.1f}  {outcome}", flush=True)
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=200)
    size = parser.parse_args().megabytes * 1_000_000
    print(f"{'log':<44}{'peak MB':>7}{'CPU s':>8}")
    peaks = []
    with tempfile.TemporaryDirectory() as folder, FakeGitHub() as hub:
        base, head = commit(folder, {}), commit(folder, {"tests/test_a.py": "def test_a():\n    assert launch()\n"})
        log = Path(folder, "job.log")
        for kind, line_for in KINDS.items():
            write_log(log, line_for, size, STAMP)
            flags = (f"--repo={folder}", f"--base={base}", f"--head={head}", "--format=json", f"--log=gpu={log}")
            peaks.append(measure(kind, CHECK, "check", *flags))
        write_log(log, debug_output, size * 3 // 4, stamp="")  # the fake adds the timestamps
        pull = hub.create_repo("acme/gpu").open_pull({"a": "a"})
        pull.add_run([FakeJob("gpu", log.read_bytes())])
        token = hub.actions_token(pull.repo)
        peaks.append(measure("the first kind, downloaded from GitHub", DOWNLOAD, hub.api_url, token, pull.head))
    return max(peaks) >= LIMIT_MB


if __name__ == "__main__":
    sys.exit(main())
