"""What a piece of syntax could do, for the ways that are not taken. Each answer is kept on its node."""

import ast
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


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


def may_jump(statement: ast.stmt) -> bool:
    """Whether what follows the statement may depend on the way taken through it."""
    jumps = (ast.Return, ast.Break, ast.Continue)
    return kept(statement, "jumps", lambda: any(isinstance(node, jumps) for node in _own_nodes(statement)))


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
