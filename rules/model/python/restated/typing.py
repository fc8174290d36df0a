import collections
from typing import Any

_rows: Any = collections

TYPE_CHECKING = False


class Generic:
    _is_whole_ = True


Protocol = Generic


class NamedTuple(_rows._Row):  # type: ignore[misc]
    def __new__(cls, *args: Any, **named: Any) -> Any:
        if cls is NamedTuple:
            return collections.namedtuple(args[0], [name for name, _ in args[1]])
        return super().__new__(cls, *args, **named)

    def __init_subclass__(cls) -> None:
        if NamedTuple in cls.__bases__:
            own = vars(cls)
            names = list(own.get("__annotations__", ()))
            cls._declare(names, {name: own[name] for name in names if name in own})


class TypedDict:
    def __new__(cls, *args: Any, **named: Any) -> Any:
        return dict(*args, **named)


def cast(kind: Any, value: Any) -> Any:
    return value


def final(thing: Any) -> Any:
    return thing


overload = override = no_type_check = runtime_checkable = final


def NewType(name: str, kind: Any) -> Any:
    return final
