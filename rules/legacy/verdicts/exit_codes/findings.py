"""Gathers the verdicts that a change concerns, and words them."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from rules.core import roles
from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.prose import code, counted, listed
from rules.facts.view import View
from rules.legacy.programs.pytest_run import file_launches
from rules.legacy.python.launch_calls import may_launch, tests_using
from rules.legacy.verdicts.exit_codes import reach
from rules.legacy.verdicts.exit_codes.in_lanes import lane_verdicts
from rules.legacy.verdicts.exit_codes.in_python import python_verdicts
from rules.legacy.verdicts.exit_codes.under_ctest import ctest_verdicts, skip_code_verdicts
from rules.legacy.verdicts.exit_codes.verdict import Judge, Verdict
from rules.model.native.outcomes.notices import Topic

_JUDGES = {
    Judge.TEST: "The test looks only at the exit status, so it passes",
    Judge.CTEST: "CTest goes by the exit status, so it shows a pass",
    Judge.RUNNER: "The launch is judged by its exit status alone, so it counts as passed",
    Judge.SKIP_CODE: "The runner goes by the exit status, so it counts a pass",
}
_HARMS = {
    Topic.SKIP: "although nothing was tested",
    Topic.NO_CASE: "although no case ran",
    Topic.MISMATCH: "even then",
}
_GISTS = {Topic.SKIP: "can skip", Topic.NO_CASE: "can run no case", Topic.MISMATCH: "can go wrong"}
_ADVICE = {
    Topic.SKIP: "Check its output for {marker}, or have it exit with a skip code.",
    Topic.NO_CASE: "Should an empty run fail?",
    Topic.MISMATCH: "Have it exit non-zero then, or check its output.",
}


def defects(view: View) -> Iterator[Defect | Undecided]:
    by_program: dict[tuple[str, str, Topic], list[Verdict]] = defaultdict(list)
    for verdict in _verdicts(view):
        by_program[verdict.place.path, _name(verdict), verdict.false_pass.notice.topic].append(verdict)
    by_place: dict[tuple[Place, Topic], list[list[Verdict]]] = defaultdict(list)
    drivers: dict[tuple[str, Place], Place] = {}
    for (_, _, topic), verdicts in sorted(by_program.items()):
        first = min(verdicts, key=lambda verdict: verdict.place)
        place = first.place
        if first.judge is Judge.RUNNER:  # programs that share a driver share its fault
            place = drivers.setdefault((place.path, first.false_pass.notice.place), place)
        by_place[place, topic].append(verdicts)
    for (place, topic), programs in by_place.items():
        rival = by_place.get((place, Topic.SKIP)) if topic is not Topic.SKIP else None
        is_said = bool(rival) and {_name(one[0]) for one in programs} <= {_name(one[0]) for one in rival or ()}
        if not is_said:
            yield _defect(view, programs)
        for verdicts in programs[0 if is_said else 1 :]:
            yield Undecided(path=place.path, subject=_subject(verdicts[0]), reason="it is reported with another")
    for path in view.project.unread:
        yield Undecided(path=path, reason="the file cannot be read")


def _verdicts(view: View) -> Iterator[Verdict]:
    project = view.project
    sources, scripts = reach.native_sources(view), reach.suspect_scripts(view)
    launchers = reach.launchers_of(view, sources, scripts)
    under_ctest = list(ctest_verdicts(view, [*sources, *scripts]))
    tests = [*view.harness_files(".py"), *(p for p in launchers if p.endswith(".py") and project.is_harness(p))]
    others = [
        verdict
        for path in dict.fromkeys([*tests, *tests_using(view)])
        if may_launch(project, path)
        for verdict in python_verdicts(project, file_launches(project, path).of_tests_and_set_up, Judge.TEST)
    ]
    others += lane_verdicts(_lanes_view(view, scripts, launchers), scripts)
    covered = {verdict.false_pass.notice for verdict in (*under_ctest, *others)}
    yield from (*under_ctest, *others)
    yield from (v for v in skip_code_verdicts(project, sources) if v.false_pass.notice not in covered)


def _lanes_view(view: View, scripts: list[str], launchers: list[str]) -> View:
    """Python files that neither launch nor pass falsely are no reason to read any lane."""
    if view.focus is None:
        return view
    project = view.project
    kept = [p for p in view.files if not p.endswith(".py") or (project.is_harness(p) and may_launch(project, p))]
    folders = {posixpath.dirname(path) for path in scripts}
    runners = project.search([f" {folder} " for folder in folders if folder], "*.sh")
    # With a base, only edited jobs would be read; but a job that launches an edited program is concerned too.
    base = None if any(roles.is_ci(path) and not path.endswith((".py", ".sh")) for path in launchers) else view.base
    return replace(view, focus=frozenset([*kept, *scripts, *launchers, *runners]), base=base)


def _name(verdict: Verdict) -> str:
    return posixpath.basename(verdict.program.name)


def _subject(verdict: Verdict) -> str:
    own = verdict.judge is Judge.SKIP_CODE  # the file is in the identity already, and may be renamed
    return f"{verdict.false_pass.notice.topic} {'' if own else _name(verdict)}".strip()


def _defect(view: View, programs: list[list[Verdict]]) -> Defect:
    """`programs` holds the verdicts on each of the programs that are judged at one place."""
    everything = [verdict for verdicts in programs for verdict in verdicts]
    place = min(verdict.place for verdict in everything)
    first = min(everything, key=lambda v: (v.place != place, not view.concerns(v.program.sources)))
    notice = first.false_pass.notice
    name = code(_name(first))
    can = first.false_pass.known_as or f"can print {code(notice.text)} and exit 0 ({code(notice.place)})"
    is_foreign_skip = first.false_pass.known_as and notice.topic is Topic.SKIP
    usual = "Check its output for {marker}." if is_foreign_skip else _ADVICE[notice.topic]
    advice = first.advice or usual.format(marker=code(notice.marker))
    message = f"{name} {can}. {_JUDGES[first.judge]} {_HARMS[notice.topic]}. {advice}"
    is_edited = view.focus is not None and view.concerns(first.program.sources)
    named = (verdicts[0] for verdicts in programs if not is_edited or view.concerns(verdicts[0].program.sources))
    if others := [code(_name(verdict)) for verdict in named if _name(verdict) != _name(first)]:
        message += (
            f" The same goes for {listed(others, most=2) if len(others) < 4 else counted(len(others), 'more program')}."
        )
    places = dict.fromkeys(verdict.place for verdict in everything)
    causes = dict.fromkeys(v.false_pass.notice.place.noted("exits 0 after this") for v in (first, *everything))
    exits = [verdict.false_pass.exit for verdict in everything if verdict.false_pass.exit]
    fixes = dict.fromkeys(edit for verdict in everything for edit in verdict.fix)
    is_one_fix = all(verdict.fix for verdict in everything) and len({edit.line for edit in fixes}) == len(fixes)
    return Defect(
        place=place,
        symbol="",
        subject=_subject(programs[0][0]),
        kind=notice.topic,
        message=message,
        gist=f"{name} {_GISTS[notice.topic]} and still count as passed",
        related=(*[*causes][:3], *filter(None, [first.example]), *(p.noted("likewise") for p in places if p != place)),
        blame=(*places, *(step for verdict in everything for step in verdict.route), *causes, *exits),
        magnitude=len({(verdict.place, _name(verdict)) for verdict in everything}),
        fix=tuple(fixes) if is_one_fix else (),
    )
