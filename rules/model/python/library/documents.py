"""JSON, YAML, TOML and CSV. Each value that comes from a file keeps its own line."""

import csv
import json
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.model.python.containers import Table
from rules.model.python.library.strings import WHOLE_FILE
from rules.model.python.objects import Arguments, Native, unwrapped
from rules.model.python.plain import NotKnownError, call_pure, known_text, lifted, plain
from rules.model.python.values import Many, Val
from rules.model.python.walker import MAX_ITEMS, Walker
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[{\n]|[^\s,:\]}\["{]+')
_MAX_DOTS = 64
_SCALAR_TAGS = ("null", "bool", "int", "float", "str")


def _document(module: str, error: str, parse: Callable[[Walker, Val, str], Val]) -> Native:
    def run(it: Walker, given: Arguments) -> Val:
        source = given.get(0)
        if type(unwrapped(source).data) is bytes:
            source = source.reading(unwrapped(source).data.decode(errors="replace"))
        if (text := known_text(source)) is None:
            return it.unknown(f"what is read as {module.removesuffix('lib').upper()} is not known", source)
        it.spend(len(text) >> 3)
        try:
            return parse(it, source, text)
        except (RecursionError, NotKnownError):
            return it.unknown("the document is too deep or too large to work out", source)
        except (ValueError, yaml.YAMLError, UnreadableError):
            it.raise_(it.new_error(it.library(module, error).data, it.unknown("the message", source, kind=str)))

    return Native(run)


def _at_line(source: Val, line: int) -> Val:
    is_file = len(source.origins) == 1 and source.origins[0].note == WHOLE_FILE
    return Val(None, (Place.at(source.origins[0].path, line),), source.marks) if is_file else source


class _Pairs(list[tuple[str, Any]]):
    pass


def _json(it: Walker, source: Val, text: str) -> Val:
    def lines() -> Iterator[int]:
        line = 1
        for token in _JSON_TOKEN.finditer(text):
            if token[0] == "\n":
                line += 1
            else:
                yield line

    def placed(real: Any, at: Iterator[int]) -> Val:
        like = _at_line(source, next(at, 1))
        it.spend()
        if isinstance(real, _Pairs):
            entries: dict[Any, tuple[Val, Val]] = {key: (placed(key, at), placed(item, at)) for key, item in real}
            return like.reading(Table(it.heap, entries))
        return it.new_list([placed(item, at) for item in real], like) if type(real) is list else lifted(it, real, like)

    return placed(json.loads(text, object_pairs_hook=_Pairs), lines())


def _yaml(it: Walker, source: Val, text: str) -> Val:
    def placed(node: Yaml) -> Val:
        like = _at_line(source, node.place.line)
        it.spend(2)
        if node.text is not None or node.tag:
            return _yaml_scalar(it, node, like)
        if node.fields or node.style == "{":
            pairs = ((_yaml_scalar(it, Yaml(item.place, key), like), placed(item)) for key, item in node.fields.items())
            return like.reading(Table(it.heap, {key.data: (key, item) for key, item in pairs}))
        return it.new_list([placed(item) for item in node.items], like) if node.items or node.style == "[" else like

    return placed(parse_yaml("", text))


def _yaml_scalar(it: Walker, node: Yaml, like: Val) -> Val:
    text = node.text or ""
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (not node.style, False)) if len(text) < 99 else "str"  # type: ignore[no-untyped-call]
    if node.tag or tag.rpartition(":")[2] not in _SCALAR_TAGS:
        return it.unknown("the YAML value is not modelled", like)
    if tag.endswith("str"):
        return like.reading(text)
    return lifted(it, yaml.constructor.SafeConstructor().construct_object(yaml.ScalarNode(tag, text)), like)


def _toml(it: Walker, source: Val, text: str) -> Val:
    if any(line.count(".") > _MAX_DOTS for line in text.split("\n")):  # a dotted key costs the square of its parts
        raise NotKnownError
    return lifted(it, tomllib.loads(text), source)


def _dumps(it: Walker, given: Arguments) -> Val:
    named = {name: value for name, value in given.named.items() if name != "default"}
    layout = [named.get(name, Val(None)).data for name in ("indent", "separators")]
    is_modest = (layout[0] is None or layout[0] in range(9)) and (
        layout[1] is None or (type(layout[1]) is tuple and all(len(known_text(p) or "...") < 3 for p in layout[1]))
    )
    if not is_modest or not named.keys() <= {"indent", "separators", "sort_keys", "ensure_ascii"}:
        return it.unknown("this way of writing JSON is not modelled", *given.values, kind=str)
    return call_pure(it, json.dumps, Arguments(given.positional[:1], named), str)


def _rows(it: Walker, given: Arguments) -> Val:
    lines = it.items(given.get(0))
    try:
        options = {name: plain(it, value) for name, value in given.named.items()}
        reader = csv.reader([plain(it, line) for line in lines], **options)
        rows = [lifted(it, row, lines[reader.line_num - 1]) for row in reader]
    except (NotKnownError, csv.Error, TypeError, ValueError):
        return it.new_list([Val(Many(), (), it.unknown("what is read as CSV is not known", *lines[-4:]).marks)])
    return it.new_list(rows[:MAX_ITEMS], given.get(0))


FOR_JSON = {"loads": _document("json", "JSONDecodeError", _json), "dumps": Native(_dumps)}
FOR_YAML = {"_parse": _document("yaml", "YAMLError", _yaml)}
FOR_TOML = {"loads": _document("tomllib", "TOMLDecodeError", _toml)}
FOR_CSV = {"_rows": Native(_rows)}
