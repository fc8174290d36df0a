"""What the calls of GPU libraries do to the device. An unlisted call of such a library may wait.

torch names ROCm devices `cuda` too, and CuPy keeps its names there, so each row holds for both vendors. Each row stands
under its source. None has been tried on a device.
"""

from enum import Flag, auto

from rules.model.python.operations import Form, Operation


class Trait(Flag):
    NONE = 0
    QUEUES = auto()
    """Returns before the device has done the work, when its operands are on a device."""
    COLLECTIVE = auto()
    """Queued only with a GPU backend: gloo blocks the host."""
    WAITS = auto()
    """Blocks the host until the device's work is done."""
    FETCHES = auto()
    """Hands the host something that its operand holds, and so waits if that is on a device."""
    RETURNS = auto()
    """Does not wait, and queues nothing that is worth timing."""
    MAKES = auto()
    """Likewise, and makes an array."""
    DESCRIBES = auto()
    """Likewise, and gives no array."""
    IN_PLACE = auto()
    """Overwrites its first operand with a result that depends on that operand, and differs when repeated."""
    RESETS = auto()
    """Overwrites its first operand with something that does not depend on it."""
    STARTS = auto()
    """Starts the GPU runtime, which reads `*_VISIBLE_DEVICES` once."""
    SELECTS = auto()
    """Takes a device as its first argument."""
    GIVES_DEVICE = auto()
    CLOCK = auto()
    """Reads a clock of the host."""
    GLOBAL_RANK = auto()
    """Returns the process's rank among all nodes."""
    WORLD_SIZE = auto()
    JOINS = auto()
    """Joins the group of all ranks."""


_T = Trait
_ARITHMETIC = """
    matmul mm bmm addmm baddbmm einsum add sub mul div pow exp log log2 sqrt rsqrt sin cos tanh sigmoid relu softmax
    log_softmax sum mean cumsum sort argsort topk argmax amax amin gather abs neg square clamp max min norm var std dot
    outer logsumexp index_select tril triu flip roll erf floor ceil round sign reciprocal maximum minimum lerp addcmul
    mv masked_fill nan_to_num prod any all isfinite isnan
"""
_VIEWS = "reshape transpose permute flatten squeeze unsqueeze chunk split clone t detach"
_ARRAYS = "zeros ones empty full arange eye linspace array asarray zeros_like ones_like empty_like"
_ARRAY_ARITHMETIC = """
    matmul dot einsum tensordot add subtract multiply divide exp log sqrt sin cos tanh sum mean sort cumsum argsort max
    min argmax abs square power outer maximum minimum clip concatenate stack
"""

