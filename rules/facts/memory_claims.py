"""What comments, documents and marker descriptions say about the GPU memory of a test."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.remarks import comments_at
from rules.facts.suites import Test, tests_in
from rules.facts.view import View
from rules.repo.project import Project
from rules.syntax.python.source import Function, Source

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
_OF_THE_WHOLE = regex(r"(?i)\b(peak|this test|in total|footprint)\b")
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


def _claims_beside(source: Source, function: Function, tables: list[Place]) -> Iterator[Claim | None]:
    """In the comments above it, its marks, and its docstring or opening comment."""
    first, last = source.extent(function).line, function.body[0].lineno - 1
    while (above := source.comments.get(first - 1)) and not above.trailing:
        first -= 1
    if ast.get_docstring(function):
        last = function.body[0].end_lineno or last
    for number in range(first, (function.end_lineno or last) + 1):
        place, line, comment = Place.at(source.path, number), source.lines[number - 1], source.comments.get(number)
        if number <= last and not any(table.line < table.end_line and table.overlaps(place) for table in tables):
            yield _claim_in(line, place, terse=line.lstrip().startswith("@") and "parametrize" not in line)
        elif number > last and comment and _OF_THE_WHOLE.search(comment.text):
            yield _claim_in(comment.text, place)


def _claims_above(project: Project, source: Source, function: Function, tables: list[Place]) -> Iterator[Claim | None]:
    """In the docstring of its class or file, or in a comment above a table of its parameters."""
    holders = (source.tree, source.enclosing(function, ast.ClassDef))
    for docstring in (source.place(holder.body[0]) for holder in holders if holder and ast.get_docstring(holder)):
        for number in range(docstring.line, docstring.end_line + 1):
            if _ABOUT_THE_GPU.search(line := source.lines[number - 1]):
                yield _claim_in(line, Place.at(source.path, number))
    for table in tables:
        above = (one for one in comments_at(project, table) if one.place.line == table.line - 1)
        yield from (_claim_in(comment.text, comment.place) for comment in above)


def _claims_of(test: Test) -> list[Claim]:
    project = test.project
    source = project.parsed(test.place.path, Source, needed=False)
    function = next((one for one in source.functions if one.lineno == test.place.line), None) if source else None
    if not (source and function):
        return []
    tables = [axis.place for axis in test.listed.axes if axis.place != test.place]
    beside, above = _claims_beside(source, function, tables), _claims_above(project, source, function, tables)
    if claims := [*filter(None, beside)] or [*filter(None, above)]:
        return [max(claims, key=lambda claim: claim.bytes)]
    comments = (one for table in tables if table.line < table.end_line for one in comments_at(project, table))
    on_rows = (_claim_in(comment.text, comment.place) for comment in comments if comment.trailing)
    return [replace(claim, of_row=True) for claim in on_rows if claim]


class _Mention(Struct, frozen=True):
    """A claim made away from the tests that it is about."""

    claim: Claim
    word: str
    """What the files of those tests hold."""
    name: str = ""
    """A pattern for their names."""
    marker: str = ""

    def is_about(self, test: Test) -> bool:
        return bool(re.fullmatch(self.name, test.names[-1])) or self.marker in test.marks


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


def _mentions(project: Project) -> list[_Mention]:
    return [*_in_documents(project), *_in_marker_descriptions(project)][:_MAX_MENTIONS]


def _may_claim(project: Project, path: str) -> bool:
    text = project.text(path) or ""
    is_sized = "def test" in text and any(unit in text for unit in (*_UNITS, "MB", "MiB", "gb=", "gb("))
    lines = (
        (line[:_MAX_LINE].strip() for line in project.lines(path) if "B" in line or "gb" in line) if is_sized else ()
    )
    return any(_claim_in(line, Place.at(path, 1), terse=line.startswith("@")) for line in lines)


def claimed_tests(view: View) -> Iterator[tuple[list[Test], Claim]]:
    """Each figure that the view concerns, after the tests that it is about."""
    project, paths = view.project, list(view.harness_files(".py"))
    found = defaultdict(list)
    for test in (test for path in paths if _may_claim(project, path) for test in tests_in(project, path, None)):
        for claim in _claims_of(test):
            found[claim].append(test)
    yield from ((tests, claim) for claim, tests in found.items())
    if not paths and not any(path.endswith((".md", ".rst", ".ini", ".toml", ".cfg")) for path in view.files):
        return
    for mention in project.derived(_mentions):
        candidates = project.search([mention.word], "*.py") if view.concerns([mention.claim.place.path]) else paths
        files = [p for p in candidates if project.is_harness(p) and mention.word in (project.text(p) or "")]
        tests = [test for path in files[:_MAX_FILES] for test in tests_in(project, path, None)]
        if tests := list(filter(mention.is_about, tests)):
            yield tests, mention.claim
