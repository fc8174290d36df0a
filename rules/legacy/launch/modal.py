"""`modal run file.py::function`, which waits for a function in a rented container."""

import ast

from msgspec.structs import replace

from rules.core.values import Value
from rules.legacy.python.launches import Tracer
from rules.legacy.python.module import Module, argument, last_name, load
from rules.legacy.python.values import Frame, number
from rules.model.python.finder import find_module
from rules.model.world.context import Context
from rules.model.world.flags import split_flags
from rules.model.world.tree import Kind, Limit, Node, Order
from rules.syntax.python.source import Function


def modal(node: Node, context: Context) -> None:
    if context.shallow or [word.data for word in node.argv[1:2]] != ["run"]:
        return
    flags = split_flags(node.argv[2:], valued=("-e", "--env", "-w", "--write-result"))
    target, _, name = flags.rest[0].data.partition("::") if flags.rest else ("", "", "")
    path = context.locate(target) if target.endswith(".py") else find_module(context.project, target, "")
    module = load(context.project, path, needed=False) if path else None
    inner = context.entering(path) if path else None
    if module is None or inner is None:
        node.opaque = "the app is not in the repository"
        return
    context.note(module.path)
    remote = {function: mark for function in module.source.functions if (mark := _remote_mark(function))}
    named = [function for function in remote if function.name == name.rpartition(".")[2]]
    # A local entry point may start any of the app's functions.
    node.order = Order.ALTERNATIVES
    node.children += [_call(module, function, remote[function], inner) for function in named or remote]
    node.detached = flags.has("-d", "--detach")


def _remote_mark(function: Function) -> ast.Call | None:
    marks = (mark for mark in function.decorator_list if isinstance(mark, ast.Call))
    return next((mark for mark in marks if last_name(mark) == "function"), None)


def _call(module: Module, function: Function, mark: ast.Call, context: Context) -> Node:
    limit = None
    if given := argument(mark, None, "timeout"):
        seconds = number(module, given, Frame(env=context.env))
        limit = Limit(seconds and Value(float(seconds.data), seconds.origins), module.source.place(given), "timeout")
    return Node(
        kind=Kind.SCRIPT,
        name=function.name,
        place=limit.place if limit else module.source.place(function),
        symbol=function.name,
        limit=limit,
        children=Tracer(replace(context, cwd=None, env={})).function(module, function, {}),
    )
