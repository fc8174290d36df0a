"""`try`, `with` and `raise`."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rules.core.marks import NO_MARKS, Happening, Marks
from rules.model.python import effects
from rules.model.python.containers import Slot
from rules.model.python.names import assign, mark_names, write
from rules.model.python.objects import Class, Function, Instance, Stream
from rules.model.python.paths import Action, End, How, maybe
from rules.model.python.record import Caught, Guard
from rules.model.python.survey import may_jump, may_swallow, swallowed_by, written_names
from rules.model.python.values import (
    ABSENT,
    FALSE,
    NONE,
    TRUE,
    Either,
    Unknown,
    Val,
    either,
    resolved,
    union,
    without_gaps,
)
from rules.model.python.walker import Walker, place_of, source_of

_MAX_GUARDS = 3


@contextmanager
def guarded(it: Walker, expects: str | None) -> Iterator[None]:
    """With None, nothing here could swallow an error."""
    outer = it.guards
    it.guards = outer if expects is None else (*outer[-_MAX_GUARDS:], Guard(it.place, expects))
    try:
        yield
    finally:
        it.guards = outer


def raise_statement(it: Walker, node: ast.Raise) -> None:
    if node.exc is None:
        it.raise_(it.handling or it.unknown("the error is not known"))
    error = it.evaluate(node.exc)
    cause = it.evaluate(node.cause) if node.cause else NONE
    it.split(error, lambda leaf: it.raise_((it.call(leaf) if type(leaf.data) is Class else leaf).marked(cause.marks)))


def try_statement(it: Walker, node: ast.Try) -> None:
    control = it.control
    if node.finalbody:
        _finally(it, lambda: _handled(it, node), lambda: it.run(node.finalbody))
    else:
        _handled(it, node)
    if not may_jump(node):
        it.control = control


def _handled(it: Walker, node: ast.Try) -> None:
    if not node.handlers:
        it.run(node.body)
        return
    with guarded(it, swallowed_by(node)):
        ends = it.collect(lambda: it.run(node.body))
    it.ends += [end for end in ends if end.how not in (How.ON, How.RAISE)]
    going_on = []
    for group in by_error(ends):
        going_on += it.attempt(partial(_handle, it, node, group))
    for end in ends:
        if end.how is How.ON:
            it.resume(end)
            going_on += it.attempt(lambda: it.run(node.orelse))
    it.meet(going_on)


def by_error(ends: Sequence[End]) -> list[list[End]]:
    """The paths that raise, by the error's class."""
    groups: dict[object, list[End]] = {}
    for end in ends:
        if end.how is How.RAISE:
            groups.setdefault(_error_class(end), []).append(end)
    return list(groups.values())


def _error_class(end: End) -> Class | None:
    return end.value.data.cls if type(end.value.data) is Instance else None


def error_at(it: Walker, group: Sequence[End]) -> Val:
    """Goes on from all paths of the group, with one error that stands for theirs."""
    error = it.meet(group)
    if type(error.data) is Instance or (cls := _error_class(group[0])) is None:
        return error
    names = dict.fromkeys(name for end in group for name in end.value.data.content)
    it.spend(len(names))
    stand_in = Instance(it.heap, cls, {name: _attribute_of(error, name) for name in names})
    stand_in.raised_at = group[-1].value.data.raised_at
    return error.reading(stand_in)


def _attribute_of(error: Val, name: str) -> Val:
    """Of whichever error it is."""
    if type(data := error.data) is Either:
        return either(data.choice, _attribute_of(data.yes, name), _attribute_of(data.no, name))
    return data.content.get(name, ABSENT) if type(data) is Instance else Val(Unknown(), (), error.marks)


def _handle(it: Walker, node: ast.Try, group: list[End]) -> None:
    error = error_at(it, group)

    def from_on(index: int) -> None:
        if index == len(node.handlers):
            it.leave(How.RAISE, error)
        handler = node.handlers[index]
        it.frame.node = handler
        fits = catches(it, it.evaluate(handler.type), error) if handler.type else TRUE
        it.decide(fits, lambda: _run_handler(it, node, handler, error), lambda: from_on(index + 1))

    from_on(0)


def catches(it: Walker, wanted: Val, error: Val) -> Val:
    data = resolved(wanted).data
    if type(data) is tuple:
        it.spend(len(data))
        fits = [catches(it, item, error) for item in data]
        return next((fit for fit in fits if fit.data is True), None) or next((f for f in fits if f.data), FALSE)
    if type(error.data) is not Instance:
        is_broad = type(data) is Class and data.real in (Exception, BaseException)
        return TRUE if is_broad else maybe(error.marks)
    cls = error.data.cls
    if type(data) is Class:
        return Val(data in cls.mro or (cls.open is not None and data.real in (Exception, BaseException)))
    if type(data) is Unknown and data.name and not cls.open:
        return Val(effects.is_caught_by(cls, data.name))
    return maybe(wanted.marks)


def _run_handler(it: Walker, node: ast.Try, handler: ast.ExceptHandler, error: Val) -> None:
    marks = union(without_gaps(error.marks), caught(it, error, handler.type, handler))
    it.control = union(it.control, marks)
    mark_names(it, written_names(node), marks)
    if handler.name:
        write(it, handler.name, error.marked(marks))
    outer, it.handling = it.handling, error.marked(marks)
    try:
        it.run(handler.body)
    finally:
        it.handling = outer


