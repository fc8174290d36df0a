"""The entry points: what a script, or shell text inside another file, would run."""

from collections.abc import Sequence
from dataclasses import dataclass

from rules.finding import Place
from rules.launch.context import Context
from rules.launch.tree import Environment, Kind, Node, Word


@dataclass(frozen=True)
class Snippet:
    text: str
    place: Place
    origins: tuple[Place, ...] = ()


@dataclass(frozen=True)
class Outcome:
    node: Node
    env: Environment
    cwd: str | None
    github_env: Environment


def run_script(
    path: str,
    args: Sequence[Word] | None,
    place: Place,
    context: Context,
    options: frozenset[str] = frozenset(),
    *,
    by_shebang: bool = True,
) -> Node:
    context.note(path)
    return Node(kind=Kind.SCRIPT, name=path, place=Place.at(path, 1), opaque="shell is not read yet")


def run_inline(
    pieces: Sequence[Snippet], context: Context, options: frozenset[str] = frozenset(), args: Sequence[Word] | None = ()
) -> Outcome:
    node = Node(kind=Kind.GROUP, name="shell", place=pieces[0].place, opaque="shell is not read yet")
    return Outcome(node, context.env, context.cwd, {})
