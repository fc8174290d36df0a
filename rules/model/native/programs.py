"""The compiled or well-known program behind a command, and the ways in which it can exit 0 without having passed."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from rules.core import roles
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.native.c.program import MAY_COMPARE, CProgram
from rules.model.native.known import google_test_false_passes, known_false_passes, option_in
from rules.model.native.outcomes.flow import false_passes
from rules.model.native.outcomes.notices import FalsePass, Topic
from rules.model.native.sources import sources_of
from rules.model.world.kinds import only_lists
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.c_tokens import SOURCE_SUFFIXES

_SYSTEM_FOLDERS = ("/bin/", "/usr/bin/", "/sbin/", "/usr/sbin/")
_STRICT = regex(r"STRICT|REQUIRE|SKIP|MUST|FAIL|FORCE|(^|_)(RUN|CI)(_|$)")
_NEARBY = 6
_NUMBER_SLOT = regex(r"%[-+ #\d.]{0,9}[lhz]{0,2}[diuxfeg]")
_TEXT_SLOT = regex(rf"%[-\d.]{{0,9}}[scp]|\{{\}}|{HOLE}")
_NONE_PASSED = "[  PASSED  ] 0 tests."
_KNOWN_OUTPUT = {
    "0 tests": ("[==========] 0 tests from 0 test suites ran. (0 ms total)", _NONE_PASSED),
    "[  SKIPPED ]": (_NONE_PASSED, "[  SKIPPED ] 1 test, listed below:"),
    "ERROR SUMMARY": ("========= ERROR SUMMARY: 1 error",),
    "SKIPPED": ("TEST SKIPPED",),
}


class Program(Struct, frozen=True):
    name: str
    sources: tuple[str, ...]
    """Empty where they are not known."""
    false_passes: tuple[FalsePass, ...] | None
    """None where its sources cannot be followed."""
    is_script: bool = False


def native_program(
    project: Project, node: Node, above: Sequence[Node] = (), sources: Sequence[str] = ()
) -> Program | None:
    """None for a wrapper, a script or a system command. `sources` are given where the caller knows them."""
    if node.kind is not Kind.COMMAND or not node.argv or node.name == "python" or only_lists(node):
        return None
    if HOLE in node.name:
        inner = None if node.children else behind_unknown_launcher(node)
        return native_program(project, inner, above, sources) if inner else None
    known = tuple(known_false_passes(project, node, above))
    word = node.argv[0].data
    is_built = bool(sources) or "_" in word or ("/" in word and not word.startswith(_SYSTEM_FOLDERS))
    if node.children or not is_built:
        return Program(node.name, (), known) if known else None
    sources = tuple(sources) or project.derived(sources_of, node.name, node.place.path)
    if not sources:
        return Program(node.name, (), known)
    program = project.derived(CProgram, sources)
    found = project.derived(native_false_passes, sources)
    if found is None:
        return Program(node.name, tuple(program.files), None)
    everything = (*found, *google_test_false_passes(program, node), *_empty_benchmark(project, program, node), *known)
    return Program(node.name, tuple(program.files), not_switched_off(project, everything, (*above[-1:], node)))


def _empty_benchmark(project: Project, program: CProgram, node: Node) -> list[FalsePass]:
    given = node.env.get("BENCHMARK_FILTER")
    pattern = option_in([word.data for word in node.argv], "--benchmark_filter") or (given and given.data)
    if not pattern:
        return []
    from rules.model.native.google_benchmark import empty_filter

    return list(empty_filter(project, program, pattern))


def not_switched_off(project: Project, ways: Sequence[FalsePass], nodes: Sequence[Node]) -> tuple[FalsePass, ...]:
    """Leaves out a skip beside which the program consults a variable that the launch sets, such as `REQUIRE_GPU`."""
    settings = {name for node in nodes for name in node.env if _STRICT.search(name)}

    def is_switched(way: FalsePass) -> bool:
        place = way.notice.place
        around = project.lines(place.path, needed=False)[max(0, place.line - _NEARBY) : place.end_line + _NEARBY]
        return not settings.isdisjoint(re.findall(r"\w+", " ".join(around)))

    return tuple(way for way in ways if way.known_as or not settings or not is_switched(way))


def behind_unknown_launcher(node: Node) -> Node | None:
    """The program in a command such as `$MPIEXEC $FLAG 2 build/ring`."""
    for index, word in enumerate(node.argv):
        name = word.data.rpartition("/")[2]
        if HOLE not in name and not name.isdecimal() and not word.data.startswith("-"):
            is_program = node.argv[0].data == HOLE and ("." not in name or name.endswith((".exe", ".out", ".x")))
            return replace(node, name=name, argv=node.argv[index:]) if is_program else None
    return None


def native_false_passes(project: Project, sources: tuple[str, ...]) -> list[FalsePass] | None:
    program = project.derived(CProgram, sources)
    found = false_passes(program) if program.whole else None
    path = program.definitions("main")[0].name.path if program.has_main else ""
    is_test = roles.is_test(path) and not roles.is_benchmark(path)
    if found is None or not is_test or not MAY_COMPARE.search(project.text(path, needed=False) or ""):
        return found
    from rules.model.native.c.distances import only_printed

    return found if any(way.notice.topic is Topic.MISMATCH for way in found) else [*found, *only_printed(program)]


def unproven_skips(project: Project, program: Program) -> list[FalsePass]:
    """Those after which the program's status cannot be worked out."""
    sources = tuple(path for path in program.sources if path.endswith(SOURCE_SUFFIXES))
    found = false_passes(project.derived(CProgram, sources), proven=False) if sources else None
    return [way for way in found or () if way.notice.topic is Topic.SKIP and way.notice.outright]


def output_of(way: FalsePass) -> tuple[str, ...]:
    """The lines that the program then prints, with a sample in each slot of a format, for `ProgramFault.prints`."""
    notice = way.notice
    if way.known_as:
        return _KNOWN_OUTPUT.get(notice.text, (notice.text,))
    number = "0" if notice.topic is Topic.NO_CASE else "1"
    return (_TEXT_SLOT.sub("x", _NUMBER_SLOT.sub(number, notice.text)),)
