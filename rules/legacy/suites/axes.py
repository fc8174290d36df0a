"""The parameters of a test: `parametrize` marks and fixtures with `params`."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import ROOT, Value, merged
from rules.legacy.python import data
from rules.legacy.python.data import Opaque, UnknownError
from rules.legacy.python.module import Module, argument, last_name
from rules.legacy.python.scopes import How
from rules.legacy.python.values import Frame, Known, condition, evaluate, unpack
from rules.legacy.suites.fixtures import fixture_option, names_of, requested, split_names, visible_scopes
from rules.legacy.suites.frames import in_tests
from rules.legacy.suites.marks import Marks
from rules.legacy.suites.model import Axis, Mark, Row, Test
from rules.repo.project import Project

_MAX_DEPTH = 8
_MAX_STEPS = 5000
_LIBRARY_STEPS = 100
_MAKES_CASES = regex(r"param|product|expand|ddt|cases|dtypes|for_|sweep|each|matrix|combin", re.I)
_HAS_NO_NAME = regex(r"torch\.(b?float\w*|u?int\d*|half|double|long|bool|complex\d+)")


def find_axes(test: Test) -> tuple[Axis, ...]:
    project = test.module.project
    marks = [mark for mark in test.marks if mark.name == "parametrize" and not test.is_unittest]
    own = [project.derived(_axis_of_mark, mark) for mark in marks]
    taken = {name for axis in own for name in axis.names}
    from_fixtures = [
        project.derived(_axis_of_fixture, name, fixture.module, params, fixture_option(fixture, "ids"))
        for name, fixture in test.fixtures.items()
        if name not in taken and (params := fixture_option(fixture, "params"))
    ]
    hidden = [Axis((), place) for place in test.unknown_decorators if _MAKES_CASES.search(place.note)]
    return (*_generated(test), *from_fixtures, *own, *hidden)


def axes_naming(test: Test, names: set[str]) -> tuple[Axis, ...]:
    """Only the axes that give a value to one of these names."""
    project = test.module.project
    if not names.isdisjoint(test.fixtures):
        return tuple(axis for axis in test.axes if not names.isdisjoint(axis.names))
    marks = (mark for mark in test.marks if mark.name == "parametrize" and not names.isdisjoint(names_of(mark)))
    return tuple(project.derived(_axis_of_mark, mark) for mark in marks)


def may_mark_cases(test: Test) -> bool:
    """Whether some of its cases may have marks of their own. Much cheaper than working the cases out."""
    calls = [(mark.module, mark.call) for mark in test.marks if mark.name == "parametrize"]
    return (
        any(call is None or _may_hide_marks(module, argument(call, 1, "argvalues") or call) for module, call in calls)
        or any(fixture_option(fixture, "params") for fixture in test.fixtures.values())
        or any(_generated(test))
    )


def _generated(test: Test) -> Iterator[Axis]:
    """What a `pytest_generate_tests` hook may add."""
    wanted = {*requested(test.function), *test.fixtures}
    for scope in visible_scopes(test):
        source = scope.module.source
        if "pytest_generate_tests" not in source.text:
            continue
        if not (hook := scope.module.member(scope.node, "pytest_generate_tests")):
            continue
        for call in hook.module.source.within(hook.node, ast.Call):
            if last_name(call) == "parametrize":
                given = argument(call, 0, "argnames")
                names = split_names(given.value) if isinstance(given, ast.Constant) else None
                if wanted and (names is None or not wanted.isdisjoint(names)):
                    yield Axis(names or (), hook.module.source.place(call))


def _axis_of_mark(project: Project, mark: Mark) -> Axis:
    call = mark.call
    named = call and argument(call, 0, "argnames")
    given = evaluate(mark.module, named, mark.frame) if named else None
    names = split_names(given.data) if given else None
    if call is None or given is None or not names or (values := argument(call, 1, "argvalues")) is None:
        return Axis(names or (), mark.place)
    is_bare = isinstance(given.data, str) and "," not in given.data
    axis = Axis(names, mark.place, indirect=argument(call, 2, "indirect") is not None)
    return _filled(axis, mark.module, values, argument(call, 3, "ids"), mark.frame, is_bare)


def _axis_of_fixture(project: Project, name: str, module: Module, params: ast.expr, ids: ast.expr | None) -> Axis:
    fixture = module.source.function_of(params)
    last = fixture.body[-1] if fixture else None
    result = getattr(last.value, "value", None) if isinstance(last, ast.Expr) else getattr(last, "value", None)
    hands_it_on = isinstance(result, ast.Attribute) and result.attr == "param"
    axis = Axis((name,), module.source.place(params), indirect=not hands_it_on)
    return _filled(axis, module, params, ids, Frame(), is_bare=True)


class _Entry(Struct, frozen=True):
    """An item of the list of parameters."""

    value: Known
    """For a `pytest.param`, the tuple of its arguments."""
    call: ast.Call | None = None
    module: Module | None = None
    frame: Frame | None = None


def _filled(axis: Axis, module: Module, values: ast.expr, ids: ast.expr | None, frame: Frame, is_bare: bool) -> Axis:
    reader, frame = _EntryReader(), in_tests(frame, _LIBRARY_STEPS)
    try:
        entries = list(reader.entries(module, values, frame, 0))
    except UnknownError:
        return replace(axis, possible_marks=None if _may_hide_marks(module, values) else frozenset())
    if not entries:  # pytest makes one skipped case of an empty list
        skipped = Row((None,) * len(axis.names), axis.place, None, (Mark("skip", axis.place, None, module),))
        return replace(axis, rows=(skipped,), possible_marks=frozenset({"skip"}))
    given_ids = data.items_of(evaluate(module, ids, frame)) if ids else []
    rows, marks_known = [], True
    for index, entry in enumerate(entries):
        marks = _marks_of(entry)
        marks_known = marks_known and not marks.unknown
        cells = _cells(entry, len(axis.names), is_bare)
        place = next(iter(entry.value.origins), axis.place)
        rows.append(Row(cells, place, _id_of(entry, axis.names, cells, index, given_ids), tuple(marks.known)))
    possible = frozenset(mark.name for row in rows for mark in row.marks) if marks_known else None
    origins = merged(reader.origins, (row.place for row in rows))
    return replace(axis, rows=_with_unique_ids(rows), origins=origins, possible_marks=possible)


def _may_hide_marks(module: Module, values: ast.expr) -> bool:
    is_imported = any(
        module.qualified(name) and module.resolve(name) for name in module.source.within(values, ast.Name)
    )
    return "marks" in module.source.text or is_imported


class _EntryReader:
    """Follows the list's structure as far as it holds `pytest.param`s, which the evaluator does not know."""

    def __init__(self) -> None:
        self.origins: list[Place] = []
        self._steps = 0

    def entries(self, module: Module, node: ast.expr, frame: Frame, depth: int) -> Iterator[_Entry]:
        self._step()
        if depth > _MAX_DEPTH:
            raise UnknownError
        if (alias := _alias(module, node)) is not None:
            yield from self.entries(*alias, frame if alias[0] is module else replace(frame, names={}), depth + 1)
        elif "param(" not in module.source.text:
            yield from self._evaluated(module, node, frame)
        elif isinstance(node, ast.List | ast.Tuple):
            self.origins.append(module.source.place(node))
            for item in node.elts:
                if isinstance(item, ast.Starred):
                    yield from self.entries(module, item.value, frame, depth + 1)
                else:
                    yield _entry(module, item, frame)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            yield from self.entries(module, node.left, frame, depth + 1)
            yield from self.entries(module, node.right, frame, depth + 1)
        elif isinstance(node, ast.ListComp | ast.GeneratorExp) and last_name(node.elt) == "param":
            self.origins.append(module.source.place(node))
            yield from (_entry(module, node.elt, each) for each in self._rounds(module, node.generators, frame))
        else:
            yield from self._evaluated(module, node, frame)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise UnknownError

    def _evaluated(self, module: Module, node: ast.expr, frame: Frame) -> list[_Entry]:
        if (value := evaluate(module, node, frame)) is None:
            raise UnknownError
        self.origins += value.origins
        return [_Entry(item) for item in data.whole_items(value)]

    def _rounds(self, module: Module, generators: list[ast.comprehension], frame: Frame) -> Iterator[Frame]:
        if not generators:
            yield frame
            return
        for entry in self._evaluated(module, generators[0].iter, frame):
            self._step()
            inner = replace(frame, names={**frame.names, **unpack(generators[0].target, entry.value)})
            outcomes = [condition(module, test, inner) for test in generators[0].ifs]
            if None in outcomes and False not in outcomes:
                raise UnknownError
            if all(outcomes):
                yield from self._rounds(module, generators[1:], inner)


