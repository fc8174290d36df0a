"""The ways in which a check cannot fail, and what the facts about them share."""

import ast
from collections.abc import Iterable
from enum import Enum, auto

from msgspec import Struct

from rules.core import roles
from rules.core.finding import Edit
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import regex
from rules.model.python.operations import Operation
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function, Source
from rules.syntax.python.spelling import last_name, replaced

_EXPECTS = regex(r"(?i)raises|warns|expect")


class Flaw(Enum):
    DROPPED = auto()
    NEVER_RAISED = auto()
    UNASSERTED = auto()
    OVERWRITTEN = auto()
    RETURNED = auto()
    PRINTED = auto()
    HELPER_RETURNS = auto()
    HELPER_PRINTS = auto()
    SWALLOWED = auto()
    IN_THREAD = auto()
    BLIND_TO_NAN = auto()
    ALWAYS_TRUE = auto()
    COMMA_FOR_EQUALS = auto()
    TRUE_FOR_EQUAL = auto()
    ITSELF = auto()
    ALIAS = auto()
    COMMENTED_OUT = auto()
    SWITCHED_OFF = auto()
    UNCALLED_METHOD = auto()
    IDLE_CONTEXT = auto()
    IDLE_APPROX = auto()
    NOT_JOINED = auto()
    MADE_UP_METHOD = auto()
    AFTER_THE_ERROR = auto()
    RETURNED_FALSE = auto()
    UNCALLED_BODY = auto()


OF_HELPERS = (Flaw.HELPER_RETURNS, Flaw.HELPER_PRINTS)


class Vacuity(Struct, frozen=True, kw_only=True):
    flaw: Flaw
    place: Place
    symbol: str
    quotes: tuple[str, ...] = ()
    """The code or the names that tell what it is about."""
    kind: str = ""
    """For what is always true: the kind of expression."""
    other: Place | None = None
    """The check that is lost, or the helper."""
    blame: tuple[Place, ...] = ()
    fix: tuple[Edit, ...] = ()
    has_other_checks: bool = False


class Doubt(Struct, frozen=True):
    """Whether a function's checks can fail is not known."""

    place: Place
    symbol: str
    gap: Gap


def vacuity(flaw: Flaw, source: Source, node: ast.AST, *quoted: ast.expr | str, **more: object) -> Vacuity:
    quotes = tuple(one if isinstance(one, str) else source.segment(one) for one in quoted)
    return Vacuity(flaw=flaw, place=source.place(node), symbol=source.symbol(node), quotes=quotes, **more)  # type: ignore[arg-type]


def unless_unknown(found: Vacuity, gap: Gap | None) -> Vacuity | Doubt:
    return Doubt(found.place, found.symbol, gap) if gap else found


def frames_of(project: Project, operation: Operation) -> list[tuple[Source, ast.AST]]:
    """The syntax that leads to an operation, outermost first. Empty where some of it stands inside another file."""
    sources = [project.parsed(place.path, Source, needed=False) for place, _ in operation.calls]
    frames = [(one, node) for one, node in zip(sources, operation.nodes, strict=True) if one and one.parent(node)]
    return frames if len(frames) == len(sources) else []


def must_judge(source: Source) -> bool:
    """A benchmark may print how far off its results are and go on; a test may not."""
    is_named_as_test = source.path.rpartition("/")[2].startswith("test_")
    if roles.is_benchmark(source.path):
        return is_named_as_test and "argparse" not in source.text
    return is_named_as_test or not roles.is_ci(source.path)


def is_test(source: Source, function: ast.AST | None) -> bool:
    if not isinstance(function, FUNCTIONS) or not function.name.startswith("test"):
        return False
    return source.function_of(function) is None and "fixture" not in map(last_name, function.decorator_list)


def is_named(source: Source, function: Function) -> bool:
    """Whether any code of its file refers to it."""
    names: list[ast.expr] = source.within(source.function_of(function) or source.tree, ast.Name, ast.Attribute)
    return function.name in map(last_name, names)


def expects_an_error(frames: Iterable[tuple[Source, ast.AST]]) -> bool:
    """Within `pytest.raises` and its kin, code is there to raise."""
    blocks = (outer for source, node in frames for outer in source.ancestors(node) if isinstance(outer, ast.With))
    return any(_EXPECTS.search(last_name(item.context_expr)) for block in blocks for item in block.items)


def asserted(source: Source, statement: ast.Expr | ast.Return, ending: str = "") -> tuple[Edit, ...]:
    parts = statement.value.elts if isinstance(statement.value, ast.Tuple) else [statement.value]
    first, *message = (on_its_own(source, part) for part in parts if part)
    return (replaced(source, statement, f"assert {', '.join([first + ending, *message])}"),)


def on_its_own(source: Source, node: ast.expr) -> str:
    """Its text, in brackets if it needs them outside its own."""
    text = source.segment(node)
    return f"({text})" if "\n" in text and not isinstance(node, ast.Call) else text
