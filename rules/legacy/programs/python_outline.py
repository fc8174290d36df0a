"""A Python script as an outline."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.legacy.python.module import Module, dotted, last_name
from rules.legacy.python.values import evaluate
from rules.model.native.outcomes.notices import notice_in
from rules.model.native.outcomes.outline import (
    FAIL,
    UNKNOWN,
    Assign,
    Block,
    Call,
    Expression,
    Function,
    If,
    Leave,
    Loop,
    Name,
    Operation,
    Say,
    Statement,
    Way,
    assertion,
)
from rules.model.python.finder import module_name

_EXITS = ("sys.exit", "exit", "quit", "os._exit", "SystemExit")
_PRINTER = regex(r"\w*print\w*|_?log\w*|info|warn(ing)?|error|critical|write|echo")
_MAY_FAIL = regex(r"assert|fail|exit|check|verif|validat|raise|abort|finish|skip|^main$", re.I)
_NO_WORK = {"len", "str", "int", "bool", "format", "join", "get_rank", "device_count", "is_available", "getenv", "get"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.Gt: ">", ast.LtE: "<=", ast.GtE: ">="}


class PythonScript:
    """An `Outline`."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._source = module.source
        self._shared = {name for statement in module.source.nodes(ast.Global) for name in statement.names}

    @cached_property
    def entry(self) -> Block:
        return self._block(self._source.tree.body)

    def function(self, name: str) -> Function | None:
        found = [function for function in self._source.functions if function.name == name]
        if len(found) != 1:
            return None
        parameters = tuple(given.arg for given in found[0].args.args if given.arg not in ("self", "cls"))
        return Function(parameters, self._block(found[0].body))

    def constant(self, name: str) -> int | None:
        found = self._module.member(self._source.tree, name) if name.isupper() and name not in self._shared else None
        given = found.bindings[0].value if found and len(found.bindings) == 1 else None
        return given.value if isinstance(given, ast.Constant) and isinstance(given.value, int) else None

    def _is_never_given(self, option: str) -> bool:
        """An option that is off by default, and that nothing in the repository passes."""
        project = self._module.project
        for call in (call for call in self._source.nodes(ast.Call) if last_name(call) == "add_argument"):
            flags = [str(given.value) for given in call.args if isinstance(given, ast.Constant)]
            if option in (flag[2:].replace("-", "_") for flag in flags if flag.startswith("--")):
                said = {given.arg: getattr(given.value, "value", True) for given in call.keywords}
                if said.get("default") or said.get("required") or said.get("action") not in (None, "store_true"):
                    return False
                name = module_name(self._module.path)
                users = (path for path in project.search([name]) if path != self._module.path and path[-3:] != ".md")
                return not any(flag in (project.text(path, needed=False) or "") for path in users for flag in flags)
        return False

    def _block(self, block: Sequence[ast.stmt]) -> Block:
        return tuple(step for statement in block for step in self._statement(statement))

    def _statement(self, statement: ast.stmt) -> Iterator[Statement]:
        match statement:
            case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()]), body) | ast.With(_, body):
                yield from self._block(body)
            case ast.If(test, body, orelse):
                yield If(self._expression(test), self._block(body), self._block(orelse))
            case ast.For(target, _, body, orelse):
                names = (Assign(name.id, UNKNOWN) for name in self._source.within(target, ast.Name))
                yield from (Loop((*names, *self._block(body))), *self._block(orelse))
            case ast.While(_, body):
                yield Loop(self._block(body))
            case ast.Try(body, handlers, orelse, finalbody):
                chain = self._block(body + orelse)
                for handler in handlers:
                    chain = (If(UNKNOWN, self._block(handler.body), chain),)
                yield from (*chain, *self._block(finalbody))
            case ast.Match(_, cases):
                yield from (If(UNKNOWN, self._block(case.body)) for case in cases)
            case _:
                yield from self._simple(statement)

    def _simple(self, statement: ast.stmt) -> Iterator[Statement]:
        place = self._source.place(statement)
        match statement:
            case ast.Return(value):
                yield Leave(Way.RETURN, self._expression(value), place)
            case ast.Raise(ast.Call() as call) | ast.Expr(ast.Call() as call) if self._module.qualified(call) in _EXITS:
                yield Leave(Way.EXIT, self._expression(call.args[0] if call.args else None), place)
            case ast.Raise(ast.Name("SystemExit")):
                yield Leave(Way.EXIT, 0, place)
            case ast.Raise():
                yield FAIL
            case ast.Assert(test):
                yield assertion(self._expression(test))
            case ast.Break() | ast.Continue():
                yield Leave(Way.NEXT_ROUND)
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                yield Assign(None if name in self._shared else name, self._expression(value))
            case ast.Assign(_, value) | ast.AugAssign(_, _, value):
                yield Assign("", self._expression(value))
                stored = (name for name in self._source.within(statement, ast.Name) if isinstance(name.ctx, ast.Store))
                yield from (Assign(name.id, UNKNOWN) for name in stored)
            case ast.Expr(ast.Call() as call):
                yield from self._call(call)

    def _call(self, call: ast.Call) -> Iterator[Statement]:
        name = last_name(call)
        if _PRINTER.fullmatch(name):
            yield from self._said(call, " ".join(self._text(given) for given in call.args))
            for choice in self._source.within(call, ast.IfExp):
                then, otherwise = (self._said(call, self._text(side)) for side in (choice.body, choice.orelse))
                yield from [If(self._expression(choice.test), then, otherwise)] if then or otherwise else ()
        elif name in ("spawn", "start_processes") and call.args:
            yield Assign(None, Call(last_name(call.args[0])))
        elif _MAY_FAIL.search(name) and (self._module.qualified(call) or self.function(name) is None):
            yield assertion(self._expression(call))
        else:
            yield Assign(None, self._expression(call))

    def _said(self, call: ast.Call, text: str) -> Block:
        notice = notice_in(text, self._source.place(call), self._module.project.options.skip_patterns)
        return (Say(notice),) if notice else ()

    def _text(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.JoinedStr(parts):
                return "".join(map(self._text, parts))
            case ast.BinOp(left, _, right):
                return self._text(left) + self._text(right)
            case ast.Name(name) | ast.FormattedValue(ast.Name(name)) if name.isupper():
                value = evaluate(self._module, node.value if isinstance(node, ast.FormattedValue) else node)
                return value.data if value and isinstance(value.data, str) else HOLE
        return HOLE

    def _expression(self, node: ast.expr | None) -> Expression:
        match node:
            case None | ast.Constant(None):
                return 0
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                return Name(name)
            case ast.Attribute(ast.Name("args"), option) if self._is_never_given(option):
                return 0
            case ast.Attribute(ast.Name(holder)):
                return Operation("", (Name(holder),))
            case ast.UnaryOp(ast.Not(), operand):
                return Operation("!", (self._expression(operand),))
            case ast.BoolOp(symbol, values):
                return Operation("&&" if isinstance(symbol, ast.And) else "||", tuple(map(self._expression, values)))
            case ast.Compare(left, [symbol], [right]) if type(symbol) in _COMPARISONS:
                return Operation(_COMPARISONS[type(symbol)], (self._expression(left), self._expression(right)))
            case ast.IfExp(test, body, orelse):
                return Operation("?:", tuple(map(self._expression, (test, body, orelse))))
            case ast.Call() if last_name(node) not in _NO_WORK:
                is_foreign = "." in dotted(node.func) and self._module.qualified(node)
                return Call(
                    dotted(node.func) if is_foreign else last_name(node), tuple(map(self._expression, node.args))
                )
        calls = (call for call in self._source.within(node, ast.Call) if last_name(call) not in _NO_WORK)
        return Operation("", tuple(Call(last_name(call)) for call in calls))
