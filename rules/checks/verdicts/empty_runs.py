"""The part of `exit-code-only` that is about a runner which finds nothing to run."""

from collections.abc import Iterator

from rules.core.finding import Defect, Severity
from rules.core.prose import code
from rules.core.traces import trace_text
from rules.facts.empty_runs import empty_runs
from rules.facts.view import View


def runs_of_nothing(view: View) -> Iterator[Defect]:
    for run in {each.node.place: each for each in reversed(list(empty_runs(view)))}.values():
        name, place = run.node.name, run.node.place
        yield Defect(
            place=place,
            symbol=run.node.symbol,
            subject=f"{name} runs nothing",
            severity=Severity.HIGH,
            message=f"{code(name)} runs no test here and exits 0: {run.why}. {run.advice}",
            gist=f"{code(name)} runs no test and passes",
            evidence=trace_text(
                [(f"{name} finds nothing to do, exits 0", place), (f"{run.lane.title} is green", run.lane.place)]
            ),
            blame=run.causes,
        )
