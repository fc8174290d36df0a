"""Which functions of a module are tests, and the cases of each, as in `_pytest/python.py`."""

import fnmatch
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod
from operator import itemgetter

from msgspec import Struct

from rules.core.marks import Marks
from rules.core.place import Place
from rules.core.values import HOLE, Value, merged
from rules.model.python import texts
from rules.model.python.containers import Items
from rules.model.python.heap import Choice
from rules.model.python.objects import Class, Function, Instance, Module, unwrapped
from rules.model.python.values import SCALARS, Unknown, Val, either, is_counted, is_vague, marks_of, present, union
from rules.model.python.walker import Walker, place_of
from rules.model.runners.pytest.configuration import Configuration
from rules.model.runners.pytest.natives import innermost

_MAX_NESTING = 3
_FEW_WORDS = 4
_MAX_ROWS_READ = 200
_ROWS_SAMPLED = 5
_MAX_SAMPLE = 12
_MAX_ROWS_ASKED = 48


class Found(Struct, frozen=True):
    names: tuple[str, ...]
    """Those of its classes, then its own."""
    classes: tuple[Class, ...]
    value: Val
    function: Function

    @property
    def place(self) -> Place:
        return place_of(self.function.module, self.function.node)


def tests_of(module: Module, configuration: Configuration, *, of_pytest: bool) -> Iterator[Found]:
    if not of_pytest or _flag(module.content.get("__test__")) is not False:
        yield from _within(module.content, (), (), configuration, of_pytest)


def _flag(value: Val | None) -> bool | None:
    """`__test__` takes a class or a function of any name if it is True, and leaves it out if it is false."""
    data = present(value).data if value else None
    return data if type(data) is bool else None


def _within(
    members: dict[str, Val], names: tuple[str, ...], classes: tuple[Class, ...], rules: Configuration, of_pytest: bool
) -> Iterator[Found]:
    in_unittest = bool(classes) and classes[-1].is_named("unittest.TestCase")
    for name, value in sorted(members.items(), key=lambda pair: pair[0]) if in_unittest else members.items():
        value = present(value)
        if type(cls := value.data) is Class:
            if len(classes) < _MAX_NESTING and cls not in classes and _is_test_class(name, cls, rules, of_pytest):
                inherited = {key: member for owner in reversed(cls.mro) for key, member in owner.content.items()}
                yield from _within(inherited, (*names, name), (*classes, cls), rules, of_pytest)
            continue
        attributes = cls.content if type(cls) is Function else {}
        flag = _flag(attributes.get("__test__")) if of_pytest else None
        if in_unittest:
            is_test = name.startswith("test")
        else:
            is_test = of_pytest and (flag or is_named(name, rules.words("python_functions")))
        function = innermost(value) if is_test and flag is not False else None
        if function and not function.module.is_library and "_pytest_fixture" not in getattr(cls, "content", ()):
            yield Found((*names, name), classes, value, function)


def _is_test_class(name: str, cls: Class, rules: Configuration, of_pytest: bool) -> bool:
    flag = _flag(cls.member("__test__")) if of_pytest else None
    if cls.module is None or cls.module.is_library or flag is False:
        return False
    if cls.is_named("unittest.TestCase"):
        return True
    return of_pytest and (flag or is_named(name, rules.words("python_classes"))) and not cls.member("__init__")


def is_named(name: str, patterns: Sequence[str]) -> bool:
    return any(name.startswith(one) or (one.count("*") < 5 and fnmatch.fnmatchcase(name, one)) for one in patterns)


