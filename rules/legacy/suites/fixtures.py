"""The fixtures that a test uses."""

import ast
from collections.abc import Iterator

from rules.core.regex import regex
from rules.legacy.python.module import Definition, argument
from rules.legacy.python.scopes import parameters, statements_in
from rules.legacy.python.values import evaluate
from rules.legacy.suites.model import Mark, Test
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function

_SCOPES = ("session", "package", "module", "class", "function")
_HOLDS_FIXTURES = regex(r"^\.|test|fixture|util|common|helper|plugin")


def fixture_option(fixture: Definition, name: str) -> ast.expr | None:
    """An argument of the fixture's decorator."""
    decorator = fixture.function and fixture.module.fixture_decorator(fixture.function)
    return argument(decorator, None, name) if isinstance(decorator, ast.Call) else None


def _literal_option(fixture: Definition, name: str) -> object:
    given = fixture_option(fixture, name)
    return given.value if isinstance(given, ast.Constant) else None


def requested(function: Function) -> list[str]:
    """The arguments that pytest fills in."""
    rest = (function.args.vararg, function.args.kwarg)
    names = [each.arg for each, default in parameters(function.args) if default is None and each not in rest]
    return [name for name in names if name not in ("self", "cls")]


def visible_scopes(test: Test) -> list[Definition]:
    """Where its fixtures and hooks are looked up, nearest first."""
    return test.module.project.derived(_with_conftests, test.scopes)


def _with_conftests(project: Project, scopes: tuple[Definition, ...]) -> list[Definition]:
    return [*scopes, *(Definition(conftest, conftest.source.tree) for conftest in scopes[-1].module.conftests())]


def parametrized_names(test: Test) -> set[str]:
    """The names that its own marks give values to, and which therefore hide fixtures."""
    marks = (mark for mark in test.marks if mark.name == "parametrize")
    return {name for mark in marks if mark.call and not argument(mark.call, 2, "indirect") for name in names_of(mark)}


def names_of(mark: Mark) -> tuple[str, ...]:
    """The names of a `parametrize` mark; none where they are unknown."""
    given = argument(mark.call, 0, "argnames") if mark.call else None
    if isinstance(given, ast.Constant):
        return split_names(given.value) or ()
    value = evaluate(mark.module, given, mark.frame) if given else None
    return split_names(value.data if value else None) or ()


def split_names(data: object) -> tuple[str, ...] | None:
    if isinstance(data, str):
        return tuple(name.strip() for name in data.split(",") if name.strip())
    return tuple(data) if isinstance(data, list | tuple) and all(isinstance(name, str) for name in data) else None


def find_fixtures(test: Test) -> dict[str, Definition]:
    """In the order in which pytest parametrizes them."""
    project = test.module.project
    automatic = project.derived(_automatic, test.scopes)
    pending = [*automatic, *_used_by_mark(test), *(() if test.is_unittest else requested(test.function))][::-1]
    seen = parametrized_names(test)
    found: dict[str, Definition] = {}
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        if (fixture := project.derived(_fixture_named, name, test.scopes)) and fixture.function:
            found[name] = fixture
            pending += requested(fixture.function)[::-1]
    return dict(sorted(found.items(), key=lambda entry: _scope_rank(entry[1])))


def _automatic(project: Project, scopes: tuple[Definition, ...]) -> list[str]:
    tables = [project.derived(_defined_in, scope) for scope in project.derived(_with_conftests, scopes)]
    return [name for table in tables[::-1] for name in sorted(table) if _literal_option(table[name], "autouse")]


def _fixture_named(project: Project, name: str, scopes: tuple[Definition, ...]) -> Definition | None:
    visible = project.derived(_with_conftests, scopes)
    chances = (project.derived(_defined_in, scope).get(name) or _imported(scope, name) for scope in visible)
    return next(filter(None, chances), None)


def _scope_rank(fixture: Definition) -> int:
    scope = _literal_option(fixture, "scope")
    return _SCOPES.index(scope if scope in _SCOPES else "function")


def _used_by_mark(test: Test) -> Iterator[str]:
    for mark in test.marks:
        if mark.name == "usefixtures" and mark.call:
            yield from (str(given.value) for given in mark.call.args if isinstance(given, ast.Constant))


def _defined_in(project: Project, scope: Definition) -> dict[str, Definition]:
    module, table = scope.module, {}
    if "fixture" in module.source.text:
        for statement in statements_in(getattr(scope.node, "body", [])):
            if isinstance(statement, FUNCTIONS) and module.fixture_decorator(statement):
                fixture = Definition(module, statement)
                table[str(_literal_option(fixture, "name") or statement.name)] = fixture
    return table


def _imported(scope: Definition, name: str) -> Definition | None:
    if not isinstance(scope.node, ast.Module):
        return None
    bound = scope.module.scopes.bindings(scope.node)
    if name not in bound and not any(_HOLDS_FIXTURES.search(star.imported) for star in bound.get("*", ())):
        return None  # spares reading the code under test
    found = scope.module.member(scope.node, name)
    return found if found and found.function and found.module.fixture_decorator(found.function) else None
