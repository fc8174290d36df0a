"""The ways in which a test passes with nothing checked, for want of something in the machine."""

import ast
import json
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from rules.core.finding import Edit
from rules.core.marks import Gap, gaps_in
from rules.core.place import Place
from rules.facts.affected import importers_of
from rules.facts.courses import courses_of, hosts_that_differ_in
from rules.facts.parts import Names
from rules.facts.skips import written
from rules.model.native.outcomes.notices import Topic as Saying
from rules.model.native.outcomes.notices import notice_in
from rules.model.python.hosts import FEATURE, OF_THE_GPUS, Topic, asked_in
from rules.model.runners.pytest.courses import Course
from rules.model.runners.pytest.turning import Axis, Turn
from rules.repo.project import Project
from rules.syntax.python.source import Function, Source
from rules.syntax.python.spelling import dotted, last_name, needing_import, replaced

_HOSTS_TRIED = 8


class Exit(Struct, frozen=True, kw_only=True):
    test: str
    place: Place
    symbol: str
    condition: str = ""
    """Empty for a failed import, and for a `return` that has none."""
    holds: bool = True
    is_import: bool = False
    returns: bool = True
    """Otherwise the test falls off its end."""
    in_worker: bool = False
    skip_call: str = "pytest.skip"
    fix: tuple[Edit, ...] = ()
    rests_on: tuple[Gap, ...] = ()


def early_exits(project: Project, path: str, only: Names) -> Iterator[Exit]:
    source = project.parsed(path, Source, needed=False)
    if source is None or ("__main__" in source.text and not ("pytest" in source.text or "unittest" in source.text)):
        return
    for name, course in courses_of(project, path, only).tests.items():
        found = [(turn, one) for turn in course.idle if (one := _exit_by(project, course, turn))]
        if found and not _is_called(project, source, course):
            for turn, one in sorted(found, key=lambda pair: pair[1].place):
                if _happens_somewhere(project, path, name, course, turn):
                    yield one


def _is_called(project: Project, source: Source, course: Course) -> bool:
    """By its own file, or by one that imports it. It would take the caller with it if it skipped."""
    name = course.found.names[-1]
    others = (project.parsed(path, Source, needed=False) for path in importers_of(project, source.path))
    is_used = any(node.id == name for each in (source, *others) if each for node in each.nodes(ast.Name))
    decorators = getattr(course.found.function.node, "decorator_list", ())
    return is_used and not any(dotted(source, node).startswith("pytest.mark.") for node in decorators)


def _happens_somewhere(project: Project, path: str, name: str, course: Course, turn: Turn) -> bool:
    """A skip may have taken every machine on which the test would return."""
    topics = {one.topic for one in asked_in(turn.marks)} & OF_THE_GPUS
    if not any(one.topic in topics for stop in course.stops for one in asked_in(stop.marks)):
        return True
    hosts = islice(hosts_that_differ_in(list(topics)), _HOSTS_TRIED)
    courses = (courses_of(project, path, frozenset([name]), host).tests.get(name) for host in hosts)
    return any(one.node is turn.node and one.holds == turn.holds for other in courses if other for one in other.idle)


def _exit_by(project: Project, course: Course, turn: Turn) -> Exit | None:
    node, frame = turn.node, turn.frame
    source = project.parsed(frame.module.path, Source, needed=False) if project.is_harness(frame.module.path) else None
    function = source.function_of(node) if source else None
    if source is None or function is None:
        return None
    block: list[ast.stmt] = getattr(node, "body" if turn.holds else "orelse", [node])
    returns, is_own = bool(block) and _only_leaves(block[-1]), function.name == course.found.names[-1]
    if not (_cuts_short(source, function, turn, is_own) if returns else _is_all_there_is(function, turn, block)):
        return None
    if not is_own and turn.other and turn.other not in course.fruitful:
        return None
    if (isinstance(node, ast.Return) and not is_own) or (gaps := _doubts(source, function, turn, block)) is None:
        return None
    skip_call = "self.skipTest" if _has_test_case(course, function) else "pytest.skip"
    condition = written(project, source.path, node.test) if isinstance(node, ast.If) else ""
    is_mendable = returns and not turn.in_worker and not isinstance(node, ast.Return)
    return Exit(
        test=course.found.names[-1],
        place=Place(source.path, node.lineno, block[-1].lineno) if returns else source.place(node),
        symbol=source.symbol(function),
        condition=condition,
        holds=turn.holds,
        is_import=isinstance(node, ast.ExceptHandler),
        returns=returns,
        in_worker=turn.in_worker,
        skip_call=skip_call,
        fix=_as_skip(source, turn, block, skip_call) if is_mendable else (),
        rests_on=gaps,
    )


