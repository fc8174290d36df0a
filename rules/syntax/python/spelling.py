"""What a name stands for by a file's imports, and edits that keep the rest of a line."""

import ast

from rules.core.finding import Edit
from rules.syntax.python.source import Source


def last_name(node: ast.AST | None) -> str:
    """`run` for `subprocess.run`, or for a call of it."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def dotted(source: Source, node: ast.AST) -> str:
    """Such as `subprocess.run` for a call of `sp.run`. Calls along the way are left out."""
    names = []
    while isinstance(node, ast.Call | ast.Attribute):
        names += [node.attr] if isinstance(node, ast.Attribute) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    return ".".join([source.aliases.get(node.id, node.id), *reversed(names)]) if isinstance(node, ast.Name) else ""


def argument(call: ast.Call, position: int | None, name: str | None = None) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if name and keyword.arg == name), None)


def replaced(source: Source, node: ast.expr | ast.stmt | ast.keyword, text: str) -> Edit:
    """Puts `text` where the node stands, and keeps the rest of its lines."""
    last = node.end_lineno or node.lineno
    before = source.lines[node.lineno - 1].encode()[: node.col_offset].decode(errors="replace")
    after = source.lines[last - 1].encode()[node.end_col_offset :].decode(errors="replace")
    return Edit(source.path, node.lineno, last, f"{before}{text}{after}\n")


def needing_import(source: Source, name: str, at: ast.AST) -> tuple[Edit, ...]:
    """The edit that adds `import name`; none where that node can already use it."""
    imports = (node for node in source.nodes(ast.Import) if any(name == (one.asname or one.name) for one in node.names))
    if any(source.function_of(node) in (None, source.function_of(at)) for node in imports):
        return ()
    body = source.tree.body[ast.get_docstring(source.tree) is not None :]
    first = source.extent(next(node for node in body if getattr(node, "module", "") != "__future__")).line
    return (Edit(source.path, first, first, f"import {name}\n{source.lines[first - 1]}\n"),)
