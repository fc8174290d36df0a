"""Simple commands: assignments, calls of functions, builtins and programs."""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, merged
from rules.model.machine import launch, program_name
from rules.model.shell import assignments, builtins, expansion, text_tools
from rules.model.shell.record import Calculation, Run
from rules.model.shell.state import meet
from rules.model.shell.variables import Variable
from rules.model.world.texts import MANY, PASSED, Status, Text, derived, joined, marks_of
from rules.model.world.tree import Node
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
        if "PIPESTATUS" in shell.state.variables or status.marks:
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
        shell.unsure = f"{name} calls itself"
        return Status()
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
    is_tool = run.name in text_tools.NAMES and argv[0].data.startswith((run.name, "/usr/", "/bin/"))
    if not is_tool and not shell.rehearsing:
        run.node = _launch(shell, run)
        shell.add(run.node)
    if shell.scenario and (code := shell.scenario(run)) is not None:
        shell.broken |= {run}
        return Status(code == 0, code != 0, frozenset([run]), code=code)
    if is_tool:
        return text_tools.run_tool(shell, run)
    inputs = derived(HOLE, [*argv, *(stdin or ()), *(line for word in argv for line in shell.written(word) or ())])
    shell.examine(inputs.marks)
    if shell.state.stdout is not None:
        listed = text_tools.listed_by_script(shell, run)
        lines = (Text(HOLE, (place,), inputs.marks | {MANY}),) if listed is None else listed
        shell.emit(tuple(line.marked([run.output]) for line in lines))
    if run.only_looks_on:
        return Status(fails_with=frozenset([run]))
    return shell.caused(Status(fails_with=inputs.marks | {run}))


def _executed_by_find(argv: list[Text]) -> list[Text]:
    words = [word.data for word in argv]
    if words.count("-exec") != 1 or words[-1] not in (";", "+") or words.index("-exec") + 2 >= len(words):
        return []
    command = argv[words.index("-exec") + 1 : -1]
    is_tool = program_name(command[0].data) in text_tools.NAMES
    return [] if is_tool else [word.reading(word.data.replace("{}", HOLE)) for word in command]


def _launch(shell: "Shell", run: Run) -> Node:
    state = shell.state
    exported = {name: found.text for name, found in state.variables.items() if found.exported and found.items}
    context = replace(
        shell.context,
        cwd=state.cwd,
        env={name: text.word for name, text in exported.items()},
        symbol=shell.symbol,
        stdin=None if state.stdin is None else run.stdin,
    )
    node = launch([word.word for word in run.argv], run.place, context)
    node.reasons = shell.reasons
    if shell.surveying:
        _note_limits(node, run, exported)
    return node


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
