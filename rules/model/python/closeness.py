"""The comparisons that libraries offer, and the tolerances that they take. Each row follows its library's reference."""

from collections.abc import Mapping

from msgspec import Struct

from rules.model.python.operations import Form, Operation
from rules.model.python.values import Val


class Closeness(Struct, frozen=True):
    raises: bool
    """On a mismatch. Otherwise it returns the verdict."""
    defaults: Mapping[str, float | None]
    """Its tolerances, in the order in which they follow its operands."""
    operands: int = 2


_EXACT: dict[str, float | None] = {"rtol": 0.0, "atol": 0.0}
_ARRAY_LIBRARIES = ("numpy", "cupy", "jax.numpy")
_TESTING = ("numpy.testing", "cupy.testing")
_ALLCLOSE = Closeness(False, {"rtol": 1e-5, "atol": 1e-8})
_FUNCTIONS = {
    **{f"{home}.{name}": _ALLCLOSE for home in ("torch", *_ARRAY_LIBRARIES) for name in ("allclose", "isclose")},
    **{f"{home}.array_equal": Closeness(False, _EXACT) for home in _ARRAY_LIBRARIES},
    **dict.fromkeys(("torch.equal", "torch.eq", "numpy.array_equiv", "filecmp.cmp"), Closeness(False, _EXACT)),
    "math.isclose": Closeness(False, {"rel_tol": 1e-9, "abs_tol": 0.0}),
    "pytest.approx": Closeness(False, {"rel": 1e-6, "abs": 1e-12}, operands=1),
    **{f"{home}.assert_allclose": Closeness(True, {"rtol": 1e-7, "atol": 0.0}) for home in _TESTING},
    **{f"{home}.assert_array_equal": Closeness(True, _EXACT) for home in _TESTING},
    **{f"{home}.assert_array_almost_equal": Closeness(True, {"decimal": 6}) for home in _TESTING},
    "numpy.testing.assert_equal": Closeness(True, _EXACT),
    "numpy.testing.assert_almost_equal": Closeness(True, {"decimal": 7}),
    "numpy.testing.assert_approx_equal": Closeness(True, {"significant": 7}),
    # These go by the dtype. The loosest, bfloat16's, stands for all.
    "torch.testing.assert_close": Closeness(True, {"rtol": 1.6e-2, "atol": 1e-5}),
    "torch.testing.assert_allclose": Closeness(True, {"rtol": None, "atol": None}),
    "triton.testing.assert_close": Closeness(True, {"atol": 1e-2, "rtol": 0.0}),
}
_METHODS = {"allclose": _ALLCLOSE, "isclose": _ALLCLOSE, "equal": Closeness(False, _EXACT)}
_METHODS["assertAlmostEqual"] = Closeness(True, {"places": 7, "msg": None, "delta": None}, operands=3)
_METHODS["equals"] = _METHODS["equal"]
"""Of a tensor, of a pandas frame, and of a `TestCase` that is not modelled."""


def closeness_of(operation: Operation) -> Closeness | None:
    table = _FUNCTIONS if operation.form is Form.CALL else _METHODS if operation.form is Form.METHOD else {}
    return table.get(operation.name)


def tolerances_of(operation: Operation, closeness: Closeness) -> dict[str, Val | None]:
    """What the call is given for each. None where it leaves one out."""
    by_position = {} if closeness.defaults is _EXACT else operation.operands[closeness.operands :]
    given = dict(zip(closeness.defaults, by_position, strict=False)) | operation.arguments.named
    return {name: given.get(name, operation.arguments.others) for name in closeness.defaults}
