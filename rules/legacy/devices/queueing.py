"""What a stretch of code leaves in the device's queue."""

import ast
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rules.core.regex import regex
from rules.legacy.devices.residence import brings_back, gpu_is_default, on_gpu, puts_on_gpu
from rules.legacy.devices.timers import bodies_run_by, body_of
from rules.legacy.libraries import Trait, function_traits
from rules.legacy.python.flow import calls_with, ingredients, operands, run_by, sole_value, sources, traits
from rules.legacy.python.module import Module, argument, dotted, last_name

_MAX_DEPTH = 3
_MAX_CALLS = 400
_MAY_WAIT = regex(r"sync|wait|barrier|block_|finish|flush|^(join|result|generate)$", re.I)
_READS_VALUE = frozenset({"float", "int", "bool", "str", "repr", "print", "format"})
_HARMLESS = regex(
    r"range|len|enumerate|zip|min|max|list|tuple|isinstance|append|step|zero_grad|update|set_description(_str)?|"
    r"trange|tqdm|size|to|cuda|half|bfloat16|float|t|transpose|permute|clone|cdiv|next_power_of_2|stride|numel|"
    r"contiguous|view|reshape|flatten|(un)?squeeze|detach|element_size|dim|data_ptr"
)
_NEEDS_NUMBERS = regex(r"range|min|max|math\.\w+")
_ASKS_FOR_LAYOUT = regex(r"\b(shape|size|dim|numel|stride|len|isinstance|hasattr|is_\w+)\b")
_COPIES = ("copy_", "to", "cuda")
_HOST_LIBRARIES = ("triton.", "math.", "time.")
_DEVICE_LIBRARIES = ("torch.", "jax.", "cupy.")


class Work(Struct):
    queued: ast.expr | None = None
    library: str = "torch"
    waits: bool = False
    doubtful: bool = False
    """Something that may wait runs after the last queued call."""
    stalls: bool = False
    """That is the library's own doing, so in a loop it may also wait for the round before."""


class _Reader:
    def __init__(self) -> None:
        self._calls_left = _MAX_CALLS

    def work(self, module: Module, nodes: Sequence[ast.expr], fed_gpu: bool = False, depth: int = 0) -> Work:
        total, stalling = Work(), list[ast.expr]()
        for node in nodes:
            self._calls_left -= 1
            if self._calls_left < 0:
                return Work(doubtful=True)
            if isinstance(node, ast.Call):
                step = self._call(module, node, fed_gpu, depth)
            elif isinstance(node, ast.Subscript):
                step = Work(doubtful=True, stalls=True) if _is_masked(module, node) else Work()
            else:
                step = Work() if depth and not isinstance(node, ast.BinOp) else _operator(module, node, fed_gpu)
            if step.queued:
                total.queued, total.library = node, step.library
                total.doubtful = any(_in_one_timed_loop(module, other, node) for other in stalling)
            stalling += [node] if step.stalls else []
            total.stalls |= step.stalls
            total.waits |= step.waits or _is_read_on_host(module, node)
            total.doubtful |= step.doubtful
        return total

    def of_body(self, module: Module, body: ast.AST, fed_gpu: bool, depth: int) -> Work:
        if depth >= _MAX_DEPTH:
            return Work(doubtful=True)
        return self.work(module, steps_of(module, body), fed_gpu, depth + 1)

    def _call(self, module: Module, call: ast.Call, fed_gpu: bool, depth: int) -> Work:
        known, name, qualified = traits(module, call), last_name(call), module.qualified(call)
        given = [*operands(module, call), *(keyword.value for keyword in call.keywords)]
        uses_gpu = fed_gpu or any(on_gpu(module, each) for each in given)
        if (brings_back(module, call) and (name != "get" or uses_gpu)) or _waits_in_passing(module, call, uses_gpu):
            return Work(waits=True)
        if _MAY_WAIT.search(name) or qualified in _READS_VALUE:
            return Work(waits=uses_gpu or qualified not in _READS_VALUE)
        if library := _queues(module, call, uses_gpu):
            return Work(call, library)
        if (found := module.resolve(call)) and found.function:
            if any(module_name == "jax.jit" for module_name in _wrappers(found.module, found.function.decorator_list)):
                return Work(call, "jax")
            return self.of_body(found.module, found.function, uses_gpu, depth)
        works = [self.of_body(holder, body, uses_gpu, depth) for holder, body in bodies_run_by(module, call)]
        if works:
            return next((work for work in works if work.queued and not work.waits), works[0])
        if (not known and qualified.startswith(_DEVICE_LIBRARIES)) or _uploads(module, call):
            return Work(doubtful=True, stalls=True)
        return Work(doubtful=not (known or _HARMLESS.fullmatch(name) or qualified.startswith(_HOST_LIBRARIES)))


