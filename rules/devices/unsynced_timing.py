"""A host clock around GPU work that nothing waits for."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rules import prose
from rules.devices.residence import gpu_is_default, on_gpu, puts_on_gpu
from rules.devices.timers import CLOCK_WORDS, Interval, body_of, host_intervals, timed_callables
from rules.finding import Defect, Edit, Severity, Undecided
from rules.libraries import Trait
from rules.python import rewrite
from rules.python.flow import end_of, exclusive, modules_with, operands, run_by, sources, spelling, traits
from rules.python.module import Module, last_name
from rules.python.scopes import How
from rules.rule import Example, Rule, View

_MAX_DEPTH = 3
_MAX_CALLS = 400
_MAY_WAIT = re.compile(r"sync|wait|barrier|block_|finish|flush|^(join|result|generate)$", re.I)
_ON_PURPOSE = re.compile(r"launch|overhead|dispatch|enqueue|submit|compil|warm|(\b|_)(cpu|host|jit)(\b|_)", re.I)
_READS_VALUE = frozenset({"float", "int", "bool", "str", "repr", "print", "format"})
_HARMLESS = re.compile(
    r"range|len|enumerate|zip|min|max|list|tuple|isinstance|append|step|zero_grad|update|set_description(_str)?|"
    r"trange|tqdm|size|to|cuda|half|bfloat16|float|t|transpose|permute|clone|cdiv|next_power_of_2|stride|numel"
)
_LIBRARIES = ("torch.", "jax.", "cupy.", "triton.", "math.", "time.")
_WAITS = {"torch": "torch.cuda.synchronize()", "cupy": "cupy.cuda.Device().synchronize()"}


@dataclass
class _Work:
    """What a stretch of code leaves in the device's queue."""

    queued: ast.Call | None = None
    library: str = "torch"
    waits: bool = False
    doubtful: bool = False
    """Something that may wait runs after the last queued call."""


class _Reader:
    def __init__(self) -> None:
        self._calls_left = _MAX_CALLS

    def work(self, module: Module, nodes: Sequence[ast.AST], fed_gpu: bool = False, depth: int = 0) -> _Work:
        total = _Work()
        for node in nodes:
            self._calls_left -= 1
            if self._calls_left < 0:
                return _Work(doubtful=True)
            if not isinstance(node, ast.Call):
                total.waits |= depth == 0 and _tests_a_tensor(module, node)
                continue
            step = self._call(module, node, fed_gpu, depth)
            if step.queued:
                total.queued, total.library, total.doubtful = node, step.library, False
            total.waits |= step.waits
            total.doubtful |= step.doubtful
        return total

    def of_body(self, module: Module, body: ast.AST, fed_gpu: bool, depth: int) -> _Work:
        if depth >= _MAX_DEPTH:
            return _Work(doubtful=True)
        return self.work(module, run_by(module.source, body, ast.Call), fed_gpu, depth + 1)

    def _call(self, module: Module, call: ast.Call, fed_gpu: bool, depth: int) -> _Work:
        known, name, qualified = traits(module, call), last_name(call), module.qualified(call)
        given = [*operands(module, call), *(keyword.value for keyword in call.keywords)]
        uses_gpu = fed_gpu or any(on_gpu(module, each) for each in given)
        if known & Trait.WAITS and (name != "get" or uses_gpu):
            return _Work(waits=True)
        if _MAY_WAIT.search(name) or qualified in _READS_VALUE:
            return _Work(waits=uses_gpu or qualified not in _READS_VALUE)
        if library := _queues(module, call, uses_gpu):
            return _Work(call, library)
        if (found := module.resolve(call)) and found.function:
            if any(module_name == "jax.jit" for module_name in _wrappers(found.module, found.function.decorator_list)):
                return _Work(call, "jax")
            return self.of_body(found.module, found.function, uses_gpu, depth)
        bodies = [body_of(module, value) for value in sources(module, call.func)]
        works = [self.of_body(module, body, uses_gpu, depth) for body in bodies if body]
        if works:
            return next((work for work in works if work.queued and not work.waits), works[0])
        return _Work(doubtful=not (known or _HARMLESS.fullmatch(name) or qualified.startswith(_LIBRARIES)))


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
    if isinstance(call.func, ast.Subscript):
        kernel = module.resolve(call.func.value)
        marks = _wrappers(kernel.module, kernel.function.decorator_list) if kernel and kernel.function else ()
        return "torch" if "triton.jit" in marks else None
    return _callable_library(module, call, uses_gpu)


