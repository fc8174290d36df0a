"""A Python file among the others of its snapshot: what its names mean."""

import ast
import builtins
import posixpath
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from rules.core.place import Place
from rules.legacy.python.scopes import Binding, How, Scopes, parameters
from rules.model.python.finder import find_module
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function, Source

_MAX_HOPS = 8


class Definition(Struct, frozen=True):
    """Where a name of the repository is made: a `def`, a class, a variable, or a whole module."""

    module: "Module"
    node: ast.AST
    bindings: tuple[Binding, ...] = ()
    """For a variable, all that may give it its value."""

    @property
    def function(self) -> Function | None:
        return self.node if isinstance(self.node, FUNCTIONS) else None

    @property
    def place(self) -> Place:
        return self.module.source.place(self.node)


@lru_cache(maxsize=256)
def _scopes(source: Source) -> Scopes:
    return Scopes(source)


def load(project: Project, path: str, *, needed: bool = True) -> "Module | None":
    """None where there is no such file or it cannot be read; a `needed` one is then listed as unread."""
    return project.derived(_load, path) if project.parsed(path, Source, needed=needed) else None


def _load(project: Project, path: str) -> "Module | None":
    source = project.parsed(path, Source)
    return Module(project, source, _scopes(source)) if source else None


def dotted(node: ast.AST) -> str:
    """`a.b.c` as it is spelled; empty for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    """`c` for `c`, `a.b.c` and `a().c`, and for a call of any of them."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def argument(call: ast.Call, position: int | None, name: str | None = None) -> ast.expr | None:
    if position is not None and position < len(call.args):
        plain = not any(isinstance(given, ast.Starred) for given in call.args[: position + 1])
        return call.args[position] if plain else None
    return next((keyword.value for keyword in call.keywords if name and keyword.arg == name), None)


def passed(call: ast.Call, function: Function) -> dict[str, ast.expr]:
    """The expression that a call gives to each parameter, as far as no `*` hides it."""
    names = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
    if names[:1] in (["self"], ["cls"]):
        del names[0]
    given = {name: value for position, name in enumerate(names) if (value := argument(call, position))}
    known = {parameter.arg for parameter, _ in parameters(function.args)}
    return given | {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg and keyword.arg in known}


