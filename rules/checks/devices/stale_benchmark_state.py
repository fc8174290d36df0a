"""A timed loop whose rounds do not start from the same state."""

from collections.abc import Iterator

from rules.checks.devices.unplayed import at_each_played
from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.repetitions import Repetition, other_callers, repetitions_in
from rules.facts.timer_signs import is_preamble
from rules.facts.view import View

_MAY_RESTORE = regex(r"reset|setup|restore|fill|prepare|preamble")


def judge(call: Repetition, view: View) -> Iterator[Defect | Undecided]:
    if any(_MAY_RESTORE.search(name) or is_preamble(name) for name in call.unknown_between):
        return
    if call.feeds_on:
        yield _fed_back(call)
    elif call.may_feed:
        # Most unknown kernels write elsewhere, so only one whose name says otherwise is worth a reader's time.
        gaps = call.gaps if call.name.endswith(("_", "reduce")) else ()
        reason = f"{code(call.name)} may work in place"
        yield Undecided(path=call.place.path, symbol=call.symbol, reason=reason, gaps=gaps, places=(call.place,))
    if call.is_for_effect and not any(_MAY_RESTORE.search(name) or is_preamble(name) for name in call.between):
        yield from _skipped_preamble(call, view)


def _fed_back(call: Repetition) -> Defect:
    name, effect = code(call.feeds_on), "grow by the world size each round" if call.is_collective else "drift"
    return Defect(
        place=call.place,
        symbol=call.symbol,
        subject=f"{call.name} feeds on {call.feeds_on}",
        message=f"{code(call.spelling)} writes its result into {name}, and the timed loop feeds that back in, so the "
        f"values {effect}. Only the first round runs on the intended input. Refill {name} in each round, outside "
        "the timed part?",
        gist="a timed loop feeds an in-place op its own output",
        kind="own output",
        severity=None if call.is_collective else Severity.LOW,
        blame=call.blame,
    )


def _skipped_preamble(call: Repetition, view: View) -> Iterator[Defect]:
    """What a call needs is not written in it, so the habit of its other callers is the evidence."""
    callers = [] if is_preamble(call.name) else other_callers(view.project, call)
    readied = [(caller.preamble, caller.is_repeated) for caller in callers if caller.preamble]
    if len(readied) * 2 <= len(callers):
        return
    preamble = readied[0][0]
    # Run once before a single call, it may be one-off set-up. Its name, a loop or a wrapper says otherwise.
    if "preamble" in preamble.note or any(is_repeated for _, is_repeated in readied):
        yield Defect(
            place=call.place,
            symbol=call.symbol,
            subject=f"{call.name} without its preamble",
            message=f"Other callers run {code(preamble.note)} before each {code(call.name)} ({code(preamble)}), and "
            "this timed loop does not. From the second round on it times a call on left-over state. Run it in each "
            "round, outside the timed part?",
            gist=f"a timed loop leaves out {code(preamble.note)}",
            related=(preamble.noted("runs the preamble first"),),
            blame=call.blame,
        )


_BENCHMARK = """\
import torch
import torch.distributed as dist
from triton.testing import do_bench


def bench(size):
    buffer = torch.{}(size, device="cuda")
    return do_bench(lambda: dist.all_reduce(buffer))
"""

RULE = Rule(
    id="stale-benchmark-state",
    severity=Severity.MEDIUM,
    summary="A timed loop feeds an in-place op its own output, or skips a preamble that other callers run.",
    explanation="An in-place all-reduce multiplies its buffer by the world size in each round, so most rounds are "
    "timed on infinities. An op whose other callers reset its flags or workspace before each call may, without "
    "that, return at once. Either way the benchmark times something that no user runs. Low for in-place ops that "
    "are no collective.\n\nRestore the state in each round, outside the timed part.",
    stays_quiet="A reset in the loop or in a set-up callback; zeros and empty buffers; reductions that give the "
    "same result again, such as `MAX`; accumulators; set-up that other callers also run only once.",
    flagged=Example(files={"benchmarks/bench_sum.py": _BENCHMARK.format("ones")}, at="benchmarks/bench_sum.py:8"),
    quiet=Example(files={"benchmarks/bench_sum.py": _BENCHMARK.format("zeros")}),
    hidden=Example(
        files={"benchmarks/bench_sum.py": _BENCHMARK.format("ones").replace("torch.distributed", "farm.collectives")}
    ),
    check=at_each_played(repetitions_in, judge),
)
