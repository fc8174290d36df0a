"""What a failure does to the tests: which of them it turns into a skip, or into a pass that has checked nothing."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from rules.core import roles
from rules.core.marks import NO_MARKS, Gap, Happening, Marks, gaps_in, trace_in
from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.attempts import Act, Attempt
from rules.facts.lanes import ci_lanes
from rules.facts.launch_stages import lanes_running
from rules.facts.plays import Colour, Played
from rules.facts.stages import Stage, Way
from rules.model.ci.github.outputs import runs_after
from rules.model.ci.github.progress import StepOutputs
from rules.model.native.outcomes.notices import Topic
from rules.model.python.record import Caught, Decided, Ending, Gate, Result, Trial
from rules.model.shell.record import Record
from rules.model.world.faults import Fault
from rules.model.world.kinds import is_test, is_workload, short_form
from rules.model.world.tree import Node

_TESTS_TRIED = _LANES_TRIED = 3
_READS_A_SETTING = regex(r"environ|getenv|getoption")
_COUNTS = regex(r"(?i)wc -l|grep -\w*c|count|echo \"?0|=0\b|:-0|mapfile|readarray|len\(")


class Harm(Enum):
    SKIPPED = auto()
    DROPPED = auto()
    """The cases are not collected."""
    HOLLOW = auto()
    """It passes without its checks."""
    NOT_RUN = auto()
    """A script or lane ends green without running it."""
    PASSED = auto()
    """A script takes its failure for a pass."""


class Loss(Struct, frozen=True):
    """The tests that one cause loses."""

    harm: Harm
    place: Place
    """Where the failure is swallowed."""
    symbol: str
    trace: tuple[Happening, ...]
    names: tuple[str, ...] = ()
    """Empty where no test is at hand, as for a helper."""
    cases: int | None = None
    skip: Place | None = None
    reason: str = ""
    """The skip's own words."""
    caught: str = ""
    """The errors that the handler names."""
    rests_on: tuple[Gap, ...] = ()


def losses(stage: Stage, attempt: Attempt) -> list[Loss]:
    faulty = stage.play(attempt.fault, attempt.test)
    if not faulty.play.strikes:
        return []
    if stage.way is Way.LANE:
        return list(_of_lane(stage, attempt, faulty))
    if _is_red(stage.healthy, faulty, attempt.fault):
        return []
    found = _merged([*_of_trials(stage, attempt, faulty), *_of_gates(stage, attempt, faulty)])
    sure = [loss for loss in found if not loss.rests_on]
    return [] if sure and (_sibling_notices(stage, attempt) or _lanes_notice(stage, attempt, sure)) else found


def _sibling_notices(stage: Stage, attempt: Attempt) -> bool:
    wider = stage if attempt.test else stage.with_siblings()
    return wider is not stage and _is_red(wider.healthy, wider.play(attempt.fault), attempt.fault)


def _is_red(healthy: Played, faulty: Played, fault: Fault) -> bool:
    """Whether some test that could pass now fails for certain, so that the failure shows."""
    broken = {
        trial.name for trial in healthy.all_seen(Trial) if not trial.may(Result.PASSED) and trial.may(Result.FAILED)
    }
    trials = (trial for trial in faulty.all_seen(Trial) if trial.kind in ("test", "file") and trial.name not in broken)
    for trial in (trial for trial in trials if not trial.may(Result.PASSED)):
        endings = [ending for ending in trial.endings if fault in ending.marks] or trial.endings
        if all(ending.result is Result.FAILED for ending in endings):
            return True
    return False


def _lanes_notice(stage: Stage, attempt: Attempt, found: list[Loss]) -> bool:
    """Whether every lane that runs the file turns red on the fault or runs the tests anyway, by a step or setting."""
    if attempt.test and not any(
        _READS_A_SETTING.search(stage.project.text(path) or "") for path in (stage.path, attempt.place.path)
    ):
        return False  # one test's own fault is the same in every lane
    lost = frozenset(name.partition("::")[2] for loss in found for name in loss.names[:_TESTS_TRIED] if "::" in name)
    if _READS_A_SETTING.search(stage.project.text(stage.path) or ""):  # by which another test may fail there
        lost |= stage.with_siblings().only or frozenset()
    lanes = islice(lanes_running(stage, lost or stage.only), _LANES_TRIED)
    verdicts = (_notices(lane, attempt) for lane in lanes if lane.healthy.colour is Colour.GREEN)
    return next(verdicts, False) and all(verdicts)


