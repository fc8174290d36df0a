"""A lane's launch tree. A block that several lanes share is interpreted once."""

from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.place import Place
from rules.legacy.launch.machine import outlining, shareable
from rules.model.ci.blocks import ENV_FILE, OUTPUT_FILE, Blocks, Shell
from rules.model.ci.lane import Lane
from rules.model.shell.run import Snippet, run_inline
from rules.model.world.context import FUEL, Context, Play
from rules.model.world.outcome import Outcome
from rules.model.world.texts import Status, Text
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project

_PROJECT_FUEL = 20 * FUEL
_STEPS_FOR_EVERY_ROW = 80_000
"""After this many in all, a costly block is followed for one row of its matrix only."""
_STEPS_OF_COSTLY_BLOCK = 300


def root_of(lane: Lane) -> Node:
    return lane.project.derived(_root, lane)


def _root(project: Project, lane: Lane) -> Node:
    return lane.run(_SharedBlocks(outlining(Context(project))))


def files_of(lane: Lane) -> frozenset[str]:
    """The files that its launch tree was read from."""
    return lane.project.derived(_files, lane)


def _files(project: Project, lane: Lane) -> frozenset[str]:
    found = {lane.path, *lane.declared_in}
    for node, _ in root_of(lane).walk():
        values = (node.times, node.limit and node.limit.seconds)
        origins = (origin for value in values if value for origin in value.origins)
        found.update(place.path for place in (node.place, *node.reasons, *origins))
    return frozenset(found)


class _Container(Struct, frozen=True, eq=False):
    context: Context


class _Block(Struct, frozen=True):
    pieces: tuple[Snippet, ...]
    env: tuple[tuple[str, Text], ...]
    cwd: str | None
    shell: Shell
    job: str
    containers: tuple[tuple[str, _Container], ...]


class _SharedBlocks(Blocks):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._containers: dict[str, _Container] = {}

    def interpret(self, pieces: Sequence[Snippet], context: Context, shell: Shell) -> Outcome:
        variables = tuple((name, shareable(word)) for name, word in context.env.items())
        plain = tuple(Snippet(piece.text, piece.place, piece.origins) for piece in pieces)
        block = _Block(plain, variables, context.cwd, shell, self.job, tuple(self._containers.items()))
        outcome, containers = self.project.derived(_interpret, block)
        self._containers |= containers
        return outcome


class _Tank(Struct):
    fuel: int
    costly: set[Place] = field(default_factory=set)
    """The blocks that have taken many steps."""


def _tank(project: Project) -> _Tank:
    return _Tank(_PROJECT_FUEL)


def _interpret(project: Project, block: _Block) -> tuple[Outcome, dict[str, _Container]]:
    tank, place = project.derived(_tank), block.pieces[0].place
    is_spared = place in tank.costly and tank.fuel < _PROJECT_FUEL - _STEPS_FOR_EVERY_ROW
    if is_spared or tank.fuel <= 0:
        if not is_spared:
            project.give_up_on(place.path, "the repository's CI runs too much to follow")
        node = Node(kind=Kind.GROUP, name="shell", place=place, opaque="too much to follow")
        return Outcome(node=node, status=Status()), {}
    before = {name: container.context for name, container in block.containers}
    play = Play(containers=dict(before))
    files = dict.fromkeys((ENV_FILE, OUTPUT_FILE), ())
    context = Context(project, block.cwd, dict(block.env), block.job, written=files, play=play)
    outcome = run_inline(block.pieces, outlining(context), block.shell)
    tank.fuel -= FUEL - play.fuel
    if FUEL - play.fuel > _STEPS_OF_COSTLY_BLOCK:
        tank.costly.add(place)
    started = {name: _Container(inside) for name, inside in play.containers.items() if inside is not before.get(name)}
    return replace(outcome, status=Status(), written={ENV_FILE: outcome.written.get(ENV_FILE, ())}), started
