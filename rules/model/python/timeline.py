"""What a program has launched so far. Where paths meet, what each launched becomes an alternative."""

from msgspec import Struct

from rules.core.marks import Marks
from rules.model.python.heap import Cell, Choice, Heap
from rules.model.world.tree import Kind, Node, Order


class Entry(Struct, eq=False):
    before: "Entry | None"
    node: Node
    length: int


class Timeline(Cell):
    __slots__ = ()
    content: Entry | None

    def joined(self, choice: Choice, yes: Entry | None, no: Entry | None) -> Entry | None:
        shared = _shared(yes, no)
        if shared is yes or shared is no:
            return no if shared is yes else yes
        ways = [grouped(_since(way, shared)) for way in (yes, no)]
        return _followed_by(shared, grouped(ways, Order.ALTERNATIVES))

    def widened(self, before: Entry | None, after: Entry | None, marks: Marks) -> Entry | None:
        return before

    def add(self, heap: Heap, node: Node) -> None:
        heap.put(self, _followed_by(self.content, node))

    def take_since(self, heap: Heap, start: Entry | None) -> list[Node]:
        """Removes what was launched after this point, for the caller to put back as one node."""
        start = _shared(self.content, start)
        if nodes := _since(self.content, start):
            heap.put(self, start)
        return nodes


def grouped(nodes: list[Node], order: Order = Order.SEQUENCE) -> Node:
    first = nodes[0]
    return Node(kind=Kind.GROUP, name="group", place=first.place, symbol=first.symbol, children=nodes, order=order)


def _followed_by(entry: Entry | None, node: Node) -> Entry:
    return Entry(entry, node, entry.length + 1 if entry else 1)


def _shared(first: Entry | None, second: Entry | None) -> Entry | None:
    while first and second and first is not second:
        if first.length >= second.length:
            first = first.before
        else:
            second = second.before
    return first if first is second else None


def _since(entry: Entry | None, start: Entry | None) -> list[Node]:
    nodes = []
    while entry and entry is not start:
        nodes.append(entry.node)
        entry = entry.before
    return nodes[::-1]
