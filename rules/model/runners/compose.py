"""What `docker compose run` and `up` start. Source: the Compose Specification, and the reference of each command."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from rules.core.regex import regex
from rules.core.values import HOLE, ROOT
from rules.model.world.context import Context
from rules.model.world.flags import Flags, flags_anywhere, split_flags
from rules.model.world.texts import Text
from rules.syntax.yaml_nodes import Yaml, parse_yaml

FILES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_VALUED = ("-f", "--file", "-p", "--project-name", "--profile", "--env-file", "--progress", "--ansi")
_RUN_VALUED = ("-e", "--env", "-v", "--volume", "-w", "--workdir", "--entrypoint", "--name", "-u", "--user", "-p")
_UP_VALUED = ("--exit-code-from", "--pull", "--scale", "-t", "--timeout", "--attach")
_KEEPS_STATUS = ("--exit-code-from", "--abort-on-container-exit", "--abort-on-container-failure")
_REFERENCE = regex(r"\$(?:(\$)|(\w+)|\{(\w+)[^}]*\})")


def as_docker_run(words: Sequence[Text], context: Context) -> tuple[list[Text], bool] | None:
    """The words after `docker` that start the same container, and whether its status counts. None if unknown."""
    options = split_flags(words, valued=_VALUED)
    verb, rest = "".join(word.data for word in options.rest[:1]), options.rest[1:]
    if verb == "run":
        flags = split_flags(rest, valued=_RUN_VALUED)
        names, command = flags.rest[:1], flags.rest[1:]
    else:
        (flags, listed), command = flags_anywhere(rest, valued=_UP_VALUED), ()
        names = tuple(flags.all("--exit-code-from") or listed)
    if verb not in ("run", "up") or not (services := _services(options, context)):
        return None
    chosen = [services[name.data] for name in names] or list(services.fields.values())
    is_unknown = options.incomplete or flags.incomplete or flags.has("-d", "--detach", "--wait", "--no-start")
    if is_unknown or len(chosen) != 1 or not chosen[0] or chosen[0]["extends"]:
        return None
    service = chosen[0]
    entrypoint = [] if flags.has("--entrypoint") else _command(service["entrypoint"], context)
    command = (*entrypoint, *(command or _command(service["command"], context)))
    own = [word for name, value in flags.given if name in _RUN_VALUED and verb == "run" for word in (Text(name), value)]
    argv = [Text("run"), *_options(service, context), *own, Text(service["image"].text or "built"), *command]
    return (argv, verb == "run" or flags.has(*_KEEPS_STATUS)) if command else None


def _services(options: Flags, context: Context) -> Yaml | None:
    project, folder = context.project, context.cwd or ""
    paths = [context.locate(word.data) for word in options.all("-f", "--file")]
    if not paths and "COMPOSE_FILE" not in context.env:
        found = (posixpath.join(folder, name) for name in FILES)
        paths = [path for each in found for path in (each, each.replace(".y", ".override.y")) if path in project]
    document = project.parsed(paths[0], parse_yaml, needed=False) if len(paths) == 1 and paths[0] else None
    if document is None:
        return None
    context.note(document.place.path)
    return document["services"]


def _word(node: Yaml, context: Context, text: str | None = None) -> Text:
    def value(found: re.Match[str]) -> str:
        given = context.env.get(found[2] or found[3] or "")
        return found[1] or (given.data if given and given.data else HOLE)

    return Text(_REFERENCE.sub(value, (node.text or "") if text is None else text), (node.place,))


def _command(node: Yaml, context: Context) -> list[Text]:
    if node.items:
        return [_word(item, context) for item in node.items]
    whole = _word(node, context)
    try:
        return [whole.reading(word) for word in shlex.split(whole.data[:10_000])]
    except ValueError:
        return []


def _options(service: Yaml, context: Context) -> Iterator[Text]:
    home = f"{ROOT}/{posixpath.dirname(service.place.path)}".rstrip("/")
    if service["env_file"]:
        yield Text(f"--env-file={HOLE}")
    variables = service["environment"]
    for item in variables.items:
        yield from (Text("-e"), _word(item, context))
    for name, value in variables.fields.items():
        yield from (Text("-e"), _word(value, context, f"{name}={value.text}" if value.text else name))
    for volume in (_word(item, context) for item in service["volumes"].items if (item.text or "").startswith(".")):
        yield from (Text("-v"), volume.reading(f"{home}/{volume.data}"))
    if service["working_dir"]:
        yield from (Text("-w"), _word(service["working_dir"], context))
