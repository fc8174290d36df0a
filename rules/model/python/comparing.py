"""Truth, equality, order and membership. Each answer is True, False, or a tree of them."""

import ast
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rules.core.values import HOLE
from rules.model.python import deadlines, effects
from rules.model.python.containers import Items, Table
from rules.model.python.dtypes import are_same
from rules.model.python.heap import Choice
from rules.model.python.notices import sought
from rules.model.python.objects import Bound, Class, Instance, Stream, unwrapped
from rules.model.python.paths import PathEndedError, choice_of, maybe, negated
from rules.model.python.plain import NotKnownError, key_of, plain
from rules.model.python.values import (
    ABSENT,
    FALSE,
    SCALARS,
    TRUE,
    Either,
    Many,
    Unknown,
    Val,
    either,
    is_counted,
    is_partial,
    is_vague,
    marks_of,
    resolved,
    union,
    without_gaps,
)
from rules.model.python.walker import Walker

_ORDERS: dict[type, tuple[Callable[[Any, Any], bool], str, str]] = {
    ast.Lt: (operator.lt, "__lt__", "__gt__"),
    ast.LtE: (operator.le, "__le__", "__ge__"),
    ast.Gt: (operator.gt, "__gt__", "__lt__"),
    ast.GtE: (operator.ge, "__ge__", "__le__"),
}
_NAMES: dict[type, str] = {
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Is: "is_",
    ast.IsNot: "is_not",
    ast.In: "contains",
    ast.NotIn: "not_contains",
}
_NUMBERS = (int, float, bool)


def truth(it: Walker, value: Val) -> Val:
    data = value.data
    kind = type(data)
    if kind is bool:
        return value
    if kind is Either:
        return _over(it, value, lambda leaf: truth(it, leaf))
    if kind is Unknown:
        if it.onlooker:
            it.onlooker.reads(value)
        return _unknown_truth(value)
    if kind is str and HOLE in data:
        return value.reading(True) if data.strip(HOLE) else maybe(value.marks)
    if kind in SCALARS or kind is range:
        return value.reading(bool(data))
    if kind is Instance:
        return _instance_truth(it, value)
    if kind in (tuple, Items, Table):
        return any_holds(it, _presences(data)).marked(value.marks)
    return value.reading(True)


def _over(it: Walker, value: Val, test: Callable[[Val], Val]) -> Val:
    """Like `split`, for a test that gives a tree of truths, which must not be cut down to an unknown."""
    value = resolved(value)
    if type(data := value.data) is not Either:
        return test(value)
    if any(type(side.data) is Instance for side in (data.yes, data.no)):
        return truth(it, it.split(value, test))
    it.spend()
    earlier = len(it.ends)
    try:
        yes, no = _over(it, data.yes, test), _over(it, data.no, test)
    except PathEndedError:  # as in `None < 2`, which ends only the paths that have the `None`
        del it.ends[earlier:]
        return truth(it, it.split(value, test))
    return _tree(data.choice, yes, no).marked(value.marks)


def _tree(choice: Choice, yes: Val, no: Val) -> Val:
    if type(yes.data) is bool and yes.data is no.data:
        return yes.marked(no.marks)
    sides = [_flattened(side) for side in (yes, no)]
    size = sum(side.data.size if type(side.data) is Either else 1 for side in sides)
    return Val(Either(choice, sides[0], sides[1], size), (), union(choice.marks, marks_of(sides)))


def _flattened(tree: Val) -> Val:
    if type(tree.data) is not Either or tree.data.size <= 4:
        return tree
    choice, side = choice_of(tree)
    return tree.reading(side) if choice is None else tree.reading(Either(choice, Val(side), Val(not side), 2))


def _unknown_truth(value: Val) -> Val:
    data: Unknown = value.data
    if data.kind is object:
        return TRUE
    sides = (FALSE, TRUE) if data.negated else (TRUE, FALSE)
    return resolved(Val(Either(_choice_about(value), *sides, 2), (), value.marks))


def _choice_about(value: Val) -> Choice:
    data: Unknown = value.data
    if data.choice is None:
        data.choice = Choice(value.marks, is_question=True)
        data.choice.about = data
    return data.choice


def _instance_truth(it: Walker, value: Val) -> Val:
    cls: Class = value.data.cls
    if method := cls.member("__bool__") or cls.member("__len__"):
        return truth(it, it.call(method, value)).marked(value.marks)
    if value.data.payload:
        return truth(it, unwrapped(value))
    return value.reading(True)


def _presences(data: Any) -> Iterable[Val]:
    items = data if type(data) is tuple else data.content if type(data) is Items else _keys_of(data)
    return map(_presence, items)


def _keys_of(table: Table) -> Iterable[Val]:
    return (key if type(key.data) is Many and value is not ABSENT else value for key, value in table.content.values())


def _presence(item: Val) -> Val:
    item = resolved(item)
    if type(data := item.data) is Either:
        return _tree(data.choice, _presence(data.yes), _presence(data.no))
    return maybe(item.marks) if type(data) is Many else FALSE if item is ABSENT else Val(True, (), item.marks)


