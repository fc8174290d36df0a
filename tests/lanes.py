"""Small CI files, and short ways to ask about their lanes."""

from textwrap import dedent, indent

from rules.core.prose import printable
from rules.facts.plays import play_lane
from rules.model.world.budget import worst_case
from rules.model.world.tree import Kind

WORKFLOW = ".github/workflows/gpu.yml"


def workflow(jobs, on="pull_request"):
    return f"on: {on}\njobs:\n{indent(dedent(jobs).strip(), '  ')}\n"


def job(*commands, minutes=30, name="gpu"):
    """A workflow whose limit is on line 5, and whose first step is on line 7."""
    limit = f"timeout-minutes: {minutes}" if minutes else "name: no limit"
    steps = "".join(f"\n    - run: {command}" for command in commands)
    return {WORKFLOW: workflow(f"{name}:\n  runs-on: gpu\n  {limit}\n  steps:{steps}")}


def root_of(lane):
    return play_lane(lane.project, lane, wanted=frozenset()).root


def commands(lane, *names):
    nodes = (
        node for node, _ in root_of(lane).walk() if node.kind is Kind.COMMAND and node.name in (names or ["pytest"])
    )
    return [printable(" ".join(word.data for word in node.argv)) for node in nodes]


def node_named(lane, name):
    return next(node for node, _ in root_of(lane).walk() if node.name == name)


def limit_of(node):
    return node.limit.seconds.data if node.limit.seconds else None


def seconds(lane):
    return worst_case(root_of(lane)).seconds


def hides_failure(lane, name="pytest"):
    return any(each.loss for node, above in root_of(lane).walk() if node.name == name for each in (*above, node))
