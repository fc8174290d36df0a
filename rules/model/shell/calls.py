"""Functions and sourced files."""

from typing import TYPE_CHECKING

from rules.core.place import Place
from rules.core.values import merged
from rules.model.shell import assignments
from rules.model.shell.state import Frame, meet
from rules.model.shell.variables import Variable
from rules.model.world.texts import Status, Text
from rules.syntax.shell import tree as sh

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

_MAX_CALLS = 12
_MAX_RECURSION = 8


def restore(shell: "Shell", variables: dict[str, Variable | None]) -> None:
    for name, variable in variables.items():
        if variable is None:
            shell.state.variables.pop(name, None)
        else:
            shell.state.variables[name] = variable


def call(shell: "Shell", name: str, args: list[Text] | None, place: Place) -> Status:
    # From inside a loop, recursion walks a tree, whose cost doubles with each level.
    if len(shell.frames) >= _MAX_CALLS or shell.calling.count(name) >= (2 if shell.loops else _MAX_RECURSION):
        shell.lose_track(f"{name} calls itself")
        return shell.assumed()
    shell.record.called.add(name)
    calling = (*shell.calling, name)
    with shell.having(symbol=name, reasons=merged(shell.reasons, [place]), loops=[], calling=calling):
        return in_frame(
            shell,
            shell.record.functions[name],
            {"@": assignments.arguments(args), "FUNCNAME": assignments.arguments([*map(Text, calling[::-1])])},
        )


def in_frame(shell: "Shell", body: sh.Statement, own: dict[str, Variable | None]) -> Status:
    """Runs a function or a sourced file, which `return` leaves, with some variables of its own."""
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
