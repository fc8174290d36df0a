"""Commands that run in a container."""

import posixpath
import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.runners import compose
from rules.model.runners.images import Image, image_of
from rules.model.runners.launching import run_below
from rules.model.world.context import Context
from rules.model.world.flags import Flags, assignments, flag_set, flags_anywhere, split_flags
from rules.model.world.outcome import Outcome
from rules.model.world.programs import unknown_program
from rules.model.world.texts import PASSED, UNKNOWN, Text
from rules.model.world.tree import Loss, Node

# From `docker run --help`; the last line is podman's.
_SWITCHES = flag_set("""
    --rm --init --privileged --interactive --tty --detach --read-only --no-healthcheck --oom-kill-disable --quiet
    --publish-all --sig-proxy --disable-content-trust --use-api-socket -P -q -i -t -d
    --replace --rmi --no-hosts --env-host --http-proxy --read-only-tmpfs --tls-verify
""")
_BEFORE_THE_VERB = ("-c", "--context", "-H", "--host", "--config", "-l", "--log-level")
_APPTAINER_VALUED = flag_set("""
    -B --bind --mount --env --env-file --pwd --cwd -H --home -o --overlay -W --workdir -S --scratch --app --network
""")
_ENV = ("-e", "--env")
_BUILD_VALUED = flag_set("""
    -t --tag -f --file --target --build-arg --build-context --cache-from --cache-to --label --network --platform
    --progress --secret --ssh -o --output --shm-size --ulimit --builder --add-host
""")


class _Build(Context, frozen=True, kw_only=True):
    """How an image was built: in which folder, and with which arguments."""

    dockerfile: str
    target: str | None


def docker(node: Node, context: Context) -> Outcome:
    words = node.argv[1:] if node.name == "docker-compose" else split_flags(node.argv[1:], valued=_BEFORE_THE_VERB).rest
    words = words[1:] if words and words[0].data in ("container", "buildx") else words
    verb = words[0].data if words else ""
    if verb == "compose" or node.name == "docker-compose":
        return _compose(node, words[verb == "compose" :], context)
    if verb == "build":
        _note_build(words[1:], context)
    if verb not in ("run", "exec", "create"):
        return unknown_program(node, context)
    flags = split_flags(words[1:], switches=_SWITCHES, optional=())
    operands = flags.rest
    if flags.incomplete and operands and _is_program(operands[0].data):
        operands = (UNKNOWN, *operands)  # the unknown word was the image
    if not operands:
        return unknown_program(node, context)
    image = Image() if verb == "exec" else _image(operands[0].data, context)
    node.dockerfile = image.dockerfile
    start = replace(context, cwd=None, env=image.env, mounts=tuple(image.mounts))
    start = context.play.containers.get(operands[0].data, start) if verb == "exec" else start
    inner = _inside(flags, context, start, image.folder)
    inner = replace(context, cwd=inner.cwd, env=inner.env, mounts=inner.mounts)
    if name := flags.get("--name"):
        context.play.containers[name.data] = inner
    node.detached = flags.has("-d", "--detach")
    if entrypoint := flags.get("--entrypoint"):
        command = (*([entrypoint] if entrypoint.data else []), *operands[1:])
    else:
        command = (*image.entrypoint, *(operands[1:] or image.command))
    if verb == "create" or (node.detached and len(operands) < 3 - bool(entrypoint)):
        return unknown_program(node, context)
    if not command:
        node.opaque = "the image's own command is unknown"
    outcome = run_below(node, command, inner)
    return unknown_program(node, context) if node.detached else outcome


def _compose(node: Node, words: Sequence[Text], context: Context) -> Outcome:
    if (found := compose.as_docker_run(words, context)) is None:
        if any(word.data in ("run", "up", "exec") for word in words):
            node.opaque = "what the services run is not read"
        return unknown_program(node, context)
    outcome = run_below(node, [Text("docker"), *found[0]], context)
    if found[1]:
        return outcome
    for child in node.children:
        child.loss = Loss("compose-up", node.place)
    return replace(outcome, status=PASSED)


