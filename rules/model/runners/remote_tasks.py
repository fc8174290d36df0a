"""Clients that run a command on a cluster or in a cloud, and may wait for it."""

from msgspec.structs import replace

from rules.model.runners.launching import run_below
from rules.model.world.context import Context
from rules.model.world.durations import limit_from
from rules.model.world.flags import assignments, flags_anywhere
from rules.model.world.outcome import Outcome
from rules.model.world.programs import unknown_program
from rules.model.world.tree import Node

_GANTRY_VALUED = ("--timeout", "--task-timeout", "--env", "--env-secret")


def gantry(node: Node, context: Context) -> Outcome:
    """Beaker's client. Source: `gantry run --help`."""
    words = [word.data for word in node.argv]
    if "--" not in words[:-1] or "run" not in words[: words.index("--")] or "--dry-run" in words:
        return unknown_program(node, context)
    own, command = node.argv[1 : words.index("--")], node.argv[words.index("--") + 1 :]
    flags = flags_anywhere(own, valued=_GANTRY_VALUED)[0]
    wait, cap = flags.get("--timeout"), flags.get("--task-timeout")
    node.detached = wait.data == "0" if wait else not flags.has("--show-logs")
    if cap:
        node.limit = limit_from(cap, node.place, "--task-timeout")
    elif wait and wait.data != "-1":
        node.limit = limit_from(wait, node.place, "--timeout")
    # The task starts in a clone of the repository, with none of the caller's variables.
    outcome = run_below(node, command, replace(context, cwd="", env=assignments(flags.all("--env"))))
    return unknown_program(node, context) if node.detached else outcome
