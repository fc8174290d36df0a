"""Launches that a CI step or a runner script judges by their exit status alone."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from rules.core import roles
from rules.core.marks import gaps_in
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.false_passes import failing, identity_of, passing_falsely, program_at, script_of, script_program
from rules.facts.false_verdict import Judge, Verdict
from rules.facts.plays import Colour, Played
from rules.facts.stages import Stage
from rules.facts.view import View
from rules.model.native.known import is_diagnostic
from rules.model.native.outcomes.notices import FalsePass, Notice, Topic
from rules.model.native.programs import Program, native_program
from rules.model.python.record import Launch, Weighed
from rules.model.runners.ctest import EXCLUDES, LABEL_FILTERS, NAME_FILTERS, build_of, ctest_flags, is_selected
from rules.model.shell.record import Record
from rules.model.world.context import Context
from rules.model.world.faults import ProgramFault
from rules.model.world.kinds import is_named_as_test
from rules.model.world.patterns import found
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.c_tokens import SOURCE_SUFFIXES

_BUILT_GLOB = regex(r"\bfor \w+ in (\S*)/(\w*\*\w*)(?:;|\s|$)")
_LEFT_OUT = regex(r"^[ \t]*(\w[\w| ]*)\)\s*continue\b", re.M)
_MAX_GLOBBED = 100
_MAX_PLAYS = 24
_READS = regex(r"\b(e?grep|diff|cmp|jq) ")


def lane_verdicts(view: View, stage: Stage, scripts: list[str]) -> Iterator[Verdict]:
    """`scripts` are those in focus that may pass falsely."""
    project, played = view.project, stage.healthy
    launches = {launch.node: launch for launch in played.all_seen(Launch)}
    seen, traces = set[object](), dict[object, tuple[tuple[str, Place], ...] | None]()
    for node, above in played.root.walk():
        key = (node.place, tuple(word.data for word in node.argv))
        if node.kind is not Kind.COMMAND or key in seen or any(outer.kind is Kind.TEST for outer in above):
            continue
        seen.add(key)
        calls = [place for outer in above if outer in launches for place, _ in launches[outer].calls]
        route = tuple(dict.fromkeys((*_route(node, above), *reversed(calls))))
        for program in _programs(view, played, node, above, scripts):
            for way in (one for one in program.false_passes or () if is_wanted(project, program, one, node.place)):
                # A shell line treats all that it starts alike. A Python driver may have a judge for each.
                play = (node.place, identity_of(node) if calls else None, way.notice.topic, way.notice.marker)
                if play not in traces and len(traces) < _MAX_PLAYS:
                    traces[play] = _path_to_green(stage, node, program, way)
                if trace := traces.get(play):
                    trace = (
                        (f"{posixpath.basename(program.name)} prints {way.notice.marker!r}, exits 0", node.place),
                        *trace,
                    )
                    yield Verdict(
                        judge=Judge.RUNNER,
                        program=program,
                        false_pass=way,
                        place=trace[-2][1],
                        route=route,
                        trace=trace,
                    )


def _path_to_green(stage: Stage, node: Node, program: Program, way: FalsePass) -> tuple[tuple[str, Place], ...] | None:
    """None where the false pass is noticed, or where a failure would not be either."""
    name = posixpath.basename(program.name)
    played = stage.play(passing_falsely(stage.project, node, name, way, only_here=True))
    if not played.play.strikes or played.colour is not Colour.GREEN:
        return None
    if _demands_a_result(stage.project, played, node) or _tells_of_it(played, way.notice):
        return None
    crashed = stage.play(failing(node, name, only_here=True))
    if crashed.colour is Colour.GREEN:
        return None
    judges = [("only the status is looked at", seen.place) for seen in crashed.all_seen(Weighed)[:1]]
    return (
        *judges,
        (
            "the job is green" if stage.lane and stage.lane.system != "script" else "the script exits 0",
            played.root.place,
        ),
    )


def _tells_of_it(played: Played, notice: Notice) -> bool:
    """Whether the script finds the skip in the output. If it stays green after that, it does so knowingly."""
    fault, runs = played.play.fault, (run for record in played.all_seen(Record) for run in record.runs)
    searches = (run for run in runs if _READS.match(run.line) and notice.marker.lower()[:4] in run.line.lower())
    patterns = [
        word.data for run in searches for word in run.argv[1:] if notice.marker.lower()[:4] in word.data.lower()
    ]
    lines = (*fault.prints, *fault.complains) if isinstance(fault, ProgramFault) else ()
    return notice.topic is Topic.SKIP and any(
        found(pattern, line) is not False for pattern in patterns for line in lines
    )


def _demands_a_result(project: Project, played: Played, launch: Node) -> bool:
    """Whether the script goes on to examine a file that is unknown, which only a real run may leave behind."""
    places = (gap.place for gap in gaps_in(played.status.fails_with))
    later = (place for place in places if place.path == launch.place.path and place.line >= launch.place.line)
    return any(_READS.search("".join(project.lines(one.path)[one.line - 1 : one.line])) for one in later)


def _route(node: Node, above: Sequence[Node]) -> tuple[Place, ...]:
    words = (place for word in node.argv for place in word.origins[:1])
    return tuple(dict.fromkeys((*words, *(place for each in (node, *reversed(above)) for place in each.reasons))))


def _programs(view: View, played: Played, node: Node, above: Sequence[Node], scripts: list[str]) -> Iterator[Program]:
    project = view.project
    if identity_of(node) == ("python", HOLE):
        # A loop over a list that is made at run time: the folders that the runner names tell what it may hold.
        text = project.text(node.place.path) or ""
        listed = (path for path in scripts if is_named_as_test(path) and f" {posixpath.dirname(path)} " in text)
        yield from (script_program(project, path) for path in listed)
    elif (HOLE in node.name or "*" in node.name) and (matched := _globbed(project, node, above)):
        for name, source in matched:
            if view.concerns([source, node.place.path]):
                yield from filter(None, [native_program(project, replace(node, name=name), above, [source])])
    elif node.name == "ctest":
        yield from _empty_ctest(project, node)
    elif node.name == "python" and not view.concerns(
        [script_of(project, node) or "", *(place.path for place in (node.place, *_route(node, above)))]
    ):
        return
    elif program := program_at(project, played, node, above):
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
    wanted = flags.all(*NAME_FILTERS, *LABEL_FILTERS)
    chosen = wanted or flags.all(*EXCLUDES)
    if (
        not chosen
        or flags.has("--no-tests", "--preset", "-N")
        or "CTEST_NO_TESTS_ACTION" in node.env
        or flags.incomplete
    ):
        return
    build = build_of(project, flags, Context(project, node.cwd))
    if build and build.complete and build.tests and all(is_selected(test, flags) is False for test in build.tests):
        which = f"that fits {code(chosen[0].data)}" if wanted else f"left once {code(chosen[0].data)} is excluded"
        clause = f"has no test {which}, and without `--no-tests=error` it then exits 0"
        notice = Notice(Topic.NO_CASE, "No tests were found", "No tests were found", build.tests[0].place)
        yield Program("ctest", tuple(sorted(build.files)), (FalsePass(notice, known_as=clause),))
