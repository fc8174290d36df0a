"""Which lanes run a test."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec import Struct, field

from rules.core import roles
from rules.core.roles import is_test_module
from rules.facts.lanes import Lane, all_lanes, ci_lanes, lanes_spelling
from rules.facts.unread_work import is_unread, may_lead_to, points_at
from rules.legacy.launch.trees import files_of, root_of
from rules.legacy.suites.pytest_selection import PytestSelection
from rules.legacy.suites.runners import selection_of
from rules.legacy.suites.selection import Answer, Obstacle, Selection
from rules.model.ci.scripts import script_files, script_lane
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project

_PYTHON_WORDS = ("python", "PYTHON", ".py", "pytest", "unittest", "tox", "nox")


class Run(Struct, frozen=True, eq=False):
    """A command of a lane that runs Python tests."""

    lane: Lane
    node: Node
    above: tuple[Node, ...]
    selection: Selection

    def of_file(self, path: str) -> Answer:
        """The selection's answer, less the doubts that nothing in the lane gives ground for."""
        answer = self.selection.of_file(path)
        is_remote = answer.is_remote or (answer.selected is not False and self._is_for_another_folder(path))
        runs_itself = self.node.place.path.endswith(".py") and self._names_a_file()
        if is_remote and (runs_itself or not points_at(self.lane, path)):
            return Answer(False, "its arguments name other paths", self.node.place, Obstacle.NOT_NAMED)
        return answer

    def _names_a_file(self) -> bool:
        """As `pytest.main([__file__, *options])` does, whose unknown words are options."""
        targets = self.selection.arguments.targets if isinstance(self.selection, PytestSelection) else []
        return any(word.data.endswith(".py") for word in targets)

    def _is_for_another_folder(self, path: str) -> bool:
        """A script that lives with one group of tests, and passes unknown paths to pytest, runs those tests."""
        if not isinstance(self.selection, PytestSelection):
            return False
        arguments, home = self.selection.arguments, posixpath.dirname(self.node.place.path)
        is_subfolder = roles.is_test(f"{posixpath.dirname(home)}/") and not path.startswith(f"{home}/")
        return bool(arguments.unknown) and not arguments.targets and is_subfolder


class LaneRuns(Struct):
    runs: list[Run] = field(default_factory=list)
    unread: list[Node] = field(default_factory=list)


def runs_of(lane: Lane) -> LaneRuns:
    return lane.project.derived(_runs_of, lane)


def blind_spots_of(lane: Lane, path: str) -> list[Node]:
    """What cannot be read and may run this test file."""
    return [node for node in runs_of(lane).unread if may_lead_to(lane, node, path)]


def _runs_of(project: Project, lane: Lane) -> LaneRuns:
    found = LaneRuns()
    for node, above in root_of(lane).walk():
        if node.times and node.times.data == 0:
            continue
        if node.kind is Kind.COMMAND and (selection := selection_of(project, node)):
            found.runs.append(Run(lane, node, above, selection))
        if is_unread(node):
            found.unread.append(node)
    return found


def unseen_scripts(project: Project, lanes: list[Lane], scripts: Iterable[str]) -> list[Lane]:
    """Test scripts that CI names, but launches in a way that cannot be followed. Each counts as a lane."""
    runners = (path for path in scripts if "pytest" in (project.text(path, needed=False) or ""))
    unseen = [path for path in runners if not any(path in files_of(lane) for lane in lanes)]
    return [project.derived(script_lane, path) for path in unseen]


def _remoteness(lane: Lane) -> bool:
    return not lane.mentions("pytest", "unittest")


class Coverage:
    """Interprets no more lanes than an answer needs."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.last_hit: Run | None = None
        """The command that ran the test last asked about. It most likely runs the next one too."""

    @cached_property
    def _declared(self) -> list[Lane]:
        """Those that do not spell out `pytest` themselves."""
        plain = set(lanes_spelling(self.project, "pytest"))
        return sorted((lane for lane in ci_lanes(self.project) if lane not in plain), key=_remoteness)

    @cached_property
    def _scripts(self) -> list[Lane]:
        scripts = (lane for lane in all_lanes(self.project) if lane.system == "script")
        return sorted((lane for lane in scripts if lane.mentions(*_PYTHON_WORDS)), key=_remoteness)

    @cached_property
    def _unseen(self) -> list[Lane]:
        return unseen_scripts(
            self.project, [*ci_lanes(self.project), *self._scripts], self.project.derived(script_files)
        )

    @property
    def lanes(self) -> Iterator[Lane]:
        """Those likeliest to run tests come first."""
        yield from lanes_spelling(self.project, "pytest")
        yield from self._declared
        yield from self._scripts
        yield from self._unseen

    def runs(self) -> Iterator[Run]:
        return (run for lane in self.lanes for run in runs_of(lane).runs)

    def blind_spots(self, path: str) -> Iterator[tuple[Lane, Node]]:
        return ((lane, node) for lane in self.lanes for node in blind_spots_of(lane, path))

    def reaching(self, path: str) -> Iterator[tuple[Run, Answer]]:
        """The commands that collect from a file or have a particular reason not to, each with its answer."""
        for run in self.runs():
            if (answer := run.of_file(path)).obstacle is not Obstacle.NOT_NAMED:
                yield run, answer

    def collects(self, path: str) -> bool:
        """Whether some lane surely looks for tests in this file."""
        return any(answer.selected for _, answer in self.reaching(path))


def coverage_of(project: Project) -> Coverage:
    return project.derived(Coverage)


def all_test_files(project: Project) -> list[str]:
    return [path for path in project.paths if is_test_module(path) and project.is_harness(path)]
