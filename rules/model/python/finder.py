"""Finds the file that an import means."""

import posixpath
import sys
from collections.abc import Iterator

from rules.core.regex import Sign
from rules.repo.other_projects import is_of_another_project
from rules.repo.project import Project

# A repository may hold a folder of one of these names, for its bindings or tests; the import still means the library.
LIBRARIES = frozenset({"torch", "triton", "jax", "cupy", "numpy", "pytest", "tensorflow", "paddle", "mpi4py"})
IMPORTS_A_GPU_LIBRARY = Sign(r"(import|from) [\w, ]*\b(torch|cupy|jax|triton|numba)\b")
_FILES_OF_LARGE_PACKAGE = 40


def find_module(project: Project, dotted: str, importer: str) -> str | None:
    """The repository's file for a dotted name, which may be relative, as imported from the file `importer`."""
    return project.derived(_find_module, dotted, posixpath.dirname(importer))


def _find_module(project: Project, dotted: str, folder: str) -> str | None:
    name = dotted.lstrip(".")
    relative = name.replace(".", "/")
    if name != dotted:
        return _file_at(
            project, posixpath.normpath(posixpath.join(folder, "../" * (len(dotted) - len(name) - 1), relative))
        )
    top = name.partition(".")[0]
    if is_standard(name):
        return None
    above = [] if top in LIBRARIES else _folders_up_from(folder)
    # A package's own folder is on the path only for a script, so `tests/acme/` does not hide `src/acme/`.
    homes = project.derived(_package_roots).get(top, [])
    installed = [root for root in homes if root in ("", "src", "python")]
    roots = (*(installed if f"{folder}/__init__.py" in project else ()), *above, *homes)
    return next(filter(None, (_file_at(project, posixpath.join(root, relative)) for root in roots)), None)


def is_standard(dotted: str) -> bool:
    top = dotted.partition(".")[0]
    return top in sys.stdlib_module_names and top != "test"


def is_library(dotted: str) -> bool:
    return dotted.partition(".")[0] in LIBRARIES


def _folders_up_from(folder: str) -> list[str]:
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:length]) for length in range(len(parts), -1, -1)]


def _file_at(project: Project, stem: str) -> str | None:
    candidates = ("__init__.py",) if stem == "." else (f"{stem}/__init__.py", f"{stem}.py")
    return next((path for path in candidates if path in project), None)


def _package_roots(project: Project) -> dict[str, list[str]]:
    """The folders that hold each top-level package, such as `src` or `python`."""
    roots: dict[str, list[str]] = {}
    for path in project.named("__init__.py"):
        root, _, name = posixpath.dirname(path).rpartition("/")
        inside_package = any(f"{folder}/__init__.py" in project for folder in _folders_up_from(root))
        if name in LIBRARIES and root not in ("", "src", "python"):
            continue
        if _is_namespace(project, root):
            continue
        if name and not inside_package and not is_of_another_project(project, path):
            roots.setdefault(name, []).append(root)
    return roots


def _is_namespace(project: Project, folder: str) -> bool:
    """A package with no `__init__.py`, such as `src/acme`, whose `transformers` is `acme.transformers`."""
    above = _folders_up_from(folder)[1:2]
    is_installed = any(f"{folder}/{name}" in project for name in ("setup.py", "pyproject.toml"))
    return above == ["src"] and not is_installed and posixpath.basename(folder) != "python"


def is_in_large_package(project: Project, path: str) -> bool:
    return project.derived(_is_in_large_package, posixpath.dirname(path))


def _is_in_large_package(project: Project, folder: str) -> bool:
    top = None
    while folder:
        top = folder if f"{folder}/__init__.py" in project else top
        folder = posixpath.dirname(folder)
    if top and posixpath.basename(posixpath.dirname(top)) not in ("", "src", "python"):
        top = posixpath.dirname(top)  # a namespace package
    return top is not None and sum(path.endswith(".py") for path in project.below(top)) > _FILES_OF_LARGE_PACKAGE


def is_own(project: Project, dotted: str, importer: str) -> bool:
    """Whether the name lies in one of the repository's own packages, be it Python or a compiled extension."""
    return dotted.startswith(".") or any(files_along(project, dotted, importer))


def files_along(project: Project, dotted: str, importer: str) -> Iterator[str]:
    """The files that the starts of a name mean. The first parts may be a namespace, which has no file."""
    parts = dotted.split(".")
    starts = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    return filter(None, (find_module(project, name, importer) for name in starts))


def module_name(path: str) -> str:
    """The last part of the name by which a file is imported."""
    folder, name = posixpath.split(path)
    return posixpath.basename(folder) if name == "__init__.py" else name.removesuffix(".py")
