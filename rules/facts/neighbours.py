"""Whether CI runs the tests around one, or leaving tests out is the project's habit."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable

from rules.core.place import Place
from rules.facts.commands import commands_for
from rules.facts.selection import is_collected, nearest_choice
from rules.facts.suites import Test, all_test_files, tests_in
from rules.model.runners.pytest.configuration import folders_above
from rules.repo.project import Project

MOST = 2 / 3
_HABIT = 2
_SAMPLE = 6
_MANY_FILES = 4
_MAX_ASKED = 40


def neighbours_of(project: Project, path: str, added: frozenset[str]) -> tuple[str, ...]:
    """The older test files of its folder, or else of the nearest folder above that has any."""
    others = [other for other in project.derived(all_test_files) if other != path and other not in added]
    beside = tuple(other for other in others if posixpath.dirname(other) == posixpath.dirname(path))
    below = (tuple(other for other in others if other.startswith(f"{folder}/")) for folder in folders_above(path))
    return beside or next(filter(None, below), ())


def _is_most(verdicts: Iterable[bool]) -> bool:
    counts = Counter(verdicts)
    return counts[True] > 0 and counts[True] >= MOST * counts.total()


def _runs(test: Test) -> bool:
    return bool((choice := nearest_choice(test)) and choice.selected)


def most_files_run(project: Project, paths: tuple[str, ...]) -> bool:
    return _is_most(is_collected(project, path) for path in paths)


def most_are_scripts(project: Project, paths: tuple[str, ...]) -> bool:
    return _is_most("__main__" in (project.text(path, needed=False) or "") for path in paths[:_MAX_ASKED])


def most_tests_run(project: Project, path: str, neighbours: tuple[str, ...], before: str) -> bool:
    """In its own file, whose earlier text is `before`, or where none runs there, in those around it."""
    own = {test: _runs(test) for test in tests_in(project, path, None)}
    if sum(not runs and f"def {test.names[-1]}(" in before for test, runs in own.items()) >= _HABIT:
        return False
    if any(own.values()):
        return 2 * sum(own.values()) >= len(own)
    return _is_most(any(map(_runs, tests_in(project, other, None))) for other in neighbours[:_SAMPLE])


def list_of(project: Project, neighbours: tuple[str, ...]) -> Place | None:
    """The last of the lines that name them, in the file that names most."""
    asked = ((command, path) for path in neighbours[:_MAX_ASKED] for command in commands_for(project, path))
    entries = [command.entry_for(path) for command, path in asked if command.of_file(path).selected]
    homes = Counter(entry.path for entry in entries).most_common(1)
    return max((entry for entry in entries if entry.path == homes[0][0]), default=None)


def is_known_to_stay_out(project: Project, mark: str) -> bool:
    """Many files carry the mark, or its registration says that CI leaves it out."""
    says_so = re.compile(rf"(?im)^\W*{re.escape(mark)}:.*\b(not|never|excluded|skipped)\b.{{0,30}}\bCI\b")
    settings = project.search([f"{mark}:"], "*pyproject.toml", "*pytest.ini", "*setup.cfg", "*tox.ini")
    is_said = any(says_so.search(project.text(path, needed=False) or "") for path in settings)
    return is_said or len(project.search([f"mark.{mark}"], "*test*.py")) > _MANY_FILES
