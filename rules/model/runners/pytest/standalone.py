"""One Python file by itself: its tests, and then whatever of it no test has entered."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial

from rules.core import roles
from rules.core.place import Place
from rules.core.regex import regex
from rules.model.python.calls import call_unknown
from rules.model.python.containers import OPEN
from rules.model.python.handling import within_generator
from rules.model.python.objects import Arguments, Class, Function, Instance, Module, Stream
from rules.model.python.record import Kept
from rules.model.python.spoiling import marks_inside
from rules.model.python.values import Many, Unknown, Val, present
from rules.model.python.walker import Walker, place_of
from rules.model.runners.pytest.natives import innermost
from rules.model.runners.pytest.selecting import Selection
from rules.model.runners.pytest.session import Session
from rules.model.world.context import Context
from rules.model.world.outcome import Outcome
from rules.model.world.programs import not_followed
from rules.model.world.texts import Status, Text
from rules.model.world.tree import Kind, Node

WRAPPED = "the code that it wraps"
"""The name of the callee that a decorator or a context manager is tried on."""
_MAY_END_GREEN = regex(r"(?i)skip|xfail")


def run_alone(context: Context, path: str, test: str = "") -> Outcome:
    """With `test`, such as `TestA::test_b`, only that one runs."""
    words = (Text(f"{path}::{test}" if test else path),)
    node = Node(kind=Kind.COMMAND, name="pytest", place=Place.at(path, 1), argv=(Text("pytest"), *words))
    session = _Alone(context.within(stack=("pytest alone",)), Selection(context, words))
    session.tries_helpers = not test
    return session.play(node, [path]) or not_followed(node, context, "the file is too long to follow")


class _Alone(Session):
    tries_helpers = False

    def run(self, paths: Sequence[str]) -> Status:
        it, path = self.it, paths[0]
        is_test = roles.is_test_module(path) or "def test" in (it.project.text(path, needed=False) or "")
        if it.play.lists_operations:  # it may be a script too, which reads its arguments as it is imported
            it.start_with([Val(path), Val(Many())], None)
        status = super().run(paths if is_test else [])
        if not is_test and self.plugins_for(path) is not None:
            self.load(path)
        only, helpers = it.play.collected(path), _helpers(it, path) if self.tries_helpers else iter(())
        for function, receiver in [*helpers][::-1] if it.onlooker else helpers:  # callers mostly stand further down
            names = function.data.symbol.split(".")
            is_wanted = only is None or not only.isdisjoint([names[0], "::".join(names[:2])])
            is_wanted = is_wanted and (not it.onlooker or it.play.enters(path, names))
            if is_wanted and function.data.node not in it.entered:
                name, place = f"{path}::{function.data.symbol}", place_of(function.data.module, function.data.node)
                self.suite.attempt(name, place, "helper", partial(_try_out, it, function, receiver))
        if it.play.lists_operations and it.play.fault:
            ours = [one.data for one in it.modules.values() if type(one.data) is Module and not one.data.is_library]
            values = [value for one in ours if it.project.is_harness(one.path) for value in one.content.values()]
            it.note(Kept(marks_inside(it, [*values, self.suite.kept])))
        return status


def _helpers(it: Walker, path: str) -> Iterator[tuple[Val, Class | None]]:
    """Those that could end a test green by themselves; all, where operations are listed."""
    lines, module = it.project.lines(path, needed=False), it.modules[path].data if path in it.modules else None
    for value in [present(value) for value in module.content.values()] if module else ():
        cls = value.data if type(value.data) is Class and value.data.module is module else None
        for member in list(cls.content.values()) if cls else [value]:
            function = innermost(member)
            if function and function.module is module and not isinstance(function.node, ast.Lambda):
                text = "\n".join(lines[function.node.lineno - 1 : function.node.end_lineno])
                if it.play.lists_operations or (not function.name.startswith("test") and _MAY_END_GREEN.search(text)):
                    yield Val(function), cls
    yield from [(Val(function), None) for function in it.defined.values() if function.module.path == path]


def _try_out(it: Walker, function: Val, cls: Class | None) -> None:
    data: Function = function.data
    unknown = Val(Unknown())
    receiver = [Val(Instance(it.heap, cls, {OPEN: unknown}))] if cls else []
    if it.onlooker and cls and (init := cls.member("__init__")) and init.data is not data:
        it.call(init, *receiver)
    names = [parameter.arg for parameter in data.node.args.args[len(receiver) :] if parameter.arg not in data.defaults]
    wrapped = Val(Unknown(WRAPPED, own=True))
    is_decorator = any(isinstance(statement, ast.FunctionDef) for statement in getattr(data.node, "body", ()))
    result = it.call(function, *receiver, *(wrapped if is_decorator else Val(Unknown()) for _ in names))
    if it.play.lists_operations and it.play.fault:
        closure = data.scope.content.values() if data.scope.outer else ()
        it.note(Kept(marks_inside(it, [*receiver, *closure])))
    if type(result.data) is Function and is_decorator:
        it.invoke(result, Arguments(others=unknown))
    elif type(result.data) is Stream and "_pytest_fixture" in data.content:
        it.each(result, lambda value: None)
    elif type(result.data) is Stream and result.data.around:
        within_generator(it, result.data, lambda value: call_unknown(it, wrapped, Arguments()), lambda error: None)
