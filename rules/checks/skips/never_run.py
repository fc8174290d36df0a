from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.checks.skips.unrun.causes import defects_of
from rules.checks.skips.unrun.orphans import Orphan, Site, doubts, judge
from rules.checks.skips.unrun.unseen import trigger_defects, uncollected_defect, unlisted_defects
from rules.core.finding import Defect, Severity, Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import counted
from rules.facts.affected import narrowed
from rules.facts.parts import Names
from rules.facts.steering import edited_names, is_plainly_run, selected_alike, steered_files
from rules.facts.suites import tests_in
from rules.facts.uncollected import is_meant_as_tests, newly_uncollected
from rules.facts.view import View

_MAX_STEERED = 24


def check(view: View) -> Iterator[Defect | Undecided]:
    project, change = view.project, view.change
    written = (path for path in view.harness_files(".py") if "def " in (project.text(path) or ""))
    edited = {path: among for path in written if (among := edited_names(view, path)) != frozenset()}
    steered = list(dict.fromkeys(steered_files(change))) if change else []
    for path, among in edited.items():
        yield from map(uncollected_defect, newly_uncollected(view, path, among))
    for path in view.harness_files(".yml", ".yaml"):
        yield from trigger_defects(view, path)
    yield from unlisted_defects(change) if change else ()
    asked = edited | dict.fromkeys(steered[:_MAX_STEERED])
    sites = (site for path, among in asked.items() for site in _sites(view, path, among, path in steered))
    found = [verdict for site in sites for verdict in judge(site, view)]
    yield from dict.fromkeys(each for each in found if isinstance(each, Undecided))
    yield from defects_of([each for each in found if isinstance(each, Orphan)], view)
    if (left := steered[_MAX_STEERED:]) and not found:
        reason = f"too much to follow: {counted(len(left), 'test file')} from here on may have lost a lane"
        yield from doubts(Gap(Place.at(left[0], 1), reason), left[0], change)


def _sites(view: View, path: str, among: Names, is_steered: bool) -> Iterator[Site]:
    """The tests that are new, or that something new may keep out."""
    project, change = view.project, view.change
    if not (project.options.covers(path) and is_meant_as_tests(project, path)):
        return
    among = narrowed(view, path, among)
    tests = (
        []
        if (change is None or path in change.diff.added) and is_plainly_run(project, path)
        else tests_in(project, path, among)
    )
    old = (
        {test.names: test for test in tests_in(change.base, change.diff.base_path(path), among)}
        if change and tests
        else {}
    )
    gone = (
        [old[names] for names in sorted(old.keys() - {test.names for test in tests})] if len(tests) <= len(old) else []
    )
    for test in tests:
        if (before := old.get(test.names)) is None or is_steered or not selected_alike(before, test):
            yield Site(test, before, () if before else gone)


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
_HIDDEN = {
    "tests/test_reduce.py": """
        import farm
        from kernels import ring_sum


        @farm.tier(2)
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

The rule plays each lane, and collects the file as each of its commands would. It reports a test that all of them leave
out, be that by a filter, a hand-kept list, a switch that never reaches the test, or a name that pytest does not
collect. A test in shell, C, CUDA or HIP is reported when its neighbours are listed one by one and no file names it.

It is a note where the change spells it out, as with a command that is commented out or a mark such as `manual`, and
where the project leaves out its older tests in the same way. `skipjack why TEST` shows the reasoning for any Python
test.
""",
    stays_quiet="""
Where any lane selects the test, be it nightly or manual, or the repository has no CI that runs Python tests. For a test
that is deleted, skipped outright, a benchmark, or in a folder such as `manual`. Where something that cannot be read
[may run it](../ci-systems.md#what-may-run-a-test-unseen), the report says what was not checked. `scan` does not look at
shell and C tests.
""",
    flagged=Example(base=_BASE, files=_SLOW_TEST, at="tests/test_reduce.py:5"),
    quiet=Example(base=_BASE, files=_SLOW_TEST | _NIGHTLY),
    hidden=Example(files=_HIDDEN),
    check=check,
    compares=True,
    yields_to=("silent-skip", "always-skipped"),
)
