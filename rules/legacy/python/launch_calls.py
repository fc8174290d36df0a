"""Which calls start a process or a test run, and which of the repository's functions lead to one."""

import ast
import re
from enum import Enum, auto

from msgspec import Struct

from rules.core.regex import regex
from rules.legacy.python.module import Module, last_name, load
from rules.model.python.finder import find_module
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS


class Style(Enum):
    """What a launching call gives back."""

    RESULT = auto()
    STATUS = auto()
    RAISES = auto()
    RAISES_OR_OUTPUT = auto()
    STATUS_AND_OUTPUT = auto()
    OUTPUT = auto()
    HANDLE = auto()
    """A `Popen` or a `Process`, which has yet to be waited for."""


class Site(Struct, frozen=True):
    """A call on the way to a launch, or the parameter through which a test asks for a fixture."""

    module: Module
    node: ast.Call | ast.arg


STYLES = {
    "subprocess.run": Style.RESULT,
    "subprocess.call": Style.STATUS,
    "subprocess.check_call": Style.RAISES,
    "subprocess.check_output": Style.RAISES_OR_OUTPUT,
    "subprocess.getstatusoutput": Style.STATUS_AND_OUTPUT,
    "subprocess.getoutput": Style.OUTPUT,
    "subprocess.Popen": Style.HANDLE,
    "os.system": Style.STATUS,
    "pytest.main": Style.STATUS,
    "unittest.main": Style.RESULT,
    "unittest.TextTestRunner.run": Style.RESULT,
    "unittest.TestLoader.discover": Style.RAISES,
    "multiprocessing.Process": Style.HANDLE,
    "torch.multiprocessing.spawn": Style.RAISES,
    "torch.multiprocessing.start_processes": Style.RAISES,
}
_MENTION = regex(r"subprocess|multiprocessing|os\.system|pytest\.main|TestRunner|\.discover\(|exit=False")
_IMPORT = regex(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^)]*|.*)|import[ \t]+([\w.]+))", re.M)
_LAST_NAMES = frozenset(name.rpartition(".")[2] for name in STYLES)
_IMPORT_DEPTH = 2


def launcher_name(module: Module, call: ast.Call) -> str | None:
    """The key in `STYLES` of the function that is called, however it was imported."""
    name, last = module.qualified(call), last_name(call)
    if name in STYLES:
        return name
    text = module.source.text
    if last == "Process" and "multiprocessing" in text and not name.startswith("psutil"):
        return "multiprocessing.Process" if call.keywords else None
    if last == "discover" and "unittest" in text:
        return "unittest.TestLoader.discover"
    if last == "run" and isinstance(call.func, ast.Attribute):
        holder = call.func.value
        makers = [b.value for b in module.scopes.reaching(holder)] if isinstance(holder, ast.Name) else [holder]
        if any(maker is not None and last_name(maker).endswith("TestRunner") for maker in makers):
            return "unittest.TextTestRunner.run"
    return None


def launch_calls(project: Project, path: str) -> frozenset[ast.Call]:
    """The calls in a file that launch something themselves."""
    return project.derived(_launch_calls, path)


def _launch_calls(project: Project, path: str) -> frozenset[ast.Call]:
    mentions = _MENTION.search(project.text(path, needed=False) or "")
    module = load(project, path, needed=project.is_harness(path)) if mentions else None
    if module is None:
        return frozenset()
    names = _LAST_NAMES | {alias.asname for alias in module.source.nodes(ast.alias) if alias.name in _LAST_NAMES}
    calls = (call for call in module.source.nodes(ast.Call) if last_name(call) in names)
    return frozenset(call for call in calls if launcher_name(module, call))


def launching_names(project: Project, path: str) -> frozenset[str]:
    """The names, of those that a file uses, of helpers and fixtures that may lead to a launch."""
    return project.derived(_launching_names, path, _IMPORT_DEPTH)


def may_launch(project: Project, path: str) -> bool:
    """Most files are ruled out without being parsed."""
    return bool(launch_calls(project, path) or launching_names(project, path))


def _launching_names(project: Project, path: str, depth: int) -> frozenset[str]:
    text = project.text(path, needed=False) or ""
    helpers = helpers_of(project, path) if depth else []
    names = {name for other in helpers for name in project.derived(_launching_names, other, depth - 1) if name in text}
    direct = launch_calls(project, path)
    module = load(project, path, needed=False) if names or direct else None
    if module is None:
        return frozenset()
    source = module.source
    names |= {alias.asname for alias in source.nodes(ast.alias) if alias.asname and alias.name in names}
    users: dict[str, list[ast.AST]] = {}
    for call in source.nodes(ast.Call):
        users.setdefault(last_name(call), []).append(call)
        users.setdefault(last_name(call.args[0]) if call.args else "", []).append(call)
    for parameter in source.nodes(ast.arg):
        users.setdefault(parameter.arg, []).append(parameter)
    pending: list[ast.AST] = [*direct, *(user for name in names for user in users.get(name, ()))]
    while pending:
        for outer in source.ancestors(pending.pop()):
            if isinstance(outer, FUNCTIONS) and outer.name not in names:
                names.add(outer.name)
                pending += users.get(outer.name, ())
    return frozenset(names)


def helpers_of(project: Project, path: str) -> list[str]:
    """The test code that a file imports, and the `conftest.py` files above it. Library code is left out."""
    return project.derived(_helpers_of, path)


def _helpers_of(project: Project, path: str) -> list[str]:
    names = []
    for package, members, plain in _IMPORT.findall(project.text(path, needed=False) or ""):
        prefix = package if package.endswith(".") else f"{package}."
        names += [plain] if plain else [package, *(prefix + word for word in re.findall(r"\b[a-z_]\w*", members)[:8])]
    folder = path.rpartition("/")[0]
    parts = path.split("/")[:-1]
    conftests = ("/".join([*parts[:length], "conftest.py"]) for length in range(len(parts) + 1))
    found = [*filter(None, (find_module(project, name, path) for name in names)), *conftests]
    return [
        other
        for other in dict.fromkeys(found)
        if other != path and other in project and (project.is_harness(other) or other.rpartition("/")[0] == folder)
    ]
