"""Recognises the commands that run Python tests."""

import posixpath
from collections.abc import Sequence

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, Value
from rules.legacy.suites.pytest_selection import PytestSelection
from rules.legacy.suites.script_selection import ScriptSelection
from rules.legacy.suites.selection import Selection
from rules.legacy.suites.unittest_selection import UnittestSelection
from rules.model.world.tree import Environment, Node, Word
from rules.repo.project import Project

_PYTEST = regex(r"py\.?test(-?3[\d.]*)?")
_PYTHON = regex(rf"(python|pypy)[\d.{HOLE}]*(\.exe)?")
_PYTHON_OPTIONS_WITH_VALUE = ("-W", "-X")


def selection_of(project: Project, node: Node) -> Selection | None:
    """What a node of a launch tree selects; None where it is not a command that runs Python tests or a script."""
    return project.derived(_selection_of, node) if node.argv else None


def _selection_of(project: Project, node: Node) -> Selection | None:
    return selection_for(project, node.argv, node.env, node.cwd, node.place)


def selection_for(
    project: Project, argv: Sequence[Word], env: Environment, cwd: str | None, place: Place
) -> Selection | None:
    program, *words = argv
    name = posixpath.basename(program.data)
    if _PYTEST.fullmatch(name):
        return PytestSelection(project, words, env, cwd, place)
    if name.endswith(".py"):
        return ScriptSelection(project, program, cwd, place)
    is_python = bool(_PYTHON.fullmatch(name))
    if not is_python and name not in (HOLE, "coverage"):
        return None
    while words and words[0].data not in ("-m", "-c") and (words[0].data.startswith("-") or words[0].data == "run"):
        words = words[2 if words[0].data in _PYTHON_OPTIONS_WITH_VALUE else 1 :]
    match [word.data for word in words[:2]]:
        case ["-m", "pytest"]:
            return PytestSelection(project, words[2:], env, cwd, place)
        case ["-m", "unittest"]:
            return UnittestSelection(project, words[2:], cwd, place)
        case ["-m", "coverage"]:
            return selection_for(project, words[1:], env, cwd, place)
        case ["-m", dotted] if path := project.locate(dotted.replace(".", "/") + ".py", cwd):
            return ScriptSelection(project, Value(path, words[1].origins), "", place)
        case [script, *_] if script.endswith(".py") or (is_python and script.endswith(HOLE)):
            return ScriptSelection(project, words[0], cwd, place)
    return None
