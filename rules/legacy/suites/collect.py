"""The tests of a Python file, as pytest collects them."""

import ast
import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from rules.legacy.python.module import Definition, Module, dotted, last_name, load
from rules.legacy.python.scopes import How
from rules.legacy.suites.axes import find_axes
from rules.legacy.suites.fixtures import find_fixtures
from rules.legacy.suites.marks import Marks
from rules.legacy.suites.model import Test
from rules.model.runners.pytest.configuration import Configuration, find_configuration
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS

_MAX_NESTING = 4
_MAX_BASES = 32
_PLAIN_BASES = ("object", "abc.ABC", "unittest.TestCase", "unittest.IsolatedAsyncioTestCase")


class Naming(Struct, frozen=True):
    """pytest's `python_classes` and `python_functions`."""

    classes: tuple[str, ...] = ("Test",)
    functions: tuple[str, ...] = ("test",)

    @classmethod
    def of(cls, configuration: Configuration) -> "Naming":
        return cls(configuration.words("python_classes"), configuration.words("python_functions"))

    def is_class(self, name: str) -> bool:
        return _fits(name, self.classes)

    def is_function(self, name: str) -> bool:
        return _fits(name, self.functions)

    def accepts(self, test: Test) -> bool:
        is_named = test.name in test.flagged or self.is_function(test.name)
        return test.is_unittest or (
            is_named and all(each in test.flagged or self.is_class(each) for each in test.classes)
        )


def _fits(name: str, patterns: tuple[str, ...]) -> bool:
    return any(name.startswith(pattern) or fnmatchcase(name, pattern) for pattern in patterns)


def configuration_for(project: Project, path: str) -> Configuration:
    """What applies when pytest is given this file."""
    return project.derived(find_configuration, (posixpath.dirname(path),), "")


def tests_in(project: Project, path: str) -> list[Test]:
    """What `pytest PATH` collects; nothing where the file cannot be read."""
    return project.derived(read_tests, path, Naming.of(configuration_for(project, path))) or []


tests_in.__test__ = False  # type: ignore[attr-defined]  # for pytest, when Skipjack's own tests import this name


def read_tests(project: Project, path: str, naming: Naming) -> list[Test] | None:
    module = load(project, path)
    if module is None:
        return None
    top = Definition(module, module.source.tree)
    marks = Marks()
    marks.add_pytestmark(module, top.node)
    return [] if flag_of([top]) is False else list(_Collector(module, naming).within([top], (), (), marks))


def lineage(owner: Definition) -> list[Definition]:
    """A class and those of its bases that the repository defines, in the order of method resolution."""
    order: list[Definition] = []
    pending = [owner]
    for _ in range(_MAX_BASES):
        if not pending:
            break
        current = pending.pop()
        order = [*(known for known in order if known.node is not current.node), current]
        bases = map(current.module.resolve, getattr(current.node, "bases", []))
        pending += [base for base in bases if base and isinstance(base.node, ast.ClassDef)][::-1]
    return order


def outside_bases(family: list[Definition]) -> Iterator[tuple[Definition, ast.expr, str]]:
    """The bases that are not classes of the repository, each with its heir and its name."""
    for heir in family:
        for base in getattr(heir.node, "bases", []):
            found = heir.module.resolve(base)
            if not (found and isinstance(found.node, ast.ClassDef)):
                yield heir, base, heir.module.qualified(base) or last_name(base)


def flag_of(family: list[Definition]) -> bool | None:
    """Its `__test__`, which overrides its name: set in its body or after it. Any unknown value is taken as true."""
    for scope in family:
        source, name = scope.module.source, getattr(scope.node, "name", None)
        if "__test__" not in source.text:
            continue
        values = [binding.value for binding in scope.module.scopes.final(scope.node, "__test__")]
        values += (each.value for each in source.nodes(ast.Assign) if dotted(each.targets[0]) == f"{name}.__test__")
        if values:
            return not isinstance(values[-1], ast.Constant) or bool(values[-1].value)
    return None


def constructor_of(family: list[Definition]) -> Definition | None:
    """pytest does not collect a class that has one."""
    for scope in family:
        for statement in getattr(scope.node, "body", []):
            if isinstance(statement, FUNCTIONS) and statement.name in ("__init__", "__new__"):
                return Definition(scope.module, statement)
    return None


