"""The part of `unsynced-timing` that is about CUDA and HIP."""

from collections.abc import Iterator

from rules.core.finding import Defect
from rules.core.prose import code
from rules.facts.native_timings import unwaited_timings
from rules.facts.view import View


def native_timings(view: View) -> Iterator[Defect]:
    for timing in unwaited_timings(view):
        related = (timing.launch.noted("only queues its work"), timing.start.noted("the clock starts"))
        yield Defect(
            place=timing.stop,
            symbol=timing.symbol,
            subject=timing.kernel,
            message=f"The clock is read while {code(timing.kernel)} may still be running: a launch only queues its "
            "work, and nothing waits for it. The figure leaves that work out. Synchronize the device or stream first.",
            gist="the clock is read without waiting for the GPU",
            kind="no wait",
            related=related,
            blame=related,
        )
