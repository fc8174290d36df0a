"""How CTest judges one test by its output, its exit code and its properties.

The order is that of `cmCTestRunTest::EndTest`: a skip comes first, then the patterns, then the exit code.
"""

from msgspec import Struct

from rules.core.marks import NO_MARKS, Marks
from rules.model.native.cmake.model import CTest
from rules.model.native.cmake.variables import items
from rules.model.world.context import Play
from rules.model.world.outcome import Outcome
from rules.model.world.patterns import found
from rules.model.world.texts import PASSED, Status, Text, joined
from rules.model.world.tree import Loss, Node

_TRUE = ("1", "ON", "TRUE", "YES", "Y")


class CTestResult(Struct, frozen=True):
    """In `Play.seen`."""

    test: CTest
    node: Node
    skipped: bool | None
    """Whether CTest shows it as skipped. None where that is unknown."""
    status: Status
    """A skipped test passes."""


def judged(test: CTest, outcome: Outcome, play: Play) -> Status:
    output = joined((*outcome.stdout, *outcome.stderr), "\n").marked(outcome.silence)
    skipped = _is_skipped(test, outcome.status, output, play)
    status = _verdict(test, outcome, output, play)
    if skipped is not False:
        status = PASSED if skipped else status.or_else(PASSED)
    play.seen.append(CTestResult(test, outcome.node, skipped, status))
    return status


def _is_skipped(test: CTest, status: Status, output: Text, play: Play) -> bool | None:
    if is_set(test, "DISABLED"):
        return True
    by_code: bool | None = False
    if wanted := test.properties.get("SKIP_RETURN_CODE"):
        by_code = None if status.code is None else str(status.code) == wanted.data
    by_output = _matches(test, "SKIP_REGULAR_EXPRESSION", output, play, when_healthy=False)
    return True if by_code or by_output else None if None in (by_code, by_output) else False


def _verdict(test: CTest, outcome: Outcome, output: Text, play: Play) -> Status:
    status, marks = outcome.status, output.marks
    if required := test.properties.get("PASS_REGULAR_EXPRESSION"):
        status = _holds(_matches(test, "PASS_REGULAR_EXPRESSION", output, play, when_healthy=True), marks)
        place = required.origins[0] if required.origins else test.place
        if play.fault in outcome.status.fails_with:
            outcome.node.loss = Loss("pass-pattern", place, output_checked=True)
    if "FAIL_REGULAR_EXPRESSION" in test.properties:
        forbidden = _matches(test, "FAIL_REGULAR_EXPRESSION", output, play, when_healthy=False)
        status = status.and_then(_holds(None if forbidden is None else not forbidden, marks))
    if not is_set(test, "WILL_FAIL"):
        return status
    return PASSED if play.healthy and play.fault not in status.marks else status.negated()


def _holds(outcome: bool | None, marks: Marks) -> Status:
    return Status.of(outcome, NO_MARKS if outcome else marks)


def _matches(test: CTest, name: str, output: Text, play: Play, *, when_healthy: bool) -> bool | None:
    if name not in test.properties:
        return False
    hits = [found(pattern, output.data) for pattern in items(test.properties[name].data)]
    if True in hits or (output.known and None not in hits):
        return True in hits
    return when_healthy if play.healthy and play.fault not in output.marks else None


def is_set(test: CTest, name: str) -> bool:
    return name in test.properties and test.properties[name].data.upper() in _TRUE
