"""The tests that pytest collects, with their cases."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from rules.core.place import Place
from rules.core.prose import code, counted, figure
from rules.core.values import HOLE, merged
from rules.facts.tallies import Of, Tally
from rules.model.machine import new_context
from rules.model.python.values import SCALARS, Unknown, Val
from rules.model.runners.pytest.probing import Probe
from rules.model.runners.pytest.suite import Item
from rules.model.world.tree import Node
from rules.repo.project import Project

_MAX_FILES = 30
_MAX_ROWS_SHOWN = 10


class Collected(Struct, frozen=True):
    symbol: str
    place: Place
    cases: int | None
    origins: tuple[Place, ...]
    columns: tuple[Tally, ...]
    """One for each parameter. Its `items` are empty where some are unknown."""
    shape: tuple[int, ...]
    """The rows of each `parametrize`."""


def collected_by(probe: Probe) -> list[Collected]:
    return [_collected(list(items)) for _, items in groupby(probe.suite.items, key=lambda item: item.cases)]


def _collected(items: list[Item]) -> Collected:
    cases, found = items[0].cases, items[0].found
    counts = [item.count.data for item in items if item.count]
    columns = []
    for name, cells, origins in cases.columns():
        spelled = [_spelled(cell) for cell in cells]
        values = () if any(HOLE in text for text in spelled) else tuple(dict.fromkeys(spelled))
        statement, symbol = f"{code(name)} has {counted(len(cells), 'value')}", found.function.symbol
        size, places = len(cells) if cases.count else None, origins or (found.place,)
        columns.append(Tally(Of.ENTRIES, f"{symbol} {name}", size, statement, places, (name,), values, symbol))
    total = sum(counts) if len(counts) == len(items) else None
    return Collected(found.function.symbol, found.place, total, cases.origins, tuple(columns), cases.shape)


def _spelled(cell: Val) -> str:
    data = cell.data
    if type(data) is Unknown and data.name and "(" not in data.name:
        return data.name.rpartition(".")[2].lower()
    return figure(data) if type(data) in (int, float) else str(data).lower() if type(data) in SCALARS else HOLE


def selected_by(project: Project, runner: Node) -> list[Collected] | None:
    """What a `pytest` command of some play selects. None where that is unknown, or many files."""
    return project.derived(_selected_by, runner)


def _selected_by(project: Project, runner: Node) -> list[Collected] | None:
    context = new_context(project, wanted=frozenset(), timed=True, cwd=runner.cwd, env=runner.env)
    probe = Probe(context, runner.argv[1:])
    paths, found = probe.selection.files(None), list[Collected]()
    if probe.selection.is_open or probe.selection.is_shared_out or not 0 < len(paths) <= _MAX_FILES:
        return None
    is_whole = probe.collect(paths, lambda: found.extend(collected_by(probe))) and not probe.suite.trials
    return found if is_whole else None


def case_tally(tests: Sequence[Collected] | None, holder: str, key: str, place: Place) -> Tally:
    counts = [test.cases for test in tests or () if test.cases is not None]
    if tests is None or len(counts) < len(tests):
        return Tally(Of.CASES, key, None, "", (place,))
    rows = [
        f"{test.symbol}: {' × '.join(map(str, test.shape)) + ' = ' if len(test.shape) > 1 else ''}{test.cases}"
        for test in tests
    ]
    is_telling = 1 < len(rows) <= _MAX_ROWS_SHOWN or (len(rows) == 1 and "×" in rows[0])
    columns = [column.places for test in tests for column in test.columns]
    places = dict.fromkeys((*(each[0] for each in columns), *merged(*columns), *(test.place for test in tests)))
    statement = f"{holder} has {counted(sum(counts), 'case')}"
    evidence = "\n".join(rows) if is_telling else None
    return Tally(Of.CASES, key, sum(counts), statement, tuple(places) or (place,), evidence=evidence)


def function_tally(tests: Sequence[Collected], holder: str) -> Tally:
    places = tuple(test.place for test in tests)
    return Tally(Of.TESTS, "tests", len(tests), f"{holder} has {counted(len(tests), 'test')}", places)
