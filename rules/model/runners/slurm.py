"""SLURM's sbatch, salloc and srun."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT
from rules.model.runners.launching import run_below, through
from rules.model.runners.wrappers import fed_text, run_text
from rules.model.shell.run import run_script
from rules.model.world.context import Context
from rules.model.world.durations import limit_from, slurm_limit
from rules.model.world.flags import Flags, assignments, flag_set, split_flags
from rules.model.world.outcome import Outcome
from rules.model.world.programs import not_followed, unknown_program
from rules.model.world.texts import Text
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project

# From srun(1), sbatch(1) and salloc(1). A long option whose value is optional takes it only after `=`.
_SWITCHES = flag_set("""
    --bcast --bell --compress --contiguous --disable-status --exact --exclusive --external-launcher --get-user-env
    --help --hold --ignore-pbs --immediate --kill-command --kill-on-bad-exit --label --multi-prog --nice --no-allocate
    --no-bell --no-kill --no-requeue --no-shell --oom-kill-step --overcommit --overlap --oversubscribe --parsable
    --preserve-env --propagate --pty --quiet --quit-on-interrupt --reboot --requeue --resv-ports --send-libs
    --spread-job --stepmgr --test-only --unbuffered --usage --use-min-nodes --verbose --version --whole --x11
    -E -H -O -Q -V -X -Z -h -l -s -u -v
""") | flag_set("""
    --container-entrypoint --container-entrypoint-log --container-mount-home --container-readonly
    --container-remap-root --container-writable --no-container-entrypoint --no-container-mount-home
    --no-container-remap-root
""")  # pyxis, SLURM's plugin for containers
_SWITCHES_OF_SBATCH = _SWITCHES | {"-W", "--wait"}
"""To `srun`, these two take a number of seconds."""
_OPTIONAL = ("-I", "-K", "-k")
_MAX_DIRECTIVE = 4000
_DIRECTIVE = regex(r"#SBATCH\s+(.*)")


def _flags(words: Sequence[Text], switches: frozenset[str] = _SWITCHES_OF_SBATCH) -> Flags:
    return split_flags(words, switches=switches, optional=_OPTIONAL)


def directives(project: Project, path: str) -> Flags:
    """The `#SBATCH` lines before the first command: sbatch ignores later ones."""
    flags = Flags()
    for number, line in enumerate(project.lines(path), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        if match := _DIRECTIVE.match(line[:_MAX_DIRECTIVE]):
            try:
                words = shlex.split(match[1], comments=True)
            except ValueError:
                words = match[1].split()
            flags.given += _flags([Text(word, (Place.at(path, number),)) for word in words]).given
    return flags


def batch_job(
    path: str, args: Sequence[Text] | None, place: Place, context: Context, overrides: Flags | None = None
) -> Outcome:
    """The allocation that `sbatch path` asks for, with the script below it."""
    context.note(path)
    flags = directives(context.project, path)
    if limit := context.env.get("SBATCH_TIMELIMIT"):
        flags.given.append(("--time", limit))
    if overrides:
        flags.given += overrides.given
    node = _allocation(path, flags, place, context)
    node.detached = overrides is not None and not flags.has("--wait", "-W")
    return through(node, run_script(path, args, place, _job_context(flags, context)))


def _allocation(name: str, flags: Flags, place: Place, context: Context) -> Node:
    return Node(
        kind=Kind.ALLOCATION,
        name=name,
        place=place,
        symbol=context.symbol,
        limit=_time_limit(flags, place),
        hosts=flags.count("-N", "--nodes"),
        ranks=flags.count("-n", "--ntasks"),
        env=context.env,
        cwd=context.cwd,
    )


def _time_limit(flags: Flags, place: Place) -> Limit | None:
    word = flags.get("-t", "--time")
    if word and word.origins and len(word.origins) == 1:
        place = word.origins[0]
    return limit_from(word, place, "--time", slurm_limit)


def _job_context(flags: Flags, context: Context) -> Context:
    exported = [word.reading(part) for word in flags.all("--export") for part in word.data.split(",")]
    variables = assignments(exported)
    variables["SLURM_SUBMIT_DIR"] = Text(HOLE if context.cwd is None else f"{ROOT}/{context.cwd}".rstrip("/"))
    for names, options in (
        (("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), ("-N", "--nodes")),
        (("SLURM_NTASKS",), ("-n", "--ntasks")),
        (("SLURM_NTASKS_PER_NODE",), ("--ntasks-per-node",)),
    ):
        if word := flags.get(*options):
            variables |= dict.fromkeys(names, word)
    folder = flags.get("-D", "--chdir")
    return context.within(env=variables, cwd=context.folder(folder.data) if folder else context.cwd)


def sbatch(node: Node, context: Context) -> Outcome:
    """The job's output goes to a file. Only with `--wait` does its status come back."""
    flags, inner = _flags(node.argv[1:]), replace(context, unheard=True)
    if flags.rest and (path := context.locate(flags.rest[0].data)):
        job = batch_job(path, flags.rest[1:], node.place, inner, flags)
    else:
        allocation = _allocation("sbatch", flags, node.place, context)
        allocation.detached = not flags.has("--wait", "-W")
        if text := flags.get("--wrap") or (fed_text(context) if context.stdin and not flags.rest else None):
            job = run_text(allocation, text, _job_context(flags, inner))
        else:
            job = not_followed(allocation, context, "the script is not in the repository")
    node.children.append(job.node)
    submitted = unknown_program(node, context)
    return submitted if job.node.detached else replace(submitted, status=job.status, written=job.written)


def srun(node: Node, context: Context) -> Outcome:
    """Also `salloc`. Within an allocation, `srun` starts a step and does not queue."""
    flags = _flags(node.argv[1:], _SWITCHES)
    is_step = node.name == "srun" and ("SLURM_SUBMIT_DIR" in context.env or flags.has("--jobid"))
    inner = _job_context(flags, context)
    parent = node
    if is_step:
        node.limit = _time_limit(flags, node.place)
    else:
        parent = _allocation(node.name, flags, node.place, context)
        node.children.append(parent)
    if (wait := flags.get("-I", "--immediate")) and wait.data:
        node.queue_limit = limit_from(wait, node.place, "--immediate")
    if node.name == "srun":
        _count_ranks(node, inner)
    return replace(run_below(parent, flags.rest, inner), node=node)


def _count_ranks(node: Node, context: Context) -> None:
    sizes = Flags([(name, word) for name, word in context.env.items() if name.startswith("SLURM_N")])
    node.hosts, node.ranks = sizes.count("SLURM_NNODES"), sizes.count("SLURM_NTASKS")
    counts = [node.ranks] if node.ranks else [node.hosts, sizes.count("SLURM_NTASKS_PER_NODE")]
    node.multi_rank = any(count and count.data > 1 for count in counts)