def _callable_library(module: Module, call: ast.Call, uses_gpu: bool) -> str | None:
    """For a call of a compiled function, or of a model on a GPU."""
    for made in sources(module, call.func):
        if not isinstance(made, ast.Call):
            continue
        maker = next(_wrappers(module, [made]))
        if maker in ("jax.jit", "jax.pmap"):
            return "jax"
        if maker in ("cupy.RawKernel", "cupy.ElementwiseKernel", "cupy.ReductionKernel"):
            return "cupy"
        moved = any(puts_on_gpu(module, part) for part in _chain(made))
        if uses_gpu and (
            moved or maker == "torch.compile" or (maker.startswith("torch.nn.") and gpu_is_default(module))
        ):
            return "torch"
    return None


def _chain(call: ast.expr) -> Iterator[ast.Call]:
    """The calls of `a().b().c()`."""
    while isinstance(call, ast.Call):
        yield call
        call = call.func.value if isinstance(call.func, ast.Attribute) else call.func


def _tests_a_tensor(module: Module, node: ast.AST) -> bool:
    """A tensor's truth is read on the host."""
    return isinstance(node, ast.Compare) and on_gpu(module, node)


def _steps(module: Module, frame: ast.AST) -> list[ast.expr]:
    nodes: list[ast.expr] = run_by(module.source, frame, ast.Call, ast.BinOp, ast.Compare)
    return [node for node in nodes if not isinstance(node, ast.BinOp) or isinstance(node.op, ast.MatMult)]


def _timed_work(module: Module, steps: list[ast.expr]) -> tuple[_Work, ast.expr | None]:
    """The work, and the expression that queued the last of it."""
    work = _Reader().work(module, steps)
    products = [step for step in steps if isinstance(step, ast.BinOp) and on_gpu(module, step)]
    if work.queued or not products:
        return work, work.queued
    libraries = [name for name in ("torch", "cupy", "jax") if f"import {name}" in module.source.text]
    work.library = libraries[0] if len(libraries) == 1 else ""
    return work, products[-1]


def _interval_steps(module: Module, interval: Interval) -> list[ast.expr]:
    source = module.source
    # Where the clock is read in each round of a loop, a wait later in the round counts for the next.
    loop = source.enclosing(interval.stop, ast.For, ast.While)
    wraps = loop is not None and not source.contains(loop, interval.start)
    steps = [step for step in _steps(module, interval.frame) if not exclusive(module, step, interval.stop)]
    later = [s for s in steps if loop and wraps and end_of(interval.stop) < end_of(s) <= end_of(loop)]
    inside = [step for step in steps if interval.holds(step)]
    while inside and last_name(inside[0]) == "synchronize" and _same_block(module, inside[0], interval.start):
        del inside[0]  # it waits for what came before the timed work
    return [step for step in later if isinstance(step, ast.Call) and traits(module, step) & Trait.WAITS] + inside


def _same_block(module: Module, first: ast.AST, second: ast.AST) -> bool:
    source = module.source
    return source.parent(source.statement_of(first)) is source.parent(source.statement_of(second))


def _measures_the_host(module: Module, interval: Interval, steps: list[ast.expr]) -> bool:
    source = module.source
    statement = source.statement_of(interval.difference)
    if isinstance(statement, ast.While | ast.If) or any(last_name(step) == "record" for step in steps):
        return True  # a deadline, or a wall time beside the device's own
    texts = [source.lines[source.statement_of(node).lineno - 1] for node in (interval.start, interval.difference)]
    above = source.comments.get(interval.start.lineno - 1)
    return bool(_ON_PURPOSE.search(" ".join((*texts, source.symbol(statement), above.text if above else ""))))


