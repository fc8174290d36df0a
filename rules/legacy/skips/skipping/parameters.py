"""Guards that hold for every case of a parametrized test."""

import ast
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from rules.core.announcements import says_it_is_off
from rules.core.finding import Severity
from rules.core.place import Place
from rules.core.prose import code, listed
from rules.core.regex import regex
from rules.legacy.python.data import Opaque
from rules.legacy.python.scopes import How
from rules.legacy.python.values import Frame, Known, condition, enter
from rules.legacy.skips.skipping.verdict import Verdict
from rules.legacy.suites.axes import axes_naming
from rules.legacy.suites.formulas import Atom, atoms_of, truth_of
from rules.legacy.suites.frames import in_tests
from rules.legacy.suites.guards import Guard
from rules.legacy.suites.model import Test

_MAX_CASES = 2000
_DTYPE = regex(r"(torch|jax\.numpy|numpy|cupy)\.((bfloat|float|complex|u?int)\d+\w*)")

Values = Mapping[str, Known | None]


def skipped_parameters(test: Test, guards: list[Guard]) -> Verdict | None:
    """Guards in the test's body that hold for each of its cases."""
    source = test.module.source
    own = [guard for guard in guards if guard.place.overlaps(source.extent(test.function))]
    parts = [atom.node for guard in own for atom in atoms_of(guard.formula) if _is_in(test, atom)]
    parts += [guard.call for guard in own if guard.call]
    names = {node.id for part in parts for node in source.within(part, ast.Name)}
    axes = axes_naming(test, names) if names else ()
    if not axes or not all(axis.rows for axis in axes):
        return None
    culprits: dict[Guard, None] = {}
    narrowed = replace(test, find_axes=lambda _: axes)
    for number, case in enumerate(narrowed.cases()):
        holding = (guard for guard in own if _holds_for(test, guard, case.values))
        if number > _MAX_CASES or (guard := next(holding, None)) is None:
            return None
        culprits[guard] = None
    if all(says_it_is_off(guard.reason) for guard in culprits):
        return None
    first, *others = culprits
    used = listed([code(name) for axis in axes for name in axis.names if name in names])
    return Verdict(
        subject="every parameter skipped",
        place=first.place,
        cause=f"{listed([code(guard.text) for guard in culprits], conjunction='or')} holds for every value of {used}",
        advice="Is the guard too wide, or is a parameter missing?",
        related=(*(guard.place.noted("skips the rest") for guard in others), *_parameter_lines(narrowed)),
        severity=Severity.HIGH,
    )


def _is_in(test: Test, atom: Atom) -> bool:
    return atom.module is test.module and test.module.source.contains(test.function, atom.node)


def _holds_for(test: Test, guard: Guard, values: Values) -> bool | None:
    helper = test.module.resolve(guard.call) if guard.call else None

    def judge(atom: Atom) -> bool | None:
        if atom.fixed is not None or not isinstance(atom.node, ast.expr):
            return atom.fixed
        if _is_in(test, atom):
            frame = replace(in_tests(atom.frame), names=values)
        elif guard.call and helper and atom.module.source.function_of(atom.node) is helper.node:
            frame = enter(test.module, guard.call, helper, in_tests(Frame(values)))
        else:
            return None
        holds = condition(atom.module, atom.node, frame)
        return _compares_dtype(atom, frame.names) if holds is None else holds

    return truth_of(guard.formula, judge)


def _compares_dtype(atom: Atom, values: Values) -> bool | None:
    """Element types have no value here, but two that are named by their widths can be told apart."""
    module, node = atom.module, atom.node
    if not isinstance(node, ast.Compare) or len(node.ops) > 1 or not isinstance(node.left, ast.Name):
        return None
    value, (operator,), (right,) = values.get(node.left.id), node.ops, node.comparators
    is_parameter = [each.how for each in module.scopes.reaching(node.left)] == [How.PARAMETER]
    if not is_parameter or value is None or not isinstance(value.data, Opaque):
        return None
    names = [value.data.text, *map(module.qualified, getattr(right, "elts", [right]))]
    if not all(map(_DTYPE.fullmatch, names)) or len({name.rpartition(".")[0] for name in names}) > 1:
        return None
    return (names[0] in names[1:]) == isinstance(operator, ast.Eq | ast.Is | ast.In)


def _parameter_lines(test: Test) -> Iterator[Place]:
    for axis in test.axes:
        yield from (place.noted("the parameters") for place in (axis.place, *axis.origins[:1]))
