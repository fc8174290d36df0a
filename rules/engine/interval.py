"""What was written between the commit that had a finding and the head."""

import posixpath
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from rules.core.place import DESCRIPTION_PATH, Place
from rules.core.regex import regex
from rules.engine.memo import Memo, stored
from rules.facts.view import Change
from rules.repo.diff import Diff, Replacement
from rules.repo.git import GitError
from rules.repo.project import Project
from rules.repo.snapshot import Snapshot

_WORD = regex(r"\w+")
_MAX_FILES = 100
_MAX_LINES = 2000


class Interval:
    """Where the repository has lost the earlier commit, the merge base stands in for it. Names are `stored`."""

    def __init__(self, change: Change, commit: str) -> None:
        self.change = change
        self.head = change.head
        self._commit = commit

    @cached_property
    def _earlier(self) -> tuple[Project, Diff]:
        repo = self.head.snapshot.repo
        if repo.find_commit(self._commit):
            with suppress(GitError):
                snapshot = Snapshot(repo, self._commit)
                return Project(snapshot, self.head.options), Diff(snapshot, self.head.snapshot)
        return self.change.base, self.change.diff

    @property
    def earlier(self) -> Project:
        return self._earlier[0]

    @property
    def diff(self) -> Diff:
        return self._earlier[1]

    @property
    def is_exact(self) -> bool:
        return self.diff is not self.change.diff

    @cached_property
    def files(self) -> list[str]:
        """The change's files that were written since. A rebase brings in many others, which are not its own."""
        own = [path for path in self.diff.files if path in self.change.diff.files]
        own = sorted(own, key=lambda path: not self.head.is_harness(path))[:_MAX_FILES]
        return [path for path in own if sum(len(each.old) + len(each.new) for each in self.hunks(path)) <= _MAX_LINES]

    def _has(self, name: str) -> bool:
        return name == DESCRIPTION_PATH or name in self.head or name in self._stored_paths

    @cached_property
    def _stored_paths(self) -> set[str]:
        return set(map(stored, self.head.paths))

    @cached_property
    def _renames(self) -> dict[str, str]:
        return {stored(old): stored(new) for old, new in self.diff.renames.items()}

    def renamed(self, name: str) -> str:
        return name if self._has(name) else self._renames.get(name, name)

    def is_gone(self, name: str) -> bool:
        return not self._has(self.renamed(name))

    def names_for(self, name: str) -> frozenset[str]:
        """Where git cannot follow a file, any new one may be it."""
        return frozenset(map(stored, self.diff.added) if self.is_gone(name) else [self.renamed(name)])

    def lines_then(self, name: str) -> list[str]:
        return self._earlier[0].lines(name, needed=False)

    def lines_now(self, path: str) -> list[str]:
        return self.head.lines(path, needed=False)

    def hunks(self, path: str) -> list[Replacement]:
        """Cut to the lines that can be read."""
        then, now = self.lines_then(self.diff.base_path(path)), self.lines_now(path)
        return [Replacement(_within(each.old, then), _within(each.new, now)) for each in self.diff.replacements(path)]

    def written(self, path: str) -> dict[int, str]:
        lines = self.lines_now(path)
        return {number: lines[number - 1] for hunk in self.hunks(path) for number in hunk.new}

    def place_now(self, memo: Memo) -> Place:
        """Where the finding's first line, or its successor, stands in the head."""
        path = self.renamed(memo.path)
        return Place.at(path, self.diff.head_line(path, memo.line) if self.is_exact else memo.line)

    def passage(self, memo: Memo, length: int) -> str:
        """The finding's lines as they were, without white space."""
        return squeezed(self.lines_then(memo.path)[memo.line - 1 : memo.line - 1 + length]) if self.is_exact else ""

    def successor(self, memo: Memo) -> list[str] | None:
        """The lines that took the place of the finding's first line; None if that still stands."""
        if self.is_gone(memo.path):
            return []
        path = self.renamed(memo.path)
        hunk = next((hunk for hunk in self.hunks(path) if memo.line in hunk.old), None) if self.is_exact else None
        return None if hunk is None else self.lines_now(path)[hunk.new.start - 1 : hunk.new.stop - 1]

    def lost_symbol(self, memo: Memo) -> bool:
        """Whether the finding's function, class or job has been renamed, moved or deleted."""
        if self.is_gone(memo.file):
            return True
        had, has = words_in(self.lines_then(memo.file)), words_in(self.lines_now(self.renamed(memo.file)))
        return any(word not in has and (word in had or not self.is_exact) for word in words_in([memo.symbol]))

    def keeps_line(self, memo: Memo) -> bool:
        """Whether the finding's first line still reads the same, but for identifiers that have been renamed."""
        if not self.is_exact or self.is_gone(memo.path):
            return False
        then, place = self.lines_then(memo.path), self.place_now(memo)
        now, line = self.lines_now(place.path), place.line
        old, new = "".join(then[memo.line - 1 : memo.line]), "".join(now[line - 1 : line])
        if not old.strip() or squeezed([_WORD.sub("_", old)]) != squeezed([_WORD.sub("_", new)]):
            return False
        uses, left = _WORD.findall("\n".join(then)), words_in(now)
        pairs = zip(_WORD.findall(old), _WORD.findall(new), strict=True)
        return all(was == word or (was not in left and uses.count(was) > 1) for was, word in pairs)


def _within(numbers: range, lines: list[str]) -> range:
    return range(numbers.start, min(numbers.stop, len(lines) + 1))


def words_in(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in _WORD.findall(line)}


def squeezed(lines: Iterable[str]) -> str:
    return "".join("".join(lines).split())


def stem_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
