from typing import Any

from rules.model.python.restated.natives import _bind, _is_known, _is_plain_instance, _not_implemented, _unknown

MISSING = object()


class Field:
    def __init__(self, *, default: Any = MISSING, default_factory: Any = MISSING, **options: Any) -> None:
        self.default, self.default_factory = default, default_factory
        self.init, self.compare = options.get("init", True), options.get("compare", True)
        self.kw_only, self.metadata = options.get("kw_only", False), options.get("metadata") or {}
        self.name = ""
        self.type: Any = None
        self.is_stored = True


field = Field


def dataclass(cls: Any = None, /, **options: Any) -> Any:
    if cls is None:
        return lambda cls: dataclass(cls, **options)
    own = vars(cls)
    cls.__dataclass_fields__ = declared = _declared(cls, options.get("kw_only", False))
    setattr(cls, "__match_args__", tuple(name for name, one in declared.items() if one.init and not one.kw_only))
    if options.get("init", True) and "__init__" not in own:
        cls.__init__ = _initialiser(declared, cls.__match_args__)
    if options.get("eq", True) and "__eq__" not in own:
        cls.__eq__ = lambda a, b: _compared(a) == _compared(b) if type(a) is type(b) else _not_implemented()
    if options.get("frozen"):
        cls._identity_ = _compared
    if options.get("order"):
        cls._order_ = _compared
        cls.__lt__ = lambda a, b: _compared(a) < _compared(b)
        cls.__le__ = lambda a, b: _compared(a) <= _compared(b)
    return cls


def _declared(cls: Any, kw_only: bool) -> dict[str, Field]:
    declared: dict[str, Field] = {}
    for base in reversed(cls.__mro__[1:]):
        declared.update(vars(base).get("__dataclass_fields__", {}))
    for name, kind in vars(cls).get("__annotations__", {}).items():
        marker = kind if _is_known(kind) else None
        kw_only = kw_only or marker == "KW_ONLY"
        if marker not in ("ClassVar", "KW_ONLY"):
            default = getattr(cls, name) if any(name in vars(owner) for owner in cls.__mro__) else MISSING
            one = default if _is_known(default) and isinstance(default, Field) else Field(default=default)
            one.name, one.type, one.kw_only = name, kind, one.kw_only or kw_only
            one.is_stored = marker != "InitVar"
            declared[name] = one
            if one is default and _is_given(one.default):
                setattr(cls, name, one.default)
    return declared


def _is_given(value: Any) -> Any:
    return not _is_known(value) or value is not MISSING


def _initialiser(declared: dict[str, Field], positional: Any) -> Any:
    def initialise(self: Any, *args: Any, **named: Any) -> None:
        given = dict(zip(positional, args, strict=False), **named)
        passed_on = []
        for name, one in declared.items():
            if name in given:
                value = given[name]
            elif one.default_factory is not MISSING:
                value = one.default_factory()
            elif _is_given(one.default):
                value = one.default
            else:
                value = _unknown("the field is given no value")
            if one.is_stored:
                _bind(self, name, value)
            else:
                passed_on.append(value)
        if any("__post_init__" in vars(owner) for owner in type(self).__mro__):
            self.__post_init__(*passed_on)

    return initialise


def fields(thing: Any) -> Any:
    return tuple(one for one in thing.__dataclass_fields__.values() if one.is_stored)


def _compared(self: Any) -> Any:
    return tuple([getattr(self, one.name) for one in fields(self) if one.compare])


def is_dataclass(thing: Any) -> bool:
    return hasattr(thing, "__dataclass_fields__")


def replace(thing: Any, /, **changes: Any) -> Any:
    return type(thing)(**{**{one.name: getattr(thing, one.name) for one in fields(thing) if one.init}, **changes})


def _taken_apart(thing: Any, whole: Any) -> Any:
    if not _is_known(thing):
        return thing
    if type(thing) in (list, tuple):
        return type(thing)([_taken_apart(item, whole) for item in thing])
    if isinstance(thing, dict):
        return {key: _taken_apart(value, whole) for key, value in thing.items()}
    return whole(thing) if _is_plain_instance(thing) and is_dataclass(thing) else thing


def asdict(thing: Any) -> Any:
    return {one.name: _taken_apart(getattr(thing, one.name), asdict) for one in fields(thing)}


def astuple(thing: Any) -> Any:
    return tuple(_taken_apart(getattr(thing, one.name), astuple) for one in fields(thing))
