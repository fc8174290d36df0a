"""What we know about the calls of GPU and test libraries. Rules assume nothing about one that is not listed.

torch names ROCm devices `cuda` too, and CuPy keeps its names there, so each row holds for both vendors.
An unlisted call of a GPU library may wait. torch's rows follow its docstrings, which say when a call synchronizes, and
the calls of `_lazy_init` in `torch/cuda`. No row has been tried on a device.
"""

from enum import Flag, auto

from rules.core.regex import regex


class Trait(Flag):
    NONE = 0
    QUEUES = auto()
    """Returns before the device has done the work, when its operands are on a device."""
    COLLECTIVE = auto()
    """Queued only with a GPU backend: gloo blocks the host."""
    WAITS = auto()
    """Blocks the host until the device's work is done."""
    RETURNS = auto()
    """Does not wait, and queues nothing that is worth timing."""
    IN_PLACE = auto()
    """Overwrites its first operand with a result that depends on that operand, and differs when repeated."""
    RESETS = auto()
    """Overwrites its first operand with something that does not depend on it."""
    STARTS = auto()
    """Starts the GPU runtime, which reads `*_VISIBLE_DEVICES` once."""
    SELECTS = auto()
    """Takes a device index as its first argument."""
    COMPARES = auto()
    """Compares its first two operands and returns the verdict."""
    RAISES = auto()
    """Compares its first two operands and raises on a mismatch."""
    CLOCK = auto()
    """Reads a clock of the host."""
    TIMES = auto()
    """Calls its first argument over and over, to time it."""
    GLOBAL_RANK = auto()
    """Returns the process's rank among all nodes."""
    ALIASES = auto()
    """Returns its first operand, or a view of all of it."""


_T = Trait
_ARITHMETIC = """
    matmul mm bmm addmm baddbmm einsum add sub mul div pow exp log sqrt rsqrt sin cos tanh sigmoid relu softmax
    log_softmax sum mean cumsum sort argsort topk argmax amax gather
"""
_ARRAYS = "zeros ones empty full arange eye linspace array asarray"
_ARRAY_ARITHMETIC = "matmul dot einsum tensordot add subtract multiply divide exp log sqrt sin cos tanh sum mean sort"
_ARRAY_ARITHMETIC += " cumsum argsort max min argmax abs square power outer maximum minimum clip concatenate"

