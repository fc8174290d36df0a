import posixpath
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.core.values import HOLE, Value
from rules.facts.view import Change, View
from rules.legacy.suites.runners import selection_for
from rules.legacy.suites.selection import Selection
from rules.model.runners.pytest.configuration import CONFIG_NAMES, split_words
from rules.repo.project import Project

_DOCUMENTS = ("*.md", "*.rst", "*README*", "*Makefile", "*.sh")
_HISTORY = regex(r"change_?log|history|release|news|blog|postmortem", re.IGNORECASE)
_COMMAND = regex(
    r"(?:^[\s$>@\"]*|`|(?:[Rr]un|with|[Uu]sage): +)((?:\w+=\S+ +)*(?:uv run +)?"
    r"(?:python[\d.]* +-m +(?:pytest|unittest)|pytest)(?: (?:(?! \()[^`#|&;\n])*)?)(?=[`#|&;]| \(|$)"
)
_DURATION = regex(
    r"(?:~ ?|≈ ?|\b(?:about|around|roughly|under|approx\w*\.?) )?(?<![\w.=-])\d[\d.]{0,5}(?: ?[-–] ?\d{1,4})? ?"
    r"(?:min(?:ute)?s?|h(?:ou)?rs?|h|sec(?:ond)?s?|s)\b"
)
_NOT_A_RUN_TIME = regex(
    r"time[sd]?.?out|limit|\bcap|\bwas\b|used to|\bper\b|\beach\b|every|longer than|slower than", re.I
)
_MAX_LINE = 600


class _Claim(Struct, frozen=True):
    command: str
    command_line: int
    figure: str
    place: Place
    """The line of the figure."""


def check(view: View) -> Iterator[Defect | Undecided]:
    change = view.change
    if change is None or not any(_steers_cases(view.project, path) for path in change.diff.touched):
        return
    tests = [path for path in view.files if is_test_module(path)]
    for path in (*view.project.search(["pytest", "unittest"], *_DOCUMENTS), *tests):
        if _HISTORY.search(path):
            continue
        old = {(claim.command, claim.figure) for claim in _claims(change.base, change.diff.base_path(path))}
        for claim in _claims(view.project, path):
            if (claim.command, claim.figure) in old and not change.diff.changed_lines(claim.place):
                yield from _judged(claim, change)


def _steers_cases(project: Project, path: str) -> bool:
    return posixpath.basename(path) in CONFIG_NAMES or (path.endswith(".py") and project.is_harness(path))


def _claims(project: Project, path: str) -> Iterator[_Claim]:
    lines = [line[:_MAX_LINE] for line in project.lines(path, needed=False)]
    for index, line in enumerate(lines):
        commands = _COMMAND.findall(line) if "test" in line else []
        if len(commands) != 1 or commands[0].rstrip().endswith("\\"):
            continue
        for number in (index, *_lines_about(lines, index)):
            text = lines[number].replace(commands[0], "")
            if figures := _DURATION.findall(text):
                if len(figures) == 1 and not _NOT_A_RUN_TIME.search(text):
                    yield _Claim(commands[0].strip(), index + 1, figures[0], Place.at(path, number + 1))
                break


def _lines_about(lines: list[str], index: int) -> list[int]:
    """The comment right above a command; or, for a code block of one command, the sentence that leads to it."""
    above = [number for number in range(index - 1, max(index - 4, -1), -1) if lines[number].strip()]
    if above and lines[above[0]].lstrip().startswith("```"):
        is_alone = "".join(lines[index + 1 : index + 2]).strip() == "```"
        return [number for number in above[1:2] if is_alone and "pytest" not in lines[number]]
    comments = []
    for number in range(index - 1, max(index - 4, -1), -1):
        if not lines[number].lstrip().startswith("#") or "pytest " in lines[number]:
            break
        comments.append(number)
    return comments


def _selection(project: Project, claim: _Claim) -> Selection | None:
    place = Place.at(claim.place.path, claim.command_line)
    words = [HOLE if re.search(r"[$<]", word) else word for word in split_words(claim.command.replace("uv run ", ""))]
    env = {}
    while words and re.fullmatch(r"\w+=.*", words[0]):
        name, _, text = words.pop(0).partition("=")
        env[name] = Value(text)
    folder = posixpath.dirname(claim.place.path)
    paths = [word.partition("::")[0].rstrip("/") for word in words[1:]]
    is_local = any(f"{folder}/{path}" in project or f"{folder}/{path}" in project.snapshot.folders for path in paths)
    argv = [Value(word, (place,)) for word in words]
    return selection_for(project, argv, env, folder if is_local else "", place) if argv else None


