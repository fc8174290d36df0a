"""What becomes of mutable values that are handed to code which is unknown."""

from collections.abc import Iterable

from rules.core.marks import Marks
from rules.model.python.containers import OPEN, Items, Table
from rules.model.python.objects import Bound, Class, Function, Instance, Scope
from rules.model.python.survey import outer_writes
from rules.model.python.values import Either, Many, Unknown, Val, any_of, leaves, marks_of, mutables, union
from rules.model.python.walker import Walker


def spoil(it: Walker, values: Iterable[Val], marks: Marks) -> None:
    pending, done = list(values), set[int]()
    while pending:
        data = (value := pending.pop()).data
        if id(data) not in done:
            done.add(id(data))
            it.spend()
            pending += _spoil_one(it, value, marks)


def marks_inside(it: Walker, values: Iterable[Val]) -> Marks:
    """Those of what the values hold, such as the status in a finished process."""
    pending, done, found = list(values), set[int](), list[Val]()
    while pending:
        found.append(value := pending.pop())
        if id(data := value.data) not in done:
            done.add(id(data))
            it.spend()
            if type(data) is Table:
                pending += [item for _, item in data.entries]
            elif type(data) in (Instance, Class):
                pending += data.content.values()
            elif type(data) in (Items, tuple, Either):
                pending += leaves(value) if type(data) is Either else data if type(data) is tuple else data.content
    return marks_of(found)


def _spoil_one(it: Walker, value: Val, marks: Marks) -> Iterable[Val]:
    """Gives the values inside it."""
    data, kind = value.data, type(value.data)
    if kind is Either:
        return leaves(value)
    if kind is tuple or kind is Unknown:
        return list(data if kind is tuple else data.aliases)
    if kind is Function:
        return _written_by(it, data, marks)
    if kind is Bound:
        return [data.receiver] if type(data.receiver.data) in (Items, Table) else [data.function]
    if kind is Items:
        inside = data.content
        it.heap.put(data, [Val(Many(None, inside), (), union(marks, marks_of(inside)))])
        return mutables(inside)
    if kind is Table and data.kind is not frozenset:
        inside = [item for _, item in data.entries]
        it.heap.put(data, data.spoiled(marks, keeps_keys=False))
        return mutables(inside)
    if kind is Instance and _can_change(data):
        inside = list(data.content.values())
        blurred = {name: _blurred(item, marks) for name, item in data.content.items()}
        it.heap.put(data, blurred | {OPEN: Val(Unknown(), (), marks)})
        return mutables([*inside, *([data.payload] if data.payload else [])])
    return [data.payload] if kind is Instance and data.payload else []


def _written_by(it: Walker, function: Function, marks: Marks) -> Iterable[Val]:
    """It may be called back."""
    if function.module.is_library:
        return [function.content["__wrapped__"]] if "__wrapped__" in function.content else []
    bound, changed = outer_writes(function.node)
    it.spend(len(bound) + len(changed))
    for name in bound:
        if home := _home_of(function.scope, name):
            it.heap.edit(home)[name] = _blurred(home.content[name], marks)
    return [home.content[name] for name in changed if (home := _home_of(function.scope, name))]


def _home_of(scope: Scope | None, name: str) -> Scope | None:
    while scope and name not in scope.content:
        scope = scope.outer
    return scope


def _blurred(value: Val, marks: Marks) -> Val:
    blurred = any_of([value], marks)
    blurred.data.kind = None
    return blurred


def _can_change(instance: Instance) -> bool:
    cls = instance.cls
    is_modelled = cls.module is None or cls.module.is_library
    return not is_modelled and not cls.member("_identity_") and not cls.is_named("enum.Enum")
