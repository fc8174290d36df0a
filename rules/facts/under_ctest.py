"""Programs that CTest, or another runner with a skip code, counts as passed."""

import re
from collections.abc import Iterator

from rules.core.finding import Edit
from rules.core.place import Place
from rules.core.prose import code
from rules.core.values import HOLE
from rules.facts.false_passes import passing_falsely, program_at
from rules.facts.false_verdict import Judge, Verdict
from rules.facts.plays import Played
from rules.facts.view import View
from rules.model.machine import new_context
from rules.model.native.c.program import CProgram
from rules.model.native.cmake.model import Build, CTest
from rules.model.native.cmake.reader import GOOGLE_SKIP_PATTERN, LIST_FILE, build_around
from rules.model.native.outcomes.notices import FalsePass, Topic
from rules.model.native.programs import Program, behind_unknown_launcher, native_false_passes, native_program
from rules.model.runners.ctest import run_test
from rules.model.runners.ctest_verdicts import CTestResult
from rules.model.world.faults import Fault
from rules.model.world.tree import Node
from rules.repo.project import Project
from rules.syntax.c_tokens import SOURCE_SUFFIXES
from rules.syntax.cmake import parse_cmake

_PATTERNS = ("SKIP_REGULAR_EXPRESSION", "FAIL_REGULAR_EXPRESSION")


def ctest_verdicts(view: View, programs: list[str]) -> Iterator[Verdict]:
    """`programs` are the sources and scripts in focus that may pass falsely."""
    project = view.project
    lists = [path for path in view.files if path.endswith((LIST_FILE, ".cmake"))]
    lists = [path for path in lists if "test" in (project.text(path, needed=project.is_harness(path)) or "").lower()]
    lists = [path for path in lists if project.parsed(path, parse_cmake, needed=view.focus is not None) is not None]
    builds = {id(build): (build, path) for path in (*programs, *lists) if (build := build_around(project, path))}
    touched = {*lists, *programs}
    seen: set[tuple[str, Place]] = set()
    for build, path in builds.values():
        if build.cut_short and (path in lists or not path.endswith((".py", ".sh"))):
            project.give_up_on(path, "its CMake project is too large to follow, so CTest's verdicts were not checked")
        for test in build.tests:
            if (test.name, test.place) not in seen and not test.uncertain:
                seen.add((test.name, test.place))
                yield from _verdicts(project, build, test, touched)


def _verdicts(project: Project, build: Build, test: CTest, touched: set[str]) -> Iterator[Verdict]:
    if {"PASS_REGULAR_EXPRESSION", "WILL_FAIL", "DISABLED"} & test.properties.keys():
        return
    route = (*test.calls, *(place for value in test.properties.values() for place in value.origins))
    sources = {word: build.sources_of(word) for word in " ".join(test.command).split()[:20]}
    files = {test.place.path, *(place.path for place in route), *(path for paths in sources.values() for path in paths)}
    files |= {path for word in sources if word.endswith((".py", ".sh")) and (path := project.locate(word, test.folder))}
    if touched.isdisjoint(files) or not project.options.covers(test.place.path):
        return
    played = _play(project, test, None)
    for launched, above in played.root.walk():
        node = (HOLE in launched.name and behind_unknown_launcher(launched)) or launched
        own = (
            [path for path in sources.get(node.argv[0].data, ()) if path.endswith(SOURCE_SUFFIXES)] if node.argv else []
        )
        if node.place != test.place:
            continue
        program = (
            native_program(project, node, above, own)
            if own or node is not launched
            else program_at(project, played, node, above)
        )
        for false_pass in (program.false_passes or ()) if program else ():
            if (
                program
                and _shows_a_pass(project, test, launched, false_pass)
                and not _is_sought_in_log(project, false_pass)
            ):
                yield Verdict(
                    judge=Judge.CTEST,
                    program=program,
                    false_pass=false_pass,
                    place=test.place,
                    route=route,
                    trace=(
                        (f"it prints {false_pass.notice.marker!r}, exits 0", false_pass.notice.place),
                        ("CTest shows Passed", test.place),
                    ),
                    advice=_advice(test, false_pass),
                    fix=_fix(project, test, false_pass),
                )


def _play(project: Project, test: CTest, fault: Fault | None) -> Played:
    context = new_context(project, healthy=True, fault=fault, wanted=frozenset())
    outcome = run_test(test, context, None)
    return Played(outcome.node, outcome.status, context.play, 0, outcome.written)


def _shows_a_pass(project: Project, test: CTest, node: Node, false_pass: FalsePass) -> bool:
    if _may_be_recognised(false_pass, test):
        return False
    played = _play(project, test, passing_falsely(project, node, node.name, false_pass, only_here=True))
    return all(result.skipped is False and not result.status.may_fail for result in played.all_seen(CTestResult))


