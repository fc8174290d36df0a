"""A test that returns where it should skip."""

from collections import defaultdict
from collections.abc import Iterator

from rules.checks.rule import Example, Rule, at_each
from rules.core.finding import Defect, Severity, Undecided
from rules.core.prose import code, listed
from rules.facts.courses import files_in, left_unfollowed
from rules.facts.early_exits import Exit, early_exits
from rules.facts.native_files import bears_on_returns
from rules.facts.view import View


def sites(view: View) -> Iterator[list[Exit]]:
    """The exits of one function, for all the tests that it lets go. Those in doubt stand apart."""
    by_function = defaultdict(list)
    for path, only in files_in(view):
        for found in early_exits(view.project, path, only):
            if not _is_only_inherited(view, path, found):
                by_function[found.place.path, found.symbol, bool(found.rests_on)].append(found)
    yield from by_function.values()


def _is_only_inherited(view: View, path: str, found: Exit) -> bool:
    """One more subclass does not bring in what an old test of another file has always done."""
    return found.place.path != path and found.symbol.endswith(f".{found.test}") and view.is_as_before(found.place)


def judge(exits: list[Exit], view: View) -> Iterator[Defect]:
    first, *others = {found.place: found for found in exits}.values()
    names = [code(name) for name in dict.fromkeys(found.test for found in exits)]
    tests, is_one = listed(names, most=2), len(names) == 1
    advice = f"Use {code(first.skip_call)}{'' if first.condition or first.is_import else ' with a reason'}"
    advice = f"Call {code(first.skip_call)} before the workers start" if first.in_worker else advice
    yield Defect(
        place=first.place,
        symbol=first.symbol,
        subject="return",
        kind="return",
        message=f"{_what_happens(first, tests, 's' * is_one)} and {'is' if is_one else 'are'} counted as passed. "
        f"{advice}, so that the report shows what did not run.",
        gist=f"{tests} {'passes' if is_one else 'pass'} without running",
        related=tuple(other.place.noted("likewise") for other in others),
        blame=tuple(other.place for other in others),
        fix=tuple(dict.fromkeys(edit for found in (first, *others) for edit in found.fix)),
        rests_on=first.rests_on,
    )


def _what_happens(found: Exit, tests: str, ending: str) -> str:
    if not (found.condition or found.is_import):
        return f"{tests} always return{ending} here, before any check,"
    when = f"{'When' if found.holds else 'Unless'} {code(found.condition)}"
    does = f"return{ending} before any check" if found.returns else f"check{ending} nothing"
    return f"{'When the import fails' if found.is_import else when}, {tests} {does}"


def check(view: View) -> Iterator[Defect | Undecided]:
    yield from at_each(sites, judge)(view)
    yield from (doubt for path, only in files_in(view) for doubt in left_unfollowed(view.project, path, only))
    if bears_on_returns(view):
        from rules.checks.skips.native_returns import native_returns

        yield from native_returns(view)


_FLAGGED = """
    import pytest
    import torch


    def test_peer_copy():
        if torch.cuda.device_count() < 2:
            return
        assert torch.ones(1, device="cuda:0").to("cuda:1").item() == 1
    """

RULE = Rule(
    id="skip-as-pass",
    severity=Severity.MEDIUM,
    summary="A test returns on a missing device or feature, before any check, and is counted as passed",
    explanation="""
A test that leaves early is reported as passed, so nobody sees that a lane lost its GPU or that a backend is never
exercised. The rule plays each test on a machine that may lack anything: GPUs, ranks, a feature, a package or a
variable. It reports the `return` or `if` by which the test then passes with no check reached, in Python, GoogleTest and
Catch2.

Make it a real skip, as the suggestion does.
""",
    stays_quiet="""
Where checks have run or still will, as when only the other ranks return. Where the `return` depends on the test's
parameters, which are no missing feature. And where there is no way to skip: in doctest, Catch2 before version 3, and
functions that a script calls by itself. A C++ macro is followed only into files that the change edits.
""",
    flagged=Example(files={"tests/test_copy.py": _FLAGGED}, at="tests/test_copy.py:7"),
    quiet=Example(files={"tests/test_copy.py": _FLAGGED.replace("return", 'pytest.skip("needs two GPUs")')}),
    hidden=Example(
        files={
            "tests/test_copy.py": _FLAGGED.replace("torch.cuda.device_count() < 2", "not farm.meets(2)").replace(
                "import pytest", "import farm"
            )
        }
    ),
    check=check,
    yields_to=("exit-code-only", "silent-skip"),
)
