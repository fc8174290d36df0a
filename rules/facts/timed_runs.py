"""Plays the lanes and tests that may hold a time limit, with every launch free to run to its cap."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from rules.core.finding import Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.facts.commands import comes_to, work_of
from rules.facts.false_passes import script_of
from rules.facts.lanes import TEST_RUNNERS, Lane, all_lanes, lanes_in
from rules.facts.plays import Played, play_bare, play_clocked, play_clocked_test
from rules.facts.timed_tests import MAX_SUMMED_FILES, SETS_CAP, is_timed, may_start_ranks, timed_among, timed_tests_in
from rules.facts.view import View
from rules.model.python.launching import launching_names
from rules.model.python.process import TOO_LONG
from rules.model.python.record import Entrusted, Exhausted, Offer, Result, Trial
from rules.model.runners.ranks import starts_ranks
from rules.model.shell.record import Record
from rules.model.world.context import FUEL
from rules.model.world.figures import Factor
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project

_TIME_WORDS = ("timeout", "TIMEOUT", "Timeout", "--time", "#SBATCH", "--max-", "--deadline", "srun", "salloc")
_RANK_WORDS = (
    *(
        "mpirun",
        "mpiexec",
        "horovodrun",
        "oshrun",
        "torchrun",
        "torch.distributed",
        "deepspeed",
        "accelerate",
        "spawn(",
    ),
    *("-tp", "--tensor", "vars.", "Process("),
)
_CONFIGURATIONS = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini", "CMakeLists.txt", ".cmake")
_CONFIGURES_CAP = regex(r"(?m)^ *timeout *=|--timeout|\bTIMEOUT ")
_LOOPS_OVER_TESTS = regex(r"\bfor \w+ in .*\*.*\.py")
_SCRIPTS = ("*.sh", "*.sbatch", ".*.yml", ".*.yaml")
_LISTS = (".txt", ".list", ".json", ".csv", ".toml", ".yml", ".yaml")
_STEPS_IN_ALL = 20 * FUEL
_STEPS_OF_FILES_ALONE = 5_000
_STEPS_OF_RANK_TESTS = 1_500
_STEPS_FOR_ALL_PYTHON = 12_000
"""After this many in all, the plays are lean."""
_STEPS_FOR_EVERY_ROW = 5_000
"""After this many in all, a costly job is played for the first rows of its matrix only."""
_STEPS_OF_COSTLY_JOB = 300
_STEPS_OF_START = 60
_MAX_BARE_ROWS = 24


class TimedRun(Struct, frozen=True, eq=False, dict=True):
    lane: Lane | None
    """None for a test file that is played alone."""
    played: Played
    left_out: tuple[tuple[Node, Gap], ...] = ()
    """The test runners whose tests may hold caps and were not entered."""
    is_lean: bool = False

    def healthy_root(self, project: Project) -> Node:
        """The tree of the same run where nothing fails, and so nothing is retried."""
        root, wanted = self.played.root, self.played.play.wanted or frozenset()
        if self.lane:
            return play_clocked(project, self.lane, wanted, healthy=True, lean=self.is_lean).root
        return project.derived(play_clocked_test, root.place.path, True).root if wanted else root

    def symbol_at(self, place: Place) -> str:
        """The shell function in which this assignment stands."""
        assignments = (each for record in self.played.all_seen(Record) for each in record.assignments)
        return next((each.symbol for each in assignments if each.place.overlaps(place)), "")

    @cached_property
    def files(self) -> set[str]:
        return self.played.files | ({self.lane.path, *self.lane.declared_in} if self.lane else set())

    @cached_property
    def order(self) -> dict[object, int]:
        """Where each command stands in `played.seen`."""
        return {item: index for index, item in enumerate(self.played.seen) if isinstance(item, Node)}


class TimedRuns(Struct, frozen=True):
    runs: list[TimedRun]
    spared: list[Lane]
    """Those that were not played, for their cost."""
    spared_files: list[str]


def timed_runs(view: View) -> TimedRuns:
    """Those that a file in focus may have a part in."""
    return view.project.derived(_timed_runs, view.focus, view.base)


def unplayed_in(view: View, found: TimedRuns) -> Iterator[Undecided]:
    """A limit and what runs under it lie in different files, so a changed file that went unread may hide either."""
    if view.focus is not None and not view.focus.isdisjoint(view.project.unread):
        yield Undecided(reason="a changed file could not be read")
    yield from (Undecided(symbol=lane.job, reason="the lane was not played") for lane in found.spared)
    yield from (Undecided(path=path, reason="the file was not played") for path in found.spared_files)


def _timed_runs(project: Project, focus: frozenset[str] | None, base: Project | None) -> TimedRuns:
    view = View(project, focus, base=base)
    tests = timed_tests_in(view)
    alone, spared = _each_alone(project, tests, _STEPS_OF_FILES_ALONE)
    spending = [*spared, *(path for path, run in alone.items() if _spends_time(run.played))]
    unasked: list[Lane] = []
    found = play_timed(project, _lanes_for(view, spending, unasked, _may_have_sum))
    for run in (run for run in found.runs if not run.is_lean):
        _give_up_on_long_drivers(view, run.played)
    nodes = (node for run in found.runs if run.played.play.wanted for node, _ in run.played.root.walk())
    entered = {node.name.partition("::")[0] for node in nodes if node.kind is Kind.TEST}
    runs = [*found.runs, *(run for path, run in alone.items() if path not in entered)]
    return TimedRuns(runs, found.spared + unasked, [path for path in spared if path not in entered])


def wider_runs(view: View) -> TimedRuns:
    """`timed_runs`, and those that add up no caps but may start ranks."""
    project, found = view.project, timed_runs(view)
    timed, done = timed_tests_in(view), {*found.spared, *(run.lane for run in found.runs)}
    alone, spared = _each_alone(
        project, [path for path in timed_tests_in(view, ranks=True) if path not in timed], _STEPS_OF_RANK_TESTS
    )
    played = [path for path in (*timed, *alone) if path not in found.spared_files]
    tests = [path for path in played if _has_ranks(timed_alone(project, path).played)]

    is_any = bool(tests) or (view.focus is not None and _steers_caps(view))

    def matters(lane: Lane) -> bool:
        is_edited = view.base is not None and view.concerns([lane.path])  # a limit or a launcher may have gone
        return lane not in done and (is_any or is_edited or lane.mentions(*_RANK_WORDS) or _names_launching_test(lane))

    unasked: list[Lane] = []
    more = play_timed(project, _lanes_for(view, tests, unasked, matters), lean=True)
    bare = _without_python(view, found.spared + more.spared)
    runs = [*found.runs, *more.runs, *bare, *alone.values()]
    return TimedRuns(runs, found.spared + more.spared + unasked, found.spared_files + spared)


def _without_python(view: View, lanes: list[Lane]) -> list[TimedRun]:
    """Of the rows that were too costly, one for each changed file that only some of them run."""
    rows: dict[object, Lane] = {}
    for lane in lanes if view.focus else ():
        rows.setdefault((lane.place, (lane.reach - lane.declared_in).intersection(view.files)), lane)
    return [TimedRun(lane, play_bare(view.project, lane), is_lean=True) for lane in [*rows.values()][:_MAX_BARE_ROWS]]


def _has_ranks(played: Played) -> bool:
    return any(starts_ranks(node) or node.watchdog for node, _ in played.root.walk())


def _names_launching_test(lane: Lane) -> bool:
    return any(is_test_module(path) and may_start_ranks(lane.project, path) for path in lane.reach)


def _each_alone(project: Project, tests: list[str], steps: int) -> tuple[dict[str, TimedRun], list[str]]:
    """The shortest first, and then the files for which no steps were left."""
    runs: dict[str, TimedRun] = {}
    for path in sorted(tests, key=lambda path: (len(project.text(path, needed=False) or ""), path)):
        if sum(run.played.steps for run in runs.values()) <= steps:
            runs[path] = timed_alone(project, path)
    return runs, [path for path in tests if path not in runs]


def _give_up_on_long_drivers(view: View, played: Played) -> None:
    """So that padding a script opens no gate."""
    project = view.project
    for node in (node for node in played.all_seen(Node) if node.opaque == TOO_LONG):
        path = script_of(project, node)
        if (
            path
            and view.concerns([path])
            and SETS_CAP.is_in(project.text(path) or "")
            and launching_names(project, path)
        ):
            project.give_up_on(path, TOO_LONG)


def _spends_time(played: Played) -> bool:
    """Whether the file by itself has a cap or may have one. If not, no lane's sum depends on it."""
    below = (node for child in played.root.children for node, _ in child.walk())
    has_cap = any(node.limit or node.pause or node.opaque for node in below)
    return bool(has_cap or played.all_seen(Entrusted) or played.all_seen(Exhausted)) or any(
        not trial.may(Result.PASSED) for trial in played.all_seen(Trial)
    )


