"""A host clock around GPU work that nothing waits for."""

import ast
import re
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core import prose
from rules.core.finding import Defect, Edit, Severity, Undecided
from rules.core.regex import regex
from rules.facts.native_files import bears_on_timings
from rules.facts.view import View
from rules.legacy.devices.queueing import Work, steps_of, work_handed_to, work_of
from rules.legacy.devices.timers import (
    TIMER_WORDS,
    Interval,
    handed_to_helpers,
    host_intervals,
    timed_blocks,
    timer_calls,
)
from rules.legacy.libraries import Trait
from rules.legacy.python import rewrite
from rules.legacy.python.flow import (
    callers,
    each_judged,
    end_of,
    exclusive,
    frame_of,
    modules_with,
    run_by,
    spelling,
    traits,
)
from rules.legacy.python.module import Module, last_name
from rules.legacy.python.scopes import How

_ON_PURPOSE = regex(r"launch|overhead|dispatch|enqueue|submit|compil|warm|(\b|_)(cpu|host|jit)(\b|_)", re.I)
_LEFT_OUT = regex(r"(after|post|once|exclud\w+|without|skip\w*)[ _-](the )?\w+|warm\S* (is )?done|warmed", re.I)
_WAITS = {"torch": "torch.cuda.synchronize()", "cupy": "cupy.cuda.Device().synchronize()"}


def _interval_steps(module: Module, interval: Interval) -> list[ast.expr]:
    source = module.source
    # Where the clock is read in each round of a loop, a wait later in the round counts for the next.
    loop = source.enclosing(interval.stop, ast.For, ast.While)
    wraps = loop is not None and not source.contains(loop, interval.start)
    steps = [step for step in steps_of(module, interval.frame) if not exclusive(module, step, interval.stop)]
    later = [s for s in steps if loop and wraps and end_of(interval.stop) < end_of(s) <= end_of(loop)]
    inside = [step for step in steps if interval.holds(step)]
    pauses = any(map(interval.holds, run_by(source, interval.frame, ast.Yield)))
    while (
        inside
        and not pauses
        and last_name(inside[0]) == "synchronize"
        and _same_block(module, inside[0], interval.start)
    ):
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
    said = " ".join((*texts, source.symbol(statement), above.text if above else ""))
    return bool(_ON_PURPOSE.search(_LEFT_OUT.sub("", said)))


def check(view: View) -> Iterator[Defect | Undecided]:
    if bears_on_timings(view):
        from rules.checks.devices.native_timings import native_timings

        yield from native_timings(view)
    project, paths = view.project, list(view.harness_files(".py"))
    users = modules_with(project, paths, "import") if view.base is not None else ()
    paths += [helper.module.path for user in users for helper, _, _ in handed_to_helpers(user)]
    yield from each_judged(
        modules_with(project, filter(project.is_harness, dict.fromkeys(paths)), *TIMER_WORDS), _timings
    )


def _timings(module: Module) -> Iterator[Defect | Undecided]:
    if "LAUNCH_BLOCKING" in module.source.text:
        return
    for interval in host_intervals(module):
        steps = _interval_steps(module, interval)
        if not _measures_the_host(module, interval, steps):
            for timed in _with_blocks(module, interval, steps) or [steps]:
                yield from _judged(module, work_of(module, timed), interval.stop, interval)
    for timer, handed in timer_calls(module):
        if not traits(module, timer) & Trait.WAITS:
            yield from _judged(module, work_handed_to(module, timer, handed), timer, None)
    for block, use, leaving in timed_blocks(module):
        last = work_of(leaving.module, steps_of(leaving.module, leaving.node))
        if not (last.waits or last.doubtful or _ON_PURPOSE.search(module.source.segment(use))):
            steps = steps_of(module, frame_of(module.source, use))
            inside = [step for step in steps if end_of(use) < end_of(step) <= end_of(block)]
            yield from _judged(module, work_of(module, inside), use, None)


def _with_blocks(module: Module, interval: Interval, steps: list[ast.expr]) -> list[list[ast.expr]]:
    """For a context manager that times its block: what runs between its readings, at each use."""
    source, frame = module.source, interval.frame
    pause = next((each for each in run_by(source, frame, ast.Yield) if interval.holds(each)), None)
    if pause is None or not isinstance(frame, ast.FunctionDef):
        return []
    after = [step for step in steps if end_of(step) > end_of(pause)]
    uses = [use for use in callers(module, frame) if not _ON_PURPOSE.search(source.segment(use))]
    blocks = [(use, source.enclosing(use, ast.With)) for use in uses if isinstance(source.parent(use), ast.withitem)]
    return [
        [step for step in steps_of(module, frame_of(source, use)) if end_of(use) < end_of(step) <= end_of(block)]
        + after
        for use, block in blocks
        if block
    ]


def _judged(module: Module, work: Work, reading: ast.Call, interval: Interval | None) -> Iterator[Defect | Undecided]:
    source = module.source
    if (queued := work.queued) is None or work.waits:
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
    "helpers, lambdas and models on a GPU, and the function that pytest-benchmark is given. In CUDA and HIP it reads "
    "the launches between two readings of a clock in one function.\n\n"
    "Wait for the device before reading the clock, or time with events.",
    stays_quiet="`synchronize`, `.item()`, `.cpu()`, `block_until_ready`, a barrier, events and `do_bench`; calls "
    "that are not known to be asynchronous, or that may wait, as `torch.linalg.inv`, a copy from the host and any "
    "unlisted call of a GPU library do; deadlines; timings whose names say that they measure "
    "launch overhead, compilation or warm-up.",
    flagged=Example(files={"benchmarks/bench_gemm.py": _BENCHMARK.format("")}, at="benchmarks/bench_gemm.py:9"),
    quiet=Example(files={"benchmarks/bench_gemm.py": _BENCHMARK.format("torch.cuda.synchronize()\n")}),
    hidden=Example(
        files={"benchmarks/bench_gemm.py": _BENCHMARK.format("").replace("torch.matmul", "getattr(torch, input())")}
    ),
    check=check,
)
