"""The part of `skip-as-pass` that is about GoogleTest and Catch2."""

from collections.abc import Iterator

from rules.core.finding import Defect
from rules.core.prose import code
from rules.facts.native_checks import unreached_checks
from rules.facts.view import View


def native_returns(view: View) -> Iterator[Defect]:
    for found in unreached_checks(view):
        spot, name = found.condition, code(found.condition.symbol)
        when = f"When {code(spot.text)}, {name} returns before any check"
        when = when if found.returns else f"Unless {code(spot.text)}, {name} checks nothing"
        yield Defect(
            place=spot.place,
            symbol=spot.symbol,
            subject="return",
            kind="return",
            message=f"{when} and is counted as passed. "
            f"Use {code(f'{found.skip}()')}, so that the report shows what did not run.",
            gist=f"{name} passes without running",
        )
