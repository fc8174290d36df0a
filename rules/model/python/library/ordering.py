"""`sorted`, `min` and `max`."""

from collections.abc import Callable, Sequence
from typing import Any

from rules.core.values import merged
from rules.model.python.objects import Arguments, Instance, unwrapped
from rules.model.python.plain import NotKnownError, plain, rethrow
from rules.model.python.values import Many, Val, any_of, is_counted, marks_of, resolved
from rules.model.python.walker import Walker


def _keys(it: Walker, items: Sequence[Val], given: Arguments) -> list[Any]:
    if not is_counted(items):
        raise NotKnownError
    function = given.get(None, "key")
    keys = list(items) if function.data is None else [it.call(function, item) for item in items]
    it.spend(len(keys) * max(len(keys).bit_length() >> 2, 1))
    return [_comparable(it, key) for key in keys]


def _comparable(it: Walker, key: Val) -> Any:
    it.spend()
    key = resolved(key)
    if type(key.data) is Instance and (order := key.data.cls.member("_order_")):
        return _comparable(it, it.call(order, key))
    if type(key.data) is Instance and key.data.cls.member("__lt__"):
        raise NotKnownError
    if type(unwrapped(key).data) is tuple:
        return tuple([_comparable_or_not(it, part) for part in unwrapped(key).data])
    return plain(it, key)


class _Incomparable:
    """The later parts of a key are mostly never looked at."""

    def __eq__(self, other: object) -> bool:
        raise NotKnownError

    __lt__ = __gt__ = __eq__
    __hash__ = object.__hash__


def _comparable_or_not(it: Walker, part: Val) -> Any:
    try:
        return _comparable(it, part)
    except NotKnownError:
        return _Incomparable()


def in_order(it: Walker, items: Sequence[Val], given: Arguments) -> list[Val]:
    if len(items) < 2 and is_counted(items):
        return list(items)
    try:
        keys = _keys(it, items, given)
        backwards = bool(plain(it, given.get(None, "reverse")))
        return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__, reverse=backwards)]
    except NotKnownError:
        marks = it.unknown("the order is not known", *items).marks
        if is_counted(items):
            return [any_of(items[:64], marks) if len(items) <= 64 else any_of([], marks) for _ in items]
        return list(items) if len(items) == 1 else [Val(Many(), (), marks)]
    except TypeError as error:
        rethrow(it, error)


def extreme(pick: Callable[..., Any]) -> Callable[[Walker, Arguments], Val]:
    def run(it: Walker, given: Arguments) -> Val:
        items = it.items(given.get(0)) if len(given.positional) == 1 else given.positional
        marks = marks_of((*given.values, *items))
        if not items and not given.others:
            return given.named.get("default", None) or it.throw(ValueError, "empty", *given.values)
        try:
            if given.others:
                raise NotKnownError
            keys = _keys(it, items, given)
            found: Val = items[pick(range(len(items)), key=keys.__getitem__)]
        except NotKnownError:
            vague = any_of([item for item in items if type(item.data) is not Many], marks)
            vague.data.kind = vague.data.kind if is_counted(items) and not given.others else None
            return vague.marked(it.unknown("what is compared is not known", vague).marks)
        except TypeError as error:
            rethrow(it, error, *items)
        return Val(found.data, merged(found.origins, *(item.origins for item in items[:8])), marks)

    return run