def _notices(lane: Stage, attempt: Attempt) -> bool:
    checks = (
        " ".join(word.data for word in node.argv) for node in lane.healthy.all_seen(Node) if node.name == "python"
    )
    if attempt.act is Act.PROBE and any("assert" in line and "device_count" in line for line in checks):
        return True
    faulty = lane.play(attempt.fault)
    is_switched_off = bool(faulty.play.strikes) and not any(_of_trials(lane, attempt, faulty))
    return faulty.colour is not Colour.GREEN or is_switched_off


def _runs(trial: Trial, fault: Fault | None) -> bool:
    """Whether it may get as far as a verdict of its own."""
    return any(
        ending.result in (Result.PASSED, Result.UNKNOWN)
        or ending.reason == "xfail"
        or (ending.result is Result.FAILED and fault in ending.marks)
        for ending in trial.endings
    )


def _cases_run(trials: Iterable[Trial], fault: Fault | None) -> dict[str, int | None]:
    counts: dict[str, int | None] = {}
    for trial in trials:
        if trial.kind != "file" and _runs(trial, fault):
            so_far = counts.get(trial.name, 0)
            counts[trial.name] = None if so_far is None or trial.cases is None else so_far + trial.cases.data
    return counts


def _of_trials(stage: Stage, attempt: Attempt, faulty: Played) -> Iterator[Loss]:
    fault, after = attempt.fault, [trial for trial in faulty.all_seen(Trial) if _is_on_stage(stage, trial)]
    before = [trial for trial in stage.healthy.all_seen(Trial) if _is_on_stage(stage, trial)]
    before = [trial for trial in before if not attempt.test or trial.name.endswith(f"::{attempt.test}")]
    still_run = _cases_run(after, fault)
    for name, count in _cases_run(before, None).items():
        usual = [trial for trial in before if trial.name == name]
        now = [trial for trial in after if trial.name == name] or [t for t in after if t.kind == "file"]
        left = still_run.get(name, 0)
        if left == 0 or (count is not None and left is not None and left < count):
            lost = None if count is None else count - (left or 0)
            yield from _skipped(attempt, faulty, usual, now, lost)
        else:
            yield from _hollow(stage, attempt, faulty, usual, now)
            yield from _in_doubt(attempt, faulty, usual, now)
    if not before:  # a file that holds no test may still stop others
        stopped = [trial for trial in after if trial.kind == "file" and not _runs(trial, fault)]
        yield from _skipped(attempt, faulty, [], stopped, None) if stopped else ()


def _is_on_stage(stage: Stage, trial: Trial) -> bool:
    """Not a program that one of its tests starts."""
    return (trial.kind == "script" and trial.name == stage.path) if stage.way is Way.SCRIPT else trial.kind != "script"


def _skips(trials: Iterable[Trial]) -> list[Ending]:
    return [ending for trial in trials for ending in trial.endings if ending.result is Result.SKIPPED]


def _skipped(
    attempt: Attempt, faulty: Played, usual: list[Trial], now: list[Trial], lost: int | None
) -> Iterator[Loss]:
    if any(trial.kind == "file" and trial.may(Result.FAILED) and _runs(trial, attempt.fault) for trial in now):
        return
    skips = _skips(trial for trial in now if not _runs(trial, attempt.fault))
    skip = next((ending for ending in skips if attempt.fault in ending.marks), skips[0] if skips else None)
    if usual and usual[0].kind in ("helper", "script") and skip is None:
        return
    # Where what the call returns can skip the test in the same place, it is a question about the machine.
    if (
        attempt.act in (Act.CALL, Act.IMPORT)
        and skip
        and skip.place
        and any(e.place == skip.place for e in _skips(usual))
    ):
        return
    names = tuple(trial.name for trial in usual[:1] if trial.kind == "test")
    harm = Harm.SKIPPED if skip and skip.place and not all(t.cases and t.cases.data == 0 for t in now) else Harm.DROPPED
    yield _loss(harm, attempt, faulty, skip.marks if skip else NO_MARKS, skip, names, lost if names else None)


