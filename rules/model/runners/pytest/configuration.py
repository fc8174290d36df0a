"""pytest's configuration files, and the search for the one that applies, as in `_pytest/config`."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.core.values import Value
from rules.model.runners.pytest.globs import is_match
from rules.repo.project import Project

_MAX_QUOTED_TEXT = 50_000  # shlex takes quadratic time
CONFIG_NAMES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
"""In the order in which pytest tries them."""

_DEFAULTS = {
    "python_files": ("test_*.py", "*_test.py"),
    "python_classes": ("Test",),
    "python_functions": ("test",),
    "norecursedirs": ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}"),
}

Settings = Mapping[str, Value[tuple[str, ...]]]


class Configuration(Struct, frozen=True):
    root: str = ""
    """pytest's rootdir."""
    settings: Settings = field(default_factory=dict)
    unreadable: str | None = None
    """The file that applies, where it cannot be read."""

    def words(self, key: str) -> tuple[str, ...]:
        return self.settings[key].data if key in self.settings else _DEFAULTS.get(key, ())

    def place(self, key: str) -> Place | None:
        return next(iter(self.settings[key].origins), None) if key in self.settings else None

    def overridden(self, overrides: Iterable[Value[str]]) -> "Configuration":
        """With the values of `-o`. Since pytest 9, those in `addopts` count too."""
        parts = ((*word.data.partition("="), word.origins) for word in overrides)
        given = {key: Value(split_words(text), origins) for key, _, text, origins in parts}
        return Configuration(self.root, {**self.settings, **given}, self.unreadable) if given else self

    def pattern_for(self, path: str, key: str) -> str | None:
        """The first of a setting's patterns that fits: the path's end if it has a slash, else its last name."""
        name = posixpath.basename(path)
        for pattern in self.words(key):
            if is_match(f"/{path}", f"*/{pattern}") if "/" in pattern else is_match(name, pattern):
                return pattern
        return None


def split_words(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text) if len(text) < _MAX_QUOTED_TEXT else text.split())
    except ValueError:
        return tuple(text.split())


def folders_above(path: str) -> Iterator[str]:
    """The folder that holds the path, then each one above it, down to the repository's root."""
    while path:
        path = posixpath.dirname(path)
        yield path


def common_folder(folders: Sequence[str]) -> str:
    return "" if "" in folders else posixpath.commonpath(folders)


def read_configuration(project: Project, path: str) -> Configuration:
    """A file given by `-c`."""
    return _load(project, path) or Configuration(posixpath.dirname(path))


def find_configuration(project: Project, folders: tuple[str, ...], cwd: str) -> Configuration:
    """What applies to a run from `cwd` whose arguments lie in these folders."""
    ancestor = common_folder(folders) if folders else cwd
    if found := _nearest(project, [ancestor]):
        return found
    for folder in (ancestor, *folders_above(ancestor)):
        if posixpath.join(folder, "setup.py") in project:
            return Configuration(folder)
    return _nearest(project, folders) or Configuration(common_folder([cwd, ancestor]))


def _nearest(project: Project, starts: Iterable[str]) -> Configuration | None:
    fallback = None
    for start in starts:
        for folder in (start, *folders_above(start)):
            for name in CONFIG_NAMES:
                if found := _load(project, posixpath.join(folder, name)):
                    return found
            if fallback is None and posixpath.join(folder, "pyproject.toml") in project:
                fallback = Configuration(folder)
    return fallback


def _load(project: Project, path: str) -> Configuration | None:
    if path not in project:
        return None
    folder, name = posixpath.split(path)
    parsed = project.parsed(path, _parse, needed=False)
    if parsed is None:
        return Configuration(folder, unreadable=path)
    if parsed.settings is None and not name.lstrip(".").startswith("pytest."):
        return None
    return Configuration(folder, parsed.settings or {})


class _ConfigFile(Struct, frozen=True):
    settings: Settings | None
    """None where the file has no section for pytest."""


def _parse(path: str, text: str) -> _ConfigFile:
    if "pytest" not in text:
        return _ConfigFile(None)
    lines = text.split("\n")
    table = _toml_table(path, text) if path.endswith(".toml") else _ini_table(path, lines)
    if table is None:
        return _ConfigFile(None)
    start = next((index for index, line in enumerate(lines) if re.match(r"\s*\[[^\]]*pytest", line)), 0)
    settings = {}
    for key, value in table.items():
        if len(str(value)) >= _MAX_QUOTED_TEXT:
            raise UnreadableError(f"a pytest setting is over the limit of {_MAX_QUOTED_TEXT:,} characters")
        words = tuple(map(str, value)) if isinstance(value, list) else split_words(str(value))
        settings[key] = Value(words, (_place_of(path, lines, start, key),))
    return _ConfigFile(settings)


def _toml_table(path: str, text: str) -> dict[str, Any] | None:
    import tomllib

    try:
        document = tomllib.loads(text)
        tool = document.get("tool", {}).get("pytest", {})
        own = None if path.endswith("pyproject.toml") else document.get("pytest")
        table = own if own is not None else tool.get("ini_options", tool or None)
    except (ValueError, AttributeError) as error:
        raise UnreadableError(f"not valid TOML: {error}") from error
    return table if isinstance(table, dict) else None


def _ini_table(path: str, lines: list[str]) -> dict[str, Any] | None:
    import configparser

    section = "tool:pytest" if path.endswith(".cfg") else "pytest"
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_file(lines)
    except (configparser.Error, AttributeError) as error:
        raise UnreadableError("not a valid INI file") from error
    return {key: value or "" for key, value in parser[section].items()} if section in parser else None


def _place_of(path: str, lines: list[str], start: int, key: str) -> Place:
    opening = re.compile(rf"""\s*["']?{re.escape(key)}["']?\s*[=:]""")
    first = last = next((index for index in range(start, len(lines)) if opening.match(lines[index])), start)
    while last + 1 < len(lines) and lines[last + 1].startswith((" ", "\t", "]")):
        last += 1
    return Place(path, first + 1, last + 1)
