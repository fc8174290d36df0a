"""A figure that budgets depend on, and that the code contradicts."""

import posixpath
from collections.abc import Iterator

from rules.budgets.figures.durations import stale_durations
from rules.budgets.figures.listed_cases import stale_listings
from rules.budgets.figures.python_counts import stale_python_counts
from rules.budgets.figures.shards import stale_shards
from rules.finding import Defect, Severity, Undecided
from rules.rule import Example, Rule, View
from rules.shell.files import SUFFIXES, is_shell_script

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
_RUNNER_FILES = ("pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg", "Makefile", "CMakeLists.txt")


def check(view: View) -> Iterator[Defect | Undecided]:
    project = view.project
    for path in _files(view):
        if path.endswith(".py"):
            yield from stale_python_counts(project, path)
            yield from stale_listings(project, path)
        elif is_shell_script(project, path):
            from rules.budgets.figures.shell_counts import stale_shell_counts

            yield from stale_shell_counts(project, path)
        elif path.lower().endswith((".yml", ".yaml")):
            yield from stale_shards(project, path)
        elif not path.lower().endswith(_SETTINGS):
            continue
        yield from stale_durations(project, path)


def _files(view: View) -> list[str]:
    """The files in focus, and those that may count what is in them: scripts that name them, and their helpers."""
    project = view.project
    paths = [
        path for path in view.files if project.is_harness(path) or path.endswith(SUFFIXES) or path in _RUNNER_FILES
    ]
    if view.focus is not None and paths:
        names = {
            posixpath.basename(path) for path in paths if path.endswith((".py", ".json", ".txt", ".list", *SUFFIXES))
        }
        tested = {posixpath.dirname(path) for path in paths if path.endswith(".py")} - {""}
        paths += project.search((names | tested) - {"__init__.py"}, *(f"*{suffix}" for suffix in SUFFIXES))
        paths += [path for folder in sorted(tested) if (path := f"{folder}/conftest.py") in project]
    return [path for path in dict.fromkeys(paths) if project.options.covers(path)]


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
        | A comment that lists cases | the test's parameters | low |

        Derive the figure where the language allows it, as with `${#MODELS[@]}` or `len(CASES)`. Otherwise the
        suggestion corrects it. An overrun that a stale count causes is reported here, not as `wall-clock-overrun`.
    """,
    stays_quiet="""
        - Durations within 10% (`thresholds.duration_tolerance`). Counts are exact.
        - History ("was 10 min"), measurements ("took 11 min") and remarks about anything but the value itself.
        - A limit that is above the sum in its comment, where the comment says more than the sum.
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
