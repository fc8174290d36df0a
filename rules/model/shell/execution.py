"""Simple commands: assignments, calls of functions, builtins and programs."""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, merged
from rules.model.shell import assignments, builtins, expansion, processes, streams, text_tools
from rules.model.shell.record import Calculation, Run
from rules.model.shell.state import meet
from rules.model.shell.variables import Variable
from rules.model.world.context import Context
from rules.model.world.faults import ProgramFault
from rules.model.world.kinds import program_name
from rules.model.world.outcome import Outcome
from rules.model.world.programs import struck, unknown_program
from rules.model.world.texts import PASSED, Status, Text, joined, marks_of
from rules.model.world.tree import Kind, Node
from rules.syntax.shell import tree as sh
from rules.syntax.shell.grouping import DECLARATIONS

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

_MAX_CALLS = 12
_MAX_RECURSION = 8
_TIME_SETTING = regex(r"time_?(out|limit)|deadline|(^|_)(seconds|secs?|minutes|mins)$", re.I)


def simple(shell: "Shell", node: sh.Simple) -> None:
    shell.substitution_status = None
    if node.program in DECLARATIONS:
        assignments.declare(shell, node)
        shell.finish(PASSED)
        return
    argv = expansion.fields_of(shell, [word for word in node.words if isinstance(word, sh.Phrase)])
    if not argv:
        for assign in node.assignments:
            assignments.assign(shell, assign)
        shell.finish(shell.substitution_status or PASSED)
        return
    before = {assign.name: shell.state.variables.get(assign.name) for assign in node.assignments}
    for assign in node.assignments:
        assignments.assign(shell, assign, export=True)
    if shell.state.alive:
        status = execute(shell, argv, node.place)
        shell.assign_list("PIPESTATUS", [status.text])
        restore(shell, before)
        shell.finish(status)


def restore(shell: "Shell", variables: dict[str, Variable | None]) -> None:
    for name, variable in variables.items():
        if variable is None:
            shell.state.variables.pop(name, None)
        else:
            shell.state.variables[name] = variable


def execute(shell: "Shell", argv: list[Text], place: Place) -> Status:
    name = argv[0].data
    if name in shell.record.functions:
        return call(shell, name, argv[1:], place)
    if builtin := builtins.BUILTINS.get(name):
        return builtin(shell, argv[1:], place)
    return run_program(shell, argv, place)


def call(shell: "Shell", name: str, args: list[Text] | None, place: Place) -> Status:
    # From inside a loop, recursion walks a tree, whose cost doubles with each level.
    if len(shell.frames) >= _MAX_CALLS or shell.calling.count(name) >= (2 if shell.loops else _MAX_RECURSION):
        shell.lose_track(f"{name} calls itself")
        return shell.assumed()
    shell.record.called.add(name)
    calling = (*shell.calling, name)
    with shell.having(symbol=name, reasons=merged(shell.reasons, [place]), loops=[], calling=calling):
        return in_frame(shell, shell.record.functions[name], {"@": assignments.arguments(args)})


def in_frame(shell: "Shell", body: sh.Statement, own: dict[str, Variable | None]) -> Status:
    """Runs a function or a sourced file, which `return` leaves, with some variables of its own."""
    from rules.model.shell.interpreter import Frame

    frame = Frame(shadowed={name: shell.state.variables.get(name) for name in own})
    jump, exits, control = shell.last_jump, len(shell.process.exits), shell.state.control
    restore(shell, own)
    with shell.having(frames=[*shell.frames, frame]):
        shell.run(body)
    shell.state = meet([shell.state, *frame.returns])
    restore(shell, frame.shadowed)
    if shell.state.alive and len(shell.process.exits) == exits:
        shell.last_jump, shell.state.control = jump, control
    return shell.state.status


def run_program(shell: "Shell", argv: list[Text], place: Place) -> Status:
    stdin = shell.state.stdin
    run = Run(program_name(argv[0].data), tuple(argv), place, shell.symbol, joined(stdin or (), "\n").data)
    run.after = shell.state.control
    shell.record.runs.append(run)
    if run.name == "find" and (command := _executed_by_find(argv)):
        status = run_program(shell, command, place)
        if argv[-1].data == "+":
            return status
        shell.drop(status, "find-exec", place)
        return PASSED
    is_tool = text_tools.is_tool(argv[0].data)
    outcome = _tool_struck(shell, run) if is_tool else _launch(shell, run)
    if shell.scenario and (code := shell.scenario(run)) is not None:
        shell.broken |= {run}
        return Status(code == 0, code != 0, frozenset([run]), code=code)
    if outcome is None:
        return text_tools.run_tool(shell, run)
    shell.examine(marks_of([*argv, *(stdin or ()), *(line for word in argv for line in shell.written(word) or ())]))
    _take_output(shell, run, outcome)
    run.may_fail = outcome.status.may_fail
    if not run.may_fail:
        return outcome.status
    if run.only_looks_on and shell.play.fault not in outcome.status.fails_with:
        return replace(outcome.status, fails_with=frozenset([run]))
    return shell.caused(replace(outcome.status, fails_with=outcome.status.fails_with | {run}))


