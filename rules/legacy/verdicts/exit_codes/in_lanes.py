"""Launches that a CI step or a runner script judges by their exit status alone."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from rules.core import roles
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.values import HOLE, Value
from rules.facts.lanes import lanes_in
from rules.facts.view import View
from rules.legacy.launch.trees import root_of
from rules.legacy.programs.program import program_of, script_program
from rules.legacy.programs.python_script import is_runner, script_of, script_words
from rules.legacy.python.launch_calls import may_launch
from rules.legacy.python.launches import Tracer
from rules.legacy.python.module import load
from rules.legacy.verdicts.exit_codes.in_python import python_verdicts
from rules.legacy.verdicts.exit_codes.verdict import Judge, Verdict
from rules.legacy.verdicts.later_steps import is_log_read_later, is_result_required, is_side_log_read
from rules.model.native.known import is_diagnostic
from rules.model.native.outcomes.notices import FalsePass, Notice, Topic
from rules.model.native.programs import Program
from rules.model.runners.ctest import LABEL_FILTERS, NAME_FILTERS, build_of, ctest_flags, is_selected
from rules.model.world.context import Context
from rules.model.world.kinds import is_named_as_test
from rules.model.world.tree import Kind, Node, Word
from rules.repo.project import Project
from rules.syntax.c_tokens import SOURCE_SUFFIXES

_BUILT_GLOB = regex(r"\bfor \w+ in (\S*)/(\w*\*\w*)(?:;|\s|$)")
_LEFT_OUT = regex(r"^[ \t]*(\w[\w| ]*)\)\s*continue\b", re.M)
_MAX_GLOBBED = 100


def lane_verdicts(view: View, scripts: list[str]) -> Iterator[Verdict]:
    """`scripts` are those in focus that can pass falsely."""
    project, seen = view.project, set()
    for lane in lanes_in(view):
        for node, above in root_of(lane).walk():
            key = (node.place, tuple(word.data for word in node.argv))
            if node.kind is not Kind.COMMAND or key in seen or not _is_judged_here(node, above):
                continue
            seen.add(key)
            route = _route(node, above)
            for program in _programs(project, node, above, scripts, view, route):
                wanted = [one for one in program.false_passes or () if is_wanted(project, program, one, node.place)]
                if is_result_required(project, node, above):
                    wanted = [one for one in wanted if one.notice.topic is Topic.MISMATCH]
                if wanted and not (is_side_log_read(project, node) or is_log_read_later(project, lane, (*above, node))):
                    for one in wanted:
                        yield Verdict(
                            judge=Judge.RUNNER, program=program, false_pass=one, place=node.place, route=route
                        )
            if node.name == "python" and node.children:
                yield from _python_runner(project, node.argv, Context(project, node.cwd).within(env=node.env))
    for path in filter(is_runner, view.harness_files(".py")):
        yield from _python_runner(project, [Value("python"), Value(path)], Context(project))


def _is_judged_here(node: Node, above: Sequence[Node]) -> bool:
    """What Python and CTest launch is judged by them; what has lost its status is not judged at all."""
    if node.place.path.endswith(".py") or any(outer.kind is Kind.TEST for outer in above):
        return False
    return not any(each.loss or each.detached or each.output_read for each in (*above, node))


def _route(node: Node, above: Sequence[Node]) -> tuple[Place, ...]:
    words = (place for word in node.argv for place in word.origins[:1])
    return tuple(dict.fromkeys((*words, *(place for each in (node, *reversed(above)) for place in each.reasons))))


def _programs(
    project: Project, node: Node, above: Sequence[Node], scripts: list[str], view: View, route: tuple[Place, ...]
) -> Iterator[Program]:
    if node.name == "python" and script_words(node.argv)[0] == HOLE:
        # A loop over a list that is made at run time: the folders that the runner names tell what it may hold.
        text = project.text(node.place.path) or ""
        listed = (path for path in scripts if is_named_as_test(path) and f" {posixpath.dirname(path)} " in text)
        yield from (script_program(project, path) for path in listed)
    elif (HOLE in node.name or "*" in node.name) and (matched := _globbed(project, node, above)):
        for name, source in matched:
            if view.concerns([source, node.place.path]):
                yield from filter(None, [program_of(project, replace(node, name=name), above, [source])])
    elif node.name == "ctest":
        yield from _empty_ctest(project, node)
    elif node.name == "python":
        path = script_of(node.argv, Context(project, node.cwd)) or node.place.path
        if view.concerns([path, node.place.path, *(place.path for place in route)]):
            yield from filter(None, [program_of(project, node, above)])
    elif program := program_of(project, node, above):
        yield program


def _globbed(project: Project, node: Node, above: Sequence[Node]) -> list[tuple[str, str]]:
    """The programs, with their sources, that a loop such as `for t in build/test_*` will find once they are built."""
    headers = (*node.reasons, *(outer.place for outer in above[-3:] if outer.kind is Kind.GROUP))
    text = "\n".join(line for place in headers for line in project.lines(place.path)[place.line - 1 : place.line])
    folder, glob = next(((folder, glob) for folder, glob in _BUILT_GLOB.findall(text) if len(glob) > 3), ("", ""))
    if not glob:
        return []
    sources = (path for path in project.paths if path.endswith(SOURCE_SUFFIXES) and project.is_harness(path))
    named = ((posixpath.splitext(posixpath.basename(path))[0], path) for path in sources)
    fitting = [(name, path) for name, path in named if fnmatchcase(name, glob)]
    # A build tree mostly mirrors the source tree.
    mirrored = [(name, path) for name, path in fitting if f"/{folder}".endswith(f"/{posixpath.dirname(path)}")]
    left_out = set(re.findall(r"\w+", " ".join(_LEFT_OUT.findall(project.text(node.place.path) or ""))))
    return [(name, path) for name, path in mirrored or fitting if name not in left_out][:_MAX_GLOBBED]


def is_wanted(project: Project, program: Program, false_pass: FalsePass, place: Place) -> bool:
    """A runner also starts tools and benchmarks; and a script that a step runs by name may skip, and say so."""
    notice = false_pass.notice
    is_test = is_named_as_test(program.name) or any(map(roles.is_test, program.sources[:1]))
    if not program.is_script:
        if not is_test and is_diagnostic(program.name):
            return False
        return notice.outright or (is_test and not false_pass.known_as)
    if not is_named_as_test(program.name):
        return False
    if notice.topic is Topic.MISMATCH:
        return True
    written = " ".join(project.lines(place.path)[place.line - 1 : place.end_line])
    is_in_suite = posixpath.splitext(posixpath.basename(program.name))[0] not in written
    return is_in_suite and (bool(false_pass.known_as) or notice.marker.isupper())


def _empty_ctest(project: Project, node: Node) -> Iterator[Program]:
    flags = ctest_flags(node.argv)
    chosen = flags.all(*NAME_FILTERS, *LABEL_FILTERS)
    if (
        not chosen
        or flags.has("--no-tests", "--preset", "-N")
        or "CTEST_NO_TESTS_ACTION" in node.env
        or flags.incomplete
    ):
        return
    build = build_of(project, flags, Context(project, node.cwd))
    if build and build.complete and build.tests and all(is_selected(test, flags) is False for test in build.tests):
        clause = f"has no test that fits {code(chosen[0].data)}, and without `--no-tests=error` it then exits 0"
        notice = Notice(Topic.NO_CASE, "No tests were found", "No tests were found", build.tests[0].place)
        yield Program("ctest", tuple(sorted(build.files)), (FalsePass(notice, known_as=clause),))


def _python_runner(project: Project, argv: Sequence[Word], context: Context) -> Iterator[Verdict]:
    path = script_of(argv, context)
    module = load(project, path, needed=False) if path and may_launch(project, path) else None
    if module is None:
        return
    tracer = Tracer(context)
    tracer.script(module, script_words(argv)[1])
    for verdict in python_verdicts(project, tracer.launches, Judge.RUNNER):
        if is_wanted(project, verdict.program, verdict.false_pass, verdict.place):
            yield verdict
