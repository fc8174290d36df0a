"""What skips a test, and under which condition."""

import ast

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import Marks
from rules.core.place import Place
from rules.core.values import HOLE
from rules.facts.courses import courses_of
from rules.model.python import texts
from rules.model.python.hosts import Asked, Misnamed, asked_in
from rules.model.python.values import all_leaves
from rules.model.runners.pytest.courses import Courses
from rules.model.runners.pytest.natives import Site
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
    is_shared: bool = False
    """It is a mark or stands at a file's top level, so it is the same for each test that has it."""

    @property
    def is_literal(self) -> bool:
        return all(isinstance(node, ast.Constant) for _, node in self.nodes)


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
    when = " and ".join(_condition(project, turn) for turn in stop.turns)
    skip = Skip(Place.at(path, 1), when, texts.piece(stop.reason).replace(HOLE, "…"), stop.marks)
    decorators = {
        Place(path, one.lineno, one.end_lineno or one.lineno): one for one in _decorators_of(project, path, test)
    }
    if site := stop.site:
        applied = next((place for place in decorators if place in courses.applied.get(site, ())), None)
        place = applied or (when and _asking(project, decorators, site.place.path, site.symbol)) or site.place
        return _of_mark(project, stop, site, replace(skip, place=place))
    if not stop.frames:
        return skip
    own = [(frame, at) for frame, at in stop.frames if frame.function and frame.function.name == test.split("::")[-1]]
    (frame, place), (innermost, here) = (own or stop.frames)[0], stop.frames[-1]
    imports = sorted((one for one in stop.marks if isinstance(one, Asked | Misnamed)), key=lambda one: one.place)
    if stop.turns and stop.turns[-1].frame is frame is innermost:
        node = stop.turns[-1].node
        place = (
            imports[0].place if isinstance(node, ast.ExceptHandler) and imports else Place.at(place.path, node.lineno)
        )
    if frame.function and not own:
        place = _asking(project, decorators, place.path, frame.symbol) or place
    failed = [f"import {one.name} fails" for one in imports if one.place == here][:1]
    nodes = tuple((turn.frame.module.path, turn.node.test) for turn in stop.turns if isinstance(turn.node, ast.If))
    condition = " and ".join(filter(None, (when, *failed)))
    return replace(skip, place=place, condition=condition, nodes=nodes, is_shared=frame.function is None)


def _of_mark(project: Project, stop: Stop, site: Site, skip: Skip) -> Skip:
    given = argument(site.node, 0, "condition") if isinstance(site.node, ast.Call) else None
    if given is None:
        return skip
    text = written(project, site.place.path, given)
    if site.given and site.decorator != "skip":
        condition = f"not ({text})" if site.decorator == "skipUnless" else text
        return replace(skip, condition=condition, nodes=((site.place.path, given),), is_shared=True)
    if isinstance(given, ast.Compare) or all(type(leaf.data) is bool for leaf in all_leaves(stop.reason)):
        return replace(skip, reason="", takes_condition_as_reason=text, is_of_unittest=site.given is not None)
    return skip


def _asking(project: Project, decorators: dict[Place, ast.expr], path: str, symbol: str) -> Place | None:
    """For a skip in a wrapper or a hook: the test's decorator that the function around it is, or looks for."""
    holder = project.derived(_definitions_in, path).get(outermost := symbol.partition(".")[0])
    words = {
        outermost,
        *(node.value for node in (ast.walk(holder) if holder else ()) if isinstance(node, ast.Constant)),
    }
    return next((place for place, node in decorators.items() if last_name(node) in words), None)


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
    symbol, named = test.replace("::", "."), project.derived(_definitions_in, path)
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
    named = project.derived(_definitions_in, place.path).items()
    return max((name for name, node in named if source and source.extent(node).overlaps(line)), key=len, default="")


def _definitions_in(project: Project, path: str) -> dict[str, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
    source = project.parsed(path, Source, needed=False)
    nodes = (*source.functions, *source.nodes(ast.ClassDef)) if source else ()
    return {source.symbol(node): node for node in nodes if source}
