"""What comments, documents and marker descriptions say about the GPU memory of a test."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.view import View
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Test
from rules.repo.project import Project

_SIZE = regex(r"(?<![\w.])(\d{1,6}(?:\.\d{1,6})?) ?([GM])(i?)B\b(?!/s|ps)")
_ABOUT_MEMORY = regex(
    r"memory|vram|hbm|peak|footprint|needs?\b|requires?|\buses?\b|takes?\b|allocat|about|approx|around|roughly|~|≈|"
    r"up to|largest|worst|at most|fits|largeTensorTest",
    re.I,
)
_NOT_A_TOTAL = regex(
    r">|\b(over|above|exceed\w*|beyond|past|than|at least|limit|boundary|overflow\w*|was|were|used to|previously|each|"
    r"disk|download\w*|host|ram|cpu|file|sav\w+|leak\w*|workspace|chunks?|buckets?|cache|extra|only if)\b"
    r"|B\+|\bper (?!w)",
    re.I,
)
_UPPER_BOUND = regex(r"\b(less|no more) than\b|\beach (test|case)\b", re.I)
_AS_ARGUMENT = regex(r"(?<![a-z])gb[=(]([\d.]+)\)")
_TEST_NAME = regex(r"\btest_\w+\b(?!\.py)")
_ABOUT_THE_GPU = regex(r"(gpu|device|peak) memory|vram|hbm", re.I)
_KIND_OF_TEST = regex(r"B(?:-\w+)?[\s#]+((?:[a-z0-9]+[- ]){2,3})[\s#]*(?:cases|tests?)\b")
_MARKER = regex(r"""(?:^\s*|["'])(\w+)(?:\([^)]*\))?: \w""")
_UNITS = ("GB", "GiB")
_DOCUMENTS = ("*.md", "*.rst")
_CONFIGURATION = ("*pytest.ini", "*pyproject.toml", "*setup.cfg", "*tox.ini", "*conftest.py")
_MAX_MENTIONS = 20
_MAX_FILES = 6
_MAX_LINE = 1000


class Claim(Struct, frozen=True):
    bytes: float
    text: str
    place: Place
    line: str
    of_row: bool = False
    """It stands beside one row of parameters, and is about that row."""


def _claim_in(line: str, place: Place, *, terse: bool = False) -> Claim | None:
    """`terse`: the text stands where a bare figure can only mean the test's needs."""
    sizes = list(_SIZE.finditer(_AS_ARGUMENT.sub(r"\1 GB", line)))
    if not sizes or _NOT_A_TOTAL.search(_UPPER_BOUND.sub("", line)) or not (terse or _ABOUT_MEMORY.search(line)):
        return None
    claims = (
        Claim(float(size[1]) * (1024 if size[3] else 1000) ** (3 if size[2] == "G" else 2), size[0], place, line)
        for size in sizes
    )
    return max(claims, key=lambda claim: claim.bytes)


def _claims_beside(test: Test) -> Iterator[Claim | None]:
    """In the comments above it, its marks, and its docstring or opening comment."""
    source, function = test.module.source, test.function
    first, last = source.extent(function).line, function.body[0].lineno - 1
    while (above := source.comments.get(first - 1)) and not above.trailing:
        first -= 1
    if ast.get_docstring(function):
        last = function.body[0].end_lineno or last
    tables = [axis.place for axis in test.axes if axis.place.end_line > axis.place.line]
    for number in range(first, last + 1):
        place, line = Place.at(source.path, number), source.lines[number - 1]
        if not any(table.overlaps(place) for table in tables):
            yield _claim_in(line, place, terse=line.lstrip().startswith("@") and "parametrize" not in line)
    for number in range(last + 1, (function.end_lineno or last) + 1):
        comment = source.comments.get(number)
        if comment and re.search(r"\b(peak|this test|in total|footprint)\b", comment.text, re.I):
            yield _claim_in(comment.text, Place.at(source.path, number))


def _claims_on_rows(test: Test) -> Iterator[Claim]:
    source = test.module.source
    rows = [row.place for axis in test.axes for row in axis.rows or () if row.place.path == source.path]
    lines = Counter(row.end_line for row in rows)
    for number in (number for number, count in lines.items() if count == 1 < len(lines)):
        comment = source.comments.get(number)
        if claim := comment and _claim_in(comment.text, Place.at(source.path, number)):
            yield replace(claim, of_row=True)


def _claims_above(test: Test) -> Iterator[Claim | None]:
    """In the docstring of its class or file, or in a comment above a table of its parameters."""
    source = test.module.source
    owner = source.enclosing(test.function, ast.ClassDef)
    holders = [holder for holder in (source.tree, owner) if holder and ast.get_docstring(holder)]
    for docstring in (source.place(holder.body[0]) for holder in holders):
        for number in range(docstring.line, docstring.end_line + 1):
            if _ABOUT_THE_GPU.search(line := source.lines[number - 1]):
                yield _claim_in(line, Place.at(source.path, number))
    used = {name.id for mark in test.function.decorator_list for name in source.within(mark, ast.Name)}
    for table in (made.node for name in sorted(used) for made in test.module.scopes.final(source.tree, name)):
        if isinstance(table, ast.Assign) and (comment := source.comments.get(table.lineno - 1)):
            yield None if comment.trailing else _claim_in(comment.text, Place.at(source.path, table.lineno - 1))


class _Mention(Struct, frozen=True):
    """A claim made away from the tests that it is about."""

    claim: Claim
    word: str
    """What the files of those tests hold."""
    name: str = ""
    """A pattern for their names."""
    marker: str = ""

    def is_about(self, test: Test) -> bool:
        return bool(re.fullmatch(self.name, test.name)) or any(mark.name == self.marker for mark in test.marks)


def _lines_with_sizes(project: Project, globs: tuple[str, ...]) -> Iterator[tuple[Place, str, str]]:
    """Each with the line after it, on which its sentence may go on."""
    for path in project.search(_UNITS, *globs):
        lines = project.lines(path, needed=False)
        for number, line in enumerate(lines, 1):
            if "GB" in line or "GiB" in line:
                yield Place.at(path, number), line[:_MAX_LINE], "".join(lines[number : number + 1])[:_MAX_LINE]


def _in_documents(project: Project) -> Iterator[_Mention]:
    """By the test's name, or by words from it: "the 4 GB paged-attention cases"."""
    for place, line, following in _lines_with_sizes(project, _DOCUMENTS):
        names = set(_TEST_NAME.findall(line))
        kind = _KIND_OF_TEST.search(f"{line} {following}")
        if len(names) == 1 and (claim := _claim_in(line, place, terse=line.startswith("|"))):
            yield _Mention(claim, f"def {min(names)}(", min(names))
        elif kind and kind.start() < len(line) and (claim := _claim_in(line, place, terse=True)):
            words = "_".join(re.findall("[a-z0-9]+", kind[1]))
            yield _Mention(claim, words, rf"test\w*_{words}(_\w+)?")


def _in_marker_descriptions(project: Project) -> Iterator[_Mention]:
    for place, line, _ in _lines_with_sizes(project, _CONFIGURATION):
        if (marker := _MARKER.search(line.replace('"markers"', ""))) and (claim := _claim_in(line, place)):
            yield _Mention(claim, f"mark.{marker[1]}", marker=marker[1])


def _in_test_file(project: Project, path: str) -> dict[Claim, list[Test]]:
    found = defaultdict(list)
    for test in tests_in(project, path):
        claims = [*filter(None, _claims_beside(test))] or [*filter(None, _claims_above(test))]
        for claim in [max(claims, key=lambda claim: claim.bytes)] if claims else _claims_on_rows(test):
            found[claim].append(test)
    return found


def _mentions(project: Project) -> list[_Mention]:
    return [*_in_documents(project), *_in_marker_descriptions(project)][:_MAX_MENTIONS]


def claimed_tests(view: View) -> Iterator[tuple[list[Test], Claim]]:
    """Each figure that the view concerns, after the tests that it is about."""
    project, paths = view.project, list(view.harness_files(".py"))
    for path in paths:
        text = project.text(path) or ""
        if any(unit in text for unit in (*_UNITS, "MB", "MiB", "gb=", "gb(")):
            yield from ((tests, claim) for claim, tests in _in_test_file(project, path).items())
    if not paths and not any(path.endswith((".md", ".rst", ".ini", ".toml", ".cfg")) for path in view.files):
        return
    for mention in project.derived(_mentions):
        candidates = project.search([mention.word], "*.py") if view.concerns([mention.claim.place.path]) else paths
        files = [p for p in candidates if project.is_harness(p) and mention.word in (project.text(p) or "")]
        if tests := [test for path in files[:_MAX_FILES] for test in tests_in(project, path) if mention.is_about(test)]:
            yield tests, mention.claim
