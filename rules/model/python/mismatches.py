"""The fault in which compared values differ, or one of them is NaN."""

from collections.abc import Mapping

from rules.core.marks import Happening, Marks
from rules.core.place import Place
from rules.model.python.closeness import closeness_of
from rules.model.python.heap import Choice
from rules.model.python.objects import builtin_class
from rules.model.python.operations import Form, Operation
from rules.model.python.paths import maybe
from rules.model.python.values import Unknown, Val, marks_of, union
from rules.model.python.walker import Walker
from rules.model.world.faults import Fault

Site = tuple[tuple[tuple[Place, str], ...], Form, str]
"""An operation, as another play of the same code knows it."""
# Each gives zero, or nothing, for a mask that is false throughout. From the references of torch and NumPy.
_KEEPS_ZERO = """
    sum any mean max item float double int bool long to cpu numpy tolist flatten astype
    nonzero count_nonzero argwhere numel len truediv mul and logical_and
"""
_NOTHING = "nothing"
_ZERO_AGAINST_A_LIMIT = {"lt": True, "le": True, "gt": False, "ge": False}


class Mismatch(Fault, eq=False, kw_only=True):
    """Each site's outcome is open and carries its own row, so one play shows where the outcomes of many go."""

    rows: Mapping[Site, Happening]
    is_nan: bool = False
    """The sites test that an error is too large, and so are false."""
    spent: set[Site] | None = None
    """If given, each site is open only the first time, and is then put here."""


def site_of(operation: Operation) -> Site:
    return operation.calls, operation.form, operation.name


def answer(it: Walker, operation: Operation) -> Val:
    fault, result = it.play.fault, operation.result
    if type(fault) is not Mismatch:
        return result
    if (row := fault.rows.get(site := site_of(operation))) is None or site in (fault.spent or ()):
        return _from_nothing(operation) if fault.is_nan else result
    if fault.spent is not None and not it.rehearsal:
        fault.spent.add(site)
    marks = union(frozenset([fault, row]), result.marks)
    if fault.is_nan:
        return _nothing(marks)
    if operation.form is Form.CHECK and result.data is not False:
        return maybe(marks)
    if operation.form is not Form.OPERATOR and raises_on_mismatch(operation):
        error = it.new_error(builtin_class(AssertionError), Val(Unknown(kind=str), (), marks))
        control = it.control
        it.decide(maybe(marks), lambda: None, lambda: it.raise_(error))
        it.control = control
        return result
    if type(result.data) is Unknown and (choice := result.data.choice):  # whatever it tells apart depends on it
        choice.marks = union(choice.marks, marks)
    return result.marked(marks)


def raises_on_mismatch(operation: Operation) -> bool:
    closeness = closeness_of(operation)
    return closeness.raises if closeness else operation.name.rpartition(".")[2].lstrip("_").startswith("assert")


def _nothing(marks: Marks) -> Val:
    """A mask that is false throughout, or how many places it marks."""
    zero = Unknown(kind=int)
    zero.choice, zero.attribute = Choice(marks), _NOTHING
    zero.choice.content = False
    return Val(zero, (), marks)


def _from_nothing(operation: Operation) -> Val:
    name, operands = operation.name.rpartition(".")[2], operation.operands
    zeros = [type(one.data) is Unknown and one.data.attribute == _NOTHING and not one.data.of for one in operands[:2]]
    if not any(zeros):
        return operation.result
    marks = marks_of([*operands, operation.result])
    if (name in _KEEPS_ZERO.split() and (zeros[0] or name in ("mul", "and", "logical_and"))) or (
        name in ("or", "logical_or") and all(zeros)
    ):
        return _nothing(marks)
    if name in _ZERO_AGAINST_A_LIMIT and zeros[0] and len(operands) == 2:  # no limit on mismatches is negative
        return Val(name in ("le", "ge") if operands[1].data == 0 else _ZERO_AGAINST_A_LIMIT[name], (), marks)
    return operation.result
