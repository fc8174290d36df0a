"""Shapes and dtypes: what an array operation returns, and whether it takes new memory."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from math import prod
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from rules.legacy.libraries import DTYPE_BYTES

Shape = tuple[int, ...]
_MAX_RANK = 12
_MAX_EXTENT = 2**48

_SIZED = frozenset(["empty", "zeros", "ones", "rand", "randn", "random", "full"])
_SAME_SHAPE = frozenset(
    [
        "clone",
        "abs",
        "neg",
        "exp",
        "log",
        "log2",
        "sqrt",
        "rsqrt",
        "square",
        "sin",
        "cos",
        "tanh",
        "sigmoid",
        "relu",
        "gelu",
        "silu",
        "softmax",
        "log_softmax",
        "cumsum",
        "clamp",
        "clip",
        "round",
        "floor",
        "ceil",
        "tril",
        "triu",
        "flip",
        "roll",
        "masked_fill",
        "nan_to_num",
        "normalize",
        "layer_norm",
        "rms_norm",
    ]
)
_BROADCAST = frozenset(["add", "sub", "mul", "div", "pow", "maximum", "minimum", "where"])
_REDUCTIONS = frozenset(["sum", "mean", "amax", "amin", "prod", "logsumexp"])
_SAME_STORAGE = frozenset(["detach", "contiguous"])
_CASTS = {"float": "float32", "half": "float16", "double": "float64", "long": "int64", "int": "int32"}
_CASTS |= {"bfloat16": "bfloat16", "bool": "bool"}


class DType(Struct, frozen=True):
    name: str

    @property
    def size(self) -> int:
        return DTYPE_BYTES[self.name]

    @property
    def is_float(self) -> bool:
        return "float" in self.name or self.name in ("half", "double")


class Tensor(Struct, frozen=True, eq=False):
    shape: Shape
    dtype: DType
    on_gpu: bool
    base: "Tensor | None" = None
    """For a view, the tensor that owns the memory."""

    @property
    def bytes(self) -> int:
        return prod(self.shape) * self.dtype.size

    def view(self, shape: Sequence[int]) -> "Tensor":
        return replace(self, shape=tuple(shape), base=self.base or self)

    def fresh(self, shape: Sequence[int] | None = None, dtype: DType | None = None) -> "Tensor":
        return Tensor(self.shape if shape is None else checked(shape), dtype or self.dtype, self.on_gpu)


class Arguments(Struct, frozen=True):
    """Of one call. An unknown value is None."""

    given: Sequence[Any]
    named: dict[str, Any] = field(default_factory=dict)

    def get(self, position: int, name: str, default: Any = None) -> Any:
        return self.given[position] if position < len(self.given) else self.named.get(name, default)

    def sizes(self) -> Sequence[Any]:
        """Given one by one, or as one sequence."""
        first = self.get(0, "size", self.named.get("shape"))
        return first if isinstance(first, tuple | list) else self.given or [first]

    def dtype(self, default: DType) -> DType:
        dtype = self.named.get("dtype", default)
        if not isinstance(dtype, DType):
            raise ValueError("unknown dtype")
        return dtype


def checked(shape: Sequence[Any]) -> Shape:
    """Functions here raise `ValueError`, `TypeError`, `LookupError` or `ArithmeticError` on what is unknown."""
    if len(shape) > _MAX_RANK or not all(isinstance(size, int) and 0 <= size < _MAX_EXTENT for size in shape):
        raise ValueError("unknown shape")
    return tuple(shape)


def created(name: str, arguments: Arguments, default: DType, on_gpu: bool) -> Tensor | None:
    """The result of a factory such as `zeros`; None if the name is none."""
    if name == "full":
        shape, default = arguments.get(0, "size"), DType("int64") if type(arguments.get(1, "")) is int else default
    elif name in _SIZED:
        shape = arguments.sizes()
    elif name == "randint":
        shape, default = arguments.named.get("size") or arguments.given[-1], DType("int64")
    elif name in ("arange", "randperm"):
        shape, default = (len(range(*arguments.given)),), DType("int64")
    elif name == "eye":
        shape = (arguments.given[0], arguments.given[-1])
    else:
        return None
    return Tensor(checked(shape), arguments.dtype(default), on_gpu)


def _promoted(tensors: Sequence[Tensor]) -> DType:
    ranked = [tensor for tensor in tensors if tensor.shape] or tensors
    return max((tensor.dtype for tensor in ranked), key=lambda dtype: (dtype.is_float, dtype.size))


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    return tuple(max(sizes) for sizes in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1))[::-1]


def elementwise(values: Sequence[Any], dtype: DType | None = None) -> Tensor:
    tensors = [value for value in values if isinstance(value, Tensor)]
    if not all(isinstance(value, Tensor | int | float) for value in values):
        raise ValueError("unknown operand")
    shape = _broadcast([tensor.shape for tensor in tensors])
    return Tensor(checked(shape), dtype or _promoted(tensors), any(tensor.on_gpu for tensor in tensors))


def product(left: Tensor, right: Any) -> Tensor:
    if not isinstance(right, Tensor):
        raise ValueError("unknown operand")
    return left.fresh((*_broadcast([left.shape[:-2], right.shape[:-2]]), left.shape[-2], right.shape[1:][-1]))


def indexed(tensor: Tensor, index: Sequence[Any]) -> Tensor:
    """Basic indexing. Each item is an int, a slice, an ellipsis or "new"."""
    sizes, shape = list(tensor.shape), []
    for position, item in enumerate(index):
        if item is ...:
            while len(sizes) > sum(later != "new" for later in index[position + 1 :]):
                shape.append(sizes.pop(0))
        elif isinstance(item, slice):
            shape.append(len(range(sizes.pop(0))[item]))
        elif item == "new":
            shape.append(1)
        elif isinstance(item, int):
            del sizes[0]
        else:
            raise ValueError("unknown index")
    return tensor.view((*shape, *sizes))


def _reshaped(tensor: Tensor, arguments: Arguments) -> Tensor:
    sizes = arguments.sizes()
    rest = prod(checked([size for size in sizes if size != -1]))
    return tensor.view(checked([prod(tensor.shape) // rest if size == -1 else size for size in sizes]))


def _reduced(tensor: Tensor, arguments: Arguments) -> Tensor:
    rank = len(tensor.shape)
    dims = arguments.get(0, "dim", arguments.named.get("axis", tuple(range(rank))))
    gone = {dim % rank for dim in (dims if isinstance(dims, tuple | list) else (dims,))}
    keeps = arguments.get(1, "keepdim", arguments.named.get("keepdims"))
    return tensor.fresh([1 if dim in gone else n for dim, n in enumerate(tensor.shape) if keeps or dim not in gone])


def _transposed(tensor: Tensor, first: int, second: int) -> Tensor:
    shape = list(tensor.shape)
    shape[first], shape[second] = shape[second], shape[first]
    return tensor.view(shape)


def _unsqueezed(tensor: Tensor, arguments: Arguments) -> Tensor:
    dim = arguments.get(0, "dim") % (len(tensor.shape) + 1)
    return tensor.view((*tensor.shape[:dim], 1, *tensor.shape[dim:]))


def _repeated(tensor: Tensor, arguments: Arguments) -> Tensor:
    pairs = zip_longest(tensor.shape[::-1], checked(arguments.sizes())[::-1], fillvalue=1)
    return tensor.fresh([size * times for size, times in pairs][::-1])


def _interleaved(tensor: Tensor, arguments: Arguments) -> Tensor:
    shape = list(tensor.shape)
    shape[arguments.get(1, "dim")] *= checked([arguments.get(0, "repeats")])[0]
    return tensor.fresh(shape)


def converted(tensor: Tensor, dtype: DType, on_gpu: bool) -> Tensor:
    unchanged = (dtype.size, dtype.is_float, on_gpu) == (tensor.dtype.size, tensor.dtype.is_float, tensor.on_gpu)
    return tensor if unchanged else Tensor(tensor.shape, dtype, on_gpu)


def joined(name: str, arguments: Arguments) -> Tensor:
    parts, dim = arguments.given[0], arguments.get(1, "dim", 0)
    if not all(isinstance(part, Tensor) for part in parts):
        raise ValueError("unknown operand")
    first: Tensor = parts[0]
    shape = list(first.shape)
    if name == "stack":
        shape.insert(dim % (len(shape) + 1), len(parts))
    else:
        shape[dim] = sum(part.shape[dim] for part in parts)
    return first.fresh(shape)


_OPERATIONS: dict[str, Callable[[Tensor, Arguments], Any]] = {
    **dict.fromkeys(_SAME_SHAPE, lambda tensor, arguments: tensor.fresh(dtype=arguments.dtype(tensor.dtype))),
    **dict.fromkeys(_BROADCAST, lambda tensor, arguments: elementwise([tensor, *arguments.given])),
    **dict.fromkeys(_REDUCTIONS, _reduced),
    **dict.fromkeys(_SAME_STORAGE, lambda tensor, _: tensor),
    **dict.fromkeys(("view", "reshape"), _reshaped),
    **dict.fromkeys(("matmul", "mm", "bmm"), lambda tensor, arguments: product(tensor, arguments.given[0])),
    "transpose": lambda tensor, arguments: _transposed(tensor, *arguments.given),
    "t": lambda tensor, _: tensor.view(tensor.shape[::-1]),
    "permute": lambda tensor, arguments: tensor.view([tensor.shape[dim] for dim in arguments.sizes()]),
    "unsqueeze": _unsqueezed,
    "repeat": _repeated,
    "repeat_interleave": _interleaved,
    "size": lambda tensor, arguments: tensor.shape[arguments.given[0]] if arguments.given else tensor.shape,
    "numel": lambda tensor, _: prod(tensor.shape),
    "cuda": lambda tensor, _: converted(tensor, tensor.dtype, on_gpu=True),
    "cpu": lambda tensor, _: converted(tensor, tensor.dtype, on_gpu=False),
}


def applied(name: str, tensor: Tensor, arguments: Arguments) -> Any:
    """The result of a method, or of the function of the same name."""
    if name in _CASTS:
        return converted(tensor, DType(_CASTS[name]), tensor.on_gpu)
    if name.endswith("_"):
        return tensor
    if name.endswith("_like"):
        return tensor.fresh(dtype=arguments.dtype(tensor.dtype))
    if name.startswith("new_"):
        return created(name.removeprefix("new_"), arguments, tensor.dtype, tensor.on_gpu)
    return _OPERATIONS[name](tensor, arguments)
