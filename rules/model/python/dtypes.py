"""The element types of the array libraries. They are constants, so two of them are known to be the same or not."""

from typing import Any

from rules.model.python.values import Unknown

# From torch's "Tensor Attributes" and NumPy's "Scalars".
BYTES = {
    name: size
    for size, names in (
        (1, "bool int8 uint8 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz"),
        (2, "float16 bfloat16 int16 uint16"),
        (4, "float32 int32 uint32"),
        (8, "float64 int64 uint64 complex64"),
        (16, "complex128"),
    )
    for name in names.split()
}
_ALIASES = {"half": "float16", "float": "float32", "double": "float64", "short": "int16", "int": "int32"}
_ALIASES |= {"long": "int64", "bool_": "bool", "cfloat": "complex64", "cdouble": "complex128"}
_LIBRARIES = ("torch", "numpy", "jax.numpy", "cupy", "triton.language")


def dtype_of(data: Any) -> tuple[str, str] | None:
    """Its library and its usual name, such as `float16` for `torch.half`."""
    if type(data) is not Unknown:
        return None
    library, _, name = data.name.rpartition(".")
    name = _ALIASES.get(name, name)
    return (library, name) if name in BYTES and library in _LIBRARIES else None


def are_same(first: Any, second: Any) -> bool | None:
    """None unless both are types of one library, since some libraries take another's as their own."""
    one, other = dtype_of(first), dtype_of(second)
    return one == other if one and other and one[0] == other[0] else None