def play_timed(project: Project, lanes: Iterable[Lane], *, lean: bool = False) -> TimedRuns:
    found, steps, by_job = TimedRuns([], [], []), 0, Counter[Place]()
    for lane in lanes:
        if steps > _STEPS_IN_ALL:
            project.give_up_on(lane.path, "the repository's CI runs too much to follow")
        if steps > _STEPS_IN_ALL or (steps > _STEPS_FOR_EVERY_ROW and by_job[lane.place] > _STEPS_OF_COSTLY_JOB):
            found.spared.append(lane)
            continue
        found.runs.append(run := project.derived(_with_its_tests, lane, lean or steps > _STEPS_FOR_ALL_PYTHON))
        steps += run.played.steps + _STEPS_OF_START
        by_job[lane.place] += run.played.steps + _STEPS_OF_START
    return found


def _with_its_tests(project: Project, lane: Lane, lean: bool) -> TimedRun:
    """A first play shows which files each runner selects. Where many hold caps, those guard against hangs."""
    outline = play_clocked(project, lane, frozenset(), lean=lean)
    offers = {offer.node: offer for offer in outline.all_seen(Offer)}
    computes = bool(outline.all_seen(Factor))  # perhaps a cap, which it hands to the tests
    runners = ((node, above) for node, above in outline.root.walk() if node in offers)
    limited = [offers[node] for node, above in runners if computes or _is_limited(above)]
    suites = [(offer, timed_among(project, offer.files(None))) for offer in limited]
    wanted = frozenset(path for _, paths in suites if len(paths) <= MAX_SUMMED_FILES for path in paths)
    played = play_clocked(project, lane, wanted, lean=lean)
    crowded = {offer.node.place for offer, paths in suites if len(paths) > MAX_SUMMED_FILES}
    reason = "the caps in so many test files are taken for hang guards, and not added up"
    left_out = [(each.node, Gap(each.node.place, reason)) for each in played.all_seen(Offer)]
    return TimedRun(lane, played, tuple(pair for pair in left_out if pair[0].place in crowded), lean)


