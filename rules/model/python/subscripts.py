"""Reading, writing and deleting items."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from rules.core.values import HOLE
from rules.model.python.containers import Items, Table
from rules.model.python.heap import Choice
from rules.model.python.objects import Class, Instance, unwrapped
from rules.model.python.plain import NotKnownError, bounded, key_of, rethrow
from rules.model.python.spoiling import spoil
from rules.model.python.values import (
    ABSENT,
    Either,
    Many,
    Unknown,
    Val,
    any_of,
    either,
    is_counted,
    marks_of,
    mutables,
    present,
    resolved,
    union,
    unknown_from,
)
from rules.model.python.walker import MAX_ITEMS, Walker

_FEW_ENTRIES = 8


def get_item(it: Walker, container: Val, key: Val) -> Val:
    if type(container.data) is Either or type(key.data) is Either:
        return it.split(container, lambda c: it.split(key, lambda k: get_item(it, c, k)))
    data = container.data
    if type(data) is Class:
        method = data.meta and data.meta.member("__getitem__")
        return it.call(method, container, key) if method else container
    if type(data) is Instance and (method := data.cls.member("__getitem__")):
        return it.call(method, container, key).marked(container.marks)
    return builtin_item(it, container, key)


def builtin_item(it: Walker, container: Val, key: Val) -> Val:
    inner = unwrapped(container)
    data, kind = inner.data, type(inner.data)
    if kind is Table:
        found = it.or_else(look_up(it, data, key), lambda: _missing(it, container, key))
    elif kind in (tuple, Items):
        found = _sequence_item(it, inner, unwrapped(key))
    elif kind in (str, bytes, range):
        found = _text_item(it, inner, unwrapped(key))
    elif data is None:
        it.throw(TypeError, "not subscriptable", container)
    else:
        found = it.unknown("what is indexed is not known", container, key)
        found.data.aliases = mutables([container]) if kind is Unknown else ()
        found = it.operates("getitem", (container, key), found)
    return found.marked(container.marks).marked(key.marks)


def _missing(it: Walker, container: Val, key: Val) -> Val:
    if type(container.data) is Instance and (method := container.data.cls.member("__missing__")):
        return it.call(method, container, key)
    return it.throw(KeyError, "no such key", container, key)


def look_up(it: Walker, table: Table, key: Val) -> Val:
    """`ABSENT` on paths where the table lacks the key. An unknown key is taken to be there."""
    try:
        entry = table.content.get(key_of(it, key))
    except NotKnownError:
        if not table.entries:
            return ABSENT
        it.spend(len(table.content) >> 2)
        marks = it.unknown("the key is not known", key).marks
        if it.play.cases_at is not None and len(table.entries) <= _FEW_ENTRIES:
            return reduce(lambda rest, one: either(Choice(marks), one, rest), (present(v) for _, v in table.entries))
        found = any_of((value for _, value in table.entries), marks)
        found.data.kind = None
        return found
    found = resolved(entry[1]) if entry else ABSENT
    others = table.other_keys
    return it.or_else(found, lambda: unknown_from(others)) if others else found


def _sequence_item(it: Walker, sequence: Val, key: Val) -> Val:
    items = it.items(sequence)
    index = key.data
    if type(index) is slice:
        if is_counted(items) or (index.stop is None and not index.step and _is_reached(items, (index.start or 0) - 1)):
            picked = _picked(it, list(items), key)
        elif index.start is None and not index.step and (index.stop or 0) > 0 and _is_reached(items, index.stop - 1):
            picked = list(items[index])
        else:
            picked = [Val(Many(), (), marks_of(items))]
        return it.new_list(picked, sequence) if type(sequence.data) is Items else sequence.reading(tuple(picked))
    if type(index) in (int, bool):
        near = items[: index + 1] if index >= 0 else items[index:]
        it.spend(len(near) >> 5)
        if is_counted(near):
            item: Val = _picked(it, items, key)
            return item
    found = any_of([item for item in items if type(item.data) is not Many], marks_of(items))
    found.data.kind = None
    return found.marked(it.unknown("the index is not known", key, found).marks)


def _is_reached(items: Sequence[Val], index: int) -> bool:
    return index >= -1 and is_counted(items[: index + 1])


def _picked(it: Walker, real: Any, key: Val) -> Any:
    try:
        return real[key.data]
    except (IndexError, TypeError, ValueError) as error:
        rethrow(it, error, key)


def _text_item(it: Walker, text: Val, key: Val) -> Val:
    data, index = text.data, key.data
    if type(index) not in (int, bool, slice):
        return it.unknown("the index is not known", text, key)
    if type(data) is str and HOLE in data:
        start = data.partition(HOLE)[0]
        bounds = (index.start or 0, index.stop) if type(index) is slice else (index, index + 1)
        if getattr(index, "step", None) or bounds[1] is None or not 0 <= bounds[0] <= bounds[1] <= len(start):
            return unknown_from(text, kind=str)
    picked = _picked(it, data, key)
    return bounded(it, text.reading(picked))


def set_item(it: Walker, container: Val, key: Val, value: Val) -> None:
    """`ABSENT` deletes the item."""
    if type(container.data) is Either or type(key.data) is Either:
        it.split(container, lambda c: it.split(key, lambda k: set_item(it, c, k, value)))
        return
    data = container.data
    if type(data) is Instance and (method := data.cls.member("__delitem__" if value is ABSENT else "__setitem__")):
        it.call(method, container, key, *([] if value is ABSENT else [value]))
    else:
        set_builtin_item(it, unwrapped(container), key, value)


def set_builtin_item(it: Walker, container: Val, key: Val, value: Val) -> None:
    data = container.data
    it.spend(len(data.content) >> 5 if type(data) is Items else 0)
    if type(data) is Table:
        store(it, data, key, value)
    elif type(data) is Items and type(key.data) in (int, slice) and is_counted(data.content):
        given = list(it.items(value)) if type(key.data) is slice and value is not ABSENT else value.marked(it.control)
        try:
            if value is ABSENT:
                del it.heap.edit(data)[key.data]
            else:
                it.heap.edit(data)[key.data] = given
        except (IndexError, ValueError) as error:
            rethrow(it, error, key)
        limit_size(it, data)
    elif type(data) is Items and key.data == slice(None) and value is not ABSENT:
        it.heap.put(data, list(it.items(value)))
    else:
        it.operates("setitem", (container, key, value))
        spoil(it, [container], it.unknown("the index is not known", container, key).marks)


def store(it: Walker, table: Table, key: Val, value: Val) -> None:
    if it.onlooker:
        it.onlooker.stores(table, key, value)
    try:
        hashed = key_of(it, key)
    except NotKnownError:
        marks = union(it.unknown("the key is not known", key).marks, union(value.marks, it.control))
        it.spend(len(table.content))
        it.heap.put(table, table.spoiled(marks, keeps_keys=value is not ABSENT))
        return
    entries = it.heap.edit(table)
    if value is ABSENT:
        entries.pop(hashed, None)
        return
    old = entries.get(hashed)
    if old and resolved(old[1]) is ABSENT:
        del entries[hashed]
    entries[hashed] = old[0] if old else key, value.marked(it.control)


def limit_size(it: Walker, items: Items) -> None:
    if len(items.content) > MAX_ITEMS:
        it.heap.put(items, [Val(Many(), (), it.gap("the list is too long to work out"))])
