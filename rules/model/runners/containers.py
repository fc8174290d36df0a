"""Commands that run in a container."""

import re

from msgspec.structs import replace

from rules.core.values import HOLE, Value
from rules.model.machine import run_below
from rules.model.world.context import Context
from rules.model.world.flags import Flags, assignments, flag_set, split_flags
from rules.model.world.tree import Node, Word

_SWITCHES = flag_set("""
    --rm --init --privileged --interactive --tty --detach --read-only --no-healthcheck --oom-kill-disable --quiet
    --publish-all --sig-proxy --replace -P -q -i -t -d -it -ti -dt -td -di -id -itd -dit -tid -idt -dti
""")


def docker(node: Node, context: Context) -> None:
    words = node.argv[2:] if len(node.argv) > 1 and node.argv[1].data == "container" else node.argv[1:]
    verb = words[0].data if words else ""
    if verb == "compose" and any(word.data in ("run", "up", "exec") for word in words):
        node.opaque = "what the services run is not read"
    if verb not in ("run", "exec", "create"):
        return
    flags = split_flags(words[1:], switches=_SWITCHES)
    operands = flags.rest
    if flags.incomplete and operands and _is_program(operands[0].data):
        operands = (Value(HOLE), *operands)  # the unknown word was the image
    if not operands:
        return
    fresh = replace(context, cwd=None, env={}, mounts=())
    inner = _inside(flags, context, context.play.containers.get(operands[0].data, fresh) if verb == "exec" else fresh)
    inner = replace(inner, stack=context.stack, symbol=context.symbol, stdin=context.stdin)
    if name := flags.get("--name"):
        context.play.containers[name.data] = inner
    node.detached = any(flag == "--detach" or re.fullmatch(r"-[it]*d[it]*", flag) for flag, _ in flags.given)
    entrypoint = flags.get("--entrypoint")
    command = (*([entrypoint] if entrypoint and entrypoint.data else []), *operands[1:])
    if verb == "create" or (node.detached and len(command) < 2):
        return
    if not command:
        node.opaque = "the image's own command is unknown"
    run_below(node, command, inner)


def _is_program(word: str) -> bool:
    return bool(re.fullmatch(r"(.*/)?(bash|sh|python[\d.]*|pytest|torchrun|[^:]*\.(sh|py))", word))


def _inside(flags: Flags, host: Context, start: Context) -> Context:
    variables = flags.all("-e", "--env")
    passed = {word.data: host.env[word.data] for word in variables if word.data in host.env}
    volumes = [*flags.all("-v", "--volume"), *map(_as_volume, flags.all("--mount"))]
    inner = start.within(env=passed | assignments(variables), mounts=(*_mounts(volumes, host), *start.mounts))
    folder = flags.get("-w", "--workdir")
    return inner.within(cwd=inner.folder(folder.data)) if folder else inner


def _as_volume(mount: Word) -> Word:
    fields = dict(part.partition("=")[::2] for part in mount.data.split(","))
    return Value(f"{fields.get('source') or fields.get('src', HOLE)}:{fields.get('target') or fields.get('dst', '')}")


def _mounts(volumes: list[Word], host: Context) -> list[tuple[str, str]]:
    pairs = (volume.data.split(":")[:2] for volume in volumes if ":" in volume.data)
    found = [(inside.rstrip("/"), host.path(outside)) for outside, inside in pairs if inside.startswith("/")]
    return sorted(((inside, folder) for inside, folder in found if folder is not None), reverse=True)


def apptainer(node: Node, context: Context) -> None:
    if len(node.argv) > 2 and node.argv[1].data in ("exec", "run"):
        flags = split_flags(node.argv[2:], valued=("-B", "--bind", "--env", "--pwd", "-H", "--home", "--overlay"))
        inner = context.within(
            env=assignments(flags.all("--env")), mounts=tuple(_mounts(flags.all("-B", "--bind"), context))
        )
        run_below(node, flags.rest[1:], inner)
