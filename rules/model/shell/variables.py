"""The shell's variables."""

from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.marks import NO_MARKS, Gap, Marks
from rules.core.values import HOLE
from rules.model.shell.streams import NO_LINE, UNENDED, either_stream, without
from rules.model.world.texts import MANY, Lines, Text, derived, either_text

_EMPTY = Text("")


class Variable(Struct, frozen=True):
    """A scalar is the item "0", as in bash. One that is unset has no items."""

    items: Mapping[str, Text] = field(default_factory=dict)
    exported: bool = False
    is_array: bool = False
    associative: bool = False
    attributes: str = ""
    """As `declare` names them: `i` for an integer, `l` and `u` for a case, and `n` where it stands for another."""
    silence: Marks = NO_MARKS
    """Why an array has no more items than it does."""

    @property
    def text(self) -> Text:
        return self.items.get("0", _EMPTY)

    @property
    def is_open(self) -> bool:
        """It is an array that may have more items than we know of."""
        return self.is_array and any(MANY in item.marks for item in self.items.values())

    @property
    def next_index(self) -> int:
        return max((int(key) + 1 for key in self.items if key.isdecimal()), default=0)

    def having(self, items: Mapping[str, Text]) -> "Variable":
        """An indexed array lists its items in the order of their indices."""
        if not self.associative and all(map(str.isdecimal, items)):
            items = dict(sorted(items.items(), key=lambda item: int(item[0])))
        return replace(self, items=items)

    def blurred(self) -> "Variable":
        unknown = without(derived(HOLE, self.items.values()), NO_LINE, UNENDED)
        return replace(self, items={"0": unknown.marked([MANY] if self.is_array else [])})


def either_variable(first: Variable, second: Variable, marks: Marks) -> Variable:
    """A variable after two paths meet. `marks` is what decided between them."""
    is_array = first.is_array or second.is_array
    if not is_array or (
        list(first.items) == list(second.items) and NO_LINE not in first.text.marks | second.text.marks
    ):
        keys = first.items or second.items
        items = {key: either_text(first.items.get(key, Text("")), second.items.get(key, Text(""))) for key in keys}
    elif first.associative:
        items = {HOLE: derived(HOLE, (*first.items.values(), *second.items.values())).marked([MANY])}
    else:
        lines = either_stream(tuple(first.items.values()), tuple(second.items.values()))
        items = {str(index): line for index, line in enumerate(lines)}
    items = {key: decided_by(item, marks) for key, item in items.items()}
    return Variable(
        items,
        first.exported or second.exported,
        is_array,
        first.associative,
        first.attributes,
        first.silence | second.silence,
    )


def decided_by(text: Text, marks: Marks) -> Text:
    """A text that is known whichever way a condition went does not rest on that condition's gaps."""
    return text.marked([mark for mark in marks if not isinstance(mark, Gap)] if text.known else marks)


def file_of(lines: Lines) -> Variable:
    return Variable({str(index): line for index, line in enumerate(lines)}, is_array=True)
