"""Which values live on a GPU."""

import ast
import re
from collections.abc import Iterator

from rules.libraries import Trait
from rules.python.flow import calls_with, ingredients, traits
from rules.python.module import Module, last_name
from rules.rule import View

_GPU = re.compile(r"(cuda|gpu|hip)(:.*)?", re.DOTALL)
_EXAMPLES = re.compile(r"(^|/)(examples?|samples?|tutorials?|demos?)/", re.I)
_ARRAY_LIBRARIES = ("cupy.", "jax.numpy.", "jax.random.", "jax.device_put")
_CURRENT_DEVICE = ("current_device", "current_device_name", "get_active_torch_device", "get_accelerator")


def harness_and_examples(view: View) -> Iterator[str]:
    """Python files in focus. People copy examples onto their clusters, so those count for some rules."""
    project = view.project
    for path in view.files:
        if path.endswith(".py") and (project.is_harness(path) or _EXAMPLES.search(path)):
            yield path


def is_gpu_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and bool(_GPU.fullmatch(node.value))


def names_gpu(module: Module, device: ast.expr) -> bool:
    """Whether an expression that stands for a device means a GPU, on a machine that has one."""
    return any(
        is_gpu_name(part) or (isinstance(part, ast.Call) and last_name(part) in _CURRENT_DEVICE)
        for part in ingredients(module, device)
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


def on_gpu(module: Module, node: ast.expr) -> bool:
    """Whether the value was computed from something on a GPU, and not brought back."""
    for part in ingredients(module, node):
        if not isinstance(part, ast.Call):
            continue
        if traits(module, part) & Trait.WAITS:
            return False
        if puts_on_gpu(module, part) or (module.qualified(part).startswith("torch.") and gpu_is_default(module)):
            return True
    return False
