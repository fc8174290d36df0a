"""Regular expressions and globs that come from the code under review, matched at a bounded cost."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import cast

import re2  # type: ignore[import-untyped]

from rules.core.values import HOLE
from rules.repo.project import Project, repository_path

_MAX_PATTERN = 2000
_MAX_MEMORY = 1 << 20
_MAX_STEPS = 50_000_000


def compiled(
    pattern: str, text: str, *, ignore_case: bool = False, longest: bool = False, one_line: bool = False
) -> re.Pattern[str] | None:
    """The pattern in RE2, which never backtracks, for use on this text. It has the methods of `re`'s patterns.

    None where the pattern is unknown, malformed, beyond RE2 (as look-arounds are), or too costly for the text.
    POSIX tools take the `longest` match. With `one_line`, as in CMake, `.` matches a line end too.
    """
    if HOLE in pattern or len(pattern) > _MAX_PATTERN or not _is_utf8(pattern + text):
        return None
    built = _built(pattern, ignore_case, longest, one_line)
    return built[0] if built and built[1] * len(text) <= _MAX_STEPS else None


def found(pattern: str, text: str) -> bool | None:
    """Whether the pattern occurs in the text, as CMake reads both; None where that cannot be told."""
    expression = compiled(pattern, text, one_line=True)
    return None if expression is None else bool(expression.search(text))


def _is_utf8(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= char <= "\udfff" for char in text)


@lru_cache(maxsize=128)
def _built(pattern: str, ignore_case: bool, longest: bool, one_line: bool) -> tuple[re.Pattern[str], int] | None:
    options = re2.Options()
    options.log_errors, options.max_mem = False, _MAX_MEMORY
    options.case_sensitive, options.longest_match, options.dot_nl = not ignore_case, longest, one_line
    try:
        expression = re2.compile(pattern, options)
    except re2.error:
        return None
    return cast(re.Pattern[str], expression), expression.programsize


def files_matching(project: Project, glob: str, folder: str, *, recursive: bool = False) -> list[str] | None:
    """The files that a glob means in a folder; with `recursive`, its last part is sought in subfolders too."""
    pattern = repository_path(glob, folder)
    if pattern is None:
        return None
    *folders, name = pattern.split("/")
    prefix = re.split(r"[*?\[]", pattern, maxsplit=1)[0].rpartition("/")[0]
    hits = []
    for path in project.below(prefix):
        *parts, last = path.split("/")
        deep_enough = len(parts) >= len(folders) if recursive else len(parts) == len(folders)
        if deep_enough and fnmatchcase(last, name) and all(map(fnmatchcase, parts, folders)):
            hits.append(path)
    return hits
