"""A Dockerfile's instructions, by stage. Source: the Dockerfile reference."""

import re

from msgspec import Struct

from rules.core.place import Place


class Instruction(Struct, frozen=True):
    word: str
    """In upper case."""
    text: str
    place: Place


def parse_dockerfile(path: str, text: str) -> list[Instruction]:
    found: list[Instruction] = []
    parts: list[str] = []
    start, document = 0, ""
    for number, line in enumerate(text.split("\n"), 1):
        if document or not line.strip() or line.lstrip().startswith("#"):
            document = "" if line.strip() == document else document
            continue
        start = start if parts else number
        parts.append(line.rstrip().removesuffix("\\"))
        if not line.rstrip().endswith("\\"):
            word, rest = [*"".join(parts).split(None, 1), "", ""][:2]
            found.append(Instruction(word.upper(), rest.strip(), Place(path, start, number)))
            parts, document = [], "".join(re.findall(r"""<<-?["']?(\w+)""", rest)[-1:])
    return found


def stage_of(instructions: list[Instruction], target: str | None) -> list[Instruction]:
    """Those that make the target stage, or else the last one, after those of the stages that it starts from."""
    stages: dict[str, list[Instruction]] = {}
    current: list[Instruction] = []
    for each in instructions:
        if each.word == "FROM":
            words = [word.lower() for word in each.text.split() if not word.startswith("--")] or [""]
            current = stages[words[-1] if words[1:] else ""] = [*stages.get(words[0], ())]
        else:
            current.append(each)
    return stages.get(target.lower(), []) if target else current if stages else []
