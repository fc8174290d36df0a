"""What a played C expression comes to, and the arithmetic on that.

The fault is in the distance between two results, such as `fabs(got - wanted)`. A number that follows from it is
`struck`, and is computed as IEEE 754 has it. An unknown number beside it is taken for a scale or a tolerance.
"""

import math
import operator
from collections.abc import Iterable

from msgspec import Struct

Roots = frozenset[str]
NO_ROOTS: Roots = frozenset()
_TOLERANCE = 1e-6
COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt}
COMPARISONS |= {"<=": operator.le, ">=": operator.ge}
_SUMS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Value(Struct, frozen=True):
    number: float | None = None
    struck: bool = False
    own: str = ""
    """The data that it is, or is an element of."""
    roots: Roots = NO_ROOTS
    """All data that it depends on, other than through the fault."""
    real: bool = False
    """It is known to be of a floating type."""
    whole: bool = False
    """It is known to be of an integer type, and so is never NaN."""
    between: Roots = NO_ROOTS
    """For a difference: the data on its sides."""

    @property
    def is_nan(self) -> bool:
        return self.number is not None and math.isnan(self.number)


def mixed(values: Iterable[Value]) -> Value:
    """Something unknown that is made of these."""
    given = list(values)
    return Value(struck=any(each.struck for each in given), roots=NO_ROOTS.union(*(each.roots for each in given)))


def combined(symbol: str, left: Value, right: Value) -> Value:
    both = mixed((left, right))
    if both.struck and any(side.struck and side.number is None for side in (left, right)):
        return both
    if symbol in ("&&", "&", "||", "|"):
        return Value(_logical(symbol[0] == "&", left, right), both.struck, roots=both.roots)
    if both.struck:
        return _struck(symbol, left, right)
    if left.number is not None and right.number is not None:
        return Value(_computed(symbol, left.number, right.number), roots=both.roots)
    between = (
        frozenset(side.own for side in (left, right) if side.own and not side.whole) if symbol == "-" else NO_ROOTS
    )
    is_real = symbol in _SUMS and (left.real or right.real)
    return Value(roots=both.roots, real=is_real, between=left.between if symbol == "/" else between)


def _logical(needs_both: bool, left: Value, right: Value) -> float | None:
    """Beside the fault, an unknown operand is a guard that lets it through."""
    known = [bool(side.number) for side in (left, right) if side.number is not None]
    if len(known) == 2 or left.struck or right.struck or (not needs_both) in known:
        return float(all(known) if needs_both else any(known))
    return None


def _struck(symbol: str, left: Value, right: Value) -> Value:
    usual = 1.0 if symbol in ("*", "/") else 0.0 if symbol == "+" else _TOLERANCE
    first, second = (usual if side.number is None else side.number for side in (left, right))
    roots = NO_ROOTS.union(*(side.roots for side in (left, right) if side.number is not None))
    return Value(_computed(symbol, first, second), struck=True, roots=roots)


def _computed(symbol: str, left: float, right: float) -> float | None:
    if symbol in COMPARISONS:
        return float(COMPARISONS[symbol](left, right))
    return None if symbol not in _SUMS or (symbol == "/" and not right) else float(_SUMS[symbol](left, right))


def greater(name: str, left: Value, right: Value) -> Value:
    """`std::max(a, b)` is `a < b ? b : a`, and `fmax` gives whichever is a number."""
    if any(side.struck and side.number is None for side in (left, right)):
        return mixed((left, right))
    first, second = left.number or 0.0, right.number or 0.0
    return Value(second if first < second or (name != "max" and math.isnan(first)) else first, struck=True)