def any_holds(it: Walker, truths: Iterable[Val]) -> Val:
    """For truths that cost nothing to work out, and have no effect."""
    result = FALSE
    for one in map(resolved, truths):
        it.spend()
        if one.data is True:
            return one
        choice, side = choice_of(one)
        if choice is None:
            result = Val(True, (), one.marks) if side else result.marked(one.marks)
        else:
            result = _tree(choice, TRUE, result) if side else _tree(choice, result, TRUE)
            result = result.marked(without_gaps(one.marks))
        if result.data is True:
            break
    return result


def compare(it: Walker, op: ast.cmpop, left: Val, right: Val) -> Val:
    if type(left.data) is Either or type(right.data) is Either:
        return _over(it, left, lambda a: _over(it, right, lambda b: truth(it, compare(it, op, a, b))))
    kind = type(op)
    if kind in _ORDERS:
        if it.play.timed:
            deadlines.note_comparison(it, left, right)
        result = _ordered(it, kind, left, right)
    elif kind in (ast.Eq, ast.NotEq):
        result = equal(it, left, right)
    elif kind in (ast.Is, ast.IsNot):
        result = _identical(left, right)
    else:
        result = contains(it, right, left)
    if kind in (ast.NotEq, ast.IsNot, ast.NotIn):
        result = opposite(it, result)
    if it.play.lists_operations:
        result = it.operates(_NAMES[kind], (right, left) if kind in (ast.In, ast.NotIn) else (left, right), result)
    return result.marked(left.marks).marked(right.marks)


def opposite(it: Walker, value: Val) -> Val:
    """An unknown stays one, since it may be a tensor of truths."""
    if type(data := value.data) is not Unknown or data.kind is object:
        return negated(truth(it, value))
    other = Unknown(kind=data.kind if data.kind is bool else None)
    other.choice, other.negated = _choice_about(value), not data.negated
    return value.reading(other)


def _asked(subject: Val, question: str, other: Val) -> Val:
    """The same question about one unknown gets the same unknown answer."""
    marks = union(subject.marks, other.marks)
    if type(subject.data) is not Unknown or type(other.data) not in (*SCALARS, Unknown) or is_partial(other.data):
        return Val(Unknown(), (), marks)
    asked: Unknown = subject.data
    return asked.derived.setdefault((question, other.data), Val(Unknown(), (), marks))


def _identical(left: Val, right: Val) -> Val:
    if left.data is right.data and not is_partial(left.data):
        return TRUE
    if (same := are_same(left.data, right.data)) is not None:
        return Val(same)
    if type(right.data) is Unknown:
        left, right = right, left
    first, second = left.data, right.data
    if type(first) is Unknown:
        if second is None and (first.kind or _unknown_truth(left).data is True):
            return FALSE
        is_other_kind = type(second) is bool and first.kind not in (None, bool)
        return FALSE if is_other_kind else _asked(left, "is", right)
    if type(first) is type(second) and type(first) in (int, float, str, bytes, tuple):
        return FALSE if type(first) is int and first != second else maybe(union(left.marks, right.marks))
    return FALSE


def equal(it: Walker, left: Val, right: Val) -> Val:
    if type(left.data) is Either or type(right.data) is Either:
        return compare(it, ast.Eq(), left, right)
    for one, other in ((left, right), (right, left)):
        if type(one.data) is Instance and (method := one.data.cls.member("__eq__")):
            if type(other.data) is Unknown:
                return _asked(other, "==", one)
            if (result := it.call(method, one, other)).data is not NotImplemented:
                return result
    left, right = it.as_operand(unwrapped(left)), it.as_operand(unwrapped(right))
    if type(right.data) is Unknown:
        left, right = right, left
    if type(left.data) is Unknown:
        return _equal_to_unknown(it, left, right)
    return _equal_data(it, left, right)


def _equal_to_unknown(it: Walker, subject: Val, other: Val) -> Val:
    data: Unknown = subject.data
    if (same := are_same(data, other.data)) is not None:
        return Val(same)
    if effects.is_function(data.name) and type(other.data) is not Unknown:
        return FALSE
    if data.kind in (int, bool) and type(other.data) in _NUMBERS:
        if other.data == 0:
            return opposite(it, subject)
        if _unknown_truth(subject).data is False:
            return FALSE
    return FALSE if other.data is None and data.kind else _asked(subject, "==", other)


def _equal_data(it: Walker, left: Val, right: Val) -> Val:
    first, second = left.data, right.data
    if type(first) in (str, bytes):
        it.spend(len(first) >> 10)
    if type(first) is str and type(second) is str and (HOLE in first or HOLE in second):
        return maybe(union(left.marks, right.marks)) if _may_be_equal(first, second) else FALSE
    if type(first) is not type(second) or type(first) in SCALARS or type(first) in (range, slice):
        is_open = any(type(one) is Instance and one.cls.open for one in (first, second))
        return maybe(union(left.marks, right.marks)) if is_open else Val(first == second)
    if type(first) in (tuple, Items):
        return _equal_items(it, *(one if type(one) is tuple else one.items for one in (first, second)))
    if type(first) is Table:
        return _equal_tables(it, first, second)
    if type(first) is Bound:
        return Val(first.function.data is second.function.data and first.receiver.data is second.receiver.data)
    return Val(first is second)


