"""A program that rewrites newer Python syntax, from standard input, as Python 3.11 with the same line numbers."""

import ast
import sys

import libcst as cst

_EMPTY = cst.Module([])


def _line_ends(node: cst.CSTNode | None) -> int:
    return _EMPTY.code_for_node(node).count("\n") if node else 0


def _is_readable(node: cst.BaseExpression) -> bool:
    try:
        ast.parse(f"({_EMPTY.code_for_node(node)})")
    except SyntaxError:
        return False
    return True


def _as_sum(node: cst.BaseExpression) -> cst.BaseExpression:
    """An f-string or t-string as a sum of its parts."""
    total = " + ".join(_terms(node)) or "''"
    padding = "\n" * max(_line_ends(node) - total.count("\n"), 0)
    return cst.parse_expression(f"({total}{padding})")


def _terms(node: cst.BaseExpression) -> list[str]:
    if isinstance(node, cst.ConcatenatedString):
        return _terms(node.left) + _terms(node.right)
    if not isinstance(node, cst.FormattedString | cst.TemplatedString):
        return [_EMPTY.code_for_node(node)]
    terms = []
    for part in node.parts:
        if isinstance(part, cst.FormattedStringExpression | cst.TemplatedStringExpression):
            terms.append(f"str({_EMPTY.code_for_node(part.expression)})")
        elif isinstance(part, cst.FormattedStringText | cst.TemplatedStringText):
            terms.append(repr(part.value))
    return terms


class _Downgrade(cst.CSTTransformer):
    def __init__(self) -> None:
        super().__init__()
        self._joined: set[cst.CSTNode] = set()

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.ConcatenatedString):
            self._joined |= {node.left, node.right}
        return True

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        return updated_node if original_node in self._joined else _older(updated_node)  # type: ignore[return-value]


def _older(node: cst.CSTNode) -> cst.CSTNode:
    if isinstance(node, cst.FormattedString | cst.TemplatedString | cst.ConcatenatedString):
        return node if _is_readable(node) else _as_sum(node)
    if isinstance(node, cst.FunctionDef | cst.ClassDef) and node.type_parameters:
        gap = cst.SimpleWhitespace(" \\\n" * _line_ends(node.type_parameters))
        return node.with_changes(type_parameters=None, whitespace_after_name=gap)
    if isinstance(node, cst.TypeAlias):
        gap = cst.SimpleWhitespace(" " + "\\\n" * _line_ends(node.type_parameters))
        return cst.Assign([cst.AssignTarget(node.name, whitespace_before_equal=gap)], node.value)
    if isinstance(node, cst.ExceptHandler | cst.ExceptStarHandler) and isinstance(node.type, cst.Tuple):
        return node.with_changes(type=node.type.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]))
    return node


if __name__ == "__main__":
    sys.stdout.buffer.write(cst.parse_module(sys.stdin.buffer.read().decode()).visit(_Downgrade()).code.encode())
