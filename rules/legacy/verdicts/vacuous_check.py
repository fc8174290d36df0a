"""A check that cannot fail."""

import ast
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from msgspec.structs import replace

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.facts.native_files import bears_on_checks
from rules.facts.view import View
from rules.legacy.python.flow import each_judged
from rules.legacy.python.module import Module, load
from rules.legacy.python.skipping import is_skip
from rules.legacy.verdicts.vacuity import dropped, helpers, misuse, muted, nan, printed, tautologies

_MAX_USERS = 4
_FINDERS = (
    dropped.statements,
    dropped.unused_verdicts,
    printed.failures,
    tautologies.always_true,
    tautologies.meant_as_equality,
    tautologies.comma_for_equals,
    tautologies.self_comparisons,
    muted.swallowed,
    muted.commented_out,
    nan.blind_comparisons,
    misuse.slips,
)
_OF_PRINTED_VERDICTS = (dropped.unused_verdicts, printed.failures)


def check(view: View) -> Iterator[Defect | Undecided]:
    if bears_on_checks(view):
        from rules.checks.verdicts.native_checks import vacuous_native_checks

        yield from vacuous_native_checks(view)
    for path in view.harness_files(".py"):
        if module := load(view.project, path):
            yield from each_judged([module], partial(_defects, view))
            if view.base is not None:
                yield from each_judged([module], partial(_dropped_elsewhere, view))


def _dropped_elsewhere(view: View, module: Module) -> Iterator[Defect]:
    """A helper that stops raising disarms tests that the change does not touch. The first stands for them all."""
    project = view.project
    for helper in helpers.quiet_helpers(module):
        paths = [
            p for p in project.search([f"{helper.name}("], "*.py") if project.is_harness(p) and not view.concerns([p])
        ]
        users = filter(None, (load(project, path, needed=False) for path in paths[:_MAX_USERS]))
        defects = (defect for user in users for defect in helpers.dropped_results(user))
        yield from islice((defect for defect in defects if module.source.extent(helper) in defect.blame), 1)


def _defects(view: View, module: Module) -> Iterator[Defect]:
    by_helpers = list(helpers.dropped_results(module, view.base))
    others = [defect for finder in _FINDERS for defect in _unless_read_from_outside(module, finder)]
    if view.base and "#" in module.source.text and (before := view.base.text(module.path, needed=False)):
        told = {defect.symbol for defect in others if defect.subject == "commented-out assertion"}
        others += [defect for defect in muted.switched_off(module, before) if defect.symbol not in told]
    calls = [place for defect in by_helpers for place in (defect.place, *defect.related)]
    extents = {module.source.symbol(each): module.source.extent(each) for each in module.source.functions if calls}
    covered = {symbol for symbol, extent in extents.items() if any(map(extent.overlaps, calls))}
    # An assertion that gave way to a helper which only prints is one cause with it.
    kept = (each for each in others if each.subject != "commented-out assertion" or each.symbol not in covered)
    return _one_for_each_function([each for each in (*by_helpers, *kept) if not _is_skipped(module, each)])


def _is_skipped(module: Module, defect: Defect) -> bool:
    """Nothing passes in a test that is skipped outright, and nothing runs below a `return`."""
    own = (function for function in module.source.functions if module.source.symbol(function) == defect.symbol)
    return any(
        is_skip(module, function.body[0])
        or "pytest.mark.skip" in map(module.qualified, function.decorator_list)
        or any(isinstance(each, ast.Return) and (each.end_lineno or 0) < defect.place.line for each in function.body)
        for function in own
    )


def _unless_read_from_outside(module: Module, finder: Callable[[Module], Iterator[Defect]]) -> list[Defect]:
    found = list(finder(module))
    return [] if found and finder in _OF_PRINTED_VERDICTS and printed.is_judged_by_a_launcher(module) else found


def _one_for_each_function(defects: list[Defect]) -> Iterator[Defect]:
    """Copies in one function are one finding, which grows with each new copy and is mended as a whole."""
    groups: dict[tuple[str, str], list[Defect]] = {}
    for defect in sorted(defects, key=lambda defect: defect.place):
        groups.setdefault((defect.symbol, defect.subject), []).append(defect)
    muted_functions = {symbol for symbol, subject in groups if subject == "commented-out assertion"}
    drops_a_helper = any(subject.startswith("result of ") for _, subject in groups)
    for (symbol, subject), (first, *rest) in groups.items():
        if (drops_a_helper or symbol in muted_functions) and subject in ("printed failure", "unasserted verdict"):
            continue  # the print goes with the check that is reported
        others = tuple(defect.place.noted("likewise") for defect in rest)
        fixes = [defect.fix for defect in (first, *rest)]
        yield replace(
            first,
            related=(*others, *first.related),
            blame=(*others, *first.blame),
            magnitude=first.magnitude + len(rest),
            fix=tuple(edit for fix in fixes for edit in fix) if all(fixes) else (),
        )


_TEST = """\
import torch
from kernels import softmax


def test_softmax():
    x = torch.randn(8, 64, device="cuda")
    {}torch.allclose(softmax(x), x.softmax(-1))
"""

RULE = Rule(
    id="vacuous-check",
    severity=Severity.HIGH,
    summary="A check that cannot fail.",
    explanation="The test looks as if it compared something, and passes whatever the result is:\n\n"
    "- a comparison or `allclose` whose result is dropped, only printed, or returned to pytest;\n"
    "- a helper that returns or prints a mismatch, and whose result nothing acts on (medium);\n"
    "- a tensor compared with itself or with its alias;\n"
    "- an asserted tuple, string or generator, or an expected value given to `assertTrue`;\n"
    "- an `AssertionError` that is caught and forgotten;\n"
    "- a test tool that has no effect as it is used, such as `pytest.raises` outside a `with`, or a mock's "
    "`called_once_with` (medium);\n"
    "- a commented-out assertion on a result that nothing else checks, or one that the change comments out;\n"
    "- `diff > tol` as the test for a mismatch, which NaN passes (medium). In C, CUDA and HIP the test is "
    "played with each distance between two results too large, and then NaN, which `std::max` and `fmax` drop too;\n"
    "- a C, CUDA or HIP program that checks with `assert` alone, where every build in CI defines `NDEBUG`, or "
    "that drops the answer of its only check.\n\n"
    "Assert the comparison, or use one that raises, such as `torch.testing.assert_close`.",
    stays_quiet="Functions that raise; statements inside `pytest.raises`; diagnostics printed beside a real check; "
    "a PASS or FAIL line that whatever launches the script looks for; "
    "retries; `x == x` as a test for NaN; benchmarks that print their error. A file that already drops every result "
    "of a helper is not told so again for one more call, nor a new file where five others do the same. A "
    "commented-out assertion under a comment that says why it is off. A compiled test that asks for NaN anywhere, "
    "checks the same data in another way, or has no GPU code. An `assert` beside other checks, or where one lane "
    "builds without `NDEBUG` or the project sets that itself.",
    flagged=Example(files={"tests/test_softmax.py": _TEST.format("")}, at="tests/test_softmax.py:7"),
    quiet=Example(files={"tests/test_softmax.py": _TEST.format("assert ")}),
    check=check,
    yields_to=("exit-code-only",),
)
