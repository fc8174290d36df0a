"""The expressions that `listers` understands."""

import ast
import operator
import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rules.core.values import HOLE, Value, merged
from rules.model.shell import records
from rules.model.shell.patterns import TooHardError
from rules.model.shell.records import Datum, as_json, bare
from rules.model.world.texts import MAX_TEXT, Text

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

Scope = dict[str, Datum]
_MAX_STEPS = 40_000
_NONE: Datum = Value(None)
_STDIN = "/dev/stdin"
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}
_TEXT_METHODS = ("strip", "rstrip", "lstrip", "lower", "upper", "startswith", "endswith", "removesuffix")


def made(data: Any, sources: Iterable[Datum]) -> Datum:
    if (isinstance(data, str | list) and len(data) > MAX_TEXT) or (isinstance(data, int) and abs(data) > 2**63):
        raise TooHardError
    return Value(data, merged(*(source.origins for source in sources)))


def items_of(datum: Datum) -> list[Datum]:
    if isinstance(datum.data, dict):
        return [made(key, [item]) for key, item in datum.data.items()]
    if datum.data is not None and not isinstance(datum.data, list):
        raise TooHardError
    return list(datum.data or ())


def _shown(datum: Datum) -> str:
    if isinstance(datum.data, list | dict):
        raise TooHardError
    return str(datum.data)


def _join(separator: str, items: list[Datum]) -> Datum:
    if sum(len(_shown(item)) + len(separator) for item in items) > MAX_TEXT:
        raise TooHardError
    rows = tuple(Text(_shown(item), item.origins) for item in items)
    text = separator.join(row.data for row in rows)
    return made(_Rows(text, rows) if separator == "\n" else text, items)


class _Rows(str):
    """Joined lines that remember where each came from."""

    rows: tuple[Text, ...]

    def __new__(cls, text: str, rows: tuple[Text, ...]) -> "_Rows":
        joined = super().__new__(cls, text)
        joined.rows = rows
        return joined


def _exit(status: Datum) -> Datum:
    """Only the closing `sys.exit(main())` of a program that went well."""
    if status.data:
        raise TooHardError
    return status


# A file, or what is read from it, is represented by its path until it is loaded as JSON or YAML.
_FUNCTIONS: dict[str, Callable[..., Datum]] = {
    "open": lambda path, *_: path,
    "Path": lambda path: path,
    "abspath": lambda path: path,
    "dirname": lambda path: made(posixpath.dirname(path.data), [path]),
    "str": lambda datum: made(_shown(datum), [datum]),
    "int": lambda datum: made(int(datum.data), [datum]),
    "len": lambda datum: made(len(datum.data or ()), [datum]),
    "list": lambda datum: made(items_of(datum), [datum]),
    "sorted": lambda datum: made(sorted(items_of(datum), key=_shown), [datum]),
    "dumps": lambda datum: made(as_json(datum), [datum]),
    "enumerate": lambda datum: Value([Value([Value(index), item]) for index, item in enumerate(items_of(datum))]),
    "exit": _exit,
}
_METHODS: dict[str, Callable[..., Datum]] = {
    "get": lambda whole, key, default=_NONE: whole.data.get(key.data, made(default.data, [whole])),
    "items": lambda whole: Value([made([key, whole.data[key.data]], [key]) for key in items_of(whole)]),
    "keys": lambda whole: Value(items_of(whole)),
    "values": lambda whole: Value(list(whole.data.values())),
    "join": lambda separator, items: _join(separator.data, items_of(items)),
    "append": lambda whole, item: Value(whole.data.append(made(_flat(item), [item]))),
    "with_name": lambda path, name: made(posixpath.join(posixpath.dirname(path.data), name.data), [name]),
    **dict.fromkeys(("read", "read_text", "open", "resolve", "close"), lambda path, *_: path),
}


def _flat(datum: Datum) -> Any:
    """A list may hold records and rows, but never grow deeper by holding lists of lists."""
    if isinstance(datum.data, list) and any(isinstance(item.data, list) for item in datum.data):
        raise TooHardError
    return list(datum.data) if isinstance(datum.data, list) else datum.data


