"""Going through a value's items. A loop's body is handed to what it iterates, so that a generator may fork."""

import ast
from collections.abc import Callable, Sequence
from functools import partial

from rules.core.marks import Marks
from rules.core.values import HOLE
from rules.model.python.containers import Items, Namespace, Slot, Table
from rules.model.python.heap import Choice, Version
from rules.model.python.objects import Class, Instance, Stream, unwrapped
from rules.model.python.paths import Action, End, How, Rehearsal
from rules.model.python.plain import size_of
from rules.model.python.survey import holds_a_loop
from rules.model.python.timeline import grouped
from rules.model.python.values import (
    ABSENT,
    NONE,
    Either,
    Many,
    Unknown,
    Val,
    either,
    is_counted,
    made_from,
    marks_of,
    may_be_absent,
    mutables,
    present,
    resolved,
    union,
)
from rules.model.python.walker import MAX_ITEMS, Frame, Walker

Body = Callable[[Val], Val | None]
_STEPS_OF_IDLE_LOOP = 150_000
_STEPS_OF_VAGUE_LOOP = 3_000
_STEPS_OF_SWEEP = 8_000
_STEPS_IN_HASTE = 200
_VAGUE_ROUNDS = 2
_MAX_REHEARSALS = 4


class Progress:
    """Tells when the rest of a loop is better taken as unknown: it goes on and on, and launches nothing."""

    def __init__(self, it: Walker) -> None:
        self._it = it
        self._rounds = 0
        self._restart()

    def _restart(self) -> None:
        it = self._it
        self._steps, self._launches, self._vague = it.steps, it.launches, it.unknown_calls

    def has_shown_enough(self) -> bool:
        """A sweep over sweeps would cost a multiple for each, even with the rest of each taken as unknown."""
        it = self._it
        is_hasty = it.onlooker is not None and it.onlooker.is_hasty and not it.frame.module.is_library
        return is_hasty and (self._steps - it.steps) * self._rounds > _STEPS_OF_SWEEP

    def is_idle(self) -> bool:
        it = self._it
        it.spend()
        if it.launches != self._launches and not it.is_hasty:
            self._restart()
            self._rounds = 0
        if it.is_hasty and it.play.lists_operations and not it.onlooker and _is_outer_loop(it.frame):
            return True  # even two rounds of each of many nested loops are too many
        self._rounds += 1
        spent = self._steps - it.steps
        is_vague = self._rounds > _VAGUE_ROUNDS and it.unknown_calls - self._vague >= self._rounds - 1
        is_hasty = it.is_hasty or (it.onlooker and it.onlooker.is_hasty and not it.frame.module.is_library)
        if is_hasty and self._rounds > _VAGUE_ROUNDS and spent > _STEPS_IN_HASTE:
            return True
        return spent > (_STEPS_OF_VAGUE_LOOP if is_vague else _STEPS_OF_IDLE_LOOP)


def _is_outer_loop(frame: Frame) -> bool:
    return isinstance(frame.node, ast.For) and not frame.module.is_library and holds_a_loop(frame.node)


def each(it: Walker, iterable: Val, body: Body) -> None:
    iterable = resolved(iterable)
    data = iterable.data
    if type(data) is Either and any(type(side.data) is Stream for side in (data.yes, data.no)):
        it.split(iterable, lambda leaf: each(it, leaf, body))
    elif type(data) is Stream and data.left.content is NONE:
        it.heap.put(data.left, Val((Val(Many(), (), it.gap("the iterator has been used in part")),)))
        data.drive(body)
        it.heap.put(data.left, Val(()))
    elif type(data) is Stream and type(data.left.content.data) is tuple and is_counted(data.left.content.data):
        _each_of(it, MAX_ITEMS * 2, lambda _: _taken_from(it, iterable), body)
    elif type(data) is range:
        _each_of(it, size_of(data), lambda index: iterable.reading(data[index]), body)
    elif type(data) is Items and is_counted(data.content):
        _each_of(it, MAX_ITEMS * 2, lambda index: _live_item(iterable, index), body)
    elif source := _delegate(it, iterable):
        each(it, source, body)
    else:
        found = items_of(it, iterable)
        _each_of(it, len(found), lambda index: found[index].marked(iterable.marks), body)


