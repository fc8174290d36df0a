"""Failures that a CTest property lets go."""

from collections.abc import Iterator

from rules.core.finding import Defect, Severity
from rules.core.prose import code
from rules.core.traces import trace_text
from rules.facts.pass_patterns import hidden_statuses
from rules.facts.view import View


def hidden_by_patterns(view: View, lists: list[str]) -> Iterator[Defect]:
    for hidden in hidden_statuses(view, lists):
        test, failure = hidden.test, hidden.failure
        trace = [(f"{failure.what}, so it exits non-zero", failure.place), ("the pattern matches", hidden.place)]
        yield Defect(
            place=hidden.place,
            symbol=test.symbol,
            subject=f"pass-pattern {test.written_name}",
            kind="pass-pattern",
            severity=Severity.MEDIUM,
            message=f"With `PASS_REGULAR_EXPRESSION`, CTest ignores the exit status. So {code(test.name)} passes on "
            f"{code(hidden.pattern)} even where {failure.what} ({code(failure.place)}). Drop the property, or add a "
            "`FAIL_REGULAR_EXPRESSION` for that?",
            gist=f"a failing {code(test.name)} can count as passed",
            evidence=trace_text([*trace, ("CTest shows Passed", test.place)]),
            blame=(test.place, *test.calls, failure.place),
        )