_FUNCTIONS: tuple[tuple[Trait, str, str], ...] = (
    # "Asynchronous execution" in torch's "CUDA semantics".
    (_T.QUEUES, "torch", f"{_ARITHMETIC} cat stack conv2d _scaled_mm _int_mm autograd.backward autograd.grad"),
    (_T.QUEUES, "torch", "fft.* nn.functional.* compile() jit.script() jit.trace()"),
    (_T.QUEUES, "torch.linalg", "matmul vector_norm multi_dot cross solve_triangular"),  # `norm` may take an SVD
    (_T.MAKES, "torch", "rand randn randint randperm zeros ones empty full arange eye linspace"),
    (_T.RETURNS, "torch", f"{_VIEWS} rand_like randn_like zeros_like ones_like empty_like full_like"),
    (_T.DESCRIBES, "torch", "no_grad inference_mode enable_grad autocast amp.autocast manual_seed finfo iinfo"),
    (_T.DESCRIBES, "torch", "is_tensor numel profiler.record_function compiler.cudagraph_mark_step_begin"),
    (_T.DESCRIBES, "torch.cuda", "nvtx.* amp.autocast stream Event memory_allocated max_memory_allocated"),
    # Their references, which say that a call synchronizes. The `_ex` forms leave the error code to the caller.
    (_T.FETCHES, "torch.linalg", "inv cholesky solve lu_factor ldl_factor eig eigh eigvals eigvalsh svd svdvals pinv"),
    (_T.QUEUES, "torch.linalg", "inv_ex cholesky_ex solve_ex lu_factor_ex ldl_factor_ex"),
    (_T.WAITS | _T.STARTS, "torch", "cuda.synchronize accelerator.synchronize"),
    # The size or the value of the result is read from the device, as torch's `set_sync_debug_mode` reports.
    (_T.FETCHES, "torch", "nonzero argwhere unique masked_select save allclose equal testing.*"),
    (_T.FETCHES, "torch.nn.functional", "one_hot ctc_loss"),
    # `cudaFree` waits: "Implicit Synchronization" in the CUDA guide.
    (_T.WAITS, "torch.cuda", "empty_cache"),
    # "Synchronous and asynchronous collective operations" in the reference of `torch.distributed`.
    (_T.QUEUES | _T.COLLECTIVE | _T.IN_PLACE, "torch.distributed", "all_reduce reduce"),
    (_T.QUEUES | _T.COLLECTIVE, "torch.distributed", "broadcast all_gather all_gather_into_tensor reduce_scatter"),
    (_T.QUEUES | _T.COLLECTIVE, "torch.distributed", "reduce_scatter_tensor all_to_all all_to_all_single send recv"),
    (_T.WAITS, "torch.distributed", "barrier all_gather_object broadcast_object_list gather_object"),
    (_T.DESCRIBES | _T.GLOBAL_RANK, "torch.distributed", "get_rank"),
    (_T.DESCRIBES | _T.WORLD_SIZE, "torch.distributed", "get_world_size"),
    (_T.JOINS, "torch.distributed", "init_process_group init_device_mesh device_mesh.init_device_mesh"),
    # The calls of `_lazy_init` in `torch/cuda`, and "Poison fork in multiprocessing". `device_count` asks NVML instead.
    (_T.STARTS | _T.DESCRIBES, "torch.cuda", "init is_available get_device_name get_device_capability Stream"),
    (_T.STARTS | _T.DESCRIBES, "torch.cuda", "get_device_properties mem_get_info current_stream default_stream"),
    (_T.STARTS, "torch.cuda", "set_per_process_memory_fraction can_device_access_peer cudart initial_seed"),
    (_T.STARTS, "torch.cuda", "get_rng_state FloatTensor HalfTensor LongTensor IntTensor is_bf16_supported"),
    (_T.STARTS | _T.GIVES_DEVICE, "torch.cuda", "current_device"),
    (_T.STARTS | _T.SELECTS, "torch", "cuda.set_device accelerator.set_device_index"),
    (_T.SELECTS | _T.DESCRIBES, "torch", "device cuda.device"),
    (_T.DESCRIBES, "torch.cuda", "device_count"),
    # The reference of `torch.nn.init`.
    (_T.RESETS, "torch.nn.init", "zeros_ ones_ constant_ normal_ uniform_"),
    # Triton's `testing.py` and `runtime/driver.py`.
    (_T.FETCHES, "triton.testing", "assert_close"),
    (_T.STARTS, "triton.runtime.driver.active", "get_current_target"),
    (_T.STARTS | _T.GIVES_DEVICE, "triton.runtime.driver.active", "get_current_device get_active_torch_device"),
    (_T.DESCRIBES, "triton", "cdiv next_power_of_2 set_allocator"),
    # "Benchmarking" in CuPy's "Performance Best Practices", and the reference of `cupy.cuda`.
    (_T.QUEUES | _T.STARTS, "cupy", f"{_ARRAY_ARITHMETIC} fft.* linalg.norm"),
    (_T.QUEUES | _T.STARTS, "cupy", "RawKernel() ElementwiseKernel() ReductionKernel()"),
    (_T.MAKES | _T.STARTS, "cupy", f"{_ARRAYS} random.rand random.randn random.random"),
    (_T.STARTS, "cupy", "is_available cuda.is_available"),
    (_T.STARTS, "cupy.cuda.runtime", "getDeviceCount getDevice getDeviceProperties memGetInfo"),
    (_T.STARTS | _T.SELECTS, "cupy.cuda.runtime", "setDevice"),
    (_T.SELECTS | _T.DESCRIBES, "cupy.cuda", "Device"),
    (_T.WAITS, "cupy", "asnumpy testing.* cuda.runtime.deviceSynchronize cuda.runtime.streamSynchronize"),
    # JAX's "Asynchronous dispatch". Its arrays are immutable, so nothing is in place.
    (_T.QUEUES | _T.STARTS, "jax.numpy", f"{_ARRAY_ARITHMETIC} fft.* linalg.*"),
    (_T.QUEUES | _T.STARTS, "jax", "lax.* nn.* device_put jit() pmap()"),
    (_T.MAKES | _T.STARTS, "jax.numpy", _ARRAYS),
    (_T.MAKES | _T.STARTS, "jax.random", "normal uniform"),
    (_T.WAITS, "jax", "block_until_ready device_get effects_barrier"),
    # What calls `get_backend` in JAX's `xla_bridge.py`.
    (_T.STARTS, "jax", "devices local_devices device_count local_device_count default_backend"),
    (_T.STARTS, "jax.random", "PRNGKey key"),
    (_T.STARTS | _T.GLOBAL_RANK, "jax", "process_index"),
    (_T.JOINS, "jax", "distributed.initialize"),
    # The references of DeepSpeed and Horovod.
    (_T.GLOBAL_RANK, "", "deepspeed.comm.get_rank horovod.torch.rank"),
    (_T.WORLD_SIZE, "", "deepspeed.comm.get_world_size horovod.torch.size"),
    (_T.JOINS, "", "deepspeed.init_distributed deepspeed.comm.init_distributed horovod.torch.init"),
    # Python's library reference.
    (_T.CLOCK, "time", "time time_ns perf_counter perf_counter_ns monotonic monotonic_ns"),
    (_T.CLOCK, "", "timeit.default_timer datetime.datetime.now"),
)

