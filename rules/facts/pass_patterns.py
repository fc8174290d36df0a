"""CTest entries whose `PASS_REGULAR_EXPRESSION` takes the place of a status that still has something to say."""

from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.native_builds import building_lanes, commands_of, configurations_of
from rules.facts.view import View
from rules.model.machine import new_context
from rules.model.native.c.playing import NEAR, Printed, play
from rules.model.native.c.program import CProgram
from rules.model.native.cmake.model import Build, CTest
from rules.model.native.cmake.reader import build_around
from rules.model.native.cmake.variables import items
from rules.model.runners.ctest import run_test
from rules.model.world.faults import ProgramFault
from rules.model.world.patterns import found
from rules.model.world.tree import Node
from rules.repo.project import Project
from rules.syntax.c_tokens import SOURCE_SUFFIXES

_PROPERTY = "PASS_REGULAR_EXPRESSION"
_SANITIZER = regex(r"-fsanitize=.*?(address|leak|thread)")
_LEAK = (
    "==1==ERROR: LeakSanitizer: detected memory leaks",
    "SUMMARY: AddressSanitizer: 4 byte(s) leaked in 1 allocation(s).",
)
_RACE = ("WARNING: ThreadSanitizer: data race (pid=1)", "SUMMARY: ThreadSanitizer: data race")
_GOOGLE_FAILURE = ("[  PASSED  ] 1 test.", "[  FAILED  ] 1 test, listed below:", " 1 FAILED TEST")
_MAX_TESTS = 40


class LateFailure(Struct, frozen=True):
    """A way for the program to exit 1 after it has printed a line that the pattern accepts."""

    what: str
    """A plain clause."""
    place: Place
    prints: tuple[str, ...]


class HiddenStatus(Struct, frozen=True):
    test: CTest
    pattern: str
    place: Place
    failure: LateFailure


def hidden_statuses(view: View, lists: list[str]) -> Iterator[HiddenStatus]:
    """One for each place in these CMake files that sets the property."""
    project, seen = view.project, set[Place]()
    for path in lists:
        build = build_around(project, path)
        tests = [test for test in build.tests if _PROPERTY in test.properties and not test.uncertain] if build else []
        for test in [each for each in tests if each.properties[_PROPERTY].origins[0].path == path][:_MAX_TESTS]:
            pattern = test.properties[_PROPERTY]
            if build and pattern.origins[0] not in seen and "WILL_FAIL" not in test.properties:
                failures = _late_failures(project, build, test)
                if failure := next((each for each in failures if _passes_anyway(project, test, each)), None):
                    seen.add(pattern.origins[0])
                    yield HiddenStatus(test, pattern.data, pattern.origins[0], failure)


def _late_failures(project: Project, build: Build, test: CTest) -> Iterator[LateFailure]:
    target = next((word for word in test.command if build.sources_of(word)), "")
    sources = tuple(path for path in build.sources_of(target) if path.endswith(SOURCE_SUFFIXES))
    program, patterns = project.derived(CProgram, sources), items(test.properties[_PROPERTY].data)

    def is_accepted(line: str) -> bool:
        return any(found(pattern, line) for pattern in patterns)

    if program.google_tests and is_accepted(_GOOGLE_FAILURE[0]):
        first = program.google_tests[0].name
        yield LateFailure("a test fails beside one that passes", Place.at(first.path, first.line), _GOOGLE_FAILURE)
    if not program.has_main:
        return
    run = play(program, program.definitions("main")[0], NEAR)
    # A line that only some runs print may be the very error that the test expects.
    line = next((each for each in run.printed if each.always and is_accepted(each.text.replace(HOLE, "1"))), None)
    if line is None:
        return
    judged = frozenset[str]().union(*(verdict.roots for verdict in run.verdicts[: line.verdicts]))
    later = [verdict for verdict in run.verdicts[line.verdicts :] if verdict.roots - judged]
    if later and "FAIL_REGULAR_EXPRESSION" not in test.properties and not run.cut_short and line is run.printed[-1]:
        yield LateFailure("a later check fails", later[0].place, (_sample(line),))
    yield from _by_sanitizers(project, target, _sample(line))


def _sample(line: Printed) -> str:
    return line.text.replace(HOLE, "1")


def _by_sanitizers(project: Project, target: str, line: str) -> Iterator[LateFailure]:
    """These two report, or set the status, only when the program exits."""
    for lane in building_lanes(project, "ctest"):
        if not any(node.name == "ctest" for node in commands_of(lane)) or lane.mentions(
            "detect_leaks=0", "halt_on_error"
        ):
            continue
        for configuration in configurations_of(lane):
            result = configuration.result()
            for flag in result.flags if result else ():
                if flag.target in ("", target) and (kind := _SANITIZER.match(flag.word)):
                    what, report = (
                        ("ThreadSanitizer finds a race", _RACE)
                        if kind[1] == "thread"
                        else ("LeakSanitizer finds a leak", _LEAK)
                    )
                    yield LateFailure(what, flag.place or configuration.node.place, (line, *report))


def _passes_anyway(project: Project, test: CTest, failure: LateFailure) -> bool:
    def hits(node: Node) -> bool:
        return node.place == test.place

    fault = ProgramFault(what=failure.what, hits=hits, prints=failure.prints)
    context = new_context(project, healthy=True, fault=fault, wanted=frozenset())
    return not run_test(test, context, None).status.may_fail and "DISABLED" not in test.properties
