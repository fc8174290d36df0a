"""Each limit and each launch of ranks in the timed runs, with the way to it and what waits for it."""

from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from rules.core.finding import Undecided
from rules.core.marks import Gap
from rules.facts.allowances import hidden_in
from rules.facts.false_passes import script_of
from rules.facts.lanes import Lane
from rules.facts.leanings import leanings_of
from rules.facts.plays import Played, play_clocked_command
from rules.facts.timed_runs import TimedRun, timed_alone, unplayed_in, wider_runs
from rules.facts.timed_tests import SETS_CAP, may_start_ranks, timed_among, timed_tests_in
from rules.facts.view import View
from rules.model.python.launching import launching_names
from rules.model.python.record import Launch, MayEndHangs, Offer, Result, Trial
from rules.model.runners.clocking import SETS_WATCHDOG, STARTS_RANKS
from rules.model.runners.ranks import starts_ranks
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project

_HOUR = 3600
_FEW_FILES = 10
_FEWEST_RANKS = 2
_STEPS_OF_SAMPLES = 12_000
_STEPS_OF_GRAFTS = 2_000


class Spot(Struct, frozen=True, eq=False, dict=True):
    node: Node
    above: tuple[Node, ...]
    """Outermost first."""
    lane: Lane | None
    """None for a test file that is played alone."""
    waiting: tuple[Node, ...]
    """The ancestors that wait for it, and so can cut it short."""
    may_be_stopped: bool
    """The Python code that starts it may kill it by a rule of its own."""
    watcher: Gap | None
    """Unknown code of the same play that may do so."""

    @property
    def limit(self) -> Limit | None:
        return self.node.limit or self.node.watchdog

    @cached_property
    def gap(self) -> Gap | None:
        """Why it is not known what the command starts, or under which limits."""
        return _gap_at(self.node)


def _gap_at(node: Node) -> Gap | None:
    return hidden_in(node, _FEWEST_RANKS) if node.kind is Kind.COMMAND else None


class Spots(Struct, frozen=True):
    spots: list[Spot]
    unplayed: list[Undecided]
    missed: set[str]
    """The files and jobs of which no play at all was made."""

    def misses(self, lane: Lane | None, way: tuple[Node, ...]) -> bool:
        """Whether a spot of another tree, with these nodes above it, would have been out of sight here."""
        files = (node.name.partition("::")[0] for node in way if node.kind in (Kind.TEST, Kind.SCRIPT))
        return not self.missed.isdisjoint((lane.job if lane else "", *files))


def spots_in(view: View) -> Spots:
    return view.project.derived(_spots_in, view.focus, view.base)


def ends_a_hang(limit: Limit | None) -> bool:
    """A platform's default of hours is no limit."""
    return limit is not None and not (limit.platform_default and limit.seconds and limit.seconds.data > _HOUR)


def _spots_in(project: Project, focus: frozenset[str] | None, base: Project | None) -> Spots:
    view = View(project, focus, base=base)
    runs = wider_runs(view)
    grafts = _Grafts(view, frozenset(runs.spared_files))
    found = [spot for run in runs.runs if run.lane for spot in grafts.walk(run)]
    alone = (run for run in runs.runs if not run.lane and run.played.root.place.path not in grafts.entered)
    found += [spot for run in alone for spot in grafts.walk(run)]
    jobs = {lane.job for lane in runs.spared} - {run.lane.job for run in runs.runs if run.lane}
    files = {*runs.spared_files, *(each.path or "" for each in grafts.unplayed)} - grafts.entered
    return Spots(found, [*unplayed_in(view, runs), *grafts.unplayed], jobs | files)


