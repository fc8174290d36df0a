"""Variables, and the targets of assignments."""

import ast

from rules.core.marks import Marks
from rules.model.python.attributes import fetched, set_attribute
from rules.model.python.containers import Items, Table
from rules.model.python.iteration import unpacked
from rules.model.python.objects import Lazy, Module, Scope
from rules.model.python.subscripts import set_item
from rules.model.python.values import ABSENT, SCALARS, Either, Val, present
from rules.model.python.walker import Walker

UNSETTLED = frozenset({Either, Lazy, type(ABSENT.data)})
"""The kinds of what a variable may hold that are not yet its value."""


def read(it: Walker, name: str) -> Val:
    """A name that is bound nowhere is unknown: an unknown `import *` or `exec` may have bound it."""
    scope: Scope | None = it.frame.scope
    while scope:
        if (value := scope.content.get(name)) is not None:
            if type(value.data) not in UNSETTLED:
                return value
            if (made := present(fetched(it, scope, name))) is not ABSENT:
                return made
        scope = it.frame.module if scope.declared and scope.declared.get(name) is it.frame.module else scope.outer
    if builtin := it.builtin(name):
        return builtin
    for star in reversed(it.frame.module.stars):
        if type(star.data) is Module and (made := present(it.find(star, name))) is not ABSENT:
            return made
    return it.unknown(f"`{name}` is not defined here")


def write(it: Walker, name: str, value: Val) -> None:
    scope = it.frame.scope
    if scope.declared:
        scope = scope.declared.get(name, scope)
    if value is ABSENT:
        it.heap.edit(scope).pop(name, None)
    else:
        it.heap.edit(scope)[name] = value.marked(it.control) if it.control else value


def declare(it: Walker, name: str, *, is_global: bool) -> None:
    scope = it.frame.scope
    home: Scope | None = it.frame.module if is_global else scope.outer
    while home and not is_global and name not in home.content and type(home.outer) is not Module:
        home = home.outer
    if home and home is not scope:
        scope.declared = (scope.declared or {}) | {name: home}


def mark_names(it: Walker, names: tuple[str, ...], marks: Marks) -> None:
    """These would have been written on a way that was not taken, so they depend on what decided that."""
    scope = it.frame.scope
    for name in names:
        home = scope.declared.get(name, scope) if scope.declared else scope
        value = home.content.get(name)
        if value and (type(value.data) in SCALARS or type(value.data) in (tuple, Items, Table)):
            it.heap.edit(home)[name] = value.marked(marks)


def assign(it: Walker, target: ast.expr, value: Val) -> None:
    """`ABSENT` deletes."""
    if type(target) is ast.Name:
        write(it, target.id, it.uses(target, value) if it.play.lists_operations else value)
    elif isinstance(target, ast.Attribute):
        set_attribute(it, it.evaluate(target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        set_item(it, it.evaluate(target.value), it.evaluate(target.slice), value)
    elif isinstance(target, ast.Starred):
        assign(it, target.value, value)
    elif isinstance(target, ast.Tuple | ast.List):
        if type(value.data) is Either:
            it.split(value, lambda leaf: assign(it, target, leaf))
            return
        parts = target.elts
        star = next((index for index, part in enumerate(parts) if isinstance(part, ast.Starred)), None)
        before, after = (len(parts), None) if star is None else (star, len(parts) - star - 1)
        values = [ABSENT] * len(parts) if value is ABSENT else unpacked(it, value, before, after)
        for part, item in zip(parts, values, strict=True):
            assign(it, part, item)
