"""Clients that run a command on a cluster or in a cloud, and may wait for it."""

import re

from msgspec.structs import replace

from rules.model.runners.launching import run_below
from rules.model.world.context import Context
from rules.model.world.durations import limit_from, seconds_of
from rules.model.world.flags import assignments, flags_anywhere
from rules.model.world.outcome import Outcome
from rules.model.world.programs import unknown_program
from rules.model.world.tree import Node

_GANTRY_VALUED = ("--timeout", "--task-timeout", "--env", "--env-secret")
_WAITS = (
    (("kubectl", "wait"), "--timeout", None),
    (("gcloud", "builds", "submit"), "--timeout", None),
    (("gcloud", "run", "jobs", "execute"), "--task-timeout", "--wait"),
)
"""The words of a command, its limit, and the flag without which it does not wait. From each one's reference."""


def _seconds(text: str) -> float | None:
    """Such as `1h30m`."""
    parts = [seconds_of(part) for part in re.findall(r"[^a-z]+[a-z]*", text)[:4]]
    return sum(filter(None, parts)) if parts and None not in parts else None


def waiting_client(node: Node, context: Context) -> Outcome:
    """What it waits for is not known, but how long is."""
    flags, operands = flags_anywhere(node.argv[1:], valued=("--timeout", "--task-timeout", "-n", "--namespace"))
    words = (node.name, *(word.data for word in operands))
    for command, name, needed in _WAITS:
        # Whatever else kubectl waits for comes at once, and its limit only guards against a hang.
        is_work = node.name != "kubectl" or any("complete" in word.data.lower() for word in node.argv)
        if (
            words[: len(command)] == command
            and is_work
            and not flags.has("--async")
            and (not needed or flags.has(needed))
        ):
            node.limit = limit_from(flags.get(name), node.place, name, _seconds)
    return unknown_program(node, context)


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
        node.limit = limit_from(cap, node.place, "--task-timeout", _seconds)
    elif wait and wait.data != "-1":
        node.limit = limit_from(wait, node.place, "--timeout", _seconds)
    # The task starts in a clone of the repository, with none of the caller's variables.
    outcome = run_below(node, command, replace(context, cwd="", env=assignments(flags.all("--env"))))
    return unknown_program(node, context) if node.detached else outcome
