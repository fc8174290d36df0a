"""The values of CI files: what matrices, inputs and parameters hold, and what expressions yield."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from msgspec import Struct

from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.core.prose import figure
from rules.core.values import HOLE, Value
from rules.model.world.tree import Word
from rules.syntax.yaml_nodes import Yaml, parse_yaml

Datum = Value[object] | None
"""Null, a bool, a float, a string, a list of data, a `Record` or `Json`. None where it is unknown."""


class Record:
    """A mapping whose keys ignore case. A field may be a function, which is called when it is first read."""

    def __init__(self, fields: Mapping[str, Datum | Callable[[], Datum]], *, complete: bool = True) -> None:
        self.keys = list(fields)
        self.complete = complete
        """Whether a key that it lacks is known to be unset."""
        self._fields = {key.lower(): datum for key, datum in fields.items()}

    def __contains__(self, key: str) -> bool:
        return key.lower() in self._fields

    def __getitem__(self, key: str) -> Datum:
        key = key.lower()
        datum = self._fields.get(key, Value(None) if self.complete else None)
        if callable(datum):
            self._fields[key] = None  # a field that needs itself is unknown
            datum = self._fields[key] = datum()
        return datum

    def items(self) -> list[tuple[str, Datum]]:
        return [(key, self[key]) for key in self.keys]


class Json(Struct, frozen=True):
    """Text that is known only as the data that it parses to."""

    parsed: Datum


def record(fields: Mapping[str, Datum | Callable[[], Datum]], *, complete: bool = True) -> Datum:
    return Value(Record(fields, complete=complete))


def scalar(node: Yaml) -> Datum:
    """A scalar with the type that YAML gives it. Numbers stay as they are written."""
    if not node.style and node.text and node.text.lower() in ("true", "false"):
        return Value(node.text.lower() == "true", (node.place,))
    return Value(node.text, (node.place,))


def datum_of(node: Yaml, read_scalar: Callable[[Yaml], Datum] = scalar) -> Datum:
    if node.fields:
        fields = {key: partial(datum_of, value, read_scalar) for key, value in node.fields.items()}
        return Value(Record(fields), (node.place,))
    if node.items:
        return Value([datum_of(item, read_scalar) for item in node.items], (node.place,))
    return read_scalar(node)


def from_json(text: str, origins: tuple[Place, ...]) -> Datum:
    def read_scalar(node: Yaml) -> Datum:
        found = scalar(node)
        return found and Value(found.data, origins)

    try:
        parsed = datum_of(parse_yaml("inline.json", text), read_scalar)
    except UnreadableError:
        return None
    return parsed and Value(parsed.data, origins)


def as_text(datum: Datum) -> str:
    match datum:
        case Value(data=None):
            return ""
        case Value(data=bool(flag)):
            return str(flag).lower()
        case Value(data=float(number) | int(number)):
            return figure(number)
        case Value(data=str(text)):
            return text
    return HOLE


def as_word(datum: Datum) -> Word:
    return Value(as_text(datum), datum.origins if datum else ())


def as_number(datum: Datum) -> Value[float] | None:
    try:
        number = float(as_text(datum))
    except ValueError:
        return None
    return Value(number, datum.origins) if datum and 0 <= number < 1e12 else None


def as_list(datum: Datum) -> list[Datum]:
    """A list's items. Any other value counts as a list of one."""
    if datum and isinstance(datum.data, list):
        return datum.data
    return [] if datum and datum.data is None else [datum]


def leaves(data: Iterable[Datum]) -> list[Datum]:
    """The scalars in these data, in the order in which they are written."""
    found: list[Datum] = []
    for datum in data:
        if datum and isinstance(datum.data, Record):
            found += leaves(value for _, value in datum.data.items())
        elif datum and isinstance(datum.data, list):
            found += leaves(datum.data)
        else:
            found.append(datum)
    return found
