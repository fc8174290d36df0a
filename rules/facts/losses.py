"""What a job would lose if it were killed before its last capped command ended."""

import posixpath
from collections.abc import Iterator

from rules.core.place import Place
from rules.core.values import HOLE
from rules.facts.allowances import Allowance
from rules.model.shell.disk import RUNNER_FOLDER
from rules.model.world.outcome import Wrote
from rules.model.world.tree import Kind, Node
from rules.syntax.yaml_nodes import Yaml


def written_last(allowance: Allowance) -> tuple[str, Place] | None:
    """The name of a file or artifact that is made only after the caps have run, and the line that makes it."""
    last = allowance.budget.terms[-1].node
    way = next(((*above, node) for node, above in allowance.node.walk() if node is last), ())
    steps = list(_later_steps(allowance, way))
    scripts = {node.name for node in way if node.kind in (Kind.SCRIPT, Kind.ALLOCATION)}
    # What a launch prints into a file gets there while it runs, though the model delivers it afterwards.
    launching = [place for node in way if node.kind is Kind.COMMAND for place in (node.place, *node.reasons)]
    for wrote in _first_written_after(allowance, last):
        if any(map(wrote.place.overlaps, launching)):
            continue
        name = posixpath.basename(wrote.key)
        is_inside = wrote.script in scripts or any(wrote.place.overlaps(step.place) for step in steps)
        if is_inside and name.strip(HOLE) and not wrote.key.startswith((RUNNER_FOLDER, "<")):
            return name, wrote.place
    uploads = (step for step in steps if "upload-artifact" in (step["uses"].text or ""))
    paths = (((step["with"]["path"].text or "").strip(), step["uses"].place) for step in uploads)
    return next(((path.split("\n")[0], place) for path, place in paths if path), None)


def _first_written_after(allowance: Allowance, last: Node) -> Iterator[Wrote]:
    run, earlier = allowance.run, set[str]()
    end = max((run.order.get(node, -1) for node, _ in last.walk()), default=-1)
    for index, item in enumerate(run.played.seen if end >= 0 else ()):
        if isinstance(item, Wrote) and index > end and item.key not in earlier:
            yield item
        if isinstance(item, Wrote):
            earlier.add(item.key)


def _later_steps(allowance: Allowance, way: tuple[Node, ...]) -> Iterator[Yaml]:
    """One with a condition runs after a kill too, or perhaps not in this run at all."""
    lane = allowance.run.lane
    if lane and allowance.node.kind is Kind.LANE:
        reached = [node.place.line for node in way[1:] if node.place.overlaps(lane.spec.place)]
        later = (step for step in lane.spec["steps"] if reached and step.place.line > max(reached))
        yield from (step for step in later if not step["if"].text)
