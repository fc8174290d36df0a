"""Subshells, pipelines, redirections and background jobs."""

import re
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.marks import Mark, Marks
from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.shell import expansion, streams
from rules.model.shell.disk import file_lines, write
from rules.model.shell.record import Run
from rules.model.shell.state import Process, State, common_groups
from rules.model.world.texts import MANY, PASSED, UNKNOWN, Lines, Status, Text, marks_of
from rules.model.world.tree import Node, Order
from rules.syntax.shell import tree as sh

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

_WRITES = (">", ">>", "&>", "&>>", ">|", ">&")
_STREAM_FILES = {"/dev/stdout": "1", "/dev/stderr": "2"}
_STEPS_WORTH_SAVING = 8
_FRUITLESS_TRIES = 3


def in_subshell(shell: "Shell", body: sh.Statement, **changes: Any) -> State:
    """The state in which a subshell ends. Only the files that it wrote outlast it."""
    outer = shell.state
    shell.state = replace(outer.copy(), **changes)
    if shell.fruitless[body] >= _FRUITLESS_TRIES:
        ended, shell.state = _skimmed(shell, body), outer
        return ended
    fuel, first_run = shell.context.play.fuel, len(shell.record.runs)
    functions = dict(shell.record.functions)
    with shell.having(process=Process(), trapped=None, frames=[], loops=[], last_jump=None, substitution_status=None):
        shell.run(body)
        shell.end_process()
    ended, shell.state = shell.state, outer
    shell.record.functions |= functions
    outer.struck |= ended.struck
    outer.variables.update((name, ended.variables[name]) for name in shell.files if name in ended.variables)
    if fuel - shell.context.play.fuel > _STEPS_WORTH_SAVING:
        launched = any(run.node and not run.only_looks_on for run in shell.record.runs[first_run:])
        printed = any(line.data != HOLE for line in ended.stdout or ())
        is_fruitless = not (launched or printed or ended.struck)
        shell.fruitless[body] = shell.fruitless[body] + 1 if is_fruitless else 0
    return ended


def _skimmed(shell: "Shell", body: sh.Statement) -> State:
    """Stands for a subshell that has again and again launched nothing and told us nothing, such as a monitor."""
    read = (shell.variable(part.name) for part in sh.walk(body) if isinstance(part, sh.Parameter))
    marks = marks_of([*(text for found in read if found for text in found.items.values()), *(shell.state.stdin or ())])
    shell.emit((UNKNOWN.marked(marks | {MANY}),))
    shell.state.status = shell.caused(
        Status.of(None, marks) if shell.play.fault in marks or not shell.play.healthy else PASSED
    )
    return shell.state


def subshell(shell: "Shell", node: sh.Subshell) -> None:
    ended = in_subshell(shell, node.body)
    shell.state.stdout = ended.stdout
    shell.finish(ended.status)


def pipeline(shell: "Shell", node: sh.Pipeline) -> None:
    group = shell.group("pipeline", node.place, Order.PARALLEL)
    shell.add(group)
    stdin, silence, ragged, statuses = shell.state.stdin, shell.state.silence, shell.state.ragged, []
    for stage in node.stages:
        group.children.append(shell.group("stage", stage.place))
        stdout = shell.state.stdout if stage is node.stages[-1] else ()
        sink = (*shell.state.sink, group.children[-1])
        ended = in_subshell(shell, stage, stdin=stdin, silence=silence, ragged=ragged, stdout=stdout, sink=sink)
        statuses.append(ended.status)
        if stage is node.stages[-1]:
            shell.state.stdout = ended.stdout
        else:
            piped = shell.diverted(ended.stdout or ())
            if not ended.status.may_pass and "pipefail" not in shell.state.options:
                causes = ended.status.fails_with
                if row := shell.traced(causes, "the pipe drops its status") - causes:
                    piped = (
                        streams.nothing(frozenset(mark for mark in causes if not isinstance(mark, Run)) | row),
                        *piped,
                    )
            stdin, silence, ragged = streams.said(piped), streams.silence_of(piped), streams.is_ragged(piped)
    status = statuses[-1]
    for earlier in reversed(statuses[:-1]):
        if "pipefail" not in shell.state.options:
            shell.drop(earlier, "pipe", node.place)
        elif earlier.may_fail:
            status = status.and_then(earlier)
            status = replace(status, fails_with=status.fails_with | earlier.fails_with)
    shell.assign_list("PIPESTATUS", [each.text for each in statuses])
    shell.finish(status)


class _File(Struct, frozen=True):
    name: Text
    spelled: str
    appends: bool


def redirected(shell: "Shell", node: sh.Redirected) -> None:
    fed, stdout = (shell.state.stdin, shell.state.silence, shell.state.ragged), shell.state.stdout
    reads = False
    streams_to: dict[str, _File | str] = {"1": "1", "2": "2"}
    for redirect in node.redirects:
        target = expansion.text_of(shell, redirect.target)
        if redirect.operator in ("<", "<<", "<<-", "<<<"):
            reads = True
            shell.feed(_input(shell, redirect, target))
        elif redirect.operator in _WRITES:
            file = _File(target, redirect.target.text, ">>" in redirect.operator)
            copied = target.data if redirect.operator == ">&" else _STREAM_FILES.get(target.data, "")
            for descriptor in "12" if redirect.operator[0] == "&" else [redirect.descriptor or "1"]:
                streams_to[descriptor] = streams_to.get(copied, file)
    destinations = streams_to["1"], streams_to["2"]
    is_heard = stdout is not None or any(isinstance(each, _File) for each in destinations)
    writes = is_heard and destinations != ("1", "2")
    if writes:
        shell.state.stdout = ()
    lists = [shell.process.exits, *(frame.returns for frame in shell.frames[-1:])]
    lists += [states for jumps in shell.loops for states in (jumps.breaks, jumps.continues)]
    lengths = [len(states) for states in lists]
    shell.run(node.body)
    if writes and isinstance(node.body, sh.Simple) and [node.body.program] * len(node.body.words) == ["exec"]:
        shell.emit((UNKNOWN.marked([MANY]),))  # all that follows goes there too
    going_on = shell.state
    left = (state for states, length in zip(lists, lengths, strict=True) for state in states[length:])
    for state in (going_on, *left):
        shell.state = state
        if reads:
            state.stdin, state.silence, state.ragged = fed
        if writes:
            printed, state.stdout = state.stdout or (), stdout
            _deliver(shell, printed, destinations)
    shell.state = going_on


