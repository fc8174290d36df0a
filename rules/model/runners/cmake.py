"""What the `cmake` program runs for others: `--build` of the test target, and `-E env`."""

import itertools

from rules.model.runners.launching import run_below
from rules.model.world.context import Context
from rules.model.world.outcome import Outcome
from rules.model.world.programs import unknown_program
from rules.model.world.texts import Text
from rules.model.world.tree import Node


def run_cmake(node: Node, context: Context) -> Outcome:
    words = [word.data for word in node.argv]
    if words[1:3] == ["-E", "env"]:
        return run_below(node, node.argv[2:], context)
    if words[1:2] == ["--build"] and {("--target", "test"), ("-t", "test")} & set(itertools.pairwise(words)):
        return run_below(node, [Text("ctest"), Text("--test-dir"), node.argv[2]], context)
    return unknown_program(node, context)
