"""Functions that repeat one of a harness module, whatever they call their variables."""

import ast
import posixpath
from collections.abc import Iterator

from msgspec import Struct

from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.parts import parts_of
from rules.model.python.finder import is_library, is_own, is_standard
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function, Source
from rules.syntax.python.spelling import last_name

_MIN_STATEMENTS = 3
_MIN_NODES = 28
_TAKES_A_MESSAGE = regex(r"print|skip|fail|info|debug|warn(ing)?|\w+Error|Exception")
_HARNESS_WORDS = ("util", "helper", "harness", "common", "conftest", "support", "fixture", "testing", "shared")
_FRAMEWORK = regex(r"(?m)^(?:import|from) +(torch|jax|tensorflow|paddle|mlx)\b")
_FAKES_MODULES = regex(r"sys\.modules(\[[^]]*\] *=[^=]|\.(setdefault|update)\()")
_STARTS_ITSELF = regex(r"(?m)^if +__name__ *==")
_TOOL_NAME = regex(r"(^|_)(\w*lib|runner|launch(er)?|tools?|base|refs?|references?|probes?|gpus?|devices?|checks)\.py")


Outline = tuple[type, ...]


class Twin(Struct, frozen=True, kw_only=True):
    name: str
    place: Place
    extent: Place
    original: str
    original_place: Place
    is_of_a_script: bool
    """The original's file is a program of its own, which may be meant to stand alone."""
    calls: frozenset[str]
    gaps: tuple[Gap, ...]
    """The values from outside the repository by which the two may differ."""


class _Global(Struct, frozen=True):
    stands_for: str
    outline: Outline | None = None
    """Of the file's own function of this name."""
    gap: Gap | None = None


def twins_in(project: Project, path: str) -> Iterator[Twin]:
    source = project.parsed(path, Source) if "def " in (project.text(path) or "") else None
    for function in _helpers(source, with_methods=True) if source else ():
        assert source
        for other, original in _lookalikes(project, source, function):
            ours, theirs = _meaning(project, source, function), _meaning(project, other, original)
            unlike = [own for own, their in zip(ours, theirs, strict=False) if not _are_alike(own, their)]
            gaps = [own.gap for own in unlike if type(own) is _Global and own.gap]
            if len(ours) == len(theirs) >= _MIN_NODES and len(gaps) == len(unlike):
                yield Twin(
                    name=function.name,
                    place=source.place(function),
                    extent=source.extent(function),
                    original=original.name,
                    original_place=other.place(original),
                    is_of_a_script=bool(_STARTS_ITSELF.search(other.text)),
                    calls=frozenset(map(last_name, source.within(function, ast.Call))),
                    gaps=tuple(dict.fromkeys(gaps)),
                )
                break


def function_names(project: Project, path: str) -> set[str]:
    source = project.parsed(path, Source, needed=False)
    return {function.name for function in source.functions} if source else set()


def _helpers(source: Source, *, with_methods: bool = False) -> list[Function]:
    top = source.tree.body
    methods = [each for owner in top if with_methods and isinstance(owner, ast.ClassDef) for each in owner.body]
    functions = (each for each in (*top, *methods) if isinstance(each, FUNCTIONS))
    helpers = (each for each in functions if not each.name.startswith(("test", "pytest_", "main")))
    return [helper for helper in helpers if len(_outline(helper)) >= _MIN_STATEMENTS]


def _body(function: Function) -> list[ast.stmt]:
    body = function.body[ast.get_docstring(function, clean=False) is not None :]
    return [statement for statement in body if not isinstance(statement, ast.Import | ast.ImportFrom)]


def _outline(function: Function) -> Outline:
    """The kinds of its statements: a cheap key, equal for copies."""
    pending: list[ast.AST] = [*_body(function)]
    for node in pending:
        pending += (inner for name in ("body", "handlers", "orelse", "finalbody") for inner in getattr(node, name, ()))
    return tuple(map(type, pending))


def _lookalikes(project: Project, source: Source, function: Function) -> Iterator[tuple[Source, Function]]:
    own = source.path
    for path in project.derived(_harness_modules, posixpath.dirname(own)):
        is_forked = posixpath.basename(path) == posixpath.basename(own)  # a whole file is copied with intent
        # Of two harness modules, only the later is the copy.
        if not is_forked and (not _is_shared(own) or (len(path), path) < (len(own), own)):
            for other, original in project.derived(_by_outline, path).get(_outline(function), ()):
                if _can_import(source, other, original):
                    yield other, original


