"""Launches that a Python test or runner judges by their exit status alone."""

import ast
import re
from collections.abc import Iterator

from rules.core.finding import Edit
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.legacy.programs.program import program_of
from rules.legacy.programs.pytest_run import file_launches
from rules.legacy.python.launch_calls import helpers_of
from rules.legacy.python.launch_checks import is_judged_by_status_alone
from rules.legacy.python.launch_nodes import Launch
from rules.legacy.python.launch_uses import Use
from rules.legacy.python.module import argument, last_name, load
from rules.legacy.python.rewrite import insert_after
from rules.legacy.verdicts.exit_codes.verdict import Judge, Verdict
from rules.model.native.outcomes.notices import FalsePass, Notice, Topic
from rules.model.native.programs import Program
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.c_tokens import SOURCE_SUFFIXES

_MAX_SIBLINGS = 12
_GUARD_REACH = 4
_RANKS_AGAINST_ARGUMENT = regex(r"\bif world_size (<|!=|%) [a-z_][\w.]*[: ]")
_WATCHED = regex(r"(?i:skip|waived|wrong|mismatch|out of bounds)|\bPASS(ED)?\b")


def python_verdicts(project: Project, launches: list[Launch], judge: Judge) -> Iterator[Verdict]:
    compiled = dict(filter(None, (_compiled_by(project, launch.node) for launch in launches)))
    checked_fixtures = {one.chain[1:] for one in launches if isinstance(one.chain[0].node, ast.arg) and one.uses.output}
    for launch in launches:
        if not is_judged_by_status_alone(launch) or launch.chain[1:] in checked_fixtures:
            continue
        for node, above in _started(launch):
            program = program_of(project, node, above, compiled.get(node.name, ()))
            if program is None:
                continue
            false_passes = program.false_passes or ()
            sibling = _sibling(project, launch, program) if false_passes or not program.sources else None
            if sibling and not false_passes:
                false_passes = (_shown_by(sibling),)
            for false_pass in false_passes:
                if not _is_forestalled(launch, false_pass.notice) and not _is_up_to_caller(project, false_pass.notice):
                    yield _verdict(project, launch, judge, program, false_pass, sibling)


def _compiled_by(project: Project, node: Node) -> tuple[str, list[str]] | None:
    """The executable and the sources of a compile that a test or a fixture runs itself."""
    words = [word.data for below, _ in node.walk() for word in below.argv]
    if "-o" not in words[:-1]:
        return None
    sources = (project.locate(word) for word in words if word.endswith(SOURCE_SUFFIXES))
    return words[words.index("-o") + 1].rpartition("/")[2], [path for path in sources if path]


def _is_forestalled(launch: Launch, notice: Notice) -> bool:
    """The test skips by itself below the very number of GPUs that the program asks for."""
    wanted = re.search(r"\b(\d+)\+? (\w+ )?(gpu|device)s?\b", notice.text, re.I)
    source = launch.chain[0].module.source
    function = source.function_of(launch.chain[0].node)
    if wanted is None or function is None:
        return False
    tests = (source.segment(found) for found in source.within(function, ast.Compare))
    return any(re.search(rf"(?i:gpu|device).*< *{wanted[1]}$", test) for test in tests)


def _is_up_to_caller(project: Project, notice: Notice) -> bool:
    """The skip compares the number of ranks with another of the launch's arguments, so no machine can cause it."""
    above = project.lines(notice.place.path, needed=False)[max(notice.place.line - _GUARD_REACH, 0) : notice.place.line]
    return any(map(_RANKS_AGAINST_ARGUMENT.search, above))


def _started(launch: Launch) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """The program and its wrappers, but not what a script goes on to run."""
    for node, above in launch.node.walk():
        if not any(outer.kind in (Kind.SCRIPT, Kind.TEST) or outer.name in ("grep", "make") for outer in above):
            yield node, above


def _watched_text(use: Use) -> str | None:
    """The text about a skip or a wrong value that a check looks for."""
    test = getattr(use.node, "test", use.node)
    texts = (str(found.value) for found in use.module.source.within(test, ast.Constant))
    own = use.module.project.options.skip_patterns
    return next((text for text in texts if _WATCHED.search(text) or any(pattern in text for pattern in own)), None)


def _expects_a_skip(use: Use) -> bool:
    """That test provokes the message, which says nothing of how other runs may end."""
    test = use.node.test if isinstance(use.node, ast.Assert) else None
    is_demanded = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.In)
    return is_demanded and "skip" in (_watched_text(use) or "").lower()