class Module:
    def __init__(self, project: Project, source: Source, scopes: Scopes) -> None:
        self.project = project
        self.source = source
        self.scopes = scopes
        self.path = source.path
        self._resolved: dict[ast.AST, Definition | None] = {}

    def qualified(self, node: ast.AST, hops: int = 0) -> str:
        """What a name, or the callee of a call, is called where it comes from: `torch.distributed.barrier`.

        Builtins have their plain name. Empty for what the file defines itself, and for a method of a value.
        """
        node = node.func if isinstance(node, ast.Call) else node
        attributes = ""
        while isinstance(node, ast.Attribute):
            attributes = f".{node.attr}{attributes}"
            node = node.value
        if not isinstance(node, ast.Name):
            return ""
        bindings = [binding for binding in self.scopes.reaching(node) if binding.how is not How.MUTATED]
        if not bindings:
            return node.id + attributes
        origin = next((binding.imported for binding in bindings if binding.imported), "")
        if not origin and len(bindings) == 1 and hops < _MAX_HOPS:
            origin = self._aliased(bindings[0], hops)
        return origin and origin + attributes

    def _aliased(self, binding: Binding, hops: int) -> str:
        value = binding.value
        if binding.how is not How.ASSIGNED or binding.position or value is None:
            return ""
        if isinstance(value, ast.Call):
            imports = last_name(value) in ("importorskip", "import_module") and value.args
            return str(value.args[0].value) if imports and isinstance(value.args[0], ast.Constant) else ""
        return self.qualified(value, hops + 1)

    def calls(self, *names: str, within: ast.AST | None = None) -> list[ast.Call]:
        """The calls of these qualified names, however they were imported."""
        endings = {name.rpartition(".")[2] for name in names}
        if not any(ending in self.source.text for ending in endings):
            return []
        endings |= {alias.asname for alias in self.source.nodes(ast.alias) if alias.asname and alias.name in endings}
        found = self.source.within(within or self.source.tree, ast.Call)
        return [call for call in found if last_name(call) in endings and self.qualified(call) in names]

    def imported(self, name: str) -> "Module | None":
        """The repository's module of this dotted name. Test helpers are needed; library code is not."""
        path = find_module(self.project, name, self.path)
        return load(self.project, path, needed=self.project.is_harness(path)) if path else None

    def resolve(self, node: ast.AST) -> Definition | None:
        """What a name, an attribute, or the callee of a call refers to, if the repository defines it."""
        node = node.func if isinstance(node, ast.Call) else node
        if node not in self._resolved:
            self._resolved[node] = None  # ends a cycle
            self._resolved[node] = self._resolve(node)
        return self._resolved[node]

    def _resolve(self, node: ast.AST) -> Definition | None:
        if isinstance(node, ast.Name):
            bindings = self.scopes.reaching(node)
            if bindings and bindings[0].how is How.PARAMETER and node.id in ("self", "cls"):
                owner = self.source.enclosing(bindings[0].node, ast.ClassDef)
                return Definition(self, owner) if owner else None
            return self._define(bindings, 0) if bindings else self._starred(node.id, 0)
        if not isinstance(node, ast.Attribute):
            return None
        if name := self.qualified(node):
            return self._import(name, 0)
        holder = self.resolve(node.value)
        if holder and len(holder.bindings) == 1 and isinstance(made := holder.bindings[0].value, ast.Call):
            holder = holder.module.resolve(made)  # an instance stands for its class
        return holder and holder.module.member(holder.node, node.attr)

    def _define(self, bindings: list[Binding], hops: int) -> Definition | None:
        for binding in reversed(bindings):
            if binding.how is How.DEFINED:
                return Definition(self, binding.node)
            if binding.how is How.IMPORTED:
                return self._import(binding.imported, hops + 1)
        return Definition(self, bindings[0].node, tuple(bindings))

    def _import(self, name: str, hops: int) -> Definition | None:
        if hops > _MAX_HOPS:
            return None
        prefix = name[: len(name) - len(name.lstrip("."))]
        parts = name.removeprefix(prefix).split(".")
        for length in range(len(parts), -1 if prefix else 0, -1):
            if module := self.imported(prefix + ".".join(parts[:length])):
                found: Definition | None = Definition(module, module.source.tree)
                for part in parts[length:]:
                    found = found and found.module.member(found.node, part, hops + 1)
                return found
        return None

    def _starred(self, name: str, hops: int) -> Definition | None:
        if hasattr(builtins, name):
            return None
        for star in self.scopes.bindings(self.source.tree).get("*", []):
            if found := self._import(star.imported.removesuffix("*") + name, hops + 2):
                return found
        return None

    def member(self, owner: ast.AST, name: str, hops: int = 0) -> Definition | None:
        """A name of this module's top level, or of one of its classes, inherited ones included."""
        if not isinstance(owner, ast.Module | ast.ClassDef) or hops > _MAX_HOPS:
            return None
        bindings = self.scopes.final(owner, name)
        if isinstance(owner, ast.Module):
            return self._define(bindings, hops) if bindings else self._starred(name, hops)
        if bindings := bindings + self._instance_bindings(owner, name):
            return self._define(bindings, hops)
        bases = filter(None, map(self.resolve, owner.bases))
        return next(filter(None, (base.module.member(base.node, name, hops + 1) for base in bases)), None)

    def _instance_bindings(self, owner: ast.ClassDef, name: str) -> list[Binding]:
        found = []
        for target in self.source.within(owner, ast.Attribute):
            if target.attr == name and isinstance(target.ctx, ast.Store) and dotted(target.value) in ("self", "cls"):
                statement = self.source.statement_of(target)
                plain = isinstance(statement, ast.Assign | ast.AnnAssign) and self.source.parent(target) is statement
                how = How.ASSIGNED if plain else How.OTHER
                found.append(Binding(how, statement, getattr(statement, "value", None), remote=True))
        return found

    def conftests(self) -> Iterator["Module"]:
        """The `conftest.py` files that apply to this one, nearest first."""
        folder = self.path
        while folder:
            folder = posixpath.dirname(folder)
            if (conftest := load(self.project, posixpath.join(folder, "conftest.py"))) and conftest is not self:
                yield conftest

    def fixture_decorator(self, function: Function) -> ast.expr | None:
        return next((mark for mark in function.decorator_list if last_name(mark) in ("fixture", "yield_fixture")), None)

    def fixture(self, name: str, user: ast.AST) -> Definition | None:
        """The pytest fixture that a parameter of this name gives to the function `user`."""
        owner = self.source.enclosing(user, ast.ClassDef)
        for found in self._fixture_candidates(name, owner):
            if found and found.function and found.node is not user and found.module.fixture_decorator(found.function):
                return found
        return None

    def _fixture_candidates(self, name: str, owner: ast.ClassDef | None) -> Iterator[Definition | None]:
        yield self.member(owner, name) if owner else None
        yield self.member(self.source.tree, name)
        yield from (conftest.member(conftest.source.tree, name) for conftest in self.conftests())
