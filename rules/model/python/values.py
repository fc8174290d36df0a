"""The interpreter's values: known, unknown, or one of two.

`Val.data` is a real scalar, range or slice, a tuple of `Val`, or one of the model's own classes. It is never an object
of the reviewed program's making. A string may be known in part, with `HOLE` for the rest.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from rules.core.marks import NO_MARKS, Gap, Marks
from rules.core.place import Place
from rules.core.values import HOLE, merged
from rules.model.python.heap import Cell, Choice

SCALARS = frozenset({type(None), bool, int, float, str, bytes, type(...)})
_MAX_ALTERNATIVES = 8
_MAX_GAPS = 8
_MAX_MARKS = 64
_MAX_ALIASES = 64


class Val(Struct, frozen=True, eq=False):
    data: Any
    origins: tuple[Place, ...] = ()
    marks: Marks = NO_MARKS

    def marked(self, marks: Marks) -> "Val":
        if not marks or marks <= self.marks or self is ABSENT:
            return self
        return Val(self.data, self.origins, union(self.marks, marks))

    def reading(self, data: Any) -> "Val":
        """Another value with the same history."""
        return Val(data, self.origins, self.marks)


class Unknown:
    __slots__ = (
        "aliases",
        "among",
        "attribute",
        "choice",
        "derived",
        "kind",
        "made",
        "name",
        "negated",
        "of",
        "own",
        "sources",
    )

    def __init__(self, name: str = "", kind: type | None = None, aliases: tuple[Val, ...] = (), own: bool = False):
        self.name = name
        """How a library's thing was reached, such as `torch.cuda.device_count`."""
        self.kind = kind
        """Its type, where that is known. `object` says only that it is true and not None."""
        self.aliases = aliases
        """Mutable values that it may be or hold."""
        self.own = own
        """It comes from code of the project's that was not entered."""
        self.choice: Choice | None = None
        """Whether it is true, so that two tests of it agree."""
        self.negated = False
        self.of: Unknown | None = None
        """What it is an attribute of."""
        self.attribute = ""
        self.made: Any = None
        """The `Operation` whose result it is, where those are listed."""
        self.among: Sequence[Val] = ()
        """The values that it stands for, where paths or rounds have met."""
        self.sources: Sequence[Val] = ()
        """What it is worked out or taken from, where no operation says so."""
        self.derived: dict[object, Val] = {}
        """Its attributes and comparisons, for the same reason."""


class Either(Struct, eq=False):
    choice: Choice
    yes: Val
    no: Val
    size: int
    truth: Choice | None = None


class Many(Struct, eq=False):
    """In a container: an unknown number of items."""

    sample: Val | None = None
    """What is known of each."""
    sources: Sequence[Val] = ()
    """What they are taken from."""


class _Absent:
    """No value: an unbound name, or an item that only another path has."""


ABSENT = Val(_Absent())
NONE, TRUE, FALSE = Val(None), Val(True), Val(False)
_MAY_CHANGE = (Cell, tuple, Either)


def union(first: Marks, second: Marks) -> Marks:
    """A few gaps are enough to say why a value is unknown."""
    if not second or first is second:
        return first
    if not first:
        return second
    if len(first) < _MAX_GAPS:
        return first | second
    if len(first) >= _MAX_MARKS:
        return first if len(second) < _MAX_MARKS else second
    if not (new := second - first):
        return first
    return first | (without_gaps(new) if Gap in map(type, first) else new)


def is_saturated(marks: Marks) -> bool:
    """Whether there are so many that others may have been left out."""
    return len(marks) >= _MAX_MARKS


def without_gaps(marks: Marks) -> Marks:
    return frozenset([mark for mark in marks if type(mark) is not Gap]) if marks else marks


def marks_of(values: Iterable[Val]) -> Marks:
    marks = NO_MARKS
    for value in values:
        if value.marks:
            marks = union(marks, value.marks)
    return marks


def derived(data: Any, sources: Iterable[Val]) -> Val:
    values = list(sources)
    origins = [value.origins for value in values if value.origins]
    return Val(data, merged(*origins) if origins else (), marks_of(values))


def unknown_from(*sources: Val, kind: type | None = None) -> Val:
    return Val(made_from(sources, kind), (), marks_of(sources))