_FUNCTIONS: tuple[tuple[Trait, str, str], ...] = (
    # torch
    (_T.QUEUES, "torch", f"{_ARITHMETIC} cat stack conv2d _scaled_mm _int_mm autograd.backward autograd.grad"),
    (
        _T.QUEUES,
        "torch",
        "fft.* nn.functional.* abs neg square clamp max min norm var std outer logsumexp index_select",
    ),
    (_T.QUEUES, "torch", "tril triu flip roll erf floor ceil round sign reciprocal maximum minimum lerp addcmul mv"),
    (_T.QUEUES, "torch.linalg", "matmul vector_norm multi_dot cross solve_triangular"),  # `norm` may take an SVD
    # These read the device's error code, which their `_ex` forms leave to the caller unless told to `check_errors`.
    (_T.WAITS, "torch.linalg", "inv cholesky solve lu_factor ldl_factor eig eigh eigvals eigvalsh svd svdvals pinv"),
    (_T.QUEUES, "torch.linalg", "inv_ex cholesky_ex solve_ex lu_factor_ex ldl_factor_ex"),
    (_T.WAITS, "torch.nn.functional", "one_hot ctc_loss"),  # they may read a size from their operands
    (_T.RETURNS, "torch", "rand randn randint zeros ones empty full arange eye rand_like randn_like zeros_like"),
    (_T.RETURNS, "torch", "ones_like empty_like full_like reshape transpose permute flatten squeeze unsqueeze chunk"),
    (_T.RETURNS, "torch", "split clone device no_grad inference_mode enable_grad autocast amp.autocast manual_seed"),
    (_T.RETURNS, "torch.cuda", "nvtx.* amp.autocast stream Event memory_allocated max_memory_allocated"),
    (_T.RETURNS, "torch", "profiler.record_function compiler.cudagraph_mark_step_begin"),
    (_T.QUEUES | _T.COLLECTIVE | _T.IN_PLACE, "torch.distributed", "all_reduce reduce"),
    (_T.QUEUES | _T.COLLECTIVE, "torch.distributed", "broadcast all_gather all_gather_into_tensor reduce_scatter"),
    (_T.QUEUES | _T.COLLECTIVE, "torch.distributed", "reduce_scatter_tensor all_to_all all_to_all_single send recv"),
    (_T.WAITS, "torch.distributed", "barrier all_gather_object broadcast_object_list gather_object"),
    (_T.WAITS | _T.STARTS, "torch", "cuda.synchronize accelerator.synchronize"),
    (_T.WAITS, "torch", "nonzero argwhere unique masked_select save cuda.empty_cache"),
    (_T.WAITS | _T.TIMES, "torch.utils.benchmark", "Timer"),
    # `device_count` is absent: it asks NVML or AMD SMI, and caches nothing before the runtime has started.
    (_T.STARTS, "torch.cuda", "init is_available current_device get_device_name get_device_capability"),
    (_T.STARTS, "torch.cuda", "get_device_properties mem_get_info current_stream default_stream"),
    (_T.STARTS, "torch.cuda", "set_per_process_memory_fraction can_device_access_peer cudart initial_seed"),
    (_T.STARTS, "torch.cuda", "Stream get_rng_state FloatTensor HalfTensor LongTensor IntTensor"),
    (_T.STARTS | _T.SELECTS, "torch", "cuda.set_device accelerator.set_device_index"),
    (_T.SELECTS, "torch", "cuda.device"),
    (_T.COMPARES | _T.WAITS, "torch", "allclose equal"),
    (_T.COMPARES, "torch", "isclose eq"),
    (_T.RAISES | _T.WAITS, "torch.testing", "assert_close assert_allclose"),
    (_T.RESETS, "torch.nn.init", "zeros_ ones_ constant_ normal_ uniform_"),
    (_T.GLOBAL_RANK, "torch.distributed", "get_rank"),
    # Triton. A launch, `kernel[grid](...)`, is queued too; it is known by its shape.
    (_T.WAITS | _T.TIMES | _T.STARTS, "triton.testing", "do_bench do_bench_cudagraph"),
    (_T.RAISES | _T.WAITS, "triton.testing", "assert_close"),
    (_T.STARTS, "triton.runtime.driver.active", "get_current_target get_current_device get_active_torch_device"),
    # CuPy
    (_T.QUEUES | _T.STARTS, "cupy", f"{_ARRAY_ARITHMETIC} fft.* linalg.norm"),
    (_T.STARTS, "cupy", f"{_ARRAYS} random.rand random.randn random.random is_available cuda.is_available"),
    (_T.STARTS, "cupy.cuda.runtime", "getDeviceCount getDevice getDeviceProperties memGetInfo"),
    (_T.STARTS | _T.SELECTS, "cupy.cuda.runtime", "setDevice"),
    (_T.SELECTS, "cupy.cuda", "Device"),
    (_T.WAITS, "cupy", "asnumpy cuda.runtime.deviceSynchronize cuda.runtime.streamSynchronize"),
    (_T.WAITS | _T.TIMES, "cupyx", "profiler.benchmark time.repeat"),
    (_T.COMPARES, "cupy", "allclose isclose array_equal"),
    (_T.RAISES | _T.WAITS, "cupy.testing", "assert_allclose assert_array_equal assert_array_almost_equal"),
    # JAX. Its arrays are immutable, so nothing is in place.
    (_T.QUEUES | _T.STARTS, "jax.numpy", f"{_ARRAY_ARITHMETIC} fft.* linalg.*"),
    (_T.QUEUES | _T.STARTS, "jax", "lax.* nn.* device_put"),
    (_T.STARTS, "jax.numpy", _ARRAYS),
    (_T.STARTS, "jax", "devices local_devices device_count local_device_count default_backend"),
    (_T.STARTS, "jax.random", "PRNGKey key normal uniform"),
    (_T.STARTS | _T.GLOBAL_RANK, "jax", "process_index"),
    (_T.WAITS, "jax", "block_until_ready device_get"),
    (_T.COMPARES, "jax.numpy", "allclose isclose array_equal"),
    # Others that GPU tests lean on
    (_T.GLOBAL_RANK, "", "deepspeed.comm.get_rank horovod.torch.rank mpi4py.MPI.COMM_WORLD.Get_rank"),
    (_T.WAITS, "numpy", "array asarray"),
    (_T.COMPARES | _T.WAITS, "numpy", "allclose isclose array_equal array_equiv"),
    (_T.RAISES | _T.WAITS, "numpy.testing", "assert_allclose assert_array_equal assert_equal assert_almost_equal"),
    (_T.RAISES | _T.WAITS, "numpy.testing", "assert_array_almost_equal"),
    (_T.COMPARES, "", "math.isclose filecmp.cmp"),
    (_T.CLOCK, "time", "time time_ns perf_counter perf_counter_ns monotonic monotonic_ns"),
    (_T.CLOCK, "", "timeit.default_timer datetime.datetime.now"),
    (_T.TIMES, "timeit", "timeit repeat"),
)

