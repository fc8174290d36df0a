"""A figure that budgets depend on, and that the code contradicts."""

import posixpath
import re
from collections.abc import Iterator

from rules.checks.budgets.figures.constants import stale_constants
from rules.checks.budgets.figures.drift import left_behind
from rules.checks.budgets.figures.durations import stale_durations
from rules.checks.budgets.figures.listed_cases import stale_listings
from rules.checks.budgets.figures.products import script_may_compute_time
from rules.checks.budgets.figures.shards import stale_shards
from rules.checks.budgets.figures.stated_work import counts_in, stale_work
from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.roles import is_test_module
from rules.facts.allowances import allowances_in
from rules.facts.leanings import leanings_of, tests_leaning_on
from rules.facts.sheets import Sheet
from rules.facts.timed_lines import timed_lines
from rules.facts.timed_runs import timed_runs, unplayed_in
from rules.facts.view import View

_SCRIPTS = (".sh", ".bash", ".sbatch", ".slurm")
_SETTINGS = (
    ".yml",
    ".yaml",
    ".toml",
    ".ini",
    ".cfg",
    ".cmake",
    "cmakelists.txt",
    "makefile",
    ".mk",
    ".env",
    "jenkinsfile",
)
_COMPILED = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".hip")
_RUNNER_FILES = ("pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg", "Makefile", "CMakeLists.txt")
_CALLERS = (*(f"*{suffix}" for suffix in _SCRIPTS), ".*.yml", ".*.yaml", "*ci/*.py", "*run*test*.py")


def check(view: View) -> Iterator[Defect | Undecided]:
    """One cause makes one finding, also where several sentences speak of it."""
    view = _with_callers(view)
    sheets = [Sheet(view, path) for path in _files(view)]
    taken: set[Place] = set()
    for found in (*stale_constants(view, sheets), *(each for sheet in sheets for each in _in_prose(sheet))):
        if isinstance(found, Undecided):
            yield found
        elif found.severity is not Severity.LOW or taken.isdisjoint(_marks(found)):
            taken.update(_marks(found))
            yield found
        else:
            reason = "another finding reports its cause"
            yield Undecided(path=found.place.path, symbol=found.symbol, subject=found.subject, reason=reason)
    yield from unplayed_in(view, timed_runs(view))
    # A figure may flow into whatever limit is unknown, or count what cannot be seen.
    for each in allowances_in(view):
        if each.gaps and (each.budget.unknown or not (each.limit.seconds or each.limit.platform_default)):
            yield Undecided(reason=each.gaps[0].reason, gaps=each.gaps)


def _marks(defect: Defect) -> tuple[Place, ...]:
    return (defect.place, *defect.blame[:1])


def _in_prose(sheet: Sheet) -> Iterator[Defect | Undecided]:
    lines = list(timed_lines(sheet))
    yield from stale_listings(sheet)
    yield from stale_shards(sheet)
    yield from stale_durations(sheet, lines)
    yield from stale_work(sheet, lines)
    yield from left_behind(sheet)


def _with_callers(view: View) -> View:
    """Adds the scripts and CI files that budget by a count, and name a changed test or its folder."""
    project = view.project
    tests = tests_leaning_on(project, view.files) if view.focus is not None else []
    names = {name for path in tests for name in (posixpath.basename(path), *_folders_of(path))}
    sheets = (Sheet(View(project), path) for path in (project.search(names, *_CALLERS) if names else ()))
    callers = {sheet.path for sheet in sheets if _budgets_by_count(sheet)}
    if view.focus is None or callers <= view.focus:
        return view
    return View(project, view.focus.union(callers, tests), base=view.base)


def _folders_of(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


def _budgets_by_count(sheet: Sheet) -> bool:
    if "test" not in sheet.text or sheet.path.endswith(".py"):
        return False
    counts = (each for passage in sheet.passages for each in counts_in(passage))
    return script_may_compute_time(sheet.text) or any(each.noun in ("cases", "tests", "launches") for each in counts)


def _files(view: View) -> list[str]:
    """The files in focus, the helpers of its tests, and all that the runs which they have a part in go through."""
    project = view.project
    paths = [*view.files]
    if view.focus is not None:
        paths += (helper for path in filter(is_test_module, view.files) for helper in leanings_of(project, path))
        paths += (path for run in timed_runs(view).runs for path in sorted(run.files) if path in project)
    own = (path for path in paths if project.is_harness(path) or path.endswith(_SCRIPTS) or path in _RUNNER_FILES)
    return [path for path in dict.fromkeys(own) if project.options.covers(path) and _holds_times(view, path)]


def _holds_times(view: View, path: str) -> bool:
    if path.endswith(_COMPILED):
        return bool(re.search("(?i)timeout|watchdog", view.project.text(path, needed=False) or ""))
    if "." not in posixpath.basename(path) and (view.project.text(path, needed=False) or "").startswith("#!"):
        return True
    return path.lower().endswith((".py", *_SCRIPTS, *_SETTINGS))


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
Budgets are worked out once and the code moves on. The rule does the arithmetic again. It is medium where a count that
feeds a timeout, or a number of shards, differs from the launches, cases or matrix that it stands for.

It is low where a comment, docstring or message gives a wrong duration, sum or list of cases, and where a count is right
today but kept in another file than its cases.

Derive the figure where the language allows it, as with `${#MODELS[@]}` or `len(CASES)`. Otherwise the suggestion
corrects it. An overrun that a stale count causes is reported here, not as `wall-clock-overrun`.
""",
    stays_quiet="""
For durations within 10% (`thresholds.duration_tolerance`); counts are exact. For history ("was 10 min") and
measurements ("took 11 min"). For a count that also makes the cases or is checked against them, and for a factor that
may be no count at all, such as a slowdown.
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
    hidden=Example(files={"ci/smoke.sh": _SMOKE.format(models="$(build/list_models)", count=2)}),
    check=check,
)
