"""Launchers that start one process for each rank."""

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

_MPI_SWITCHES = flag_set("""
    --allow-run-as-root --oversubscribe -oversubscribe --tag-output -tag-output --timestamp-output --report-bindings
    --display-map --display-allocation --merge-stderr-to-stdout --use-hwthread-cpus --verbose --quiet --gloo --mpi
    --report-state-on-timeout --get-stack-traces --enable-recovery -prepend-rank -genvall -envall -l -v -q
""")
_MPI_PAIRS = ("--mca", "-mca", "--gmca", "--prtemca", "--pmixmca", "-genv", "-env")
_PYTHON_SWITCHES = flag_set("""
    -m --module --no-python --standalone --run-path --use-env --no-local-rank --no-ssh --no-ssh-check --force-multi
    --bind-cores-to-rank --save-pid --multi-gpu --cpu --use-deepspeed --use-fsdp --debug --quiet -q
""")


def mpirun(node: Node, context: Context) -> Outcome:
    flags = split_flags(node.argv[1:], switches=_MPI_SWITCHES, pairs=_MPI_PAIRS)
    node.ranks = flags.count("-n", "-np", "--np", "--n", "-c")
    node.multi_rank = node.ranks is None or node.ranks.data > 1
    if hosts := flags.get("-H", "-host", "--host", "-hosts", "--hosts"):
        names = {host.partition(":")[0] for host in hosts.data.split(",")}
        node.hosts = Value(len(names), hosts.origins) if hosts.data.isascii() else None
    elif not flags.has("--hostfile", "-hostfile", "-machinefile", "--machinefile", "-f") and not flags.incomplete:
        allocated = context.env.get("SLURM_NNODES")
        node.hosts = Flags([("nodes", allocated)]).count("nodes") if allocated else Value(1)
    seconds = flags.get("--timeout", "-timeout") or context.env.get("MPIEXEC_TIMEOUT")
    node.limit = limit_from(seconds, node.place, "--timeout")
    return run_below(node, flags.rest, context.within(env=assignments(flags.all("-x"))))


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
