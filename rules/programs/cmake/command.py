"""What the `cmake` program runs for others: `--build` of the test target, and `-E env`."""

import itertools

from rules.launch.commands import run_below
from rules.launch.context import Context
from rules.launch.tree import Node
from rules.values import Value


def expand(node: Node, context: Context) -> None:
    words = [word.data for word in node.argv]
    if words[1:3] == ["-E", "env"]:
        run_below(node, node.argv[2:], context)
    elif words[1:2] == ["--build"] and {("--target", "test"), ("-t", "test")} & set(itertools.pairwise(words)):
        run_below(node, [Value("ctest"), Value("--test-dir"), node.argv[2]], context)