def made_from(sources: Sequence[Val], kind: type | None = None, aliases: tuple[Val, ...] = ()) -> Unknown:
    made = Unknown(kind=kind, aliases=aliases)
    made.sources = sources
    return made


def any_of(values: Iterable[Val], marks: Marks = NO_MARKS) -> Val:
    """One of these, with no way to say which."""
    given = [leaf for value in values for leaf in leaves(value) if leaf is not ABSENT]
    kinds = {leaf.data.kind if type(leaf.data) is Unknown else type(leaf.data) for leaf in given}
    kind = kinds.pop() if len(kinds) == 1 and kinds <= {int, float, str, bool} else None
    joined = Unknown(kind=kind, aliases=mutables(given))
    joined.among = given[:_MAX_ALTERNATIVES]
    return derived(joined, given).marked(marks)


def mutables(values: Iterable[Val]) -> tuple[Val, ...]:
    found: list[Val] = []
    for value in values:
        if type(value.data) is Unknown:
            found += value.data.aliases
        elif isinstance(value.data, _MAY_CHANGE):
            found.append(value)
    return tuple(found[:_MAX_ALIASES])


def resolved(value: Val) -> Val:
    """The value, given what the current path assumes."""
    while type(value.data) is Either and (holds := value.data.choice.content) is not None:
        taken = value.data.yes if holds else value.data.no
        value = taken.marked(without_gaps(more)) if (more := value.marks - taken.marks) else taken
    return value


def leaves(value: Val) -> list[Val]:
    """What the value may be on the current path."""
    value = resolved(value)
    return leaves(value.data.yes) + leaves(value.data.no) if type(value.data) is Either else [value]


def may_be_absent(value: Val) -> bool:
    if type(data := value.data) is not Either:
        return value is ABSENT
    holds = data.choice.content
    return (holds is not False and may_be_absent(data.yes)) or (holds is not True and may_be_absent(data.no))


def present(value: Val) -> Val:
    """The value, on the paths that have one."""
    value = resolved(value)
    if type(data := value.data) is not Either or not may_be_absent(value):
        return value
    yes, no = present(data.yes), present(data.no)
    return no if yes is ABSENT else yes if no is ABSENT else either(data.choice, yes, no)


def either(choice: Choice, yes: Val, no: Val) -> Val:
    if yes is no:
        return yes
    if type(yes.data) is Either and yes.data.choice is choice:
        yes = yes.data.yes
    if type(no.data) is Either and no.data.choice is choice:
        no = no.data.no
    first, second = yes.data, no.data
    if first is second or (type(first) is type(second) and type(first) in SCALARS and first == second):
        return ABSENT if yes is ABSENT else derived(first, (yes, no))
    marks = union(choice.marks, union(yes.marks, no.marks))
    size = (first.size if type(first) is Either else 1) + (second.size if type(second) is Either else 1)
    if size <= _MAX_ALTERNATIVES and not (_is_featureless(first) and _is_featureless(second)):
        return Val(Either(choice, yes, no, size), (), marks)
    return _collapsed(choice, yes, no, marks)


def _is_featureless(data: Any) -> bool:
    return type(data) is Unknown and not (data.choice or data.kind) and (not data.name or "()" in data.name)


def _collapsed(choice: Choice, yes: Val, no: Val, marks: Marks) -> Val:
    options = [*all_leaves(yes), *all_leaves(no)]
    given = [leaf for leaf in options if leaf is not ABSENT]
    is_many = any(type(leaf.data) is Many for leaf in given)
    value = Val(Many(), (), marks) if is_many else any_of(given, marks)
    return value if is_many or len(given) == len(options) else Val(Either(Choice(marks), value, ABSENT, 2), (), marks)


def all_leaves(value: Val) -> list[Val]:
    """What the value may be on any path."""
    return [*all_leaves(value.data.yes), *all_leaves(value.data.no)] if type(value.data) is Either else [value]


def is_partial(data: Any) -> bool:
    return type(data) is str and HOLE in data


def is_vague(data: Any) -> bool:
    return type(data) in (Unknown, Either, Many) or (type(data) is str and HOLE in data)


def is_counted(items: Iterable[Val]) -> bool:
    """Whether each item stands for exactly one."""
    for item in items:
        kind = type(item.data)
        if kind is Many or (kind is Either and any(one is ABSENT or type(one.data) is Many for one in leaves(item))):
            return False
    return True
