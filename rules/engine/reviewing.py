"""Runs the rules on a change or on one tree."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from rules.checks.rule import Rule
from rules.core.announcements import is_announced, merges_upstream
from rules.core.finding import Defect, Finding, Identity, Severity, Undecided
from rules.core.place import DESCRIPTION_PATH
from rules.engine.catalog import all_rules
from rules.engine.fix_trials import proven_fixes
from rules.engine.gaps import gaps_to_show
from rules.engine.habits import folded, habits_among
from rules.engine.novelty import files_at_base, is_new, only_moved
from rules.engine.placement import place_finding
from rules.engine.precedent import follows_convention
from rules.engine.report import Report, Unread
from rules.engine.sighting import Sighting, look
from rules.engine.suppressions import added_suppressions, is_silenced
from rules.facts.view import Change, View
from rules.repo.project import Project

Sightings = dict[str, tuple[Rule, Sighting]]
_WHOLESALE = 300
"""Nobody writes this many new files for one pull request: they were taken over from elsewhere."""


def check(change: Change, rules: Sequence[Rule] | None = None) -> Report:
    """What the change brings in or makes worse."""
    sightings = {rule.id: (rule, brought_in(rule, change)) for rule in chosen(change.head, rules)}
    return _report(sightings, change.head.derived(_view_of, change.diff.touched, change.base), change)


def _view_of(head: Project, touched: frozenset[str], base: Project) -> View:
    return View(head, touched, base=base)


def scan(project: Project, focus: frozenset[str] | None = None, rules: Sequence[Rule] | None = None) -> Report:
    """Everything in one tree."""
    view = View(project, focus)
    sightings = {rule.id: (rule, look(rule, view)) for rule in chosen(project, rules)}
    for _, seen in sightings.values():
        seen.defects = {key: found for key, found in seen.defects.items() if view.concerns([found.place.path])}
    return _report(sightings, view, None)


def chosen(project: Project, rules: Sequence[Rule] | None) -> Sequence[Rule]:
    if rules is not None:
        return rules
    return [rule for rule in all_rules() if project.options.enabled.get(rule.id, rule.on_by_default)]


def brought_in(rule: Rule, change: Change) -> Sighting:
    diff = change.diff
    view = change.head.derived(_view_of, diff.touched, change.base)
    if rule.compares:
        return look(rule, replace(view, change=change), diff.base_path)
    now = look(rule, view, diff.base_path)
    if now.defects:
        before = look(rule, View(change.base, files_at_base(now, change), head=change.head))
        now.crash = now.crash or before.crash
        for identity in only_moved(now, before, change):
            del now.defects[identity]
            now.undecided.append(_not_absent(identity, "the base has the same lines elsewhere"))
        for identity, defect in list(now.defects.items()):
            if not is_new(rule, identity, defect, before, change):
                del now.defects[identity]
                now.inherited.append(identity)
    return now


def _report(sightings: Sightings, view: View, change: Change | None) -> Report:
    project = view.project
    report = Report(head=project.snapshot.tree, rules=list(sightings), fail_on=project.options.fail_on)
    single = _told_apart(_standing(sightings, project, report, change))
    habits = habits_among(single, project, across_files=change is not None)
    members = {member for group in habits.values() for member in group}
    standing = {identity: defect for identity, defect in single.items() if identity not in members}
    standing |= {first: folded([single[member] for member in group]) for first, group in habits.items()}
    proven = proven_fixes(standing, [rule for rule, _ in sightings.values()], view)

    def placed(identity: Identity, defect: Defect, *, with_fix: bool = False) -> Finding:
        rule = sightings[identity.rule][0]
        offered = defect if with_fix else replace(defect, fix=())
        return place_finding(
            identity, _severity(rule, defect, project), offered, project, change.diff if change else None
        )

    for identity, defect in standing.items():
        parts = tuple(placed(member, single[member]) for member in habits.get(identity, ()))
        finding = replace(placed(identity, defect, with_fix=identity in proven), parts=parts)
        if is_silenced(project, identity.rule, defect.place, finding.place):
            report.silenced.append(identity)
        else:
            report.findings.append(finding)
    report.findings.sort(key=lambda finding: (finding.severity.rank, finding.place, finding.rule))
    report.fixable_texts = {edit.path: project.text(edit.path) for each in report.findings for edit in each.fix}
    report.unread = sorted(Unread(*item) for item in project.unread.items() if project.options.covers(item[0]))
    report.gaps = gaps_to_show(report.undecided, view, change)
    if change:
        report.merge_base = change.base.snapshot.tree
        report.renames = dict(change.diff.renames)
        report.suppressions = list(added_suppressions(change, report.rules))
    return report


def _told_apart(defects: dict[Identity, Defect]) -> dict[Identity, Defect]:
    """Those whose anchors would give them one fingerprint go by their own files."""
    names = {identity: replace(identity, path=defect.anchor or identity.path) for identity, defect in defects.items()}
    counts = Counter(names.values())
    return {each: replace(defect, anchor="") if counts[names[each]] > 1 else defect for each, defect in defects.items()}


def _standing(sightings: Sightings, project: Project, report: Report, change: Change | None) -> dict[Identity, Defect]:
    """The defects that are wanted and that no other rule owns. Doubts and crashes go into the report."""
    standing = {}
    for rule, seen in sightings.values():
        report.undecided += seen.undecided
        report.inherited += seen.inherited
        report.errors += [seen.crash] if seen.crash else []
        rivals = [
            found.place
            for owner, theirs in (sightings[name] for name in rule.yields_to if name in sightings)
            for found in theirs.defects.values()
            if (found.severity or owner.severity).reaches(Severity.MEDIUM)
        ]
        for identity, defect in seen.defects.items():
            places = (defect.place, *defect.related, *defect.blame)
            if any(rival.overlaps(place) for rival in rivals for place in places):
                report.undecided.append(_not_absent(identity, "another rule reports its cause"))
            elif change and _is_meant(identity, defect, _severity(rule, defect, project), change):
                report.undecided.append(_not_absent(identity, "the pull request shows that it is meant"))
            elif defect.place.path == DESCRIPTION_PATH or project.options.covers(defect.place.path):
                standing[identity] = defect
    return standing


def _severity(rule: Rule, defect: Defect, project: Project) -> Severity:
    return project.options.severities.get(rule.id) or defect.severity or rule.severity


def _is_meant(identity: Identity, defect: Defect, severity: Severity, change: Change) -> bool:
    if (fail_on := change.head.options.fail_on) and severity.reaches(fail_on):
        return False  # the author must not lift what only someone with write access may dismiss
    if not severity.reaches(Severity.MEDIUM) and merges_upstream(change.description):
        return True
    if severity is not Severity.HIGH and len(change.diff.added) >= _WHOLESALE and defect.place.path not in change.base:
        return True
    if defect.step is not None and is_announced(defect.step, change.description):
        return True
    return follows_convention(identity, defect, change)


def _not_absent(identity: Identity, reason: str) -> Undecided:
    return Undecided(
        rule=identity.rule, path=identity.path, symbol=identity.symbol, subject=identity.subject, reason=reason
    )
