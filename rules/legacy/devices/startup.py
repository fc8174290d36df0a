"""What starts the GPU runtime, directly or by way of calls and imports."""

import ast
from collections.abc import Iterator

from rules.core.place import Place
from rules.legacy.devices.residence import puts_on_gpu
from rules.legacy.libraries import Trait
from rules.legacy.python.flow import run_by, spelling, traits
from rules.legacy.python.module import Module, last_name, load
from rules.legacy.python.values import condition
from rules.model.python.finder import find_module

Trail = tuple[Place, ...]
"""From a line to the call that starts the runtime. The last place's note is that call's name."""
Step = ast.Call | ast.Import | ast.ImportFrom

_MAX_MODULES = 80
_MAX_DEPTH = 12
_MAX_STEPS = 20_000


def steps_of(module: Module, frame: ast.AST, *, as_script: bool = False) -> list[Step]:
    """The calls and imports that a function runs, or that importing a module does."""
    steps: list[Step] = run_by(module.source, frame, ast.Call, ast.Import, ast.ImportFrom)
    return [step for step in steps if not _is_left_out(module, step, as_script)]


def _is_left_out(module: Module, step: Step, as_script: bool) -> bool:
    if module.source.enclosing(step, ast.ExceptHandler):
        return True
    for test, outcome in module.scopes.guards(step):
        text = spelling(module.source, test)
        if outcome and (text.endswith("TYPE_CHECKING") or ('"__main__"' in text and not as_script)):
            return True
        if isinstance(test, ast.Constant) and condition(module, test) != outcome:
            return True
    return False


def _is_for_cuda_only(module: Module, step: Step) -> bool:
    guards = ((last_name(test).lower().lstrip("_"), outcome) for test, outcome in module.scopes.guards(step))
    return any(name in (("is_cuda",) if outcome else ("is_hip", "is_rocm")) for name, outcome in guards)


class Search:
    """Looks at each module and function once, within a budget."""

    def __init__(self, *, follows_imports: bool = True, on_rocm: bool = False) -> None:
        self._seen: set[ast.AST] = set()
        self._modules_left = _MAX_MODULES if follows_imports else 0
        self._steps_left = _MAX_STEPS
        self._follows_imports = follows_imports
        self._on_rocm = on_rocm

    def in_frame(self, module: Module, frame: ast.AST, depth: int = 0) -> Trail:
        if frame in self._seen or depth > _MAX_DEPTH:
            return ()
        self._seen.add(frame)
        return self.among(module, steps_of(module, frame), depth)

    def among(self, module: Module, steps: list[Step], depth: int = 0) -> Trail:
        for step in steps:
            self._steps_left -= 1
            if self._steps_left < 0:
                break
            if self._on_rocm and _is_for_cuda_only(module, step):
                continue
            if isinstance(step, ast.Call) and starts_runtime(module, step):
                return (module.source.place(step, spelling(module.source, step.func)),)
            for other, frame in self._entered(module, step):
                if trail := self.in_frame(other, frame, depth + 1):
                    return (module.source.place(step), *trail)
        return ()

    def _entered(self, module: Module, step: Step) -> Iterator[tuple[Module, ast.AST]]:
        if not isinstance(step, ast.Call):
            for name in _imported_names(step):
                path = find_module(module.project, name, module.path) if self._modules_left > 0 else None
                if path and (other := load(module.project, path, needed=False)):
                    self._modules_left -= other.source.tree not in self._seen
                    yield other, other.source.tree
        elif (self._follows_imports or not module.qualified(step)) and (found := module.resolve(step)):
            if isinstance(found.node, ast.ClassDef):
                found = found.module.member(found.node, "__init__")
            if found and found.function and not found.module.source.within(found.function, ast.Yield):
                yield found.module, found.function


def starts_runtime(module: Module, call: ast.Call) -> bool:
    if last_name(call) == "is_available" and "PYTORCH_NVML_BASED_CUDA_CHECK" in module.source.text:
        return False
    if traits(module, call) & Trait.STARTS:
        return True
    name = module.qualified(call)
    makes_tensor = name.count(".") == 1 and name.startswith("torch.") and name[6:].islower()
    return (makes_tensor or not name) and puts_on_gpu(module, call)


def _imported_names(statement: ast.Import | ast.ImportFrom) -> Iterator[str]:
    """The modules that the statement may run, packages first."""
    dots = "." * statement.level if isinstance(statement, ast.ImportFrom) else ""
    package = statement.module if isinstance(statement, ast.ImportFrom) else None
    if dots:
        yield dots
    for alias in statement.names:
        parts = ".".join(filter(None, (package, alias.name))).split(".")
        yield from (dots + ".".join(parts[:length]) for length in range(1, len(parts) + 1))
