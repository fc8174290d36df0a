"""What gets across from a lane to the tests that a container or another machine starts."""

from collections.abc import Sequence
from itertools import pairwise

from rules.model.runners.containers import may_pass_more
from rules.model.world.tree import Kind, Node


def dropped_by(variable: str, chain: Sequence[Node]) -> Node | None:
    """The command on the way to the last node that has the variable, and for certain does not hand it on."""
    commands = [node for node in chain if node.kind is Kind.COMMAND]
    for outer, inner in pairwise(commands):
        is_wrapper = inner in outer.children or outer.name == "tox"  # a script may unset it on purpose
        if variable in outer.env and variable not in inner.env and is_wrapper:
            return None if may_pass_more(outer) else outer
    return None
