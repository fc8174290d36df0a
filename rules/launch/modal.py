"""`modal run file.py::function`, which waits for a function in a rented container."""

import ast

from rules.launch.context import Context
from rules.launch.flags import split_flags
from rules.launch.tree import Kind, Limit, Node
from rules.python.module import argument, last_name, load
from rules.python.values import Frame, number
from rules.values import Value


def modal(node: Node, context: Context) -> None:
    """Only the function's limit is read. What it runs depends on its image."""
    if [word.data for word in node.argv[1:2]] != ["run"]:
        return
    flags = split_flags(node.argv[2:], valued=("-e", "--env", "-w", "--write-result"))
    file, _, name = flags.rest[0].data.partition("::") if flags.rest else ("", "", "")
    path = context.locate(file) if name and not context.shallow and not flags.has("-d", "--detach") else None
    module = load(context.project, path, needed=False) if path else None
    if module is None:
        return
    functions = (each for each in module.source.functions if each.name == name.rpartition(".")[2])
    for mark in (mark for function in functions for mark in function.decorator_list):
        given = argument(mark, None, "timeout") if isinstance(mark, ast.Call) else None
        if given and last_name(mark) == "function":
            seconds, place = number(module, given, Frame(env=context.env)), module.source.place(given)
            limit = Limit(seconds and Value(float(seconds.data), seconds.origins), place, "timeout")
            node.children.append(Node(kind=Kind.COMMAND, name=name, place=place, symbol=name, limit=limit))
