"""A script by itself: with unknown arguments, every branch that someone could choose, and all of its functions."""

from rules.core.marks import NO_MARKS
from rules.core.place import Place
from rules.model.shell.calls import call
from rules.model.shell.files import shebang_options
from rules.model.shell.interpreter import OutOfFuelError, Shell
from rules.model.shell.record import Record
from rules.model.shell.run import follow, start_script
from rules.model.shell.state import Process
from rules.model.world.context import Context
from rules.model.world.tree import Kind, Node
from rules.syntax.shell.parser import parse_script


def survey_script(path: str, context: Context) -> tuple[Node, list[Node], Record]:
    """What it runs, what the functions run that it does not call, and its record."""
    root = Node(kind=Kind.SCRIPT, name=path, place=Place.at(path, 1))
    options = shebang_options(context.project.text(path, needed=False) or "")
    shell = Shell(root, context.within(stack=(path,), unheard=True), options)
    shell.surveying = True
    context.note(path)
    if (script := context.project.parsed(path, parse_script, needed=False)) is None:
        return root, [], shell.record
    follow(shell, lambda: start_script(shell, path, script, None))
    return root, call_the_rest(shell), shell.record


def call_the_rest(shell: Shell) -> list[Node]:
    """Follows the file's functions that it does not call itself. They add to the record, but not to the tree."""
    final, groups = shell.state, []
    for name, body in reversed(list(shell.record.functions.items())):
        if name not in shell.record.called and body.place.path == shell.root.place.path:
            groups.append(shell.group(name, body.place))
            shell.state, shell.process = final.copy(), Process()
            shell.state.sink, shell.state.control = (groups[-1],), NO_MARKS
            try:
                call(shell, name, None, body.place)
            except (OutOfFuelError, RecursionError):
                break
    return groups
