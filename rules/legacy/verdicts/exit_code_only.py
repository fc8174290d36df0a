"""A launch is judged by its exit status, although the program can exit 0 without having passed."""

from rules.checks.rule import Example, Rule
from rules.core.finding import Severity
from rules.legacy.verdicts.exit_codes.findings import defects

_PROGRAM = """
    #include <cstdio>

    int main() {
      if (!peer_access_works()) {
        std::puts("SKIP: no peer access");
        return 0;
      }
      return copy_and_compare() ? 0 : 1;
    }
"""
_TEST = """
    import subprocess


    def test_peer_copy():
        done = subprocess.run(["build/peer_copy"], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
"""

RULE = Rule(
    id="exit-code-only",
    severity=Severity.MEDIUM,
    summary="A launch is judged by its exit status, although the program can skip or go wrong and still exit 0.",
    explanation=(
        "A test, a runner script, a CI step or a CTest entry takes status 0 for a pass, but the program can print a "
        "SKIP line, run no case or report wrong values, and then exit 0. On the machine where that happens, the run "
        "is green and has proved nothing.\n\n"
        "The evidence is one of:\n\n"
        "- the program's source, in C, C++, CUDA, HIP, Python or shell, where every way on from the message exits 0;\n"
        "- a sibling test that checks the same program's output for a skip, for wrong values or for `PASS`;\n"
        "- a known program: a GoogleTest binary whose filter matches nothing, whose tests can all skip, or with a test "
        "that prints a skip and returns; a unittest "
        "module whose tests can all skip, `ctest` with a filter that matches nothing, `compute-sanitizer` or "
        "`valgrind` without `--error-exitcode`, and nccl-tests or rccl-tests under `-c 0` or `-D`, or in "
        "`hypercube_perf`.\n\n"
        "Check the output as well, set `SKIP_REGULAR_EXPRESSION`, or make the program exit with a skip code that its "
        "runner knows. `skip_patterns` in the configuration adds the project's own skip messages."
    ),
    stays_quiet=(
        "The output, or a file that the program writes, is checked, here or in a helper. The program exits with a "
        "skip code, or skips one part and goes on. The launch sets a variable that the program consults beside its "
        "skip, such as `REQUIRE_GPU`. Nothing suggests that it can skip. A plain `pytest` or `unittest` "
        "step, or a script that a step runs by name and that says why it skips. nccl-tests and rccl-tests do fail on "
        "wrong values, so their exit status is otherwise enough."
    ),
    flagged=Example(
        base={"src/peer_copy.cu": _PROGRAM}, files={"tests/test_peer.py": _TEST}, at="tests/test_peer.py:6"
    ),
    quiet=Example(
        base={"src/peer_copy.cu": _PROGRAM},
        files={"tests/test_peer.py": f'{_TEST}        assert "SKIP" not in done.stdout, done.stdout\n'},
    ),
    check=defects,
)
