"""Simple commands: assignments, calls of functions, builtins and programs."""

from typing import TYPE_CHECKING

from rules.core.place import Place
from rules.model.shell import assignments, builtins, expansion
from rules.model.shell.calls import call, restore
from rules.model.shell.programs import run_program
from rules.model.world.texts import PASSED, Status, Text
from rules.syntax.shell import tree as sh
from rules.syntax.shell.grouping import DECLARATIONS

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell


def simple(shell: "Shell", node: sh.Simple) -> None:
    shell.substitution_status = None
    if node.program in DECLARATIONS:
        shell.finish(assignments.declare(shell, node))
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


def execute(shell: "Shell", argv: list[Text], place: Place) -> Status:
    name = argv[0].data
    if name in shell.record.functions:
        return call(shell, name, argv[1:], place)
    if builtin := builtins.BUILTINS.get(name):
        return builtin(shell, argv[1:], place)
    return run_program(shell, argv, place)
