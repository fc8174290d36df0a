"""`spawn`: hands a command to the part of the model that knows it."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core import watch
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.runners import (
    bazel,
    cmake,
    containers,
    ctest,
    home_made,
    make,
    modal,
    pixi,
    ranks,
    remote_tasks,
    slurm,
    tox,
    wrappers,
)
from rules.model.runners.launching import run_below, through
from rules.model.runners.pytest.session import run_pytest
from rules.model.runners.python import run_python
from rules.model.shell import text_tools
from rules.model.shell.files import is_shell_script
from rules.model.shell.run import run_script, run_tool_alone
from rules.model.world.context import Context, Play, Program
from rules.model.world.faults import Fault
from rules.model.world.flags import split_flags
from rules.model.world.kinds import program_name
from rules.model.world.outcome import Outcome
from rules.model.world.programs import not_followed, struck, unknown_program
from rules.model.world.texts import UNKNOWN, Text
from rules.model.world.tree import Environment, Kind, Node
from rules.repo.project import Project

RUNNERS: Mapping[str, Program] = {
    "python": run_python,
    "pytest": run_pytest,
    "ctest": ctest.run_ctest,
    "make": make.run_make,
    "tox": tox.run_tox,
    "cmake": cmake.run_cmake,
}
"""The programs that take what they run from files. A `shallow` context does not enter them."""
_WRAPPER_NAMES: Mapping[Program, str] = {
    wrappers.timeout: "timeout gtimeout",
    wrappers.env: "env",
    wrappers.prefix: "time nice ionice sudo nohup setsid stdbuf unbuffer numactl taskset chrt flock xvfb-run exec "
    "command catchsegv valgrind compute-sanitizer cuda-memcheck",
    wrappers.runner: "uv poetry pipenv pdm hatch conda mamba micromamba",
    pixi.run_pixi: "pixi",
    bazel.run_bazel: "bazel bazelisk",
    remote_tasks.gantry: "gantry",
    modal.run_modal: "modal",
    remote_tasks.waiting_client: "kubectl gcloud",
    wrappers.coverage: "coverage",
    wrappers.xargs: "xargs",
    wrappers.sleep: "sleep",
    wrappers.shell: "bash sh zsh dash ksh",
    wrappers.remote: "ssh",
    wrappers.git: "git",
    containers.docker: "docker podman nvidia-docker docker-compose",
    wrappers.buildkite_agent: "buildkite-agent",
    containers.apptainer: "apptainer singularity",
    slurm.sbatch: "sbatch",
    slurm.srun: "srun salloc",
    ranks.mpirun: "mpirun mpiexec mpiexec.hydra orterun horovodrun oshrun",
    ranks.torchrun: "torchrun",
    ranks.deepspeed: "deepspeed",
    ranks.accelerate: "accelerate",
}
_WRAPPERS = {name: program for program, names in _WRAPPER_NAMES.items() for name in names.split()}
_MODULE_PROGRAMS = {name: name for name in ("pytest", "pip", "tox", "coverage", "uv", "modal")} | {
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torchrun",
    "deepspeed.launcher.runner": "deepspeed",
}
_PYTHON_STEPS_OF_TIMED_PLAY = 600_000
_MAX_ARGUMENTS = 5000
_SWITCH = regex(r"-[BEIOSbqsu]+")
_BUNDLED_MODULE = regex(r"-[BEIOSbqsu]*m[\w.]*")
"""As in `python -um pytest` and `python -mpytest`."""


class Machine(Struct, frozen=True):
    runners: Mapping[str, Program] = field(default_factory=lambda: RUNNERS)

    def spawn(self, argv: Sequence[Text], place: Place, context: Context) -> Outcome:
        """What comes of a command, with everything below it that the repository shows."""
        words = _canonical(tuple(argv[:_MAX_ARGUMENTS]) or (UNKNOWN,))
        node = Node(
            kind=Kind.COMMAND,
            name=program_name(words[0].data),
            place=place,
            symbol=context.symbol,
            argv=words,
            control=context.control,
            env=context.env,
            cwd=context.cwd,
        )
        context.play.seen.append(node)
        if not context.spend():
            return not_followed(node, context, "too much to follow")
        outcome = struck(node, context) or home_made.configured(node, context) or self._enter(node, context)
        node.status = outcome.status
        return outcome

    def _enter(self, node: Node, context: Context) -> Outcome:
        word = node.argv[0].data
        path = context.locate(word) if "/" in word or word.endswith(".sh") else None
        if path and is_shell_script(context.project, path):
            return through(node, run_script(path, node.argv[1:], node.place, context))
        if wrapper := _WRAPPERS.get(node.name):
            outcome = wrapper(node, context)
            return home_made.passed_over(node, context) or outcome
        if text_tools.is_tool(word):
            return run_tool_alone(node, context)
        if wrapped := home_made.evident(node, context):
            return wrapped
        if runner := self.runners.get(node.name):
            if context.shallow:
                return unknown_program(node, context)
            outcome = runner(node, replace(context, unheard=False) if node.name == "pytest" else context)
            return home_made.given_tests(node, context) or outcome
        if HOLE in node.name:
            node.opaque = "the program is unknown"
            return self._after_unknown_prefix(node, context)
        if node.name.endswith((".sh", ".bash")):
            return not_followed(node, context, "the script is not in the repository")
        return home_made.given_tests(node, context) or unknown_program(node, context)

    def _after_unknown_prefix(self, node: Node, context: Context) -> Outcome:
        """As in `$LAUNCHER pytest tests`, where the rest is plainly a command."""
        rest = split_flags(node.argv[1:]).rest
        is_command = rest and program_name(rest[0].data) in (*self.runners, *_WRAPPERS)
        return run_below(node, rest if is_command else (), context)


spawn = Machine().spawn


def new_context(
    project: Project,
    *,
    healthy: bool = False,
    fault: Fault | None = None,
    wanted: frozenset[str] | None = None,
    timed: bool = False,
    cwd: str | None = "",
    env: Environment | None = None,
) -> Context:
    """The start of a play."""
    watch.before_playing()
    play = Play(spawn=spawn, healthy=healthy, fault=fault, wanted=wanted, timed=timed, records=True)
    play.python_steps = _PYTHON_STEPS_OF_TIMED_PLAY if timed else None
    return Context(project, cwd, play=play).within(env=env)


def _canonical(argv: tuple[Text, ...]) -> tuple[Text, ...]:
    """`python -m pytest` is `pytest`. A `.py` file, and an unknown program that is given Python to run, is Python."""
    if argv[0].data.endswith(".py"):
        return (Text("python"), *argv)
    if argv[0].data == HOLE and len(argv) > 1 and (argv[1].data == "-m" or argv[1].data.endswith(".py")):
        argv = (Text("python", argv[0].origins), *argv[1:])
    if program_name(argv[0].data) != "python":
        return argv
    bundled = next((at for at, word in enumerate(argv) if at and not _SWITCH.fullmatch(word.data)), 0)
    if _BUNDLED_MODULE.fullmatch(argv[bundled].data):
        rest = argv[bundled].data.partition("m")[2]
        argv = (*argv[:bundled], Text("-m"), *([argv[bundled].reading(rest)] if rest else []), *argv[bundled + 1 :])
    for index, word in enumerate(argv[1:-1], start=1):
        if word.data == "-m" and (program := _MODULE_PROGRAMS.get(argv[index + 1].data)):
            return (argv[index + 1].reading(program), *argv[index + 2 :])
        if word.data in ("-m", "-c") or not (word.data.startswith("-") or argv[index - 1].data in ("-W", "-X")):
            break
    return argv
