"""Reviews hostile files under caps on memory and time.

    python -m benchmarks.hostile [--way check|worker] [WORD...]

Each case is a change that adds a hostile file, which the repository's CI launches, and a plain defect in another file.
It goes through `skipjack check` and through the server's worker, each in a new process. The hostile file must be
listed as unread or come to an unknown value, no rule may crash, and the plain defect must be reported. WORDs pick
cases by name. Exits 1 if a case fails.
"""

import argparse
import sys
import tempfile

from benchmarks.measuring import CHECK, cost_of
from tests.repos import commit, git

CPU_SECONDS = 15
MEMORY_MB = 1000
CAPS = f"""
import resource
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS}, {CPU_SECONDS}))
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_MB} << 20, {MEMORY_MB} << 20))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
"""
WORKER = f"""
import asyncio, json, pathlib, sys
from bot import logs
from bot.review.analysis import AnalysisRequest
from bot.settings import Settings
from bot.workers.pool import WorkerPool

async def main(folder, base, head):
    pool = WorkerPool(1, Settings.model_fields["analysis_seconds"].default, {MEMORY_MB})
    request = AnalysisRequest(folder=pathlib.Path(folder), merge_base=base, head=head, config_commit=base)
    print(json.dumps((await pool(request)).to_json()))
    await pool.close()

logs.configure("error")
asyncio.run(main(*sys.argv[1:]))
"""

PYTHON, SHELL, WORKFLOW, LIST = "tests/test_odd.py", "ci/run.sh", ".github/workflows/odd.yml", "ci/suite.json"
CMAKE, NATIVE, MAKEFILE, PLAIN = "tests/CMakeLists.txt", "tests/odd_test.cu", "Makefile", "tests/test_plain.py"
BASE = {
    ".github/workflows/ci.yml": """
        on: pull_request
        jobs:
          gpu:
            runs-on: gpu
            timeout-minutes: 60
            steps:
              - run: pytest tests --timeout 60
              - run: bash ci/run.sh
              - run: cmake -S . -B build && cmake --build build && ctest --test-dir build
              - run: make test
        """,
    SHELL: "set -e\njq -r '.[].name' ci/suite.json | while read -r name; do timeout 60 pytest -k \"$name\"; done\n",
    LIST: '[{"name": "odd", "timeout": 60}]\n',
    "CMakeLists.txt": "enable_testing()\nadd_subdirectory(tests)\n",
    CMAKE: "add_executable(odd odd_test.cu)\nadd_test(NAME odd COMMAND odd)\n",
    NATIVE: "int main() { return 1; }\n",
    MAKEFILE: "test:\n\tpytest tests\n",
}
DEFECT = {PLAIN: 'def test_sum():\n    assert (total() == 3, "wrong sum")\n'}
NESTED = "[" * 5000 + "]" * 5000
PARENTHESES = "(" * 5000 + "1" + ")" * 5000


def python(top="", body="pass"):
    """The test has something for every family of rules, so that none leaves the file unopened."""
    return {
        PYTHON: f"""import itertools, os, subprocess, time, pytest, torch
N = 60
{top}
@pytest.mark.timeout(N)
@pytest.mark.skipif(torch.cuda.device_count() < N, reason="needs GPUs")
def test_odd(size):
    {body}
    start = time.time()
    done = subprocess.run(["bash", "ci/run.sh"], timeout=N * 2, check=True)
    torch.testing.assert_close(torch.ones(N, size, device="cuda"), done, atol=N, rtol=0)
    assert time.time() - start < N
"""
    }


def shell(text):
    return {SHELL: f'CAP=60\n{text}\ntimeout "$CAP" pytest tests | tee log\necho "# SKIP"; exit 0\n'}


def workflow(top="", matrix="[1]", command="pytest tests"):
    return {
        WORKFLOW: f"""on: pull_request
{top}
jobs:
  odd:
    timeout-minutes: 5
    strategy:
      matrix:
        a: {matrix}
    steps:
      - run: {command}
"""
    }


def cmake(text):
    return {CMAKE: f"{text}\n{BASE[CMAKE]}set_tests_properties(odd PROPERTIES TIMEOUT 9000)\n"}


def native(text):
    return {NATIVE: f'int main() {{\n{text}\nif (!gpus()) {{ printf("# SKIP\\n"); return 0; }}\nreturn run();\n}}\n'}


def line(unit, size=900_000):
    return unit * (size // len(unit))


def aliases(first, form):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {form.format(', '.join([f'*a{n}'] * 9))}\n" for n in range(12)
    )


