"""Tests that are collected and then run one after another, by pytest or by unittest."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.values import ROOT, Value, merged
from rules.model.python import texts
from rules.model.python.library.processes import seconds_of
from rules.model.python.objects import Instance, Module, is_skip
from rules.model.python.paths import Action, End, How
from rules.model.python.process import TOO_LONG, cleared, ends_even_in_haste, status_of
from rules.model.python.record import Ending, Exhausted, GuardedCall, Import, Result, Trial, TrialKind
from rules.model.python.values import NONE, Val, present, union
from rules.model.python.walker import Walker
from rules.model.runners.pytest.collecting import Cases, Found, tests_of
from rules.model.runners.pytest.configuration import Configuration
from rules.model.runners.pytest.natives import Site
from rules.model.world.texts import Status
from rules.model.world.tree import Kind, Limit, Node

SESSION = "_pytest.session"
STEPS_OF_TEST = 300_000
_STEPS_OF_HEALTHY_TEST = 60_000
_CASES_COLLECTED = 32
_CASES_WHEN_HEALTHY = 8
_CASES_TRIED_SINGLY = 2
_CASES_RUN = 600
_LEFT_RUNNING = {"threading": "_started", "subprocess": "_running"}
"""Where the restated libraries list what nothing has waited for. One test's leftovers are no part of the next."""


class Item(Struct, eq=False):
    value: Val
    name: str
    found: Found
    cases: Cases
    count: Value[int] | None
    """How many cases it stands for."""
    stands_for_all: bool = False


