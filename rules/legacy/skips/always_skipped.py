import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from rules.checks.rule import Example, Rule
from rules.core.announcements import Step
from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, listed
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.facts.view import Change, View
from rules.legacy.python.module import Module, load
from rules.legacy.skips.novelty import files_with_tests, new_in, touched_tests
from rules.legacy.skips.skipping.constants import complementary_skips, constant_skip
from rules.legacy.skips.skipping.decorators import misapplied
from rules.legacy.skips.skipping.lanes import HABIT, short_of_devices, skipped_on_every_lane
from rules.legacy.skips.skipping.parameters import skipped_parameters
from rules.legacy.skips.skipping.verdict import Verdict
from rules.legacy.skips.skipping.versions import misread_version
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.formulas import always_holds
from rules.legacy.suites.guards import Guard, guards_of
from rules.legacy.suites.model import Test
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS

_MAX_AFFECTED_FILES = 12
_WHOLE_FILE = 1_000_000
_ABOUT_SKIPS = regex(r"skip|version|major|minor|capability|available", re.IGNORECASE)


def check(view: View) -> Iterator[Defect | Undecided]:
    affected = _affected(view.change) if view.change else []
    by_package: dict[str, list[Defect]] = defaultdict(list)
    for path in dict.fromkeys((*files_with_tests(view), *affected)):
        if path not in affected and not any(map(_verdict, touched_tests(view, path))):
            continue
        for item in new_in(view, path, _look):
            if isinstance(item, Undecided) or not item.subject.startswith("package "):
                yield item
            elif not _follows_habit(item, view.change):
                by_package[item.subject].append(item)
    for subject, (first, *rest) in by_package.items():
        if view.change and sum(view.change.diff.touches(each.place) for each in (first, *rest)) > HABIT:
            continue  # whoever guards this many files at once knows that the package is missing
        yield replace(first, related=(*(each.place.noted("likewise") for each in rest), *first.related))
        for each in rest:
            yield Undecided(path=each.place.path, symbol="", subject=subject, reason="it is reported with another file")


def _follows_habit(defect: Defect, change: Change | None) -> bool:
    """A new file that needs a package which many older tests already go without is no news."""
    if change is None or defect.place.path not in change.diff.added:
        return False
    users = change.base.search([defect.subject.removeprefix("package ")], "*test_*.py")
    return sum("skip" in (change.base.text(path, needed=False) or "") for path in users) > HABIT


def _affected(change: Change) -> list[str]:
    """Unchanged test files that name a package which CI no longer installs, or a helper whose condition changed."""
    words: set[str] = set()
    for path in change.diff.files:
        if not path.endswith(".py"):
            words |= _dropped_packages(change, path)
        elif change.head.is_harness(path) and not is_test_module(path):
            words |= _edited_helpers(change, path)
    found = change.head.search(words, "*test_*.py", "*_test.py") if words else []
    skipping = (path for path in found if "skip" in (change.head.text(path, needed=False) or "").lower())
    return [path for path in skipping if change.head.is_harness(path)][:_MAX_AFFECTED_FILES]


def _dropped_packages(change: Change, path: str) -> set[str]:
    is_list = "requirements" in path or path.endswith("pyproject.toml")
    if not (is_list or path.endswith((".yml", ".yaml", ".sh")) or "Dockerfile" in path):
        return set()
    old, new = (
        {
            word.replace("-", "_")
            for line in project.lines(name, needed=False)
            if is_list or "install" in line
            for word in re.findall(r"(?<![\w/.-])[a-z][\w-]{2,}", line.partition("#")[0])
        }
        for project, name in ((change.base, change.diff.base_path(path)), (change.head, path))
    )
    forms = ("import {}", "from {}", 'importorskip("{}', "importorskip('{}", 'spec("{}', "spec('{}")
    return {form.format(word) for word in old - new for form in forms}


def _edited_helpers(change: Change, path: str) -> set[str]:
    if path in change.diff.added:
        return set()
    lines, names = change.head.lines(path), set()
    for edit in change.diff.replacements(path):
        if any(map(_ABOUT_SKIPS.search, lines[edit.new.start - 1 : edit.new.stop - 1])):
            above = (re.match(r"(?:def )?(\w{4,}) *[(=]", line) for line in lines[edit.new.start - 1 :: -1])
            names |= {match[1]} if (match := next(filter(None, above), None)) else set()
    return names


def _look(project: Project, path: str) -> Iterator[Defect | Undecided]:
    tests = tests_in(project, path)
    groups: dict[object, list[tuple[Test, Verdict]]] = defaultdict(list)
    doubts: set[str] = set()
    for test in tests:
        verdict = _verdict(test)
        if isinstance(verdict, Verdict):
            groups[verdict.subject, None if verdict.is_file_wide else verdict.place].append((test, verdict))
        elif verdict:
            doubts |= verdict
    for members in groups.values():
        yield _defect([test for test, _ in members], members[0][1], len(tests))
    for subject in sorted(doubts - {members[0][1].subject for members in groups.values()}):
        yield Undecided(path=path, symbol="", subject=subject, reason="a lane that may select the test cannot be read")


