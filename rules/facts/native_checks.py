"""What the checks of a C, CUDA or HIP test are worth: whether they are reached, compiled, and able to see NaN."""

import posixpath
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core import roles
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.lanes import Lane
from rules.facts.native_builds import Configuration, building_lanes, commands_of, configurations_of
from rules.facts.native_files import ASSERTS, CALLS_PREDICATE, MAY_LEAVE, changes_build_type
from rules.facts.view import View
from rules.model.native.c.distances import blind_to_nan
from rules.model.native.c.early_returns import early_return
from rules.model.native.c.expressions import weakest_operator
from rules.model.native.c.frameworks import GOOGLE_TEST, MAY_CHECK, Case
from rules.model.native.c.playing import NEAR, play
from rules.model.native.c.program import MAY_COMPARE, CProgram, readable_program
from rules.model.native.cmake.reader import build_around
from rules.model.native.sources import binaries_of
from rules.model.world.kinds import is_compile
from rules.repo.project import Project
from rules.syntax.c_statements import place_of
from rules.syntax.c_tokens import HEADER_SUFFIXES, SOURCE_SUFFIXES, Definition, Tokens

_HAS_MAIN = regex(r"\bmain\s*\(")
_GPU_SOURCES = (".cu", ".hip", ".cuh")
_GPU_HEADER = regex(r"cuda|hip[/_]|cublas|cutlass|thrust/|rocblas|[nr]ccl|sycl")
_WITHOUTASSERTS = ("release", "relwithdebinfo", "minsizerel")
"""CMake's default flags for these hold `-DNDEBUG`, in C, C++, CUDA and HIP."""
_OWN_FLAGS = regex(r"(?<!-D)NDEBUG|FLAGS_(REL|MINSIZE)|(REPLACE|REMOVE_ITEM|(?i:remove_definitions))[^)]{0,200}NDEBUG")
_JUDGES_OUTPUT = ("PASS_REGULAR_EXPRESSION", "FAIL_REGULAR_EXPRESSION")
_SOURCES = tuple(f"*{suffix}" for suffix in SOURCE_SUFFIXES)
_MAX_TESTS = 20
_MAX_USERS = 4


class Spot(Struct, frozen=True):
    """An expression in a test."""

    place: Place
    symbol: str
    text: str
    is_call: bool = False


class Unreached(Struct, frozen=True):
    condition: Spot
    skip: str
    """The framework's macro."""
    returns: bool
    """Otherwise its checks stand under the condition."""


class CompiledOut(Struct, frozen=True):
    asserts: tuple[Place, ...]
    setting: str = ""
    """What defines `NDEBUG`."""
    causes: tuple[Place, ...] = ()
    gap: Gap | None = None


def _tests_with(view: View, *patterns: re.Pattern[str]) -> Iterator[tuple[str, CProgram]]:
    for path in view.harness_files(*SOURCE_SUFFIXES):
        text = view.project.text(path, needed=False) or ""
        if roles.is_test(path) and all(pattern.search(text) for pattern in patterns):
            yield from [(path, program)] if (program := readable_program(view.project, path)) else []


def _written(project: Project, tokens: Tokens) -> str:
    place, words = place_of(tokens), [token.text for token in tokens]
    lines = " ".join(project.lines(place.path, needed=False)[place.line - 1 : place.end_line])
    found = re.search(r"\s*".join(map(re.escape, words)), lines) if len(words) < 100 else None
    return found[0] if found else " ".join(words)


def unreached_checks(view: View) -> Iterator[Unreached]:
    project = view.project
    for path, program in _tests_with(view, MAY_LEAVE):
        for case in program.cases_in(path):
            found = early_return(program, case)
            if found and _can_skip(project, program, case) and _is_its_own(view, program, found.leave.line, path):
                place = Place(path, found.branch.opener.line, found.leave.line)
                yield Unreached(
                    Spot(place, case.name, _written(project, found.branch.test)),
                    case.framework.skip,
                    found.leave.text == "return",
                )


def _is_its_own(view: View, program: CProgram, line: int, path: str) -> bool:
    """An older macro from another file is the project's way to skip, and no decision of this test."""
    homes = program.homes_of(re.findall(r"\w+", view.project.lines(path)[line - 1])[:1])
    return not homes or view.concerns(homes)


def _can_skip(project: Project, program: CProgram, case: Case) -> bool:
    if case.framework is GOOGLE_TEST:
        return any("gtest" in name for name in program.includes) or bool(project.search([GOOGLE_TEST.header]))
    return any(name.startswith("catch2/catch_") for name in program.includes)


def nan_blind_checks(view: View) -> Iterator[Spot]:
    """Only for a program with GPU code, where reading memory that was never written makes NaN likely."""
    project = view.project
    headers = [
        path
        for path in view.harness_files(*HEADER_SUFFIXES)
        if MAY_COMPARE.search(project.text(path, needed=False) or "")
    ]
    names = [f'{posixpath.basename(path)}"' for path in headers if view.focus is not None]
    users = project.search(names, *_SOURCES)[:_MAX_USERS] if names else []
    tests = dict(_tests_with(view, MAY_COMPARE)) | dict(_tests_with(View(project, frozenset(users))))
    spots: dict[Place, Spot] = {}
    for path, program in tests.items():
        found = {
            place_of(tokens): tokens for entry in _entries(program, path) if (tokens := blind_to_nan(program, entry))
        }
        for place, tokens in found.items() if found and _has_gpu_code(project, program, path) else ():
            spots[place] = Spot(
                place, program.function_at(place), _written(project, tokens), not weakest_operator(tokens)
            )
    # An older helper in a header is no decision of a test that uses it.
    yield from (spot for place, spot in spots.items() if view.concerns([place.path]))


