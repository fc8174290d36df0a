"""`def`, `lambda` and `class`."""

import ast
from collections.abc import Sequence
from functools import partial

from rules.model.python.attributes import bound
from rules.model.python.calls import distantly
from rules.model.python.objects import Arguments, Class, Descriptor, Function, Instance, Scope, builtin_class
from rules.model.python.values import NONE, Either, Unknown, Val, any_of, resolved, union
from rules.model.python.walker import Frame, Walker, place_of

_MAX_ANCESTORS = 100


def function_of(it: Walker, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Val:
    frame = it.frame
    scope = frame.scope.outer if frame.scope.is_class and frame.scope.outer else frame.scope
    function = Function(it.heap, node, scope, frame.module)
    function.symbol = frame.symbol if isinstance(node, ast.Lambda) else f"{frame.symbol}.{node.name}".lstrip(".")
    function.owner = frame.function.owner if frame.function else frame.owner
    signature = node.args
    if signature.defaults or signature.kw_defaults:
        positional = [*signature.posonlyargs, *signature.args]
        pairs = [
            *zip(positional[len(positional) - len(signature.defaults) :], signature.defaults, strict=True),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        function.defaults = {parameter.arg: it.evaluate(default) for parameter, default in pairs if default}
    if it.play.lists_operations and not (frame.module.is_library or it.onlooker or isinstance(node, ast.Lambda)):
        it.defined.setdefault(node, function)
    return Val(function)


def evaluated_decorators(it: Walker, nodes: Sequence[ast.expr]) -> list[tuple[ast.expr, Val]]:
    found = []
    for node in nodes:
        it.frame.node = node
        found.append((node, _in_haste(it, node) if it.is_hasty and isinstance(node, ast.Call) else it.evaluate(node)))
    return found


def _in_haste(it: Walker, call: ast.Call) -> Val:
    """A table of cases may cost more than all the rest of its file. One that is not had cheaply is unknown."""
    if it.distant_files is not None or getattr(call.func, "attr", "") != "parametrize" or len(call.args) != 2:
        return it.evaluate(call)
    callee = it.evaluate(call.func)
    given = [distantly(it, "", Arguments(), partial(it.evaluate, each)) for each in call.args]
    named = {each.arg: it.evaluate(each.value) for each in call.keywords if each.arg}
    it.frame.node = call
    return it.invoke(callee, Arguments(given, named))


def decorated(it: Walker, value: Val, decorators: Sequence[tuple[ast.expr, Val]]) -> Val:
    """An unknown decorator is taken to call the function. What comes back from it is then unknown."""
    for node, decorator in reversed(decorators):
        it.frame.node = node
        if type(decorator.data) is not Unknown:
            value = it.call(decorator, value)
            continue
        marks = it.unknown("what the decorator does is not known", decorator).marks
        if it.is_consequence(marks):
            it.escapes.append(marks)
        if type(value.data) is Function:
            value.data.wrapped = union(value.data.wrapped, marks)
        elif type(value.data) is Class and not (value.data.real or value.data.open):
            value.data.open = Val(Unknown(), (), marks)
    return value


def class_from(it: Walker, node: ast.ClassDef) -> Val:
    outer = it.frame
    bases = [resolved(it.evaluate(base)) for base in node.bases if not isinstance(base, ast.Starred)]
    keywords = {keyword.arg: it.evaluate(keyword.value) for keyword in node.keywords if keyword.arg}
    meta = keywords.pop("metaclass", NONE).data
    metas = (meta, *(base.data.meta for base in bases if type(base.data) is Class))
    meta = next((one for one in metas if type(one) is Class and not one.real), None)
    scope = Scope(it.heap, {}, outer.scope.outer if outer.scope.is_class else outer.scope, is_class=True)
    it.frame = frame = Frame(scope, outer.module, outer, f"{outer.symbol}.{node.name}".lstrip("."), node)
    frame.depth = outer.depth + 1
    try:
        it.run(node.body)
    finally:
        it.frame = outer
    outer.node = node
    members = it.new_dict(scope.content | {"__classcell__": Val(frame.owner)})
    arguments = Arguments([Val(node.name), Val(tuple(bases)), members], keywords)
    return it.invoke(Val(meta), arguments) if meta else new_class(it, arguments, None)


def new_class(it: Walker, arguments: Arguments, meta: Class | None) -> Val:
    """`type(name, bases, members)`."""
    name, bases = arguments.get(0).data, it.items(arguments.get(1))
    known = tuple(cls for base in bases if (cls := _known_base(it, base)))
    entries = getattr(arguments.get(2).data, "entries", None)
    if type(name) is not str or entries is None or sum(len(base.mro) for base in known) > _MAX_ANCESTORS:
        return it.unknown("the class is not known", *arguments.values)
    members = {key.data: value for key, value in entries if type(key.data) is str}
    cell = members.pop("__classcell__", NONE).data
    cls = Class(it.heap, name, known or (builtin_class(object),), members)
    made = Val(cls)
    cls.meta = meta or cls.meta
    source = it.frame if isinstance(it.frame.node, ast.ClassDef) else _defining_frame(it)
    cls.module, cls.place = source.module, place_of(source.module, source.node)
    if unknown := [base for base in bases if type(base.data) in (Unknown, Either)]:
        cls.open = it.unknown("a base class is not known", any_of(unknown))
    if isinstance(cell, list):
        cell.append(cls)
    for base in known:
        if not base.real:
            base.heirs.append(cls)
    _announce(it, made, arguments)
    return made


def _known_base(it: Walker, base: Val) -> Class | None:
    """Libraries' own kinds of `TestCase` all derive from unittest's."""
    if type(base.data) is Unknown and base.data.name.endswith("TestCase") and "unittest" in it.libraries:
        base = it.library("unittest", "TestCase")
    return base.data if type(base.data) is Class else None


def _defining_frame(it: Walker) -> Frame:
    frame: Frame | None = it.frame
    while frame and frame.function and not isinstance(frame.node, ast.ClassDef):
        frame = frame.caller
    return frame if frame and isinstance(frame.node, ast.ClassDef) else it.shown_frame


def _announce(it: Walker, made: Val, arguments: Arguments) -> None:
    cls: Class = made.data
    for name, member in list(cls.content.items()):
        if type(member.data) is Instance and (hook := member.data.cls.member("__set_name__")):
            it.call(hook, member, made, Val(name))
    if hook := cls.member("__init_subclass__", after=cls):
        function = bound(it, hook, None, cls) if type(hook.data) is Descriptor else None
        it.invoke(function or hook, Arguments([] if function else [made], arguments.named))
