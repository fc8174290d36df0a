"""What a stretch of Python tries to do, as far as its failure matters: probe, build, import, launch or call."""

import ast
import re
from collections.abc import Iterator, Sequence
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.legacy.python.flow import ingredients, sources
from rules.legacy.python.module import Module, dotted, last_name
from rules.legacy.python.scopes import How
from rules.legacy.python.skipping import in_harness
from rules.legacy.python.values import evaluate
from rules.legacy.skips.own_imports import imported_names, packages_imported, unexcused_needs
from rules.model.python.finder import files_along, is_own

PROBES = ("nvidia-smi", "rocminfo", "rocm-smi", "amd-smi", "rocm_agent_enumerator", "xpu-smi", "hl-smi", "npu-smi")
# A healthy card that lacks the feature answers these with an error too.
FEATURE_QUERIES = frozenset({"nvlink", "topo", "mig", "c2c", "vgpu", "conf-compute", "xgmi"})
_COUNTING_CALLS = regex(r"(cuda|hip|cu|nvml)?(get)?_?device_?(get)?_?count(_v2)?|amdsmi_get_processor_handles", re.I)
_COUNTING_NAME = regex(r"(count|num|number_of)_?(\w+_)?(gpu|device|card)s|(gpu|device|card)s?_count", re.I)
_CAPABILITY_NAME = regex(
    r"^_*(is|has|have|can|supports?|detect|check|probe|query|require|current|find)(_|$)|availab|support|capab|version"
    r"|^_*determine_|_is_|^check(?-i:[A-Z])|^_*get(_|$)(?!\w*(module|handle|kernel|extension)$)"
    r"|^_*(set|use|select)_(\w+_)?(backend|device|platform)$",  # its one error says that this one is not there
    re.I,
)
_BUILD_TOOLS = frozenset(
    {"make", "cmake", "ninja", "nvcc", "hipcc", "gcc", "g++", "clang", "clang++", "cargo", "mpicxx"}
)
_LAUNCHERS = regex(r"python[\d.]*|torchrun|mpirun|mpiexec|srun|deepspeed|uvicorn|gunicorn|bash|sh")
_PROCESS_CALL = regex(r"subprocess\.\w+|os\.(system|popen)|asyncio\.create_subprocess_\w+")
_FRAMEWORK_COUNTS = regex(r"torch\.\w+\.device_count|jax\.(local_)?(devices|device_count)")
_STARTS_RANKS = regex(r"torch\.(distributed\.init_process_group|multiprocessing\.(spawn|start_processes))")
_COMPILES = regex(r"torch\.utils\.cpp_extension\.load\w*|triton\.compile|cupy\.Raw(Module|Kernel)")
_TRANSFORMS = ("jax.jit", "jax.grad", "jax.vmap", "jax.pmap", "torch.compile", "functools.partial")
_LOADS_LIBRARY = ("ctypes.CDLL", "ctypes.cdll.LoadLibrary", "torch.ops.load_library")
_MAX_HOPS = 2


class Act(Enum):
    PROBE = "probe"
    BUILD = "build"
    LAUNCH = "launch"
    CALL = "call"
    WRAPPED = "wrapped"
    IMPORT = "import"


class Attempt(Struct, frozen=True):
    act: Act
    name: str
    place: Place
    spelled: str = ""
    """The name with its owner, as the test writes it."""
    raises_honestly: bool = False
    """One of its errors just means that the machine lacks a GPU or a package, so only a catch-all hides a failure."""


def attempts(module: Module, nodes: Sequence[ast.AST]) -> list[Attempt]:
    """Most telling first."""
    found = [each for node in nodes for each in _attempts(module, node, 0)]
    return sorted(found, key=lambda attempt: list(Act).index(attempt.act))


