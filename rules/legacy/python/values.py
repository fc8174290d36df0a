"""Evaluates Python expressions without running them, across the repository's files."""

import ast
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.values import HOLE, ROOT, Value, merged
from rules.legacy.python import data
from rules.legacy.python.data import Gap, Opaque, UnknownError
from rules.legacy.python.module import Definition, Module, argument, last_name, passed
from rules.legacy.python.scopes import Binding, How, parameters
from rules.syntax.python.source import Function

_FUEL = 30_000
_MAX_DEPTH = 60
_MAX_LIBRARY_CALLS = 40  # the functions of the code under test are long, and mostly end as unknown
_FAILURES = (UnknownError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError)
_TRANSPARENT = ("cache", "lru_cache", "staticmethod", "classmethod", "fixture", "property")

Known = Value[Any]


class Frame(Struct, frozen=True):
    """What the caller knows that the text does not say."""

    names: Mapping[str, Known | None] = field(default_factory=dict)
    """Parameters and loop variables. Any other of those is unknown."""
    env: Mapping[str, Value[str]] | None = None
    """The environment, in which what is not listed is unset, so that defaults apply. None leaves it unknown."""
    assume: Callable[[Module, ast.expr], Known | None] | None = None
    """Asked first about every name, attribute and call."""


def evaluate(module: Module, node: ast.expr, frame: Frame | None = None) -> Known | None:
    """The expression's value, or None where it is unknown.

    Paths are strings, which start with `ROOT` when they derive from `__file__`. A string may hold `HOLE`, and a
    container `Opaque` and `Gap`: `data.is_known` and `data.is_whole` tell, and `data.items_of` takes one apart.
    """
    try:
        return _Evaluator(module, frame or Frame(), _Budget()).value(node)
    except _FAILURES:
        return None


def number(module: Module, node: ast.expr | None, frame: Frame | None = None) -> Value[float] | None:
    value = node and evaluate(module, node, frame)
    return value if value and isinstance(value.data, int | float) and not isinstance(value.data, bool) else None


def condition(module: Module, node: ast.expr, frame: Frame | None = None) -> bool | None:
    try:
        return _Evaluator(module, frame or Frame(), _Budget()).truth(node)
    except _FAILURES:
        return None


def enter(module: Module, call: ast.Call, callee: Definition, frame: Frame | None = None) -> Frame:
    """The frame in which the body of the function that `call` calls is evaluated."""
    return _Evaluator(module, frame or Frame(), _Budget()).frame_for(call, callee)


class _Budget(Struct):
    """Shared by an evaluator and those that it starts."""

    steps: int = _FUEL
    depth: int = 0
    library_calls: int = _MAX_LIBRARY_CALLS


class _Arguments(Mapping[str, Known | None]):
    """Each is evaluated when it is asked for, as most of a call's arguments never are."""

    def __init__(self, makers: Mapping[str, Callable[[], Known]]) -> None:
        self._makers = makers

    def __getitem__(self, name: str) -> Known | None:
        try:
            return self._makers[name]()
        except UnknownError:
            return None

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


