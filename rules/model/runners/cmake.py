"""What the `cmake` program runs for others: `--build` of the test target, and `-E env`."""

import itertools

from rules.core.values import Value
from rules.model.machine import run_below
from rules.model.world.context import Context
from rules.model.world.tree import Node


def expand(node: Node, context: Context) -> None:
    words = [word.data for word in node.argv]
    if words[1:3] == ["-E", "env"]:
        run_below(node, node.argv[2:], context)
    elif words[1:2] == ["--build"] and {("--target", "test"), ("-t", "test")} & set(itertools.pairwise(words)):
        run_below(node, [Value("ctest"), Value("--test-dir"), node.argv[2]], context)