def _hollow(stage: Stage, attempt: Attempt, faulty: Played, usual: list[Trial], now: list[Trial]) -> Iterator[Loss]:
    kind, fault = usual[0].kind, attempt.fault
    endings = [ending for trial in now for ending in trial.endings]
    passes = [ending for ending in endings if ending.result is Result.PASSED]
    is_green = all(
        ending.result is not Result.UNKNOWN and fault not in ending.marks
        for ending in endings
        if ending.result in (Result.FAILED, Result.UNKNOWN)
    )
    if kind == "helper" or not passes or not is_green or any(trial.escapes for trial in now):
        return
    rows = NO_MARKS.union(
        *(ending.marks for ending in passes), (row for t in now for row in t.seen if isinstance(row, Happening))
    )
    had, has = (_work(trials) for trials in (usual, now))
    if attempt.act is Act.BUILD:  # which is itself no check
        had.discard((attempt.place, attempt.name))
    if attempt.act is Act.SERVER:  # nor is that
        had -= {one for one in had if type(one) is tuple and one[0] == attempt.place}
    if attempt.act is Act.CALL:  # the assertions of the code under test are not the test's
        had -= {one for one in had if type(one) is Place and not _is_of_the_test(stage, one)}
    is_caught = any(isinstance(row, Caught) for row in rows)
    if attempt.act is Act.LAUNCH and not is_caught:
        return  # its status is lost, which is another matter
    if attempt.act is Act.BUILD and not (is_caught or any(isinstance(row, Decided) for row in rows)):
        return  # no code of the test's answers the failure
    is_whole = attempt.act in (Act.PROBE, Act.IMPORT, Act.LAUNCH)
    has_lost = bool(had - has) and (not has if is_whole else not has - had)
    if kind == "script":
        leaves = all(ending.place and fault in ending.marks and is_caught for ending in passes)
        says_so = all(any(notice.topic is Topic.SKIP for notice in ending.notices) for ending in passes)
        says_so = says_so and not any(
            ending.notices
            for trial in usual
            for ending in trial.endings
            if ending.notices == passes[0].notices and not had - has and is_caught
        )
        is_test = roles.is_test(usual[0].name) and not roles.is_benchmark(usual[0].name)
        has_lost = (leaves or (is_test and (has_lost or says_so))) and not has - had
    if has_lost:
        names = (usual[0].name,) if kind == "test" else ()
        count = sum(trial.cases.data for trial in now if trial.cases) if names else None
        yield _loss(
            Harm.HOLLOW if kind == "test" else Harm.NOT_RUN, attempt, faulty, rows | {fault}, passes[0], names, count
        )


def _is_of_the_test(stage: Stage, check: Place) -> bool:
    return check.path == stage.path or stage.project.is_harness(check.path)


def _work(trials: Iterable[Trial]) -> set[object]:
    """Checks by their places, and launches that are more than a question."""
    work = (item for trial in trials for item in trial.work)
    return {(item.place, item.name) if isinstance(item, Node) else item for item in work}


def _in_doubt(attempt: Attempt, faulty: Played, usual: list[Trial], now: list[Trial]) -> Iterator[Loss]:
    """The fallback goes into code that is unknown, or meets a condition that is."""
    fault = attempt.fault
    if any(ending.result is Result.FAILED and fault in ending.marks for trial in now for ending in trial.endings):
        return
    doubts = [*(marks for trial in now for marks in trial.escapes), *(e.marks for e in _skips(now) if fault in e.marks)]
    for marks in doubts[:1]:
        if gaps_in(marks) and any(isinstance(mark, Caught) for mark in marks):
            loss = _loss(Harm.SKIPPED, attempt, faulty, marks, None, (usual[0].name,), None)
            yield Loss(loss.harm, loss.place, loss.symbol, loss.trace, loss.names, rests_on=gaps_in(marks)[-1:])


def _of_gates(stage: Stage, attempt: Attempt, faulty: Played) -> Iterator[Loss]:
    """A harness's marks, where no test that uses them is at hand."""
    if stage.affected is not None or any(trial.kind == "test" for trial in stage.healthy.all_seen(Trial)):
        return
    usual = {gate.place: gate for gate in stage.healthy.all_seen(Gate)}
    for gate in faulty.all_seen(Gate):
        before = usual.get(gate.place)
        is_question = attempt.act in (Act.CALL, Act.IMPORT) and before is not None and before.holds is None
        if gate.holds and before and not before.holds and not is_question:
            skip = Ending(Result.SKIPPED, gate.place, gate.symbol, reason=gate.reason)
            yield _loss(Harm.SKIPPED, attempt, faulty, gate.marks, skip, (), None)


