"""The part of `skip-as-pass` that is about GoogleTest and Catch2."""

from collections.abc import Iterator

from rules.core.finding import Defect
from rules.core.prose import code
from rules.facts.native_checks import unreached_checks
from rules.facts.view import View


def native_returns(view: View) -> Iterator[Defect]:
    for found in unreached_checks(view):
        spot = found.condition
        yield Defect(
            place=spot.place,
            symbol=spot.symbol,
            subject="return",
            kind="return",
            message=f"When {code(spot.text)}, {code(spot.symbol)} returns before any check and is counted as passed. "
            f"Use {code(f'{found.skip}()')}, so that the report shows what did not run.",
            gist=f"{code(spot.symbol)} passes without running",
        )
