"""What a shell's commands have printed so far. Marks tell apart the kinds of line in that one sequence."""

from msgspec.structs import replace

from rules.core.marks import Mark, Marks
from rules.core.values import HOLE
from rules.model.world.texts import MANY, Lines, Text, derived, either_lines, joined, marks_of

TO_STDERR = Mark()
NO_LINE = Mark()
"""It is no line at all. It only carries the marks that say why nothing was printed."""
UNENDED = Mark()
"""No line end follows it, so whatever is printed next continues it."""
MAX_LINES = 3000


def without(text: Text, *marks: Mark) -> Text:
    return text if text.marks.isdisjoint(marks) else Text(text.data, text.origins, text.marks.difference(marks))


def nothing(marks: Marks) -> Text:
    return Text("", marks=marks | {NO_LINE})


def lines_of(text: Text) -> Lines:
    """What is printed when exactly this text is."""
    *whole, last = text.lines
    if not last.known and not last.data.strip(HOLE):
        return (*whole, last)  # it may well end in a line end
    return (*whole, last.marked([UNENDED])) if last.data else tuple(whole)


def text_of(lines: Lines) -> Text:
    ending = [] if not said(lines) or is_ragged(lines) else [Text("")]
    return joined([*said(lines), *ending], "\n")


def unended(lines: Lines) -> Lines:
    return (*lines[:-1], lines[-1].marked([UNENDED]))


def is_ragged(lines: Lines) -> bool:
    return bool(lines) and UNENDED in lines[-1].marks


def said(lines: Lines) -> Lines:
    """The real lines, as another program reads them."""
    return tuple(without(line, UNENDED) for line in lines if NO_LINE not in line.marks)


def silence_of(lines: Lines) -> Marks:
    return marks_of(line for line in lines if NO_LINE in line.marks) - {NO_LINE}


def as_errors(lines: Lines) -> Lines:
    return tuple(replace(line, marks=line.marks | {TO_STDERR}) for line in lines)


def apart(lines: Lines) -> tuple[Lines, Lines]:
    """Standard output, and standard error."""
    output = tuple(line for line in lines if TO_STDERR not in line.marks)
    return output, tuple(without(line, TO_STDERR) for line in lines if TO_STDERR in line.marks)


def continued(earlier: Lines, later: Lines) -> Lines:
    if earlier and later and UNENDED in earlier[-1].marks and NO_LINE not in later[0].marks:
        last, first = without(earlier[-1], UNENDED), later[0]
        if (TO_STDERR in last.marks) == (TO_STDERR in first.marks):
            earlier, later = earlier[:-1], (derived(last.data + first.data, (last, first)), *later[1:])
    if len(earlier) + len(later) > MAX_LINES:
        return (without(derived(HOLE, (*earlier, *later)), TO_STDERR, NO_LINE, UNENDED).marked([MANY]),)
    return (*earlier, *later)


def either_stream(first: Lines, second: Lines) -> Lines:
    (ours, our_errors), (theirs, their_errors) = apart(first), apart(second)
    silence = silence_of((*ours, *theirs))
    lines = either_lines(*(tuple(line for line in side if NO_LINE not in line.marks) for side in (ours, theirs)))
    errors = as_errors(either_lines(said(our_errors), said(their_errors)))
    return (*errors, *([nothing(silence)] if silence else []), *lines)
