"""What every test command can be asked: does it run this file, this test, and how many cases in all?"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from enum import Enum, auto

from msgspec import Struct

from rules.core.place import Place
from rules.core.values import Value, merged
from rules.legacy.suites.model import Test
from rules.model.world.tree import Limit, Word
from rules.repo.project import Project


class Obstacle(Enum):
    """What keeps a test out of a run, from the farthest miss to the nearest."""

    NOT_NAMED = auto()
    TESTPATHS = auto()
    FILE_NAME = auto()
    IGNORED = auto()
    SCRIPT = auto()
    TEST_NAME = auto()
    NODE_ID = auto()
    DESELECTED = auto()
    KEYWORD = auto()
    MARKER = auto()
    GATE = auto()


class Answer(Struct, frozen=True):
    selected: bool | None
    """None where it cannot be known."""
    reason: str = ""
    """A Markdown clause, where the answer is not yes."""
    place: Place | None = None
    """The setting or argument that decides."""
    obstacle: Obstacle | None = None
    marks: tuple[Place, ...] = ()
    """The test's own marks that play a part."""
    is_remote: bool = False
    """Unknown only because some unknown word might name the file."""

    @property
    def nearness(self) -> int:
        """Of a miss; an unknown answer is nearer than any."""
        return self.obstacle.value if self.obstacle else len(Obstacle) + 1


YES = Answer(True)


def best(answers: Iterable[Answer], otherwise: Answer) -> Answer:
    """The answer for a test that has several chances: yes, else unknown, else the nearest miss."""
    chosen = None
    for answer in answers:
        if answer.selected:
            return answer
        if chosen is None or answer.nearness > chosen.nearness:
            chosen = answer
    return chosen or otherwise


def strictest(answers: Iterable[Answer]) -> Answer:
    """The answer for a test that must pass several filters: the first no, else the first unknown, else yes."""
    chosen = YES
    for answer in answers:
        if answer.selected is False:
            return answer
        if chosen.selected:
            chosen = answer
    return chosen


class Selection(ABC):
    runner: str
    """Such as "pytest"."""
    timeout: Limit | None = None
    """The cap on each test that has none of its own."""
    workers: Word | None = None
    """How many processes share the tests."""

    def __init__(self, project: Project) -> None:
        self.project = project

    @abstractmethod
    def of_file(self, path: str) -> Answer:
        """Whether the command looks for tests in this file. It parses no test file."""

    @abstractmethod
    def of_test(self, test: Test) -> Answer:
        """Whether it runs at least one case of this test."""

    @abstractmethod
    def tests(self, path: str) -> list[Test] | None:
        """What it takes for tests in this file, before any filter. None where the file cannot be read."""

    def names(self, path: str) -> bool:
        """Whether the command names this very file."""
        return False

    def filters_for(self, path: str) -> Hashable:
        """Equal for two commands that take the same tests from a file which both collect."""
        return self

    def takes_whole(self, path: str) -> bool:
        """Whether it runs every test of a file that it collects."""
        return False

    def count_of(self, test: Test) -> Value[int] | None:
        """How many cases of this test it runs."""
        selected = self.of_test(test).selected
        return None if selected is None else test.case_count if selected else Value(0)

    def files(self) -> list[str] | None:
        """The files that it collects from. None where that is not known of each."""
        answers = {path: self.of_file(path).selected for path in self.project.paths if path.endswith(".py")}
        return None if None in answers.values() else [path for path, selected in answers.items() if selected]

    def case_count(self) -> Value[int] | None:
        """How many cases it runs. This parses each of its files."""
        if (files := self.files()) is None:
            return None
        counts = []
        for path in files:
            if (tests := self.tests(path)) is None:
                return None
            for test in tests:
                if (count := self.count_of(test)) is None:
                    return None
                counts.append(count)
        return Value(sum(count.data for count in counts), merged(*(count.origins for count in counts)))
