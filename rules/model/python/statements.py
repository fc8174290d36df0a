"""Statements."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from rules.core.marks import NO_MARKS, Marks
from rules.model.python import arithmetic, handling, imports, loops, matching
from rules.model.python.attributes import set_attribute
from rules.model.python.calls import returned
from rules.model.python.definitions import class_from, decorated, evaluated_decorators, function_of
from rules.model.python.figures import note_listing
from rules.model.python.names import assign, declare, mark_names, read, write
from rules.model.python.notices import goes_on_working
from rules.model.python.objects import Arguments, builtin_class
from rules.model.python.operations import Form
from rules.model.python.paths import How, choice_of
from rules.model.python.record import Decided
from rules.model.python.subscripts import get_item, set_item, store
from rules.model.python.survey import may_jump, written_names
from rules.model.python.values import ABSENT, Either, Unknown, Val, resolved, without_gaps
from rules.model.python.walker import Walker, place_of, source_of
from rules.model.world.texts import DEFAULTED


def run(it: Walker, body: Sequence[ast.stmt]) -> None:
    frame = it.frame
    for node in body:
        frame.node = node
        it.steps -= 1
        if it.steps < 0 or it.heap.work:
            it.spend(0)
        if handler := _HANDLERS.get(type(node)):
            handler(it, node)


def _expression(it: Walker, node: ast.Expr) -> None:
    value = it.evaluate(node.value)
    if it.play.lists_operations:
        it.uses(node, value)


def _assign(it: Walker, node: ast.Assign) -> None:
    value = it.evaluate(node.value)
    for target in node.targets:
        if it.play.timed:
            note_listing(it, target, value)
        assign(it, target, value)


def _annotated(it: Walker, node: ast.AnnAssign) -> None:
    scope = it.frame.scope
    if scope.is_class and isinstance(node.target, ast.Name):
        if "__annotations__" not in scope.content:
            write(it, "__annotations__", it.new_dict({}))
        if hasattr(table := scope.content["__annotations__"].data, "entries"):
            store(it, table, Val(node.target.id), _annotation(it, node.annotation))
    if node.value:
        note_listing(it, node.target, value := it.evaluate(node.value))
        assign(it, node.target, value)


def _annotation(it: Walker, node: ast.expr) -> Val:
    """Dataclasses need to know these few. Any other is left unread, as it might import a great deal."""
    head = node.value if isinstance(node, ast.Subscript) else node
    name = head.id if isinstance(head, ast.Name) else head.attr if isinstance(head, ast.Attribute) else ""
    if name in ("ClassVar", "InitVar", "KW_ONLY"):
        return Val(name)
    is_text = "annotations" in it.frame.module.content
    if name in ("int", "float", "str", "bool") and head is node:
        return Val(name) if is_text else read(it, name)
    return Val(Unknown(kind=object))


def _augmented(it: Walker, node: ast.AugAssign) -> None:
    def updated(old: Val) -> Val:
        return arithmetic.in_place(it, type(node.op), resolved(old), resolved(it.evaluate(node.value)))

    target = node.target
    if isinstance(target, ast.Name):
        write(it, target.id, updated(read(it, target.id)))
    elif isinstance(target, ast.Attribute):
        holder = it.evaluate(target.value)
        set_attribute(it, holder, target.attr, updated(it.attribute(holder, target.attr)))
    else:
        holder, key = it.evaluate(target.value), it.evaluate(target.slice)
        set_item(it, holder, key, updated(get_item(it, holder, key)))


def _delete(it: Walker, node: ast.Delete) -> None:
    for target in node.targets:
        assign(it, target, ABSENT)


def _if(it: Walker, node: ast.If) -> None:
    holds, control = resolved(it.truth(it.uses(node, it.evaluate(node.test)))), it.control
    if holds.marks and type(holds.data) is not Either:
        holds = holds.marked(decided(it, holds, node.test))
        mark_names(it, written_names(node), without_gaps(holds.marks))
    if holds.marks or type(holds.data) is Either:
        it.decide(holds, lambda: run(it, node.body), lambda: run(it, node.orelse))
    else:
        run(it, node.body if holds.data else node.orelse)
    if it.control is not control and not may_jump(node):
        it.control = control


def decided(it: Walker, holds: Val, test: ast.expr) -> Marks:
    """A row for the trace, where the fault has settled the condition."""
    module = it.frame.module
    if module.is_library or not it.is_consequence(holds.marks):
        return NO_MARKS
    what = f"{source_of(test)} {'holds' if holds.data else 'does not hold'}"
    row = Decided(len(it.play.seen), what, place_of(module, test), it.frame.symbol)
    it.play.seen.append(row)
    return frozenset([row])


def check(it: Walker, condition: Val) -> Val:
    """A check that is unknown is taken to hold, unless the fault, a notice or a handler bears on it."""
    holds = resolved(it.truth(it.uses(None, condition)))
    holds = it.does(Form.CHECK, "", Arguments([holds]), holds)
    it.work += [] if holds.data is False else [it.place]
    goes_on_working(it)
    matters = it.is_consequence(holds.marks) or bool(it.said.content)
    if type(holds.data) is Either and not matters and (it.play.healthy or not it.guards):
        choice, side = choice_of(holds)
        if choice:
            it.assume(choice, side)
            return Val(True)
    return holds


def _assert(it: Walker, node: ast.Assert) -> None:
    def fail() -> None:
        message = [it.evaluate(node.msg)] if node.msg else []
        it.raise_(it.new_error(builtin_class(AssertionError), *message))

    control, holds = it.control, check(it, it.evaluate(node.test))
    if holds.data is not False or not _is_passed_over(it, node, holds):
        it.decide(holds, lambda: None, fail)
    it.control = control


def _is_passed_over(it: Walker, node: ast.Assert, holds: Val) -> bool:
    """Where operations are listed, so are those after an assertion of the harness that only the defaults fail."""
    is_listed = it.play.lists_operations and not (it.onlooker or it.guards or it.is_consequence(holds.marks))
    return is_listed and DEFAULTED in holds.marks and not isinstance(node.test, ast.Constant)


def _return(it: Walker, node: ast.Return) -> None:
    it.leave(How.RETURN, returned(it, node))


def _define(it: Walker, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
    decorators = evaluated_decorators(it, node.decorator_list)
    it.frame.node = node
    made = class_from(it, node) if isinstance(node, ast.ClassDef) else function_of(it, node)
    write(it, node.name, decorated(it, made, decorators))


def _declare(it: Walker, node: ast.Global | ast.Nonlocal) -> None:
    for name in node.names:
        declare(it, name, is_global=isinstance(node, ast.Global))


_HANDLERS: dict[type, Callable[[Walker, Any], None]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.If: _if,
    ast.Assert: _assert,
    ast.Return: _return,
    ast.Break: lambda it, node: it.leave(How.BREAK),
    ast.Continue: lambda it, node: it.leave(How.CONTINUE),
    ast.FunctionDef: _define,
    ast.AsyncFunctionDef: _define,
    ast.ClassDef: _define,
    ast.Global: _declare,
    ast.Nonlocal: _declare,
    ast.For: loops.for_statement,
    ast.AsyncFor: loops.for_statement,
    ast.While: loops.while_statement,
    ast.Try: handling.try_statement,
    ast.TryStar: handling.try_statement,
    ast.With: handling.with_statement,
    ast.AsyncWith: handling.with_statement,
    ast.Raise: handling.raise_statement,
    ast.Match: matching.match_statement,
    ast.Import: imports.import_statement,
    ast.ImportFrom: imports.from_statement,
}