def check(view: View) -> Iterator[Defect | Undecided]:
    for module in modules_with(view.project, view.harness_files(".py"), *CLOCK_WORDS):
        text = module.source.text
        if "LAUNCH_BLOCKING" in text or not any(name in text for name in ("torch", "cupy", "jax")):
            continue
        for interval in host_intervals(module):
            steps = _interval_steps(module, interval)
            if not _measures_the_host(module, interval, steps):
                yield from _judged(module, steps, interval.stop, interval)
        for timer, body in timed_callables(module):
            if not traits(module, timer) & Trait.WAITS:
                yield from _judged(module, _steps(module, body), timer, None)


def _judged(
    module: Module, steps: list[ast.expr], reading: ast.Call, interval: Interval | None
) -> Iterator[Defect | Undecided]:
    source = module.source
    work, queued = _timed_work(module, steps)
    if queued is None or work.waits:
        return
    symbol = source.symbol(reading)
    label = spelling(source, queued.func if isinstance(queued, ast.Call) else queued)
    if work.doubtful:
        yield Undecided(path=module.path, symbol=symbol, subject=label, reason="a call that may wait was not read")
        return
    remedy = prose.code(_WAITS.get(work.library, "block_until_ready()"))
    started = [source.place(interval.start, "the clock starts")] if interval else []
    related = (source.place(queued, "only queues its work"), *started)
    yield Defect(
        place=source.place(source.statement_of(reading)),
        symbol=symbol,
        subject=label,
        message=f"The clock is read while {prose.code(label)} may still be running: it only queues its work on the "
        f"GPU, and nothing waits for it. The figure leaves that work out. Wait with {remedy} first.",
        gist="the clock is read without waiting for the GPU",
        kind="no wait",
        related=related,
        blame=related,
        fix=_added_wait(module, interval, work.library, queued) if interval else (),
    )


def _added_wait(module: Module, interval: Interval, library: str, queued: ast.expr) -> tuple[Edit, ...]:
    source = module.source
    statement = source.statement_of(interval.stop)
    wait = _WAITS.get(library, "")
    if library == "jax":
        made = source.parent(queued)
        result = made.targets[0] if isinstance(made, ast.Assign) else None
        wait = f"jax.block_until_ready({result.id})" if isinstance(result, ast.Name) else ""
    imports = [
        name
        for scope in (interval.frame, source.tree)
        for name, bindings in module.scopes.bindings(scope).items()
        if bindings[0].how is How.IMPORTED and bindings[0].imported == library
    ]
    if not wait or not imports or source.lines[statement.lineno - 1][: statement.col_offset].strip():
        return ()
    added = rewrite.insert_before(source, statement, imports[0] + wait.removeprefix(library))
    last = source.place(statement).end_line
    rest = "".join(f"{line}\n" for line in source.lines[added.end_line : last])
    return (Edit(added.path, added.line, last, added.text + rest),)


_BENCHMARK = """\
import time

import torch

a = torch.randn(4096, 4096, device="cuda")
start = time.perf_counter()
for _ in range(100):
    torch.matmul(a, a)
{}print(time.perf_counter() - start)
"""

RULE = Rule(
    id="unsynced-timing",
    severity=Severity.MEDIUM,
    summary="A host clock around asynchronous GPU work, with nothing that waits.",
    explanation="torch, Triton, CuPy and JAX return as soon as a kernel is queued. A host clock or `timeit` around "
    "such calls measures the queueing, so the result looks fast and hardly grows with the work. The rule follows "
    "helpers, lambdas and models on a GPU.\n\nWait for the device before reading the clock, or time with events.",
    stays_quiet="`synchronize`, `.item()`, `.cpu()`, `block_until_ready`, a barrier, events and `do_bench`; calls "
    "that are not known to be asynchronous, or that may wait; deadlines; timings whose names say that they measure "
    "launch overhead, compilation or warm-up.",
    flagged=Example(files={"benchmarks/bench_gemm.py": _BENCHMARK.format("")}, at="benchmarks/bench_gemm.py:9"),
    quiet=Example(files={"benchmarks/bench_gemm.py": _BENCHMARK.format("torch.cuda.synchronize()\n")}),
    check=check,
)
