"""Hand-kept counts in Python that a timeout is worked out from."""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.prose import code, counted
from rules.core.regex import regex
from rules.core.values import merged
from rules.legacy.budgets.figures.remarks import python_remarks
from rules.legacy.budgets.figures.tallies import (
    CASE_NOUNS,
    Count,
    Fallback,
    Tally,
    case_tallies,
    counted_nouns,
    is_collection_of,
    judge,
    singular,
    stated_counts,
)
from rules.legacy.budgets.figures.timed_lines import python_times
from rules.legacy.python.data import is_whole
from rules.legacy.python.launch_inputs import Inputs
from rules.legacy.python.module import Definition, Module, last_name, load
from rules.legacy.python.scopes import How
from rules.legacy.python.values import evaluate
from rules.legacy.suites.collect import tests_in
from rules.model.world.context import Context
from rules.repo.project import Project

_FUEL = 2000
_MAX_STEPS = 2
_MAX_NAMES = 6
_MAY_COUNT = regex(r"timeout|seconds|deadline|budget|_cap\b|_s\b|_secs?\b", re.IGNORECASE)


def stale_python_counts(project: Project, path: str, fallback: Fallback) -> Iterator[Defect | Undecided]:
    if not _MAY_COUNT.search(project.text(path) or "") or not (module := load(project, path)):
        return
    for _, node, _ in python_times(module, module.source.tree):
        for name, found, literal in _counts_in(module, node):
            count = Count(name, literal, found.place, found.module.source.symbol(found.node), module.source.place(node))
            nouns = counted_nouns(name)
            remarks = python_remarks(found.module, found.place.line, found.place.line)
            named = files_named_in(project, " ".join(each.text for each in remarks))
            tallies = collections(module, nouns, node) or collections(found.module, nouns, found.node)
            tallies = tallies or _cases(module, nouns, node, named or _served_by(module))
            yield from judge(project, count, tallies or fallback(count))
    yield from _in_prose(module)


def _in_prose(module: Module) -> Iterator[Defect | Undecided]:
    source, project = module.source, module.project
    for count in stated_counts(project, module.path) if source.tree.body else ():
        below = next((n for n in range(count.place.line, len(source.lines) + 1) if n not in source.comments), 0)
        lines = Place(module.path, count.place.line, max(below, count.place.line))
        is_trailing = count.use is not None and count.use.line <= count.place.line
        holders = [
            each for each in source.functions if source.extent(each).overlaps(count.place if is_trailing else lines)
        ]
        at = (holders[-1] if holders else source.tree).body[0]
        nouns = [singular(count.name.lower())]
        tallies = collections(module, nouns, at)
        if not tallies and (count.use or nouns[-1] in ("case", "launch")):
            tallies = _cases(module, nouns, at, files_named_in(project, source.lines[count.place.line - 1]))
        yield from judge(project, replace(count, symbol=source.symbol(at) if holders else ""), tallies)


def _served_by(module: Module) -> list[str]:
    """For a runner or a helper, the test files that it names or that import it."""
    project = module.project
    if tests_in(project, module.path):
        return []
    stem = posixpath.basename(module.path).removesuffix(".py")
    importers = project.search([f"import {stem}", f"{stem} import"], "*test*.py")
    named = files_named_in(project, project.text(module.path) or "")
    return [path for path in named or importers if path != module.path]


def files_named_in(project: Project, text: str) -> list[str]:
    found = (project.locate(word, None) for word in re.findall(r"[\w./-]*test[\w./-]*\.py\b", text))
    return list(dict.fromkeys(filter(None, found)))


def _counts_in(module: Module, node: ast.expr) -> Iterator[tuple[str, Definition, int]]:
    """The constants with a count's name that multiply or divide in this expression."""
    parts = _ingredients(module, node, _MAX_STEPS)
    for product in (each for part in parts for each in module.source.within(part, ast.BinOp)):
        if not isinstance(product.op, ast.Mult | ast.Div | ast.FloorDiv):
            continue
        for use in module.source.within(product, ast.Name, ast.Attribute):
            found = module.resolve(use) if counted_nouns(last_name(use)) else None
            if found and len(found.bindings) == 1 and found.bindings[0].how is How.ASSIGNED:
                literal = _literal(found.bindings[0].value)
                if literal and not _drives_the_work(found.module, last_name(use)):
                    yield last_name(use), found, literal