def _alias(module: Module, node: ast.expr) -> tuple[Module, ast.expr] | None:
    """What a name stands for, where it is assigned once."""
    found = module.resolve(node) if isinstance(node, ast.Name | ast.Attribute) else None
    if found is None or len(found.bindings) != 1:
        return None
    binding = found.bindings[0]
    is_plain = binding.how is How.ASSIGNED and not binding.position and not binding.remote
    return (found.module, binding.value) if is_plain and binding.value else None


def _entry(module: Module, node: ast.expr, frame: Frame) -> _Entry:
    place = module.source.place(node)
    if (alias := _alias(module, node)) and last_name(alias[1]) == "param":
        module, node = alias
    if not (isinstance(node, ast.Call) and module.qualified(node) == "pytest.param"):
        return _Entry(_item(module, node, frame))
    cells: list[Known] = []
    for given in node.args:
        is_starred = isinstance(given, ast.Starred)
        cell = _item(module, given.value if isinstance(given, ast.Starred) else given, frame)
        cells += data.spread(cell) if is_starred else [cell]
    origins = merged(cells[0].origins[:1] if cells else (), (place,))
    return _Entry(Value(data.sequence(cells, as_tuple=True), origins), node, module, frame)


def _item(module: Module, node: ast.expr, frame: Frame) -> Known:
    name = "" if isinstance(node, ast.Call) else module.qualified(node)
    unknown = Value(Opaque(name or module.source.segment(node)), (module.source.place(node),))
    return evaluate(module, node, frame) or unknown


