"""What the rules of this folder cannot see through. They keep no gaps, so these stand in for them.

A veil decides nothing by itself: the engine asks whether a finding that is gone comes back without it.
"""

import ast
import re
import sys
from collections.abc import Iterator, Mapping

from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.legacy.python.module import Module, last_name, load
from rules.model.python.finder import LIBRARIES, find_module
from rules.repo.project import Project

_OUTSIDE = "comes from outside the repository"
_AT_RUN_TIME = "is known only when it runs"
_LOOK_UPS = ("getattr", "importlib.import_module", "__import__")
_READS = ("eval", "exec", "globals", "vars", "input", "open", "os.getenv", "os.environ.get")
_READING_METHODS = ("getoption", "read_text", "read_bytes")
_SET_BY_LAUNCHERS = regex(r"LOCAL_?(RANK|ID)|PIPESTATUS|BASH_SOURCE|GITHUB_WORKSPACE|^PWD$")
_EXPRESSION = regex(r"\$\{\{[^}]{0,200}\b(vars|secrets|inputs|needs|steps|github)\.[^}]{0,200}\}\}")
_SUBSTITUTION = regex(r"\$\((?!\()[^)]{0,200}\)?|(?<![\w-])eval .*")
_VARIABLE = regex(r"\$[{(]?([A-Za-z_]\w*)\b")
_SOURCE = regex(r"^\s*(?:source|\.) +[\"']?([^\s\"']+)")
_OWN_COMMAND = regex(r"^\s*(?:(?:- )?run: *)?([a-z]\w*[-_][\w-]+) ")


def veils_in(project: Project, path: str, written: Mapping[int, str], replaced: str) -> Iterator[Gap]:
    """Those on the `written` lines of a file, unless the text that these lines `replaced` had them too."""
    if path.endswith(".py"):
        module = load(project, path, needed=False)
        found = _in_python(module, written) if module else iter(())
    elif path.lower().endswith((".md", ".rst")):
        return
    else:
        found = _in_script(project, path, written)
    for place, text, reason in found:
        if text not in replaced:
            yield Gap(place, f"{code(text)} {reason}")


def _in_python(module: Module, written: Mapping[int, str]) -> Iterator[tuple[Place, str, str]]:
    source = module.source
    for statement in source.nodes(ast.Import, ast.ImportFrom):
        for name in _modules_of(statement) if statement.lineno in written else ():
            if _is_foreign(module, name):
                yield source.extent(statement), name, _OUTSIDE
    for node in source.nodes(ast.Name, ast.Call, ast.Subscript):
        if node.lineno not in written:
            continue
        if isinstance(node, ast.Name):
            if any(_is_foreign(module, binding.imported) for binding in module.scopes.reaching(node)):
                parent = source.parent(node)
                whole = parent if isinstance(parent, ast.Attribute) else node
                yield source.extent(whole), source.segment(whole), _OUTSIDE
        elif _is_read_at_run_time(module, node) and not _SET_BY_LAUNCHERS.search(source.segment(node)):
            yield source.extent(node), source.segment(node), _AT_RUN_TIME


def _modules_of(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [statement.module] if statement.module and not statement.level else []
    return [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []


def _is_foreign(module: Module, name: str | None) -> bool:
    top = (name or "").partition(".")[0]
    if not name or not top or top in LIBRARIES or top in sys.stdlib_module_names:
        return False
    return not any(
        find_module(module.project, each, module.path) for each in (top, name, name.rpartition(".")[0]) if each
    )


def _is_read_at_run_time(module: Module, node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Load) and module.qualified(node.value) in ("os.environ", "sys.argv")
    name = module.qualified(node)
    if isinstance(node, ast.Call) and name in _LOOK_UPS:
        return not all(isinstance(given, ast.Constant) for given in node.args[name == "getattr" :][:1])
    return name in _READS or last_name(node) in _READING_METHODS


def _in_script(project: Project, path: str, written: Mapping[int, str]) -> Iterator[tuple[Place, str, str]]:
    text = project.text(path, needed=False) or ""
    given = set(re.findall(r"\b(\w{1,80})(?:\+?=|: | ?\(\))", text))
    given.update(re.findall(r"\b(?:for|function|read(?: -\w)*) (\w+)", text))
    for number, line in written.items():
        place = Place.at(path, number)
        if line.lstrip().startswith(("#", "//")) and not line.startswith("#SBATCH"):
            continue
        for match in (*_EXPRESSION.finditer(line), *_SUBSTITUTION.finditer(line)):
            yield place, match[0], _AT_RUN_TIME
        for name in _VARIABLE.findall(line):
            if name not in given and not _SET_BY_LAUNCHERS.search(name):
                yield place, name, _AT_RUN_TIME
        if (sourced := _SOURCE.match(line)) and not project.named(sourced[1].rpartition("/")[2]):
            yield place, sourced[1], _OUTSIDE
        if (command := _OWN_COMMAND.match(line)) and command[1] not in given:
            yield place, command[1], _OUTSIDE
