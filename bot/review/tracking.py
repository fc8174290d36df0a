"""Tells whether each finding that was posted earlier is present, absent or unknown at a commit."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec.structs import replace

from bot.review.markdown import plain
from bot.review.markers import Record, stored, tag
from rules.core.finding import Finding, Identity, Undecided
from rules.core.prose import code
from rules.engine.habits import folded
from rules.engine.report import Report

IGNORE_RULE = "ignore-comment"
"""Under `fail_on`, an ignore comment that the pull request adds is tracked like a finding of this rule."""


class Presence(Enum):
    PRESENT = auto()
    SILENCED = auto()
    UNKNOWN = auto()
    ABSENT = auto()
    SWITCHED_OFF = auto()


@dataclass(frozen=True)
class Moves:
    """What became of files between the commit of a record and the one looked at. Names are `stored`."""

    renames: Mapping[str, str] = field(default_factory=dict)
    gone: frozenset[str] = frozenset()
    """Files that git cannot follow."""
    arrived: frozenset[str] = frozenset()
    """New files, any of which may be one that is gone."""

    def names_for(self, path: str) -> frozenset[str]:
        return self.arrived if path in self.gone else frozenset([self.renames.get(path, path)])


@dataclass
class Tracked:
    presence: dict[str, Presence] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)
    """Those that are present, by the key of their record."""
    new: list[Finding] = field(default_factory=list)


def track(records: Iterable[Record], report: Report, moves: Mapping[str, Moves]) -> Tracked:
    """`moves` is by the commit that a record was seen at."""
    reported = (*report.findings, *_ignore_comments(report))
    free = {part.identity: part for finding in reported for part in finding.parts or [finding]}
    known = [(record, moves.get(record.seen.commit, Moves())) for record in records]
    pairs = _paired([each for each in known if not each[0].habit], [*free, *report.silenced], report)
    tracked = Tracked()
    # A place that has a record of its own keeps it when a habit grows around it.
    for record, moved in sorted(
        known, key=lambda each: (bool(each[0].habit), each[0].spans_files, not each[0].is_open)
    ):
        paired = [pairs[record.key]] if record.key in pairs else []
        identities = _of_habit(record, moved, free, report) if record.habit else paired
        if parts := [free.pop(identity) for identity in identities if identity in free]:
            tracked.presence[record.key], tracked.findings[record.key] = Presence.PRESENT, _as_one(parts, reported)
        elif paired or _is_silenced_habit(record, moved, report):
            tracked.presence[record.key] = Presence.SILENCED
        else:
            tracked.presence[record.key] = _why_missing(record, moved, report)
    for finding in reported:
        parts = [part for part in finding.parts or [finding] if free.pop(part.identity, None)]
        tracked.new += [_as_one(parts, reported)] if len(parts) >= finding.habit_at else parts
    return tracked


def _of_habit(record: Record, moves: Moves, free: Mapping[Identity, Finding], report: Report) -> list[Identity]:
    alike = [each for each, finding in free.items() if (each.rule, stored(finding.kind)) == (record.rule, record.habit)]
    if record.spans_files:
        return alike
    by_name = [each for each in alike if any(_file_fits(record, moves, each, report)[:2])]
    # Where git cannot follow the file, any new one may be it: only a place that the habit had can tell.
    by_member = [each for each in alike if _file_fits(record, moves, each, report)[2] and _concerns(record, each)]
    return [each for each in alike for first in (by_name or by_member)[:1] if each.path == first.path]


def _is_silenced_habit(record: Record, moves: Moves, report: Report) -> bool:
    return bool(record.habit) and any(
        each.rule == record.rule
        and _concerns(record, each)
        and (record.spans_files or any(_file_fits(record, moves, each, report)))
        for each in report.silenced
    )


def _as_one(parts: list[Finding], reported: Iterable[Finding]) -> Finding:
    if len(parts) == 1:
        return parts[0]
    parts = sorted(parts, key=lambda part: part.place)
    whole = (finding for finding in reported if set(finding.parts) == set(parts))  # which has the fix for them all
    return next(whole, None) or replace(folded(parts), parts=tuple(parts))


def _concerns(record: Record, other: Identity | Undecided) -> bool:
    """Whether symbol and subject are the record's, or those of a place of its habit."""
    asked = [None if name is None else tag(stored(name)) for name in (other.symbol, other.subject)]
    members = record.members or [(tag(record.symbol), tag(record.subject))]
    return any(asked[0] in (None, symbol) and asked[1] in (None, subject) for symbol, subject in members)


def head_name(base_path: str, report: Report) -> str:
    return stored(report.renames.get(base_path, base_path))


def _paired(known: list[tuple[Record, Moves]], identities: list[Identity], report: Report) -> dict[str, Identity]:
    """Pairs records with identities, the surest matches first."""
    free: dict[tuple[str, str, str], list[Identity]] = {}
    for identity in dict.fromkeys(identities):
        free.setdefault((identity.rule, stored(identity.symbol), stored(identity.subject)), []).append(identity)
    pairs: dict[str, Identity] = {}
    for doubt in range(3):
        for record, moves in sorted(known, key=lambda item: not item[0].is_open):
            candidates = free.get((record.rule, record.symbol, record.subject), [])
            fitting = (each for each in candidates if _file_fits(record, moves, each, report)[doubt])
            if record.key not in pairs and (match := next(fitting, None)):
                pairs[record.key] = match
                candidates.remove(match)
    return pairs


def _file_fits(record: Record, moves: Moves, identity: Identity, report: Report) -> tuple[bool, bool, bool]:
    name = head_name(identity.path, report)
    return (
        name == moves.renames.get(record.file, record.file),
        stored(identity.path) == record.base_path,
        name in moves.names_for(record.file),
    )


def _why_missing(record: Record, moves: Moves, report: Report) -> Presence:
    if record.rule not in report.rules and not (record.rule == IGNORE_RULE and report.fail_on):
        return Presence.SWITCHED_OFF
    own_names = moves.names_for(record.file) | {record.file}
    needed = own_names.union(*(moves.names_for(path) for path in record.other_files))
    unread = any(stored(file.path) in needed for file in report.unread)

    def is_own(path: str) -> bool:
        return record.spans_files or stored(path) == record.base_path or head_name(path, report) in own_names

    crashed = any(crash.rule == record.rule for crash in report.errors)
    undecided = any(
        doubt.rule == record.rule and (doubt.path is None or is_own(doubt.path)) and _concerns(record, doubt)
        for doubt in report.undecided
    )
    return Presence.UNKNOWN if unread or crashed or undecided else Presence.ABSENT


def _ignore_comments(report: Report) -> Iterator[Finding]:
    if report.fail_on is None:
        return
    for added in report.suppressions:
        rule = code(added.identity.rule)
        reason = f"Its reason: {plain(added.reason.rstrip('.'))}." if added.reason else "It gives no reason."
        yield Finding(
            identity=replace(
                added.identity, rule=IGNORE_RULE, subject=f"{added.identity.rule} {added.identity.subject}"
            ),
            severity=report.fail_on,
            place=added.place,
            inline=added.inline,
            message=f"This comment switches off {rule} here. {reason} Since `fail_on` is set, the check fails until "
            "someone with write access dismisses this.",
            gist=f"a new ignore comment for {rule} needs a maintainer's consent",
        )
