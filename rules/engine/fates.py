"""What has become of earlier findings at the head. One that is gone counts as resolved only on proof."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from rules.checks.rule import Rule
from rules.core import roles
from rules.core.finding import Finding, Identity, Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code
from rules.engine.catalog import is_legacy
from rules.engine.habits import folded
from rules.engine.interval import Interval, squeezed
from rules.engine.memo import Memo, keyed_gaps, stored
from rules.engine.pairing import Pairing
from rules.engine.report import Fate, Report, Tracked
from rules.engine.reviewing import brought_in
from rules.engine.sighting import Sighting
from rules.engine.suppressions import is_silenced
from rules.engine.undoing import without
from rules.facts.view import Change
from rules.legacy.veils import veils_in

IGNORE_RULE = "ignore-comment"
"""Under `fail_on`, an ignore comment that the change adds is tracked like a finding of this rule."""
_PASSAGE_LINES = 2
_MIN_PASSAGE = 12
_NEAR = 3


def track(memos: Sequence[Memo], change: Change, report: Report, rules: Iterable[Rule]) -> Tracked:
    """`report` is what these rules made of the change."""
    reported = (*report.findings, *_ignore_comments(report))
    parts = {part.identity: part for finding in reported for part in finding.parts or [finding]}
    intervals = {memo.commit: Interval(change, memo.commit) for memo in memos}
    pairing = Pairing(report, parts, intervals)
    pairs = pairing.pairs([memo for memo in memos if not memo.habit])
    inquest = _Inquest(report, pairing, intervals, {rule.id: rule for rule in rules})
    free, tracked = dict(parts), Tracked()
    # A place that has a memo of its own keeps it when a habit grows around it.
    for memo in sorted(memos, key=lambda memo: (bool(memo.habit), memo.spans_files, not memo.is_open)):
        paired = [pairs[memo.key]] if memo.key in pairs else []
        identities = pairing.of_habit(memo, free) if memo.habit else paired
        if present := [free.pop(identity) for identity in identities if identity in free]:
            tracked.fates[memo.key], tracked.findings[memo.key] = Fate.PRESENT, _as_one(present, reported)
        elif paired or (memo.habit and any(pairing.is_member(memo, each) for each in report.silenced)):
            tracked.fates[memo.key] = Fate.SILENCED
        else:
            tracked.fates[memo.key] = inquest.why_missing(memo)
    for finding in reported:
        left = [part for part in finding.parts or [finding] if free.pop(part.identity, None)]
        tracked.new += [_as_one(left, reported)] if len(left) >= finding.habit_at else left
    tracked.gaps = list(dict.fromkeys(inquest.gaps))
    return tracked


class _Inquest:
    """Finds out why a finding is no longer made."""

    def __init__(
        self, report: Report, pairing: Pairing, intervals: Mapping[str, Interval], rules: Mapping[str, Rule]
    ) -> None:
        self._report = report
        self._pairing = pairing
        self._intervals = intervals
        self._rules = rules
        self._trials: dict[tuple[str, str, frozenset[Place]], tuple[Sighting, set[str]] | None] = {}
        self.gaps: list[Gap] = []
        """Those that keep a finding unknown."""

    def why_missing(self, memo: Memo) -> Fate:
        report, interval = self._report, self._intervals[memo.commit]
        if memo.rule not in report.rules and not (memo.rule == IGNORE_RULE and report.fail_on):
            return Fate.SWITCHED_OFF
        if memo.file in interval.head and not interval.head.options.covers(memo.file):
            return Fate.EXCLUDED
        crashed = any(crash.rule == memo.rule for crash in report.errors)
        name = interval.renamed(memo.file)
        is_unreadable = name in interval.head and interval.head.text(name, needed=False) is None
        if crashed or is_unreadable or self._needs_any(memo, (file.path for file in report.unread)):
            return Fate.UNREAD
        if memo.merge_base != report.merge_base and any(self._pairing.is_member(memo, x) for x in report.inherited):
            return Fate.INHERITED
        if interval.successor(memo) != [] and is_silenced(interval.head, memo.rule, interval.place_now(memo)):
            return Fate.SILENCED  # a rule that reads comments may have lost the defect to the new words
        doubts = [doubt for doubt in report.undecided if doubt.rule == memo.rule]
        if any(not doubt.gaps and self._is_about(doubt, memo) for doubt in doubts):
            return Fate.UNKNOWN
        # Nothing hangs on the fate of a finding that is closed, and the rest can take a second analysis.
        if memo.is_open and memo.rule in self._rules and (_left_sight(memo, interval) or self._is_hidden(memo, doubts)):
            return Fate.UNKNOWN
        return Fate.RESOLVED

    def _needs_any(self, memo: Memo, paths: Iterable[str]) -> bool:
        names = {stored(path) for path in paths}
        interval = self._intervals[memo.commit]
        return bool(names) and any(names & {own, *interval.names_for(own)} for own in (memo.file, *memo.other_files))

    def _is_about(self, doubt: Undecided, memo: Memo, *, any_subject: bool = False) -> bool:
        interval, path = self._intervals[memo.commit], doubt.path
        if path is not None and not memo.spans_files and stored(path) != memo.base_path:
            name = stored(self._report.renames.get(path, path))
            if name != memo.file and name not in interval.names_for(memo.file):
                return False
        subject = None if any_subject or memo.is_outdated else doubt.subject
        return memo.is_named(doubt.symbol, subject) or (memo.is_named(None, subject) and interval.lost_symbol(memo))

    def _is_hidden(self, memo: Memo, doubts: list[Undecided]) -> bool:
        """Whether a gap that is new may be all that ended the finding."""
        interval = self._intervals[memo.commit]
        fresh = {doubt: gaps for doubt in doubts if (gaps := _new_gaps(doubt, memo))}
        veils = _veils(interval) if is_legacy(memo.rule) else []
        near = [gap for doubt, gaps in fresh.items() if self._is_about(doubt, memo, any_subject=True) for gap in gaps]
        suspects = [*veils, *(gap for gaps in fresh.values() for gap in gaps)]
        line = interval.place_now(memo)
        if not suspects or (interval.successor(memo) != [] and any(gap.place.overlaps(line) for gap in near)):
            blamed = near
        elif not interval.is_exact:
            around = Place(line.path, line.line - _NEAR, line.line + _NEAR)
            blamed = [*near, *(veil for veil in veils if veil.place.overlaps(around))]
        elif (trial := self._trial(memo, frozenset(gap.place for gap in suspects))) is None:
            blamed = near
        elif self._is_back(memo, *trial):
            blamed = near or [min(suspects, key=lambda gap: _distance(gap.place, line))]
        else:
            left = (each for each in trial[0].undecided if _new_gaps(each, memo))
            blamed = near if any(self._is_about(each, memo, any_subject=True) for each in left) else []
        self.gaps += blamed
        return bool(blamed)

    def _trial(self, memo: Memo, places: frozenset[Place]) -> tuple[Sighting, set[str]] | None:
        """What the rule sees without the edits at these places, and the files that it then cannot read."""
        key = (memo.rule, memo.commit, places)
        if key not in self._trials:
            change = without(places, self._intervals[memo.commit])
            self._trials[key] = (
                (brought_in(self._rules[memo.rule], change), set(change.head.unread)) if change else None
            )
        return self._trials[key]

    def _is_back(self, memo: Memo, seen: Sighting, unread: set[str]) -> bool:
        standing = {part.identity for finding in self._report.findings for part in finding.parts or [finding]}
        back = (_as_doubt(identity) for identity in seen.defects if identity not in standing)
        return bool(seen.crash) or self._needs_any(memo, unread) or any(self._is_about(each, memo) for each in back)


def _as_doubt(identity: Identity) -> Undecided:
    return Undecided(path=identity.path, symbol=identity.symbol, subject=identity.subject, reason="")


def _new_gaps(doubt: Undecided, memo: Memo) -> list[Gap]:
    reasons = {gap.reason for key, gap in keyed_gaps(doubt) if key not in memo.gaps}
    return [gap for gap in doubt.gaps if gap.reason in reasons]


def _veils(interval: Interval) -> list[Gap]:
    found: list[Gap] = []
    for path in interval.files:
        then = interval.lines_then(interval.diff.base_path(path))
        removed = [line for hunk in interval.hunks(path) for line in then[hunk.old.start - 1 : hunk.old.stop - 1]]
        found += veils_in(interval.head, path, interval.written(path), "\n".join(removed))
    return found


def _distance(place: Place, other: Place) -> tuple[bool, int]:
    return place.path != other.path, abs(place.line - other.line)


def _left_sight(memo: Memo, interval: Interval) -> bool:
    """Whether the finding's file, or its lines, moved to where the rules do not look."""
    head = interval.head

    def is_unseen(path: str) -> bool:
        was_harness = head.is_harness(memo.file)
        return not head.options.covers(path) or roles.is_vendored(path) or (was_harness and not head.is_harness(path))

    if (name := interval.renamed(memo.file)) != memo.file and is_unseen(name):
        return True
    if not interval.is_exact:
        return interval.is_gone(memo.file) and any(map(is_unseen, interval.diff.added))
    passage = interval.passage(memo, _PASSAGE_LINES)
    if interval.successor(memo) is None or len(passage) < _MIN_PASSAGE:
        return False
    elsewhere = (path for path in interval.files if path not in (memo.file, memo.path) and is_unseen(path))
    return any(passage in squeezed(interval.written(path).values()) for path in elsewhere)


def _as_one(parts: list[Finding], reported: Iterable[Finding]) -> Finding:
    if len(parts) == 1:
        return parts[0]
    parts = sorted(parts, key=lambda part: part.place)
    whole = (finding for finding in reported if set(finding.parts) == set(parts))  # which has the fix for them all
    return next(whole, None) or replace(folded(parts), parts=tuple(parts))


def _ignore_comments(report: Report) -> Iterator[Finding]:
    if report.fail_on is None:
        return
    for added in report.suppressions:
        rule = code(added.identity.rule)
        reason = f"Its reason: {code(added.reason)}." if added.reason else "It gives no reason."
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
