"""The functions and classes of a module that pytest sees and does not collect, for their names alone."""

from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.model.python.objects import Class, Function, Module
from rules.model.python.values import Val, present
from rules.model.python.walker import Walker, place_of
from rules.model.runners.pytest.collecting import is_named
from rules.model.runners.pytest.configuration import Configuration


class PassedOver(Struct, frozen=True):
    symbol: str
    place: Place
    marks: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    """For a class: those that are named as tests."""
    constructor: Place | None = None
    """For a class that is named as one of tests."""


def passed_over(it: Walker, module: Module, rules: Configuration) -> Iterator[PassedOver]:
    """None that says `__test__`, is a fixture, or that unknown code has had a hand in."""
    for name, value in list(module.content.items()):
        if type(cls := present(value).data) is not Class or cls.module is not module or cls.name != name:
            yield from _function(it, module, name, value, rules)
            continue
        for member, method in list(cls.content.items()):
            yield from _function(it, module, f"{name}.{member}", method, rules)
        methods = tuple(
            member
            for member, method in cls.content.items()
            if _is_plain(method) and is_named(member, rules.words("python_functions"))
        )
        is_left_alone = cls.open or cls.heirs or cls.meta or cls.member("__test__") or cls.is_named("unittest.TestCase")
        init, is_fitting = cls.member("__init__"), is_named(name, rules.words("python_classes"))
        if methods and cls.place and not is_left_alone and is_fitting == bool(init):
            constructor = place_of(init.data.module, init.data.node) if init and _is_plain(init) else None
            yield from [PassedOver(name, cls.place, (), methods, constructor)] if constructor or not init else ()


def _is_plain(value: Val) -> bool:
    data = value.data
    return (
        type(data) is Function and not data.module.is_library and not {"_pytest_fixture", "__test__"} & {*data.content}
    )


def _function(it: Walker, module: Module, symbol: str, value: Val, rules: Configuration) -> Iterator[PassedOver]:
    data = value.data
    is_own = _is_plain(value) and data.module is module and data.symbol == symbol
    if is_own and not is_named(symbol.rpartition(".")[2], rules.words("python_functions")):
        marks = (mark.data for mark in it.items(data.content.get("pytestmark", Val(()))))
        names = tuple(str(mark.content["name"].data) for mark in marks if "name" in getattr(mark, "content", ()))
        yield PassedOver(symbol, place_of(module, data.node), names)
