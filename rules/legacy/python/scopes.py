"""Which assignments can give a name its value at a given place."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto

from msgspec import Struct

from rules.syntax.python.source import FUNCTIONS, Source

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef, ast.Module, *COMPREHENSIONS)
_MUTATORS = frozenset(
    {"append", "extend", "insert", "add", "update", "remove", "pop", "clear", "setdefault", "discard"}
)


class How(Enum):
    ASSIGNED = auto()
    """`value` is the right-hand side."""
    ITERATED = auto()
    """`value` is what the loop goes over."""
    ENTERED = auto()
    """`value` is the context manager."""
    PARAMETER = auto()
    """`value` is the default, if any."""
    DEFINED = auto()
    IMPORTED = auto()
    MUTATED = auto()
    """`x += y`, `x.append(y)` or `x[k] = y`: `node` is the statement or the call. Earlier bindings still reach."""
    OTHER = auto()


class Binding(Struct, frozen=True, eq=False):
    how: How
    node: ast.AST
    """The statement, definition or parameter."""
    value: ast.expr | None = None
    position: tuple[int, ...] = ()
    """Where the name stands in an unpacked target: `_, (x, _) = value` gives (1, 0)."""
    imported: str = ""
    """The dotted name, with its leading dots if the import is relative."""
    remote: bool = False
    """Made in another function, through `global` or `nonlocal`, and so at an unknown time."""


class Scopes:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._bindings: dict[ast.AST, dict[str, list[Binding]]] = {}
        self._changed_unseen: dict[tuple[ast.AST, str], bool] = {}
        self._reaching: dict[ast.Name, list[Binding]] = {}

    def scope_of(self, node: ast.AST) -> ast.AST:
        """The function, class, comprehension or module in which names in the node are looked up first."""
        inner = node
        for outer in self._source.ancestors(node):
            if isinstance(outer, _SCOPES) and not _evaluated_outside(outer, inner, node):
                return outer
            inner = outer
        return self._source.tree

    def bindings(self, scope: ast.AST) -> dict[str, list[Binding]]:
        """Every binding of each name of a scope, in source order. Star imports are under `*`."""
        if scope not in self._bindings:
            found = defaultdict(list)
            for name, binding in _bindings_in(scope):
                found[name].append(binding)
            self._bindings[scope] = dict(found)
            self._add_remote(scope)
        return self._bindings[scope]

    def _add_remote(self, scope: ast.AST) -> None:
        kind, word = (ast.Global, "global ") if isinstance(scope, ast.Module) else (ast.Nonlocal, "nonlocal ")
        if word not in self._source.text:
            return
        own = self._bindings[scope]
        for statement in self._source.within(scope, ast.Global, ast.Nonlocal):
            function = self._source.function_of(statement)
            names: list[str] = getattr(statement, "names", [])
            if function is None or function is scope or not isinstance(statement, kind):
                continue
            for name, made in _bindings_in(function):
                if name in names:
                    remote = Binding(made.how, made.node, made.value, made.position, made.imported, remote=True)
                    own.setdefault(name, []).append(remote)

    def reaching(self, name: ast.Name) -> list[Binding]:
        """The bindings that may be in force where the name is read, in source order; none for a builtin."""
        if name not in self._reaching:
            self._reaching[name] = self.lookup(name.id, name)
        return self._reaching[name]

    def lookup(self, name: str, at: ast.AST) -> list[Binding]:
        """As `reaching`, for any name as seen from a node."""
        scope, runs_in_order = self.scope_of(at), True
        mutations: list[Binding] = []
        while True:
            known = self.bindings(scope).get(name, [])
            if runs_in_order or not isinstance(scope, ast.ClassDef):
                found = self._in_force(known, scope, at if runs_in_order else None)
                if any(binding.how is not How.MUTATED for binding in found):
                    return found + mutations
                mutations = found + mutations
            if isinstance(scope, ast.Module):
                return []
            runs_in_order = runs_in_order and not isinstance(scope, (*FUNCTIONS, ast.Lambda))
            scope = self.scope_of(scope)

    def is_changed_unseen(self, name: str, made: ast.AST) -> bool:
        """Whether a container may be changed by anything but its `MUTATED` bindings, as by `x[key].append(y)`."""
        scope = self.scope_of(made)
        if (scope, name) not in self._changed_unseen:
            seen = {binding.node for binding in self.bindings(scope).get(name, [])}
            uses = (use for use in self._source.within(scope, ast.Name) if use.id == name)
            is_empty = not any(getattr(getattr(made, "value", None), part, None) for part in ("elts", "keys", "args"))
            changed = any(self._changes(use, seen, is_empty=is_empty) for use in uses)
            self._changed_unseen[scope, name] = changed
        return self._changed_unseen[scope, name]

    def _changes(self, use: ast.Name, seen: set[ast.AST], *, is_empty: bool) -> bool:
        source = self._source
        holder: ast.AST = use
        while isinstance(outer := source.parent(holder), ast.Subscript) and outer.value is holder:
            holder = outer
        if isinstance(getattr(holder, "ctx", None), ast.Store | ast.Del):
            is_deep = holder is not use and source.parent(use) is not holder
            return is_deep or (holder is not use and source.statement_of(use) not in seen)
        if isinstance(outer, ast.Attribute):
            return outer.attr in _MUTATORS and source.parent(outer) not in seen
        # An empty one that is handed on is there to be filled.
        callee = outer.func if isinstance(outer, ast.Call) else None
        is_builtin = isinstance(callee, ast.Name) and hasattr(builtins, callee.id)
        return is_empty and len(seen) == 1 and isinstance(outer, ast.Call | ast.keyword) and not is_builtin

    def final(self, scope: ast.AST, name: str) -> list[Binding]:
        """The bindings that may be in force once a module or class has been executed."""
        return self._in_force(self.bindings(scope).get(name, []), scope, None)

    def _in_force(self, known: list[Binding], scope: ast.AST, at: ast.AST | None) -> list[Binding]:
        if not known or isinstance(scope, COMPREHENSIONS) or (len(known) == 1 and at is None):
            return known
        chain = [at, *self._source.ancestors(at)] if at else []
        earlier = [binding for binding in known if not binding.remote and (not at or _precedes(binding, at))]
        start = 0
        for number, binding in enumerate(earlier):
            if binding.how is not How.MUTATED and self.always_precedes(binding.node, at or scope):
                start = number
        # In a loop, what comes later in the text has run in the round before.
        loops = [
            loop
            for loop in chain
            if isinstance(loop, ast.For | ast.While)
            and not (earlier and self._source.contains(loop, earlier[start].node))
        ]
        later = [
            binding
            for binding in known
            if binding.remote or (loops and binding not in earlier and self._source.contains(loops[-1], binding.node))
        ]
        return earlier[start:] + later

    def always_precedes(self, node: ast.AST, at: ast.AST) -> bool:
        """Whether the node has run on every path to `at`, or to its end if `at` is a scope."""
        source = self._source
        if isinstance(node, ast.arg):
            return True
        if isinstance(node, ast.For | ast.AsyncFor | ast.ExceptHandler):
            return source.contains(node, at)
        chain = [at, *source.ancestors(at)]
        if not isinstance(at, _SCOPES) and _start(node) > _start(at) and self.scope_of(node) is self.scope_of(at):
            return False
        inner = node
        for outer in source.ancestors(node):
            if outer in chain:
                if outer is at or isinstance(outer, (*_SCOPES, ast.With)):
                    return True
                return _same_block(outer, inner, chain[chain.index(outer) - 1])
            if not _always_runs(outer, inner):
                return False
            inner = outer
        return False

    def guards(self, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
        """The conditions around a node in its function, innermost first, each with the outcome that leads to it."""
        inner = node
        for outer in self._source.ancestors(node):
            if isinstance(outer, (*FUNCTIONS, ast.Lambda)):
                return
            if isinstance(outer, ast.If) and inner is not outer.test:
                yield outer.test, inner in outer.body
            elif isinstance(outer, ast.IfExp) and inner is not outer.test:
                yield outer.test, inner is outer.body
            inner = outer


def _always_runs(outer: ast.AST, inner: ast.AST) -> bool:
    if isinstance(outer, ast.Try):
        return inner in outer.finalbody or (not outer.handlers and inner in outer.body)
    if isinstance(outer, ast.If | ast.While):
        return inner is outer.test
    return not isinstance(outer, (ast.For, ast.AsyncFor, ast.ExceptHandler, ast.match_case, ast.IfExp, *_SCOPES))


def _same_block(outer: ast.AST, first: ast.AST, second: ast.AST) -> bool:
    blocks = [getattr(outer, name, None) for name in ("body", "orelse", "finalbody")]
    if isinstance(outer, ast.Try):
        blocks.append(outer.body + outer.orelse)
    return isinstance(first, ast.expr) or any(
        isinstance(block, list) and first in block and second in block for block in blocks
    )


def _precedes(binding: Binding, at: ast.AST) -> bool:
    done = binding.value if binding.how in (How.ITERATED, How.ENTERED) else binding.node
    if isinstance(done, ast.ExceptHandler | ast.arg):
        return _start(done) <= _start(at)
    return (getattr(done, "end_lineno", 0), getattr(done, "end_col_offset", 0)) <= _start(at)


def _start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _evaluated_outside(scope: ast.AST, child: ast.AST, node: ast.AST) -> bool:
    """Decorators, defaults and base classes belong to the scope around their definition."""
    if isinstance(scope, (*FUNCTIONS, ast.ClassDef)):
        return not isinstance(child, ast.stmt) and not isinstance(node, ast.arg)
    if isinstance(scope, COMPREHENSIONS):
        first = scope.generators[0]
        return child is first and any(part is node for part in ast.walk(first.iter))
    return False


def _targets(target: ast.expr, position: tuple[int, ...] | None = ()) -> Iterator[tuple[str, tuple[int, ...] | None]]:
    if isinstance(target, ast.Name):
        yield target.id, position
    elif isinstance(target, ast.Starred):
        yield from _targets(target.value, None)
    elif isinstance(target, ast.Tuple | ast.List):
        star = next((n for n, item in enumerate(target.elts) if isinstance(item, ast.Starred)), len(target.elts))
        for number, item in enumerate(target.elts):
            index = number if number < star else number - len(target.elts)
            yield from _targets(item, None if position is None else (*position, index))


def _bound(how: How, node: ast.AST, target: ast.expr, value: ast.expr) -> Iterator[tuple[str, Binding]]:
    if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
        yield target.value.id, Binding(How.MUTATED, node, value)
    for name, position in _targets(target):
        yield name, Binding(How.OTHER, node, value) if position is None else Binding(how, node, value, position)


def parameters(arguments: ast.arguments) -> Iterator[tuple[ast.arg, ast.expr | None]]:
    """Every parameter with its default."""
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults]
    yield from zip(positional, defaults, strict=True)
    yield from zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    yield from ((rest, None) for rest in (arguments.vararg, arguments.kwarg) if rest)


def _bindings_in(scope: ast.AST) -> Iterator[tuple[str, Binding]]:
    if isinstance(scope, COMPREHENSIONS):
        for generator in scope.generators:
            yield from _bound(How.ITERATED, generator, generator.target, generator.iter)
    if isinstance(scope, (*FUNCTIONS, ast.Lambda)):
        for parameter, default in parameters(scope.args):
            yield parameter.arg, Binding(How.PARAMETER, parameter, default)
    if isinstance(scope, (*FUNCTIONS, ast.ClassDef, ast.Module)):
        for statement in statements_in(scope.body):
            yield from _bindings_of(statement)


def statements_in(block: list[ast.stmt]) -> Iterator[ast.stmt | ast.ExceptHandler]:
    """The statements of a block and of the blocks in it, in source order, without entering definitions."""
    pending: list[ast.stmt | ast.ExceptHandler] = [*reversed(block)]
    while pending:
        statement = pending.pop()
        yield statement
        if isinstance(statement, ast.Match):
            pending += [inner for case in statement.cases for inner in case.body][::-1]
        elif hasattr(statement, "body") and not isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            for name in ("finalbody", "orelse", "handlers", "body"):
                pending += getattr(statement, name, [])[::-1]


def _bindings_of(node: ast.stmt | ast.ExceptHandler) -> Iterator[tuple[str, Binding]]:
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                yield from _bound(How.ASSIGNED, node, target, value)
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method)) as call) if method in _MUTATORS:
            yield name, Binding(How.MUTATED, call)
        case ast.AnnAssign(target, _, ast.expr() as assigned):
            yield from _bound(How.ASSIGNED, node, target, assigned)
        case ast.AugAssign(ast.Name(name) | ast.Subscript(ast.Name(name)), _, value):
            yield name, Binding(How.MUTATED, node, value)
        case ast.For(target, iterable) | ast.AsyncFor(target, iterable):
            yield from _bound(How.ITERATED, node, target, iterable)
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            yield name, Binding(How.DEFINED, node)
        case ast.Import() | ast.ImportFrom():
            yield from _imported(node)
        case _:
            yield from _header_bindings(node)


def _header_bindings(node: ast.stmt | ast.ExceptHandler) -> Iterator[tuple[str, Binding]]:
    match node:
        case ast.With(items) | ast.AsyncWith(items):
            for item in items:
                if item.optional_vars:
                    yield from _bound(How.ENTERED, node, item.optional_vars, item.context_expr)
        case ast.ExceptHandler(_, str(name)):
            yield name, Binding(How.OTHER, node)
        case ast.If(test) | ast.While(test):
            for part in (
                test,
                getattr(test, "left", None),
                getattr(test, "operand", None),
                *getattr(test, "values", ()),
            ):
                if isinstance(part, ast.NamedExpr):
                    yield part.target.id, Binding(How.ASSIGNED, part, part.value)


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Binding]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            dotted = "." * node.level + ".".join(filter(None, (node.module, alias.name)))
            yield alias.asname or alias.name, Binding(How.IMPORTED, node, imported=dotted)
        else:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, Binding(How.IMPORTED, node, imported=alias.name if alias.asname else top)
