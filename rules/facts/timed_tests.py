"""Which test files may hold a cap or start ranks, going by words. It only decides what is worth playing."""

from rules.core.regex import Sign, regex
from rules.core.roles import is_test_module
from rules.facts.affected import importers_of
from rules.facts.leanings import leanings_of, tests_leaning_on
from rules.facts.view import View
from rules.model.python.launching import launching_names
from rules.model.runners.clocking import SETS_WATCHDOG, STARTS_RANKS
from rules.repo.project import Project

MAX_SUMMED_FILES = 10
RANK_WORDS = ("spawn(", "start_processes(", "torchrun", "mpirun", "torch.distributed.run")
SETS_CAP = Sign(r"(?i)timeout")
_FIXTURE = regex(r"(?s)@[\w.]*fixture\b.{0,200}?def \w+\(")
_LAUNCHES = Sign(r"subprocess|os\.system|mark\.timeout")
_SAMPLES = 4


def timed_tests_in(view: View, *, ranks: bool = False) -> list[str]:
    """Those that a file in focus bears on. With `ranks`, also those that may start ranks."""
    project = view.project
    if view.focus is None:
        tests = list(filter(is_test_module, project.search(["timeout", *RANK_WORDS * ranks], "*test*.py")))
    else:
        tests = tests_leaning_on(project, (path for path in view.files if is_test_module(path) or view.edits(path)))
    timed = [path for path in tests if is_timed(project, path) or (ranks and may_start_ranks(project, path))]
    return timed + _samples(view, timed) if ranks and view.focus is not None else timed


def _samples(view: View, tests: list[str]) -> list[str]:
    """The shortest users stand for the dozens that a launcher of the harness may have."""
    project, found = view.project, list[str]()
    for helper in (path for path in view.harness_files(".py") if not is_test_module(path)):
        if _starts_ranks(project, helper) and not any(
            helper in leanings_of(project, test) for test in (*tests, *found)
        ):
            naming = filter(is_test_module, importers_of(project, helper))
            shortest = sorted(naming, key=lambda path: len(project.text(path, needed=False) or ""))[: 2 * _SAMPLES]
            found += [path for path in shortest if helper in leanings_of(project, path)][:_SAMPLES]
    return found


def may_start_ranks(project: Project, test: str) -> bool:
    return any(
        project.derived(_starts_ranks, path) for path in leanings_of(project, test) if path.endswith((".py", ".sh"))
    )


def _starts_ranks(project: Project, path: str) -> bool:
    text = project.text(path, needed=False) or ""
    return STARTS_RANKS.is_in(text) or SETS_WATCHDOG.is_in(text)


def timed_among(project: Project, tests: list[str]) -> list[str]:
    """One more than are summed, at most."""
    found: list[str] = []
    for path in tests:
        if len(found) <= MAX_SUMMED_FILES and is_timed(project, path):
            found.append(path)
    return found


def is_timed(project: Project, test: str) -> bool:
    return project.derived(_is_timed, test)


def _is_timed(project: Project, test: str) -> bool:
    texts = [project.text(path, needed=False) or "" for path in leanings_of(project, test)]
    if not (any(map(_LAUNCHES.is_in, texts)) and any(map(SETS_CAP.is_in, texts))):
        return False
    own = project.text(test, needed=False) or ""
    return bool(SETS_CAP.is_in(own) or launching_names(project, test)) or any(
        _serves(project, helper, own) for helper in leanings_of(project, test) if helper != test
    )


def _serves(project: Project, helper: str, test: str) -> bool:
    """Whether a fixture or an inherited method of the helper may launch for this test, which need not call it."""
    names, text = launching_names(project, helper), project.text(helper, needed=False) or ""
    if any(name.lower().startswith(("test", "setup", "teardown")) for name in names):
        return True
    return "fixture" in text and any(
        name in test or "autouse" in text for name in names if f"def {name}(" in _fixtures(text)
    )


def _fixtures(text: str) -> str:
    return "".join(_FIXTURE.findall(text))
