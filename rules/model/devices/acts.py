"""What a program does to the device, in order. A play with a `Device` leaves it in `Play.seen`."""

import ast
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from itertools import takewhile
from typing import Any

from msgspec import Struct

from rules.core.marks import Gap, Marks
from rules.core.place import Place
from rules.model.devices.arrays import Array
from rules.model.devices.table import Trait
from rules.model.python.heap import Cell, Choice
from rules.model.python.walker import Walker, place_of

_LOOKS_BACK = 50


class Does(Enum):
    STARTS = auto()
    """Uses the runtime, and so starts it."""
    QUEUES = auto()
    WAITS = auto()
    STALLS = auto()
    """A call of a GPU library that may wait."""
    UNSEEN = auto()
    """A call of code that is unknown, or work on values that may or may not be on a device."""
    CLOCK = auto()
    """Reads a clock of the host."""
    EVENT = auto()
    """Has the device note the time."""
    CHANGES = auto()
    """Overwrites an array with a result that depends on what it held."""
    WRITES = auto()
    """May overwrite an array in another way."""
    ENTERS = auto()
    """Calls a function of the repository."""
    LAUNCHES = auto()
    """Starts another process."""
    SETS = auto()
    """Sets a `*_VISIBLE_DEVICES` of this process to something new."""
    RESTORES = auto()
    JOINS = auto()
    """Joins a process group."""


class Site(Struct, frozen=True):
    place: Place
    symbol: str
    node: ast.AST
    """The call, or else the statement."""


class Act(Struct, eq=False):
    does: Does
    name: str
    sites: tuple[Site, ...]
    """The lines that lead to it, outermost first. The last is its own."""
    number: int
    past: int
    """The acts that may come before it on its own path, as a bit for each number."""
    is_written_out: bool
    """The last site does this itself, and not by way of a library that calls back."""
    traits: Trait = Trait.NONE
    arrays: tuple[Array, ...] = ()
    operands: tuple[Any, ...] = ()
    """They are equal where two calls are given the same things."""
    names: tuple[str, ...] = ()
    """What each site calls the array that it changes, if it names that."""
    gaps: tuple[Gap, ...] = ()

    def follows(self, other: "Act") -> bool:
        return bool(self.past >> other.number & 1)


class Interval(Struct, eq=False):
    """Two readings of a clock, or two events, whose difference is taken."""

    start: Act
    stop: Act
    acts: list[Act]
    """What may come between them."""
    difference: Site
    unfinished: Act | None
    """The last work that was queued before the start, if nothing has waited since."""


class _Past(Cell):
    """The bits of `Act.past` for the current path."""

    __slots__ = ()

    def joined(self, choice: Choice, yes: int, no: int) -> int:
        return yes | no

    def widened(self, before: int, after: int, marks: Marks) -> int:
        return before | after


class Journal:
    def __init__(self, it: Walker) -> None:
        self._it = it
        self._acts: list[Act] = []
        self._measured: Counter[tuple[ast.AST, ...]] = Counter()
        self.past = _Past(None, 0)
        self.is_timing = False
        """A clock has been read."""

    def site(self) -> Site:
        frame = self._it.shown_frame
        return Site(self._it.place, frame.symbol, frame.node)

    def add(self, does: Does, name: str, **fields: Any) -> Act:
        it = self._it
        frames = (frame for frame in it.shown_frames() if isinstance(frame.node, ast.AST))
        sites = tuple(Site(place_of(frame.module, frame.node), frame.symbol, frame.node) for frame in frames)[::-1]
        act = Act(does, name, sites, len(self._acts), self.past.content, it.frame is it.shown_frame, **fields)
        if sites:
            it.spend(act.number >> 10)
            it.heap.put(self.past, act.past | 1 << act.number)
            self._acts.append(act)
            it.play.seen.append(act)
            self.is_timing |= does in (Does.CLOCK, Does.EVENT)
        return act

    def so_far(self) -> Iterator[Act]:
        self._it.spend(len(self._acts) >> 3)
        return (act for act in self._acts if self.past.content >> act.number & 1)

    def measurements_within(self) -> int:
        """How many this very call has made so far, from start to end."""
        return self._measured[tuple(frame.node for frame in self._it.shown_frames())[::-1]]

    def measure(self, starts: list[Act], stops: list[Act]) -> None:
        """Where a time may be one of several readings, the latest counts."""
        stop = max(stops, key=lambda act: act.number, default=None)
        if stop and (start := max(filter(stop.follows, starts), key=lambda act: act.number, default=None)):
            self._it.spend((stop.number - start.number) >> 2)
            acts = list(filter(stop.follows, self._acts[start.number + 1 : stop.number]))
            earlier = filter(start.follows, reversed(self._acts[max(start.number - _LOOKS_BACK, 0) : start.number]))
            last = next((act for act in earlier if act.does in (Does.QUEUES, Does.WAITS)), None)
            unfinished = last if last and last.does is Does.QUEUES else None
            shared = takewhile(lambda pair: pair[0].node is pair[1].node, zip(start.sites, stop.sites, strict=False))
            nodes = tuple(site.node for site, _ in shared)
            self._measured.update(nodes[:depth] for depth in range(1, len(nodes) + 1))
            self._it.play.seen.append(Interval(start, stop, acts, self.site(), unfinished))