def _is_read_on_host(module: Module, node: ast.expr) -> bool:
    """Python needs the value of a tensor to branch on it, to count with it, or to do its own arithmetic."""
    if not isinstance(node, ast.Call | ast.Subscript):
        return False
    part: ast.AST = node
    user = module.source.parent(part)
    while isinstance(user, ast.BoolOp | ast.UnaryOp):
        part, user = user, module.source.parent(user)
    is_given = isinstance(user, ast.Call) and part in user.args and _NEEDS_NUMBERS.fullmatch(module.qualified(user))
    is_needed = is_given or getattr(user, "test", None) is part
    return is_needed and not _ASKS_FOR_LAYOUT.search(module.source.segment(node)) and on_gpu(module, node)


def _uploads(module: Module, call: ast.Call) -> bool:
    """A blocking copy from the host ends by waiting for its stream."""
    moved = call.func.value if isinstance(call.func, ast.Attribute) and call.func.attr in ("to", "cuda") else None
    return moved is not None and puts_on_gpu(module, call) and not on_gpu(module, moved)


def _is_masked(module: Module, node: ast.Subscript) -> bool:
    """The size of `x[mask]` is read from the device."""
    masks = (value for value in sources(module, node.slice) if isinstance(value, ast.Compare))
    return isinstance(node.ctx, ast.Load) and any(on_gpu(module, mask) for mask in masks)


def _in_one_timed_loop(module: Module, first: ast.AST, second: ast.AST) -> bool:
    """Whether all the rounds of a loop that holds both are timed together."""
    source = module.source
    loop = source.enclosing(first, ast.For, ast.While)
    if loop is None or not source.contains(loop, second):
        return False
    return not any(traits(module, call) & Trait.CLOCK for call in source.within(loop, ast.Call))


def _waits_in_passing(module: Module, call: ast.Call, uses_gpu: bool) -> bool:
    """A tensor's truth, an error code, a blocking copy to the host, or a wait that is mapped over a tree of arrays."""
    source, name = module.source, last_name(call)
    if checked := argument(call, None, "check_errors"):
        return getattr(checked, "value", None) is not False
    if name in ("any", "all"):
        return uses_gpu and isinstance(source.statement_of(call), ast.If | ast.While | ast.Assert)
    if name == "copy_" and isinstance(call.func, ast.Attribute) and len(call.args) == 1 and not call.keywords:
        return uses_gpu and not on_gpu(module, call.func.value)
    return name.endswith("map") and "block_until_ready" in source.segment(call)


def _wrappers(module: Module, expressions: Sequence[ast.expr]) -> Iterator[str]:
    """What these decorators or calls wrap a function in, looking through `partial`."""
    for each in expressions:
        is_partial = isinstance(each, ast.Call) and last_name(each) == "partial" and each.args
        yield module.qualified(each.args[0] if is_partial and isinstance(each, ast.Call) else each)


def _queues(module: Module, call: ast.Call, uses_gpu: bool) -> str | None:
    """The library through which the call leaves work in a queue, if it is known to."""
    known, library = traits(module, call), module.qualified(call).partition(".")[0]
    if known & Trait.COLLECTIVE and "gloo" in module.source.text and "nccl" not in module.source.text:
        return None
    if known & Trait.QUEUES:
        if library in ("jax", "cupy"):
            return library
        is_nccl = known & Trait.COLLECTIVE and "nccl" in module.source.text
        is_graph = last_name(call) == "replay" and "CUDAGraph" in module.source.text
        return "torch" if uses_gpu or is_nccl or is_graph else None
    if getattr(argument(call, None, "non_blocking"), "value", None) is True and last_name(call) in _COPIES:
        return "torch" if uses_gpu or puts_on_gpu(module, call) else None
    if isinstance(call.func, ast.Subscript):
        kernel = module.resolve(call.func.value)
        marks = _wrappers(kernel.module, kernel.function.decorator_list) if kernel and kernel.function else ()
        return "torch" if "triton.jit" in marks else None
    return _callable_library(module, call, uses_gpu)


