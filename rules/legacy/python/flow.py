"""Where a value comes from and where it goes, within one file."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rules.legacy.libraries import Trait, function_traits, method_traits
from rules.legacy.python.module import Module, last_name, load, passed
from rules.legacy.python.scopes import Binding, How
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function, N, Source

T = TypeVar("T")
_MAX_STEPS = 400


def modules_with(project: Project, paths: Iterable[str], *words: str) -> Iterator[Module]:
    """The files that hold any of these words. The others are not parsed."""
    for path in paths:
        text = project.text(path) or ""
        if any(word in text for word in words) and (module := load(project, path)):
            yield module


def each_judged(modules: Iterable[Module], judge: Callable[[Module], Iterable[T]]) -> Iterator[T]:
    """What `judge` finds in each file. One that is nested too deeply for it is listed as unread."""
    for module in modules:
        try:
            yield from judge(module)
        except RecursionError:
            module.project.give_up_on(module.path, "nested too deeply")


def start_of(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def end_of(node: ast.AST) -> tuple[int, int]:
    """Sorted by this, calls are in the order in which they run."""
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def spelling(source: Source, node: ast.expr | ast.stmt) -> str:
    """The node's text, as far as possible the same however it is formatted."""
    text = "".join(source.segment(node).replace("'", '"').split())
    return text.replace(",)", ")").replace(",]", "]")[:300]


def frame_of(source: Source, node: ast.AST) -> ast.AST:
    """The function, lambda or module whose run evaluates the node."""
    inner = node
    for outer in source.ancestors(node):
        if (isinstance(outer, FUNCTIONS) and isinstance(inner, ast.stmt)) or isinstance(outer, ast.Lambda):
            return outer
        inner = outer
    return source.tree


def run_by(source: Source, frame: ast.AST, *kinds: type[N]) -> list[N]:
    """The nodes that a function, lambda or module evaluates itself, in the order in which they finish."""
    return sorted((node for node in source.within(frame, *kinds) if frame_of(source, node) is frame), key=end_of)


def traits(module: Module, call: ast.Call) -> Trait:
    """What the library table knows about a call."""
    if name := module.qualified(call):
        return function_traits(name)
    if not isinstance(call.func, ast.Attribute):
        return Trait.NONE
    known = method_traits(call.func.attr)
    return Trait.NONE if known and (found := module.resolve(call)) and found.function else known


def operands(module: Module, call: ast.Call) -> list[ast.expr]:
    """The positional arguments, after the receiver if the call is a method of a value."""
    is_method = isinstance(call.func, ast.Attribute) and not module.qualified(call)
    if is_method and isinstance(call.func, ast.Attribute) and last_name(call.func.value) not in ("self", "cls"):
        return [call.func.value, *call.args]
    return list(call.args)


def _calls_by_name(project: Project, module: Module) -> dict[str, list[ast.Call]]:
    index = defaultdict(list)
    for call in module.source.nodes(ast.Call):
        index[last_name(call)].append(call)
    return index


def calls_by_name(module: Module) -> dict[str, list[ast.Call]]:
    """The file's calls, by the last part of the callee's name."""
    return module.project.derived(_calls_by_name, module)


def calls_with(module: Module, names: Iterable[str]) -> list[ast.Call]:
    """The calls whose callee ends in one of these names, also when it was imported under another."""
    wanted = set(names)
    wanted |= {alias.asname for alias in module.source.nodes(ast.alias) if alias.asname and alias.name in wanted}
    index = calls_by_name(module)
    return sorted((call for name in wanted for call in index.get(name, ())), key=start_of)


def callers(module: Module, function: Function) -> list[ast.Call]:
    named = calls_by_name(module).get(function.name, ())
    return [call for call in named if (found := module.resolve(call)) and found.node is function]


def sources(module: Module, node: ast.expr) -> list[ast.expr]:
    """The expressions that a name or `self.x` may have been given; for a parameter, by the callers in this file."""
    if isinstance(node, ast.Name):
        bindings = module.scopes.reaching(node)
    elif isinstance(node, ast.Attribute) and last_name(node.value) in ("self", "cls"):
        found = module.resolve(node)
        bindings = list(found.bindings) if found and found.module is module else []
    else:
        return []
    return [value for binding in bindings for value in _given(module, binding)]


def _given(module: Module, binding: Binding) -> list[ast.expr]:
    value = binding.value
    if isinstance(binding.node, ast.arg):
        name, function = binding.node.arg, module.source.function_of(binding.node)
        given = [passed(call, function).get(name, value) for call in callers(module, function)] if function else []
        return [each for each in given or [value] if each]
    if binding.how is not How.ASSIGNED or value is None:
        return []
    for index in binding.position:
        if isinstance(value, ast.Tuple | ast.List) and -len(value.elts) <= index < len(value.elts):
            value = value.elts[index]
    return [value]


def sole_value(module: Module, node: ast.expr) -> ast.expr | None:
    """What a name was assigned, if one plain assignment alone reaches it."""
    bindings = module.scopes.reaching(node) if isinstance(node, ast.Name) else []
    plain = len(bindings) == 1 and bindings[0].how is How.ASSIGNED and not bindings[0].position
    return bindings[0].value if plain else None


def ingredients(module: Module, *nodes: ast.expr) -> Iterator[ast.AST]:
    """The parts of expressions, and of all that their names were computed from, nearest first."""
    queue: list[ast.AST] = [*nodes]
    seen = set(map(id, nodes))
    for step, part in enumerate(queue):
        if step > _MAX_STEPS * len(nodes):
            return
        yield part
        inner = [child for child in ast.iter_child_nodes(part) if isinstance(child, ast.expr | ast.keyword)]
        for other in (*inner, *(sources(module, part) if isinstance(part, ast.expr) else ())):
            if id(other) not in seen:
                seen.add(id(other))
                queue.append(other)


def _reads_by_name(project: Project, module: Module) -> dict[str, list[ast.Name]]:
    index = defaultdict(list)
    for name in module.source.nodes(ast.Name):
        if isinstance(name.ctx, ast.Load):
            index[name.id].append(name)
    return index


def reads(module: Module, name: str, made_by: ast.AST) -> list[ast.Name]:
    """Where the value is read that this statement or parameter gives to the name."""
    scope = module.scopes.scope_of(made_by)
    first, last = (start_of(scope), end_of(scope)) if isinstance(scope, FUNCTIONS) else ((0, 0), (2**31, 0))
    return [
        read
        for read in module.project.derived(_reads_by_name, module).get(name, ())
        if first <= start_of(read) <= last and any(each.node is made_by for each in module.scopes.reaching(read))
    ]


def exclusive(module: Module, first: ast.AST, second: ast.AST) -> bool:
    """Whether no run of their function passes `first` and then reaches `second`, going by `if` alone."""
    around_second = dict(module.scopes.guards(second))
    for test, outcome in module.scopes.guards(first):
        if test in around_second:
            return around_second[test] != outcome
        branch = module.source.parent(test)
        if isinstance(branch, ast.If) and isinstance((branch.body if outcome else branch.orelse)[-1], _EXITS):
            return True
    return False


_EXITS = (ast.Return, ast.Raise, ast.Continue)