def _judged(claim: _Claim, change: Change) -> Iterator[Defect | Undecided]:
    before, after = (_selection(project, claim) for project in (change.base, change.head))
    if before is None or after is None or not _may_differ(before, after, change):
        return
    old, new = before.case_count(), after.case_count()
    if old is None or new is None:
        yield Undecided(path=claim.place.path, subject=claim.command, reason="the command's case count is not known")
        return
    if not old.data or abs(new.data - old.data) < change.head.options.thresholds.case_count_change * old.data:
        return
    causes = _changed_sources(before, after, change)
    yield Defect(
        place=claim.place,
        symbol="",
        subject=claim.command,
        message=f"This change takes {code(claim.command)} from {old.data} to {new.data} cases "
        f"({(new.data - old.data) / old.data:+.0%}), and {code(claim.place)} still says {code(claim.figure)}. "
        "Time it again and update the figure?",
        gist=f"the documented {code(claim.figure)} predates a change from {old.data} to {new.data} cases",
        related=tuple(place.noted("changes the case count") for place in causes[:3]),
        blame=tuple(causes),
    )


def _counts(selection: Selection, path: str) -> dict[str, Value[int] | None]:
    collected = path.endswith(".py") and path in selection.project and selection.of_file(path).selected is not False
    return {test.symbol: selection.count_of(test) for test in (selection.tests(path) if collected else None) or ()}


def _may_differ(before: Selection, after: Selection, change: Change) -> bool:
    """Spares parsing the whole suite where only test files changed and their counts did not."""
    touched = [path for path in change.diff.touched if _steers_cases(change.head, path)]
    if not all(map(is_test_module, touched)):
        return True
    old, new = (
        sum(count.data for path in touched for count in _counts(each, path).values() if count)
        for each in (before, after)
    )
    return old != new


def _changed_sources(before: Selection, after: Selection, change: Change) -> list[Place]:
    """The changed lines that move the count, the weightiest first."""
    weighed = []
    for path in after.files() or ():
        old, new = _counts(before, change.diff.base_path(path)), _counts(after, path)
        for test in after.tests(path) or ():
            count, former = new.get(test.symbol), old.get(test.symbol)
            if moved := abs((count.data if count else 0) - (former.data if former else 0)):
                places = (*(count.origins if count else ()), *(mark.place for mark in test.marks), test.place)
                weighed += [(-moved, place) for place in places if change.diff.touches(place)][:1]
    return list(dict.fromkeys(place for _, place in sorted(weighed)))


_TEST = """
    import pytest
    from kernels import rotate


    @pytest.mark.parametrize("rows", range(1, 21))
    @pytest.mark.parametrize("width", [64, 128])
    def test_keeps_shape(rows, width):
        assert rotate(rows, width).shape == (rows, width)
    """
_GUIDE = """
    ```sh
    pytest tests  # about 5 min
    ```
    """
_BASE = {"CONTRIBUTING.md": _GUIDE, "tests/test_rotate.py": _TEST}
_MORE = {"tests/test_rotate.py": _TEST.replace("[64, 128]", "[64, 128, 256, 512]")}

RULE = Rule(
    id="stale-timing-claim",
    severity=Severity.LOW,
    summary="A documented duration of a test command that the change outdates.",
    explanation="""
People plan time limits and their own waits by figures such as `pytest tests  # about 5 min`. The rule finds pytest and
unittest commands with a duration beside or above them, in documents, Makefiles, scripts and the test file itself, and
counts the cases that each selects before and after the change. It reports a figure that stays while
the count moves by a quarter or more.
""",
    stays_quiet="""
- The change touches the figure's line.
- The count is not known, as when parameters come from a file or a `conftest.py` hook drops tests.
- Time limits, durations per test, and changelogs.
- `skipjack scan` has no earlier count to compare with, so it reports nothing.
""",
    flagged=Example(base=_BASE, files=_MORE, at="tests/test_rotate.py:6"),
    quiet=Example(base=_BASE, files=_MORE | {"CONTRIBUTING.md": _GUIDE.replace("5 min", "10 min")}),
    check=check,
    compares=True,
)
