"""Follows one case of a test, statement by statement, and notes the moment at which the most GPU memory is alive."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, field

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import Value
from rules.legacy.devices import tensors
from rules.legacy.devices.residence import gpu_is_default
from rules.legacy.devices.tensors import Arguments, DType, Tensor
from rules.legacy.libraries import DTYPE_BYTES
from rules.legacy.python.data import Opaque, is_known
from rules.legacy.python.module import Definition, Module, last_name, passed
from rules.legacy.python.scopes import parameters
from rules.legacy.python.values import Frame, Known, evaluate
from rules.syntax.python.source import Function

_MAX_CALL_DEPTH = 4
_MAX_ITEMS = 64
_UNKNOWN = (ValueError, TypeError, LookupError, ArithmeticError)
_DEFAULT_DTYPES = {"torch": DType("float32"), "jax": DType("float32"), "cupy": DType("float64")}
_HOST = regex(r"cpu|meta")


class Term(Struct, frozen=True):
    name: str
    tensor: Tensor
    place: Place


class _Call(Struct):
    module: Module
    names: dict[str, Any]
    """Tensors, dtypes, plain data and sequences of them. An unknown value is None."""


class _Returned(Exception):  # noqa: N818 - control flow, not an error
    pass


class _Skipped(Exception):  # noqa: N818
    pass


class OutOfFuelError(Exception):
    pass


class Run(Struct):
    fuel: int
    peak: int = 0
    terms: tuple[Term, ...] = ()
    complete: bool = True
    """False where something that may take memory was not understood."""
    may_skip: bool = False
    """A condition on the case's sizes, whose outcome is unknown, may skip it."""
    _calls: list[_Call] = field(default_factory=list)
    _temporaries: list[Any] = field(default_factory=list)
    _made_at: dict[Tensor, Place] = field(default_factory=dict)

    def test(self, module: Module, function: Function, case: Mapping[str, Known | None]) -> None:
        names = {name: _plain(value.data) if value else None for name, value in case.items()}
        self._calls = [_Call(module, names)]
        try:
            for parameter, _ in parameters(function.args):
                if parameter.arg not in names and (fixture := module.fixture(parameter.arg, function)):
                    names[parameter.arg] = self._run(fixture, {})
            self._block(function.body)
        except _Returned:
            pass
        except _Skipped:
            self.peak, self.terms = 0, ()

    @property
    def _module(self) -> Module:
        return self._calls[-1].module

    def _run(self, callee: Definition, names: dict[str, Any]) -> Any:
        self._calls.append(_Call(callee.module, names))
        try:
            self._block(callee.function.body if callee.function else [])
        except _Returned as done:
            return done.args[0]
        finally:
            self._calls.pop()
        return None

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            held = len(self._temporaries)
            self._statement(statement)
            del self._temporaries[held:]

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets, value):
                result = self._value(value)
                for target in targets:
                    self._bind(target, result)
            case ast.AnnAssign(target, _, ast.expr() as assigned):
                self._bind(target, self._value(assigned))
            case ast.AugAssign(ast.Name(name) as target) if not isinstance(self._calls[-1].names.get(name), Tensor):
                self._bind(target, None)
            case ast.Return(returned) | ast.Expr(ast.Yield(returned)):
                raise _Returned(returned and self._value(returned))
            case ast.Expr(value) | ast.Assert(value):
                self._value(value)
            case ast.Delete(targets):
                for target in targets:
                    self._bind(target, None)
            case ast.If():
                self._branch(statement)
            case ast.For(target, iterable, body):
                items = self._value(iterable)
                self._bind(target, items[-1] if isinstance(items, tuple | list | range) and items else None)
                self._block(body)
            case ast.With(_, body) | ast.Try(body):
                self._block(body)
            case ast.While() | ast.Match():
                self._pass_over(statement)

    def _branch(self, statement: ast.If) -> None:
        outcome = self._truth(statement.test)
        if outcome is not None:
            self._block(statement.body if outcome else statement.orelse)
            return
        source, names = self._module.source, self._calls[-1].names
        sized = any(type(names.get(name.id)) is int for name in source.within(statement.test, ast.Name))
        self.may_skip |= sized and any(map(_skips, source.within(statement, ast.Call)))
        self._pass_over(statement)

    def _pass_over(self, statement: ast.stmt) -> None:
        for name in self._module.source.within(statement, ast.Name):
            if not isinstance(name.ctx, ast.Load):
                self._calls[-1].names[name.id] = None
                self.complete = False

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._calls[-1].names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            fits = isinstance(value, tuple | list) and len(value) == len(target.elts)
            for index, part in enumerate(target.elts):
                self._bind(part, value[index] if fits else None)

    def _value(self, node: ast.expr) -> Any:
        self.fuel -= 1
        if self.fuel < 0:
            raise OutOfFuelError
        held = len(self._temporaries)
        try:
            result = self._compute(node)
        except _UNKNOWN:
            result, self.complete = None, False
        self._temporaries.append(result)
        if isinstance(result, Tensor) and not result.base and result.on_gpu and result not in self._made_at:
            self._made_at[result] = self._module.source.place(node)
            self._note_peak(node)
        self._temporaries[held:] = [result]
        return result

    def _note_peak(self, node: ast.expr) -> None:
        statement = self._module.source.parent(node)
        target = last_name(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
        held = [item for call in self._calls for item in call.names.items()]
        held += [("a temporary", each) for each in self._temporaries[:-1]]
        live: dict[Tensor, str] = {}
        for name, value in (*held, (target or "a temporary", self._temporaries[-1])):
            for tensor in _owners(value):
                live.setdefault(tensor, name)
        self.fuel -= len(live) // 8
        if (total := sum(tensor.bytes for tensor in live)) > self.peak:
            self.peak = total
            self.terms = tuple(Term(name, tensor, self._made_at[tensor]) for tensor, name in live.items())

    def _compute(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name in self._calls[-1].names:
                return self._calls[-1].names[name]
            case ast.Tuple(items) | ast.List(items):
                return tuple(self._values(items))
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                return self._binary(node, self._value(left), self._value(right))
            case ast.UnaryOp(_, operand) if isinstance(tensor := self._value(operand), Tensor):
                return tensor.fresh()
            case ast.IfExp(test, body, orelse) if (outcome := self._truth(test)) is not None:
                return self._value(body if outcome else orelse)
            case ast.Attribute(holder, name) if isinstance(tensor := self._value(holder), Tensor):
                device = "cuda" if tensor.on_gpu else "cpu"
                views = {"data": tensor, "T": tensor.view(tensor.shape[::-1])}
                return ({"shape": tensor.shape, "dtype": tensor.dtype, "device": device} | views).get(name)
            case ast.Subscript(holder, index) if isinstance(whole := self._value(holder), Tensor | tuple):
                indices = [self._index(item) for item in (index.elts if isinstance(index, ast.Tuple) else [index])]
                return tensors.indexed(whole, indices) if isinstance(whole, Tensor) else whole[indices[0]]
            case ast.ListComp(item, [ast.comprehension(target, iterable, [])]):
                return tuple(self._each(item, target, self._value(iterable)))
        return self._data(node)

    def _each(self, item: ast.expr, target: ast.expr, values: Any) -> Iterator[Any]:
        if len(values) > _MAX_ITEMS:
            raise ValueError("too many items")
        for value in values:
            self._bind(target, value)
            yield self._value(item)

    def _values(self, nodes: list[ast.expr]) -> Iterator[Any]:
        for node in nodes:
            if not isinstance(node, ast.Starred):
                yield self._value(node)
            elif len(values := self._value(node.value)) <= _MAX_ITEMS:
                yield from values
            else:
                raise ValueError("too many items")

    def _index(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Slice):
            return slice(*(part and int(self._value(part)) for part in (node.lower, node.upper, node.step)))
        if isinstance(node, ast.Constant):
            return "new" if node.value is None else node.value
        return self._value(node)

    def _binary(self, node: ast.expr, left: Any, right: Any) -> Any:
        if not isinstance(left, Tensor) and not isinstance(right, Tensor):
            return self._data(node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            return tensors.product(left, right) if isinstance(left, Tensor) else None
        return tensors.elementwise([left, right], DType("bool") if isinstance(node, ast.Compare) else None)

    def _assumed(self, module: Module, node: ast.expr) -> Known | None:
        """Gives the evaluator what this run knows, and makes what it does not know unknown there too."""
        names = self._calls[-1].names
        if dtype := _plain(Opaque(module.qualified(node))) if last_name(node) in DTYPE_BYTES else None:
            return None if isinstance(node, ast.Call) else Value(dtype)
        holder = node.value if isinstance(node, ast.Attribute) and node.attr == "shape" else node
        if module is not self._module or not isinstance(holder, ast.Name) or holder.id not in names:
            return None
        value = names[holder.id]
        if isinstance(value, Tensor) and holder is not node:
            return Value(value.shape)
        if value is None or isinstance(value, Tensor) or holder is not node:
            raise ValueError("unknown")
        return Value(value)

    def _data(self, node: ast.expr) -> Any:
        known = evaluate(self._module, node, Frame(assume=self._assumed))
        return _plain(known.data) if known else None

    def _truth(self, node: ast.expr) -> bool | None:
        if isinstance(node, ast.BoolOp):
            deciding, outcomes = isinstance(node.op, ast.Or), [self._truth(part) for part in node.values]
            return deciding if deciding in outcomes else None if None in outcomes else not deciding
        value = self._data(node)
        return bool(value) if isinstance(value, int | float | str) else None

    def _call(self, call: ast.Call) -> Any:
        if _skips(call):
            raise _Skipped
        module, name = self._module, last_name(call)
        qualified = module.qualified(call)
        receiver = self._value(call.func.value) if isinstance(call.func, ast.Attribute) and not qualified else None
        given = list(self._values(call.args))
        arguments = Arguments(given, {keyword.arg or "": self._value(keyword.value) for keyword in call.keywords})
        if isinstance(receiver, Tensor):
            return _method(name, receiver, arguments)
        if (library := qualified.partition(".")[0]) in _DEFAULT_DTYPES:
            return self._library_call(library, name, arguments)
        helper = module.resolve(call)
        if helper and helper.function and module.project.is_harness(helper.module.path):
            return self._helper(call, helper, helper.function, arguments)
        self.complete &= not any(_owners([*given, *arguments.named.values()]))
        return self._data(call)

    def _helper(self, call: ast.Call, helper: Definition, function: Function, arguments: Arguments) -> Any:
        if len(self._calls) > _MAX_CALL_DEPTH or len(arguments.given) != len(call.args) or "" in arguments.named:
            raise ValueError("unknown arguments")
        values = dict(zip(call.args, arguments.given, strict=True))
        values |= {keyword.value: arguments.named[keyword.arg or ""] for keyword in call.keywords}
        self._calls.append(_Call(helper.module, {}))
        names = {parameter.arg: default and self._data(default) for parameter, default in parameters(function.args)}
        self._calls.pop()
        return self._run(helper, names | {name: values[node] for name, node in passed(call, function).items()})

    def _library_call(self, library: str, name: str, arguments: Arguments) -> Any:
        first = arguments.get(0, "input")
        if name == "device":
            return first
        if name in ("cat", "concat", "concatenate", "stack"):
            return tensors.joined(name, arguments)
        if isinstance(first, Tensor):
            return tensors.applied(name, first, Arguments(arguments.given[1:], arguments.named))
        if "" in arguments.named:
            raise ValueError("unknown arguments")
        if library != "torch":
            return _numpy_style(library, name, arguments)
        on_gpu = _is_gpu(arguments.named["device"]) if "device" in arguments.named else gpu_is_default(self._module)
        if "dtype" not in arguments.named and "set_default_dtype" in self._module.source.text:
            raise ValueError("unknown dtype")
        return tensors.created(name, arguments, _DEFAULT_DTYPES[library], on_gpu)


def _numpy_style(library: str, name: str, arguments: Arguments) -> Tensor | None:
    """CuPy and JAX take the dtype by position too, and JAX's random numbers a key first."""
    given = [each for each in arguments.given if not isinstance(each, DType)]
    dtype = next((each for each in arguments.given if isinstance(each, DType)), _DEFAULT_DTYPES[library])
    if library == "jax" and name in ("normal", "uniform"):
        name, given = "rand", given[1:]
    return tensors.created(name, Arguments(given, arguments.named), dtype, on_gpu=True)


def _method(name: str, tensor: Tensor, arguments: Arguments) -> Any:
    if name not in ("to", "astype", "type"):
        return tensors.applied(name, tensor, arguments)
    dtype, on_gpu = arguments.dtype(tensor.dtype), tensor.on_gpu
    for target in arguments.given[:2]:
        if isinstance(target, DType):
            dtype = target
        elif target is None and tensor.on_gpu:
            raise ValueError("a device or a dtype")
        else:
            on_gpu = _is_gpu(target)
    return tensors.converted(
        tensor, dtype, _is_gpu(arguments.named["device"]) if "device" in arguments.named else on_gpu
    )


def _is_gpu(device: Any) -> bool:
    """A GPU test that works out its device at run time means the GPU."""
    return not (isinstance(device, str) and _HOST.match(device))


def _skips(call: ast.Call) -> bool:
    return last_name(call) in ("skip", "skipTest", "xfail")


def _plain(data: Any, depth: int = 0) -> Any:
    if isinstance(data, Opaque):
        home, _, name = data.text.rpartition(".")
        return DType(name) if home and name in DTYPE_BYTES else None
    if isinstance(data, list | tuple):
        return tuple(_plain(item, depth + 1) for item in data) if depth < 3 and len(data) <= _MAX_ITEMS else None
    return data if isinstance(data, str) or is_known(data) else None


def _owners(value: Any, depth: int = 0) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        if value.on_gpu:
            yield value.base or value
    elif isinstance(value, tuple | list) and depth < 2:
        for item in value[:_MAX_ITEMS]:
            yield from _owners(item, depth + 1)
