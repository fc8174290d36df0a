"""A test that has no way to end but skipped."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from rules.checks.rule import Example, Rule
from rules.core.finding import HABIT, Decision, Defect, Severity, Undecided
from rules.core.prose import code, listed
from rules.core.reasons import says_it_is_off
from rules.core.regex import regex
from rules.facts.courses import files_in, left_unfollowed
from rules.facts.dead_tests import Cause, Lack, Why, dead_tests, lack_behind
from rules.facts.lane_hosts import left_behind, machine_of
from rules.facts.skips import symbol_at, written_tests
from rules.facts.view import View

_WHOLE_FILE = 1_000_000
_LONG = 120
_OF_LANES = (Why.PACKAGE, Why.HARDWARE)
_CLAIMS_A_CONDITION = regex(r"(?i)requir|\bneeds?\b|\bonly\b|not (available|installed|found)")
_WORDING = {
    Why.UNCALLED: ("{names} is the function itself, not its result, and the skip condition is always true", "Call it."),
    Why.FACTORY: ("{names} makes a decorator and is not called here, so that decorator replaces the test", "Call it."),
    Why.MISNAMED: (
        "{names} is the name of a distribution or a class, not of a module",
        "Give the name that is imported.",
    ),
    Why.AS_REASON: ("`skip` has no condition, and takes {names} as its reason", "Was {skipif} meant?"),
    Why.NO_CASES: ("its list of parameters is empty", "Restore the cases, or use a plain skip that says why?"),
    Why.CONSTANT: (
        "the condition {conditions} is always true",
        "Restore the real condition, or use a plain skip that says why?",
    ),
    Why.COMPLEMENTARY: (
        "on every machine either {conditions} holds",
        "Is one of the conditions too wide, or should the dead tests be deleted?",
    ),
    Why.PARAMETERS: (
        "{conditions} holds for every value of {names}",
        "Is the guard too wide, or is a parameter missing?",
    ),
    Why.AS_TEXT: ("{names} compares text, in which {order}", "Compare `packaging.version.Version`s instead."),
    Why.IN_PARTS: (
        "{names} are tested apart, so a newer major version with a low minor one counts as too old",
        "Compare `(major, minor)` as one tuple.",
    ),
    Why.PACKAGE: (
        "{names} must be importable, and nothing installs it in {lanes}",
        "Install it in one lane, or check against something that CI has?",
    ),
    Why.HARDWARE: (
        "{conditions} holds on each runner that selects it ({machines})",
        "Is there a lane with the GPU that it needs?",
    ),
}
_OUTCOMES = {
    Why.FACTORY: "never run",
    Why.AS_TEXT: "wrongly skipped wherever the version is {}",
    Why.IN_PARTS: "wrongly skipped on version {}",
    **dict.fromkeys(_OF_LANES, "skipped in every CI run"),
}


def judge(view: View, path: str, only: frozenset[str] | None, is_left_behind: bool) -> Iterator[Defect | Undecided]:
    verdicts = dead_tests(view.project, path, only)
    if only is not None and any(cause.why in _OF_LANES and cause.is_sure for cause in verdicts.causes.values()):
        verdicts = dead_tests(view.project, path, None)  # the finding speaks for the whole file
    groups: dict[object, list[str]] = defaultdict(list)
    for test, cause in verdicts.causes.items():
        if not _is_plain(cause):
            groups[_subject(cause), cause.is_sure, None if cause.why in _OF_LANES else cause.place].append(test)
    for tests in groups.values():
        cause = verdicts.causes[tests[0]]
        if not cause.is_sure:
            yield Undecided(
                path=path, symbol="", subject=_subject(cause), reason="a lane that may run it cannot be read"
            )
        elif cause.why is not Why.HARDWARE or is_left_behind:
            yield _defect(view, path, tests, cause)
        elif (lack := lack_behind(view.project, path, tests[0], cause)) is not Lack.NO_GPU_LANES:
            decision = None if lack is Lack.WRONG_LANE else _spelled_out(view, path, tests)
            yield replace(_defect(view, path, tests, cause), decision=decision)
    for gaps in dict.fromkeys(verdicts.gaps.values()):
        yield Undecided(path=path, reason=gaps[0].reason, gaps=gaps, places=(gaps[0].place,), is_remote=True)


def _spelled_out(view: View, path: str, tests: list[str]) -> Decision:
    before = written_tests(view.base, path) if view.base and path in view.base else {}
    return Decision.WEAKENS if any(test in before for test in tests) else Decision.LEAVES_OUT


def check(view: View) -> Iterator[Defect | Undecided]:
    """The files that go without one package make one finding."""
    also, by_package = left_behind(view), defaultdict(list)
    for path, only in files_in(view, also):
        yield from left_unfollowed(view.project, path, only)
        for found in judge(view, path, only, path in also):
            if isinstance(found, Undecided) or not found.subject.startswith(Why.PACKAGE) or view.base is None:
                yield found
            else:
                by_package[found.subject].append(found)
    for subject, (first, *rest) in by_package.items():
        # Whoever guards this many files at once knows that the package is missing.
        is_known = sum(view.concerns([each.place.path]) for each in (first, *rest)) > HABIT
        all_files = replace(first, related=(*(each.place.noted("likewise") for each in rest), *first.related))
        is_custom = is_known or all(_follows_habit(view, each) for each in (first, *rest))
        yield replace(all_files, decision=Decision.CUSTOM, severity=Severity.LOW) if is_custom else all_files
        for each in rest:
            yield Undecided(path=each.place.path, symbol="", subject=subject, reason="it is reported with another file")


def _follows_habit(view: View, defect: Defect) -> bool:
    """A new guard for a package that an older test already goes without is no news."""
    if (base := view.base) is None:
        return False
    users = base.search([defect.subject.partition(" ")[2]], "*test_*.py", "*_test.py")
    if defect.place.path in users:
        return False
    others = [path for path in users if "skip" in (base.text(path, needed=False) or "")]
    if defect.place.path not in base and len(others) > HABIT:
        return True
    causes = (cause for path in others[:HABIT] for cause in dead_tests(base, path, None).causes.values())
    return any(cause.is_sure and _subject(cause) == defect.subject for cause in causes)


def _is_plain(cause: Cause) -> bool:
    """Whether it is a plain skip by another name, whose reason says so."""
    if cause.why is Why.PARAMETERS:
        return all(says_it_is_off(skip.reason) for skip in cause.skips)
    return (
        _is_literal(cause)
        and len((reason := cause.skips[0].reason).split()) > 2
        and not _CLAIMS_A_CONDITION.search(reason)
    )


def _is_literal(cause: Cause) -> bool:
    return cause.why is Why.CONSTANT and cause.skips[0].is_literal


def _subject(cause: Cause) -> str:
    named = {Why.UNCALLED: "uncalled {}", Why.FACTORY: "uncalled {}", Why.MISNAMED: "{}", Why.PACKAGE: "package {}"}
    return named.get(cause.why, cause.why.value).format(*cause.names)


def _severity(cause: Cause) -> Severity:
    if cause.why is Why.HARDWARE or (cause.why is Why.AS_TEXT and cause.versions[0] < cause.versions[1]):
        return Severity.LOW
    is_certain = cause.why in (
        Why.UNCALLED,
        Why.FACTORY,
        Why.AS_REASON,
        Why.CONSTANT,
        Why.COMPLEMENTARY,
        Why.PARAMETERS,
    )
    return Severity.HIGH if is_certain and not _is_literal(cause) else Severity.MEDIUM


def _worded(cause: Cause) -> tuple[str, str, str]:
    """What becomes of the test, why, and what to do."""
    conditions = (code(skip.condition if 0 < len(skip.condition) < _LONG else skip.place) for skip in cause.skips)
    titles, (version, bound, *_) = (
        list(dict.fromkeys(code(one.lane.title) for one in cause.commands)),
        (*cause.versions, "", ""),
    )
    parts = {
        "names": listed([code(name) for name in cause.names]),
        "conditions": listed(list(dict.fromkeys(conditions)), conjunction="or"),
        "lanes": f"the {'lanes' if titles[1:] else 'lane'} {listed(titles, most=2)}",
        "machines": listed(list(dict.fromkeys(map(machine_of, cause.commands))), most=2),
        "order": f'"{version}" sorts {"before" if version < bound else "after"} "{bound}"',
        "skipif": code("skipIf" if any(skip.is_of_unittest for skip in cause.skips) else "skipif"),
    }
    reason, advice = (text.format(**parts) for text in _WORDING[cause.why])
    return _OUTCOMES.get(cause.why, "always skipped").format(version), reason, advice


def why_skipped(cause: Cause | None) -> str | None:
    """For `skipjack why`."""
    return ": ".join(_worded(cause)[:2]) if cause and cause.is_sure and not _is_plain(cause) else None


def _who(tests: list[str], path: str, every: list[str]) -> tuple[str, str]:
    owner, in_class, _ = tests[0].partition("::")
    if in_class and set(tests) == {test for test in (*tests[:1], *every) if test.startswith(f"{owner}::")}:
        return code(owner), "is"
    if len(tests) > 1 and set(tests) >= set(every):
        return f"Every test of {code(path.rpartition('/')[2])}", "is"
    return listed([code(test.replace("::", ".")) for test in tests], most=2), "is" if len(tests) == 1 else "are"


def _defect(view: View, path: str, tests: list[str], cause: Cause) -> Defect:
    every, is_file_wide = written_tests(view.project, path), cause.why in _OF_LANES
    (who, verb), (outcome, reason, advice) = _who(tests, path, list(every)), _worded(cause)
    related = (
        *(skip.place.noted("the skip") for skip in cause.skips if skip.place != cause.place),
        *(place.noted("where it comes from") for place in cause.sources if place != cause.place),
        *dict.fromkeys(one.lane.place.noted("selects the tests") for one in cause.commands[:3]),
    )
    return Defect(
        place=cause.place,
        symbol="" if is_file_wide else symbol_at(view.project, cause.place),
        subject=_subject(cause),
        message=f"{who} {verb} {outcome}: {reason}. {advice}",
        gist=f"{who[0].lower()}{who[1:]} {verb} {outcome}",
        severity=_severity(cause),
        related=related,
        blame=(*related, *(every[test] for test in tests if test in every)),
        magnitude=(_WHOLE_FILE if set(tests) >= set(every) else len(tests)) * is_file_wide,
        fix=cause.fix,
        kind=_subject(cause),
    )


_FLAGGED = """
    import pytest
    import torch
    from kernels import scaled_matmul


    @pytest.mark.skipif(torch.cuda.get_device_capability != (9, 0), reason="needs Hopper")
    def test_fp8_matmul():
        assert scaled_matmul(64).isfinite().all()
    """

RULE = Rule(
    id="always-skipped",
    severity=Severity.MEDIUM,
    summary="A skip condition that always holds, so the test runs nowhere.",
    explanation="""
