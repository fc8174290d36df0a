"""What a Dockerfile leaves in its image for a container: variables, a folder, the repository's files and a command."""

import json
import posixpath
import re
import shlex
from collections.abc import Mapping

from msgspec import Struct, field

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.world.texts import Text
from rules.repo.project import Project, repository_path
from rules.syntax.dockerfile import Instruction, parse_dockerfile, stage_of

_REFERENCE = regex(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?[^}]*\})")
_MAX_TEXT = 10_000


class Image(Struct):
    dockerfile: str = ""
    env: dict[str, Text] = field(default_factory=dict)
    folder: str = "/"
    mounts: list[tuple[str, str]] = field(default_factory=list)
    entrypoint: tuple[Text, ...] = ()
    command: tuple[Text, ...] = ()


def image_of(project: Project, path: str, folder: str | None, target: str | None, given: Mapping[str, Text]) -> Image:
    """`folder` is the build's context, and `given` are its arguments, which no container sees."""
    image, arguments = Image(path), dict[str, str]()
    for each in stage_of(project.parsed(path, parse_dockerfile, needed=False) or [], target):
        known = arguments | {name: value.data for name, value in image.env.items()}
        words = _words(_filled(each.text, known)) if each.word in ("ARG", "ENV", "WORKDIR", "COPY", "ADD") else []
        match each.word, [word for word in words if not word.startswith("--")]:
            case "ARG", _:
                for name, equals, default in (word.partition("=") for word in words):
                    arguments[name] = given[name].data if name in given else default if equals else HOLE
            case "ENV", [name, *rest]:
                pairs = [word.partition("=")[::2] for word in words] if "=" in name else [(name, " ".join(rest))]
                image.env |= {name: Text(value, (each.place,)) for name, value in pairs}
            case "WORKDIR", [where]:
                image.folder = posixpath.normpath(posixpath.join(image.folder, where))
            case "COPY" | "ADD", [source, where] if "--from" not in each.text:
                if (copied := repository_path(source, folder)) is not None and copied not in project:
                    image.mounts.insert(0, (posixpath.normpath(posixpath.join(image.folder, where)), copied))
            case "ENTRYPOINT", _:
                image.entrypoint = _command(each)
            case "CMD", _:
                image.command = _command(each)
    return image


def _filled(text: str, known: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        given = known.get(found[1] or found[2], HOLE)
        return found[3] if found[3] is not None and not given else given

    return _REFERENCE.sub(value, text[:_MAX_TEXT])[:_MAX_TEXT]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _command(instruction: Instruction) -> tuple[Text, ...]:
    try:
        words = json.loads(instruction.text)
    except (ValueError, RecursionError):
        words = None
    words = words if isinstance(words, list) else ["sh", "-c", instruction.text]
    return tuple(Text(str(word), (instruction.place,)) for word in words)
