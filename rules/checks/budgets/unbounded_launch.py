"""A launch of several ranks that no limit covers."""

from collections.abc import Iterator

from rules.checks.budgets.causes import one_for_each_cause
from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.prose import code, duration
from rules.facts.hangs import Hang, hangs_in, hiding_launches, launching_near
from rules.facts.limits import holder
from rules.facts.spots import spots_in
from rules.facts.view import Change, View

_LIMIT_KEYS = {
    "github": "timeout-minutes",
    "buildkite": "timeout_in_minutes",
    "azure": "timeoutInMinutes",
    "script": "#SBATCH --time",
}


def check(view: View) -> Iterator[Defect | Undecided]:
    """It compares with the base itself, since a launch is news only in a job that had none like it."""
    yield from spots_in(view).unplayed
    yield from (Undecided(reason=gap.reason, gaps=(gap,)) for gap in hiding_launches(view))
    hangs = _new(hangs_in(view), view.change) if view.change else hangs_in(view)
    yield from (_defect(hang) for hang in hangs if hang.gaps)
    defects = (_defect(hang) for hang in hangs if not hang.gaps)
    # One limit on the job mends all of its launches, and the jobs of one file lack it for one reason.
    yield from one_for_each_cause(defects, lambda each: each.related[0].path, lambda other: [other.place])


def _new(hangs: list[Hang], change: Change) -> list[Hang]:
    """A job that already ran ranks with no limit is no worse off with one more launch."""
    diff = change.diff
    if not (touched := [hang for hang in hangs if diff.first_changed(hang.lines)]):
        return []
    files = {diff.base_path(path) for hang in touched for path in (hang.node.place.path, hang.lane.path)}
    files.update(launching_near(change.base, touched[0].node.place.path))
    before = hangs_in(base := View(change.base, diff.touched | files))
    touched = [hang for hang in touched if not spots_in(base).misses(hang.lane, hang.above)]
    names = {(diff.head_path(old.node.place.path), old.names) for old in before}
    lines = {diff.moved(old.node.place) for old in before}
    jobs = {(diff.head_path(old.lane.path), old.lane.job) for old in before}
    left = {job for job in jobs if job[0] in diff.touched} - {(hang.lane.path, hang.lane.job) for hang in hangs}
    relocated = {old.node.name for old in before if (diff.head_path(old.lane.path), old.lane.job) in left}
    return [
        hang
        for hang in touched
        if (hang.lane.path, hang.lane.job) not in jobs and hang.node.name not in relocated
        if ((place := hang.node.place).path, hang.names) not in names and (place.path, place.line) not in lines
    ]


def _defect(hang: Hang) -> Defect:
    node, lane, root = hang.node, hang.lane, hang.above[0]
    default = root.limit and root.limit.seconds
    held = f"for the default {duration(default.data)}" if default else "until the platform or a person ends the job"
    ranks = f"{node.ranks.data} ranks" if node.ranks else "several ranks"
    return Defect(
        place=node.place,
        symbol=hang.names[0],
        subject=hang.names[1],
        message=f"{code(node.name)} at {code(node.place)} starts {ranks} with no time limit on it or on anything above "
        f"it, up to {holder(root)} ({code(lane.place)}). If the ranks hang, they can "
        f"hold {'the runner' if hang.is_hosted else 'their GPUs'} {held}. Give the launch a timeout, or the job "
        f"{code(_LIMIT_KEYS.get(lane.system, 'timeout'))}?",
        gist=f"nothing limits the {code(node.name)} launch if a rank hangs",
        related=(lane.place.noted("the job, which sets no limit"),),
        blame=tuple(hang.lines),
        rests_on=hang.gaps,
    )


_PATH = ".github/workflows/gpu.yml"
_WORKFLOW = """
    on: pull_request
    jobs:
      collectives:
        runs-on: [self-hosted, gpu]
        steps:
          - run: {}
    """
_BASE = {_PATH: _WORKFLOW.format("python checks/reduce.py")}
_LAUNCH = "torchrun --nproc-per-node=8 checks/reduce.py"

RULE = Rule(
    id="unbounded-launch",
    severity=Severity.MEDIUM,
    summary="A new launch of several ranks has no time limit at any level.",
    explanation="""\
When one rank crashes or takes another branch, the others wait in a collective for ever. With no limit on the command,
the test, the step or the job, they hold the machine until the platform's default of hours runs out, and every other
pull request waits behind them.

The rule reports a launch by `mpirun`, `srun`, `torchrun`, `deepspeed`, `accelerate` or a test's own processes that a
change adds to such a lane, or whose last limit it removes. Put `timeout` around the launch, or a limit on the job.""",
    stays_quiet="""
Where anything bounds the launch: an explicit limit above or inside it, even of unknown value; Azure's and GitLab's
default of one hour; a limit for each test; a process group's timeout; or code that may kill what it starts. For a
single rank, and in a job that already had such a launch.

A script or a test that no lane of this repository runs is left alone, since whatever runs it may set a limit. State
such limits under `limits` in the configuration.
""",
    flagged=Example(base=_BASE, files={_PATH: _WORKFLOW.format(_LAUNCH)}, at=f"{_PATH}:6"),
    quiet=Example(base=_BASE, files={_PATH: _WORKFLOW.format(f"timeout 10m {_LAUNCH}")}),
    hidden=Example(files={_PATH: _WORKFLOW.format("${{ vars.LAUNCHER }} checks/reduce.py")}),
    check=check,
    compares=True,
)
