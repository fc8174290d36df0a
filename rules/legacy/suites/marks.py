"""The marks that decorators, `pytestmark` and `marks=` give, through aliases and helpers."""

import ast
import re

from msgspec import Struct, field

from rules.core.place import Place
from rules.core.regex import regex
from rules.legacy.python.module import Definition, Module, last_name
from rules.legacy.python.scopes import Binding, How
from rules.legacy.python.values import Frame, condition, enter
from rules.legacy.suites.model import Mark
from rules.syntax.python.source import Function

_MAX_DEPTH = 6
_MAX_STEPS = 400
_UNITTEST = {"unittest.skip": "skip", "unittest.skipIf": "skipif", "unittest.skipUnless": "skipunless"}
_ADDS_NO_MARK = regex(
    r"(staticmethod|classmethod|property|unittest|mock|functools|contextlib|typing|abc|torch(?!\.testing)|triton|jax"
    r"|numpy|tenacity)(\.|$)"
)


class Marks(Struct):
    known: list[Mark] = field(default_factory=list)
    unknown: list[Place] = field(default_factory=list)
    """What may add others, noted with its name."""
    steps: int = 0

    def add_decorators(self, module: Module, definition: Function | ast.ClassDef) -> None:
        for decorator in reversed(definition.decorator_list):
            self.add(module, decorator)

    def add_pytestmark(self, module: Module, scope: ast.AST) -> None:
        bindings = module.scopes.final(scope, "pytestmark")
        for binding in bindings:
            node = binding.node
            value = node.args[-1] if isinstance(node, ast.Call) and node.args else binding.value
            is_certain = module.scopes.always_precedes(node, scope)
            if value is None or not is_certain:
                self.unknown.append(module.source.place(node, "pytestmark"))
            else:
                self.add(module, value)

    def add(self, module: Module, node: ast.expr, frame: Frame | None = None) -> None:
        """A mark, or a list of them."""
        for item in node.elts if isinstance(node, ast.List | ast.Tuple) else [node]:
            self.steps = 0
            if not self._follow(module, item, frame or Frame(), module.source.place(item), 0):
                self.unknown.append(module.source.place(item, module.qualified(item) or last_name(item)))

    def _follow(self, module: Module, node: ast.expr, frame: Frame, place: Place, depth: int) -> bool:
        """Adds the marks that the expression stands for, and tells whether those are all."""
        self.steps += 1
        if depth > _MAX_DEPTH or self.steps > _MAX_STEPS:
            return False
        parts = _parts(module, node, frame)
        if parts is not None:
            outcomes = [self._follow(module, part, frame, place, depth + 1) for part in parts]
            return all(outcomes)
        call = node if isinstance(node, ast.Call) else None
        if call and isinstance(call.func, ast.Call):  # a mark that is applied by hand
            return self._follow(module, call.func, frame, place, depth + 1)
        qualified = module.qualified(node)
        if name := _mark_name(qualified):
            self.known.append(Mark(name, place, call, module, frame))
            return True
        if _ADDS_NO_MARK.match(qualified):
            return True
        found = module.resolve(node)
        if found and found.function:
            inner = enter(module, call, found, frame) if call else Frame()
            return self._follow_helper(found, found.function, inner, place, depth)
        value = _only_value(found.bindings) if found else None
        if found is None or value is None:
            return False
        if call and (name := _mark_name(found.module.qualified(value))) and not isinstance(value, ast.Call):
            self.known.append(Mark(name, place, call, module, frame))
            return True
        return self._follow(found.module, value, frame if found.module is module else Frame(), place, depth + 1)

    def _follow_helper(self, helper: Definition, function: Function, frame: Frame, place: Place, depth: int) -> bool:
        if not _may_mark(helper, depth=2):
            return True
        returns = helper.module.source.within(function, ast.Return)
        if len(returns) == 1 and returns[0] in function.body and returns[0].value:
            return self._follow(helper.module, returns[0].value, frame, place, depth + 1)
        return False


def _parts(module: Module, node: ast.expr, frame: Frame) -> list[ast.expr] | None:
    if isinstance(node, ast.List | ast.Tuple):
        return node.elts
    if isinstance(node, ast.Starred):
        return [node.value]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return [node.left, node.right]
    if isinstance(node, ast.IfExp) and (outcome := condition(module, node.test, frame)) is not None:
        return [node.body if outcome else node.orelse]
    return None


def _mark_name(qualified: str) -> str | None:
    if qualified.startswith("pytest.mark."):
        return qualified.split(".")[2]
    return _UNITTEST.get(qualified)


def _only_value(bindings: tuple[Binding, ...]) -> ast.expr | None:
    is_plain = len(bindings) == 1 and bindings[0].how is How.ASSIGNED and not bindings[0].position
    return bindings[0].value if is_plain else None


def _may_mark(helper: Definition, depth: int) -> bool:
    """Whether a function, or one that it uses, has anything to do with marks."""
    source = helper.module.source
    names = source.within(helper.node, ast.Name, ast.Attribute)
    if any(re.fullmatch(r"(pytest)?mark|parametrize|skip(If|Unless)", last_name(node)) for node in names):
        return True
    used = (helper.module.resolve(node) for node in names if isinstance(node, ast.Name)) if depth else ()
    others = {found.node: found for found in used if found and found.module is helper.module}
    return any(
        _may_mark(found, depth - 1)
        for node, found in others.items()
        if not source.contains(helper.node, node) and not isinstance(node, ast.ClassDef | ast.Module)
    )
