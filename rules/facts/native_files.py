"""Cheap signs that a change bears on native tests or their build. Most do not, and then none of that is loaded."""

from rules.core import roles
from rules.facts.view import View
from rules.model.native.toolkits import MAY_GO_WITHOUT
from rules.repo.project import Project
from rules.syntax.c_tokens import SOURCE_SUFFIXES

_CMAKE_FILES = ("CMakeLists.txt", ".cmake")
_BUILD_FILES = (*_CMAKE_FILES, "Makefile", "makefile", ".mk")
_AT_THE_ROOT = ("CMakeLists.txt", "Makefile", "GNUmakefile")


def has_native_tests(view: View) -> bool:
    return any(view.harness_files(*SOURCE_SUFFIXES))


def changes_build_type(view: View) -> bool:
    """Without a base, whether a file in focus sets one."""

    def settings(project: Project, path: str) -> list[str]:
        text = project.text(path, needed=False) or ""
        lines = text.split("\n") if "BUILD_TYPE" in text or "-DNDEBUG" in text else []
        return [line.strip() for line in lines if "BUILD_TYPE" in line or "-DNDEBUG" in line]

    paths = (path for path in view.files if roles.is_ci(path) or path.endswith((*_BUILD_FILES, ".sh")))
    found = ((path, now) for path in paths if (now := settings(view.project, path)))
    return any(view.base is None or settings(view.base, path) != now for path, now in found)


def with_pass_patterns(view: View) -> list[str]:
    lists = (path for path in view.files if path.endswith(_CMAKE_FILES) and view.project.options.covers(path))
    return [path for path in lists if "PASS_REGULAR_EXPRESSION" in (view.project.text(path, needed=False) or "")]


def may_go_without_toolkit(project: Project, path: str) -> bool:
    is_build_file = path.endswith(_BUILD_FILES) and not roles.is_vendored(path)
    return is_build_file and bool(MAY_GO_WITHOUT.search(project.text(path, needed=False) or ""))


def bears_on_toolkit(view: View) -> bool:
    """An edit of CI may take away the setting that made the toolkit a must."""
    paths = (*view.files, *(_AT_THE_ROOT if any(map(roles.is_ci, view.files)) else ()))
    return any(may_go_without_toolkit(view.project, path) for path in paths)
