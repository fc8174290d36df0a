"""Commands that are handed to something which is not read: a foreign action or workflow, or a template's renderer."""

import posixpath

from rules.core import roles
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.ci.mentions import files_reached
from rules.repo.project import Project

_RUNNER = regex(r"\b(py\.?test|unittest|tox|nox|ctest)\b|\b(make|ninja|bazel|just)\b.{0,80}\b(test|check)")
_UNKNOWN_PROGRAM = regex(rf"(?m)(^|[;&|]|\b(?:python[\d.]*|bash|sh|make|run)(?: -\w)* )[ \t\"'-]*{HOLE}")
_PATH = regex(rf"[\w./{HOLE}-]+")


def may_start_tests(project: Project, commands: str, written_in: str) -> bool:
    """Whether they hold a test runner or an unknown program, or lead to one or to a folder of tests."""
    if _RUNNER.search(commands) or _UNKNOWN_PROGRAM.search(commands) or names_test_folder(project, commands):
        return True
    scripts = (word for word in _PATH.findall(commands) if word.endswith((".sh", ".py")))
    if any(not project.named(posixpath.basename(word)) for word in scripts):
        return True
    reached = files_reached(project, commands, written_in)
    return any(_RUNNER.search(project.text(path, needed=False) or "") for path in reached)


def names_test_folder(project: Project, text: str) -> bool:
    folders = (word.partition(HOLE)[0].strip("./") for word in _PATH.findall(text))
    return any(folder in project.snapshot.folders and roles.is_test(f"{folder}/") for folder in folders)
