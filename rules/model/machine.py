"""From a command line to a node of the launch tree."""

from collections.abc import Callable, Sequence
from importlib import import_module

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, Value
from rules.model.shell.files import is_shell_script
from rules.model.world.context import Context
from rules.model.world.flags import split_flags
from rules.model.world.tree import Kind, Node, Word

Expander = Callable[[Node, Context], None]
"""Completes a command's node, whose `argv` it reads, with its limit and with what it runs."""

EXPANDERS = {
    "python": "rules.legacy.programs.python_script:expand",
    "pytest": "rules.legacy.programs.pytest_run:expand",
    "ctest": "rules.model.runners.ctest:expand",
    "make": "rules.model.runners.make:expand",
    "tox": "rules.model.runners.tox:expand",
    "cmake": "rules.model.runners.cmake:expand",
}
_WRAPPER_GROUPS = {
    "wrappers:timeout": "timeout gtimeout",
    "wrappers:env": "env",
    "wrappers:prefix": "time nice ionice sudo nohup setsid stdbuf unbuffer numactl taskset chrt flock xvfb-run exec "
    "command catchsegv valgrind compute-sanitizer cuda-memcheck",
    "wrappers:runner": "uv poetry pipenv pdm hatch pixi conda mamba micromamba",
    "wrappers:coverage": "coverage",
    "wrappers:xargs": "xargs",
    "wrappers:sleep": "sleep",
    "wrappers:shell": "bash sh zsh dash ksh",
    "wrappers:remote": "ssh",
    "containers:docker": "docker podman nvidia-docker",
    "containers:apptainer": "apptainer singularity",
    "slurm:sbatch": "sbatch",
    "slurm:srun": "srun salloc",
    "ranks:mpirun": "mpirun mpiexec mpiexec.hydra orterun horovodrun oshrun",
    "ranks:torchrun": "torchrun",
    "ranks:deepspeed": "deepspeed",
    "ranks:accelerate": "accelerate",
}
_WRAPPERS = {
    name: f"rules.model.runners.{target}" for target, names in _WRAPPER_GROUPS.items() for name in names.split()
}
_WRAPPERS["modal"] = "rules.legacy.launch.modal:modal"
_ALIASES = {"py.test": "pytest", "gmake": "make", "pip3": "pip", "coverage3": "coverage"}
_MODULE_PROGRAMS = {name: name for name in ("pytest", "pip", "tox", "coverage", "uv", "modal")} | {
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torchrun",
    "deepspeed.launcher.runner": "deepspeed",
}
_PYTHON = regex(r"(python|pypy)[\d.]*(\.exe)?")
_MAX_ARGUMENTS = 5000


def launch(argv: Sequence[Word], place: Place, context: Context) -> Node:
    """The node of a command, with everything below it that the repository shows."""
    words = _canonical(tuple(argv[:_MAX_ARGUMENTS]) or (Value(HOLE),))
    name = program_name(words[0].data)
    node = Node(
        kind=Kind.COMMAND, name=name, place=place, symbol=context.symbol, argv=words, env=context.env, cwd=context.cwd
    )
    if context.spend():
        _expand(node, context)
    else:
        node.opaque = "too much to follow"
    return node


def run_below(node: Node, argv: Sequence[Word], context: Context) -> None:
    """Adds the command that a wrapper runs."""
    if not argv:
        return
    if inner := context.entering(f"{node.name} {len(context.stack)}"):
        node.children.append(launch(argv, node.place, inner))
    else:
        node.opaque = "nested too deeply"


def program_name(word: str) -> str:
    name = word.rpartition("/")[2]
    return "python" if _PYTHON.fullmatch(name) else _ALIASES.get(name, name)


def _canonical(argv: tuple[Word, ...]) -> tuple[Word, ...]:
    """`python -m pytest` is `pytest`, and an unknown program that is given Python to run is Python."""
    if argv[0].data == HOLE and len(argv) > 1 and (argv[1].data == "-m" or argv[1].data.endswith(".py")):
        argv = (Value("python", argv[0].origins), *argv[1:])
    if program_name(argv[0].data) != "python":
        return argv
    for index, word in enumerate(argv[1:-1], start=1):
        if word.data == "-m" and (program := _MODULE_PROGRAMS.get(argv[index + 1].data)):
            return (Value(program, argv[index + 1].origins), *argv[index + 2 :])
        if word.data in ("-m", "-c") or not (word.data.startswith("-") or argv[index - 1].data in ("-W", "-X")):
            break
    return argv


def _expand(node: Node, context: Context) -> None:
    from rules.model.runners import home_made

    if home_made.configured(node, context):
        return
    word = node.argv[0].data
    path = context.locate(word) if "/" in word or word.endswith((".sh", ".py")) else None
    if path and is_shell_script(context.project, path):
        from rules.model.shell.run import run_script

        node.children.append(run_script(path, node.argv[1:], node.place, context))
    elif node.name in _WRAPPERS:
        _call(_WRAPPERS[node.name], node, context)
    elif home_made.evident(node, context):
        return
    elif node.name in EXPANDERS or node.name.endswith(".py"):
        if node.name not in EXPANDERS:
            node.name, node.argv = "python", (Value("python"), *node.argv)
        if not context.shallow:
            _call(EXPANDERS[node.name], node, context)
            home_made.given_tests(node, context)
    elif HOLE in node.name:
        node.opaque = "the program is unknown"
        _after_unknown_prefix(node, context)
    elif node.name.endswith((".sh", ".bash")):
        node.opaque = "the script is not in the repository"
    else:
        home_made.given_tests(node, context)


def _after_unknown_prefix(node: Node, context: Context) -> None:
    """As in `$LAUNCHER pytest tests`, where the rest is plainly a command."""
    rest = split_flags(node.argv[1:]).rest
    if rest and program_name(rest[0].data) in (*EXPANDERS, *_WRAPPERS):
        run_below(node, rest, context)


def _call(target: str, node: Node, context: Context) -> None:
    module, _, function = target.partition(":")
    expander: Expander = getattr(import_module(module), function)
    expander(node, context)