def _ingredients(module: Module, node: ast.expr, steps: int) -> Iterator[ast.expr]:
    """The expression, and what the variables and functions of this file that it names are made of."""
    yield node
    for name in module.source.within(node, ast.Name)[:_MAX_NAMES] if steps else ():
        found = module.resolve(name)
        if found is None or found.module is not module:
            continue
        made = module.source.within(found.function, ast.Return) if found.function else found.bindings
        if len(made) == 1 and made[0].value:
            yield from _ingredients(module, made[0].value, steps - 1)


def _literal(node: ast.expr | None) -> int | None:
    if isinstance(node, ast.Call) and last_name(node) == "int" and len(node.args) == 1:
        return _literal(node.args[0])
    if isinstance(node, ast.Call) and re.search("env|^get$|setting", last_name(node)) and len(node.args) == 2:
        default = str(getattr(node.args[1], "value", ""))
        return int(default) if default.isdecimal() and len(default) < 7 else None
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        left, right = _literal(node.left), _literal(node.right)
        return left and right and (left + right if isinstance(node.op, ast.Add) else left * right)
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def _drives_the_work(module: Module, name: str) -> bool:
    """A number that makes the cases, or that is checked against them, cannot disagree with them."""
    uses = (use for use in module.source.nodes(ast.Name, ast.Attribute) if last_name(use) == name)
    for parent in map(module.source.parent, uses):
        if isinstance(parent, ast.Slice | ast.Compare) or (
            isinstance(parent, ast.Call) and last_name(parent) == "range"
        ):
            return True
    return False


def collections(module: Module, nouns: Sequence[str], at: ast.AST) -> list[Tally]:
    """The lists in scope that are named after what is counted."""
    scopes = dict.fromkeys((module.scopes.scope_of(at), module.source.enclosing(at, ast.ClassDef), module.source.tree))
    tallies = []
    for scope in filter(None, scopes):
        for name, bindings in module.scopes.bindings(scope).items():
            if not is_collection_of(name, nouns):
                continue
            uses = (use for use in module.source.within(scope, ast.Name) if use.id == name)
            is_imported = isinstance(bindings[0].node, ast.alias | ast.ImportFrom)
            node = next(uses, None) if is_imported else bindings[0].value
            if node is None or isinstance(node, ast.Constant) or _literal(node):
                continue
            value = evaluate(module, node, Inputs(Context(module.project), _FUEL).frame) if len(bindings) == 1 else None
            if value is None or not is_whole(value.data):
                tallies.append(Tally(None, "", ()))
            elif isinstance(value.data, list | tuple | dict):
                size = counted(len(value.data), "entry", "entries")
                found = module.resolve(node) if is_imported else None
                place = found.module.source.place(found.node) if found else module.source.place(node)
                tallies.append(Tally(len(value.data), f"{code(name)} has {size}", merged(value.origins[:1], [place])))
    return tallies


def _cases(module: Module, nouns: Sequence[str], at: ast.AST, named: list[str]) -> list[Tally]:
    project, function = module.project, module.source.function_of(at)
    tests = tests_in(project, module.path)
    test = next((each for each in tests if each.function is function), None)
    if nouns[-1] in CASE_NOUNS:
        return case_tallies(project, named[0] if len(named) == 1 else module.path, nouns, test)
    axes = [
        axis for each in ([test] if test else tests) for axis in each.axes if is_collection_of(axis.names[0], nouns)
    ]
    return [
        Tally(
            (axis.rows and len(axis.rows)) or None,
            f"{code(axis.names[0])} has {len(axis.rows or ())} values",
            (axis.place,),
        )
        for axis in axes
    ]
