"""A host clock around GPU work that nothing waits for."""

from collections.abc import Iterator

from rules.checks.devices.unplayed import at_each_played
from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.native_files import bears_on_timings
from rules.facts.timings import Unfinished, unfinished_in
from rules.facts.view import View

_ON_PURPOSE = regex(
    r"(?i)launch|overhead|dispatch|enqueue|submit|compil|warm|data.?(load|time)|(\b|_)(cpu|host|jit)(\b|_)"
)
_LEFT_OUT = regex(r"(?i)(after|post|once|exclud\w+|without|skip\w*)[ _-](the )?\w+|warm\S* (is )?done|warmed")


def judge(timing: Unfinished, view: View) -> Iterator[Defect | Undecided]:
    if _ON_PURPOSE.search(_LEFT_OUT.sub("", timing.words)):
        return  # whoever times the launch or the compilation means to leave the device's work out
    related = (timing.work.noted("only queues its work"), *filter(None, [timing.start]))
    if not (timing.is_queued or timing.gaps):
        yield Undecided(path=timing.reading.path, symbol=timing.symbol, reason="what is timed is not known")
        return
    yield Defect(
        place=timing.reading,
        symbol=timing.symbol,
        subject=timing.label,
        message=f"The clock is read while {code(timing.label)} may still be running: it only queues its work on the "
        f"GPU, and nothing waits for it. The figure leaves that work out. Wait with {code(timing.wait)} first.",
        gist="the clock is read without waiting for the GPU",
        kind="no wait",
        related=related,
        blame=related,
        fix=timing.fix,
        rests_on=timing.gaps,
    )


def check(view: View) -> Iterator[Defect | Undecided]:
    if bears_on_timings(view):
        from rules.checks.devices.native_timings import native_timings

        yield from native_timings(view)
    yield from at_each_played(unfinished_in, judge)(view)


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
    "such calls measures the queueing, so the result looks fast and hardly grows with the work. The rule plays "
    "the test or the script, with its fixtures, helpers, timer classes and decorators, and the function that "
    "pytest-benchmark is given. In CUDA and HIP it reads the launches between two readings of a clock in one "
    "function.\n\n"
    "Wait for the device before reading the clock, or time with events.",
    stays_quiet="`synchronize`, `.item()`, `.cpu()`, `block_until_ready`, a barrier, events and `do_bench`; calls "
    "that are not known to be asynchronous, or that may wait, as `torch.linalg.inv`, a copy from the host and any "
    "unlisted call of a GPU library do; deadlines; timings whose names say that they measure "
    "launch overhead, compilation, data loading or warm-up.",
    flagged=Example(files={"benchmarks/bench_gemm.py": _BENCHMARK.format("")}, at="benchmarks/bench_gemm.py:9"),
    quiet=Example(files={"benchmarks/bench_gemm.py": _BENCHMARK.format("torch.cuda.synchronize()\n")}),
    hidden=Example(
        files={"benchmarks/bench_gemm.py": _BENCHMARK.format("").replace("torch.matmul", "getattr(torch, input())")}
    ),
    check=check,
)