def _attempts(module: Module, node: ast.AST, hops: int) -> Iterator[Attempt]:
    for each in module.source.within(node, ast.Import, ast.ImportFrom, ast.Call, ast.Yield):
        if hops == 0 and (wrapper := _wrapper_around(module, each)):
            yield Attempt(Act.WRAPPED, wrapper, module.source.place(each))
        elif isinstance(each, ast.Call):
            yield from _call_attempts(module, each, hops)
        elif hops == 0 and isinstance(each, ast.Import | ast.ImportFrom):
            for name in imported_names(each):
                yield from own_import(module, name, each)


def _wrapper_around(module: Module, node: ast.AST) -> str | None:
    """The decorator, context manager or helper that here runs whatever code it was given."""
    function = module.source.function_of(node)
    if function is None:
        return None
    if isinstance(node, ast.Yield):
        return function.name if "contextmanager" in map(last_name, function.decorator_list) else None
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and module.source.within(node, ast.Starred):
        given = (each.node for each in module.scopes.reaching(node.func) if each.how is How.PARAMETER)
        owner = next(map(module.source.function_of, given), None)
        return owner.name if owner and not owner.name.startswith("test") else None
    return None


def _call_attempts(module: Module, call: ast.Call, hops: int) -> Iterator[Attempt]:
    callable_ = call.func.value if isinstance(call.func, ast.Subscript) else call.func  # `kernel[grid](...)`
    name, qualified, place = last_name(callable_), module.qualified(call), module.source.place(call)
    if name == "import_module" and call.args and isinstance(call.args[0], ast.Constant):
        yield from own_import(module, str(call.args[0].value), call)
    elif command := command_attempt(module, call):
        yield command
    elif _FRAMEWORK_COUNTS.fullmatch(qualified):
        attempt = module.source.enclosing(call, ast.Try)
        if hops == 0 and not (attempt and module.source.within(attempt, ast.Import, ast.ImportFrom)):
            yield Attempt(Act.PROBE, name, place, raises_honestly=True)
    elif name in module.project.options.probes or _COUNTING_CALLS.fullmatch(name) or _COUNTING_NAME.search(name):
        yield Attempt(Act.PROBE, name, place)
    elif _COMPILES.fullmatch(qualified):
        yield Attempt(Act.BUILD, name, place)
    elif _STARTS_RANKS.fullmatch(qualified):
        yield Attempt(Act.LAUNCH, name, place, raises_honestly=True)
    elif qualified in _LOADS_LIBRARY:
        if re.search(r"\bbuild/", library := command_line(module, call)):
            yield Attempt(Act.IMPORT, library.rpartition("/")[2], place)
    elif (callee := in_harness(module, call)) and callee.function and module.project.is_harness(callee.module.path):
        if hops < _MAX_HOPS:
            inner = list(_attempts(callee.module, callee.node, hops + 1))
            calls = {each.name for each in inner if each.act is Act.CALL}
            for each in inner:  # which of several calls the helper reaches depends on its arguments
                yield replace(
                    each, place=place, spelled=name if each.name in calls and len(calls) > 1 else each.spelled
                )
    elif name and not _CAPABILITY_NAME.search(name) and is_product(module, callable_):
        act = Act.BUILD if re.search("build|compile|jit", name, re.I) else Act.CALL
        yield Attempt(act, name, place, spelled=".".join(dotted(callable_).split(".")[-2:]))


def is_product(module: Module, node: ast.expr, hops: int = 0) -> bool:
    """Whether the expression is a function of the code under test, or an object that it made."""
    if qualified := module.qualified(node):
        if qualified in _TRANSFORMS and isinstance(node, ast.Call) and node.args:
            return is_product(module, node.args[0], hops)
        # A folder of tests is often named for the library that they use.
        files = files_along(module.project, qualified.removeprefix("torch.ops."), module.path)
        if not qualified.startswith(".") and all(map(module.project.is_harness, files)):
            return False
        found = in_harness(module, node)
        return found is None or not module.project.is_harness(found.module.path)
    while isinstance(node, ast.Attribute | ast.Call) and not dotted(node).startswith(("self.", "cls.")):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    while isinstance(node, ast.Attribute) and isinstance(node.value, ast.Attribute):
        node = node.value
    return hops <= _MAX_HOPS and any(is_product(owner, value, hops + 1) for owner, value in _values_of(module, node))


