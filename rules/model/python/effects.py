"""What is known of library calls that are not modelled, by their dotted names."""

from rules.core.regex import regex
from rules.model.python.objects import EXCEPTIONS, Class, builtin_class

# These compute on or show what they are given. They change no list or object of the caller's, and end no test.
_READERS = """
    torch numpy jax cupy triton tensorflow scipy pandas einops math statistics logging warnings tqdm rich termcolor
    tabulate pprint traceback inspect hashlib base64 datetime time platform packaging textwrap typing uuid socket gc
    shutil glob tempfile xml loguru structlog str os sys
"""
_ONLY_READ = frozenset(_READERS.split())
_ACT_ALL_THE_SAME = ("torch.testing", "numpy.testing", "torch.distributed", "numpy.random.shuffle")

# From each library's reference.
COUNTS_DEVICES = (
    *("torch.cuda.device_count", "torch.xpu.device_count", "torch.accelerator.device_count"),
    "cupy.cuda.runtime.getDeviceCount",
)
"""Those that the process may use on its own machine."""
FINDS_A_DEVICE = ("torch.cuda.is_available", "torch.accelerator.is_available", "cupy.cuda.is_available")
_RESULT_KINDS: dict[str, type] = {
    **dict.fromkeys((*COUNTS_DEVICES, "pynvml.nvmlDeviceGetCount", "jax.device_count"), int),
    **dict.fromkeys(("str.count", "str.find", "str.index"), int),
    **{f"str.{name}": str for name in ("strip", "lstrip", "rstrip", "lower", "upper", "replace", "format", "join")},
    **dict.fromkeys(("time.time", "time.monotonic", "time.perf_counter"), float),
}
_WRAPPERS = ("jax.jit", "jax.grad", "jax.vmap", "jax.pmap", "torch.compile", "torch.jit.script", "triton.jit")
_CONNECTS = ("urllib.request.urlopen", "socket.create_connection", "socket.socket().connect", "requests.", "httpx.")
_STOOD_IN_FOR = """
    torch.multiprocessing.spawn torch.multiprocessing.start_processes torch.multiprocessing.spawn.start_processes
    torch.multiprocessing.spawn.spawn torch.multiprocessing.Process torch.multiprocessing.get_context
    torch.distributed.init_process_group torch.distributed.distributed_c10d.init_process_group
    torch.distributed.new_group deepspeed.init_distributed deepspeed.comm.init_distributed
    accelerate.InitProcessGroupKwargs accelerate.utils.InitProcessGroupKwargs
    signal.alarm faulthandler.dump_traceback_later modal.App modal.Stub
"""
STAND_INS = {name: name.rpartition(".")[2] for name in _STOOD_IN_FOR.split()}
"""Calls that start ranks or set a limit, each with its name in `restated/stand_ins.py`. From each one's reference."""
_MAY_COMPARE = regex(
    r"(?i)(?!test)(_test|.*(check(?!point)|verif|validat|compar|close|equal|match|same|diff(?!us)|cmp|assert|correct"
    r"|agree|within))"
)
REFUSED = Class(None, "refused", (builtin_class(ConnectionRefusedError),), {})
"""Each network library has its own error for it."""


def may_act(name: str) -> bool:
    """Whether the call might change its arguments, or judge them."""
    return name.partition(".")[0] not in _ONLY_READ or name.startswith(_ACT_ALL_THE_SAME)


def is_check(name: str) -> bool:
    return name.rpartition(".")[2].startswith("assert")


def may_compare(name: str) -> bool:
    """Whether a function's name suggests that it compares values, which makes it worth entering."""
    return bool(_MAY_COMPARE.match(name.rpartition(".")[2]))


def is_function(name: str) -> bool:
    return name in _RESULT_KINDS or (name.startswith(("torch.cuda.get_", "torch.cuda.is_")) and "(" not in name)


def result_kind(name: str) -> type | None:
    return _RESULT_KINDS.get(name)


def asks_for_a_device(name: str) -> bool:
    return name in FINDS_A_DEVICE


def wraps(name: str) -> bool:
    """Whether the result stands for the function that it is given."""
    return name in _WRAPPERS


def connects(name: str) -> bool:
    is_used = name.replace("().__enter__()", "()").startswith(_CONNECTS)
    return is_used and not name.endswith(("Session", "Client"))


def error_named(name: str) -> Class:
    """A built-in error, or a library's, which is known by its last name alone."""
    if name in EXCEPTIONS:
        return builtin_class(EXCEPTIONS[name])
    return Class(None, f".{name}", (builtin_class(Exception),), {})


def is_caught_by(error: Class, library_class: str) -> bool:
    return error is REFUSED or (error.name.startswith(".") and library_class.endswith(error.name))
