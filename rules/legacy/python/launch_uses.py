"""Follows what a launch gives back, through variables, helpers and returns, to the places that judge it."""

import ast
from enum import Enum, auto

from msgspec import Struct, field

from rules.core.regex import regex
from rules.legacy.python.launch_calls import Site, Style
from rules.legacy.python.module import Module, last_name, passed
from rules.legacy.python.scopes import statements_in
from rules.syntax.python.source import Function

_FUEL = 250
_MAX_CALLERS = 8
_STATUS_FIELDS = regex(r"return_?code|exit_?(code|status)|rc|status|code|ok|success|wait|poll|wasSuccessful|failures")
_OUTPUT_FIELDS = regex(r"std(out|err)|out(put)?|err|log|text|lines|skipped|testsRun")
_IDLE_FIELDS = frozenset(
    {"kill", "terminate", "start", "join", "pid", "args", "stdin", "is_alive", "send_signal", "close"}
)
_SHOWS = regex(
    r"p?print\w*|_?log\w*|debug|info|warn(ing)?|error|critical|exception|write(_text|_bytes)?|echo|flush|sleep|len"
)
_VERDICTS = regex(r"_?(assert|fail|xfail|skip|exit|quit|SystemExit).*")
_COLLECTS = frozenset({"append", "add", "extend", "update", "put", "insert", "setdefault"})


class Part(Enum):
    WHOLE = auto()
    """An object that holds both the status and the output."""
    STATUS = auto()
    OUTPUT = auto()


Shape = Part | tuple["Shape | None", ...]
_SHAPES: dict[Style, Shape] = {
    Style.RESULT: Part.WHOLE,
    Style.HANDLE: Part.WHOLE,
    Style.STATUS: Part.STATUS,
    Style.OUTPUT: Part.OUTPUT,
    Style.RAISES_OR_OUTPUT: Part.OUTPUT,
    Style.STATUS_AND_OUTPUT: (Part.STATUS, Part.OUTPUT),
}


class Use(Struct, frozen=True):
    module: Module
    node: ast.AST
    """The statement, or the call, that draws a verdict."""


class Uses(Struct):
    status: list[Use] = field(default_factory=list)
    output: list[Use] = field(default_factory=list)
    waits: list[Site] = field(default_factory=list)
    """The calls of `wait`, `communicate` and `join`."""
    stopped: bool = False
    """It is killed or terminated somewhere, as a server is."""
    escapes: bool = False
    """It goes where it cannot be followed, so that any verdict may be drawn from it."""


def uses_of(chain: tuple[Site, ...], style: Style) -> Uses:
    """`chain` leads from the outermost call to the launching one."""
    follower = _Follower()
    if style in _SHAPES:
        try:
            follower.follow(chain[-1].module, chain[-1].node, _SHAPES[style], chain[:-1])
        except RecursionError:
            follower.uses.escapes = True
    return follower.uses


def only_shows(block: list[ast.stmt]) -> bool:
    """Whether a block does nothing but print."""
    return all(
        isinstance(statement, ast.Pass | ast.If | ast.For)
        or (isinstance(statement, ast.Expr) and bool(_SHOWS.fullmatch(last_name(statement.value))))
        for statement in statements_in(block)
    )


