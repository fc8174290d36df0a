"""Several defects of one kind in one file, or in several files of one change, are a habit, and get one comment."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from rules.core.finding import Defect, Finding, Identity
from rules.core.prose import counted
from rules.engine.suppressions import is_silenced
from rules.repo.project import Project

_Either = TypeVar("_Either", Defect, Finding)


def habits_among(
    defects: Mapping[Identity, Defect], project: Project, *, across_files: bool
) -> dict[Identity, list[Identity]]:
    """The members of each habit in the order of the files, by the first of them."""
    kinds = defaultdict(list)
    for identity, defect in sorted(defects.items(), key=lambda item: item[1].place):
        if defect.kind and not is_silenced(project, identity.rule, defect.place):
            kinds[identity.rule, defect.kind].append(identity)
    groups = defaultdict(list)
    for kind, members in kinds.items():
        is_widespread = across_files and len({member.path for member in members}) >= defects[members[0]].habit_at
        for member in members:
            groups[kind, None if is_widespread else member.path].append(member)
    return {group[0]: group for group in groups.values() if len(group) >= defects[group[0]].habit_at}


def folded(members: Sequence[_Either]) -> _Either:
    """The first, speaking for all. It has a fix only if each of them has."""
    first: _Either = members[0]
    rest: Sequence[_Either] = members[1:]
    fix = tuple(dict.fromkeys(edit for member in members for edit in member.fix))
    where = "file" if all(member.place.path == first.place.path for member in rest) else "change"
    return replace(
        first,
        message=f"{first.message} The same holds in {counted(len(rest), 'more place')} in this {where}.",
        related=(*(member.place.noted("likewise") for member in rest), *first.related),
        fix=fix if all(member.fix for member in members) else (),
    )
