"""How far each test of one file gets on a given host: to a check, to a skip, or to its end with nothing checked."""

import itertools
from collections.abc import Iterator, Sequence, Set

from msgspec import Struct, field

from rules.core.marks import Mark
from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.python.attributes import set_attribute
from rules.model.python.hosts import ELSEWHERE, Host
from rules.model.python.objects import Class, Instance, Module, is_skip
from rules.model.python.paths import How
from rules.model.python.process import ends_even_in_haste
from rules.model.python.record import Result
from rules.model.python.survey import outer_writes
from rules.model.python.values import NONE, TRUE, Unknown, Val, is_counted, leaves, present
from rules.model.runners.pytest.collecting import Found
from rules.model.runners.pytest.libraries import LIBRARIES
from rules.model.runners.pytest.natives import Site
from rules.model.runners.pytest.selecting import Selection
from rules.model.runners.pytest.session import STEPS_OF_SESSION, Session
from rules.model.runners.pytest.suite import Item
from rules.model.runners.pytest.turning import Axis, Horizon, Replaced, Stop, Turn, Turning
from rules.model.world.context import Context
from rules.model.world.texts import Status, Text
from rules.model.world.tree import Kind, Node
from rules.syntax.python.source import Source

_PATIENCE, _STEPS_OF_CASE = 15_000, 60_000
_STEPS_OF_CASES = 120_000
_SET_UP = ("setUpModule", "setup_module", "setUpClass", "setup_class", "setUp", "setup_method", "setup_function")


class Course(Struct, eq=False):
    found: Found
    stops: list[Stop] = field(default_factory=list)
    """The skips that some case may come to, with those of its file."""
    last_stops: list[Stop] = field(default_factory=list)
    """Where no case gets any further: for each, the skip that takes what the earlier ones let by."""
    idle: list[Turn] = field(default_factory=list)
    """The turns that lead to a pass with nothing checked, and never to a check."""
    fruitful: set[Mark] = field(default_factory=set)
    empty: Place | None = None
    """A list of parameters that has none."""
    is_whole: bool = True
    """It did not run out of steps."""
    is_searched: bool = True
    """Nor did the search for a case that runs."""


class Courses(Struct, eq=False):
    tests: dict[str, Course] = field(default_factory=dict)
    """By their names within the file, such as `TestA::test_b`."""
    stops: list[Stop] = field(default_factory=list)
    """Those of the file's import."""
    end: Result = Result.UNKNOWN
    """Of that import. It has passed if it may."""
    replaced: list[Replaced] = field(default_factory=list)
    applied: dict[Site, set[Place]] = field(default_factory=dict)
    steps: int = 0


def play_courses(context: Context, path: str, host: Host, horizon: Horizon, leads: Set[str]) -> Courses:
    """`leads` has the names of the code that may skip."""
    it = Turning(context, LIBRARIES, STEPS_OF_SESSION, host)
    it.horizon = horizon
    session = _Surveying(context, Selection(context, [Text(word) for word in (path, "-m", "", "-k", "")]), None, it)
    session.turning, session.leads, session.courses = it, leads, Courses()
    it.has_devices = False
    session.play(Node(kind=Kind.COMMAND, name="pytest", place=Place.at(path, 1)), [path])
    return session.courses


