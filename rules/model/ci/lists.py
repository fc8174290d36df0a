"""Test lists in YAML or JSON whose entries hold a command and its time limit. Each entry is a lane."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from msgspec.structs import replace

from rules.core import roles
from rules.core.regex import regex
from rules.model.ci.blocks import STRICT, Blocks
from rules.model.ci.data import scalar
from rules.model.ci.lane import MAX_PARTS, Lane
from rules.model.ci.limits import MINUTE, limit_from
from rules.model.shell.run import Snippet
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml, parse_yaml

# A bare `timeout` could be in any unit, so only a key that names its unit counts.
_LIMIT_KEY = regex(r"time(?:out|[-_]?limit)[-_]?(?:in[-_])?(m|mins?|minutes|s|secs?|seconds)\b", re.IGNORECASE)
_COMMAND_KEYS = ("test_script", "test_command", "command", "commands", "cmd", "script")
_OTHER_READERS = (".github/workflows/", ".github/actions/", ".buildkite/")


def list_files(project: Project) -> list[str]:
    data = (path for path in project.paths if path.endswith((".yml", ".yaml", ".json")))
    named = (path for path in data if roles.is_ci(path) and not path.startswith(_OTHER_READERS))
    return [path for path in named if _LIMIT_KEY.search(project.text(path, needed=False) or "")]


def read_list(project: Project, path: str) -> list[Lane]:
    table = project.parsed(path, parse_yaml, needed=False)
    if not table or table["steps"] or table["runs"] or is_workflow(table):
        return []
    return [_lane(project, name, entry) for name, entry in islice(_entries(path, table), MAX_PARTS)]


def is_workflow(table: Yaml) -> bool:
    """Such a file is run by GitHub, or, where GitHub does not look, by nothing."""
    return bool(table["jobs"]) and "on" in table


def _entries(name: str, node: Yaml) -> Iterator[tuple[str, Yaml]]:
    if any(map(_LIMIT_KEY.fullmatch, node.fields)) and any(key in node for key in _COMMAND_KEYS):
        yield node["name"].text or node["id"].text or name, node
        return
    for key, inner in (*node.fields.items(), *((name, item) for item in node.items)):
        yield from _entries(key, inner)


def _lane(project: Project, name: str, entry: Yaml) -> Lane:
    place = replace(entry.place, end_line=entry.place.line)
    lay_out = partial(_lay_out, name, entry)
    return Lane(
        project=project,
        system="script",
        path=place.path,
        job=name,
        title=name,
        place=place,
        spec=entry,
        lay_out=lay_out,
    )


def _lay_out(name: str, entry: Yaml, blocks: Blocks) -> Node:
    blocks.job = name
    key = next(filter(None, map(_LIMIT_KEY.fullmatch, entry.fields)))
    stated, unit = entry[key[0]], MINUTE if key[1].lower().startswith("m") else 1
    limit = limit_from(scalar(stated), stated.place, key[0], unit)
    root = Node(kind=Kind.LANE, name=name, place=entry.place, symbol=name, limit=limit)
    field = next(field for field in _COMMAND_KEYS if field in entry)
    pieces = [Snippet(line.text, line.place) for line in entry[field] if line.text]
    if pieces and field != "commands":  # a list here is one command's words
        pieces = [Snippet(" ".join(piece.text for piece in pieces), entry[field].place)]
    root.children = [blocks.run(pieces, {}, "", STRICT)] if pieces else []
    return root
