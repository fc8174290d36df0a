"""Which tests `python -m unittest` selects."""

import posixpath
from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase

from rules.core.place import Place
from rules.core.prose import code
from rules.core.values import HOLE, Value
from rules.legacy.suites.collect import Naming, read_tests
from rules.legacy.suites.model import Test
from rules.legacy.suites.selection import YES, Answer, Obstacle, Selection, best
from rules.legacy.suites.targets import Target, targets_of
from rules.model.runners.pytest.configuration import folders_above
from rules.model.world.tree import Word
from rules.repo.project import Project

_OPTIONS = {"-s": "-s", "--start-directory": "-s", "-p": "-p", "--pattern": "-p", "-k": "-k"}
_OPTIONS |= {"-t": "-t", "--top-level-directory": "-t", "--durations": "--durations"}


class UnittestSelection(Selection):
    runner = "unittest"

    def __init__(self, project: Project, words: Sequence[Word], cwd: str | None, place: Place) -> None:
        """`words` are the arguments after `-m unittest`."""
        super().__init__(project)
        self._place = place
        options, names = _parse(words)
        self._keywords = [word.data for word in options.get("-k", [])]
        self._pattern = None
        if not names or names[0].data == "discover":
            start = options.get("-s", names[1:2] or [Value(".")])[-1]
            self._pattern = options.get("-p", names[2:3] or [Value("test*.py")])[-1].data.replace(HOLE, "*")
            self._targets = targets_of(project, start, cwd)
        else:
            self._targets = [target for word in names for target in self._named(word, cwd)]

    def _named(self, word: Word, cwd: str | None) -> list[Target]:
        if word.data.endswith(".py") or HOLE in word.data:
            return targets_of(self.project, word, cwd)
        parts = word.data.split(".")
        for length in range(len(parts), 0, -1):
            if path := self.project.locate("/".join(parts[:length]) + ".py", cwd):
                return [Target(path, next(iter(word.origins), None), tuple(parts[length:]))]
        return [Target(f"*/{part}.py", certain=False) for part in parts]

    def names(self, path: str) -> bool:
        return any(target.certain and target.path == path for target in self._targets)

    def of_file(self, path: str) -> Answer:
        elsewhere = Answer(False, "its arguments name other paths", self._place, Obstacle.NOT_NAMED)
        return best((self._walk(target, path) for target in self._targets if target.reaches(path)), elsewhere)

    def _walk(self, target: Target, path: str) -> Answer:
        if self._pattern and not fnmatchcase(posixpath.basename(path), self._pattern):
            return Answer(False, f"its name does not fit {code(self._pattern)}", self._place, Obstacle.FILE_NAME)
        if not target.certain:
            return Answer(None, "a path that it names is not known", self._place)
        for folder in folders_above(path):
            if len(folder) > len(target.path) and f"{folder}/__init__.py" not in self.project:
                reason = f"discovery does not enter {code(folder)}, which has no `__init__.py`"
                return Answer(False, reason, self._place, Obstacle.IGNORED)
        return YES

    def filters_for(self, path: str) -> Hashable:
        return tuple(self._keywords), frozenset(target.names for target in self._targets if target.reaches(path))

    def tests(self, path: str) -> list[Test] | None:
        return self.project.derived(read_tests, path, Naming())

    def of_test(self, test: Test) -> Answer:
        if not (answer := self.of_file(test.path)).selected:
            return answer
        if "load_tests" in test.scopes[-1].module.source.text:
            return Answer(None, "`load_tests` decides what runs", self._place)
        if not test.is_unittest:
            reason = "unittest runs only the methods of a `TestCase`"
            return Answer(False, reason, self._place, Obstacle.TEST_NAME) if test.marks_known else Answer(None, reason)
        own = (*test.classes, test.name)
        if not any(target.reaches(test.path) and own[: len(target.names)] == target.names for target in self._targets):
            return Answer(False, "it names other tests of the file", self._place, Obstacle.NODE_ID)
        if any(HOLE in word for word in self._keywords):
            return Answer(None, "its `-k` is not known", self._place)
        name = ".".join((test.path.removesuffix(".py").replace("/", "."), *own))
        if self._keywords and not any(fnmatchcase(name, f"*{word}*") for word in self._keywords):
            return Answer(False, f"{code('-k ' + self._keywords[0])} leaves it out", self._place, Obstacle.KEYWORD)
        return YES


def _parse(words: Sequence[Word]) -> tuple[dict[str, list[Word]], list[Word]]:
    options: dict[str, list[Word]] = {}
    names = []
    pending = list(words)[::-1]
    while pending:
        word = pending.pop()
        flag, equals, text = word.data.partition("=")
        if flag in _OPTIONS and (equals or pending):
            options.setdefault(_OPTIONS[flag], []).append(Value(text, word.origins) if equals else pending.pop())
        elif not flag.startswith("-"):
            names.append(word)
    return options, names
