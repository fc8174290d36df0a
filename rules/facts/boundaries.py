"""What gets across from a lane to the tests that a container, another machine or a driver of its own starts."""

from collections.abc import Sequence
from itertools import pairwise

from rules.core.place import Place
from rules.core.values import HOLE
from rules.facts.lanes import Lane
from rules.facts.plays import play_launches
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


def scripts_started(lane: Lane, place: Place) -> set[str]:
    """The files that the `python` command at this place may be given. Empty unless each is known."""
    nodes = (node for node in play_launches(lane.project, lane).all_seen(Node) if node.place.overlaps(place))
    scripts = (node.argv[1].data if node.argv[1:] else HOLE for node in nodes if node.name == "python")
    paths = {None if HOLE in word else lane.project.locate(word) for word in scripts}
    return set() if None in paths else set(filter(None, paths))
