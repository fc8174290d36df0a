"""The files and folders that a pattern stands for, as `glob.glob(recursive=True)` finds them."""

from fnmatch import fnmatchcase

from rules.core.regex import regex
from rules.repo.project import Project

_WILDCARD = regex(r"[*?\[]")
_MAX_WILDCARDS = 6


def is_match(name: str, pattern: str) -> bool:
    return pattern.count("*") + pattern.count("[") <= _MAX_WILDCARDS and fnmatchcase(name, pattern)


def existing(project: Project, pattern: str) -> list[str]:
    pattern = "" if pattern == "." else pattern
    if pattern in project or pattern in project.snapshot.folders:
        return [pattern]
    if (fixed := _WILDCARD.split(pattern)[0]) == pattern:
        return []
    parts = pattern.split("/")
    candidates = (path for path in (*project.paths, *project.snapshot.folders) if path.startswith(fixed))
    return sorted(path for path in candidates if _fits(path.split("/"), parts))


def _fits(names: list[str], parts: list[str]) -> bool:
    reached = {0}
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {index + 1 for index in reached if index < len(names) and fnmatchcase(names[index], part)}
        if not reached:
            return False
    return len(names) in reached
