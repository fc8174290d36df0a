"""The entry points: what a script, or shell text inside another file, would run."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import Marks
from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.shell import processes
from rules.model.shell.assignments import arguments
from rules.model.shell.builtins import script_variables
from rules.model.shell.execution import restore
from rules.model.shell.files import shebang_options
from rules.model.shell.interpreter import OutOfFuelError, Shell
from rules.model.shell.record import Run
from rules.model.shell.tidy import tidy
from rules.model.world.context import Context
from rules.model.world.flags import assignments
from rules.model.world.kinds import runs_tests
from rules.model.world.texts import MANY, Text
from rules.model.world.tree import Environment, Kind, Loss, Node, Word
from rules.repo.project import Project
from rules.syntax.shell.parser import parse_script, parse_snippet
from rules.syntax.shell.tree import Script

_STEPS_OF_COSTLY_RUN = 2_000
_STEPS_OF_SCRIPT = 30_000


class Snippet(Struct, frozen=True):
    """Shell text inside another file. Its first line is `place.line`, and none lies beyond `place.end_line`."""

    text: str
    place: Place
    origins: tuple[Place, ...] = ()
    """The lines of values that were pasted into the text."""


class Inline(Struct, frozen=True):
    """Shell text inside another file, with what it starts from."""

    pieces: tuple[Snippet, ...]
    options: frozenset[str]
    symbol: str = ""
    env: tuple[tuple[str, Word], ...] = ()
    cwd: str | None = ""


class InlineNode(Node, eq=False, kw_only=True):
    source: Inline


class Outcome(Struct, frozen=True):
    node: Node
    env: Environment
    """What is exported when the shell ends."""
    cwd: str | None
    github_env: Environment
    """What it wrote to `$GITHUB_ENV`."""


def run_script(
    path: str,
    args: Sequence[Word] | None,
    place: Place,
    context: Context,
    options: frozenset[str] = frozenset(),
    *,
    by_shebang: bool = True,
) -> Node:
    """`args` is None where they are unknown. `bash script` ignores the flags in the shebang."""
    context.note(path)
    node = Node(
        kind=Kind.SCRIPT, name=path, place=Place.at(path, 1), reasons=(place,), env=context.env, cwd=context.cwd
    )
    spent, fuel = context.project.derived(_steps_spent), context.play.fuel
    if spent[path] > _STEPS_OF_SCRIPT:
        node.opaque = "the script is too long to follow for each of its many callers"
        return node
    inner = context.entering(path)
    script = context.project.parsed(path, parse_script) if inner else None
    if inner is None or script is None:
        node.opaque = "the script could not be read" if inner else "scripts call each other too deeply"
        return node
    if by_shebang:
        options |= shebang_options(context.project.text(path) or "")
    shell = Shell(node, replace(inner, symbol="", stdin=None), options)
    follow(shell, lambda: start_script(shell, path, script, args))
    if (used := fuel - context.play.fuel) > _STEPS_OF_COSTLY_RUN:
        spent[path] += used
    return node


def _steps_spent(project: Project) -> Counter[str]:
    """By script, so that a long launcher which dozens of steps call is followed for the first few only."""
    return Counter()


def run_inline(
    pieces: Sequence[Snippet], context: Context, options: frozenset[str] = frozenset(), args: Sequence[Word] | None = ()
) -> Outcome:
    """The pieces run one after another in one shell."""
    place = pieces[0].place if pieces else Place.at("", 1)
    source = Inline(tuple(pieces), options, context.symbol, tuple(context.env.items()), context.cwd)
    node = InlineNode(
        kind=Kind.GROUP,
        name="shell",
        place=place,
        symbol=context.symbol,
        env=context.env,
        cwd=context.cwd,
        source=source,
    )
    shell = Shell(node, replace(context, stdin=None), options)
    follow(shell, lambda: start_inline(shell, pieces, args))
    variables = shell.state.variables
    env = {name: found.text.word for name, found in variables.items() if found.exported and found.items}
    lines = variables[processes.GITHUB_ENV].items.values() if processes.GITHUB_ENV in variables else ()
    written = dict.fromkeys(shell.github_names, Text(HOLE).word) | assignments([line.word for line in lines])
    return Outcome(node, env, shell.state.cwd, written)


def _texts(args: Sequence[Word] | None) -> list[Text] | None:
    if args is None:
        return None
    return [Text(arg.data, arg.origins).marked([MANY] if arg.data == HOLE and len(args) == 1 else []) for arg in args]


def start_script(shell: Shell, path: str, script: Script, args: Sequence[Word] | None) -> None:
    own = script_variables(path)
    restore(shell, own | {"0": own["BASH_SOURCE"], "@": arguments(_texts(args))})
    shell.run(script.body)


def start_inline(shell: Shell, pieces: Sequence[Snippet], args: Sequence[Word] | None) -> None:
    restore(shell, {"@": arguments(_texts(args))})
    for piece in pieces:
        shell.substituted = piece.origins
        if (body := parse_snippet(piece.text, piece.place).body).items:
            shell.run(body)


def follow(shell: Shell, start: Callable[[], None]) -> None:
    """Runs the shell to its end, and completes its tree."""
    try:
        start()
        shell.end_process()
    except (OutOfFuelError, RecursionError):
        shell.root.opaque = shell.unsure = "too long or too deeply nested to follow"
        shell.context.project.give_up_on(shell.root.place.path, shell.unsure)
    processes.abandon_jobs(shell)
    tidy(shell.root)
    for run in shell.record.runs:
        if run.node:
            run.node.output_read = run.output in shell.examined
    if shell.unsure is None:
        _mark_losses(shell)


def reaching_exit(shell: Shell) -> Marks:
    return shell.state.status.fails_with | shell.escaped


def _mark_losses(shell: Shell) -> None:
    reached, is_test_run = reaching_exit(shell), cache(runs_tests)
    for run in shell.record.runs:
        if run.node and run not in reached and run.node.loss is None:
            loss = run.dropped or Loss("later-command", run.place)
            if any(isinstance(mark, Run) and mark.node and is_test_run(mark.node) for mark in run.after):
                loss = Loss("after-failure", run.place)
            run.node.loss = replace(loss, output_checked=run.output in reached)
