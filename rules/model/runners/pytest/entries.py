"""A collected test as plain data: all that `-k`, `-m` and a node id look at."""

import itertools
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import gaps_in
from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.python import finder, texts
from rules.model.python.objects import Instance
from rules.model.python.values import ABSENT, SCALARS, Val, leaves
from rules.model.python.walker import Walker
from rules.model.runners.pytest.collecting import Found
from rules.model.runners.pytest.natives import Site
from rules.model.runners.pytest.suite import Item
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import dotted

_MAX_CASES = 5000


class Tag(Struct, frozen=True):
    """A mark. One that is unknown has `HOLE` in its name."""

    name: str
    place: Place
    options: tuple[tuple[str, object], ...] = ()
    is_sure: bool = True


class Row(Struct, frozen=True):
    label: str
    tags: tuple[Tag, ...]


class Entry(Struct, frozen=True):
    """One case of a test, or all of them."""

    path: str
    names: tuple[str, ...]
    """Those of its classes, then its own."""
    case: str = ""
    """Such as `[fp16-64]`."""
    tags: tuple[Tag, ...] = ()
    keywords: tuple[str, ...] = ()
    """The function's attributes."""
    count: int | None = 1
    axes: tuple[tuple[Row, ...], ...] = ()
    """Where it stands for all cases: the rows of each `parametrize`, whose marks are among `tags` as unsure."""

    def singly(self) -> Iterator["Entry"]:
        own = {tag for axis in self.axes for row in axis for tag in row.tags}
        shared = tuple(tag for tag in self.tags if tag.is_sure or replace(tag, is_sure=True) not in own)
        for rows in itertools.product(*self.axes) if self.axes and (self.count or _MAX_CASES) < _MAX_CASES else ():
            case, tags = "-".join(row.label for row in rows), (tag for row in rows for tag in row.tags)
            yield Entry(self.path, self.names, f"[{case}]", (*shared, *tags), self.keywords)


def entry_of(it: Walker, item: Item) -> Entry:
    found, place = item.found, item.found.place
    tags = [*_tags(it, it.items(it.attribute(item.value, "_marks")), place), *_unseen_marks(it, found)]
    rows = item.cases.labelled() if item.stands_for_all else []
    axes = tuple(tuple(Row(label, _marks_of_row(it, row, place)) for row, label in axis) for axis in rows)
    tags += {replace(tag, is_sure=False): None for axis in axes for row in axis for tag in row.tags}
    _, bracket, case = texts.piece(it.attribute(item.value, "name")).partition("[")
    keywords = tuple(name for name in found.function.content if name != "pytestmark" and name[0] != "_")
    path, count = item.name.partition("::")[0], item.count.data if item.count else None
    return Entry(path, found.names, bracket + case, tuple(tags), keywords, count, axes)


def _marks_of_row(it: Walker, row: Val, place: Place) -> tuple[Tag, ...]:
    sets = (one for one in leaves(row) if type(one.data) is Instance and one.data.cls.is_named("pytest.ParameterSet"))
    return tuple(tag for one in sets for tag in _tags(it, it.items(it.attribute(one, "marks")), place))


def _tags(it: Walker, marks: Iterable[Val], place: Place) -> Iterator[Tag]:
    for mark in marks:
        ways = list(leaves(mark))
        for way in (way for way in ways if way is not ABSENT):
            if type(way.data) is not Instance or not way.data.cls.is_named("pytest.Mark"):
                yield Tag(HOLE, next((gap.place for gap in gaps_in(way.marks)), place), is_sure=False)
                continue
            name, site, given = (way.data.content[key] for key in ("name", "at", "kwargs"))
            pairs = getattr(given.data, "entries", ())
            options = tuple((key.data, value.data if type(value.data) in SCALARS else HOLE) for key, value in pairs)
            yield Tag(texts.piece(name), site.data.place if type(site.data) is Site else place, options, len(ways) == 1)


def _unseen_marks(it: Walker, found: Found) -> Iterator[Tag]:
    """An unknown decorator or base class may bring any mark. Those of well-known libraries bring none."""
    function = found.function
    source = it.project.parsed(function.module.path, Source, needed=False) if function.wrapped else None
    written = {node.lineno: getattr(node, "func", node) for node in getattr(function.node, "decorator_list", ())}
    for gap in gaps_in(function.wrapped):
        name = dotted(source, written[gap.place.line]) if source and gap.place.line in written else ""
        if not (name and (finder.is_library(name) or finder.is_standard(name))):
            yield Tag(HOLE, gap.place, is_sure=False)
    if any(cls.open and not cls.is_named("unittest.TestCase") for cls in found.classes):
        yield Tag(HOLE, found.place, is_sure=False)
