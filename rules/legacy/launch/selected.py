"""The tests below a pytest command. A lane's tree leaves them out, since reading a whole suite is costly."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from rules.core.values import Value, merged
from rules.legacy.programs.pytest_run import file_launches
from rules.legacy.python.launch_calls import helpers_of
from rules.legacy.python.module import argument
from rules.legacy.python.values import number
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.gates import gates_of
from rules.legacy.suites.model import Test
from rules.legacy.suites.runners import selection_of
from rules.legacy.suites.selection import Selection
from rules.model.world.tree import Environment, Kind, Limit, Node, Order
from rules.repo.project import Project


def tests_of_file(project: Project, path: str) -> Node:
    """The file's tests that have a cap or launch something, as a bare `pytest FILE` would run them."""
    tree = file_launches(project, path).node
    tests = {test.node_id: test for test in tests_in(project, path)} if tree.children else {}
    limited = (replace(node, limit=_limit(tests[node.name])) if node.name in tests else node for node in tree.children)
    return replace(tree, children=list(limited))


def selected_tests(project: Project, runner: Node, paths: Iterable[str]) -> list[Node]:
    """Those tests of these files that the command surely selects, and that have a cap or launch something."""
    selection = selection_of(project, runner)
    if selection is None:
        return []
    chosen = (path for path in dict.fromkeys(paths) if selection.of_file(path).selected)
    nodes = [node for path in chosen for node in _selected_in(project, runner, selection, path)]
    if nodes and selection.workers and selection.workers.data not in ("0", "1"):
        once = [replace(node, times=Value(1)) for node in nodes]  # a test's cases run side by side too
        return [Node(kind=Kind.GROUP, name="workers", place=runner.place, order=Order.PARALLEL, children=once)]
    return nodes


def _selected_in(project: Project, runner: Node, selection: Selection, path: str) -> Iterator[Node]:
    nodes = file_launches(project, path, _read_by(project, path, runner.env), runner.cwd).node.children
    tests = {test.node_id: test for test in tests_in(project, path)} if nodes else {}
    for node in nodes:
        if (test := tests.get(node.name)) is None or not selection.of_test(test).selected or _is_skipped(test, runner):
            continue
        count = selection.count_of(test)
        # A test may come as one node for each case, of which it is not known here which are selected.
        times = node.times if count and test.case_count and count.data == test.case_count.data else None
        if node.times and test.case_count and node.times.data == test.case_count.data and count:
            times = Value(count.data, test.case_count.origins)
        if times and (reruns := _reruns(test, runner)):
            times = Value(times.data * (reruns.data + 1), merged(times.origins, reruns.origins))
        yield replace(node, times=times, limit=_limit(test) or selection.timeout)


def _reruns(test: Test, runner: Node) -> Value[int] | None:
    """How often pytest-rerunfailures tries a failed case again. The mark overrides the flag."""
    mark = next((mark for mark in test.marks if mark.name == "flaky"), None)
    if mark and mark.call and (given := argument(mark.call, 0, "reruns")):
        reruns = number(mark.module, given, mark.frame)
        return Value(int(reruns.data), merged(reruns.origins, [mark.place])) if reruns else None
    flag = re.search(r" --reruns[= ](\d{1,3})(?: |$)", " ".join(word.data for word in runner.argv))
    return Value(int(flag[1]), (runner.place,)) if flag else None


def _read_by(project: Project, path: str, env: Environment) -> Environment:
    """Lanes that differ only in variables which the file never reads can then share its tree."""
    texts = project.derived(_texts_behind, path)
    return {name: word for name, word in env.items() if any(name in text for text in texts)}


def _texts_behind(project: Project, path: str) -> list[str]:
    """The file, and the helpers and scripts that its launches go through."""
    bare = file_launches(project, path)
    others = [*bare.files, *helpers_of(project, path)] if bare.launches else []
    return [project.text(other, needed=False) or "" for other in {path, *others}]


def _is_skipped(test: Test, runner: Node) -> bool:
    return any(mark.name == "skip" for mark in test.marks) or any(gate.shuts_out(runner.env) for gate in gates_of(test))


def _limit(test: Test) -> Limit | None:
    """A mark on the module or on a class is a blanket limit."""
    if test.timeout is None:
        return None
    is_own = test.timeout.place.overlaps(test.module.source.extent(test.function))
    return replace(test.timeout, per_test=not is_own)