def _sibling(project: Project, launch: Launch, program: Program) -> Use | None:
    """Where another test checks the output of this program, or of one of its family that the same helper starts."""
    path, call = launch.chain[0].module.path, launch.chain[-1]
    helper = call.module.source.function_of(call.node) if call.module.path != path else None
    names = [program.name.rpartition("/")[2], *([helper.name] if helper else [])]
    others = sorted(
        project.search(names, "*.py"), key=lambda other: other.rpartition("/")[0] != path.rpartition("/")[0]
    )
    family = program.name.rpartition("_")[2]
    for other in [path, *filter(project.is_harness, others)][:_MAX_SIBLINGS]:
        for sibling in file_launches(project, other).launches:
            use = next((use for use in sibling.uses.output if _watched_text(use) and not _expects_a_skip(use)), None)
            words = [word.data for node, _ in sibling.node.walk() for word in node.argv] if use else []
            is_kin = sibling.chain[-1] == call and any(word.endswith(f"_{family}") for word in words)
            if is_kin or any(word.rpartition("/")[2] == names[0] for word in words):
                return use
    return None


def _shown_by(sibling: Use) -> FalsePass:
    text, place = _watched_text(sibling) or "", sibling.module.source.place(sibling.node)
    topic = Topic.MISMATCH if re.search("wrong|mismatch|bounds", text, re.I) else Topic.SKIP
    clause = f"needs its output checked for {code(text)} as well, going by {code(place)}"
    return FalsePass(Notice(topic, text, text, place), known_as=clause)


def _own_check(project: Project, path: str, marker: str) -> Use | None:
    """An assertion about this marker in a helper that the file could call."""
    for other in (path, *helpers_of(project, path)):
        module = load(project, other, needed=False) if marker in (project.text(other, needed=False) or "") else None
        for statement in [*module.source.nodes(ast.Assert), *module.source.nodes(ast.If)] if module else ():
            if module and marker in (_watched_text(Use(module, statement)) or ""):
                return Use(module, statement)
    return None


def _verdict(
    project: Project, launch: Launch, judge: Judge, program: Program, false_pass: FalsePass, sibling: Use | None
) -> Verdict:
    outermost = launch.chain[0]
    source = outermost.module.source
    here = [use for use in launch.uses.status if use.module is outermost.module]
    route = [site.module.source.place(site.node) for site in launch.chain]
    route += [use.module.source.place(use.node) for use in launch.uses.status]
    route += [place for node, _ in _started(launch) for word in node.argv for place in word.origins[:1]]
    example = sibling or _own_check(project, source.path, false_pass.notice.marker)
    function = example.module.source.function_of(example.node) if example else None
    advice, where = "", None
    if example and function:
        where = example.module.source.place(example.node, "checks the output")
        does = "Do as it does." if function.name.startswith("test") else "Use it here."
        advice = f"{code(function.name)} ({code(where)}) checks the output too. {does}"
    has_helper = function is not None and not function.name.startswith("test")
    return Verdict(
        judge=judge,
        program=program,
        false_pass=false_pass,
        place=source.place(here[0].node) if here else source.place(outermost.node),
        route=tuple(dict.fromkeys([*route, *launch.node.reasons])),
        advice=advice,
        example=where,
        fix=() if has_helper or not here else _fix(project, launch, here[0], false_pass),
    )


def _fix(project: Project, launch: Launch, check: Use, false_pass: FalsePass) -> tuple[Edit, ...]:
    """Asserts that the skip line is absent, where the test already captures the stream that it goes to."""
    call, source, notice = launch.chain[-1].node, check.module.source, false_pass.notice
    if notice.topic is not Topic.SKIP or not notice.outright or not re.fullmatch(r"[\w #:\[\]=-]+", notice.marker):
        return ()
    if (
        launch.launcher != "subprocess.run"
        or not isinstance(call, ast.Call)
        or (len(launch.chain) > 1 and not source.contains(source.function_of(check.node) or call, call))
    ):
        return ()
    stream = "stderr" if _goes_to_stderr(project, notice.place) or notice.marker == "skipped=" else "stdout"
    captured = _is_true(call, "capture_output") or last_name(argument(call, None, stream) or call) == "PIPE"
    match source.parent(call):
        case ast.Assign([ast.Name(name)]) if captured and HOLE not in notice.marker:
            is_text = _is_true(call, "text") or _is_true(call, "universal_newlines") or argument(call, None, "encoding")
            line = f'assert {"" if is_text else "b"}"{notice.marker}" not in {name}.{stream}, {name}.{stream}'
            return (insert_after(source, source.statement_of(check.node), line),)
    return ()


def _is_true(call: ast.Call, keyword: str) -> bool:
    given = argument(call, None, keyword)
    return isinstance(given, ast.Constant) and given.value is True


def _goes_to_stderr(project: Project, place: Place) -> bool:
    text = " ".join(project.lines(place.path)[place.line - 1 : place.end_line])
    return bool(re.search(r"stderr|cerr|clog|>&2|logg(er|ing)\.", text))
