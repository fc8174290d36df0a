"""A script looked at by itself: with unknown arguments, every branch that someone could choose, and all functions."""

from collections.abc import Sequence

from msgspec import Struct

from rules.core.place import Place
from rules.legacy.launch.machine import outlining
from rules.model.shell.files import shebang_options
from rules.model.shell.interpreter import Shell
from rules.model.shell.record import Assignment, Calculation, Loop, Record
from rules.model.shell.run import Inline, follow, start_inline, start_script
from rules.model.shell.surveying import call_the_rest
from rules.model.world.context import Context
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.shell.parser import parse_script, parse_snippet


class Survey(Struct, frozen=True):
    node: Node
    record: Record
    comments: Sequence[tuple[Place, str]]
    files: frozenset[str]
    unsure: str | None
    """Why the script was not followed in full."""

    @property
    def assignments(self) -> list[Assignment]:
        return self.record.assignments

    @property
    def calculations(self) -> list[Calculation]:
        return self.record.calculations

    @property
    def loops(self) -> list[Loop]:
        return self.record.loops


def survey(project: Project, source: str | Inline) -> Survey | None:
    """Of the script with this path, or of a CI step. None where it cannot be read."""
    return project.derived(_survey, source)


def _survey(project: Project, source: str | Inline) -> Survey | None:
    if isinstance(source, Inline):
        root = Node(kind=Kind.GROUP, name="shell", place=source.pieces[0].place)
        context = Context(project, source.cwd, dict(source.env), source.symbol, shallow=True)
        shell = _surveyor(root, context, source.options)
        comments = tuple(c for piece in source.pieces for c in parse_snippet(piece.text, piece.place).comments)
        follow(shell, lambda: start_inline(shell, source.pieces, ()))
    elif script := project.parsed(source, parse_script):
        root = Node(kind=Kind.SCRIPT, name=source, place=Place.at(source, 1))
        context = Context(project, stack=(source,), shallow=True)
        context.note(source)
        shell = _surveyor(root, context, shebang_options(project.text(source) or ""))
        comments = script.comments
        follow(shell, lambda: start_script(shell, source, script, None))
    else:
        return None
    unsure = shell.unsure.reason if shell.unsure else None
    call_the_rest(shell)
    return Survey(root, shell.record, comments, frozenset(shell.context.files), unsure)


def _surveyor(root: Node, context: Context, options: frozenset[str]) -> Shell:
    shell = Shell(root, outlining(context), options)
    shell.surveying = True
    return shell
