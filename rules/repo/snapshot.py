"""The files of one commit."""

import fnmatch
import hashlib
import os
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from rules.core.cache import SizedCache
from rules.core.errors import UnreadableError
from rules.repo.git import Repository

_SYMLINK = "120000"
_SUBMODULE = "160000"
_MAX_LINKS = 8
_BLOBS = SizedCache[bytes](48_000_000)
# `git grep` is the cheaper way to look through many files once, and memory the cheaper way to do it again.
_FEW_FILES = 200
_MANY_FILES = 5000
_SEARCHES_BY_GIT = 2


class Snapshot:
    """A git tree, with some files optionally replaced in memory."""

    def __init__(self, repo: Repository, tree: str, replaced: Mapping[str, bytes] | None = None) -> None:
        self.repo = repo
        self.tree = tree
        self._replaced = replaced or {}
        self._matches: dict[str, list[str]] = {}
        self._searches_by_git = 0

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

    @cached_property
    def _files(self) -> frozenset[str]:
        return frozenset(self.paths)

    def __contains__(self, path: object) -> bool:
        return path in self._files

    def is_link(self, path: str) -> bool:
        return self._entries.get(path, "").startswith(_SYMLINK)

    def with_files(self, replaced: Mapping[str, bytes]) -> "Snapshot":
        other = Snapshot(self.repo, self.tree, {**self._replaced, **replaced})
        other._entries = self._entries
        other.paths, other._files = self.paths, self._files
        other._matches = self._matches
        return other

    def is_replaced(self, path: str) -> bool:
        return path in self._replaced

    def content_id(self, path: str) -> str:
        """Equal for equal contents, in any snapshot."""
        path = self._follow(path)
        if path in self._replaced:
            return hashlib.sha256(self._replaced[path]).hexdigest()
        return self._entries[path].rpartition(" ")[2]

    def read(self, path: str) -> bytes:
        path = self._follow(path)
        if path in self._replaced:
            return self._replaced[path]
        if (blob := self.content_id(path)) in _BLOBS:
            return _BLOBS[blob]
        data = self.repo.blob(blob)
        return _BLOBS.add(blob, data, 200 + len(data))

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

    def search(self, words: Iterable[str], globs: Sequence[str]) -> list[str]:
        """The files that hold any of the words, among those that match a glob such as `*.py`, or among all."""
        needles = [os.fsencode(word) for word in words if word and "\n" not in word]
        paths = {path for glob in globs or ["*"] for path in self._matching(glob)} if needles else set()
        if globs and len(paths) <= _MANY_FILES:
            unseen = [blob for path in paths - self._replaced.keys() if (blob := self.content_id(path)) not in _BLOBS]
            if len(unseen) <= _FEW_FILES or self._searches_by_git >= _SEARCHES_BY_GIT:
                self._load(unseen[:_FEW_FILES])
                return sorted(path for path in paths if self._holds(path, needles))
        self._searches_by_git += 1
        flags = ("--no-textconv", "--no-color", "--no-recurse-submodules", "-a", "-l", "-z", "-F", "-f", "-")
        # Status 128 with part of the answer means that a blob is missing, which whoever reads that file reports.
        hits = paths and self.repo.run(
            "grep", *flags, self.tree, "--", *globs, stdin=b"\n".join(needles), accept=(0, 1, 128)
        )
        found = {hit.partition(":")[2] for hit in os.fsdecode(hits or b"").split("\0")} - set(self._replaced)
        return sorted(paths & (found | {path for path in self._replaced if self._holds(path, needles)}))

    def _load(self, blobs: Sequence[str]) -> None:
        distinct = list(dict.fromkeys(blobs))
        for blob, data in zip(distinct, self.repo.blobs(distinct), strict=False):
            _BLOBS.add(blob, data, 200 + len(data))

    def _matching(self, glob: str) -> list[str]:
        if glob not in self._matches:
            fits = filter(re.compile(fnmatch.translate(glob)).match, self.paths)
            self._matches[glob] = [path for path in fits if not self.is_link(path)]
        return self._matches[glob]

    def _holds(self, path: str, needles: list[bytes]) -> bool:
        try:
            data = self.read(path)
        except UnreadableError:
            return False
        return any(needle in data for needle in needles)