def skip_verdict(test: Test) -> Verdict | None:
    """Why the test is skipped everywhere, if it is."""
    verdict = _verdict(test)
    return verdict if isinstance(verdict, Verdict) else None


def _verdict(test: Test) -> Verdict | set[str] | None:
    return test.module.project.derived(_judged, test)


def _judged(project: Project, test: Test) -> Verdict | set[str] | None:
    if slip := misapplied(test):
        return slip
    guards = guards_of(test)
    if any(guard.is_plain for guard in guards):
        return None
    alone = next(filter(None, (project.derived(_verdict_on, guard) for guard in guards)), None)
    if alone or any(project.derived(_is_constant, guard) for guard in guards):
        return alone
    found = guards and (
        complementary_skips(guards) or skipped_parameters(test, guards) or skipped_on_every_lane(test, guards)
    )
    return found or short_of_devices(test)


def _is_constant(project: Project, guard: Guard) -> bool:
    return always_holds(guard.formula)


def _verdict_on(project: Project, guard: Guard) -> Verdict | None:
    return constant_skip(guard) or misread_version(guard)


def _defect(tests: list[Test], verdict: Verdict, total: int) -> Defect:
    first = tests[0]
    owners = {test.classes[:1] for test in tests}
    siblings = [test for test in tests_in(first.module.project, first.path) if test.classes[:1] in owners]
    if len(owners) == 1 and first.classes and len(siblings) == len(tests):
        who, verb = code(first.classes[0]), "is"
    elif len(tests) == total > 1:
        who, verb = f"Every test of {code(first.path.rpartition('/')[2])}", "is"
    else:
        who, verb = listed([code(test.symbol) for test in tests], most=2), "is" if len(tests) == 1 else "are"
    module = load(first.module.project, verdict.place.path)
    return Defect(
        place=verdict.place,
        symbol="" if verdict.is_file_wide or module is None else _symbol_at(module, verdict.place.line),
        subject=verdict.subject,
        message=f"{who} {verb} {verdict.outcome}: {verdict.cause}. {verdict.advice}",
        gist=f"{who[0].lower()}{who[1:]} {verb} {verdict.outcome}",
        severity=verdict.severity,
        related=verdict.related,
        blame=(*verdict.related, *(test.module.source.extent(test.function) for test in tests if verdict.is_file_wide)),
        magnitude=(_WHOLE_FILE if len(tests) == total else len(tests)) if verdict.is_file_wide else 0,
        fix=verdict.fix,
        kind=verdict.subject,
        convention=verdict.convention,
        step=Step.RETIRES_TEST if verdict.is_file_wide else None,
    )


def _symbol_at(module: Module, line: int) -> str:
    source = module.source
    around = [
        node
        for node in source.nodes(*FUNCTIONS, ast.ClassDef)
        if source.extent(node).overlaps(Place.at(module.path, line))
    ]
    return source.symbol(around[-1]) if around else ""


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
A conditional skip promises that the test runs somewhere. The rule follows each condition through flags, helpers and
fixtures, and reports those that break the promise:

- a function that is named but not called, or a constant such as `skipif(True, reason="TBD")`;
- a function that makes a skip decorator and is applied without a call, as in `@skip_on_rocm` for `@skip_on_rocm()`;
- a condition given to plain `skip`, an empty list of parameters, or a probe for a name that no module can have;
- conditions that together cover every machine, such as "not on ROCm" and "on ROCm";
- a guard in the test, or in a helper that it calls, that holds for every one of its parameters;
- versions compared as text, or major and minor numbers compared apart, which turns newer versions away;
- a package that none of the lanes which select the test installs;
- a GPU that none of those lanes has, judged by their runners' labels, by `CUDA_VISIBLE_DEVICES`, and by the number
  that a step, pod, container or `srun` asks for. A test with the project's own decorators is played on that many.

A condition that holds on any machine is high. Missing hardware is low, as is a text comparison that only a later
version will get wrong.
""",
    stays_quiet="""
- A plain `skip`, or `skipif(True)` with a reason that explains it: it says what it does. So does a guard on
  the parameters whose reason says "until" or "disabled".
- A lane that may select the test has an image or hardware that the repository does not show. Packages count as known
  only where the lane starts from a public base image or installs its own test dependencies.
- `torch.__version__ < "2.1"`: since torch 1.10 that compares numbers.
- No lane runs the same test runner on a GPU, or many of its test files already go without the same GPU or package.
- A test that the change only moves, with a guard that it had before.
- One change guards more than three files by the same package: its author knows that the package is missing.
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
    compares=True,
    yields_to=("silent-skip",),
)
