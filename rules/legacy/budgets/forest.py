"""The launch trees that the time rules look at: lanes with the tests that they select, and test files alone."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

from msgspec import Struct

from rules.core import roles
from rules.core.finding import Undecided
from rules.core.regex import regex
from rules.facts.lanes import Lane, lanes_in
from rules.facts.view import View
from rules.legacy.launch.selected import selected_tests, tests_of_file
from rules.legacy.launch.trees import root_of
from rules.legacy.python.launch_calls import helpers_of
from rules.legacy.suites.runners import selection_of
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project

_TEST_FILE = regex(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_SPLITS = regex(r" (-tp|--tp|--tp[-_]size|--tensor[-_]parallel[-_]size)[= ](?![01]\b)\d")
_SCRIPTS = ("*.sh", "*.sbatch", ".*.yml", ".*.yaml")
_FIXTURE_WITH_PARAMS = regex(r"fixture\([^@]{0,400}?\bparams ?=[^@]{0,400}?\bdef (\w+)")
_MAX_USERS = 30
_MAX_SUMMED_FILES = 10


class Spot(Struct, frozen=True):
    """A node, and the way to it."""

    node: Node
    above: tuple[Node, ...]
    """Outermost first."""
    lane: Lane | None
    """None for a test file that is looked at alone."""

    @property
    def waiting(self) -> tuple[Node, ...]:
        """The ancestors that wait for it, and so can cut it short."""
        chain = (*self.above, self.node)
        start = max((index for index, node in enumerate(chain) if node.detached), default=0)
        return chain[start:-1]


def starts_ranks(node: Node) -> bool:
    """A launcher does, and so does an inference engine that is told to split its model."""
    return node.multi_rank or (node.kind is Kind.COMMAND and bool(_SPLITS.search(" ".join(w.data for w in node.argv))))


def forest_of(view: View) -> "Forest":
    return view.project.derived(Forest, view.focus, view.base)


def unread_doubts(view: View) -> Iterator[Undecided]:
    """A limit and what runs under it lie in different files, so any changed file that went unread may hide one."""
    if view.focus is not None and not view.focus.isdisjoint(view.project.unread):
        yield Undecided(reason="a changed file could not be read")


class Forest:
    def __init__(self, project: Project, focus: frozenset[str] | None, base: Project | None = None) -> None:
        self.project = project
        self._view = View(project, focus, base=base)
        self._tests: dict[Node, list[Node]] = {}

    @cached_property
    def spots(self) -> list[Spot]:
        """Every node that has a limit, starts several ranks, or runs Python."""
        lanes = lanes_in(self._view, tests=bool(self._test_files or self._harnesses or self._steers_caps()))
        roots = [*((root_of(lane), lane) for lane in lanes), *((tree, None) for tree in self._test_files.values())]
        return [spot for root, lane in roots for spot in self._walk(root, lane)]

    def _walk(self, root: Node, lane: Lane | None) -> Iterator[Spot]:
        for node, above in root.walk():
            tests = self._tests_to_visit(node, above) if _runs_tests(node) else []
            below = (pair for test in tests for pair in test.walk((*above, node)))
            for each, ancestors in ((node, above), *below):
                if each.limit or starts_ranks(each) or each.name == "python":
                    yield Spot(each, ancestors, lane)

    def _tests_to_visit(self, runner: Node, above: tuple[Node, ...]) -> list[Node]:
        """Reading a suite is costly. Beyond the tests in focus, it pays only where a limit stands over it."""
        limits = (node.limit for node in (*above, runner) if node.limit)
        is_limited = any(limit.seconds and not limit.platform_default for limit in limits)
        tests = self._tests_to_add_up(runner) if is_limited else []
        tests = tests or (selected_tests(self.project, runner, self._test_files) if self._test_files else [])
        harnesses = (tree for tree in self._harnesses if self._uses(runner, tree))
        return [*tests, *(launch for tree in harnesses for launch in tree.children)]

    def _tests_to_add_up(self, node: Node) -> list[Node]:
        if not _runs_tests(node):
            return []
        if node not in self._tests:
            self._tests[node] = selected_tests(self.project, node, self._suite(node))
        return self._tests[node]

    def _suite(self, runner: Node) -> list[str]:
        """The selected files that may hold caps. Where they are many, their timeouts guard against hangs."""
        selection = selection_of(self.project, runner)

        def selected(paths: Iterable[str]) -> set[str]:
            return {path for path in paths if selection and selection.of_file(path).selected}

        timed = selected({*self._named_by(runner), *self._timed_files})
        return sorted(timed | selected(self._test_files)) if len(timed) <= _MAX_SUMMED_FILES else []

    def _named_by(self, runner: Node) -> list[str]:
        words = (word.data.partition("::")[0] for word in runner.argv if ".py" in word.data)
        return [path for word in words if (path := self.project.locate(word, runner.cwd))]

    @cached_property
    def _harnesses(self) -> list[Node]:
        """The helper modules in focus that start ranks with no deadline, by a way that no test is seen to call."""
        paths = (
            path for path in self._view.harness_files(".py") if roles.is_test(path) and not _TEST_FILE.search(path)
        )
        trees = (tests_of_file(self.project, path) for path in paths)
        return [tree for tree in trees if any(map(_is_open_launch, tree.children))]

    def _uses(self, runner: Node, harness: Node) -> bool:
        selection, name = selection_of(self.project, runner), harness.name.rpartition("/")[2].removesuffix(".py")
        users = (path for path in self.project.search([name], "*test*.py") if _TEST_FILE.search(path))
        selected = (path for path in users if selection and selection.of_file(path).selected)
        untimed = (path for path in selected if path not in self._timed_files)
        return any(harness.name in helpers_of(self.project, path) for path in islice(untimed, _MAX_USERS))

    def _steers_caps(self) -> bool:
        """Whether a file that no lane names may set a cap, or add a round to a capped loop over test files."""
        view = self._view
        added = (path for path in view.files if view.base and path not in view.base and _TEST_FILE.search(path))
        if any(added) and any(map(self._loops_over_tests, self.project.search(["timeout"], *_SCRIPTS))):
            return True
        settings = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini", "CMakeLists.txt", ".cmake")
        texts = (self.project.text(path, needed=False) or "" for path in self._view.files if path.endswith(settings))
        return any(re.search(r"^ *timeout *=|--timeout|\bTIMEOUT ", text, re.MULTILINE) for text in texts)

    def _loops_over_tests(self, path: str) -> bool:
        return bool(re.search(r"\bfor \w+ in .*\*.*\.py", self.project.text(path, needed=False) or ""))

    @cached_property
    def _test_files(self) -> dict[str, Node]:
        """The test files in focus, or that use a file in focus, which hold a limit or a launch of several ranks."""
        focused = list(self._view.harness_files(".py", ".sh"))
        paths = [path for path in focused if _TEST_FILE.search(path)]
        if self._view.focus is not None:
            paths += self._users_of([path for path in focused if not _TEST_FILE.search(path)])
        trees = {path: tests_of_file(self.project, path) for path in dict.fromkeys(paths)}
        return {path: tree for path, tree in trees.items() if _is_timed(tree)}

    def _users_of(self, helpers: list[str]) -> list[str]:
        """The tests that may get a timeout or their parameters from these files."""
        texts = {path: self.project.text(path, needed=False) or "" for path in helpers}
        stems = {path: path.rpartition("/")[2].removesuffix(".py") for path in helpers}
        timed = [stems[path] for path, text in texts.items() if "timeout" in text.lower()]
        fixtures = [name for text in texts.values() for name in _FIXTURE_WITH_PARAMS.findall(text)]
        lists = [f"{stems[path]} import" for path in helpers if roles.is_test(path) and path.endswith(".py")]
        listed = self._tests_with(lists)
        return [
            *self._tests_with(timed),
            *self._tests_with(fixtures),
            *(path for path in listed if "timeout" in (self.project.text(path, needed=False) or "")),
        ]

    def _tests_with(self, words: list[str]) -> list[str]:
        users = self.project.search(words, "*test*.py") if words else []
        return [path for path in users if _TEST_FILE.search(path)] if len(users) <= _MAX_USERS else []

    @cached_property
    def _timed_files(self) -> list[str]:
        found = self.project.search(["timeout"], "*test*.py")
        return [path for path in found if _TEST_FILE.search(path) and not roles.is_vendored(path)]


def _runs_tests(node: Node) -> bool:
    """A test file that is run as a script counts only where its tree does not already show what it launches."""
    if node.name == "python" and node.symbol and any(word.data.endswith(node.place.path) for word in node.argv):
        return False  # a test starts its own file as a worker
    if node.name not in ("python", "unittest"):
        return node.name == "pytest"
    names_tests = any(word.data == "unittest" or _TEST_FILE.search(word.data) for word in node.argv[:3])
    return names_tests and not any(each.kind is Kind.COMMAND for each, above in node.walk() if above)


def _is_open_launch(helper: Node) -> bool:
    nodes = [node for node, _ in helper.walk()]
    return any(node.multi_rank for node in nodes) and not any(node.limit for node in nodes)


def _is_timed(tree: Node) -> bool:
    return any(node.limit or node.multi_rank for node, _ in tree.walk())
