"""One revision of a repository while it is being written.

A writer is called twice with the same seed, for the base and for the head. So what it draws must not depend on
which of the two it is writing.
"""

import sys
from collections.abc import Iterable, Sequence
from random import Random
from string import Template
from textwrap import dedent, indent
from typing import TypeVar

from tests.oracle.program import Files

T = TypeVar("T")

VARIANTS = ("renamed", "helper", "module")
_FIRST = ("active", "common", "current", "inner", "local", "main", "plain", "primary", "shared", "site", "stage")
_SECOND = ("entry", "field", "handle", "item", "piece", "record", "slot", "source", "state", "thing", "unit")


class _Template(Template):
    delimiter = "§"


def fill(text: str, **values: object) -> str:
    """Replaces each `§name`. A value that stands alone on its line is indented with it, or removes it if empty."""
    lines = []
    for line in dedent(text).strip("\n").split("\n"):
        name = line.strip().removeprefix("§")
        if line.strip().startswith("§") and name in values:
            if values[name]:
                lines.append(indent(str(values[name]), line[: line.index("§")]))
        else:
            lines.append(_Template(line).substitute(values))
    return "\n".join(lines)


class Module:
    """A Python file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = path.removesuffix(".py").replace("/", ".")
        self.imports: set[str] = set()
        self.blocks: list[str] = []

    def add(self, block: str, imports: Iterable[str] = ()) -> None:
        self.imports.update(line for line in imports if not line.startswith(f"from {self.name} import "))
        self.blocks.append(block)

    def text(self) -> str:
        groups: list[list[str]] = [[], [], []]
        for line in sorted(self.imports, key=lambda line: (line.startswith("from"), line)):
            top = line.split()[1].split(".")[0]
            groups[0 if top in sys.stdlib_module_names else 1 if top in ("pytest", "torch", "yaml") else 2].append(line)
        imports = "\n\n".join("\n".join(group) for group in groups if group)
        return "\n\n\n".join(filter(None, [imports, *self.blocks])) + "\n"


class Draft:
    def __init__(self, seed: str, variant: str, aliases: dict[str, str], *, is_head: bool) -> None:
        self.random = Random(seed)
        self.variant = variant
        self.is_head = is_head
        self.files: Files = {}
        self.scenery: set[str] = set()
        """Files that have no part in the defect."""
        self.carriers: list[str] = []
        self.shape: list[str] = []
        self.ignore_low = False
        self.job_env: dict[str, str] = {}
        self._seed = seed
        self._aliases = aliases
        self._modules: dict[str, Module] = {}

    def pick(self, options: Sequence[T]) -> T:
        return self.random.choice(options)

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def form(self, *labels: str) -> str:
        """Picks one label, and records it in the program's shape."""
        self.shape.append(self.pick(labels))
        return self.shape[-1]

    def revised(self, before: T, after: T) -> T:
        return after if self.is_head else before

    def name(self, natural: str) -> str:
        """An identifier. In the renamed variant it says nothing of its purpose."""
        if self.variant != "renamed":
            return natural
        random = Random(f"{self._seed} {natural}")
        while natural not in self._aliases:
            alias = f"{random.choice(_FIRST)}_{random.choice(_SECOND)}"
            if alias not in self._aliases.values():
                self._aliases[natural] = alias
        alias = self._aliases[natural]
        return alias.upper() if natural.isupper() else camel(alias) if natural[0].isupper() else alias

    def module(self, path: str) -> Module:
        return self._modules.setdefault(path, Module(path))

    def add(self, path: str, text: str, *, scenery: bool = False) -> None:
        self.files[path] = text.rstrip("\n") + "\n" if text else ""
        if scenery:
            self.scenery.add(path)

    def finish(self) -> Files:
        for path, module in self._modules.items():
            if module.blocks:
                self.add(path, module.text())
                folders = path.split("/")[:-1]
                for depth in range(1, len(folders) + 1):
                    self.add("/".join([*folders[:depth], "__init__.py"]), "", scenery=True)
        return dict(sorted(self.files.items()))


def camel(name: str) -> str:
    return name.title().replace("_", "")
