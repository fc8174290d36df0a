"""`match`."""

import ast
from collections.abc import Sequence

from rules.model.python import comparing
from rules.model.python.containers import Items, Table
from rules.model.python.iteration import unpacked
from rules.model.python.names import write
from rules.model.python.objects import Class, unwrapped
from rules.model.python.paths import maybe
from rules.model.python.subscripts import get_item, set_item
from rules.model.python.values import ABSENT, FALSE, TRUE, Unknown, Val, is_counted, unknown_from
from rules.model.python.walker import Walker

Pairs = Sequence[tuple[ast.pattern, Val]]


def match_statement(it: Walker, node: ast.Match) -> None:
    subject = it.evaluate(node.subject)

    def from_on(index: int) -> None:
        if index == len(node.cases):
            return
        case = node.cases[index]
        fits = _fits(it, case.pattern, subject)
        if guard := case.guard:
            fits = it.branch(fits, lambda: it.truth(it.evaluate(guard)), lambda: FALSE)
        it.decide(it.truth(fits), lambda: it.run(case.body), lambda: from_on(index + 1))

    from_on(0)


def _fits(it: Walker, pattern: ast.pattern, subject: Val) -> Val:
    if isinstance(pattern, ast.MatchValue):
        return comparing.compare(it, ast.Eq(), subject, it.evaluate(pattern.value))
    if isinstance(pattern, ast.MatchSingleton):
        return comparing.compare(it, ast.Is(), subject, Val(pattern.value))
    if isinstance(pattern, ast.MatchAs | ast.MatchStar):
        if pattern.name:
            write(it, pattern.name, subject)
        inner = getattr(pattern, "pattern", None)
        return _fits(it, inner, subject) if inner else TRUE
    if isinstance(pattern, ast.MatchOr):
        return _any_fits(it, pattern.patterns, subject)
    return it.split(subject, lambda leaf: _structure_fits(it, pattern, leaf)).marked(subject.marks)


def _any_fits(it: Walker, patterns: Sequence[ast.pattern], subject: Val) -> Val:
    if not patterns:
        return FALSE
    return it.branch(_fits(it, patterns[0], subject), lambda: TRUE, lambda: _any_fits(it, patterns[1:], subject))


def _all_fit(it: Walker, pairs: Pairs) -> Val:
    if not pairs:
        return TRUE
    return it.branch(_fits(it, *pairs[0]), lambda: _all_fit(it, pairs[1:]), lambda: FALSE)


def _structure_fits(it: Walker, pattern: ast.pattern, subject: Val) -> Val:
    if type(subject.data) is Unknown:
        return _vaguely(it, pattern, subject)
    if isinstance(pattern, ast.MatchSequence):
        return _sequence_fits(it, pattern, unwrapped(subject))
    if isinstance(pattern, ast.MatchMapping):
        return _mapping_fits(it, pattern, unwrapped(subject))
    assert isinstance(pattern, ast.MatchClass)
    cls = it.evaluate(pattern.cls)
    if type(cls.data) is not Class:
        return _vaguely(it, pattern, unknown_from(subject, cls))
    is_instance = it.call(it.library("builtins", "isinstance"), subject, cls)
    return it.branch(is_instance, lambda: _fields_fit(it, pattern, cls, subject), lambda: FALSE)


def _vaguely(it: Walker, pattern: ast.pattern, subject: Val) -> Val:
    for part in ast.walk(pattern):
        if name := getattr(part, "rest" if isinstance(part, ast.MatchMapping) else "name", None):
            write(it, name, unknown_from(subject))
    return maybe(subject.marks)


def _sequence_fits(it: Walker, pattern: ast.MatchSequence, subject: Val) -> Val:
    if type(subject.data) not in (tuple, Items, range):
        return FALSE
    items, parts = it.items(subject), pattern.patterns
    if not is_counted(items):
        return _vaguely(it, pattern, unknown_from(subject, *items))
    star = next((index for index, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
    if len(items) != len(parts) if star is None else len(items) < len(parts) - 1:
        return FALSE
    before, after = (len(parts), None) if star is None else (star, len(parts) - star - 1)
    return _all_fit(it, list(zip(parts, unpacked(it, subject, before, after), strict=True)))


def _mapping_fits(it: Walker, pattern: ast.MatchMapping, subject: Val) -> Val:
    if type(subject.data) is not Table or subject.data.kind is not dict:
        return FALSE
    keys = [it.evaluate(key) for key in pattern.keys]

    def from_on(index: int) -> Val:
        if index < len(keys):
            return it.branch(comparing.contains(it, subject, keys[index]), lambda: from_on(index + 1), lambda: FALSE)
        if pattern.rest:
            write(it, pattern.rest, rest := it.method(subject, "copy"))
            for key in keys:
                set_item(it, rest, key, ABSENT)
        return _all_fit(
            it, [(part, get_item(it, subject, key)) for part, key in zip(pattern.patterns, keys, strict=True)]
        )

    return from_on(0)


def _fields_fit(it: Walker, pattern: ast.MatchClass, cls: Val, subject: Val) -> Val:
    if cls.data.real:
        return _all_fit(it, [(part, subject) for part in pattern.patterns])
    order = it.items(it.attribute(cls, "__match_args__")) if pattern.patterns else []
    names = [name.data for name in order[: len(pattern.patterns)]] + pattern.kwd_attrs
    parts = [*pattern.patterns, *pattern.kwd_patterns]
    if len(names) != len(parts) or any(type(name) is not str for name in names):
        return _vaguely(it, pattern, unknown_from(subject))
    values = [it.find(subject, name) for name in names]
    return FALSE if ABSENT in values else _all_fit(it, list(zip(parts, values, strict=True)))
