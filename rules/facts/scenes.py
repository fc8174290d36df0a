"""What to play for a view: the lanes that it concerns, the scripts that none of them launches, and its test files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from rules.core import roles
from rules.core.finding import Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import counted
from rules.core.regex import regex
from rules.facts.lanes import Lane, lanes_in
from rules.facts.plays import Played, play_command, play_launches
from rules.facts.view import View
from rules.model.ci.scripts import script_lane
from rules.model.python.launching import TOP_LEVEL, helpers_of, launching_names
from rules.model.shell.files import SUFFIXES, is_test_script
from rules.model.world.faults import Fault
from rules.repo.project import Project
from rules.syntax.python.source import Source

_PYTHON_RUNNER = regex(r"(^|/)(run[-_]?\w*(tests?|suites?)\w*|\w*test_?runner)\.py$")
_MAX_USERS = 3
STEPS_OF_LANES = 16_000
STEPS_FOR_EVERY_ROW = 40_000
"""After this many in all, only one row of each job's matrix is played."""


class Scene(Struct, frozen=True):
    """A lane, or else a file: a script that is started by hand, or tests that a bare `pytest` runs."""

    project: Project
    path: str
    lane: Lane | None = None
    tests: tuple[str, ...] = ()

    @property
    def is_test_file(self) -> bool:
        return bool(self.tests)

    def play(self, fault: Fault | None = None, test: str | None = None) -> Played:
        """Healthy but for the fault. Of a test file, only this test need run."""
        if not self.is_test_file:
            return play_launches(self.project, self._as_lane, fault)
        tests = (test,) if test else self.tests
        if fault is None:
            return self.project.derived(_tests_played, self.path, tests, None)
        return _tests_played(self.project, self.path, tests, fault)

    def play_open(self) -> Played:
        """With every program free to pass or fail. Not for a test file."""
        return play_launches(self.project, self._as_lane, healthy=False)

    @property
    def _as_lane(self) -> Lane:
        return self.lane or self.project.derived(script_lane, self.path)


def _tests_played(project: Project, path: str, tests: tuple[str, ...], fault: Fault | None) -> Played:
    usual = project.derived(_tests_played, path, tests, None) if fault else None
    argv, place, wanted = ["pytest", *tests], Place.at(path, 1), frozenset([path])
    return play_command(project, argv, place, healthy=True, fault=fault, wanted=wanted, launches_only=True, usual=usual)


def scenes_in(view: View) -> list[Scene]:
    return view.project.derived(_scenes, view.focus, view.base)[0]


def left_unplayed(view: View) -> Iterator[Undecided]:
    """Says where a change concerns more lanes or test files than one review has steps for."""
    if left := view.project.derived(_scenes, view.focus, view.base)[1]:
        place = left[0].lane.place if left[0].lane else Place.at(left[0].path, 1)
        gap = Gap(
            place, f"too much to follow: {counted(len(left), 'job or test file', 'jobs or test files')} from here on"
        )
        changed = tuple(
            Place(path, 1, len(view.project.lines(path, needed=False)) + 1) for path in view.files[:_MAX_USERS]
        )
        yield Undecided(reason=gap.reason, gaps=(gap,), places=changed)


def _within_steps(view: View, scenes: Iterable[Scene], left: list[Scene]) -> list[Scene]:
    kept, steps = [], 0
    for scene in scenes:
        if view.focus is not None and steps > STEPS_OF_LANES:
            left.append(scene)
        else:
            kept.append(scene)
            steps += scene.play().steps
    return kept


def _scenes(project: Project, focus: frozenset[str] | None, base: Project | None) -> tuple[list[Scene], list[Scene]]:
    view, left = View(project, focus, base=base), list[Scene]()
    scenes = _within_steps(view, _lane_scenes(view), left)
    launched = {node.place.path for scene in scenes for node, _ in scene.play().root.walk()}
    runners = [
        path for path in view.harness_files(".py") if _PYTHON_RUNNER.search(path) and launching_names(project, path)
    ]
    # A lane may start a script by a way that is not modelled, such as a cloud's client.
    reached = (
        path for path in view.files if path.endswith(SUFFIXES) and any(path in s.lane.reach for s in scenes if s.lane)
    )
    named = dict.fromkeys((*scripts_affected(view), *(reached if focus is not None else ())))
    scripts = [path for path in named if path not in launched and _stands_alone(project, path)]
    scenes += [Scene(project, path) for path in (*scripts, *runners) if path not in launched]
    return scenes + _within_steps(view, _launching_tests(view), left), left


