"""How long cold `check` and `scan` take, each against a yardstick measured in the same run."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.clones import add_clones, clone_of
from rules.repo.git import Repository
from rules.repo.history import MergedChange, merged_changes
from tests.repos import commit, git

SKIPJACK = str(Path(sys.executable).with_name("skipjack"))
BARE_PARSE = "import ast, pathlib, sys; [ast.parse(f.read_bytes()) for f in pathlib.Path(sys.argv[1]).rglob('*.py')]"
WORKFLOW = "on: pull_request\njobs:\n  gpu:\n    timeout-minutes: 60\n    steps:\n      - run: pytest tests\n"
IMPORTS = "import pytest\nimport torch\nfrom kernels import total\n"
TEST = """
@pytest.mark.parametrize("rows", [1, 8, 64])
def test_sum_{number}(rows):
    if torch.cuda.device_count() < 1:
        pytest.skip("needs a GPU")
    values = torch.ones(rows, {number} + 1, device="cuda")
    torch.testing.assert_close(total(values), values.sum(), atol=1e-5, rtol=0)
"""
Files = dict[str, str | bytes | None]


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float


def timed(*argv: str | Path, cwd: Path | None = None) -> Run:
    started = time.perf_counter()
    process = subprocess.Popen(argv, cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1, 3):
        raise SystemExit(f"{argv[0]} exited with {process.returncode}")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1024)


def median_of(runs: int, *argv: str | Path) -> float:
    return statistics.median(timed(*argv).seconds for _ in range(runs))


def checkout_of_tests(clone: Path, folder: Path) -> None:
    git(folder, "clone", "-q", "--shared", "--no-checkout", str(clone.resolve()), ".")
    git(folder, "sparse-checkout", "set", "tests")
    git(folder, "checkout", "-q")


def changes_to_tests(clone: Path) -> list[MergedChange]:
    with Repository(clone) as repo:
        history = merged_changes(repo, repo.commit("HEAD"))
        return list(islice((each for each in history if any(p.startswith("tests/") for p in each.paths)), 50))


def check(clone: Path, checkout: Path, semgrep: str, every: int) -> None:
    changes = changes_to_tests(clone)
    ours, theirs = [], []
    for number, change in enumerate(changes):
        ours.append(timed(SKIPJACK, "check", "--repo", clone, "--base", change.parent, "--head", change.commit))
        if number % every == 0:
            git(checkout, "checkout", "-q", change.commit)
            flags = ("--quiet", "--metrics=off", "--disable-version-check", "--baseline-commit", change.parent)
            config = Path(__file__).with_name("semgrep.yml").resolve()
            theirs.append(timed(semgrep, "scan", "--config", config, *flags, cwd=checkout).seconds)
    seconds = sorted(run.seconds for run in ours)
    median, yardstick = statistics.median(seconds), statistics.median(theirs)
    print(f"check: median {median:.2f} s, p95 {seconds[47]:.2f} s, at most {max(r.megabytes for r in ours):.0f} MB")
    print(f"semgrep: median {yardstick:.2f} s on {len(theirs)} of them; check takes 1/{yardstick / median:.1f} of that")


def scan(clone: Path, checkout: Path) -> None:
    ours = median_of(3, SKIPJACK, "scan", "--repo", clone, "tests")
    bare = median_of(3, sys.executable, "-W", "ignore", "-c", BARE_PARSE, checkout / "tests")
    lines = sum(file.read_bytes().count(b"\n") for file in (checkout / "tests").rglob("*.py"))
    print(f"scan of {lines} lines: {ours:.2f} s; ast.parse: {bare:.2f} s; {ours / bare:.1f} times")


def generated_tests(count: int) -> Files:
    body = IMPORTS + "".join(TEST.format(number=n) for n in range(20))
    return {f"tests/test_{number}.py": f"# {number}\n{body}" for number in range(count)}


def scaling(folder: Path) -> None:
    base = commit(folder, {".github/workflows/gpu.yml": WORKFLOW, "kernels/__init__.py": "def total(values): ...\n"})
    seconds = []
    for count in (30, 300):
        head = commit(folder, generated_tests(count))
        seconds.append(median_of(3, SKIPJACK, "check", "--repo", folder, "--base", base, "--head", head))
    print(f"30 changed files: {seconds[0]:.2f} s; 300: {seconds[1]:.2f} s; {seconds[1] / seconds[0]:.1f} times")
    blob = git(folder, "rev-parse", "HEAD:kernels/__init__.py")
    names = (f"{'tests' if n % 5 == 0 else 'kernels'}/part_{n // 100}/test_{n}.py" for n in range(100_000))
    entries = "".join(f"100644 {blob}\t{name}\n" for name in names)
    subprocess.run(["git", "-C", folder, "update-index", "--index-info"], input=entries, text=True, check=True)
    git(folder, "commit", "-q", "-m", "grow")
    (folder / "tests/test_new.py").write_text(str(generated_tests(1)["tests/test_0.py"]))
    git(folder, "add", "tests/test_new.py")
    git(folder, "commit", "-q", "-m", "add a test")
    large = median_of(3, SKIPJACK, "check", "--repo", folder, "--base", "HEAD~1", "--head", "HEAD")
    print(f"one new test among 100,000 files: {large:.2f} s")


def redirections(count: int, version: int) -> Files:
    pairs = (f"./case {n} > logs/{n}.log 2>&1\ngrep -q PASS ref/{n}.txt\n" for n in range(count))
    script = "set -e\n" + "".join(pairs) + "pytest tests || true\n" * version
    return {".github/workflows/gpu.yml": WORKFLOW.replace("pytest tests", "bash ci/run.sh"), "ci/run.sh": script}


def tolerances(count: int, version: int) -> Files:
    checks = (f"    torch.testing.assert_close(total({n}), {n}, atol=1e-{5 - version})\n" for n in range(count))
    return {".github/workflows/gpu.yml": WORKFLOW, "tests/test_sum.py": f"{IMPORTS}def test_sum():\n{''.join(checks)}"}


def tests_in_a_file(count: int, version: int) -> Files:
    tests = "".join(TEST.format(number=n) for n in range(count * version))
    return {".github/workflows/gpu.yml": WORKFLOW, "tests/test_sum.py": IMPORTS + tests}


def callers(count: int, version: int) -> Files:
    files: Files = {"ci/common.sh": f"run_case() {{\n  timeout {600 + version} ./case $1 > $1.log\n}}\n"}
    for n in range(count):
        files[f"ci/{n}.sh"] = "set -e\nsource ci/common.sh\n" + "".join(f"run_case {n}_{m}\n" for m in range(30))
        files[f".github/workflows/{n}.yml"] = WORKFLOW.replace("pytest tests", f"bash ci/{n}.sh")
    return files


def growth() -> None:
    for make, few in ((redirections, 80), (tolerances, 100), (tests_in_a_file, 50), (callers, 6)):
        seconds = []
        for count in (few, 10 * few):
            with tempfile.TemporaryDirectory() as folder:
                base, head = (commit(Path(folder), make(count, version)) for version in (0, 1))
                seconds.append(median_of(3, SKIPJACK, "check", "--repo", folder, "--base", base, "--head", head))
        less, more = seconds
        print(f"{make.__name__}: {few} in {less:.2f} s, {10 * few} in {more:.2f} s; {more / less:.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_clones(parser)
    parser.add_argument("--semgrep", default="semgrep", help="the semgrep program")
    parser.add_argument("--semgrep-every", type=int, default=1, metavar="N", help="run it on every Nth change only")
    parser.add_argument("--only", choices=["check", "scan", "scaling", "growth"])
    arguments = parser.parse_args()
    clone = clone_of(arguments.clones, "deepspeedai/DeepSpeed")
    with tempfile.TemporaryDirectory() as checkout, tempfile.TemporaryDirectory() as generated:
        checkout_of_tests(clone, Path(checkout))
        if arguments.only in (None, "scan"):
            scan(clone, Path(checkout))
        if arguments.only in (None, "check"):
            check(clone, Path(checkout), arguments.semgrep, arguments.semgrep_every)
        if arguments.only in (None, "scaling"):
            scaling(Path(generated))
        if arguments.only in (None, "growth"):
            growth()


if __name__ == "__main__":
    main()
