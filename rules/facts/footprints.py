"""The most GPU memory that a test's own tensors take at once, over all of its cases."""

import ast
from collections.abc import Iterable, Mapping

from msgspec import Struct

from rules.core.marks import Gap
from rules.core.place import Place
from rules.facts.suites import Test
from rules.model.devices.arrays import Array
from rules.model.devices.scales import Peak, Scales, heaviest_case
from rules.model.machine import new_context
from rules.model.python.containers import Items
from rules.model.python.values import SCALARS, Unknown, Val, is_partial
from rules.model.runners.pytest.probing import Probe
from rules.model.world.texts import Text
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import last_name

_STEPS_OF_FILE = 1_000_000
_MAX_TERMS = 8


class Term(Struct, frozen=True):
    name: str
    factors: str
    bytes: int
    place: Place


class Footprint(Struct, frozen=True):
    """A lower bound: what kernels allocate inside, and what autograd keeps, is not seen."""

    bytes: int = 0
    case: Mapping[str, str] = {}
    """The worst case's parameters."""
    rows: tuple[Place, ...] = ()
    """Where they are written."""
    terms: tuple[Term, ...] = ()
    """Largest first."""
    complete: bool = False
    """False where some call or shape was not understood."""
    gaps: tuple[Gap, ...] = ()
    may_skip: bool = False
    """The case has a skip condition on its sizes or on the free memory, whose outcome is unknown."""
    has_own_card: bool = False
    """Each process works out which card to use."""

    def parameters(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.case.items())

    def summary(self) -> str:
        return f"{size_of(self.bytes)} at {self.parameters()}" if self.case else size_of(self.bytes)

    def lines(self) -> list[str]:
        shown = [term for term in self.terms[:_MAX_TERMS] if term.bytes * 200 >= self.bytes]
        rows = [(f"{term.name}:", term.factors, term.bytes) for term in shown]
        if (rest := self.bytes - sum(term.bytes for term in shown)) * 200 >= self.bytes:
            rows.append(("others:", "", rest))
        rows.append(("alive at once:", "", self.bytes))
        names, sums = (max(len(str(row[column])) for row in rows) for column in (0, 1))
        return [f"{name:{names}} {factors:>{sums}} = {size_of(size):>8}" for name, factors, size in rows]


def size_of(count: float) -> str:
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6)) if count >= pair[1]), ("kB", 1e3))
    return f"{count / scale:.1f} {unit}"


def footprint_of(test: Test, beside: Iterable[Test] = ()) -> Footprint:
    """It has no bytes where no tensor of a known shape is put on a GPU. The tests beside it share its play."""
    names = frozenset(one.names[0] for one in (test, *beside) if one.path == test.path)
    unknown = Footprint(gaps=(Gap(test.place, "the test cannot be followed"),))
    return test.project.derived(_footprints, test.path, names).get(test.symbol, unknown)


def _footprints(project: Project, path: str, names: frozenset[str]) -> dict[str, Footprint]:
    context, found = new_context(project, healthy=True, wanted=frozenset()), dict[str, Footprint]()
    context.play.collected, context.play.lists_operations, context.play.onlooker = {path: names}.get, True, Scales
    probe = Probe(context, [Text(path)])
    probe.it.steps, scales = _STEPS_OF_FILE, probe.it.onlooker
    assert isinstance(scales, Scales)

    def weigh() -> None:
        for item in {item.name: item for item in probe.suite.items}.values():
            peak = heaviest_case(probe.suite, item)
            found[".".join(item.found.names)] = _footprint(project, peak, scales.picks_a_card)

    probe.collect([path], weigh)
    return found


def _footprint(project: Project, peak: Peak, has_own_card: bool) -> Footprint:
    terms = [_term(name or "a temporary", array) for name, array in peak.terms]
    source = project.parsed(terms[-1].place.path, Source, needed=False) if terms else None
    if source and peak.last and isinstance(made := source.statement_of(peak.last), ast.Assign):
        is_kept = peak.last in (made, made.value)
        terms[-1] = _term((is_kept and last_name(made.targets[0])) or "a temporary", peak.terms[-1][1])
    case = {
        name: _shown(value) for name, value in reversed(peak.case) if type(value.data) is not Unknown or value.data.name
    }
    largest_first = tuple(sorted(terms, key=lambda term: -term.bytes))
    return Footprint(
        peak.bytes, case, peak.rows, largest_first, peak.is_complete, peak.gaps, peak.may_skip, has_own_card
    )


def _term(name: str, array: Array) -> Term:
    assert array.made_at
    return Term(name, " × ".join([*map(str, array.shape), f"{array.dtype.size} B"]), array.bytes, array.made_at)


def _shown(value: Val) -> str:
    data = value.data
    if type(data) in (tuple, Items):
        items = (item.data for item in (data if type(data) is tuple else data.content)[:8])
        return f"({', '.join(str(item) if isinstance(item, int | float) else '…' for item in items)})"
    return str(data)[:40] if type(data) in SCALARS and not is_partial(data) else getattr(data, "name", "…")[:40]