class Cases:
    """The rows of each `parametrize` of one test."""

    def __init__(self, it: Walker, definition: Val, found: Found) -> None:
        self._it, self._definition = it, definition
        axes = [it.items(axis) for axis in it.items(it.attribute(definition, "axes"))]
        # One that only some paths have is unknown in all its parts.
        self._axes = [axis if len(axis) == 5 and is_counted(axis) else [Val(Unknown())] * 5 for axis in axes]
        self._rows = [it.items(axis[1]) for axis in self._axes]
        sources = [value for axis, rows in zip(self._axes, self._rows, strict=False) for value in (axis[1], *rows[:48])]
        self.marks: Marks = union(marks_of(sources), found.function.wrapped)
        is_known = all(map(is_counted, self._rows))
        # A decorator that is unknown and has parameters to fill, as in unittest, multiplies the test.
        is_multiplied = found.function.wrapped and found.classes and found.classes[-1].is_named("unittest.TestCase")
        is_known &= not (is_multiplied and len(found.function.node.args.args) > 1)
        self.origins = merged([found.place], *(value.origins[:1] for value in sources))
        self.count = Value(prod(map(len, self._rows)), self.origins) if is_known else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self._rows))

    def outline(self) -> Iterator[tuple[tuple[str, ...], int | None, Place]]:
        """The parameters of each `parametrize`, with the number of its rows and their place."""
        for axis, rows in zip(self._axes, self._rows, strict=False):
            names, origins = tuple(map(texts.piece, self._it.items(axis[0]))), (*axis[1].origins, *self.origins)
            yield names, len(rows) if is_counted(rows) else None, origins[0]

    def columns(self) -> Iterator[tuple[str, list[Val], tuple[Place, ...]]]:
        """Each parameter with its values, and the lines of its list."""
        for axis, rows in zip(self._axes, self._rows, strict=False):
            table = [self._cells(axis, row) for row in rows[:_MAX_ROWS_READ]]
            origins = merged(
                axis[1].origins[:1], *(row.origins[:1] for row in rows), *(row[0].origins[:1] for row in table if row)
            )
            for index, name in enumerate(self._it.items(axis[0])):
                cells = [row[index] if index < len(row) else Val(Unknown()) for row in table]
                yield texts.piece(name), cells + [Val(Unknown())] * (len(rows) - len(table)), origins

    def _cells(self, axis: Sequence[Val], row: Val) -> Sequence[Val]:
        if type(row.data) is Instance and row.data.cls.is_named("pytest.ParameterSet"):
            return self._it.items(self._it.attribute(row, "values"))
        return [row] if axis[4].data else self._it.items(row) if type(unwrapped(row).data) in (tuple, Items) else []

    @property
    def rows(self) -> Sequence[Sequence[Val]]:
        return self._rows

    def item(self, rows: Sequence[Val], label: str) -> Val:
        """The case with this row of each `parametrize`."""
        return self._it.method(self._definition, "item", Val(tuple(rows)), Val(label))

    def _any_of(self, rows: Sequence[Val]) -> Val:
        """An onlooker is shown each of a few words, which may name devices or implementations."""
        if (
            self._it.onlooker
            and self.count
            and 0 < len(rows) <= _FEW_WORDS
            and all(type(row.data) is str for row in rows)
        ):
            return reduce(lambda rest, row: either(Choice(self.marks), row, rest), rows)
        return Val(Unknown(), (), self.marks)

    def any_item(self) -> Val:
        """One item that stands for every case."""
        rows = tuple(self._any_of(rows) for rows, _ in itertools.zip_longest(self._rows, self._axes, fillvalue=()))
        return self._it.method(self._definition, "item", Val(rows), Val(HOLE))

    def labelled(self) -> list[list[tuple[Val, str]]]:
        """The rows of each `parametrize`, with their parts of a case's id."""
        return [
            list(zip(rows, _distinct([self._label(axis, at, row) for at, row in enumerate(rows)]), strict=True))
            for axis, rows in zip(self._axes, self._rows, strict=False)
        ]

    @property
    def axes(self) -> list[tuple[list[str], Sequence[Val], tuple[Place, ...]]]:
        """The parameters of each `parametrize`, its rows, and the lines of its list."""
        pairs = zip(self._axes, self._rows, strict=False)
        return [
            ([texts.piece(name) for name in self._it.items(axis[0])], rows, axis[1].origins) for axis, rows in pairs
        ]

    def items(self) -> Iterator[tuple[Val, tuple[Place, ...]]]:
        """Each with the lines of its rows."""
        for picked in itertools.product(*self.labelled()):
            rows, label = tuple(row for row, _ in picked), "-".join(label for _, label in picked)
            origins = merged(*(row.origins[:1] for row in rows))
            yield self._it.method(self._definition, "item", Val(rows), Val(label)), origins

    def sample(self, lines: Sequence[Place]) -> Iterator[Val]:
        """The rows on these lines and a few others. Two versions of a file choose alike, and name a case alike."""
        chosen = []
        for axis, rows in zip(self._axes, self._rows, strict=True):
            telling = ["tol" not in texts.piece(name) for name in self._it.items(axis[0])]
            outlines = (self._outline(list(itertools.compress(self._cells(axis, row), telling))) for row in rows)
            named = sorted(zip(outlines, rows, strict=True), key=itemgetter(0))
            asked = [one for one in named[_ROWS_SAMPLED:] if any(a.overlaps(b) for a in one[1].origins for b in lines)]
            chosen.append(named[:_ROWS_SAMPLED] + asked[:_MAX_ROWS_ASKED])
        usual = [rows[0] for rows in chosen]
        varied = [usual, *([*usual[:at], row, *usual[at + 1 :]] for at, rows in enumerate(chosen) for row in rows[1:])]
        for picked in itertools.product(*chosen) if prod(map(len, chosen)) <= _MAX_SAMPLE else varied:
            label = "-".join(name for name, _ in picked)
            yield self._it.method(self._definition, "item", Val(tuple(row for _, row in picked)), Val(label))

    def _outline(self, cells: Sequence[Val], depth: int = 0) -> str:
        """Fractions are left out: a row with another tolerance is the same case."""
        parts = []
        for data in (cell.data for cell in cells[:_MAX_ROWS_READ]):
            if type(data) in (tuple, Items) and depth < _MAX_NESTING:
                parts.append(self._outline(self._it.items(Val(data)), depth + 1))
            elif type(data) is not float:
                parts.append(str(data) if type(data) in SCALARS else getattr(data, "name", ""))
        return ",".join(parts)

    def _label(self, axis: Sequence[Val], index: int, row: Val) -> str:
        it, names, ids, is_single = self._it, self._it.items(axis[0]), axis[3], axis[4].data
        if type(row.data) is Instance and row.data.cls.is_named("pytest.ParameterSet"):
            if (given := it.attribute(row, "id")).data is not None:
                return texts.piece(given)
            row, is_single = it.attribute(row, "values"), False
        if hasattr(ids.data, "items") or type(ids.data) in (tuple, Unknown):
            listed = it.items(ids)
            return texts.piece(listed[index]) if index < len(listed) and is_counted(listed) else HOLE
        values = [row] if is_single or unwrapped(row).data is None else it.items(row)
        if ids.data is not None:
            values = [value if (named := it.call(ids, value)).data is None else named for value in values]
        return "-".join(_label_of(value, f"{name.data}{index}") for name, value in zip(names, values, strict=False))


def _distinct(labels: list[str]) -> Iterator[str]:
    """As `IdMaker.make_unique_parameterset_ids` has them."""
    counts, used = Counter(labels), Counter[str]()
    for label in labels:
        yield label if counts[label] == 1 or HOLE in label else f"{label}{'_' * label[-1:].isdigit()}{used[label]}"
        used[label] += 1


def _label_of(value: Val, by_position: str) -> str:
    data = value.data
    if type(data) in SCALARS:
        return str(data) if HOLE in str(data) else str(data).encode("unicode_escape").decode()
    if type(data) in (Function, Class):
        return str(data.name)
    is_enum = type(data) is Instance and data.cls.is_named("enum.Enum")
    return HOLE if is_vague(data) or is_enum else by_position