def _can_import(user: Source, harness: Source, function: Function) -> bool:
    """A test of one framework often runs where another is not installed, and fakes would change its other imports."""
    theirs, ours = (set(_FRAMEWORK.findall(each.text)) for each in (harness, user))
    if ours and theirs - ours:
        return False
    if harness.path.endswith("conftest.py"):
        return any("fixture" in last_name(mark) for mark in function.decorator_list)
    return not _FAKES_MODULES.search(harness.text)


def _is_shared(path: str) -> bool:
    folder, name = posixpath.split(path.lower())
    named = any(word in name for word in _HARNESS_WORDS) or bool(_TOOL_NAME.search(name))
    named |= any(word in posixpath.basename(folder) for word in _HARNESS_WORDS[:4])
    return named and (not name.startswith("test_") or name.startswith(("test_util", "test_helper", "test_common")))


def _shared_modules(project: Project) -> list[str]:
    return [path for path in project.paths if path.endswith(".py") and _is_shared(path) and project.is_harness(path)]


def _harness_modules(project: Project, folder: str) -> list[str]:
    """The shared modules that a file here can import: beside it, above it, or in a package of helpers there."""

    def home(path: str) -> str:
        above, name = posixpath.split(posixpath.dirname(path))
        return above if any(word in name.lower() for word in _HARNESS_WORDS[:4]) else posixpath.dirname(path)

    return [path for path in project.derived(_shared_modules) if f"{folder}/".startswith(f"{home(path)}/")]


def _by_outline(project: Project, path: str) -> dict[Outline, list[tuple[Source, Function]]]:
    index: dict[Outline, list[tuple[Source, Function]]] = {}
    tests_a_module = "/test_" in f"/{path}" and "def test_" in (project.text(path, needed=False) or "")
    if not tests_a_module and (source := project.parsed(path, Source, needed=False)):
        for function in _helpers(source):
            index.setdefault(_outline(function), []).append((source, function))
    return index


def _meaning(project: Project, source: Source, function: Function) -> list[object]:
    """The body with its locals numbered and its other names resolved."""
    stored = (name.id for name in source.within(function, ast.Name) if isinstance(name.ctx, ast.Store))
    own = dict.fromkeys((*(each.arg for each in source.within(function, ast.arg)), *stored))
    local = {name: number for number, name in enumerate(name for name in own if name not in ("self", "cls"))}
    defaults = [*function.args.defaults, *filter(None, function.args.kw_defaults)]
    marks = [mark for mark in function.decorator_list if last_name(mark) not in ("staticmethod", "classmethod")]
    parts: list[object] = []
    for node in _without_messages([*marks, *defaults, *_body(function)]):
        if isinstance(node, ast.Name):
            parts.append(local[node.id] if node.id in local else _global(project, source, node.id))
        else:
            parts.append((type(node), *(repr(getattr(node, name, "")) for name in ("attr", "arg"))))
            parts += [repr(node.value)] if isinstance(node, ast.Constant) else []
    return parts


def _without_messages(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """A copy often words its failures anew."""
    for node in nodes:
        yield node
        if isinstance(node, ast.Assert):
            nodes.append(node.test)
        elif isinstance(node, ast.Call) and _TAKES_A_MESSAGE.fullmatch(last_name(node)):
            nodes.append(node.func)
        else:
            nodes += ast.iter_child_nodes(node)


def _global(project: Project, source: Source, name: str) -> _Global:
    node = next((part.node for part in parts_of(project, source.path) if name in part.binds), None)
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        return _Global(ast.unparse(node.value))
    meant = source.aliases.get(name, name)
    is_imported = isinstance(node, ast.ImportFrom) and not node.level
    is_foreign = is_imported and not (is_standard(meant) or is_library(meant) or is_own(project, meant, source.path))
    gap = Gap(source.place(node), f"{code(name)} comes from outside the repository") if node and is_foreign else None
    return _Global(meant.rpartition(".")[2].lstrip("_"), _outline(node) if isinstance(node, FUNCTIONS) else None, gap)


def _are_alike(own: object, their: object) -> bool:
    """Equal text does different things where each file has its own, different function of a name that it calls."""
    if type(own) is not _Global or type(their) is not _Global:
        return own == their
    return own.stands_for == their.stands_for and (own.outline == their.outline or None in (own.outline, their.outline))