def _is_limited(above: tuple[Node, ...]) -> bool:
    """What a function does in a rented container is one cap to the job that waits for it."""
    is_remote = any(node.name == "modal" for node in above)
    return not is_remote and any(node.limit and not node.limit.platform_default for node in above)


def timed_alone(project: Project, test: str) -> TimedRun:
    return project.derived(_alone, test)


def runs_like(project: Project, runs: Sequence[TimedRun], renamed: Callable[[str], str]) -> list[TimedRun]:
    """The same lanes and test files in another tree, where it has them."""
    lanes = {(renamed(run.lane.path), run.lane.id) for run in runs if run.lane}
    near = lanes_in(View(project, frozenset(path for path, _ in lanes))) if lanes else []
    files = (renamed(run.played.root.place.path) for run in runs if run.lane is None)
    alone = [timed_alone(project, path) for path in files if path in project]
    return [*play_timed(project, (lane for lane in near if (lane.path, lane.id) in lanes)).runs, *alone]


def own_run(project: Project, path: str) -> TimedRun | None:
    """For a test file that may hold caps."""
    return timed_alone(project, path) if is_test_module(path) and is_timed(project, path) else None


def _alone(project: Project, test: str) -> TimedRun:
    return TimedRun(None, play_clocked_test(project, test, False))


def _lanes_for(view: View, tests: list[str], unasked: list[Lane], matters: Callable[[Lane], bool]) -> Iterator[Lane]:
    """`unasked` gets those that might run the tests, and for which no steps were left."""
    project, steps = view.project, 0
    named = lanes_in(View(project, view.focus and view.focus.union(tests, _users_of_removed(view)), base=view.base))
    yield from filter(matters, named)
    first_rows: dict[Place, Lane] = {}  # a row that names a test is among those above
    steers = view.focus is not None and _steers_caps(view)
    for lane in all_lanes(project) if steers or (tests and view.focus is not None) else ():
        is_candidate = lane not in named and lane.mentions(*TEST_RUNNERS) and matters(lane)
        if is_candidate and not steers and lane.place not in first_rows:
            if steps > _STEPS_FOR_ALL_PYTHON:
                unasked.append(lane)
                continue
            steps += work_of(first_rows.setdefault(lane.place, lane)).steps
        if is_candidate and (steers or comes_to(first_rows[lane.place], frozenset(tests))):
            yield lane


def _users_of_removed(view: View) -> list[str]:
    """A list that is gone may now be made while the job runs."""
    gone = [path for path in view.focus or () if path not in view.project and path.endswith(_LISTS)]
    users = view.project.search(map(posixpath.basename, gone), *_SCRIPTS, "*.py") if gone else []
    return users if len(users) <= MAX_SUMMED_FILES else []


def _steers_caps(view: View) -> bool:
    """Whether a file that no lane names may set a cap, or add a round to a capped loop over test files."""
    project = view.project

    def holds(path: str, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(project.text(path, needed=False) or ""))

    adds_test = any(view.base and path not in view.base and is_test_module(path) for path in view.files)
    if adds_test and any(holds(path, _LOOPS_OVER_TESTS) for path in project.search(["timeout"], *_SCRIPTS)):
        return True
    return any(holds(path, _CONFIGURES_CAP) for path in view.files if path.endswith(_CONFIGURATIONS))


def _may_have_sum(lane: Lane) -> bool:
    project = lane.project
    if project.options.limits_at(lane.path) or project.options.launch_wrappers or lane.mentions(*_TIME_WORDS):
        return True
    return any("timeout" in (project.text(path, needed=False) or "").lower() for path in {lane.path, *lane.declared_in})
