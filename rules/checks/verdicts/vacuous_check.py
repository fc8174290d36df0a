"""A check that cannot fail."""

from collections import defaultdict
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.checks.verdicts.vacuous_wording import ALWAYS_TRUE, WORDING
from rules.core.finding import Decision, Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, listed
from rules.facts.native_files import bears_on_checks
from rules.facts.vacuities import OF_HELPERS, Doubt, Flaw, Vacuity
from rules.facts.vacuous import calls_of, is_custom_to_drop, vacuous_checks
from rules.facts.view import View

_ALWAYS_DROPPED = 10_000
"""The magnitude in a file that never uses a helper's result. One more call there follows its custom, and is no news."""
_GIVES_WAY_TO: dict[Flaw, tuple[Flaw, ...]] = {
    **dict.fromkeys(
        (Flaw.PRINTED, Flaw.UNASSERTED, Flaw.RETURNED),
        (*OF_HELPERS, Flaw.COMMENTED_OUT, Flaw.SWITCHED_OFF, Flaw.RETURNED_FALSE),
    ),
    Flaw.COMMENTED_OUT: OF_HELPERS,
    Flaw.SWITCHED_OFF: (*OF_HELPERS, Flaw.COMMENTED_OUT),
}


def check(view: View) -> Iterator[Defect | Undecided]:
    """Copies in one function are one finding, which grows with each new copy and is mended as a whole."""
    if bears_on_checks(view):
        from rules.checks.verdicts.native_checks import vacuous_native_checks

        yield from vacuous_native_checks(view)
    verdicts = list(vacuous_checks(view))
    for doubt in (one for one in verdicts if isinstance(one, Doubt)):
        gap, place = doubt.gap, doubt.place
        for symbol in {doubt.symbol, ""}:  # a helper's finding belongs to its file
            yield Undecided(path=place.path, symbol=symbol, reason=gap.reason, gaps=(gap,), places=(place,))
    groups: dict[tuple[str, str, str], dict[Place, Vacuity]] = defaultdict(dict)
    for one in _causes([one for one in verdicts if isinstance(one, Vacuity)]):
        subject = WORDING[one.flaw].subject.format(*one.quotes, kind=one.kind)
        groups[one.place.path, "" if one.flaw in OF_HELPERS else one.symbol, subject].setdefault(one.place, one)
    for (_, symbol, subject), group in groups.items():
        if (magnitude := _magnitude(view, copies := list(group.values()))) is not None:
            yield _defect(copies, symbol, subject, magnitude)


def _causes(found: list[Vacuity]) -> Iterator[Vacuity]:
    """An assertion that gave way to a print, or to a helper that only prints, is one cause with it."""
    flaws = defaultdict(set)
    for one in found:
        flaws[one.place.path, one.symbol].add(one.flaw)
    for one in sorted(found, key=lambda one: (one.place, one.flaw.value)):
        if flaws[one.place.path, one.symbol].isdisjoint(_GIVES_WAY_TO.get(one.flaw, ())):
            yield one


def _magnitude(view: View, copies: list[Vacuity]) -> int | None:
    """None where a file only keeps to its own or the project's way of logging a comparison, or to an old comment."""
    first = copies[0]
    if first.flaw is Flaw.COMMENTED_OUT and all(view.is_as_before(one.place) for one in copies):
        return None
    if first.flaw not in OF_HELPERS or first.other is None:
        # A play of the head may only reach more of them than one of the base.
        return 0 if all(view.is_as_before(one.place) for one in copies) else len(copies) - 1
    path, name = first.place.path, first.quotes[0]
    is_custom = first.other.path != path and is_custom_to_drop(view.base or view.project, name)
    if view.base:
        earlier = calls_of(view.base, path, name)
        if all(earlier.values()) and (view.is_as_before(first.blame[0]) if earlier else is_custom):
            return None
    places = {one.place for one in copies}
    is_always = all(is_bare or place in places for place, is_bare in calls_of(view.project, path, name).items())
    return _ALWAYS_DROPPED if is_always else 1 if is_custom else len(copies)


def _defect(copies: list[Vacuity], symbol: str, subject: str, magnitude: int) -> Defect:
    first, wording = copies[0], WORDING[copies[0].flaw]
    quotes, others = [code(quote) for quote in first.quotes], [one.place.noted("likewise") for one in copies[1:]]
    fix = tuple(edit for one in copies for edit in one.fix) if all(one.fix for one in copies) else ()
    blanks = {
        "other": code(first.other),
        "calls": "this call and others like it" if others else "this call",
        "what": ALWAYS_TRUE.get(first.quotes[0]) if first.quotes else "",
        "remedy": "Move the message out of the parentheses." if fix else "What was it meant to check?",
        "names": (listed(quotes, conjunction="or") or "that result")
        + ("" if first.has_other_checks else " or any other value here"),
    }
    is_partial = first.has_other_checks and first.flaw in (Flaw.UNASSERTED, Flaw.RETURNED, Flaw.COMMENTED_OUT)
    is_helper = first.flaw in OF_HELPERS and first.other is not None
    other = [first.other.noted("does not raise") if is_helper else first.other] if first.other else []
    return Defect(
        place=first.place,
        symbol=symbol,
        subject=subject,
        kind=f"{subject} {other[0].path}" if is_helper else subject.partition(":")[0],
        severity=Severity.MEDIUM if wording.is_medium or is_partial else None,
        message=wording.message.format(*quotes, **blanks),
        gist=wording.gist.format(*quotes),
        related=(*others[:4], *other, *others[4:]),
        blame=(*others, *(place for one in copies for place in one.blame)),
        is_against_base=first.flaw is Flaw.SWITCHED_OFF,
        decision=Decision.WEAKENS if first.flaw is Flaw.SWITCHED_OFF else None,
        magnitude=magnitude,
        fix=fix,
    )


_TEST = """\
import torch
from kernels import softmax


def test_softmax():
    x = torch.randn(8, 64, device="cuda")
    {}torch.allclose(softmax(x), x.softmax(-1))
"""

RULE = Rule(
    id="vacuous-check",
    severity=Severity.HIGH,
    summary="A check that cannot fail.",
    explanation="""
The test looks as if it compared something, and passes whatever the result is. The rule lets the values of a comparison
differ, plays the test through its helpers, fixtures and workers, and reports where the mismatch is lost: a dropped
`allclose`, a tensor compared with itself, an asserted tuple, a swallowed `AssertionError`, a commented-out assertion.
In C, CUDA and HIP it also reports `assert` as the only check where every build in CI defines `NDEBUG`.

It is medium for `diff > tol`, which NaN passes, for a helper whose verdict is dropped, and for a test tool that has no
effect as it is used. It is a note where the change comments out an assertion, and others still judge the result.

Assert the comparison, or use one that raises, such as `torch.testing.assert_close`.
""",
    stays_quiet="""
Where another check judges the same result, or whatever launches the script looks for its PASS or FAIL line. For a check
that only an option turns on, since CI may set it; one that a comment says is off, and why; and one more dropped result
where that is the project's custom. A verdict that goes to unknown code, and a comparison that no play reaches, are
named as not checked.
""",
    flagged=Example(files={"tests/test_softmax.py": _TEST.format("")}, at="tests/test_softmax.py:7"),
    quiet=Example(files={"tests/test_softmax.py": _TEST.format("assert ")}),
    hidden=Example(
        files={"tests/test_softmax.py": "import farm\n" + _TEST.format("").replace("torch.allclose", "farm.compare")}
    ),
    check=check,
    yields_to=("exit-code-only",),
)
