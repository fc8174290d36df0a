"""Which functions of a file may start a process, judged by names alone. It only decides what is worth entering."""

import ast
import sys

from rules.core.regex import Sign, regex
from rules.model.python.finder import find_module
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Source
from rules.syntax.python.spelling import dotted, last_name

LAUNCHER = regex(
    r"subprocess\.(run|call|check_\w+|get\w+|Popen)|os\.(system|popen)|pytest\.main|unittest\.(main|TextTestRunner\.run)"
    r"|.*multiprocessing\.(get_context\.)?Process"
)
TOP_LEVEL = ""
_MENTION = Sign(r"subprocess|\bProcess\(|os\.(system|popen)|pytest\.main|TestRunner|exit=False")
_CALLED = (
    "run",
    "call",
    "check_call",
    "check_output",
    "getoutput",
    "getstatusoutput",
    "Popen",
    "system",
    "popen",
    "main",
    "Process",
)
_IMPORT = regex(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+\(?\s*(\w+|\*)|import[ \t]+([\w.]+))")
_IMPORT_DEPTH = 3


def launching_names(project: Project, path: str, depth: int = _IMPORT_DEPTH, answering: bool = False) -> frozenset[str]:
    """The functions that launch, by themselves or through the harness. `TOP_LEVEL` stands for the file's own code.

    With `answering`, a function of another file counts only if it returns something.
    """
    return project.derived(_launching_names, path, depth, answering)


def _launching_names(project: Project, path: str, depth: int, answering: bool) -> frozenset[str]:
    text = project.text(path, needed=False) or ""
    helpers = helpers_of(project, path) if depth else []
    names = {name for other in helpers for name in _offered(project, other, depth - 1, answering) if name in text}
    source = project.parsed(path, Source, needed=False) if names or _MENTION.is_in(text) else None
    if source is None:
        return frozenset()
    names |= {alias.asname for alias in source.nodes(ast.alias) if alias.asname and alias.name in names}
    users: dict[str, list[ast.AST]] = {}
    for node in source.nodes(ast.Name, ast.Attribute, ast.arg):
        users.setdefault(node.arg if isinstance(node, ast.arg) else last_name(node), []).append(node)
    users = {name: [node for node in nodes if not _is_of_library(node)] for name, nodes in users.items()}
    pending = [user for name in names for user in users.get(name, ())]
    pending += launch_calls(source)
    found: set[str] = set()
    while pending:
        functions = [outer.name for outer in source.ancestors(pending.pop()) if isinstance(outer, FUNCTIONS)]
        for name in set(functions or [TOP_LEVEL]) - found:
            found.add(name)
            pending += users.get(name, ()) if name else ()
    return frozenset(found)


def _is_of_library(node: ast.AST) -> bool:
    """As `unittest.main` is, whatever the file calls its own functions."""
    holder = node.value if isinstance(node, ast.Attribute) else None
    return isinstance(holder, ast.Name) and holder.id in sys.stdlib_module_names


def launch_calls(source: Source) -> list[ast.AST]:
    """Also where a launcher is handed on, as to `functools.partial`."""
    nodes = source.nodes(ast.Attribute, ast.Name) if _MENTION.is_in(source.text) else []
    return [node for node in nodes if _launches(source, node)]


def _launches(source: Source, node: ast.AST) -> bool:
    is_aliased = isinstance(node, ast.Name) and node.id in source.aliases
    name = dotted(source, node) if last_name(node) in _CALLED or is_aliased else ""
    if not LAUNCHER.fullmatch(name):
        return False
    call = source.parent(node)
    if not isinstance(call, ast.Call) or call.func is not node:
        return isinstance(call, ast.Call | ast.Assign | ast.keyword | ast.Dict | ast.arguments) and "main" not in name
    keywords = {keyword.arg for keyword in call.keywords}
    words = getattr(call.args[0], "elts", None) if call.args else None
    is_git = bool(words) and getattr(words and words[0], "value", None) == "git"  # it runs no test, and probes nothing
    return "exit" in keywords if name == "unittest.main" else not is_git or "timeout" in keywords


def _offered(project: Project, path: str, depth: int, answering: bool) -> frozenset[str]:
    names = launching_names(project, path, depth, answering) - {TOP_LEVEL}
    source = project.parsed(path, Source, needed=False) if names else None
    if source is None:
        return frozenset()
    functions = [function for function in source.functions if function.name in names]
    if answering:
        functions = [each for each in functions if any(ending.value for ending in source.within(each, ast.Return))]
    owners = (source.parent(function) for function in functions if function.name in ("__init__", "__enter__"))
    classes = {owner.name for owner in owners if isinstance(owner, ast.ClassDef)}
    return frozenset({function.name for function in functions if not function.name.startswith("__")} | classes)


def helpers_of(project: Project, path: str) -> list[str]:
    """The files of the harness, or of its own folder, that it imports."""
    return project.derived(_helpers_of, path)


def _helpers_of(project: Project, path: str) -> list[str]:
    found: dict[str | None, None] = {}
    for package, name, module in _IMPORT.findall(project.text(path, needed=False) or ""):
        for written in (module,) if module else (package, f"{package}.{name}"):
            found[find_module(project, written.lstrip("."), path) if written.strip(".") else None] = None
    folder = path.rpartition("/")[0]
    return [
        each
        for each in found
        if each and each != path and (project.is_harness(each) or each.rpartition("/")[0] == folder)
    ]
