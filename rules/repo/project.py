"""One snapshot as readers and rules see it: texts, parsed files and whatever is derived from them, each made once."""

import posixpath
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, lru_cache
from typing import Any, TypeVar, TypeVarTuple, cast

from rules.core import roles, watch
from rules.core.cache import SizedCache
from rules.core.errors import UnreadableError
from rules.core.options import Options, matches
from rules.core.text import decode
from rules.core.values import HOLE, ROOT
from rules.repo.snapshot import Snapshot

T = TypeVar("T")
Args = TypeVarTuple("Args")


# By content, so that results serve the base and the head, and in a server later reviews too. The size is that of the
# source: syntax trees take some 40 times its room.
_PARSED = SizedCache[object](8_000_000)
_NOT_YET: Any = object()


def _parse(snapshot: Snapshot, path: str, parser: Callable[[str, str], object]) -> object:
    """The parser's result, or the error with which it refuses the file."""
    key = (parser, path, snapshot.content_id(path))
    if key in _PARSED:
        return _PARSED[key]
    text = decode(snapshot.read(path))
    try:
        result = parser(path, text)
    except UnreadableError as error:
        result = UnreadableError(str(error))
    except RecursionError:
        result = UnreadableError("nested too deeply")
    except MemoryError:
        result = UnreadableError("over the memory limit")
    return _PARSED.add(key, result, 200 + (len(text) // 20 if parser in (_as_text, _as_lines) else len(text)))


def _as_text(path: str, text: str) -> str:
    return text


def _as_lines(path: str, text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


class Project:
    def __init__(self, snapshot: Snapshot, options: Options) -> None:
        self.snapshot = snapshot
        self.options = options
        self.unread: dict[str, str] = {}
        """Why each needed file could not be had."""
        self.last_read: str | None = None
        """Names the likely input when a rule crashes."""
        self.is_hurried = False
        """The clock has stopped a play of it, and later questions may be answered from that play."""
        self._parsed: dict[Hashable, object] = {}
        self._derived: dict[Hashable, Any] = {}

    @property
    def paths(self) -> list[str]:
        return self.snapshot.paths

    def __contains__(self, path: object) -> bool:
        return path in self.snapshot

    def parsed(self, path: str, parser: Callable[[str, str], T], *, needed: bool = True) -> T | None:
        """`parser(path, text)`, or None where there is no such file or it cannot be read.

        The parser raises `UnreadableError` to refuse a file. Its result is shared between snapshots, so it must
        depend on nothing else. A `needed` file that cannot be read makes the review incomplete.
        """
        if path not in self.snapshot:
            return None
        self.last_read = path
        if (parser, path) not in self._parsed:
            try:
                watch.before_reading(path)
                self._parsed[parser, path] = _parse(self.snapshot, path, parser)
            except UnreadableError as error:
                self._parsed[parser, path] = error.with_traceback(None)
        result = self._parsed[parser, path]
        if not isinstance(result, UnreadableError):
            return cast(T, result)
        if needed:
            self.give_up_on(path, str(result))
        return None

    def text(self, path: str, *, needed: bool = True) -> str | None:
        return self.parsed(path, _as_text, needed=needed)

    def lines(self, path: str, *, needed: bool = True) -> list[str]:
        return self.parsed(path, _as_lines, needed=needed) or []

    def give_up_on(self, path: str, reason: str) -> None:
        self.unread.setdefault(path, reason)

    def derived(self, compute: Callable[["Project", *Args], T], *args: *Args) -> T:
        """`compute(self, *args)`, worked out once for this snapshot."""
        found: T = self._derived.get(key := (compute, args), _NOT_YET)
        if found is _NOT_YET:
            found = self._derived[key] = compute(self, *args)
        return found

    def named(self, name: str) -> list[str]:
        """The files with this base name."""
        return self._by_name.get(name, [])

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.paths:
            index[path.rpartition("/")[2]].append(path)
        return index

    def below(self, folder: str) -> list[str]:
        """The files in a folder and its subfolders."""
        paths = self._in_order
        # In ASCII, "0" follows "/".
        return paths[bisect_left(paths, f"{folder}/") : bisect_left(paths, f"{folder}0")] if folder else paths

    @cached_property
    def _in_order(self) -> list[str]:
        return sorted(self.paths)

    def search(self, words: Iterable[str], *globs: str) -> list[str]:
        """The files that hold any of these words. Much cheaper than reading them all."""
        return self.derived(_search, tuple(sorted(set(words))), globs)

    def is_harness(self, path: str) -> bool:
        return is_harness(path, self.options)

    def locate(self, word: str, cwd: str | None = "") -> str | None:
        """The file that a command means by this word, when run in the repository's folder `cwd` (None: unknown).

        Where the start of the path is unknown or outside the repository, as with `$SRC/ci/run.sh` or a container's
        mount, the end decides, provided that it fits one file only.
        """
        if (exact := repository_path(word, cwd)) is not None:
            return exact if exact in self else None
        tail = word.rpartition(HOLE)[2]
        if HOLE in word and not tail.startswith("/"):
            tail = tail.partition("/")[2]
        parts = [part for part in posixpath.normpath(tail).split("/") if part not in ("", ".", "..")]
        if not parts:
            return None
        ending = "/" + "/".join(parts)
        candidates = self.named(parts[-1])
        if whole := [path for path in candidates if ending.endswith(f"/{path}") and ("/" in path or len(parts) < 3)]:
            return max(whole, key=len)
        partial = [path for path in candidates if path.endswith(ending)]
        return partial[0] if len(partial) == 1 else None


def is_harness(path: str, options: Options) -> bool:
    """Whether the file's name marks it as a test, a benchmark or a part of CI."""
    return _is_named_as_harness(path) or matches(path, options.test_paths)


@lru_cache(maxsize=1 << 17)
def _is_named_as_harness(path: str) -> bool:
    return roles.is_test(path) or roles.is_benchmark(path) or roles.is_ci(path)


def _search(project: Project, words: tuple[str, ...], globs: tuple[str, ...]) -> list[str]:
    return project.snapshot.search(words, globs)


@lru_cache(maxsize=4096)
def repository_path(word: str, cwd: str | None = "") -> str | None:
    """A path as seen from the repository's root, existing or not. None where it is unknown or lies outside."""
    if HOLE in word:
        return None
    if word.startswith(ROOT):
        word, cwd = word.removeprefix(ROOT).lstrip("/"), ""
    if cwd is None or word.startswith(("/", "~")):
        return None
    path = posixpath.normpath(posixpath.join(cwd, word))
    if path == ".." or path.startswith("../"):
        return None
    return "" if path == "." else path
