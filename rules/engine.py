"""Runs the rules on a change or on one tree."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from rules.catalog import all_rules
from rules.finding import Defect, Identity, Severity, Undecided
from rules.placement import place_finding
from rules.project import Project
from rules.report import Crash, Report, Unread
from rules.rule import DESCRIPTION_PATH, Change, Rule, View


@dataclass
class Sighting:
    """What one rule made of one tree."""

    defects: dict[Identity, Defect] = field(default_factory=dict)
    undecided: list[Undecided] = field(default_factory=list)
    crash: Crash | None = None


def check(change: Change, rules: Sequence[Rule] | None = None) -> Report:
    """What the change brings in or makes worse."""
    view = View(change.head, change.diff.touched)
    sightings = {rule.id: (rule, _news(rule, view, change)) for rule in _chosen(change.head, rules)}
    return _report(sightings, change.head, change)


def scan(project: Project, focus: frozenset[str] | None = None, rules: Sequence[Rule] | None = None) -> Report:
    """Everything in one tree."""
    view = View(project, focus)
    sightings = {rule.id: (rule, look(rule, view)) for rule in _chosen(project, rules)}
    for _, seen in sightings.values():
        seen.defects = {key: found for key, found in seen.defects.items() if view.concerns([found.place.path])}
    return _report(sightings, project, None)


def _chosen(project: Project, rules: Sequence[Rule] | None) -> Sequence[Rule]:
    if rules is not None:
        return rules
    return [rule for rule in all_rules() if project.options.enabled.get(rule.id, rule.on_by_default)]


def look(rule: Rule, view: View, base_path: Callable[[str], str] = str) -> Sighting:
    seen = Sighting()
    try:
        for item in rule.check(view):
            if isinstance(item, Undecided):
                seen.undecided.append(replace(item, rule=rule.id, path=item.path and base_path(item.path)))
            else:
                identity = Identity(rule.id, base_path(item.place.path), item.symbol, item.subject)
                seen.defects[identity] = _joined(seen.defects.get(identity), item)
    except Exception as error:  # noqa: BLE001 - one rule's crash must not cost the others' findings
        seen.crash = Crash(rule.id, view.project.last_read, f"{type(error).__name__}: {error}"[:300])
        seen.undecided.append(Undecided(rule=rule.id, reason="the rule crashed"))
    return seen


def _joined(known: Defect | None, other: Defect) -> Defect:
    """One cause makes one finding, however many ways lead to it."""
    if known is None:
        return other
    first, second = (other, known) if other.magnitude > known.magnitude else (known, other)
    if second.place == first.place or second.place in first.related:
        return first
    return replace(first, related=(*first.related, second.place.noted("likewise")), blame=(*first.blame, second.place))


def _news(rule: Rule, view: View, change: Change) -> Sighting:
    diff = change.diff
    if rule.compares:
        return look(rule, replace(view, change=change), diff.base_path)
    now = look(rule, view, diff.base_path)
    if now.defects:
        before = look(rule, View(change.base, diff.touched))
        now.crash = now.crash or before.crash
        for identity, defect in list(now.defects.items()):
            if not _is_new(rule, identity, defect, before, change):
                del now.defects[identity]
    return now


def _is_new(rule: Rule, identity: Identity, defect: Defect, before: Sighting, change: Change) -> bool:
    if (old := before.defects.get(identity)) is not None:
        graver = (defect.severity or rule.severity).rank < (old.severity or rule.severity).rank
        return graver or defect.magnitude > old.magnitude
    base_paths = {change.diff.base_path(place.path) for place in (defect.place, *defect.related)}
    if not base_paths.isdisjoint(change.base.unread) or any(doubt.covers(identity) for doubt in before.undecided):
        return change.diff.touches(defect.place)  # unknown at the base does not make old code new
    return True


def _report(sightings: dict[str, tuple[Rule, Sighting]], project: Project, change: Change | None) -> Report:
    report = Report(rules=list(sightings), renames=dict(change.diff.renames) if change else {})
    for rule, seen in sightings.values():
        report.undecided += seen.undecided
        report.errors += [seen.crash] if seen.crash else []
        rivals = [
            (found, found.severity or sightings[name][0].severity)
            for name in rule.yields_to
            if name in sightings
            for found in sightings[name][1].defects.values()
        ]
        for identity, defect in seen.defects.items():
            if defect.place.path != DESCRIPTION_PATH and not project.options.covers(defect.place.path):
                continue
            if _is_owned(defect, rivals):
                parts = {"path": identity.path, "symbol": identity.symbol, "subject": identity.subject}
                report.undecided.append(Undecided(rule=rule.id, reason="another rule reports its cause", **parts))
                continue
            severity = project.options.severities.get(rule.id) or defect.severity or rule.severity
            report.findings.append(place_finding(identity, severity, defect, change.diff if change else None))
    report.findings.sort(key=lambda finding: (finding.severity.rank, finding.place, finding.rule))
    report.unread = sorted(Unread(*item) for item in project.unread.items() if project.options.covers(item[0]))
    return report


def _is_owned(defect: Defect, rivals: Iterable[tuple[Defect, Severity]]) -> bool:
    places = (defect.place, *defect.related, *defect.blame)
    return any(
        severity.reaches(Severity.MEDIUM) and any(rival.place.overlaps(place) for place in places)
        for rival, severity in rivals
    )
