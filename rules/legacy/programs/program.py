"""The program behind a command, and the ways in which it can exit 0 without having passed."""

import ast
import re
from collections.abc import Iterator, Sequence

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
from rules.model.native.outcomes.flow import false_passes
from rules.model.native.outcomes.notices import FalsePass, Notice, Topic, notice_in
from rules.model.native.programs import Program, behind_unknown_launcher, native_program, not_switched_off
from rules.model.shell.files import is_shell_script
from rules.model.world.context import Context
from rules.model.world.kinds import only_lists
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.shell.parser import parse_script

_UNITTEST_SKIPS = ("skip", "skipif", "skipunless")
_PRINTED = regex(r"(?:print|log|info|warn|error|write)\w*\(\s*.*|(?:echo|printf) .*|\n[A-Z_]+ = [\"'].*")
_SET_UPS = ("setUp", "setUpClass", "setUpModule")


def program_of(project: Project, node: Node, above: Sequence[Node], sources: Sequence[str] = ()) -> Program | None:
    """None for a wrapper or a system command. `sources` are given where the caller knows them."""
    program = _program_of(project, node, above, sources)
    if program is None or not program.false_passes:
        return program
    return replace(program, false_passes=not_switched_off(project, program.false_passes, (*above[-1:], node)))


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
    return native_program(project, node, above, sources)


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
