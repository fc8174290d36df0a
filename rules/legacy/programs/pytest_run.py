"""pytest in the launch tree. A suite is too large to read whole, so its files are read one by one, on demand."""

import itertools
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, Value
from rules.legacy.python.launch_calls import launch_calls, launching_names, may_launch
from rules.legacy.python.launch_nodes import Launch
from rules.legacy.python.launches import Tracer
from rules.legacy.python.module import load
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Test
from rules.legacy.suites.runners import selection_of
from rules.model.world.context import Context
from rules.model.world.tree import Environment, Kind, Node
from rules.repo.project import Project

_MAX_CASES = 48
_SET_UP = regex(r"\.(setUp|setUpClass|setup_class|setup_method)$")


class FileLaunches(Struct, frozen=True):
    node: Node
    """A TEST node for each test that has a cap or launches something, then a GROUP for each helper no test calls."""
    launches: list[Launch]
    """Those of its tests."""
    other_launches: list[Launch]
    """Those of its other functions, with their parameters unknown."""
    files: frozenset[str]

    @property
    def of_tests_and_set_up(self) -> list[Launch]:
        return self.launches + [one for one in self.other_launches if _SET_UP.search(one.node.symbol)]


def expand(node: Node, context: Context) -> None:
    if selection := selection_of(context.project, node):
        node.limit = selection.timeout


def file_launches(project: Project, path: str, env: Environment | None = None, cwd: str | None = "") -> FileLaunches:
    """What one file of tests or helpers launches. A file with no launch and no timeout is not parsed."""
    text = project.text(path, needed=False) or ""
    is_passed_on = may_launch(project, path)
    settings = tuple((name, word) for name, word in (env or {}).items() if is_passed_on or name in text)
    return project.derived(_file_launches, path, settings, cwd)


def _file_launches(
    project: Project, path: str, settings: tuple[tuple[str, Value[str]], ...], cwd: str | None
) -> FileLaunches:
    context = Context(project, cwd, stack=(path,)).within(env=dict(settings))
    context.note(path)
    root = Node(kind=Kind.SCRIPT, name=path, place=Place.at(path, 1))
    tracer = Tracer(context)
    if may_launch(project, path) or ".timeout" in (project.text(path, needed=False) or ""):
        root.children += [node for test in tests_in(project, path) for node in _test_nodes(test, tracer, project)]
    of_tests = len(tracer.launches)
    root.children += _uncalled(project, path, tracer)
    return FileLaunches(root, tracer.launches[:of_tests], tracer.launches[of_tests:], frozenset(context.files))


def _test_nodes(test: Test, tracer: Tracer, project: Project) -> Iterator[Node]:
    """One node for all cases, or one for each case where the parameters choose the program or the timeout."""

    def node(children: list[Node], times: Value[int] | None) -> Node:
        made = Node(kind=Kind.TEST, name=test.node_id, place=test.place, symbol=test.symbol, children=children)
        made.limit, made.times = test.timeout, times
        return made

    if test.function.name not in launching_names(project, test.module.path):
        if test.timeout:
            yield node([], test.case_count)
        return
    first = len(tracer.launches)
    names = dict.fromkeys(name for axis in test.axes for name in axis.names)
    shared = node(tracer.function(test.module, test.function, names), test.case_count)
    if names and test.case_count and test.case_count.data <= _MAX_CASES and _is_vague(shared):
        del tracer.launches[first:]
        indirect = {name for axis in test.axes if axis.indirect for name in axis.names}
        for rows in itertools.product(*(axis.rows or () for axis in test.axes)):
            given = {
                n: v for a, row in zip(test.axes, rows, strict=True) for n, v in zip(a.names, row.values, strict=True)
            }
            arguments = given | dict.fromkeys(indirect)
            yield node(tracer.function(test.module, test.function, arguments, given), Value(1, test.case_count.origins))
    elif shared.children or shared.limit:
        yield shared


def _is_vague(test: Node) -> bool:
    return any(
        node.opaque
        or node.times is None
        or (node.limit and node.limit.seconds is None)
        or any(HOLE in word.data and "filter" in word.data for word in node.argv)
        for child in test.children
        for node, _ in child.walk()
    )


def _uncalled(project: Project, path: str, tracer: Tracer) -> Iterator[Node]:
    """The launches of a harness, or of `setUp`, that no test of this file is seen to reach."""
    reached = {launch.chain[-1].node for launch in tracer.launches}
    missed = launch_calls(project, path) - reached
    module = load(project, path) if missed else None
    if module is None:
        return
    holders = {module.source.function_of(call) for call in missed}
    for function in module.source.functions:
        if function in holders and (children := tracer.function(module, function, {})):
            place, symbol = module.source.place(function), module.source.symbol(function)
            yield Node(kind=Kind.GROUP, name=symbol, place=place, symbol=symbol, children=children, times=None)
