"""The global rank as a device index in shell, CI files and C, where it is written in few ways."""

import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.regex import regex
from rules.legacy.libraries import GLOBAL_RANK_VARIABLES, LOCAL_RANK_VARIABLES, VISIBILITY_VARIABLE

SCRIPT_SUFFIXES = (".sh", ".bash", ".sbatch", ".slurm", ".yml", ".yaml")
NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".hip")

_RANK = "|".join(sorted(GLOBAL_RANK_VARIABLES))
_EXPORT = regex(
    rf"""{VISIBILITY_VARIABLE.pattern}=\\?["']?\\?\$\{{?(?P<rank>{_RANK})(:-\d)?\}}?(?=[\s"';\\]|$)""",
)
_WORLD_RANK = regex(r"MPI_Comm_rank\s*\(\s*MPI_COMM_WORLD\s*,\s*&\s*(\w+)\s*\)")
_SET_DEVICE = regex(r"\b(?:cuda|hip)SetDevice\s*\(\s*(\w+)\s*\)")


class Use(Struct, frozen=True):
    line: int
    rank: str
    mended: str = ""
    """The line with the local rank in its place, where the launcher provides one."""


def ranks_as_devices(path: str, text: str) -> Iterator[Use]:
    if "_VISIBLE_DEVICES" not in text and "SetDevice" not in text:
        return
    in_c = path.endswith(NATIVE_SUFFIXES)
    world_ranks = set(_WORLD_RANK.findall(text))
    for number, line in enumerate(text.split("\n"), 1):
        match = (_SET_DEVICE if in_c else _EXPORT).search(line)
        if not match or re.search(r"^\s*(#|/?\*)|//", line[: match.start()]):
            continue
        rank = match[1] if in_c else match["rank"]
        # Once the file gives the variable a value of its own, it may be anything.
        if re.search(rf"\b{rank}\s*(%=|=(?!=|\s*-?[01]\s*[;,]))|\bfor {rank} in", text):
            continue
        if in_c and rank in world_ranks:
            yield Use(number, rank)
        elif not in_c:
            start, end = match.span("rank")
            local = LOCAL_RANK_VARIABLES.get(rank)
            yield Use(number, rank, line[:start] + local + line[end:] if local else "")
