"""Decides which defects are findings and which are notes: a slip gets a thread, a decision gets a line.

It goes by the code alone, and never by what a title or a description says.
"""

import posixpath

from msgspec.structs import replace

from rules.checks.rule import Rule
from rules.core import roles
from rules.core.finding import Decision, Defect, Identity, Severity
from rules.core.options import Options
from rules.core.prose import without_question
from rules.engine.catalog import family_of
from rules.engine.precedent import comes_with_a_copy, follows_convention
from rules.facts.affected import importers_of
from rules.facts.lanes import ci_lanes, lanes_in
from rules.facts.selection import is_collected
from rules.facts.view import Change, View
from rules.repo.project import Project

_ABOUT_GREEN = ("skips", "verdicts")


def severity_of(rule: Rule, defect: Defect, options: Options) -> Severity:
    return options.at(defect.place.path).severities.get(rule.id) or defect.severity or rule.severity


def is_note(rule: Rule, identity: Identity, defect: Defect, options: Options, change: Change | None) -> bool:
    if options.at(defect.place.path).enabled.get(rule.id):
        return False
    if options.fail_on and severity_of(rule, defect, options).reaches(options.fail_on):
        return False  # the author must not lift what only someone with write access may dismiss
    if not rule.earns_threads or _is_decided(defect, change):
        return True
    if change is None:
        return False
    is_taken_over = comes_with_a_copy(defect, change) or follows_convention(identity, defect, change)
    return is_taken_over or (family_of(rule.id) in _ABOUT_GREEN and _is_run_by_hand(change.head, defect.place.path))


def _is_run_by_hand(project: Project, path: str) -> bool:
    """A script outside the test folders that CI never starts. Whoever does reads its output, and trusts no colour."""
    is_script = path.endswith(".py") and "__main__" in (project.text(path, needed=False) or "")
    if not is_script or project.is_harness(f"{posixpath.dirname(path)}/-") or not roles.is_test_module(path):
        return False
    is_named = lanes_in(View(project, frozenset([path]))) or importers_of(project, path)
    return bool(ci_lanes(project)) and not (is_named or is_collected(project, path))


def _is_decided(defect: Defect, change: Change | None) -> bool:
    """Where older lines spell the harm out, and the change only runs into them, its author may well not know."""
    if change and defect.decision is Decision.WEAKENS:
        alike = (place for place in defect.related if place.note == "likewise")
        return any(map(change.diff.touches, (defect.place, *alike)))
    return defect.decision is not None


def as_note(defect: Defect) -> Defect:
    """A note asks nothing of the author."""
    return replace(defect, message=without_question(defect.message))
