"""Tests that ran in the base's green runs, and that now skip or are gone although the change leaves them alone."""

from collections import defaultdict
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code, counted, listed
from rules.facts.culprits import Culprit, Nearness, culprit_of
from rules.facts.jobs import lane_of, sessions_of
from rules.facts.stopped import Comparison, Loss, comparison_of
from rules.facts.view import Change, View

_MAX_CAUSES = 20
_MAX_DOUBTS = 20_000
_MAX_ROWS = 10


def check(view: View) -> Iterator[Defect | Undecided]:
    change = view.change
    if change is None or change.runs is None or not change.runs.jobs or not change.runs.is_final:
        yield Undecided(reason="not every run has been read")
        return
    sides = comparison_of(change)
    yield from _uncompared(change, sides)
    for subject in [str(loss.name) for loss in sides.missing] if len(sides.missing) <= _MAX_DOUBTS else [None]:
        yield Undecided(subject=subject, reason="no run shows that it runs again")
    by_line: dict[Place, list[tuple[Culprit, list[Loss]]]] = defaultdict(list)
    for losses in _alike(sides):
        if culprit := _culprit(change, sides, losses):
            blamed = losses if culprit.is_named else [loss for loss in losses if not sides.is_lost_beside(loss)]
            by_line[culprit.line.place] += [(culprit, blamed)] if blamed else []
    for groups in filter(None, by_line.values()):
        culprit = max((each for each, _ in groups), key=lambda each: each.is_named)
        yield _defect(change, sides, culprit, [loss for _, losses in groups for loss in losses])


def _uncompared(change: Change, sides: Comparison) -> Iterator[Undecided]:
    named = [title for title, roll in sides.before.items() if roll.tests]
    if not named:
        yield Undecided(reason="no run of the base names a test")
    jobs = [roll.job for title, roll in sides.now.items() if sessions_of(roll.job) and title not in named]
    jobs = [job for job in jobs if lane_of(change.base, job) or not lane_of(change.head, job)]  # a new one has no past
    if not jobs or not (place := change.first_line()):
        return
    titles = listed([code(job.title) for job in jobs], most=3)
    why = "names no tests" if all(job.title in sides.before for job in jobs) else "was not found"
    reason = f"whether tests stopped running in {titles}: a green run of the base to compare with {why}"
    lane = lane_of(change.head, jobs[0])
    yield Undecided(subject="", reason=reason, gaps=(Gap(lane.place if lane else place, reason),), places=(place,))


def _alike(sides: Comparison) -> list[list[Loss]]:
    """One reason has one cause. Without one, each file or suite may have its own, unless there are very many."""
    groups: dict[tuple[str | None, str], list[Loss]] = {}
    for loss in sorted(sides.stopped(), key=lambda loss: loss.name):
        key = loss.reason, "" if loss.reason else loss.name.unit
        is_crowded = key not in groups and len(groups) >= _MAX_CAUSES
        groups.setdefault((loss.reason and "", "") if is_crowded else key, []).append(loss)
    return list(groups.values())


def _culprit(change: Change, sides: Comparison, losses: list[Loss]) -> Culprit | None:
    first = losses[0]
    known = sides.why_left_out(first) if first.reason is None else ()
    if known is None:
        return None
    lanes = [lane for title in first.jobs if (lane := lane_of(change.head, sides.before[title].job))]
    samples = list({loss.name.unit: loss.name for loss in reversed(losses)}.values())[::-1]
    culprit = culprit_of(change, samples, first.reason, lanes, known)
    if culprit is None or first.reason is not None or culprit.is_named:
        return culprit
    # Silence proves less than a skip, above all in a job whose commands are not known.
    return culprit if culprit.nearness >= (Nearness.ENVIRONMENT if lanes else Nearness.LANE) else None