def _deliver(shell: "Shell", printed: Lines, destinations: tuple[_File | str, _File | str]) -> None:
    parts = list(zip(destinations, streams.apart(printed), strict=True))
    if destinations[0] is destinations[1]:
        parts = [(destinations[0], tuple(streams.without(line, streams.TO_STDERR) for line in printed))]
    for destination, lines in parts:
        if isinstance(destination, _File):
            write(shell, destination.spelled, destination.name, lines, appends=destination.appends)
        else:
            shell.emit(lines if destination == "1" else streams.as_errors(lines))


def _input(shell: "Shell", redirect: sh.Redirect, target: Text) -> Lines:
    if redirect.operator == "<":
        return file_lines(shell, target)
    if redirect.operator == "<<<":
        return target.lines
    place = redirect.target.place
    text = re.sub(r"(?m)^\t+", "", target.data) if redirect.operator == "<<-" else target.data
    rows = enumerate(text.removesuffix("\n").split("\n") if text else (), place.line)
    return tuple(Text(row, (Place.at(place.path, min(number, place.end_line)),), target.marks) for number, row in rows)


class Job(Mark, eq=False):
    """As a mark, its process id."""

    node: Node
    status: Status
    runs: Marks
    started: dict[Node, int]
    """How many children each group around it had when it started."""
    killed: bool = False


class Jobs(Struct):
    running: list[Job] = field(default_factory=list)
    count: int = 0


def background(shell: "Shell", node: sh.Background) -> None:
    group, sink = shell.group("job", node.place), shell.state.sink
    first_run = len(shell.record.runs)
    ended = in_subshell(shell, node.body, sink=(*sink, group))
    shell.state.stdout = ended.stdout
    shell.drop(ended.status, "background", node.place)
    # A job inside a branch or a loop started no later than that branch or loop did.
    started = {holder: max(0, len(holder.children) - (holder is not sink[-1])) for holder in sink}
    job = Job(group, ended.status, frozenset(shell.record.runs[first_run:]), started)
    if not shell.rehearsing:
        shell.jobs.running.append(job)
    shell.jobs.count += 1
    shell.assign("!", Text(str(100_000 + shell.jobs.count), marks=frozenset([job])))
    shell.state.status = PASSED


def wait(shell: "Shell", words: list[Text], place: Place) -> Status:
    running = shell.jobs.running
    named = [[mark for mark in word.marks if isinstance(mark, Job)] for word in words]
    is_vague = not all(named)
    jobs = list(running) if is_vague or not words else [job for found in named for job in found]
    for job in [job for job in running if job in jobs and not shell.rehearsing]:
        _join(shell, job, place)
    deciding = jobs if is_vague else named[-1] if words else []
    for job in jobs:
        if job.killed:
            shell.drop(Status(fails_with=job.runs), "killed", place)
        elif job not in deciding:
            shell.drop(Status(fails_with=job.runs), "bare-wait", place)
        else:
            _undrop(job.status)
    status = PASSED if not words else shell.assumed() if not deciding else deciding[0].status
    for job in deciding[1:]:
        status = status.or_else(job.status)
    return status


def kill(shell: "Shell", words: list[Text], place: Place) -> Status:
    for job in marks_of(words) if all(word.data != "-0" for word in words) else ():
        if isinstance(job, Job):
            job.killed = True
    return shell.assumed() if all(word.data != "-0" for word in words) else Status()


def _undrop(status: Status) -> None:
    for mark in status.marks:
        if isinstance(mark, Run) and mark.dropped and mark.dropped.cause in ("background", "bare-wait"):
            mark.dropped = None


def _join(shell: "Shell", job: Job, place: Place) -> None:
    """Puts the job beside everything that has run since it started."""
    shell.jobs.running.remove(job)
    holder = (common_groups(tuple(job.started), shell.state.sink) or (shell.root,))[-1]
    start = job.started.get(holder, 0)
    meanwhile = holder.children[start:]
    if meanwhile and meanwhile[0].name == "jobs" and not any(node.argv for n in meanwhile[1:] for node, _ in n.walk()):
        meanwhile[0].children.append(job.node)
        return
    group, foreground = shell.group("jobs", place, Order.PARALLEL), shell.group("foreground", place)
    foreground.children, group.children = meanwhile, [job.node, foreground]
    holder.children[start:] = [group]
    for other in shell.jobs.running:
        if holder in other.started:
            other.started[holder] = min(other.started[holder], start)


def abandon_jobs(shell: "Shell") -> None:
    for job in shell.jobs.running:
        job.node.detached = True
        shell.root.children.append(job.node)
