"""Which values live on a GPU."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

from rules.core.regex import regex
from rules.facts.view import View
from rules.legacy.libraries import TORCH_FACTORIES, Trait
from rules.legacy.python.flow import calls_with, ingredients, run_by, traits
from rules.legacy.python.module import Module, argument, last_name
from rules.legacy.python.scopes import How

_GPU = regex(r"(cuda|gpu|hip)(:.*)?", re.DOTALL)
_EXAMPLES = regex(r"(^|/)(examples?|samples?|tutorials?|demos?)/", re.I)
_ARRAY_LIBRARIES = ("cupy.", "jax.numpy.", "jax.random.", "jax.device_put")
_CURRENT_DEVICE = ("current_device", "current_device_name", "get_active_torch_device", "get_accelerator")
_INDICES = ("rank", "local_rank", "gpu_id", "device_id")
_OUTSIDE = ("torch", "numpy", "jax", "cupy", "triton")
_MAX_PARTS = 40
_MAX_GIVEN = 4
_MAX_HOPS = 2


def harness_and_examples(view: View) -> Iterator[str]:
    """Python files in focus. People copy examples onto their clusters, so those count for some rules."""
    project = view.project
    for path in view.files:
        if path.endswith(".py") and (project.is_harness(path) or _EXAMPLES.search(path)):
            yield path


def is_gpu_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and bool(_GPU.fullmatch(node.value))


def _given_from_afar(module: Module, node: ast.AST) -> list[tuple[Module, ast.expr]]:
    """What a fixture, a helper, a constant of another test file or an option's default gives for this expression."""
    found = None
    if isinstance(node, ast.Attribute) and last_name(node.value) in ("args", "opts", "options"):
        flag = f"--{node.attr}"
        options = [c for c in calls_with(module, ["add_argument"]) if flag in (getattr(a, "value", "") for a in c.args)]
        return [(module, default) for option in options if (default := argument(option, None, "default"))]
    if isinstance(node, ast.Name) and (bindings := module.scopes.reaching(node)):
        user = module.source.function_of(bindings[0].node)
        if bindings[0].how is How.PARAMETER and user and (user.name.startswith("test") or user.decorator_list):
            found = module.fixture(node.id, user)
        elif bindings[0].how is How.DEFINED or (bindings[0].imported and not bindings[0].imported.startswith(_OUTSIDE)):
            found = module.resolve(node)
    if not found or not module.project.is_harness(found.module.path):
        return []
    if not found.function:
        return [(found.module, binding.value) for binding in found.bindings if binding.value]
    results: list[ast.Return | ast.Yield] = run_by(found.module.source, found.node, ast.Return, ast.Yield)
    return [(found.module, result.value) for result in results if result.value]


def parts_of(module: Module, node: ast.expr, hops: int = 0) -> Iterator[tuple[Module, ast.AST]]:
    """All that a value was computed from, nearest first."""
    near = []
    for part in ingredients(module, node):
        near.append(part)
        yield module, part
    afar = (given for part in near[:_MAX_PARTS] for given in _given_from_afar(module, part))
    for holder, value in islice(afar, _MAX_GIVEN if hops < _MAX_HOPS else 0):
        yield from parts_of(holder, value, hops + 1)


def names_gpu(module: Module, device: ast.expr) -> bool:
    """Whether an expression that stands for a device means a GPU, on a machine that has one."""
    return last_name(device).lower() in _INDICES or any(
        is_gpu_name(part) or (isinstance(part, ast.Call) and last_name(part) in _CURRENT_DEVICE)
        for _, part in parts_of(module, device)
    )


def gpu_is_default(module: Module) -> bool:
    calls = calls_with(module, ["set_default_device"])
    return any(call.args and names_gpu(module, call.args[0]) for call in calls)


def puts_on_gpu(module: Module, call: ast.Call) -> bool:
    """Whether this call makes an array on a GPU, or moves one there."""
    name = module.qualified(call)
    if name.startswith(_ARRAY_LIBRARIES):
        return not traits(module, call) & Trait.WAITS
    if not name and isinstance(call.func, ast.Attribute) and call.func.attr in ("cuda", "to"):
        given = (*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "device"))
        return call.func.attr == "cuda" or any(names_gpu(module, each) for each in given)
    device = next((keyword.value for keyword in call.keywords if keyword.arg == "device"), None)
    return name.startswith("torch.") and device is not None and names_gpu(module, device)


def brings_back(module: Module, call: ast.Call) -> bool:
    """Whether the call waits for a value and hands it to the host."""
    targets = (*call.args[:1], argument(call, None, "device")) if last_name(call) == "to" else ()
    moves = any(re.fullmatch(r"""(torch\.device\()?["']cpu["']\)?""", module.source.segment(t)) for t in targets if t)
    return moves or bool(traits(module, call) & Trait.WAITS)


def on_gpu(module: Module, node: ast.expr) -> bool:
    """Whether the value was computed from something on a GPU, and not brought back."""
    calls = ((holder, part) for holder, part in parts_of(module, node) if isinstance(part, ast.Call))
    for position, (holder, part) in enumerate(calls):
        if brings_back(holder, part):
            return False
        if puts_on_gpu(holder, part) or (holder.qualified(part).startswith("torch.") and gpu_is_default(holder)):
            return True
        if position == 0 and holder.qualified(part) in TORCH_FACTORIES:
            return False  # it takes no more than a shape from its arguments
    return False
