"""The repository's own functions that count GPUs, and fail when the probe does."""

import re
from collections.abc import Iterator

from rules.core.place import Place
from rules.facts.attempts import PROBES, dead_driver
from rules.model.machine import new_context
from rules.model.shell.files import SUFFIXES
from rules.model.world.texts import Text
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.shell.parser import parse_script
from rules.syntax.shell.tree import Function

_MAX_FILES = 20
_ABOUT_GPUS = r"(?i)gpu|device|card|agent"


def strict_probes(project: Project, *, in_python: bool) -> list[Place]:
    """Each is noted with its name."""
    return project.derived(_strict_probes, in_python)


def _strict_probes(project: Project, in_python: bool) -> list[Place]:
    globs = ["*.py"] if in_python else [f"*{suffix}" for suffix in SUFFIXES]
    paths = [
        path
        for path in project.search((*PROBES, *project.options.probes), *globs)
        if not in_python or project.is_harness(path)
    ]
    calls = (call for path in paths[:_MAX_FILES] for call in (_in_python if in_python else _in_shell)(project, path))
    return [place for place, argv in calls if re.search(_ABOUT_GPUS, place.note) and _fails(project, place, argv)]


def _in_python(project: Project, path: str) -> Iterator[tuple[Place, list[str]]]:
    source = project.parsed(path, Source, needed=False)
    folder, _, name = path.removesuffix(".py").rpartition("/")
    for function in source.functions if source else ():
        if source and source.symbol(function) == function.name and not function.name.startswith("test"):
            code = f"import sys; sys.path.insert(0, {folder!r}); __import__({name!r}).{function.name}()"
            yield source.place(function, function.name), ["python", "-c", code]


def _in_shell(project: Project, path: str) -> Iterator[tuple[Place, list[str]]]:
    script = project.parsed(path, parse_script, needed=False)
    for function in script.body.items if script else ():
        if isinstance(function, Function):
            text = "\n".join(project.lines(path)[function.place.line - 1 : function.place.end_line])
            yield Place.at(path, function.place.line, function.name), ["bash", "-c", f"{text}\n{function.name}"]


def _fails(project: Project, place: Place, argv: list[str]) -> bool:
    context = new_context(project, healthy=True, fault=dead_driver(project, "the probe"))
    outcome = context.play.spawn([Text(word) for word in argv], place, context)
    return bool(context.play.strikes) and not outcome.status.may_pass
