"""Hands a step's commands to the shell reader. A block that several lanes share is interpreted once."""

import re
from collections.abc import Sequence

from msgspec import Struct, field

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.ci.data import Datum, as_text
from rules.model.shell.files import shell_flags
from rules.model.shell.run import Outcome, Snippet, run_inline
from rules.model.world.context import FUEL, Context, Play
from rules.model.world.tree import Environment, Kind, Node, Word, shareable
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml

Shell = frozenset[str]
"""The options that a POSIX shell starts with."""

BARE: Shell = frozenset()
ERREXIT: Shell = frozenset(["errexit"])
STRICT: Shell = frozenset(["errexit", "pipefail"])

_PROJECT_FUEL = 20 * FUEL
_STEPS_FOR_EVERY_ROW = 80_000
"""After this many in all, a costly block is followed for one row of its matrix only."""
_STEPS_OF_COSTLY_BLOCK = 300
_MAY_RUN_TESTS = regex(rf"test|tox|nox|make|\.(py|sh|ps1|bat|cmd)\b|{HOLE}", re.IGNORECASE)


def snippet(datum: Datum, written: Yaml) -> Snippet:
    """The script `written`, with its expressions replaced. One that is all expression stands where its value does."""
    origins = tuple(origin for origin in (datum.origins if datum else ()) if origin != written.place)
    if origins and re.fullmatch(r"\$\{\{[^}]*\}\}", (written.text or "").strip()):
        return Snippet(as_text(datum), origins[0], origins[1:])
    return Snippet(as_text(datum), written.place, origins)


def shell_from(template: str) -> Shell | None:
    """The options of a command line such as `bash -el {0}`. None where that is no POSIX shell."""
    program, *flags = template.split() or [""]
    return shell_flags(flags)[0] if program.rpartition("/")[2] in ("bash", "sh", "zsh", "dash") else None


class Blocks(Struct):
    """Runs the blocks of one lane, and carries over what outlasts a block."""

    project: Project
    job: str
    exported: dict[str, Word] = field(default_factory=dict)
    """What they wrote to `$GITHUB_ENV`."""
    _containers: dict[str, "_Container"] = field(default_factory=dict)

    def run(self, pieces: Sequence[Snippet], env: Environment, cwd: str | None, shell: Shell | None) -> Node:
        """Runs the pieces in one shell. None stands for another language, such as PowerShell."""
        if shell is None:
            return _in_other_language(pieces[0], self.job)
        variables = tuple((name, shareable(word)) for name, word in env.items())
        block = _Block(tuple(pieces), variables, cwd, shell, self.job, tuple(self._containers.items()))
        outcome, containers = self.project.derived(_interpret, block)
        self.exported |= outcome.github_env
        self._containers |= containers
        return outcome.node


def _in_other_language(piece: Snippet, job: str) -> Node:
    opaque = "it is not written for a POSIX shell" if _MAY_RUN_TESTS.search(piece.text) else None
    return Node(kind=Kind.COMMAND, name="script", place=piece.place, symbol=job, opaque=opaque)


class _Container(Struct, frozen=True, eq=False):
    context: Context


class _Block(Struct, frozen=True):
    pieces: tuple[Snippet, ...]
    env: tuple[tuple[str, Word], ...]
    cwd: str | None
    shell: Shell
    job: str
    containers: tuple[tuple[str, _Container], ...]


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
        return Outcome(node, {}, None, {}), {}
    before = {name: container.context for name, container in block.containers}
    play = Play(containers=dict(before))
    outcome = run_inline(block.pieces, Context(project, block.cwd, dict(block.env), block.job, play=play), block.shell)
    tank.fuel -= FUEL - play.fuel
    if FUEL - play.fuel > _STEPS_OF_COSTLY_BLOCK:
        tank.costly.add(place)
    started = {name: _Container(inside) for name, inside in play.containers.items() if inside is not before.get(name)}
    return outcome, started