def _taken_from(it: Walker, iterator: Val) -> Val | None:
    """The body may take items too, or leave some for later."""
    slot = iterator.data.left
    left = resolved(slot.content)
    if type(left.data) is not tuple or not is_counted(left.data[:1]):
        it.heap.put(slot, Val(()))
        return Val(Many(), (), left.marks)
    it.spend(len(left.data) >> 8)
    it.heap.put(slot, Val(left.data[1:]))
    return left.data[0].marked(iterator.marks) if left.data else None


def _live_item(sequence: Val, index: int) -> Val | None:
    """A list may grow while a loop goes through it."""
    items = sequence.data.content
    return items[index].marked(sequence.marks) if index < len(items) else None


def _each_of(it: Walker, count: int, nth: Callable[[int], Val | None], body: Body) -> None:
    progress = Progress(it)
    for index in range(count):
        if (item := nth(index)) is None or progress.has_shown_enough():
            return
        if progress.is_idle():
            _visit(it, Val(Many(), (), it.gap("the loop is too long to follow")), body)
            return
        _visit(it, item, body)


def _visit(it: Walker, item: Val, body: Body) -> None:
    item = resolved(item)
    if type(data := item.data) is Many:

        def one_round() -> Val | None:
            return body(data.sample or Val(made_from([item]), (), item.marks))

        if (fault := it.play.fault) and it.shown_frame.node in fault.loops:
            one_round()
            one_round()
        else:
            repeat(it, one_round, item.marks)
    elif type(data) is Either and not is_counted([item]):
        it.fork(data.choice, lambda: _visit(it, data.yes, body), lambda: _visit(it, data.no, body))
    elif item is not ABSENT:
        body(item)


def endlessly(it: Walker, nth: Callable[[int], Val], body: Body) -> None:
    _each_of(it, 1 << 62, nth, body)


def repeat(it: Walker, one_round: Action, marks: Marks) -> None:
    """Runs a round an unknown number of times: first to see what it writes, and once more with all that unknown."""
    it.unknown_calls += 1
    for _ in range(0 if it.rehearsal else _MAX_REHEARSALS):
        if _rehearse(it, one_round, marks):
            break
    start = it.heap.seal()
    it.fork(Choice(marks, is_question=True), lambda: _last_round(it, one_round, start, marks), lambda: None)


def _rehearse(it: Walker, one_round: Action, marks: Marks) -> bool:
    """Makes unknown what a round writes. That may let the next round write more, unless it was unknown already."""
    before = it.end(How.ON)
    start = it.heap.seal()
    it.rehearsal = rehearsal = Rehearsal()
    try:
        goes_on = it.attempt(one_round)
    finally:
        it.rehearsal, rehearsal.is_over = None, True
    written = it.heap.written_since(start) if goes_on else {}
    it.resume(before)
    is_settled = True
    for cell, (old, new) in written.items():
        widened = cell.widened(old, new, marks)
        is_settled = is_settled and cell.is_settled(old, widened)
        it.heap.put(cell, _own(widened))
    return is_settled


def _own(content: object) -> object:
    return content.copy() if isinstance(content, list | dict) else content


def _last_round(it: Walker, one_round: Action, start: Version, marks: Marks) -> None:
    launched = it.timeline.content
    one_round()
    nodes = it.timeline.take_since(it.heap, launched)
    for cell, (old, new) in it.heap.written_since(start).items():
        it.heap.put(cell, _own(cell.widened(old, new, marks)))
    if nodes:
        loop = grouped(nodes)
        loop.times, loop.place = None, it.place
        it.timeline.add(it.heap, loop)


