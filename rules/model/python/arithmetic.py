"""Binary and unary operators."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from rules.core.values import merged
from rules.model.python import deadlines, texts
from rules.model.python.containers import Items, Table
from rules.model.python.objects import Class, Instance, unwrapped
from rules.model.python.operations import maker_of
from rules.model.python.plain import bounded, rethrow, too_large
from rules.model.python.values import SCALARS, Either, Many, Unknown, Val, any_of, derived, marks_of, resolved
from rules.model.python.walker import MAX_BITS, MAX_ITEMS, MAX_TEXT, Walker

OPERATORS: dict[type, tuple[Callable[[Any, Any], Any], str]] = {
    ast.Add: (operator.add, "add"),
    ast.Sub: (operator.sub, "sub"),
    ast.Mult: (operator.mul, "mul"),
    ast.Div: (operator.truediv, "truediv"),
    ast.FloorDiv: (operator.floordiv, "floordiv"),
    ast.Mod: (operator.mod, "mod"),
    ast.Pow: (operator.pow, "pow"),
    ast.LShift: (operator.lshift, "lshift"),
    ast.RShift: (operator.rshift, "rshift"),
    ast.BitOr: (operator.or_, "or"),
    ast.BitAnd: (operator.and_, "and"),
    ast.BitXor: (operator.xor, "xor"),
    ast.MatMult: (operator.matmul, "matmul"),
}
_UNARY: dict[type, tuple[Callable[[Any], Any], str]] = {
    ast.USub: (operator.neg, "__neg__"),
    ast.UAdd: (operator.pos, "__pos__"),
    ast.Invert: (operator.invert, "__invert__"),
}
_SET_METHODS = {
    ast.BitOr: "union",
    ast.BitAnd: "intersection",
    ast.Sub: "difference",
    ast.BitXor: "symmetric_difference",
}
_NUMBERS = (int, float, bool)
_MAX_WAYS = 8


def binary(it: Walker, op: type, left: Val, right: Val) -> Val:
    if type(left.data) in _NUMBERS and type(right.data) in _NUMBERS:
        return _computed(it, op, left, right)
    left, right = resolved(left), resolved(right)
    if type(left.data) is Either or type(right.data) is Either:
        if getattr(left.data, "size", 1) * getattr(right.data, "size", 1) > _MAX_WAYS * 2:
            return binary(it, op, *(any_of([one]) if type(one.data) is Either else one for one in (left, right)))
        return it.split(left, lambda a: it.split(right, lambda b: binary(it, op, a, b)))
    name = OPERATORS[op][1]
    for one, other, special in ((left, right, f"__{name}__"), (right, left, f"__r{name}__")):
        method = one.data.cls.member(special) if type(one.data) is Instance else None
        if method and (result := it.call(method, one, other)).data is not NotImplemented:
            return result
    return _on_builtins(it, op, it.as_operand(unwrapped(left)), it.as_operand(unwrapped(right)))


def _on_builtins(it: Walker, op: type, left: Val, right: Val) -> Val:
    kinds = type(left.data), type(right.data)
    if op is ast.Mod and kinds[0] in (str, bytes):
        return texts.percent(it, left, right)
    if op is ast.Add and str in kinds and set(kinds) <= {str, Unknown}:
        return texts.concatenated(it, [left, right])
    if kinds[0] in SCALARS and kinds[1] in SCALARS:
        return _computed(it, op, left, right)
    if Items in kinds or tuple in kinds:
        return _on_sequences(it, op, left, right)
    if kinds[0] is Table and op in _SET_METHODS and (left.data.kind is not dict or op is ast.BitOr):
        if left.data.kind is not dict:
            return it.method(left, _SET_METHODS[op], right)
        copy = it.method(left, "copy")
        it.method(copy, "update", right)
        return copy
    if op is ast.BitOr and kinds == (Class, Class):
        return Val((left, right))
    return _unknown_result(it, op, left, right)


def _unknown_result(it: Walker, op: type, left: Val, right: Val) -> Val:
    kinds = {one.data.kind if type(one.data) is Unknown else type(one.data) for one in (left, right)}
    is_whole = kinds <= {int, bool} and op not in (ast.Div, ast.Pow)
    kind = int if is_whole else str if kinds == {str} else None
    if op is ast.BitOr and is_whole:  # statuses are gathered so, and only whether one is 0 matters
        for zero, other in ((left, right), (right, left)):
            if type(zero.data) is int and zero.data == 0:
                return other.marked(zero.marks)
    result = it.unknown("an operand is not known", left, right, kind=kind)
    if it.play.timed:
        deadlines.note_sum(op, left, right, result)
    return it.operates(OPERATORS[op][1], (left, right), result)


def _computed(it: Walker, op: type, left: Val, right: Val) -> Val:
    first, second = left.data, right.data
    if _would_be_huge(op, first, second):
        return too_large(it, left, right)
    try:
        result = OPERATORS[op][0](first, second)
    except (ArithmeticError, TypeError, ValueError) as error:
        rethrow(it, error, left, right)
    if type(result) not in SCALARS:
        return it.unknown("complex numbers are not modelled", left, right)
    return bounded(it, Val(result, merged(left.origins, right.origins), marks_of((left, right))))


def _would_be_huge(op: type, first: Any, second: Any) -> bool:
    if op is ast.Mult and (type(first) in (str, bytes) or type(second) in (str, bytes)):
        text, count = (first, second) if type(first) in (str, bytes) else (second, first)
        return isinstance(count, int) and max(len(text), 1) * abs(count) > MAX_TEXT
    if not (isinstance(first, int) and isinstance(second, int)):
        return False
    return (op is ast.Pow and first.bit_length() * second > MAX_BITS * 2) or (op is ast.LShift and second > MAX_BITS)


def _on_sequences(it: Walker, op: type, left: Val, right: Val) -> Val:
    sequence, other = (left, right) if type(left.data) in (Items, tuple) else (right, left)
    if op is ast.Add and type(other.data) in (type(sequence.data), Unknown):
        items = [*it.items(left), *it.items(right)]
    elif op is ast.Mult and type(other.data) in (int, bool):
        items = list(it.items(sequence))
        if max(len(items), 1) * abs(other.data) > MAX_ITEMS:
            return too_large(it, left, right)
        items *= other.data
    elif op is ast.Mult and type(other.data) is Unknown and other.data.kind is int:
        items = [Val(Many(), (), other.marks)]
    else:
        return it.unknown("an operand is not known", left, right)
    if len(items) > MAX_ITEMS:
        return too_large(it, left, right)
    it.spend(len(items) >> 3)
    like = derived(None, (left, right))
    return it.new_list(items, like) if type(sequence.data) is Items else like.reading(tuple(items))


def in_place(it: Walker, op: type, left: Val, right: Val) -> Val:
    if type(left.data) is Either:
        return it.split(left, lambda leaf: in_place(it, op, leaf, right))
    data = left.data
    if type(data) is Instance and (method := data.cls.member(f"__i{OPERATORS[op][1]}__")):
        return it.call(method, left, right)
    if type(data) is Items and op is ast.Add:
        it.method(left, "extend", right)
        return left
    if it.onlooker and it.onlooker.follows(left):
        return it.operates(f"i{OPERATORS[op][1]}", (left, right), left)
    result = binary(it, op, left, right)
    if type(data) is Unknown and (made := maker_of(result)) and made.result is result:
        made.name = f"i{OPERATORS[op][1]}"
    if type(data) in (Items, Table) and type(result.data) is type(data) and getattr(data, "kind", 0) is not frozenset:
        it.heap.put(data, result.data.content.copy())
        return left
    return result


def unary(it: Walker, op: type, operand: Val) -> Val:
    function, special = _UNARY[op]
    if type(operand.data) is Either:
        return it.split(operand, lambda leaf: unary(it, op, leaf))
    if type(operand.data) is Instance and (method := operand.data.cls.member(special)):
        return it.call(method, operand)
    data = unwrapped(operand).data
    if type(data) in (int, bool) or (type(data) is float and op is not ast.Invert):
        return operand.reading(function(data))
    return it.operates(special.strip("_"), [operand], it.unknown("an operand is not known", operand))
