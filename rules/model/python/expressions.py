"""Expressions."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rules.core.marks import Marks
from rules.core.values import merged
from rules.model.python import arithmetic, texts
from rules.model.python.containers import Items, Table
from rules.model.python.definitions import function_of
from rules.model.python.figures import note_factors, note_listing
from rules.model.python.iteration import stream
from rules.model.python.names import UNSETTLED, assign, read
from rules.model.python.objects import Arguments, Scope, builtin_class, unwrapped
from rules.model.python.paths import Action, negated
from rules.model.python.record import Weighed
from rules.model.python.subscripts import get_item, limit_size, store
from rules.model.python.values import (
    NONE,
    SCALARS,
    Val,
    is_counted,
    marks_of,
    may_be_absent,
    resolved,
    unknown_from,
    without_gaps,
)
from rules.model.python.walker import MAX_BITS, Frame, Walker, place_of

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def evaluate(it: Walker, node: ast.expr) -> Val:
    it.steps -= 1
    if type(node) is ast.Name:
        local = it.frame.scope.content.get(node.id)
        return local if local is not None and type(local.data) not in UNSETTLED else read(it, node.id)
    if type(node) is ast.Attribute:
        return it.attribute(evaluate(it, node.value), node.attr)
    if handler := _HANDLERS.get(type(node)):
        return handler(it, node)
    return it.unknown("this kind of expression is not modelled")


def _written_at(it: Walker, node: ast.expr) -> Val:
    module = it.frame.module
    return NONE if module.is_library else Val(None, (place_of(module, node),))


def _constant(it: Walker, node: ast.Constant) -> Val:
    if (made := node.__dict__.get("made")) is not None and made[0] == it.frame.module.path:
        known: Val = made[1]
        return known
    data = node.value
    if type(data) not in SCALARS or (type(data) is int and data.bit_length() > MAX_BITS):
        return it.unknown("the number is not modelled")
    value = _written_at(it, node).reading(data) if type(data) in (int, float, str) else Val(data)
    if it.frame.module.shown_at is None:
        node.__dict__["made"] = it.frame.module.path, value
    return value


def _listed(it: Walker, nodes: Sequence[ast.expr]) -> list[Val]:
    items: list[Val] = []
    for node in nodes:
        if type(node) is ast.Starred:
            source = evaluate(it, node.value)
            note_listing(it, node.value, source)
            items += [item.marked(source.marks) for item in it.items(source)]
            it.spend(len(items) >> 3)
        else:
            items.append(evaluate(it, node))
    return items


def _list(it: Walker, node: ast.List) -> Val:
    made = it.new_list(_listed(it, node.elts), _written_at(it, node))
    limit_size(it, made.data)
    return made


def _tuple(it: Walker, node: ast.Tuple) -> Val:
    return _written_at(it, node).reading(tuple(_listed(it, node.elts)))


def _set(it: Walker, node: ast.Set) -> Val:
    made = _written_at(it, node).reading(Table(it.heap, {}, set))
    it.method(made, "update", Val(tuple(_listed(it, node.elts))))
    return made


def _dict(it: Walker, node: ast.Dict) -> Val:
    made = _written_at(it, node).reading(Table(it.heap, {}))
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            it.method(made, "update", evaluate(it, value))
        else:
            _put(it, made.data, evaluate(it, key), evaluate(it, value))
    return made


def _put(it: Walker, table: Table, key: Val, value: Val) -> None:
    it.split(key, lambda leaf: store(it, table, leaf, value))


def _call(it: Walker, node: ast.Call) -> Val:
    callee = evaluate(it, node.func)
    arguments = Arguments(_listed(it, node.args), {})
    if not is_counted(arguments.positional):
        _cut_short(arguments)
    for keyword in node.keywords:
        value = evaluate(it, keyword.value)
        if keyword.arg:
            arguments.named[keyword.arg] = value
        else:
            _add_keywords(it, arguments, value)
    frame = it.frame
    at, frame.node = frame.node, node
    try:
        return it.invoke(callee, arguments)
    finally:
        frame.node = at


def _cut_short(arguments: Arguments) -> None:
    items = arguments.positional
    sure = next(index for index, item in enumerate(items) if not is_counted([item]))
    arguments.positional, arguments.others = items[:sure], unknown_from(*items[sure:])


def _add_keywords(it: Walker, arguments: Arguments, mapping: Val) -> None:
    table = unwrapped(resolved(mapping)).data
    if type(table) is not Table:
        table = it.construct(builtin_class(dict), Arguments([mapping])).data
    if type(table) is not Table:
        arguments.others = unknown_from(mapping)
        return
    it.spend(len(table.content) >> 1)
    for key, value in table.entries:
        if type(key.data) is not str:
            arguments.others = unknown_from(key, mapping)
        else:
            arguments.named[key.data] = unknown_from(value) if may_be_absent(value) else value.marked(mapping.marks)


def _boolean(it: Walker, node: ast.BoolOp, index: int = 0) -> Val:
    value = evaluate(it, node.values[index])
    if index == len(node.values) - 1:
        return value
    ways = (lambda: _boolean(it, node, index + 1), lambda: resolved(value))
    return it.branch(value, *(ways if type(node.op) is ast.And else ways[::-1]))


def _compare(it: Walker, node: ast.Compare, index: int = 0, left: Val | None = None) -> Val:
    left, right = left or evaluate(it, node.left), evaluate(it, node.comparators[index])
    frame, at = it.frame, it.frame.node
    frame.node = node if it.play.lists_operations else at
    try:
        result = it.compare(node, node.ops[index], resolved(left), resolved(right))
    finally:
        frame.node = at
    if it.is_consequence(result.marks) and not it.frame.module.is_library:
        it.note(Weighed(place_of(it.frame.module, node)))
    if index == len(node.ops) - 1:
        return result
    return it.branch(result, lambda: _compare(it, node, index + 1, right), lambda: Val(False))


def _binary(it: Walker, node: ast.BinOp) -> Val:
    left, right = evaluate(it, node.left), evaluate(it, node.right)
    result = arithmetic.binary(it, type(node.op), left, right)
    if type(result.data) in (int, float) and not it.frame.module.is_library:
        note_factors(it, node, left, right)
        return Val(result.data, merged(result.origins, _written_at(it, node).origins), result.marks)
    return result


def _unary(it: Walker, node: ast.UnaryOp) -> Val:
    operand = evaluate(it, node.operand)
    if isinstance(node.op, ast.Not):
        return negated(it.truth(operand))
    return arithmetic.unary(it, type(node.op), operand)


def _conditional(it: Walker, node: ast.IfExp) -> Val:
    test = it.uses(node, evaluate(it, node.test))
    return it.branch(test, lambda: evaluate(it, node.body), lambda: evaluate(it, node.orelse))


def _slice(it: Walker, node: ast.Slice) -> Val:
    parts = [unwrapped(resolved(evaluate(it, part))) if part else NONE for part in (node.lower, node.upper, node.step)]
    if any(part.data is not None and type(part.data) is not int for part in parts):
        return it.unknown("the slice is not known", *parts)
    return Val(slice(*(part.data for part in parts)), (), marks_of(parts))


def _formatted(it: Walker, node: ast.FormattedValue) -> Val:
    value = evaluate(it, node.value)
    specification = texts.piece(evaluate(it, node.format_spec)) if node.format_spec else ""
    return texts.formatted(it, value, specification, chr(node.conversion) if node.conversion > 0 else None)


def _named(it: Walker, node: ast.NamedExpr) -> Val:
    value, frame = evaluate(it, node.value), it.frame
    while it.frame.home:
        it.frame = it.frame.home
    try:
        assign(it, node.target, value)
    finally:
        it.frame = frame
    return value


def _yield(it: Walker, node: ast.Yield | ast.YieldFrom) -> Val:
    value = evaluate(it, node.value) if node.value else NONE
    if (on_yield := it.frame.on_yield) is None:
        return it.unknown("this `yield` is not modelled")
    if isinstance(node, ast.Yield):
        return on_yield(value.marked(it.control)) or NONE
    it.each(value, on_yield)
    return it.unknown("what `yield from` gives is not modelled")


def _rounds(it: Walker, node: Comprehension, first: Val, home: Frame, emit: Callable[[], None]) -> Marks:
    """Runs the comprehension's loops in a scope of their own. Gives what decided which items it has."""
    consumer = it.frame
    scope = Scope(it.heap, {}, home.scope)
    frame = Frame(scope, home.module, consumer, home.symbol, node, home.function, home.receiver)
    frame.depth, frame.home = consumer.depth + 1, home
    filters: list[Marks] = []
    it.frame = frame
    try:
        it.each(first, partial(_round, it, node.generators, emit, filters))
    finally:
        it.frame = consumer
    return without_gaps(first.marks).union(*filters[:64])


