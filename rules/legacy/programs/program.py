"""The program behind a command, and the ways in which it can exit 0 without having passed."""

import ast
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.legacy.programs.python_outline import PythonScript
from rules.legacy.programs.python_script import script_of, script_words
from rules.legacy.programs.shell_outline import ShellScript
from rules.legacy.python.module import last_name, load
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Test
from rules.model.native.c.program import CProgram
from rules.model.native.known import google_test_false_passes, known_false_passes
from rules.model.native.outcomes.flow import false_passes
from rules.model.native.outcomes.notices import FalsePass, Notice, Topic, notice_in
from rules.model.native.sources import sources_of
from rules.model.shell.files import is_shell_script
from rules.model.world.context import Context
from rules.model.world.kinds import only_lists
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.shell.parser import parse_script

_UNITTEST_SKIPS = ("skip", "skipif", "skipunless")
_PRINTED = regex(r"(?:print|log|info|warn|error|write)\w*\(\s*.*|(?:echo|printf) .*|\n[A-Z_]+ = [\"'].*")
_STRICT = regex(r"STRICT|REQUIRE|SKIP|MUST|FAIL|FORCE|(^|_)(RUN|CI)(_|$)")
_NEARBY = 6
_SET_UPS = ("setUp", "setUpClass", "setUpModule")
_SYSTEM_FOLDERS = ("/bin/", "/usr/bin/", "/sbin/", "/usr/sbin/")


class Program(Struct, frozen=True):
    name: str
    sources: tuple[str, ...]
    """Empty where they are not known."""
    false_passes: tuple[FalsePass, ...] | None
    """None where its sources cannot be followed."""
    is_script: bool = False


def program_of(project: Project, node: Node, above: Sequence[Node], sources: Sequence[str] = ()) -> Program | None:
    """None for a wrapper or a system command. `sources` are given where the caller knows them."""
    program = _program_of(project, node, above, sources)
    if program is None or not program.false_passes:
        return program
    settings = {name for each in (*above[-1:], node) for name in each.env if _STRICT.search(name)}
    kept = (one for one in program.false_passes if not _is_switched(project, one, settings))
    return replace(program, false_passes=tuple(kept))


def _is_switched(project: Project, false_pass: FalsePass, settings: set[str]) -> bool:
    """The launch sets a variable such as `REQUIRE_GPU`, which the program consults beside its skip."""
    place = false_pass.notice.place
    if false_pass.known_as or not settings:
        return False
    around = project.lines(place.path, needed=False)[max(0, place.line - _NEARBY) : place.end_line + _NEARBY]
    return not settings.isdisjoint(re.findall(r"\w+", " ".join(around)))


def _program_of(project: Project, node: Node, above: Sequence[Node], sources: Sequence[str]) -> Program | None:
    if node.kind is Kind.SCRIPT and is_shell_script(project, node.name) and node.name in project:
        return script_program(project, node.name)
    if node.kind is not Kind.COMMAND or not node.argv or only_lists(node):
        return None
    if HOLE in node.name:
        inner = None if node.children else behind_unknown_launcher(node)
        return program_of(project, inner, above, sources) if inner else None
    if node.name == "python":
        path = _python_file(project, node)
        return script_program(project, path) if path else None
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
    everything = None if found is None else (*found, *google_test_false_passes(program, node), *known)
    return Program(node.name, tuple(program.files), everything)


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
    return false_passes(program) if program.whole else None


def _python_file(project: Project, node: Node) -> str | None:
    target, arguments = script_words(node.argv)
    if target != "-m unittest":
        return script_of(node.argv, Context(project, node.cwd))
    names = [word.data for word in arguments if not word.data.startswith("-")]
    if len(names) != 1:
        return None
    return project.locate(names[0].removesuffix(".py").replace(".", "/") + ".py", node.cwd)


def script_program(project: Project, path: str) -> Program:
    return Program(path, (path,), project.derived(_script_false_passes, path), is_script=True)


def _script_false_passes(project: Project, path: str) -> tuple[FalsePass, ...] | None:
    text = project.text(path, needed=False)
    if text is None:
        return None
    if path.endswith(".py") and "unittest" in text and "TestCase" in text:
        return tuple(_skipping_suite(project, path))
    printed = (part for match in _PRINTED.finditer(text) for part in re.split("[\"']", match[0])[1:] or [match[0]])
    if not any(notice_in(part, Place.at(path, 1), project.options.skip_patterns) for part in printed):
        return ()
    if not path.endswith(".py"):
        script = project.parsed(path, parse_script, needed=False)
        found = false_passes(ShellScript(script, project.options.skip_patterns)) if script else None
    else:
        module = load(project, path, needed=False)
        found = false_passes(PythonScript(module)) if module else None
    return None if found is None else tuple(found)


def _skipping_suite(project: Project, path: str) -> Iterator[FalsePass]:
    """unittest exits 0 with `OK (skipped=N)`."""
    tests = tests_in(project, path) if re.search("skip", project.text(path) or "", re.I) else []
    skips = [_skip_of(test) for test in tests]
    if skips and all(skips) and skips[0]:
        clause = f"can skip every one of its tests ({code(skips[0])}), and unittest then exits 0"
        yield FalsePass(Notice(Topic.SKIP, "OK (skipped=", "skipped=", skips[0]), known_as=clause)


def _skip_of(test: Test) -> Place | None:
    if not test.is_unittest:
        return None
    for mark in test.marks:
        if mark.name in _UNITTEST_SKIPS:
            return mark.place
    for scope in test.scopes:
        for name in _SET_UPS:
            if found := scope.module.member(scope.node, name):
                for call in found.module.source.within(found.node, ast.Call):
                    if last_name(call) in ("skipTest", "SkipTest"):
                        return found.module.source.place(call)
    return None
