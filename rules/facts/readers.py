"""Which Python code reads a data file: the tools that CI hands it to or that name it, and the tests that load it."""

import ast
import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from rules.core import roles
from rules.core.marks import Gap
from rules.facts.affected import importers_of
from rules.facts.lanes import lanes_in
from rules.facts.plays import play_launches
from rules.facts.stages import whole_file
from rules.facts.view import View
from rules.model.ci.scripts import script_lane
from rules.model.python.finder import find_module
from rules.model.python.record import Exhausted, Opened
from rules.model.shell.files import is_shell_script
from rules.model.world.tree import Node
from rules.repo.project import Project
from rules.syntax.python.source import Source

_USERS = ("*.py", "*.sh", "*.yml", "*.yaml", "*.sbatch", "*.slurm", "*[Mm]akefile", "*Jenkinsfile*")
_MAX_USERS = 20
_MAX_PLAYS = 4


def parsers_of(view: View, path: str) -> list[str]:
    """What the product itself parses is a test's input, so its modules are left out."""
    project, found = view.project, set[str]()
    users = [user for user in project.derived(_users, path) if not _is_test(user)]
    for user in (
        user for user in users if roles.is_ci(path) or project.is_harness(user) or _is_run_by_ci(project, user)
    ):
        found.update(_named_in(project, user, path) if user.endswith(".py") else _handed_to(project, user, path))
    return sorted(parser for parser in found if not _is_test(parser) and not _is_library(project, parser))


def tests_naming(project: Project, path: str) -> list[str]:
    return list(filter(_is_test, project.derived(_users, path)))[:_MAX_PLAYS]


def tests_of(project: Project, parser: str) -> list[str]:
    """Those whose play comes to it, by an import or a launch."""
    likely = list(filter(roles.is_test_module, importers_of(project, parser)))[:_MAX_PLAYS]
    return [path for path in likely if parser in whole_file(project, path).healthy.files]


def is_read_by(project: Project, path: str, test: str) -> bool | tuple[Gap, ...]:
    """Where that is unknown, the reasons."""
    played = whole_file(project, test).healthy
    handed = (word.data for node in played.all_seen(Node) for word in node.argv)
    if path in played.files or any(project.locate(word, None) == path for word in handed):
        return True
    unnamed = (one.gap for one in played.all_seen(Opened))
    return (*unnamed, *(one.gap for one in played.all_seen(Exhausted))) or False


def _users(project: Project, path: str) -> list[str]:
    mentioning = project.search([posixpath.basename(path)], *_USERS)
    return [user for user in mentioning if _names(project, user, path)][:_MAX_USERS]


def _names(project: Project, user: str, path: str) -> bool:
    """Whether the file means this list, and not another of the same name."""
    folder, name = posixpath.split(path)
    text = project.text(user, needed=False) or ""
    if user == path or not project.derived(_spells, user, name):
        return False
    is_near = posixpath.dirname(user) == folder or (bool(folder) and posixpath.basename(folder) in text)
    return is_near or len(project.named(name)) == 1


def _spells(project: Project, user: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}\b", project.text(user, needed=False) or ""))


def _is_test(path: str) -> bool:
    return roles.is_test_module(path) or path.endswith("conftest.py")


def _named_in(project: Project, user: str, path: str) -> Iterator[str]:
    """What a helper of the tests reads, they load themselves."""
    source, name = project.parsed(user, Source, needed=False), posixpath.basename(path)
    if source and roles.is_test(user) and "__main__" not in source.text and not _is_run_by_ci(project, user):
        return
    texts = (str(found.value) for found in source.nodes(ast.Constant)) if source else ()
    if (
        source
        and any(text.endswith(name) and " " not in text for text in texts)
        and re.search(r"load|open\(|read_text", source.text)
    ):
        yield user


def _handed_to(project: Project, user: str, path: str) -> Iterator[str]:
    is_script = is_shell_script(project, user)
    lanes = [project.derived(script_lane, user)] if is_script else lanes_in(View(project, frozenset([user])))
    for node in (node for lane in lanes[:_MAX_PLAYS] for node in play_launches(project, lane).all_seen(Node)):
        words = [word.data for word in node.argv]
        if any(word.endswith(posixpath.basename(path)) for word in words):
            modules = (find_module(project, name, "-") for flag, name in pairwise(words) if flag == "-m")
            yield from filter(None, (*modules, *(project.locate(word, None) for word in words if word.endswith(".py"))))


def _is_library(project: Project, path: str) -> bool:
    is_tool = project.is_harness(path) or bool(re.search(r"(^|[/_])(tools|scripts|ci)/", path))
    return not is_tool and posixpath.join(posixpath.dirname(path), "__init__.py") in project


def _is_run_by_ci(project: Project, path: str) -> bool:
    return any(map(roles.is_ci, project.search([posixpath.basename(path)], *_USERS)))
