from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.facts.view import View
from rules.legacy.skips.novelty import files_with_tests, new_in
from rules.legacy.skips.unrun.causes import defects_of
from rules.legacy.skips.unrun.misnamed import misnamed_file
from rules.legacy.skips.unrun.orphans import Orphan, orphans_in
from rules.legacy.skips.unrun.triggers import dead_triggers
from rules.legacy.skips.unrun.uncollected import renamed_away, uncollected
from rules.legacy.skips.unrun.unlisted import unlisted


def check(view: View) -> Iterator[Defect | Undecided]:
    for path in files_with_tests(view):
        yield from new_in(view, path, uncollected)
        yield from new_in(view, path, misnamed_file)
        yield from renamed_away(view.change, path) if view.change else ()
    for path in view.harness_files(".yml", ".yaml"):
        yield from new_in(view, path, dead_triggers)
    yield from unlisted(view.change) if view.change else ()
    found = list(orphans_in(view))
    yield from dict.fromkeys(item for item in found if isinstance(item, Undecided))
    yield from defects_of([item for item in found if isinstance(item, Orphan)], view)


_BASE = {
    ".github/workflows/gpu.yml": """
        on: pull_request
        jobs:
          unit:
            runs-on: [self-hosted, gpu]
            steps:
              - run: pytest tests -m "not slow"
        """,
}
_SLOW_TEST = {
    "tests/test_reduce.py": """
        import pytest
        from kernels import ring_sum


        @pytest.mark.slow
        def test_large_ring():
            assert ring_sum(ranks=64) == 2016
        """,
}
_NIGHTLY = {
    ".github/workflows/nightly.yml": """
        on:
          schedule: [{cron: "0 2 * * *"}]
        jobs:
          slow:
            runs-on: [self-hosted, gpu]
            steps:
              - run: pytest tests -m slow
        """,
}

RULE = Rule(
    id="never-run",
    severity=Severity.MEDIUM,
    summary="A test that no CI lane runs.",
    explanation="""
A test that a change adds, or takes out of its last lane, appears in no report: not as passed, failed or skipped.
The rule works out what each lane's pytest, unittest or script command selects, and reports a test that all of them
leave out:

- by `-m`, `-k`, `testpaths`, `--ignore`, `--deselect`, `collect_ignore` or node ids;
- by a hand-kept list of files that lacks it, or a command that was removed or commented out;
- by an environment variable or a pytest option that no lane turns on, such as `RANK` without `torchrun`, or
  that the job sets and `docker run`, tox or `env -i` does not pass on;
- because its file is run as a script that never calls it, also by a driver that finds its files by a glob.

It also reports a test that a second definition replaces, a file, class or function whose name pytest does not
collect, an `async` test in a plain `TestCase`, and a workflow whose `paths` filter can match nothing.
Tests that share a cause make one finding. `skipjack why TEST` shows the reasoning for any Python test.

A test in shell, C, CUDA or HIP is reported when no other file names it, and the change either takes it off a list or
adds it beside tests that a CI file, a script or a build file lists one by one.
""",
    stays_quiet="""
- Any lane selects the test, be it nightly or manual.
- A lane that might select it cannot be read: its work is defined outside the repository, whatever it is called; it is a
  template that may start tests; or it has an unknown command and names the test's folder or a pattern for test files.
  The report then says what was not checked.
- A `conftest.py` hook changes the selection, or a script or a list that Skipjack does not follow names the test's
  file. That is said too. A linter's settings and a workflow's path filters do not count.
- The repository has no CI that runs Python tests, unless the change switches the last such command off.
- A new test file lies among files of which fewer than two thirds are run: that is the project's habit.
- A new test's mark is one that five older files carry, or whose registration says that CI leaves it out.
- The test is deleted, is skipped outright, is a benchmark, or has a mark or folder such as `manual`.
- An opt-in test whose name, switch or reason says that it profiles, or needs an outside service or credentials.
- `__test__`, a hook, or a lane's own `-o` or `-c` makes pytest collect a name that it would pass over.
- A function that another test calls or spawns, and a new file that holds a path on somebody's own machine.
- The pull request's text says that it disables or removes tests, or a renamed test's docstring says that it is off.
- A shell or C test fits a pattern such as `*.cu` in a file near it. `scan` does not look at such tests.
""",
    flagged=Example(base=_BASE, files=_SLOW_TEST, at="tests/test_reduce.py:5"),
    quiet=Example(base=_BASE, files=_SLOW_TEST | _NIGHTLY),
    check=check,
    compares=True,
    yields_to=("silent-skip", "always-skipped"),
)
