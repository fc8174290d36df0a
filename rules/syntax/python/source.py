"""One parsed Python file, indexed so that rules need not walk it."""

import ast
import re
import subprocess
import sys
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

from msgspec import Struct

from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.core.regex import regex

N = TypeVar("N", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

_DOWNGRADE_SECONDS = 20
_NO_CHILDREN = frozenset({"ctx", "op", "ops", "id", "attr", "arg", "kind", "type_comment", "type_ignores"})
_STRING_OR_COMMENT = regex(
    r"""#[^\n]*|'''(?:[^'\\]|\\.|'(?!''))*+'''|\"\"\"(?:[^"\\]|\\.|"(?!""))*+\"\"\""""
    r"""|'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""",
    re.DOTALL,
)
_child_fields: dict[type, tuple[str, ...]] = {ast.Constant: ()}


class Comment(Struct, frozen=True):
    line: int
    text: str
    """What follows the `#`."""
    trailing: bool
    """Code stands before it on its line."""


class _Index(Struct, frozen=True):
    by_type: dict[type, list[ast.AST]]
    parents: dict[ast.AST, ast.AST]
    order: dict[ast.AST, int]


class Source:
    """Depends on the file's text alone, and so is shared between snapshots."""

    def __init__(self, path: str, text: str, *, may_be_newer: bool = True) -> None:
        self.path = path
        self.text = text
        self.tree = _parse(text, may_be_newer)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _index(self) -> _Index:
        index = _Index(defaultdict(list), {}, {})
        by_type, parents, order = index.by_type, index.parents, index.order
        pending: list[ast.AST] = [self.tree]
        while pending:
            node = pending.pop()
            kind = type(node)
            order[node] = len(order)
            by_type[kind].append(node)
            if (fields := _child_fields.get(kind)) is None:
                fields = _child_fields[kind] = tuple(name for name in kind._fields[::-1] if name not in _NO_CHILDREN)
            for name in fields:
                held = getattr(node, name)
                for child in reversed(held) if type(held) is list else (held,):
                    if isinstance(child, ast.AST):
                        parents[child] = node
                        pending.append(child)
        return index

    def nodes(self, *kinds: type[N]) -> list[N]:
        """Every node of these concrete types, in the order of a walk from the top."""
        return self.within(self.tree, *kinds)

    def within(self, node: ast.AST, *kinds: type[N]) -> list[N]:
        """The nodes of these concrete types in `node`, itself and nested functions included."""
        position = self._index.order.__getitem__
        first, last = position(node), self._last_position(node)
        found: list[ast.AST] = []
        for kind in kinds:
            known = self._index.by_type.get(kind, [])
            found += known[bisect_left(known, first, key=position) : bisect_right(known, last, key=position)]
        return cast(list[N], sorted(found, key=position) if len(kinds) > 1 else found)

    def _last_position(self, node: ast.AST) -> int:
        while True:
            for name in _child_fields[type(node)]:
                held = getattr(node, name)
                last = next(filter(None, reversed(held)), None) if type(held) is list else held
                if isinstance(last, ast.AST):
                    node = last
                    break
            else:
                return self._index.order[node]

    def contains(self, outer: ast.AST, inner: ast.AST) -> bool:
        return outer is inner or any(node is outer for node in self.ancestors(inner))

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._index.parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Innermost first."""
        parents = self._index.parents
        while node in parents:
            node = parents[node]
            yield node

    def enclosing(self, node: ast.AST, *kinds: type[N]) -> N | None:
        return next((outer for outer in self.ancestors(node) if isinstance(outer, kinds)), None)

    def function_of(self, node: ast.AST) -> Function | None:
        """The innermost `def` around the node; its decorators count as part of it."""
        return next((outer for outer in self.ancestors(node) if isinstance(outer, FUNCTIONS)), None)

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(outer for outer in (node, *self.ancestors(node)) if isinstance(outer, ast.stmt))

    @cached_property
    def functions(self) -> list[Function]:
        return cast(list[Function], self.nodes(*FUNCTIONS))

    @cached_property
    def aliases(self) -> dict[str, str]:
        """What each imported name stands for, by its first import."""
        found: dict[str, str] = {}
        for alias in self.nodes(ast.alias):
            statement = self.parent(alias)
            meant = f"{statement.module}.{alias.name}" if isinstance(statement, ast.ImportFrom) else alias.name
            found.setdefault(alias.asname or alias.name, meant)
        return found

    def symbol(self, node: ast.AST) -> str:
        """Such as `TestReduce.test_sum`: the definitions around the node, and the node if it is one."""
        chain = (node, *self.ancestors(node))
        return ".".join(outer.name for outer in reversed(chain) if isinstance(outer, (*FUNCTIONS, ast.ClassDef)))

    def place(self, node: ast.AST, note: str = "") -> Place:
        """The node's lines; for a compound statement, those of its header."""
        line = getattr(node, "lineno", 1)
        body = getattr(node, "body", None)
        if isinstance(body, list) and body:
            header = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
            return Place(self.path, line, max([line, *(child.end_lineno or line for child in header)]), note)
        return Place(self.path, line, getattr(node, "end_lineno", None) or line, note)

    def extent(self, node: ast.AST, note: str = "") -> Place:
        """All of the node's lines, with its decorators and its body."""
        first = min(getattr(part, "lineno", 1) for part in (node, *getattr(node, "decorator_list", ())))
        return Place(self.path, first, getattr(node, "end_lineno", None) or first, note)

    def segment(self, node: ast.expr | ast.stmt | ast.keyword) -> str:
        """The node as its author wrote it."""
        rows = [line.encode() for line in self.lines[node.lineno - 1 : node.end_lineno]]
        rows[-1] = rows[-1][: node.end_col_offset]
        rows[0] = rows[0][node.col_offset :]
        return b"\n".join(rows).decode(errors="replace")

    @cached_property
    def comments(self) -> dict[int, Comment]:
        """By line. `tokenize` would cost several times the parse."""
        found = {}
        line, counted_to = 1, 0
        for match in _STRING_OR_COMMENT.finditer(self.text):
            if match[0][0] == "#":
                line += self.text.count("\n", counted_to, match.start())
                counted_to = match.start()
                found[line] = Comment(line, match[0][1:], self.lines[line - 1].lstrip() != match[0])
        return found


def _parse(text: str, may_be_newer: bool) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as invalid escapes in the reviewed code
        try:
            tree = ast.parse(text)
        except SyntaxError as error:
            if not may_be_newer:
                raise UnreadableError(f"not valid Python: {error.msg}") from None
            tree = _parse_newer(text, error)
        except (MemoryError, RecursionError):
            raise UnreadableError("nested too deeply") from None
        except ValueError as error:
            raise UnreadableError(f"not valid Python: {error}") from None
    return tree


def _parse_newer(text: str, error: SyntaxError) -> ast.Module:
    """Reads syntax that is newer than this interpreter, in a process of its own because libcst can crash."""
    if "too many" in error.msg:
        raise UnreadableError("nested too deeply")
    argv = [sys.executable, "-P", str(Path(__file__).with_name("downgrade.py"))]
    try:
        done = subprocess.run(argv, input=text.encode(), capture_output=True, check=True, timeout=_DOWNGRADE_SECONDS)
        return ast.parse(done.stdout.decode())
    except (subprocess.SubprocessError, SyntaxError, ValueError):
        raise UnreadableError(f"not valid Python at line {error.lineno}: {error.msg}") from None
