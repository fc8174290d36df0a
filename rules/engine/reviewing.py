"""Runs the rules on a change, and makes a report of what rules have seen."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from rules.checks.rule import Rule
from rules.core.finding import Defect, Finding, Identity, Severity, Undecided
from rules.core.place import DESCRIPTION_PATH
from rules.core.prose import listed
from rules.engine.catalog import all_rules
from rules.engine.fix_trials import proven_fixes
from rules.engine.gaps import gaps_to_show
from rules.engine.habits import folded, habits_among
from rules.engine.novelty import is_new, only_moved, only_rewritten, view_of_base
from rules.engine.placement import place_finding
from rules.engine.policy import as_note, is_note, severity_of
from rules.engine.report import Report, Unread
from rules.engine.sighting import look
from rules.engine.suppressions import added_suppressions, is_silenced
from rules.engine.survey import Sighting
from rules.facts.view import Change, View
from rules.repo.project import Project

Sightings = dict[str, tuple[Rule, Sighting]]


def check(change: Change, rules: Sequence[Rule] | None = None) -> Report:
    """What the change brings in or makes worse."""
    sightings = {rule.id: (rule, brought_in(rule, change)) for rule in chosen(change.head, rules)}
    view = change.head.derived(_view_of, change.diff.touched, change.base)
    return report_of(sightings, view, change, by_options=not rules)


def _view_of(head: Project, touched: frozenset[str], base: Project) -> View:
    return View(head, touched, base=base)


def chosen(project: Project, rules: Sequence[Rule] | None) -> Sequence[Rule]:
    if rules is not None:
        return rules
    return [rule for rule in all_rules() if project.options.wants(rule.id)]


def _switched_on(sightings: Sightings, project: Project) -> Sightings:
    """Without what each rule sees in the paths for which it is off."""
    for rule, seen in sightings.values():
        off = {each for each, found in seen.defects.items() if project.options.is_off(rule.id, found.place.path)}
        seen.defects = {identity: found for identity, found in seen.defects.items() if identity not in off}
        seen.undecided = [each for each in seen.undecided if not project.options.is_off(rule.id, each.path or "")]
        seen.undecided += [_not_absent(identity, "the rule is off here") for identity in sorted(off)]
    return sightings


def brought_in(rule: Rule, change: Change) -> Sighting:
    diff = change.diff
    view = change.head.derived(_view_of, diff.touched, change.base)
    now = look(rule, replace(view, change=change) if rule.compares else view, diff.base_path)
    if now.defects and not rule.compares:
        before = look(rule, old) if (old := view_of_base(now, change)) else Sighting()
        now.crash, now.ran_out_of_time = now.crash or before.crash, now.ran_out_of_time or before.ran_out_of_time
        for identity in dict.fromkeys((*only_moved(now, before, change), *only_rewritten(now, before, change))):
            del now.defects[identity]
            now.undecided.append(_not_absent(identity, "the base has the same in other lines"))
        for identity, defect in list(now.defects.items()):
            if not is_new(rule, identity, defect, before, change):
                del now.defects[identity]
                now.inherited.append(identity)
    if change.is_hurried:
        # A difference between the trees may now be the clock's doing, so only what the change has written stands.
        now.defects = {identity: each for identity, each in now.defects.items() if diff.touches(each.place)}
        now.undecided.append(Undecided(rule=rule.id, reason="the trees could not be compared in full"))
    return now


def report_of(sightings: Sightings, view: View, change: Change | None, *, by_options: bool) -> Report:
    """Rules that were asked for by name count even in paths for which the options turn them off."""
    project = view.project
    sightings = _switched_on(sightings, project) if by_options else sightings
    report = Report(head=project.snapshot.tree, rules=list(sightings), fail_on=project.options.fail_on)
    report.summary = project.options.summary
    single = _told_apart(_standing(sightings, project, report))
    noted = {
        identity: as_note(defect)
        for identity, defect in single.items()
        if is_note(sightings[identity.rule][0], identity, defect, project.options, change)
    }
    slips = {identity: defect for identity, defect in single.items() if identity not in noted}
    report.findings = _placed(slips, sightings, view, change, report)
    report.notes = _placed(noted, sightings, view, change, report)
    report.fixable_texts = {edit.path: project.text(edit.path) for each in report.findings for edit in each.fix}
    report.unread = sorted(Unread(*item) for item in project.unread.items() if project.options.covers(item[0]))
    if project.is_hurried or (change and change.is_hurried):
        late = [name for name, (_, seen) in sightings.items() if seen.ran_out_of_time]
        report.unread.insert(0, Unread(".", f"the time limit cut short {listed(late) or 'a trial of a fix'}"))
    report.gaps = gaps_to_show(report.undecided, view, change)
    if change:
        report.merge_base = change.base.snapshot.tree
        report.renames = dict(change.diff.renames)
        report.suppressions = list(added_suppressions(change, report.rules))
    return report


def _placed(
    single: dict[Identity, Defect], sightings: Sightings, view: View, change: Change | None, report: Report
) -> list[Finding]:
    """The defects of one tier as they are reported, worst first. Those that a comment silences go into the report."""
    project, findings = view.project, []
    habits = habits_among(single, project, across_files=change is not None)
    members = {member for group in habits.values() for member in group}
    standing = {identity: defect for identity, defect in single.items() if identity not in members}
    standing |= {first: folded([single[member] for member in group]) for first, group in habits.items()}
    proven = proven_fixes(standing, [rule for rule, _ in sightings.values()], view)

    def placed(identity: Identity, defect: Defect, *, with_fix: bool = False) -> Finding:
        severity = severity_of(sightings[identity.rule][0], defect, project.options)
        offered = defect if with_fix else replace(defect, fix=())
        return place_finding(identity, severity, offered, project, change.diff if change else None)

    for identity, defect in standing.items():
        parts = tuple(placed(member, single[member]) for member in habits.get(identity, ()))
        finding = replace(placed(identity, defect, with_fix=identity in proven), parts=parts)
        if is_silenced(project, identity.rule, defect.place, finding.place):
            report.silenced.append(identity)
        else:
            findings.append(finding)
    return sorted(findings, key=lambda finding: (finding.severity.rank, finding.place, finding.rule))


def _told_apart(defects: dict[Identity, Defect]) -> dict[Identity, Defect]:
    """Those whose anchors would give them one fingerprint go by their own files."""
    names = {identity: replace(identity, path=defect.anchor or identity.path) for identity, defect in defects.items()}
    counts = Counter(names.values())
    return {each: replace(defect, anchor="") if counts[names[each]] > 1 else defect for each, defect in defects.items()}


def _standing(sightings: Sightings, project: Project, report: Report) -> dict[Identity, Defect]:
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
            elif defect.place.path == DESCRIPTION_PATH or project.options.covers(defect.place.path):
                standing[identity] = defect
    return standing


def _not_absent(identity: Identity, reason: str) -> Undecided:
    return Undecided(
        rule=identity.rule, path=identity.path, symbol=identity.symbol, subject=identity.subject, reason=reason
    )