A conditional skip promises that the test runs somewhere. The rule plays each test on the kinds of machine that it asks
about, and reports one that has no way to end but skipped.

It is high where the condition holds on any machine: a function that is named but not called, say, or two guards that
together cover everything. It also reports versions compared as text, and a package or GPU that none of the test's lanes
has, judged by their runners' labels and by what they install and ask for.

Missing hardware is low, and a note unless a lane names the file. So is a package that older tests already go without.
""",
    stays_quiet="""
For a plain `skip`, or a condition whose reason says that the test is off on purpose. Also where the repository does not
show the answer: a lane's image or hardware is unknown, no lane runs that test runner on a GPU, or the condition rests
on the library under test. Packages count as known only where a lane starts from a public base image or installs its own
test dependencies. A switch that no lane turns on is left to `never-run`.
""",
    flagged=Example(files={"tests/test_fp8.py": _FLAGGED}, at="tests/test_fp8.py:6"),
    quiet=Example(files={"tests/test_fp8.py": _FLAGGED.replace("capability !=", "capability() !=")}),
    hidden=Example(
        files={
            "tests/test_fp8.py": _FLAGGED.replace("torch.cuda.get_device_capability", "farm.capability").replace(
                "import torch", "import farm"
            )
        }
    ),
    check=check,
    yields_to=("silent-skip",),
)
