"""Commands that run in a container."""

import re

from msgspec.structs import replace

from rules.core.values import HOLE
from rules.model.runners.launching import run_below
from rules.model.world.context import Context
from rules.model.world.flags import Flags, assignments, flag_set, split_flags
from rules.model.world.outcome import Outcome
from rules.model.world.programs import unknown_program
from rules.model.world.texts import UNKNOWN, Text
from rules.model.world.tree import Node

_SWITCHES = flag_set("""
    --rm --init --privileged --interactive --tty --detach --read-only --no-healthcheck --oom-kill-disable --quiet
    --publish-all --sig-proxy --replace -P -q -i -t -d -it -ti -dt -td -di -id -itd -dit -tid -idt -dti
""")


def docker(node: Node, context: Context) -> Outcome:
    words = node.argv[2:] if len(node.argv) > 1 and node.argv[1].data == "container" else node.argv[1:]
    verb = words[0].data if words else ""
    if verb == "compose" and any(word.data in ("run", "up", "exec") for word in words):
        node.opaque = "what the services run is not read"
    if verb not in ("run", "exec", "create"):
        return unknown_program(node, context)
    flags = split_flags(words[1:], switches=_SWITCHES)
    operands = flags.rest
    if flags.incomplete and operands and _is_program(operands[0].data):
        operands = (UNKNOWN, *operands)  # the unknown word was the image
    if not operands:
        return unknown_program(node, context)
    fresh = replace(context, cwd=None, env={}, mounts=())
    inner = _inside(flags, context, context.play.containers.get(operands[0].data, fresh) if verb == "exec" else fresh)
    inner = replace(context, cwd=inner.cwd, env=inner.env, mounts=inner.mounts)
    if name := flags.get("--name"):
        context.play.containers[name.data] = inner
    node.detached = any(flag == "--detach" or re.fullmatch(r"-[it]*d[it]*", flag) for flag, _ in flags.given)
    entrypoint = flags.get("--entrypoint")
    command = (*([entrypoint] if entrypoint and entrypoint.data else []), *operands[1:])
    if verb == "create" or (node.detached and len(command) < 2):
        return unknown_program(node, context)
    if not command:
        node.opaque = "the image's own command is unknown"
    outcome = run_below(node, command, inner)
    return unknown_program(node, context) if node.detached else outcome


def _is_program(word: str) -> bool:
    return bool(re.fullmatch(r"(.*/)?(bash|sh|python[\d.]*|pytest|torchrun|[^:]*\.(sh|py))", word))


def _inside(flags: Flags, host: Context, start: Context) -> Context:
    variables = flags.all("-e", "--env")
    passed = {word.data: host.env[word.data] for word in variables if word.data in host.env}
    volumes = [*flags.all("-v", "--volume"), *map(_as_volume, flags.all("--mount"))]
    inner = start.within(env=passed | assignments(variables), mounts=(*_mounts(volumes, host), *start.mounts))
    folder = flags.get("-w", "--workdir")
    return inner.within(cwd=inner.folder(folder.data)) if folder else inner


def _as_volume(mount: Text) -> Text:
    fields = dict(part.partition("=")[::2] for part in mount.data.split(","))
    return Text(f"{fields.get('source') or fields.get('src', HOLE)}:{fields.get('target') or fields.get('dst', '')}")


def _mounts(volumes: list[Text], host: Context) -> list[tuple[str, str]]:
    pairs = (volume.data.split(":")[:2] for volume in volumes if ":" in volume.data)
    found = [(inside.rstrip("/"), host.path(outside)) for outside, inside in pairs if inside.startswith("/")]
    return sorted(((inside, folder) for inside, folder in found if folder is not None), reverse=True)


def apptainer(node: Node, context: Context) -> Outcome:
    if len(node.argv) > 2 and node.argv[1].data in ("exec", "run"):
        flags = split_flags(node.argv[2:], valued=("-B", "--bind", "--env", "--pwd", "-H", "--home", "--overlay"))
        inner = context.within(
            env=assignments(flags.all("--env")), mounts=tuple(_mounts(flags.all("-B", "--bind"), context))
        )
        return run_below(node, flags.rest[1:], inner)
    return unknown_program(node, context)
