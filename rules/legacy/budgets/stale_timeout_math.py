"""A figure that budgets depend on, and that the code contradicts."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial

from rules.checks.rule import Example, Rule
from rules.core import roles
from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.facts.view import View
from rules.legacy.budgets.figures.drift import Revised, left_behind, outgrown
from rules.legacy.budgets.figures.durations import stale_durations
from rules.legacy.budgets.figures.listed_cases import stale_array_listings, stale_listings
from rules.legacy.budgets.figures.python_counts import stale_python_counts
from rules.legacy.budgets.figures.shards import stale_array_size, stale_shards
from rules.legacy.budgets.figures.shell_counts import stale_shell_counts
from rules.legacy.budgets.figures.sizes import COUNTABLE
from rules.legacy.budgets.figures.sums import stale_sums
from rules.model.shell.files import SUFFIXES, is_shell_script

_YAML = (".yml", ".yaml")
_SETTINGS = (".toml", ".ini", ".cfg", ".cmake", "cmakelists.txt", "makefile", ".mk", ".env", "jenkinsfile")
_COMPILED = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".hip")
_RUNNER_FILES = ("pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg", "Makefile", "CMakeLists.txt")
_CALLERS = (*(f"*{suffix}" for suffix in SUFFIXES), ".*.yml", ".*.yaml", "*ci/*.py", "*run*test*.py")
_USES_A_COUNT = regex(r"(?i)(timeout|seconds|budget|_s\b|cap\b).{0,80}[*/].*")
_MAX_USERS = 10


def check(view: View) -> Iterator[Defect | Undecided]:
    """One cause makes one finding, also where several sentences speak of it."""
    taken: set[Place] = set()
    for path in _files(view):
        for found in _in_file(view, path):
            if isinstance(found, Undecided):
                yield found
            elif found.severity is not Severity.LOW or taken.isdisjoint(_marks(found)):
                taken.update(_marks(found))
                yield found
            else:
                reason = "another finding reports its cause"
                yield Undecided(path=found.place.path, symbol=found.symbol, subject=found.subject, reason=reason)


def _marks(defect: Defect) -> tuple[Place, ...]:
    return (defect.place, *defect.blame[:1])


def _in_file(view: View, path: str) -> Iterator[Defect | Undecided]:
    project, file = view.project, _revised(view, path)
    others = _changed_and_named(view, path) if file else []
    fallback = partial(outgrown, [file, *others] if file else [])
    if path.endswith(".py"):
        yield from stale_python_counts(project, path, fallback)
        yield from stale_listings(project, path)
    elif is_shell_script(project, path):
        yield from stale_shell_counts(project, path, fallback)
        yield from stale_array_listings(project, path)
        yield from stale_array_size(project, path)
    elif path.lower().endswith(_YAML):
        yield from stale_shell_counts(project, path, fallback)
        yield from stale_shards(project, path)
    yield from stale_durations(project, path)
    yield from left_behind(file, others) if file else ()
    yield from stale_sums(project, path)


def _changed_and_named(view: View, path: str) -> list[Revised]:
    text = view.project.text(path) or ""
    named = (other for other in view.harness_files(*COUNTABLE) if posixpath.basename(other) in text)
    return [revised for other in named if other != path and (revised := _revised(view, other))]


def _revised(view: View, path: str) -> Revised | None:
    head, base = view.project, view.base
    if base is None or path in base:
        return Revised(base, path, head, path) if base else None
    suffix, lines = posixpath.splitext(path)[1], set(head.lines(path))
    gone = (old for old in sorted(view.focus or ()) if old.endswith(suffix) and old not in head and old in base)
    former = next((old for old in gone if len(lines & set(base.lines(old, needed=False))) * 2 > len(lines)), None)
    return Revised(base, former, head, path) if former else None


def _files(view: View) -> list[str]:
    """The files in focus, and those that may count what is in them."""
    project = view.project
    paths = [
        path for path in view.files if project.is_harness(path) or path.endswith(SUFFIXES) or path in _RUNNER_FILES
    ]
    if view.focus is not None and paths:
        paths += [*_callers(view, paths), *_python_neighbours(view, [path for path in paths if path.endswith(".py")])]
    return [path for path in dict.fromkeys(paths) if project.options.covers(path) and _holds_times(view, path)]


def _holds_times(view: View, path: str) -> bool:
    if path.endswith(_COMPILED):
        return bool(re.search("(?i)timeout|watchdog", view.project.text(path, needed=False) or ""))
    return path.lower().endswith((".py", *_YAML, *_SETTINGS)) or is_shell_script(view.project, path)


def _callers(view: View, paths: list[str]) -> list[str]:
    """The scripts and CI files that name one of these files, or the folder of a test."""
    lists = (".py", ".json", ".txt", ".list", *_YAML, *SUFFIXES)
    names = {posixpath.basename(path) for path in paths if path.endswith(lists)}
    tested = {posixpath.dirname(path) for path in paths if path.endswith(".py")} - {""}
    found = view.project.search((names | tested) - {"__init__.py"}, *_CALLERS)
    return [path for path in found if (path.endswith(SUFFIXES) or view.project.is_harness(path))]


def _python_neighbours(view: View, paths: list[str]) -> Iterator[str]:
    """The helpers beside a test that it imports, and the files beside a helper that import it."""
    project = view.project
    folders = {posixpath.dirname(path) for path in paths if roles.is_test(path)}
    imported = {name for path in paths for name in _imported(project.text(path, needed=False) or "")}
    helpers = {_stem(path) for path in paths if not is_test_module(path)} - {"conftest", "__init__"}
    beside = [f"{folder}/{name}.py" for folder in sorted(folders) for name in sorted({"conftest", *imported})]
    users = project.search([f"{name} import" for name in helpers], "*test*.py") if helpers and folders else []
    for path in (*beside, *(users if len(users) <= _MAX_USERS else ())):
        if path in project and _USES_A_COUNT.search(project.text(path, needed=False) or ""):
            yield path


def _imported(text: str) -> list[str]:
    return re.findall(r"(?m)^(?:from|import) +(?:[\w.]*\.)?(\w+)", text)


def _stem(path: str) -> str:
    return posixpath.basename(path).removesuffix(".py")


_SMOKE = """
    MODELS=({models})
    NUM_MODELS={count}
    for model in "${{MODELS[@]}}"; do
      timeout $((1200 / NUM_MODELS)) python smoke.py "$model"
    done