def _callable_library(module: Module, call: ast.Call, uses_gpu: bool) -> str | None:
    """For a call of a compiled function, of a model on a GPU, or of a library's function that was handed over."""
    for made in sources(module, call.func):
        if library := _handed_function(module, made, uses_gpu):
            return library
        if not isinstance(made, ast.Call):
            continue
        maker = next(_wrappers(module, [made]))
        if maker in ("jax.jit", "jax.pmap"):
            return "jax"
        if maker in ("cupy.RawKernel", "cupy.ElementwiseKernel", "cupy.ReductionKernel"):
            return "cupy"
        moves = [each for each in calls_with(module, ("cuda", "to")) if _receiver(each) == dotted(call.func)]
        moved = any(puts_on_gpu(module, part) for part in (*_chain(made), *moves))
        if uses_gpu and (
            moved or maker == "torch.compile" or (maker.startswith("torch.nn.") and gpu_is_default(module))
        ):
            return "torch"
    return None


def _handed_function(module: Module, value: ast.expr, uses_gpu: bool) -> str | None:
    """`torch.mm` in `bench(torch.mm, a, b)` or in `partial(torch.mm, a, b)`."""
    function = value.args[0] if isinstance(value, ast.Call) and last_name(value) == "partial" and value.args else value
    name = "" if isinstance(function, ast.Call) else module.qualified(function)
    if not function_traits(name) & Trait.QUEUES:
        return None
    library, beside = name.partition(".")[0], getattr(module.source.parent(function), "args", ())
    beside = beside if isinstance(beside, list) else ()
    return library if library != "torch" or uses_gpu or any(on_gpu(module, each) for each in beside) else None


def _receiver(call: ast.Call) -> str:
    return dotted(call.func.value) if isinstance(call.func, ast.Attribute) else ""


def _chain(call: ast.expr) -> Iterator[ast.Call]:
    """The calls of `a().b().c()`."""
    while isinstance(call, ast.Call):
        yield call
        call = call.func.value if isinstance(call.func, ast.Attribute) else call.func


def _operator(module: Module, node: ast.expr, fed_gpu: bool) -> Work:
    if not isinstance(node, ast.BinOp):
        return Work(waits=on_gpu(module, node))  # a comparison's truth, or a value put into text, is read on the host
    if isinstance(node.op, ast.MatMult):
        makers = [part for part in ingredients(module, node) if isinstance(part, ast.Call)]
        queued = fed_gpu or on_gpu(module, node)
    else:  # other operators also serve sizes and counters, so an operand must plainly be a tensor
        given = [value for side in (node.left, node.right) for value in sources(module, side)]
        makers = [value for value in given if isinstance(value, ast.Call) and puts_on_gpu(module, value)]
        queued = bool(makers)
    homes = (module.qualified(maker).partition(".")[0] for maker in makers)
    return Work(node, next((home for home in homes if home in ("cupy", "jax")), "torch")) if queued else Work()


def steps_of(module: Module, frame: ast.AST) -> list[ast.expr]:
    return run_by(module.source, frame, ast.Call, ast.BinOp, ast.Compare, ast.FormattedValue, ast.Subscript)


def work_of(module: Module, steps: list[ast.expr]) -> Work:
    return _Reader().work(module, steps)


def work_handed_to(module: Module, timer: ast.Call, timed: ast.expr) -> Work:
    """What a timer leaves in the queue by calling `timed` with the rest of its arguments."""
    given, function = [*timer.args[1:], *(each.value for each in timer.keywords)], sole_value(module, timed) or timed
    if isinstance(function, ast.Call) and last_name(function) == "partial" and function.args:
        given, function = [*given, *function.args[1:], *(each.value for each in function.keywords)], function.args[0]
    fed_gpu = any(on_gpu(module, each) for each in given)
    if body := body_of(module, function):
        return _Reader().work(module, steps_of(module, body), fed_gpu)
    if library := _handed_function(module, function, fed_gpu):
        return Work(function, library)
    found = None if isinstance(function, ast.Call) else module.resolve(function)
    if not (found and found.function):
        return Work()
    if "jax.jit" in _wrappers(found.module, found.function.decorator_list):
        return Work(function, "jax")
    work = _Reader().of_body(found.module, found.function, fed_gpu, 0)
    return replace(work, queued=work.queued and function)
