"""A launch is judged by its exit status, although the program can exit 0 without having passed."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from rules.checks.rule import Example, Rule, at_each
from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, counted, listed
from rules.core.traces import trace_text
from rules.facts.false_verdict import Judge, Topic, Verdict
from rules.facts.false_verdicts import false_verdicts
from rules.facts.launch_stages import left_unplayed
from rules.facts.native_files import bears_on_ctest, bears_on_make
from rules.facts.view import View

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


def check(view: View) -> Iterator[Defect | Undecided]:
    yield from at_each(sites, judge)(view)
    yield from left_unplayed(view)
    if bears_on_ctest(view) or bears_on_make(view):
        from rules.checks.verdicts.empty_runs import runs_of_nothing

        yield from runs_of_nothing(view)


def sites(view: View) -> Iterator[list[Verdict]]:
    """The launches that one file judges. What they share makes one finding."""
    by_file = defaultdict(list)
    for verdict in false_verdicts(view):
        by_file[verdict.place.path, bool(verdict.rests_on)].append(verdict)
    yield from by_file.values()


def judge(launches: list[Verdict], view: View) -> Iterator[Defect | Undecided]:
    by_program: dict[tuple[str, str, Topic], list[Verdict]] = defaultdict(list)
    for verdict in launches:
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
        evidence=trace_text(first.trace) or None,
        anchor=next(iter(programs[0][0].program.sources), ""),
        rests_on=first.rests_on,
        message=message,
        gist=f"{name} {_GISTS[notice.topic]} and still count as passed",
        related=(*[*causes][:3], *filter(None, [first.example]), *(p.noted("likewise") for p in places if p != place)),
        blame=(*places, *(step for verdict in everything for step in verdict.route), *causes, *exits),
        magnitude=len({(verdict.place, _name(verdict)) for verdict in everything}),
        fix=tuple(fixes) if is_one_fix else (),
    )


_PROGRAM = """
    #include <cstdio>

    int main() {
      if (!peer_access_works()) {
        std::puts("SKIP: no peer access");
        return 0;
      }
      return copy_and_compare() ? 0 : 1;
    }
"""
_TEST = """
    import subprocess


    def test_peer_copy():
        done = subprocess.run(["build/peer_copy"], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
"""

RULE = Rule(
    id="exit-code-only",
    severity=Severity.MEDIUM,
    summary="A launch is judged by its exit status, although the program can skip or go wrong and still exit 0.",
    explanation="""
A test, a script, a CI step or a CTest entry takes status 0 for a pass, but the program can print a SKIP line, run no
case or report wrong values, and then exit 0. On the machine where that happens, the run is green and has proved
nothing.

The evidence is the program's source, a sibling test that checks the same program's output, or what is known of a tool
such as GoogleTest, `compute-sanitizer` or nccl-tests. It is high where `ctest` or `make` finds nothing to run.

Check the output as well, set `SKIP_REGULAR_EXPRESSION`, or make the program exit with a skip code that its runner
knows. `skip_patterns` in the configuration adds the project's own skip messages.
""",
    stays_quiet="""
Where the output is checked, here or in a helper, or nothing suggests that the program can skip and exit 0. A variable
such as `REQUIRE_GPU` that the program consults counts as a check. A plain `pytest` or `unittest` step is left alone,
and so is a step's own script that says why it skips.
""",
    flagged=Example(
        base={"src/peer_copy.cu": _PROGRAM}, files={"tests/test_peer.py": _TEST}, at="tests/test_peer.py:6"
    ),
    quiet=Example(
        base={"src/peer_copy.cu": _PROGRAM},
        files={"tests/test_peer.py": f'{_TEST}        assert "SKIP" not in done.stdout, done.stdout\n'},
    ),
    hidden=Example(
        files={
            "tests/test_peer.py": _TEST.replace("import ", "import os, ").replace(
                '"build/peer_copy"', 'os.environ["PEER"]'
            )
        }
    ),
    check=check,
)