class Suite:
    def __init__(self, it: Walker, *, of_pytest: bool, configuration: Configuration | None = None) -> None:
        self.it = it
        self.of_pytest = of_pytest
        self.configuration = configuration or Configuration()
        self.config = NONE
        self.items: list[Item] = []
        self.without_cases: list[tuple[Found, Cases]] = []
        self.trials: list[Trial] = []
        self.limit: Limit | None = None
        """For each test that sets none of its own."""
        self.reruns = Value(0)
        """Likewise."""
        self.kept = it.new_dict({})

    def session(self, name: str, *arguments: Val) -> Val:
        return self.it.call(self.it.library(SESSION, name), *arguments)

    def collect(self, module: Module, plugins: Sequence[Val] = ()) -> None:
        """`plugins` are the modules of hooks and fixtures that apply, nearest first."""
        it, holder, only = self.it, Val(module), self.it.play.collected(module.path)
        layers = [self.session("fixtures_of", one) for one in (holder, *plugins)] if self.of_pytest else []
        path = it.call(it.library("pathlib", "Path"), Val(f"{ROOT}/{module.path}"))
        for found in tests_of(module, self.configuration, of_pytest=self.of_pytest):
            if only is not None and found.names[0] not in only and "::".join(found.names) not in only:
                continue
            if it.onlooker and not it.play.enters(module.path, found.names):
                continue
            name = "::".join((module.path, *found.names))
            node_id = name.removeprefix(f"{self.configuration.root}/")
            where = Val((self.config, holder, path, Val(tuple(plugins)), Val(node_id)))
            self.attempt(name, found.place, "test", partial(self._define, name, found, where, layers), quiet=True)

    def _define(self, name: str, found: Found, where: Val, layers: list[Val]) -> None:
        it = self.it
        cls = Val(found.classes[-1]) if found.classes else NONE
        owners = [Val(owner) for one in reversed(found.classes) for owner in one.mro if "pytestmark" in owner.content]
        marks_of = it.library("pytest", "marks_of")
        marks = [mark for owner in (found.value, *owners, where.data[1]) for mark in it.items(it.call(marks_of, owner))]
        own = [self.session("fixtures_of", Val(one)) for one in reversed(found.classes)] if self.of_pytest else []
        arguments = Val(found.names[-1]), found.value, it.new_list(marks), it.new_list([*own, *layers])
        definition = self.session("Definition", where, cls, *arguments)
        if self.of_pytest:
            it.method(definition, "generate")
        cases = Cases(it, definition, found)
        if it.play.cases_at is not None and cases.count and cases.count.data:
            self.items += [Item(item, name, found, cases, None) for item in cases.sample(it.play.cases_at)]
        elif cases.count is None or cases.count.data > (_CASES_WHEN_HEALTHY if it.play.healthy else _CASES_COLLECTED):
            self.items.append(Item(cases.any_item(), name, found, cases, cases.count, stands_for_all=True))
        elif cases.count.data == 0:
            self.without_cases.append((found, cases))
            ending = Ending(Result.SKIPPED, found.place, found.function.symbol, union(cases.marks, it.control))
            self.record(Trial(name=name, place=found.place, endings=(ending,), cases=cases.count))
        else:
            self.items += self._singly(name, found, cases)

    @staticmethod
    def _singly(name: str, found: Found, cases: Cases) -> list[Item]:
        return [Item(item, name, found, cases, Value(1, (found.place, *origins))) for item, origins in cases.items()]

    def run(self) -> Status:
        for _, group in itertools.groupby(self.items, key=lambda item: item.cases):
            self._run_all(list(group))
        endings = [ending for trial in self.trials for ending in trial.endings if self._counts(trial, ending)]
        escapes = [marks for trial in self.trials for marks in trial.escapes]
        is_red = any(all(ending.result is Result.FAILED for ending in trial.endings) for trial in self.trials)
        status = status_of([*endings, *([] if is_red else [Ending(Result.PASSED)])], escapes)
        may_fail = status.may_fail or not self.it.play.healthy
        code = 1 if is_red else None if may_fail else 0
        return Status(not is_red, may_fail, status.fails_with, status.passes_with, code)

    def is_skipped(self, items: Sequence[Item]) -> Ending | None:
        """How the first of them ends, if none can do anything but skip."""
        endings: list[Ending] = []
        for item in items:
            endings += self.run_one(item).endings
            if any(ending.result is not Result.SKIPPED for ending in endings):
                return None
        return next(iter(endings), None)

    def _counts(self, trial: Trial, ending: Ending) -> bool:
        """In a healthy play, a test that can pass does."""
        is_doubt = ending.result is Result.FAILED and any(other.result is not Result.FAILED for other in trial.endings)
        return not (is_doubt and self.it.play.healthy and not self.it.is_consequence(ending.marks))

    def _run_all(self, items: list[Item]) -> None:
        """Cases are run one by one only where it matters which: where they launch something or meet the fault."""
        it, first = self.it, items[0]
        if it.play.launches_only:
            cases = (
                itertools.islice(first.cases.items(), _CASES_TRIED_SINGLY)
                if first.stands_for_all and first.count
                else ()
            )
            for item in [Item(value, first.name, first.found, first.cases, None) for value, _ in cases] or items[
                :_CASES_TRIED_SINGLY
            ]:
                self.run_one(item)
            return
        is_alike = not first.stands_for_all and len(items) > _CASES_TRIED_SINGLY and it.play.cases_at is None
        is_alike = is_alike and not any(it.items(it.attribute(item.value, "case_marks")) for item in items)
        if not (first.stands_for_all or is_alike):
            for item in items:
                self.run_one(item)
            return
        count = first.count if first.stands_for_all else Value(len(items), first.cases.origins)
        whole = (
            first if first.stands_for_all else Item(first.cases.any_item(), first.name, first.found, first.cases, count)
        )
        start, seen, launches = it.end(How.ON), len(it.play.seen), it.launches
        it.heap.seal()
        trial = self.run_one(whole)
        if (
            self._cases_matter(trial, it.launches != launches)
            and not it.play.lists_operations
            and count
            and count.data <= _CASES_RUN
        ):
            it.resume(start)
            it.play.seen[seen:] = [one for one in it.play.seen[seen:] if type(one) in (GuardedCall, Import)]
            self.trials.pop()
            for item in self._marked_like(whole) if first.stands_for_all else items:
                self.run_one(item)

    def _cases_matter(self, whole: Trial, launches: bool) -> bool:
        """Whether single cases may show more than this run, which stands for all."""
        results = {ending.result for ending in whole.endings}
        if any(self.it.is_consequence(ending.marks) for ending in whole.endings):
            return launches or results not in ({Result.SKIPPED}, {Result.FAILED})
        is_plain = all(word.known for node in whole.seen if type(node) is Node for word in node.argv)
        return launches and (
            self.it.play.timed or not is_plain or Result.SKIPPED in results or Result.UNKNOWN in results
        )

    def _marked_like(self, whole: Item) -> list[Item]:
        it, items = self.it, self._singly(whole.name, whole.found, whole.cases)
        for item in items:
            it.each(it.attribute(whole.value, "case_marks"), partial(it.method, item.value, "add_marker"))
        return items

    def run_one(self, item: Item) -> Trial:
        it, place = self.it, item.found.place
        launched = it.timeline.content
        for library, name in _LEFT_RUNNING.items():
            if module := it.modules.get(library):
                it.method(it.attribute(module, name), "clear")
        settings = Val(self.of_pytest), Val(it.play.enters(item.name.partition("::")[0], item.found.names))
        trial = self.attempt(item.name, place, "test", lambda: self.session("run", item.value, self.kept, *settings))
        assert trial
        trial.cases, trial.case = item.count, texts.piece(it.attribute(item.value, "name")).partition("[")[2][:-1]
        children = it.timeline.take_since(it.heap, launched)
        if not all(ending.result is Result.SKIPPED for ending in trial.endings) or children:
            trial.node = Node(kind=Kind.TEST, name=item.name, place=place, symbol=item.found.function.symbol)
            trial.node.children, trial.node.times, trial.node.limit = children, item.count, self._limit_of(item)
            trial.node = self._with_reruns(item, trial.node)
            if trial.node.children or trial.node.limit:
                it.timeline.add(it.heap, trial.node)
        return trial

    def _setting(self, item: Item, name: str, keyword: str) -> tuple[Val, Val] | None:
        """The closest mark of this name, and its first argument."""
        it = self.it
        mark = present(it.method(item.value, "get_closest_marker", Val(name))) if self.of_pytest else NONE
        if type(mark.data) is not Instance:
            return None
        given = [*it.items(it.attribute(mark, "args")), it.method(it.attribute(mark, "kwargs"), "get", Val(keyword))]
        return mark, given[0]

    def _place_of(self, mark: Val, item: Item) -> Place:
        site = self.it.attribute(mark, "at").data
        return site.place if type(site) is Site else item.found.place

    def _limit_of(self, item: Item) -> Limit | None:
        if (setting := self._setting(item, "timeout", "timeout")) is None:
            return self.limit
        it, (mark, given) = self.it, setting
        seconds = seconds_of(given)
        if seconds and seconds.data == 0:
            return None
        own = it.items(it.call(it.library("pytest", "marks_of"), item.found.value))
        is_blanket = not any(one.data is mark.data for one in own)
        place = self._place_of(mark, item)
        return Limit(seconds, place, "pytest.mark.timeout", per_test=is_blanket, marks=given.marks)

    def _with_reruns(self, item: Item, node: Node) -> Node:
        """As pytest-rerunfailures has it."""
        reruns = self.reruns
        if setting := self._setting(item, "flaky", "reruns"):
            given, place = setting[1].data, self._place_of(setting[0], item)
            reruns = Value(given if type(given) is int else 1, merged(setting[1].origins, [place]))
        if node.times and reruns.data > 0:
            node.times = Value(node.times.data * (reruns.data + 1), merged(node.times.origins, reruns.origins))
        return node

    def attempt(self, name: str, place: Place, kind: TrialKind, action: Action, *, quiet: bool = False) -> Trial | None:
        """Runs the action as a trial, and goes on from all its ends. If `quiet`, only what stops it is recorded."""
        it = self.it
        before = it.control, it.struck, len(it.play.seen)
        it.work, it.escapes, it.wavers = [], [], False
        if it.play.lists_operations:  # what each test does counts, even if another has done the like
            it.idle_calls.clear()
        ends = ends_even_in_haste(it, _STEPS_OF_HEALTHY_TEST, STEPS_OF_TEST, action)
        if ends is None:
            what = "the file" if kind == "file" else f"`{name.rpartition('::')[2]}`"
            gap = Gap(place, f"{what} is {TOO_LONG}")
            it.play.seen += [Exhausted(gap)] if kind != "helper" else []  # a test that uses it is played too
            endings: tuple[Ending, ...] = (Ending(Result.UNKNOWN, marks=frozenset([gap])),)
        else:
            endings = tuple(dict.fromkeys(self._ending(end) for end in ends))
            if any(ending.result is Result.PASSED for ending in endings):
                endings = tuple(cleared(it, ending) for ending in endings)
            going_on = [end for end in ends if end.how is How.ON] if quiet else []
            it.attempt(lambda: it.meet(going_on or ends))
        it.control = before[0]
        it.struck = it.struck if quiet else before[1]
        if quiet and all(ending.result is Result.PASSED for ending in endings) and not it.escapes:
            return None
        trial = Trial(
            name=name, place=place, endings=endings, kind=kind, work=tuple(it.work), escapes=tuple(it.escapes)
        )
        trial.seen = tuple(it.play.seen[before[2] :])
        return self.record(trial)

    def record(self, trial: Trial) -> Trial:
        self.trials.append(trial)
        self.it.play.seen.append(trial)
        return trial

    def _ending(self, end: End) -> Ending:
        error, marks = end.value.data, union(end.control, end.value.marks)
        if end.how is How.ON:
            return Ending(Result.PASSED, marks=union(marks, end.struck), code=0)
        if type(error) is not Instance:
            return Ending(Result.FAILED, marks=marks, code=1)
        place, symbol = error.raised_at or (None, "")
        if not is_skip(error):
            return Ending(Result.FAILED, place, symbol, marks, code=1)
        given = error.content.get("args", NONE).data
        reason = texts.piece(given[0]) if type(given) is tuple and given else ""
        return Ending(Result.SKIPPED, place, symbol, marks, reason, 0)

    def keep(self, wanted: Callable[[Item], bool | None]) -> None:
        """What may be selected stays."""
        self.items = [item for item in self.items if wanted(item) is not False]
