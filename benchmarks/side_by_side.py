"""Cold `check` of this build and of another, in turns, on the last merged changes of ten projects.

Two changes are reviewed at a time. Run again with the same file, it goes on where it stopped.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, zip_longest
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.clones import add_clones, clone_of
from rules import api

TIPS = {
    "deepspeedai/DeepSpeed": "edaa722126",
    "ROCm/rocm-systems": "1b1610fc2b",
    "ROCm/aiter": "e4048607a5",
    "ROCm/TheRock": "89553ce374",
    "NVIDIA/TransformerEngine": "d0067d0da6",
    "flashinfer-ai/flashinfer": "fb28d7242b",
    "fla-org/flash-linear-attention": "bc3b101dcb",
    "linkedin/Liger-Kernel": "ead96b618e",
    "volcengine/verl": "b178a3cd56",
    "NVIDIA/Megatron-LM": "d98e8a64dd",
}
MEGABYTES = 400
Row = dict[str, Any]


def changes_of(clones: str, name: str, count: int) -> list[Row]:
    with api.Repository(clone_of(clones, name)) as repo:
        tip = repo.commit(TIPS[name])
        history = api.merged_changes_at(repo, tip, api.load_options(repo, tip)[0])
        return [
            {"repo": name, "base": change.parent, "head": change.commit, "touches_tests": touches_tests}
            for change, touches_tests in islice(history, count)
        ]


def checked(program: str, clone: Path, change: Row) -> Row:
    """The cost includes the processes that it starts, such as git."""
    flags = ("--repo", clone, "--base", change["base"], "--head", change["head"], "--format", "json")
    with subprocess.Popen([program, "check", *flags], stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    said = {field: report.get(field, []) for field in ("findings", "notes", "gaps", "unread", "errors")}
    return {"cpu_seconds": used.ru_utime + used.ru_stime, "megabytes": used.ru_maxrss / 1024} | said


def summarise(title: str, runs: Sequence[Row]) -> None:
    seconds, sizes = sorted(run["cpu_seconds"] for run in runs), [run["megabytes"] for run in runs]
    print(
        f"{title}: CPU s median {median(seconds):.2f}, p95 {seconds[len(seconds) * 95 // 100]:.1f}, "
        f"most {seconds[-1]:.0f}; at most {max(sizes):.0f} MB, {sum(size > MEGABYTES for size in sizes)} over "
        f"{MEGABYTES}; {sum(bool(run['unread'] or run['errors']) for run in runs)} incomplete"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_clones(parser)
    parser.add_argument("other", help="the other build's `skipjack` program")
    parser.add_argument("out", type=Path, help="the file for a line of JSON on each change")
    parser.add_argument("--last", type=int, default=100, metavar="N", help="how many changes of each project")
    arguments = parser.parse_args()
    programs = {"this": str(Path(sys.executable).with_name("skipjack")), "other": arguments.other}

    def compared(change: Row) -> Row:
        clone = clone_of(arguments.clones, change["repo"])
        return change | {build: checked(program, clone, change) for build, program in programs.items()}

    with arguments.out.open("a") as out, ThreadPoolExecutor(2) as pool:
        rows = [json.loads(line) for line in arguments.out.read_text().splitlines()]
        done = {row["head"] for row in rows}
        rounds = zip_longest(*(changes_of(arguments.clones, name, arguments.last) for name in TIPS))
        for row in pool.map(compared, [one for each in rounds for one in each if one and one["head"] not in done]):
            print(json.dumps(row), file=out, flush=True)
            rows.append(row)
    for kind, chosen in {"changes": rows, "to tests or CI": [row for row in rows if row["touches_tests"]]}.items():
        for build in programs if chosen else ():
            summarise(f"{len(chosen)} {kind}, {build} build", [row[build] for row in chosen])


if __name__ == "__main__":
    main()
