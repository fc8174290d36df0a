"""The files of one commit."""

import hashlib
import os
import posixpath
from collections.abc import Iterable, Mapping
from functools import cached_property

from rules.errors import UnreadableError
from rules.git import Repository

_SYMLINK = "120000"
_SUBMODULE = "160000"
_MAX_LINKS = 8


class Snapshot:
    """A git tree, with some files optionally replaced in memory."""

    def __init__(self, repo: Repository, tree: str, replaced: Mapping[str, bytes] | None = None) -> None:
        self.repo = repo
        self.tree = tree
        self._replaced = replaced or {}

    @cached_property
    def _entries(self) -> dict[str, str]:
        """The `mode type id` of each path."""
        listing = os.fsdecode(self.repo.run("ls-tree", "-r", "-z", "--full-tree", self.tree))
        return {path: entry for entry, _, path in (row.partition("\t") for row in listing.split("\0")) if path}

    @cached_property
    def paths(self) -> list[str]:
        return [path for path, entry in self._entries.items() if not entry.startswith(_SUBMODULE)]

    @cached_property
    def folders(self) -> frozenset[str]:
        """Every folder; the root is the empty string."""
        found = {""}
        for folder in {path.rpartition("/")[0] for path in self._entries}:
            while folder not in found:
                found.add(folder)
                folder = folder.rpartition("/")[0]
        return frozenset(found)

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and not self._entries.get(path, _SUBMODULE).startswith(_SUBMODULE)

    def is_link(self, path: str) -> bool:
        return self._entries.get(path, "").startswith(_SYMLINK)

    def with_files(self, replaced: Mapping[str, bytes]) -> "Snapshot":
        other = Snapshot(self.repo, self.tree, {**self._replaced, **replaced})
        other._entries = self._entries
        other.paths = self.paths
        return other

    def content_id(self, path: str) -> str:
        """Equal for equal contents, in any snapshot."""
        path = self._follow(path)
        if path in self._replaced:
            return hashlib.sha256(self._replaced[path]).hexdigest()
        return self._entries[path].rpartition(" ")[2]

    def read(self, path: str) -> bytes:
        path = self._follow(path)
        return self._replaced[path] if path in self._replaced else self.repo.blob(self.content_id(path))

    def _follow(self, path: str) -> str:
        if path not in self:
            raise UnreadableError("not in this commit")
        for _ in range(_MAX_LINKS):
            if not self.is_link(path):
                return path
            target = os.fsdecode(self.repo.blob(self._entries[path].rpartition(" ")[2]))
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
            if path not in self:
                raise UnreadableError("a symbolic link that leads to no file of the repository")
        raise UnreadableError("a loop of symbolic links")

    def search(self, words: Iterable[str], globs: Iterable[str]) -> list[str]:
        """The files that hold any of the words, among those that match a git pathspec such as `*.py`."""
        needles = [os.fsencode(word) for word in words if word and "\n" not in word]
        if not needles:
            return []
        flags = ("--no-textconv", "--no-color", "--no-recurse-submodules", "-a", "-l", "-z", "-F", "-f", "-")
        # Status 128 with part of the answer means that a blob is missing, which whoever reads that file reports.
        hits = self.repo.run("grep", *flags, self.tree, "--", *globs, stdin=b"\n".join(needles), accept=(0, 1, 128))
        found = {hit.partition(":")[2] for hit in os.fsdecode(hits).split("\0") if hit}
        found |= {path for path, data in self._replaced.items() if any(needle in data for needle in needles)}
        return sorted(found)
