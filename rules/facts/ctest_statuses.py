"""CTest entries whose properties or command keep a failure from counting."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.failures import Loser
from rules.facts.native_builds import building_lanes, commands_of, configurations_of
from rules.model.machine import new_context
from rules.model.native.c.frameworks import GOOGLE_TEST
from rules.model.native.c.playing import NEAR, Printed, play
from rules.model.native.c.program import CProgram
from rules.model.native.cmake.model import Build, CTest
from rules.model.native.cmake.reader import build_around
from rules.model.native.cmake.variables import items
from rules.model.runners.ctest import run_test
from rules.model.world.faults import ProgramFault
from rules.model.world.kinds import is_named_as_test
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
_MEANT_OTHERWISE = {"WILL_FAIL", "DISABLED"}
_JUDGE_OUTPUT = {_PROPERTY, "FAIL_REGULAR_EXPRESSION"}
_MAX_TESTS = 20


class LateFailure(Struct, frozen=True):
    """A way for the program to exit 1 and yet meet the property."""

    what: str
    """A plain clause."""
    place: Place
    prints: tuple[str, ...]


class HiddenStatus(Struct, frozen=True):
    test: CTest
    name: str
    """Of the property."""
    value: str
    place: Place
    failure: LateFailure


def _tests_of(project: Project, lists: list[str]) -> Iterator[tuple[Build, CTest, str]]:
    for path in lists:
        build = build_around(project, path)
        tests = (test for test in build.tests if not test.uncertain) if build else ()
        yield from ((build, test, path) for test in tests if build and not test.properties.keys() & _MEANT_OTHERWISE)


def hidden_statuses(project: Project, lists: list[str]) -> Iterator[HiddenStatus]:
    """One for each place in these CMake files that sets such a property."""
    tries = Counter[Place]()
    for build, test, path in _tests_of(project, lists):
        for name, ways in (
            (_PROPERTY, _late_failures),
            ("SKIP_REGULAR_EXPRESSION", _beside_a_skip),
            ("SKIP_RETURN_CODE", _usual_failure),
        ):
            value = test.properties.get(name)
            if value and (place := value.origins[0]).path == path and tries[place] < _MAX_TESTS:
                failures = (each for each in ways(project, build, test) if _passes_anyway(project, test, each))
                tries[place] += _MAX_TESTS if (failure := next(failures, None)) else 1
                yield from [HiddenStatus(test, name, value.data, place, failure)] if failure else []


def lost_in_commands(project: Project, lists: list[str]) -> Iterator[tuple[Node, Loser]]:
    """Programs whose status is dropped by the shell line that `add_test` puts them in."""
    seen = set[Place]()
    for build, test, path in _tests_of(project, lists):
        if (
            test.place.path == path
            and "-c" in test.command[:3]
            and not test.properties.keys() & _JUDGE_OUTPUT
            and test.place not in seen
        ):
            seen.add(test.place)

            def is_own(node: Node, build: Build = build) -> bool:
                return bool(build.sources_of(node.name)) and is_named_as_test(node.name)

            fault = ProgramFault(what="the test exits 1", hits=is_own, prints=(HOLE,))
            outcome = run_test(test, new_context(project, healthy=True, fault=fault, wanted=frozenset()), None)
            for node, above in outcome.node.walk() if not outcome.status.may_fail else ():
                if is_own(node) and node.loss and not node.loss.output_checked:
                    yield node, Loser(node.loss, node, above)


def _program_of(project: Project, build: Build, test: CTest) -> tuple[str, CProgram]:
    target = next((word for word in test.command if build.sources_of(word)), "")
    return target, project.derived(
        CProgram, tuple(path for path in build.sources_of(target) if path.endswith(SOURCE_SUFFIXES))
    )


def _usual_failure(project: Project, build: Build, test: CTest) -> Iterator[LateFailure]:
    if test.properties["SKIP_RETURN_CODE"].data == "1" and (cases := _program_of(project, build, test)[1].google_tests):
        yield LateFailure("a test fails", Place.at(cases[0].name.path, cases[0].name.line), _GOOGLE_FAILURE)


def _beside_a_skip(project: Project, build: Build, test: CTest) -> Iterator[LateFailure]:
    """One entry for a whole program, of whose tests some can skip and others cannot."""
    is_whole = HOLE not in test.name and not any("filter" in word.lower() or HOLE in word for word in test.command)
    cases = _program_of(project, build, test)[1].google_tests if is_whole else []
    skips = [next((token for token in case.body if token.text == GOOGLE_TEST.skip), None) for case in cases]
    if (skip := next(filter(None, skips), None)) and None in skips:
        prints = ("[  SKIPPED ] 1 test, listed below:", *_GOOGLE_FAILURE)
        yield LateFailure("a test fails beside one that skips", Place.at(skip.path, skip.line), prints)


def _late_failures(project: Project, build: Build, test: CTest) -> Iterator[LateFailure]:
    (target, program), patterns = _program_of(project, build, test), items(test.properties[_PROPERTY].data)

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
    return not run_test(test, context, None).status.may_fail
