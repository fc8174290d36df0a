"""How many there really are: of launches, of test cases, and of the entries of lists."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto

from msgspec import Struct

from rules.core.place import Place
from rules.core.prose import code, counted
from rules.core.values import HOLE, Value, merged
from rules.model.shell.record import Record
from rules.model.world.figures import Listing
from rules.model.world.tree import Kind, Node, Order
from rules.repo.project import Project
from rules.syntax.yaml_nodes import parse_yaml


class Of(Enum):
    LAUNCHES = auto()
    CASES = auto()
    TESTS = auto()
    ENTRIES = auto()
    SHARDS = auto()


class Tally(Struct, frozen=True):
    of: Of
    key: str
    """Finds it again in another commit."""
    number: int | None
    """None where it is unknown."""
    statement: str
    places: tuple[Place, ...]
    """Where it is written, then the lines that it depends on."""
    names: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    symbol: str = ""
    evidence: str | None = None


def count_below(node: Node, counts: Callable[[Node], bool]) -> int | None:
    """How often the outermost nodes of a sort run, in one run of this node and along its fullest path."""
    parts = []
    for child in node.children:
        each = 1 if counts(child) else count_below(child, counts)
        if each is None or (each and child.times is None):
            return None
        parts.append(each * (child.times.data if child.times else 0))
    return max(parts, default=0) if node.order is Order.ALTERNATIVES else sum(parts)


def lines_behind(node: Node, counts: Callable[[Node], bool]) -> tuple[Place, ...]:
    """What makes those nodes run: first what is particular to one of them, such as a list's entry."""
    ways = [_up_to_test((each, *above[:0:-1])) for each, above in node.walk() if above and counts(each)]
    lines = [[p for each in way for p in (*each.reasons, *(each.times.origins if each.times else ()))] for way in ways]
    return tuple(dict.fromkeys((*(own[0] for own in lines if own), *merged(*lines), *(way[0].place for way in ways))))


def _up_to_test(way: tuple[Node, ...]) -> tuple[Node, ...]:
    """What starts the test runner adds no case."""
    return way[: next((at + 1 for at, node in enumerate(way) if node.kind is Kind.TEST), None)]


def _entries(holder: str, size: int | None) -> str:
    return f"{holder} has {counted(size or 0, 'entry', 'entries')}"


def lists_in(seen: Iterable[object]) -> list[Tally]:
    """The lists that a play has met."""
    return list(dict.fromkeys(tally for item in seen for tally in _lists_of(item)))


def _lists_of(item: object) -> Iterator[Tally]:
    if isinstance(item, Listing):
        holder = code(item.name) if item.name else f"the list at {code(item.place)}"
        places, key = merged([item.place], item.origins), f"{item.symbol} {item.name}"
        yield Tally(Of.ENTRIES, key, item.size, _entries(holder, item.size), places, (item.name,), item.items)
    elif isinstance(item, Record):
        for array in {(each.symbol, each.name): each for each in item.assignments}.values():  # as it last was
            if array.items or (array.items is None and HOLE in array.value.data and array.name.isupper()):
                yield _listed(code(array.name), (array.name,), array.items, array.place, array.symbol)
        for loop in item.loops:
            holder = f"the list that {code(loop.place)} loops over"
            yield _listed(holder, loop.sources, loop.items, loop.place, f"loop {loop.symbol}")


def _listed(
    holder: str, names: tuple[str, ...], items: Sequence[Value[str]] | None, place: Place, symbol: str
) -> Tally:
    size = None if items is None or any(item.data == HOLE for item in items) else len(items)
    places = merged([place], *(item.origins[:1] for item in items or ()))
    spelled = tuple(item.data for item in items or ())
    return Tally(Of.ENTRIES, " ".join((symbol, *names)), size, _entries(holder, size), places, names, spelled, symbol)


def lists_in_data(project: Project, path: str) -> Iterator[Tally]:
    """For a file that only a program which is not followed reads."""
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    lists: dict[str, list[Place]] = {}
    if suffix in (".txt", ".list"):
        lines = enumerate(project.lines(path, needed=False), 1)
        lists[stem] = [Place.at(path, number) for number, line in lines if line.partition("#")[0].strip()]
    elif suffix in (".json", ".yml", ".yaml") and (document := project.parsed(path, parse_yaml, needed=False)):
        nodes = {**document.fields, stem: document}
        lists = {name: [item.place for item in node.items] for name, node in nodes.items()}
    for name, places in lists.items():
        if places:
            yield Tally(Of.ENTRIES, name, len(places), _entries(code(path), len(places)), tuple(places), (name,))
