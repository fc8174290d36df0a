"""Notes the factors and lists of a timed play."""

import ast

from rules.core.values import merged
from rules.model.python.containers import Items, Table
from rules.model.python.values import Unknown, Val, is_counted, resolved
from rules.model.python.walker import Walker, place_of
from rules.model.world.figures import Factor, Listing

_MAX_COUNT = 100_000
_MAX_ITEMS = 48


def _is_asked(it: Walker) -> bool:
    module = it.frame.module
    return it.play.timed and not (module.is_library or module.is_distant or it.rehearsal)


def note_factors(it: Walker, node: ast.BinOp, left: Val, right: Val) -> None:
    if not (isinstance(node.op, ast.Mult | ast.Div | ast.FloorDiv) and _is_asked(it)):
        return
    for operand, value in ((node.left, left), (node.right, right)):
        if type(value.data) is int and 0 < value.data < _MAX_COUNT and not isinstance(operand, ast.Constant):
            divides = operand is node.right and not isinstance(node.op, ast.Mult)
            it.note(Factor(place_of(it.frame.module, node), value.data, value.origins[:3], divides))


def note_listing(it: Walker, named: ast.expr, value: Val) -> None:
    if not _is_asked(it):
        return
    while isinstance(named, ast.Call):
        named = named.func
    name = named.id if isinstance(named, ast.Name) else named.attr if isinstance(named, ast.Attribute) else ""
    value = resolved(value)
    if type(value.data) is Unknown and name.isupper() and value.data.kind is None:
        it.note(Listing(name, it.place, it.symbol, None))
    elif type(value.data) in (tuple, Items, Table) and (items := it.items(value)):
        first = items[:_MAX_ITEMS]
        origins = merged(value.origins[:1], *(item.origins[:2] for item in first))
        plain = tuple(str(item.data) for item in first if type(item.data) in (str, int))
        it.note(Listing(name, it.place, it.symbol, len(items) if is_counted(items) else None, origins, plain))
