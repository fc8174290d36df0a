"""The methods of the built-in containers, and of `object`."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from rules.model.python import comparing
from rules.model.python.attributes import store_attribute
from rules.model.python.calls import bare_instance
from rules.model.python.containers import OTHER_KEYS, Items, Table
from rules.model.python.iteration import if_present, take_next
from rules.model.python.library import strings
from rules.model.python.library.ordering import in_order
from rules.model.python.objects import Arguments, Class, Instance, Native, Stream, builtin_class, unwrapped
from rules.model.python.paths import negated
from rules.model.python.plain import NotKnownError, key_of
from rules.model.python.spoiling import spoil
from rules.model.python.subscripts import builtin_item, limit_size, look_up, set_builtin_item, store
from rules.model.python.values import (
    ABSENT,
    NONE,
    Many,
    Unknown,
    Val,
    is_counted,
    marks_of,
    present,
    resolved,
    unknown_from,
)
from rules.model.python.walker import Walker

Method = Callable[[Walker, Val, Arguments], Val | None]


def _methods(real: type, keeps_eithers: str = "", /, **methods: Method) -> dict[str, Native]:
    """Each is given its receiver apart from the other arguments."""

    def native(name: str, method: Method) -> Native:
        def run(it: Walker, arguments: Arguments) -> Val:
            receiver = arguments.get(0)
            if not _is_of(unwrapped(receiver).data, real):
                return it.unknown(f"`{name}` is called on something else", *arguments.values)
            keeps = name in ("__init__", "__getitem__", "__setattr__")
            return method(it, receiver if keeps else unwrapped(receiver), arguments.rest) or NONE

        return Native(run, name, splits=name not in keeps_eithers.split())

    return {name: native(name, method) for name, method in methods.items()}


def _is_of(data: Any, real: type) -> bool:
    if real in (dict, set):
        return type(data) is Table and (data.kind is dict) == (real is dict)
    return real is object or type(data) is (Items if real is list else real)


def _spoiled(it: Walker, receiver: Val, *causes: Val) -> Val:
    result = it.unknown("the container's items are not known", receiver, *causes, *it.items(receiver)[-1:])
    spoil(it, [receiver], result.marks)
    return result


def _extend(it: Walker, receiver: Val, items: Sequence[Val]) -> None:
    it.spend(len(items) >> 3)
    it.heap.edit(receiver.data).extend([item.marked(it.control) for item in items])
    limit_size(it, receiver.data)


def _insert(it: Walker, receiver: Val, given: Arguments) -> None:
    index = given.get(0).data
    it.spend(len(receiver.data.content) >> 5)
    if type(index) is int and abs(index) < 1 << 32 and (index == 0 or is_counted(receiver.data.content)):
        it.heap.edit(receiver.data).insert(index, given.get(1))
    else:
        _spoiled(it, receiver, given.get(0))


def _pop_item(it: Walker, receiver: Val, given: Arguments) -> Val:
    index, items = given.get(0, default=Val(-1)), it.items(receiver)
    at = index.data
    if type(at) is not int or not is_counted(items[: at + 1] if at >= 0 else items[at:]):
        return _spoiled(it, receiver, index)
    value = builtin_item(it, receiver, index)
    left = list(items)
    del left[at]
    it.spend(len(left) >> 5)
    it.heap.put(receiver.data, left)
    return value


def _positions(it: Walker, receiver: Val, wanted: Val) -> list[int] | None:
    items = it.items(receiver)
    truths = [resolved(it.truth(comparing.compare(it, ast.Eq(), item, wanted))).data for item in items]
    it.spend(len(items))
    is_known = is_counted(items) and all(type(truth) is bool for truth in truths)
    return [index for index, truth in enumerate(truths) if truth] if is_known else None


def _index(it: Walker, receiver: Val, given: Arguments) -> Val:
    found = _positions(it, receiver, given.get(0)) if len(given.positional) == 1 else None
    if found is None:
        return unknown_from(receiver, *given.values, *it.items(receiver), kind=int)
    return receiver.reading(found[0]) if found else it.throw(ValueError, "not there", receiver, given.get(0))


def _count(it: Walker, receiver: Val, given: Arguments) -> Val:
    found, items = _positions(it, receiver, given.get(0)), it.items(receiver)
    if found is None:
        return unknown_from(receiver, *given.values, *items, kind=int)
    return receiver.reading(len(found)).marked(marks_of(items))


def _sort(it: Walker, receiver: Val, given: Arguments) -> None:
    it.heap.put(receiver.data, in_order(it, receiver.data.items, given))


def pairs_of(it: Walker, source: Val) -> list[tuple[Val, Val]]:
    """The entries of a mapping, or the pairs of an iterable."""
    table = unwrapped(resolved(source)).data
    if type(table) is Table and table.kind is dict:
        return table.entries
    if type(table) is Instance and table.cls.member("keys"):
        keys = it.items(it.method(source, "keys"))
        return [
            (key, it.method(source, "__getitem__", key) if is_counted([key]) else unknown_from(key)) for key in keys
        ]
    pairs = []
    for item in it.items(source):
        both = [] if type(item.data) is Many else it.items(present(item))
        if len(both) == 2 and is_counted(both):
            pairs.append((both[0], if_present(item, both[1])))
        else:
            pairs.append((Val(Many(), (), item.marks), unknown_from(item)))
    return pairs


def _put(it: Walker, table: Table, key: Val, value: Val) -> None:
    it.spend()
    if is_counted([value]):
        it.split(key, lambda leaf: store(it, table, leaf, value))
    else:
        it.split(value, lambda leaf: None if leaf is ABSENT else _put(it, table, key, leaf))


def _update(it: Walker, receiver: Val, given: Arguments) -> None:
    table = unwrapped(receiver).data
    pairs = pairs_of(it, given.positional[0]) if given.positional else []
    for key, value in (*pairs, *((Val(name), value) for name, value in given.named.items())):
        _put(it, table, key, value)
    if given.others:
        store(it, table, given.others, given.others)


def _get(it: Walker, receiver: Val, given: Arguments) -> Val:
    key, default = given.get(0), given.get(1)
    found = it.split(key, lambda leaf: look_up(it, receiver.data, leaf))
    try:
        key_of(it, key)
    except NotKnownError:
        if type(found.data) is Unknown:
            found.data.kind = None
    return it.or_else(found, lambda: default).marked(receiver.marks).marked(key.marks)


def _set_default(it: Walker, receiver: Val, given: Arguments) -> Val:
    def missing() -> Val:
        store(it, receiver.data, given.get(0), given.get(1))
        return given.get(1)

    return it.or_else(look_up(it, receiver.data, given.get(0)), missing)


def _pop_key(it: Walker, receiver: Val, given: Arguments) -> Val:
    def missing() -> Val:
        return given.positional[1] if len(given.positional) > 1 else it.throw(KeyError, "no such key", given.get(0))

    value = it.or_else(look_up(it, receiver.data, given.get(0)), missing)
    store(it, receiver.data, given.get(0), ABSENT)
    return value


def _view(name: str, part: Callable[[Val, Val], Val]) -> Method:
    def run(it: Walker, receiver: Val, given: Arguments) -> Val:
        entries = receiver.data.entries
        it.spend(len(entries))
        items = [
            key if type(key.data) is Many else if_present(value, part(key, present(value))) for key, value in entries
        ]
        made = it.new_list(items, receiver)
        made.data.view = name
        return made

    return run


def _copy_table(it: Walker, receiver: Val, given: Arguments) -> Val:
    it.spend(len(receiver.data.content) >> 3)
    return receiver.reading(Table(it.heap, dict(receiver.data.content), receiver.data.kind))


def _from_keys(it: Walker, given: Arguments) -> Val:
    made = it.new_dict({})
    for key in it.items(given.get(0)):
        _put(it, made.data, present(key), if_present(key, given.get(1)))
    return made.marked(given.get(0).marks)


def _add_all(it: Walker, receiver: Val, given: Arguments) -> None:
    table: Table = unwrapped(receiver).data
    for item in (item for source in given.positional for item in it.items(source)):
        _add(it, table, item)


def _add(it: Walker, table: Table, item: Val) -> None:
    def add(leaf: Val) -> None:
        try:
            key_of(it, leaf)
        except NotKnownError:
            it.heap.edit(table)[OTHER_KEYS] = Val(Many(), (), leaf.marks).marked(it.control), NONE
        else:
            store(it, table, leaf, NONE)

    it.spend()
    it.split(item, lambda leaf: None if leaf is ABSENT else add(leaf))


def _filtered(keeps: bool) -> Method:
    def run(it: Walker, receiver: Val, given: Arguments) -> Val:
        items = list(it.items(receiver))
        for source in given.positional:
            other = it.construct(builtin_class(set), Arguments([source]))
            tests = [comparing.contains(it, other, present(item)) for item in items]
            tests = [it.truth(test) if keeps else negated(it.truth(test)) for test in tests]
            items = [comparing.choose(test, item, ABSENT) for test, item in zip(tests, items, strict=True)]
        made = receiver.reading(Table(it.heap, {}, receiver.data.kind)).marked(marks_of(given.positional))
        _add_all(it, made, Arguments([Val(tuple(items))]))
        return made

    return run


def _union(it: Walker, receiver: Val, given: Arguments) -> Val:
    made = _copy_table(it, receiver, given)
    _add_all(it, made, given)
    return made


def _within(it: Walker, inner: Val, outer: Val) -> Val:
    rest = _filtered(False)(it, it.construct(builtin_class(set), Arguments([inner])), Arguments([outer]))
    return negated(it.truth(rest or NONE))


def _new(it: Walker, given: Arguments) -> Val:
    cls = given.get(0).data
    return bare_instance(it, cls, given.rest) if type(cls) is Class else unknown_from(*given.values)


def _store_attribute(it: Walker, receiver: Val, given: Arguments) -> None:
    if type(given.get(0).data) is str:
        store_attribute(it, receiver, given.get(0).data, given.get(1))


def _next(it: Walker, given: Arguments) -> Val:
    return it.or_else(take_next(it, given.get(0)), lambda: it.throw(StopIteration, "at its end"))


_READING: dict[str, Method] = {
    "__getitem__": lambda it, self, given: builtin_item(it, self, given.get(0)),
    "__contains__": lambda it, self, given: comparing.contains(it, self, given.get(0)),
    "__iter__": lambda it, self, given: self,
}
_WRITING: dict[str, Method] = {
    "__setitem__": lambda it, self, given: set_builtin_item(it, self, given.get(0), given.get(1)),
    "__delitem__": lambda it, self, given: set_builtin_item(it, self, given.get(0), ABSENT),
    "clear": lambda it, self, given: it.heap.put(self.data, type(self.data.content)()),
}
_SETS = _methods(
    set,
    "add",
    __contains__=_READING["__contains__"],
    __init__=_add_all,
    add=lambda it, self, given: _add(it, self.data, given.get(0)),
    update=_add_all,
    clear=_WRITING["clear"],
    discard=lambda it, self, given: store(it, self.data, given.get(0), ABSENT),
    remove=lambda it, self, given: _pop_key(it, self, given) and NONE,
    copy=_copy_table,
    union=_union,
    intersection=_filtered(True),
    difference=_filtered(False),
    issubset=lambda it, self, given: _within(it, self, given.get(0)),
    issuperset=lambda it, self, given: _within(it, given.get(0), self),
    isdisjoint=lambda it, self, given: negated(it.truth(it.method(self, "intersection", given.get(0)))),
    **dict.fromkeys(
        ("pop", "difference_update", "intersection_update", "symmetric_difference_update"),
        lambda it, self, given: _spoiled(it, self, *given.values),
    ),
)

METHODS: dict[type, dict[str, Native]] = strings.METHODS | {
    object: _methods(
        object,
        "__setattr__ __init__ __init_subclass__",
        __init__=lambda it, self, given: None,
        __init_subclass__=lambda it, self, given: None,
        __setattr__=_store_attribute,
    )
    | {"__new__": Native(_new, splits=False)},
    BaseException: _methods(
        object,
        "__init__",
        __init__=lambda it, self, given: store_attribute(it, self, "args", Val(tuple(given.positional))),
        with_traceback=lambda it, self, given: self,
        add_note=lambda it, self, given: None,
    ),
    tuple: _methods(tuple, **_READING, index=_index, count=_count),
    list: _methods(
        list,
        "append extend",
        **_READING,
        **_WRITING,
        __init__=lambda it, self, given: _extend(it, unwrapped(self), it.items(given.get(0, default=Val(())))),
        append=lambda it, self, given: _extend(it, self, [given.get(0)]),
        extend=lambda it, self, given: _extend(it, self, it.items(given.get(0))),
        insert=_insert,
        pop=_pop_item,
        remove=lambda it, self, given: _pop_item(it, self, Arguments([_index(it, self, given)])) and NONE,
        index=_index,
        count=_count,
        sort=_sort,
        reverse=lambda it, self, given: it.heap.put(self.data, list(reversed(it.items(self)))),
        copy=lambda it, self, given: it.new_list(self.data.content, self),
    ),
    dict: _methods(
        dict,
        "get",
        **_READING,
        **_WRITING,
        __init__=_update,
        update=_update,
        get=_get,
        setdefault=_set_default,
        pop=_pop_key,
        popitem=lambda it, self, given: _spoiled(it, self),
        keys=_view("keys", lambda key, value: key),
        values=_view("values", lambda key, value: value),
        items=_view("items", lambda key, value: Val((key, value), value.origins or key.origins)),
        copy=_copy_table,
    )
    | {"fromkeys": Native(_from_keys)},
    set: _SETS,
    frozenset: _SETS,
    Stream: {"__next__": Native(_next), "close": Native(lambda it, given: NONE)},
}
