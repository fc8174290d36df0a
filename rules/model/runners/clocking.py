"""How far a timed play follows a Python script. Most that CI runs neither set a cap nor list what is capped."""

from collections.abc import Sequence

from rules.core import roles
from rules.core.regex import Sign, regex
from rules.model.python.launching import helpers_of, launching_names
from rules.model.world.context import Context
from rules.model.world.texts import Text
from rules.repo.project import Project

_LAUNCHES = regex(r"subprocess|os\.system|pytest\.main")
_LEADS_TO_CAP = regex(r"""timeout["']? ?[=:,]|["']timeout\b|["']pytest["']|pytest\.main|\.(sh|sbatch)["']""")
STARTS_RANKS = Sign(
    r"""["' ](torchrun|mpirun|mpiexec|srun|horovodrun)["' ]|["'](deepspeed|accelerate)["' ]|distributed\.(run|launch)"""
    r"""|\b(spawn|start_processes|Process)\(|(mp\.|multiprocessing(\.| import .*))spawn"""
    r"""|["' ]--?(tp|tensor.parallel)"""
)
SETS_WATCHDOG = Sign(r"(?s)(init_process_group|new_group|init_distributed|GroupKwargs)\(.{0,400}timeout *=|alarm\(")
_WRITES = regex(r"""write_text|open\(.*["'][wa]""")
IMPORTS_FRAMEWORK = regex(r"(?m)^(import|from) (torch|jax|triton|cupy|tensorflow|paddle|mpi4py)\b")
_STEPS_OF_DRIVER = 400_000
_STEPS_OF_LISTER = 120_000
_STEPS_OF_TOOL = 30_000
_MAX_HELPERS = 40


def steps_for(context: Context, path: str, *, is_given_a_command: bool) -> int:
    """0 where it is not worth entering."""
    project = context.project
    text = project.text(path, needed=False) or ""
    if context.is_under_test and "timeout" not in text:
        return 0
    if roles.is_test_module(path) and "timeout" not in text and not launching_names(project, path):
        return 0
    if is_driver(project, path) or is_given_a_command:
        return _STEPS_OF_DRIVER
    if IMPORTS_FRAMEWORK.search(text):
        return 0
    if not context.unheard:
        return _STEPS_OF_LISTER
    return _STEPS_OF_TOOL if roles.is_ci(path) or _WRITES.search(text) else 0


def command_handed_to(context: Context, script: str, argv: Sequence[Text]) -> Sequence[Text]:
    """What follows `--`, where the script launches something. It is taken to launch that."""
    at = next((at for at, word in enumerate(argv) if word.data == "--"), len(argv))
    is_command = argv[at + 1 :] and not argv[at + 1].data.startswith("-")
    return argv[at + 1 :] if is_command and launching_names(context.project, script) else ()


def is_driver(project: Project, script: str) -> bool:
    """It launches, and may set a cap or start what does."""
    return project.derived(_is_driver, script)


def _is_driver(project: Project, script: str) -> bool:
    paths = [script]
    for path in paths:
        paths += [other for other in helpers_of(project, path) if other not in paths][: _MAX_HELPERS - len(paths)]
    texts = [project.text(path, needed=False) or "" for path in paths]
    return any(map(_LAUNCHES.search, texts)) and any(map(_LEADS_TO_CAP.search, texts))