class _Evaluator:
    def __init__(self, module: Module, frame: Frame, budget: _Budget) -> None:
        self.module = module
        self.frame = frame
        self._budget = budget
        self._seen: dict[ast.expr, Known | None] = {}

    def _in(self, module: Module, names: Mapping[str, Known | None] | None = None) -> "_Evaluator":
        return _Evaluator(module, replace(self.frame, names=names or {}), self._budget)

    def value(self, node: ast.expr) -> Known:
        if node not in self._seen:
            self._seen[node] = None  # stays so if it is unknown, or depends on itself
            self._seen[node] = self._compute(node)
        if (known := self._seen[node]) is None:
            raise UnknownError
        return known

    def _compute(self, node: ast.expr) -> Known:
        self._budget.steps -= 1
        if self._budget.steps < 0 or self._budget.depth > _MAX_DEPTH:
            raise UnknownError
        assume = self.frame.assume
        if assume and isinstance(node, ast.Name | ast.Attribute | ast.Call) and (given := assume(self.module, node)):
            return given
        self._budget.depth += 1
        try:
            result = _READERS[type(node)](self, node)
        finally:
            self._budget.depth -= 1
        if isinstance(result.data, Opaque):
            raise UnknownError
        if isinstance(result.data, list | tuple | dict):
            self._budget.steps -= len(result.data) // 16
        return result

    def item(self, node: ast.expr) -> Known:
        """The value, or a stand-in for it."""
        try:
            return self.value(node)
        except _FAILURES:
            if self._budget.steps < 0:
                raise UnknownError from None
            name = "" if isinstance(node, ast.Call) else self.module.qualified(node)
            return self._literal(Opaque(name or self.module.source.segment(node)), node)

    def truth(self, node: ast.expr) -> bool | None:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self.truth(node.operand)
            return None if inner is None else not inner
        if isinstance(node, ast.BoolOp):
            deciding = isinstance(node.op, ast.Or)
            outcomes = [self.truth(part) for part in node.values]
            return deciding if deciding in outcomes else None if None in outcomes else not deciding
        try:
            return data.truth(self.value(node).data)
        except _FAILURES:
            return None

    def _literal(self, made: object, node: ast.AST, *parts: Known) -> Known:
        return Value(made, merged((self.module.source.place(node),), *(part.origins for part in parts)))

    def constant(self, node: ast.Constant) -> Known:
        return self._literal(node.value, node)

    def _items(self, nodes: list[ast.expr]) -> list[Known]:
        items: list[Known] = []
        for node in nodes:
            items += data.spread(self.item(node.value)) if isinstance(node, ast.Starred) else [self.item(node)]
        return items

    def sequence(self, node: ast.List | ast.Tuple | ast.Set) -> Known:
        items = self._items(node.elts)
        return self._literal(data.sequence(items, as_tuple=isinstance(node, ast.Tuple)), node, *items)

    def mapping(self, node: ast.Dict) -> Known:
        made: dict[Any, Any] = {}
        values = [self.item(value) for value in node.values]
        for key, value in zip(node.keys, values, strict=True):
            made |= {self.item(key).data: value.data} if key else _as_mapping(value.data)
        return self._literal(made, node, *values)

    def text(self, node: ast.JoinedStr) -> Known:
        parts = [self.item(part.value if isinstance(part, ast.FormattedValue) else part) for part in node.values]
        return self._literal(data.bounded("".join(data.as_text(part.data) for part in parts)), node, *parts)

    def binary(self, node: ast.BinOp) -> Known:
        return data.combine(node.op, self.item(node.left), self.item(node.right))

    def unary(self, node: ast.UnaryOp) -> Known:
        operand = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            return Value(not data.truth(operand.data), operand.origins)
        return Value({ast.USub: -operand.data, ast.UAdd: operand.data}[type(node.op)], operand.origins)

    def logical(self, node: ast.BoolOp) -> Known:
        for part in node.values[:-1]:
            if data.truth((value := self.value(part)).data) == isinstance(node.op, ast.Or):
                return value
        return self.value(node.values[-1])

    def comparison(self, node: ast.Compare) -> Known:
        if len(node.ops) == 1 and self.frame.env is not None and self._is_environment(node.comparators[0]):
            is_set = data.known(self.value(node.left).data) in self.frame.env
            return self._literal(is_set == isinstance(node.ops[0], ast.In), node)
        sides = [self.value(side) for side in (node.left, *node.comparators)]
        holds = all(
            data.COMPARISONS[type(op)](data.known(left.data), data.known(right.data))
            for op, left, right in zip(node.ops, sides, sides[1:], strict=False)
        )
        return Value(holds, merged(*(side.origins for side in sides)))

    def choice(self, node: ast.IfExp) -> Known:
        if (outcome := self.truth(node.test)) is None:
            return _agreed([self.value(node.body), self.value(node.orelse)])
        return self.value(node.body if outcome else node.orelse)

    def subscript(self, node: ast.Subscript) -> Known:
        if self._is_environment(node.value):
            return (self.frame.env or {})[self.value(node.slice).data]
        holder = self.value(node.value)
        if isinstance(node.slice, ast.Slice):
            bounds = (node.slice.lower, node.slice.upper, node.slice.step)
            part = slice(*(self.value(bound).data if bound else None for bound in bounds))
            if isinstance(holder.data, str):
                return Value(data.known(holder.data)[part], holder.origins)
            as_tuple = isinstance(holder.data, tuple)
            return Value(data.sequence(data.whole_items(holder)[part], as_tuple=as_tuple), holder.origins)
        return _element(holder, data.known(self.value(node.slice).data))

    def comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Known:
        rounds = list(self._rounds(node.generators))
        if isinstance(node, ast.DictComp):
            return self._literal({each.item(node.key).data: each.item(node.value).data for each in rounds}, node)
        items = [each.item(node.elt) for each in rounds]
        if self._budget.steps < 0:
            raise UnknownError
        return self._literal(data.sequence(items), node, *items)

    def _rounds(self, generators: list[ast.comprehension]) -> Iterator["_Evaluator"]:
        if not generators:
            yield self
            return
        for item in data.whole_items(self.value(generators[0].iter)):
            self._budget.steps -= 1
            inner = self._in(self.module, {**self.frame.names, **unpack(generators[0].target, item)})
            outcomes = [inner.truth(test) for test in generators[0].ifs]
            if self._budget.steps < 0 or (False not in outcomes and None in outcomes):
                raise UnknownError
            if all(outcomes):
                yield from inner._rounds(generators[1:])

    def name(self, node: ast.Name) -> Known:
        if node.id == "__file__":
            return Value(f"{ROOT}/{self.module.path}")
        bindings = self.module.scopes.reaching(node)
        if not bindings or any(binding.how in (How.IMPORTED, How.DEFINED) for binding in bindings):
            return self._definition(node)
        at_top = self.module.source.function_of(bindings[0].node) is None and self.module.source.function_of(node)
        return (self._in(self.module) if at_top and bindings[0].how is How.ASSIGNED else self)._variable(
            node.id, bindings, node
        )

    def attribute(self, node: ast.Attribute) -> Known:
        if self.module.qualified(node) == "sys.executable":
            return self._literal("python", node)
        if node.attr in ("parent", "parents", "name", "stem", "suffix") and self.module.resolve(node) is None:
            path = self.value(node.value)
            return Value(data.path_attribute(path.data, node.attr), path.origins)
        return self._definition(node)

    def _definition(self, node: ast.Name | ast.Attribute) -> Known:
        found = self.module.resolve(node)
        if found is None or not found.bindings:
            raise UnknownError
        if isinstance(node, ast.Name) and len(self.module.scopes.reaching(node)) > 1:
            raise UnknownError  # imported, with a fallback
        owner = found.module
        is_state = isinstance(node, ast.Attribute) and owner.source.function_of(found.bindings[0].node) is not None
        if is_state and not owner.project.is_harness(owner.path):
            raise UnknownError  # an object of the code under test
        value = self._in(owner)._variable("", list(found.bindings), owner.source.tree)
        if is_state and isinstance(value.data, list | dict) and not value.data:
            return Value(_opened(value), value.origins)  # it is there to be filled
        return value

    def _variable(self, name: str, bindings: list[Binding], at: ast.AST) -> Known:
        scopes = self.module.scopes
        candidates: list[Known] = []
        for binding in bindings:
            outcomes = [(self.truth(test), wanted) for test, wanted in self._guards_between(binding.node, at)]
            if any(outcome is not None and outcome != wanted for outcome, wanted in outcomes):
                continue
            certain = not binding.remote and (
                scopes.always_precedes(binding.node, at) or self._only_guarded(binding.node, at, outcomes)
            )
            if binding.how is How.MUTATED:
                candidates = [self._mutated(value, binding, certain) for value in candidates]
            else:
                candidates = [*([] if certain else candidates), self._bound(name, binding)]
        return _agreed(candidates)

    def _guards_between(self, node: ast.AST, at: ast.AST) -> list[tuple[ast.expr, bool]]:
        guards = list(self.module.scopes.guards(node))
        shared = set(self.module.scopes.guards(at)) if guards else set()
        return [guard for guard in guards if guard not in shared]

    def _only_guarded(self, node: ast.AST, at: ast.AST, outcomes: list[tuple[bool | None, bool]]) -> bool:
        """Whether nothing but conditions that are known to hold stands between the node and its running."""
        if not outcomes or any(outcome is None for outcome, _ in outcomes):
            return False
        outer: ast.AST = self.module.source.statement_of(node)
        while isinstance(parent := self.module.source.parent(outer), ast.If):
            outer = parent
        return self.module.scopes.always_precedes(outer, at)

    def _bound(self, name: str, binding: Binding) -> Known:
        if binding.how in (How.PARAMETER, How.ITERATED, How.ENTERED):
            return self.frame.names.get(name) or Value(Opaque(name))
        if binding.how is not How.ASSIGNED or binding.value is None:
            raise UnknownError
        value = self.item(binding.value)
        if isinstance(value.data, list | dict) and name and self.module.scopes.is_changed_unseen(name, binding.node):
            value = Value(_opened(value), value.origins)
        for index in binding.position:
            value = _element(value, index)
        line = self.module.source.place(binding.node)
        return Value(value.data, merged(value.origins, (replace(line, end_line=line.line),)))

    def _mutated(self, value: Known, binding: Binding, certain: bool) -> Known:
        node = binding.node
        method, given = (last_name(node), node.args) if isinstance(node, ast.Call) else ("", [])
        if isinstance(value.data, dict):
            return Value(value.data | self._update(node, certain, value.data), value.origins)
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            operand = self.item(node.value) if certain else Value(Opaque(""))
            return data.combine(node.op, value, operand)
        if method in ("append", "extend", "add") and given:
            item = self.item(given[0])
            added = [Value(Gap())] if not certain else data.spread(item) if method == "extend" else [item]
            return Value(data.sequence([*data.spread(value), *added]), merged(value.origins, item.origins))
        raise UnknownError

    def _update(self, node: ast.AST, certain: bool, held: dict[Any, Any]) -> dict[Any, Any]:
        match node:
            case ast.Assign([ast.Subscript(_, key)], assigned):
                update = {self.item(key).data: self.item(assigned).data}
            case ast.Call(ast.Attribute(_, "update"), given, keywords):
                update = _as_mapping(self.item(given[0]).data) if given else {}
                update = update | self._keywords(keywords)
            case ast.Call(ast.Attribute(_, "setdefault"), [key, default]):
                update = {name: held.get(name, self.item(default).data) for name in (self.item(key).data,)}
            case ast.Call(ast.Attribute(_, "pop"), [key, *_]):
                return {self.item(key).data: Opaque(""), Gap(): Opaque("")}
            case _:
                raise UnknownError
        if certain and not any(isinstance(key, Opaque) for key in update):
            return update
        return dict.fromkeys([*update, Gap()], Opaque(""))

    def _keywords(self, keywords: list[ast.keyword]) -> dict[Any, Any]:
        made: dict[Any, Any] = {}
        for keyword in keywords:
            given = self.item(keyword.value).data
            made |= {keyword.arg: given} if keyword.arg else _as_mapping(given)
        return made

    def _is_environment(self, node: ast.expr) -> bool:
        return last_name(node) == "environ" and self.module.qualified(node) == "os.environ"

    def call(self, node: ast.Call) -> Known:
        name = self.module.qualified(node)
        if name in ("os.getenv", "os.environ.get"):
            return self._setting(node)
        if name == "os.environ.copy":
            return Value({Gap(): Opaque("")})
        if name == "dict":
            start = _as_mapping(self.item(node.args[0]).data) if node.args else {}
            return self._literal(start | self._keywords(node.keywords), node)
        if name in data.FUNCTIONS and all(keyword.arg == "strict" for keyword in node.keywords):
            given = self._items(node.args)
            return Value(data.FUNCTIONS[name](*given), merged(*(value.origins for value in given)))
        if (callee := self.module.resolve(node)) and callee.function:
            self._budget.library_calls -= not self.module.project.is_harness(callee.module.path)
            if self._budget.library_calls < 0:
                raise UnknownError
            return _Evaluator(callee.module, self.frame_for(node, callee), self._budget)._result(callee.function)
        if not isinstance(node.func, ast.Attribute):
            raise UnknownError
        target, given = self.value(node.func.value), self._items(node.args)
        origins = merged(target.origins, *(value.origins for value in given))
        return Value(data.call_method(target, node.func.attr, given), origins)

    def _setting(self, node: ast.Call) -> Known:
        key, default = argument(node, 0, "key"), argument(node, 1, "default")
        if self.frame.env is None or key is None:
            raise UnknownError
        if found := self.frame.env.get(data.known(self.value(key).data)):
            if found.data == HOLE:
                raise UnknownError
            return found
        return self.value(default) if default else self._literal(None, node)

    def frame_for(self, call: ast.Call, callee: Definition) -> Frame:
        if callee.function is None:
            return replace(self.frame, names={})
        signature = callee.function.args
        given = passed(call, callee.function)
        hidden = any(isinstance(each, ast.Starred) for each in call.args) or any(not k.arg for k in call.keywords)
        names: dict[str, Callable[[], Known]] = {}
        for parameter, default in parameters(signature):
            if parameter.arg in given:
                names[parameter.arg] = partial(self.item, given[parameter.arg])
            elif default and not hidden:
                names[parameter.arg] = partial(self._in(callee.module).item, default)
        if signature.vararg:
            rest = [each for each in call.args if each not in given.values()]
            names[signature.vararg.arg] = lambda: Value(data.sequence(self._items(rest), as_tuple=True))
        if signature.kwarg:
            names[signature.kwarg.arg] = lambda: Value(self._keywords([k for k in call.keywords if k.arg not in given]))
        return replace(self.frame, names=_Arguments(names))

    def _result(self, function: Function) -> Known:
        source = self.module.source
        decorated = any(last_name(mark) not in _TRANSPARENT for mark in function.decorator_list)
        if decorated or source.within(function, ast.Yield, ast.YieldFrom):
            raise UnknownError
        results: list[Known] = []
        if not self._returns(function.body, results):
            results.append(Value(None))
        return _agreed(results)

    def _returns(self, block: list[ast.stmt], results: list[Known]) -> bool:
        """Collects what the block may return, and tells whether it always ends the function."""
        for statement in block:
            if isinstance(statement, ast.Return):
                results.append(self.value(statement.value) if statement.value else Value(None))
            if isinstance(statement, ast.Return | ast.Raise):
                return True
            if isinstance(statement, ast.If):
                outcome = self.truth(statement.test)
                branches = [
                    b for b, taken in ((statement.body, True), (statement.orelse, False)) if outcome in (taken, None)
                ]
            elif isinstance(statement, ast.Try):
                branches = [statement.body + statement.orelse, *(handler.body for handler in statement.handlers)]
            elif isinstance(statement, ast.With):
                branches = [statement.body]
            elif isinstance(statement, ast.For | ast.While | ast.Match):
                if self.module.source.within(statement, ast.Return):
                    raise UnknownError
                continue
            else:
                continue
            endings = [self._returns(branch, results) for branch in branches]
            if all(endings):
                return True
        return False