class _Follower:
    def __init__(self) -> None:
        self.uses = Uses()
        self._seen: set[tuple[ast.AST, Shape, tuple[Site, ...]]] = set()

    def follow(self, module: Module, node: ast.AST, shape: Shape | None, callers: tuple[Site, ...]) -> None:
        if shape is None or (node, shape, callers) in self._seen:
            return
        self._seen.add((node, shape, callers))
        if len(self._seen) > _FUEL or len(callers) > _MAX_CALLERS:
            self.uses.escapes = True
        elif isinstance(node, ast.arg):
            self._variable(module, node.arg, node, shape, callers)
        elif isinstance(parent := module.source.parent(node), ast.stmt | ast.withitem | ast.comprehension):
            self._in_statement(module, node, parent, shape, callers)
        elif parent is not None:
            self._in_expression(module, node, parent, shape, callers)

    def _in_statement(
        self, module: Module, node: ast.AST, parent: ast.AST, shape: Shape, callers: tuple[Site, ...]
    ) -> None:
        match parent:
            case ast.Assign(targets):
                for target in targets:
                    self._bind(module, target, shape, callers)
            case ast.AnnAssign(target) | ast.AugAssign(target) | ast.withitem(_, ast.expr() as target):
                self._bind(module, target, shape, callers)
            case ast.For(target) | ast.comprehension(target) if node is parent.iter:
                self._bind(module, target, shape, callers)
            case ast.comprehension():
                self.follow(module, module.source.parent(parent) or parent, _derived(shape), callers)
            case ast.Return():
                self._returned(module, parent, shape, callers)
            case ast.Assert(test) if node is test:
                self._judged(module, parent, shape)
            case ast.Raise() if last_name(node) == "SystemExit":
                self._judged(module, parent, shape)
            case ast.Expr() if last_name(node) == "index":  # it raises where the text is missing
                self._judged(module, parent, shape)
            case ast.If():
                self._steers(module, parent, _derived(shape), callers)
            case ast.While() | ast.Match():
                if not isinstance(parent, ast.While) or last_name(getattr(node, "left", node)) != "poll":
                    self._judged(module, parent, shape)

    def _in_expression(
        self, module: Module, node: ast.AST, parent: ast.AST, shape: Shape, callers: tuple[Site, ...]
    ) -> None:
        match parent:
            case ast.Attribute(_, name) if shape is Part.WHOLE:
                self._field(module, parent, name, callers)
            case ast.Tuple(items):
                self.follow(module, parent, tuple(shape if item is node else None for item in items), callers)
            case ast.Subscript(_, ast.Constant(int(index))) if isinstance(shape, tuple):
                self.follow(module, parent, shape[index] if index < len(shape) else None, callers)
            case ast.Dict():
                self.follow(module, parent, Part.WHOLE, callers)
            case ast.Subscript(_, ast.Constant(str(name))) if shape is Part.WHOLE:
                self._field(module, parent, name, callers)
            case ast.keyword(name) if isinstance(call := module.source.parent(parent), ast.Call):
                if name not in ("msg", "reason"):
                    self._given_to(module, call, node, shape, callers)
            case ast.Starred() if isinstance(call := module.source.parent(parent), ast.Call):
                self._given_to(module, call, parent, shape, callers)
            case ast.Call(function) if node is not function:
                self._given_to(module, parent, node, shape, callers)
            case ast.NamedExpr(target):
                self._bind(module, target, shape, callers)
                self.follow(module, parent, shape, callers)
            case ast.Yield():
                self._returned(module, parent, shape, callers)
            case ast.Lambda():
                self.uses.escapes = True
            case ast.Compare(_, [ast.Is() | ast.IsNot()]) if shape is Part.WHOLE or last_name(node) == "poll":
                pass
            case _:
                self.follow(module, parent, shape, callers)

    def _field(self, module: Module, node: ast.expr, name: str, callers: tuple[Site, ...]) -> None:
        call = module.source.parent(node)
        if name in ("wait", "communicate", "join") and isinstance(call, ast.Call):
            self.uses.waits.append(Site(module, call))
        self.uses.stopped |= name in ("kill", "terminate", "send_signal", "pid")
        if name == "check_returncode":
            self._judged(module, module.source.statement_of(node), Part.STATUS)
        elif name == "communicate":
            self.follow(module, node, Part.OUTPUT, callers)
        elif _STATUS_FIELDS.fullmatch(name) or _OUTPUT_FIELDS.fullmatch(name):
            self.follow(module, node, Part.STATUS if _STATUS_FIELDS.fullmatch(name) else Part.OUTPUT, callers)
        elif name not in _IDLE_FIELDS:
            self.uses.escapes |= isinstance(call, ast.Call) and isinstance(module.source.parent(call), ast.Expr)
            self.follow(module, node, Part.WHOLE, callers)

    def _judged(self, module: Module, node: ast.AST, shape: Shape) -> None:
        for part in _parts(shape):
            if part is not Part.OUTPUT:
                self.uses.status.append(Use(module, node))
            if part is not Part.STATUS:
                self.uses.output.append(Use(module, node))

    def _steers(self, module: Module, branch: ast.If, shape: Shape, callers: tuple[Site, ...]) -> None:
        """The value chooses a branch, so whatever the branches set or return stands for it."""
        for statement in statements_in(branch.body + branch.orelse):
            match statement:
                case ast.Assign([target, *_]) | ast.AugAssign(target):
                    self._bind(module, target, shape, callers)
                case ast.Expr(ast.Call(ast.Attribute(holder, method))) if method in _COLLECTS:
                    self._bind(module, holder, shape, callers)
                case ast.Return(ast.expr()) if not _raises(module, module.source.function_of(branch)):
                    self._returned(module, statement, shape, callers)
                case ast.If() | ast.For() | ast.Pass() | ast.With():
                    pass
                case ast.stmt() if not only_shows([statement]):
                    self._judged(module, branch, shape)

    def _bind(self, module: Module, target: ast.expr, shape: Shape | None, callers: tuple[Site, ...]) -> None:
        match target:
            case _ if shape is None:
                pass
            case ast.Name(name):
                self._variable(module, name, target, shape, callers)
            case ast.Tuple(items) | ast.List(items):
                fits = isinstance(shape, tuple) and len(shape) == len(items)
                for index, item in enumerate(items):
                    self._bind(module, item, shape[index] if fits and isinstance(shape, tuple) else shape, callers)
            case ast.Subscript(holder) | ast.Starred(holder):
                self._bind(module, holder, shape, callers)
            case ast.Attribute(_, name):
                reads = [
                    r for r in module.source.nodes(ast.Attribute) if r.attr == name and isinstance(r.ctx, ast.Load)
                ]
                self.uses.escapes |= not reads or not module.path.rpartition("/")[2].startswith("test")
                for read in reads:
                    self.follow(module, read, shape, ())
            case _:
                self.uses.escapes = True

    def _variable(self, module: Module, name: str, at: ast.AST, shape: Shape, callers: tuple[Site, ...]) -> None:
        source, scopes = module.source, module.scopes
        scope = scopes.scope_of(at)
        is_shared = name not in scopes.bindings(scope) or any(
            name in getattr(statement, "names", ()) for statement in source.within(scope, ast.Global, ast.Nonlocal)
        )
        is_store = isinstance(getattr(at, "ctx", None), ast.Store) and isinstance(source.parent(at), ast.Assign)
        is_local_list = not is_store and not isinstance(at, ast.arg) and not is_shared
        statement = source.statement_of(at)
        for read in source.within(source.tree if is_shared or self._is_outer(module, name, at) else scope, ast.Name):
            if read.id != name or read is at or not isinstance(read.ctx, ast.Load):
                continue
            if is_store and not is_shared and all(binding.node is not statement for binding in scopes.reaching(read)):
                continue
            inside = is_local_list or scopes.scope_of(read) is scope or source.function_of(read) is scope
            self.follow(module, read, shape, callers if inside else ())
        if not is_store and not isinstance(at, ast.arg):  # the caller's list, which this function fills
            self.uses.escapes |= any(isinstance(binding.node, ast.arg) for binding in scopes.lookup(name, at))

    @staticmethod
    def _is_outer(module: Module, name: str, at: ast.AST) -> bool:
        own = module.source.function_of(at)
        return any(module.source.function_of(binding.node) is not own for binding in module.scopes.lookup(name, at))

    def _returned(self, module: Module, statement: ast.AST, shape: Shape, callers: tuple[Site, ...]) -> None:
        function = module.source.function_of(statement)
        if callers:
            self.follow(callers[-1].module, callers[-1].node, shape, callers[:-1])
        elif function is not None and not function.name.startswith("test"):
            self.uses.escapes = True

    def _given_to(self, module: Module, call: ast.Call, node: ast.AST, shape: Shape, callers: tuple[Site, ...]) -> None:
        name = last_name(call)
        callee = None if _SHOWS.fullmatch(name) else module.resolve(call)
        if callee and callee.function:
            self._enter(callee.module, callee.function, call, node, shape, (*callers, Site(module, call)))
        elif _VERDICTS.fullmatch(name):
            if not _is_message(call, node):
                self._judged(module, call, shape)
        elif name in _COLLECTS and isinstance(call.func, ast.Attribute):
            self._bind(module, call.func.value, shape, callers)
        elif name in ("enumerate", "zip"):
            row = tuple(shape if given is node else None for given in call.args)
            self.follow(module, call, (None, shape) if name == "enumerate" else row, callers)
        elif name == "str" and shape is Part.WHOLE:
            self.follow(module, call, Part.OUTPUT, callers)
        elif name == "len" or not _SHOWS.fullmatch(name):
            self.uses.escapes |= isinstance(module.source.parent(call), ast.Expr)
            is_record = name[:1].isupper() and not name.endswith(("Error", "Exception"))
            self.follow(module, call, Part.WHOLE if is_record else shape, callers)

    def _enter(
        self, module: Module, function: Function, call: ast.Call, node: ast.AST, shape: Shape, callers: tuple[Site, ...]
    ) -> None:
        parameters = [given for given in (*function.args.posonlyargs, *function.args.args) if given.arg != "self"]
        if isinstance(node, ast.Starred) and isinstance(shape, tuple) and node in call.args:
            for parameter, part in zip(parameters[call.args.index(node) :], shape, strict=False):
                self.follow(module, parameter, part, callers)
            return
        names = [name for name, given in passed(call, function).items() if given is node]
        receivers = [parameter for parameter in (*parameters, *function.args.kwonlyargs) if parameter.arg in names]
        self.uses.escapes |= not receivers
        for parameter in receivers:
            self.follow(module, parameter, shape, callers)


def _is_message(call: ast.Call, node: ast.AST) -> bool:
    name = last_name(call)
    if name in ("fail", "skip", "xfail", "skipTest"):
        return True
    compared = 1 if name in ("assertTrue", "assertFalse", "assertIsNone", "assertIsNotNone") else 2
    return name.startswith("assert") and name[6:7].isupper() and node in call.args[compared:]


def _raises(module: Module, function: Function | None) -> bool:
    return function is not None and bool(module.source.within(function, ast.Raise, ast.Assert))


def _parts(shape: Shape | None) -> list[Part]:
    if isinstance(shape, tuple):
        return [part for item in shape for part in _parts(item)]
    return [shape] if shape else []


def _derived(shape: Shape) -> Part:
    parts = set(_parts(shape))
    return parts.pop() if len(parts) == 1 else Part.WHOLE
