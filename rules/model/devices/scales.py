"""A device that notes when the most memory is alive, and the search for the case of a test that needs the most."""

import ast
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

from msgspec import Struct

from rules.core.marks import Gap, Mark, gaps_in
from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.devices import table
from rules.model.devices.arrays import Array
from rules.model.devices.device import Device
from rules.model.devices.table import Trait
from rules.model.python.containers import Items, Table
from rules.model.python.objects import Instance
from rules.model.python.operations import Operation
from rules.model.python.paths import How
from rules.model.python.record import Result
from rules.model.python.values import Unknown, Val, is_vague, resolved
from rules.model.python.walker import Walker
from rules.model.runners.pytest.suite import Item, Suite

_ALL_CASES_UP_TO = 48
_MAX_ROWS = 200
_MAX_ITEMS = 64
_STEPS_OF_TEST = 100_000
_OF_THE_CASE = frozenset([Mark()])
_ASKS_FOR_MEMORY = ("mem_get_info", "memGetInfo", "get_device_properties")


class Peak(Struct):
    bytes: int = 0
    terms: tuple[tuple[str, Array], ...] = ()
    """Each with the variable that holds it, if one does."""
    last: ast.AST | None = None
    """What makes the last of them."""
    gaps: tuple[Gap, ...] = ()
    """Why it may be far more."""
    is_complete: bool = True
    asks_for_memory: bool = False
    may_skip: bool = False
    """A condition on its sizes or on the free memory, whose outcome is unknown, may skip it."""
    case: tuple[tuple[str, Val], ...] = ()
    rows: tuple[Place, ...] = ()


class Scales(Device):
    is_hasty = False

    def __init__(self, it: Walker) -> None:
        super().__init__(it)
        self.peak = Peak()
        self.picks_a_card = False
        """The process works out which one to use, as each of several workers may."""
        self._weighed: set[Array] = set()

    def sees(self, operation: Operation) -> Val:
        self.peak.asks_for_memory |= operation.name.endswith(_ASKS_FOR_MEMORY)
        if operation.name != "cuda" and table.traits_of(operation) == Trait.STARTS | Trait.SELECTS:
            self.picks(operation.arguments.get(0), None)
        return super().sees(operation)

    def picks(self, device: Val, position: int | str | None) -> None:
        self.picks_a_card |= position is None and is_vague(device.data)

    def allocates(self, array: Array, operation: Operation) -> None:
        it, peak = self.it, self.peak
        if array.base or array.on_gpu is False or array in self._weighed:
            return
        frames = list(it.shown_frames())[::-1]
        # Another path may never make the array, and nor may a compiler, which is an unknown decorator.
        if not array.bytes or it.branches or any(frame.function and frame.function.wrapped for frame in frames[1:]):
            peak.is_complete = False
            if not (array.bytes or peak.gaps or any(one.on_gpu for one in self.residence.arrays(operation.operands))):
                peak.gaps = (Gap(it.place, "the size of this tensor is not known"),)
            return
        self._weighed.add(array)
        scopes = dict.fromkeys((*(frame.scope for frame in frames), frames[0].module))
        held = [pair for scope in scopes for pair in scope.content.items()]
        held += [("", value) for value in (*operation.operands, *operation.arguments.named.values())]
        it.spend(len(held) >> 3)
        live: dict[Array, str] = {}
        for name, value in held:
            for owner in self._owners(value):
                live.setdefault(owner, name)
        live[array] = ""
        if (total := sum(one.bytes for one in live)) > peak.bytes:
            peak.bytes, peak.terms, peak.last = total, tuple((name, one) for one, name in live.items()), operation.node

    def _owners(self, value: Val, depth: int = 2) -> Iterator[Array]:
        data = resolved(value).data
        if type(data) is Unknown:
            if type(array := self.residence.held.get(data)) is Array and array.owner in self._weighed:
                yield array.owner
        elif depth and type(data) in (tuple, Items, Table, Instance):
            inside: Any = data if type(data) is tuple else data.content
            inside = inside.values() if isinstance(inside, dict) else inside
            self.it.spend(min(len(inside), _MAX_ITEMS) >> 2)
            for item, _ in zip(inside, range(_MAX_ITEMS), strict=False):
                yield from self._owners(item[1] if type(data) is Table else item, depth - 1)


def heaviest_case(suite: Suite, item: Item) -> Peak:
    """Tries every case where there are few; otherwise starts from the largest values and varies one axis at a time."""
    it = suite.it
    axes = [sorted(rows[:_MAX_ROWS], key=lambda row: -_weight(it, row)) for rows in item.cases.rows]
    axes = axes if item.cases.count else []
    tried, steps, worst, best = set[Sequence[Val]](), it.steps, Peak(), tuple(rows[0] for rows in axes)

    def choices() -> Iterator[tuple[Val, ...]]:
        yield from product(*axes) if prod(map(len, axes)) <= _ALL_CASES_UP_TO else ()
        yield from ((*best[:at], row, *best[at + 1 :]) for at, rows in [*enumerate(axes)] * 2 for row in rows)

    for rows in choices():
        if steps - it.steps > _STEPS_OF_TEST:
            break
        if rows not in tried:
            tried.add(rows)
            if (peak := _weigh(suite, item, rows)) and (peak.bytes, bool(peak.gaps)) > (worst.bytes, bool(worst.gaps)):
                worst, best = peak, rows
    return worst


def _weigh(suite: Suite, item: Item, rows: Sequence[Val]) -> Peak | None:
    """None for a case that is skipped."""
    it, cases, scales = suite.it, item.cases, suite.it.onlooker
    assert isinstance(scales, Scales)
    value = cases.item([row.marked(_OF_THE_CASE) for row in rows], HOLE) if cases.count else cases.any_item()
    start = it.end(How.ON)
    it.heap.seal()
    scales.peak = peak = Peak()
    endings = suite.run_one(Item(value, item.name, item.found, cases, None)).endings
    skips = [ending for ending in endings if ending.result is Result.SKIPPED]
    peak.may_skip = any(peak.asks_for_memory or ending.marks >= _OF_THE_CASE for ending in skips)
    peak.gaps += tuple(gap for ending in endings if ending.result is Result.UNKNOWN for gap in gaps_in(ending.marks))
    peak.case = tuple((str(name.data), given) for name, given in it.attribute(value, "params").data.entries)
    peak.rows = tuple(place for row in rows for place in row.origins[:1])
    it.resume(start)
    return peak if len(skips) < len(endings) else None


def _weight(it: Walker, value: Val, depth: int = 3) -> int:
    data = value.data.content.get("values", value).data if type(value.data) is Instance else value.data
    if depth and type(data) in (tuple, Items):
        return prod(_weight(it, item, depth - 1) for item in it.items(Val(data))[:32])
    return data if type(data) is int and 0 < data < 2**48 else 1
