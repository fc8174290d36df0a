"""Variables that a CI system replaces in its own settings, before any shell sees them."""

import re

from rules.core.regex import regex
from rules.core.values import HOLE, Value, merged
from rules.model.world.tree import Environment, Word
from rules.syntax.yaml_nodes import Yaml

DOLLAR = regex(r"\$\{([\w.]+)[^}$\n]*\}|\$(\w+)")
_MAX_TEXT = 200_000


def expanded(node: Yaml, env: Environment, syntax: re.Pattern[str] = DOLLAR, *, keep: bool = False) -> Word:
    """The scalar's text with its variables replaced. One that is not set is unknown, or with `keep` stays as it is."""
    used: list[Word] = []
    room = _MAX_TEXT

    def value(match: re.Match[str]) -> str:
        nonlocal room
        if (word := env.get(match[match.lastindex or 0])) is None:
            return match[0] if keep else HOLE
        room -= len(word.data)
        used.append(word)
        return word.data if room > 0 else HOLE

    text = syntax.sub(value, node.text or "")
    return Value(text, merged(*(word.origins for word in used), [node.place]))


def with_variables(env: Environment, *tables: Yaml, syntax: re.Pattern[str] = DOLLAR) -> dict[str, Word]:
    """Adds the tables' variables, each of which sees those before it."""
    found = dict(env)
    for table in tables:
        for name, value in table.fields.items():
            found[name] = expanded(value["value"] if value.fields else value, found, syntax)
    return found


def texts(node: Yaml) -> tuple[str, ...]:
    """A list of scalars, or a single one."""
    return tuple(item.text for item in node if item.text)