def _loss(
    harm: Harm,
    attempt: Attempt,
    faulty: Played,
    marks: Marks,
    end: Ending | None,
    names: tuple[str, ...],
    cases: int | None,
) -> Loss:
    rows = trace_in(marks if attempt.fault in marks else faulty.all_seen(Happening))
    rows = rows or trace_in(faulty.all_seen(Happening))
    caught = next((row for row in reversed(rows) if isinstance(row, Caught)), None)
    decided = next((row for row in rows if isinstance(row, Decided)), None)
    if attempt.act is Act.SERVER and end and end.place:  # polling for it is no fault
        place, symbol, caught = end.place, end.symbol, None
    elif caught:
        place, symbol = caught.place, caught.symbol
    elif decided and attempt.act is not Act.PROBE:
        place, symbol = decided.place, decided.symbol
    else:
        place, symbol = _strike(faulty, attempt, rows)
    skip = end.place if end else None
    if skip and end and not any(row.place == skip for row in rows):
        rows += (Happening(0, "the test skips" if end.result is Result.SKIPPED else "it exits 0", skip),)
    reason, rests_on = end.reason if end else "", (attempt.gap,) if attempt.gap else ()
    return Loss(harm, place, symbol, rows, names, cases, skip, reason, caught.kind if caught else "", rests_on)


def _strike(faulty: Played, attempt: Attempt, rows: Sequence[Happening]) -> tuple[Place, str]:
    place = next((row.place for row in rows if row.what == attempt.fault.what), attempt.place)
    written = (seen for seen in faulty.seen if getattr(seen, "place", None) == place and hasattr(seen, "symbol"))
    return place, next((str(seen.symbol) for seen in written), "")


def _merged(found: Iterable[Loss]) -> list[Loss]:
    """One for each cause. A sure one stands for those in doubt."""
    by_cause: dict[Place, Loss] = {}
    for loss in sorted(found, key=lambda loss: (bool(loss.rests_on), not loss.names)):
        first = by_cause.setdefault(loss.place, loss)
        if first is not loss and loss.names and (first.harm, bool(first.rests_on)) == (loss.harm, bool(loss.rests_on)):
            cases = None if first.cases is None or loss.cases is None else first.cases + loss.cases
            by_cause[loss.place] = replace(first, names=(*first.names, *loss.names), cases=cases)
    return list(by_cause.values())


def _workloads(played: Played) -> Counter[tuple[Place, str]]:
    nodes = (
        node for node in played.all_seen(Node) if is_workload(node) and not (node.loss and node.loss.cause == "or-true")
    )
    return Counter((node.place, _named(node)) for node in nodes)


def _named(node: Node) -> str:
    return short_form(next((below for below, _ in node.walk() if is_test(below)), node))


def _of_lane(stage: Stage, attempt: Attempt, faulty: Played) -> Iterator[Loss]:
    healthy = stage.healthy
    if healthy.colour is Colour.RED or faulty.colour is not Colour.GREEN:
        return
    had, has = _workloads(healthy), _workloads(faulty)
    marks = faulty.status.passes_with
    if attempt.act is Act.LAUNCH:
        if _exits_green_on(faulty, attempt.fault):
            yield _loss(Harm.PASSED, attempt, faulty, marks, None, (attempt.name,), None)
        return
    lost = [name for place, name in had if not has[place, name]]
    lost += [name for later in _switched_off(stage, faulty) for _, name in _workloads(later.healthy)]
    if not lost or has.keys() - had.keys():
        return
    loss = _loss(Harm.NOT_RUN, attempt, faulty, marks, None, tuple(dict.fromkeys(lost)), None)
    written = " ".join(stage.project.lines(loss.place.path, needed=False)[loss.place.line - 1 : loss.place.end_line])
    # Tests for one model of card are left out, while others still run and would show a dead driver.
    if not (has and attempt.act is Act.PROBE and not _COUNTS.search(written) and re.search(r"\| *grep", written)):
        yield loss


def _switched_off(stage: Stage, faulty: Played) -> Iterator[Stage]:
    """The jobs that need this one, and that what it now tells them leaves out."""
    lane, plays = stage.lane, (stage.healthy, faulty)
    for other in ci_lanes(stage.project) if lane and lane.spec["outputs"] else ():
        if lane and other.path == lane.path and lane.job in other.needs and other.spec["if"]:
            before, after = (runs_after(lane.spec, lane.job, one.all_seen(StepOutputs), other.spec) for one in plays)
            if after is False and before is not False:
                yield Stage(stage.project, Way.LANE, other.path, other)


def _exits_green_on(faulty: Played, fault: Fault) -> bool:
    """Whether the script answers the failure, whatever it is, with an `exit 0` of its own."""
    branches = (branch for record in faulty.all_seen(Record) for branch in record.branches)
    arms = (branch.arms[1] for branch in branches if branch.arms[0] is None and fault in branch.status.fails_with)
    return any(arm and arm.leaves == "exit" and not arm.status.may_fail for arm in arms)