def _delegate(it: Walker, iterable: Val) -> Val | None:
    """What the value's own `__iter__` gives."""
    data = iterable.data
    cls = data.cls if type(data) is Instance else data.meta if type(data) is Class else None
    if cls is None or (method := cls.member("__iter__")) is None:
        return None
    source = it.call(method, iterable)
    if type(source.data) is Instance and source.data.cls.member("__next__"):
        return stream(it, lambda body: _until_stopped(it, source, body))
    return source.marked(iterable.marks)


def _until_stopped(it: Walker, iterator: Val, body: Body) -> None:
    stopped: list[End] = []
    progress = Progress(it)
    while not progress.is_idle():
        ends = it.collect(lambda: it.method(iterator, "__next__"))
        for end in ends:
            error = end.value.data
            if end.how is How.RAISE:
                is_stop = type(error) is Instance and error.cls.derives_from(StopIteration)
                (stopped if is_stop else it.ends).append(end)
        going_on = [end for end in ends if end.how is How.ON]
        if not going_on or not it.attempt(partial(body, it.meet(going_on))):
            it.meet(stopped)
            return
    stopped += it.attempt(lambda: _visit(it, Val(Many(), (), it.gap("the loop is too long to follow")), body))
    it.meet(stopped)


def items_of(it: Walker, iterable: Val) -> Sequence[Val]:
    iterable = resolved(iterable)
    if source := _delegate(it, iterable):
        return items_of(it, source)
    iterable = unwrapped(iterable)
    data, kind = iterable.data, type(iterable.data)
    if kind is tuple or kind is Items:
        it.spend(len(data if kind is tuple else data.content) >> 4)
        return [item for item in map(resolved, data) if item is not ABSENT] if kind is tuple else list(data.items)
    if kind is Table:
        it.spend(len(data.content) >> 2)
        return [if_present(value, key) for key, value in data.entries]
    if kind is Stream:
        return _drained(it, iterable)
    if kind is Either:
        gathered = Items(it.heap, [])
        it.split(iterable, lambda leaf: it.heap.put(gathered, list(items_of(it, leaf))))
        return gathered.items
    if data is None:
        it.throw(TypeError, "not iterable", iterable)
    return _plain_items(it, iterable)


def _plain_items(it: Walker, iterable: Val) -> list[Val]:
    data = iterable.data
    is_text = type(data) is bytes or (type(data) is str and HOLE not in data)
    if (is_text and len(data) <= MAX_ITEMS) or (type(data) is range and size_of(data) <= MAX_ITEMS):
        it.spend(len(data) >> 1)
        return [iterable.reading(item) for item in data]
    marks = it.unknown("what the loop goes through is not known", iterable).marks
    if part := _part_of(it, iterable):
        return [Val(Many(part.marked(marks)), (), marks)]
    aliases = mutables([iterable]) if type(data) is Unknown else ()
    many = Many(None, [iterable])
    many.sample = Val(made_from([Val(many)], None, aliases), (), marks) if aliases else None
    return [Val(many, (), marks)]


def _part_of(it: Walker, whole: Val) -> Val | None:
    """An onlooker may know something of each item, such as that it lives where the whole does."""
    return it.onlooker.attribute(whole, "[]") if it.onlooker and type(whole.data) is Unknown else None


def if_present(value: Val, item: Val) -> Val:
    """The item, on the paths where the value is there."""
    value = resolved(value)
    if type(item.data) is Many or not may_be_absent(value):
        return item
    if value is ABSENT:
        return ABSENT
    return either(value.data.choice, if_present(value.data.yes, item), if_present(value.data.no, item))


def _drained(it: Walker, iterator: Val) -> Sequence[Val]:
    data: Stream = iterator.data
    if data.left.content is not NONE:
        left = data.left.content
        it.heap.put(data.left, Val(()))
        return items_of(it, left if type(left.data) is tuple else Val(Unknown(), (), left.marks))
    gathered = Items(it.heap, [])
    each(it, iterator, lambda item: it.heap.edit(gathered).append(item))
    return gathered.items


