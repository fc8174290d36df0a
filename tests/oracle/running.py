"""The truth about a program: each rule's defect, as a judgement of real runs."""

import json
import os
import re
import threading
from dataclasses import asdict, dataclass
from pathlib import Path

from tests.oracle.playing import Played, limit, play
from tests.oracle.program import Files, Program, Run

_VERSION = 1
"""Part of the cache's key. Raise it when a run or a judgement changes."""


class BrokenProgramError(Exception):
    """The program does not run as a pull request with green CI would: its generator is at fault."""


@dataclass(frozen=True)
class Truth:
    defective: bool
    """The head has the defect, and the change brings it in or makes it worse."""
    measured: float
    """At the head: the launches or tests that the fault leaves, or the real count, cap or sum of caps."""
    against: float | None
    """What that is held against: the healthy run's launches or skips, the written figure, or the limit."""
    detail: str


def truth(program: Program, cache: Path | None = None) -> Truth:
    if cache is None:
        return _JUDGES[program.rule](program)
    entry = cache / f"{program.digest()}-{_VERSION}.json"
    if entry.exists():
        return Truth(**json.loads(entry.read_text()))
    found = truth(program)
    cache.mkdir(parents=True, exist_ok=True)
    partial = entry.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    partial.write_text(json.dumps(asdict(found)))
    partial.replace(entry)
    return found


def _healthy(files: Files, run: Run) -> Played:
    played = play(files, run.lane, run.machine)
    if not played.green or (run.workload and run.workload not in played.calls):
        raise BrokenProgramError(f"the healthy run is red, or launches nothing:\n{played.output}")
    return played


def _faulty(files: Files, run: Run) -> Played:
    if run.fault is None:
        raise BrokenProgramError("there is no fault to play")
    return play(files, run.lane, run.machine | run.fault)


def _silent_skip(program: Program) -> Truth:
    """With the fault, the lane is green although work was left undone."""
    run = program.run

    def judge(files: Files) -> Truth:
        healthy, faulty = _healthy(files, run), _faulty(files, run)
        due, done = healthy.calls.count(run.workload), faulty.calls.count(run.workload)
        lost = done < due or faulty.skipped > healthy.skipped
        colour = "green" if faulty.green else "red"
        return Truth(faulty.green and lost, done, due, f"{colour} after {done} of {due} launches")

    head = judge(program.head)
    return _inherited(head) if head.defective and judge(program.base).defective else head


def _exit_code_only(program: Program) -> Truth:
    """The program did not do its work and the lane is green, with no test reported as skipped."""
    run = program.run

    def judge(files: Files) -> Truth:
        healthy, faulty = _healthy(files, run), _faulty(files, run)
        detail = f"{'green' if faulty.green else 'red'} with {faulty.skipped} skipped"
        return Truth(faulty.green and faulty.skipped == healthy.skipped, faulty.skipped, healthy.skipped, detail)

    def launches(files: Files) -> bool:
        return run.crash is None or not play(files, run.lane, run.machine | run.crash).green

    head = judge(program.head)
    if not head.defective:
        return head
    if not launches(program.head):
        raise BrokenProgramError("the lane is green even if the program exits 1")
    return _inherited(head) if launches(program.base) and judge(program.base).defective else head


def _stale_timeout_math(program: Program) -> Truth:
    """A count is off at all, or a duration by over 10%."""
    run, claim = program.run, program.run.claim
    if claim is None:
        raise BrokenProgramError("there is no figure to check")

    def judge(files: Files) -> Truth:
        played = _healthy(files, run)
        real = {
            "launches": played.calls.count(run.workload),
            "cap": max(played.caps, default=0),
            "total": played.seconds,
        }[claim.of]
        written = re.search(claim.pattern, files.get(claim.path, ""))
        if written is None:
            return Truth(False, real, None, "no figure is written")
        figure = float(written[1]) * claim.unit
        slack = 0 if claim.of == "launches" else real / 10
        return Truth(abs(figure - real) > slack, real, figure, f"{claim.of}: {real:g}, written as {figure:g}")

    head = judge(program.head)
    if head.against is None:
        raise BrokenProgramError(f"{claim.path} has no figure that matches {claim.pattern}")
    if head.defective and (base := judge(program.base)).defective and base.against is not None:
        return head if abs(head.measured - head.against) > abs(base.measured - base.against) else _inherited(head)
    return head


def _wall_clock_overrun(program: Program) -> Truth:
    """The worst case goes past the limit, or past 80% of it beside a compile with no cap, or further past."""
    run = program.run

    def measure(files: Files) -> tuple[float, int, float]:
        played, allowed = _healthy(files, run), limit(files, run.lane)
        worst = max(played.seconds, play(files, run.lane, run.machine, expire=True).seconds)
        return worst, allowed, worst - allowed * (0.8 if played.uncapped_build else 1)

    worst, allowed, excess = measure(program.head)
    head = Truth(excess > 0, worst, allowed, f"{worst:g} s of {allowed} s, {excess:+g} s past what is safe")
    if not head.defective:
        return head
    worst_before, allowed_before, excess_before = measure(program.base)
    return head if excess > excess_before and worst_before <= 2 * allowed_before else _inherited(head)


def _inherited(head: Truth) -> Truth:
    return Truth(False, head.measured, head.against, f"{head.detail}; the base has the defect already")


_JUDGES = {
    "silent-skip": _silent_skip,
    "exit-code-only": _exit_code_only,
    "stale-timeout-math": _stale_timeout_math,
    "wall-clock-overrun": _wall_clock_overrun,
}
