"""Runners that a lane starts for its tests, and that find nothing to do and exit 0."""

import posixpath
from collections.abc import Iterator

from msgspec import Struct

from rules.core.marks import gaps_in
from rules.core.place import Place
from rules.core.prose import code
from rules.core.values import HOLE
from rules.facts.lanes import Lane, lanes_in
from rules.facts.native_builds import Configuration, building_lanes, commands_of, configurations_of, first_rows
from rules.facts.native_files import bears_on_ctest, bears_on_make, switches_tests
from rules.facts.view import View
from rules.model.native.cmake.reader import build_around
from rules.model.runners.ctest import ctest_flags
from rules.model.runners.make import makefile_of
from rules.model.world.context import Context
from rules.model.world.kinds import is_test
from rules.model.world.tree import Node
from rules.repo.project import Project, repository_path

_BUILDS_OR_SCRIPTS = ("--no-tests", "--preset", "-N", "--show-only", "-S", "-D", "-T", "--build-and-test", "--version")
_SWITCHES = ("enable_testing", "include(CTest")


class EmptyRun(Struct, frozen=True):
    lane: Lane
    node: Node
    why: str
    """A Markdown clause."""
    advice: str
    causes: tuple[Place, ...] = ()


def empty_runs(view: View) -> Iterator[EmptyRun]:
    lanes = building_lanes(view.project, "ctest") if switches_tests(view) else lanes_in(view)
    for lane in first_rows(lanes, "ctest") if bears_on_ctest(view) else ():
        for run in _of_ctest(view, lane):
            # A row of a matrix that builds no tests may well share the step with those that do.
            sharing = (other for other in building_lanes(view.project, "ctest") if _runs_at(other, run.node.place))
            yield from [run] if all(any(_of_ctest(view, other)) for other in sharing) else []
    for lane in first_rows(lanes_in(view), "make ") if bears_on_make(view) else ():
        yield from _of_make(lane) if any(path.endswith("akefile") for path in lane.reach) else ()


def _runs_at(lane: Lane, place: Place) -> bool:
    return place.path in lane.reach and any(node.place == place for node in commands_of(lane))


def _of_make(lane: Lane) -> Iterator[EmptyRun]:
    """A target with no prerequisites is up to date as soon as a file or folder has its name."""
    project = lane.project
    for node in (node for node in commands_of(lane) if node.name == "make" and is_test(node)):
        found = makefile_of(node, Context(project, node.cwd).within(env=node.env), None)
        if found is None or any(word.data in ("-B", "--always-make") or HOLE in word.data for word in node.argv):
            continue
        makefile, goals = found
        if "MAKEFLAGS" in makefile.variables or "MAKEFLAGS" in node.env:
            continue
        phony = makefile.rules[".PHONY"].prerequisites if ".PHONY" in makefile.rules else []
        for goal in goals if makefile.is_whole and not any(HOLE in word for word in phony) else ():
            rule, path = makefile.rules.get(goal), repository_path(goal, makefile.folder)
            is_there = path in project or path in project.snapshot.folders
            if rule and rule.recipe and not (rule.prerequisites or rule.always_runs) and is_there and goal not in phony:
                why = f"{code(path)} exists and the target is not `.PHONY`, so make takes it as up to date"
                whole = Place(rule.place.path, 1, len(project.lines(rule.place.path)) + 1)
                yield EmptyRun(lane, node, why, "Add it to `.PHONY`.", (rule.place, whole))


def _of_ctest(view: View, lane: Lane) -> Iterator[EmptyRun]:
    commands = commands_of(lane)
    # One that a `test` target starts has no word of its own, and that target is missing where testing is off.
    runs = [node for node in commands if node.name == "ctest" and node.argv[0].origins and not gaps_in(node.control)]
    runs = [node for node in runs if "CTEST_NO_TESTS_ACTION" not in node.env]
    configurations = list(configurations_of(lane)) if runs else []
    for node in runs if len(configurations) == 1 else ():
        flags, configuration = ctest_flags(node.argv), configurations[0]
        given = flags.get("--test-dir")
        folder = repository_path(given.data if given else ".", node.cwd)
        if flags.incomplete or flags.has(*_BUILDS_OR_SCRIPTS) or folder is None or configuration.folder is None:
            continue
        if why := _why_no_tests(view, configuration, folder):
            root = posixpath.join(configuration.root or "", "CMakeLists.txt")
            causes = (configuration.node.place, Place(root, 1, len(lane.project.lines(root)) + 1))
            yield EmptyRun(lane, node, why, "With `--no-tests=error` it would fail.", causes)


def _why_no_tests(view: View, configuration: Configuration, folder: str) -> str | None:
    project, root = view.project, configuration.root
    if root is None:
        return None
    if folder != configuration.folder:
        is_source = folder == root and not project.named("CTestTestfile.cmake")
        return (
            f"it runs in the source folder, and the tests are listed in {code(configuration.folder)}"
            if is_source
            else None
        )
    result, anyhow = configuration.result(), build_around(project, posixpath.join(root, "CMakeLists.txt"))
    if not (result and anyhow and anyhow.tests and result.build.complete):
        return None
    if not result.build.tests:
        return f"the settings at {code(configuration.node.place)} leave every `add_test` out"
    # Where no file of the project ever turned testing on, a module from outside does.
    is_its_own_job = any(_turns_testing_on(each, anyhow.files) for each in (project, view.base) if each)
    return (
        "the top `CMakeLists.txt` does not call `enable_testing()`" if is_its_own_job and not result.tests_on else None
    )


def _turns_testing_on(project: Project, files: set[str]) -> bool:
    return any(word in (project.text(path, needed=False) or "") for path in files for word in _SWITCHES)
