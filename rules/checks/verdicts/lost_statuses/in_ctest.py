"""Failures that a CTest entry lets go."""

from collections.abc import Iterator

from rules.checks.verdicts.lost_statuses.in_shell import Lost, by_cause, has_wording
from rules.core.finding import Defect, Severity, Undecided
from rules.core.prose import code
from rules.core.traces import trace_text
from rules.facts.ctest_statuses import hidden_statuses, lost_in_commands
from rules.facts.view import View

_WORDING = {
    "PASS_REGULAR_EXPRESSION": (
        "With `PASS_REGULAR_EXPRESSION`, CTest ignores the exit status. So {test} passes on {value} even where {how}. "
        "Drop the property, or add a `FAIL_REGULAR_EXPRESSION` for that?"
    ),
    "SKIP_REGULAR_EXPRESSION": (
        "CTest looks for {value} before it looks at the exit status. So {test} shows as skipped, and the run is green, "
        "where {how}. Give each case its own entry, with `gtest_discover_tests`?"
    ),
    "SKIP_RETURN_CODE": (
        "GoogleTest exits 1 where {how}, and CTest is told that 1 means a skip. So {test} cannot fail. "
        "Use another code, such as 77."
    ),
}


def lost_in_ctest(view: View, lists: list[str]) -> Iterator[Defect | Undecided]:
    dropped = (pair for pair in lost_in_commands(view.project, lists) if has_wording(pair[1]))
    yield from by_cause((Lost(loser, node.name, node.place, None) for node, loser in dropped), view)
    for hidden in hidden_statuses(view.project, lists):
        test, failure = hidden.test, hidden.failure
        how = f"{failure.what} ({code(failure.place)})"
        trace = [(f"{failure.what}, so it exits non-zero", failure.place), (f"{hidden.name} applies", hidden.place)]
        yield Defect(
            place=hidden.place,
            symbol=test.symbol,
            subject=f"{hidden.name} {test.written_name}",
            kind=hidden.name,
            severity=Severity.MEDIUM,
            message=_WORDING[hidden.name].format(test=code(test.name), value=code(hidden.value), how=how),
            gist=f"a failing {code(test.name)} leaves CTest green",
            evidence=trace_text([*trace, ("CTest counts no failure", test.place)]),
            blame=(test.place, *test.calls, failure.place),
        )
