"""Globs and regular expressions from reviewed code, matched at a bounded cost."""

import re
import warnings
from fnmatch import fnmatchcase
from functools import lru_cache
from math import comb

from rules.core.values import HOLE
from rules.model.world.context import Context
from rules.repo.project import Project

_CLASSES = {
    "[:digit:]": "0-9",
    "[:space:]": r" \t",
    "[:blank:]": r" \t",
    "[:alpha:]": "A-Za-z",
    "[:alnum:]": "A-Za-z0-9",
    "[:upper:]": "A-Z",
    "[:lower:]": "a-z",
}
_MAX_STEPS = 3_000_000
_MAX_PATTERN = 300
MAX_MATCHES = 2000


class TooHardError(Exception):
    """The input is unknown, or the program uses something that is not modelled."""


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or ("[" in text and "]" in text.partition("[")[2])


def glob_matches(text: str, pattern: str) -> bool | None:
    if pattern == "*":
        return True
    if HOLE in pattern or len(pattern) > _MAX_PATTERN or "[:" in pattern or re.search(r"[?*+@!]\(", pattern):
        return None
    if HOLE not in text:
        return fnmatchcase(text, pattern.replace("[^", "[!"))
    if pattern.startswith("*") and "?" not in pattern and "[" not in pattern and fnmatchcase(text, pattern):
        return True
    return None


def expand_glob(pattern: str, context: Context, *, recursive: bool = False) -> list[str]:
    """The repository's files and folders that fit, spelled as the pattern spells their folder."""
    parts = pattern.split("/")
    first = next((index for index, part in enumerate(parts) if is_glob(part)), 0)
    spelled, wanted = "".join(f"{part}/" for part in parts[:first]), [part for part in parts[first:] if part]
    folder = context.folder(spelled or ".")
    if folder is None or any(HOLE in part for part in wanted):
        return []
    ending = "/" if pattern.endswith("/") else ""
    found = []
    for path, is_folder in listing(folder, context):
        names = path.split("/")
        if recursive and wanted[0] == "**" and len(wanted) <= len(names) + 1:
            names = ["any", *names[len(names) - len(wanted) + 1 :]]
        if len(names) == len(wanted) and (is_folder or not ending) and all(map(_name_fits, names, wanted)):
            found.append(f"{spelled}{path}{ending}")
    return found if len(found) <= MAX_MATCHES else []


def _name_fits(name: str, pattern: str) -> bool:
    return bool(glob_matches(name, pattern)) and (pattern.startswith(".") or not name.startswith("."))


def listing(folder: str, context: Context) -> list[tuple[str, bool]]:
    """Everything below a folder, relative to it, each with whether it is a folder."""
    prefix = f"{folder}/" if folder else ""
    context.note(prefix or "/")
    context.spend(len(context.project.paths) // 1000)
    return context.project.derived(_listing, prefix)


def _listing(project: Project, prefix: str) -> list[tuple[str, bool]]:
    files = [(path[len(prefix) :], False) for path in project.paths if path.startswith(prefix)]
    folders = [(path[len(prefix) :], True) for path in project.snapshot.folders if path.startswith(prefix) and path]
    return sorted(files + folders)


class Regex:
    """A POSIX or Perl expression. It refuses a text on which backtracking could take long."""

    def __init__(self, source: str, *, extended: bool = True, ignore_case: bool = False) -> None:
        self._pattern, self._repeats, self._choices = _compiled(source, extended, ignore_case)
        self._steps = 0

    def checked(self, text: str) -> re.Pattern[str]:
        steps = comb(len(text) + self._repeats, self._repeats) * self._choices
        self._steps += steps
        if HOLE in text or steps > _MAX_STEPS or self._steps > 20 * _MAX_STEPS:
            raise TooHardError
        return self._pattern

    def search(self, text: str) -> re.Match[str] | None:
        return self.checked(text).search(text)


@lru_cache(maxsize=256)
def _compiled(source: str, extended: bool, ignore_case: bool) -> tuple[re.Pattern[str], int, int]:
    if HOLE in source or len(source) > _MAX_PATTERN:
        raise TooHardError
    for name, members in _CLASSES.items():
        source = source.replace(name, members)
    if not extended:
        source = re.sub(r"\[\^?\]?[^]]*\]|\\.|[(){}|+?]", lambda match: _from_basic(match[0]), source)
    if r"\K" in source:
        source = "{}(?P<kept>{})".format(*source.split(r"\K", 1))
    shape = re.sub(r"\\\D|\[\^?\]?[^]]*\]", "x", source)
    if re.search(r"\)[*+{]|\\\d|\[:", shape):
        raise TooHardError
    repeats = len(re.findall(r"[*+{]", shape.removesuffix(".*"))) + (not shape.startswith("^") or "|" in shape)
    try:
        with warnings.catch_warnings(action="ignore"):
            pattern = re.compile(source, re.I if ignore_case else 0)
    except (re.error, OverflowError):
        raise TooHardError from None
    return pattern, repeats, 2 ** (shape.count("?") + min(shape.count("|"), 3 * shape.count("(") + 3))


def _from_basic(token: str) -> str:
    """In a basic expression, the operators are the ones with a backslash."""
    if len(token) == 1:
        return f"\\{token}"
    return token[1] if token[0] == "\\" and token[1] in "(){}|+?" else token
