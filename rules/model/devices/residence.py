"""Where each unknown value lives, and what array comes of each operation."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from rules.model.devices import arrays
from rules.model.devices.arrays import Array, DType, Given
from rules.model.devices.table import LIBRARIES, Trait
from rules.model.python.containers import Items
from rules.model.python.dtypes import dtype_of
from rules.model.python.objects import Arguments, unwrapped
from rules.model.python.values import SCALARS, Either, Unknown, Val, is_counted, leaves, resolved

_MAX_HOPS = 4
_MAX_ITEMS = 64
_LAYOUT = ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "layout", "is_cuda", "requires_grad", "config")
_BLANK = ("zeros", "empty", "zeros_like", "empty_like", "new_zeros", "new_empty", "zero_", "zeros_")
_FILLED = ("full", "full_like", "new_full", "fill_", "fill", "constant_", "copy_", "setitem")


class Where(Struct, frozen=True):
    """A device."""

    is_gpu: bool | None


class Residence:
    def __init__(self) -> None:
        self.held: dict[Unknown, Any] = {}
        """An `Array`, a `Where`, or the `Act` that a time comes from."""
        self.default_is_gpu: bool | None = False
        self.default_dtype: DType | None = DType("float32")

    def all_of(self, value: Val, hops: int = _MAX_HOPS) -> list[Any]:
        """What is known of each thing that the value may be."""
        data = resolved(value).data
        if type(data) is Unknown and data in self.held:
            return [self.held[data]]
        options = leaves(value) if type(data) is Either else data.among if type(data) is Unknown and hops else ()
        return [thing for option in options for thing in self.all_of(option, hops - 1)]

    def array(self, value: Val) -> Array | None:
        found = [thing for thing in self.all_of(value) if type(thing) is Array]
        if not found or (type(value.data) is Unknown and value.data in self.held):
            return found[0] if found else None
        one = max(found, key=lambda one: one.on_gpu is True)
        return one if len(found) > 1 and len(set(found)) == 1 else Array(one.on_gpu, one.library, is_inferred=True)

    def arrays(self, values: list[Val]) -> list[Array]:
        inside = (item for value in values if type(value.data) is tuple for item in value.data[:_MAX_ITEMS])
        return [array for value in (*values, *inside) if type(value.data) is not tuple and (array := self.array(value))]

    def give(self, thing: Any, like: Val) -> Val:
        self.held[data := Unknown(kind=None)] = thing
        return like.reading(data)

    def is_gpu(self, device: Val) -> bool | None:
        """On a machine that has one."""
        answers = {self._is_gpu(leaf) for leaf in leaves(device)}
        return True if True in answers else False if answers == {False} else None

    def _is_gpu(self, device: Val) -> bool | None:
        data = unwrapped(device).data
        if type(data) is str:
            return True if data.startswith(("cuda", "hip", "gpu")) else False if data in ("cpu", "meta") else None
        if type(data) is Unknown and (things := self.all_of(device)):
            return getattr(things[0], "is_gpu", getattr(things[0], "on_gpu", None))
        if data is None:
            return self.default_is_gpu
        return True if type(data) is int or (type(data) is Unknown and data.kind is int) else None

    def plain(self, value: Val, depth: int = 2) -> Any:
        value = unwrapped(resolved(value))
        data = value.data
        if type(data) is Unknown:
            return DType(dtype[1]) if (dtype := dtype_of(data)) else self.array(value) or ...
        if type(data) in (tuple, Items):
            items = data if type(data) is tuple else data.content
            is_known = depth and len(items) <= _MAX_ITEMS and is_counted(items)
            return tuple(self.plain(item, depth - 1) for item in items) if is_known else ...
        return "..." if data is ... else data if type(data) in SCALARS or type(data) is slice else ...

    def attribute(self, value: Val, name: str) -> Val | None:
        if (array := self.array(value)) is None:
            where = self.held.get(value.data)
            is_known = name == "type" and type(where) is Where and where.is_gpu is not None
            return Val("cuda" if where and where.is_gpu else "cpu") if is_known else None
        if name == "shape" and array.shape is not None:
            return value.reading(tuple(map(Val, array.shape)))
        if name == "dtype" and array.dtype:
            return value.reading(Unknown(f"torch.{array.dtype.name}"))
        if name == "device":
            return self.give(Where(array.on_gpu), value)
        if name in ("data", "T"):
            return self.give(array if name == "data" else array.view(array.shape and array.shape[::-1]), value)
        if name in _LAYOUT:
            return None
        part = self.give(Array(array.on_gpu, array.library, is_inferred=True), value)
        part.data.of, part.data.attribute, part.data.own = value.data, name, value.data.own
        return part

    def result(self, name: str, library: str, traits: Trait, arguments: Arguments) -> Array | None:
        """Of a function, a method or an operator. A method's receiver comes first."""
        positional = [self.plain(value) for value in arguments.positional]
        named = {key: self.plain(value) for key, value in arguments.named.items()}
        named |= {"dtype": ...} if arguments.others and "dtype" not in named else {}
        operands = self.arrays(arguments.values)
        first = positional[0] if positional and type(positional[0]) is Array else None
        if name in ("to", "cuda", "cpu", "type", "astype", *arrays.CASTS) and not library:
            return self._moved(name, first, arguments.rest, Given(positional[1:], named))
        if first and name.endswith("_"):
            return first
        if type(named.get("out")) is Array:
            return named["out"]  # type: ignore[no-any-return]
        if traits & Trait.MAKES or (library and "device" in named and not first) or name.startswith("new_"):
            return self._made(name, library, first, arguments, Given(positional, named))
        if not operands:
            return Array(True, library) if library in LIBRARIES[1:] and traits & Trait.QUEUES else None
        array = self._computed(name, operands, positional, named)
        if array.base is None and array is not first:
            array.on_gpu = any(one.on_gpu for one in operands) or operands[0].on_gpu
            array.on_gpu = self.is_gpu(arguments.named["device"]) if "device" in named else array.on_gpu
            is_new = name.endswith("_like") or name in ("add", "sub")
            array.has_values = fills(name, positional) if is_new else any(one.has_values for one in operands)
            array.is_inferred = not traits
        return array

    def _computed(self, name: str, operands: list[Array], positional: list[Any], named: dict[str, Any]) -> Array:
        first = operands[0]
        with suppress(*arrays.NOT_KNOWN):
            if name in ("cat", "concat", "concatenate", "stack"):
                return arrays.joined(name, Given(positional, named))
            rest = list(positional)
            del rest[[one is first for one in rest].index(True)]
            return arrays.OPERATIONS[name](first, Given(rest, named))
        return first.view(None) if name in arrays.VIEWS else Array(None, first.library)

    def _made(self, name: str, library: str, like: Array | None, arguments: Arguments, given: Given) -> Array:
        positional = list(given.positional)
        if like and name.startswith("new_"):
            array, dtype, positional = Array(like.on_gpu, like.library), like.dtype, positional[1:]
        elif library == "torch":
            array, dtype = Array(None if arguments.others else self.default_is_gpu), self.default_dtype
        else:  # these take the dtype by position too, and JAX's random numbers a key first
            array, dtype = Array(True, library or "torch"), DType("float64" if library == "cupy" else "float32")
            dtype = next((one for one in positional if type(one) is DType), dtype)
            positional = [one for one in positional if type(one) is not DType][name in ("normal", "uniform") :]
        if "device" in arguments.named and array.library == "torch":
            array.on_gpu = self.is_gpu(arguments.named["device"])
        array.has_values = fills(name, [Given(positional, given.named).get(1, "fill_value")])
        with suppress(*arrays.NOT_KNOWN):
            kind = "rand" if name in ("normal", "uniform") and library == "jax" else name.removeprefix("new_")
            array.shape, array.dtype = arrays.created(kind, Given(positional, given.named), dtype)
        return array

    def _moved(self, name: str, array: Array | None, arguments: Arguments, given: Given) -> Array | None:
        source = array or Array(None)
        dtype, on_gpu = given.dtype(DType(arrays.CASTS[name]) if name in arrays.CASTS else source.dtype), source.on_gpu
        for value, target in zip(arguments.positional[:2], given.positional, strict=False):
            if type(target) is DType:
                dtype = target
            elif (is_gpu := self.is_gpu(value)) is not None and type(target) is not bool:
                on_gpu, dtype = is_gpu, getattr(target, "dtype", dtype)
            elif source.on_gpu or name != "to" or on_gpu is not False:
                dtype = None
            else:  # a device or a dtype
                on_gpu = None
        on_gpu = self.is_gpu(arguments.named["device"]) if "device" in arguments.named else on_gpu
        on_gpu = {"cuda": True, "cpu": False}.get(name, on_gpu)
        return source.converted(dtype, on_gpu) if array or on_gpu is not None else None


def fills(name: str, given: list[Any]) -> bool:
    """Whether what this call writes is known to be more than zeros. The value to fill with is given last."""
    if name not in _FILLED or not given:
        return name not in _BLANK
    return given[-1].has_values if type(given[-1]) is Array else given[-1] != 0
