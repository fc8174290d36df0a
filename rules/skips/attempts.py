"""What a stretch of Python tries to do, as far as its failure matters: probe, build, import, launch or call."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from rules.finding import Place
from rules.project import Project
from rules.python.imports import find_module, is_own
from rules.python.module import Module, last_name, load
from rules.python.scopes import How
from rules.python.values import evaluate
from rules.values import HOLE

PROBES = ("nvidia-smi", "rocminfo", "rocm-smi", "amd-smi", "rocm_agent_enumerator", "xpu-smi", "hl-smi", "npu-smi")
_COUNTING_CALLS = re.compile(
    r"(cuda|hip|cu|nvml)?(get)?_?device_?(get)?_?count(_v2)?|amdsmi_get_processor_handles", re.I
)
_COUNTING_NAME = re.compile(r"(count|num|number_of)_?(\w+_)?(gpu|device|card)s|(gpu|device|card)s?_count", re.I)
_CAPABILITY_NAME = re.compile(
    r"^_*(is|has|have|can|supports?|detect|check|probe|query|require|get|current|find)(_|$)|availab|support|capab|version",
    re.I,
)
_BUILD_TOOLS = frozenset(
    {"make", "cmake", "ninja", "nvcc", "hipcc", "gcc", "g++", "clang", "clang++", "cargo", "mpicxx"}
)
_LAUNCHERS = re.compile(r"python[\d.]*|torchrun|mpirun|mpiexec|srun|deepspeed|uvicorn|gunicorn|bash|sh")
_PROCESS_CALL = re.compile(r"subprocess\.\w+|os\.(system|popen)|asyncio\.create_subprocess_\w+")
_ALWAYS_INSTALLED = frozenset({"torch", "jax", "numpy", "pytest", "triton", "packaging", "typing_extensions", "einops"})
_MAX_HOPS = 2


class Act(Enum):
    PROBE = "probe"
    BUILD = "build"
    LAUNCH = "launch"
    CALL = "call"
    IMPORT = "import"


@dataclass(frozen=True)
class Attempt:
    act: Act
    name: str
    place: Place


def attempts(module: Module, nodes: list[ast.stmt] | list[ast.expr]) -> list[Attempt]:
    """Most telling first."""
    found = [each for node in nodes for each in _attempts(module, node, 0)]
    return sorted(found, key=lambda attempt: list(Act).index(attempt.act))


def _attempts(module: Module, node: ast.AST, hops: int) -> Iterator[Attempt]:
    for each in module.source.within(node, ast.Import, ast.ImportFrom, ast.Call):
        if isinstance(each, ast.Call):
            yield from _call_attempts(module, each, hops)
        elif hops == 0 and isinstance(each, ast.Import | ast.ImportFrom):
            for name in _imported_names(each):
                yield from own_import(module, name, each)


def _call_attempts(module: Module, call: ast.Call, hops: int) -> Iterator[Attempt]:
    name, qualified, place = last_name(call), module.qualified(call), module.source.place(call)
    if name == "import_module" and call.args and isinstance(call.args[0], ast.Constant):
        yield from own_import(module, str(call.args[0].value), call)
    elif command := command_attempt(module, call):
        yield command
    elif name in module.project.options.probes or _COUNTING_CALLS.fullmatch(name) or _COUNTING_NAME.search(name):
        if not qualified.startswith(("torch.", "jax.")):  # theirs answer 0, or raise, on an honest machine with no GPU
            yield Attempt(Act.PROBE, name, place)
    elif qualified.startswith("torch.utils.cpp_extension.load"):
        yield Attempt(Act.BUILD, name, place)
    elif (callee := module.resolve(call)) and callee.function and module.project.is_harness(callee.module.path):
        if hops < _MAX_HOPS:
            yield from (Attempt(each.act, each.name, place) for each in _attempts(callee.module, callee.node, hops + 1))
    elif not _CAPABILITY_NAME.search(name) and _is_product(module, call.func, 0):
        yield Attempt(Act.BUILD if re.search("build|compile|jit", name, re.I) else Act.CALL, name, place)


def _is_product(module: Module, node: ast.expr, hops: int) -> bool:
    """Whether the expression is a function of the code under test, or an object that it made."""
    if qualified := module.qualified(node):
        found = module.resolve(node)
        in_harness = found is not None and module.project.is_harness(found.module.path)
        return not in_harness and is_own(module.project, qualified, module.path)
    while isinstance(node, ast.Attribute | ast.Call):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    if not isinstance(node, ast.Name) or hops > _MAX_HOPS:
        return False
    for binding in module.scopes.reaching(node):
        if binding.how in (How.ASSIGNED, How.ENTERED) and isinstance(binding.value, ast.Call):
            return _is_product(module, binding.value.func, hops + 1)
        user = module.source.function_of(node)
        if binding.how is How.PARAMETER and user and (fixture := module.fixture(node.id, user)):
            given = fixture.module.source.within(fixture.node, ast.Return, ast.Yield)
            values = filter(None, (getattr(each, "value", None) for each in given))
            return any(_is_product(fixture.module, value, hops + 1) for value in values)
    return False


def command_line(module: Module, call: ast.Call) -> str:
    """The words that a call is given as a command, with holes where they are unknown."""
    words: list[object] = []
    for given in call.args:
        value = evaluate(module, given)
        words += [HOLE] if value is None else value.data if isinstance(value.data, list | tuple) else [value.data]
    return " ".join(word if isinstance(word, str) else HOLE for word in words)


def command_attempt(module: Module, call: ast.Call, *, starts_process: bool = False) -> Attempt | None:
    starts_process = starts_process or bool(_PROCESS_CALL.fullmatch(module.qualified(call)))
    if not call.args or not (starts_process or re.search(r"^_*(sh|shell|run|exec)|cmd|command", last_name(call))):
        return None
    line, place = command_line(module, call), module.source.place(call)
    first = next(iter(line.split()), HOLE)
    program = first.rpartition("/")[2]
    if program in (*PROBES, *module.project.options.probes):
        return Attempt(Act.PROBE, program, place)
    if not starts_process or re.search(r" (--version|-V|--help|-c|-m pip)\b", line):
        return None
    if program in _BUILD_TOOLS:
        return Attempt(Act.BUILD, program, place)
    is_local = "/" in first and not first.startswith(("/usr/", "/opt/", "/bin/"))
    if is_local or _LAUNCHERS.fullmatch(program) or is_own(module.project, program.replace(".", "_"), module.path):
        return Attempt(Act.LAUNCH, program, place)
    return None


def _imported_names(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return ["." * node.level + (node.module or "")]


def own_import(module: Module, name: str, at: ast.AST) -> Iterator[Attempt]:
    """The import of the project's own code, unless that only stands in for an optional package which it needs."""
    project = module.project
    if not is_own(project, name, module.path):
        return
    stem = name if name.endswith(".") else f"{name}."
    members = [stem + alias.name for alias in at.names] if isinstance(at, ast.ImportFrom) else []
    paths = [
        path for each in (name, *members, *_packages_of(name)) if (path := find_module(project, each, module.path))
    ]
    already = {
        imported.partition(".")[0]
        for earlier in module.source.nodes(ast.Import, ast.ImportFrom)
        if isinstance(earlier, ast.Import | ast.ImportFrom) and earlier.lineno < getattr(at, "lineno", 0)
        for imported in _imported_names(earlier)
    }
    inner = [path for path in paths if path != find_module(project, name.partition(".")[0] or ".", module.path)]
    if not any(project.derived(_outside_needs, path, 0) - already for path in inner):
        yield Attempt(Act.IMPORT, name, module.source.place(at))


def _packages_of(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(2, len(parts)) if parts[0]]


def _outside_needs(project: Project, path: str, hops: int) -> frozenset[str]:
    """The third-party packages that importing a file imports, as far as the files of its own folder tell."""
    module = load(project, path, needed=False)
    folder = path.rpartition("/")[0]
    needs: set[str] = set()
    for statement in module.source.nodes(ast.Import, ast.ImportFrom) if module else ():
        assert module
        assert isinstance(statement, ast.Import | ast.ImportFrom)
        if module.source.function_of(statement):
            continue
        for name in _imported_names(statement):
            top = name.partition(".")[0]
            if not is_own(project, name, path):
                needs |= {top} - _ALWAYS_INSTALLED - sys.stdlib_module_names
            elif hops < _MAX_HOPS and (inner := find_module(project, name, path) or "").startswith(folder):
                needs |= project.derived(_outside_needs, inner, hops + 1)
    return frozenset(needs)
