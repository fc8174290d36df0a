"""Whether a job or a step that cannot be read may run a test. What it is called has no part in that."""

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.lanes import Lane
from rules.model.ci.github.expressions import EMBEDDED
from rules.model.ci.github.references import runs_what_it_is_given
from rules.model.ci.handed import may_start_tests
from rules.model.world.tree import Kind, Node

_WITHOUT_CODE = frozenset(
    {"issues", "label", "milestone", "discussion", "discussion_comment", "fork", "watch", "gollum"}
)
"""GitHub's events that no change of the code, no clock and no person's request for a run brings about."""
_COMMAND_INPUT = regex(r"script|command|cmd")


def may_run(lane: Lane, node: Node, path: str) -> bool:
    if lane.system != "github":
        return True
    if lane.triggers and not any(
        on.fires_on(path) for event, on in lane.triggers.items() if event not in _WITHOUT_CODE
    ):
        return False
    uses, given = lane.spec["uses"].text, lane.spec["with"]
    if node.kind is not Kind.LANE or not uses:
        return True
    if given["script"]:
        return False  # that script is read like any other
    commands = "\n".join(value.text or "" for name, value in given.fields.items() if _COMMAND_INPUT.search(name))
    return not runs_what_it_is_given(uses) or may_start_tests(lane.project, _filled(commands, lane), lane.path)


def _filled(commands: str, lane: Lane) -> str:
    return EMBEDDED.sub(lambda match: lane.matrix.get(match[1].strip().removeprefix("matrix."), HOLE), commands)
