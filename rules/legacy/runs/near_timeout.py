"""A touched job or test that used most of its time limit."""

from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.facts.view import View


def check(view: View) -> Iterator[Defect | Undecided]:
    change = view.change
    if change is None or change.runs is None or not change.runs.jobs:
        yield Undecided(reason="no finished CI run was seen")
        return
    # Most reviews have no runs, and should not pay for importing what reads them.
    from rules.legacy.runs.durations import slow_jobs, slow_tests

    yield from slow_tests(change, change.runs)
    yield from slow_jobs(change, change.runs)


_TEST = """
import pytest


@pytest.mark.timeout(600)
def test_all_sizes():
    assert sweep(max_bytes=2**33).wrong == 0
"""
_LOG = """
tests/test_sweep.py::test_all_sizes PASSED
==== slowest durations ====
{0}s call     tests/test_sweep.py::test_all_sizes
==== 1 passed in {0}s ====
"""

RULE = Rule(
    id="near-timeout",
    severity=Severity.MEDIUM,
    summary="A job or test that the change touches used over 80% of its time limit in CI.",
    explanation=(
        "Compares what the finished CI runs took with a job's `timeout-minutes`, pytest-timeout's limit, or CTest's "
        "`TIMEOUT`. A job is touched if the change edits it, a script that it runs, or a test that ran in it. With so "
        "little room, a slower runner or a cold cache fails somebody else's pull request.\n\n"
        "Raise the limit, or trim or split the work. `thresholds.near_timeout` sets the share."
    ),
    stays_quiet=(
        "It was as near to its limit without the change: in the runs of the merge base, or else in the workflow's "
        "latest green run on another branch. The limit or the duration is unknown; pytest shows durations only in "
        "JUnit reports and with `--durations`. The job failed."
    ),
    flagged=Example(
        files={"tests/test_sweep.py": _TEST}, logs={"gpu": _LOG.format(571.25)}, at="tests/test_sweep.py:5"
    ),
    quiet=Example(files={"tests/test_sweep.py": _TEST}, logs={"gpu": _LOG.format(212.25)}),
    check=check,
    compares=True,
)
