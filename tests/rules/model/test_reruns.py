"""A script's run is shared between the plays of a lane only where the fault cannot have changed it."""

import pytest

from rules.facts.lanes import ci_lanes
from rules.facts.plays import Colour, play_launches
from rules.model.world.faults import ProgramFault
from rules.model.world.tree import Node
from tests.repos import project_of

WORKFLOW = "on: push\njobs:\n  gpu:\n    steps:\n      - run: bash ci/run.sh\n"
JUDGE = "import sys\nsys.exit(open('test.log').read().count('FAIL'))"
DRIVER = "import subprocess, sys\nsys.exit(subprocess.call(['./test_' + sys.argv[1]]))"


def failing(name):
    return ProgramFault(what=f"{name} exits 1", hits=lambda node: node.name == name, prints=("FAIL",))


@pytest.mark.parametrize(
    ("script", "colour"),
    [
        ("./test_a || true\npython ci/driver.py b", Colour.GREEN),
        ("python ci/driver.py b\npython ci/driver.py a", Colour.RED),
        ("echo > test.log\n./test_a >> test.log || true\npython ci/judge.py", Colour.RED),
        ("./test_a || true\npython ci/driver.py b\npython ci/driver.py b", Colour.GREEN),
    ],
)
def test_earlier_plays_change_no_answer(script, colour):
    files = {".github/workflows/ci.yml": WORKFLOW, "ci/run.sh": script, "ci/judge.py": JUDGE, "ci/driver.py": DRIVER}
    with project_of(files) as project:
        (lane,) = ci_lanes(project)
        healthy = play_launches(project, lane)
        play_launches(project, lane, failing("test_b"))
        played = play_launches(project, lane, failing("test_a"))
        nodes = [node for node, _ in played.root.walk()]
        assert played.colour is colour
        assert len(set(nodes)) == len(nodes)
        assert [node.name for node in played.all_seen(Node)] == [node.name for node in healthy.all_seen(Node)]
