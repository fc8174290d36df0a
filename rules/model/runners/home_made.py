"""Wrappers that we do not know by name: those that the options declare, and those whose flags give them away."""

import re
from collections.abc import Sequence

from rules.core import roles
from rules.model.runners.launching import run_below
from rules.model.runners.wrappers import run_text
from rules.model.world.context import Context
from rules.model.world.durations import limit_from
from rules.model.world.flags import Flags, flags_anywhere, split_flags
from rules.model.world.kinds import program_name
from rules.model.world.outcome import Outcome
from rules.model.world.texts import Text
from rules.model.world.tree import Node

_RUN_LIMITS = ("--max-time", "--max-runtime", "--run-timeout", "--time-limit", "--max-seconds")
_PLAIN_LIMITS = ("--timeout", "--timeout-seconds", "--timeout-secs", "--timeout-sec", "--timeout-s", "--deadline")
_QUEUE_LIMITS = ("--queue-timeout", "--wait-timeout", "--lock-timeout")
_COMMAND_FLAGS = ("--run", "--cmd", "--command", "--exec")
_COMMANDS = ("python", "pytest", "bash", "sh", "mpirun", "mpiexec", "torchrun", "ctest", "srun", "env")
_NOT_WRAPPERS = ("pytest", "ctest", "make", "tox", "cmake", "pip", "curl", "wget", "kubectl", "helm", "git")
_TAKE_WORDS_AS_DATA = ("bash", "sh", "zsh", "dash", "ksh", "xargs", "sbatch")
_ONLY_NAME_IT = frozenset({"echo", "printf", "grep", "pgrep", "pkill", "which", "install", "add"})


def configured(node: Node, context: Context) -> Outcome | None:
    """Plays the node if it is one of the project's `launch_wrappers`."""
    wrappers = context.project.options.launch_wrappers
    start = 1 if node.name in ("python", "bash", "sh") and len(node.argv) > 1 else 0
    wrapper = next((w for w in wrappers if program_name(w.name) == program_name(node.argv[start].data)), None)
    if wrapper is None:
        return None
    limit_flag = (wrapper.timeout_flag or "").replace("_", "-")
    flags, command = _own_flags(node.argv[start + 1 :], (limit_flag,), wrapper.arguments)
    node.limit = limit_from(flags.get(limit_flag), node.place, wrapper.timeout_flag or "")
    node.multi_rank = wrapper.multi_rank
    return _run(node, flags, command, context)


def evident(node: Node, context: Context) -> Outcome | None:
    """Plays the node if it is given both a time limit and a command."""
    if node.name in _NOT_WRAPPERS or not any(word.data.startswith(("--t", "--m", "--r", "--d")) for word in node.argv):
        return None
    flags, command = _own_flags(node.argv[2 if node.name == "python" else 1 :], _RUN_LIMITS + _PLAIN_LIMITS, None)
    name = next((name for name in _RUN_LIMITS + _PLAIN_LIMITS if flags.has(name)), None)
    if name is None or not (command or flags.has(*_COMMAND_FLAGS)):
        return None
    node.limit = limit_from(flags.get(name), node.place, name)
    # Beside a limit on the run, a plain `--timeout` is the wait for a device.
    waits = _QUEUE_LIMITS + (_PLAIN_LIMITS if name in _RUN_LIMITS else ())
    if wait := next((wait for wait in waits if flags.has(wait)), None):
        node.queue_limit = limit_from(flags.get(wait), node.place, wait)
    if node.name == "python":
        context.locate(node.argv[1].data)
    return _run(node, flags, command, context)


def given_tests(node: Node, context: Context) -> Outcome | None:
    """Plays a program or a Python script whose arguments end in a whole command that runs tests."""
    words = [word.data for word in node.argv]
    start = next((at for at in range(1 + (node.name == "python"), len(words)) if _runs_tests(words[at : at + 5])), 0)
    if not start or node.name in _NOT_WRAPPERS or not _ONLY_NAME_IT.isdisjoint(words[:start]):
        return None
    if any(below.argv[1:] and below.argv[-1] == node.argv[-1] for below, above in node.walk() if above):
        return None
    return run_below(node, node.argv[start:], context)


def passed_over(node: Node, context: Context) -> Outcome | None:
    """Plays the tests in a known wrapper's words, where an option that its table lacks has hidden them."""
    if node.name in _TAKE_WORDS_AS_DATA or any(below.name in ("pytest", "python") for below, _ in node.walk()):
        return None
    return given_tests(node, context)


def _runs_tests(words: list[str]) -> bool:
    match program_name(words[0]), words[1:]:
        case "python", ["-m", "pytest" | "unittest", *_]:
            return True
        case "python" | "pytest", rest:
            target = next((word for word in rest if not re.fullmatch("-[qsuvx]+", word)), "-")
            return not target.startswith("-") and roles.is_test(f"{target}/" if "." not in target else target)
    return False


def _own_flags(words: Sequence[Text], limits: tuple[str, ...], operands: int | None) -> tuple[Flags, Sequence[Text]]:
    """The wrapper's flags, and the command: after `--`, from a well-known program on, or after its own operands."""
    valued = (*limits, *_QUEUE_LIMITS, *_COMMAND_FLAGS)
    for index, word in enumerate(words):
        is_value = index > 0 and words[index - 1].data in _COMMAND_FLAGS
        if word.data == "--" or (not is_value and " " not in word.data and program_name(word.data) in _COMMANDS):
            return flags_anywhere(words[:index], valued=valued)[0], words[index + (word.data == "--") :]
    if operands is None:
        return flags_anywhere(words, valued=valued)[0], ()
    before = split_flags(words, valued=valued)
    after = split_flags(before.rest[operands:], valued=valued)
    return Flags(before.given + after.given), after.rest


def _run(node: Node, flags: Flags, command: Sequence[Text], context: Context) -> Outcome:
    text = flags.get(*_COMMAND_FLAGS) or (
        command[0] if len(command) == 1 and re.search(r"\s", command[0].data) else None
    )
    return run_text(node, text, context) if text else run_below(node, command, context)