def _lane_scenes(view: View) -> Iterator[Scene]:
    project, steps, jobs = view.project, 0, set()
    for lane in lanes_to_play(view):
        if lane.system != "script" and ((lane.path, lane.job) not in jobs or steps < STEPS_OF_LANES // 2):
            jobs.add((lane.path, lane.job))
            yield (scene := Scene(project, lane.path, lane))
            steps += scene.play().steps if view.focus is None or steps <= STEPS_OF_LANES else 0


def lanes_to_play(view: View, programs: Sequence[str] = ()) -> list[Lane]:
    """A test file concerns a lane only where it launches something, or is one of these programs.

    One row of each job's matrix comes before any second row, and an edited file's jobs before others.
    """
    project = view.project
    focus = view.focus and frozenset(
        path for path in view.focus if path in programs or _may_steer_a_launch(project, path)
    )
    rows, ranks = Counter[tuple[str, str]](), {}
    for lane in lanes_in(View(project, focus, base=view.base)):
        rows[lane.path, lane.job] += 1
        ranks[lane] = rows[lane.path, lane.job], not view.concerns([lane.path])
    return sorted(ranks, key=ranks.__getitem__)


def _may_steer_a_launch(project: Project, path: str) -> bool:
    return not roles.is_test_module(path) or TOP_LEVEL in launching_names(project, path, answering=True)


def scripts_in(view: View) -> list[str]:
    """The test, benchmark and CI scripts in focus."""
    named = (path for path in view.files if path.lower().endswith(SUFFIXES) or "." not in path.rpartition("/")[2])
    return [path for path in named if is_test_script(view.project, path)]


def scripts_affected(view: View) -> list[str]:
    """Those in focus, and those that may source one of them."""
    project, own = view.project, scripts_in(view)
    if view.focus is None or not own:
        return own
    names = [path.rpartition("/")[2] for path in own]
    sourcing = re.compile(rf"(source|\.) .*({'|'.join(map(re.escape, names))})")
    users = (path for path in project.search(names, *(f"*{suffix}" for suffix in SUFFIXES)) if path not in own)
    return own + [
        p for p in users if is_test_script(project, p) and sourcing.search(project.text(p, needed=False) or "")
    ]


def _stands_alone(project: Project, path: str) -> bool:
    """Whether it is a test script, and nothing sources it or starts it with options of its own."""
    if roles.is_benchmark(path) and not roles.is_ci(path):
        return False
    name = path.rpartition("/")[2]
    pattern = re.compile(rf"(\bsource|^\s*\.|sh +-\w*e\w*( \w+)?) +\S*{re.escape(name)}", re.MULTILINE)
    others = project.search([name], "*.yml", "*.yaml", "*Jenkinsfile*", *(f"*{suffix}" for suffix in SUFFIXES))
    return not any(pattern.search(project.text(other, needed=False) or "") for other in others if other != path)


def _launching_tests(view: View) -> Iterator[Scene]:
    """Those in focus that launch or are handed a launch's result, and a few that launch through a helper in focus."""
    project = view.project
    files = list(view.harness_files(".py"))
    names = {path: launching_names(project, path, answering=True) for path in files if roles.is_test_module(path)}
    helpers = {path for path in files if path not in names and launching_names(project, path, answering=True)}
    words = [name for path in helpers for name in launching_names(project, path) if not name.startswith("_")]
    mentions = project.search(filter(None, words), "*test*.py") if any(words) and view.focus is not None else []
    users = (path for path in mentions if roles.is_test_module(path) and helpers & set(helpers_of(project, path)))
    names |= {path: launching_names(project, path) for path in islice(users, _MAX_USERS)}
    for path, launching in names.items():
        source = project.parsed(path, Source, needed=False) if launching else None
        functions = (each for each in source.functions if each.name in launching) if source else ()
        tests = [source.symbol(each) for each in functions if source and each.name.startswith("test")]
        if source and not tests and TOP_LEVEL in launching:
            tests = [source.symbol(each) for each in source.functions if each.name.startswith("test")][:1]
        if tests:
            yield Scene(project, path, tests=tuple(f"{path}::{name.replace('.', '::')}" for name in tests))
