"""Shapes and dtypes: what an array operation returns, and whether it takes new memory.

Arguments are plain values here, and `...` is one that is unknown. Source: the references of `torch` and `torch.Tensor`.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from math import prod
from typing import Any

from msgspec import Struct

from rules.core.place import Place
from rules.model.python.dtypes import BYTES

Shape = tuple[int, ...]
NOT_KNOWN = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
"""What a function here raises on a shape or an argument that is unknown."""
_MAX_RANK = 12
_MAX_EXTENT = 2**48
_SAME_SHAPE = """
    clone abs neg invert exp log log2 sqrt rsqrt square sin cos tanh sigmoid relu gelu silu softmax log_softmax cumsum
    clamp clip round floor ceil tril triu flip roll masked_fill nan_to_num normalize layer_norm rms_norm
    rand_like randn_like zeros_like ones_like empty_like full_like
"""
_BROADCAST = "add sub mul div truediv floordiv mod pow maximum minimum and or xor"
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
CASTS = {"float": "float32", "half": "float16", "double": "float64", "long": "int64", "int": "int32"}
CASTS |= {"bfloat16": "bfloat16", "bool": "bool"}


class DType(Struct, frozen=True):
    name: str

    @property
    def size(self) -> int:
        return BYTES[self.name]

    @property
    def is_float(self) -> bool:
        return "float" in self.name


class Array(Struct, eq=False):
    """A tensor, or a model. A part that is unknown is None."""

    on_gpu: bool | None
    library: str = "torch"
    shape: Any = None
    dtype: Any = None
    base: "Array | None" = None
    """For a view, the array that owns the memory."""
    has_values: bool = False
    """It is known to hold something besides zeros."""
    is_inferred: bool = False
    """It is what unknown code made of an array, or a part of that, and so may be no array at all."""
    made_at: Place | None = None

    @property
    def owner(self) -> "Array":
        return self.base or self

    @property
    def bytes(self) -> int:
        """0 where they are unknown."""
        return 0 if self.shape is None or self.dtype is None else int(prod(self.shape) * self.dtype.size)

    def view(self, shape: Sequence[int] | None) -> "Array":
        known = None if shape is None else checked(shape)
        return Array(self.on_gpu, self.library, known, self.dtype, self.owner, self.has_values, self.is_inferred)

    def fresh(self, shape: Sequence[int], dtype: DType | None = None) -> "Array":
        return Array(self.on_gpu, self.library, checked(shape), dtype or self.dtype, has_values=self.has_values)

    def converted(self, dtype: DType | None, on_gpu: bool | None) -> "Array":
        kinds = {one and (one.size, one.is_float) for one in (dtype, self.dtype)}
        if len(kinds) == 1 and on_gpu == self.on_gpu:
            return self
        return Array(on_gpu, self.library, self.shape, dtype, has_values=self.has_values)


class Given(Struct, frozen=True):
    """The arguments of one call."""

    positional: Sequence[Any]
    named: dict[str, Any]

    def get(self, position: int, name: str, default: Any = None) -> Any:
        return self.positional[position] if position < len(self.positional) else self.named.get(name, default)

    def sizes(self) -> Sequence[Any]:
        """Given one by one, or as one sequence."""
        first = self.get(0, "size", self.named.get("shape"))
        return first if isinstance(first, tuple) else self.positional or [first]

    def dtype(self, default: DType | None) -> DType | None:
        dtype = self.named.get("dtype") or default
        return dtype if isinstance(dtype, DType) else None


def checked(shape: Sequence[Any]) -> Shape:
    if len(shape) > _MAX_RANK or not all(isinstance(size, int) and 0 <= size < _MAX_EXTENT for size in shape):
        raise ValueError
    return tuple(shape)


def created(name: str, given: Given, floats: DType | None) -> tuple[Shape, DType | None]:
    """By a factory such as `zeros`."""
    whole = DType("int64")
    if name == "full":
        shape, dtype = given.get(0, "size"), whole if type(given.get(1, "fill_value")) is int else floats
    elif name == "randint":
        shape, dtype = given.named.get("size") or given.positional[-1], whole
    elif name in ("arange", "randperm"):
        shape, dtype = (len(range(*given.positional)),), whole
    elif name == "eye":
        shape, dtype = (given.positional[0], given.positional[-1]), floats
    else:
        is_sized = name in ("empty", "zeros", "ones", "rand", "randn", "random")
        shape, dtype = given.sizes() if is_sized else None, floats
    return checked(shape), given.dtype(dtype)


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    return tuple(max(sizes) for sizes in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1))[::-1]


def _elementwise(array: Array, given: Given, dtype: DType | None = None) -> Array:
    arrays = [array, *(one for one in given.positional if not isinstance(one, int | float))]
    ranked = [one.dtype for one in arrays if one.shape] or [one.dtype for one in arrays]
    promoted = dtype or max(ranked, key=lambda one: (one.is_float, one.size))
    return array.fresh(_broadcast([one.shape for one in arrays]), promoted)


def _product(left: Array, given: Given) -> Array:
    right = given.positional[0].shape
    return left.fresh((*_broadcast([left.shape[:-2], right[:-2]]), left.shape[-2], right[1:][-1]))


def _indexed(array: Array, given: Given) -> Array:
    """Basic indexing. An ellipsis comes as its text."""
    index = key if isinstance(key := given.positional[0], tuple) else (key,)
    sizes, shape = list(array.shape), []
    for position, item in enumerate(index):
        if item == "...":
            while len(sizes) > sum(later is not None for later in index[position + 1 :]):
                shape.append(sizes.pop(0))
        elif isinstance(item, int):
            del sizes[0]
        else:
            shape.append(1 if item is None else len(range(sizes.pop(0))[item]))
    return array.view((*shape, *sizes))


def _reshaped(array: Array, given: Given) -> Array:
    rest = prod(checked([size for size in given.sizes() if size != -1]))
    return array.view([prod(array.shape) // rest if size == -1 else size for size in given.sizes()])


def _reduced(array: Array, given: Given) -> Array:
    rank = len(array.shape)
    dims = given.get(0, "dim", given.named.get("axis", tuple(range(rank))))
    gone = {dim % rank for dim in (dims if isinstance(dims, tuple) else (dims,))}
    keeps = given.get(1, "keepdim", given.named.get("keepdims"))
    return array.fresh([1 if dim in gone else n for dim, n in enumerate(array.shape) if keeps or dim not in gone])


def _transposed(array: Array, given: Given) -> Array:
    shape, (first, second) = list(array.shape), given.positional
    shape[first], shape[second] = shape[second], shape[first]
    return array.view(shape)


def _unsqueezed(array: Array, given: Given) -> Array:
    dim = given.get(0, "dim") % (len(array.shape) + 1)
    return array.view((*array.shape[:dim], 1, *array.shape[dim:]))


def _repeated(array: Array, given: Given) -> Array:
    if array.library != "torch":  # theirs repeats each element
        raise ValueError
    pairs = zip_longest(array.shape[::-1], checked(given.sizes())[::-1], fillvalue=1)
    return array.fresh([size * times for size, times in pairs][::-1])


def _interleaved(array: Array, given: Given) -> Array:
    shape = list(array.shape)
    shape[given.get(1, "dim")] *= checked([given.get(0, "repeats")])[0]
    return array.fresh(shape)


def joined(name: str, given: Given) -> Array:
    parts, dim = given.positional[0], given.get(1, "dim", given.named.get("axis", 0))
    first: Array = parts[0]
    shape = list(first.shape)
    if name == "stack":
        shape.insert(dim % (len(shape) + 1), sum(isinstance(part, Array) for part in parts))
    else:
        shape[dim] = sum(part.shape[dim] for part in parts)
    return first.fresh(shape)


def _alike(array: Array, given: Given) -> Array:
    return Array(array.on_gpu, array.library, array.shape, given.dtype(array.dtype), has_values=array.has_values)


OPERATIONS: dict[str, Callable[[Array, Given], Array]] = {
    **dict.fromkeys(_SAME_SHAPE.split(), _alike),
    **dict.fromkeys(_BROADCAST.split(), _elementwise),
    **dict.fromkeys(COMPARISONS, lambda array, given: _elementwise(array, given, DType("bool"))),
    **dict.fromkeys(("sum", "mean", "amax", "amin", "prod", "logsumexp"), _reduced),
    **dict.fromkeys(("detach", "contiguous"), lambda array, _: array),
    **dict.fromkeys(("view", "reshape"), _reshaped),
    **dict.fromkeys(("matmul", "mm", "bmm"), _product),
    "getitem": _indexed,
    "transpose": _transposed,
    "t": lambda array, _: array.view(array.shape[::-1]),
    "permute": lambda array, given: array.view([array.shape[dim] for dim in given.sizes()]),
    "unsqueeze": _unsqueezed,
    "repeat": _repeated,
    "repeat_interleave": _interleaved,
}
"""By the name of the method, the function or the operator."""
VIEWS = frozenset(["getitem", "view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "expand", "t"])
"""These share their operand's memory, also where the shape is unknown."""
