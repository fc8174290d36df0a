"""Finds a Python test in output that names it by a path from another folder, by a line, or only by its file."""

import ast
import posixpath
from enum import Enum, auto

from rules.legacy.python.module import load
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Test
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS
from rules.syntax.runs.evidence import FoldedSkip, Key, Session, Tally
from rules.syntax.runs.names import module_of


class Fit(Enum):
    NO = auto()
    PERHAPS = auto()
    SURELY = auto()


def fit_of_key(project: Project, test: Test, key: Key) -> Fit:
    """`key` has the test's name, or none where a whole class or module was skipped."""
    parts = key.scope.split(".") if key.scope else []
    for depth in (len(test.classes),) if key.name else range(len(test.classes), -1, -1):
        cut = len(parts) - depth
        if cut >= 0 and tuple(parts[cut:]) == test.classes[:depth]:
            fit = project.derived(_fit_of_module, test.path, ".".join(parts[:cut]), key.name or test.name)
            if fit is not Fit.NO:
                return fit
    return Fit.NO


def _fit_of_module(project: Project, path: str, module: str, test_name: str | None) -> Fit:
    if module in ("", "__main__"):  # run as a script, or from outside pytest's root
        rivals = project.search([f"def {test_name}("], "*.py")
        return Fit.SURELY if set(rivals) <= {path} else Fit.PERHAPS
    reported = module.split(".")
    if not (own := _shared_ending(reported, path)):
        return Fit.NO
    rivals = [
        other
        for other in project.named(posixpath.basename(path))
        if other != path and (test_name is None or test_name in (project.text(other, needed=False) or ""))
    ]
    best_rival = max((_shared_ending(reported, other) for other in rivals), default=0)
    if own < best_rival:
        return Fit.NO
    is_suffix = own == min(len(reported), len(module_of(path).split(".")))
    return Fit.SURELY if (is_suffix and own > best_rival) or (module == module_of(path) and own > 1) else Fit.PERHAPS


def _shared_ending(reported: list[str], path: str) -> int:
    pairs = list(zip(reversed(reported), reversed(module_of(path).split(".")), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))


def _fit_of_file(project: Project, test: Test, reported: str) -> Fit:
    if not reported.endswith(posixpath.basename(test.path)):
        return Fit.NO
    return project.derived(_fit_of_module, test.path, module_of(reported), None)


def in_session(project: Project, test: Test, session: Session) -> Tally | None:
    """What the dots and the folded skips of a session prove about a test. None if it may have run there unnamed."""
    folded = [skip for skip in session.folded if _fit_of_file(project, test, skip.path) is Fit.SURELY]
    rows = [
        (fit, row) for path, row in session.files.items() if (fit := _fit_of_file(project, test, path)) is not Fit.NO
    ]
    marks = next((row for fit, row in rows if fit is Fit.SURELY), Tally())
    own = [skip for skip in folded if _is_inside(test, skip)]
    of_module = [skip for skip in folded if _is_at_top_level(project, test.path, skip)]
    reason = next((skip.reason for skip in (*own, *of_module, *folded)), "")
    if (
        of_module
        or _is_skipped_by_name(project, test, session)
        or (own and _is_all(sum(skip.cases for skip in own), [test], trusted=_is_marked_whole(test, own)))
        or (folded and _is_all(sum(skip.cases for skip in folded), tests_in(project, test.path), trusted=False))
        or (not marks.executed and _is_all(marks.skipped, tests_in(project, test.path), trusted=not session.filtered))
    ):
        return Tally(skipped=1, reason=reason)
    if not session.unnamed:
        return Tally(reason=reason)
    if not marks.skipped and _is_all(marks.executed, tests_in(project, test.path), trusted=not session.filtered):
        return Tally(executed=1)
    every_dot_has_a_file = sum(row.executed for row in session.files.values()) >= session.executed
    return Tally() if every_dot_has_a_file and not any(row.executed for _, row in rows) else None


def _is_skipped_by_name(project: Project, test: Test, session: Session) -> bool:
    return any(
        fit_of_key(project, test, key) is Fit.SURELY and (not key.name or _is_all(cases, [test], trusted=False))
        for key, cases in session.named_skips.items()
        if key.name in (test.name, "")
    )


def _is_all(cases: int, tests: list[Test], *, trusted: bool) -> bool:
    """Whether that many cases are all of these tests'. Where their number is unknown, only if `trusted`."""
    if cases < max(1, len(tests)):
        return False
    counts = [test.case_count for test in tests]
    return (trusted or None not in counts) and cases >= sum(count.data if count else 1 for count in counts)


def _is_inside(test: Test, skip: FoldedSkip) -> bool:
    """CI runs a merge with the base branch, whose lines may differ, so the line must also look like a skip's."""
    extent, source = test.module.source.extent(test.function), test.module.source
    if extent.path != test.path or skip.line is None or not extent.line <= skip.line <= extent.end_line:
        return False
    return skip.line == extent.line or "skip" in source.lines[skip.line - 1].lower()


def _is_marked_whole(test: Test, skips: list[FoldedSkip]) -> bool:
    first_line = test.module.source.extent(test.function).line
    reasons = {
        node.value
        for mark in test.marks
        if mark.call and mark.name.startswith("skip")
        for node in ast.walk(mark.call)
        if isinstance(node, ast.Constant)
    }
    return any(skip.line == first_line and skip.reason in reasons for skip in skips)


def _is_at_top_level(project: Project, path: str, skip: FoldedSkip) -> bool:
    module = load(project, path)
    return module is not None and any(
        call.lineno <= (skip.line or 0) <= (call.end_lineno or 0) and not module.source.enclosing(call, *FUNCTIONS)
        for call in module.calls("pytest.skip", "pytest.importorskip")
    )
