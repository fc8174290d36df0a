"""Finds out why a finding is no longer made. It counts as resolved only on proof."""

from collections.abc import Iterable, Mapping

from rules.checks.rule import Rule
from rules.core.finding import Identity, Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code
from rules.engine.interval import Interval, squeezed
from rules.engine.memo import Memo, new_gaps, stored
from rules.engine.pairing import Pairing
from rules.engine.report import Fate, Report
from rules.engine.reviewing import brought_in
from rules.engine.suppressions import is_silenced
from rules.engine.survey import Sighting
from rules.engine.undoing import without
from rules.facts.lanes import Lane, lanes_in
from rules.facts.view import View
from rules.model.ci.github.workflows import FOLDER as WORKFLOWS

IGNORE_RULE = "ignore-comment"
"""Under `fail_on`, an ignore comment that the change adds is tracked like a finding of this rule."""
_PASSAGE_LINES = 2
_MIN_PASSAGE = 12


class Inquest:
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
        is_off = memo.rule not in report.rules or interval.head.options.is_off(memo.rule, memo.file)
        if is_off and not (memo.rule == IGNORE_RULE and report.fail_on):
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
        if not memo.is_open or memo.rule not in self._rules:
            return Fate.RESOLVED  # nothing hangs on a closed finding's fate, and the rest can take a second analysis
        hiding = _out_of_sight(memo, interval) or _handed_over(memo, interval) or self._hiding(memo, doubts)
        self.gaps += hiding
        return Fate.UNKNOWN if hiding else Fate.RESOLVED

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

    def _hiding(self, memo: Memo, doubts: list[Undecided]) -> list[Gap]:
        """The new gaps that may be all that ended the finding."""
        interval = self._intervals[memo.commit]
        fresh = new_gaps(doubts, memo)
        near = [gap for doubt, gaps in fresh.items() if self._is_about(doubt, memo, any_subject=True) for gap in gaps]
        suspects = [gap for gaps in fresh.values() for gap in gaps]
        line, successor = interval.place_now(memo), interval.successor(memo)
        is_line_known = successor is None or len(successor) == 1
        if not suspects or not interval.is_exact or (is_line_known and any(gap.place.overlaps(line) for gap in near)):
            return near
        causes = (place for doubt in fresh for place in doubt.places[:1])
        if (trial := self._trial(memo, frozenset((*(gap.place for gap in suspects), *causes)))) is None:
            return near
        if self._is_back(memo, *trial):
            return near or [min(suspects, key=lambda gap: _distance(gap.place, line))]
        left = new_gaps(trial[0].undecided, memo)
        return near if any(self._is_about(doubt, memo, any_subject=True) for doubt in left) else []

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
        said = (*self._report.findings, *self._report.notes)
        standing = {part.identity for finding in said for part in finding.singles}
        back = (_as_doubt(identity) for identity in seen.defects if identity not in standing)
        is_cut = seen.crash or seen.ran_out_of_time
        return bool(is_cut) or self._needs_any(memo, unread) or any(self._is_about(each, memo) for each in back)


def _as_doubt(identity: Identity) -> Undecided:
    return Undecided(path=identity.path, symbol=identity.symbol, subject=identity.subject, reason="")


def _distance(place: Place, other: Place) -> tuple[bool, int]:
    return place.path != other.path, abs(place.line - other.line)


def _out_of_sight(memo: Memo, interval: Interval) -> list[Gap]:
    reason = f"the code of a {code(memo.rule)} finding has moved here, where the rules do not look"
    return [Gap(Place.at(path, 1), reason) for path in _unseen_homes(memo, interval)[:1]]


def _handed_over(memo: Memo, interval: Interval) -> list[Gap]:
    """Where a job that had a part in the finding now calls a workflow of another repository, which may do the same."""
    edited = frozenset(path for path in interval.files if path.startswith(WORKFLOWS))
    lanes = (lanes_in(View(tree, edited)) if edited else [] for tree in (interval.earlier, interval.head))
    before, now = ({(lane.path, lane.job): lane for lane in side} for side in lanes)
    reason = f"the job of a {code(memo.rule)} finding now calls a workflow that is not in this repository"
    return [
        Gap(lane.spec["uses"].place, reason)
        for key, lane in now.items()
        if lane.spec["uses"] and key in before and not before[key].spec["uses"] and _had_part_in(memo, before[key])
    ][:1]


def _had_part_in(memo: Memo, lane: Lane) -> bool:
    if memo.path == lane.place.path:
        return lane.spec.place.overlaps(Place.at(memo.path, memo.line))
    return memo.path in lane.reach and (lane.place.path in (memo.file, *memo.other_files))


def _unseen_homes(memo: Memo, interval: Interval) -> list[str]:
    """The files that the rules leave out and that the finding's file, or its lines, may have become."""
    head = interval.head

    def is_unseen(path: str) -> bool:
        was_harness = head.is_harness(memo.file)
        return not head.options.covers(path) or (was_harness and not head.is_harness(path))

    if (name := interval.renamed(memo.file)) != memo.file and is_unseen(name):
        return [name]
    if not interval.is_exact:
        return list(filter(is_unseen, interval.diff.added)) if interval.is_gone(memo.file) else []
    passage = interval.passage(memo, _PASSAGE_LINES)
    if interval.successor(memo) is None or len(passage) < _MIN_PASSAGE:
        return []
    elsewhere = (path for path in interval.files if path not in (memo.file, memo.path) and is_unseen(path))
    return [path for path in elsewhere if passage in squeezed(interval.written(path).values())]
