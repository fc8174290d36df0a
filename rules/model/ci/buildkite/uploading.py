"""What `buildkite-agent pipeline upload` makes of the dollars in a command, before any shell sees them.

The grammar is that of parser.go in buildkite/interpolate. The values are the uploading job's and the pipeline's `env`.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.shell.run import Snippet
from rules.model.world.tree import Environment

_DOLLAR = regex(
    r"\\\\|(?P<escaped>[$\\]\$)|\$(?P<bare>[A-Za-z]\w*)|\$\{(?P<braced>[A-Za-z]\w*)(?::?-(?P<default>[^${}]*))?\}"
)
_ASSIGNED = regex(r"(?:^|[\s;&|(])(?:([A-Za-z]\w*)\+?=([^\s;&|]*)|(?:for|read(?: -r)?) +([A-Za-z]\w*))", re.MULTILINE)


def uploaded(pieces: Sequence[Snippet], shared: Environment, own: Environment) -> list[Snippet]:
    """A variable stays in place where the shell would find the same value, so that it keeps its origins."""
    too_late = {name for piece in pieces for name in _set_by(piece.text)}

    def filled(match: re.Match[str]) -> str:
        name = match["bare"] or match["braced"]
        if name not in too_late and name not in own:
            return "$" if match["escaped"] else match[0]
        if name in shared:
            return shared[name].data
        # A step's `env` is not there yet either, but a project's own generator may have filled it in.
        return HOLE if name in own else match["default"] or ""

    return [replace(piece, text=_DOLLAR.sub(filled, piece.text)) for piece in pieces]


def _set_by(script: str) -> set[str]:
    """Without those that it extends, as in `PATH=$PATH:bin`, which the uploading job has too."""
    found = _ASSIGNED.findall(script)
    extended = {name for name, value, _ in found if name and re.search(rf"(?<![$\\])\$\{{?{name}\b", value)}
    return {name or looped for name, _, looped in found} - extended