class _Collector:
    def __init__(self, module: Module, naming: Naming) -> None:
        self._module, self._naming = module, naming
        self._flagged: set[str] = set()

    def _takes(self, name: str, family: list[Definition], *, by_name: bool) -> bool:
        if flag := flag_of(family):
            self._flagged.add(name)
        return by_name if flag is None else flag

    def within(
        self, family: list[Definition], classes: tuple[str, ...], outer: tuple[Definition, ...], marks: Marks
    ) -> Iterator[Test]:
        """The tests of a file, or of a class with its bases."""
        is_unittest = any(name.endswith("TestCase") for _, _, name in outside_bases(family))
        naming = Naming() if is_unittest else self._naming
        scopes = (*family, *outer)
        for name, member in self._members(family, naming):
            if isinstance(member.node, ast.ClassDef):
                if not is_unittest and len(classes) < _MAX_NESTING:
                    yield from self._of_class(member, (*classes, name), scopes, marks)
            elif (
                member.function
                and self._takes(name, [member], by_name=naming.is_function(name))
                and not member.module.fixture_decorator(member.function)
            ):
                own = Marks()
                own.add_decorators(member.module, member.function)
                yield Test(
                    path=self._module.path,
                    name=name,
                    place=(member if member.module is self._module else self._nearest(scopes, member)).place,
                    function=member.function,
                    module=member.module,
                    classes=classes,
                    scopes=scopes,
                    is_unittest=is_unittest,
                    flagged=frozenset(self._flagged.intersection((*classes, name))),
                    marks=(*own.known, *marks.known),
                    unknown_decorators=(*own.unknown, *marks.unknown),
                    find_fixtures=find_fixtures,
                    find_axes=find_axes,
                )

    def _nearest(self, scopes: tuple[Definition, ...], member: Definition) -> Definition:
        return next((scope for scope in scopes if scope.module is self._module), member)

    def _members(self, family: list[Definition], naming: Naming) -> Iterator[tuple[str, Definition]]:
        members: dict[str, Definition | None] = {}
        for scope in reversed(family):
            for name, bindings in scope.module.scopes.bindings(scope.node).items():
                last = bindings[-1]
                if last.how is How.DEFINED:
                    members[name] = Definition(scope.module, last.node)
                elif last.how is How.IMPORTED and (naming.is_function(name) or naming.is_class(name)):
                    members[name] = scope.module.member(scope.node, name)
                elif last.how is How.ASSIGNED:
                    members.pop(name, None)
        return ((name, member) for name, member in members.items() if member)

    def _of_class(
        self, owner: Definition, classes: tuple[str, ...], outer: tuple[Definition, ...], inherited: Marks
    ) -> Iterator[Test]:
        is_named = self._naming.is_class(classes[-1])
        if not is_named and not _may_be_test_case(owner) and "__test__" not in owner.module.source.text:
            return
        family = lineage(owner)
        outside = list(outside_bases(family))
        is_unittest = any(name.endswith("TestCase") for _, _, name in outside)
        if not self._takes(classes[-1], family, by_name=is_unittest or is_named):
            return
        if not is_unittest and constructor_of(family):
            return
        marks = Marks()
        for scope in reversed(family):
            marks.add_pytestmark(scope.module, scope.node)
            if isinstance(scope.node, ast.ClassDef):
                marks.add_decorators(scope.module, scope.node)
        marks.unknown += [
            heir.module.source.place(base, name) for heir, base, name in outside if name not in _PLAIN_BASES
        ]
        marks.known += inherited.known
        marks.unknown += inherited.unknown
        yield from self.within(family, classes, outer, marks)


def _may_be_test_case(owner: Definition) -> bool:
    """Spares resolving the bases of models and the like, which would parse library code."""
    node = owner.node
    if not isinstance(node, ast.ClassDef) or not node.bases:
        return False
    names = (node.name, *map(last_name, node.bases), *(getattr(statement, "name", "") for statement in node.body))
    return any("test" in name.lower() or "case" in name.lower() for name in names)
