"""Finds the tests that a person means, and gathers what is known about each."""

import posixpath

from msgspec import Struct

from rules.facts.lanes import Lane
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.coverage import Run, blind_spots_of, coverage_of, runs_of
from rules.legacy.suites.model import Test
from rules.legacy.suites.reach import answer_of
from rules.legacy.suites.selection import Answer, Obstacle
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project


class LaneAnswer(Struct, frozen=True):
    lane: Lane
    answer: Answer
    run: Run | None = None
    cases: int | None = None

    @property
    def chain(self) -> list[Node]:
        """From the lane down to the command."""
        nodes = (*self.run.above[1:], self.run.node) if self.run else ()
        return [node for node in nodes if node.kind is not Kind.GROUP]


def files_meant(project: Project, text: str) -> list[str]:
    """The files that may hold the tests of a node id, a file's name or a bare name."""
    first = text.partition("::")[0]
    if first.endswith(".py"):
        path = posixpath.normpath(first)
        alike = project.named(posixpath.basename(path))
        return [path] if path in project else [other for other in alike if other.endswith(f"/{path}")]
    names = names_meant(text)
    found = project.search([f"def {names[-1]}", f"class {names[-1]}", f"class {names[0]}"], "*.py") if names else []
    return [path for path in dict.fromkeys((*found, *project.named(f"{first}.py"))) if project.is_harness(path)]


def names_meant(text: str) -> tuple[str, ...]:
    """The classes and the function that the text names, without a case's id."""
    parts = text.partition("[")[0].split("::")
    names = parts[1:] if parts[0].endswith(".py") else parts
    return tuple(piece for name in names for piece in name.split(".") if piece)


def find_tests(project: Project, paths: list[str], names: tuple[str, ...]) -> list[Test]:
    tests = [test for path in paths for test in tests_in(project, path)]
    named = [test for test in tests if not names or f".{'.'.join(names)}." in f".{test.symbol}."]
    return named or [test for test in tests if (posixpath.basename(test.path).removesuffix(".py"),) == names]


def lane_answers(test: Test) -> list[LaneAnswer]:
    """One answer for each lane that runs Python tests or may do so, those that run this one first."""
    answers = []
    for lane in coverage_of(test.module.project).lanes:
        found = runs_of(lane)
        runs = [
            run
            for run in found.runs
            if run.selection.runner != "python" or run.of_file(test.path).selected is not False
        ]
        chances = [LaneAnswer(lane, answer_of(run, test), run) for run in runs]
        chances += [
            LaneAnswer(lane, Answer(None, node.opaque or f"{node.name} is not read", node.place))
            for node in blind_spots_of(lane, test.path)
        ]
        if chances:
            answers.append(_with_figures(max(chances, key=_rank), test))
    return sorted(answers, key=_rank, reverse=True)


def _rank(chance: LaneAnswer) -> int:
    return 2 * len(Obstacle) if chance.answer.selected else chance.answer.nearness


def _with_figures(chance: LaneAnswer, test: Test) -> LaneAnswer:
    run = chance.run
    if run is None or chance.answer.selected is False:
        return chance
    count = run.selection.count_of(test)
    return LaneAnswer(chance.lane, chance.answer, run, count.data if count else None)