"""

RULE = Rule(
    id="stale-timeout-math",
    severity=Severity.MEDIUM,
    summary="A count, sum or duration that a time budget rests on disagrees with the code",
    explanation="""
        Budgets are worked out once and the code moves on. The rule does the arithmetic again:

        | Figure | Held against | Severity |
        |---|---|---|
        | A count of cases, launches or entries that feeds a timeout | the parameters, array or loop | medium |
        | A number of shards | the CI matrix | medium |
        | Such a count that is right, but kept in another file than the cases | | low |
        | A duration or sum in a comment, docstring or message | the value, or a loop's tries times its pause | low |
        | Any duration, count or case in such prose that was right before the change | what it matched then | low |
        | A comment that lists cases | the test's parameters | low |

        Derive the figure where the language allows it, as with `${#MODELS[@]}` or `len(CASES)`. Otherwise the
        suggestion corrects it. An overrun that a stale count causes is reported here, not as `wall-clock-overrun`.
    """,
    stays_quiet="""
        - Durations within 10% (`thresholds.duration_tolerance`). Counts are exact.
        - History ("was 10 min"), measurements ("took 11 min") and remarks about anything but the value itself.
        - A limit that is above the sum in its comment, where the comment says more than the sum.
        - A limit that is one term of the sum in its comment, as `CAP=600` is of `4 x 600 s`.
        - A count that also makes the cases, or that the code checks against them.
    """,
    flagged=Example(
        base={"ci/smoke.sh": _SMOKE.format(models="resnet vit", count=2)},
        files={"ci/smoke.sh": _SMOKE.format(models="resnet vit swin", count=2)},
        at="ci/smoke.sh:2",
    ),
    quiet=Example(
        base={"ci/smoke.sh": _SMOKE.format(models="resnet vit", count=2)},
        files={"ci/smoke.sh": _SMOKE.format(models="resnet vit swin", count="${#MODELS[@]}")},
    ),
    check=check,
)
