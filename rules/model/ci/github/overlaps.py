"""Steps that run side by side: those of a `parallel` group, and those with `background: true`."""

from msgspec import Struct

from rules.model.ci.variables import texts
from rules.model.world.tree import Kind, Node, Order
from rules.syntax.yaml_nodes import Yaml


class _Running(Struct, frozen=True):
    id: str | None
    step: Node
    beside: Node
    """Takes the steps that run meanwhile."""
    in_group: bool


class Overlaps:
    """A tree cannot hold a wait for an older step while a newer one goes on. That wait is left out of the sum."""

    def __init__(self) -> None:
        self._running: list[_Running] = []
        self._group: Yaml | None = None
        self._ended: set[str | None] = set()

    def ends_at(self, spec: Yaml) -> bool:
        """Whether the step only waits for others, or cancels them."""
        cancelled = texts(spec["cancel"])
        for each in self._running:
            each.step.detached |= each.id in cancelled
        self._ended.update(cancelled, texts(spec["wait"]))
        while self._running and ("wait-all" in spec or self._running[-1].id in self._ended):
            self._running.pop()
        return any(key in spec for key in ("wait", "wait-all", "cancel"))

    def place(self, step: Node, spec: Yaml, listed: Yaml) -> Node | None:
        """What the job's own list of steps gains. `listed` is the step itself, or its group."""
        if self._group is not listed:
            self._running = [each for each in self._running if not each.in_group]
        self._group = listed if listed is not spec else None
        outer = self._running[-1].beside if self._running else None
        if self._group is not None or spec["background"].text == "true":
            beside = _group(step, Order.SEQUENCE, [])
            self._running.append(_Running(spec["id"].text, step, beside, self._group is not None))
            step = _group(step, Order.PARALLEL, [step, beside])
        if outer is None:
            return step
        outer.children.append(step)
        return None


def _group(first: Node, order: Order, children: list[Node]) -> Node:
    return Node(kind=Kind.GROUP, name="steps", place=first.place, symbol=first.symbol, order=order, children=children)