def _may_be_recognised(false_pass: FalsePass, test: CTest) -> bool:
    """A pattern that is meant for such a line may match a part of the output that is unknown."""
    notice = false_pass.notice
    is_partial = HOLE in notice.text or "%" in notice.text or bool(false_pass.known_as) or not notice.outright
    for name in test.properties.keys() & _PATTERNS:
        for pattern in test.properties[name].data.split(";"):
            is_meant = name.startswith("SKIP") == (notice.topic is Topic.SKIP) or "skip" in pattern.lower()
            has_marker = re.search(rf"{re.escape(notice.marker)}(?![A-Za-z])", pattern)
            if ((is_partial and is_meant) or has_marker) and (pattern != GOOGLE_SKIP_PATTERN or false_pass.known_as):
                return True
    return False


def _is_sought_in_log(project: Project, false_pass: FalsePass) -> bool:
    """A script that runs `ctest` goes on to search its output for this notice."""
    sought = re.compile(rf"grep .*{re.escape(false_pass.notice.marker)}")
    for path in project.search(["ctest"], "*.sh", "*.yml", "*.yaml", "*.sbatch"):
        rest = (project.text(path, needed=False) or "").partition("ctest")[2]
        if sought.search(rest) and re.search(r" -VV?\b|--verbose|LastTest", rest):
            return True
    return False


def _advice(test: CTest, false_pass: FalsePass) -> str:
    if false_pass.notice.topic is not Topic.SKIP:
        return ""
    if (known := test.properties.get("SKIP_RETURN_CODE")) and not false_pass.known_as:
        return f"Exit with {code(known.data)} there, which `SKIP_RETURN_CODE` turns into a skip."
    if pattern := test.properties.get("SKIP_REGULAR_EXPRESSION"):
        if pattern.data == GOOGLE_SKIP_PATTERN:
            return "Use `GTEST_SKIP()` there, so that it shows as skipped."
        return f"Its `SKIP_REGULAR_EXPRESSION`, {code(pattern.data)}, does not match that line."
    return "Set `SKIP_REGULAR_EXPRESSION`, or exit with a `SKIP_RETURN_CODE`, so that it shows as skipped."


def _fix(project: Project, test: CTest, false_pass: FalsePass) -> tuple[Edit, ...]:
    notice = false_pass.notice
    word = re.search(r"\w[\w ]*\w", notice.marker)
    if notice.topic is not Topic.SKIP or not notice.outright or not word or test.properties.keys() & {*_PATTERNS}:
        return ()
    lines = project.lines(test.place.path)[test.place.line - 1 : test.place.end_line]
    indent = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
    added = f'{indent}set_tests_properties({test.written_name} PROPERTIES SKIP_REGULAR_EXPRESSION "{word[0]}")'
    return (Edit(test.place.path, test.place.line, test.place.end_line, "\n".join([*lines, added, ""])),)


def skip_code_verdicts(project: Project, sources: tuple[str, ...]) -> Iterator[Verdict]:
    """Test programs that exit 0 on a skip, in a project that has an exit status for skips."""
    for path in filter(project.is_harness, sources):
        found_here = project.derived(native_false_passes, (path,)) or []
        skips = [one for one in found_here if one.notice.topic is Topic.SKIP and one.notice.place.path == path]
        program = project.derived(CProgram, (path,))
        if not skips or program.skip_code is None:
            continue
        name, status, place = program.skip_code
        for false_pass in skips:
            if false_pass.exit and false_pass.notice.outright:
                yield Verdict(
                    judge=Judge.SKIP_CODE,
                    program=Program(path, (path,), tuple(skips)),
                    false_pass=false_pass,
                    place=false_pass.exit,
                    advice=f"Exit with {code(name)} ({status}), the project's status for a skip.",
                    example=place.noted("the skip code"),
                    fix=_exit_fix(project, false_pass, name),
                )


def _exit_fix(project: Project, false_pass: FalsePass, name: str) -> tuple[Edit, ...]:
    """Only for an exit that serves this notice alone, as one on the line after it does."""
    place = false_pass.exit
    if (
        place is None
        or place.path != false_pass.notice.place.path
        or place.line != false_pass.notice.place.end_line + 1
    ):
        return ()
    line = project.lines(place.path)[place.line - 1]
    text, count = re.subn(r"(?<=return )(0|EXIT_SUCCESS)(?=;)|(?<=exit\()(0|EXIT_SUCCESS)(?=\))", name, line)
    return (Edit(place.path, place.line, place.line, f"{text}\n"),) if count == 1 else ()