def unpack(target: ast.expr, value: Known) -> dict[str, Known | None]:
    """The names that a loop's target binds for one item, to be put in a `Frame`."""
    if isinstance(target, ast.Name):
        return {target.id: value}
    items = data.items_of(value) if data.is_whole(value.data) else None
    if not isinstance(target, ast.Tuple | ast.List) or items is None or len(items) != len(target.elts):
        return {node.id: None for node in ast.walk(target) if isinstance(node, ast.Name)}
    return {name: v for part, item in zip(target.elts, items, strict=True) for name, v in unpack(part, item).items()}


def _element(holder: Known, key: Any) -> Known:
    if isinstance(holder.data, dict | range):
        return Value(holder.data[key], holder.origins)
    if isinstance(holder.data, str):
        return Value(data.known(holder.data)[key], holder.origins)
    items = data.spread(holder)
    if any(isinstance(item.data, Gap) for item in (items[: key + 1] if key >= 0 else items[key:])):
        raise UnknownError
    return Value(items[key].data, merged(items[key].origins, holder.origins[-1:]))


def _opened(container: Known) -> Any:
    """The container, with room for items that were added out of sight."""
    if isinstance(container.data, dict):
        return container.data | {Gap(): Opaque("")}
    return data.sequence([*data.spread(container), Value(Gap())])


def _as_mapping(given: object) -> dict[Any, Any]:
    return given if isinstance(given, dict) else {Gap(): Opaque("")}


def _agreed(values: list[Known]) -> Known:
    if not values or (len(values) > 1 and any(not data.is_known(v.data) or v.data != values[0].data for v in values)):
        raise UnknownError
    return Value(values[0].data, merged(*(value.origins for value in values)))


_READERS: dict[type, Callable[[_Evaluator, Any], Known]] = {
    ast.Constant: _Evaluator.constant,
    ast.Name: _Evaluator.name,
    ast.Attribute: _Evaluator.attribute,
    ast.Call: _Evaluator.call,
    ast.Dict: _Evaluator.mapping,
    ast.JoinedStr: _Evaluator.text,
    ast.BinOp: _Evaluator.binary,
    ast.UnaryOp: _Evaluator.unary,
    ast.BoolOp: _Evaluator.logical,
    ast.Compare: _Evaluator.comparison,
    ast.IfExp: _Evaluator.choice,
    ast.Subscript: _Evaluator.subscript,
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _Evaluator.sequence),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _Evaluator.comprehension),
}
