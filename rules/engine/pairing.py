"""Tells which of the head's findings is which earlier one. The surest matches are made first, and each only once."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from rules.core.finding import Finding, Identity
from rules.engine.interval import Interval, squeezed, stem_of, words_in
from rules.engine.memo import Memo, head_name, stored
from rules.engine.report import Report


class Pairing:
    def __init__(self, report: Report, findings: Mapping[Identity, Finding], intervals: Mapping[str, Interval]) -> None:
        """`intervals` is by the commit of a memo."""
        self._report = report
        self._findings = findings
        self._intervals = intervals

    def pairs(self, memos: Sequence[Memo]) -> dict[str, Identity]:
        """For memos of one place: the finding or the silenced defect that each is now, by its key."""
        pairs: dict[str, Identity] = {}
        waiting = sorted(memos, key=lambda memo: not memo.is_open)
        named: dict[tuple[str, str, str], list[Identity]] = {}
        for identity in dict.fromkeys((*self._findings, *self._report.silenced)):
            named.setdefault((identity.rule, stored(identity.symbol), stored(identity.subject)), []).append(identity)
        for fits in (self._is_same_file, self._was_same_file, self._may_be_same_file):
            for memo in waiting:
                candidates = named.get((memo.rule, memo.symbol, memo.subject), [])
                if memo.key not in pairs and (match := next((each for each in candidates if fits(memo, each)), None)):
                    pairs[memo.key] = match
                    candidates.remove(match)
        free = [identity for candidates in named.values() for identity in candidates]
        outdated = [memo for memo in waiting if memo.is_outdated]
        for group, rule, only_if_sole in (
            (outdated, self._is_in_same_symbol, True),
            (outdated, self._holds_line, False),
            (outdated, self._is_in_same_symbol, False),
            (outdated, self._is_in_file, True),
            (waiting, self._stayed, True),
            (waiting, self._moved, True),
        ):
            left = [memo for memo in group if memo.key not in pairs]
            pairs |= self._matched(left, free, rule, only_if_sole=only_if_sole)
        return pairs

    def _matched(
        self, memos: list[Memo], free: list[Identity], fits: Callable[[Memo, Identity], bool], *, only_if_sole: bool
    ) -> dict[str, Identity]:
        """Takes what it pairs out of `free`. Where there is a choice, the nearest lines go together."""
        links = [(memo, each) for memo in memos for each in free if memo.rule == each.rule and fits(memo, each)]
        choices = Counter(end for link in links for end in link)
        pairs = {}
        for memo, identity in sorted(links, key=lambda link: self._distance(*link)):
            is_sole = choices[memo] == choices[identity] == 1
            if memo.key not in pairs and identity in free and (is_sole or not only_if_sole):
                pairs[memo.key] = identity
                free.remove(identity)
        return pairs

    def of_habit(self, memo: Memo, free: Iterable[Identity]) -> list[Identity]:
        alike = [
            each
            for each in free
            if each.rule == memo.rule
            and (stored(self._findings[each].kind) == memo.habit or self.is_member(memo, each))
        ]
        if memo.spans_files:
            return alike
        by_name = [each for each in alike if self._is_same_file(memo, each) or self._was_same_file(memo, each)]
        # Where git cannot follow the file, any new one may be it: only a place that the habit had can tell.
        by_member = [each for each in alike if self.is_member(memo, each)]
        return [each for each in alike for first in (by_name or by_member)[:1] if each.path == first.path]

    def is_member(self, memo: Memo, identity: Identity) -> bool:
        """Whether this is the memo's defect, or one of its habit's."""
        return (
            identity.rule == memo.rule
            and memo.is_named(identity.symbol, None if memo.is_outdated else identity.subject)
            and (memo.spans_files or self._is_in_file(memo, identity))
        )

    def _is_same_file(self, memo: Memo, identity: Identity) -> bool:
        return head_name(identity, self._report) == self._intervals[memo.commit].renamed(memo.file)

    def _was_same_file(self, memo: Memo, identity: Identity) -> bool:
        return stored(identity.path) == memo.base_path

    def _may_be_same_file(self, memo: Memo, identity: Identity) -> bool:
        return head_name(identity, self._report) in self._intervals[memo.commit].names_for(memo.file)

    def _is_in_file(self, memo: Memo, identity: Identity) -> bool:
        return self._was_same_file(memo, identity) or self._may_be_same_file(memo, identity)

    def _is_in_same_symbol(self, memo: Memo, identity: Identity) -> bool:
        return stored(identity.symbol) == memo.symbol and self._is_in_file(memo, identity)

    def _distance(self, memo: Memo, identity: Identity) -> float:
        finding, line = self._findings.get(identity), self._intervals[memo.commit].place_now(memo)
        return abs(finding.place.line - line.line) if finding and finding.place.path == line.path else float("inf")

    def _holds_line(self, memo: Memo, identity: Identity) -> bool:
        """A rebuilt rule may take another of the same places for the cause."""
        finding = self._findings.get(identity)
        line = self._intervals[memo.commit].place_now(memo)
        return finding is not None and any(map(line.overlaps, (finding.place, *finding.related)))

    def _stayed(self, memo: Memo, identity: Identity) -> bool:
        """The line is as it was, and something that names the defect is not: a function or a variable was renamed."""
        return self._distance(memo, identity) == 0 and self._intervals[memo.commit].keeps_line(memo)

    def _moved(self, memo: Memo, identity: Identity) -> bool:
        """The defect stands in another function or file, and the place that it left shows that it went there."""
        finding, interval = self._findings.get(identity), self._intervals[memo.commit]
        if finding is None or self._is_in_same_symbol(memo, identity):
            return False
        place = finding.place
        text = squeezed(interval.lines_now(place.path)[place.line - 1 : place.line])
        is_alike = stored(identity.subject) == memo.subject or bool(text and text == interval.passage(memo, 1))
        if not (is_alike if memo.is_open else is_alike and text == interval.passage(memo, 1)):
            return memo.is_open and self._names_it(interval.successor(memo) or (), memo, identity)
        if interval.lost_symbol(memo) or interval.successor(memo) == []:
            return True
        elsewhere = not self._is_in_file(memo, identity)
        leads = interval.written(interval.renamed(memo.file)).values() if elsewhere else interval.successor(memo)
        return self._names_it(leads or (), memo, identity)

    def _names_it(self, lines: Iterable[str], memo: Memo, identity: Identity) -> bool:
        names = [identity.symbol.rpartition(".")[2]]
        names += [] if self._is_in_file(memo, identity) else [stem_of(head_name(identity, self._report))]
        words = words_in(line for line in lines if not line.lstrip().startswith(("def ", "class ", "function ")))
        return any(name and words_in([name]) <= words for name in names)
