from typing import Any


def _getter(get: Any, keys: Any) -> Any:
    return lambda thing: get(thing, keys[0]) if len(keys) == 1 else tuple(get(thing, key) for key in keys)


def getitem(thing: Any, key: Any) -> Any:
    return thing[key]


def _dotted(thing: Any, name: str) -> Any:
    for part in name.split("."):
        thing = getattr(thing, part)
    return thing


def itemgetter(*keys: Any) -> Any:
    return _getter(getitem, keys)


def attrgetter(*names: str) -> Any:
    return _getter(_dotted, names)


def methodcaller(name: str, *args: Any, **named: Any) -> Any:
    return lambda thing: getattr(thing, name)(*args, **named)


_OPERATORS: dict[str, Any] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "truediv": lambda a, b: a / b,
    "floordiv": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
    "or_": lambda a, b: a | b,
    "and_": lambda a, b: a & b,
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: a != b,
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "contains": lambda a, b: b in a,
    "not_": lambda a: not a,
}
globals().update(_OPERATORS)
