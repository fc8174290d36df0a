"""Edits to Python source that keep the author's formatting. libcst is slow, so it sees one statement at a time."""

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from rules.core.finding import Edit
from rules.legacy.python.module import Module
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import replaced

if TYPE_CHECKING:
    import libcst as cst

replace = replaced
_MAX_CHARACTERS = 4000  # libcst crashes on some very long expressions


def indent_of(source: Source, statement: ast.stmt) -> str:
    line = source.lines[statement.lineno - 1]
    return line[: len(line) - len(line.lstrip())]


def transform(source: Source, node: ast.expr | ast.stmt, change: "Callable[[cst.CSTNode], cst.CSTNode]") -> Edit | None:
    """Rewrites an expression, or a simple statement such as `cst.Expr`, `cst.Assert` or `cst.Return`."""
    import libcst as cst

    text = source.segment(node)
    if len(text) > _MAX_CHARACTERS:
        return None
    try:
        old: cst.CSTNode
        if isinstance(node, ast.expr):
            wrapped = cst.parse_expression(f"({text})")
            old = wrapped.with_changes(lpar=wrapped.lpar[1:], rpar=wrapped.rpar[:-1])
        else:
            old = cst.ensure_type(cst.parse_statement(text), cst.SimpleStatementLine).body[0]
        return replaced(source, node, cst.Module([]).code_for_node(change(old)))
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError):
        return None


def insert_before(source: Source, statement: ast.stmt, *lines: str) -> Edit:
    """Adds lines above a statement, at its indent."""
    first = source.extent(statement).line
    added = "".join(f"{indent_of(source, statement)}{line}\n" for line in lines)
    return Edit(source.path, first, first, f"{added}{source.lines[first - 1]}\n")


def insert_after(source: Source, statement: ast.stmt, *lines: str) -> Edit:
    """Adds lines below a statement, at its indent."""
    last = statement.end_lineno or statement.lineno
    added = "".join(f"{indent_of(source, statement)}{line}\n" for line in lines)
    return Edit(source.path, last, last, f"{source.lines[last - 1]}\n{added}")


def needing_import(module: Module, name: str, at: ast.AST) -> tuple[Edit, ...]:
    """The edit that adds `import name`; none where the name is already in scope at that node."""
    if module.scopes.lookup(name, at):
        return ()
    source, body = module.source, module.source.tree.body
    has_docstring = ast.get_docstring(source.tree) is not None
    futures = sum(isinstance(statement, ast.ImportFrom) and statement.module == "__future__" for statement in body)
    return (insert_before(source, body[has_docstring + futures], f"import {name}"),)
