"""Which tests a pytest command selects."""

import posixpath
from collections.abc import Hashable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec.structs import replace

from rules.core.place import Place
from rules.core.prose import code
from rules.core.values import HOLE, Value
from rules.legacy.suites.collect import Naming, read_tests
from rules.legacy.suites.conftest import Conftest, conftests_of
from rules.legacy.suites.filters import Filters
from rules.legacy.suites.model import Test
from rules.legacy.suites.selection import YES, Answer, Obstacle, Selection, best, strictest
from rules.legacy.suites.targets import Target, resolve_paths, targets_of
from rules.model.runners.pytest.arguments import Arguments, parse_arguments
from rules.model.runners.pytest.configuration import (
    Configuration,
    find_configuration,
    folders_above,
    read_configuration,
    split_words,
)
from rules.model.runners.pytest.globs import existing
from rules.model.world.tree import Environment, Limit, Word
from rules.repo.project import Project, repository_path

_RUNS_A_SHARE = ("--splits", "--num-shards", "--test-group-count", "--lf", "--last-failed", "--testmon")


class PytestSelection(Selection):
    runner = "pytest"

    def __init__(self, project: Project, words: Sequence[Word], env: Environment, cwd: str | None, place: Place):
        """`words` are the arguments after the program's name."""
        super().__init__(project)
        self._env, self._cwd, self._place = env, cwd, place
        given = [*_split(env.get("PYTEST_ADDOPTS")), *words]
        self.configuration = self._configure(parse_arguments(given))
        added = self.configuration.settings.get("addopts", Value(()))
        self.arguments = parse_arguments([*(Value(text, added.origins) for text in added.data), *given])
        self.configuration = self.configuration.overridden(self.arguments.all("-o"))
        self.workers = self.arguments.last("-n")
        self.timeout = self._timeout()
        self._naming = Naming.of(self.configuration)
        self._answers: dict[str, Answer] = {}

    def _configure(self, arguments: Arguments) -> Configuration:
        if chosen := arguments.last("-c"):
            path = self.project.locate(chosen.data, self._cwd)
            unreadable = None if chosen.data == "/dev/null" else chosen.data
            found = read_configuration(self.project, path) if path else Configuration(self._cwd or "", {}, unreadable)
        else:
            paths = [target.path for target in self._named_targets(arguments) if target.certain]
            folders = tuple(posixpath.dirname(path) if path in self.project else path for path in paths)
            found = self.project.derived(find_configuration, folders, self._cwd or "")
        forced = arguments.last("--rootdir")
        root = repository_path(forced.data, self._cwd) if forced else None
        return replace(found, root=found.root if root is None else root).overridden(arguments.all("-o"))

    def _timeout(self) -> Limit | None:
        setting = self.configuration.settings.get("timeout")
        sources = {
            "--timeout": self.arguments.last("--timeout"),
            "PYTEST_TIMEOUT": self._env.get("PYTEST_TIMEOUT"),
            "timeout": Value("".join(setting.data), setting.origins) if setting else None,
        }
        for name, word in sources.items():
            if word and word.data:
                place = word.origins[-1] if word.origins else self._place
                if not word.data.replace(".", "", 1).isdecimal():
                    return Limit(None, place, name, per_test=True)
                seconds = Value(float(word.data), word.origins or (place,))
                return Limit(seconds, place, name, per_test=True) if seconds.data else None
        return None

    def _named_targets(self, arguments: Arguments) -> list[Target]:
        targets = [target for word in arguments.targets for target in targets_of(self.project, word, self._cwd)]
        for word in arguments.ambiguous:
            found = targets_of(self.project, word, self._cwd)
            targets += [target for target in found if self._looks_like_tests(target)]
        if "--pyargs" in arguments.options:
            targets += [Target(f"*/{word.data.replace('.', '/')}*", certain=False) for word in arguments.targets]
        return targets

    def _looks_like_tests(self, target: Target) -> bool:
        if target.path.endswith(".py"):
            return True
        inside = (path for path in self.project.paths if target.reaches(path))
        return target.certain and any(path.endswith(".py") and "test" in posixpath.basename(path) for path in inside)

    @cached_property
    def _targets(self) -> tuple[list[Target], Answer]:
        """Where collection starts, and the answer for a file that lies elsewhere."""
        elsewhere = Answer(False, "its arguments name other paths", self._place, Obstacle.NOT_NAMED)
        if named := self._named_targets(self.arguments):
            return named, elsewhere
        if self._cwd is None:
            return [Target("*", certain=False)], elsewhere
        if self._cwd == self.configuration.root:
            place = self.configuration.place("testpaths")
            patterns = [repository_path(text, self._cwd) for text in self.configuration.words("testpaths")]
            paths = [path for pattern in patterns if pattern is not None for path in existing(self.project, pattern)]
            if paths:
                outside = Answer(False, "it lies outside `testpaths`", place, Obstacle.TESTPATHS)
                return [Target(path, place) for path in paths], outside
        return [Target(self._cwd, self._place)], elsewhere

    def names(self, path: str) -> bool:
        return any(target.certain and target.path == path for target in self._targets[0])

    def of_file(self, path: str) -> Answer:
        if path not in self._answers:
            self._answers[path] = self._answer_for_file(path)
        return self._answers[path]

    def _answer_for_file(self, path: str) -> Answer:
        if flag := self.arguments.only_shows:
            return Answer(False, f"{code(flag)} runs no test", self._place, Obstacle.NOT_NAMED)
        targets, elsewhere = self._targets
        answer = best((self._walk(target, path) for target in targets if target.reaches(path)), elsewhere)
        if self.arguments.unknown and not answer.selected and self._file_name(path).selected:
            return replace(self._unknown_arguments(), is_remote=answer is elsewhere and bool(self.arguments.targets))
        if self.configuration.unreadable and answer.obstacle is not Obstacle.NOT_NAMED:
            return Answer(None, f"its configuration, {code(self.configuration.unreadable)}, cannot be read")
        return answer

    def _unknown_arguments(self) -> Answer:
        place = next(iter(self.arguments.unknown[0].origins), self._place)
        return Answer(None, "some of its arguments are not known", place)

    def _walk(self, target: Target, path: str) -> Answer:
        """Whether collection gets from the target down to the file."""
        if not target.certain:
            may_name_it = fnmatchcase(f"/{path}", target.path) and target.path != "*"
            name = YES if may_name_it else self._file_name(path)
            return name if name.selected is False else Answer(None, "a path that it names is not known", target.place)
        if target.path == path:
            return YES
        steps = [step for step in (path, *folders_above(path)) if len(step) > len(target.path)]
        return strictest(answer for step in reversed(steps) for answer in self._checks(step, is_file=step == path))

    def _checks(self, step: str, is_file: bool) -> Iterator[Answer]:
        for option in ("--ignore", "--ignore-glob"):
            for word in self.arguments.all(option):
                if (ignored := self._ignores(word.data, step, option == "--ignore-glob")) is not False:
                    reason = f"{code(f'{option}={word.data}')} {'leaves' if ignored else 'may leave'} it out"
                    place = next(iter(word.origins), self._place)
                    yield Answer(False, reason, place, Obstacle.IGNORED) if ignored else Answer(None, reason, place)
        if is_file:
            yield self._file_name(step)
        elif pattern := self.configuration.pattern_for(step, "norecursedirs"):
            reason = f"{code(pattern)} in `norecursedirs` keeps pytest out of {code(step)}"
            yield Answer(False, reason, self.configuration.place("norecursedirs"), Obstacle.IGNORED)
        yield from ignored_by(self._conftests(step), step)

    def _ignores(self, text: str, step: str, is_glob: bool) -> bool | None:
        exact = repository_path(text, self._cwd)
        if exact is not None:
            return fnmatchcase(step, exact) if is_glob else step == exact
        if not is_glob and (paths := resolve_paths(self.project, text, self._cwd)):
            return step in paths
        name = posixpath.basename(text.rstrip("/")).replace(HOLE, "*")
        return None if fnmatchcase(posixpath.basename(step), name) else False

    def _file_name(self, path: str) -> Answer:
        patterns = self.configuration.words("python_files")
        if path.endswith(".py") and self.configuration.pattern_for(path, "python_files"):
            return YES
        reason = f"its name fits no pattern of `python_files` ({code(' '.join(patterns))})"
        return Answer(False, reason, self.configuration.place("python_files"), Obstacle.FILE_NAME)

    def _conftests(self, path: str) -> list[Conftest]:
        return [] if "--noconftest" in self.arguments.options else conftests_of(self.project, path)

    def tests(self, path: str) -> list[Test] | None:
        return self.project.derived(read_tests, path, self._naming)

    @cached_property
    def _filters(self) -> Filters:
        return Filters(self.arguments, self.configuration.root, self._place)

    def of_test(self, test: Test) -> Answer:
        return strictest(self._answers_for(test))

    def _answers_for(self, test: Test) -> Iterator[Answer]:
        yield self.of_file(test.path)
        if not self._naming.accepts(test):
            yield Answer(False, "pytest does not take its name for a test's", None, Obstacle.TEST_NAME)
        filtered = self._filters.of_test(test, self._node_ids(test.path), self._conftests(test.path))
        if self.arguments.unknown:
            yield self._unknown_arguments()
        yield Answer(None, filtered.reason, filtered.place) if self.arguments.unknown else filtered
        if flag := next((flag for flag in _RUNS_A_SHARE if flag in self.arguments.options), None):
            yield Answer(None, f"{code(flag)} runs only a share of the tests", self._place)

    def _node_ids(self, path: str) -> list[Target]:
        """The targets that narrow this file down; none where one takes it whole."""
        reaching = [target for target in self._targets[0] if target.reaches(path)]
        if not any(target.names for target in reaching):
            return []
        whole = any(not target.names and self._walk(target, path).selected is not False for target in reaching)
        return [] if whole else [target for target in reaching if target.names]

    def filters_for(self, path: str) -> Hashable:
        node_ids = frozenset(target.names for target in self._node_ids(path))
        return self._naming, self._filters.key, node_ids, len(self.arguments.unknown)

    def takes_whole(self, path: str) -> bool:
        return not self._filters.key and not self._node_ids(path)

    def count_of(self, test: Test) -> Value[int] | None:
        if (selected := self.of_test(test).selected) is not True:
            return None if selected is None else Value(0)
        return self._filters.count_of(test, self._node_ids(test.path), self._conftests(test.path))


def ignored_by(conftests: list[Conftest], step: str) -> Iterator[Answer]:
    """What the conftest files above a file or folder say against collecting it."""
    for name in ("collect_ignore", "collect_ignore_glob"):
        nearest = next((conftest.ignores[name] for conftest in conftests if name in conftest.ignores), None)
        if nearest is None:
            continue
        if nearest.paths is None:
            yield Answer(None, f"{code(name)} is worked out at run time", nearest.place)
        elif any(fnmatchcase(step, path) if name.endswith("glob") else step == path for path in nearest.paths):
            yield Answer(False, f"{code(name)} leaves it out", nearest.place, Obstacle.IGNORED)
    for conftest in conftests:
        if hook := conftest.picks_files:
            yield Answer(None, f"the hook {code(hook.note)} decides what is collected", hook)


def _split(word: Word | None) -> list[Word]:
    return [Value(text, word.origins) for text in split_words(word.data)] if word else []