def stream(it: Walker, drive: Callable[[Body], object]) -> Val:
    return Val(Stream(drive, Slot(it.heap, NONE)))


def stream_of(it: Walker, items: Sequence[Val]) -> Val:
    return Val(Stream(lambda body: None, Slot(it.heap, Val(tuple(items)))))


def first_of(it: Walker, iterable: Val, accepts: Callable[[Val], Val] | None = None) -> Val:
    """The first item, or the first whose test holds. `ABSENT` on paths with none. No later item is worked out."""

    def visit(item: Val) -> None:
        if accepts is None:
            it.leave(How.BREAK, item)
        it.decide(accepts(item), lambda: it.leave(How.BREAK, item.marked(it.control)), lambda: None)

    def search() -> Val:
        each(it, iterable, visit)
        return ABSENT

    return it.catch(search, How.BREAK)


def take_next(it: Walker, iterator: Val) -> Val:
    """`next`, for an iterator that is used again. It is run to its end at once, and its items are kept."""
    data: Stream = iterator.data
    if data.nth and data.left.content is NONE:
        nth = data.nth
        it.heap.put(data.left, Val((*(nth(index) for index in range(256)), Val(Many(), (), it.gap("it never ends")))))
    items = _run_ahead(it, iterator) if data.left.content is NONE else _drained(it, iterator)
    if not items:
        return ABSENT
    if is_counted(items[:1]):
        it.heap.put(data.left, Val(tuple(items[1:])))
        return items[0]
    marks = marks_of(items)
    it.heap.put(data.left, Val((Val(Many(), (), marks),)))
    return first_of(it, Val(tuple(items))).marked(marks)


def _run_ahead(it: Walker, iterator: Val) -> Sequence[Val]:
    """What it writes or raises after its first item may never happen, and so is unknown."""
    gathered, marks = Items(it.heap, []), it.gap("how far the generator is run is not known")
    paused: list[Version] = []

    def gather(item: Val) -> None:
        it.heap.edit(gathered).append(item)
        if not paused:
            paused.append(it.heap.seal())

    going_on = []
    for end in it.collect(lambda: each(it, iterator, gather)):
        it.resume(end)
        if end.how is not How.ON and not gathered.content:
            it.ends.append(end)
            continue
        if end.how is not How.ON:
            gather(Val(Many(), (), marks))
        going_on.append(it.end(How.ON))
        it.heap.seal()
    it.meet(going_on)
    for cell, (old, new) in it.heap.written_since(paused[0]).items() if paused else ():
        if cell is not gathered and isinstance(cell, Namespace | Items | Table):
            it.heap.put(cell, _own(cell.widened(old, new, marks)))
    return gathered.items


def unpacked(it: Walker, value: Val, before: int, after: int | None) -> list[Val]:
    """The values for this many targets, then a list for a starred one, then for `after` more."""
    items = list(items_of(it, value))
    count = before + (0 if after is None else after + 1)
    if not is_counted(items):
        marks = union(value.marks, marks_of(items))
        sure = [present(item) if is_counted(items[: at + 1]) else None for at, item in enumerate(items[:before])]
        found = [*sure, *[None] * (count - len(sure))]
        aliases = mutables(items)
        return [item or _part_of(it, value) or Val(made_from([value], None, aliases), (), marks) for item in found]
    if len(items) < before + (after or 0) or (after is None and len(items) > before):
        it.throw(ValueError, "wrong number of values to unpack", value)
    if after is not None:
        items[before : len(items) - after] = [it.new_list(items[before : len(items) - after], value)]
    return [item.marked(value.marks) for item in items]


def or_else(it: Walker, value: Val, otherwise: Action) -> Val:
    if value is ABSENT:
        return otherwise() or NONE
    if type(value.data) is not Either:
        return value
    if not may_be_absent(value):
        return resolved(value)
    return it.split(value, lambda leaf: otherwise() if leaf is ABSENT else leaf)