def _only_leaves(last: ast.stmt) -> bool:
    return isinstance(last, ast.Return) and (last.value is None or getattr(last.value, "value", 0) in (None, True))


def _cuts_short(source: Source, function: Function, turn: Turn, is_own: bool) -> bool:
    """Whether the other way has something left to do."""
    node = turn.node
    is_last = (source.parent(node) if isinstance(node, ast.ExceptHandler) else node) is function.body[-1]
    return not is_last or (isinstance(node, ast.If) and bool(node.orelse if turn.holds else node.body))


def _is_all_there_is(function: Function, turn: Turn, block: list[ast.stmt]) -> bool:
    """Whether the function's work is all on the other side of its last `if`."""
    is_idle = all(isinstance(statement, ast.Pass) or _texts_in(statement) for statement in block)
    is_plain = all(isinstance(statement, ast.Pass | ast.Expr) for statement in block)
    return turn.node is function.body[-1] and turn.is_first and is_idle and is_plain


def _doubts(source: Source, function: Function, turn: Turn, block: list[ast.stmt]) -> tuple[Gap, ...] | None:
    """What would have to be known to say that the turn is a skip by another name. None if it is not."""
    node, asked = turn.node, {one.topic for one in asked_in(turn.marks - turn.control)}
    if not isinstance(node, ast.If):
        return () if isinstance(node, ast.Return) or asked else None
    parameters = {one.arg for one in source.within(function.args, ast.arg)} - {"self", "cls"}
    words = {last_name(one) for one in source.within(node.test, ast.Name, ast.Attribute)}
    # Under Hypothesis a skip would end all examples, and not just this one.
    is_example = words & parameters and "given" in map(last_name, function.decorator_list)
    if Topic.RANK in asked or is_example or any("rank" in word.lower() for word in words):
        return None
    gaps, is_of_case = gaps_in(turn.marks), any(type(mark) is Axis for mark in turn.marks)
    own = parameters | {
        one.id for one in source.within(function, ast.Name) if is_of_case and isinstance(one.ctx, ast.Store)
    }
    named = source.within(node.test, ast.Name, ast.Attribute)
    if asked or any(
        FEATURE.search(last_name(one)) and dotted(source, one).partition(".")[0] not in own for one in named
    ):
        return ()
    notices = (notice_in(text, source.place(node)) for statement in block for text in _texts_in(statement))
    if "isinstance" not in words and any(notice and notice.topic is Saying.SKIP for notice in notices):
        return ()
    if not gaps and turn.is_open:
        gaps = (Gap(source.place(node), "the condition on which the test returns is not known"),)
    return gaps[:1] if gaps and not (is_of_case or words & parameters) else None


def _texts_in(statement: ast.stmt) -> list[str]:
    constants = (node.value for node in ast.walk(statement) if isinstance(node, ast.Constant))
    return [text for text in constants if isinstance(text, str)]


def _has_test_case(course: Course, function: Function) -> bool:
    classes = course.found.classes
    return (
        bool(classes)
        and classes[-1].is_named("unittest.TestCase")
        and "self" in (one.arg for one in function.args.args)
    )


def _as_skip(source: Source, turn: Turn, block: list[ast.stmt], skip_call: str) -> tuple[Edit, ...]:
    """What the test prints before it returns becomes the reason."""
    node, last = turn.node, block[-1]
    imports = needing_import(source, "pytest", node) if skip_call == "pytest.skip" else ()
    said = block[-2] if len(block) > 1 and block[-2].lineno > node.lineno and _texts_in(block[-2]) else None
    if isinstance(said, ast.Expr) and isinstance(call := said.value, ast.Call) and len(call.args + call.keywords) == 1:
        renamed = replaced(source, call.func, skip_call)
        rest = "".join(f"{line}\n" for line in source.lines[renamed.end_line : last.lineno - 1])
        return Edit(source.path, renamed.line, last.lineno, renamed.text + rest), *imports
    reason = "a module is not installed"
    if isinstance(node, ast.If):
        is_negated = isinstance(node.test, ast.UnaryOp) and isinstance(node.test.op, ast.Not)
        needed = getattr(node.test, "operand", node.test) if is_negated else node.test
        reason = f"{'needs' if is_negated == turn.holds else 'not run when'} {ast.unparse(needed)}"
    return replaced(source, last, f"{skip_call}({json.dumps(reason)})"), *imports
