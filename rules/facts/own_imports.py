"""Whether a guard around an import of the project's own code has an honest reason, or can hide nothing."""

import ast
import posixpath
import re
import sys
from collections.abc import Sequence

from rules.core.place import Place
from rules.core.regex import regex
from rules.model.python.finder import find_module, is_own
from rules.model.python.record import Import
from rules.model.runners.pytest.configuration import folders_above
from rules.repo.project import Project
from rules.syntax.python.source import Source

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


def guard_of(project: Project, guarded: Import, imports: Sequence[Import]) -> str | None:
    """The module whose breaking the guard would hide. None where the guard has an honest reason, or hides nothing.

    `imports` are all that the run makes, in order.
    """
    name, importer = guarded.module, guarded.place.path
    source = project.parsed(importer, Source, needed=False) if importer.endswith(".py") else None
    names = (name, *(f"{name}.{member}" for member in guarded.names), *_packages_of(name))
    top = find_module(project, name.partition(".")[0], importer)
    paths = [path for each in names if (path := find_module(project, each, importer)) and path != top]
    needs = {need for path in paths for need in project.derived(_outside_needs, path, 0)}
    had = {one.module.partition(".")[0] for one in imports[: imports.index(guarded)]}
    is_skipped_for = "importorskip" in " ".join(
        project.lines(importer)[guarded.place.line - 1 : guarded.place.end_line]
    )
    is_excused = (
        needs - had
        or (top and project.is_harness(top) and not guarded.path)  # a namesake among tests
        or (is_skipped_for and guarded.path)  # the idiom for what it needs
        or (source and _is_called_optional(source, guarded.place))
        or _shares_its_guard(source, guarded, needs, imports)
        or (top and _distribution_of(project, top) != _distribution_of(project, importer))
        or _has_build_switch(project, name.split(".")[1:])
        or (top and _is_part_of_package(project, top, name))
        or _fails_elsewhere(project, importer, name, guarded.names)
    )
    return None if is_excused else name


def _guard_at(source: Source, place: Place) -> ast.stmt | None:
    around = (node for node in source.nodes(ast.Try, ast.With) if node.lineno <= place.line <= (node.end_lineno or 0))
    statements = (node for node in source.nodes(ast.Assign, ast.Expr) if node.lineno == place.line)
    return max(around, key=lambda node: node.lineno, default=None) or next(statements, None)


def _shares_its_guard(source: Source | None, guarded: Import, needs: set[str], imports: Sequence[Import]) -> bool:
    """Whether a handler for `ImportError` alone also stands around a package that the module needs."""
    guard = _guard_at(source, guarded.place) if source else None
    if not isinstance(guard, ast.Try) or any(
        not one.type or "Exception" in ast.unparse(one.type) for one in guard.handlers
    ):
        return False
    beside = (one for one in imports if one.place.path == guarded.place.path and one.place.line >= guard.lineno)
    return any(one.module.partition(".")[0] in needs for one in beside if one.place.line <= (guard.end_lineno or 0))


def _is_called_optional(source: Source, place: Place) -> bool:
    """Whether the test's words blame the machine or a package, or it asks the imported code if it is available."""
    if (guard := _guard_at(source, place)) is None:
        return False
    lines = range(guard.lineno - _LINES_ABOVE, (guard.end_lineno or guard.lineno) + 1)
    words = [source.comments[line].text for line in lines if line in source.comments]
    words += [text for each in source.within(guard, ast.Constant) if " " in (text := str(each.value))]
    if any(map(_BLAMES_THE_MACHINE.search, words)):
        return True
    bound = {alias.asname or alias.name for alias in source.within(guard, ast.alias)}
    callees = ((call, ast.unparse(call.func).rpartition(".")) for call in source.nodes(ast.Call))
    return any(
        source.contains(guard, call) or owner in bound
        for call, (owner, _, name) in callees
        if "availab" in name and not owner.startswith("torch")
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


def _fails_elsewhere(project: Project, importer: str, name: str, members: Sequence[str]) -> bool:
    """Whether some test or script imports the same with no guard, so that breaking it turns the run red anyway."""
    package, _, last = name.rpartition(".")
    as_member = rf"|^from {re.escape(package)} import (\([^)]*|[^#\n]*)\b{re.escape(last)}\b" if package else ""
    plain = re.compile(rf"^(?:from|import) {re.escape(name)}\b{as_member}", re.MULTILINE)
    if plain.search(project.text(importer, needed=False) or ""):
        return True
    one_liner = re.compile(rf"(?m)^[^#\n]*python3? -c [\"'](import|from) {re.escape(name)}\b[^|&\n]*$")
    scripts = project.search([f"from {name}", f"import {name}"], "*.sh", "*.yml", "*.yaml")[:_MAX_WITNESSES]
    if any(one_liner.search(project.text(path, needed=False) or "") for path in scripts):
        return True
    others = (path for path in project.search([last], "*test*.py") if path != importer)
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
