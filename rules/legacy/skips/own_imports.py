"""Whether a guard around an import of the project's own code has an honest reason, or can hide nothing."""

import ast
import posixpath
import re
import sys
from collections.abc import Iterable

from rules.core.regex import regex
from rules.legacy.python.module import Module, dotted, last_name
from rules.model.python.finder import find_module, is_own
from rules.model.runners.pytest.configuration import folders_above
from rules.repo.project import Project

_ALWAYS_INSTALLED = frozenset({"torch", "jax", "numpy", "pytest", "triton", "packaging", "typing_extensions", "einops"})
_DEFINITION = regex(r"^(?:async def|def|class) .*(?:\n(?:[ \t)].*)?$)*+", re.MULTILINE)
_IMPORT = regex(r"^ *(?:import +([\w.]+) *(?:$|[,#]|as )|from +([\w.]+) +import)", re.MULTILINE)
_BLAMES_THE_MACHINE = regex(
    r"dependen[ct]|optional|\bextras?\b|package\b.{0,20}installed|environment|platform|driver|cpu.only|triton"
    r"|(needs?|requires?|without|no) (an? )?(gpu|cuda|rocm)",
    re.IGNORECASE,
)
_LINES_ABOVE = 3
_BUILD_FILES = ("CMakeLists.txt", "setup.py", "meson_options.txt")
_MAX_HOPS = 2
_MAX_WITNESSES = 40
_MAX_TESTS = 400


def imported_names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        return ["." * node.level + (node.module or "")]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def packages_imported(nodes: Iterable[ast.AST]) -> set[str]:
    return {name.partition(".")[0] for node in nodes for name in imported_names(node)}


def unexcused_needs(module: Module, name: str, at: ast.AST) -> frozenset[str] | None:
    """The third-party packages that the import needs, all of which the test already has. None excuses the guard."""
    project, source = module.project, module.source
    members = [alias.name for alias in at.names] if isinstance(at, ast.ImportFrom) else []
    stem = name if name.endswith(".") else f"{name}."
    names = (name, *(stem + member for member in members), *_packages_of(name))
    top = find_module(project, name.partition(".")[0] or ".", module.path)
    paths = [path for each in names if (path := find_module(project, each, module.path)) and path != top]
    needs = frozenset(need for path in paths for need in project.derived(_outside_needs, path, 0))
    earlier = [each for each in source.nodes(ast.Import, ast.ImportFrom) if each.lineno < getattr(at, "lineno", 0)]
    earlier_skips = (call.args[0] for call in module.calls("pytest.importorskip") if call.args and call is not at)
    had = packages_imported(earlier) | {str(getattr(each, "value", "")).partition(".")[0] for each in earlier_skips}
    is_excused = (
        needs - had
        or (top and project.is_harness(top) and not find_module(project, name, module.path))  # a namesake among tests
        or (last_name(at) == "importorskip" and find_module(project, name, module.path))  # the idiom for what it needs
        or _is_called_optional(module, at)
        or (top and _distribution_of(project, top) != _distribution_of(project, module.path))
        or _has_build_switch(project, name.split(".")[1:])
        or (top and _is_part_of_package(project, top, name))
        or _fails_elsewhere(module, name, members)
    )
    return None if is_excused else needs


def _is_called_optional(module: Module, at: ast.AST) -> bool:
    """Whether the test's words blame the machine or a package, or it asks the imported code if it is available."""
    source = module.source
    guard = source.enclosing(at, ast.Try) or source.statement_of(at)
    lines = range(guard.lineno - _LINES_ABOVE, (guard.end_lineno or guard.lineno) + 1)
    words = [source.comments[line].text for line in lines if line in source.comments]
    words += [text for each in source.within(guard, ast.Constant) if " " in (text := str(each.value))]
    if any(map(_BLAMES_THE_MACHINE.search, words)):
        return True
    bound = {alias.asname or alias.name for alias in source.within(guard, ast.alias)}
    questions = (call for call in source.nodes(ast.Call) if "availab" in last_name(call))
    return any(
        source.contains(guard, call) or dotted(call.func).rpartition(".")[0] in bound
        for call in questions
        if not module.qualified(call).startswith("torch.")
    )


def _distribution_of(project: Project, path: str) -> str:
    """The folder that is installed as one package. Another of the same repository may well be absent."""
    markers = ("pyproject.toml", "setup.py")
    homes = (each for each in folders_above(path) if any(posixpath.join(each, name) in project for name in markers))
    home = next(homes, "")
    return "" if home in ("python", "src") else home


def _has_build_switch(project: Project, parts: list[str]) -> bool:
    """Whether the build can be told to leave that part out."""
    names = "|".join(re.escape(part.strip("_").upper()) for part in parts if len(part.strip("_")) > 2)
    texts = (project.text(path, needed=False) or "" for path in _BUILD_FILES)
    return bool(names) and any(re.search(rf"(BUILD|WITH|USE|ENABLE)_({names})\b", text) for text in texts)


def _is_part_of_package(project: Project, top: str, name: str) -> bool:
    """Whether a package around it imports it too, so that it breaks for every test of that package."""
    if "." not in name or find_module(project, name, top) is None:
        return False
    written = re.compile(rf"(?m)^ *(from|import) [^#\n]*\b{re.escape(name.rpartition('.')[2])}\b")
    around = (top, *(find_module(project, package, top) for package in _packages_of(name)))
    return any(written.search(project.text(path, needed=False) or "") for path in around if path)


def _fails_elsewhere(module: Module, name: str, members: list[str]) -> bool:
    """Whether some test or script imports the same with no guard, so that breaking it turns the run red anyway."""
    project = module.project
    package, _, last = name.rpartition(".")
    as_member = rf"|^from {re.escape(package)} import (\([^)]*|[^#\n]*)\b{re.escape(last)}\b" if package else ""
    plain = re.compile(rf"^(?:from|import) {re.escape(name)}\b{as_member}", re.MULTILINE)
    if plain.search(module.source.text):
        return True
    if name.startswith("."):
        return False
    one_liner = re.compile(rf"(?m)^[^#\n]*python3? -c [\"'](import|from) {re.escape(name)}\b[^|&\n]*$")
    scripts = project.search([f"from {name}", f"import {name}"], "*.sh", "*.yml", "*.yaml")[:_MAX_WITNESSES]
    if any(one_liner.search(project.text(path, needed=False) or "") for path in scripts):
        return True
    others = (path for path in project.search([last], "*test*.py") if path != module.path)
    witnesses = [path for path in others if project.is_harness(path)][:_MAX_TESTS]
    texts = [text for path in witnesses if plain.search(text := project.text(path, needed=False) or "")]
    return bool(texts) and all(any(member in text for text in texts) for member in members)


def _packages_of(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(2, len(parts)) if parts[0]]


def _outside_needs(project: Project, path: str, hops: int) -> frozenset[str]:
    """The third-party packages that importing a file imports, as far as the files of its own folder tell."""
    folder = path.rpartition("/")[0]
    top_level = _DEFINITION.sub("", project.text(path, needed=False) or "")  # cheaper than a parse of a kernel
    needs: set[str] = set()
    for name in map("".join, _IMPORT.findall(top_level)):
        if not is_own(project, name, path):
            needs |= {name.partition(".")[0]} - _ALWAYS_INSTALLED - sys.stdlib_module_names
        elif hops < _MAX_HOPS and (inner := find_module(project, name, path)) and inner.startswith(folder):
            needs |= project.derived(_outside_needs, inner, hops + 1)
    return frozenset(needs)
