"""GitHub jobs that sum up other jobs for branch protection, and pass although those did not."""

import re
from collections.abc import Iterator

from rules.core.finding import Defect, Severity, Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code, listed
from rules.core.regex import regex
from rules.core.traces import trace_text
from rules.facts.gates import Gate
from rules.facts.view import View

_GATE_NAME = regex(
    r"gate|required|all[-_ ].*(pass|green|done|ok|succe|complete)|(ci|tests?|checks?)[-_ ](pass|ok|green|succe|status)",
    re.I,
)
_BUILDS = regex(r"build|compile|image|container|wheel", re.IGNORECASE)
_PERMISSION = regex(r"needs\.([\w-]+)\.outputs\.([\w-]*(?:authori[sz]ed|approved|permitted|trusted)[\w-]*)", re.I)
_RUNS_ANYWAY = regex(r"always\(\)|cancelled\(\)|failure\(\)")
_ALL_MUST_PASS = "Fail unless every result is `success`?"


def judge_gate(gate: Gate, view: View) -> Iterator[Defect | Undecided]:
    reads_results = [place for place, row in gate.lines if re.search(r"needs\b.*\.result", row)]
    is_named_gate = bool(_GATE_NAME.search(f"{gate.key} {gate.title}"))
    if not (reads_results or is_named_gate):
        return
    tests = listed([code(job) for job in gate.tests], conjunction="or")
    if not _RUNS_ANYWAY.search(gate.condition):
        if is_named_gate and not gate.is_needed and (gate.passes("success") is True or reads_results):
            what = f"is skipped when {tests} fails, and GitHub counts a skipped required check as passed"
            advice = "Give it `if: always()`, and fail unless every result is `success`?"
            yield _defect(gate, gate.place, "skipped", "failure", what, advice)
        return
    place = next(iter(reads_results), gate.place)
    on_failure, on_cancel = gate.passes("failure"), gate.passes("cancelled")
    if on_failure is True and (is_named_gate or on_cancel is False):
        if not gate.is_needed and "success" not in gate.condition:
            yield _defect(gate, place, "failure", "failure", f"passes even when {tests} fails", _ALL_MUST_PASS)
    elif on_failure is False and on_cancel is True:
        what = f"passes when {tests} is cancelled, which is also how a timeout ends"
        yield _defect(gate, place, "cancelled", "cancelled", what, _ALL_MUST_PASS)
    elif on_failure is False and (unwatched := _unwatched(gate)) and gate.passes("skipped") is True:
        what = f"passes when {code(unwatched)} fails: the tests are then skipped, and it accepts that"
        yield _defect(gate, place, "upstream", "skipped", what, f"Add {code(unwatched)} to its `needs`?")
    elif is_named_gate and (gaps := tuple(end for end in (on_failure, on_cancel) if isinstance(end, Gap))):
        yield Undecided(path=place.path, symbol=gate.key, reason=gaps[0].reason, gaps=gaps[:1], places=(place,))
    yield from _without_permission(gate)


def _without_permission(gate: Gate) -> Iterator[Defect]:
    place, found = next(
        ((place, found) for place, row in gate.lines if (found := _PERMISSION.search(row))), (None, None)
    )
    if place and found:
        granted, refused = ({found[1]: {found[2]: answer}} for answer in ("true", "false"))
        ignores_tests = all(gate.passes(result, refused) is True for result in ("skipped", "failure"))
        if ignores_tests and gate.passes("failure", granted) is not True:
            what = f"passes when {code(found[2])} is false and no test ran, so an untested change looks ready to merge"
            yield _defect(gate, place, "permission", "skipped", what, "Fail on that path?")


def _unwatched(gate: Gate) -> str | None:
    """A build that the tests need and the gate does not. A job that a condition asks may be there to skip the tests."""
    builds = (
        need.job
        for need in gate.upstream
        if not need.condition or (_BUILDS.search(need.job) and not _RUNS_ANYWAY.search(need.condition))
    )
    return next((job for job in builds if job not in gate.needs), None)


def _defect(gate: Gate, place: Place, subject: str, result: str, what: str, advice: str) -> Defect:
    ending = "is skipped, which counts as passed" if subject == "skipped" else "passes"
    return Defect(
        place=place,
        symbol=gate.key,
        subject=f"gate {subject}",
        message=f"{code(gate.key)} {what}. {advice}",
        gist=f"the gate {code(gate.key)} can pass although its tests did not",
        evidence=trace_text([(f"{gate.tests[0]} ends as {result}", gate.test_place), (f"{gate.key} {ending}", place)]),
        severity=Severity.MEDIUM,
        blame=(gate.extent,),
    )
