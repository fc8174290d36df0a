"""Turns a Python condition into a formula, through the flags and helpers that it uses."""

import ast
from collections.abc import Hashable

from msgspec.structs import replace

from rules.core.regex import regex
from rules.legacy.python import data
from rules.legacy.python.module import Definition, Module, last_name
from rules.legacy.python.scopes import Binding, How
from rules.legacy.python.values import Frame, condition, enter, evaluate
from rules.legacy.suites.formulas import CUDA, HIP, NEVER, Atom, Formula, Package, both, either, opposite
from rules.legacy.suites.frames import in_tests
from rules.model.python.finder import is_own
from rules.syntax.python.source import FUNCTIONS

GPU_PRESENT, GPU_COUNT = "torch.cuda.is_available()", "torch.cuda.device_count()"
CAPABILITY = "torch.cuda.get_device_capability()"
MAJOR, MINOR = f"{CAPABILITY}[0]", f"{CAPABILITY}[1]"
SM = f"{MAJOR} * 10 + {MINOR}"

_MAX_DEPTH = 12
_MAX_STEPS = 300
_MAX_STATEMENTS = 40
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}
_FINDS_PACKAGE = regex(r"\w*find_spec\w*|find_loader|_?(is|has)_(package|module)(_available|_installed)?")
_LIBRARY_FUNCTION = regex(
    r"torch\.[\w.]*\b(is_\w*(available|supported|built)|device_count|get_device_\w+|cudnn\.version|nccl\.version)"
    r"|jax\.(local_)?(device_count|devices)|jax\.default_backend|platform\.(system|machine)"
)
_PROPERTIES = "torch.cuda.get_device_properties()"
_SYNONYMS = {f"{_PROPERTIES}.major": MAJOR, f"{_PROPERTIES}.minor": MINOR}