class Evaluator:
    def __init__(self, shell: "Shell", argv: list[Datum]) -> None:
        self._shell = shell
        self._constants = {"sys.argv": Value(argv), "sys.stdin": Value(_STDIN)}
        self.printed: list[Text] = []
        self.steps = 0

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > _MAX_STEPS:
            raise TooHardError

    def call_function(self, function: ast.FunctionDef, args: list[Datum], keywords: dict[str, Datum]) -> Datum:
        raise NotImplementedError

    def bind(self, target: ast.expr, datum: Datum, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope[target.id] = datum
        elif isinstance(target, ast.Tuple):
            for inner, item in zip(target.elts, items_of(datum), strict=True):
                self.bind(inner, item, scope)
        else:
            raise TooHardError

    def value(self, node: ast.expr, scope: Scope) -> Datum:
        self.step()
        match node:
            case ast.Constant():
                return Value(node.value)
            case ast.Name():
                return scope[node.id]
            case ast.Attribute(attr="parent"):
                return _FUNCTIONS["dirname"](self.value(node.value, scope))
            case ast.Attribute():
                return self._constants[ast.unparse(node)]
            case ast.List() | ast.Tuple() | ast.Set():
                items = self._values(node.elts, scope)
                return made([made(_flat(item), [item]) for item in items], items)
            case ast.ListComp() | ast.GeneratorExp():
                items = [self.value(node.elt, inner) for inner in self._rounds(node.generators, scope)]
                return Value([made(_flat(item), [item]) for item in items])
            case ast.JoinedStr():
                return _join("", self._values(node.values, scope))
            case ast.FormattedValue(format_spec=None, conversion=-1):
                return self.value(node.value, scope)
            case ast.Call():
                return self._call(node, scope)
            case ast.Subscript():
                return self._subscript(node, scope)
        return self._operation(node, scope)

    def _operation(self, node: ast.expr, scope: Scope) -> Datum:
        match node:
            case ast.IfExp():
                return self.value(node.body if self.value(node.test, scope).data else node.orelse, scope)
            case ast.UnaryOp(op=ast.Not()):
                return Value(not self.value(node.operand, scope).data)
            case ast.BoolOp():
                results = (self.value(operand, scope) for operand in node.values[:-1])
                deciding = next((r for r in results if bool(r.data) == isinstance(node.op, ast.Or)), None)
                return deciding or self.value(node.values[-1], scope)
            case ast.Compare(ops=[comparison], comparators=[other]):
                left, right = self.value(node.left, scope), self.value(other, scope)
                if HOLE in (left.data, right.data):
                    raise TooHardError
                return Value(_COMPARISONS[type(comparison)](bare(left), bare(right)))
            case ast.BinOp(op=ast.Add() | ast.Mult() | ast.Div()):
                sides = left, right = self.value(node.left, scope), self.value(node.right, scope)
                if isinstance(node.op, ast.Div):
                    return made(posixpath.join(left.data, right.data), sides)
                return made(left.data + right.data if isinstance(node.op, ast.Add) else +left.data * +right.data, sides)
        raise TooHardError

    def _values(self, nodes: list[ast.expr], scope: Scope) -> list[Datum]:
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += items_of(self.value(node.value, scope))
            else:
                values.append(self.value(node, scope))
        self.step(len(values) // 8)
        return values

    def _rounds(self, generators: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        first, *rest = generators
        for item in items_of(self.value(first.iter, scope)):
            self.step()
            inner = dict(scope)
            self.bind(first.target, item, inner)
            if all(self.value(test, inner).data for test in first.ifs):
                yield from self._rounds(rest, inner) if rest else [inner]

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Datum:
        whole = self.value(node.value, scope)
        if isinstance(node.slice, ast.Slice) and node.slice.step is None:
            lower, upper = (end and self.value(end, scope).data for end in (node.slice.lower, node.slice.upper))
            return made(whole.data[lower:upper], [whole])
        item = whole.data[self.value(node.slice, scope).data]
        return item if isinstance(item, Value) else made(item, [whole])

    def _call(self, node: ast.Call, scope: Scope) -> Datum:
        spelled = ast.unparse(node.func) if not isinstance(node.func, ast.Name) else node.func.id
        if spelled == "map" and len(node.args) == 2 and ast.unparse(node.args[0]) == "str":
            return Value([_FUNCTIONS["str"](item) for item in items_of(self.value(node.args[1], scope))])
        args = self._values(node.args, scope)
        keywords = {k.arg or "": self.value(k.value, scope) for k in node.keywords if k.arg not in ("file", "Loader")}
        module, _, name = spelled.rpartition(".")
        if spelled in scope and isinstance(function := scope[spelled].data, ast.FunctionDef):
            return self.call_function(function, args, keywords)
        if spelled == "print":
            if not any(keyword.arg == "file" and "stdout" not in ast.unparse(keyword) for keyword in node.keywords):
                self._print(args, keywords)
            return Value(None)
        if spelled == "os.path.join":
            return made(posixpath.join(*(arg.data for arg in args)), args)
        if module in ("json", "yaml") and "load" in name:
            stdin = self._shell.state.stdin
            return records.read_lines(stdin) if args[0].data == _STDIN else records.read_file(self._shell, args[0].data)
        if module in ("", "json", "sys", "os.path", "pathlib"):
            return _FUNCTIONS[name](*args)
        if not isinstance(node.func, ast.Attribute):
            raise TooHardError
        whole = self.value(node.func.value, scope)
        if name in _TEXT_METHODS and isinstance(whole.data, str):
            return made(getattr(str, name)(whole.data, *(arg.data for arg in args)), [whole])
        return _METHODS[name](whole, *args)

    def _print(self, args: list[Datum], keywords: dict[str, Datum]) -> None:
        if "end" in keywords:
            raise TooHardError
        whole = args[0] if len(args) == 1 else _join(keywords.get("sep", Value(" ")).data, args)
        rows = whole.data.rows if isinstance(whole.data, _Rows) else (Text(_shown(whole), whole.origins),)
        lines = [line for row in rows for line in row.lines]
        self.step(len(lines) * 10)
        self.printed += lines
