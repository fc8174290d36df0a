"""What is remembered of a finding, so that a later commit can be asked about it."""

import hashlib
from collections.abc import Iterable, Iterator

from msgspec import Struct

from rules.core.finding import Finding, Identity, Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import regex
from rules.engine.catalog import naming_of
from rules.engine.report import Report

_MAX_NAME = 240
_MAX_OTHER_FILES = 8
_MAX_MEMBERS = 40
_MAX_GAPS = 24
_LINE_NUMBER = regex(r"(?<=[^\s\d]):\d+|(?<=\bline )\d+")


class Memo(Struct, frozen=True, kw_only=True):
    """Small enough to be kept in a comment. Its paths, symbol and subject are `stored`."""

    key: str
    is_open: bool = True
    commit: str
    """The head that had the finding. The repository may have lost it since."""
    merge_base: str

    rule: str
    naming: int
    """Which edition of the rule chose the symbol and the subject: see `naming_of`."""
    base_path: str
    symbol: str
    subject: str
    file: str
    """The name that the cause's file has at `commit`."""
    other_files: tuple[str, ...] = ()
    habit: str = ""
    """Where it was reported for several places: their kind. It stands for all of that kind in its file."""
    spans_files: bool = False
    """The habit was reported for several files, and so stands for its kind in every file."""
    members: tuple[tuple[str, str], ...] = ()
    """The `tag` of the symbol and of the subject, for each place that the habit has had."""
    path: str
    line: int
    gaps: tuple[str, ...] = ()
    """The keys of the gaps that were near it already. They did not hide it then, so they do not now."""

    @property
    def is_outdated(self) -> bool:
        """Whether its rule has been rebuilt since, and may call the same defect something else."""
        return self.naming != naming_of(self.rule)

    def is_named(self, symbol: str | None, subject: str | None) -> bool:
        """Whether these are its symbol and subject, or those of a place of its habit. None stands for any."""
        asked = [None if name is None else tag(stored(name)) for name in (symbol, subject)]
        members = self.members or [(tag(self.symbol), tag(self.subject))]
        return any(asked[0] in (None, member[0]) and asked[1] in (None, member[1]) for member in members)


def remember(finding: Finding, report: Report, before: Memo | None = None) -> Memo:
    """`before` is what was remembered of the same finding so far."""
    identity = finding.identity
    known = before.members if before else ()
    parts = finding.parts or ((finding,) if known else ())
    members = [(tag(stored(part.identity.symbol)), tag(stored(part.identity.subject))) for part in parts]
    file = head_name(identity, report)
    others = dict.fromkeys(stored(place.path) for place in (finding.place, *finding.related))
    return Memo(
        key=before.key if before else finding.fingerprint,
        is_open=before.is_open if before else True,
        commit=report.head,
        merge_base=report.merge_base,
        rule=identity.rule,
        naming=naming_of(identity.rule),
        base_path=stored(identity.path),
        symbol=stored(identity.symbol),
        subject=stored(identity.subject),
        file=file,
        other_files=tuple(path for path in others if path != file)[:_MAX_OTHER_FILES],
        habit=(stored(finding.kind) or (before.habit if before else "")) if parts else "",
        spans_files=len({part.identity.path for part in parts}) > 1 or bool(before and before.spans_files),
        members=tuple(dict.fromkeys((*members, *known)))[:_MAX_MEMBERS],
        path=stored(finding.place.path),
        line=finding.place.line,
        gaps=_gaps_near(identity, {file, *others}, report),
    )


def _gaps_near(identity: Identity, files: set[str], report: Report) -> tuple[str, ...]:
    keyed = _keyed_gaps(doubt for doubt in report.undecided if doubt.rule == identity.rule)
    keys = [
        key
        for key, doubt, gap in sorted(keyed, key=lambda each: each[1].symbol not in (None, identity.symbol))
        if doubt.path in (None, identity.path) or stored(gap.place.path) in files
    ]
    return tuple(sorted(list(dict.fromkeys(keys))[:_MAX_GAPS]))


def new_gaps(doubts: Iterable[Undecided], memo: Memo) -> dict[Undecided, list[Gap]]:
    """The gaps that the finding did not have near it. Where one reason has more places now, any may be the new one."""
    keyed = list(_keyed_gaps(doubts))
    fresh = {(doubt.path, doubt.symbol, doubt.subject, gap.reason) for key, doubt, gap in keyed if key not in memo.gaps}
    found: dict[Undecided, list[Gap]] = {}
    for _, doubt, gap in keyed:
        if (doubt.path, doubt.symbol, doubt.subject, gap.reason) in fresh:
            found.setdefault(doubt, []).append(gap)
    return found


def _keyed_gaps(doubts: Iterable[Undecided]) -> Iterator[tuple[str, Undecided, Gap]]:
    """A key holds neither the number nor the text of the gap's line, since a fix may well edit that line."""
    places: dict[object, dict[Place, int]] = {}
    for doubt in doubts:
        for gap in doubt.gaps:
            name = (doubt.symbol, doubt.subject, _LINE_NUMBER.sub("", gap.reason))
            alike = places.setdefault((doubt.path, name), {})
            yield digest_of(name, alike.setdefault(gap.place, len(alike)))[:6], doubt, gap


def head_name(identity: Identity, report: Report) -> str:
    return stored(report.renames.get(identity.path, identity.path))


def stored(name: str) -> str:
    """A path, symbol or subject as memos hold it: short, valid Unicode, and still different for different names."""
    name = name.encode(errors="backslashreplace").decode()
    return name if len(name) <= _MAX_NAME else f"{name[:100]}…{digest_of(name)}"


def tag(name: str) -> str:
    """Enough of a `stored` name to tell it from others in its file."""
    return digest_of(name)[:5]


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