class _Surveying(Session):
    turning: Turning
    leads: Set[str]
    courses: Courses

    def run(self, paths: Sequence[str]) -> Status:
        it, courses, start = self.turning, self.courses, self.turning.steps
        self.collect_all(paths)
        courses.stops, courses.replaced, courses.applied = it.stops, it.replaced, it.applied
        stopped = [trial for trial in self.suite.trials if trial.kind == "file" and not trial.may(Result.PASSED)]
        results = {ending.result for trial in stopped[:1] for ending in trial.endings} or {Result.PASSED}
        courses.end = next(result for result in (Result.UNKNOWN, Result.FAILED, *results) if result in results)
        self._unsettle()
        for found, cases in self.suite.without_cases:
            rows = [(rows, places) for _, rows, places in cases.axes if not rows and places and not cases.marks]
            courses.tests["::".join(found.names)] = Course(found, empty=rows[0][1][0] if rows else None)
        for _, group in itertools.groupby(self.suite.items, key=lambda item: item.cases):
            items = list(group)
            found, is_affordable = items[0].found, it.steps > 2 * (_STEPS_OF_CASE + _STEPS_OF_CASES)
            courses.tests["::".join(found.names)] = (
                self._course(items) if is_affordable else Course(found, is_whole=False)
            )
        courses.steps = start - it.steps
        return Status()

    def _unsettle(self) -> None:
        """Each test starts from the imported state, so what another may have written by then is not to be trusted."""
        it = self.turning
        for module in [value.data for value in it.modules.values() if type(value.data) is Module]:
            is_read = not module.is_library and not it.is_under_test(module) and module.path in it.project
            source = it.project.parsed(module.path, Source, needed=False) if is_read else None
            for name in _written_by_functions(source) if source else ():
                if (value := module.content.get(name)) is not None:
                    it.heap.edit(module)[name] = value.marked(frozenset([ELSEWHERE]))

    def _course(self, items: list[Item]) -> Course:
        it, cases, course = self.turning, items[0].cases, Course(items[0].found)
        names = (mark.data.content["name"] for mark in self._marks_of(items[0]) if type(mark.data) is Instance)
        is_marked = any(name.data in ("skip", "skipif") for name in names) or "pytest_runtest_setup" in self.leads
        if not (is_marked or self._is_entered(items[0])):
            return Course(course.found, self.courses.stops)
        self._spare_fixtures(items[0])
        axes = [Axis(index, names, places) for index, (names, _, places) in enumerate(cases.axes)]
        rows = [Val(Unknown(), (), frozenset([axis])) for axis in axes]
        stops, is_skipped = self._run(items, rows, course)
        course.stops, course.fruitful = [*self.courses.stops, *stops], it.fruitful
        course.idle = [turn for turn in dict.fromkeys(course.idle) if turn not in it.fruitful]
        table = {axis: listed for axis, (_, listed, _) in zip(axes, cases.axes, strict=True) if is_counted(listed)}
        limit = it.steps - _STEPS_OF_CASES

        def last_stops(stops: list[Stop], is_skipped: bool, left: list[Axis]) -> list[Stop]:
            """Gives one more parameter its values, the one that settles the most skips. Empty once a case may run."""
            asked = [wanted for stop in stops if (wanted := [axis for axis in left if axis in stop.marks])]
            if is_skipped or not asked:
                return stops[-1:] if is_skipped else []
            axis, last = (
                max(left, key=lambda one: sum(len(each) ** -3.0 for each in asked if one in each)),
                list[Stop](),
            )
            unknown = rows[axis.index]
            for row in table[axis]:
                course.is_searched = it.steps > limit
                rows[axis.index] = row.marked(frozenset([axis]))
                others = [other for other in left if other is not axis]
                if not (
                    here := course.is_searched and last_stops(*self._run(items, rows, Course(course.found)), others)
                ):
                    return []
                last += here
            rows[axis.index] = unknown
            return last

        course.last_stops = last_stops(stops, is_skipped, list(table) if course.is_whole else [])
        return course

    def _run(self, items: list[Item], rows: list[Val], course: Course) -> tuple[list[Stop], bool]:
        """The skips that the case may come to, and whether it has no other end."""
        it, found, start = self.turning, course.found, self.turning.end(How.ON)
        it.test, it.stops, it.fruitful = (found.names[-1], present(found.value).data), [], set()

        def run() -> None:
            item = it.method(it.attribute(items[0].value, "definition"), "item", Val(tuple(rows)), Val(HOLE))
            shared = set.intersection(*(set(self._sites_of(one)) for one in items))

            def add(mark: Val) -> None:
                if _site_of(mark) in shared:
                    it.method(item, "add_marker", mark)

            it.each(it.attribute(items[0].value, "case_marks"), add)
            self.suite.session("run", item, it.new_dict({}), TRUE, Val(self._is_entered(items[0])))

        ends = ends_even_in_haste(it, _PATIENCE, _STEPS_OF_CASE, run)
        course.is_whole = ends is not None
        for end in ends or ():
            if end.how is How.ON:
                it.resume(end)
                course.idle += it.idle_turns() or ()
        it.resume(start)
        return it.stops, bool(ends and it.stops) and all(is_skip(end.value.data) for end in ends or ())

    def _is_entered(self, item: Item) -> bool:
        """Otherwise only its marks can keep it from its work."""
        it, found = self.turning, item.found
        if (
            found.value.data is not found.function
            or found.function.name != found.names[-1]
            or it.horizon(found.function)
        ):
            return True
        fixtures = it.items(it.attribute(it.attribute(item.value, "definition"), "fixturenames"))
        return any(name in self.leads for name in (*_SET_UP, *(one.data for one in fixtures if type(one.data) is str)))

    def _spare_fixtures(self, item: Item) -> None:
        """Leaves out those that come unasked from another file, and lead to no skip. A method may prepare `self`."""
        it, definition = self.it, self.it.attribute(item.value, "definition")
        text = it.project.text(item.found.function.module.path, needed=False) or ""
        owner, names = it.attribute(definition, "cls").data, it.items(it.attribute(definition, "fixturenames"))

        def is_needed(name: str) -> bool:
            return name in self.leads or name in text or (type(owner) is Class and owner.member(name) is not None)

        kept = [name for name in names if type(name.data) is not str or is_needed(name.data)]
        set_attribute(it, definition, "fixturenames", it.new_list(kept))

    def _marks_of(self, item: Item) -> Iterator[Val]:
        return (leaf for mark in self.it.items(self.it.attribute(item.value, "_marks")) for leaf in leaves(mark))

    def _sites_of(self, item: Item) -> Iterator[object]:
        """Of the marks that hooks, or its rows, have given it."""
        return map(_site_of, self.it.items(self.it.attribute(item.value, "case_marks")))


def _site_of(mark: Val) -> object:
    data = present(mark).data
    return getattr(data.content.get("at", NONE).data, "place", None) if type(data) is Instance else None


def _written_by_functions(source: Source) -> set[str]:
    return {name for function in source.functions for names in outer_writes(function) for name in names}
