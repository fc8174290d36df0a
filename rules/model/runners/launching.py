"""How a wrapper hands on a command, and takes over what comes of it."""

from collections.abc import Sequence

from msgspec.structs import replace

from rules.model.world.context import Context
from rules.model.world.outcome import Outcome
from rules.model.world.programs import not_followed, unknown_program
from rules.model.world.texts import Text
from rules.model.world.tree import Node


def through(node: Node, inner: Outcome) -> Outcome:
    """Puts what has run below the node, which ends as that did."""
    node.children.append(inner.node)
    return replace(inner, node=node, missing=False)


def run_below(node: Node, argv: Sequence[Text], context: Context) -> Outcome:
    """With no command, the wrapper does some work of its own."""
    if not argv:
        return unknown_program(node, context)
    if inner := context.entering(f"{node.name} {len(context.stack)}"):
        return through(node, context.play.spawn(argv, node.place, inner))
    return not_followed(node, context, "nested too deeply")
