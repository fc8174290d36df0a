"""Whether a line that names a test file may be how the test gets run, or is only some other tool's business."""

import posixpath
import re

from rules.core.place import Place
from rules.core.regex import regex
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