_METHODS: tuple[tuple[Trait, str], ...] = (
    # The reference of `torch.Tensor`, whose names CuPy's and JAX's arrays mostly share.
    (_T.QUEUES, f"{_ARITHMETIC} backward forward"),
    (_T.QUEUES | _T.IN_PLACE, "add_ sub_ mul_ div_ pow_ exp_ log_ sqrt_ square_ cumsum_ addmm_ addcmul_ addcdiv_"),
    (_T.QUEUES | _T.IN_PLACE, "index_add_ scatter_add_ sigmoid_ tanh_ sin_ cos_ rsqrt_ baddbmm_ lerp_"),
    (_T.QUEUES | _T.RESETS, "zero_ fill_ fill normal_ uniform_ random_"),
    (_T.RESETS, "copy_"),
    (_T.FETCHES, "item cpu tolist numpy nonzero allclose equal get"),
    (_T.RETURNS, f"{_VIEWS} view view_as expand contiguous requires_grad_ repeat repeat_interleave type astype"),
    (_T.RETURNS, "to half bfloat16 float double long int bool new_zeros new_ones new_empty new_full"),
    (_T.RETURNS | _T.STARTS | _T.SELECTS, "cuda"),
    (_T.DESCRIBES, "size numel nelement stride element_size dim data_ptr is_contiguous is_floating_point"),
    # Those of streams, events, graphs, optimizers and autograd's contexts, and of JAX's arrays.
    (_T.WAITS, "synchronize block_until_ready barrier elapsed_time"),
    (_T.QUEUES, "replay"),
    (_T.DESCRIBES, "record step zero_grad save_for_backward __enter__"),
    # mpi4py's `Comm`.
    (_T.DESCRIBES | _T.GLOBAL_RANK, "Get_rank"),
    (_T.DESCRIBES | _T.WORLD_SIZE, "Get_size"),
    # The accelerator interfaces of DeepSpeed and its like.
    (_T.STARTS | _T.GIVES_DEVICE, "current_device current_device_name get_current_device"),
    # Lists, and tqdm's bars.
    (_T.DESCRIBES, "append update set_description set_description_str"),
)

_BY_FUNCTION = {f"{home}.{name}".lstrip("."): traits for traits, home, names in _FUNCTIONS for name in names.split()}
_BY_METHOD = {name: traits for traits, names in _METHODS for name in names.split()}
IN_PLACE_METHODS = tuple(name for name, traits in _BY_METHOD.items() if traits & Trait.IN_PLACE)
_OF_ANY_OBJECT = ("Get_rank", "Get_size", "forward", "synchronize", "current_device", "get_current_device")
"""These mean the same on an object that is imported, such as `MPI.COMM_WORLD`."""

LIBRARIES = ("torch", "cupy", "jax")
VISIBILITY_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
LOCAL_RANK_VARIABLES = {
    "RANK": "LOCAL_RANK",  # torchrun's "Environment Variables"
    "SLURM_PROCID": "SLURM_LOCALID",  # srun(1)
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_LOCAL_RANK",  # Open MPI's "Environment variables set for MPI applications"
    "PMI_RANK": "",
    "PMIX_RANK": "",
}
"""By the variable of the global rank: the one that the same launcher sets to the rank within the node."""
WORLD_SIZE_VARIABLES = ("WORLD_SIZE", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
NODE_SIZE_VARIABLES = ("LOCAL_WORLD_SIZE", "SLURM_NTASKS_PER_NODE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_GPUS_ON_NODE")
NODE_VARIABLES = ("GROUP_RANK", "NODE_RANK", "SLURM_NODEID")


def traits_of(operation: Operation) -> Trait:
    name = operation.name
    home, _, last = name.rpartition(".")
    if operation.form is Form.METHOD or (last in _OF_ANY_OBJECT and name not in _BY_FUNCTION):
        return _BY_METHOD.get(last, Trait.NONE)
    return _BY_FUNCTION.get(name) or _BY_FUNCTION.get(f"{home}.*", Trait.NONE)
