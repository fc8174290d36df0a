"""The part of `vacuous-check` that is about C, CUDA and HIP."""

import posixpath
from collections.abc import Iterator

from rules.core.finding import Defect, Severity, Undecided
from rules.core.prose import code, counted
from rules.core.traces import trace_text
from rules.facts.native_checks import compiled_out_checks, dropped_verdicts, nan_blind_checks
from rules.facts.view import View


def vacuous_native_checks(view: View) -> Iterator[Defect | Undecided]:
    for spot in nan_blind_checks(view):
        slip = "drops a NaN" if spot.is_call else "is false for NaN"
        yield Defect(
            place=spot.place,
            symbol=spot.symbol,
            subject="NaN passes",
            kind="NaN passes",
            severity=Severity.MEDIUM,
            message=f"{code(spot.text)} {slip}, so a result that is NaN passes the test. "
            "Fail on `std::isnan` of the difference too, or test that it is within the bound.",
            gist="a NaN result passes the comparison",
        )
    for spot in dropped_verdicts(view):
        yield Defect(
            place=spot.place,
            symbol=spot.symbol,
            subject=f"result of {spot.text}",
            kind="dropped verdict",
            message=f"{code(spot.text)} returns whether the result is right, and nothing takes the answer, so the test "
            "passes either way. Fail on it?",
            gist=f"the verdict of {code(spot.text)} is dropped",
        )
    for found in compiled_out_checks(view):
        first, subject = found.asserts[0], "assert under NDEBUG"
        if found.gap:
            yield Undecided(
                path=first.path, subject=subject, reason=found.gap.reason, gaps=(found.gap,), places=found.asserts
            )
            continue
        name = code(posixpath.basename(first.path))
        yield Defect(
            place=first,
            symbol="main",
            subject=subject,
            message=f"{name} checks its results with `assert` alone, and CI builds it only with {code(found.setting)} "
            f"({code(found.causes[0])}), where `NDEBUG` removes {'it' if len(found.asserts) == 1 else 'every one'}. "
            "So it passes whatever it computes. Put `#undef NDEBUG` above its includes, or exit non-zero "
            "on a mismatch.",
            gist=f"the checks of {name} are compiled out",
            evidence=trace_text(
                [
                    ("the build defines NDEBUG", found.causes[0]),
                    (f"that removes {counted(len(found.asserts), 'assert')}", first),
                ]
            ),
            related=(found.causes[0].noted("defines NDEBUG"),),
            blame=(*found.asserts, *found.causes),
        )
