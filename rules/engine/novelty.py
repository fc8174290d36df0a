"""Tells the defects that a change brings in, or makes worse, from those that the base had."""

import posixpath
from collections import defaultdict
from itertools import islice

from rules.checks.rule import Rule
from rules.core.finding import Defect, Identity
from rules.core.place import Place
from rules.core.roles import is_test_module
from rules.engine.survey import Sighting
from rules.facts.view import Change, View
from rules.repo.project import Project

_MIN_CHARACTERS = 12  # shorter lines, such as `return`, are alike by chance
_MAX_FILES = 200
_FEW_FILES = 30


def view_of_base(now: Sighting, change: Change) -> View | None:
    """None where the base can have none of the head's defects, not even under another name."""
    diff, defects = change.diff, now.defects.values()
    if diff.renames:
        return View(change.base, _files_at_base(now, change), head=change.head)
    if all(defect.place.path in diff.added for defect in defects):
        old = ("".join((change.base.text(path, needed=False) or "").split()) for path in diff.touched)
        signs = {_lines_of(change.head, defect)[0] for defect in defects}
        if not any(sign in text for text in old for sign in signs):
            return None
    subjects = frozenset(defect.subject for defect in defects)
    return View(change.base, _files_at_base(now, change), head=change.head, subjects=subjects)


def _files_at_base(now: Sighting, change: Change) -> frozenset[str]:
    """Where the base may have the same defects. One may lie in a file that the change only leads to."""
    diff, own = change.diff, frozenset(identity.path for identity in now.defects)
    places = (place for defect in now.defects.values() for place in (*defect.related, *defect.blame))
    leads = {diff.base_path(place.path) for place in places}
    signs = {_lines_of(change.head, defect)[0] for defect in now.defects.values()}
    signs = {lines for lines in signs if len(lines) >= _MIN_CHARACTERS}
    is_small = len(diff.touched) <= _FEW_FILES
    if is_small:
        signs |= {posixpath.splitext(posixpath.basename(path))[0] for path in own}

    def may_matter(path: str) -> bool:
        if path in leads or (is_small and (path not in change.head or not is_test_module(path) or "conftest" in signs)):
            return True
        if not (is_small or change.base.is_harness(path)):
            return False
        text = "".join((change.base.text(path, needed=False) or "").split())
        return any(sign in text for sign in signs)

    return own.union(filter(may_matter, diff.touched))


def is_new(rule: Rule, identity: Identity, defect: Defect, before: Sighting, change: Change) -> bool:
    if (old := before.defects.get(identity)) is not None:
        graver = (defect.severity or rule.severity).rank < (old.severity or rule.severity).rank
        return graver or defect.magnitude > old.magnitude
    base_paths = {change.diff.base_path(place.path) for place in (defect.place, *defect.related)}
    if not base_paths.isdisjoint(change.base.unread) or any(doubt.covers(identity) for doubt in before.undecided):
        return change.diff.touches(defect.place)  # unknown at the base does not make old code new
    if change.diff.base_path(defect.place.path) != defect.place.path:  # it may have moved in from where no rule looks
        return any(map(change.diff.touches, (defect.place, *defect.blame)))
    return True


def only_moved(now: Sighting, before: Sighting, change: Change) -> list[Identity]:
    """The defects whose very lines the base had under another name: in a renamed test or job, or in another file."""
    gone: dict[tuple[str, str], float] = defaultdict(float)
    for identity, old in before.defects.items():
        if identity not in now.defects:
            gone[_renamed(_lines_of(change.base, old), change)] += max(
                old.magnitude, 1
            )  # several may have been merged into one
    moved = []
    for identity, defect in now.defects.items():
        lines = _lines_of(change.head, defect)
        weight = max(defect.magnitude, 1)
        if identity not in before.defects and gone[lines] >= weight and len(lines[0]) >= _MIN_CHARACTERS:
            gone[lines] -= weight
            moved.append(identity)
        elif defect.is_against_base and change.came_from_removed_file(defect.place):
            moved.append(identity)  # it is found against the base's file of this name, which was another
    return moved


def only_rewritten(now: Sighting, before: Sighting, change: Change) -> list[Identity]:
    """The defects that take the place of one of the base's, and do the same harm: a handler that becomes a helper."""
    gone = {
        (identity.path, _lines_at(change.base, old.harmed), old.subject)
        for identity, old in before.defects.items()
        if old.harmed and identity not in now.defects
    }
    return [
        identity
        for identity, new in now.defects.items()
        if new.harmed and identity not in before.defects
        if (identity.path, _lines_at(change.head, new.harmed), new.subject) in gone
    ]


def _lines_of(project: Project, defect: Defect) -> tuple[str, str]:
    return _lines_at(project, defect.place), defect.subject


def _lines_at(project: Project, place: Place) -> str:
    return "".join("".join(project.lines(place.path, needed=False)[place.line - 1 : place.end_line]).split())


def _renamed(texts: tuple[str, str], change: Change) -> tuple[str, str]:
    """As they would read with the new names of the files that they mention."""
    lines, subject = texts
    for old, new in islice(change.diff.renames.items(), _MAX_FILES):
        if (name := posixpath.basename(old)) in subject:
            lines, subject = (text.replace(name, posixpath.basename(new)) for text in (lines, subject))
    return lines, subject
