"""What a command inherits from whatever starts it."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.marks import Happening
from rules.core.place import Place
from rules.core.values import HOLE, ROOT
from rules.model.world.faults import Fault
from rules.model.world.outcome import Outcome
from rules.model.world.texts import Lines, Text
from rules.model.world.tree import Environment
from rules.repo.project import Project, repository_path

MAX_DEPTH = 12
FUEL = 60_000


Spawn = Callable[[Sequence[Text], Place, "Context"], Outcome]
"""Starts a command. The context holds its environment, folder and input."""
Seen = TypeVar("Seen")


class Play(Struct):
    """One run of a lane, script or test. Everything below that root shares it."""

    spawn: Spawn | None = None
    healthy: bool = False
    """Unknown programs exit 0 and unknown checks hold. Otherwise each may go either way, as a worst case needs."""
    fault: Fault | None = None
    wanted: frozenset[str] | None = None
    """The test files that a runner enters. Of the others it assumes what it does of an unknown program."""
    files: set[str] = field(default_factory=set)
    fuel: int = FUEL
    containers: dict[str, "Context"] = field(default_factory=dict)
    """How each named container was started, for a later `docker exec`."""
    seen: list[object] = field(default_factory=list)
    """What the interpreters and runners met, in order and on any path: launches, calls, loops, tests' results."""

    def happens(self, what: str, place: Place) -> Happening:
        """A row for the trace. Whatever follows from it carries it as a mark."""
        row = Happening(len(self.seen), what, place)
        self.seen.append(row)
        return row

    def all_seen(self, kind: type[Seen]) -> list[Seen]:
        return [item for item in self.seen if isinstance(item, kind)]


class Context(Struct, frozen=True):
    project: Project
    cwd: str | None = ""
    """A folder of the repository; None where it is unknown or lies outside."""
    env: Environment = field(default_factory=dict)
    symbol: str = ""
    stack: tuple[str, ...] = ()
    """The scripts and targets that are running, outermost first."""
    mounts: tuple[tuple[str, str], ...] = ()
    """Folders of a container, each with the repository's folder that it shows."""
    shallow: bool = False
    """Follow wrappers and shell scripts only: not Python, pytest or build tools."""
    stdin: str | None = None
    """What the command is fed, where that is known."""
    written: Mapping[str, Lines] = field(default_factory=dict)
    """The files that earlier commands wrote, by `file_key`."""
    play: Play = field(default_factory=Play)

    @property
    def files(self) -> set[str]:
        """Every file that was read or looked for. A folder whose listing mattered ends with a slash."""
        return self.play.files

    def note(self, path: str) -> None:
        self.play.files.add(path)

    def within(self, *, env: Environment | None = None, **changes: Any) -> "Context":
        """A copy with these fields changed, and with `env` added to the environment."""
        return replace(self, env={**self.env, **env} if env else self.env, **changes)

    def entering(self, key: str) -> "Context | None":
        """The context inside a script or a target. None where that would recurse or go too deep."""
        if self.stack.count(key) > 1 or len(self.stack) >= MAX_DEPTH or not self.spend(10):
            return None
        return replace(self, stack=(*self.stack, key))

    def spend(self, steps: int = 1) -> bool:
        self.play.fuel -= steps
        return self.play.fuel > 0

    def unmounted(self, word: str) -> str:
        for inside, folder in self.mounts:
            if word == inside or word.startswith(f"{inside}/"):
                return f"{ROOT}/{folder}{word.removeprefix(inside)}"
        return word

    def path(self, word: str) -> str | None:
        """The word as a path from the repository's root, existing or not."""
        return repository_path(self.unmounted(word), self.cwd)

    def file_key(self, word: str) -> str:
        """One spelling for a file, wherever it is named from."""
        path = self.path(word)
        return posixpath.normpath(word) if path is None else f"{ROOT}/{path}"

    def locate(self, word: str) -> str | None:
        """The repository's file that the word names."""
        found = self.project.locate(self.unmounted(word), self.cwd)
        if wanted := found or self.path(word):
            self.note(wanted)
        return found

    def folder(self, word: str) -> str | None:
        """The working folder after `cd word`."""
        exact = self.path(word)
        if exact is not None or not word.startswith(("/", HOLE)):
            return exact
        parts = word.rpartition(HOLE)[2].strip("/").split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((ending for ending in endings if ending and ending in self.project.snapshot.folders), None)
