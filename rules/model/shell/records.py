"""The contents of a JSON or YAML data file, in which every part knows its line."""

import json
import re
from typing import TYPE_CHECKING, Any

from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.core.values import Value
from rules.model.shell.patterns import TooHardError
from rules.model.world.texts import Lines, Text, joined
from rules.syntax.yaml_nodes import Yaml, parse_yaml

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

Datum = Value[Any]
"""A scalar, or a list or dictionary of further data."""
_MAX_NODES = 20_000


def read_file(shell: "Shell", name: str) -> Datum:
    path = shell.here.locate(name) if shell.written(Text(name)) is None else None
    document = shell.context.project.parsed(path, parse_yaml, needed=not shell.surveying) if path else None
    if document is None or document.size > _MAX_NODES:
        raise TooHardError
    shell.context.spend(document.size // 50)
    return _datum(document, None)


def read_lines(lines: Lines | None) -> Datum:
    """What is piped in. A record on one line keeps that line's origins."""
    text = joined(lines or (), "\n")
    if not lines or not text.known:
        raise TooHardError
    try:
        document = parse_yaml("input.json", text.data)
    except UnreadableError:
        raise TooHardError from None
    if document.size > _MAX_NODES:
        raise TooHardError
    return _datum(document, lines)


def _datum(node: Yaml, lines: Lines | None) -> Datum:
    origins: tuple[Place, ...] = (node.place,) if lines is None else lines[min(node.place.line, len(lines)) - 1].origins
    if node.text is not None:
        return Value(node.text if node.style else _plain(node.text), origins)
    if node.fields:
        return Value({key: _datum(field, lines) for key, field in node.fields.items()}, origins)
    return Value([_datum(item, lines) for item in node.items] if node.items else None, origins)


def _plain(text: str) -> object:
    if re.fullmatch(r"-?\d{1,18}(\.\d{1,9})?", text):
        return float(text) if "." in text else int(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def bare(datum: Datum) -> Any:
    """The same data without its origins."""
    if isinstance(datum.data, dict):
        return {key: bare(item) for key, item in datum.data.items()}
    return [bare(item) for item in datum.data] if isinstance(datum.data, list) else datum.data


def as_json(datum: Datum) -> str:
    return json.dumps(bare(datum), separators=(",", ":"), ensure_ascii=False)
