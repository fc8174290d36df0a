"""What pytest drops after collecting a file: by node id, `--deselect`, `-k` and `-m`."""

import ast
import posixpath
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.logic import all_of, any_of
from rules.core.place import Place
from rules.core.prose import code
from rules.core.values import HOLE, Value
from rules.legacy.suites.axes import may_mark_cases
from rules.legacy.suites.conftest import Conftest
from rules.legacy.suites.model import Mark, Test
from rules.legacy.suites.selection import YES, Answer, Obstacle, best, strictest
from rules.legacy.suites.targets import Target
from rules.model.runners.pytest.arguments import Arguments
from rules.model.runners.pytest.expressions import Expression, Term, parse_expression
from rules.model.world.tree import Word
from rules.repo.project import Project

MAX_CASES = 5000
"""Filters are tried on this many cases of one test at most."""


class _Item(Struct, frozen=True):
    """One case of a test, or any of them."""

    test: Test
    suffix: str | None
    """Such as "[fp16-64]"; empty without parameters, None where it is unknown."""
    marks: tuple[Mark, ...]
    possible_marks: frozenset[str] | None
    """Those that it may have besides; None for any."""
    is_last_look: bool = True
    """No more will be known of its id and its marks."""

    def has_mark(self, term: Term) -> bool | None:
        if (found := any_of(_fits(mark, term) for mark in self.marks if mark.name == term.name)) is not False:
            return found
        return None if self.possible_marks is None or term.name in self.possible_marks else False


class Filters:
    def __init__(self, arguments: Arguments, root: str, place: Place) -> None:
        self._root, self._place = root, place
        flags = ("-k", "-m", "--deselect")
        self.key = tuple((flag, word.data) for flag in flags for word in arguments.all(flag))
        self._deselected = arguments.all("--deselect")
        self._expressions: dict[str, tuple[Word, Expression | None]] = {
            flag: (word, parse_expression(word.data))
            for flag in ("-k", "-m")
            if (word := arguments.last(flag)) and word.data.strip()
        }

    def of_test(self, test: Test, node_ids: list[Target], conftests: list[Conftest]) -> Answer:
        answer = self._at_a_glance(test, node_ids, conftests) or self._of_item(_any_case(test, conftests), node_ids)
        if answer.selected is None and (items := _each_case(test, conftests)):
            answer = best((self._of_item(item, node_ids) for item in items), answer)
        for conftest in conftests:
            if (hook := conftest.picks_tests) and (answer.selected or conftest.sets_options):
                return Answer(None, f"the hook {code(hook.note)} changes the selection", hook)
        return answer

    def _at_a_glance(self, test: Test, node_ids: list[Target], conftests: list[Conftest]) -> Answer | None:
        """The answer, where it needs no look at the parameters, which can be costly to work out."""
        possible = None if "marks" in test.module.source.text else _added_marks(test, conftests)
        answer = self._of_item(_Item(test, None, test.marks, possible, is_last_look=False), node_ids)
        return answer if answer.selected or (answer.selected is False and not may_mark_cases(test)) else None

    def count_of(self, test: Test, node_ids: list[Target], conftests: list[Conftest]) -> Value[int] | None:
        if test.case_count is None or self._of_item(_any_case(test, conftests), node_ids).selected:
            return test.case_count
        if (items := _each_case(test, conftests)) is None:
            return None
        verdicts = [self._of_item(item, node_ids).selected for item in items]
        return None if None in verdicts else Value(verdicts.count(True), test.case_count.origins)

    def _of_item(self, item: _Item, node_ids: list[Target]) -> Answer:
        return strictest(self._answers(item, node_ids))

    def _answers(self, item: _Item, node_ids: list[Target]) -> Iterator[Answer]:
        if node_ids:
            named = any_of(_is_named(item, target.names) for target in node_ids)
            yield self._answer(named, "the list of node ids", self._place, Obstacle.NODE_ID)
        for word in self._deselected:
            dropped = self._is_deselected(item, word.data)
            kept = None if dropped is None else not dropped
            yield self._answer(kept, code(f"--deselect {word.data}"), _origin(word), Obstacle.DESELECTED)
        for flag, (word, expression) in self._expressions.items():
            shown = code(f'{flag} "{word.data}"')
            if expression is None:
                yield Answer(None, f"{shown} cannot be read", _origin(word))
            elif flag == "-k":
                kept = expression.holds(lambda term: self._has_keyword(item, term.name))
                yield self._answer(kept, shown, _origin(word), Obstacle.KEYWORD)
            elif (kept := expression.holds(item.has_mark)) is False:
                names = {term.name for term in expression.terms()}
                marks = tuple(mark.place.noted(mark.name) for mark in item.marks if mark.name in names)
                yield Answer(False, f"{shown} leaves it out", _origin(word) or self._place, Obstacle.MARKER, marks)
            else:
                yield self._answer(kept, shown, _origin(word), Obstacle.MARKER)

    def _answer(self, kept: bool | None, subject: str, place: Place | None, obstacle: Obstacle) -> Answer:
        if kept is None:
            return Answer(None, f"{subject} may leave it out", place or self._place)
        return YES if kept else Answer(False, f"{subject} leaves it out", place or self._place, obstacle)

    def _relative(self, test: Test) -> str:
        return posixpath.relpath(f"/{test.path}", f"/{self._root}")

    def _is_deselected(self, item: _Item, prefix: str) -> bool | None:
        node_id = "::".join((self._relative(item.test), *item.test.classes, item.test.name))
        if HOLE in prefix:
            known = prefix.partition(HOLE)[0]
            return None if node_id.startswith(known) or known.startswith(node_id) else False
        if item.suffix is None and prefix.startswith(f"{node_id}["):
            return None
        return (node_id + (item.suffix or "")).startswith(prefix)

    def _has_keyword(self, item: _Item, keyword: str) -> bool | None:
        test, word = item.test, keyword.lower()
        names = (*self._relative(test).split("/"), *test.classes, test.name + (item.suffix or ""))
        if any(word in name.lower() for name in (*names, *_attributes(test), *(mark.name for mark in item.marks))):
            return True
        if item.suffix is None or item.possible_marks is None:
            return False if item.is_last_look and _names_other_tests(test.module.project, keyword) else None
        return None if any(word in name.lower() for name in item.possible_marks) else False