class ConditionReader:
    """One reader for each condition: it counts its steps."""

    def __init__(self) -> None:
        self._steps = 0

    def read(self, module: Module, node: ast.expr, frame: Frame, depth: int = 0) -> Formula:
        self._steps += 1
        if depth > _MAX_DEPTH or self._steps > _MAX_STEPS:
            return Atom(module=module, node=node, subject=object())
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return opposite(self.read(module, operand, frame, depth + 1))
            case ast.BoolOp(operator, values):
                parts = [self.read(module, value, frame, depth + 1) for value in values]
                return both(*parts) if isinstance(operator, ast.And) else either(*parts)
            case ast.Call(ast.Name("bool"), [inner]):
                return self.read(module, inner, frame, depth + 1)
            case ast.Compare(_, [_], [_]):
                return self._comparison(module, node, frame, depth)
        return self._expanded(module, node, frame, depth) or _plain(module, node, frame)

    def _expanded(self, module: Module, node: ast.expr, frame: Frame, depth: int) -> Formula | None:
        if not isinstance(node, ast.Name | ast.Attribute | ast.Call):
            return None
        if package := _package_probe(module, node, frame):
            return package
        if isinstance(node, ast.Name) and len(bindings := module.scopes.reaching(node)) > 1:
            return self._flag(module, bindings, frame, depth)
        found = module.resolve(node)
        if isinstance(node, ast.Call):
            if found and found.function and _is_plain_function(found):
                inner = enter(module, node, found, in_tests(frame))
                return self._result(found.module, found.function.body, inner, depth + 1)
        elif found and found.bindings:
            return self._flag(found.module, list(found.bindings), frame if found.module is module else Frame(), depth)
        return None

    def _flag(self, module: Module, bindings: list[Binding], frame: Frame, depth: int) -> Formula | None:
        """A variable's truth: that of the last assignment that ran."""
        if len(bindings) > _MAX_STATEMENTS:
            return None
        result = None
        for binding in bindings:
            if binding.remote or binding.position or binding.how not in (How.ASSIGNED, How.IMPORTED):
                return None
            value = self.read(module, binding.value, frame, depth + 1) if binding.value else both()
            if result is None and len(bindings) == 1:
                return value
            if (ran := self._reached(module, binding.node, frame, depth)) is None:
                return None
            result = either(both(ran, value), both(opposite(ran), result or NEVER))
        return result

    def _reached(self, module: Module, statement: ast.AST, frame: Frame, depth: int) -> Formula | None:
        parts = []
        inner = statement
        for outer in module.source.ancestors(statement):
            if isinstance(outer, (*FUNCTIONS, ast.Module)):
                break
            if isinstance(outer, ast.If):
                test = self.read(module, outer.test, frame, depth + 1)
                parts.append(test if inner in outer.body else opposite(test))
            elif isinstance(outer, ast.Try) and len(outer.handlers) == 1 and inner not in outer.finalbody:
                fine = succeeds(module, outer)
                parts.append(opposite(fine) if inner in outer.handlers else fine)
            elif not isinstance(outer, ast.ExceptHandler):
                return None
            inner = outer
        return both(*parts)

    def _result(self, module: Module, block: list[ast.stmt], frame: Frame, depth: int) -> Formula | None:
        """The truth of what a block returns."""
        self._steps += 1
        if self._steps > _MAX_STEPS or len(block) > _MAX_STATEMENTS:
            return None
        for index, statement in enumerate(block):
            if isinstance(statement, ast.Return):
                return self.read(module, statement.value, frame, depth) if statement.value else NEVER
            if not module.source.within(statement, ast.Return):
                continue
            if isinstance(statement, ast.If):
                test, branches = self.read(module, statement.test, frame, depth), (statement.body, statement.orelse)
            elif isinstance(statement, ast.Try) and len(statement.handlers) == 1:
                test = succeeds(module, statement)
                branches = (statement.body + statement.orelse, statement.handlers[0].body)
            else:
                return None
            then, otherwise = (self._result(module, [*part, *block[index + 1 :]], frame, depth) for part in branches)
            return either(both(test, then), both(opposite(test), otherwise)) if then and otherwise else None
        return None

    def _comparison(self, module: Module, node: ast.Compare, frame: Frame, depth: int) -> Formula:
        operator: type = type(node.ops[0])
        left, right = node.left, node.comparators[0]
        operand = evaluate(module, right, in_tests(frame))
        if operand and (fixed := condition(module, node, in_tests(frame))) is not None:
            return Atom(module=module, node=node, subject=object(), fixed=fixed)
        if operand is None and operator not in (ast.In, ast.NotIn):
            left, operand, operator = right, evaluate(module, left, in_tests(frame)), _MIRRORED.get(operator, operator)
        is_member = operator in (ast.In, ast.NotIn)
        if operand is None or not data.is_known(operand.data) or (is_member and isinstance(operand.data, str)):
            return _plain(module, node, frame)
        if is_member and not isinstance(operand.data, list | tuple):
            return _plain(module, node, frame)
        if operand.data is None and operator in (ast.Is, ast.IsNot) and _is_none_or_true(module, left, frame):
            found = self.read(module, left, frame, depth + 1)
            return opposite(found) if operator is ast.Is else found
        atom = Atom(module=module, node=node, subject=subject_of(module, left, frame), frame=frame)
        atom = replace(atom, operator=operator, operand=operand.data, left=left)
        if operator in (ast.Eq, ast.NotEq) and operand.data is not None and _is_function(module, left):
            return replace(atom, fixed=operator is ast.NotEq, uncalled=left)
        candidates = operand.data if is_member else [operand.data]
        equates_a_tuple = atom.subject == CAPABILITY and operator in (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
        if equates_a_tuple and all(isinstance(each, int | float | str | list) for each in candidates):
            return replace(atom, fixed=operator in (ast.NotEq, ast.NotIn))
        return atom


def succeeds(module: Module, attempt: ast.Try) -> Formula:
    """That the body of a `try` raises nothing."""
    parts: list[Formula] = []
    for statement in attempt.body:
        if isinstance(statement, ast.Import):
            parts += [importable(module, statement, alias.name) for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            parts.append(importable(module, statement, "." * statement.level + (statement.module or "")))
        elif module.source.within(statement, ast.Call, ast.Raise, ast.Assert, ast.Attribute, ast.Subscript):
            parts.append(Atom(module=module, node=statement, subject=statement))
    return both(*parts)


def importable(module: Module, node: ast.AST, name: str) -> Atom:
    if "-" in name and last_name(node) in ("importorskip", "find_spec"):
        return Atom(module=module, node=node, subject=("misnamed", name), fixed=False)
    is_ours = is_own(module.project, name, module.path)
    return Atom(module=module, node=node, subject=("import", name) if is_ours else Package(name.partition(".")[0]))


def _package_probe(module: Module, node: ast.expr, frame: Frame) -> Atom | None:
    if not (isinstance(node, ast.Call) and node.args and _FINDS_PACKAGE.fullmatch(last_name(node))):
        return None
    name = evaluate(module, node.args[0], frame)
    return (
        importable(module, node, name.data)
        if name and isinstance(name.data, str) and data.is_known(name.data)
        else None
    )


def _is_none_or_true(module: Module, node: ast.expr, frame: Frame) -> bool:
    module, node, _ = definition_of(module, node)
    if isinstance(node, ast.Name) and len(bindings := module.scopes.reaching(node)) > 1:
        others = [binding.value for binding in bindings if binding.how is not How.IMPORTED]
        return all(isinstance(value, ast.Constant) and value.value is None for value in others)
    return "find_" in last_name(node) and _package_probe(module, node, frame) is not None


def _plain(module: Module, node: ast.expr, frame: Frame) -> Atom:
    atom = Atom(module=module, node=node, subject=subject_of(module, node, frame), frame=frame)
    if _is_function(module, node):
        return replace(atom, fixed=True, uncalled=node)
    if (
        isinstance(node, ast.Call)
        and module.qualified(node) == "hasattr"
        and subject_of(module, node.args[0], frame) == "torch.version"
    ):
        return replace(atom, subject="torch.version")
    is_filled = isinstance(node, ast.Tuple | ast.JoinedStr) and not module.source.within(node, ast.Starred)
    is_filled = is_filled and bool(getattr(node, "elts", None))
    return replace(atom, fixed=True if is_filled else condition(module, node, in_tests(frame)))


def _is_plain_function(found: Definition) -> bool:
    function = found.function
    return function is not None and all("cache" in last_name(mark) for mark in function.decorator_list)


def _is_function(module: Module, node: ast.expr) -> bool:
    if not isinstance(node, ast.Name | ast.Attribute):
        return False
    if isinstance(node, ast.Name) and len(module.scopes.reaching(node)) > 1:
        return False  # imported, with a fallback
    if _LIBRARY_FUNCTION.fullmatch(module.qualified(node)):
        return True
    found = module.resolve(node)
    if found is None or not _is_plain_function(found):
        return False
    scope = found.module.scopes.scope_of(found.node)
    return len(found.module.scopes.bindings(scope).get(getattr(found.node, "name", ""), [])) == 1


def definition_of(module: Module, node: ast.expr) -> tuple[Module, ast.expr, tuple[int, ...]]:
    """The expression behind a name that is assigned once, and the name's position where that is unpacked."""
    for _ in range(_MAX_DEPTH):
        is_single = isinstance(node, ast.Attribute) or (
            isinstance(node, ast.Name) and len(module.scopes.reaching(node)) < 2
        )
        found = module.resolve(node) if is_single else None
        if found is None or len(found.bindings) != 1:
            break
        binding = found.bindings[0]
        if binding.how is not How.ASSIGNED or binding.remote or binding.value is None:
            break
        module, node = found.module, binding.value
        if binding.position:
            return module, node, binding.position
    return module, node, ()


def subject_of(module: Module, node: ast.expr, frame: Frame) -> Hashable:
    if name := _library_subject(module, node, 0):
        return name
    module, node, position = definition_of(module, node)
    names = module.source.within(node, ast.Name)
    meanings = tuple(tuple(module.scopes.reaching(name)) for name in names)
    return module.path, module.source.segment(node), position, meanings, id(frame) if frame.names else 0


def _sole_return(found: Definition | None) -> tuple[Module, ast.expr] | None:
    if found is None or found.function is None or not _is_plain_function(found):
        return None
    returns, last = found.module.source.within(found.function, ast.Return), found.function.body[-1]
    return (found.module, returns[0].value) if returns == [last] and returns[0].value else None


def _library_subject(module: Module, node: ast.expr, depth: int) -> str | None:
    """Such as `torch.cuda.get_device_capability()[0]`, however it is spelled."""
    if depth > _MAX_DEPTH:
        return None
    module, node, position = definition_of(module, node)
    name = None
    match node:
        case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(attribute)), *_]):
            name = f"{module.qualified(owner)}.{attribute}"
            name = name if name in (HIP, CUDA) else None
        case ast.Call(_, given, keywords) if called := module.qualified(node):
            is_device_query = called.startswith("torch.cuda.get_device_")
            name = f"{called}()" if is_device_query or not (given or keywords) else None
        case ast.Call(_, [], []) if returned := _sole_return(module.resolve(node)):
            name = _library_subject(*returned, depth + 1)
        case ast.BinOp(ast.BinOp(tens, ast.Mult(), ast.Constant(10)), ast.Add(), units):
            parts = [_library_subject(module, part, depth + 1) for part in (tens, units)]
            name = SM if parts == [MAJOR, MINOR] else None
        case ast.Subscript(owner, ast.Constant(int(index))) if inner := _library_subject(module, owner, depth + 1):
            name = f"{inner}[{index}]"
        case ast.Attribute(owner, attribute):
            inner = _library_subject(module, owner, depth + 1)
            name = module.qualified(node) or (inner and f"{inner}.{attribute}")
        case ast.Name():
            name = module.qualified(node)
    return _SYNONYMS.get(name, name) + "".join(f"[{index}]" for index in position) if name else None