CASES = {
    "nothing hostile": lambda: python() | shell("") | workflow() | cmake("") | native(""),
    "5,000 brackets: Python": lambda: python(f"N = {NESTED}"),
    "5,000 brackets: Python 3.12 syntax": lambda: python(f"type T = int\nN = {NESTED}"),
    "5,000 brackets: shell": lambda: shell("CAP=" + "$(echo " * 5000 + ")" * 5000),
    "5,000 brackets: shell arithmetic": lambda: shell(f"CAP=$(({PARENTHESES}))"),
    "5,000 brackets: YAML": lambda: workflow(matrix=NESTED),
    "5,000 brackets: workflow expression": lambda: workflow(command=f"timeout ${{{{ {PARENTHESES} }}}} pytest"),
    "5,000 brackets: JSON": lambda: {LIST: NESTED},
    "5,000 brackets: CMake": lambda: cmake(f"if({PARENTHESES})\nendif()\nset(A {'${' * 5000}{'}' * 5000})"),
    "5,000 brackets: C": lambda: native(f"int n = {PARENTHESES};\n" + "{" * 5000 + "}" * 5000),
    "5,000 brackets: Make": lambda: {MAKEFILE: f"test:\n\tpytest {'$(' * 5000}{')' * 5000}\n"},
    "50 MB file": lambda: python(line("# skip\n", 50_000_000)),
    "YAML alias bomb": lambda: workflow(aliases("[x]", "[{}]"), matrix="*a12"),
    "YAML merge bomb": lambda: workflow(aliases("{x: 1}", "{{<<: [{}]}}"), matrix="[*a12]"),
    "scripts that source each other": lambda: (
        shell("source ci/b.sh; source ci/b.sh") | {"ci/b.sh": "source ci/run.sh; bash ci/run.sh\n"}
    ),
    "loop to 10^9: shell": lambda: shell(
        "for ((i = 0; i < 1000000000; i++)); do for j in {1..1000000000} $(seq 1000000000); do\n"
        "while true; do CAP=$CAP$CAP; timeout 5 pytest tests; done; done; done"
    ),
    "loop to 10^9: Python": lambda: python(
        "N = sum([i for i in range(10**9)])\nfor i in range(10**9):\n    N += i",
        "for i in range(10**9): subprocess.run(['pytest', 'x' * 10**9], timeout=5, check=True)",
    ),
    "9**9**9": lambda: python("N = 9**9**9 + (1 << 9**9)") | shell("CAP=$((9**9**9))"),
    "parametrize product of 10^40": lambda: python(
        "".join(f"@pytest.mark.parametrize('a{n}', range(10))\n" for n in range(30))
        + "@pytest.mark.parametrize('size', list(itertools.product(range(10), repeat=10)))"
    ),
    "900 kB line: Python sum": lambda: python("N = 1" + line("+1")),
    "900 kB line: Python list": lambda: python(f"N = [{line('1, ')}]"),
    "900 kB line: Python comment": lambda: python(f"N = 60  # timeout {line('2 x 30 s + ')}"),
    "900 kB line: Python spaces": lambda: python(body=f"# assert{line(' ')}x"),
    "900 kB line: Python string": lambda: python(body=f"print('SKIP {line('a')}'); pytest.skip('{line('1', 9000)}')"),
    "900 kB line: shell": lambda: shell(line("a=$a ")),
    "900 kB line: YAML command": lambda: workflow(command=line("echo ${{ ")),
    "900 kB line: YAML comment": lambda: workflow(f"# timeout {line('1')}"),
    "900 kB line: JSON": lambda: {LIST: f'[{{"name": "{line("a/")}", "timeout": 9000}}]'},
    "900 kB line: CMake": lambda: cmake(f"set(A {line('[=[ ${a ')})"),
    "900 kB line: C": lambda: native(line('/* " ')),
    "900 kB line: Make": lambda: {MAKEFILE: f"test:\n\tpytest tests\n{line('a ')}\n"},
    "900 kB line: Markdown": lambda: {"benchmarks/README.md": f"| size | GB/s |\n|-|-|\n{line('| 1 ')}\n"},
    "900 kB line: pytest.ini": lambda: {"pytest.ini": f"[pytest]\naddopts = -k '{line('not ')}odd'\n"},
    "290 kB line: shell, just under its limit": lambda: shell(f"# timeout {line('1 ', 140_000)}\n{line('a', 150_000)}"),
    "patterns that backtrack": lambda: (
        shell(f"x={'a' * 300}\n[[ $x =~ ^(a+)+b$ ]] && exit 0\ncase $x in {'*a' * 40}b) exit 0;; esac")
        | cmake(f'if("{"a" * 300}" MATCHES "^(a+)+b$")\nendif()')
    ),
}


def faults_in(report):
    if report is None:
        return [f"no report within {CPU_SECONDS} CPU s and {MEMORY_MB} MB"]
    crashes = [f"{crash['rule']} crashed: {crash['error'][:80]}" for crash in report["errors"]]
    found = any(finding["path"] == PLAIN for finding in report["findings"])
    return crashes if found else [*crashes, "the plain defect was missed"]


def measure(way, folder, base, head):
    if way == "worker":
        return cost_of(CAPS + WORKER, folder, base, head)
    return cost_of(CAPS + CHECK, "check", f"--repo={folder}", f"--base={base}", f"--head={head}", "--format=json")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--way", choices=["check", "worker"], action="append")
    parser.add_argument("words", nargs="*", metavar="WORD", default=[""])
    arguments = parser.parse_args()
    if not (names := [name for name in CASES if any(word in name for word in arguments.words)]):
        parser.error("no case has such a name")
    print(f"{'case':<42}{'way':<7}{'peak MB':>7}{'CPU s':>7}")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        base = commit(folder, BASE)
        for name in names:
            git(folder, "reset", "-q", "--hard", base)
            head = commit(folder, {path: text.encode() for path, text in (CASES[name]() | DEFECT).items()})
            for way in arguments.way or ["check", "worker"]:
                cost = measure(way, folder, base, head)
                faults = faults_in(cost.report)
                failures += bool(faults)
                said = faults or [f"{file['path']}: {file['reason']}" for file in cost.report["unread"]] or ["read"]
                figures = f"{name:<42}{way:<7}{cost.megabytes:>7.0f}{cost.cpu_seconds:>7.1f}"
                print(f"{figures}  {'FAILED: ' * bool(faults)}{'; '.join(said)}", flush=True)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