def _round(it: Walker, clauses: list[ast.comprehension], emit: Action, filters: list[Marks], item: Val) -> None:
    control, route = it.control, it.route
    it.route = route + item.origins[:1]
    try:
        assign(it, clauses[0].target, item)
        _passing(it, clauses, emit, filters, 0)
    finally:
        it.route = route
    filters.append(it.control)
    it.control = control


def _passing(it: Walker, clauses: list[ast.comprehension], emit: Action, filters: list[Marks], test: int) -> None:
    if test < len(tests := clauses[0].ifs):
        rest = partial(_passing, it, clauses, emit, filters, test + 1)
        it.decide(it.truth(evaluate(it, tests[test])), rest, lambda: None)
    elif inner := clauses[1:]:
        it.each(evaluate(it, inner[0].iter), partial(_round, it, inner, emit, filters))
    else:
        emit()


def _comprehension(it: Walker, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Val:
    first, home = evaluate(it, node.generators[0].iter), it.frame
    made: Items | Table
    if isinstance(node, ast.ListComp):
        made = Items(it.heap, [])
        marks = _rounds(it, node, first, home, lambda: _append(it, made, evaluate(it, node.elt)))
    elif isinstance(node, ast.SetComp):
        made = table = Table(it.heap, {}, set)
        marks = _rounds(it, node, first, home, lambda: _put(it, table, evaluate(it, node.elt), NONE))
    else:
        made = table = Table(it.heap, {})
        marks = _rounds(
            it, node, first, home, lambda: _put(it, table, evaluate(it, node.key), evaluate(it, node.value))
        )
    return Val(made, merged(first.origins, _written_at(it, node).origins), marks)


def _append(it: Walker, items: Any, value: Val) -> None:
    it.heap.edit(items).append(value)
    limit_size(it, items)


def _generator(it: Walker, node: ast.GeneratorExp) -> Val:
    first, home = evaluate(it, node.generators[0].iter), it.frame

    def drive(body: Callable[[Val], Val | None]) -> None:
        consumer = it.frame

        def emit() -> None:
            value, own = evaluate(it, node.elt), it.frame
            it.frame = consumer
            try:
                body(value)
            finally:
                it.frame = own

        _rounds(it, node, first, home, emit)

    return Val(stream(it, drive).data, first.origins, without_gaps(first.marks))


_HANDLERS: dict[type, Callable[[Walker, Any], Val]] = {
    ast.Constant: _constant,
    ast.Call: _call,
    ast.Subscript: lambda it, node: get_item(it, resolved(evaluate(it, node.value)), evaluate(it, node.slice)),
    ast.List: _list,
    ast.Tuple: _tuple,
    ast.Set: _set,
    ast.Dict: _dict,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.IfExp: _conditional,
    ast.Slice: _slice,
    ast.JoinedStr: lambda it, node: texts.concatenated(it, [evaluate(it, part) for part in node.values]),
    ast.FormattedValue: _formatted,
    ast.NamedExpr: _named,
    ast.Lambda: function_of,
    ast.Await: lambda it, node: evaluate(it, node.value),
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.DictComp: _comprehension,
    ast.GeneratorExp: _generator,
}
