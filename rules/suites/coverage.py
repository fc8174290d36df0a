"""Which lanes run a test."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from rules.launch.lanes import Lane, all_lanes
from rules.launch.tree import Kind, Node
from rules.project import Project
from rules.suites.runners import selection_of
from rules.suites.selection import Answer, Obstacle, Selection
from rules.values import HOLE

_ABOUT_TESTS = re.compile(r"test|\bci\b|\bqa\b|\be2e\b|\bnox\b|\btox\b|\brun[-_.]", re.IGNORECASE)
_UNREAD_RUNNERS = ("nox", "nosetests", "nose2", "bazel", "bazelisk", "just", "invoke", "spin", "stestr")
_CHORE = re.compile(
    r"lint|format|\bdocs?\b|label|stale|release|publish|deploy|upload|report|result|summary|comment|secret|scan|codeql"
    r"|setup|install|notify|licen[sc]e|copyright|pre.?flight|wheel|container|docker",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Run:
    """A command of a lane that runs Python tests."""

    lane: Lane
    node: Node
    above: tuple[Node, ...]
    selection: Selection


@dataclass
class LaneRuns:
    runs: list[Run] = field(default_factory=list)
    blind_spots: list[Node] = field(default_factory=list)
    """What may run tests and cannot be read."""


def runs_of(lane: Lane) -> LaneRuns:
    return lane.project.derived(_runs_of, lane)


def _runs_of(project: Project, lane: Lane) -> LaneRuns:
    found = LaneRuns()
    for node, above in lane.root.walk():
        if node.times and node.times.data == 0:
            continue
        if node.kind is Kind.COMMAND and (selection := selection_of(project, node)):
            found.runs.append(Run(lane, node, above, selection))
        if _may_hide_tests(node):
            found.blind_spots.append(node)
    return found


def _may_hide_tests(node: Node) -> bool:
    text = " ".join(word.data for word in node.argv)
    if not node.opaque:
        return node.name in _UNREAD_RUNNERS and (node.name == "nox" or "test" in text)
    if node.kind is not Kind.COMMAND:
        return not _CHORE.search(node.opaque.rpartition("/")[2])
    if not text.replace(HOLE, "").strip() or node.opaque in ("too much to follow", "nested too deeply"):
        return True
    names = " ".join(posixpath.basename(word.data) for word in node.argv[:2])
    return bool(_ABOUT_TESTS.search(text)) and not _CHORE.search(names)


class Coverage:
    """Interprets no more lanes than an answer needs."""

    def __init__(self, project: Project) -> None:
        self.project = project

    @cached_property
    def lanes(self) -> list[Lane]:
        """Those likeliest to run tests come first."""
        return sorted(all_lanes(self.project), key=lambda lane: not lane.mentions("pytest", "unittest"))

    def runs(self) -> Iterator[Run]:
        return (run for lane in self.lanes for run in runs_of(lane).runs)

    def blind_spots(self) -> Iterator[tuple[Lane, Node]]:
        return ((lane, node) for lane in self.lanes for node in runs_of(lane).blind_spots)

    def reaching(self, path: str) -> Iterator[tuple[Run, Answer]]:
        """The commands that collect from a file or have a particular reason not to, each with its answer."""
        for run in self.runs():
            if (answer := run.selection.of_file(path)).obstacle is not Obstacle.NOT_NAMED:
                yield run, answer

    def collects(self, path: str) -> bool:
        """Whether some lane surely looks for tests in this file."""
        return any(answer.selected for _, answer in self.reaching(path))


def coverage_of(project: Project) -> Coverage:
    return project.derived(Coverage)


def looks_like_test_file(path: str) -> bool:
    name = posixpath.basename(path)
    return name.endswith(".py") and (name.startswith("test_") or name.endswith("_test.py"))
