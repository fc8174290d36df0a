"""A file of tests whose own name pytest passes over. No lane need be understood to see that."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from rules.core.finding import Defect
from rules.core.prose import code, counted
from rules.core.regex import regex
from rules.core.roles import is_run_by_hand, is_test_module
from rules.legacy.skips.unrun.orphans import is_meant_as_tests
from rules.legacy.suites.collect import configuration_for, tests_in
from rules.legacy.suites.coverage import all_test_files, coverage_of
from rules.legacy.suites.reach import reach_of
from rules.model.python.finder import find_module
from rules.repo.project import Project

_IMPORT = regex(r"^\s*(?:from +([\w.]+) +import +\(?([\w\s,]*)|import +([\w.]+))", re.MULTILINE)
_IS_SUPPORT = regex(r"conftest|__init__|base|mixin|template|bench")
_MIN_TESTS = 2


def misnamed_file(project: Project, path: str) -> Iterator[Defect]:
    folder, name = posixpath.split(path)
    if is_test_module(path) or _IS_SUPPORT.search(name) or is_run_by_hand(path):
        return
    patterns, text = configuration_for(project, path).words("python_files"), project.text(path) or ""
    if any(fnmatchcase(name, pattern) for pattern in patterns) or "__main__" in text:
        return
    tests = [test for test in tests_in(project, path) if test.module.path == path and not test.name.endswith("test")]
    top = path.partition("/")[0]
    has_company = any(other.startswith(f"{top}/") for other in project.derived(all_test_files))
    if len(tests) < _MIN_TESTS or "assert" not in text or not has_company or _is_used(project, folder, name):
        return
    if next(coverage_of(project).runs(), None) is None:
        return
    selected = reach_of(tests[0]).answer.selected
    if selected is None or (selected is False and not is_meant_as_tests(project, path)):
        yield Defect(
            place=tests[0].place,
            symbol="",
            subject="file not collected",
            message=f"pytest looks for tests only in files named {' or '.join(map(code, patterns))}, and nothing names "
            f"or imports {code(name)}, so its {counted(len(tests), 'test')} never run. Rename the file?",
            gist=f"pytest does not collect {code(name)}",
            kind="file not collected",
        )


def _is_used(project: Project, folder: str, name: str) -> bool:
    path, stem = posixpath.join(folder, name), name.removesuffix(".py")
    by_name = re.compile(rf"(?<![\w/-])((\S*/)?{re.escape(posixpath.basename(folder))}/)?{re.escape(name)}")
    for other in project.search([stem], "*.py", "*.sh", "*.yml", "*.yaml", "*.txt", "*.json", "*.toml", "*.ini"):
        if other != path and (project.is_harness(other) or not other.endswith(".py")):
            text = project.text(other, needed=False) or ""
            if by_name.search(text) or (other.endswith(".py") and _imports(project, other, text, path)):
                return True
    return False


def _imports(project: Project, importer: str, text: str, path: str) -> bool:
    stem = posixpath.basename(path).removesuffix(".py")
    for package, names, plain in _IMPORT.findall(text):
        inner = [f"{package.removesuffix('.')}.{stem}"] if re.search(rf"\b{re.escape(stem)}\b", names) else []
        if any(
            each.endswith(stem) and find_module(project, each, importer) == path for each in (package, plain, *inner)
        ):
            return True
    return False
