"""What is known of library calls that are not modelled, by their dotted names."""

from rules.model.python.objects import Class, builtin_class

# These compute on or show what they are given. They change no list or object of the caller's, and end no test.
_READERS = """
    torch numpy jax cupy triton tensorflow scipy pandas einops math statistics logging warnings tqdm rich termcolor
    tabulate pprint traceback inspect hashlib base64 datetime time platform packaging textwrap typing uuid socket gc
    shutil glob tempfile xml loguru structlog str os sys
"""
_ONLY_READ = frozenset(_READERS.split())
_ACT_ALL_THE_SAME = ("torch.testing", "numpy.testing", "torch.distributed", "numpy.random.shuffle")

# From each library's reference.
_RESULT_KINDS: dict[str, type] = {
    **dict.fromkeys(("torch.cuda.device_count", "torch.xpu.device_count", "torch.accelerator.device_count"), int),
    **dict.fromkeys(("pynvml.nvmlDeviceGetCount", "cupy.cuda.runtime.getDeviceCount", "jax.device_count"), int),
    **dict.fromkeys(("str.count", "str.find", "str.index"), int),
    **{f"str.{name}": str for name in ("strip", "lstrip", "rstrip", "lower", "upper", "replace", "format", "join")},
    **dict.fromkeys(("time.time", "time.monotonic", "time.perf_counter"), float),
}
_ERRORS = {
    "pynvml": "pynvml.NVMLError",
    "amdsmi": "amdsmi.AmdSmiException",
    "cupy": "cupy.cuda.runtime.CUDARuntimeError",
}


def may_act(name: str) -> bool:
    """Whether the call might change its arguments, or judge them."""
    return name.partition(".")[0] not in _ONLY_READ or name.startswith(_ACT_ALL_THE_SAME)


def is_check(name: str) -> bool:
    return name.rpartition(".")[2].startswith("assert")


def is_function(name: str) -> bool:
    return name in _RESULT_KINDS or (name.startswith(("torch.cuda.get_", "torch.cuda.is_")) and "(" not in name)


def result_kind(name: str) -> type | None:
    return _RESULT_KINDS.get(name)


def error_of(name: str) -> Class:
    """What the call raises when it fails."""
    library = name.partition(".")[0]
    if library == "ctypes":
        return builtin_class(OSError)
    if library not in _ERRORS:
        return builtin_class(RuntimeError)
    return Class(None, _ERRORS[library], (builtin_class(RuntimeError if library == "cupy" else Exception),), {})
