"""What skips a test, and under which condition."""

import ast

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import Marks
from rules.core.place import Place
from rules.core.values import HOLE
from rules.facts.courses import courses_of
from rules.model.python import texts
from rules.model.python.hosts import Asked, Misnamed, Topic, asked_in
from rules.model.python.values import all_leaves
from rules.model.runners.pytest.courses import Courses
from rules.model.runners.pytest.turning import Stop, Turn
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import argument, last_name


class Skip(Struct, frozen=True):
    place: Place
    """The mark or statement that applies it to the test."""
    condition: str
    """As it is written. Empty for a plain skip."""
    reason: str
    marks: Marks
    """What it depends on."""
    nodes: tuple[tuple[str, ast.AST], ...] = ()
    """Those of the condition, each with its file."""
    takes_condition_as_reason: str = ""
    is_of_unittest: bool = False
    is_literal: bool = False
    is_mark: bool = False


def skips_of(project: Project, path: str, test: str, only: frozenset[str] | None = None) -> list[Skip]:
    """Those that may end a test, such as `TestA::test_b`, before it has checked anything."""
    courses = courses_of(project, path, only)
    stops = courses.tests[test].stops if test in courses.tests else courses.stops
    return distinct([skip_at(project, courses, stop, path, test) for stop in stops])


def distinct(skips: list[Skip]) -> list[Skip]:
    """One for each that is written, with what any case makes it depend on."""
    found: dict[tuple[Place, str], Skip] = {}
    for skip in skips:
        first = found.setdefault((skip.place, skip.condition), skip)
        if first is not skip:
            found[skip.place, skip.condition] = replace(first, marks=first.marks | skip.marks)
    return list(found.values())


def skip_at(project: Project, courses: Courses, stop: Stop, path: str, test: str) -> Skip:
    reason = texts.piece(stop.reason).replace(HOLE, "…")
    if site := stop.site:
        own = [Place(path, node.lineno, node.end_lineno or node.lineno) for node in _decorators_of(project, path, test)]
        uses = (place for place in courses.applied.get(site, ()) if any(map(place.overlaps, own)))
        place, call = next(uses, site.place), site.node if isinstance(site.node, ast.Call) else None
        given = argument(call, 0, "condition") if call else None
        text = written(project, site.place.path, given) if given else ""
        if site.given is None or site.decorator == "skip":
            is_truth = all(type(leaf.data) is bool for leaf in all_leaves(stop.reason))
            is_slip = is_truth or isinstance(given, ast.Compare)
            slip = text if is_slip else ""
            when = " and ".join(_condition(project, turn) for turn in stop.turns)
            place = _asking_decorator(project, path, test, site.symbol, place) or place if when else place
            return Skip(place, when, "" if is_slip else reason, stop.marks, (), slip, site.given is not None)
        text = f"not ({text})" if site.decorator == "skipUnless" else text
        nodes = ((site.place.path, given),) if given else ()
        return Skip(place, text, reason, stop.marks, nodes, is_literal=isinstance(given, ast.Constant), is_mark=True)
    name = test.rpartition("::")[2]
    frames = [(frame, at) for frame, at in stop.frames if frame.function and frame.function.name == name] or stop.frames
    place = frames[0][1] if frames else Place.at(path, 1)
    imports = [one for one in asked_in(stop.marks) if one.topic is Topic.PACKAGE]
    parts = [_condition(project, turn) for turn in stop.turns]
    if stop.turns and stop.turns[-1].frame is frames[0][0] is stop.frames[-1][0]:
        turn = stop.turns[-1]
        is_import = isinstance(turn.node, ast.ExceptHandler) and imports
        place = imports[0].place if is_import else Place.at(turn.frame.module.path, turn.node.lineno)
    here = (mark for mark in stop.marks if isinstance(mark, Asked | Misnamed))
    parts += [f"import {one.name} fails" for one in here if stop.frames and one.place == stop.frames[-1][1]][:1]
    tests = tuple((turn.frame.module.path, turn.node.test) for turn in stop.turns if isinstance(turn.node, ast.If))
    if place.path != path or not ((stop.frames and frames is not stop.frames) or frames[0][0].function is None):
        place = _asking_decorator(project, path, test, frames[0][0].symbol, place) or place
    is_literal = all(isinstance(node, ast.Constant) for _, node in tests)
    return Skip(place, " and ".join(parts), reason, stop.marks, tests, is_literal=is_literal)


def _asking_decorator(project: Project, path: str, test: str, symbol: str, skip: Place) -> Place | None:
    """For a skip in a wrapper or a hook: the test's decorator that the function around it is, or looks for."""
    holder = project.derived(definitions_in, skip.path).get(symbol.partition(".")[0])
    words = (
        {getattr(node, "value", None) for node in ast.walk(holder) if isinstance(node, ast.Constant)} if holder else ()
    )
    named = (
        node for node in _decorators_of(project, path, test) if last_name(node) in (*words, symbol.partition(".")[0])
    )
    return next((Place.at(path, node.lineno) for node in named), None)


def _condition(project: Project, turn: Turn) -> str:
    if isinstance(turn.node, ast.If):
        text = written(project, turn.frame.module.path, turn.node.test)
        return text if turn.holds else f"not ({text})"
    asked = asked_in(turn.marks)
    return f"import {asked[0].name} fails" if asked else "an error is caught"


def written(project: Project, path: str, node: ast.expr) -> str:
    source = project.parsed(path, Source, needed=False)
    return " ".join((source.segment(node) if source else ast.unparse(node)).split())


def _decorators_of(project: Project, path: str, test: str) -> list[ast.expr]:
    """Those of the test, then those of its classes."""
    symbol, named = test.replace("::", "."), project.derived(definitions_in, path)
    holders = [named.get(symbol.rsplit(".", depth)[0]) for depth in range(symbol.count(".") + 1)]
    return [node for holder in holders if holder for node in holder.decorator_list]


def written_tests(project: Project, path: str) -> dict[str, Place]:
    """The functions that are written as tests, by their names within the file, with their lines."""
    source = project.parsed(path, Source, needed=False)
    if source is None:
        return {}
    tests = (node for node in source.functions if node.name.startswith("test") and not source.function_of(node))
    return {source.symbol(node).replace(".", "::"): source.extent(node) for node in tests}


def symbol_at(project: Project, place: Place) -> str:
    source, line = project.parsed(place.path, Source, needed=False), Place.at(place.path, place.line)
    named = project.derived(definitions_in, place.path).items()
    return max((name for name, node in named if source and source.extent(node).overlaps(line)), key=len, default="")


def definitions_in(project: Project, path: str) -> dict[str, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
    source = project.parsed(path, Source, needed=False)
    nodes = (*source.functions, *source.nodes(ast.ClassDef)) if source else ()
    return {source.symbol(node): node for node in nodes if source}
