"""A launch of several ranks that no limit covers."""

import re
from collections.abc import Iterator
from posixpath import commonpath

from msgspec import Struct

from rules.checks.budgets.causes import one_for_each_cause
from rules.checks.rule import Example, Rule
from rules.core import roles
from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, duration
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.lanes import Lane
from rules.facts.limits import holder, label
from rules.facts.view import Change, View
from rules.legacy.budgets.forest import Forest, Spot, forest_of, starts_ranks, unread_doubts
from rules.legacy.launch.trees import root_of
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project

_WAIT_LINES = 25
"""How far below a launch in Python the wait for it, with its deadline, usually stands."""
_HOUR = 3600
_HEADER_LINES = 40
_ONE_GPU = regex(r"(?i)\b(1[-_]?x?[-_]?gpu|gpus?[-_]?x?1|single[-_]gpu|solo|x1)\b(?![.-]\d)")
_HOSTED = regex(r"(?i)^(ubuntu|macos|windows)-(latest|[\d.]+)$")
_NO_CUDA = regex(rf"{_HOSTED.pattern}|(?<![a-z])(cpu|xpu|pvc|hpu|gaudi|npu|tpu)(?![a-z])")
_ASKS_FOR_CUDA = regex(r"cuda\.(device_count|is_available)\(|[\"']nccl[\"']")
_COUNTS_GPUS = regex(r"device_count\(|(requires?|needs?)_\w*gpus?\b")
_GROUP_TIMEOUT = regex(r"init_process_group\((?:[^()]|\([^()]*\)){0,600}?\btimeout *=")
_STARTS_RANKS = ("spawn(", "start_processes(", "torchrun", "mpirun", "torch.distributed.run")
_MAX_NEIGHBOURS = 8
_LIMIT_KEYS = {
    "github": "timeout-minutes",
    "buildkite": "timeout_in_minutes",
    "azure": "timeoutInMinutes",
    "script": "#SBATCH --time",
}


class _Launch(Struct, frozen=True):
    spot: Spot
    lane: Lane

    @property
    def names(self) -> tuple[str, str]:
        return self.spot.node.symbol, f"{self.spot.node.name} {label(self.spot.node)}"


def check(view: View) -> Iterator[Defect | Undecided]:
    launches, change = list(_unbounded(forest_of(view))), view.change
    if change and launches:
        launches = _new(launches, change)
    yield from unread_doubts(view)
    defects = [
        defect
        for defect in map(_defect, launches)
        if change is None or change.diff.first_changed((defect.place, *defect.blame))
    ]
    # One limit on the job mends all of its launches, and the jobs of one file lack it for one reason.
    yield from one_for_each_cause(defects, lambda defect: defect.related[0].path, lambda other: [other.place])


def _unbounded(forest: Forest) -> Iterator[_Launch]:
    for spot in forest.spots:
        if starts_ranks(spot.node) and spot.lane and _is_defined_here(spot.lane) and not _is_bounded(spot):
            is_safe = _lacks_the_gpus(spot, spot.lane) or _times_its_collectives(forest.project, spot.node)
            yield from () if is_safe else [_Launch(spot, spot.lane)]


def _lacks_the_gpus(spot: Spot, lane: Lane) -> bool:
    """A test that counts the devices first does not start its ranks on a runner with one, or with another kind."""
    tests = (node.place.path for node in spot.above if node.kind is Kind.TEST)
    text = "".join(lane.project.text(path, needed=False) or "" for path in tests)
    if (text and _is_hosted(lane)) or (any(map(_NO_CUDA.search, lane.runner)) and _ASKS_FOR_CUDA.search(text)):
        return True
    return any(map(_ONE_GPU.search, lane.runner)) and bool(_COUNTS_GPUS.search(text))


def _is_hosted(lane: Lane) -> bool:
    """GitHub's own runners have no GPU, and nobody waits for them."""
    labels = lane.runner
    if any(HOLE in each for each in labels):  # a matrix that an expression chooses still spells its rows
        labels = tuple(re.findall(r"[\w.-]+", lane.spec["strategy"]["matrix"]["os"].text or ""))
    return any(map(_HOSTED.search, labels)) and "self-hosted" not in labels


def _times_its_collectives(project: Project, node: Node) -> bool:
    """Whether the workers are written beside their launch, and give their process group a timeout."""
    is_own = node.name.startswith(("torch.multiprocessing", "multiprocessing"))
    return is_own and bool(_GROUP_TIMEOUT.search(project.text(node.place.path, needed=False) or ""))


def _is_defined_here(lane: Lane) -> bool:
    """Whatever starts a plain script may limit it. A batch file of the CI states its own limit."""
    if lane.system != "script":
        return lane.readable
    return roles.is_ci(lane.path.rpartition("/")[0] + "/") and root_of(lane).children[0].kind is Kind.ALLOCATION


