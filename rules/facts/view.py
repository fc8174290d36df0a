"""What a rule is shown: one tree, the part of it that matters, and the change."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from msgspec import Struct

from rules.core.effect import Effect
from rules.core.place import Place
from rules.repo.diff import Diff
from rules.repo.project import Project
from rules.syntax.runs.evidence import RunEvidence

_AROUND = 4
_MAX_FILES = 200


class Change(Struct, frozen=True):
    base: Project
    head: Project
    diff: Diff
    description: str = ""
    runs: RunEvidence | None = None
    """What the head's finished CI runs showed."""
    effect: Callable[["Change"], Effect] = lambda change: Effect()
    """The engine lends its count of the cases that each lane gains and loses."""

    def first_line(self) -> Place | None:
        """A changed line, for what is about the change as a whole."""
        edits = ((path, edit) for path in sorted(self.diff.files) for edit in self.diff.replacements(path))
        lines = ((path, min(edit.new.start, len(self.head.lines(path, needed=False)))) for path, edit in edits)
        return next((Place.at(path, line) for path, line in lines if line), None)

    @property
    def is_hurried(self) -> bool:
        return self.head.is_hurried or self.base.is_hurried

    def came_from_removed_file(self, place: Place) -> bool:
        """Whether these lines and those around them stood in a file that is gone, as when it replaced this one."""
        suffix = posixpath.splitext(place.path)[1]
        lines = self.head.lines(place.path, needed=False)[max(place.line - 1 - _AROUND, 0) : place.end_line + _AROUND]
        passage = "".join("".join(lines).split())
        gone = [path for path in self.diff.removed if path.endswith(suffix)][:_MAX_FILES]
        return any(passage in "".join((self.base.text(path, needed=False) or "").split()) for path in gone)


class View(Struct, frozen=True, dict=True):
    """One tree to look at, and the part of it that matters."""

    project: Project
    focus: frozenset[str] | None = None
    """The changed files, or those that `scan` was given; None for all. A rule may report on any file they affect."""
    change: Change | None = None
    """Given only to a rule that `compares`, and not by `scan`."""
    base: Project | None = None
    """The tree before the change, where this is the head. It serves only to leave out what did not change."""
    head: Project | None = None
    """Likewise the tree after the change, where this is the base."""
    subjects: frozenset[str] | None = None
    """Where this is the base: those of the head's defects. A rule need not look for others."""

    @cached_property
    def files(self) -> list[str]:
        """The files in focus that this tree has."""
        paths = self.project.paths if self.focus is None else sorted(p for p in self.focus if p in self.project)
        return [path for path in paths if not self.project.snapshot.is_link(path)]

    def harness_files(self, *suffixes: str) -> Iterator[str]:
        """The tests, benchmarks and CI files in focus, with one of these endings."""
        project = self.project
        for path in self.files:
            if path.lower().endswith(suffixes) and project.is_harness(path) and project.options.covers(path):
                yield path

    def concerns(self, paths: Iterable[str]) -> bool:
        return self.focus is None or not self.focus.isdisjoint(paths)

    def edits(self, path: str) -> bool:
        """Whether the file may differ from the base's. A rule may have put others in focus too."""
        before = self.base.snapshot if self.base else None
        return not (before and path in before and before.content_id(path) == self.project.snapshot.content_id(path))

    def is_as_before(self, place: Place) -> bool:
        """Whether the base's file has these lines, and no fewer times."""
        lines = "\n".join(self.project.lines(place.path, needed=False)[place.line - 1 : place.end_line])
        now, before = ((tree and tree.text(place.path, needed=False)) or "" for tree in (self.project, self.base))
        return before.count(lines) >= now.count(lines) > 0
