"""Base against head, for rules that choose for themselves which files a change affects."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator

from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.facts.view import Change, View
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Test
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Source

_IDLE_LINE = regex(r"\s*(#|$)|(import|from) ")
_ACTS_ON_OTHERS = regex(r"fixture|def (set_?up|__init__|__new__|pytest_)", re.IGNORECASE)
_TEST_NAME = regex(r"^ *(?:def test|class Test)(\w+)", re.MULTILINE)
_MAX_DONORS = 100

Look = Callable[[Project, str], Iterable[Defect | Undecided]]


def new_in(view: View, path: str, look: Look) -> Iterator[Defect | Undecided]:
    """What `look` finds in a file that it did not find, or found less of, at the base."""
    found = list(look(view.project, path))
    change = view.change
    if change is None or not any(isinstance(item, Defect) for item in found):
        yield from found
        return
    old_path = change.diff.base_path(path)
    before = list(look(change.base, old_path)) if old_path in change.base else []
    old = {(item.symbol, item.subject): item for item in before}
    brought_along = {
        item.subject for donor in _donors(change, path) for item in look(change.base, donor) if isinstance(item, Defect)
    }
    for item in found:
        if isinstance(item, Undecided):
            yield item
            continue
        known = old.get((item.symbol, item.subject))
        if isinstance(known, Undecided) or old_path in change.base.unread:
            if change.diff.touches(item.place):  # unknown at the base does not make old code new
                yield item
        elif item.subject not in brought_along and (known is None or item.magnitude > known.magnitude):
            yield item


def _donors(change: Change, path: str) -> list[str]:
    """The base's files that lost a test which this one gained."""
    diff = change.diff
    gained = _test_names(change.head, path) - _test_names(change.base, diff.base_path(path))
    edited = (diff.base_path(other) for other in diff.files if other != path)
    others = [other for other in (*diff.removed, *edited) if is_test_module(other)][:_MAX_DONORS]
    return [
        other
        for other in (others if gained else ())
        if gained & (_test_names(change.base, other) - _test_names(change.head, diff.head_path(other)))
    ]


def _test_names(project: Project, path: str) -> set[str]:
    """In one spelling, since a function is often renamed when it moves into a class."""
    return {name.replace("_", "").lower() for name in _TEST_NAME.findall(project.text(path, needed=False) or "")}


def files_with_tests(view: View) -> Iterator[str]:
    """The Python files in focus that may hold tests."""
    for path in view.harness_files(".py"):
        text = view.project.text(path) or ""
        if is_test_module(path) or "def test" in text or "class Test" in text:
            yield path


def touched_tests(view: View, path: str) -> list[Test]:
    """The tests of a file whose skips or selection the change's edits of that file can have altered."""
    tests, change = tests_in(view.project, path), view.change
    if change is None or not tests or path in change.diff.added or change.diff.base_path(path) != path:
        return tests
    source = tests[0].scopes[-1].module.source
    extents = {test: source.extent(test.function) for test in tests if test.module.source is source}
    for edit in change.diff.replacements(path):
        is_inside = any(each.line <= edit.new.start <= edit.new.stop - 1 <= each.end_line for each in extents.values())
        if is_inside:
            continue
        old = change.base.lines(path, needed=False)[edit.old.start - 1 : edit.old.stop - 1]
        if not all(map(_IDLE_LINE.match, old)) or not _only_adds(source, source.tree.body, edit.new):
            return tests
    return [test for test in tests if test not in extents or _is_touched(test, extents[test], change)]


def _is_touched(test: Test, extent: Place, change: Change) -> bool:
    return change.diff.touches(extent) or any(change.diff.touches(owner.place) for owner in test.scopes[:-1])


def _only_adds(source: Source, block: list[ast.stmt], lines: range) -> bool:
    """Whether these lines hold nothing but imports, tests, and new definitions that act on no older test."""
    for node in block:
        extent = source.extent(node)
        if extent.end_line < lines.start or extent.line >= lines.stop or isinstance(node, ast.Import | ast.ImportFrom):
            continue
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            return False
        if node.lineno in lines or (node.name.startswith("test") and not isinstance(node, ast.ClassDef)):
            if _ACTS_ON_OTHERS.search("\n".join(source.lines[extent.line - 1 : node.lineno])):
                return False
        elif (
            lines.start < node.lineno or not isinstance(node, ast.ClassDef) or not _only_adds(source, node.body, lines)
        ):
            return False
    return True