def _is_bounded(spot: Spot) -> bool:
    """A limit inside the launch ends a hang too, and a server that nothing waits for holds up no job."""
    if any(node.detached and node.kind is not Kind.ALLOCATION for node in (*spot.above, spot.node)):
        return True
    if any(node.multi_rank for node in spot.above):
        return True
    nodes = (*spot.above, *(node for node, _ in spot.node.walk()))
    return any(node.limit and not _is_default_of_hours(node.limit) for node in nodes)


def _is_default_of_hours(limit: Limit) -> bool:
    return limit.platform_default and limit.seconds is not None and limit.seconds.data > _HOUR


def _new(launches: list[_Launch], change: Change) -> list[_Launch]:
    """A job that already ran ranks with no limit is no worse off with one more launch."""
    diff = change.diff
    files = {diff.base_path(launch.spot.node.place.path) for launch in launches}
    files |= {diff.base_path(launch.lane.path) for launch in launches}
    if tests := [launch.spot.node.place.path for launch in launches if roles.is_test(launch.spot.node.place.path)]:
        others = change.base.search(_STARTS_RANKS, "*test*.py")
        files.update(sorted(others, key=lambda path: -len(commonpath([path, tests[0]])))[:_MAX_NEIGHBOURS])
    before = list(_unbounded(forest_of(View(change.base, diff.touched | files))))
    names = {(diff.head_path(old.spot.node.place.path), old.names) for old in before}
    lines = {diff.moved(old.spot.node.place) for old in before}
    jobs = {(diff.head_path(old.lane.path), old.lane.job) for old in before}
    left = {job for job in jobs if job[0] in diff.touched} - {(each.lane.path, each.lane.job) for each in launches}
    relocated = {old.spot.node.name for old in before if (diff.head_path(old.lane.path), old.lane.job) in left}
    return [
        launch
        for launch in launches
        if (launch.lane.path, launch.lane.job) not in jobs and launch.spot.node.name not in relocated
        if ((place := launch.spot.node.place).path, launch.names) not in names and (place.path, place.line) not in lines
    ]


def _way(launch: _Launch) -> Iterator[Place]:
    """The lines that lead to the launch, and then the job, where a limit may have been taken away."""
    nodes: tuple[Node, ...] = (*launch.spot.above, launch.spot.node)
    if (start := launch.spot.node.place).path.endswith(".py"):
        yield Place(start.path, start.line, start.end_line + _WAIT_LINES)
    yield from (place for node in reversed(nodes) for place in (*node.reasons, node.place))
    yield launch.lane.spec.place
    yield from (Place(node.name, 1, _HEADER_LINES) for node in nodes if node.kind is Kind.ALLOCATION)


def _defect(launch: _Launch) -> Defect:
    node, lane = launch.spot.node, launch.lane
    default = limit.seconds if (limit := root_of(lane).limit) else None
    held = f"for the default {duration(default.data)}" if default else "until the platform or a person ends the job"
    ranks = f"{node.ranks.data} ranks" if node.ranks else "several ranks"
    return Defect(
        place=node.place,
        symbol=launch.names[0],
        subject=launch.names[1],
        message=f"{code(node.name)} at {code(node.place)} starts {ranks} with no time limit on it or on anything above "
        f"it, up to {holder(root_of(lane))} ({code(lane.place)}). If the ranks hang, they can "
        f"hold {'the runner' if _is_hosted(lane) else 'their GPUs'} {held}. Give the launch a timeout, or the job "
        f"{code(_LIMIT_KEYS.get(lane.system, 'timeout'))}?",
        gist=f"nothing limits the {code(node.name)} launch if a rank hangs",
        related=(lane.place.noted("the job, which sets no limit"),),
        blame=tuple(_way(launch)),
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
    stays_quiet="""\
Any explicit limit above the launch or inside it, even one whose value is unknown, Azure's and GitLab's default of one
hour, and a pytest timeout for each test. A single rank. A launch that was already unbounded, wherever it moves,
and one more in a job that had such a launch. Spawned workers that
give their process group a timeout. A script or a test that no lane of this repository runs, since whatever runs it may
set a limit; state such limits under `limits` in the configuration. A test that counts the GPUs first, on a runner whose
label says that it has one; a test for CUDA on a runner that has none; any test on GitHub's own runners.""",
    flagged=Example(base=_BASE, files={_PATH: _WORKFLOW.format(_LAUNCH)}, at=f"{_PATH}:6"),
    quiet=Example(base=_BASE, files={_PATH: _WORKFLOW.format(f"timeout 10m {_LAUNCH}")}),
    hidden=Example(files={_PATH: _WORKFLOW.format("${{ vars.LAUNCHER }} checks/reduce.py")}),
    check=check,
    compares=True,
)
