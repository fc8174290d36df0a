"""Calls of the built-in classes."""

from collections.abc import Callable

from rules.core.values import merged
from rules.model.python.containers import Table
from rules.model.python.definitions import new_class
from rules.model.python.objects import Arguments, Class, Descriptor, Instance, Native, Super, class_of, unwrapped
from rules.model.python.plain import call_pure, pure
from rules.model.python.values import Either, Unknown, Val, any_of, derived, is_partial, resolved
from rules.model.python.walker import Walker

Constructor = Callable[[Walker, Arguments], Val]
_EMPTY = Val(())


def construct(it: Walker, cls: Class, arguments: Arguments, meta: Class | None = None) -> Val:
    if cls.derives_from(BaseException):
        return it.new_error(cls, *arguments.positional)
    if cls.real is type and len(arguments.positional) == 3:
        return new_class(it, arguments, meta)
    if cls.real is object:
        return Val(Instance(it.heap, cls, {}))
    if cls.real not in _CONSTRUCTORS:
        return it.unknown(f"`{cls.name}` is not modelled", *arguments.values)
    return it.invoke(Val(Native(_CONSTRUCTORS[cls.real], splits=cls.real in _SPLITTING)), arguments)


def _number(real: type) -> Constructor:
    def run(it: Walker, given: Arguments) -> Val:
        first = unwrapped(given.get(0))
        if type(first.data) is Unknown and first.data.kind in (real, bool):
            return first
        if type(first.data) is Instance and (method := first.data.cls.member(f"__{real.__name__}__")):
            return it.call(method, first)
        if real is int and type(first.data) is str and len(first.data) > 2000:
            return it.unknown("the number is too large", first, kind=int)
        return call_pure(it, real, given, real)

    return run


def _str(it: Walker, given: Arguments) -> Val:
    if len(given.values) > 1:
        return it.invoke(it.attribute(given.get(0), "decode"), given.rest)
    return unwrapped(it.text(given.get(0, "object", Val(""))))


def _bytes(it: Walker, given: Arguments) -> Val:
    first = given.get(0, default=Val(b""))
    if type(first.data) is str and not is_partial(first.data):
        return it.invoke(it.attribute(first, "encode"), given.rest)
    return first if type(first.data) is bytes else it.unknown("`bytes` is given what is not known", first)


def _list(it: Walker, given: Arguments) -> Val:
    source = given.get(0, default=_EMPTY)
    return it.new_list(it.items(source), source)


def _tuple(it: Walker, given: Arguments) -> Val:
    source = given.get(0, default=_EMPTY)
    return source.reading(tuple(it.items(source)))


def _table(kind: type) -> Constructor:
    def run(it: Walker, given: Arguments) -> Val:
        made = derived(Table(it.heap, {}, kind), given.positional)
        it.invoke(it.attribute(made, "update"), given)
        return made

    return run


def _type(it: Walker, given: Arguments) -> Val:
    cls = class_of(given.get(0).data)
    return Val(cls) if cls else it.unknown("the type is not known", given.get(0))


def _super(it: Walker, given: Arguments) -> Val:
    frame = it.frame
    while frame.home:
        frame = frame.home
    owners = [given.get(0).data] if given.positional else frame.function.owner if frame.function else []
    if not owners or type(owners[0]) is not Class:
        return it.unknown("the base class is not known")
    return Val(Super(owners[0], resolved(given.get(1, default=frame.receiver))))


def _descriptor(kind: type) -> Constructor:
    def run(it: Walker, given: Arguments) -> Val:
        setter = given.get(1, "fset")
        return Val(Descriptor(kind, given.get(0, "fget"), None if setter.data is None else setter))

    return run


def _range(it: Walker, given: Arguments) -> Val:
    bounds = [any_of([value]) if type(value.data) is Either else value for value in given.positional]
    made = call_pure(it, range, Arguments(bounds, {}, given.others))
    return Val(made.data, merged(made.origins, [it.place]), made.marks)


def _slice(*bounds: int | None) -> slice:
    if any(bound is not None and type(bound) is not int for bound in bounds):
        raise TypeError
    return slice(*bounds)


_CONSTRUCTORS: dict[type | None, Constructor] = {
    int: _number(int),
    float: _number(float),
    bool: lambda it, given: it.truth(given.get(0)),
    str: _str,
    bytes: _bytes,
    list: _list,
    tuple: _tuple,
    dict: _table(dict),
    set: _table(set),
    frozenset: _table(frozenset),
    range: _range,
    slice: pure(_slice),
    type: _type,
    super: _super,
    **{kind: _descriptor(kind) for kind in (property, staticmethod, classmethod)},
}
_SPLITTING = (int, float, range, type, bytes, dict)
TYPES: dict[str, type] = {real.__name__: real for real in (*_CONSTRUCTORS, object) if real}
