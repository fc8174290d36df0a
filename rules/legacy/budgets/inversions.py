"""Pairs each limit with the tightest one over it."""

import ast
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.values import Value, merged
from rules.facts.limits import identity_of, only_fetches, written_at
from rules.legacy.budgets.forest import Forest, Spot
from rules.legacy.programs.python_script import script_of
from rules.legacy.python.module import Module, argument, last_name, load
from rules.legacy.python.values import Frame, number
from rules.model.world.context import Context
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project

_GROUP_MAKERS = ("init_process_group", "new_group", "init_distributed", "InitProcessGroupKwargs")
_TIMEDELTA_UNITS = {"days": 86400, "seconds": 1, "milliseconds": 0.001, "minutes": 60, "hours": 3600}


class Nesting(Struct, frozen=True, eq=False):
    spot: Spot
    inner: Limit
    holder: Node
    outer: Limit

    @property
    def ratio(self) -> float | None:
        return self.inner.seconds.data / self.outer.seconds.data if self.inner.seconds and self.outer.seconds else None

    @property
    def is_inverted(self) -> bool:
        """Writing out the platform's default is no mistake, and nor is giving a download the job's own limit.

        A runner's limit for each test names the test that hung as well as an equal one inside would.
        """
        if self.ratio == 1:
            return not (self.outer.platform_default or self.outer.per_test or only_fetches(self.spot.node))
        return self.ratio is not None and self.ratio > 1

    @property
    def names(self) -> tuple[str, str]:
        symbol, subject = identity_of(self.spot.node, self.inner)
        return symbol, f"{subject} under {' '.join(identity_of(self.holder, self.outer)).strip()}"


def nestings_in(forest: Forest) -> list[Nesting]:
    found = []
    for spot in _limited_spots(forest):
        inner = spot.node.limit
        over = [(node, node.limit) for node in spot.waiting if node.limit and _binds(node, node.limit)]
        if inner is None or inner.platform_default or not over:
            continue
        known = [(limit.seconds.data, index) for index, (_, limit) in enumerate(over) if limit.seconds]
        tightest = Nesting(spot, inner, *over[min(known)[1] if known else -1])
        found.append(tightest)
        if not tightest.is_inverted:
            found += [Nesting(spot, inner, node, limit) for node, limit in over if limit.seconds is None]
    return [nesting for nesting in found if not _is_restated(nesting)]


def _binds(node: Node, limit: Limit) -> bool:
    """A runner's limit for each test gives way to a test's own, so it counts only once it is on the test."""
    if limit.seconds is None:
        return not limit.platform_default
    return limit.seconds.data > 0 and (node.kind is Kind.TEST or not limit.per_test)


def _is_restated(nesting: Nesting) -> bool:
    """A blanket limit is judged where it is set, not at each test or nested run. `srun` may repeat its job's."""
    node = nesting.spot.node
    inherited = any(above.limit is nesting.inner for above in nesting.spot.above)
    same_line = written_at(nesting.inner) == written_at(nesting.outer)
    return inherited or (same_line and (nesting.inner.per_test or node.name == "srun"))


def _limited_spots(forest: Forest) -> Iterator[Spot]:
    for spot in forest.spots:
        if spot.node.limit:
            yield spot
        if spot.node.name == "python" and any(node.limit and not node.limit.platform_default for node in spot.waiting):
            for group in _process_groups(forest.project, spot.node):
                yield Spot(group, (*spot.above, spot.node), spot.lane)


def _process_groups(project: Project, python: Node) -> Iterator[Node]:
    """The collective timeouts that a script sets itself."""
    path = script_of(python.argv, Context(project, python.cwd))
    text = project.text(path, needed=False) or "" if path else ""
    if not path or "timedelta" not in text or not any(maker in text for maker in _GROUP_MAKERS):
        return
    module = load(project, path, needed=False)
    for call in module.source.nodes(ast.Call) if module else ():
        if module and last_name(call) in _GROUP_MAKERS and (given := argument(call, None, "timeout")):
            place, name = module.source.place(given), last_name(call)
            limit = Limit(_timedelta_seconds(module, given, Frame(env=python.env)), place, "timeout")
            yield Node(kind=Kind.GROUP, name=name, place=place, symbol=module.source.symbol(call), limit=limit)


def _timedelta_seconds(module: Module, node: ast.expr, frame: Frame) -> Value[float] | None:
    if isinstance(node, ast.Name) and len(bindings := module.scopes.reaching(node)) == 1 and bindings[0].value:
        node = bindings[0].value
    if not isinstance(node, ast.Call) or last_name(node) != "timedelta":
        return None
    given = [*zip(("days", "seconds"), node.args, strict=False), *((each.arg, each.value) for each in node.keywords)]
    seconds = 0.0
    origins: list[Place] = []
    for unit, amount in given:
        if unit not in _TIMEDELTA_UNITS or (value := number(module, amount, frame)) is None:
            return None
        seconds += value.data * _TIMEDELTA_UNITS[unit]
        origins += value.origins
    return Value(seconds, merged(origins)) if seconds > 0 else None
