"""The stretches that a CUDA or HIP test or benchmark times with a host clock, and does not wait for."""

from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.native_files import LAUNCHES
from rules.facts.view import View
from rules.model.native.c.program import readable_program
from rules.model.native.c.timing import unwaited_launches
from rules.syntax.c_tokens import SOURCE_SUFFIXES

_TIMES = regex(r"now\(|gettime|[Ww]time\(")


class Timing(Struct, frozen=True):
    symbol: str
    kernel: str
    start: Place
    launch: Place
    stop: Place


def unwaited_timings(view: View) -> Iterator[Timing]:
    for path in view.harness_files(*SOURCE_SUFFIXES):
        text = view.project.text(path, needed=False) or ""
        if not (LAUNCHES.search(text) and _TIMES.search(text)) or "LAUNCH_BLOCKING" in text:
            continue
        if (program := readable_program(view.project, path)) is None:
            continue
        for function in program.functions_in(path):
            for found in unwaited_launches(program.body_of(function)):
                start, launch, stop = (
                    Place.at(path, token.line) for token in (found.start[0], found.launch, found.stop[0])
                )
                yield Timing(program.function_at(stop), found.launch.text, start, launch, stop)
