"""What a piece of syntax could do, for the ways that are not taken. Each answer is kept on its node."""

import ast
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_CHANGING_METHODS = ("append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "discard", "clear")


def kept(node: ast.AST, name: str, compute: Callable[[], T]) -> T:
    store = node.__dict__
    if name not in store:
        store[name] = compute()
    answer: T = store[name]
    return answer


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(node))
    while pending:
        yield (child := pending.pop())
        if not isinstance(child, _SCOPES):
            pending += ast.iter_child_nodes(child)


def is_generator(function: ast.AST) -> bool:
    return kept(function, "yields", lambda: any(isinstance(n, ast.Yield | ast.YieldFrom) for n in _own_nodes(function)))


def parameter_names(signature: ast.arguments) -> tuple[list[str], list[str], frozenset[str]]:
    """Those that take a position, those that take only a keyword, and all that take one."""

    def names() -> tuple[list[str], list[str], frozenset[str]]:
        only_first, both, only_named = (
            [one.arg for one in group] for group in (signature.posonlyargs, signature.args, signature.kwonlyargs)
        )
        return only_first + both, only_named, frozenset(both + only_named)

    return kept(signature, "names", names)


def outer_writes(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> tuple[list[str], list[str]]:
    """The variables from outside that it may bind, and those whose values it may change."""

    def names() -> tuple[list[str], list[str]]:
        nodes = list(ast.walk(function))
        bound = [name for node in nodes if isinstance(node, ast.Nonlocal | ast.Global) for name in node.names]
        own = {node.arg for node in nodes if isinstance(node, ast.arg)}
        own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        changed = [_root(node) for node in nodes if isinstance(node, ast.Attribute | ast.Subscript) and _writes(node)]
        return bound, [name for name in dict.fromkeys(changed) if name and name not in own]

    return kept(function, "outer_writes", names)


def _writes(node: ast.Attribute | ast.Subscript) -> bool:
    return not isinstance(node.ctx, ast.Load) or (isinstance(node, ast.Attribute) and node.attr in _CHANGING_METHODS)


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def may_jump(statement: ast.stmt) -> bool:
    """Whether what follows the statement may depend on the way taken through it."""
    jumps = (ast.Return, ast.Break, ast.Continue)
    return kept(statement, "jumps", lambda: any(isinstance(node, jumps) for node in _own_nodes(statement)))


def holds_a_loop(statement: ast.stmt) -> bool:
    return kept(statement, "loops", lambda: any(isinstance(node, ast.For) for node in _own_nodes(statement)))


def written_names(statement: ast.stmt) -> tuple[str, ...]:
    """The variables that it may bind, or call a method of."""

    def names() -> Iterator[str]:
        for node in _own_nodes(statement):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                yield node.id
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                callee = node.value.func
                if isinstance(callee, ast.Attribute) and isinstance(callee.value, ast.Name):
                    yield callee.value.id

    return kept(statement, "writes", lambda: tuple(dict.fromkeys(names())))


def swallowed_by(statement: ast.Try) -> str | None:
    """The errors that are named by those of its handlers that may do other than raise. None if there is none."""

    def names() -> str | None:
        handlers = [handler for handler in statement.handlers if not _only_raises(handler)]
        return " ".join(ast.unparse(one.type) if one.type else "Exception" for one in handlers) if handlers else None

    return kept(statement, "swallows", names)


def _only_raises(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    is_straight = all(isinstance(statement, ast.Expr | ast.Assign | ast.Raise) for statement in handler.body)
    return (
        isinstance(last, ast.Raise) and last.exc is None and is_straight and "skip" not in ast.unparse(handler).lower()
    )


def may_swallow(leave: ast.AST) -> bool:
    """Whether an `__exit__` may return something, or look at the error."""
    kinds = (ast.If, ast.Raise)
    return kept(
        leave,
        "swallows",
        lambda: any(isinstance(n, kinds) or (isinstance(n, ast.Return) and bool(n.value)) for n in _own_nodes(leave)),
    )
