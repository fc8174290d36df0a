"""Values on their way into and out of the process: arguments, environments, output and statuses."""

from collections.abc import Sequence

from rules.core.marks import NO_MARKS, Marks
from rules.core.values import HOLE, merged
from rules.model.python.heap import Choice
from rules.model.python.objects import Instance, unwrapped
from rules.model.python.texts import text_value
from rules.model.python.values import Either, Many, Unknown, Val, is_counted, leaves, marks_of, resolved, union
from rules.model.python.walker import Walker
from rules.model.world.texts import MANY, Lines, Status, Text, either_text

_OF_THE_SHELL = frozenset([MANY])


def value_of(it: Walker, text: Text) -> Val:
    return text_value(it, text.data, [Val(None, text.origins, text.marks - _OF_THE_SHELL)])


def item_of(it: Walker, text: Text) -> Val:
    """As an item of a list, where it may stand for any number."""
    value = value_of(it, text)
    return Val(Many(), (), value.marks) if MANY in text.marks else value


def whole_of(it: Walker, lines: Lines, marks: Marks = NO_MARKS) -> Val:
    sources = [Val(None, line.origins, line.marks - _OF_THE_SHELL) for line in lines]
    text = "".join(HOLE if MANY in line.marks else f"{line.data}\n" for line in lines)
    return text_value(it, text, sources).marked(marks)


def text_of(it: Walker, value: Val) -> Text:
    """A word. Paths and the like become what `str` makes of them."""
    value = resolved(value)
    if not is_counted([value]):
        return Text(HOLE, (), value.marks | _OF_THE_SHELL)
    if type(value.data) is Either:
        first, *others = (
            text_of(it, leaf) for leaf in [leaf for leaf in leaves(value) if leaf.data is not None] or [Val(HOLE)]
        )
        for other in others:
            first = either_text(first, other)
        return first.marked(value.marks)
    data = unwrapped(value).data
    it.spend(len(data) >> 6 if type(data) in (str, bytes) else 0)
    if type(data) is bytes:
        return Text(data.decode(errors="replace"), value.origins, value.marks)
    shown = unwrapped(value) if type(data) is str else it.text(value) if type(data) in (Instance, int, float) else value
    known = shown.data if type(shown.data) is str else HOLE
    return Text(known, merged(shown.origins, value.origins), union(shown.marks, value.marks))


def lines_of(it: Walker, pieces: Sequence[Val]) -> Lines:
    """What was written piece by piece, line by line. Each line keeps the history of its own pieces."""
    lines: list[Text] = []
    begun = Text("")
    for piece in pieces:
        text = text_of(it, piece)
        if MANY in text.marks:
            if not lines or MANY not in lines[-1].marks:
                lines.append(text)
            lines[-1] = lines[-1].marked(marks_of([piece]))
            continue
        *whole, rest = text.data.split("\n")
        it.spend(1 + len(whole) + (len(begun.data) >> 10))
        for row in whole:
            line = Text(begun.data + row, merged(begun.origins, text.origins), begun.marks | text.marks)
            lines.append(line.marked(_OF_THE_SHELL) if line.data == HOLE and len(whole) > 1 else line)
            begun = Text("")
        if rest:
            begun = Text(begun.data + rest, merged(begun.origins, text.origins), begun.marks | text.marks)
    return (*lines, begun.marked(_OF_THE_SHELL) if begun.data == HOLE else begun) if begun.data else tuple(lines)


def status_value(status: Status) -> Val:
    marks = status.marks
    if status.code is not None or not status.may_fail:
        return Val(status.code or 0, (), marks)
    code = Unknown(kind=int)
    code.choice = Choice(marks, is_question=True)
    if not status.may_pass:
        code.choice.content = True
    return Val(code, (), marks)