def _marks_of(entry: _Entry) -> Marks:
    marks = Marks()
    if entry.call and entry.module and (given := argument(entry.call, None, "marks")):
        marks.add(entry.module, given, entry.frame)
    elif isinstance(entry.value.data, Opaque) and re.search(r"(param|case)\w*\(", entry.value.data.text):
        marks.unknown += entry.value.origins[:1]
    return marks


def _cells(entry: _Entry, width: int, is_bare: bool) -> tuple[Known | None, ...]:
    """An unknown cell keeps its `Opaque`, which names it."""
    if is_bare and entry.call is None:
        return (entry.value,)
    items = data.items_of(entry.value)
    return tuple(items) if items and len(items) == width and data.is_whole(entry.value.data) else (None,) * width


def _id_of(
    entry: _Entry, names: tuple[str, ...], cells: tuple[Known | None, ...], index: int, given: list[Known] | None
) -> str | None:
    if entry.call and entry.module and (own := argument(entry.call, None, "id")):
        return _text_of(evaluate(entry.module, own, entry.frame), None)
    if given is None:
        return None
    if index < len(given) and given[index].data is not None:
        return _text_of(given[index], None)
    parts = [_text_of(cell, f"{name}{index}") for name, cell in zip(names, cells, strict=True)]
    return None if None in parts else "-".join(map(str, parts))


def _text_of(value: Known | None, numbered: str | None) -> str | None:
    if value is None:
        return None
    if isinstance(value.data, list | tuple | dict | range):
        return numbered
    if isinstance(value.data, Opaque):
        return numbered if _HAS_NO_NAME.fullmatch(value.data.text) else None
    text = str(value.data)
    is_plain = data.is_known(value.data) and ROOT not in text and not isinstance(value.data, bytes) and len(text) <= 100
    return text.encode("unicode_escape").decode() if is_plain else None


def _with_unique_ids(rows: list[Row]) -> tuple[Row, ...]:
    counts = Counter(row.id for row in rows)
    suffixes: Counter[str] = Counter()
    unique = []
    for row in rows:
        name = row.id
        while row.id is not None and counts[row.id] > 1 and name in counts:
            name = f"{row.id}{'_' if row.id[-1:].isdigit() else ''}{suffixes[row.id]}"
            suffixes[row.id] += 1
        unique.append(replace(row, id=name))
    return tuple(unique)
