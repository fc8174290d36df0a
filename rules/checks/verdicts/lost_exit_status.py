"""A test's failure that cannot reach the job."""

from collections.abc import Iterator

from rules.checks.rule import Example, Rule, at_each
from rules.checks.verdicts.lost_statuses import in_shell
from rules.checks.verdicts.lost_statuses.in_gates import judge_gate
from rules.checks.verdicts.lost_statuses.in_python import dropped_in_python
from rules.core.finding import Defect, Severity, Undecided
from rules.core.marks import Gap
from rules.core.prose import code
from rules.facts.failures import LostFailure, early_ends, launches_to_try, lost_failure, unfollowed
from rules.facts.gates import gates_in
from rules.facts.launch_stages import left_unplayed
from rules.facts.native_files import lists_with_verdicts
from rules.facts.view import View
from rules.facts.zero_exits import dropped_suite_results, zero_exits


def check(view: View) -> Iterator[Defect | Undecided]:
    losses = list(in_shell.unseen_tests(view))
    for site in launches_to_try(view):
        if isinstance(site, Gap):
            yield Undecided(path=site.place.path, reason=site.reason, gaps=(site,))
        elif failure := lost_failure(site):
            verdict = judge(failure, view)
            losses += [verdict] if isinstance(verdict, in_shell.Lost) else []
            yield from [verdict] if isinstance(verdict, Defect | Undecided) else []
    yield from in_shell.by_cause(losses, view)
    for node, gap in unfollowed(view):
        yield Undecided(
            path=gap.place.path, symbol=node.symbol or None, reason=gap.reason, gaps=(gap,), places=(gap.place,)
        )
    yield from left_unplayed(view)
    for gap in early_ends(view):
        yield Undecided(reason=gap.reason, gaps=(gap,), places=(gap.place,))
    yield from at_each(gates_in, judge_gate)(view)
    yield from _by_their_own_hand(view)
    if lists := lists_with_verdicts(view):
        from rules.checks.verdicts.lost_statuses.in_ctest import lost_in_ctest

        yield from lost_in_ctest(view, lists)


def judge(failure: LostFailure, view: View) -> in_shell.Lost | Defect | Undecided | None:
    launch = failure.launch
    if failure.loser:
        return in_shell.as_lost(failure, failure.loser, view)
    if failure.in_python and launch.written:
        return dropped_in_python(failure, launch.written)
    place = launch.node.place
    gaps = failure.gaps or (Gap(place, "this test's failure is handed on, and what reads it is not known"),)
    return Undecided(
        path=place.path, symbol=launch.node.symbol, reason=gaps[0].reason, gaps=gaps, places=(gaps[0].place,)
    )


def _by_their_own_hand(view: View) -> Iterator[Defect]:
    for ending in zero_exits(view):
        yield Defect(
            place=ending.place,
            symbol=ending.symbol,
            subject="exits-zero",
            message=f"This ends the run with status 0 {ending.when}, so the job passes. "
            "Exit with a non-zero status there.",
            gist="the harness exits 0 after a failure",
            fix=ending.fix,
        )
    for name, place, rest in dropped_suite_results(view):
        yield Defect(
            place=place,
            symbol="main",
            subject=name,
            message=f"The result of {code(f'{name}()')} never reaches the exit status, so the program exits 0 when "
            "tests fail. Return it from `main`.",
            gist="failed tests do not change the exit status",
            blame=(rest,),
        )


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
The tests run, fail, and the job is green. The rule lets each test's process exit 1, follows the job to its end as bash,
Python, CTest and the CI system would, and reports where the failure stops: a pipe without `pipefail`, `|| true`, a bare
`wait`, an unchecked `subprocess.run`, a gate job that passes although its test jobs did not, and the like.

It is medium for a script that no CI file launches, for a gate job, and where the test's log is still checked.
`continue-on-error`, `allow_failure` or `soft_fail` that the change itself writes is a note.
""",
    stays_quiet="""
Where the failure still decides, through a saved status, a retry or a later step that judges the report. For clean-up
and diagnostics. Where the job's or step's name says that it may fail ("experimental", "optional", "flaky"), or an
expression chooses that row by row. And for one more test in a script that already loses its tests' statuses.

A gate may accept skipped jobs, since that is how path filters work, unless a failed build can cause the skip.
""",
    flagged=Example(files={".github/workflows/gpu.yml": _WORKFLOW}, at=".github/workflows/gpu.yml:9"),
    quiet=Example(files={".github/workflows/gpu.yml": _WORKFLOW.replace("- run:", "- shell: bash\n            run:")}),
    hidden=Example(files={".github/workflows/gpu.yml": _WORKFLOW.replace("pytest tests", "${{ vars.TEST_COMMAND }}")}),
    check=check,
    yields_to=("silent-skip",),
)
