"""The most GPU memory that a test's own tensors take, over all of its cases."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from math import prod

from msgspec import Struct

from rules.core.place import Place
from rules.legacy.devices.liveness import OutOfFuelError, Run, Term
from rules.legacy.python.data import Opaque
from rules.legacy.python.values import Known
from rules.legacy.suites.model import Axis, Row, Test
from rules.repo.project import Project

_FUEL = 60_000
_ALL_CASES_UP_TO = 48
_MAX_ROWS = 200
_MAX_TERMS = 8


class Footprint(Struct, frozen=True):
    """A lower bound: what kernels allocate inside, and what autograd keeps, is not seen."""

    bytes: int
    case: Mapping[str, str]
    """The worst case's parameters."""
    rows: tuple[Place, ...]
    """Where they are written."""
    terms: tuple[Term, ...]
    """Largest first."""
    complete: bool
    """False where some call or shape was not understood."""
    may_skip: bool
    """The case has a skip condition on its sizes whose outcome is unknown."""

    def parameters(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.case.items())

    def summary(self) -> str:
        return f"{size_of(self.bytes)} at {self.parameters()}" if self.case else size_of(self.bytes)

    def lines(self) -> list[str]:
        shown = [term for term in self.terms[:_MAX_TERMS] if term.tensor.bytes * 200 >= self.bytes]
        rows = [
            (
                f"{term.name}:",
                " × ".join([*map(str, term.tensor.shape), f"{term.tensor.dtype.size} B"]),
                term.tensor.bytes,
            )
            for term in shown
        ]
        if (rest := self.bytes - sum(term.tensor.bytes for term in shown)) * 200 >= self.bytes:
            rows.append(("others:", "", rest))
        rows.append(("alive at once:", "", self.bytes))
        names, sums = (max(len(str(row[column])) for row in rows) for column in (0, 1))
        return [f"{name:{names}} {factors:>{sums}} = {size_of(size):>8}" for name, factors, size in rows]


def size_of(count: float) -> str:
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6)) if count >= pair[1]), ("kB", 1e3))
    return f"{count / scale:.1f} {unit}"


def footprint_of(project: Project, test: Test) -> Footprint | None:
    """None where no tensor of a known shape is put on a GPU."""
    return project.derived(_footprint, test)


def _footprint(project: Project, test: Test) -> Footprint | None:
    search = _Search(test)
    with suppress(OutOfFuelError, RecursionError):
        search.explore()
    run, rows = search.worst
    if not run.peak:
        return None
    case = {name: _shown(value) for name, value in search.values(rows).items() if value}
    terms = tuple(sorted(run.terms, key=lambda term: -term.tensor.bytes))
    return Footprint(run.peak, case, tuple(row.place for row in rows), terms, run.complete, run.may_skip)


class _Search:
    """Tries every case where there are few; otherwise starts from the largest values and varies one axis at a time."""

    def __init__(self, test: Test) -> None:
        self._test = test
        self._axes = sorted((axis for axis in test.axes if axis.rows and not axis.indirect), key=lambda a: a.place)
        self._fuel = _FUEL
        self._tried: set[tuple[int, ...]] = set()
        self.worst: tuple[Run, Sequence[Row]] = (Run(0), [_runnable(axis)[0] for axis in self._axes if _runnable(axis)])

    def values(self, rows: Sequence[Row]) -> dict[str, Known | None]:
        pairs = zip(self._axes, rows, strict=True)
        return {name: value for axis, row in pairs for name, value in zip(axis.names, row.values, strict=True)}

    def explore(self) -> None:
        choices = [_runnable(axis) for axis in self._axes]
        if prod(map(len, choices)) <= _ALL_CASES_UP_TO:
            for rows in product(*choices):
                self._try(rows)
            return
        for index, rows_of_axis in [*enumerate(choices)] * 2:
            for row in rows_of_axis:
                best = self.worst[1]
                self._try([*best[:index], row, *best[index + 1 :]])

    def _try(self, rows: Sequence[Row]) -> None:
        if (key := tuple(map(id, rows))) in self._tried:
            return
        self._tried.add(key)
        run = Run(self._fuel)
        run.test(self._test.module, self._test.function, self.values(rows))
        self._fuel = run.fuel
        if run.peak > self.worst[0].peak:
            self.worst = (run, rows)


def _runnable(axis: Axis) -> list[Row]:
    """Largest first."""
    rows = [row for row in axis.rows or () if not any(mark.name == "skip" for mark in row.marks)]
    return sorted(rows, key=lambda row: -_weight([value.data for value in row.values if value]))[:_MAX_ROWS]


def _weight(values: Sequence[object]) -> int:
    flat = [item for value in values[:32] for item in (value[:32] if isinstance(value, tuple | list) else (value,))]
    return prod(item for item in flat if isinstance(item, int) and item > 0)


def _shown(value: Known) -> str:
    if isinstance(value.data, Opaque):
        return value.data.text[:40]
    if isinstance(value.data, tuple | list):
        return f"({', '.join(str(item) if isinstance(item, int | float) else '…' for item in value.data[:8])})"
    return str(value.data)[:40] if isinstance(value.data, int | float | str | None) else "…"
