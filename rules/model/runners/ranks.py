"""Launchers that start one process for each rank."""

from itertools import pairwise

from msgspec.structs import replace

from rules.core.values import Value, merged
from rules.model.runners.launching import run_below
from rules.model.runners.wrappers import as_python
from rules.model.world.context import Context
from rules.model.world.durations import limit_from
from rules.model.world.flags import Flags, assignments, flag_set, split_flags
from rules.model.world.outcome import Outcome
from rules.model.world.programs import unknown_program
from rules.model.world.tree import Node

# Each of these launchers takes a long option after one dash or two.
_OF_OPEN_MPI = """
    allow-run-as-root bind-to-core bind-to-socket bycore bynode byslot continuous d debug debug-daemons
    debug-daemons-file debug-devel disable-recovery display-allocation display-devel-allocation display-devel-map
    display-diffable-map display-map display-topo do-not-launch do-not-resolve dvm enable-recovery get-stack-traces
    index-argv-by-rank leave-session-attached merge-stderr-to-stdout nolocal nooversubscribe noprefix novm
    output-proctable oversubscribe pernode preload-binary q quiet report-bindings report-child-jobs-separately
    report-state-on-timeout s set-cwd-to-session-dir show-progress tag-output timestamp-output tv use-hwthread-cpus
    use-regexp v verbose xml
"""  # mpirun(1)
_OF_HYDRA = """
    disable-auto-cleanup disable-hostname-propagation disable-x enable-x envall envnone genvall genvnone l
    prepend-rank print-all-exitcodes print-rank-map
"""  # `mpiexec -help` of MPICH, and of Intel MPI, which derives from it
_OF_HOROVOD = "autotune disable-cache gloo jsrun mpi"
_MPI_SWITCHES = frozenset(
    dashes + name for name in f"{_OF_OPEN_MPI} {_OF_HYDRA} {_OF_HOROVOD}".split() for dashes in ("-", "--")
)
_MPI_VARIABLES = ("-genv", "--genv", "-env", "--env")
_MPI_PAIRS = ("--mca", "-mca", "--gmca", "-gmca", "--prtemca", "--pmixmca", *_MPI_VARIABLES)
_OF_TORCHRUN = "-m --module --no-python --run-path --standalone --use-env --virtual-local-rank"  # distributed/run.py
_OF_DEEPSPEED = """
    --bind-cores-to-rank --elastic-training --force-multi --no-local-rank --no-ssh --no-ssh-check --save-pid
"""  # launcher/runner.py
_OF_ACCELERATE = """
    --cpu --debug --downcast-bf16 --dynamo-use-dynamic --dynamo-use-fullgraph --dynamo-use-regional-compilation
    --enable-cpu-affinity --multi-gpu --no-tpu-cluster --quiet -q --same-network --tpu --tpu-cluster --tpu-use-sudo
    --use-deepspeed --use-fsdp --use-megatron-lm --use-parallelism-config
"""  # commands/launch.py
_PYTHON_SWITCHES = flag_set(f"{_OF_TORCHRUN} {_OF_DEEPSPEED} {_OF_ACCELERATE}")
_SPLITS_MODEL = ("-tp", "--tp", "--tp-size", "--tensor-parallel-size")  # vLLM's and SGLang's server arguments


def starts_ranks(node: Node) -> bool:
    """A launcher does, and so does an inference engine that is told to split its model."""
    if node.multi_rank or node.children:
        asks = any(word.data in ("--version", "--help", "-V", "-h") for word in node.argv[1:3])
        return node.multi_rank and not asks
    words = [part for word in node.argv[1:] for part in word.data.replace("_", "-").split("=", 1)]
    return any(flag in _SPLITS_MODEL and size.isdecimal() and size not in ("0", "1") for flag, size in pairwise(words))


def mpirun(node: Node, context: Context) -> Outcome:
    flags = split_flags(node.argv[1:], switches=_MPI_SWITCHES, pairs=_MPI_PAIRS)
    has_several_programs = any(word.data == ":" for word in flags.rest)
    node.ranks = None if has_several_programs else flags.count("-n", "-np", "--np", "--n", "-c")
    node.multi_rank = node.ranks is None or node.ranks.data > 1
    if hosts := flags.get("-H", "-host", "--host", "-hosts", "--hosts"):
        names = {host.partition(":")[0] for host in hosts.data.split(",")}
        node.hosts = Value(len(names), hosts.origins) if hosts.data.isascii() else None
    elif not flags.has("--hostfile", "-hostfile", "-machinefile", "--machinefile", "-f") and not flags.incomplete:
        allocated = context.env.get("SLURM_NNODES")
        node.hosts = Flags([("nodes", allocated)]).count("nodes") if allocated else Value(1)
    seconds = flags.get("--timeout", "-timeout") or context.env.get("MPIEXEC_TIMEOUT")
    node.limit = limit_from(seconds, node.place, "--timeout")
    folder = flags.get("-wdir", "--wdir", "-wd", "--wd")
    cwd = context.folder(folder.data) if folder else context.cwd
    return run_below(node, flags.rest, context.within(env=assignments(flags.all("-x", *_MPI_VARIABLES)), cwd=cwd))


def torchrun(node: Node, context: Context) -> Outcome:
    flags = split_flags(node.argv[1:], switches=_PYTHON_SWITCHES)
    outcome = _python_ranks(node, flags, context, ("--nproc-per-node", "--nproc"), ("--nnodes",))
    if not flags.has("--nproc-per-node", "--nproc", "--nnodes") and not flags.incomplete:
        node.ranks, node.multi_rank = Value(1), False
    return replace(outcome, status=outcome.status.failing_as(1))


def deepspeed(node: Node, context: Context) -> Outcome:
    flags = split_flags(node.argv[1:], switches=_PYTHON_SWITCHES)
    outcome = _python_ranks(node, flags, context, ("--num-gpus", "--num-accelerators"), ("--num-nodes",))
    if flags.has("-H", "--hostfile") and not flags.has("--num-nodes"):
        node.hosts = None
    return outcome


def accelerate(node: Node, context: Context) -> Outcome:
    if len(node.argv) > 2 and node.argv[1].data == "launch":
        flags = split_flags(node.argv[2:], switches=_PYTHON_SWITCHES)
        outcome = _python_ranks(node, flags, context, ("--num-processes",), ("--num-machines",))
        node.ranks = flags.count("--num-processes")  # it counts those of all machines
        return replace(outcome, status=outcome.status.failing_as(1))
    return unknown_program(node, context)


def _python_ranks(
    node: Node, flags: Flags, context: Context, per_host: tuple[str, ...], hosts: tuple[str, ...]
) -> Outcome:
    node.hosts = flags.count(*hosts) if flags.has(*hosts) or flags.incomplete else Value(1)
    if (each := flags.count(*per_host)) and node.hosts:
        node.ranks = Value(each.data * node.hosts.data, merged(each.origins, node.hosts.origins))
    node.multi_rank = node.ranks is None or node.ranks.data > 1
    python = as_python(flags.rest, module=flags.has("-m", "--module"))
    return run_below(node, flags.rest if flags.has("--no-python") else python, context)
