"""A test's failure that cannot reach the job."""

from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.facts.view import View
from rules.legacy.verdicts.gate_jobs import gate_jobs
from rules.legacy.verdicts.native_statuses import native_statuses
from rules.legacy.verdicts.python_statuses import python_statuses
from rules.legacy.verdicts.shell_statuses import shell_statuses


def check(view: View) -> Iterator[Defect | Undecided]:
    yield from shell_statuses(view)
    yield from gate_jobs(view)
    yield from python_statuses(view)
    yield from native_statuses(view)


_WORKFLOW = """
    on: pull_request
    jobs:
      gpu:
        runs-on: [self-hosted, h100]
        timeout-minutes: 30
        steps:
          - run: |
              nvidia-smi
              pytest tests | tee pytest.log
"""

RULE = Rule(
    id="lost-exit-status",
    severity=Severity.HIGH,
    summary="A test's failure cannot reach the job",
    explanation="""
        The tests run, fail, and the job is green. The rule follows each test's exit status up to its job as bash and
        the CI system do, with each system's default shell options, and reports where it stops:

        - a pipe without `pipefail`, `|| true`, a branch that only prints, or a later command's status that wins;
        - a background test with a bare `wait` or none, `find -exec`,
          and a saved status or step output that nothing reads;
        - a log that decides in place of the status, where a test that dies without printing a verdict passes;
        - `continue-on-error`, `allow_failure` or `soft_fail`, and a `-` before a line of make or tox;
        - a GitHub gate job that passes when its test jobs failed, were cancelled or were not allowed to run;
        - an unchecked `subprocess.run`, `Process.exitcode` or `pytest.main`, and a dropped `RUN_ALL_TESTS()`.

        A test is a test runner, a program named as a test, a script among the tests that asserts, or one of the
        repository's compiled programs that a step named for tests starts.

        It is medium for a script that no CI file launches, for a gate job, and where the test's log is still checked.
        Tests of one script that lose their status in the same way make one finding.
    """,
    stays_quiet="""
        - Clean-up, diagnostics, and whatever runs only after another test has failed.
        - A status that is saved and returned later, written to a file, or judged by a later step.
        - A run whose JUnit report a later script reads, and can fail on.
        - A process that the script kills before it waits for it.
        - A test that is retried, or that is expected to fail.
        - A failure that is tolerated on purpose where the log or report decides instead, where an expression chooses
          it row by row, or where the job's or step's name says so ("experimental", "optional", "flaky").
        - A new step with `continue-on-error` where two test steps already have it, and a tolerated failure that the
          pull request's text announces.
        - A gate that accepts skipped jobs, which is how path filters work, unless a failed build can cause the skip.
        - A plain list of test programs that no CI file launches: a person reads its output.
        - One more test in a script that already loses its tests' statuses for want of `set -e` or `pipefail`.
        - A script that sources a file which cannot be read, since that may turn on `set -e`.
    """,
    flagged=Example(files={".github/workflows/gpu.yml": _WORKFLOW}, at=".github/workflows/gpu.yml:9"),
    quiet=Example(files={".github/workflows/gpu.yml": _WORKFLOW.replace("- run:", "- shell: bash\n            run:")}),
    check=check,
    yields_to=("silent-skip",),
)
