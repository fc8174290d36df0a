"""Regular expressions and globs that come from the code under review, matched at a bounded cost."""

import math
import re
import warnings
from fnmatch import fnmatchcase
from functools import lru_cache

from rules.core.values import HOLE
from rules.repo.project import Project, repository_path

_MAX_STEPS = 2_000_000
_MAX_CHOICES = 8


def bounded(pattern: str, text: str, flags: int = 0) -> re.Pattern[str] | None:
    """The compiled pattern, or None where it is unknown, malformed or could backtrack for long on this text."""
    if HOLE in pattern or len(pattern) > 2000:
        return None
    bare = re.sub(r"\\.|\[[^\]]{1,40}\]", "x", pattern)
    if re.search(r"\)[*+{]", bare) or bare.count("?") + min(bare.count("|"), bare.count("(")) > _MAX_CHOICES:
        return None
    repeats = len(re.findall(r"[*+{]", bare))
    return _compiled(pattern, flags) if math.comb(len(text) + repeats + 1, repeats + 1) <= _MAX_STEPS else None


def found(pattern: str, text: str, flags: int = 0) -> bool | None:
    """Whether the pattern occurs in the text; None where that cannot be told."""
    compiled = bounded(pattern, text, flags)
    return None if compiled is None else bool(compiled.search(text))


@lru_cache(maxsize=256)
def _compiled(pattern: str, flags: int) -> re.Pattern[str] | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return re.compile(pattern, flags)
        except (re.error, OverflowError, RecursionError):
            return None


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
