"""Skip conditions as formulas over facts about the machine."""

import ast
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct, field

from rules.core.logic import all_of, any_of, negated
from rules.core.place import Place
from rules.legacy.python.data import COMPARISONS
from rules.legacy.python.module import Module
from rules.legacy.python.values import Frame

HIP, CUDA = "torch.version.hip", "torch.version.cuda"
_MAX_WORLDS = 600

World = Mapping[Hashable, Any]
"""A value for some of the subjects."""


class Package(Struct, frozen=True):
    """The subject "this can be imported"."""

    name: str


class Atom(Struct, frozen=True, eq=False, kw_only=True):
    """A condition that is not taken apart any further."""

    module: Module
    node: ast.AST
    subject: Hashable
    """What it asks about. Two atoms with equal subjects ask about the same thing."""
    operator: type | None = None
    """How the subject is compared with `operand`; None asks whether it is true."""
    operand: Any = None
    left: ast.expr | None = None
    """The subject as it is written."""
    frame: Frame = field(default_factory=Frame)
    fixed: bool | None = None
    """Its truth, where that is the same on every machine."""
    uncalled: ast.expr | None = None
    """A function that it names and does not call."""

    @property
    def place(self) -> Place:
        return self.module.source.place(self.node)

    def holds_in(self, world: World) -> bool | None:
        if self.fixed is not None or self.subject not in world:
            return self.fixed
        value = world[self.subject]
        try:
            return bool(COMPARISONS[self.operator](value, self.operand) if self.operator else value)
        except TypeError:
            return None


class Junction(Struct, frozen=True, eq=False):
    operator: str
    parts: tuple["Formula", ...]


Formula = Atom | Junction


def both(*parts: Formula) -> Formula:
    return parts[0] if len(parts) == 1 else Junction("and", parts)


def either(*parts: Formula) -> Formula:
    return parts[0] if len(parts) == 1 else Junction("or", parts)


def opposite(part: Formula) -> Formula:
    return Junction("not", (part,))


ALWAYS, NEVER = both(), either()


def truth_of(formula: Formula, judge: Callable[[Atom], bool | None]) -> bool | None:
    known: dict[Formula, bool | None] = {}  # parts are shared, so a walk without it may be exponential

    def visit(part: Formula) -> bool | None:
        if part not in known:
            if isinstance(part, Atom):
                known[part] = judge(part)
            elif part.operator == "not":
                known[part] = negated(visit(part.parts[0]))
            else:
                known[part] = (all_of if part.operator == "and" else any_of)(map(visit, part.parts))
        return known[part]

    return visit(formula)


def truth_in(formula: Formula, world: World) -> bool | None:
    return truth_of(formula, lambda atom: atom.holds_in(world))


def atoms_of(formula: Formula) -> list[Atom]:
    seen: dict[Formula, None] = {}
    pending = [formula]
    while pending:
        if (part := pending.pop()) not in seen:
            seen[part] = None
            pending += part.parts[::-1] if isinstance(part, Junction) else ()
    return [part for part in seen if isinstance(part, Atom)]


def always_holds(formula: Formula, known: World | None = None) -> bool:
    """Whether it is true whatever the subjects are that `known` leaves open."""
    known = known or {}
    if (plain := truth_in(formula, known)) is not None:
        return plain
    open_atoms: dict[Hashable, list[Atom]] = {}
    for atom in atoms_of(formula):
        if atom.fixed is None and atom.subject not in known:
            open_atoms.setdefault(atom.subject, []).append(atom)
    # A subject that only one atom asks about cannot contradict itself, so it stays unknown.
    samples = {subject: _samples(atoms) for subject, atoms in open_atoms.items() if len(atoms) > 1}
    samples |= {subject: [None, "1.0"] for subject in (HIP, CUDA) if subject in open_atoms}
    if not samples or math.prod(map(len, samples.values())) > _MAX_WORLDS:
        return False
    worlds = ({**known, **dict(zip(samples, values, strict=True))} for values in itertools.product(*samples.values()))
    return all(truth_in(formula, world) for world in worlds if not (world.get(HIP) and world.get(CUDA)))


def _samples(atoms: list[Atom]) -> list[Any]:
    """A value from each stretch within which none of the atoms changes its mind."""
    operands = list(_operands(atoms))
    values: list[Any] = [None] if None in operands else []
    for operand in operands:
        if isinstance(operand, bool):
            values += [False, True]
        elif isinstance(operand, int | float):
            values += [0, operand - 1e-6, operand, operand + 1e-6]
        elif isinstance(operand, str):
            values += ["", operand, f"{operand}\0"]
        elif isinstance(operand, tuple):
            values += [(), operand, (*operand, 0)]
    return [*values, False, True] if values in ([], [None]) else values


def _operands(atoms: Iterable[Atom]) -> Iterator[Any]:
    for atom in atoms:
        if atom.operator in (ast.In, ast.NotIn):
            yield from atom.operand
        elif atom.operator:
            yield atom.operand