def _entries(program: CProgram, path: str) -> list[Definition]:
    return [*program.definitions("main")[:1], *(case.definition for case in program.cases_in(path))]


def _has_gpu_code(project: Project, program: CProgram, path: str) -> bool:
    if any(file.endswith(_GPU_SOURCES) for file in program.files) or any(map(_GPU_HEADER.search, program.includes)):
        return True
    build = build_around(project, path)
    linked = (source for name in binaries_of(project, path) for source in build.sources_of(name)) if build else ()
    return any(source.endswith(_GPU_SOURCES) for source in linked)


def dropped_verdicts(view: View) -> Iterator[Spot]:
    """In a test that has no other way to fail on its results."""
    for path, program in _tests_with(view, CALLS_PREDICATE):
        for entry in _entries(program, path):
            run = play(program, entry, NEAR)
            for call in run.dropped[-1:] if not (run.verdicts or run.cut_short) else ():
                if MAY_CHECK.search(call[0].text) or call[0].text.lower().startswith("test"):
                    yield Spot(place_of(call), program.function_at(place_of(call)), call[0].text)


def compiled_out_checks(view: View) -> Iterator[CompiledOut]:
    """The programs that check with `assert` alone, where every build in CI defines `NDEBUG`."""
    project = view.project
    for path, program in _tests_with(_with_tests_of_builds(view), ASSERTS):
        if any("NDEBUG" in (project.text(each, needed=False) or "") for each in program.files):
            continue
        entries = [case.definition for case in program.cases_in(path)] or program.definitions("main")[:1]
        runs = [play(program, entry, NEAR) for entry in entries]
        verdicts = [verdict for run in runs for verdict in run.verdicts]
        asserts = tuple(sorted({verdict.place for verdict in verdicts if verdict.place.path == path}))
        kinds = {verdict.name for verdict in verdicts if verdict.roots or verdict.struck}
        if asserts and kinds == {"assert"} and not any(run.cut_short for run in runs):
            yield from _in_builds(project, path, asserts)


def _with_tests_of_builds(view: View) -> View:
    """A change of the build type bears on tests that it does not touch."""
    project, base = view.project, view.base
    if view.focus is None or not changes_build_type(view):
        return view
    tests = filter(roles.is_test, project.search(["assert("], *_SOURCES))
    programs = [path for path in tests if _HAS_MAIN.search(project.text(path, needed=False) or "")]
    return View(project, view.focus.union(programs[:_MAX_TESTS]), base=base)


def _in_builds(project: Project, path: str, asserts: tuple[Place, ...]) -> Iterator[CompiledOut]:
    names, found = binaries_of(project, path), []
    lanes = building_lanes(project, "make", "ctest", *names)
    for each in (one for lane in lanes for one in _in_lane(lane, path, asserts)):
        if each is None:
            return
        found.append(each)
    if found and any(node.name in names for lane in lanes for node in commands_of(lane)):
        yield next((each for each in found if each.gap), found[0])


def _in_lane(lane: Lane, path: str, asserts: tuple[Place, ...]) -> Iterator[CompiledOut | None]:
    """For each of its builds; None for one that may keep the asserts."""
    if not lane.readable:
        yield CompiledOut(asserts, gap=Gap(lane.place, "how this job builds the tests is not known"))
    yield from (_under_cmake(each, path, asserts) for each in configurations_of(lane))
    for node in filter(is_compile, commands_of(lane)):
        words = [word.data for word in node.argv[1:]]
        if any(lane.project.locate(word, node.cwd) == path for word in words):
            is_defined = [word for word in words if word.endswith("NDEBUG")][-1:] == ["-DNDEBUG"]
            yield CompiledOut(asserts, "-DNDEBUG", (node.place,)) if is_defined else None


def _under_cmake(configuration: Configuration, path: str, asserts: tuple[Place, ...]) -> CompiledOut | None:
    """None where the asserts may be kept."""
    project, node, result = configuration.lane.project, configuration.node, configuration.result()
    if result is None or HOLE in result.build_type.data:
        return CompiledOut(asserts, gap=Gap(node.place, "the build type is not known"))
    given = [*(word.data for word in node.argv), *(word.data for word in node.env.values())]
    texts = (
        *given,
        *(f"{n}={v}" for n, v in configuration.defines),
        *(project.text(file, needed=False) or "" for file in result.build.files),
    )
    if result.build_type.data.lower() not in _WITHOUTASSERTS or any(map(_OWN_FLAGS.search, texts)):
        return None
    tests = [test for test in result.build.tests if path in result.build.sources_of("".join(test.command[:1]))]
    if any(name.endswith(_JUDGES_OUTPUT) for test in tests for name in test.properties):
        return None
    causes = (
        *result.build_type.origins,
        node.place,
        *(place for test in tests for place in test.calls or (test.place,)),
    )
    return CompiledOut(asserts, f"CMAKE_BUILD_TYPE={result.build_type.data}", causes)
