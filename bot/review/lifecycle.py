"""The next state of each finding. Nothing here reads or writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.review.conversation import Conversation
from bot.review.markdown import Links
from bot.review.markers import Record, Seen, Shown, digest_of, stored, tag
from bot.review.orders import Orders
from bot.review.outcome import State
from bot.review.tracking import Presence, Tracked, head_name
from bot.review.wording import content_digest, short, short_gist
from rules.core.finding import Finding
from rules.core.place import Place
from rules.core.prose import code
from rules.engine.report import Report

_MAX_OTHER_FILES = 8
_MAX_MEMBERS = 40


@dataclass(frozen=True)
class Ending:
    state: State
    note: str


@dataclass(frozen=True, kw_only=True)
class Analysed:
    """The head, and what it means for the findings that are on record."""

    report: Report
    seen: Seen
    tracked: Tracked
    endings: Mapping[str, Ending] = field(default_factory=dict)
    """For each open finding that is now absent, silenced or switched off."""


@dataclass(frozen=True, kw_only=True)
class Situation:
    """Everything that a plan is made from."""

    conversation: Conversation
    orders: Orders
    analysed: Analysed | None
    """None while the pull request is a draft or paused, and after a `failure`."""
    failure: str | None = None
    """Why the head could not be analysed, as plain text."""
    links: Links
    handle: str
    """The name that commands address."""
    now: int


@dataclass(frozen=True)
class Entry:
    record: Record
    finding: Finding | None = None
    """Where it is present at the head."""

    @property
    def place(self) -> Place:
        return self.finding.place if self.finding else self.record.place

    @property
    def rank(self) -> tuple[int, Place, str]:
        """Worst first."""
        return self.record.severity.rank, self.place, self.record.key


def advanced(situation: Situation) -> list[Entry]:
    """The findings that are on record, as they stand now."""
    present = situation.analysed.tracked.findings if situation.analysed else {}
    records = situation.conversation.records
    return [Entry(_advance(record, situation), present.get(key)) for key, record in records.items()]


def newcomers(situation: Situation) -> list[Entry]:
    if not (analysed := situation.analysed):
        return []
    entries, taken = [], set(situation.conversation.records)
    for finding in analysed.tracked.new:
        key = finding.fingerprint
        while key in taken:  # the finding that had this fingerprint has moved to another file
            key = digest_of(key)
        taken.add(key)
        facts = {"key": key, "shown": Shown.CHECK, "opened_at": situation.now} | _facts(finding, analysed)
        entries.append(Entry(Record.model_validate(facts), finding))
    return entries


def _facts(finding: Finding, analysed: Analysed, before: Record | None = None) -> dict[str, object]:
    identity = finding.identity
    known = before.members if before else ()
    parts = finding.parts or ((finding,) if known else ())
    members = [(tag(stored(part.identity.symbol)), tag(stored(part.identity.subject))) for part in parts]
    file = head_name(identity.path, analysed.report)
    others = dict.fromkeys(stored(place.path) for place in (finding.place, *finding.related))
    return {
        "rule": identity.rule,
        "base_path": stored(identity.path),
        "symbol": stored(identity.symbol),
        "subject": stored(identity.subject),
        "file": file,
        "other_files": tuple(path for path in others if path != file)[:_MAX_OTHER_FILES],
        "habit": stored(finding.kind) if parts else "",
        "spans_files": len({part.identity.path for part in parts}) > 1 or bool(before and before.spans_files),
        "members": tuple(dict.fromkeys((*members, *known)))[:_MAX_MEMBERS],
        "severity": finding.severity,
        "path": stored(finding.place.path),
        "line": finding.place.line,
        "gist": short_gist(finding),
        "digest": content_digest(finding),
        "seen": analysed.seen,
    }


def _advance(record: Record, situation: Situation) -> Record:
    analysed, now = situation.analysed, situation.now
    thread = situation.conversation.threads.get(record.key)
    if note := situation.orders.dismissals.get(record.key):
        return _refreshed(record, analysed).turned(State.DISMISSED, note, now)
    if not record.is_open:
        if not analysed or not comes_back(record, analysed.tracked):
            return _refreshed(record, analysed)
        record = record.revised(**_facts(analysed.tracked.findings[record.key], analysed, record))
        record = record.revised(came_back_resolved=bool(thread and thread.may_be_resolved))
        return record.turned(State.OPEN, f"Open again at {short(analysed.seen.commit)}.", now)
    if analysed and (ending := analysed.endings.get(record.key)):
        return record.turned(ending.state, ending.note, now)
    record = _refreshed(record, analysed)
    if thread and record.came_back_resolved:
        return record if thread.may_be_resolved else record.revised(came_back_resolved=False)
    if thread and thread.resolved_by_writer:
        return record.turned(State.DISMISSED, f"Dismissed by {code(thread.resolved_by_writer)}.", now)
    return record


def comes_back(record: Record, tracked: Tracked) -> bool:
    return record.state not in (State.OPEN, State.DISMISSED) and tracked.presence[record.key] is Presence.PRESENT


def _refreshed(record: Record, analysed: Analysed | None) -> Record:
    """Follows changed figures and renamed files. Lines that merely moved are not worth a write."""
    if not analysed or not (finding := analysed.tracked.findings.get(record.key)):
        return record
    facts = _facts(finding, analysed, record)
    watched = ("file", "base_path", "other_files", "digest") if record.is_open else ("file", "base_path")
    return record.revised(**facts) if any(facts[name] != getattr(record, name) for name in watched) else record