def _defect(change: Change, sides: Comparison, culprit: Culprit, losses: list[Loss]) -> Defect:
    first, line = losses[0].name, culprit.line
    several = len(losses) > 1 or not first.name
    names = listed([code(loss.name) if loss.name.name else f"the tests of {code(loss.name)}" for loss in losses[:3]])
    if len(losses) > 3:
        names = f"{'At least ' if sides.is_partial else ''}{len(losses):,} tests, such as {code(first)},"
    titles = list(dict.fromkeys(title for loss in losses for title in loss.jobs))
    reason = next((f" ({code(loss.reason)})" for loss in losses if loss.reason), "")
    fates = {loss.reason is None for loss in losses}
    skip, gone, them = ("skip", "are gone", "them") if several else ("skips", "is gone", "it")
    now = gone if fates == {True} else f"{skip}{f' or {gone}' if True in fates else ''}{reason}"
    edit = f"this change {'removes' if line.is_removed else 'adds'} the line {code(line.text)}"
    cause = f"The likely cause is that {edit}." if culprit.is_named else f"The cause may be that {edit}."
    homes = dict.fromkeys(loss.name.path for loss in losses if loss.name.path)
    is_in_head = line.place.path in change.head
    places = (Place.at(path, 1) for path in homes)
    return Defect(
        place=line.place if is_in_head else next(places, None) or change.first_line() or line.place,
        symbol="",
        subject=str(first),
        message=f"{names[0].upper()}{names[1:]} ran in {listed([code(title) for title in titles], most=3)} before "
        f"this change, and now {now}. No job of this commit runs {them}, and CI stays green. {cause} Is that meant?",
        gist=f"{counted(len(losses), 'test') if len(losses) > 1 else code(first)} stopped running",
        evidence=_evidence(losses) if len(losses) > 3 else None,
        severity=None if culprit.is_named else Severity.MEDIUM,
        links=tuple(_links(sides, titles))[:_MAX_ROWS],
    )


def _evidence(losses: list[Loss]) -> str:
    by_unit: dict[tuple[str, str | None], int] = defaultdict(int)
    for loss in losses:
        by_unit[loss.name.unit, loss.reason] += 1
    rows = [
        f"{unit}: {count} {'gone' if reason is None else 'skipped'}{f' ({reason})' if reason else ''}"
        for (unit, reason), count in by_unit.items()
    ]
    rest = [f"and {len(rows) - _MAX_ROWS:,} more"] if len(rows) > _MAX_ROWS else []
    return "\n".join(" ".join(row.split()) for row in (*rows[:_MAX_ROWS], *rest))


def _links(sides: Comparison, titles: list[str]) -> Iterator[tuple[str, str]]:
    for title in titles:
        for label, rolls in ((title, sides.now), (f"{title} on the base", sides.before)):
            if title in rolls and rolls[title].job.url:
                yield label, rolls[title].job.url


_BASE = {
    "requirements.txt": "torch\ntriton\n",
    "tests/test_tiles.py": """
        import pytest


        def test_tiles():
            triton = pytest.importorskip("triton")
            assert triton.cdiv(65, 64) == 2
        """,
}
_DROPPED = {"requirements.txt": "torch\n"}
_PASSED = {"gpu": "tests/test_tiles.py::test_tiles PASSED\n==== 1 passed in 4.10s ====\n"}
_SKIPPED = {
    "gpu": "tests/test_tiles.py::test_tiles SKIPPED (could not import 'triton')\n==== 1 skipped in 0.02s ====\n"
}

RULE = Rule(
    id="stopped-running",
    severity=Severity.HIGH,
    summary="Tests that ran in the base's green CI runs now skip or are gone, although the change leaves them alone.",
    explanation="""
A dependency, an image or a `conftest.py` changes, tests that ran yesterday skip, and CI stays green. The rule compares
the head's finished runs with [the base's](../ci-runs.md#the-bases-runs), test by test, over all jobs. It reports each
cause once, on the changed line that is most likely to blame. The finding is high where the skip's reason or condition
names something on that line, or the line deselects the tests, and medium where the line is only the nearest.

Give the tests back what they need, or delete them. A run in which they run resolves the finding; a push does not.
""",
    stays_quiet="""
Where one case of the test ran, or may have: in any job, shard or attempt, or in a job that names no tests, selects them
by the diff or has not been heard from. And where the change is not to blame: the test comes and goes on the base too,
or no changed line bears on it.

A test that the change deletes, renames, moves, or leaves to another lane such as a nightly one is no loss. One that it
edits is left to `skipped-in-ci`.
""",
    flagged=Example(base=_BASE, files=_DROPPED, base_logs=_PASSED, logs=_SKIPPED, at="requirements.txt:1"),
    quiet=Example(base=_BASE, files=_DROPPED, base_logs=_PASSED, logs=_SKIPPED | {"nightly": _PASSED["gpu"]}),
    hidden=Example(files={}, base_logs=_PASSED, logs={"gpu": "..\n2 passed in 4.10s\n"}),
    check=check,
    compares=True,
)
