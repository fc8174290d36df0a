"""Steps that run side by side: those of a `parallel` group, and those with `background: true`."""

from rules.model.world.tree import Kind, Node, Order
from rules.syntax.yaml_nodes import Yaml


class Overlaps:
    """A wait for one step is taken as a wait for all, which it is in all but rare workflows."""

    def __init__(self) -> None:
        self._beside: Node | None = None
        """Takes the steps that run while one is in the background."""
        self._group: Yaml | None = None

    def ends_at(self, spec: Yaml) -> bool:
        waits = any(key in spec for key in ("wait", "wait-all", "cancel"))
        if waits:
            self._beside = None
        return waits

    def place(self, step: Node, spec: Yaml, listed: Yaml) -> Node | None:
        """What the job's own list of steps gains. `listed` is the step itself, or its group."""
        if self._group is not None and self._group is not listed:
            self._beside = None
        self._group, outer = listed if listed is not spec else None, self._beside
        if self._group is not None or spec["background"].text == "true":
            self._beside = _group(step, Order.SEQUENCE, [])
            step = _group(step, Order.PARALLEL, [step, self._beside])
        if outer is None:
            return step
        outer.children.append(step)
        return None


def _group(first: Node, order: Order, children: list[Node]) -> Node:
    return Node(kind=Kind.GROUP, name="steps", place=first.place, symbol=first.symbol, order=order, children=children)
