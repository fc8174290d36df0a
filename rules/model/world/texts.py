"""What passes between programs: texts and exit statuses. Each carries marks that say what it depends on."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import NO_MARKS, Mark, Marks
from rules.core.place import Place
from rules.core.values import HOLE, Value, merged

MAX_TEXT = 50_000


DEFAULTED = Mark()
"""It is a default, and holds unless whoever starts the script sets the variable."""
UNSURE = Mark()
"""It is our best reading, but no branch may be ruled out on its strength."""
MANY = Mark()
"""It stands for an unknown number of words."""


class Text(Value[str], frozen=True):
    marks: Marks = NO_MARKS
    rows: tuple["Text", ...] = ()
    """Its lines, where each has origins of its own."""

    @classmethod
    def of(cls, word: Value[str]) -> "Text":
        return word if isinstance(word, Text) else cls(word.data, word.origins)

    @property
    def known(self) -> bool:
        return HOLE not in self.data

    @property
    def number(self) -> int | None:
        digits = self.data.strip()
        return int(digits) if digits.removeprefix("-").isdecimal() and len(digits) < 20 else None

    @property
    def word(self) -> Value[str]:
        return Value(self.data, self.origins)

    @property
    def lines(self) -> "Lines":
        return self.rows or tuple(self.reading(line) for line in self.data.split("\n"))

    def reading(self, data: str) -> "Text":
        """Another text with the same history."""
        return Text(data if len(data) <= MAX_TEXT else HOLE, self.origins, self.marks)

    def marked(self, marks: Iterable[Mark]) -> "Text":
        if self.marks.issuperset(marks):
            return self
        return Text(self.data, self.origins, self.marks.union(marks), tuple(row.marked(marks) for row in self.rows))

    def through(self, place: Place) -> "Text":
        if place in self.origins[-1:] and not self.rows:
            return self
        return Text(self.data, merged(self.origins, [place]), self.marks, tuple(r.through(place) for r in self.rows))


Lines = tuple[Text, ...]
"""What flows through a pipe. A line that is nothing but a hole stands for any number of lines."""
UNKNOWN = Text(HOLE)


def derived(data: str, sources: Iterable[Text]) -> Text:
    texts = list(sources)
    if len(texts) == 1:
        return texts[0].reading(data)
    return Text("", merged(*(text.origins for text in texts)), marks_of(texts)).reading(data)


def marks_of(texts: Iterable[Text]) -> Marks:
    return NO_MARKS.union(*(text.marks for text in texts))


def joined(texts: Iterable[Text], separator: str = "") -> Text:
    parts = list(texts)
    if len(parts) == 1:
        return parts[0]
    pieces = [part.data for part in parts]
    if sum(map(len, pieces)) > MAX_TEXT:
        return derived(HOLE, parts)
    whole = derived(separator.join(pieces).replace(HOLE * 2, HOLE), parts)
    return replace(whole, rows=tuple(parts)) if separator == "\n" else whole


def either_text(first: Text, second: Text) -> Text:
    """What is known of a text that is one or the other: the words that both start and end with."""
    if first.data == second.data:
        if first.origins == second.origins:
            return first.marked(second.marks)
        return derived(first.data, (first, second))
    ours, theirs = first.data.split(" "), second.data.split(" ")
    start = _shared(ours, theirs)
    end = _shared(ours[start:][::-1], theirs[start:][::-1])
    words = [*ours[:start], HOLE, *ours[len(ours) - end :]]
    return derived(" ".join(words).replace(f"{HOLE} {HOLE}", HOLE), (first, second))


def either_lines(first: Lines, second: Lines) -> Lines:
    start = _shared([line.data for line in first], [line.data for line in second])
    common = tuple(map(either_text, first[:start], second[:start]))
    rest = (*first[start:], *second[start:])
    return (*common, derived(HOLE, rest).marked([MANY])) if rest else common


def _shared(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


class Status(Struct, frozen=True):
    """An exit status. With neither outcome possible, the command never returns."""

    may_pass: bool = True
    may_fail: bool = True
    fails_with: Marks = NO_MARKS
    """What makes it fail by failing."""
    passes_with: Marks = NO_MARKS
    """What makes it pass by failing, as under `!`."""
    code: int | None = None

    @classmethod
    def of(cls, outcome: bool | None, marks: Marks = NO_MARKS) -> "Status":
        """The status of a test on values with these marks."""
        return cls(
            outcome is not False, outcome is not True, marks, marks, None if outcome is None else int(not outcome)
        )

    @property
    def marks(self) -> Marks:
        return self.fails_with | self.passes_with

    @property
    def text(self) -> Text:
        return Text(HOLE if self.code is None else str(self.code), marks=self.marks)

    def negated(self) -> "Status":
        code = None if self.may_pass and self.may_fail else int(self.may_pass)
        return Status(self.may_fail, self.may_pass, self.passes_with, self.fails_with, code)

    def passed(self) -> "Status":
        return Status(self.may_pass, False, NO_MARKS, self.passes_with, 0)

    def failed(self) -> "Status":
        return Status(False, self.may_fail, self.fails_with, NO_MARKS, self.code)

    def or_else(self, other: "Status") -> "Status":
        if not (self.may_pass or self.may_fail):
            return other
        if not (other.may_pass or other.may_fail):
            return self
        return Status(
            self.may_pass or other.may_pass,
            self.may_fail or other.may_fail,
            self.fails_with | other.fails_with,
            self.passes_with | other.passes_with,
            self.code if self.code == other.code else None,
        )

    def and_then(self, other: "Status") -> "Status":
        """The status of two things in a row, of which the second counts only if the first has passed."""
        if not self.may_pass:
            return self
        later = replace(other, passes_with=other.passes_with | self.passes_with)
        return self.failed().or_else(later) if self.may_fail else later

    def failing_as(self, code: int) -> "Status":
        """For a program that has one exit code for any failure of what it runs."""
        return replace(self, code=None if self.may_pass else code) if self.may_fail else self


PASSED = Status.of(True)
FAILED = Status.of(False)
NEVER = Status(may_pass=False, may_fail=False)
