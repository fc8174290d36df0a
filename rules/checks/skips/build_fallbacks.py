"""The part of `silent-skip` that is about a build which does without its toolkit."""

import posixpath
from collections.abc import Iterator

from rules.core.finding import Defect
from rules.core.prose import code, listed
from rules.core.traces import trace_text
from rules.facts.toolkit_fallbacks import fallbacks_in
from rules.facts.view import View


def build_fallbacks(view: View) -> Iterator[Defect]:
    for found in {each.search: each for each in reversed(list(fallbacks_in(view)))}.values():
        names, lane = [posixpath.basename(path) for path in found.lost], found.lane
        trace = [
            ("no toolkit is found", found.search),
            (f"the build leaves out {listed(names, most=1)}", found.command),
            (f"{lane.title} is green", lane.place),
        ]
        yield Defect(
            place=found.search,
            symbol="",
            subject="toolkit",
            message=f"If this finds no GPU toolkit, the build leaves out {listed(list(map(code, names)), most=2)} and "
            f"{code(lane.title)} stays green on the other tests. Have the GPU job set something that makes a missing "
            "toolkit an error?",
            gist="without a toolkit the GPU tests drop out of a green job",
            evidence=trace_text(trace),
            related=(found.command.noted("the build"),),
            blame=(found.command, lane.spec.place),
        )
