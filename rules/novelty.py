"""Tells the defects that a change brings in, or makes worse, from those that the base had."""

from collections import Counter

from rules.finding import Defect, Identity
from rules.project import Project
from rules.rule import Change, Rule
from rules.sighting import Sighting

_MIN_CHARACTERS = 12  # shorter lines, such as `return`, are alike by chance


def is_new(rule: Rule, identity: Identity, defect: Defect, before: Sighting, change: Change) -> bool:
    if (old := before.defects.get(identity)) is not None:
        graver = (defect.severity or rule.severity).rank < (old.severity or rule.severity).rank
        return graver or defect.magnitude > old.magnitude
    base_paths = {change.diff.base_path(place.path) for place in (defect.place, *defect.related)}
    if not base_paths.isdisjoint(change.base.unread) or any(doubt.covers(identity) for doubt in before.undecided):
        return change.diff.touches(defect.place)  # unknown at the base does not make old code new
    return True


def only_moved(now: Sighting, before: Sighting, change: Change) -> list[Identity]:
    """The defects whose very lines the base had under another name: in a renamed test or job, or in another file."""
    gone = Counter(
        _lines_of(change.base, old) for identity, old in before.defects.items() if identity not in now.defects
    )
    moved = []
    for identity, defect in now.defects.items():
        lines = _lines_of(change.head, defect)
        if identity not in before.defects and gone[lines] and len(lines[0]) >= _MIN_CHARACTERS:
            gone[lines] -= 1
            moved.append(identity)
    return moved


def _lines_of(project: Project, defect: Defect) -> tuple[str, str, float]:
    place = defect.place
    lines = project.lines(place.path, needed=False)[place.line - 1 : place.end_line]
    return "".join("".join(lines).split()), defect.subject, defect.magnitude
