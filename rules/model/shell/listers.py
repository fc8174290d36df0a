"""What a small Python program prints about a data file, worked out from its syntax tree.

Only loops, conditions, plain functions and a fixed table of operations on data are understood. Anything else makes
the output unknown.
"""

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rules.core.values import HOLE, ROOT, Value
from rules.model.shell.lister_values import Evaluator, Scope, items_of
from rules.model.shell.patterns import TooHardError
from rules.model.shell.record import Run
from rules.model.shell.records import Datum
from rules.model.world.texts import Lines

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

_MAX_SOURCE = 12_000


def printed_by(shell: "Shell", run: Run) -> Lines | None:
    words = [word for word in run.argv[run.name == "python" :] if word.data != "-u"]
    path = None
    if words and words[0].data == "-c" and len(words) > 1:
        source, words = words[1].data, words[1:]
    elif not words or words[0].data == "-":
        source = run.stdin
    else:
        path = shell.here.locate(words[0].data)
        source = (path and shell.context.project.text(path, needed=False)) or ""
    if len(source) > _MAX_SOURCE or HOLE in source or "load" not in source:
        return None
    program = _Program(shell, [word.word for word in words] or [Value("-")], path)
    try:
        program.run(ast.parse(source).body)
    except (TooHardError, SyntaxError, RecursionError, TypeError, ValueError, LookupError, AttributeError):
        return None
    finally:
        shell.context.spend(program.steps // 20)
    return tuple(program.printed)


class _Program(Evaluator):
    def __init__(self, shell: "Shell", argv: list[Datum], path: str | None) -> None:
        super().__init__(shell, argv)
        self.globals: Scope = {"__name__": Value("__main__"), "__file__": Value(f"{ROOT}/{path or HOLE}")}

    def run(self, body: list[ast.stmt]) -> None:
        self._block(body, self.globals)

    def call_function(self, function: ast.FunctionDef, args: list[Datum], keywords: dict[str, Datum]) -> Datum:
        names = [argument.arg for argument in function.args.args]
        defaults = [self.value(default, self.globals) for default in function.args.defaults]
        scope = self.globals | dict(zip(names[::-1], defaults[::-1], strict=False))
        scope |= dict(zip(names, args, strict=False)) | keywords | {"<yielded>": Value([])}
        result = self._block(function.body, scope)
        return scope["<yielded>"] if scope["<yielded>"].data else result if isinstance(result, Value) else Value(None)

    def _block(self, body: list[ast.stmt], scope: Scope) -> Datum | ast.Break | ast.Continue | None:
        """What the block leaves with, if it leaves early."""
        for statement in body:
            if (left := self._statement(statement, scope)) is not None:
                return left
        return None

    def _statement(self, node: ast.stmt, scope: Scope) -> Datum | ast.Break | ast.Continue | None:
        match node:
            case ast.Return():
                return self.value(node.value, scope) if node.value else Value(None)
            case ast.Break() | ast.Continue():
                return node
            case ast.If():
                return self._block(node.body if self.value(node.test, scope).data else node.orelse, scope)
            case ast.Try():
                return self._block(node.body + node.orelse + node.finalbody, scope)
            case ast.For():
                return self._loop(node, scope)
            case ast.With():
                for item in node.items:
                    self.bind(item.optional_vars or ast.Name("_"), self.value(item.context_expr, scope), scope)
                return self._block(node.body, scope)
        for name, value in self._bindings(node, scope):
            self.bind(name, value, scope)
        return None

    def _bindings(self, node: ast.stmt, scope: Scope) -> Iterator[tuple[ast.expr, Datum]]:
        match node:
            case ast.Assign():
                yield node.targets[0], self.value(node.value, scope)
            case ast.AnnAssign(value=ast.expr() as value):
                yield node.target, self.value(value, scope)
            case ast.AugAssign():
                yield node.target, self.value(ast.BinOp(node.target, node.op, node.value), scope)
            case ast.FunctionDef():
                yield ast.Name(node.name), Value(node)
            case ast.Expr(value=ast.Yield(value=ast.expr() as value)):
                scope["<yielded>"].data.append(self.value(value, scope))
            case ast.Expr(value=value) | ast.Raise(exc=ast.Call(func=ast.Name("SystemExit"), args=[value])):
                self.value(value, scope)
            case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Assert():
                pass
            case _:
                raise TooHardError

    def _loop(self, node: ast.For, scope: Scope) -> Datum | None:
        for item in items_of(self.value(node.iter, scope)):
            self.step()
            self.bind(node.target, item, scope)
            left = self._block(node.body, scope)
            if isinstance(left, ast.Break):
                break
            if isinstance(left, Value):
                return left
        return None
