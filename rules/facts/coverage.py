"""The work that a time limit, a loop or a file covers: its launches, its cases and its caps."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.prose import code, counted
from rules.core.values import Value, merged
from rules.facts.cases import case_tally, function_tally, selected_by
from rules.facts.limits import holder, label
from rules.facts.tallies import Of, Tally, count_below, lines_behind, lists_in, lists_in_data
from rules.facts.time_names import is_time_name
from rules.facts.timed_runs import TimedRun
from rules.model.python.record import Offer, Result, Trial
from rules.model.shell.record import Record
from rules.model.world.budget import Budget, Reckoner, only_asks, worst_case
from rules.model.world.figures import Factor
from rules.model.world.kinds import is_workload
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project

__all__ = ["Factor", "Work", "fed_by", "loop_at", "under_limits", "whole_of"]

Picker = Callable[[Node], bool]
_MAX_WORKS = 8


class Work(Struct, frozen=True, eq=False, dict=True):
    """Some nodes of a run. It is what runs below them, or, if they are `shares`, the nodes themselves."""

    project: Project
    run: TimedRun
    picks: Picker
    shares: bool = False
    name: str = ""

    @cached_property
    def node(self) -> Node:
        return self._node_in(self.run.played.root)

    def _node_in(self, root: Node) -> Node:
        if self.shares:
            return Node(kind=Kind.GROUP, name="", place=root.place, children=list(_pruned(root, self.picks)))
        return next((node for node, _ in root.walk() if self.picks(node)), replace(root, children=[]))

    @cached_property
    def budget(self) -> Budget:
        return worst_case(self.node)

    @cached_property
    def caps(self) -> Counter[float]:
        """How often each is spent, at worst."""
        runs = Counter[float]()
        for term in (term for term in self.budget.terms if not term.waits):
            runs[term.cap.data] += term.count
        return runs

    @cached_property
    def launches(self) -> list[Tally]:
        """Each way to count them: without retries and with, and all that have a cap or only those of one sort."""
        sorts: dict[str, Picker] = {"capped": _is_capped, "ranks": _starts_ranks, "started": _is_started}
        sorts = {"shares": self.picks} if self.shares else sorts
        sorts |= {f"cap {index}": _capped_at(cap) for index, cap in enumerate(list(self.caps)[:_MAX_WORKS])}
        lines = list(dict.fromkeys(node.place for node in self._inside if _is_capped(node)))
        sorts |= {f"line {index}": _capped_on(line) for index, line in enumerate(lines[:_MAX_WORKS]) if lines[1:]}
        trees = {"": self._node_in(self.run.healthy_root(self.project)), " at worst": self.node}
        found = []
        for sort, counts in sorts.items():
            for when, tree in trees.items():
                if (number := count_below(tree, counts)) != 0:
                    places = lines_behind(tree, counts) or (self.node.place,)
                    found.append(Tally(Of.LAUNCHES, sort + when, number, self._said(number or 0) + when, places))
        return found

    @property
    def title(self) -> str:
        return self.name or (code(self.first_cap) if self.shares else holder(self.node))

    @cached_property
    def totals(self) -> list[float]:
        """The sum of its caps, with retries and without, and the same under each limit inside it."""
        tops = (self.node, self._node_in(self.run.healthy_root(self.project)))
        reckoner = Reckoner()
        return [reckoner.inside(node).seconds for top in tops for node, above in top.walk() if node.limit or not above]

    @property
    def first_cap(self) -> Place:
        return next((term.node.place for term in self.budget.terms if not term.waits), self.node.place)

    def valued(self, seconds: float) -> Value[float]:
        """A time that depends on its caps and on what makes them run."""
        caps = merged(*(term.cap.origins for term in self.budget.terms))
        return Value(seconds, tuple(dict.fromkeys((*caps, *lines_behind(self.node, _is_capped)))))

    def _said(self, number: int) -> str:
        launches = counted(number, "launch", "launches")
        if self.shares and not self.name:
            return f"{launches} each get that time"
        return f"{self.title} makes {launches}"

    @cached_property
    def cases(self) -> list[Tally]:
        """Of the test runners in it or around it."""
        offers = {offer.node for offer in self.run.played.all_seen(Offer)}
        pairs = [pair for pair in self.run.played.root.walk() if self.picks(pair[0])][: None if self.shares else 1]
        around = [each for _, above in pairs for each in above]
        runners = [each for each in dict.fromkeys((*around, *self._inside)) if each in offers]
        tests = [each for each in dict.fromkeys((*around, *self._inside)) if each.kind is Kind.TEST]
        found = [tally for runner in runners[:_MAX_WORKS] for tally in self._cases_of(runner, tests)]
        whole = [tally for tally in found if tally.key == "selected"]
        if len(whole) > 1:
            numbers = [tally.number for tally in whole]
            total = None if None in numbers or len(runners) > _MAX_WORKS else sum(filter(None, numbers))
            places = tuple(place for tally in whole for place in tally.places)
            found.insert(0, Tally(Of.CASES, "all", total, f"the runs select {counted(total or 0, 'case')}", places))
        return found

    @cached_property
    def _inside(self) -> list[Node]:
        return [node for node, _ in self.node.walk()]

    def _cases_of(self, runner: Node, tests: list[Node]) -> Iterator[Tally]:
        selected = selected_by(self.project, runner) if runner.name == "pytest" else None
        paths = {test.place.path for test in selected or ()}
        name = code(min(paths)) if len(paths) == 1 else code(label(runner))
        own = [test for test in selected or () if any(test.place == node.place for node in tests)]
        if len(own) == 1 and own[0].columns and runner not in self._inside:
            yield case_tally(own, code(own[0].symbol), own[0].symbol, runner.place)
        if runner.name == "pytest":
            yield case_tally(selected, name, "selected", runner.place)
        if selected:
            yield function_tally(selected, name)
            yield from (column for test in selected for column in test.columns)
            trials = (each for each in self.run.played.all_seen(Trial) if each.place.path in paths and each.cases)
            if skipped := sum(each.cases.data for each in trials if each.cases and _is_skipped(each)):
                whole = case_tally(selected, name, "run", runner.place)
                yield replace(whole, number=whole.number and whole.number - skipped)

    @cached_property
    def lists(self) -> list[Tally]:
        """Those of the whole run, and of the data files that it is given."""
        words = (word.data.rpartition("=")[2] for node in self._inside for word in node.argv[1:] if "." in word.data)
        paths = filter(None, (self.project.locate(word, self.node.cwd) for word in list(dict.fromkeys(words))[:40]))
        data = (tally for path in dict.fromkeys(paths) for tally in lists_in_data(self.project, path))
        return [*self.project.derived(_lists_of, self.run), *data]

    @cached_property
    def own_lists(self) -> list[Tally]:
        """Those that one of its commands is handed, and those that a loop inside it goes through."""
        given = [{word.data for word in node.argv} for node in self._inside if node.argv]
        lines = {place for node in self._inside[1:] for place in node.reasons} - set(self.node.reasons)
        handed = [each for each in self.lists if each.items and any(words.issuperset(each.items) for words in given)]
        looped = [each for each in self.lists if not lines.isdisjoint(each.places[1:] or each.places)]
        return [*handed, *looped]


def _lists_of(project: Project, run: TimedRun) -> list[Tally]:
    return lists_in(run.played.seen)


def _is_skipped(trial: Trial) -> bool:
    return trial.kind == "test" and all(ending.result is Result.SKIPPED for ending in trial.endings)


def _pruned(node: Node, picks: Picker) -> Iterator[Node]:
    """The tree with only the ways to the picked nodes, and no limit on those ways."""
    if picks(node):
        yield node
    elif children := [kept for child in node.children for kept in _pruned(child, picks)]:
        yield Node(
            kind=Kind.GROUP,
            name=node.name,
            place=node.place,
            order=node.order,
            times=node.times,
            reasons=node.reasons,
            children=children,
        )


def _is_capped(node: Node) -> bool:
    """The innermost, since a cap over caps is a budget of its own."""

    def has_cap(each: Node) -> bool:
        return bool(each.limit and not (each.limit.per_test or each.limit.platform_default or only_asks(each)))

    return has_cap(node) and not any(has_cap(each) for each, above in node.walk() if above)


def _capped_at(cap: float) -> Picker:
    return lambda node: bool(node.limit and node.limit.seconds and node.limit.seconds.data == cap)


def _capped_on(line: Place) -> Picker:
    return lambda node: node.place == line and _is_capped(node)


def _starts_ranks(node: Node) -> bool:
    return node.multi_rank


def _is_started(node: Node) -> bool:
    """By a test, or as one."""
    if node.name == "subprocess":
        return not only_asks(node)
    return (
        node.kind is Kind.COMMAND and not node.children and node.name not in ("python", "pytest") and is_workload(node)
    )


def fed_by(project: Project, run: TimedRun, factor: Factor, literal: Place) -> list[Work]:
    """What gets a limit that is worked out from the factor: as one of many that share it, and as a whole."""

    def is_fed(origins: tuple[Place, ...]) -> bool:
        return any(map(factor.place.overlaps, origins)) and any(map(literal.overlaps, origins))

    def is_limited(node: Node) -> bool:
        seconds = node.limit.seconds if node.limit else None
        return seconds is not None and is_fed(seconds.origins)

    def is_told(node: Node) -> bool:
        times = (word for name, word in node.env.items() if node.name in ("python", "pytest") and is_time_name(name))
        return any(is_fed(word.origins) for word in times)

    pairs = [pair for pair in run.played.root.walk() if is_limited(pair[0])]
    limited = [node for node, _ in pairs]
    told = [] if limited else [node for node, _ in run.played.root.walk() if is_told(node)]
    wholes = [Work(project, run, _like(node)) for node in {_look(node): node for node in (*limited, *told)}.values()]
    if len(limited) < 2 and not any(each.times != limited[0].times for _, above in pairs for each in above):
        return wholes
    files = {each.place.path for _, above in pairs for each in above if each.kind is Kind.TEST}
    shared = Work(project, run, is_limited, shares=True, name=code(min(files)) if len(files) == 1 else "")
    return [shared, *wholes[:_MAX_WORKS]]


def _look(node: Node) -> tuple[object, ...]:
    command = node.children[0] if node.name == "subprocess" else node
    return node.kind, node.place, node.name, tuple(word.data for word in command.argv)


def _like(node: Node) -> Picker:
    """Finds it in another play of the same run too."""
    return lambda other: other is node or (other.place == node.place and _look(other) == _look(node))


def under_limits(project: Project, run: TimedRun, place: Place) -> list[Work]:
    """What runs under the limits that are written or applied on these lines."""

    def is_here(node: Node) -> bool:
        lines = (node.limit.place, *(node.limit.seconds.origins if node.limit.seconds else ())) if node.limit else ()
        return any(map(place.overlaps, lines)) and not (node.limit and node.limit.platform_default)

    nodes = [node for node, _ in run.played.root.walk() if is_here(node)]
    wholes = [Work(project, run, _like(node)) for node in {_look(node): node for node in nodes}.values()]
    return [*([Work(project, run, is_here, shares=True)] if len(nodes) > 1 else []), *wholes[:_MAX_WORKS]]


def loop_at(project: Project, run: TimedRun, place: Place) -> list[Work]:
    """The capped commands of a shell loop that starts on these lines."""
    loops = (loop for record in run.played.all_seen(Record) for loop in record.loops)
    here = [loop for loop in loops if loop.place.path == place.path and place.line <= loop.place.line <= place.end_line]
    lines = {node.place for loop in here for start in loop.nodes for node, _ in start.walk() if _is_capped(node)}

    def is_in_loop(node: Node) -> bool:
        return node.place in lines and _is_capped(node)

    return [Work(project, run, is_in_loop, True, f"the loop at {code(here[0].place)}")] if lines else []


def whole_of(project: Project, run: TimedRun, place: Place) -> list[Work]:
    """All that runs in the job, the script or the file of tests that holds the place."""
    path, root = place.path, run.played.root
    if run.lane and run.lane.spec and run.lane.spec.place.path == path:
        lines = Place(path, run.lane.place.line, run.lane.spec.place.end_line)
        return [Work(project, run, _like(root))] if lines.overlaps(place) else []

    def is_in_test(node: Node) -> bool:
        return node.kind is Kind.TEST and node.place.path == path

    nodes = [node for node, _ in run.played.root.walk()]
    if any(map(is_in_test, nodes)):
        return [Work(project, run, lambda node: any(map(is_in_test, node.children)), name=code(path))]
    scripts = (node for node in nodes if node.kind is Kind.SCRIPT and node.name == path)
    return [Work(project, run, _like(script), name=code(path)) for script in list(scripts)[:1]]
