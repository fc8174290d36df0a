"""What may plausibly fail on a GPU machine: its probes, and the library calls that count devices, build or launch."""

import re
from enum import StrEnum

from rules.core.regex import regex
from rules.model.python.finder import is_own
from rules.repo.project import Project

FRAMEWORK_COUNTS = regex(r"torch\.\w+\.device_count|jax\.(local_)?(devices|device_count)")
STARTS_RANKS = regex(r"torch\.(distributed\.init_process_group|multiprocessing\.(spawn|start_processes))")
_DRIVER_CALLS = regex(r"(cuda|hip|cu|nvml)?(get)?_?device_?(get)?_?count(_v2)?|amdsmi_get_processor_handles", re.I)
_COMPILES = regex(r"torch\.utils\.cpp_extension\.load\w*|triton\.compile|cupy\.Raw(Module|Kernel)")
ERRORS = (
    *("AssertionError", "TimeoutError", "XlaRuntimeError", "JaxRuntimeError", "AcceleratorError", "CompilationError"),
    *("CompileException", "NVMLError", "CUDARuntimeError", "AmdSmiException"),
)
"""What a broken kernel, build or driver raises, besides `RuntimeError`."""


class Act(StrEnum):
    PROBE = "probe"
    BUILD = "build"
    IMPORT = "import"
    SERVER = "server"
    LAUNCH = "launch"
    CALL = "call"


def act_of_library(project: Project, dotted: str) -> Act | None:
    last = dotted.replace("()", "").rpartition(".")[2]
    if FRAMEWORK_COUNTS.fullmatch(dotted) or last in project.options.probes or _DRIVER_CALLS.fullmatch(last):
        return Act.PROBE
    if _COMPILES.fullmatch(dotted):
        return Act.BUILD
    return Act.LAUNCH if STARTS_RANKS.fullmatch(dotted) else None


def is_own_operator(project: Project, dotted: str, caller: str) -> bool:
    return dotted.startswith("torch.ops.") and is_own(project, dotted.split(".")[2], caller)
