import pytest
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.values import Value
from rules.model.world.budget import worst_case
from rules.model.world.tree import Kind, Limit, Node, Order

HERE = Place.at("run.sh", 1)
WORK = Node(kind=Kind.COMMAND, name="work", place=HERE)


def limit(seconds, **more):
    return Limit(None if seconds is None else Value(seconds), HERE, "timeout", **more)


def group(*children, **more):
    return Node(kind=Kind.GROUP, name="group", place=HERE, children=list(children), **more)


def capped(seconds, *children, **more):
    return group(*(children or [WORK]), limit=limit(seconds), **more)


@pytest.mark.parametrize(
    ("node", "total"),
    [
        (group(capped(10), capped(20)), 30),
        (group(capped(10), capped(20), order=Order.PARALLEL), 20),
        (group(capped(10), capped(20), order=Order.ALTERNATIVES), 20),
        (group(capped(10, times=Value(3)), times=Value(2)), 60),
        (capped(25, capped(10), capped(20)), 25),
        (capped(100, capped(10), capped(20)), 30),
        (capped(100, capped(10), WORK), 100),
        (capped(100, capped(None)), 100),
        (capped(10, queue_limit=limit(5)), 15),
        (capped(10, detached=True), 0),
        (replace(WORK, pause=Value(7)), 7),
        (replace(WORK, limit=limit(60, per_test=True)), 0),
        (capped(60, replace(WORK, name="nvidia-smi")), 0),
    ],
)
def test_worst_case(node, total):
    budget = worst_case(group(node))
    assert (budget.seconds, tuple(gap.place for gap in budget.unknown)) == (total, ())


@pytest.mark.parametrize("part", [capped(None), capped(10, times=None)])
def test_an_unknown_cap_or_count_adds_nothing_and_is_named(part):
    budget = worst_case(group(capped(5), part))
    assert (budget.seconds, [gap.place for gap in budget.unknown]) == (5, [HERE])


def test_a_term_remembers_why_it_runs():
    entry, loop = Place.at("list.json", 3), Place.at("run.sh", 9)
    budget = worst_case(group(group(capped(5, reasons=(entry,)), times=Value(2, (loop,))), WORK))
    assert [(term.count, term.reasons) for term in budget.terms] == [(2, (entry, loop))]
    assert budget.uncapped == (WORK,)
