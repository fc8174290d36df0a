"""Globs and regular expressions from reviewed code, matched at a bounded cost."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.world.context import Context
from rules.model.world.patterns import compiled
from rules.model.world.texts import Text
from rules.repo.project import Project

_POSIX_TOKEN = regex(r"\[\^?\]?(?:\[:\w+:\]|[^]]){0,200}+\]|\\.|[(){}|+?]|\$(?=\w)")
_TRIMMED = regex(
    r"(?:\(\?<=(?P<behind>(?:[^()\\]|\\.)*+)\)|(?P<before>.*?)\\K)?"
    r"(?P<kept>.*?)(?:\(\?=(?P<ahead>(?:[^()\\]|\\.)*+)\))?"
)
_GLOB_TOKEN = regex(r"[?*+@]\((?P<choices>[^()]*)\)|\[[!^]?\]?(?:\[:\w+:\]|[^]]){0,200}+\]|.", re.S)
_MAX_CHARACTERS = 2_000_000
_MAX_PATTERN = 300
MAX_MATCHES = 2000


class TooHardError(Exception):
    """The input is unknown, or the program uses something that is not modelled."""


def short_options(args: list[Text], switches: str, valued: str = "") -> tuple[dict[str, str], list[Text]]:
    options: dict[str, str] = {}
    operands, words = [], iter(args)
    for word in words:
        if not word.data.startswith("-") or word.data == "-":
            operands.append(word)
            continue
        for index, letter in enumerate(word.data[1:], start=2):
            if letter in valued:
                value = word.data[index:] or next(words, Text("")).data
                options[letter] = f"{options[letter]}\n{value}" if letter == "e" and letter in options else value
                break
            if letter not in switches:
                raise TooHardError
            options[letter] = ""
    return options, operands


@lru_cache(maxsize=64)
def field_separator(separators: str) -> re.Pattern[str]:
    """What ends a field under this `IFS`. Each character that is not a blank ends one by itself."""
    blanks, others = (
        re.escape("".join(char for char in separators if (char in " \t\n") is wanted)) for wanted in (True, False)
    )
    blank, other = (f"[{chars}]" if chars else r"[^\s\S]" for chars in (blanks, others))
    return re.compile(f"({other}{blank}*+|{blank}++(?:{other}{blank}*+)?)")


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or ("[" in text and "]" in text.partition("[")[2])


def glob_matches(text: str, pattern: str) -> bool | None:
    if pattern == "*":
        return True
    if HOLE in pattern or len(pattern) > _MAX_PATTERN:
        return None
    if "[:" in pattern or re.search(r"[?*+@!]\(", pattern):
        expression = glob_expression(pattern, text)
        return None if expression is None else bool(expression.fullmatch(text))
    if HOLE not in text:
        return fnmatchcase(text, pattern.replace("[^", "[!"))
    if pattern.startswith("*") and "?" not in pattern and "[" not in pattern and fnmatchcase(text, pattern):
        return True
    return None


def glob_expression(pattern: str, text: str) -> re.Pattern[str] | None:
    """The glob as a regular expression, for use on this text."""

    def translated(match: re.Match[str]) -> str:
        token = match[0]
        if match["choices"] is not None:
            choices = (_GLOB_TOKEN.sub(translated, choice) for choice in match["choices"].split("|"))
            return f"(?:{'|'.join(choices)}){token[0].strip('@')}"
        if len(token) > 1:
            return re.sub(r"^\[!", "[^", token).replace("\\", "\\\\")
        return {"*": ".*", "?": "."}.get(token) or (token if token.isalnum() else f"\\x{{{ord(token):x}}}")

    if HOLE in text or HOLE in pattern or "!(" in pattern or re.search(r"\([^)]*\(", pattern[:_MAX_PATTERN]):
        return None
    return compiled(_GLOB_TOKEN.sub(translated, pattern), text, longest=True, one_line=True)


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
    """A POSIX expression, or with `perl` one of `grep -P`. What `grep -o` prints of the latter is the group `kept`."""

    def __init__(self, source: str, *, extended: bool = True, ignore_case: bool = False, perl: bool = False) -> None:
        self._source = _from_perl(source) if perl else _from_posix(source, extended)
        self._ignore_case, self._longest = ignore_case, not perl
        self._characters = 0

    def checked(self, text: str) -> re.Pattern[str]:
        self._characters += len(text)
        pattern = compiled(self._source, text, ignore_case=self._ignore_case, longest=self._longest)
        if pattern is None or HOLE in text or self._characters > _MAX_CHARACTERS:
            raise TooHardError
        return pattern

    def search(self, text: str) -> re.Match[str] | None:
        return self.checked(text).search(text)


def _from_perl(source: str) -> str:
    """RE2 has no look-arounds. At the ends of a pattern they only trim the match."""
    parts = _TRIMMED.fullmatch(source[:_MAX_PATTERN])
    if not parts or len(source) > _MAX_PATTERN or not (parts["behind"] or parts["before"] or parts["ahead"]):
        return source
    return f"(?:{parts['behind'] or parts['before'] or ''})(?P<kept>{parts['kept']})(?:{parts['ahead'] or ''})"


def _from_posix(source: str, extended: bool) -> str:
    return _POSIX_TOKEN.sub(lambda match: _posix_token(match[0], extended), source[: 10 * _MAX_PATTERN])


def _posix_token(token: str, extended: bool) -> str:
    """In a basic expression, the operators are the ones with a backslash."""
    if token[0] == "[":
        return token.replace("\\t", "\t").replace("\\", "\\\\")
    if token in ("\\<", "\\>"):
        return "\\b"
    if token == "\\d":
        return "d"
    if len(token) == 1:
        return token if extended else f"\\{token}"
    return token[1] if not extended and token[1] in "(){}|+?" else token