class _Grafts:
    """A lane's play leaves out the tests and scripts that add to no sum. Those that matter here are played apart."""

    def __init__(self, view: View, spared: frozenset[str]) -> None:
        self._spared, self._samples = spared, dict[str, int]()
        self._project, self._tests = view.project, frozenset(timed_tests_in(view, ranks=True))
        self._view = view
        self._plays: dict[object, Played] = {}
        self.entered: set[str] = set()
        self.unplayed: list[Undecided] = []

    @property
    def _is_spent(self) -> bool:
        return sum(played.steps for played in self._plays.values()) > _STEPS_OF_GRAFTS

    def walk(self, run: TimedRun) -> Iterator[Spot]:
        return self._below(run.played, [run.played.root], (), 0, False, run.lane)

    def _below(
        self, played: Played, tops: list[Node], way: tuple[Node, ...], cut: int, stoppable: bool, lane: Lane | None
    ) -> Iterator[Spot]:
        launches = {launch.node: launch for launch in played.all_seen(Launch)}
        offers = {offer.node: offer for offer in played.all_seen(Offer)}
        watcher = next((each.gap for each in played.all_seen(MayEndHangs)), None)
        pending = [(node, way, cut, stoppable) for node in reversed(tops)]
        while pending:
            node, way, cut, stoppable = pending.pop()
            launch, inner = launches.get(node), (*way, node)
            cut = len(way) if node.detached or (launch and not (launch.is_waited_for or launch.is_polled)) else cut
            stoppable = stoppable or bool(launch and launch.is_stopped)
            if node.limit or node.watchdog or starts_ranks(node) or _gap_at(node):
                own_watcher = watcher if watcher and any(map(_is_python, inner)) else None
                yield Spot(node, way, lane, way[cut:], stoppable, own_watcher)
            pending += [(child, inner, cut, stoppable) for child in reversed(node.children)]
            if (
                lane
                and lane.system == "script"
                and not any(each.limit or each.kind is Kind.ALLOCATION for each in inner)
            ):
                continue  # whatever starts it may set any limit
            left_out = self._tests_of(offers[node], played, inner) if node in offers else self._script_of(node, inner)
            for graft in filter(None, (self._played(node, path) for path in left_out)):
                yield from self._below(graft, graft.root.children, inner, cut, stoppable, lane)

    def _tests_of(self, offer: Offer, played: Played, way: tuple[Node, ...]) -> Iterator[str]:
        project, runner, paths = self._project, offer.node, offer.files(self._tests)
        if any(node.kind is Kind.TEST for node in way) or len(way) == 1 or played.root.argv == runner.argv:
            return
        if runner.limit:
            paths += few if len(few := timed_among(project, offer.files(None))) <= _FEW_FILES else []
        elif not any(ends_a_hang(node.limit) for node in way) and len(few := offer.files(None)) <= _FEW_FILES:
            paths += (path for path in few if may_start_ranks(project, path))
        done = played.play.wanted or ()
        yield from (path for path in dict.fromkeys(paths) if path not in done and self._may_matter(path, way))

    def _may_matter(self, test: str, way: tuple[Node, ...]) -> bool:
        """Whether the file has anything that could clash with these limits, or lack one."""
        if self._is_spent and test not in self._plays and test not in self._tests:
            return True
        project = self._project
        if test in self._spared and not SETS_CAP.is_in(project.text(test, needed=False) or ""):
            if sum(self._samples.values()) > _STEPS_OF_SAMPLES and test not in self._samples:
                return False  # its limits are its helpers', which many files have shown. It is named as not played.
            self._samples[test] = timed_alone(project, test).played.steps
        alone = timed_alone(project, test).played
        if test not in self._tests:  # those are paid for
            self._plays[test] = alone
        if _read_by(project, test, way[-1]) or any(trial.may(Result.SKIPPED) for trial in alone.all_seen(Trial)):
            return True
        nodes = [node for child in alone.root.children for node, _ in child.walk()]
        if any(map(starts_ranks, nodes)) and not any(ends_a_hang(node.limit) for node in way):
            return True
        outer = (node.limit for node in (*way, alone.root) if node.limit)
        tightest = min((limit.seconds.data if limit.seconds else 0 for limit in outer), default=float("inf"))
        inner = (limit for node in nodes if (limit := node.limit or node.watchdog) and limit is not alone.root.limit)
        return any(not limit.seconds or limit.seconds.data >= tightest for limit in inner)

    def _script_of(self, node: Node, way: tuple[Node, ...]) -> Iterator[str]:
        path = script_of(self._project, node) if node.name == "python" and node.argv and not node.children else None
        if path and sum(each.name == "python" and each.argv == node.argv for each in way) == 1:
            text = self._project.text(path, needed=False) or ""
            is_open = not any(ends_a_hang(each.limit) or each.multi_rank for each in way)
            may_cap = self._view.concerns([path]) and SETS_CAP.is_in(text) and launching_names(self._project, path)
            if may_cap or SETS_WATCHDOG.is_in(text) or (is_open and STARTS_RANKS.is_in(text)):
                yield path

    def _played(self, command: Node, path: str) -> Played | None:
        words = tuple(word.data for word in command.argv)
        key = path, command.place, words, command.cwd, _read_by(self._project, path, command)
        if key not in self._plays:
            if self._is_spent:
                self.unplayed.append(Undecided(path=path, reason="the file was not played"))
                return None
            self._plays[key] = play_clocked_command(self._project, command, path)
            self.entered.add(path)
        return self._plays[key]


def _is_python(node: Node) -> bool:
    return node.kind is Kind.TEST or node.place.path.endswith(".py")


def _read_by(project: Project, path: str, command: Node) -> tuple[tuple[str, str], ...]:
    """Commands that differ only in variables which the file never names can share a play."""
    texts = [project.text(each, needed=False) or "" for each in leanings_of(project, path)]
    names = (name for name in command.env if name.startswith("PYTEST_") or any(name in text for text in texts))
    return tuple((name, command.env[name].data) for name in names)
