"""A device for the question of when the runtime starts, which an import may decide."""

from rules.core.marks import Gap
from rules.model.devices.acts import Does
from rules.model.devices.device import Device
from rules.model.python import effects, finder
from rules.model.python.finder import is_in_large_package
from rules.model.python.imports import execute, new_module
from rules.model.python.process import ends_within
from rules.model.python.values import NONE, Unknown, Val
from rules.model.python.walker import Walker
from rules.model.runners.pytest.configuration import folders_above
from rules.syntax.python.source import Source

_MAX_MODULES = 80
_STEPS_OF_MODULE = 20_000


class Startup(Device):
    """A large package is imported only on demand. So each of its modules is run once more, for what it does."""

    def __init__(self, it: Walker) -> None:
        super().__init__(it)
        self._looked_at: set[str] = set()

    def imports(self, name: str, path: str | None, taken: tuple[str, ...]) -> None:
        it = self.it
        if any(act.does is Does.STARTS for act in self.journal.so_far()):
            return
        if path is None:
            if not (finder.is_standard(name) or finder.is_library(name) or not effects.may_act(name.partition(".")[0])):
                gap = Gap(it.place, "a module from outside the repository may start the GPU runtime")
                self.journal.add(Does.UNSEEN, name, gaps=(gap,))
        elif is_in_large_package(it.project, path) and not it.project.is_harness(path):
            folder = path.rpartition("/")[0]
            above = [f"{each}/__init__.py" for each in folders_above(path)][::-1]
            below = [f"{folder}/{one}{end}" for one in taken for end in (".py", "/__init__.py")]
            for other in (*above, path, *(below if path.endswith("/__init__.py") else ())):
                if other in it.project and other not in self._looked_at and len(self._looked_at) < _MAX_MODULES:
                    self._looked_at.add(other)
                    self._run(other)

    def _run(self, path: str) -> None:
        it = self.it
        if source := it.project.parsed(path, Source, needed=False):
            name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            module, distant_files = new_module(it, path, name), it.distant_files
            it.distant_files = None
            if ends := ends_within(it, _STEPS_OF_MODULE, lambda: execute(it, module, source.tree)):
                it.meet(ends)
            it.distant_files = distant_files


class RocmStartup(Startup):
    def attribute(self, value: Val, name: str) -> Val | None:
        if value.data.name == "torch.version" and name in ("cuda", "hip"):
            return NONE if name == "cuda" else Val(Unknown(kind=object))
        return super().attribute(value, name)
