"""YAML and JSON as nodes that know their lines. Nothing is constructed, so no tag can run anything."""

import re
from collections import Counter
from collections.abc import Iterator

import yaml
from msgspec import Struct, field

from rules.core.errors import UnreadableError
from rules.core.place import Place

MAX_DEPTH = 100
MAX_NODES = 300_000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Yaml(Struct, frozen=True, eq=False):
    """A scalar, a sequence or a mapping. Asking for what is not there gives a node that is false, never an error."""

    place: Place
    """For a block scalar, the lines of its content."""
    text: str | None = None
    """A scalar as written: `on`, `007` and `1.10` stay text. None for a null, a sequence or a mapping."""
    items: tuple["Yaml", ...] = ()
    fields: dict[str, "Yaml"] = field(default_factory=dict)
    keys: dict[str, Place] = field(default_factory=dict)
    repeated: tuple[Place, ...] = ()
    """Keys that replace an earlier one of their name, which is the note."""
    style: str = ""
    """A scalar's quote or block indicator; `[` for a sequence and `{` for a mapping."""
    tag: str = ""
    """An application's own tag, such as `!reference`."""
    size: int = 1
    """How many nodes it stands for, with aliases expanded."""

    def __bool__(self) -> bool:
        return self.text is not None or bool(self.items or self.fields)

    def __getitem__(self, key: str) -> "Yaml":
        return self.fields[key] if key in self.fields else Yaml(self.place)

    def __contains__(self, key: object) -> bool:
        return key in self.fields

    def __iter__(self) -> Iterator["Yaml"]:
        """A sequence's items. Any other value counts as a list of one, as CI systems allow."""
        return iter(self.items or ((self,) if self else ()))


class YamlSyntaxError(UnreadableError):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(f"not valid YAML at line {line}: {problem}")
        self.problem = problem
        self.line = line


def parse_yaml(path: str, text: str) -> Yaml:
    """The first document that holds anything."""
    if path.lower().endswith(".json"):
        text = text.replace("\t", " ")  # JSON may indent with tabs, YAML may not
    try:
        documents = _Composer(path).documents(yaml.parse(text, Loader=_LOADER))
        return next(filter(None, documents), Yaml(Place.at(path, 1)))
    except yaml.MarkedYAMLError as error:
        raise YamlSyntaxError(str(error.problem), error.problem_mark.line + 1 if error.problem_mark else 1) from None
    except yaml.YAMLError as error:
        raise YamlSyntaxError(str(error).split("\n")[0], 1) from None


class _Composer:
    """Builds nodes from the parser's events. PyYAML's own composer recurses in C, and deep nesting crashes it."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._anchors: dict[str, Yaml] = {}

    def documents(self, events: Iterator[yaml.Event]) -> Iterator[Yaml]:
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, events, 0)

    def _node(self, event: yaml.NodeEvent, events: Iterator[yaml.Event], depth: int) -> Yaml:
        assert event.start_mark
        line = event.start_mark.line + 1
        if depth > MAX_DEPTH:
            raise UnreadableError(f"nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise YamlSyntaxError(f"unknown alias *{event.anchor}", line)
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, line)
        else:
            children = []
            while isinstance(inner := next(events), yaml.NodeEvent):
                children.append(self._node(inner, events, depth + 1))
            node = self._collection(event, children, line)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> Yaml:
        assert event.end_mark
        style, last = event.style or "", event.end_mark.line + 1
        if style in ("|", ">"):
            line, last = line + 1, last - (event.end_mark.column == 0)
        is_null = not style and re.fullmatch(r"|~|null|Null|NULL", event.value)
        return Yaml(Place(self._path, min(line, last), last), None if is_null else event.value, style=style)

    def _collection(self, event: yaml.NodeEvent, children: list[Yaml], line: int) -> Yaml:
        size = 1 + sum(child.size for child in children)
        if size > MAX_NODES:
            raise UnreadableError(f"over the limit of {MAX_NODES:,} YAML nodes, with aliases expanded")
        place = Place(self._path, line, max([line, *(child.place.end_line for child in children)]))
        if isinstance(event, yaml.SequenceStartEvent):
            return Yaml(place, items=tuple(children), style="[", tag=event.tag or "", size=size)
        fields: dict[str, Yaml] = {}
        keys: dict[str, Place] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if key.text == "<<":
                for merged in value:
                    fields, keys = merged.fields | fields, merged.keys | keys
            elif key.text is not None:
                fields[key.text], keys[key.text] = value, key.place
        counts = Counter(key.text for key in children[::2])
        repeated = tuple(where.noted(name) for name, where in keys.items() if counts[name] > 1)
        return Yaml(place, fields=fields, keys=keys, repeated=repeated, style="{", size=size)
