"""Loops that poll until the clock passes a deadline. Each is a cap on the time that it takes."""

import ast
from collections.abc import Iterator

from msgspec import Struct

from rules.core.marks import Marks
from rules.core.values import Value, merged
from rules.model.python.values import Unknown, Val, union
from rules.model.python.walker import Walker, place_of
from rules.model.world.tree import Kind, Limit, Node

_CLOCKS = ("time.time()", "time.monotonic()", "time.perf_counter()")
_KEY = "moment"


class _Moment(Struct, frozen=True):
    """So many readings of a clock, plus so many seconds. A time that has passed has one reading less another."""

    clocks: int
    seconds: Value[float] | None
    marks: Marks


class _Compared(Struct, frozen=True):
    """In `Play.seen`: the clock is held against a deadline that is this far off."""

    frame: object
    line: int
    allowed: _Moment


def _reading(value: Val) -> _Moment | None:
    if type(value.data) is not Unknown:
        return None
    if value.data.name in _CLOCKS:
        return _Moment(1, Value(0.0), frozenset())
    kept = value.data.derived.get(_KEY)
    return kept.data if kept else None


def _sum(left: Val, right: Val, sign: int) -> _Moment | None:
    if not (_reading(left) or _reading(right)):
        return None
    first, second = (_reading(side) or _Moment(0, _seconds(side), side.marks) for side in (left, right))
    seconds = None
    if first.seconds and second.seconds:
        seconds = Value(
            first.seconds.data + sign * second.seconds.data, merged(first.seconds.origins, second.seconds.origins)
        )
    return _Moment(first.clocks + sign * second.clocks, seconds, union(first.marks, second.marks))


def _seconds(value: Val) -> Value[float] | None:
    return (
        Value(float(value.data), value.origins) if type(value.data) in (int, float) and abs(value.data) < 1e15 else None
    )


def note_sum(op: type, left: Val, right: Val, result: Val) -> None:
    if op in (ast.Add, ast.Sub) and (moment := _sum(left, right, 1 if op is ast.Add else -1)):
        result.data.derived[_KEY] = Val(moment)


def note_comparison(it: Walker, left: Val, right: Val) -> None:
    if (difference := _sum(left, right, -1)) and not difference.clocks:
        it.play.seen.append(_Compared(it.frame, getattr(it.frame.node, "lineno", 0), difference))


def add_stated_wait(it: Walker, loop: ast.While) -> bool:
    """For a deadline in the loop's own condition. It holds also where only an error leads to a second round."""
    first = len(it.play.seen)
    for part in loop.test.values if isinstance(loop.test, ast.BoolOp) else [loop.test]:
        calls = [getattr(each.func, "attr", "") for each in ast.walk(part) if isinstance(each, ast.Call)]
        if len(calls) == 1 and f"time.{calls[0]}()" in _CLOCKS:
            it.frame.node = loop
            it.evaluate(part)
            break
    return add_wait(it, loop, first)


def add_wait(it: Walker, loop: ast.While, first: int) -> bool:
    """Puts the loop on the clock, if `Play.seen` shows from `first` on that a deadline ends it."""
    compared = [each for each in it.play.seen[first:] if type(each) is _Compared and each.frame is it.frame]
    lines = set(_deciding_lines(loop)) if compared and not it.rehearsal else set()
    allowed = next((each.allowed for each in compared if each.line in lines), None)
    if allowed is None or (allowed.seconds and not allowed.seconds.data):
        return False
    place = place_of(it.frame.module, loop.test)
    seconds = allowed.seconds and Value(abs(allowed.seconds.data), allowed.seconds.origins)
    limit = Limit(seconds, place, "deadline", marks=allowed.marks)
    it.timeline.add(
        it.heap, Node(kind=Kind.GROUP, name="poll", place=place, symbol=it.symbol, limit=limit, reasons=it.reasons)
    )
    return True


def _deciding_lines(loop: ast.While) -> Iterator[int]:
    """Those of the conditions that end it. Another may only pace its messages."""
    handlers = (handler for each in loop.body if isinstance(each, ast.Try) for handler in each.handlers)
    inner = (*loop.body, *(each for handler in handlers for each in handler.body))
    for each in (loop, *inner):
        if isinstance(each, ast.While | ast.Assert | ast.If) and (each is loop or _leaves(each)):
            yield from range(each.lineno, (each.test.end_lineno or each.lineno) + 1)


def _leaves(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If):
        return isinstance(statement, ast.Assert)
    match statement.body[-1]:
        case ast.Raise() | ast.Break() | ast.Return() | ast.Expr(ast.Call(ast.Attribute(attr="fail" | "exit"))):
            return True
    return False
