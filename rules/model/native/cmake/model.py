"""What configuring a CMake project would define."""

import posixpath

from msgspec import Struct, field

from rules.core.place import Place
from rules.core.values import Value


class Target(Struct):
    name: str
    is_executable: bool
    sources: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    output_name: str | None = None


class CTest(Struct):
    name: str
    command: list[str]
    place: Place
    folder: str
    symbol: str
    """The function or macro that adds it."""
    calls: tuple[Place, ...]
    """The calls that led there, innermost first."""
    written_name: str
    """The name as its author spelled it, variables and quotes included."""
    properties: dict[str, Value[str]] = field(default_factory=dict)
    uncertain: bool = False
    """Properties that could not be followed may be set on it."""


class Build(Struct):
    targets: dict[str, Target] = field(default_factory=dict)
    tests: list[CTest] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    """The CMake files that were read."""
    complete: bool = True
    """Whether `tests` holds every test."""
    cut_short: bool = False
    """It was too large to follow to its end."""

    def sources_of(self, binary: str) -> list[str]:
        """The sources of the executable with this target name or file name, and of the libraries that it links."""
        name = posixpath.basename(binary)
        pending = [t for t in self.targets.values() if t.is_executable and name in (t.name, t.output_name)][:1]
        seen = {target.name for target in pending}
        sources = []
        for target in pending:
            sources += target.sources
            linked = [self.targets[name] for name in target.libraries if name in self.targets and name not in seen]
            seen.update(target.libraries)
            pending += linked
        return list(dict.fromkeys(sources))