def caught(it: Walker, error: Val, kind: ast.expr | None, node: ast.AST, verb: str = "except") -> Marks:
    """A row for the trace, where the error comes of the fault."""
    module = it.frame.module
    if module.is_library or not it.is_consequence(error.marks):
        return NO_MARKS
    written = source_of(kind) if kind else ""
    what = f"{verb} {written}".strip() + " takes the error"
    row: Happening = Caught(len(it.play.seen), what, place_of(module, node), it.frame.symbol, written)
    it.play.seen.append(row)
    return frozenset([row])


def _finally(it: Walker, action: Action, after: Action, on_error: Callable[[Val], None] | None = None) -> None:
    """Runs `after` on each way out of the action, or for an error `on_error`, which may swallow it."""
    ends = it.collect(action)
    it.ends += [end for end in ends if end.how is How.EXIT]
    going_on = []
    for group in by_error(ends):
        going_on += it.attempt(partial(_after_error, it, group, after, on_error))
    for how in (How.RETURN, How.BREAK, How.CONTINUE, How.ON):
        if group := [end for end in ends if end.how is how]:
            going_on += it.attempt(partial(_after_leaving, it, group, after))
    it.meet(going_on)


def _after_error(it: Walker, group: list[End], after: Action, on_error: Callable[[Val], None] | None) -> None:
    error = error_at(it, group)
    if on_error:
        on_error(error)
    else:
        after()
        it.leave(How.RAISE, error)


def _after_leaving(it: Walker, group: list[End], after: Action) -> None:
    value = it.meet(group)
    after()
    if group[0].how is not How.ON:
        it.leave(group[0].how, value)


def with_statement(it: Walker, node: ast.With | ast.AsyncWith) -> None:
    def from_on(index: int) -> None:
        if index == len(node.items):
            it.run(node.body)
            return
        item = node.items[index]

        def body(value: Val) -> None:
            if item.optional_vars:
                assign(it, item.optional_vars, value)
            from_on(index + 1)

        def on_swallow(error: Val) -> None:
            rows = caught(it, error, item.context_expr, node, "with")
            is_new = not any(isinstance(mark, Caught) for mark in it.control)
            it.control = union(it.control, union(without_gaps(error.marks), rows if is_new else NO_MARKS))
            mark_names(it, written_names(node), it.control)

        it.frame.node = node
        manager = it.evaluate(item.context_expr)
        is_async = isinstance(node, ast.AsyncWith)
        it.split(manager, lambda leaf: managed(it, leaf, body, on_swallow, is_async))

    control = it.control
    from_on(0)
    if not may_jump(node):
        it.control = control


def managed(
    it: Walker,
    manager: Val,
    body: Callable[[Val], None],
    on_swallow: Callable[[Val], None] = lambda error: None,
    is_async: bool = False,
) -> None:
    data = manager.data
    if type(data) is Stream and data.around:
        within_generator(it, data, body, on_swallow)
        return
    names = ("__aenter__", "__aexit__") if is_async else ("__enter__", "__exit__")
    if type(data) is not Instance or not data.cls.member(names[1]):
        body(it.call(it.attribute(manager, names[0])) if type(data) is Unknown else it.unknown("it is not known"))
        return
    value = it.method(manager, names[0])

    def on_error(error: Val) -> None:
        cls = Val(error.data.cls) if type(error.data) is Instance else error
        swallows = it.method(manager, names[1], cls.marked(without_gaps(error.marks)), error, Val(Unknown(kind=object)))
        it.decide(it.truth(swallows), lambda: on_swallow(error), lambda: it.leave(How.RAISE, error))

    def inside() -> None:
        with guarded(it, _expects(it, manager)):
            body(value)

    _finally(it, inside, lambda: it.method(manager, names[1], NONE, NONE, NONE), on_error)


def _expects(it: Walker, manager: Val) -> str | None:
    cls: Class = manager.data.cls
    if cls.member("_never_swallows_"):
        return None
    if cls.is_named("contextlib.suppress"):
        errors = (error.data for error in it.items(it.attribute(manager, "_errors")))
        return " ".join(error.name for error in errors if type(error) in (Class, Unknown))
    leave = (cls.member("__exit__") or cls.member("__aexit__") or NONE).data
    return "" if type(leave) is not Function or may_swallow(leave.node) else None


def within_generator(
    it: Walker, generator: Stream, body: Callable[[Val], Val | None], on_swallow: Callable[[Val], None] | None
) -> None:
    """The rest of the generator runs once, so the paths that leave the body meet first, and part again after it.

    With no `on_swallow` an error is not thrown into the generator, but waits for its end, as for a fixture's.
    """
    pending = Slot(it.heap, NONE)

    def at_yield(value: Val) -> Val:
        ends = it.collect(lambda: body(value))
        groups = by_error(ends) + [[end for end in ends if end.how is how] for how in How if how is not How.RAISE]
        going_on: list[End] = []
        for group in filter(None, groups):
            how = group[0].how
            end = it.end(how, error_at(it, group) if how is How.RAISE else it.meet(group))
            end.control, end.struck = it.control, it.struck
            it.heap.put(pending, NONE if how is How.ON else Val(end))
            (it.ends if how is How.RAISE and on_swallow else going_on).append(it.end(how, end.value))
        return it.meet(going_on)

    def go_on(token: Val) -> None:
        if type(end := token.data) is End and end.how is How.RAISE and on_swallow:
            on_swallow(end.value)
        elif type(end) is End:
            it.leave(end.how, end.value)
        elif end is not None:
            it.raise_(it.unknown("the body ends in too many ways to follow"))

    assert generator.around
    generator.around(at_yield)
    it.split(pending.content, go_on)
