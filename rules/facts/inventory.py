"""One file by itself, as the model sees it: the times that it sets, its lists and its tests."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from math import prod

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.marks import Gap, gaps_in
from rules.core.place import Place
from rules.core.prose import code, duration
from rules.core.regex import regex
from rules.core.values import Value, merged
from rules.facts.cases import Collected, case_tally, collected_by, function_tally
from rules.facts.plays import Played
from rules.facts.tallies import Tally, lists_in
from rules.facts.time_sites import (
    Written,
    expiries,
    leads_to_product,
    polling_loops,
    python_times,
    section_of,
    written_times,
)
from rules.facts.timed_runs import TimedRun
from rules.model.machine import new_context
from rules.model.python.objects import Instance
from rules.model.python.values import Val, leaves
from rules.model.runners.pytest.probing import Probe
from rules.model.shell.files import is_shell_script
from rules.model.shell.record import Record
from rules.model.shell.surveying import survey_script
from rules.model.world.context import FUEL
from rules.model.world.durations import seconds_of
from rules.model.world.figures import Factor
from rules.model.world.texts import Status, Text
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.python.source import Source

WAIT_LOOP = "wait loop"
_TAKES_TIME = regex(r"\s*(for|while|until)\b|[^#]*\btimeout ")
_PYTHON_STEPS_OF_FILE = 250_000
_PYTHON_STEPS_OF_SCRIPT = 60_000
_MAX_TIMES = 300


class Time(Struct, frozen=True):
    place: Place
    name: str
    symbol: str
    amount: Value[float] | None
    """None where it is unknown, or one of several."""
    unit: float | None
    """In seconds; None where neither the name nor the use tells."""
    start: int = 0
    """The first line of its statement, where that sets nothing else."""
    what: str = ""
    """How a sentence starts that ends in the amount, where the name alone would not do."""
    choices: tuple[float, ...] = ()
    """In seconds, where it is one of several."""
    gaps: tuple[Gap, ...] = ()
    reported_at: tuple[Place, ...] = ()
    """The code that runs when it is up."""

    @property
    def seconds(self) -> float | None:
        return self.amount.data * (self.unit or 1) if self.amount else None


class Inventory(Struct):
    times: list[Time] = field(default_factory=list)
    lists: list[Tally] = field(default_factory=list)
    factors: list[Factor] = field(default_factory=list)
    tests: list[Collected] = field(default_factory=list)
    extents: dict[str, Place] = field(default_factory=dict)
    """All the lines of each function, with its decorators."""
    run: TimedRun | None = None
    """For a shell script."""


def inventory_of(project: Project, path: str) -> Inventory:
    return project.derived(_inventory_of, path)


def _inventory_of(project: Project, path: str) -> Inventory:
    if not path.endswith(".py"):
        return _of_text(project, path)
    source = project.parsed(path, Source, needed=False)
    return _of_python(project, source) if source else Inventory()


def places_of_times(project: Project, path: str) -> list[Place]:
    """Where the inventory may have a time, at a fraction of its cost."""
    if not path.endswith(".py"):
        lines = project.lines(path, needed=False)
        commands = (Place.at(path, number) for number, line in enumerate(lines, 1) if _TAKES_TIME.match(line[:400]))
        return [*(each.place for each in written_times(path, lines)), *commands]
    source = project.parsed(path, Source, needed=False)
    if source is None:
        return []
    times = (_unknown_time(source, *site) for site in python_times(source))
    loops = (Place.at(path, loop.lineno) for loop in polling_loops(source))
    return [*(Place(path, time.start, time.place.end_line) for time in times), *loops]


def python_times_seem_worked_out(project: Project, path: str) -> bool:
    """Spares a look at a file in which no product of a variable leads to a time."""
    source = project.parsed(path, Source, needed=False)
    return source is not None and leads_to_product(source, [node for _, node, _ in python_times(source)])


def _of_python(project: Project, source: Source) -> Inventory:
    context = new_context(project, wanted=frozenset(), timed=True)
    context.play.python_steps = _PYTHON_STEPS_OF_FILE
    probe = Probe(context, [Text(source.path)])
    sites = list({node.lineno: (name, node, unit) for name, node, unit in [*python_times(source)][::-1]}.values())
    times = {node: _unknown_time(source, name, node, unit) for name, node, unit in sites[::-1][:_MAX_TIMES]}
    found = Inventory(extents={source.symbol(each): source.extent(each) for each in source.functions})

    def take_value(node: ast.expr, value: Val, launched: list[Node]) -> None:
        times[node] = _with_value(times[node], value)

    def take_wait(loop: ast.stmt, value: Val, launched: list[Node]) -> None:
        sleeps = [pair for top in launched for pair in top.walk() if pair[0].pause]
        found.times += _waited(source.place(loop), source.symbol(loop), sleeps)

    def look() -> None:
        found.tests = collected_by(probe)
        for node in times:
            probe.look_at(source, node, partial(take_value, node))
        for loop in polling_loops(source):
            probe.look_at(source, loop, partial(take_wait, loop))

    probe.collect([source.path], look)
    found.times += _with_reports(source, list(times.values()))
    found.lists, found.factors = lists_in(context.play.seen), context.play.all_seen(Factor)
    return found


def _unknown_time(source: Source, name: str, node: ast.expr, unit: float | None) -> Time:
    statement = source.statement_of(node)
    start = statement.lineno if getattr(statement, "value", None) is node else node.lineno
    return Time(source.place(node), name, source.symbol(node), None, unit, start)


def _with_value(time: Time, value: Val) -> Time:
    amounts, unit = [], time.unit
    for leaf in leaves(value):
        if type(leaf.data) is Instance and leaf.data.cls.is_named("datetime.timedelta"):
            leaf, unit = leaf.data.content.get("_total", leaf), 1.0
        number = float(leaf.data[:12]) if type(leaf.data) is str and leaf.data.isdecimal() else leaf.data
        amounts.append(Value(float(number), leaf.origins) if type(number) in (int, float) and number < 1e15 else None)
    choices = tuple(each.data * (unit or 1) for each in amounts if each)
    amount = amounts[0] if len(amounts) == 1 else None
    return replace(time, amount=amount, unit=unit, choices=choices, gaps=() if amount else gaps_in(value.marks)[:1])


def _with_reports(source: Source, times: list[Time]) -> list[Time]:
    reports: dict[Place, tuple[Place, ...]] = {}
    for waits, reporting in expiries(source):
        inside = [time for time in times if time.name == "timeout" and any(map(time.place.overlaps, waits))]
        reports |= {inside[0].place: tuple(reporting)} if len(inside) == 1 else {}
    return [replace(time, reported_at=reports.get(time.place, ())) for time in times]


def _waited(place: Place, symbol: str, sleeps: list[tuple[Node, tuple[Node, ...]]]) -> Iterator[Time]:
    """The whole wait of a loop, from its pauses and what stands above each."""
    pauses = {(node.place, node.pause.data): node.pause for node, _ in sleeps if node.pause}
    rounds = [[each.times for each in above] for _, above in sleeps]
    if len(pauses) == 1 and not any(None in each for each in rounds):
        (pause,), tries = pauses.values(), sum(prod(one.data for one in each if one) for each in rounds)
        origins = merged(pause.origins, *(node.reasons for node, _ in sleeps[:1]))
        what = f"the loop makes {tries} tries of {duration(pause.data)}, which is"
        yield Time(
            Place.at(place.path, place.line), WAIT_LOOP, symbol, Value(tries * pause.data, origins), 1.0, 0, what
        )


def _of_text(project: Project, path: str) -> Inventory:
    lines, found, record = project.lines(path, needed=False), Inventory(), Record()
    if is_shell_script(project, path):
        context = new_context(project, wanted=frozenset(), timed=True)
        context.play.python_steps = _PYTHON_STEPS_OF_SCRIPT
        root, rest, record = survey_script(path, context)
        context.play.seen.append(record)
        found.run = TimedRun(None, Played(root, Status(), context.play, FUEL - context.play.fuel, {}))
        found.lists, found.factors = lists_in(context.play.seen), context.play.all_seen(Factor)
        found.times += _shell_waits(path, record, [root, *rest])
    namesakes = Counter[tuple[str, str]]()
    for written in list(written_times(path, lines))[:_MAX_TIMES]:
        section = section_of(lines, written.place.line) if path.endswith((".yml", ".yaml")) else ""
        is_remarked = "#" in "".join(lines[max(written.place.line - 2, 0) : written.place.line])
        number = namesakes[section, written.name] + 1
        namesakes[section, written.name] += is_remarked
        found.times.append(_from_text(written, f"{section}#{number}" if number > 1 else section, record))
    return found


def _from_text(written: Written, symbol: str, record: Record) -> Time:
    time = Time(written.place, written.name, symbol, None, written.unit)
    if written.amount is not None:
        return replace(time, amount=Value(written.amount, (written.place,)))
    values = [each.value for each in record.assignments if each.place.line == time.place.line]
    seconds = seconds_of(values[0].data) if len({value.data for value in values}) == 1 else None
    if seconds is None:
        return replace(time, gaps=(Gap(time.place, f"the value of {code(time.name)} cannot be worked out"),))
    return replace(time, amount=Value(seconds, values[0].origins), unit=1.0 if values[0].data[-1] > "9" else time.unit)


def _shell_waits(path: str, record: Record, roots: list[Node]) -> Iterator[Time]:
    above = {node: way for root in roots for node, way in root.walk() if node.pause}
    loops = {loop.place: loop for loop in reversed(record.loops) if loop.place.path == path}
    waits = (loop for _, loop in sorted(loops.items()) if any(node in above for node in loop.nodes))
    for number, loop in enumerate(waits, 1):
        own = [node for node in loop.nodes if node in above]
        ways = [(node, tuple(each for each in above[node] if each.place.line >= loop.place.line)) for node in own]
        yield from _waited(loop.place, f"#{number}" if number > 1 else "", ways)


def limits_applied(runs: Iterable[TimedRun], path: str) -> list[Time]:
    """The limits that commands and calls in the file get in these runs. A lane knows more than the file alone."""
    found: dict[Place, list[Node]] = {}
    for run in runs:
        nodes = [node for node, _ in run.played.root.walk() if node.limit and node.limit.name == "timeout"]
        here = [node for node in nodes if node.kind in (Kind.COMMAND, Kind.GROUP) and node.place.path == path]
        known = set(found) if run.lane is None else set()
        for node in (node for node in here if node.limit and node.limit.place not in known):
            found.setdefault(node.limit.place if node.limit else node.place, []).append(node)
    return [_applied(place, nodes) for place, nodes in found.items() if place.path == path]


def _applied(place: Place, nodes: list[Node]) -> Time:
    values = [node.limit.seconds if node.limit else None for node in nodes]
    is_one = len({value and value.data for value in values}) == 1
    return Time(place, "timeout", nodes[0].symbol, values[0] if is_one else None, 1.0)


def cases_in(project: Project, path: str, at: Place | None) -> list[Tally]:
    """Those of the test that stands at the place, and those of the whole file."""
    found = inventory_of(project, path)
    here = [test for test in found.tests if at and found.extents.get(test.symbol, test.place).overlaps(at)]
    own = [case_tally([test], code(test.symbol), test.symbol, test.place) for test in here if test.columns]
    if not found.tests:
        return []
    whole = case_tally(found.tests, code(path), "selected", Place.at(path, 1)), function_tally(found.tests, code(path))
    return [*own, *whole, *(column for test in here or found.tests for column in test.columns)]


def symbol_at(project: Project, place: Place) -> str:
    """The Python function that holds the line."""
    source = project.parsed(place.path, Source, needed=False) if place.path.endswith(".py") else None
    holders = (
        [source.symbol(each) for each in source.functions if source.extent(each).overlaps(place)] if source else []
    )
    return holders[-1] if holders else ""
