"""Three-valued logic, in which None is unknown."""

from collections.abc import Iterable


def negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def any_of(truths: Iterable[bool | None]) -> bool | None:
    result: bool | None = False
    for truth in truths:
        if truth:
            return True
        if truth is None:
            result = None
    return result


def all_of(truths: Iterable[bool | None]) -> bool | None:
    return negated(any_of(map(negated, truths)))