def _values_of(module: Module, node: ast.expr) -> Iterator[tuple[Module, ast.expr]]:
    """What a name may stand for: by an assignment, a fixture or a test's parameters."""
    if not isinstance(node, ast.Name):
        yield from ((module, value) for value in sources(module, node) if isinstance(value, ast.Call))
        return
    user = module.source.function_of(node)
    for binding in module.scopes.reaching(node):
        if binding.how in (How.ASSIGNED, How.ENTERED) and isinstance(binding.value, ast.Call):
            yield module, binding.value
        elif binding.how is How.PARAMETER and user and (fixture := module.fixture(node.id, user)):
            given = (
                getattr(each, "value", None)
                for each in fixture.module.source.within(fixture.node, ast.Return, ast.Yield)
            )
            yield from ((fixture.module, value) for value in given if value)
        elif binding.how is How.PARAMETER and user and isinstance(call := module.source.parent(node), ast.Call):
            for mark in user.decorator_list if call.func is node else ():
                match mark:
                    case ast.Call(_, [ast.Constant(node.id), ast.List(values) | ast.Tuple(values)]):
                        yield from ((module, value) for value in values)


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
    first = next(iter(re.sub(r"^\S*sh -\w*c ", "", line).split()), HOLE)
    program, probes = first.rpartition("/")[2], (*PROBES, *module.project.options.probes)
    if starts_process and HOLE in program:
        program = next((name for name in _names_near(module, call) if name in (*probes, *_BUILD_TOOLS)), program)
    if program in probes:
        return Attempt(Act.PROBE, program, place) if FEATURE_QUERIES.isdisjoint(line.split()) else None
    if starts_process and (
        count := re.search(r" -c .{0,200}print.{0,80}(device_count|getDeviceCount)", line, re.DOTALL)
    ):
        return Attempt(Act.PROBE, count[1], place)
    if not starts_process and _LAUNCHERS.fullmatch(program) and (script := re.search(r"[\w.-]+\.(py|sh)\b", line)):
        return Attempt(Act.LAUNCH, script[0], place)  # through a helper that runs commands
    if not starts_process or re.search(r" (--version|-V|--help|-m pip|/dev/null|-E)\b", line):
        return None
    if program in _BUILD_TOOLS:
        return Attempt(Act.BUILD, program, place)
    if re.search(r" -c\b", line):
        return None  # a line of Python or shell that asks about the machine
    is_local = "/" in first and not first.startswith(("/usr/", "/opt/", "/bin/"))
    if (
        is_local
        or _LAUNCHERS.fullmatch(program)
        or is_own(module.project, re.split(r"[-.]", program)[0] or HOLE, module.path)
    ):
        return Attempt(Act.LAUNCH, program, place)
    return None


def _names_near(module: Module, call: ast.Call) -> Iterator[str]:
    """The programs that an unknown one may be: a default, what `which` was asked for, or one of a loop's commands."""
    given = call.args[0]
    given = given.elts[0] if isinstance(given, ast.List | ast.Tuple) and given.elts else given
    loops = [each.value for each in module.scopes.reaching(given) if each.value] if isinstance(given, ast.Name) else []
    for part in ingredients(module, given, *loops):
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            yield part.value.partition(" ")[0].rpartition("/")[2]


def own_import(module: Module, name: str, at: ast.AST) -> Iterator[Attempt]:
    """The import of the project's own code, where a guard around it would hide that the code is broken."""
    if is_own(module.project, name, module.path) and (needs := unexcused_needs(module, name, at)) is not None:
        attempt = module.source.enclosing(at, ast.Try)
        beside = packages_imported(module.source.within(attempt, ast.Import, ast.ImportFrom)) if attempt else set()
        yield Attempt(Act.IMPORT, name, module.source.place(at), raises_honestly=bool(needs & beside))