def _may_be_equal(first: str, second: str) -> bool:
    starts = [text.partition(HOLE)[0] for text in (first, second)]
    ends = [text.rpartition(HOLE)[2] for text in (first, second)]
    if any(
        HOLE not in whole and len(whole) < len(part.replace(HOLE, ""))
        for whole, part in ((first, second), (second, first))
    ):
        return False
    return (starts[0].startswith(starts[1]) or starts[1].startswith(starts[0])) and (
        ends[0].endswith(ends[1]) or ends[1].endswith(ends[0])
    )


def _equal_items(it: Walker, first: Sequence[Val], second: Sequence[Val]) -> Val:
    it.spend(len(first))
    if not first or not second:
        return negated(any_holds(it, map(_presence, (*first, *second))))
    if not (is_counted(first) and is_counted(second)):
        return maybe(marks_of((*first, *second)))
    if len(first) != len(second):
        return FALSE
    pairs = zip(first, second, strict=True)
    return negated(any_holds(it, (negated(truth(it, compare(it, ast.Eq(), a, b))) for a, b in pairs)))


def _equal_tables(it: Walker, first: Table, second: Table) -> Val:
    if not first.entries or not second.entries:
        return negated(any_holds(it, (*_presences(first), *_presences(second))))
    values = [value for table in (first, second) for _, value in table.entries]
    if first.other_keys or second.other_keys or not is_counted(values):
        return maybe(marks_of(values))
    ours, theirs = ({at: v for at, (_, v) in t.content.items() if resolved(v) is not ABSENT} for t in (first, second))
    if ours.keys() != theirs.keys() or (first.kind is dict) != (second.kind is dict):
        return FALSE
    return _equal_items(it, list(ours.values()), [theirs[at] for at in ours])


def _ordered(it: Walker, op: type, left: Val, right: Val) -> Val:
    function, name, reflected = _ORDERS[op]
    if type(left.data) in _NUMBERS and type(right.data) in _NUMBERS:
        return Val(function(left.data, right.data))
    for one, other, method_name in ((left, right, name), (right, left, reflected)):
        if type(one.data) is Instance and (method := one.data.cls.member(method_name)):
            return it.call(method, one, other)
    left, right = it.as_operand(left), it.as_operand(right)
    if type(left.data) is Unknown and op in (ast.GtE, ast.LtE) and left.data.kind is int:
        return opposite(it, _asked(left, "__lt__" if op is ast.GtE else "__gt__", right))
    parts: list[Val] = []
    try:
        return Val(function(plain(it, left, parts), plain(it, right, parts)), (), marks_of(parts))
    except NotKnownError:
        return _asked(left, name, right).marked(marks_of(parts))
    except TypeError:
        it.throw(TypeError, "no order", left, right)


def contains(it: Walker, container: Val, item: Val) -> Val:
    data = container.data
    if type(data) is Instance and (method := data.cls.member("__contains__")):
        return truth(it, it.call(method, container, item))
    container, data = unwrapped(container), unwrapped(container).data
    if is_vague(data) or type(data) is Items:
        sought(it, item)
    if type(data) in (str, bytes):
        return _in_text(it, container, unwrapped(item))
    if type(data) is Unknown:
        return _asked(container, "in", item)
    if type(data) is Table:
        return _in_table(it, data, item)
    if type(data) is range and type(item.data) is int:
        return Val(item.data in data)
    if type(data) in (tuple, Items, Stream, Instance, Class, range) or data is None:
        return any_holds(it, (_over(it, one, lambda leaf: _matches(it, leaf, item)) for one in it.items(container)))
    return maybe(union(container.marks, item.marks))


def _matches(it: Walker, candidate: Val, item: Val) -> Val:
    if candidate is ABSENT:
        return FALSE
    if type(candidate.data) is Many:
        return maybe(candidate.marks)
    return truth(it, equal(it, candidate, item)).marked(candidate.marks)


def _in_text(it: Walker, text: Val, part: Val) -> Val:
    if type(part.data) is not type(text.data) or is_partial(part.data):
        if type(part.data) in SCALARS and not is_partial(part.data):
            it.throw(TypeError, "not a string", text, part)
        return maybe(union(text.marks, part.marks))
    it.spend(len(text.data) >> 8)
    found = part.data in text.data
    return maybe(text.marks) if not found and is_partial(text.data) else Val(found)


def _in_table(it: Walker, table: Table, item: Val) -> Val:
    try:
        entry = table.content.get(key_of(it, item))
    except NotKnownError:
        return maybe(item.marks) if table.entries else FALSE
    found = _presence(entry[1]) if entry else FALSE
    if found.data is not True and (others := table.other_keys):
        return maybe(others.marks)
    return found


def choose(condition: Val, yes: Val, no: Val) -> Val:
    """One of two values by a tree of truths, with no fork."""
    choice, side = choice_of(condition)
    if choice is None:
        return (yes if side else no).marked(condition.marks)
    return either(choice, yes, no) if side else either(choice, no, yes)
