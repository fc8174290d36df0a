"""What a command inherits from whatever starts it."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from rules.launch.tree import Environment
from rules.project import Project, repository_path
from rules.values import HOLE, ROOT

MAX_DEPTH = 12
FUEL = 60_000


class Trace(Struct):
    """Shared by everything below one root."""

    files: set[str] = field(default_factory=set)
    fuel: int = FUEL
    containers: dict[str, "Context"] = field(default_factory=dict)
    """How each named container was started, for a later `docker exec`."""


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
    trace: Trace = field(default_factory=Trace)

    @property
    def files(self) -> set[str]:
        """Every file that was read or looked for. A folder whose listing mattered ends with a slash."""
        return self.trace.files

    def note(self, path: str) -> None:
        self.trace.files.add(path)

    def within(self, *, env: Environment | None = None, **changes: Any) -> "Context":
        """A copy with these fields changed, and with `env` added to the environment."""
        return replace(self, env={**self.env, **env} if env else self.env, **changes)

    def entering(self, key: str) -> "Context | None":
        """The context inside a script or a target. None where that would recurse or go too deep."""
        if self.stack.count(key) > 1 or len(self.stack) >= MAX_DEPTH or not self.spend(10):
            return None
        return replace(self, stack=(*self.stack, key))

    def spend(self, steps: int = 1) -> bool:
        self.trace.fuel -= steps
        return self.trace.fuel > 0

    def unmounted(self, word: str) -> str:
        for inside, folder in self.mounts:
            if word == inside or word.startswith(f"{inside}/"):
                return f"{ROOT}/{folder}{word.removeprefix(inside)}"
        return word

    def path(self, word: str) -> str | None:
        """The word as a path from the repository's root, existing or not."""
        return repository_path(self.unmounted(word), self.cwd)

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