def _attributes(test: Test) -> list[str]:
    """`test_sum.gpu = True` gives the test a keyword."""
    text = test.module.source.text
    return re.findall(rf"\b{re.escape(test.name)}\.(\w+) *=", text) if f"{test.name}." in text else []


def _names_other_tests(project: Project, keyword: str) -> bool:
    """Such a keyword is there for those tests, and is taken to be in no id or mark that cannot be worked out."""
    definitions = [f"def {keyword}", f"class {keyword}"]
    return keyword.lower().startswith("test") and bool(
        project.named(f"{keyword}.py") or project.search(definitions, "*.py")
    )


def _origin(word: Word) -> Place | None:
    return next(iter(word.origins), None)


def _added_marks(test: Test, conftests: list[Conftest]) -> frozenset[str] | None:
    groups = [conftest.added_marks for conftest in conftests]
    if not test.marks_known or None in groups:
        return None
    return frozenset(name for group in groups for name in group or ())


def _any_case(test: Test, conftests: list[Conftest]) -> _Item:
    possible = _added_marks(test, conftests)
    for axis in test.axes:
        possible = None if possible is None or axis.possible_marks is None else possible | axis.possible_marks
    return _Item(test, None if test.axes else "", test.marks, possible, not _has_known_cases(test))


def _has_known_cases(test: Test) -> bool:
    return bool(test.axes) and test.case_count is not None and test.case_count.data <= MAX_CASES


def _each_case(test: Test, conftests: list[Conftest]) -> Iterator[_Item] | None:
    if not _has_known_cases(test):
        return None
    possible = _added_marks(test, conftests)
    if any(axis.possible_marks is None for axis in test.axes):
        possible = None
    custom_ids = any(conftest.names_cases for conftest in conftests)
    return (
        _Item(test, None if case.id is None or custom_ids else f"[{case.id}]", case.marks, possible)
        for case in test.cases()
    )


def _is_named(item: _Item, names: tuple[str, ...]) -> bool | None:
    if any(HOLE in name for name in names):
        return None
    own = (*item.test.classes, item.test.name)
    last, bracket, case = names[-1].partition("[")
    if own[: len(names)] != (*names[:-1], last):
        return False
    return not bracket or (None if item.suffix is None else item.suffix == bracket + case)


def _fits(mark: Mark, term: Term) -> bool | None:
    given = {keyword.arg: keyword.value for keyword in mark.call.keywords} if mark.call else {}
    return all_of(_equals(given.get(key), value) for key, value in term.arguments)


def _equals(node: ast.expr | None, value: object) -> bool | None:
    if node is None:
        return False
    return node.value == value if isinstance(node, ast.Constant) else None
