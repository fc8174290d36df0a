"""The lines that name a test file, and may be how it gets run rather than some other tool's business."""

import posixpath
import re
from collections.abc import Iterator

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.model.ci.github.workflows import workflow_files
from rules.model.ci.lists import is_workflow
from rules.model.ci.mentions import SHELL_SUFFIXES
from rules.repo.project import Project
from rules.syntax.yaml_nodes import parse_yaml

_DATA = (".yml", ".yaml", ".json", ".txt", ".csv", ".tsv", ".xml", ".list", ".lst", ".in")
_SETTINGS = (".toml", ".ini", ".cfg")
_CODE = ("*.py", "*.yml", "*.yaml", "*Makefile", "*.mk", "*.cmake", "*CMakeLists.txt", "*Jenkinsfile*", "*Dockerfile*")
_CI_FILES = ("CMakeLists.txt", ".gitlab-ci.yml", ".travis.yml", ".drone.yml", ".cirrus.yml", ".woodpecker.yml")
_STARTS_PYTHON = regex(r"(?<![\w.:/\[-])(py\.?test|python[\d.]*|torchrun|unittest)[\"',]* (?![=:])")
_ONLY_READS = regex(
    r"[\s-]*(?:run: *)?(?:python3? -m |uvx? (?:run )?)?"
    r"(black|codespell|flake8|isort|mypy|pycodestyle|pyflakes|pylint|pyright|ruff|yapf) [^;&|]*"
)
"""Linters and formatters, which import nothing that they are given."""
_HEADER = regex(r"\[+(?:tool[.:])?([\w-]+).*\]+\s*")
_PROSE = (".md", ".rst", ".html", ".ipynb", ".log", ".mdc", ".svg", "CODEOWNERS", "ignore", "durations")
_LEAVES_OUT = regex(r"ignore|exclude|deselect", re.IGNORECASE)


def mentions_of(project: Project, path: str) -> list[Place]:
    """Lines elsewhere that name a test file, and so may run it in a way that the launch trees do not show."""
    places = (place for place, is_comment in project.derived(_mentions, path) if not is_comment)
    return [place for place in places if project.derived(may_select, place)]


def commented_out(project: Project, path: str) -> list[Place]:
    return [place for place, is_comment in project.derived(_mentions, path) if is_comment and place.note]


def _mentions(project: Project, path: str) -> list[tuple[Place, bool]]:
    stem = posixpath.basename(path).removesuffix(".py")
    if not is_test_module(path) and stem.isalpha():
        stem += ".py"  # a plain word, such as `test`, stands everywhere
    others = (other for other in project.search([stem]) if other != path and not other.endswith(_PROSE))
    return [found for other in others for found in _mentions_in(project, other, path, stem)]


def _mentions_in(project: Project, other: str, path: str, stem: str) -> Iterator[tuple[Place, bool]]:
    named = re.compile(rf"(?<![\w-])(?:([\w-]+)/)?{re.escape(stem)}(\.\w+)?(?![\w-])")
    folder = posixpath.basename(posixpath.dirname(path))
    for number, line in enumerate(project.lines(other, needed=False), start=1):
        if stem not in line or not (match := named.search(line)) or _LEAVES_OUT.search(line.replace(stem, "")):
            continue
        if match[2] not in (None, ".py") and not other.endswith(".py"):
            continue
        if match[1] not in (None, folder) and any(
            f"/{match[1]}/" in f"/{twin}" for twin in project.named(f"{stem}.py")
        ):
            continue  # another file of the same name
        if other.endswith(".py") and not _names_module(line, match):
            continue
        is_comment = line.lstrip().startswith(("#", "//", "* "))
        is_command = is_comment and not other.endswith(".py") and bool(re.search(r"pytest|python|^\W*\S+$", line))
        yield Place.at(other, number, "commented out" if is_command else ""), is_comment


def _names_module(line: str, match: re.Match[str]) -> bool:
    """Tells an import or a string from a function of the same name, or from a sentence in a docstring."""
    before = line[: match.start()]
    is_quoted = (before.count('"') + before.count("'")) % 2 == 1 and '"""' not in before
    return line.lstrip().startswith(("from ", "import ")) or is_quoted


def may_select(project: Project, place: Place) -> bool:
    path, name = place.path, posixpath.basename(place.path)
    lines = project.lines(path, needed=False)
    line = lines[place.line - 1]
    if _ONLY_READS.fullmatch(line):
        return False
    document = project.parsed(path, parse_yaml, needed=False) if name.endswith((".yml", ".yaml")) else None
    if document and is_workflow(document):
        return path in workflow_files(project) and not document["on"].place.overlaps(place)
    if name.endswith(_CI_FILES) or not (name.startswith(".") or name.endswith((*_SETTINGS, *_DATA))):
        return True
    if _STARTS_PYTHON.search(line):
        return True
    if name.startswith(".") or (name.endswith(_SETTINGS) and any(map(_HEADER.fullmatch, lines))):
        return _is_own_table(project, place, lines)
    is_bare_list = name.endswith((".txt", ".list", ".lst")) and len(line.split()) == 1
    is_githubs = posixpath.dirname(path) == ".github"
    return is_bare_list or (project.is_harness(path) and not is_githubs) or bool(_readers(project, path))


def _is_own_table(project: Project, place: Place, lines: list[str]) -> bool:
    """In a file of settings: whether its section holds commands, or is one that a script of the project asks for."""
    headers = [index for index, line in enumerate(lines) if _HEADER.fullmatch(line)]
    start = max((index for index in headers if index < place.line), default=None)
    if start is None:
        return any(reader.endswith((".py", *SHELL_SUFFIXES)) for reader in _readers(project, place.path))
    end = min((index for index in headers if index >= place.line), default=len(lines))
    if _STARTS_PYTHON.search("\n".join(lines[start + 1 : end])):
        return True
    asked_for = re.compile(rf"[\"']{re.escape(_HEADER.findall(lines[start])[0])}[\"']")
    readers = [reader for reader in _readers(project, place.path) if reader.endswith(".py")]
    is_among_tests = project.is_harness(place.path) and bool(readers)
    return is_among_tests or any(asked_for.search(project.text(reader, needed=False) or "") for reader in readers)


def _readers(project: Project, path: str) -> list[str]:
    globs = (*_CODE, *(f"*{suffix}" for suffix in SHELL_SUFFIXES))
    return [other for other in project.search([posixpath.basename(path)], *globs) if other != path]