def may_pass_more(node: Node) -> bool:
    """Whether a wrapper may hand its command variables that the model does not see."""
    own = [word.data for word in node.argv[: len(node.argv) - len(node.children[0].argv)]] if node.children else []
    is_unknown = any(
        HOLE in word.partition("=")[0] and (word == HOLE or before in _ENV) for before, word in pairwise(own)
    )
    return (
        node.name == "ssh"
        or is_unknown
        or any(word.startswith(("--env-file", "--env-host", "--env-secret")) for word in own)
    )


def _key(tag: str) -> str:
    return f"image {tag.removesuffix(':latest')}"


def _note_build(words: Sequence[Text], context: Context) -> None:
    """For a later `docker run`, which reads the file only if it comes to that."""
    flags, operands = flags_anywhere(words, valued=_BUILD_VALUED)
    folder = context.path(operands[-1].data) if operands else None
    given = flags.get("-f", "--file")
    path = context.locate(given.data) if given else None if folder is None else posixpath.join(folder, "Dockerfile")
    arguments, target = assignments(flags.all("--build-arg")), flags.get("--target")
    if path and path in context.project:
        build = _Build(context.project, folder, arguments, dockerfile=path, target=target.data if target else None)
        context.play.containers.update({_key(tag.data): build for tag in flags.all("-t", "--tag")})


def _image(tag: str, context: Context) -> Image:
    build = context.play.containers.get(_key(tag)) if tag != HOLE else None
    if not isinstance(build, _Build):
        return Image()
    context.note(build.dockerfile)
    image = image_of(context.project, build.dockerfile, build.cwd, build.target, build.env)
    first = "".join(word.data for word in image.entrypoint[:1])
    if first.endswith(".sh") and not context.project.locate(first, None):
        image.entrypoint = ()  # a base image's script, which by custom ends in `exec "$@"`
    return image


def _is_program(word: str) -> bool:
    return bool(re.fullmatch(r"(.*/)?(bash|sh|python[\d.]*|pytest|torchrun|[^:]*\.(sh|py))", word))


def _inside(flags: Flags, host: Context, start: Context, usual_folder: str) -> Context:
    files = (path for word in flags.all("--env-file") if (path := host.locate(word.data)))
    lines = ((path, *row) for path in files for row in enumerate(host.project.lines(path, needed=False), 1))
    variables = [*(Text(line.strip(), (Place.at(path, number),)) for path, number, line in lines), *flags.all(*_ENV)]
    passed = {word.data: host.env[word.data] for word in variables if word.data in host.env}
    volumes = [*flags.all("-v", "--volume"), *map(_as_volume, flags.all("--mount"))]
    inner = start.within(env=passed | assignments(variables), mounts=(*_mounts(volumes, host), *start.mounts))
    folder = (flags.get("-w", "--workdir") or Text(usual_folder)).data
    return inner if folder == "/" else inner.within(cwd=inner.folder(folder))


def _as_volume(mount: Text) -> Text:
    fields = dict(part.partition("=")[::2] for part in mount.data.split(","))
    return Text(f"{fields.get('source') or fields.get('src', HOLE)}:{fields.get('target') or fields.get('dst', '')}")


def _mounts(volumes: list[Text], host: Context) -> list[tuple[str, str]]:
    pairs = (volume.data.split(":")[:2] for volume in volumes if ":" in volume.data)
    found = [(inside.rstrip("/"), host.path(outside)) for outside, inside in pairs if inside.startswith("/")]
    return sorted(((inside, folder) for inside, folder in found if folder is not None), reverse=True)


def apptainer(node: Node, context: Context) -> Outcome:
    words = split_flags(node.argv[1:]).rest
    if len(words) > 1 and words[0].data in ("exec", "run"):
        flags = split_flags(words[1:], valued=_APPTAINER_VALUED, optional=())
        inner = context.within(
            env=assignments(flags.all("--env")), mounts=tuple(_mounts(flags.all("-B", "--bind"), context))
        )
        return run_below(node, flags.rest[1:], inner)
    return unknown_program(node, context)