def _take_output(shell: "Shell", run: Run, outcome: Outcome) -> None:
    for key, lines in outcome.written.items():
        processes.put_file(shell, key, lines)
    if shell.state.stdout is None:
        return
    listed = text_tools.listed_by_script(shell, run) if not all(line.known for line in outcome.stdout) else None
    printed = tuple(line.marked([run.output]) for line in (outcome.stdout if listed is None else listed))
    silence = (streams.nothing(outcome.silence | {run.output}),) if outcome.silence else ()
    shell.emit((*silence, *printed, *streams.as_errors(outcome.stderr)))


def look_up(shell: "Shell", name: Text, place: Place) -> Status:
    """`command -v` and its like."""
    if name.data in shell.record.functions or name.data in builtins.BUILTINS:
        shell.emit((name,))
        return PASSED
    fault = shell.play.fault
    if isinstance(fault, ProgramFault) and fault.missing:
        node = _unlaunched(shell, Run(program_name(name.data), (name,), place, shell.symbol))
        if outcome := struck(node, shell.context):
            shell.state.struck = True
            shell.emit((streams.nothing(outcome.silence),))
            return shell.caused(Status.of(False, outcome.silence))
    shell.emit((name if "/" in name.data else name.reading(f"{HOLE}/{name.data}"),))
    return shell.caused(shell.assumed())


def _executed_by_find(argv: list[Text]) -> list[Text]:
    words = [word.data for word in argv]
    if words.count("-exec") != 1 or words[-1] not in (";", "+") or words.index("-exec") + 2 >= len(words):
        return []
    command = argv[words.index("-exec") + 1 : -1]
    is_tool = program_name(command[0].data) in text_tools.NAMES
    return [] if is_tool else [word.reading(word.data.replace("{}", HOLE)) for word in command]


def _unlaunched(shell: "Shell", run: Run) -> Node:
    """A node that stands in no tree."""
    return Node(
        kind=Kind.COMMAND,
        name=run.name,
        place=run.place,
        symbol=shell.symbol,
        argv=run.argv,
        control=shell.state.control,
        reasons=shell.reasons,
        cwd=shell.state.cwd,
    )


def _tool_struck(shell: "Shell", run: Run) -> Outcome | None:
    """The shell plays text tools by itself, but a fault may hit them like any program."""
    if not shell.play.records:
        return None
    node = _unlaunched(shell, run)
    if not shell.rehearsing:
        shell.play.seen.append(node)
    outcome = struck(node, shell.context)
    shell.state.struck |= outcome is not None
    return outcome


def _launch(shell: "Shell", run: Run) -> Outcome:
    state, play = shell.state, shell.play
    exported = {name: found.text for name, found in state.variables.items() if found.exported and found.items}
    context = replace(
        shell.context,
        cwd=state.cwd,
        env=exported,
        symbol=shell.symbol,
        stdin=state.stdin,
        unheard=state.stdout is None,
        control=state.control,
        written=shell.files_written(),
    )
    if shell.rehearsing:
        return _rehearsed(shell, run, context)
    strikes = play.strikes
    outcome = play.spawn(run.argv, run.place, context)
    state.struck |= play.strikes > strikes
    if play.strikes > strikes:
        shell.answers[run.place, run.line] = outcome
    run.node = outcome.node
    run.node.reasons = shell.reasons
    shell.add(run.node)
    if shell.surveying:
        _note_limits(run.node, run, exported)
    return outcome


def _rehearsed(shell: "Shell", run: Run, context: Context) -> Outcome:
    """One more round of a loop. The very same command fails again, while one with other arguments does not."""
    earlier = shell.answers.get((run.place, run.line)) if HOLE not in run.line else None
    return earlier or unknown_program(_unlaunched(shell, run), context)


def _note_limits(node: Node, run: Run, exported: dict[str, Text]) -> None:
    """Marks the calculations whose result becomes a time limit of this command."""
    limits = [text for name, text in exported.items() if _TIME_SETTING.search(name)]
    has_limit = any(below.limit for below, _ in node.walk())
    for index, word in enumerate(run.argv[1:], start=1):
        flag = (word.data if word.data.startswith("-") else run.argv[index - 1].data).partition("=")[0]
        names_time = flag in ("-t", "--time") if has_limit else False
        names_time |= flag.startswith("-") and bool(re.search(r"time[-_]?(out|limit)|max[-_]time|deadline", flag))
        earlier = [before.data for before in run.argv[:index] if not re.match(r"-|[A-Z]+$|\d", before.data)]
        if names_time or (earlier and program_name(earlier[-1]) == "timeout"):
            limits.append(word)
    for mark in marks_of(limits):
        if isinstance(mark, Calculation):
            mark.feeds_timeout = True