_METHODS: tuple[tuple[Trait, str], ...] = (
    (_T.QUEUES, f"{_ARITHMETIC} dot backward replay"),
    (_T.QUEUES | _T.IN_PLACE, "add_ sub_ mul_ div_ pow_ exp_ log_ sqrt_ square_ cumsum_ addmm_ addcmul_ addcdiv_"),
    (_T.QUEUES | _T.IN_PLACE, "index_add_ scatter_add_ sigmoid_ tanh_ sin_ cos_ rsqrt_ baddbmm_ lerp_"),
    (_T.QUEUES | _T.RESETS, "zero_ fill_ normal_ uniform_ random_"),
    (_T.RESETS, "copy_ fill"),
    (_T.WAITS, "synchronize item cpu tolist numpy get block_until_ready nonzero elapsed_time barrier"),
    (_T.STARTS | _T.SELECTS, "cuda"),
    (_T.COMPARES | _T.WAITS, "allclose equal"),
    (_T.COMPARES, "isclose"),
    (_T.RAISES, "assertEqual assertAlmostEqual assertListEqual assertTupleEqual assertDictEqual assertSequenceEqual"),
    (_T.ALIASES, "detach view view_as requires_grad_"),
)

_BY_FUNCTION = {f"{home}.{name}".lstrip("."): traits for traits, home, names in _FUNCTIONS for name in names.split()}
_BY_METHOD = {name: traits for traits, names in _METHODS for name in names.split()}

TORCH_FACTORIES = frozenset(f"torch.{name}" for name in ("rand", "randn", "randint", "zeros", "ones", "empty", "full"))
"""Each makes a new, contiguous tensor, on the host unless it is given a device."""

VISIBILITY_VARIABLE = regex(r"(CUDA|HIP|ROCR)_VISIBLE_DEVICES")
GLOBAL_RANK_VARIABLES = frozenset({"RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"})
LOCAL_RANK_VARIABLES = {"RANK": "LOCAL_RANK", "SLURM_PROCID": "SLURM_LOCALID"} | {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_LOCAL_RANK"
}
"""The variable that the same launcher sets to the rank within the node."""

DTYPE_BYTES = {
    name: size
    for size, names in (
        (1, "bool bool_ int8 uint8 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz"),
        (2, "float16 half bfloat16 int16 short uint16"),
        (4, "float32 float int32 int uint32"),
        (8, "float64 double int64 long uint64 complex64"),
        (16, "complex128"),
    )
    for name in names.split()
}

TOLERANCE_POSITIONS = {
    **dict.fromkeys(("allclose", "isclose", "assert_allclose"), ("rtol", "atol")),
    **dict.fromkeys(("assert_almost_equal", "assert_array_almost_equal"), ("decimal",)),
    "assertAlmostEqual": ("places",),
}
"""What a library's comparison takes by position after its two operands."""

DEFAULT_TOLERANCES = {
    **{
        f"{home}.{name}": {"rtol": 1e-5, "atol": 1e-8}
        for home in ("torch", "numpy", "cupy", "jax.numpy")
        for name in ("allclose", "isclose")
    },
    **{
        name: {"rtol": 0.0, "atol": 0.0}
        for name in ("torch.equal", "numpy.array_equal", "numpy.testing.assert_array_equal")
    },
    "numpy.testing.assert_allclose": {"rtol": 1e-7, "atol": 0.0},
    "cupy.testing.assert_allclose": {"rtol": 1e-7, "atol": 0.0},
    "math.isclose": {"rel_tol": 1e-9, "abs_tol": 0.0},
    "pytest.approx": {"rel": 1e-6, "abs": 1e-12},
    # These depend on the dtype; the loosest, bfloat16's, stands for all.
    "torch.testing.assert_close": {"rtol": 1.6e-2, "atol": 1e-5},
}


def function_traits(qualified_name: str) -> Trait:
    namespace = f"{qualified_name.rpartition('.')[0]}.*"
    return _BY_FUNCTION.get(qualified_name) or _BY_FUNCTION.get(namespace, Trait.NONE)


def method_traits(name: str) -> Trait:
    """For a method of a tensor, stream, event, graph or test case."""
    return _BY_METHOD.get(name, Trait.NONE)


def last_names(trait: Trait) -> frozenset[str]:
    """How the calls with this trait end, for ruling out a file or a call without resolving any name."""
    return frozenset(
        name.rpartition(".")[2] for name, traits in (*_BY_FUNCTION.items(), *_BY_METHOD.items()) if traits & trait
    ) - {"*"}
