"""Several defects of one kind in one file are a habit, and get one comment."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from rules.finding import Defect, Finding, Identity
from rules.project import Project
from rules.prose import counted
from rules.suppressions import is_silenced

HABIT = 3
_Either = TypeVar("_Either", Defect, Finding)


def habits_among(defects: Mapping[Identity, Defect], project: Project) -> dict[Identity, list[Identity]]:
    """The members of each habit in the order of the file, by the first of them."""
    groups = defaultdict(list)
    for identity, defect in sorted(defects.items(), key=lambda item: item[1].place):
        if defect.kind and not is_silenced(project, identity.rule, defect.place):
            groups[identity.rule, identity.path, defect.kind].append(identity)
    return {group[0]: group for group in groups.values() if len(group) >= HABIT}


def folded(members: Sequence[_Either]) -> _Either:
    """The first, speaking for all. It has a fix only if each of them has."""
    first, rest = members[0], members[1:]
    fix = tuple(dict.fromkeys(edit for member in members for edit in member.fix))
    return replace(
        first,
        message=f"{first.message} The same holds in {counted(len(rest), 'more place')} in this file.",
        related=(*(member.place.noted("likewise") for member in rest), *first.related),
        fix=fix if all(member.fix for member in members) else (),
    )
