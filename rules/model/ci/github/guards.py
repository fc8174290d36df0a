"""Finds the steps whose conditions exclude each other, so that their times are not added up."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules.core.values import HOLE
from rules.model.ci.data import as_text
from rules.model.ci.github.expressions import Contexts
from rules.model.ci.github.syntax import Expression
from rules.model.world.tree import Kind, Node, Order

_MAX_BRANCHES = 200


class Demand(NamedTuple):
    """A condition needs `subject` to be, or not to be, one of `values`."""

    subject: Expression
    values: frozenset[str]
    wanted: bool


Guard = frozenset[Demand]
_TRUE = frozenset(["true"])


def guard_of(condition: Expression, contexts: Contexts) -> Guard:
    return frozenset(_demands(condition, contexts, wanted=True))


def _demands(condition: Expression, contexts: Contexts, *, wanted: bool) -> Iterator[Demand]:
    operator, operands = condition.operator, condition.operands
    if operator == "!":
        yield from _demands(operands[0], contexts, wanted=not wanted)
    elif operator == ("&&" if wanted else "||"):
        for operand in operands:
            yield from _demands(operand, contexts, wanted=wanted)
    elif contexts.holds(condition) is not None or condition.value in ("always", "success"):
        return
    elif operator == "||" and (either := _one_of(operands, contexts)):
        yield either
    elif (operator in ("==", "!=") or condition.value in ("contains", "startswith")) and len(operands) == 2:
        subject, other = sorted(operands, key=lambda operand: operand.operator == "literal")
        value, wanted = as_text(contexts.evaluate(other)).lower(), wanted != (operator == "!=")
        if HOLE in value:
            yield Demand(Expression("==", operands), _TRUE, wanted)
        else:
            yield (
                Demand(subject, _TRUE, not wanted)
                if value in ("false", "")
                else Demand(subject, frozenset([value]), wanted)
            )
    elif condition.value != "cancelled":
        yield Demand(condition, _TRUE, wanted)


def _one_of(operands: Sequence[Expression], contexts: Contexts) -> Demand | None:
    sides = [list(_demands(operand, contexts, wanted=True)) for operand in operands]
    match sides:
        case [[left], [right]] if left.subject == right.subject and left.wanted and right.wanted:
            return Demand(left.subject, left.values | right.values, wanted=True)
    return None


def _excludes(one: Guard, other: Guard) -> bool:
    return any(_contradicts(a, b) or _contradicts(b, a) for a in one for b in other if a.subject == b.subject)


def _contradicts(one: Demand, other: Demand) -> bool:
    return one.wanted and (one.values.isdisjoint(other.values) if other.wanted else one.values <= other.values)


def in_branches(steps: Sequence[tuple[Guard, Node]]) -> list[Node]:
    """The steps in order, except that those which exclude each other become alternatives where the first stood."""
    guards = list(dict.fromkeys(guard for guard, _ in steps if guard))[:_MAX_BRANCHES]
    choices: list[list[Guard]] = []
    for guard in guards:
        fitting = next((choice for choice in choices if all(_excludes(guard, rival) for rival in choice)), None)
        if fitting is None:
            choices.append([guard])
        else:
            fitting.append(guard)
    rivals = {guard: choice for choice in choices if len(choice) > 1 for guard in choice}
    nodes = []
    branches: dict[Guard, Node] = {}
    for guard, step in steps:
        if guard not in rivals:
            nodes.append(step)
            continue
        if guard not in branches:
            branches |= {rival: _group(step, Order.SEQUENCE, []) for rival in rivals[guard]}
            nodes.append(_group(step, Order.ALTERNATIVES, [branches[rival] for rival in rivals[guard]]))
        branches[guard].children.append(step)
    return nodes


def _group(first: Node, order: Order, children: list[Node]) -> Node:
    return Node(kind=Kind.GROUP, name="if", place=first.place, symbol=first.symbol, order=order, children=children)
